// A summary of every value of a root and the time of every node. It is taken only when a client asks: from
// the next run if the target is running, and by replay if it is stopped.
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

static void record_value(const gs_debugger *d, gs_root_state *root, gs_id id, gs_tensor *tensor) {
  if (id == GS_NONE || !tensor) return;
  gs_debugger_fetch(d, &tensor, 1);
  root->profile.values[id] =
      (struct gs_profileed_value){tensor->dtype, tensor->shape, gs_tensor_summary(tensor, d->abilities.pool)};
}

void gs_profile_record(gs_debugger *d, gs_root_state *root, const gs_node *node,
                       const gs_node_report *report) {
  if (!make_room(root)) return;
  for (size_t i = 0; i < node->inputs.count; i++)
    record_value(d, root, node->inputs.items[i], report->inputs[i]);
  for (size_t i = 0; i < node->outputs.count; i++)
    record_value(d, root, node->outputs.items[i], report->outputs[i]);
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
  gs_profile_record(context, gs_root_of(context, position->root), position->node, report);
  return gs_debugger_check_cancelled(context, err);
}

// Sources are known before any node uses them. With no replay, other values are taken as far as they can be
// read.
static void record_readable(gs_debugger *d, gs_root_state *root, bool replayed) {
  GS_EACH (value, root->graph->values) {
    gs_id id = (gs_id)(value - root->graph->values.items);
    bool wanted =
        value->kind == GS_PARAMETER ? !root->profile.values[id].dtype : value->kind == GS_INPUT || !replayed;
    gs_observation seen = {.root = root->graph, .value = value};
    if (!wanted || d->abilities.read(d->abilities.context, &seen, GS_NOW, &(gs_error){0}) != GS_OK) continue;
    if (!seen.stale) record_value(d, root, id, seen.tensor);
    gs_tensor_release(seen.tensor);
    gs_tensor_release(seen.previous);
  }
}

static void record_recalled(gs_debugger *d, gs_root_state *root) {
  root->profile.step = root->step;
  root->profile.run = root->run;
  for (gs_id id = 0; id < root->graph->values.count; id++) {
    gs_tensor *summary_tensor = d->abilities.recall(d->abilities.context, root->graph, id);
    record_value(d, root, id, summary_tensor);
    gs_tensor_release(summary_tensor);
  }
}

gs_status gs_debugger_profile(gs_debugger *d, const char *name, const gs_profile **out_profile,
                              gs_error *err) {
  gs_root_state *root;
  GS_TRY(gs_root_named(d, name, &root, err));
  if (!make_room(root)) return gs_out_of_memory(err);
  *out_profile = &root->profile;
  if (d->abilities.recall) return record_recalled(d, root), GS_OK;
  root->profile_wanted = true;
  if (!d->stopped || root->profile_exact || !d->abilities.read) return GS_OK;

  memset(root->profile.values, 0, root->profiled_values * sizeof *root->profile.values);
  memset(root->profile.nodes, 0, root->profiled_nodes * sizeof *root->profile.nodes);
  root->profile.step = root->step;
  root->profile.run = root->run;
  gs_replay replay = {root->graph, -1, -1, .observer = &(gs_observer){.node = record_replayed, .context = d}};
  gs_status status = gs_debugger_replay(d, &replay, err);
  if (status == GS_OK) root->profile.step = replay.step, root->profile.run = replay.run;
  if (status != GS_UNIMPLEMENTED && status != GS_NOT_FOUND) GS_TRY(status);
  record_readable(d, root, status != GS_UNIMPLEMENTED);
  // Stepping on from here keeps it exact with no further replay.
  root->profile_exact = root->run_serial != 0;
  if (root == d->root) set_profiling(root, true);
  return GS_OK;
}
