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
  gs_survey *survey = &root->survey;
  return grow(&survey->values, &root->surveyed_values, root->graph->values.count + 1,
              sizeof *survey->values) &&
         grow(&survey->nodes, &root->surveyed_nodes, root->graph->nodes.count + 1, sizeof *survey->nodes);
}

static void set_surveying(gs_root_state *root, bool surveying) {
  if (root->surveying == surveying) return;
  root->surveying = surveying;
  for (gs_id node = 0; node < root->needs.count; node++) gs_root_update_needs(root, node);
}

static void record_value(const gs_debugger *d, gs_root_state *root, gs_id id, gs_tensor *tensor) {
  if (id == GS_NONE || !tensor) return;
  gs_debugger_fetch(d, &tensor, 1);
  root->survey.values[id] =
      (struct gs_surveyed_value){tensor->dtype, tensor->shape, gs_tensor_summary(tensor, d->abilities.pool)};
}

void gs_survey_record(gs_debugger *d, gs_root_state *root, const gs_node *node,
                      const gs_node_report *report) {
  if (!make_room(root)) return;
  for (size_t i = 0; i < node->inputs.count; i++)
    record_value(d, root, node->inputs.items[i], report->inputs[i]);
  for (size_t i = 0; i < node->outputs.count; i++)
    record_value(d, root, node->outputs.items[i], report->outputs[i]);
  root->survey.nodes[node->id] = (struct gs_surveyed_node){report->backend, report->seconds};
}

void gs_survey_begin_run(gs_root_state *root, const gs_position *position) {
  set_surveying(root, root->survey_wanted);
  root->survey_wanted = root->survey_exact = false;
  root->step = position->step;
  root->run = position->run;
  if (root->surveying) root->survey.step = root->step, root->survey.run = root->run;
}

void gs_survey_end_run(gs_root_state *root) { set_surveying(root, false); }

static gs_status record_replayed(void *context, const gs_position *position, const gs_node_report *report,
                                 gs_error *err) {
  gs_survey_record(context, gs_root_of(context, position->root), position->node, report);
  return gs_debugger_check_cancelled(context, err);
}

// Sources are known before any node uses them. With no replay, other values are taken as far as they can be
// read.
static void record_readable(gs_debugger *d, gs_root_state *root, bool replayed) {
  GS_EACH (value, root->graph->values) {
    gs_id id = (gs_id)(value - root->graph->values.items);
    bool wanted =
        value->kind == GS_PARAMETER ? !root->survey.values[id].dtype : value->kind == GS_INPUT || !replayed;
    gs_observation seen = {.root = root->graph, .value = value};
    if (!wanted || d->abilities.read(d->abilities.context, &seen, GS_NOW, &(gs_error){0}) != GS_OK) continue;
    if (!seen.stale) record_value(d, root, id, seen.tensor);
    gs_tensor_release(seen.tensor);
    gs_tensor_release(seen.previous);
  }
}

static void record_recalled(gs_debugger *d, gs_root_state *root) {
  root->survey.step = root->step;
  root->survey.run = root->run;
  for (gs_id id = 0; id < root->graph->values.count; id++) {
    gs_tensor *outline = d->abilities.recall(d->abilities.context, root->graph, id);
    record_value(d, root, id, outline);
    gs_tensor_release(outline);
  }
}

gs_status gs_debugger_survey(gs_debugger *d, const char *name, const gs_survey **out_survey, gs_error *err) {
  gs_root_state *root;
  GS_TRY(gs_root_named(d, name, &root, err));
  if (!make_room(root)) return gs_out_of_memory(err);
  *out_survey = &root->survey;
  if (d->abilities.recall) return record_recalled(d, root), GS_OK;
  root->survey_wanted = true;
  if (!d->stopped || root->survey_exact || !d->abilities.read) return GS_OK;

  memset(root->survey.values, 0, root->surveyed_values * sizeof *root->survey.values);
  memset(root->survey.nodes, 0, root->surveyed_nodes * sizeof *root->survey.nodes);
  root->survey.step = root->step;
  root->survey.run = root->run;
  gs_replay replay = {root->graph, -1, -1, .observer = &(gs_observer){.node = record_replayed, .context = d}};
  gs_status status = gs_debugger_replay(d, &replay, err);
  if (status == GS_OK) root->survey.step = replay.step, root->survey.run = replay.run;
  if (status != GS_UNIMPLEMENTED && status != GS_NOT_FOUND) GS_TRY(status);
  record_readable(d, root, status != GS_UNIMPLEMENTED);
  // Stepping on from here keeps it exact with no further replay.
  root->survey_exact = root->run_serial != 0;
  if (root == d->root) set_surveying(root, true);
  return GS_OK;
}
