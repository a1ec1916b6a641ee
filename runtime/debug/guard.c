// `fault` on a live target: noting suspicions as the run goes, and judging it when its nodes are done.
#include "base/clock.h"
#include "debug/match.h"
#include "debug/trail.h"
#include "tensor/summary.h"

void gs_guards_update(gs_debugger *d, size_t first_root) {
  if (d->abilities.explain) return;
  bool wanted = false;
  GS_EACH (probe, d->probes_in_order) wanted |= (*probe)->watch && gs_watch_is_fault((*probe)->watch);
  for (size_t i = first_root; i < d->roots.count; i++) {
    gs_root_state *root = d->roots.items[i];
    if (root->guard.is_on == wanted) continue;
    root->guard.is_on = wanted;
    d->verdicts = (gs_verdicts){d->position.step + (d->nodes_done || d->run_serial > 1), -1, -1};
    root->guard.suspicious = d->root == root && d->nodes_done;  // it has missed those
    for (gs_id node = 0; node < root->needs.count; node++) gs_root_update_needs(root, node);
  }
}

void gs_guard_note(gs_debugger *d, const gs_node_report *report) {
  gs_guard *guard = &d->root->guard;
  const gs_node *node = d->position.node;
  gs_pool *pool = d->abilities.pool;
  gs_debugger_fetch(d, report->inputs, node->inputs.count);
  gs_debugger_fetch(d, report->outputs, node->outputs.count);
  for (size_t i = 0; i < node->outputs.count; i++) d->tensors_checked += report->outputs[i] != NULL;
  guard->suspicious = guard->suspicious || gs_node_is_suspicious(d->root->graph, node, report, pool);
  for (size_t i = 0; !guard->first_nan.tensor && i < node->outputs.count; i++) {
    gs_tensor *output = report->outputs[i];
    if (output && !gs_tensor_is_finite(output, pool) && gs_tensor_summary(output, pool).nan)
      guard->first_nan = (struct gs_first_nan){gs_tensor_retain(output), node->id, node->outputs.items[i]};
  }
}

void gs_guard_reset(gs_guard *guard) {
  guard->suspicious = false;
  guard->last_zero = NULL;
  gs_tensor_replace(&guard->first_nan.tensor, NULL);
}

static void raise_for_each_watch(gs_debugger *d, gs_hit hit) {
  hit.time_s = gs_unix_time_s();
  hit.summary = gs_tensor_summary(hit.tensor, d->abilities.pool);
  GS_EACH (probe, d->probes_in_order) {
    const gs_watch *watch = (*probe)->watch;
    if (!watch || !gs_watch_is_fault(watch) ||
        !gs_watch_applies(watch, hit.position.root, hit.position.node, hit.value))
      continue;
    if ((*probe)->id == GS_GOAL_ID) {
      d->goal_met = true;
      continue;
    }
    hit.watch_id = (*probe)->id;
    hit.watch = watch->text;
    gs_debugger_raise(d, &hit, false);
  }
}

void gs_debugger_report_fault(gs_debugger *d, gs_hit hit) {
  hit.group = ++d->group_count;
  raise_for_each_watch(d, hit);
}

// An origin that was one in the root's previous run too is the same fault going on.
static gs_status raise_fault(gs_debugger *d, gs_hit hit, gs_error *err) {
  gs_guard *guard = &d->root->guard;
  bool is_new = true;
  for (size_t i = 0; i < guard->earlier_origins; i++) is_new &= guard->origins.items[i] != hit.value->name;
  gs_status status = gs_vector_push(&guard->origins, hit.value->name) ? GS_OK : gs_out_of_memory(err);
  if (!is_new) return status;
  // One zero may be fatal at several nodes, as in a loss and in its gradient.
  const gs_cause_link *last = hit.cause ? &hit.cause->path.items[hit.cause->path.count - 1] : NULL;
  const gs_value *zero = last && last->role == GS_ROLE_ZERO ? last->element.value : NULL;
  hit.inherited = zero && zero == guard->last_zero;
  guard->last_zero = zero;
  if (!hit.inherited) guard->last_group = ++d->group_count;
  hit.group = guard->last_group;
  raise_for_each_watch(d, hit);
  return status;
}

static gs_status take_cause(void *debugger, const gs_cause *cause, gs_error *err) {
  return raise_fault(debugger, gs_hit_of_cause(cause), err);
}

// So that a run too large to follow is not passed as sound for holding infinities alone.
static void blame_first_nonfinite_result(gs_debugger *d, gs_tensor *const *values) {
  const gs_graph *graph = d->root->graph;
  GS_EACH (id, graph->blocks.items[0].outputs) {
    gs_id node = graph->values.items[*id].producer;
    if (d->root->guard.first_nan.tensor || node == GS_NONE || !values[*id]) continue;
    if (!gs_tensor_is_finite(values[*id], d->abilities.pool))
      d->root->guard.first_nan = (struct gs_first_nan){gs_tensor_retain(values[*id]), node, *id};
  }
}

// Where the cause cannot be followed, as in a root that its host runs, the run's first NaN stands for it.
void gs_guard_judge(gs_debugger *d, gs_tensor *const *values) {
  gs_guard *guard = &d->root->guard;
  const gs_graph *graph = d->root->graph;
  gs_error err;
  guard->earlier_origins = guard->origins.count;
  gs_status status = values ? GS_OK : GS_UNIMPLEMENTED;
  if (values && gs_results_are_doubtful(d, graph, values, guard->suspicious))
    status = gs_find_faults(d, &d->position, &d->verdicts, take_cause, d, &err);
  if (status == GS_RESOURCE_EXHAUSTED) blame_first_nonfinite_result(d, values);
  if (status != GS_OK && guard->first_nan.tensor && guard->origins.count == guard->earlier_origins) {
    gs_hit hit = {.position = {d->position.step, d->position.run, graph,
                               &graph->nodes.items[guard->first_nan.node], NULL, 0, d->position.event},
                  .value = &graph->values.items[guard->first_nan.value],
                  .tensor = guard->first_nan.tensor};
    raise_fault(d, hit, &err);
  }

  while (guard->earlier_origins--) gs_vector_remove(&guard->origins, 0);
  gs_guard_reset(guard);
}
