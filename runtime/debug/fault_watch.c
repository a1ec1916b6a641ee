// `fault` on a live target: noting suspicions as the run goes, and judging it when its nodes are done.
#include "base/clock.h"
#include "debug/fault/suspicion.h"
#include "debug/fault/why.h"
#include "debug/match.h"
#include "debug/spike/spike.h"
#include "debug/state.h"
#include "tensor/summary.h"

void gs_fault_watch_update(gs_debugger *d, size_t first_root) {
  bool wanted = false;
  GS_EACH (probe, d->probes.in_order) wanted |= (*probe)->watch && gs_watch_is_fault((*probe)->watch);
  d->has_fault_watch = wanted;
  for (size_t i = first_root; i < d->roots.count; i++) {
    gs_root_state *root = d->roots.items[i];
    if (root->explains || root->faults.is_on == wanted) continue;
    root->faults.is_on = wanted;
    d->verdicts = (gs_verdicts){d->position.step + (d->nodes_done || d->run_serial > 1), -1, -1};
    root->faults.suspicious = d->root == root && d->nodes_done;  // it has missed those
    for (gs_id node = 0; node < root->needs.count; node++) gs_root_update_needs(root, node);
  }
}

void gs_fault_watch_note(gs_debugger *d, const gs_node_report *report) {
  gs_fault_watch *faults = &d->root->faults;
  const gs_node *node = d->position.node;
  gs_pool *pool = d->abilities.pool;
  gs_debugger_fetch(d, report->inputs, node->inputs.count);
  gs_debugger_fetch(d, report->outputs, node->outputs.count);
  for (size_t i = 0; i < node->outputs.count; i++) d->tensors_checked += report->outputs[i] != NULL;
  faults->suspicious = faults->suspicious || gs_node_is_suspicious(d->root->graph, node, report, pool);
}

void gs_fault_watch_reset(gs_fault_watch *faults) {
  faults->suspicious = false;
  faults->last_zero = NULL;
}

static void raise_for_each_watch(gs_debugger *d, gs_quantity verdict, gs_hit hit) {
  hit.time_s = gs_unix_time_s();
  hit.summary = gs_tensor_summary(hit.tensor, d->abilities.pool);
  GS_EACH (probe, d->probes.in_order) {
    const gs_watch *watch = (*probe)->watch;
    if (!watch || !gs_watch_asks(watch, verdict) || gs_probe_has_visited(d, *probe) ||
        !gs_watch_applies(watch, hit.position.root, hit.position.node, hit.value))
      continue;
    if ((*probe)->id == GS_GOAL_ID) {
      d->goal_met = true;
      continue;
    }
    hit.watch_id = (*probe)->id;
    hit.watch = watch->text;
    gs_debugger_raise(d, &hit, verdict == GS_QUANTITY_FAULT && d->options.survives_faults);
  }
}

void gs_debugger_report_fault(gs_debugger *d, gs_hit hit) {
  hit.group = ++d->group_count;
  raise_for_each_watch(d, GS_QUANTITY_FAULT, hit);
}

void gs_debugger_report_mistake(gs_debugger *d, gs_mistake mistake, gs_hit hit) {
  uint64_t hits = d->hit_count;
  hit.group = ++d->group_count;
  raise_for_each_watch(d, GS_QUANTITY_MISTAKE, hit);
  mistake.is_hit = d->hit_count > hits;
  GS_TELL(d, mistake, &mistake);
}

// An origin that was one in the root's previous run too is the same fault going on.
static gs_status raise_fault(gs_debugger *d, gs_hit hit, gs_error *err) {
  gs_fault_watch *faults = &d->root->faults;
  bool is_new = true;
  for (size_t i = 0; i < faults->earlier_origins; i++) is_new &= faults->origins.items[i] != hit.value->name;
  gs_status status = gs_vector_push(&faults->origins, hit.value->name) ? GS_OK : gs_out_of_memory(err);
  if (!is_new) return status;
  // One zero may be fatal at several nodes, as in a loss and in its gradient.
  const gs_cause_link *last = hit.cause ? &hit.cause->path.items[hit.cause->path.count - 1] : NULL;
  const gs_value *zero = last && last->role == GS_LINK_ZERO ? last->fact.value : NULL;
  hit.inherited = zero && zero == faults->last_zero;
  faults->last_zero = zero;
  if (!hit.inherited) faults->last_group = ++d->group_count;
  hit.group = faults->last_group;
  raise_for_each_watch(d, GS_QUANTITY_FAULT, hit);
  return status;
}

static gs_status take_cause(void *debugger, gs_cause *cause, gs_error *err) {
  gs_cause_add_climb(cause, gs_debugger_health(debugger));
  return raise_fault(debugger, gs_hit_of_cause(cause), err);
}

// A NaN in a result is a fault, wherever it came from.
static void blame_result(gs_debugger *d, gs_id id, gs_tensor *tensor, const char *why) {
  const gs_graph *graph = d->root->graph;
  const gs_value *value = &graph->values.items[id];
  gs_hit hit = {.position = {d->position.step, d->position.run, graph,
                             value->producer == GS_NONE ? NULL : &graph->nodes.items[value->producer],
                             .event = d->position.event},
                .value = value,
                .tensor = tensor};
  gs_cause *cause = gs_cause_not_found(&hit, why);
  hit.cause = cause;
  raise_fault(d, hit, &(gs_error){0});
  gs_cause_destroy(cause);
}

// `results` are the tensors of `ids`: by number if `by_number`, and otherwise in order.
static void judge(gs_debugger *d, const gs_node *failed_node, gs_ids ids, gs_tensor *const *results,
                  bool by_number) {
  gs_fault_watch *faults = &d->root->faults;
  const gs_graph *graph = d->root->graph;
  bool is_doubtful = faults->suspicious;
  size_t nan_at = SIZE_MAX;
  for (size_t i = 0; i < ids.count; i++) {
    gs_tensor *result = results[by_number ? ids.items[i] : i];
    is_doubtful |=
        result && gs_result_is_doubtful(&graph->values.items[ids.items[i]], result, d->abilities.pool);
    if (nan_at == SIZE_MAX && gs_tensor_has_nan(result, d->abilities.pool)) nan_at = i;
  }
  gs_error err;
  gs_fault_search search = {&d->position, failed_node, &d->verdicts, take_cause, d};
  if (!is_doubtful || gs_find_faults(d, &search, &err) == GS_OK || atomic_load(&d->killed)) return;
  gs_debugger_report_unchecked(d, err.message, "faults in root '%s'", graph->name);
  if (nan_at != SIZE_MAX && faults->origins.count == faults->earlier_origins)
    blame_result(d, ids.items[nan_at], results[by_number ? ids.items[nan_at] : nan_at], err.message);
}

static void forget_earlier_origins(gs_fault_watch *faults) {
  while (faults->earlier_origins--) gs_vector_remove(&faults->origins, 0);
  gs_fault_watch_reset(faults);
}

// False if the run has been judged before. Origins that are known of any run but its previous one do not
// count.
static bool begin_judging(gs_debugger *d) {
  gs_fault_watch *faults = &d->root->faults;
  bool is_wanted = false;
  GS_EACH (probe, d->probes.in_order)
    is_wanted |= (*probe)->watch && gs_watch_is_fault((*probe)->watch) && !gs_probe_has_visited(d, *probe);
  if (!is_wanted) {
    d->verdicts = (gs_verdicts){d->position.step + 1, -1, -1};
    return false;
  }
  if (faults->next_run != d->position.run) faults->origins.count = 0;
  faults->next_run = d->position.run + 1;
  faults->earlier_origins = faults->origins.count;
  return true;
}

void gs_fault_watch_judge(gs_debugger *d, gs_tensor *const *values) {
  gs_fault_watch *faults = &d->root->faults;
  if (!begin_judging(d)) return;
  judge(d, NULL, d->root->graph->blocks.items[0].outputs, values, true);
  forget_earlier_origins(faults);
}

// A NaN that has become an index or a shape is a common cause of errors.
void gs_fault_watch_judge_failure(gs_debugger *d, gs_tensor *const *inputs) {
  gs_fault_watch *faults = &d->root->faults;
  if (!begin_judging(d)) return;
  judge(d, d->position.node, d->position.node->inputs, inputs, false);
  forget_earlier_origins(faults);
}
