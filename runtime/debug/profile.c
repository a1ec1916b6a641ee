// A summary of every value of a root and the time of every node. It is taken only when a client asks: from
// the next run if the target is running, and by replay if it is stopped or another moment is asked for.
#include <string.h>

#include "debug/state.h"
#include "tensor/summary.h"

static bool grow(void *list_address, size_t *count, size_t wanted, size_t item_size) {
  size_t capacity = *count;
  if (wanted <= *count) return true;
  if (!gs_vector_grow(list_address, &capacity, 0, wanted, item_size)) return false;
  char *list;
  memcpy(&list, list_address, sizeof list);
  memset(list + *count * item_size, 0, (capacity - *count) * item_size);
  *count = capacity;
  return true;
}

static bool make_room(gs_root_state *root) {
  gs_profile *profile = &root->profile;
  return grow(&profile->values, &root->profiled_values, root->graph->values.count + 1,
              sizeof *profile->values) &&
         grow(&profile->nodes, &root->profiled_nodes, root->graph->nodes.count + 1, sizeof *profile->nodes);
}

static void set_profiling(gs_root_state *root, bool profiling) {
  if (root->profiling == profiling) return;
  root->profiling = profiling;
  for (gs_id node = 0; node < root->needs.count; node++) gs_root_update_needs(root, node);
}

static void record(const gs_debugger *d, gs_root_state *root, gs_id id, gs_observation seen) {
  gs_tensor *tensor = seen.tensor;
  if (!tensor) return;
  gs_debugger_fetch(d, &tensor, 1);
  root->profile.values[id] =
      (struct gs_profileed_value){tensor->dtype, tensor->shape, gs_tensor_summary(tensor, d->abilities.pool),
                                  seen.step,     seen.trip,     seen.updated};
}

static void record_value(const gs_debugger *d, gs_root_state *root, const gs_position *at, gs_id id,
                         gs_tensor *tensor) {
  if (id == GS_NONE) return;
  int64_t trip = gs_position_trip(at, root->graph->values.items[id].block);
  record(d, root, id, (gs_observation){.tensor = tensor, .step = at->step, .trip = trip});
}

void gs_profile_record(gs_debugger *d, gs_root_state *root, const gs_position *at,
                       const gs_node_report *report) {
  const gs_node *node = at->node;
  if (!make_room(root)) return;
  for (size_t i = 0; i < node->inputs.count; i++)
    record_value(d, root, at, node->inputs.items[i], report->inputs[i]);
  for (size_t i = 0; i < node->outputs.count; i++)
    record_value(d, root, at, node->outputs.items[i], report->outputs[i]);
  root->profile.nodes[node->id] = (struct gs_profileed_node){report->backend, report->seconds};
}

void gs_profile_begin_run(gs_root_state *root, const gs_position *position) {
  set_profiling(root, root->profile_wanted);
  root->profile_wanted = root->profile_exact = false;
  root->step = position->step;
  root->run = position->run;
  if (root->profiling) root->profile.step = root->step, root->profile.run = root->run;
}

void gs_profile_end_run(gs_root_state *root) { set_profiling(root, false); }

static gs_status record_replayed(void *context, const gs_position *position, const gs_node_report *report,
                                 gs_error *err) {
  gs_profile_record(context, gs_root_of(context, position->root), position, report);
  return gs_debugger_check_cancelled(context, err);
}

static void forget_block(gs_root_state *root, gs_id id) {
  const gs_block *block = &root->graph->blocks.items[id];
  GS_EACH (input, block->inputs) root->profile.values[*input].dtype = GS_UNTYPED;
  GS_EACH (each, block->nodes) {
    const gs_node *node = &root->graph->nodes.items[*each];
    root->profile.nodes[*each].backend = NULL;
    GS_EACH (output, node->outputs)
      if (*output != GS_NONE) root->profile.values[*output].dtype = GS_UNTYPED;
    GS_EACH (body, node->bodies) forget_block(root, *body);
  }
}

// An iteration has none of the values of the one before.
static void record_entry(void *context, const gs_position *at, gs_id block, gs_tensor *const *values) {
  gs_root_state *root = gs_root_of(context, at->root);
  forget_block(root, block);
  GS_EACH (input, at->root->blocks.items[block].inputs)
    record_value(context, root, at, *input, values[*input]);
}

static gs_status record_source(void *context, const gs_position *at, gs_id value, gs_tensor **tensor,
                               gs_error *err) {
  (void)err;
  if (at->root->values.items[value].kind != GS_PARAMETER)
    record_value(context, gs_root_of(context, at->root), at, value, *tensor);
  return GS_OK;
}

// Parameters may have changed since their root ran. With no replay, other values are taken as far as they can
// be read.
static void record_readable(gs_debugger *d, gs_root_state *root, gs_moment at, bool all) {
  GS_EACH (value, root->graph->values) {
    if (!all && value->kind != GS_PARAMETER) continue;
    gs_id id = (gs_id)(value - root->graph->values.items);
    gs_observation seen = {.root = root->graph, .value = value};
    root->profile.values[id].dtype = GS_UNTYPED;
    if (d->abilities.read(d->abilities.context, &seen, at, &(gs_error){0}) != GS_OK) continue;
    if (!seen.stale) record(d, root, id, seen);
    gs_tensor_release(seen.tensor);
    gs_tensor_release(seen.previous);
  }
}

static void record_recalled(gs_debugger *d, gs_root_state *root) {
  root->profile.step = root->step;
  root->profile.run = root->run;
  for (gs_id id = 0; id < root->graph->values.count; id++) {
    gs_observation seen = {0};
    seen.tensor = d->abilities.recall(d->abilities.context, root->graph, id, &seen.step);
    record(d, root, id, seen);
    gs_tensor_release(seen.tensor);
  }
}

static gs_status record_afresh(gs_debugger *d, gs_root_state *root, gs_moment at, gs_error *err) {
  memset(root->profile.values, 0, root->profiled_values * sizeof *root->profile.values);
  memset(root->profile.nodes, 0, root->profiled_nodes * sizeof *root->profile.nodes);
  root->profile_exact = false;
  set_profiling(root, false);
  gs_observer observer = {
      .source = record_source, .entered = record_entry, .node = record_replayed, .context = d};
  gs_replay replay = {root->graph, at.step < 0 ? root->step : at.step, root->run, .observer = &observer};
  gs_status status =
      d->abilities.locate ? d->abilities.locate(d->abilities.context, at, &replay, err) : GS_UNIMPLEMENTED;
  if (status == GS_OK) status = gs_debugger_replay(d, &replay, err);
  root->profile.step = replay.step;
  root->profile.run = replay.run;
  if (status != GS_NOT_FOUND && (status != GS_UNIMPLEMENTED || at.step >= 0)) GS_TRY(status);
  record_readable(d, root, at, status == GS_UNIMPLEMENTED);
  // Stepping on from here keeps it exact with no further replay, but for bodies, whose entries are not
  // reported.
  root->profile_exact = at.step < 0 && root->run_serial && root->graph->blocks.count == 1;
  set_profiling(root, root->profile_exact && root == d->root);
  return GS_OK;
}

gs_status gs_debugger_profile(gs_debugger *d, const char *name, gs_moment at, const gs_profile **out_profile,
                              gs_error *err) {
  gs_root_state *root;
  GS_TRY(gs_root_named(d, name, &root, err));
  if (!make_room(root)) return gs_out_of_memory(err);
  *out_profile = &root->profile;
  if (at.step >= 0)
    return d->abilities.locate ? record_afresh(d, root, at, err)
                               : gs_fail(err, GS_FAILED_PRECONDITION, "this target's past is not kept");
  if (d->abilities.recall) return record_recalled(d, root), GS_OK;
  root->profile_wanted = true;
  if (!d->stopped || !d->abilities.read) return GS_OK;
  if (!root->profile_exact) return record_afresh(d, root, at, err);
  record_readable(d, root, at, false);
  return GS_OK;
}
