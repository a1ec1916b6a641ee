#include "cmd/prompt/child.h"

#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/catalogue.h"

const gs_command *gs_child_command(const gs_words *words, gs_arena *arena) {
  char **copy = gs_arena_copy(arena, words->items, (size_t)words->count + 1, sizeof *copy);
  gs_naming naming = copy ? gs_take_command(&(int){words->count}, copy) : (gs_naming){0};
  return naming.help ? NULL : naming.command;
}

static char **arguments_for(const gs_invocation *parent, const gs_words *words, gs_arena *arena) {
  const gs_command *command = gs_child_command(words, arena);
  char **arguments = GS_ARENA_NEW(arena, char *, parent->flags.count + (size_t)words->count + 1);
  if (!arguments) return NULL;
  char **next = arguments;
  *next++ = words->items[0];
  GS_EACH (given, parent->flags) {
    const gs_flag *flag = command ? gs_command_flag_named(command, given->name) : NULL;
    if (flag) *next++ = gs_arena_format(arena, "--%s%s%s", flag->name, flag->value ? "=" : "", given->value);
  }
  memcpy(next, words->items + 1, (size_t)words->count * sizeof *next);
  return arena->failed ? NULL : arguments;
}

gs_status gs_child_start(const gs_invocation *parent, const gs_words *words, int output, pid_t *out_child,
                         gs_error *err) {
  gs_arena arena = {0};
  char **arguments = arguments_for(parent, words, &arena);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  int failure =
      arguments ? posix_spawn(out_child, "/proc/self/exe", &actions, NULL, arguments, environ) : ENOMEM;
  posix_spawn_file_actions_destroy(&actions);
  gs_arena_free(&arena);
  return failure ? gs_fail(err, GS_UNAVAILABLE, "cannot start the command: %s", strerror(failure)) : GS_OK;
}

int gs_child_wait(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
