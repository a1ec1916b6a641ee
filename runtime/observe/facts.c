// Records, as the facts that cause/ walks over. The blame is settled already, so a record that only passed a
// bad value on shows the one operand that brought it.
#include <math.h>

#include "observe/state.h"
#include "tensor/summary.h"

const gs_value gs_unknown_value = {.name = "(unnamed)", .kind = GS_INPUT};

gs_position gs_record_position(const gs_record *record, gs_id node) {
  const gs_graph *graph = record->root->graph;
  return (gs_position){record->step, record->run, graph,
                       .node = node == GS_NONE ? NULL : &graph->nodes.items[node]};
}

static void identify(gs_fact *fact, const gs_record *record) {
  fact->id.owner = record;
  fact->value = &record->root->graph->values.items[record->value];
  fact->name = record->variable ? gs_variable_name_in(record->variable, record->root) : fact->value->name;
  // A replay may since have shown that what a node only passed on is a mask.
  bool only_passes_on =
      record->slot && record->slot->kernel && !*record->slot->kernel && !record->summary.nan;
  fact->is_mask =
      record->trouble && (only_passes_on ? gs_record_origin((gs_record *)record) : record)->trouble->is_mask;
}

gs_fact gs_record_fact(const gs_record *record) {
  gs_fact fact = gs_fact_of_summary(NULL, record->dtype, &record->shape, &record->summary);
  identify(&fact, record);
  return fact;
}

bool gs_derive_from(gs_derivation *d, const gs_found_operand *operands, size_t count) {
  for (size_t i = 0; i < count; i++) {
    gs_fact fact = operands[i].fact;
    if (operands[i].record) identify(&fact, operands[i].record);
    if (!gs_derivation_add(d, &fact)) return false;
  }
  return true;
}

static bool derive_finite(const gs_tracer *tracer, const gs_record *record, gs_derivation *out) {
  out->provenance = record->slot                  ? GS_COMPUTED
                    : !record->variable           ? GS_FROM_INPUT
                    : record->variable->is_buffer ? GS_FROM_BUFFER
                                                  : GS_FROM_PARAMETER;
  for (size_t i = 0; i < GS_MIN(record->operand_count, GS_COUNT(record->operands)); i++) {
    const gs_record *operand = gs_journal_find(&tracer->journal, record->operands[i]);
    if (!operand || !operand->is_summarised) {
      out->certainty = GS_MISSING;
      continue;
    }
    gs_fact fact = gs_record_fact(operand);
    if (!gs_derivation_add(out, &fact)) return false;
  }
  return true;
}

// The walk may come for the infinities of a tensor whose NaNs were what the blame was settled for.
static bool derive_carried(const gs_trouble *trouble, const gs_fact *fact, gs_derivation *out) {
  gs_fact culprit = gs_record_fact(trouble->operands->record);
  if (isinf(fact->number) && !culprit.summary.posinf && !culprit.summary.neginf) out->certainty = GS_MISSING;
  out->omitted = trouble->omitted;
  return gs_derivation_add(out, &culprit);
}

static gs_status derive(void *tracer, const gs_fact *fact, gs_derivation *out, gs_error *err) {
  const gs_record *record = fact->id.owner;
  if (!record) {
    out->position = *gs_debugger_position(((gs_tracer *)tracer)->debugger);
    out->position.node = NULL;
    out->provenance = GS_FROM_INPUT;
    return GS_OK;
  }
  const gs_trouble *trouble = record->trouble;
  out->position = gs_record_position(record, record->node);
  out->kernel = record->slot ? record->slot->kernel : NULL;
  out->is_update = record->slot && record->variable;
  if (trouble) out->provenance = trouble->provenance, out->certainty = trouble->certainty;
  bool is_whole = !trouble          ? derive_finite(tracer, record, out)
                  : trouble->origin ? derive_carried(trouble, fact, out)
                                    : gs_derive_from(out, trouble->operands, trouble->operand_count);
  return is_whole ? GS_OK : gs_out_of_memory(err);
}

static void narrow(void *tracer, gs_fact *origin, gs_derivation *d) {
  (void)tracer;
  const gs_record *record = origin->id.owner;
  if (!record || !record->trouble || record->trouble->origin) return;
  gs_fact own = gs_record_fact(record);
  own.offset = record->trouble->offset;
  if (own.number != origin->number && !(isnan(own.number) && isnan(origin->number))) return;
  *origin = own;
  for (size_t i = 0; own.offset != GS_WHOLE_TENSOR && i < d->operands.count; i++)
    d->operands.items[i] = record->trouble->operands[i].narrowed;
}

// Where a tensor was written several times in a run, the last stands for them.
static size_t history(void *context, const gs_fact *fact, gs_summary_point *points, size_t room) {
  const gs_tracer *tracer = context;
  size_t count = 0;
  for (const gs_record *r = fact->id.owner; r && r->is_summarised && count < room;
       r = gs_journal_find(&tracer->journal, r->previous))
    if (!count || !r->slot || points[count - 1].step != r->step || points[count - 1].run != r->run)
      points[count++] = (gs_summary_point){r->step, r->run, r->summary};
  return count;
}

gs_status gs_follow_record(gs_tracer *tracer, const gs_record *bad, gs_cause *cause, gs_error *err) {
  gs_fact fact = gs_record_fact(bad);
  return gs_cause_follow(
      cause, &(gs_fact_source){.derive = derive, .narrow = narrow, .history = history, .context = tracer},
      &fact, err);
}
