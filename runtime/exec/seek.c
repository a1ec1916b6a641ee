// Going back, and editing. Either one sets the engine's `seek_target`; the run in progress then unwinds, and
// the engine runs up to that place again with no hits.
#include <inttypes.h>

#include "exec/fit.h"
#include "exec/vitals.h"
#include "tensor/slice.h"

// Where the target is: in its live run, or after the last event of the run that ended last.
static gs_run_record present(const gs_engine *engine) {
  gs_run_record now = engine->last_plan ? engine->last_plan->latest : (gs_run_record){0};
  now.events = engine->live ? engine->live->events : now.events + now.completed;
  return now;
}

typedef struct looking_back {
  size_t depth;
  uint64_t end, found;
} looking_back;

static void note_beginning(void *context, const gs_position *position) {
  looking_back *l = context;
  if (position->event < l->end && position->depth <= l->depth) l->found = position->event;
}

static gs_status find_previous_node(gs_engine *engine, gs_seek_target *to, gs_error *err) {
  gs_run_record now = present(engine);
  looking_back l = {engine->live ? engine->live->position.depth : 0, now.events, 0};
  gs_observer observer = {.began = note_beginning, .context = &l};
  const gs_run_record *record = now.plan ? &now.plan->latest : NULL;
  if (record)
    GS_TRY(gs_replay_record(record, &(gs_replay){.last_event = now.events, .observer = &observer}, err));
  for (size_t i = 0; !l.found && i < 2 * engine->plans.count; i++) {
    record = i % 2 ? &engine->plans.items[i / 2]->before : &engine->plans.items[i / 2]->latest;
    l = (looking_back){0, UINT64_MAX, 0};
    if (record->plan && record->ordinal + 1 == now.ordinal)
      GS_TRY(gs_replay_record(record, &(gs_replay){.observer = &observer}, err));
  }
  if (!l.found) return gs_fail(err, GS_OUT_OF_RANGE, "the target is at its first node");
  to->root = record->plan->graph;
  to->step = record->step;
  to->event = l.found;
  return GS_OK;
}

gs_status gs_engine_travel(void *context, const gs_seek_target *asked, gs_error *err) {
  gs_engine *engine = context;
  gs_seek_target to = *asked;
  if (to.to_previous_node) GS_TRY(find_previous_node(engine, &to, err));
  if (to.step < 0 || to.step >= engine->driver.steps)
    return gs_fail(err, GS_OUT_OF_RANGE, "step %" PRId64 " is outside the run, whose steps are 0 to %" PRId64,
                   to.step, engine->driver.steps - 1);
  if (to.step > engine->past.furthest_step) return GS_NOT_FOUND;
  if (!engine->past.checkpoints.count) return gs_out_of_memory(err);
  engine->warning.message[0] = '\0';
  GS_TRY(gs_engine_check_files(engine, err));
  engine->driver.check_inputs(engine->driver.context, &engine->warning);
  engine->seek_target = to;
  engine->is_seeking = engine->must_rewind = true;
  return GS_OK;
}

// Runs the live run again from its start, as far as the event.
static void restart(gs_engine *engine, uint64_t event, gs_stop_reason reason) {
  engine->seek_target = (gs_seek_target){
      .root = engine->live->plan->graph, .step = engine->step, .event = event, .reason = reason};
  engine->warning.message[0] = '\0';
  engine->is_seeking = true;
}

void gs_engine_return_to(void *context, uint64_t event) {
  gs_engine *engine = context;
  engine->foreseen = engine->ordinal;
  restart(engine, event, GS_STOP_HIT);
}

// ---- Edits

static gs_status spread(gs_tensor **tensor, const gs_shape *shape, gs_error *err) {
  gs_tensor *filled;
  GS_TRY(gs_tensor_create(NULL, (*tensor)->dtype, shape, &filled, err));
  gs_copy_strided(filled->data, (*tensor)->data, gs_dtype_size(filled->dtype), shape,
                  (int64_t[GS_MAX_RANK]){0});
  gs_tensor_replace(tensor, filled);
  return GS_OK;
}

// Gives `*tensor` the type and shape of `like`, or, if that is NULL, those that the model declares.
static gs_status fit(const gs_value *value, const gs_tensor *like, gs_tensor **tensor, gs_error *err) {
  gs_value wanted = *value;
  if (like) wanted.type = (gs_type){like->dtype, true, .rank = like->shape.rank, .dims = like->shape.dims};
  gs_shape shape;
  if (!gs_dtype_in(wanted.type.dtype, GS_ELEMENTS) || !wanted.type.has_shape ||
      gs_shape_init(&shape, wanted.type.dims, wanted.type.rank, err) != GS_OK ||
      gs_shape_count(&shape, &(size_t){0}, err) != GS_OK)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "the type and shape of '%s' are not known yet; step past its node first", value->name);
  if ((*tensor)->count != 1 && !gs_shape_equal(&(*tensor)->shape, &shape))
    return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' has the shape %s, not %s", value->name,
                   gs_shape_format(&shape).text, gs_shape_format(&(*tensor)->shape).text);
  GS_TRY(gs_input_convert(&wanted, tensor, err));
  if (!gs_shape_equal(&(*tensor)->shape, &shape)) GS_TRY(spread(tensor, &shape, err));
  if (like) (*tensor)->packs = like->packs;
  return GS_OK;
}

static bool takes(const gs_plan *plan, const gs_variable *variable) {
  GS_EACH (source, plan->sources)
    if (plan->variables[*source] == variable) return true;
  return false;
}

// The run that an edit is made in, or NULL for the next. Between runs that is the latest that has the value;
// but a parameter is set for what follows, as long as anything does.
static const gs_run_record *run_to_edit(const gs_edit *edit) {
  const gs_engine *engine = edit->plan->engine;
  const gs_variable *variable = edit->plan->variables[edit->value];
  if (engine->live) return &engine->live->plan->latest;
  if (!engine->is_for_program || (variable && !engine->is_at_end)) return NULL;
  const gs_run_record *latest = NULL;
  GS_EACH (plan, engine->plans) {
    const gs_run_record *record = &(*plan)->latest;
    bool has_value = variable ? takes(*plan, variable) : *plan == edit->plan;
    if (record->plan && has_value && (!latest || record->ordinal > latest->ordinal)) latest = record;
  }
  return latest;
}

static gs_status place_edit(gs_edit *edit, const gs_run_record *record, gs_error *err) {
  gs_plan *plan = edit->plan;
  const gs_value *value = &plan->graph->values.items[edit->value];
  if (plan->variables[edit->value])
    return fit(value, plan->variables[edit->value]->current, &edit->tensor, err);
  if (!record || record->plan != plan)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "'%s' belongs to a run of '%s', which is not in progress; go to one first", value->name,
                   plan->graph->name);
  const gs_run *live = gs_live_run_of(record);
  gs_run run = {.wanted = edit->value, .last_event = live ? GS_MAX(live->events, 1) : 0, .err = err};
  gs_status status = gs_replay_run(&run, record);
  edit->is_ahead = !run.found || (run.found_is_stale && live && live->position.depth);
  edit->event = edit->is_ahead ? run.last_event : run.found_event;
  gs_observation earlier = {.root = plan->graph, .value = value};
  if (status == GS_OK && !run.found && gs_engine_read(plan->engine, &earlier, GS_NOW, err) == GS_OK)
    run.found = earlier.tensor;
  if (status == GS_OK) status = fit(value, run.found, &edit->tensor, err);
  gs_tensor_release(run.found);
  return status;
}

void gs_edit_apply_to_sources(const gs_edit *edit, gs_run_record *record) {
  gs_variable *variable = edit->plan->variables[edit->value];
  if (variable && variable->current != edit->tensor) {
    gs_tensor_replace(&variable->previous, variable->current);
    variable->current = gs_tensor_retain(edit->tensor);
  }
  for (size_t i = 0; record && i < record->plan->sources.count; i++) {
    gs_id source = record->plan->sources.items[i];
    if (variable ? record->plan->variables[source] == variable : source == edit->value)
      gs_tensor_replace(&record->sources[i], gs_tensor_retain(edit->tensor));
  }
}

// The edits that go are those that were made further on, before the target came back, and the one replaced.
static void drop_edits_after(gs_past *past, const gs_edit *edit, uint64_t now) {
  for (size_t i = past->edits.count; i--;) {
    const gs_edit *old = &past->edits.items[i];
    bool same_place = old->plan == edit->plan && old->value == edit->value && old->event == edit->event;
    // A stop at an event comes before what is stored at that count.
    bool is_behind = old->is_ahead ? old->event <= now : old->event < GS_MAX(now, 1);
    if (old->ordinal < edit->ordinal || (old->ordinal == edit->ordinal && !same_place && is_behind)) continue;
    gs_tensor_release(old->tensor);
    gs_vector_remove(&past->edits, i);
  }
}

gs_status gs_engine_write(void *context, const gs_graph *root, gs_id value, gs_tensor *tensor,
                          bool *out_restarts, gs_error *err) {
  gs_engine *engine = context;
  gs_run *live = engine->live;
  gs_edit edit = {.plan = gs_engine_plan_of(engine, root), .value = value};
  if (!edit.plan)
    return gs_fail(err, GS_FAILED_PRECONDITION, "the tensors of root '%s' are its host's, and cannot be set",
                   root->name);
  GS_TRY(gs_engine_check_files(engine, err));
  const gs_run_record *record = run_to_edit(&edit);
  if (!gs_vector_reserve(&engine->past.edits, 1) || (record && !live && !engine->past.checkpoints.count))
    return gs_out_of_memory(err);
  edit.ordinal = record ? record->ordinal : engine->ordinal;
  edit.tensor = gs_tensor_retain(tensor);
  gs_status status = place_edit(&edit, record, err);
  if (status != GS_OK) {
    gs_tensor_release(edit.tensor);
    return status;
  }
  edit.tensor->is_edit = true;
  drop_edits_after(&engine->past, &edit, live ? live->events : record ? GS_WHOLE_RUN : 0);
  engine->past.edits.items[engine->past.edits.count++] = edit;
  gs_vitals_forget_from(engine, edit.ordinal, record ? record->step : engine->step);
  gs_past_forget_from(engine, edit.ordinal, record ? record->step : engine->step);
  if (engine->foreseen > edit.ordinal + 1) engine->foreseen = 0;
  *out_restarts = record != NULL;
  if (live || !record) gs_edit_apply_to_sources(&edit, live ? &live->plan->latest : NULL);
  if (live) restart(engine, live->nodes_are_done ? GS_WHOLE_RUN : live->events, GS_STOP_EDIT);
  if (live || !record) return GS_OK;
  gs_seek_target end = {record->plan->graph, record->step, GS_WHOLE_RUN, .reason = GS_STOP_EDIT};
  return gs_engine_travel(engine, &end, err);
}
