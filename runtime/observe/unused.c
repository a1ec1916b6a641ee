// `fault` for a host that names no loss, and whose runs cannot be computed again: what counts is what becomes
// of a value that is not finite (cause/use.h). Faults wait for the end of the run, as a program's do.
#include "cause/use.h"
#include "observe/state.h"

enum { MOST_OPERANDS = 8 };

// Those that have been used are dropped whenever the list would have to grow.
static gs_status await_use(gs_tracer *tracer, gs_record *record, gs_error *err) {
  gs_records *list = &tracer->unused;
  if (list->count == list->capacity) {
    size_t kept = 0;
    GS_EACH (each, *list) {
      if ((*each)->trouble->is_used)
        gs_record_release(&tracer->journal, *each);
      else
        list->items[kept++] = *each;
    }
    list->count = kept;
    if (!gs_vector_reserve(list, kept + 1)) return gs_out_of_memory(err);
  }
  list->items[list->count++] = gs_record_retain(record);
  return GS_OK;
}

static gs_use use_of_operands(const gs_tracer *tracer, const gs_traced_call *call) {
  bool gives_decision = false;
  for (size_t i = 0; i < call->slot->model.outputs.count; i++) {
    const gs_record *result = gs_result_record(call, i);
    if (gs_record_is_faulty(result)) return GS_USE_CARRIES;
    gives_decision |= result->dtype && !gs_dtype_is_float(result->dtype);
  }
  gs_fact facts[MOST_OPERANDS];
  size_t count = 0;
  GS_EACH (operand, tracer->operands)
    if (operand->record && count < MOST_OPERANDS) facts[count++] = gs_record_fact(operand->record);
  return gs_judge_use(call->slot->traits, facts, count, gives_decision);
}

static gs_status follow_use(gs_tracer *tracer, gs_use use, gs_record *operand, gs_error *err) {
  gs_trouble *trouble = operand->trouble;
  const gs_record *origin = gs_record_origin(operand);
  if (use == GS_USE_ABSORBS && gs_debugger_wants(tracer->debugger) & GS_WANTS_FAULTS &&
      !origin->trouble->is_reported)
    gs_debugger_report_unchecked(tracer->debugger, gs_absorbed_reason, "whether '%s' in root '%s' did harm",
                                 gs_record_fact(origin).name, origin->root->graph->name);
  if (use == GS_USE_IGNORES || trouble->is_decisive) return GS_OK;
  trouble->is_decisive = use == GS_USE_DECIDES;
  trouble->is_used = !trouble->is_decisive;
  return trouble->is_decisive ? await_use(tracer, operand, err) : GS_OK;
}

gs_status gs_tracer_record(gs_tracer *tracer, const gs_traced_call *call, const gs_node *node,
                           gs_error *err) {
  GS_TRY(gs_take_operands(tracer, call, err));
  GS_TRY(gs_take_results(tracer, call, node, GS_SUMMARISE_ALL, err));
  bool takes_fault = false;
  GS_EACH (operand, tracer->operands) takes_fault |= gs_record_is_faulty(operand->record);
  gs_use use = takes_fault ? use_of_operands(tracer, call) : GS_USE_IGNORES;
  GS_EACH (operand, tracer->operands)
    if (gs_record_is_faulty(operand->record)) GS_TRY(follow_use(tracer, use, operand->record, err));
  for (size_t i = 0; i < node->outputs.count; i++)
    if (gs_record_is_faulty(gs_result_record(call, i)))
      GS_TRY(await_use(tracer, gs_result_record(call, i), err));
  return GS_OK;
}

gs_status gs_tracer_record_assignment(gs_tracer *tracer, gs_tag value, gs_error *err) {
  gs_record *record = gs_journal_find(&tracer->journal, value);
  return gs_record_is_faulty(record) ? follow_use(tracer, GS_USE_DECIDES, record, err) : GS_OK;
}

void gs_tracer_judge_run(gs_tracer *tracer, gs_latest_tensor *latest, void *context) {
  GS_EACH (record, tracer->unused) {
    if (!(*record)->trouble->is_used && gs_take_as_news(tracer, *record))
      gs_report_fault(tracer, *record, latest, context);
    gs_record_release(&tracer->journal, *record);
  }
  tracer->unused.count = 0;
}
