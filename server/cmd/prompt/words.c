#include "cmd/prompt/words.h"

#include <histedit.h>
#include <string.h>

enum { OPEN_SINGLE_QUOTE = 1, OPEN_DOUBLE_QUOTE = 2 };  // as tok_str gives them

static gs_status split(const char *line, const char *ending, gs_arena *arena, gs_words *out, gs_error *err) {
  const char *whole = gs_arena_format(arena, "graphstep %s%s", line, ending), **items;
  Tokenizer *tokenizer = whole ? tok_init(NULL) : NULL;
  if (!tokenizer) return gs_out_of_memory(err);
  *out = (gs_words){0};
  int result = tok_str(tokenizer, whole, &out->count, &items);
  out->open_quote = (char)(result == OPEN_SINGLE_QUOTE ? '\'' : result == OPEN_DOUBLE_QUOTE ? '"' : 0);
  out->items = result ? NULL : GS_ARENA_NEW(arena, char *, (size_t)out->count + 1);
  for (int i = 0; out->items && i < out->count; i++) out->items[i] = gs_arena_string(arena, items[i]);
  tok_end(tokenizer);
  if (result < 0 || arena->failed) return gs_out_of_memory(err);
  return result ? gs_fail(err, GS_INVALID_ARGUMENT, "a quote is not closed, or the line ends in '\\'")
                : GS_OK;
}

gs_status gs_split_line(const char *line, gs_arena *arena, gs_words *out_words, gs_error *err) {
  return split(line, "\n", arena, out_words, err);
}

// With one more letter, there is always a last word.
gs_status gs_split_unfinished_line(const char *line, gs_arena *arena, gs_words *out, gs_error *err) {
  *out = (gs_words){0};
  gs_status status = split(line, "x", arena, out, err);
  char quote = out->open_quote;
  GS_TRY(quote ? split(line, (char[]){'x', quote, '\0'}, arena, out, err) : status);
  if (out->count < 2) return gs_fail(err, GS_INVALID_ARGUMENT, "expected one line");
  out->open_quote = quote;
  out->unfinished = out->items[--out->count];
  out->unfinished[strlen(out->unfinished) - 1] = '\0';
  out->items[out->count] = NULL;
  return GS_OK;
}
