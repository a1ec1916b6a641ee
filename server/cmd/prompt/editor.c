#include "cmd/prompt/editor.h"

#include <errno.h>
#include <fcntl.h>
#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/terminal.h"
#include "base/text.h"
#include "cmd/prompt/child.h"
#include "report/json.h"

enum { REMEMBERED_LINES = 1000, MOST_LISTED = 200 };

struct gs_editor {
  const gs_invocation *call;
  EditLine *line;
  History *history;
  gs_path history_file;  // "" unless a person is typing
  bool line_is_abandoned;
};

#ifdef __SANITIZE_ADDRESS__
// libedit never frees the names of the functions that are added to it.
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) { return "leak:wcsdup"; }
#endif

// ---- Completion

static void ask_for_words(const gs_editor *editor, char *line, gs_arena *arena, gs_strings *out_words) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return;
  pid_t child;
  gs_words request = {.count = 5, .items = (char *[]){"graphstep", "complete", "--json", "--", line, NULL}};
  bool started = gs_child_start(editor->call, &request, ends[1], &child, &(gs_error){0}) == GS_OK;
  close(ends[1]);
  FILE *answers = fdopen(ends[0], "r");
  for (json_t *event; answers && (event = json_loadf(answers, JSON_DISABLE_EOF_CHECK, NULL));
       json_decref(event)) {
    const char *word = gs_arena_string(arena, json_string_value(json_object_get(event, "word")));
    if (word) (void)gs_vector_push(out_words, word);
  }
  answers ? fclose(answers) : close(ends[0]);
  if (started && gs_child_wait(child)) out_words->count = 0;
}

// They are sorted, so the first and the last differ most. A character is not cut in two.
static size_t shared_length(const gs_strings *words) {
  const char *first = words->items[0], *last = words->items[words->count - 1];
  size_t length = 0;
  while (first[length] && first[length] == last[length]) length++;
  while (length && (first[length] & 0xc0) == 0x80) length--;
  return length;
}

// libedit shows ASCII's controls by their names, but not line breaks, nor all that is unsafe beyond ASCII.
// Completion stops short of those, so that a name from a model cannot command the terminal.
static size_t typable_length(const char *text) {
  size_t length = 0;
  while (!strchr("\r\n", text[length]) && gs_unsafe_length(text + length) <= 1) length++;
  return length;
}

static void insert(EditLine *line, const char *text, size_t length, char open_quote, gs_arena *arena) {
  char *escaped = GS_ARENA_NEW(arena, char, 4 * length + 1), *out = escaped;
  for (size_t i = 0; escaped && i < length; i++) {
    bool special =
        open_quote ? text[i] == open_quote || text[i] == '\\' : strchr(" \t'\"\\", text[i]) != NULL;
    if (special && open_quote) *out++ = open_quote;
    if (special) *out++ = '\\';
    *out++ = text[i];
    if (special && open_quote) *out++ = open_quote;
  }
  if (escaped) el_insertstr(line, escaped);
}

static void list(const gs_strings *words) {
  gs_newline();
  for (size_t i = 0; i < GS_MIN(words->count, MOST_LISTED); i++) gs_put(GS_PLAIN, "%s  ", words->items[i]);
  if (words->count > MOST_LISTED)
    gs_put(GS_FAINT, "and %s more", gs_amount(words->count - MOST_LISTED, "").text);
  gs_newline();
}

static unsigned char apply(EditLine *line, const gs_words *typed, const gs_strings *found, gs_arena *arena) {
  size_t have = strlen(typed->unfinished),
         shared = GS_MIN(shared_length(found), typable_length(found->items[0]));
  bool is_whole = found->count == 1 && !found->items[0][shared];
  if (shared > have) insert(line, found->items[0] + have, shared - have, typed->open_quote, arena);
  if (is_whole) el_insertstr(line, typed->open_quote ? (char[]){typed->open_quote, ' ', '\0'} : " ");
  if (is_whole || shared > have) return CC_REFRESH;
  list(found);
  return CC_REDISPLAY;
}

static unsigned char complete(EditLine *line, int key) {
  gs_editor *editor;
  el_get(line, EL_CLIENTDATA, &editor);
  const LineInfo *at = el_line(line);
  gs_arena arena = {0};
  gs_words typed;
  gs_strings found = {0};
  char *text = gs_arena_text(&arena, at->buffer, (size_t)(at->cursor - at->buffer));
  if (text && gs_split_unfinished_line(text, &arena, &typed, &(gs_error){0}) == GS_OK)
    ask_for_words(editor, text, &arena, &found);
  unsigned char result =
      found.count ? apply(line, &typed, &found, &arena) : _el_fn_complete(line, key);  // files
  gs_vector_free(&found);
  gs_arena_free(&arena);
  return result;
}

// ---- Lines

static char *prompt(EditLine *line) {
  (void)line;
  return "(graphstep) ";
}

// While a line is being typed Ctrl+C is a key, since a signal that came just before a read would be lost.
static unsigned char abandon(EditLine *line, int key) {
  (void)key;
  gs_editor *editor;
  el_get(line, EL_CLIENTDATA, &editor);
  editor->line_is_abandoned = true;
  return CC_EOF;
}

// Unlike an ignored signal, a caught one is back to normal in a child.
static void catch_interrupt(int number) { (void)number; }

static void load_history(gs_editor *editor) {
  editor->history_file = gs_user_state_folder();
  gs_error err;
  if (gs_make_folders(editor->history_file.text, &err) != GS_OK) gs_warn("%s", err.message);
  gs_append(editor->history_file.text, sizeof editor->history_file.text, "/history");
  history(editor->history, &(HistEvent){0}, H_SETSIZE, REMEMBERED_LINES);
  history(editor->history, &(HistEvent){0}, H_SETUNIQUE, 1);
  history(editor->history, &(HistEvent){0}, H_LOAD, editor->history_file.text);
}

// The file is read again first, so that two prompts do not lose each other's lines.
static void remember(gs_editor *editor, const char *line) {
  HistEvent event;
  if (!access(editor->history_file.text, R_OK | W_OK)) history(editor->history, &event, H_CLEAR);
  history(editor->history, &event, H_LOAD, editor->history_file.text);
  history(editor->history, &event, H_ENTER, line);
  history(editor->history, &event, H_SAVE, editor->history_file.text);
}

gs_status gs_editor_open(const gs_invocation *call, gs_editor **out_editor, gs_error *err) {
  setlocale(LC_CTYPE, "C.UTF-8");  // as names are, and all that we print
  gs_editor *editor = calloc(1, sizeof *editor);
  if (editor)
    *editor = (gs_editor){call, el_init("graphstep", stdin, stdout, stderr), history_init(), {""}, false};
  if (!editor || !editor->line || !editor->history) {
    gs_editor_close(editor);
    return gs_out_of_memory(err);
  }
  el_set(editor->line, EL_CLIENTDATA, editor);
  el_set(editor->line, EL_PROMPT, prompt);
  el_set(editor->line, EL_EDITOR, "emacs");
  el_set(editor->line, EL_SIGNAL, 1);
  el_set(editor->line, EL_HIST, history, editor->history);
  el_set(editor->line, EL_ADDFN, "complete", "complete a word", complete);
  el_set(editor->line, EL_BIND, "^I", "complete", NULL);
  el_set(editor->line, EL_ADDFN, "abandon", "drop the line", abandon);
  el_set(editor->line, EL_BIND, "^C", "abandon", NULL);
  el_set(editor->line, EL_BIND, "^R", "em-inc-search-prev", NULL);
  el_set(editor->line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
  el_set(editor->line, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
  el_source(editor->line, NULL);
  if (isatty(STDIN_FILENO)) {
    load_history(editor);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = catch_interrupt}, NULL);
  }
  *out_editor = editor;
  return GS_OK;
}

void gs_editor_close(gs_editor *editor) {
  if (editor && editor->line) el_end(editor->line);
  if (editor && editor->history) history_end(editor->history);
  free(editor);
}

// Before the prompt is shown, or keys that follow it closely are echoed twice. libedit puts all of it back.
static void take_terminal(EditLine *line) {
  struct termios settings;
  el_set(line, EL_PREP_TERM, 1);
  if (tcgetattr(STDIN_FILENO, &settings)) return;
  settings.c_cc[VINTR] = _POSIX_VDISABLE;
  tcsetattr(STDIN_FILENO, TCSANOW, &settings);
}

const char *gs_editor_read(gs_editor *editor) {
  int length;
  bool typed = *editor->history_file.text;
  editor->line_is_abandoned = false;
  if (typed) take_terminal(editor->line);
  const char *line = el_gets(editor->line, &length);
  bool interrupted = editor->line_is_abandoned || (length < 0 && errno == EINTR);
  if (typed && !line) gs_newline();
  if (typed && line && line[strspn(line, " \t\r\n")]) remember(editor, line);
  return interrupted ? "" : line;
}
