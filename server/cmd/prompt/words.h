// A typed line, split into words as a shell would split it. Nothing is expanded.
#ifndef GS_CMD_PROMPT_WORDS_H
#define GS_CMD_PROMPT_WORDS_H

#include "base/arena.h"

typedef struct gs_words {
  int count;
  char **items;      // as main's: the program's name first, and NULL after the last
  char *unfinished;  // for a line that is still being typed: its last word, perhaps "", which is not an item
  char open_quote;   // 0 if there is none
} gs_words;

// The results lie in the arena. The first refuses a quote that is not closed.
gs_status gs_split_line(const char *line, gs_arena *arena, gs_words *out_words, gs_error *err);
gs_status gs_split_unfinished_line(const char *line, gs_arena *arena, gs_words *out_words, gs_error *err);

#endif
