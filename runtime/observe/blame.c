// Whose fault a bad tensor is. That is the first step of the walk in cause/, taken as the tensor is made.
#include <math.h>

#include "cause/mask.h"
#include "observe/state.h"
#include "tensor/summary.h"

// Poisoned weights make a chain that grows at every step; past its limit it starts afresh at the origin.
enum { LONGEST_CHAIN = 1000, KEPT_OPERANDS = 8 };

static gs_trouble *add_trouble(gs_record *record, gs_provenance provenance, size_t operands) {
  gs_trouble *trouble = record->trouble = calloc(1, sizeof *trouble + operands * sizeof *trouble->operands);
  if (trouble)
    *trouble = (gs_trouble){.provenance = provenance, .offset = GS_WHOLE_TENSOR, .first_consumer = GS_NONE};
  return trouble;
}

// A mask points straight at its origin, or one that is made from the last would keep them all.
static gs_status pass_on(gs_record *record, gs_provenance provenance, gs_record *from, gs_certainty certainty,
                         gs_error *err) {
  gs_trouble *trouble = add_trouble(record, provenance, 1);
  if (!trouble) return gs_out_of_memory(err);
  gs_record *origin = trouble->origin = gs_record_retain(gs_record_origin(from));
  trouble->certainty = certainty;
  trouble->is_mask = from->trouble->is_mask;
  if (trouble->is_mask || from->trouble->distance >= LONGEST_CHAIN)
    for (; from != origin; from = from->trouble->operands->record)
      trouble->omitted += 1 + from->trouble->omitted;
  trouble->distance = (from == origin ? 0 : from->trouble->distance) + 1;
  trouble->operands[trouble->operand_count++].record = gs_record_retain(from);
  return GS_OK;
}

gs_status gs_blame_predecessor(gs_record *source, gs_record *predecessor, gs_error *err) {
  return pass_on(source, source->variable ? GS_FROM_PARAMETER : GS_FROM_INPUT, predecessor, GS_EXACT, err);
}

gs_status gs_blame_replay(gs_journal *journal, gs_record *guarded, gs_record *replayed, gs_error *err) {
  gs_trouble *old = guarded->trouble;
  if (pass_on(guarded, GS_COMPUTED, replayed, GS_EXACT, err) != GS_OK)
    return guarded->trouble = old, GS_RESOURCE_EXHAUSTED;
  gs_record_origin(guarded)->trouble->has_reached_loss |= old->has_reached_loss;
  gs_trouble_free(journal, old);
  return GS_OK;
}

// ---- Origins

static size_t first_bad_element(gs_derivation *d, gs_fact fact, const gs_host_tensor *elements,
                                gs_tensor *const *operands) {
  gs_tensor *dense = gs_host_tensor_dense(elements);
  gs_derivation_narrow(d, &fact, dense, operands);
  gs_tensor_release(dense);
  return fact.offset;
}

gs_status gs_blame_source(gs_record *source, gs_provenance provenance, const gs_host_tensor *elements,
                          gs_error *err) {
  gs_trouble *trouble = add_trouble(source, provenance, 0);
  if (!trouble) return gs_out_of_memory(err);
  trouble->is_mask = gs_source_is_mask(provenance, &source->summary) ||
                     (provenance == GS_FROM_PARAMETER && gs_is_masked_bias(&source->shape, &source->summary));
  if (!trouble->is_mask)
    trouble->offset = first_bad_element(&(gs_derivation){0}, gs_record_fact(source), elements, NULL);
  return GS_OK;
}

// An operand that the call has overwritten is no longer what it took.
bool gs_read_operand(const gs_traced_call *call, size_t index, gs_host_tensor *out) {
  if (!call->describe(call->context, index, out) || !out->dtype) return false;
  bool is_operator = call->slot->kernel && *call->slot->kernel;  // any other node may only name its operand
  for (size_t i = 0; i < call->slot->model.outputs.count; i++)
    if ((is_operator || call->results[i].overwrites) &&
        call->results[i].host_tensor.layout.address == out->layout.address)
      return false;
  return true;
}

// The operands that a derivation is made from, and where each is among the call's.
typedef struct selection {
  gs_found_operand items[KEPT_OPERANDS];
  size_t places[KEPT_OPERANDS], count;
} selection;

static void select_operand(selection *s, const gs_found_operand *operand, size_t place) {
  size_t at = s->count;
  if (at < KEPT_OPERANDS)
    s->count++;
  else if (isfinite(operand->fact.number))
    return;
  else
    while (--at && !isfinite(s->items[at].fact.number)) continue;
  s->items[at] = *operand;
  s->places[at] = place;
}

// The other numbers among an operator's arguments are axes, sizes and options.
static bool literal_is_operand(const gs_traced_call *call) {
  const gs_traits *traits = call->slot->traits;
  bool is_binary = traits->symbol || traits->pole.is_last_operand;
  return call->literal.is_given &&
         (!isfinite(call->literal.number) || (is_binary && call->operand_count == 1));
}

static void select_operands(const gs_tracer *tracer, const gs_traced_call *call, selection *out) {
  for (size_t i = 0; i <= tracer->operands.count; i++) {
    if (literal_is_operand(call) && call->literal.place == i)
      select_operand(out, &(gs_found_operand){.fact = gs_fact_of_literal(call->literal.number)}, SIZE_MAX);
    if (i < tracer->operands.count && tracer->operands.items[i].fact.dtype)
      select_operand(out, &tracer->operands.items[i], i);
  }
}

static void narrow_origin(const gs_traced_call *call, const selection *s, gs_derivation *d, gs_record *result,
                          const gs_host_tensor *elements) {
  gs_tensor *tensors[KEPT_OPERANDS] = {0};
  gs_host_tensor operand;
  for (size_t i = 0; call->slot->traits->flags & GS_ELEMENTWISE && i < s->count; i++)
    if (s->places[i] != SIZE_MAX && gs_read_operand(call, s->places[i], &operand))
      tensors[i] = gs_host_tensor_dense(&operand);
  result->trouble->offset = first_bad_element(d, gs_record_fact(result), elements, tensors);
  for (size_t i = 0; i < s->count; i++) {
    result->trouble->operands[i].narrowed = d->operands.items[i];
    gs_tensor_release(tensors[i]);
  }
}

// ---- Results

// A bad value of the forward pass that did no harm there, and has now reached the backward pass.
static bool is_dormant(gs_record *operand, const gs_record *result) {
  const gs_record *origin = gs_record_origin(operand);
  return result->slot->phase == GS_BACKWARD && operand->slot && origin->slot &&
         operand->slot->phase == GS_FORWARD && origin->slot->phase == GS_FORWARD &&
         !origin->trouble->has_reached_loss;
}

// Of operands that are as bad as the one to blame, the earliest origin is the likeliest to explain the rest.
static gs_status blame_earliest(const selection *s, size_t blamed, double number, gs_record *result,
                                gs_error *err) {
  gs_record *culprit = s->items[blamed].record;
  gs_certainty certainty = GS_EXACT;
  GS_EACH (rival, *s) {
    if (!gs_record_is_faulty(rival->record) || rival->fact.is_dormant ||
        !gs_fact_holds(&rival->fact, number) || gs_record_origin(rival->record) == gs_record_origin(culprit))
      continue;
    certainty = result->slot->traits->flags & GS_SELECTS ? GS_AMBIGUOUS : GS_GUESSED;
    if (gs_record_origin(rival->record)->tag < gs_record_origin(culprit)->tag) culprit = rival->record;
  }
  return pass_on(result, GS_COMPUTED, culprit, certainty, err);
}

static bool is_mask(const gs_fact *result, const gs_derivation *d) {
  bool takes_infinity = false, keeps_mask = false;
  GS_EACH (operand, d->tensors) {
    takes_infinity |= isinf(operand->number) != 0;
    keeps_mask |= operand->is_mask && !result->summary.nan &&
                  operand->summary.neginf == result->summary.neginf &&
                  operand->summary.posinf == result->summary.posinf;
  }
  bool is_opaque = d->kernel && !*d->kernel;
  if (is_opaque || (!takes_infinity && gs_derivation_traits(d)->flags & GS_SELECTS))
    return keeps_mask || gs_source_is_mask(GS_FROM_OUTSIDE, &result->summary);
  return gs_result_is_mask(result, d);
}

// A model may well put up with a bad input, as with missing values, so only a replay shows that it did not.
static bool needs_replay(const gs_traced_call *call, gs_record *culprit) {
  return call->flags & GS_IS_GUARDED && call->slot->phase == GS_FORWARD &&
         !gs_record_origin(culprit)->trouble->is_reported &&
         gs_record_origin(culprit)->trouble->distance + culprit->trouble->distance < LONGEST_CHAIN;
}

static gs_status blame(const gs_traced_call *call, const selection *s, gs_derivation *d, gs_record *result,
                       const gs_host_tensor *elements, gs_error *err) {
  gs_fact fact = gs_record_fact(result);
  size_t blamed = gs_blamed_operand(&fact, d);
  gs_record *suspect = blamed == SIZE_MAX ? NULL : s->items[blamed].record;
  if (suspect && !needs_replay(call, suspect)) {
    const gs_fact *culprit = &s->items[blamed].fact;
    return blame_earliest(s, blamed, gs_fact_holds(culprit, fact.number) ? fact.number : culprit->number,
                          result, err);
  }
  bool makes_mask = blamed == SIZE_MAX && is_mask(&fact, d);
  GS_EACH (operand, *s)
    if (makes_mask && operand->record && operand->record->trouble && isinf(operand->fact.number) &&
        operand->record->trouble->is_mask)
      return pass_on(result, GS_COMPUTED, operand->record, GS_EXACT, err);

  gs_trouble *trouble = add_trouble(result, GS_COMPUTED, s->count);
  if (!trouble) return gs_out_of_memory(err);
  trouble->is_mask = makes_mask;
  trouble->is_guarded = call->flags & GS_IS_GUARDED && !makes_mask;
  trouble->certainty = blamed == SIZE_MAX || suspect ? d->certainty : GS_MISSING;
  if (suspect)
    trouble->distance = gs_record_origin(suspect)->trouble->distance + suspect->trouble->distance + 1;
  GS_EACH (operand, *s) {
    if (operand->fact.value && (makes_mask || (blamed != SIZE_MAX && !operand->record))) continue;
    gs_record_retain(operand->record);
    trouble->operands[trouble->operand_count++] = *operand;
  }
  if (!makes_mask && blamed == SIZE_MAX) narrow_origin(call, s, d, result, elements);
  return GS_OK;
}

gs_status gs_blame_operands(gs_tracer *tracer, const gs_traced_call *call, gs_record *result,
                            const gs_host_tensor *elements, gs_error *err) {
  gs_derivation d = {.position = gs_record_position(result, result->node), .kernel = call->slot->kernel};
  for (size_t i = 0; i < tracer->operands.count; i++) {
    gs_found_operand *operand = &tracer->operands.items[i];
    operand->fact.is_dormant =
        operand->record && operand->record->trouble && is_dormant(operand->record, result);
    if (!operand->fact.dtype && call->operands[i] && call->operands[i] != GS_BLANK) d.certainty = GS_MISSING;
  }
  selection s = {0};
  select_operands(tracer, call, &s);
  gs_status status = gs_derive_from(&d, s.items, s.count) ? blame(call, &s, &d, result, elements, err)
                                                          : gs_out_of_memory(err);
  gs_derivation_free(&d);
  return status;
}
