// One operator of a host: records are made of its results, and the debugger is told.
#include "cause/mask.h"
#include "observe/state.h"
#include "tensor/summary.h"

enum { FEW_ELEMENTS = 1 << 14 };

// Integers cannot be the origin of anything, and summarising many is slow.
static bool needs_summary(const gs_host_tensor *host_tensor, gs_effort effort) {
  if (effort == GS_SUMMARISE_ALL || host_tensor->is_reduced ||
      gs_shape_span(&host_tensor->shape, 0, host_tensor->shape.rank) <= FEW_ELEMENTS)
    return true;
  return gs_dtype_is_float(host_tensor->dtype) &&
         (effort == GS_SUMMARISE_FLOATS || !gs_host_tensor_is_finite(host_tensor));
}

static gs_status add_record(gs_tracer *tracer, gs_record model, const gs_host_tensor *host_tensor,
                            gs_effort effort, gs_record **out_record, gs_error *err) {
  model.step = tracer->step;
  model.dtype = host_tensor->dtype;
  model.shape = host_tensor->shape;
  if (!model.is_summarised && model.dtype && needs_summary(host_tensor, effort))
    model.summary = gs_host_tensor_summary(host_tensor), model.is_summarised = true;
  gs_record *record = *out_record = gs_journal_add(&tracer->journal, &model);
  if (!record || (host_tensor->is_reduced && !(record->reduction = malloc(sizeof *record->reduction))))
    return gs_out_of_memory(err);
  if (record->reduction) *record->reduction = host_tensor->reduction;
  return GS_OK;
}

static void make_latest(gs_tracer *tracer, gs_record *record) {
  gs_value_state *state = &record->root->values.items[record->value];
  const gs_record *previous = record->variable ? record->variable->latest : state->latest;
  record->previous = previous ? previous->tag : 0;
  gs_record_replace(&tracer->journal, &state->latest, record);
  if (record->variable) gs_record_replace(&tracer->journal, &record->variable->latest, record);
  gs_root_learn_type(record->root, record->value, record->dtype, &record->shape);
}

static bool is_bad(const gs_record *record) { return gs_summary_nonfinite(&record->summary); }

// ---- Sources

gs_status gs_tracer_note(gs_tracer *tracer, const gs_source *source, gs_error *err) {
  gs_traced_root *root = source->root;
  gs_record model = {.tag = source->tag, .root = root, .node = GS_NONE, .run = root->run}, *record;
  if (source->provenance == GS_FROM_INPUT) {
    GS_TRY(gs_root_value(root, source->name, GS_INPUT, &model.value, err));
  } else {
    GS_TRY(gs_tracer_variable(tracer, source, &model.variable, err));
    GS_TRY(gs_root_value_of_variable(root, model.variable, &model.value, err));
  }
  GS_TRY(add_record(tracer, model, &source->host_tensor,
                    source->is_brief ? GS_SUMMARISE_FAULTS : GS_SUMMARISE_ALL, &record, err));
  if (!record->variable && record->shape.rank) record->rows = record->shape.dims[0];
  gs_record *from = gs_journal_find(&tracer->journal, source->from);
  if (is_bad(record) && from && from->trouble)
    GS_TRY(gs_blame_predecessor(record, from, err));
  else if (is_bad(record))
    GS_TRY(gs_blame_source(record, from && from->is_edited ? GS_FROM_EDIT : source->provenance,
                           &source->host_tensor, err));
  make_latest(tracer, record);
  return GS_OK;
}

// ---- Operands

// The tracer holds the operands' records until the next call, as the journal may let go of them meanwhile.
gs_status gs_take_operands(gs_tracer *tracer, const gs_traced_call *call, gs_error *err) {
  GS_EACH (operand, tracer->operands) gs_record_release(&tracer->journal, operand->record);
  tracer->operands.count = 0;
  if (!gs_vector_reserve(&tracer->operands, call->operand_count)) return gs_out_of_memory(err);
  for (size_t i = 0; i < call->operand_count; i++)
    tracer->operands.items[tracer->operands.count++].record =
        gs_record_retain(gs_journal_find(&tracer->journal, call->operands[i]));
  return GS_OK;
}

// It is bad, and yet its record was not: something wrote to it that the debugger does not see.
static gs_status blame_the_unseen(gs_tracer *tracer, const gs_traced_call *call, size_t index,
                                  const gs_host_tensor *host_tensor, gs_error *err) {
  gs_found_operand *operand = &tracer->operands.items[index];
  const gs_record *known = operand->record;
  gs_record model = {.root = call->slot->root,
                     .node = GS_NONE,
                     .value = call->slot->model.outputs.items[0],
                     .run = call->run,
                     .summary = operand->fact.summary,
                     .is_summarised = true},
            *record;
  if (known)
    model.root = known->root, model.value = known->value, model.variable = known->variable,
    model.previous = known->tag;
  GS_TRY(add_record(tracer, model, host_tensor, GS_SUMMARISE_ALL, &record, err));
  gs_provenance provenance = call->operands[index] & GS_SHARED ? GS_FROM_COLLECTIVE
                             : known && known->is_edited       ? GS_FROM_EDIT
                                                               : GS_FROM_OUTSIDE;
  GS_TRY(gs_blame_source(record, provenance, host_tensor, err));
  gs_record_replace(&tracer->journal, &operand->record, record);
  return GS_OK;
}

// An operator may have taken only a part of a tensor, so before anything is blamed, what it took is read.
static gs_status examine_operand(gs_tracer *tracer, const gs_traced_call *call, size_t index, gs_error *err) {
  gs_found_operand *operand = &tracer->operands.items[index];
  gs_record **record = &operand->record;
  gs_host_tensor now;
  bool is_read = gs_read_operand(call, index, &now);
  gs_summary summary = is_read ? gs_host_tensor_summary(&now) : (gs_summary){0};
  if (*record && (*record)->beneath && (!is_read || gs_summary_nonfinite(&summary)))
    gs_record_replace(&tracer->journal, record, (*record)->beneath);
  // That it was finite before a collective had it says nothing of what it was afterwards.
  bool is_known = *record && ((*record)->trouble || !(call->operands[index] & GS_SHARED));
  operand->fact = is_read    ? gs_fact_of_summary(&gs_unknown_value, now.dtype, &now.shape, &summary)
                  : is_known ? gs_record_fact(*record)
                             : (gs_fact){0};
  if (!gs_summary_nonfinite(&summary) || (*record && (*record)->trouble)) return GS_OK;
  if (*record || call->operands[index] >= GS_BLANK) return blame_the_unseen(tracer, call, index, &now, err);
  operand->fact.is_mask = gs_source_is_mask(GS_FROM_OUTSIDE, &summary);
  return GS_OK;
}

// ---- Results

static gs_status take_result(gs_tracer *tracer, const gs_traced_call *call, size_t index, const gs_node *node,
                             gs_effort effort, gs_record **out_record, gs_error *err) {
  const gs_traced_result *result = &call->results[index];
  const gs_shape *shape = &result->host_tensor.shape;
  gs_record model = {.tag = call->first_tag + 2 * index,
                     .root = call->slot->root,
                     .slot = call->slot,
                     .node = node->id,
                     .value = node->outputs.items[index],
                     .run = call->run,
                     .operand_count = call->operand_count};
  for (size_t i = 0; i < GS_MIN(call->operand_count, GS_COUNT(model.operands)); i++)
    model.operands[i] = call->operands[i];
  GS_EACH (operand, tracer->operands)
    if (operand->record && !model.rows) model.rows = operand->record->rows;
  gs_record *old = result->overwrites ? gs_journal_find(&tracer->journal, result->overwrites) : NULL;
  if (old) {
    bool is_alike = !old->is_partial &&
                    gs_shape_span(shape, 0, shape->rank) == gs_shape_span(&old->shape, 0, old->shape.rank);
    model.variable = old->variable;
    model.is_partial = !is_alike && !(call->flags & GS_IS_UPDATE);
    if (model.is_partial) model.beneath = gs_record_retain(old->trouble ? old : old->beneath);
  }
  GS_TRY(add_record(tracer, model, &result->host_tensor, effort, out_record, err));
  if ((*out_record)->dtype && gs_debugger_wants(tracer->debugger) & GS_WANTS_FAULTS)
    gs_debugger_count_checked(tracer->debugger, 1);
  if (is_bad(*out_record)) gs_record_replace(&tracer->journal, &(*out_record)->beneath, NULL);
  make_latest(tracer, *out_record);
  return GS_OK;
}

gs_status gs_take_results(gs_tracer *tracer, const gs_traced_call *call, const gs_node *node,
                          gs_effort effort, gs_error *err) {
  size_t examined = 0;
  for (size_t i = 0; i < node->outputs.count; i++) {
    gs_record *record;
    GS_TRY(take_result(tracer, call, i, node, effort, &record, err));
    if (call->flags & GS_IS_LOSS) tracer->has_bad_loss = is_bad(record);
    if (!is_bad(record)) continue;
    while (examined < tracer->operands.count) GS_TRY(examine_operand(tracer, call, examined++, err));
    GS_TRY(gs_blame_operands(tracer, call, record, &call->results[i].host_tensor, err));
    if (call->flags & GS_IS_LOSS) gs_record_origin(record)->trouble->has_reached_loss = true;
    if (!record->trouble->origin && !record->trouble->is_mask) tracer->alerts |= GS_MADE_ORIGIN;
  }
  GS_EACH (operand, tracer->operands) {
    gs_record *source = operand->record;
    if (source && source->trouble && !source->slot && source->trouble->first_consumer == GS_NONE &&
        source->root == call->slot->root)
      source->trouble->first_consumer = node->id;
  }
  return GS_OK;
}

gs_record *gs_result_record(const gs_traced_call *call, size_t index) {
  return call->slot->root->values.items[call->slot->model.outputs.items[index]].latest;
}
