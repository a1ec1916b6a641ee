// A prompt that runs the other commands.
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/terminal.h"
#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"
#include "cmd/prompt/binding.h"
#include "cmd/prompt/child.h"
#include "cmd/prompt/editor.h"

enum { INTERRUPTED = 128 + SIGINT };

static gs_status run_words(gs_invocation *call, const gs_words *words, gs_error *err) {
  pid_t child;
  GS_TRY(gs_child_start(call, words, STDOUT_FILENO, &child, err));
  call->exit_status = gs_child_wait(child);
  return GS_OK;
}

// Makes the words of `continue` or `step` into a `pause` of the same target.
static void turn_into_pause(gs_words *words) {
  int kept = 1;
  for (int i = 1; i < words->count; i++) {
    char *word = words->items[i];
    if (strncmp(word, "--server", 8) != 0 && strncmp(word, "--target", 8) != 0) continue;
    words->items[kept++] = word;
    if (!strchr(word, '=')) words->items[kept++] = words->items[++i];
  }
  words->items[kept++] = "pause";
  words->items[words->count = kept] = NULL;
}

static gs_status run_line(gs_binding *binding, const char *line, gs_arena *arena, bool *out_quit,
                          gs_error *err) {
  gs_invocation *call = binding->call;
  line += strspn(line, " \t");
  if (*line == '#') return GS_OK;
  gs_words words;
  GS_TRY(gs_split_line(gs_arena_text(arena, line, strcspn(line, "\r\n")), arena, &words, err));
  if (words.count > 1 && !strcmp(words.items[1], "graphstep"))
    words.items++, words.count--;  // a pasted example
  if (words.count == 1) return GS_OK;
  if ((*out_quit = !strcmp(words.items[1], "quit") || !strcmp(words.items[1], "exit"))) return GS_OK;
  if (!strcmp(words.items[1], "target"))
    return words.count == 3 ? gs_binding_move(binding, words.items[2], err)
                            : gs_usage(call, err, "'target' needs NAME");
  const gs_command *command = gs_child_command(&words, arena);
  GS_TRY(gs_binding_prepare(binding, command, &words, err));
  fflush(stdout);
  GS_TRY(run_words(call, &words, err));
  if (call->exit_status != INTERRUPTED) return GS_OK;
  gs_newline();
  if (command != &gs_command_continue && command != &gs_command_step) return GS_OK;
  turn_into_pause(&words);
  return run_words(call, &words, err);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_editor *editor;
  GS_TRY(gs_editor_open(call, &editor, err));
  bool typed = isatty(STDIN_FILENO), quit = false;
  if (typed)
    gs_line(GS_FAINT, "Tab completes, 'help' lists the commands, and 'quit' leaves the target as it is.");
  gs_binding binding;
  gs_binding_init(&binding, call);
  for (const char *line = typed ? "targets" : ""; line; line = quit ? NULL : gs_editor_read(editor)) {
    gs_arena arena = {0};
    gs_status status = run_line(&binding, line, &arena, &quit, err);
    if (status != GS_OK) {
      gs_note(GS_ALARM, "graphstep", "%s", err->message);
      call->exit_status = status == GS_INVALID_ARGUMENT ? GS_EXIT_USAGE : GS_EXIT_ERROR;
    }
    gs_arena_free(&arena);
    if (typed || call->exit_status == GS_EXIT_HIT) call->exit_status = 0;
    quit |= call->exit_status != 0;  // a script ends at its first failure
  }
  gs_editor_close(editor);
  return GS_OK;
}

const gs_command gs_command_attach = {
    .name = "attach",
    .summary = "give these commands at a prompt, with history and completion",
    .example = "attach --target gan",
    .flags = {gs_target_flags},
    .run = run,
};
