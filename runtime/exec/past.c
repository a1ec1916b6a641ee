#include "exec/past.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "exec/plan.h"
#include "tensor/convert.h"

enum {
  FIRST_SPACING_NS = 40000000,
  // What a checkpoint holds cannot be recycled, and fresh pages cost about a hundredth of this.
  SPACING_NS_PER_BYTE = 30,
  // More roots make steps longer and checkpoints larger. Without this, memory would grow as their square.
  SPACING_NS_PER_ROOT = 400000,
};

// What a model or input file holds is there whether we keep it or not.
static size_t cost_of(const gs_engine *engine, const gs_tensor *tensor) {
  if (!tensor ||
      (tensor->release_owner && tensor->allocator != engine->buffer_pool && engine->driver.run_step))
    return 0;
  return sizeof *tensor + gs_tensor_bytes(tensor);
}

// ---- Snapshots

// Visits each place that holds state, always in the same order, with the variables' current values first.
static void each_place(gs_engine *engine, void (*visit)(void *context, gs_tensor **place, bool is_old),
                       void *context) {
  GS_EACH (variable, engine->variables) visit(context, &(*variable)->current, false);
  GS_EACH (variable, engine->variables) visit(context, &(*variable)->previous, false);
  GS_EACH (each, engine->plans) {
    gs_plan *plan = *each;
    for (size_t i = 0; i < plan->graph->blocks.items[0].outputs.count; i++)
      visit(context, &plan->outputs[i], false);
    for (size_t i = 0; i < plan->sources.count; i++) visit(context, &plan->latest.sources[i], false);
    for (size_t i = 0; i < plan->sources.count; i++) visit(context, &plan->before.sources[i], true);
  }
}

typedef struct taking {
  gs_engine *engine;
  gs_snapshot *snapshot;
  bool is_checkpoint, failed;
  gs_map counted;
} taking;

static void take_tensor(void *context, gs_tensor **place, bool is_old) {
  taking *t = context;
  gs_tensor *tensor = is_old && t->is_checkpoint ? NULL : *place;
  if (t->failed || (t->failed = !gs_vector_push(&t->snapshot->tensors, tensor))) return;
  gs_tensor_retain(tensor);
  if (!t->is_checkpoint || !tensor || gs_map_get_id(&t->counted, (uintptr_t)tensor)) return;
  t->failed = !gs_map_put_id(&t->counted, (uintptr_t)tensor, tensor);
  t->snapshot->bytes += cost_of(t->engine, tensor);
}

static void free_snapshot(gs_snapshot *snapshot) {
  GS_EACH (tensor, snapshot->tensors) gs_tensor_release(*tensor);
  gs_vector_free(&snapshot->tensors);
  gs_vector_free(&snapshot->plans);
}

// A checkpoint leaves out each root's run before its latest.
static bool take_snapshot(gs_engine *engine, int64_t step, bool is_checkpoint, gs_snapshot *out) {
  *out = (gs_snapshot){.step = step, .ordinal = engine->ordinal, .last_plan = engine->last_plan};
  taking t = {.engine = engine, .snapshot = out, .is_checkpoint = is_checkpoint};
  const gs_snapshot *first =
      is_checkpoint && engine->past.checkpoints.count ? engine->past.checkpoints.items : NULL;
  for (size_t i = 0; first && i < engine->variables.count; i++)
    t.failed |= !gs_map_put_id(&t.counted, (uintptr_t)first->tensors.items[i], &t);
  each_place(engine, take_tensor, &t);
  GS_EACH (plan, engine->plans) {
    struct gs_plan_counts counts = {(*plan)->latest, is_checkpoint ? (gs_run_record){0} : (*plan)->before,
                                    (*plan)->completed_runs};
    t.failed |= !gs_vector_push(&out->plans, counts);
  }
  out->bytes +=
      out->tensors.capacity * sizeof *out->tensors.items + out->plans.capacity * sizeof *out->plans.items;
  gs_map_free(&t.counted);
  if (t.failed) free_snapshot(out);
  return !t.failed;
}

static void restore_tensor(void *context, gs_tensor **place, bool is_old) {
  (void)is_old;
  gs_tensor ***next = context;
  gs_tensor_replace(place, gs_tensor_retain(*(*next)++));
}

static void restore_record(gs_run_record *record, gs_run_record saved) {
  saved.sources = record->sources;
  *record = saved;
}

static void restore(gs_engine *engine, const gs_snapshot *snapshot) {
  gs_tensor **next = snapshot->tensors.items;
  each_place(engine, restore_tensor, &next);
  for (size_t i = 0; i < snapshot->plans.count; i++) {
    gs_plan *plan = engine->plans.items[i];
    restore_record(&plan->latest, snapshot->plans.items[i].latest);
    restore_record(&plan->before, snapshot->plans.items[i].before);
    plan->completed_runs = snapshot->plans.items[i].completed_runs;
  }
  engine->step = snapshot->step;
  engine->ordinal = snapshot->ordinal;
  engine->last_plan = snapshot->last_plan;
}

static void forget_variables(gs_past_variables *variables) {
  GS_EACH (each, variables->list) gs_tensor_release(each->current), gs_tensor_release(each->previous);
  gs_vector_free(&variables->list);
  gs_vector_free(&variables->runs);
  variables->plan = NULL;
}

// ---- Checkpoints

static size_t record_budget(const gs_engine *engine) {
  return engine->past.budget_bytes / (engine->driver.run_step ? 4 : 1);
}

// Every other one goes, and later ones come half as often. The first costs nothing, and always stays.
static void thin(gs_past *past) {
  size_t kept = 1;
  for (size_t i = 1; i < past->checkpoints.count; i++) {
    gs_snapshot *checkpoint = &past->checkpoints.items[i];
    if (i % 2) past->checkpoint_bytes -= checkpoint->bytes;
    if (i % 2)
      free_snapshot(checkpoint);
    else
      past->checkpoints.items[kept++] = *checkpoint;
  }
  past->checkpoints.count = kept;
  past->spacing_ns = GS_MIN(past->spacing_ns, INT64_MAX / 8) * 2;
}

static int64_t least_spacing_ns(const gs_snapshot *checkpoint) {
  size_t for_size =
      GS_MAX(checkpoint->bytes * SPACING_NS_PER_BYTE, checkpoint->plans.count * SPACING_NS_PER_ROOT);
  return GS_MAX(FIRST_SPACING_NS, (int64_t)for_size);
}

// Running out of memory here only makes the past slower to reach.
void gs_past_begin_step(gs_engine *engine, int64_t step) {
  gs_past *past = &engine->past;
  past->furthest_step = GS_MAX(past->furthest_step, step);
  forget_variables(&past->variables);
  size_t count = past->checkpoints.count;
  if (count ? step <= past->checkpoints.items[count - 1].step || gs_monotonic_ns() < past->due_ns : step > 0)
    return;
  gs_snapshot checkpoint;
  if (!gs_vector_reserve(&past->checkpoints, 1) || !take_snapshot(engine, step, true, &checkpoint)) return;
  if (!count) checkpoint.bytes = 0;
  past->spacing_ns = GS_MAX(past->spacing_ns, least_spacing_ns(&checkpoint));
  past->checkpoints.items[past->checkpoints.count++] = checkpoint;
  past->checkpoint_bytes += checkpoint.bytes;
  while (past->checkpoint_bytes > past->budget_bytes - record_budget(engine)) thin(past);
  past->due_ns = gs_monotonic_ns() + past->spacing_ns;
}

static const gs_snapshot *checkpoint_for(const gs_past *past, int64_t step) {
  size_t index = past->checkpoints.count - 1;
  while (index && past->checkpoints.items[index].step > step) index--;
  return &past->checkpoints.items[index];
}

int64_t gs_past_rewind(gs_engine *engine, int64_t step) {
  restore(engine, checkpoint_for(&engine->past, step));
  return engine->step;
}

gs_tensor *gs_past_earliest(void *context, const gs_graph *root, gs_id parameter, int64_t step,
                            size_t offset) {
  const gs_engine *engine = context;
  if (!engine->past.checkpoints.count) return NULL;
  const gs_variable *variable = gs_engine_plan_of(engine, root)->variables[parameter];
  size_t index = 0;
  while (engine->variables.items[index] != variable) index++;
  gs_tensor *earliest = NULL;
  for (const gs_snapshot *at = checkpoint_for(&engine->past, step); at > engine->past.checkpoints.items;
       at--) {
    gs_tensor *tensor = at->tensors.items[index];
    if (isfinite(gs_element_get(tensor->dtype, tensor->data, offset))) break;
    earliest = tensor;
  }
  return earliest;
}

// ---- Records

static size_t cost_of_record(const gs_run_record *record) {
  const gs_plan *plan = record->plan;
  size_t bytes = sizeof *record + plan->sources.count * sizeof *record->sources;
  for (size_t i = 0; i < plan->sources.count; i++)
    if (record->sources[i]->stamp.root || !plan->variables[plan->sources.items[i]])
      bytes += cost_of(plan->engine, record->sources[i]);
  return bytes;
}

static void free_record(gs_past *past, gs_run_record *record) {
  past->record_bytes -= GS_MIN(cost_of_record(record), past->record_bytes);
  for (size_t i = 0; i < record->plan->sources.count; i++) gs_tensor_release(record->sources[i]);
  free(record->sources);
}

static void clear_records(gs_past *past) {
  while (past->records.count > past->first_record)
    free_record(past, &past->records.items[--past->records.count]);
  past->records.count = past->first_record = past->record_bytes = 0;
  past->records_end_step = 0;
}

void gs_past_keep(gs_engine *engine, const gs_run_record *record) {
  gs_past *past = &engine->past;
  if (past->first_record > past->records.count / 2) {
    past->records.count -= past->first_record;
    memmove(past->records.items, past->records.items + past->first_record,
            past->records.count * sizeof *record);
    past->first_record = 0;
  }
  gs_run_record copy = *record;
  copy.sources = gs_vector_reserve(&past->records, 1)
                     ? calloc(record->plan->sources.count + 1, sizeof *copy.sources)
                     : NULL;
  if (!copy.sources) {
    clear_records(past);  // they would no longer be consecutive
    return;
  }
  for (size_t i = 0; i < record->plan->sources.count; i++)
    copy.sources[i] = gs_tensor_retain(record->sources[i]);
  past->records.items[past->records.count++] = copy;
  past->record_bytes += cost_of_record(&copy);
  while (past->record_bytes > record_budget(engine) && past->first_record + 1 < past->records.count)
    free_record(past, &past->records.items[past->first_record++]);
}

void gs_past_forget_from(gs_engine *engine, uint64_t ordinal, int64_t step) {
  gs_past *past = &engine->past;
  forget_variables(&past->variables);
  for (gs_snapshot *last;
       past->checkpoints.count > 1 &&
       (last = &past->checkpoints.items[past->checkpoints.count - 1])->ordinal > ordinal;) {
    past->checkpoint_bytes -= last->bytes;
    free_snapshot(last);
    past->checkpoints.count--;
  }
  if (engine->driver.run_step) clear_records(past);
  past->furthest_step = step;
}

void gs_past_free(gs_past *past) {
  forget_variables(&past->variables);
  clear_records(past);
  GS_EACH (checkpoint, past->checkpoints) free_snapshot(checkpoint);
  GS_EACH (edit, past->edits) gs_tensor_release(edit->tensor);
  gs_vector_free(&past->checkpoints);
  gs_vector_free(&past->records);
  gs_vector_free(&past->edits);
}

// ---- Running the past again

static gs_status run_steps(gs_engine *engine, int64_t first, int64_t end, gs_error *err) {
  int64_t start = gs_past_rewind(engine, first);
  for (int64_t step = start; step < end; step++) {
    GS_TRY(gs_debugger_progress(engine->debugger, "replaying steps", step - start, end - start, err));
    GS_TRY(engine->driver.run_step(engine->driver.context, step, err));
  }
  return GS_OK;
}

gs_status gs_past_visit(gs_engine *engine, int64_t first, int64_t end, const gs_observer *observer,
                        void (*arrive)(void *context), void *context, gs_error *err) {
  GS_TRY(gs_engine_check_files(engine, err));
  gs_snapshot present;
  if (!engine->past.checkpoints.count || !take_snapshot(engine, engine->step, false, &present))
    return gs_out_of_memory(err);
  gs_run *live = engine->live;
  const gs_observer *outer = engine->visitor;
  if (live) gs_run_settle(live);
  engine->live = NULL;
  engine->visitor = observer;
  gs_status status = run_steps(engine, first, end, err);
  if (status == GS_OK && arrive) arrive(context);
  engine->visitor = outer;
  engine->live = live;
  restore(engine, &present);
  free_snapshot(&present);
  return status;
}

static gs_status require_reached(const gs_engine *engine, int64_t step, gs_error *err) {
  if (step <= GS_MAX(engine->step, engine->past.furthest_step)) return GS_OK;
  return gs_fail(err, GS_OUT_OF_RANGE, "step %" PRId64 " has not been run; the target is at step %" PRId64,
                 step, engine->step);
}

static bool is_by(const gs_run_record *record, int64_t step, int64_t run) {
  return (step < 0 || record->step <= step) && (run < 0 || record->run <= run);
}

static const gs_run_record *find_kept(const gs_plan *plan, int64_t step, int64_t run) {
  const gs_past *past = &plan->engine->past;
  for (size_t i = past->records.count; i-- > past->first_record;)
    if (past->records.items[i].plan == plan && is_by(&past->records.items[i], step, run))
      return &past->records.items[i];
  return NULL;
}

static gs_status keep_each_run(void *engine, const gs_position *position, gs_tensor *const *values,
                               gs_error *err) {
  (void)values, (void)err;
  gs_past_keep(engine, &gs_engine_plan_of(engine, position->root)->latest);
  return GS_OK;
}

// Its latest run may be from before the stretch that was rebuilt, or may not have fitted.
static void keep_latest(void *context) {
  gs_plan *plan = context;
  if (!plan->latest.plan || find_kept(plan, -1, -1)) return;
  clear_records(&plan->engine->past);
  gs_past_keep(plan->engine, &plan->latest);
  plan->engine->past.records_end_step = -1;
}

gs_status gs_past_find(gs_plan *plan, int64_t step, int64_t run, const gs_run_record **out_record,
                       gs_error *err) {
  gs_engine *engine = plan->engine;
  gs_past *past = &engine->past;
  GS_TRY(require_reached(engine, step, err));
  bool is_to_come = engine->driver.run_step && engine->last_plan && plan->index > engine->last_plan->index &&
                    run >= 0 && (!plan->latest.plan || run > plan->latest.run);
  bool is_ahead = step > engine->step || (step == engine->step && is_to_come);
  *out_record = plan->latest.plan ? &plan->latest : NULL;
  if (!is_ahead && (!*out_record || is_by(*out_record, step, run))) return GS_OK;
  if (!is_ahead && plan->before.plan && is_by(*out_record = &plan->before, step, run)) return GS_OK;
  *out_record = find_kept(plan, step, run);
  if (!engine->driver.run_step)
    return *out_record ? GS_OK
                       : gs_fail(err, GS_OUT_OF_RANGE,
                                 "no run of '%s' by step %" PRId64 " is in the history that is kept",
                                 plan->graph->name, step);
  if (*out_record && step < past->records_end_step) return GS_OK;

  clear_records(past);
  GS_TRY(gs_past_visit(engine, step, step + 1, &(gs_observer){.ended = keep_each_run, .context = engine},
                       keep_latest, plan, err));
  if (!past->records_end_step) past->records_end_step = step + 1;
  *out_record = find_kept(plan, step, run);
  return GS_OK;
}

// ---- Variables as they were

typedef struct recalling {
  gs_plan *plan;
  int64_t step;
  bool updated, has_begun, is_done;
} recalling;

static void take_variable(gs_engine *engine, const gs_variable *variable) {
  gs_past_variable *taken = &engine->past.variables.list.items[variable->index];
  gs_tensor_replace(&taken->current, gs_tensor_retain(variable->current));
  gs_tensor_replace(&taken->previous, gs_tensor_retain(variable->previous));
}

static void take_variables(void *context) {
  recalling *r = context;
  if (r->has_begun && !r->is_done) return;
  r->has_begun = true;
  GS_EACH (plan, r->plan->engine->plans)
    r->plan->engine->past.variables.runs.items[(*plan)->index] = (*plan)->latest.run;
  GS_EACH (variable, r->plan->engine->variables) take_variable(r->plan->engine, *variable);
}

static gs_status finish_if_there(recalling *r, const gs_position *at, bool updated) {
  if (at->step != r->step) return GS_OK;
  r->is_done = at->root == r->plan->graph && updated == r->updated;
  take_variables(r);
  return r->is_done ? GS_CANCELLED : GS_OK;
}

static gs_status recall_at_source(void *context, const gs_position *at, gs_id value, gs_tensor **tensor,
                                  gs_error *err) {
  (void)tensor, (void)err;
  recalling *r = context;
  gs_engine *engine = r->plan->engine;
  GS_TRY(finish_if_there(r, at, false));
  const gs_variable *variable = at->step == r->step ? engine->last_plan->variables[value] : NULL;
  if (!variable || engine->past.variables.list.items[variable->index].is_taken) return GS_OK;
  engine->past.variables.list.items[variable->index].is_taken = true;
  take_variable(engine, variable);
  return GS_OK;
}

// A root with no sources has none of its own to stop at.
static gs_status recall_at_node(void *context, const gs_position *at, const gs_node_report *report,
                                gs_error *err) {
  (void)report, (void)err;
  return finish_if_there(context, at, false);
}

static gs_status recall_at_end(void *context, const gs_position *at, gs_tensor *const *values,
                               gs_error *err) {
  (void)values, (void)err;
  return finish_if_there(context, at, true);
}

gs_status gs_past_recall_variables(gs_plan *plan, int64_t step, bool updated, gs_error *err) {
  gs_engine *engine = plan->engine;
  gs_past_variables *variables = &engine->past.variables;
  if (variables->plan == plan && variables->step == step && variables->updated == updated) return GS_OK;
  GS_TRY(require_reached(engine, step, err));
  forget_variables(variables);
  if (!gs_vector_reserve(&variables->runs, engine->plans.count)) return gs_out_of_memory(err);
  while (variables->list.count < engine->variables.count)
    if (!gs_vector_push(&variables->list, (gs_past_variable){0})) return gs_out_of_memory(err);
  recalling r = {plan, step, .updated = updated};
  gs_observer observer = {
      .source = recall_at_source, .node = recall_at_node, .ended = recall_at_end, .context = &r};
  gs_status status = gs_past_visit(engine, step, step + 1, &observer, take_variables, &r, err);
  if (!r.is_done) GS_TRY(status);
  variables->plan = plan, variables->step = step, variables->updated = updated;
  return GS_OK;
}
