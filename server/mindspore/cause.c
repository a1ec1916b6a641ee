// The way back goes from tensor to tensor: to an operand that was not finite, and from a parameter to the run
// that last updated it. Only at the origin are single elements paired up.
#include "mindspore/cause.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "debug/arithmetic.h"
#include "report/show.h"
#include "rpc/cause_message.h"
#include "rpc/event_message.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

enum { MAX_LINKS = 4096 };

// A value of a run. Its depth says whether a parameter is as the run found it.
typedef struct place {
  const gs_ms_run *run;
  gs_id value;
  gs_ms_depth depth;
} place;

typedef struct trail {
  const gs_ms_source *source;
  gs_cause *cause;
  GS_VECTOR(place) places;  // one for each link
  bool has_gap;             // something that the latest node used is not known
} trail;

static const gs_value *value_at(place p) { return &p.run->root->graph->values.items[p.value]; }

// GS_NONE for an input, a constant, or a parameter that this run has not assigned to.
static gs_id maker_of(place p) {
  if (value_at(p)->producer != GS_NONE) return value_at(p)->producer;
  return p.depth == GS_MS_AS_USED || !p.run->is_over ? GS_NONE : gs_ms_updater(p.run->root->graph, p.value);
}

static place operand_place(const gs_ms_run *run, gs_id node, gs_id value) {
  gs_id updater = gs_ms_updater(run->root->graph, value);
  return (place){run, value,
                 run->is_over && updater != GS_NONE && node <= updater ? GS_MS_AS_USED : GS_MS_STATISTICS};
}

typedef enum health { UNKNOWN, FINITE, INFINITE, HAS_NAN } health;

static health health_of(const trail *t, place p) {
  if (p.run->root->addresses.items[p.value].is_infinite) return INFINITE;
  gs_ms_sight sight = gs_ms_try_read_tensor(t->source, p.run, p.value, p.depth);
  gs_tensor_release(sight.tensor);
  return !sight.dtype                           ? UNKNOWN
         : sight.summary.nan                    ? HAS_NAN
         : gs_summary_nonfinite(&sight.summary) ? INFINITE
                                                : FINITE;
}

// The worst of the node's operands, looking through those that are missing at what they were made from.
static bool find_bad_operand(trail *t, const gs_ms_run *run, gs_id node, place *out, bool *out_is_guess) {
  const gs_graph *graph = run->root->graph;
  bool *wanted = calloc(graph->nodes.count, sizeof *wanted);
  health worst = FINITE;
  t->has_gap = !run->root->has_edges;
  for (gs_id at = node + 1; wanted && worst == FINITE && at--;) {
    if (at != node && !wanted[at]) continue;
    GS_EACH (input, graph->nodes.items[at].inputs) {
      if (*input == GS_NONE) continue;
      place operand = operand_place(run, at, *input);
      health found = health_of(t, operand);
      gs_id maker = graph->values.items[*input].producer;
      if (found == UNKNOWN && maker != GS_NONE) wanted[maker] = true;
      t->has_gap |= found == UNKNOWN && at == node;
      if (found > worst) worst = found, *out = operand, *out_is_guess = at != node;
    }
  }
  free(wanted);
  return worst > FINITE;
}

// Where the graph does not say what a tensor was made from, the guess is the run's first that was not finite.
static bool find_earlier(const trail *t, place p, place *out) {
  const gs_value *value = value_at(p);
  gs_id end = value->producer != GS_NONE ? value->producer
              : value->consumers.count   ? value->consumers.items[0]
                                         : 0;
  for (gs_id at = 0; at < end; at++)
    GS_EACH (output, p.run->root->graph->nodes.items[at].outputs) {
      place earlier = {p.run, *output, GS_MS_STATISTICS};
      if (health_of(t, earlier) > FINITE) return *out = earlier, true;
    }
  return false;
}

// The earliest update since which the parameter has stayed bad.
static bool find_bad_update(const trail *t, place p, place *out) {
  bool found = false;
  const gs_ms_run *run = p.run;
  while (value_at(p)->shared && t->source->run_before &&
         (run = t->source->run_before(t->source->context, run))) {
    place earlier = {run, gs_graph_find_value(run->root->graph, value_at(p)->name), GS_MS_STATISTICS};
    if (earlier.value == GS_NONE || maker_of(earlier) == GS_NONE) continue;
    health state = health_of(t, earlier);
    if (state == FINITE) break;
    if (state != UNKNOWN) *out = earlier, found = true;
  }
  return found;
}

// The element at `offset`, or with SIZE_MAX the whole tensor's summary.
static gs_fact element_of(const gs_value *value, const gs_ms_sight *sight, size_t offset) {
  gs_fact fact = gs_fact_of_summary(value, sight->dtype, &sight->shape, &sight->summary);
  if ((fact.offset = offset) != SIZE_MAX)
    fact.number = gs_element_get(sight->dtype, sight->tensor->data, offset);
  return fact;
}

static size_t worst_offset(const gs_ms_sight *sight) {
  for (size_t i = 0; sight->tensor && i < sight->tensor->count; i++) {
    double number = gs_element_get(sight->dtype, sight->tensor->data, i);
    if (sight->summary.nan ? isnan(number) : isinf(number)) return i;
  }
  return SIZE_MAX;
}

static gs_phrase phrase_of(const gs_summary *summary) {
  gs_pb_summary message = gs_summary_encode(*summary);
  return gs_phrase_nonfinite(&message);
}

static bool add_link(trail *t, place p) {
  gs_ms_sight sight = gs_ms_try_read_operand(t->source, p.run, GS_NONE, p.value, p.depth);
  gs_id maker = maker_of(p);
  gs_cause_link link = {.position = gs_ms_position(p.run, maker),
                        .fact = element_of(value_at(p), &sight, worst_offset(&sight))};
  gs_tensor_release(sight.tensor);
  if (maker == GS_NONE) link.position.node = NULL, link.position.event = 0;
  bool updates = maker != value_at(p)->producer;
  link.text = gs_arena_format(&t->cause->arena, "%s%s%s%s",
                              maker == GS_NONE ? "holds "
                              : updates        ? "leaves "
                                               : "gives ",
                              phrase_of(&sight.summary).text, updates ? " in " : "",
                              updates ? value_at(p)->name : "");
  return gs_vector_push(&t->places, p) && gs_vector_push(&t->cause->path, link);
}

// ---- The origin

// As ONNX spells it, or NULL unless each element of the result comes from one of each operand.
static const char *elementwise_name(const char *op) {
  static const char *const names[][2] = {{"Log", "Log"},
                                         {"Sqrt", "Sqrt"},
                                         {"Exp", "Exp"},
                                         {"Cast", "Cast"},
                                         {"Reciprocal", "Reciprocal"},
                                         {"Inv", "Reciprocal"},
                                         {"Add", "Add"},
                                         {"TensorAdd", "Add"},
                                         {"Sub", "Sub"},
                                         {"Mul", "Mul"},
                                         {"Div", "Div"},
                                         {"RealDiv", "Div"},
                                         {"Pow", "Pow"},
                                         {"Square", "Square"},
                                         {"Asin", "Asin"},
                                         {"ACos", "Acos"},
                                         {"Acosh", "Acosh"},
                                         {"Atanh", "Atanh"}};
  for (size_t i = 0; i < GS_COUNT(names); i++)
    if (!strcmp(op, names[i][0])) return names[i][1];
  return NULL;
}

// SIZE_MAX if the operand does not broadcast to that index.
static size_t broadcast_offset(const gs_ms_sight *operand, const gs_fact *result) {
  gs_shape position = result->shape;
  const gs_shape *shape = &operand->shape, *index = &position;
  if (result->offset != SIZE_MAX) gs_shape_unravel(&result->shape, result->offset, position.dims);
  if (operand->tensor && operand->tensor->count == 1) return 0;
  if (!operand->tensor || result->offset == SIZE_MAX || shape->rank > index->rank) return SIZE_MAX;
  size_t offset = 0;
  for (size_t axis = 0; axis < shape->rank; axis++) {
    int64_t at = shape->dims[axis] == 1 ? 0 : index->dims[index->rank - shape->rank + axis];
    if (at >= shape->dims[axis]) return SIZE_MAX;
    offset = offset * (size_t)shape->dims[axis] + (size_t)at;
  }
  return offset;
}

// Of one operand, an extreme is sure to be an element; so is the least one to be at fault in these.
static bool choose_from_summary(const char *op, gs_fact *operand, double result) {
  bool wants_least = !strcmp(op, "Log") || !strcmp(op, "Sqrt");
  operand->number = wants_least ? operand->summary.min : operand->summary.max;
  return isfinite(operand->number) &&
         (wants_least ? isnan(result) == (operand->number < 0) && operand->number <= 0 : !strcmp(op, "Exp"));
}

static void explain_in_general(trail *t, gs_cause_link *link) {
  const char *op = link->position.node->op;
  char operands[400] = "";
  for (const gs_fact *e = link->operands; e < link->operands + link->operand_count; e++) {
    if (e->offset == SIZE_MAX && isfinite(e->summary.min))
      gs_append(operands, sizeof operands, "%s%s to %s%s", *operands ? "; " : "",
                gs_number_format(e->dtype, e->summary.min).text,
                gs_number_format(e->dtype, e->summary.max).text, e->summary.zeros ? " with zeros" : "");
  }
  t->cause->from_other_rank = !strncmp(op, "AllReduce", 9) || !strncmp(op, "AllGather", 9) ||
                              !strcmp(op, "ReduceScatter") || !strcmp(op, "Broadcast") ||
                              !strcmp(op, "Receive");
  t->cause->reason =
      gs_arena_format(&t->cause->arena, "%s %s%s%s%s%s.", op, link->text,
                      t->has_gap ? ", and is the first known to: not all of its operands can be had"
                                 : ", though no operand was faulty",
                      *operands ? " (they range over " : "", operands, *operands ? ")" : "");
  t->cause->remedy = t->cause->from_other_rank ? "It came from another rank: look at the others in this step."
                     : t->has_gap              ? "Dump or watch the nodes before it too."
                                  : "Look at its operands for a zero divisor, a value out of the operator's "
                                    "domain, or one too large.";
}

static void explain_elementwise(gs_cause *cause, gs_cause_link *link, const char *op) {
  const gs_fact *operands = link->operands, *result = &link->fact;
  gs_arithmetic facts = {.a = operands[0].number,
                         .b = link->operand_count > 1 ? operands[1].number : NAN,
                         .result = result->number,
                         .count = link->operand_count};
  char numbers[200] = "";
  for (size_t i = 0; i < link->operand_count; i++) {
    gs_append_item(numbers, sizeof numbers, gs_number_format(operands[i].dtype, operands[i].number).text);
    facts.infinite += isinf(operands[i].number) != 0;
    facts.zeros += operands[i].number == 0;
  }
  gs_explanation known = gs_explain_arithmetic(&(gs_node){.op = op, .domain = ""}, &facts);
  gs_phrase number = gs_number_format(result->dtype, result->number);
  const char *actual = link->position.node->op;
  link->text = gs_arena_format(&cause->arena, "%s(%s) is %s", actual, numbers, number.text);
  cause->reason = gs_arena_format(&cause->arena, "%s(%s) gives %s: %s%s.", actual, numbers, number.text,
                                  known.why ? known.why : "the result is too large for ",
                                  known.why ? "" : gs_dtype_name(result->dtype));
  cause->remedy = known.why ? known.remedy : "Scale its operands down, or keep this node in a wider type.";
}

static void explain_node(trail *t, place p, gs_cause_link *link) {
  const gs_node *node = link->position.node;
  const char *op = value_at(p)->producer == GS_NONE ? NULL : elementwise_name(node->op);
  GS_EACH (input, node->inputs) {
    link->operand_total += *input != GS_NONE;
    gs_ms_sight sight = link->operand_count < GS_SHOWN_OPERANDS
                            ? gs_ms_try_read_operand(t->source, p.run, node->id, *input,
                                                     op ? GS_MS_ELEMENTS : GS_MS_STATISTICS)
                            : (gs_ms_sight){0};
    if (!sight.dtype) continue;
    gs_fact *operand = &link->operands[link->operand_count++];
    *operand = element_of(&p.run->root->graph->values.items[*input], &sight,
                          op ? broadcast_offset(&sight, &link->fact) : SIZE_MAX);
    if (op && operand->offset == SIZE_MAX && !choose_from_summary(op, operand, link->fact.number)) op = NULL;
    gs_tensor_release(sight.tensor);
  }
  if (op && link->operand_count && link->operand_count == node->inputs.count)
    explain_elementwise(t->cause, link, op);
  else
    explain_in_general(t, link);
}

static void explain_source(trail *t, place p, const gs_cause_link *link) {
  bool is_input = value_at(p)->kind == GS_INPUT,
       is_constant = p.run->root->addresses.items[p.value].is_constant;
  t->cause->reason = gs_arena_format(
      &t->cause->arena, "The %s %s %s%s.", is_constant ? "constant" : gs_kind_names[value_at(p)->kind],
      value_at(p)->name, link->text, t->cause->intended ? ", which is a mask, not a fault" : "");
  t->cause->remedy = is_constant ? ""
                     : is_input  ? "Look at this batch, and at the code that prepares it."
                                 : "It was so before the earliest run that can be seen: look at the steps "
                                   "before that, or at the checkpoint.";
}

// An infinity that was handed in is a mask, so the fault is where it turned into NaN, if it did.
static void choose_origin(trail *t) {
  gs_cause *cause = t->cause;
  place last = t->places.items[t->places.count - 1];
  bool is_constant = last.run->root->addresses.items[last.value].is_constant;
  cause->origin = cause->path.count - 1;
  if (isnan(cause->path.items[cause->origin].fact.number) ||
      (!is_constant && value_at(last)->kind != GS_INPUT))
    return;
  for (size_t i = cause->origin; i--;)
    if (isnan(cause->path.items[i].fact.number)) {
      cause->path.count = (cause->origin = i) + 1;
      t->has_gap = false;
      return;
    }
  cause->intended = is_constant && cause->path.items[0].fact.value->kind != GS_PARAMETER;
}

static gs_status follow(trail *t, place p, gs_error *err) {
  for (bool more = true; more && t->places.count < MAX_LINKS;) {
    if (!add_link(t, p)) return gs_out_of_memory(err);
    gs_cause_link *link = &t->cause->path.items[t->cause->path.count - 1];
    gs_id maker = maker_of(p);
    more = maker == GS_NONE ? find_bad_update(t, p, &p)
                            : find_bad_operand(t, p.run, maker, &p, &link->approximate);
    if (!more && gs_ms_is_loose(p.run->root, p.value)) link->approximate = more = find_earlier(t, p, &p);
  }
  choose_origin(t);
  gs_cause_link *origin = &t->cause->path.items[t->cause->origin];
  origin->role = GS_LINK_ORIGIN;
  (origin->position.node ? explain_node(t, t->places.items[t->cause->origin], origin)
                         : explain_source(t, t->places.items[t->cause->origin], origin));
  return GS_OK;
}

gs_status gs_ms_find_cause(const gs_ms_source *source, const gs_ms_run *run, gs_id value, gs_ms_depth depth,
                           gs_ms_cause *out_cause, gs_arena *arena, gs_error *err) {
  gs_ms_sight sight;
  GS_TRY(source->look(source->context, run, value, depth, &sight, err));
  gs_tensor_release(sight.tensor);
  trail t = {source, .cause = gs_cause_create(NULL)};
  if (!t.cause) return gs_out_of_memory(err);
  place start = {run, value, depth};
  gs_status status = GS_OK;
  if (gs_summary_nonfinite(&sight.summary))
    status = follow(&t, start, err);
  else
    t.cause->reason = gs_arena_format(&t.cause->arena, "Every element of %s is finite in step %" PRId64 ".",
                                      value_at(start)->name, run->step);
  gs_pb_cause *message = status == GS_OK && !t.cause->arena.failed ? gs_cause_encode(t.cause, arena) : NULL;
  *out_cause = (gs_ms_cause){.message = message ? gs_message_clone(message, arena) : NULL};
  if (out_cause->message && t.places.count) {
    place origin = t.places.items[t.cause->origin];
    out_cause->run = origin.run, out_cause->value = origin.value,
    out_cause->depth = GS_MAX(origin.depth, GS_MS_ELEMENTS);
  }
  gs_vector_free(&t.places);
  gs_cause_destroy(t.cause);
  return out_cause->message ? GS_OK : gs_out_of_memory(err);
}
