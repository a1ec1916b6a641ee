// Outputs that are beyond their tolerance although no node is. A plain replay measures every paired value,
// and each value takes over the error path of its operand with the largest error. A path starts anew at a
// node whose own error is at least half of what it has in all, and remembers the node that multiplied it
// most. A gain counts only as far as it lasts: a mean near zero is far off, and what subtracts it is not.
#include <math.h>

#include "analysis/diff/state.h"
#include "base/text.h"
#include "debug/travel.h"

// A smaller gain than this is not worth naming.
static const double LEAST_GAIN = 4;

typedef struct error_path {
  double error, gain, error_before_gain;
  gs_id start, amplifier;  // values
  gs_id parameter;         // through which it came from an earlier run
} error_path;

static const error_path no_path = {0, 0, 0, GS_NONE, GS_NONE, GS_NONE};

typedef struct tracing {
  gs_comparison *c;
  error_path *paths;       // by value
  gs_position *positions;  // by value: where it first started a path
} tracing;

static void take_largest(const tracing *t, gs_ids ids, error_path *largest) {
  GS_EACH (id, ids)
    if (*id != GS_NONE && t->paths[*id].error > largest->error) *largest = t->paths[*id];
}

static error_path inherited_by(const tracing *t, gs_id id) {
  const gs_graph *graph = t->c->ours;
  const gs_value *value = &graph->values.items[id];
  const gs_node *node = gs_is_body_input(value) ? &graph->nodes.items[graph->blocks.items[value->block].owner]
                                                : gs_producer_of(graph, id);
  error_path largest = no_path;
  if (!node || gs_node_has_any(node, GS_READS_SHAPE)) return largest;
  GS_EACH (body, node->bodies) take_largest(t, graph->blocks.items[*body].outputs, &largest);
  if (!largest.error) take_largest(t, node->inputs, &largest);
  return largest;
}

static gs_status follow(void *context, const gs_position *at, gs_id id, gs_tensor **tensor, gs_error *err) {
  tracing *t = context;
  gs_comparison *c = t->c;
  const gs_pair *pair = &c->pairs[id];
  const gs_reference_tensor *expected =
      gs_reference_tensor_of(c->reference, pair->partner, gs_iteration_key(at));
  error_path *own = &t->paths[id];
  *own = inherited_by(t, id);
  if (!*tensor || !expected || c->constants[id] || (pair->is_unmatched && !pair->is_fixed)) return GS_OK;

  const gs_node *node = gs_producer_of(c->ours, id);
  double error = gs_compare_tensors(*tensor, expected->tensor, (gs_tolerance){0}).error;
  if (!error || 2 * pair->local_error >= error) *own = no_path;
  if (!node && c->ours->values.items[id].updated) own->parameter = id;
  if (own->gain) own->gain = fmin(own->gain, error / own->error_before_gain);
  if (own->error && error / own->error > own->gain) {
    own->gain = error / own->error;
    own->error_before_gain = own->error;
    own->amplifier = id;
  }
  own->error = error;
  if (!node) return GS_OK;
  if (error && own->start == GS_NONE) own->start = id;
  if (own->start == id && !t->positions[id].root) {
    t->positions[id] = *at;
    t->positions[id].node = node;
    t->positions[id].frames = gs_arena_copy(&c->arena, at->frames, at->depth, sizeof *at->frames);
  }
  return c->arena.failed ? gs_out_of_memory(err)
                         : gs_debugger_progress(c->debugger, "following the error", node->id,
                                                (int64_t)c->ours->nodes.count, err);
}

static gs_error describe(const gs_comparison *c, const error_path *found, const gs_node *start,
                         const gs_node *amplifier) {
  gs_error text;
  gs_error_set(&text, "output '%s' ", c->ours->values.items[c->drift.output].name);
  if (isinf(c->drift.error))
    gs_append(text.message, sizeof text.message, "differs in its shape, or by a NaN or an infinity");
  else
    gs_append(text.message, sizeof text.message, "is off by %.3g%% of its largest magnitude",
              100 * c->drift.error);
  gs_append(text.message, sizeof text.message, ", though no single node is beyond its tolerance");
  if (found->parameter != GS_NONE)
    gs_append(text.message, sizeof text.message, ": the error has built up in '%s' over earlier runs",
              c->ours->values.items[found->parameter].name);
  else if (start)
    gs_append(text.message, sizeof text.message, ": the error starts at %s (%s)", start->name, start->op);
  if (amplifier)
    gs_append(text.message, sizeof text.message, ", and is amplified at %s (%s)", amplifier->name,
              amplifier->op);
  else if (start && found->parameter == GS_NONE)
    gs_append(text.message, sizeof text.message, ", and adds up along the way");
  return text;
}

gs_status gs_explain_drift(gs_comparison *c, gs_finding *out) {
  size_t count = c->ours->values.count;
  tracing t = {c, GS_ARENA_NEW(&c->arena, error_path, count), GS_ARENA_NEW(&c->arena, gs_position, count)};
  if (c->arena.failed) return gs_out_of_memory(c->err);
  GS_TRY(gs_replay_with(c, follow, &t));

  const error_path *found = &t.paths[c->drift.output];
  gs_id start = found->start == GS_NONE ? c->drift.output : found->start, partner = c->pairs[start].partner;
  const gs_node *theirs = gs_producer_of(c->theirs, partner),
                *amplifier = found->gain >= LEAST_GAIN ? gs_producer_of(c->ours, found->amplifier) : NULL;
  gs_position position = t.positions[start];
  if (!position.root) position = (gs_position){.step = c->run->step, .run = c->run->run, .root = c->ours};
  *out = gs_finding_at(c, GS_DIVERGES_IN_OUTPUT, &position, start, partner, theirs);
  gs_pb_divergence *d = &out->divergence;
  d->local_error = c->pairs[start].local_error;
  d->total_error = c->drift.error;
  d->tolerance = c->drift.tolerance;
  d->reason = gs_arena_string(c->report_arena, describe(c, found, position.node, amplifier).message);
  d->similarity = gs_similarity_encode(c->drift.similarity, c->report_arena);
  d->output = (char *)c->ours->values.items[c->drift.output].name;
  d->amplifier = amplifier ? (char *)amplifier->name : NULL;
  return c->report_arena->failed ? gs_out_of_memory(c->err) : GS_OK;
}
