// Replaying our run with values replaced.
//
// The runtime that made an .npz had a random generator of its own, so in every replay a random node's array
// is taken as given, like an input. Where the .npz has none, nothing that depends on that node can be
// compared.
#include "analysis/diff/state.h"
#include "analysis/draws.h"
#include "graph/downstream.h"
#include "tensor/summary.h"

static bool exclude(void *context, gs_id id) {
  gs_pair *pair = &((gs_comparison *)context)->pairs[id];
  if (pair->draws == GS_DRAWS_UNKNOWN) return false;
  pair->draws = GS_DRAWS_UNKNOWN;
  return true;
}

gs_status gs_mark_draws(gs_comparison *c) {
  GS_EACH (node, c->ours->nodes) {
    if (!gs_node_draws(c->ours, node)) continue;
    GS_EACH (id, node->outputs) {
      if (*id == GS_NONE || c->pairs[*id].draws) continue;
      if (c->pairs[*id].by == GS_BY_NAME && !node->block) {
        c->pairs[*id].draws = GS_DRAWS_GIVEN;
      } else if (c->ours->values.items[*id].consumers.count || id == node->outputs.items) {
        if (!gs_graph_visit_downstream(c->ours, *id, exclude, c)) return gs_out_of_memory(c->err);
        gs_error reason;
        gs_error_set(&reason, "%s draws random numbers, and %s does not hold its output '%s'", node->name,
                     c->theirs->name, c->ours->values.items[*id].name);
        gs_unchecked_addf(c->unchecked, reason.message, "what depends on random numbers in root '%s'",
                          c->ours->name);
        c->has_unknown_draws = true;
      }
    }
  }
  return GS_OK;
}

gs_status gs_replace_like(gs_tensor **tensor, gs_tensor *theirs, bool *out_done, gs_error *err) {
  gs_tensor *converted = NULL, *shaped = NULL;
  gs_status status = GS_OK;
  if (!gs_tensor_has_elements(*tensor) || !gs_tensor_has_elements(theirs)) {
    if ((*tensor)->dtype == theirs->dtype && gs_rounding_of(*tensor).dtype == gs_rounding_of(theirs).dtype &&
        (*tensor)->count == theirs->count)
      shaped = gs_tensor_retain(theirs);
  } else if ((*tensor)->count == theirs->count) {
    GS_TRY(gs_tensor_cast(NULL, theirs, (*tensor)->dtype, &converted, err));
    gs_summary before = gs_tensor_summary(theirs, NULL), after = gs_tensor_summary(converted, NULL);
    if (gs_summary_nonfinite(&before) == gs_summary_nonfinite(&after))
      status = gs_tensor_reshape(converted, &(*tensor)->shape, &shaped, err);
  }
  gs_tensor_release(converted);
  if ((*out_done = shaped != NULL)) gs_tensor_replace(tensor, shaped);
  return status;
}

typedef struct replaying {
  gs_comparison *c;
  gs_alter *alter;
  void *context;
} replaying;

static gs_status take_draws(void *context, const gs_position *at, gs_id id, gs_tensor **tensor,
                            gs_error *err) {
  const replaying *r = context;
  const gs_pair *pair = &r->c->pairs[id];
  if (pair->draws == GS_DRAWS_UNKNOWN) return GS_OK;
  if (pair->draws == GS_DRAWS_GIVEN && *tensor)
    GS_TRY(gs_replace_like(tensor, r->c->reference->latest[pair->partner]->tensor, &(bool){false}, err));
  return r->alter(r->context, at, id, tensor, err);
}

gs_status gs_replay_with(gs_comparison *c, gs_alter *alter, void *context) {
  gs_variation variation = {.alter = take_draws, .context = &(replaying){c, alter, context}};
  gs_recorded_run *recorded;
  GS_TRY(gs_debugger_record(c->debugger, c->ours, c->run->step, &variation, &recorded, c->err));
  gs_recorded_run_destroy(recorded);
  return GS_OK;
}
