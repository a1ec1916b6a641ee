// watch     = any { "for" N "steps" | "on" LIST | "op" LIST | "kind" LIST | "root" LIST }
// any       = all { "or" all }
// all       = single { "and" single }
// single    = "not" single | "(" any ")" | COUNT | quantity RELATION NUMBER ["%"]
// quantity  = WORD | "within" "(" NUMBER "," NUMBER ")"
#include "debug/watch.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum { DEEPEST = 64, MOST_NAMES = 256 };

typedef struct parser {
  gs_watch *watch;
  const char *at;  // never at a space
  gs_test *tests;
  int depth;
  gs_span where;
  gs_error *err;
} parser;

static const char spaces[] = " \t\r\n";

static void advance(parser *p, size_t length) { p->at += length + strspn(p->at + length, spaces); }

static size_t word_length(const char *at) {
  size_t length = 0;
  while (isalnum((unsigned char)at[length]) || at[length] == '_') length++;
  return length;
}

static size_t token_length(const char *at) {
  size_t word = word_length(at);
  return word ? word : strcspn(at, spaces);
}

GS_PRINTF(4, 5) static void describe(parser *p, const char *at, size_t length, const char *format, ...) {
  p->where = (gs_span){(size_t)(at - p->watch->text), strnlen(at, length)};
  va_list args;
  va_start(args, format);
  vsnprintf(p->err->message, sizeof p->err->message, format, args);
  va_end(args);
  gs_error_prefix(p->err, "'%.200s', column %zu", p->watch->text, p->where.offset + 1);
}

#define fail_at(...) (describe(__VA_ARGS__), GS_INVALID_ARGUMENT)

// `choices` are words that might have been meant.
static gs_status expected(parser *p, const char *what, const char *const *choices, size_t choice_count) {
  if (!*p->at) return fail_at(p, p->at, 0, "expected %s at the end", what);
  size_t length = token_length(p->at);
  char found[64];
  snprintf(found, sizeof found, "%.*s", (int)length, p->at);
  gs_nearest nearest = {.wanted = found};
  for (size_t i = 0; i < choice_count; i++) gs_nearest_offer(&nearest, choices[i]);
  return fail_at(p, p->at, length, "expected %s, not '%s'%s", what, found, gs_nearest_hint(&nearest));
}

static bool take_word(parser *p, const char *word) {
  size_t length = word_length(p->at);
  if (length != strlen(word) || strncasecmp(p->at, word, length) != 0) return false;
  advance(p, length);
  return true;
}

static bool take_symbol(parser *p, const char *symbol) {
  if (strncmp(p->at, symbol, strlen(symbol)) != 0) return false;
  advance(p, strlen(symbol));
  return true;
}

// Gives `count` if none of the words is next.
static size_t take_one_of(parser *p, const char *const *words, size_t count) {
  size_t i = 0;
  while (i < count && !take_word(p, words[i])) i++;
  return i;
}

static gs_status require(parser *p, const char *symbol, const char *what) {
  return take_symbol(p, symbol) ? GS_OK : expected(p, what, NULL, 0);
}

static gs_status take_number(parser *p, double *out) {
  char *end;
  *out = strtod(p->at, &end);
  if (end == p->at || isnan(*out) || word_length(end)) return expected(p, "a number", NULL, 0);
  advance(p, (size_t)(end - p->at));
  return GS_OK;
}

static bool take_relation(parser *p, gs_relation *out) {
  static const struct {
    const char *symbol;
    gs_relation relation;
  } spellings[] = {{"<=", GS_AT_MOST}, {">=", GS_AT_LEAST}, {"==", GS_EQUAL},
                   {"!=", GS_UNEQUAL}, {"<", GS_BELOW},     {">", GS_ABOVE},
                   {"=", GS_EQUAL},    {"≤", GS_AT_MOST},   {"≥", GS_AT_LEAST}};
  for (size_t i = 0; i < GS_COUNT(spellings); i++) {
    *out = spellings[i].relation;
    if (take_symbol(p, spellings[i].symbol)) return true;
  }
  return false;
}

static gs_status parse_bounds(parser *p, gs_test *test) {
  const char *start = p->at;
  GS_TRY(require(p, "(", "'(', as in within(0, 1)"));
  GS_TRY(take_number(p, &test->low));
  GS_TRY(require(p, ",", "','"));
  GS_TRY(take_number(p, &test->high));
  GS_TRY(require(p, ")", "')'"));
  if (test->low > test->high)
    return fail_at(p, start, (size_t)(p->at - start), "the lower bound comes first");
  test->label = gs_arena_format(&p->watch->arena, "within(%g, %g)", test->low, test->high);
  return GS_OK;
}

static gs_status parse_comparison(parser *p, gs_test *test) {
  if (!take_relation(p, &test->relation)) return expected(p, "a comparison such as '> 100'", NULL, 0);
  const char *number = p->at;
  GS_TRY(take_number(p, &test->threshold));
  bool percent = take_symbol(p, "%"),
       fraction = test->quantity == GS_QUANTITY_ZEROS || test->quantity == GS_QUANTITY_WITHIN;
  size_t length = strcspn(number, " )");
  if (percent && !fraction && test->quantity != GS_QUANTITY_CHANGE)
    return fail_at(p, number, length, "'%s' is not a fraction, so it takes no '%%'",
                   gs_quantity_names[test->quantity]);
  if (percent) test->threshold = (double)(strtold(number, NULL) / 100);  // so that 99.9% is the double 0.999
  if (fraction && !(test->threshold >= 0 && test->threshold <= 1))
    return fail_at(p, number, length, "'%s' is a fraction: write one from 0 to 1, or from 0%% to 100%%",
                   gs_quantity_names[test->quantity]);
  return GS_OK;
}

static gs_status parse_test(parser *p, const gs_test **out) {
  gs_condition *condition = &p->watch->condition;
  if (condition->test_count == GS_MAX_TESTS)
    return fail_at(p, p->at, token_length(p->at), "a watch can have at most %d tests", GS_MAX_TESTS);
  gs_quantity quantity = (gs_quantity)take_one_of(p, gs_quantity_names, GS_QUANTITY_LIMIT);
  if (quantity == GS_QUANTITY_LIMIT)
    return expected(p, "a condition such as 'nan' or 'absmax > 100'", gs_quantity_names, GS_QUANTITY_LIMIT);
  gs_test *test = &p->tests[condition->test_count++];
  *test = (gs_test){.quantity = quantity, .label = gs_quantity_names[quantity], .relation = GS_ABOVE};
  *out = test;
  condition->quantities |= 1u << quantity;
  if (quantity == GS_QUANTITY_WITHIN) GS_TRY(parse_bounds(p, test));
  if (quantity == GS_QUANTITY_SPIKE) test->threshold = GS_SPIKE_SCORE;
  bool stands_alone = (quantity <= GS_QUANTITY_OVERFLOW || quantity == GS_QUANTITY_SPIKE) &&
                      !strchr("<>=!", *p->at ? *p->at : ' ');
  return stands_alone || quantity >= GS_QUANTITY_FAULT ? GS_OK : parse_comparison(p, test);
}

static gs_status keep(parser *p, gs_expression expression, const gs_expression **out) {
  *out = gs_arena_copy(&p->watch->arena, &expression, 1, sizeof expression);
  return *out ? GS_OK : gs_out_of_memory(p->err);
}

static gs_status parse_joined(parser *p, int form, const gs_expression **out);

static gs_status parse_single(parser *p, const gs_expression **out) {
  if (++p->depth > DEEPEST) return fail_at(p, p->at, 1, "a condition can be nested at most %d deep", DEEPEST);
  gs_expression expression = {.form = GS_TEST};
  if (take_word(p, "not")) {
    expression.form = GS_NOT;
    GS_TRY(parse_single(p, &expression.left));
  } else if (take_symbol(p, "(")) {
    GS_TRY(parse_joined(p, GS_OR, out));
    GS_TRY(require(p, ")", "')'"));
    expression = **out;
  } else {
    GS_TRY(parse_test(p, &expression.test));
  }
  p->depth--;
  return keep(p, expression, out);
}

static gs_status parse_operand(parser *p, int form, const gs_expression **out) {
  return form == GS_OR ? parse_joined(p, GS_AND, out) : parse_single(p, out);
}

static gs_status parse_joined(parser *p, int form, const gs_expression **out) {
  GS_TRY(parse_operand(p, form, out));
  while (take_word(p, form == GS_OR ? "or" : "and")) {
    gs_expression joined = {.form = form, .left = *out};
    GS_TRY(parse_operand(p, form, &joined.right));
    GS_TRY(keep(p, joined, out));
  }
  return GS_OK;
}

// A name runs to a space or comma, unless it is in quotes or a backslash comes first.
static gs_status take_name(parser *p, const char *what, const char **out) {
  bool quoted = *p->at == '"' || *p->at == '\'';
  const char *start = p->at + quoted, *end = start;
  while (*end && (quoted ? *end != *p->at : *end != ',' && !strchr(spaces, *end)))
    end += 1 + (end[0] == '\\' && end[1]);
  if (quoted && !*end) return fail_at(p, p->at, (size_t)(end - p->at), "the quote is not closed");
  if (end == start) return expected(p, what, NULL, 0);
  *out = gs_arena_text(&p->watch->arena, start, (size_t)(end - start));
  advance(p, (size_t)(end + quoted - p->at));
  return GS_OK;
}

static gs_status parse_names(parser *p, const char *what, gs_names *out) {
  const char *names[MOST_NAMES];
  do {
    if (out->count == MOST_NAMES) return fail_at(p, p->at, 1, "a list can have at most %d names", MOST_NAMES);
    GS_TRY(take_name(p, what, &names[out->count++]));
  } while (take_symbol(p, ","));
  out->items = gs_arena_copy(&p->watch->arena, names, out->count, sizeof *names);
  return GS_OK;
}

static gs_status parse_kinds(parser *p) {
  p->watch->kinds = 0;
  do {
    size_t kind = take_one_of(p, gs_kind_names, GS_KIND_LIMIT);
    if (kind == GS_KIND_LIMIT)
      return expected(p, "input, activation, parameter or gradient", gs_kind_names, GS_KIND_LIMIT);
    p->watch->kinds |= 1u << kind;
  } while (take_symbol(p, ","));
  return GS_OK;
}

static gs_status parse_duration(parser *p) {
  const char *number = p->at;
  double steps;
  GS_TRY(take_number(p, &steps));
  if (!(steps >= 1 && steps < 1e15) || steps != floor(steps))
    return fail_at(p, number, strcspn(number, spaces), "the number of steps is a whole number above 0");
  p->watch->for_steps = (int64_t)steps;
  return take_word(p, "steps") || take_word(p, "step") ? GS_OK : expected(p, "'steps'", NULL, 0);
}

static gs_status parse_clauses(parser *p) {
  enum { FOR, ON, OP, KIND, ROOT, CLAUSES };
  static const char *const words[] = {"for", "on", "op", "kind", "root", "and", "or"};
  for (unsigned seen = 0; *p->at;) {
    const char *start = p->at;
    size_t clause = take_one_of(p, words, CLAUSES);
    if (clause == CLAUSES)
      return expected(p, seen ? "for, on, op, kind or root" : "and, or, for, on, op, kind or root", words,
                      seen ? CLAUSES : GS_COUNT(words));
    if (seen >> clause & 1)
      return fail_at(p, start, word_length(start), "'%s' comes twice; a list is joined with commas",
                     words[clause]);
    seen |= 1u << clause;
    switch (clause) {
    case FOR: GS_TRY(parse_duration(p)); break;
    case ON: GS_TRY(parse_names(p, "a name or glob", &p->watch->globs)); break;
    case OP: GS_TRY(parse_names(p, "an operator", &p->watch->ops)); break;
    case KIND: GS_TRY(parse_kinds(p)); break;
    default: GS_TRY(parse_names(p, "a root's name", &p->watch->roots));
    }
  }
  return GS_OK;
}

static gs_status parse(parser *p, const char *text) {
  if (strlen(text) > GS_MAX_WATCH_BYTES)
    return gs_fail(p->err, GS_INVALID_ARGUMENT, "a watch can be at most %d bytes long", GS_MAX_WATCH_BYTES);
  gs_watch *watch = p->watch;
  *watch = (gs_watch){.for_steps = 1, .kinds = (1u << GS_KIND_LIMIT) - 1};
  p->at = watch->text = gs_arena_string(&watch->arena, text);
  // No test is shorter than "nan or ".
  watch->condition.tests = p->tests =
      GS_ARENA_NEW(&watch->arena, gs_test, GS_MIN(strlen(text) / 5 + 1, GS_MAX_TESTS));
  if (watch->arena.failed) return gs_out_of_memory(p->err);
  advance(p, 0);
  GS_TRY(parse_joined(p, GS_OR, &watch->condition.root));
  GS_TRY(parse_clauses(p));
  const char *verdict = gs_quantity_names[gs_watch_is_fault(watch) ? GS_QUANTITY_FAULT : GS_QUANTITY_MISTAKE];
  if (gs_watch_is_verdict(watch) && (watch->condition.root->form != GS_TEST || watch->for_steps > 1))
    return fail_at(p, strcasestr(watch->text, verdict), strlen(verdict),
                   "'%s' is a watch by itself: it takes only on, op, kind and root", verdict);
  return watch->arena.failed ? gs_out_of_memory(p->err) : GS_OK;
}

gs_status gs_watch_parse(const char *text, gs_watch **out_watch, gs_span *out_where, gs_error *err) {
  parser p = {.watch = calloc(1, sizeof *p.watch), .err = err};
  gs_status status = p.watch ? parse(&p, text) : gs_out_of_memory(err);
  if (out_where) *out_where = p.where;
  if (status == GS_OK)
    *out_watch = p.watch;
  else
    gs_watch_destroy(p.watch);
  return status;
}

void gs_watch_destroy(gs_watch *watch) {
  if (!watch) return;
  gs_arena_free(&watch->arena);
  free(watch);
}
