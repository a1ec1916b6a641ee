// Text for people. Whatever goes through here has its control characters escaped, line breaks included, so a
// name from a model cannot command the terminal. Colour is for terminals only, and heeds $NO_COLOR.
#ifndef GS_BASE_TERMINAL_H
#define GS_BASE_TERMINAL_H

#include <stdint.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/vector.h"

typedef enum gs_style { GS_PLAIN, GS_BOLD, GS_FAINT, GS_ALARM, GS_WARNING, GS_GOOD, GS_NAME } gs_style;

void gs_terminal_start(void);

// In place of that, inside a host that has a stdout and a stderr of its own. Borrows the files.
void gs_terminal_start_on(FILE *output, FILE *errors);

FILE *gs_terminal_output(void);

// To that.
void gs_put(gs_style style, const char *format, ...) GS_PRINTF(2, 3);
void gs_newline(void);
#define gs_line(...) (gs_put(__VA_ARGS__), gs_newline())

// The length of the first character if it is a control or reorders the text, else 0.
size_t gs_unsafe_length(const char *text);

// Whole lines, broken at spaces, with `label` before the first and as many spaces before the others.
void gs_paragraph(const char *label, gs_style style, const char *text);

// One line on stderr that each call replaces, and whatever is printed next erases. Only for terminals.
bool gs_has_status_line(void);
void gs_show_progress(const char *what, int64_t done, int64_t total);
void gs_erase_progress(void);

// A line "LABEL: TEXT" to stderr.
void gs_note(gs_style style, const char *label, const char *format, ...) GS_PRINTF(3, 4);
#define gs_warn(...) gs_note(GS_WARNING, "warning", __VA_ARGS__)

// "1 hit", "12,000 hits". The text lasts to the end of the expression.
typedef struct gs_amount_text {
  char text[64];
} gs_amount_text;
gs_amount_text gs_amount(uint64_t count, const char *noun);

typedef struct gs_table_cell {
  const char *text;  // NULL ends a row
  gs_style style;
} gs_table_cell;

// Aligned columns. Zero it to start; printing frees it.
typedef struct gs_table {
  GS_VECTOR(gs_table_cell) cells;
  gs_arena arena;
} gs_table;

void gs_cell(gs_table *table, gs_style style, const char *format, ...) GS_PRINTF(3, 4);
void gs_end_row(gs_table *table);
void gs_headings(gs_table *table, const char *headings);  // separated by '|'
void gs_table_print(gs_table *table);

#endif
