// One operator of a job: facts are made of its results, and the debugger is told.
#include "python/native/state.h"
#include "tensor/summary.h"

static gs_status add_fact(gs_tracer *job, gs_tensor_record model, const gs_host_tensor *host_tensor,
                          bool must_read, gs_tensor_record **out_fact, gs_error *err) {
  model.step = job->step;
  model.dtype = host_tensor->dtype;
  model.shape = host_tensor->shape;
  // Integers cannot be the origin of anything, and summarising them is slow.
  if (!model.is_summarised && model.dtype &&
      (must_read || host_tensor->is_reduced || gs_dtype_is_float(model.dtype)))
    model.summary = gs_host_tensor_summary(host_tensor), model.is_summarised = true;
  gs_tensor_record *fact = *out_fact = gs_facts_add(&job->facts, &model);
  if (!fact || (host_tensor->is_reduced && !(fact->reduction = malloc(sizeof *fact->reduction))))
    return gs_out_of_memory(err);
  if (fact->reduction) *fact->reduction = host_tensor->reduction;
  return GS_OK;
}

static void make_latest(gs_tracer *job, gs_tensor_record *fact, const gs_layout *layout) {
  gs_value_state *state = &fact->root->values.items[fact->value];
  const gs_tensor_record *previous = fact->variable ? fact->variable->latest : state->latest;
  fact->previous = previous ? previous->tag : 0;
  state->layout = *layout;
  gs_fact_replace(&job->facts, &state->latest, fact);
  if (fact->variable) gs_fact_replace(&job->facts, &fact->variable->latest, fact);
  gs_root_learn_type(fact->root, fact->value, fact);
}

static bool is_bad(const gs_tensor_record *fact) { return gs_summary_nonfinite(&fact->summary); }

// A parameter must be finite. A buffer may be a mask.
static void judge_variable(gs_tracer *job, gs_tensor_record *fact) {
  if (fact && fact->variable && fact->trouble && !fact->trouble->is_mask) gs_report_fault(job, fact);
}

// ---- Sources

static gs_status note(gs_tracer *job, const gs_source *source, gs_error *err) {
  gs_traced_root *root = source->root;
  gs_tensor_record model = {.tag = source->tag, .root = root, .node = GS_NONE, .run = root->run}, *fact;
  size_t known_values = root->values.count;
  if (source->sort == GS_SOURCE_INPUT) {
    GS_TRY(gs_root_value(root, source->name, GS_INPUT, &model.value, err));
  } else {
    GS_TRY(gs_tracer_variable(job, source, &model.variable, err));
    GS_TRY(gs_root_value_of_variable(root, model.variable, &model.value, err));
  }
  if (root->values.count > known_values) GS_TRY(gs_debugger_add_root(job->debugger, root->graph, err));
  GS_TRY(add_fact(job, model, &source->host_tensor, true, &fact, err));
  gs_tensor_record *from = gs_facts_find(&job->facts, source->from);
  bool is_carried = from && from->trouble;
  if (is_bad(fact) &&
      !(is_carried ? gs_blame_operands(fact, &(gs_record_operand){from, from->summary}, 1, false)
                   : gs_blame_source(fact)))
    return gs_out_of_memory(err);
  make_latest(job, fact, &source->host_tensor.layout);
  if (!is_carried) return GS_OK;  // otherwise it is judged at its first consumer
  judge_variable(job, fact);
  return gs_debugger_end_run(job->debugger);
}

gs_status gs_tracer_note(gs_tracer *job, const gs_source *source, gs_error *err) {
  return gs_tracer_leave(job, note(gs_tracer_enter(job), source, err));
}

// ---- Operands

// The job holds the operands' facts until the next operation, as the ring may let go of them meanwhile.
static gs_status arrive(gs_tracer *job, const gs_traced_call *op, gs_position *out_position, gs_error *err) {
  GS_EACH (operand, job->operands) gs_fact_release(&job->facts, operand->fact);
  job->operands.count = 0;
  if (!gs_vector_reserve(&job->operands, op->operand_count)) return gs_out_of_memory(err);
  for (size_t i = 0; i < op->operand_count; i++)
    job->operands.items[job->operands.count++].fact =
        gs_fact_retain(gs_facts_find(&job->facts, op->operands[i]));
  gs_traced_root *root = op->slot->root;
  *out_position =
      (gs_position){.step = job->step, .run = op->run, .root = root->graph, .event = ++root->event};
  GS_TRY(gs_tracer_wire(job, op->slot, &out_position->node, err));
  gs_debugger_return_to_run(job->debugger, out_position);
  return GS_OK;
}

// It is bad, and yet its fact was not: something wrote to it that the debugger does not see.
static gs_status blame_the_unseen(gs_tracer *job, gs_record_operand *operand,
                                  const gs_host_tensor *host_tensor, const gs_position *at, bool was_shared,
                                  gs_error *err) {
  const gs_tensor_record *known = operand->fact;
  gs_tensor_record model = {.root = gs_tracer_root_of(job, at->root),
                            .node = GS_NONE,
                            .value = at->node->outputs.items[0],
                            .run = at->run,
                            .summary = operand->summary,
                            .is_summarised = true},
                   *fact;
  if (known)
    model.root = known->root, model.value = known->value, model.variable = known->variable,
    model.previous = known->tag;
  GS_TRY(add_fact(job, model, host_tensor, true, &fact, err));
  if (!gs_blame_source(fact)) return gs_out_of_memory(err);
  fact->trouble->is_unseen = true;
  fact->trouble->from_other_rank = was_shared;
  gs_fact_replace(&job->facts, &operand->fact, fact);
  return GS_OK;
}

static bool is_overwritten(const gs_traced_call *op, const gs_host_tensor *operand) {
  for (size_t i = 0; i < gs_slot_outputs(op->slot); i++)
    if (op->results[i].overwrites && op->results[i].host_tensor.layout.address == operand->layout.address)
      return true;
  return false;
}

// An operator may have taken only a part of a tensor, so before anything is blamed, what it took is read.
static gs_status examine_operands(gs_tracer *job, const gs_traced_call *op, const gs_position *at,
                                  gs_error *err) {
  for (size_t i = 0; i < job->operands.count; i++) {
    gs_record_operand *operand = &job->operands.items[i];
    gs_host_tensor host_tensor;
    bool is_read = op->describe(op->context, i, &host_tensor) && gs_dtype_is_float(host_tensor.dtype) &&
                   !is_overwritten(op, &host_tensor);
    if (operand->fact && operand->fact->beneath && !is_read)
      gs_fact_replace(&job->facts, &operand->fact, operand->fact->beneath);
    operand->summary = is_read         ? gs_host_tensor_summary(&host_tensor)
                       : operand->fact ? operand->fact->summary
                                       : (gs_summary){0};
    if (!gs_summary_nonfinite(&operand->summary)) continue;
    if (operand->fact && operand->fact->beneath)
      gs_fact_replace(&job->facts, &operand->fact, operand->fact->beneath);
    if (is_read && (!operand->fact || !operand->fact->trouble))
      GS_TRY(blame_the_unseen(job, operand, &host_tensor, at, op->operands[i] & 1, err));
  }
  return GS_OK;
}

static void meet_sources(gs_tracer *job, const gs_slot *slot, const gs_node *node) {
  for (size_t i = 0; i < job->operands.count; i++) {
    gs_tensor_record *fact = job->operands.items[i].fact;
    if (!fact) continue;
    if (fact->trouble && !fact->slot && fact->trouble->first_consumer == GS_NONE && fact->root == slot->root)
      fact->trouble->first_consumer = node->id;
    if (!fact->slot) judge_variable(job, fact);
    if (!fact->variable || fact->variable->checked == fact->tag || slot->phase == GS_OPTIMIZER ||
        job->inputs.items[i] == GS_NONE)
      continue;
    fact->variable->checked = fact->tag;
    gs_debugger_touch(job->debugger, job->inputs.items[i]);
  }
}

// ---- Results

static gs_status take_result(gs_tracer *job, const gs_traced_call *op, size_t index, const gs_position *at,
                             bool is_watched, gs_tensor_record **out_fact, gs_error *err) {
  const gs_traced_result *result = &op->results[index];
  const gs_shape *shape = &result->host_tensor.shape;
  gs_tensor_record model = {.tag = op->first_tag + 2 * index,
                            .root = op->slot->root,
                            .slot = op->slot,
                            .node = at->node->id,
                            .value = at->node->outputs.items[index],
                            .run = op->run};
  gs_tensor_record *old = result->overwrites ? gs_facts_find(&job->facts, result->overwrites) : NULL;
  if (old) {
    bool is_alike = !old->is_partial &&
                    gs_shape_span(shape, 0, shape->rank) == gs_shape_span(&old->shape, 0, old->shape.rank);
    model.variable = old->variable;
    model.is_partial = !is_alike && !(op->flags & GS_IS_UPDATE);

    if (model.is_partial) model.beneath = gs_fact_retain(old->trouble ? old : old->beneath);
  }
  GS_TRY(add_fact(job, model, &result->host_tensor, is_watched, out_fact, err));
  if ((*out_fact)->is_summarised && gs_debugger_wants(job->debugger) & GS_WANTS_FAULTS)
    gs_debugger_count_checked(job->debugger, 1);
  if (is_bad(*out_fact)) gs_fact_replace(&job->facts, &(*out_fact)->beneath, NULL);
  make_latest(job, *out_fact, &result->host_tensor.layout);
  return GS_OK;
}

static gs_status take_results(gs_tracer *job, const gs_traced_call *op, const gs_position *at,
                              bool is_watched, gs_error *err) {
  bool is_examined = false;
  for (size_t i = 0; i < at->node->outputs.count; i++) {
    gs_tensor_record *fact;
    GS_TRY(take_result(job, op, i, at, is_watched, &fact, err));
    if (!is_bad(fact)) continue;
    if (!is_examined) GS_TRY(examine_operands(job, op, at, err));
    is_examined = true;
    if (!gs_blame_operands(fact, job->operands.items, job->operands.count, op->flags & GS_ASKS_FOR_INFINITY))
      return gs_out_of_memory(err);
    if (op->flags & GS_IS_LOSS) gs_fact_origin(fact)->trouble->has_reached_loss = true;
  }
  return GS_OK;
}

static gs_tensor_record *result_at(const gs_traced_call *op, size_t index) {
  return op->slot->root->values.items[op->slot->model.outputs.items[index]].latest;
}

// ---- The debugger's part

// Summary-only tensors for a node's inputs, and then for its outputs.
typedef struct display {
  gs_sight *sights;
  gs_tensor **tensors;
  size_t count;
} display;

static gs_status set_up(display *d, const gs_tracer *job, const gs_traced_call *op, const gs_node *node,
                        gs_error *err) {
  size_t inputs = node->inputs.count, count = inputs + (op->results ? node->outputs.count : 0);
  *d = (display){calloc(count + 1, sizeof *d->sights), calloc(count + 1, sizeof(gs_tensor *)), 0};
  if (!d->sights || !d->tensors) return gs_out_of_memory(err);
  for (; d->count < count; d->count++) {
    size_t i = d->count;
    if (i >= inputs)
      d->sights[i] = (gs_sight){
          .fact = result_at(op, i - inputs), .operation = op, .result = &op->results[i - inputs].host_tensor};
    else if (i < job->inputs.count &&
             (job->inputs.items[i] == node->inputs.items[i] || job->inputs.items[i] == GS_NONE))
      d->sights[i] = (gs_sight){.fact = job->operands.items[i].fact, .operation = op, .operand = i};
    if (d->sights[i].fact) d->tensors[i] = gs_sight_summary_tensor(&d->sights[i]);
  }
  return GS_OK;
}

static gs_status take_down(display *d, gs_status status) {
  for (size_t i = 0; i < d->count; i++) gs_tensor_release(d->tensors[i]);
  free(d->tensors);
  free(d->sights);
  return status;
}

static gs_status before(gs_tracer *job, const gs_traced_call *op, gs_error *err) {
  gs_position at;
  display d = {0};
  GS_TRY(arrive(job, op, &at, err));
  gs_status status = set_up(&d, job, op, at.node, err);
  return take_down(&d, status == GS_OK ? gs_debugger_before(job->debugger, &at, d.tensors) : status);
}

gs_status gs_tracer_before(gs_tracer *job, const gs_traced_call *op, gs_error *err) {
  return gs_tracer_leave(job, before(gs_tracer_enter(job), op, err));
}

static gs_status show_node(gs_tracer *job, const gs_traced_call *op, const gs_position *at, gs_error *err) {
  display d;
  gs_status status = set_up(&d, job, op, at->node, err);
  if (status == GS_OK)
    status = gs_debugger_after(
        job->debugger, at,
        &(gs_node_report){.inputs = d.tensors, .outputs = d.tensors + at->node->inputs.count});
  return take_down(&d, status);
}

static gs_status show_update(gs_tracer *job, const gs_traced_call *op, gs_error *err) {
  gs_tensor_record *fact = result_at(op, 0);
  gs_id parameter;
  if (!fact->variable || !fact->is_summarised) return GS_OK;
  GS_TRY(gs_root_value_of_variable(fact->root, fact->variable, &parameter, err));
  GS_TRY(gs_tracer_learn_update(job, fact->root, parameter, fact->value, err));
  gs_sight sight = {.fact = fact, .operation = op, .result = &op->results->host_tensor};
  gs_tensor *summary_tensor = gs_sight_summary_tensor(&sight);
  if (!summary_tensor) return gs_out_of_memory(err);
  fact->variable->checked = fact->tag;
  gs_debugger_update(job->debugger, parameter, NULL, summary_tensor);
  gs_tensor_release(summary_tensor);
  return GS_OK;
}

static gs_status after(gs_tracer *job, const gs_traced_call *op, gs_error *err) {
  gs_position at;
  GS_TRY(arrive(job, op, &at, err));
  bool is_watched = !(op->flags & GS_IS_UNWATCHED) &&
                    gs_debugger_needs(job->debugger, at.root)[at.node->id] & GS_NEEDS_AFTER;
  GS_TRY(take_results(job, op, &at, is_watched, err));
  meet_sources(job, op->slot, at.node);
  for (size_t i = 0; i < at.node->outputs.count; i++) {
    gs_tensor_record *fact = result_at(op, i);
    if (fact->trouble && (op->flags & GS_IS_JUDGED || (fact->variable && !fact->variable->is_buffer)))
      gs_report_fault(job, fact);
    judge_variable(job, fact);
  }
  if (op->flags & GS_IS_UPDATE)
    GS_TRY(show_update(job, op, err));
  else if (is_watched)
    GS_TRY(show_node(job, op, &at, err));
  GS_TRY(gs_debugger_end_run(job->debugger));
  return gs_debugger_admit_controllers(job->debugger);
}

gs_status gs_tracer_after(gs_tracer *job, const gs_traced_call *op, gs_error *err) {
  return gs_tracer_leave(job, after(gs_tracer_enter(job), op, err));
}

gs_status gs_tracer_judge(gs_tracer *job, const gs_tag *tags, size_t count) {
  bool is_any_bad = false;
  gs_tracer_enter(job);
  for (size_t i = 0; i < count; i++) {
    gs_tensor_record *fact = gs_facts_find(&job->facts, tags[i]);
    if (fact && fact->trouble) gs_report_fault(job, fact), is_any_bad = true;
  }
  return gs_tracer_leave(job, is_any_bad ? gs_debugger_end_run(job->debugger) : GS_OK);
}
