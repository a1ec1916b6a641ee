// Asking probes of tensors, as the run goes and afterwards.
#include "base/clock.h"
#include "debug/fault/why.h"
#include "debug/match.h"
#include "debug/spike/spike.h"
#include "debug/state.h"
#include "tensor/summary.h"

enum { STEPS_PER_SPIKE = 32 };  // two that are further apart have a cause each

typedef struct checker {
  gs_debugger *debugger;
  const gs_position *position;
  bool afterwards;  // a recheck, which stops nothing
} checker;

void gs_subject_place(gs_subject *subject, const gs_debugger *d, const gs_position *at) {
  gs_debugger_fetch(d, &subject->tensor, 1);
  subject->step = at->step;
  subject->run = at->run;
  subject->pool = d->abilities.pool;
  subject->measure_elsewhere = d->abilities.measure;
  subject->iteration = -1;
  for (size_t i = at->depth; subject->iteration < 0 && i--;) subject->iteration = at->frames[i].iteration;
}

static gs_subject subject_at(const checker *c, gs_tensor *tensor) {
  gs_subject subject = {.tensor = tensor};
  gs_subject_place(&subject, c->debugger, c->position);
  return subject;
}

// The batch goes with it, to be kept.
static void raise_spike(gs_debugger *d, gs_hit hit, gs_spike spike) {
  gs_batch batch;
  gs_evidence_tensor inputs[GS_COUNT(batch.items)];
  gs_batch_read(d, &batch);
  GS_EACH (input, batch)
    if (input->root == hit.position.root)
      inputs[hit.batch_count++] = (gs_evidence_tensor){input->value, input->tensor};
  gs_cause *cause = gs_spike_explain(d, &hit, spike, &batch);
  if (!cause) gs_debugger_report_unchecked(d, "memory ran out", "the cause of a spike");
  hit.cause = cause;
  hit.batch = inputs;
  gs_debugger_raise(d, &hit, false);
  gs_cause_destroy(cause);
  gs_batch_release(&batch);
}

static gs_group_run present_run(gs_debugger *d) {
  return (gs_group_run){d->root->graph, d->root->index, d->root->run_serial, &d->group_count};
}

// An input that another run feeds has the group of what it is fed.
static uint64_t fed_group(const gs_root_state *root, const gs_site *site) {
  GS_EACH (connection, root->connections) {
    if (connection->input != site->value) continue;
    const gs_track *from =
        gs_map_get_id(&site->probe->tracks, gs_root_key(connection->from_root, connection->from_value));
    return from && from->holding ? from->group : 0;
  }
  return 0;
}

static void raise_hit(const checker *c, const gs_site *site, const gs_subject *subject, gs_spike spike) {
  gs_debugger *d = c->debugger;
  const gs_watch *watch = site->probe->watch;
  gs_reading readings[GS_MAX_TESTS];
  gs_condition_read(&watch->condition, subject, readings);
  gs_hit hit = {.time_s = gs_unix_time_s(),
                .position = *c->position,
                .watch_id = site->probe->id,
                .watch = watch->text,
                .value = &d->root->graph->values.items[site->value],
                .tensor = subject->tensor,
                .operands = subject->operands,
                .summary = gs_tensor_summary(subject->tensor, subject->pool),
                .readings = readings,
                .reading_count = watch->condition.test_count};
  uint64_t groups = d->group_count;
  gs_group_hit place = {site->value, !site->is_source && hit.value->kind == GS_PARAMETER,
                        site->is_source ? NULL : c->position->node, fed_group(d->root, site)};
  gs_group_join(site->probe, site->track, present_run(d), place);
  hit.group = site->track->group;
  hit.inherited = hit.group != site->track->own_group;
  if (gs_probe_has_visited(d, site->probe)) return;
  bool is_new = d->group_count > groups;
  if (spike.score > 0 && !hit.inherited && !c->afterwards) {
    raise_spike(d, hit, spike);
    return;
  }
  bool wants_cause = !site->probe->has_explained || (d->options.explain_hits && is_new);
  gs_cause *cause = NULL;
  bool is_bad = gs_summary_nonfinite(&hit.summary);
  if (wants_cause && !c->afterwards &&
      (is_bad || (is_new && d->root->explains && gs_watch_asks_change(watch)))) {
    site->probe->has_explained = is_bad;
    hit.cause = cause = gs_cause_of_hit(d, &hit);
  }
  gs_debugger_raise(d, &hit, c->afterwards);
  gs_cause_destroy(cause);
}

static void admit_unmeasured(gs_debugger *d, const gs_watch *watch, const gs_subject *subject) {
  const gs_test *test = gs_condition_unmeasured(&watch->condition, subject);
  if (test)
    gs_debugger_report_unchecked(d, "only a summary of them was at hand", "'%s' of some tensors, in '%s'",
                                 test->label, watch->text);
}

// Each watch of a tensor is asked in turn, and `fault` has counted every output of a node.
static void count_checked(gs_debugger *d, const gs_site *site) {
  bool is_output = !gs_value_is_source(&d->root->graph->values.items[site->value]);
  uint64_t *counted = &d->root->counted_at.items[site->value];
  if (*counted != d->reports && !(is_output && d->has_fault_watch)) d->tensors_checked++;
  *counted = d->reports;
}

// A parameter has one sample for each step: the value that the step first takes, which an update makes for
// the next.
static void sample(const checker *c, const gs_site *site, const gs_subject *subject) {
  gs_debugger *d = c->debugger;
  int64_t step = subject->step + c->position->updated;
  if (d->root->variables.items[site->value]) {
    const gs_stamp *made = &subject->tensor->stamp;
    if (step < site->track->since_step || (!*site->probe->pin_root && made->root && made->step == step))
      return;
    site->track->since_step = step + 1;
  }
  if (gs_probe_has_visited(d, site->probe)) return;
  GS_TELL(d, sampled, &(gs_sample){site->probe->id, step, gs_tensor_summary(subject->tensor, subject->pool)});
}

// True if the same tensor need not be asked again in later steps.
static bool check(const checker *c, const gs_site *site, const gs_subject *given) {
  const gs_watch *watch = site->probe->watch;
  if (!watch) return sample(c, site, given), !c->debugger->root->variables.items[site->value];
  gs_track *track = site->track;
  if (site->probe->id != GS_GOAL_ID) count_checked(c->debugger, site);
  gs_spike spike = track->spikes ? gs_spike_measure(c->debugger, track->spikes, given) : (gs_spike){0};
  gs_subject scored = *given, *subject = &scored;
  scored.spike = &spike.score;
  bool holds = gs_condition_holds(&watch->condition, subject);
  if (holds && !track->holding && track->spikes && subject->step > track->since_step + STEPS_PER_SPIKE)
    track->own_group = track->group = 0;
  bool hits = gs_track_note(track, watch, holds, subject->step);
  if (!holds) admit_unmeasured(c->debugger, watch, subject);
  if (!holds) return !(watch->condition.quantities & GS_POSITION_QUANTITIES);
  if (!hits) return false;
  if (site->probe->id == GS_GOAL_ID)
    c->debugger->goal_met = true;
  else
    raise_hit(c, site, subject, spike);
  return true;
}

static uint64_t version_of(const gs_root_state *root, gs_id source) {
  const gs_variable_state *variable = root->variables.items[source];
  return variable ? variable->version : root->run_serial;
}

static void check_source(const checker *c, const gs_site *site, gs_tensor *tensor) {
  const gs_root_state *root = c->debugger->root;
  gs_track *track = site->track;
  uint64_t version = version_of(root, site->value);
  if (track->settled_version != version) {
    gs_subject subject = subject_at(c, tensor);
    if (check(c, site, &subject)) track->settled_version = version;
  } else if (track->holding) {
    gs_group_carry(site->probe, track, present_run(c->debugger), site->value);
  }
}

static void check_output(const checker *c, const gs_site *site, const gs_node_report *report) {
  gs_subject subject = subject_at(c, report->outputs[site->slot]);
  subject.operands = report->inputs;
  subject.operand_count = site->can_overflow ? c->position->node->inputs.count : 0;
  gs_debugger_fetch(c->debugger, subject.operands, subject.operand_count);
  if (subject.tensor) check(c, site, &subject);
}

// Sources come first, so that a node's first hit is the nearest to the cause.
static void check_sites(const checker *c, const gs_node_report *report,
                        bool (*wanted)(void *, const gs_probe *), void *context) {
  c->debugger->reports++;
  const gs_sites *sites = &c->debugger->root->sites.items[c->position->node->id];
  GS_EACH (site, *sites) {
    if (site->track && site->is_source && report->inputs[site->slot] &&
        (!wanted || wanted(context, site->probe)))
      check_source(c, site, report->inputs[site->slot]);
  }
  GS_EACH (site, *sites) {
    if (site->track && !site->is_source && report->outputs && (!wanted || wanted(context, site->probe)))
      check_output(c, site, report);
  }
}

void gs_check_node(gs_debugger *d, gs_tensor *const *inputs, gs_tensor *const *outputs) {
  check_sites(&(checker){d, &d->position, false}, &(gs_node_report){.inputs = inputs, .outputs = outputs},
              NULL, NULL);
}

void gs_check_passed_node(gs_debugger *d, const gs_node_report *report) {
  check_sites(&(checker){d, &d->position, true}, report, NULL, NULL);
}

// An update is reported at the node that made the new value.
static void check_update_site(gs_debugger *d, const gs_site *site, gs_tensor *previous, gs_tensor *current,
                              bool afterwards) {
  const gs_graph *graph = d->root->graph;
  gs_id maker = graph->values.items[graph->values.items[site->value].update].producer;
  gs_position position = d->position;
  if (maker != GS_NONE) position.node = &graph->nodes.items[maker];
  position.depth = 0;
  position.updated |= !afterwards;
  checker c = {d, &position, afterwards};
  gs_subject subject = subject_at(&c, current);
  subject.previous = previous;
  // Where `change` is asked, a check without it would only break the streak.
  bool asks_change = site->probe->watch && gs_watch_asks_change(site->probe->watch);
  if (check(&c, site, &subject) || asks_change)
    site->track->settled_version = version_of(d->root, site->value);
}

void gs_check_update(gs_debugger *d, gs_id parameter, gs_tensor *previous, gs_tensor *current) {
  const gs_sites *sites = &d->root->update_sites;
  size_t low = 0, high = sites->count;
  d->reports++;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (sites->items[middle].value < parameter)
      low = middle + 1;
    else
      high = middle;
  }
  for (; low < sites->count && sites->items[low].value == parameter; low++)
    check_update_site(d, &sites->items[low], previous, current, false);
}

static bool breakpoint_holds(gs_debugger *d, const gs_watch *condition, gs_tensor *const *inputs) {
  if (!condition) return true;
  const gs_graph *graph = d->root->graph;
  const gs_node *node = d->position.node;
  gs_debugger_fetch(d, inputs, node->inputs.count);
  gs_subject subject = subject_at(&(checker){d, &d->position, false}, NULL);
  for (size_t i = 0; i < node->inputs.count; i++) {
    subject.tensor = inputs[i];
    if (inputs[i] && gs_watch_applies(condition, graph, node, &graph->values.items[node->inputs.items[i]]) &&
        gs_condition_holds(&condition->condition, &subject))
      return true;
    if (inputs[i]) admit_unmeasured(d, condition, &subject);
  }
  return !node->inputs.count && gs_condition_holds(&condition->condition, &subject);
}

uint64_t gs_check_breakpoints(gs_debugger *d, gs_tensor *const *inputs) {
  uint64_t first = 0;
  GS_EACH (site, d->root->sites.items[d->position.node->id]) {
    const gs_breakpoint *breakpoint = site->probe->breakpoint;
    if (!breakpoint || !breakpoint_holds(d, breakpoint->condition, inputs)) continue;
    site->probe->passes += !gs_probe_has_visited(d, site->probe);
    // An edit goes by places that it does not count.
    if ((!breakpoint->ignore || site->probe->passes > breakpoint->ignore) && !first) first = site->probe->id;
  }
  return first;
}

// ---- Rechecking: a watch that arrived during this run is asked of the nodes that it missed.

typedef struct recheck {
  gs_debugger *debugger;
  uint64_t watch_id, node_index;
} recheck;

static bool is_asked(const recheck *r, const gs_probe *probe) {
  return probe->watch && probe->id != GS_GOAL_ID && (!r->watch_id || probe->id == r->watch_id) &&
         probe->binding->first_serial == r->debugger->run_serial;
}

static bool missed_node(void *context, const gs_probe *probe) {
  const recheck *r = context;
  return is_asked(r, probe) && r->node_index < probe->binding->first_node;
}

static gs_status recheck_node(void *context, const gs_position *position, const gs_node_report *report,
                              gs_error *err) {
  recheck *r = context;
  check_sites(&(checker){r->debugger, position, true}, report, missed_node, r);
  r->node_index++;
  return gs_debugger_check_cancelled(r->debugger, err);
}

// With no replay, what can still be read is checked, without the operands that it was made from.
static void recheck_readable(recheck *r) {
  gs_debugger *d = r->debugger;
  const gs_graph *graph = d->root->graph;
  GS_EACH (node, graph->nodes)
    GS_EACH (site, d->root->sites.items[node - graph->nodes.items]) {
      gs_observation seen = {.root = graph, .value = site->track ? &graph->values.items[site->value] : NULL};
      gs_error err;
      if (!site->track || !is_asked(r, site->probe)) continue;
      if (d->abilities.read(d->abilities.context, &seen, GS_NOW, &err) != GS_OK) {
        gs_debugger_report_unchecked(d, err.message, "tensors that were made before the watch '%s'",
                                     site->probe->watch->text);
        continue;
      }
      checker c = {d, &(gs_position){d->position.step, d->position.run, graph, .node = node}, true};
      gs_subject subject = subject_at(&c, seen.tensor);
      if (!seen.stale && site->is_source) check_source(&c, site, seen.tensor);
      if (!seen.stale && !site->is_source) check(&c, site, &subject);
      gs_tensor_release(seen.tensor);
      gs_tensor_release(seen.previous);
    }
}

static gs_status recheck_updates(const recheck *r, gs_error *err) {
  gs_debugger *d = r->debugger;
  GS_EACH (site, d->root->update_sites) {
    if (!is_asked(r, site->probe) || site->track->settled_version == version_of(d->root, site->value))
      continue;
    gs_observation seen = {.root = d->root->graph, .value = &d->root->graph->values.items[site->value]};
    GS_TRY(d->abilities.read(d->abilities.context, &seen, GS_NOW, err));
    if (seen.previous) check_update_site(d, site, seen.previous, seen.tensor, true);
    gs_tensor_release(seen.tensor);
    gs_tensor_release(seen.previous);
  }
  return GS_OK;
}

gs_status gs_debugger_recheck(gs_debugger *d, uint64_t watch_id, gs_error *err) {
  if (!d->stopped)
    return gs_fail(err, GS_FAILED_PRECONDITION, "the target is running; pause it to check the current run");
  if (!d->abilities.read) return gs_fail(err, GS_FAILED_PRECONDITION, "this target's tensors cannot be read");
  if (!d->root) return GS_OK;
  recheck r = {d, watch_id, 0};
  bool any_missed = false;
  GS_EACH (probe, d->probes.in_order) any_missed |= missed_node(&r, *probe);
  gs_replay replay = {d->root->graph, -1, -1,
                      .observer = &(gs_observer){.node = recheck_node, .context = &r}};
  gs_status status = any_missed ? gs_debugger_replay(d, &replay, err) : GS_OK;
  if (status == GS_UNIMPLEMENTED)
    recheck_readable(&r);
  else
    GS_TRY(status);
  GS_TRY(recheck_updates(&r, err));
  GS_EACH (probe, d->probes.in_order) {
    if (!is_asked(&r, *probe)) continue;
    (*probe)->binding->first_serial = 0;
    if (!gs_watch_is_fault((*probe)->watch)) (*probe)->binding->since.event = 0;
  }
  return GS_OK;
}
