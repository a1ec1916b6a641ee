#include "cause/misfit.h"

#include <math.h>

#include "cause/sizes.h"
#include "cause/wording.h"
#include "graph/attribute.h"
#include "graph/lookup.h"
#include "tensor/summary.h"

#define SAY(cause, ...) gs_arena_format(&(cause)->arena, __VA_ARGS__)

enum { LONGEST_TRAIL = 4096 };

// An element, or, if the fact is of a whole tensor, the size of one of its axes.
typedef struct number {
  gs_fact fact;
  size_t axis;
} number;

typedef struct trail {
  number origin, end;  // where the number was made, and the source that led to that
  size_t origin_link;
  bool is_known, is_computed, is_guess, is_cut_short;
  bool counts;  // the number grows with a length
  enum { AT_A_NODE, AT_A_CONSTANT, AT_A_FIXED_SIZE, AT_AN_INPUT } ending;
} trail;

typedef struct inquiry {
  gs_cause *cause;
  const gs_failure *failure;
  bool *varies;  // by value: it depends on the root's inputs
  gs_derivation made;
  GS_VECTOR(number) operands;  // of the number that was last derived
  gs_error *err;
} inquiry;

static bool is_size(const number *n) { return n->fact.offset == GS_WHOLE_TENSOR; }

static number number_at(gs_fact fact, gs_tensor *const *inputs, gs_number_place place) {
  fact.offset = place.is_size ? GS_WHOLE_TENSOR : place.at;
  fact.number = gs_number_at(inputs, place);
  if (place.is_size) fact.summary = gs_tensor_summary(inputs[place.input], NULL);
  return (number){fact, place.at};
}

// What a body is given, or gives, is taken to vary.
static void mark_what_varies(const gs_graph *graph, bool *varies) {
  GS_EACH (block, graph->blocks)
    GS_EACH (input, block->inputs) varies[*input] = true;
  GS_EACH (node, graph->nodes) {
    bool any = node->bodies.count;
    GS_EACH (input, node->inputs) any |= *input != GS_NONE && varies[*input];
    GS_EACH (output, node->outputs)
      if (*output != GS_NONE) varies[*output] = any;
  }
}

// ---- One step back

static gs_status add_operands(inquiry *q, gs_tensor *const *inputs, const gs_size_sources *places) {
  GS_EACH (place, *places) {
    gs_fact fact = q->failure->fact_of(q->failure->context, inputs[place->input],
                                       q->made.position.node->inputs.items[place->input]);
    number operand = number_at(fact, inputs, *place);
    if (!gs_vector_push(&q->operands, operand) || !gs_derivation_add(&q->made, &operand.fact))
      return gs_out_of_memory(q->err);
  }
  if (places->is_guess) q->made.certainty = GS_GUESSED;
  return GS_OK;
}

// An operator's own sources are the elements that flow into a result, and so leave out sizes and limits.
static gs_size_sources sources_of_element(const gs_node *node, gs_tensor *const *inputs, size_t offset) {
  gs_size_sources out = {0};
  if (gs_node_is(node, "Range")) out.items[out.count++] = (gs_number_place){1, 0, false};
  if (!gs_node_has_any(node, GS_READS_SHAPE)) return out;
  int64_t rank = (int64_t)inputs[0]->shape.rank, start = gs_attribute_int(node, "start", 0);
  size_t first = (size_t)(start < 0 ? GS_MAX(start + rank, 0) : start) + offset;
  for (size_t axis = first; axis < (gs_node_is(node, "Size") ? (size_t)rank : first + 1); axis++)
    out.items[out.count++] = (gs_number_place){0, axis, true};
  return out;
}

static gs_status derive(inquiry *q, const number *n) {
  const gs_failure *f = q->failure;
  gs_tensor *const *inputs;
  q->operands.count = 0;
  gs_derivation_clear(&q->made);
  GS_TRY(f->find_maker(f->context, &n->fact, &q->made, &inputs, q->err));
  const gs_node *node = q->made.position.node;
  if (gs_node_is(node, "Constant")) q->made.provenance = GS_FROM_CONSTANT;
  if (q->made.provenance != GS_COMPUTED || !node) return GS_OK;
  gs_size_sources places = is_size(n) ? gs_sources_of_size(node, inputs, &n->fact.shape, n->axis)
                                      : sources_of_element(node, inputs, n->fact.offset);
  if (is_size(n) || places.count) return add_operands(q, inputs, &places);
  gs_derivation_clear(&q->made);
  GS_TRY(f->derive(f->context, &n->fact, &q->made, q->err));
  // Of a long sum, the last terms are the ones that took it too far.
  for (size_t i = q->made.operands.count; i-- && q->operands.count < LONGEST_TRAIL;)
    if (!gs_vector_push(&q->operands, (number){.fact = gs_derivation_operand(&q->made, i)}))
      return gs_out_of_memory(q->err);
  return GS_OK;
}

// One that depends on the inputs, and of those the largest. NULL if there is none.
static const number *blamed_operand(const inquiry *q) {
  const gs_value *values = q->failure->position.root->values.items;
  const number *best = NULL;
  GS_EACH (operand, q->operands) {
    int lead = best ? q->varies[operand->fact.value - values] - q->varies[best->fact.value - values] : 1;
    if (lead > 0 || (!lead && fabs(operand->fact.number) > fabs(best->fact.number))) best = operand;
  }
  return best;
}

// ---- Trails

static const char *figure(const inquiry *q, const number *n) {
  return SAY(q->cause, "%s", gs_number_format(is_size(n) ? GS_INT64 : n->fact.dtype, n->fact.number).text);
}

static gs_status add_link(inquiry *q, gs_link_role role, const number *n, const number *next) {
  GS_TRY(gs_cause_add_link(q->cause, role, &n->fact, &q->made, q->err));
  gs_cause_link *link = &q->cause->path.items[q->cause->path.count - 1];
  if (is_size(n))
    link->text = SAY(q->cause, "%s %s, with %s on axis %zu", next ? "gives" : "is",
                     gs_shape_format(&n->fact.shape).text, figure(q, n), n->axis);
  else if (next && is_size(next))
    link->text =
        SAY(q->cause, "gives %s, from the shape %s", figure(q, n), gs_shape_format(&next->fact.shape).text);
  else if (next && gs_node_is(link->position.node, "Range"))
    link->text = SAY(q->cause, "gives %s, on the way to %s", figure(q, n), figure(q, next));
  else
    link->text = SAY(q->cause, "%s", gs_link_sentence(link).text);
  return GS_OK;
}

static void note_ending(const inquiry *q, trail *t) {
  const gs_value *value = t->end.fact.value;
  gs_provenance provenance = q->made.provenance;
  if (provenance == GS_FROM_CONSTANT || (provenance == GS_FROM_PARAMETER && !value->updated))
    t->ending = AT_A_CONSTANT;
  else if (provenance == GS_FROM_INPUT && !value->block)
    t->ending = is_size(&t->end) && value->type.has_shape && value->type.dims[t->end.axis] >= 0
                    ? AT_A_FIXED_SIZE
                    : AT_AN_INPUT;
}

// With GS_LINK_ROLE_LIMIT it adds no links, and with GS_LINK_CARRIED one of them is the origin.
static gs_status follow(inquiry *q, number n, gs_link_role role, trail *t) {
  *t = (trail){.is_known = true};
  for (size_t length = 1;; length++) {
    GS_TRY(derive(q, &n));
    const number *next = blamed_operand(q);
    t->is_cut_short = (next && length == LONGEST_TRAIL) || q->made.certainty == GS_MISSING;
    if (t->is_cut_short) next = NULL;
    q->made.is_copy =
        next && (next->fact.number == n.fact.number || (isnan(n.fact.number) && isnan(next->fact.number)));
    t->is_guess |= !t->is_computed && next && q->made.certainty != GS_EXACT;
    t->counts |=
        gs_derivation_traits(&q->made)->flags & GS_SUMS || gs_node_is(q->made.position.node, "Range");
    bool is_origin = !t->is_computed && !q->made.is_copy;
    if (is_origin) t->origin = n, t->origin_link = q->cause->path.count;
    if (role != GS_LINK_ROLE_LIMIT)
      GS_TRY(add_link(q,
                      t->is_computed                         ? GS_LINK_OPERAND
                      : is_origin && role == GS_LINK_CARRIED ? GS_LINK_ORIGIN
                                                             : role,
                      &n, next));
    if (!next) break;
    t->is_computed |= is_origin;
    n = *next;
  }
  t->end = n;
  note_ending(q, t);
  return GS_OK;
}

static bool is_frozen(const trail *t) { return t->ending == AT_A_CONSTANT && !is_size(&t->end); }

static bool end_alike(const trail *a, const trail *b) {
  return a->end.fact.value == b->end.fact.value && a->end.fact.offset == b->end.fact.offset &&
         a->end.axis == b->end.axis;
}

// ---- Choosing

typedef struct suspects {
  gs_misfits misfits;
  struct side {
    number start;
    trail trail;
  } sides[2][GS_MAX_RANK];  // of rivals, by their `at`
} suspects;

static struct side *side_of(suspects *s, const gs_misfit *misfit, size_t which) {
  return &s->sides[which][s->misfits.count > 1 ? (which ? misfit->second : misfit->first).at : 0];
}

// A constant that stands for a size that varies is the usual fault, and a size that was passed on is none.
static int weight_of(suspects *s, const gs_misfit *misfit) {
  const trail *asked = &side_of(s, misfit, 0)->trail, *had = &side_of(s, misfit, 1)->trail;
  int weight = misfit->weight + 4 * (asked->ending == AT_A_CONSTANT) + 4 * (had->ending == AT_AN_INPUT);
  for (size_t i = 0; i < GS_MAX_RANK; i++) {
    const trail *other = &s->sides[0][i].trail;
    if (other->is_known && other->ending == AT_AN_INPUT && !other->is_computed && end_alike(other, had))
      return weight - 8;
  }
  return weight;
}

static gs_status choose(inquiry *q, suspects *s, const gs_misfit **out_misfit, bool *out_has_rival) {
  const gs_failure *f = q->failure;
  GS_EACH (misfit, s->misfits) {
    for (size_t which = 0; which <= misfit->has_second; which++) {
      gs_number_place place = which ? misfit->second : misfit->first;
      gs_fact fact =
          f->fact_of(f->context, f->inputs[place.input], f->position.node->inputs.items[place.input]);
      side_of(s, misfit, which)->start = number_at(fact, f->inputs, place);
    }
  }
  for (size_t i = 0; i < 2 * (size_t)GS_MAX_RANK; i++) {
    struct side *side = &s->sides[i % 2][i / 2];
    if (side->start.fact.value) GS_TRY(follow(q, side->start, GS_LINK_ROLE_LIMIT, &side->trail));
  }
  GS_EACH (misfit, s->misfits)
    if (!*out_misfit || weight_of(s, misfit) > weight_of(s, *out_misfit)) *out_misfit = misfit;
  GS_EACH (misfit, s->misfits) {
    const trail *chosen = &side_of(s, *out_misfit, 0)->trail, *other = &side_of(s, misfit, 0)->trail;
    *out_has_rival |= other->origin.fact.value != chosen->origin.fact.value &&
                      (weight_of(s, misfit) == weight_of(s, *out_misfit) ||
                       ((*out_misfit)->is_partial && (other->ending == AT_A_CONSTANT || !is_frozen(chosen))));
  }
  return GS_OK;
}

// ---- Words

// "the size of axis 0 (batch) of the input x", of the trail's last link.
static const char *source_of(const inquiry *q, const trail *t, bool with_element) {
  gs_cause *cause = q->cause;
  const gs_cause_link *link = &cause->path.items[cause->path.count - 1];
  const gs_fact *fact = &link->fact;
  const gs_type *type = &fact->value->type;
  const char *whole = t->ending == AT_A_CONSTANT ? SAY(cause, "the constant %s", fact->name)
                      : link->position.node      ? SAY(cause, "the result of %s", gs_link_place(cause, link))
                      : fact->value->block       ? SAY(cause, "%s, which its body was given", fact->name)
                                                 : gs_link_place(cause, link);
  if (is_size(&t->end)) {
    const char *name = type->dim_names && t->end.axis < type->rank ? type->dim_names[t->end.axis] : "";
    return SAY(cause, "the size of axis %zu%s%s%s of %s", t->end.axis, *name ? " (" : "", name,
               *name ? ")" : "", whole);
  }
  if (!with_element || gs_shape_span(&fact->shape, 0, fact->shape.rank) == 1) return whole;
  gs_shape index = fact->shape;
  gs_shape_unravel(&fact->shape, fact->offset, index.dims);
  return SAY(cause, "element %s of %s", gs_shape_format(&index).text, whole);
}

static const char *sentence_for(const inquiry *q, const trail *t, const char *noun) {
  gs_cause *cause = q->cause;
  if (!t->is_computed)
    return SAY(cause, "The %s%s is %s.", noun, figure(q, &t->origin), source_of(q, t, true));
  bool is_one_number = is_size(&t->end) || !t->counts;
  return SAY(cause, "The %s%s is computed by %s, from %s%s%s.", noun, figure(q, &t->origin),
             gs_link_place(cause, &cause->path.items[t->origin_link]), source_of(q, t, is_one_number),
             is_one_number ? ", which is " : "", is_one_number ? figure(q, &t->end) : "");
}

static const char *remedy_for(const inquiry *q, const gs_misfit *misfit, const trail *blamed,
                              const trail *other) {
  const char *input = blamed->end.fact.name;
  if (!misfit->has_second) return "";
  if (misfit->is_index && blamed->ending == AT_AN_INPUT && !blamed->is_computed && !is_size(&blamed->end))
    return SAY(q->cause,
               "Keep %s below %s. If it holds tokens, check that the tokenizer is this model's own.", input,
               figure(q, &other->origin));
  if (misfit->is_index && blamed->ending == AT_AN_INPUT && blamed->counts && other->ending == AT_A_CONSTANT)
    return SAY(q->cause,
               "The index counts along %s, and the model has room for %s: truncate or split that input.",
               input, figure(q, &other->origin));
  if (blamed->ending == AT_A_CONSTANT && other->ending == AT_AN_INPUT && is_size(&other->end))
    return SAY(
        q->cause,
        "Give %s the size that the model was exported with. If that size should vary, export again with the "
        "axis dynamic, and with no int() or len() of it in the model's code.",
        other->end.fact.name);
  if (misfit->is_index || blamed->ending != AT_AN_INPUT || !is_size(&blamed->end)) return "";
  if (other->ending == AT_A_CONSTANT)
    return SAY(
        q->cause,
        "Give %s a size that fits the constant. If that was only traced from an example, export again with "
        "the axis dynamic.",
        input);
  if (other->ending == AT_AN_INPUT && is_size(&other->end) && other->end.fact.value != blamed->end.fact.value)
    return SAY(q->cause, "Give %s and %s sizes that agree.", input, other->end.fact.name);
  return "";
}

// ---- The whole

static gs_status add_failed_node(inquiry *q, gs_link_role role) {
  const gs_failure *f = q->failure;
  const gs_node *node = f->position.node;
  gs_fact result = {.value = f->position.root->values.items, .name = node->name, .offset = GS_WHOLE_TENSOR};
  GS_TRY(gs_cause_add_link(q->cause, role, &result, &(gs_derivation){.position = f->position}, q->err));
  q->cause->path.items->text = "fails";
  q->cause->reason = SAY(q->cause, "%s fails: %s.", node->op, f->detail);
  return GS_OK;
}

static gs_status give_up(inquiry *q) {
  const gs_failure *f = q->failure;
  gs_cause *cause = q->cause;
  GS_TRY(add_failed_node(q, GS_LINK_ORIGIN));
  for (size_t i = 0, shown = 0; i < f->position.node->inputs.count && shown < GS_SHOWN_OPERANDS; i++)
    if (f->inputs[i])
      cause->background =
          SAY(cause, "%s%s %s is %s%s.", cause->background, shown++ ? " Its input" : "Its input",
              f->position.root->values.items[f->position.node->inputs.items[i]].name,
              gs_dtype_name(f->inputs[i]->dtype), gs_shape_format(&f->inputs[i]->shape).text);
  return gs_cause_remark(cause, "No single index or size could be blamed for that.", true, q->err);
}

// Of two sizes, a number that was written into the graph is blamed first, and the shape of weights last.
static int suspicion_of(const trail *t) {
  return is_frozen(t)                                         ? 3
         : t->ending == AT_AN_INPUT || t->ending == AT_A_NODE ? 2
                                                              : t->ending == AT_A_FIXED_SIZE;
}

static gs_status explain(inquiry *q, suspects *s) {
  gs_cause *cause = q->cause;
  const gs_misfit *misfit = NULL;
  bool has_rival = false;
  gs_find_misfits(q->failure->position.node, q->failure->inputs, &s->misfits);
  GS_TRY(choose(q, s, &misfit, &has_rival));
  if (!misfit) return give_up(q);
  size_t which = misfit->has_second && !misfit->is_index &&
                 suspicion_of(&side_of(s, misfit, 1)->trail) > suspicion_of(&side_of(s, misfit, 0)->trail);
  trail blamed, other = {0};
  GS_TRY(add_failed_node(q, GS_LINK_CARRIED));
  GS_TRY(follow(q, side_of(s, misfit, which)->start, GS_LINK_CARRIED, &blamed));
  cause->origin = blamed.origin_link;
  cause->reason =
      SAY(cause, "%s %s", cause->reason, sentence_for(q, &blamed, misfit->is_index ? "index " : ""));
  if (misfit->has_second) {
    GS_TRY(follow(q, side_of(s, misfit, !which)->start, GS_LINK_OPERAND, &other));
    cause->background = sentence_for(q, &other, misfit->is_index ? "size " : "");
  }
  cause->remedy = remedy_for(q, misfit, &blamed, &other);
  const char *doubt = has_rival         ? "Another of these sizes may as well be the wrong one."
                      : blamed.is_guess ? "On the way, an operator does not say where its numbers come from."
                      : blamed.is_cut_short ? "It could not be followed further."
                                            : NULL;
  return doubt ? gs_cause_remark(cause, doubt, true, q->err) : GS_OK;
}

gs_status gs_cause_follow_misfit(gs_cause *cause, const gs_failure *failure, gs_error *err) {
  const gs_graph *graph = failure->position.root;
  inquiry q = {cause, failure, calloc(graph->values.count + 1, sizeof *q.varies), .err = err};
  suspects *s = calloc(1, sizeof *s);
  if (q.varies) mark_what_varies(graph, q.varies);
  gs_status status = s && q.varies ? explain(&q, s) : gs_out_of_memory(err);
  free(s);
  free(q.varies);
  gs_vector_free(&q.operands);
  gs_derivation_free(&q.made);
  return status == GS_OK && cause->arena.failed ? gs_out_of_memory(err) : status;
}
