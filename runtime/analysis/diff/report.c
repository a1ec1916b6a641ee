// What a comparison found, put into words and figures.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analysis/diff/state.h"
#include "tensor/convert.h"

gs_finding gs_finding_at(const gs_comparison *c, gs_divergence_kind kind, const gs_position *position,
                         gs_id value, gs_id partner, const gs_node *theirs) {
  static const char *const kind_names[] = {"values", "channel", "shape", "weight",
                                           "branch", "trips",   "output"};
  gs_finding finding = {
      GS_PB(divergence, .kind = (char *)kind_names[kind], .tensor = (char *)c->ours->values.items[value].name,
            .other_node = theirs ? (char *)theirs->name : NULL,
            .other_op = theirs ? (char *)theirs->op : NULL,
            .other_tensor = (char *)c->theirs->values.items[partner].name, .axis = -1, .channel = -1),
      kind,
      *position,
      value,
      partner,
      gs_iteration_key(position),
      NULL};
  finding.position.frames =
      gs_arena_copy(c->report_arena, position->frames, position->depth, sizeof(gs_frame));
  return finding;
}

void gs_clear_findings(gs_comparison *c) {
  GS_EACH (finding, c->findings) gs_tensor_release(finding->tensor);
  c->findings.count = 0;
}

// It takes the place of any other that the node has.
static gs_status add_finding(gs_comparison *c, gs_divergence_kind kind, const gs_position *position,
                             gs_id value, gs_tensor *tensor, const gs_reference_tensor *expected,
                             gs_pb_divergence **out) {
  gs_id partner = expected->value;
  gs_id made = c->pairs[value].weight ? position->node->outputs.items[0] : value;
  const gs_node *theirs = gs_producer_of(c->theirs, made == value     ? partner
                                                    : made == GS_NONE ? GS_NONE
                                                                      : c->pairs[made].partner);
  gs_finding finding = gs_finding_at(c, kind, position, value, partner, theirs);
  finding.divergence.similarity =
      gs_similarity_encode(gs_similarity_of(tensor, expected->tensor), c->report_arena);
  if (kind == GS_DIVERGES_IN_WEIGHT)
    finding.divergence.effect = gs_similarity_encode(GS_IDENTICAL, c->report_arena);
  size_t *place = &c->finding_places[position->node->id];
  if (c->report_arena->failed || (!*place && !gs_vector_push(&c->findings, finding)))
    return gs_out_of_memory(c->err);
  if (!*place) *place = c->findings.count;
  gs_tensor_release(c->findings.items[*place - 1].tensor);
  if (kind != GS_DIVERGES_IN_WEIGHT) finding.tensor = gs_tensor_retain(tensor);
  c->findings.items[*place - 1] = finding;
  *out = &c->findings.items[*place - 1].divergence;
  return GS_OK;
}

static void describe_element(gs_arena *arena, gs_pb_divergence *d, gs_divergence_kind kind,
                             const gs_tensor *ours, const gs_tensor *theirs, size_t worst) {
  gs_shape index = {.rank = ours->shape.rank};
  gs_shape_unravel(&ours->shape, worst, index.dims);
  d->element = gs_arena_copy(arena, index.dims, d->n_element = index.rank, sizeof *index.dims);
  d->value = gs_element_get(ours->dtype, ours->data, worst);
  d->other_value = gs_element_get(theirs->dtype, theirs->data, worst);
  gs_error preface = {""};
  if (kind == GS_DIVERGES_IN_WEIGHT) gs_error_set(&preface, "a weight differs, though this input hides it: ");
  if (kind == GS_DIVERGES_IN_CHANNEL)
    gs_error_set(&preface, "channel %" PRId64 " of axis %" PRId64 " is lost beside larger ones: ", d->channel,
                 d->axis);
  d->reason =
      gs_arena_format(arena, "%selement %s is %s, and the reference's is %s", preface.message,
                      gs_shape_format(&index).text, gs_element_format(ours->dtype, ours->data, worst).text,
                      gs_element_format(theirs->dtype, theirs->data, worst).text);
}

gs_status gs_report_difference(gs_comparison *c, const gs_position *position, gs_id value, gs_tensor *tensor,
                               const gs_reference_tensor *expected, gs_difference difference,
                               double tolerance) {
  size_t place = c->finding_places[position->node->id];
  bool is_weight = c->pairs[value].weight != NULL;
  if (place && (is_weight || c->findings.items[place - 1].kind != GS_DIVERGES_IN_WEIGHT)) return GS_OK;
  gs_divergence_kind kind = is_weight                  ? GS_DIVERGES_IN_WEIGHT
                            : difference.shapes_differ ? GS_DIVERGES_IN_SHAPE
                            : difference.axis >= 0     ? GS_DIVERGES_IN_CHANNEL
                                                       : GS_DIVERGES_IN_VALUES;
  gs_pb_divergence *d;
  GS_TRY(add_finding(c, kind, position, value, tensor, expected, &d));
  const gs_tensor *theirs = expected->tensor;
  d->local_error = d->total_error = difference.error;
  d->tolerance = tolerance;
  d->axis = difference.axis;
  d->channel = difference.channel;
  if (!gs_tensor_has_elements(tensor) || !gs_tensor_has_elements(theirs)) {
    d->reason = difference.shapes_differ ? "the sequences differ in length or shape"
                                         : "a tensor in the sequence differs";
  } else if (difference.shapes_differ) {
    d->reason = gs_arena_format(c->report_arena, "its shape is %s, and the reference's is %s",
                                gs_shape_format(&tensor->shape).text, gs_shape_format(&theirs->shape).text);
  } else {
    describe_element(c->report_arena, d, kind, tensor, theirs, difference.worst);
  }
  if (d->reason &&
      gs_inputs_are_reordered(c, gs_producer_of(c->ours, value), gs_producer_of(c->theirs, expected->value)))
    d->reason = gs_arena_format(c->report_arena, "its inputs are in another order than the reference's: %s",
                                d->reason);
  return GS_OK;
}

// It takes the place of a finding about the node's values, whose own error it keeps.
gs_status gs_report_control_flow(gs_comparison *c, const gs_position *position, gs_id value,
                                 gs_tensor *tensor, int64_t branch_or_trips,
                                 const gs_reference_tensor *expected) {
  size_t place = c->finding_places[position->node->id];
  gs_finding before = place ? c->findings.items[place - 1] : (gs_finding){0};
  if (before.kind >= GS_DIVERGES_IN_BRANCH) return GS_OK;
  gs_pb_divergence *d;
  bool is_branch = gs_node_is(position->node, "If");
  GS_TRY(add_finding(c, is_branch ? GS_DIVERGES_IN_BRANCH : GS_DIVERGES_IN_TRIPS, position, value, tensor,
                     expected, &d));
  if (before.kind != GS_DIVERGES_IN_WEIGHT) d->local_error = before.divergence.local_error;
  d->tolerance = before.divergence.tolerance;
  d->value = (double)branch_or_trips;
  d->other_value = (double)expected->branch_or_trips;
  d->reason =
      is_branch
          ? gs_arena_format(c->report_arena, "it takes the '%s' branch, and the reference takes '%s'",
                            branch_or_trips ? "then" : "else", branch_or_trips ? "else" : "then")
          : gs_arena_format(c->report_arena, "its trip count is %" PRId64 ", and the reference's is %" PRId64,
                            branch_or_trips, expected->branch_or_trips);
  return GS_OK;
}

// ---- Regions

static int ascending(const void *a, const void *b) {
  return (*(const gs_id *)a > *(const gs_id *)b) - (*(const gs_id *)a < *(const gs_id *)b);
}

// Turns a list of values into one of the nodes that made them, in order, and names those.
static char **name_producers(gs_arena *arena, const gs_graph *graph, gs_id_list *list, size_t *out_count) {
  char **names = GS_ARENA_NEW(arena, char *, list->count);
  GS_EACH (id, *list) *id = graph->values.items[*id].producer;
  qsort(list->items, list->count, sizeof *list->items, ascending);
  size_t count = 0;
  GS_EACH (id, *list) {
    if (!names || *id == GS_NONE || (count && *id == list->items[count - 1])) continue;
    names[count] = (char *)graph->nodes.items[*id].name;
    list->items[count++] = *id;
  }
  *out_count = list->count = count;
  return names;
}

static size_t count_op(const gs_graph *graph, const gs_id_list *nodes, const char *op) {
  size_t count = 0;
  GS_EACH (id, *nodes) count += !strcmp(graph->nodes.items[*id].op, op);
  return count;
}

// Exporters differ freely in how they move data, cast it and work out shapes.
static bool computes_floats(const gs_node *node, const gs_rounding_estimate *roundings) {
  const gs_op *op = gs_op_find(node);
  gs_id output = node->outputs.items[0];
  return output != GS_NONE && gs_dtype_is_float(roundings[output].dtype) &&
         !gs_node_is(node, "Cast DequantizeLinear") &&
         !(op && op->flags & (GS_OP_COPIES | GS_OP_PERMUTES) && !gs_node_is(node, "Relu Clip"));
}

typedef struct region {
  const gs_graph *graph;
  const gs_rounding_estimate *roundings;
  gs_id_list list;  // of values at first, and of nodes once they are named
} region;

static char **name_surplus(gs_arena *arena, const region *own, const region *other, size_t *out_count) {
  char **names = GS_ARENA_NEW(arena, char *, own->list.count);
  gs_map has_more = {0};  // by operator: `own` if it has, else `other`
  GS_EACH (id, own->list) {
    const gs_node *node = &own->graph->nodes.items[*id];
    const void *leader = gs_map_get(&has_more, node->op);
    if (!leader) {
      leader = count_op(own->graph, &own->list, node->op) > count_op(other->graph, &other->list, node->op)
                   ? own
                   : other;
      arena->failed |= !gs_map_put(&has_more, node->op, (void *)leader);
    }
    if (names && leader == own && computes_floats(node, own->roundings))
      names[(*out_count)++] = gs_arena_format(arena, "%s (%s)", node->name, node->op);
  }
  gs_map_free(&has_more);
  return names;
}

static gs_status list_their_region(gs_comparison *c, gs_id last, gs_id_list *list) {
  if (!gs_vector_push(list, last)) return gs_out_of_memory(c->err);
  for (size_t i = 0; i < list->count; i++) {
    const gs_node *node = gs_producer_of(c->theirs, list->items[i]);
    if (!node) continue;
    GS_EACH (id, node->inputs) {
      if (*id == GS_NONE || c->reference->constants[*id] || c->their_marks[*id] == c->walk ||
          (c->first_matches[*id] != GS_NONE && !c->pairs[c->first_matches[*id]].is_unmatched))
        continue;
      c->their_marks[*id] = c->walk;
      if (!gs_vector_push(list, *id)) return gs_out_of_memory(c->err);
    }
  }
  return GS_OK;
}

static void name_weight(const gs_comparison *c, const gs_node *node, const gs_node *other,
                        gs_pb_divergence *d) {
  bool are_counterparts = gs_nodes_correspond(c, node, other);
  for (size_t i = 0; !d->weight && i < node->inputs.count; i++) {
    gs_id id = node->inputs.items[i];
    if (id == GS_NONE) continue;
    gs_id theirs = are_counterparts ? gs_corresponding_input(c, node, other, i) : c->pairs[id].partner;
    if (gs_compare_weights(c, id, theirs, &(gs_tolerance){0}).agrees) continue;
    d->weight = (char *)c->ours->values.items[id].name;
    d->other_weight = (char *)c->theirs->values.items[theirs].name;
  }
}

static gs_status add_regions(gs_comparison *c, gs_finding *finding, region *ours, region *theirs) {
  gs_pb_divergence *d = &finding->divergence;
  c->walk++;
  if (!gs_vector_push(&ours->list, finding->value)) return gs_out_of_memory(c->err);
  if (!finding->position.node->bodies.count) GS_TRY(gs_walk_back(c, finding->value, &ours->list));
  GS_TRY(list_their_region(c, finding->partner, &theirs->list));
  d->region = name_producers(c->report_arena, c->ours, &ours->list, &d->n_region);
  d->other_region = name_producers(c->report_arena, c->theirs, &theirs->list, &d->n_other_region);
  name_weight(c, finding->position.node, gs_producer_of(c->theirs, finding->partner), d);
  GS_EACH (node, ours->list) name_weight(c, &c->ours->nodes.items[*node], NULL, d);
  // The partner of a quantise pair is that of its input, so it has no region of its own.
  if (c->is_npz || d->n_region + d->n_other_region <= 2 ||
      c->first_matches[finding->partner] != finding->value)
    return GS_OK;
  d->surplus = name_surplus(c->report_arena, ours, theirs, &d->n_surplus);
  d->other_surplus = name_surplus(c->report_arena, theirs, ours, &d->n_other_surplus);
  return GS_OK;
}

gs_status gs_complete_finding(gs_comparison *c, gs_finding *finding) {
  gs_pb_divergence *d = &finding->divergence;
  region ours = {.graph = c->ours, .roundings = c->roundings},
         theirs = {.graph = c->theirs, .roundings = c->reference->roundings};
  gs_status status = GS_OK;
  if (finding->kind == GS_DIVERGES_IN_WEIGHT) {
    d->weight = d->tensor;
    d->other_weight = d->other_tensor;
  } else {
    status = add_regions(c, finding, &ours, &theirs);
  }
  if (status == GS_OK) gs_describe_quantisation(c, &ours.list, finding);
  gs_vector_free(&ours.list);
  gs_vector_free(&theirs.list);
  return status;
}

// ---- Coverage

static void count_node(const gs_comparison *c, const gs_node *node, gs_pb_diff_coverage *coverage) {
  const gs_pair *paired = NULL;
  bool has_run = false, is_in_region = false;
  GS_EACH (id, node->outputs) {
    const gs_pair *pair = *id == GS_NONE || c->constants[*id] ? NULL : &c->pairs[*id];
    if (!pair || !pair->is_seen) continue;
    has_run = true;
    is_in_region |= pair->mark == c->walk;
    if (!pair->is_unmatched) paired = pair;
  }
  coverage->nodes += has_run;
  if (!paired)
    coverage->in_regions += is_in_region;
  else if (paired->by == GS_BY_NAME)
    coverage->paired_by_name++;
  else if (paired->by == GS_BY_STRUCTURE ||
           gs_nodes_correspond(c, node, gs_producer_of(c->theirs, paired->partner)))
    coverage->paired_by_structure++;
  else
    coverage->paired_by_value++;
}

gs_status gs_count_coverage(gs_comparison *c, gs_pb_diff_coverage *coverage) {
  gs_id_list list = {0};
  gs_status status = GS_OK;
  c->walk++;
  for (gs_id id = 0; status == GS_OK && id < c->ours->values.count; id++) {
    const gs_pair *pair = &c->pairs[id];
    if (gs_pair_is_matched(pair)) status = gs_walk_back(c, id, &list);
    if (c->ours->values.items[id].kind != GS_PARAMETER || !c->roundings[id].coarsest) continue;
    bool is_paired = pair->by;
    GS_EACH (finding, c->findings) is_paired |= finding->divergence.weight == c->ours->values.items[id].name;
    coverage->weights++;
    coverage->paired_weights += is_paired;
  }
  gs_vector_free(&list);
  GS_EACH (node, c->ours->nodes) count_node(c, node, coverage);
  GS_EACH (id, c->ours->blocks.items[0].outputs) coverage->compared_outputs += c->pairs[*id].is_compared;
  return status;
}
