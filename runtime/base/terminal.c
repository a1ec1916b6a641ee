#include "base/terminal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { MAX_COLUMNS = 12, WIDEST_ALIGNED_CELL = 64, PARAGRAPH_WIDTH = 100 };

static bool coloured[STDERR_FILENO + 1];
static atomic_bool progress_is_shown;

static FILE *host_output, *host_errors;

FILE *gs_terminal_output(void) { return host_output ? host_output : stdout; }

void gs_terminal_start_on(FILE *output, FILE *errors) {
  host_output = output;
  host_errors = errors;
  const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
  bool wanted = !(no_colour && *no_colour) && !(terminal && !strcmp(terminal, "dumb"));
  for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) coloured[fd] = wanted && isatty(fd);
}

void gs_terminal_start(void) {
  gs_terminal_start_on(stdout, stderr);
  setvbuf(stdout, NULL, _IOLBF, 0);  // scripts read our lines as they come
  setvbuf(stderr, NULL, _IOLBF, 0);
}

size_t gs_unsafe_length(const char *text) {
  const unsigned char *s = (const unsigned char *)text;
  if (s[0] < 0x20 || s[0] == 0x7f) return 1;
  if (s[0] == 0xc2 && s[1] < 0xa0) return 2;
  bool reorders = s[0] == 0xe2 && ((s[1] == 0x80 && s[2] >= 0xa8 && s[2] <= 0xae) ||
                                   (s[1] == 0x81 && s[2] >= 0xa6 && s[2] <= 0xa9));
  return reorders ? 3 : 0;
}

// The caller frees the result. NULL when memory runs out.
static char *format_safely(const char *format, va_list args) {
  char *raw;
  int length = vasprintf(&raw, format, args);
  if (length < 0) return NULL;
  gs_utf8_sanitize(raw, (size_t)length);
  char *safe = malloc(4 * (size_t)length + 1), *out = safe;
  for (const unsigned char *s = (unsigned char *)raw; safe && *s;) {
    size_t unsafe = gs_unsafe_length((const char *)s);
    if (!unsafe) *out++ = (char)*s++;
    while (unsafe--) out += sprintf(out, "\\x%02x", *s++);
  }
  if (safe) *out = '\0';
  free(raw);
  return safe;
}

#define FORMAT_SAFELY(text, format)           \
  va_list args;                               \
  va_start(args, format);                     \
  char *(text) = format_safely(format, args); \
  va_end(args)

static void write_styled(FILE *file, gs_style style, const char *text) {
  static const char *const codes[] = {[GS_BOLD] = "1",     [GS_FAINT] = "2", [GS_ALARM] = "1;31",
                                      [GS_WARNING] = "33", [GS_GOOD] = "32", [GS_NAME] = "36"};
  gs_erase_progress();
  if (!text) text = "(out of memory)";
  if (style != GS_PLAIN && coloured[file == gs_terminal_output() ? STDOUT_FILENO : STDERR_FILENO])
    fprintf(file, "\033[%sm%s\033[0m", codes[style], text);
  else
    fputs(text, file);
}

void gs_put(gs_style style, const char *format, ...) {
  FORMAT_SAFELY(text, format);
  write_styled(gs_terminal_output(), style, text);
  free(text);
}

void gs_newline(void) { fputc('\n', gs_terminal_output()); }

void gs_note(gs_style style, const char *label, const char *format, ...) {
  FORMAT_SAFELY(text, format);
  FILE *errors = host_errors ? host_errors : stderr;
  write_styled(errors, style, label);
  fputs(": ", errors);
  write_styled(errors, GS_PLAIN, text);
  fputc('\n', errors);
  free(text);
}

void gs_paragraph(const char *label, gs_style style, const char *text) {
  int indent = (int)strlen(label);
  for (; *text; label = "") {
    size_t length = strcspn(text, " ");
    while (text[length]) {
      size_t longer = length + 1 + strcspn(text + length + 1, " ");
      if ((size_t)indent + longer > PARAGRAPH_WIDTH) break;
      length = longer;
    }
    gs_put(GS_FAINT, "%-*s", indent, label);
    gs_line(style, "%.*s", (int)length, text);
    text += length + (text[length] == ' ');
  }
}

bool gs_has_status_line(void) { return isatty(STDERR_FILENO); }

void gs_erase_progress(void) {
  if (atomic_exchange(&progress_is_shown, false)) dprintf(STDERR_FILENO, "\r\033[K");
}

GS_PRINTF(1, 2) static void show_status(const char *format, ...) {
  FORMAT_SAFELY(text, format);
  if (text) dprintf(STDERR_FILENO, "\r%.78s\033[K", text);
  progress_is_shown = true;
  free(text);
}

void gs_show_progress(const char *what, int64_t done, int64_t total) {
  if (!gs_has_status_line()) return;
  show_status("%s: %s%s%s", what, gs_amount((uint64_t)GS_MAX(done, 0), "").text, total > 0 ? " of " : "",
              total > 0 ? gs_amount((uint64_t)total, "").text : "");
}

gs_amount_text gs_amount(uint64_t count, const char *noun) {
  gs_amount_text result = {""};
  uint64_t scale = 1;
  while (count / scale >= 1000) scale *= 1000;
  gs_append(result.text, sizeof result.text, "%" PRIu64, count / scale);
  while ((scale /= 1000)) gs_append(result.text, sizeof result.text, ",%03" PRIu64, count / scale % 1000);
  if (*noun) gs_append(result.text, sizeof result.text, " %s%s", noun, count == 1 ? "" : "s");
  return result;
}

void gs_cell(gs_table *table, gs_style style, const char *format, ...) {
  FORMAT_SAFELY(text, format);
  const char *copy = text ? gs_arena_string(&table->arena, text) : NULL;
  (void)gs_vector_push(&table->cells, (gs_table_cell){copy ? copy : "?", style});
  free(text);
}

void gs_end_row(gs_table *table) { (void)gs_vector_push(&table->cells, (gs_table_cell){0}); }

void gs_headings(gs_table *table, const char *headings) {
  for (size_t length; *headings; headings += length + (headings[length] == '|')) {
    length = strcspn(headings, "|");
    gs_cell(table, GS_FAINT, "%.*s", (int)length, headings);
  }
  gs_end_row(table);
}

static int width_of(const char *text) {
  int width = 0;
  for (; *text; text++) width += (*text & 0xc0) != 0x80;
  return width;
}

void gs_table_print(gs_table *table) {
  int widths[MAX_COLUMNS] = {0}, owed = 0;
  size_t column = 0;
  GS_EACH (cell, table->cells) {
    if (cell->text)
      widths[column] = GS_MAX(widths[column], GS_MIN(width_of(cell->text), WIDEST_ALIGNED_CELL));
    column = cell->text ? column + 1 : 0;
  }
  GS_EACH (cell, table->cells) {
    if (!cell->text) {
      gs_newline();
      column = 0, owed = 0;
      continue;
    }
    if (*cell->text)
      fprintf(gs_terminal_output(), "%*s", owed, ""),
          write_styled(gs_terminal_output(), cell->style, cell->text), owed = 0;
    owed += GS_MAX(widths[column] - width_of(cell->text), 0) + 2;
    column++;
  }
  gs_vector_free(&table->cells);
  gs_arena_free(&table->arena);
}
