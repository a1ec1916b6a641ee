// Completion, for the shells and the prompt. What may stand in a place follows from what the help calls it.
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/terminal.h"
#include "base/text.h"
#include "cmd/catalogue.h"
#include "cmd/client/graphs.h"
#include "cmd/commands/commands.h"
#include "cmd/prompt/words.h"
#include "debug/condition.h"
#include "report/json.h"

enum { PATIENCE_S = 3 };  // a server that does not answer must not hold a keyboard for long
enum { ROOTS = 1, NODES = 2, OPERATORS = 4, TENSORS = 8, PARAMETERS = 16 };

typedef struct completion {
  gs_invocation *call;  // it gains the line's flags, so that the line's server and target are the ones asked
  const char *typed;
  gs_strings found;
} completion;

GS_PRINTF(2, 3) static void offer(completion *c, const char *format, ...) {
  char word[4096];
  va_list args;
  va_start(args, format);
  bool whole = (size_t)vsnprintf(word, sizeof word, format, args) < sizeof word;
  va_end(args);
  if (!whole || strncmp(word, c->typed, strlen(c->typed)) != 0) return;
  const char *copy = gs_arena_string(&c->call->arena, word);
  if (copy) (void)gs_vector_push(&c->found, copy);
}

static void offer_choices(completion *c, const char *choices) {
  for (size_t length; *choices; choices += length + (choices[length] == '|'))
    offer(c, "%.*s", (int)(length = strcspn(choices, "|")), choices);
}

// ---- Names from the server. Without one there are none, and that is no failure.

static void offer_name(completion *c, const gs_graph *graph, bool qualified_too, const char *name) {
  offer(c, "%s", name);
  if (qualified_too) offer(c, "%s:%s", graph->name, name);
}

static void offer_from_graph(completion *c, const gs_graph *graph, unsigned wanted, bool qualified_too) {
  GS_EACH (node, graph->nodes) {
    if (wanted & NODES) offer_name(c, graph, qualified_too, node->name);
    if (wanted & OPERATORS) offer(c, "%s", node->op);
  }
  GS_EACH (value, graph->values)
    if (wanted & TENSORS || (wanted & PARAMETERS && value->kind == GS_PARAMETER))
      offer_name(c, graph, qualified_too, value->name);
}

static void offer_from_target(completion *c, unsigned wanted, bool takes_root) {
  gs_error ignored;
  gs_pb_target *target;
  gs_pb_target_request request = GS_PB(target_request, .target = gs_target_flag(c->call));
  if (gs_ask(c->call, "GetTarget", &request, &target, &ignored) != GS_OK) return;
  for (size_t i = 0; wanted == ROOTS && i < target->n_roots; i++) offer(c, "%s", target->roots[i]);
  gs_graphs graphs = {0};
  if (wanted != ROOTS && gs_fetch_graphs(c->call, target, NULL, &graphs, &ignored) == GS_OK)
    GS_EACH (graph, graphs) offer_from_graph(c, *graph, wanted, takes_root && graphs.count > 1 && *c->typed);
  gs_graphs_free(&graphs);
}

static void offer_targets(completion *c) {
  gs_pb_target_list *list;
  if (gs_ask(c->call, "ListTargets", &GS_PB(empty, ), &list, &(gs_error){0}) != GS_OK) return;
  for (size_t i = 0; i < list->n_targets; i++) offer(c, "%s", list->targets[i]->name);
}

// ---- Places

static void offer_watch_word(completion *c, const char *previous) {
  if (!strcmp(previous, "on")) {
    offer_from_target(c, NODES | TENSORS, false);
  } else if (!strcmp(previous, "op") || !strcmp(previous, "root")) {
    offer_from_target(c, *previous == 'o' ? OPERATORS : ROOTS, false);
  } else if (!strcmp(previous, "kind")) {
    for (size_t i = 0; i < GS_KIND_LIMIT; i++) offer(c, "%s", gs_kind_names[i]);
  } else {
    for (size_t i = 0; i < GS_QUANTITY_LIMIT; i++) offer(c, "%s", gs_quantity_names[i]);
    offer_choices(c, "and|or|not|for|on|op|kind|root");
  }
}

// `place` starts with a word of the help, such as "TENSOR" or "[TEXT]".
static void offer_for_place(completion *c, const char *place) {
  static const struct {
    const char *name;
    unsigned wanted;
    bool takes_root;
  } places[] = {{"TENSOR", TENSORS, true},   {"PARAMETER", PARAMETERS, true}, {"NODE", NODES, true},
                {"NODE-GLOB", NODES, false}, {"TEXT", NODES, false},          {"OPERATOR", OPERATORS, false},
                {"ROOT", ROOTS, false}};
  place += *place == '[';
  size_t length = strcspn(place, " ]");
  for (size_t i = 0; i < GS_COUNT(places); i++)
    if (strlen(places[i].name) == length && !strncmp(place, places[i].name, length))
      offer_from_target(c, places[i].wanted, places[i].takes_root);
}

static void offer_value(completion *c, const gs_flag *flag) {
  if (!strcmp(flag->name, "target"))
    offer_targets(c);
  else if (*flag->value >= 'a' && *flag->value <= 'z')
    offer_choices(c, flag->value);
  else
    offer_for_place(c, flag->value);
}

static void offer_operand(completion *c, const char *operands, size_t index, const char *previous) {
  for (; index && strchr(operands, ' '); index--) operands = strchr(operands, ' ') + 1;
  if (!strcmp(operands, "WATCH"))
    offer_watch_word(c, previous);
  else if (!strcmp(operands, "[TARGET]"))
    offer_targets(c);
  else if (!index)
    offer_for_place(c, operands);
}

static void offer_argument(completion *c, const gs_command *command, const gs_words *words) {
  size_t operands = 0;
  for (int i = 1; i < words->count; i++) {
    char *word = words->items[i];
    if (strncmp(word, "--", 2) != 0) {
      operands++;
      continue;
    }
    char *value = strchr(word, '=');
    if (value) *value++ = '\0';
    const gs_flag *flag = gs_command_flag_named(command, word + 2);
    if (flag && flag->value && !value && !(value = words->items[++i])) {
      offer_value(c, flag);
      return;
    }
    if (flag && strcmp(flag->name, "json") != 0)
      (void)gs_vector_push(&c->call->flags, (gs_given_flag){flag->name, value ? value : ""});
  }
  const gs_flag *flag;
  for (size_t i = 0; *c->typed == '-' && (flag = gs_command_flag(command, i)); i++)
    offer(c, "--%s", flag->name);
  if (*c->typed != '-' && command->operands)
    offer_operand(c, command->operands, operands, words->items[words->count - 1]);
}

static void offer_command(completion *c, const gs_naming *naming) {
  if (!naming->word && !naming->help) offer(c, "help");
  for (const gs_command *const *each = gs_commands; *each; each++) {
    const char *name = (*each)->name;
    if (!naming->word)
      offer(c, "%.*s", (int)strcspn(name, " "), name);
    else if (gs_command_is_in_group(*each, naming->word))
      offer(c, "%s", name + strlen(naming->word) + 1);
  }
}

static int by_text(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void give_up(int number) {
  (void)number;
  _exit(GS_EXIT_ERROR);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  signal(SIGALRM, give_up);
  alarm(PATIENCE_S);
  call->is_quiet = true;
  gs_words words;
  GS_TRY(gs_split_unfinished_line(call->operands.items[0], &call->arena, &words, err));
  completion c = {.call = call, .typed = words.unfinished};
  gs_naming naming = gs_take_command(&words.count, words.items);
  if (naming.command)
    offer_argument(&c, naming.command, &words);
  else
    offer_command(&c, &naming);
  alarm(0);
  if (c.found.count) qsort(c.found.items, c.found.count, sizeof *c.found.items, by_text);
  GS_EACH (word, c.found) {
    if (word > c.found.items && !strcmp(word[0], word[-1])) continue;
    if (call->json)
      gs_emit("completion", "s:s", "word", *word);
    else
      gs_line(GS_PLAIN, "%s", *word);
  }
  gs_vector_free(&c.found);
  return GS_OK;
}

const gs_command gs_command_complete = {
    .name = "complete",
    .operands = "LINE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "list what could finish a line's last word, as the shells and the prompt ask at a Tab",
    .example = "complete 'print train:lo'",
    .flags = {gs_target_flags},
    .run = run,
};
