// Whose fault a bad tensor is, from summaries alone. That is settled as each is made, so it takes no search
// later.
#include <math.h>

#include "python/native/state.h"
#include "tensor/summary.h"

// Poisoned weights make a chain that grows at every step; from here on it starts afresh at the origin.
enum { LONGEST_CHAIN = 1000 };

bool gs_was_dormant(gs_tensor_record *operand, const gs_tensor_record *result) {
  const gs_tensor_record *origin = gs_fact_origin(operand);
  return result->slot && result->slot->phase == GS_BACKWARD && operand->slot && origin->slot &&
         operand->slot->phase == GS_FORWARD && origin->slot->phase == GS_FORWARD &&
         !origin->trouble->has_reached_loss;
}

// How well an operand accounts for the result: 0 for not at all.
static int guilt(const gs_record_operand *operand, const gs_tensor_record *result) {
  if (!operand->fact || !operand->fact->trouble || operand->fact->trouble->is_mask ||
      gs_was_dormant(operand->fact, result))
    return 0;
  return operand->summary.nan && result->summary.nan ? 2 : operand->summary.posinf || operand->summary.neginf;
}

static bool holds_mask(const gs_record_operand *operand) {
  if (!operand->fact) return false;
  if (operand->fact->trouble)
    return operand->fact->trouble->is_mask && gs_summary_nonfinite(&operand->summary);
  return gs_dtype_is_float(operand->fact->dtype) &&
         operand->summary.min == gs_dtype_table[operand->fact->dtype].lowest;
}

static void pass_on(gs_trouble *trouble, gs_tensor_record *from) {
  gs_tensor_record *origin = gs_fact_origin(from);
  bool is_long = from->trouble->distance == LONGEST_CHAIN;
  trouble->origin = gs_fact_retain(origin);
  trouble->from = gs_fact_retain(is_long ? origin : from);
  trouble->distance = is_long ? 1 : from->trouble->distance + 1;
  for (gs_tensor_record *cut = from; is_long && cut != origin; cut = cut->trouble->from)
    trouble->omitted += 1 + cut->trouble->omitted;
}

// The operands of masks are not kept, as a mask that is made from the last one would keep them all.
static void keep_operands(gs_trouble *trouble, const gs_record_operand *operands, size_t count) {
  for (size_t i = 0; !trouble->is_mask && i < count && trouble->operand_count < GS_SHOWN_OPERANDS; i++) {
    if (!operands[i].fact) continue;
    trouble->operands[trouble->operand_count++] = operands[i];
    gs_fact_retain(operands[i].fact);
  }
}

bool gs_blame_operands(gs_tensor_record *result, const gs_record_operand *operands, size_t count,
                       bool asks_for_infinity) {
  gs_trouble *trouble = calloc(1, sizeof *trouble);
  if (!trouble) return false;
  gs_tensor_record *culprit = NULL;
  int most = 0;
  bool has_mask = asks_for_infinity;
  for (size_t i = 0; i < count; i++) {
    int share = guilt(&operands[i], result);
    has_mask |= holds_mask(&operands[i]);
    if (!share || share < most) continue;
    const gs_tensor_record *origin = gs_fact_origin(operands[i].fact),
                           *rival = share == most ? gs_fact_origin(culprit) : NULL;
    trouble->is_guess = rival && (trouble->is_guess || rival != origin);
    if (!rival || origin->tag < rival->tag) culprit = operands[i].fact;
    most = share;
  }
  trouble->is_mask = !culprit && has_mask && !result->summary.nan;
  if (culprit)
    pass_on(trouble, culprit);
  else
    keep_operands(trouble, operands, count);
  result->trouble = trouble;
  return true;
}

// A buffer may hold infinities for any purpose. Anything else is a mask if it has nothing but them and zeros.
bool gs_blame_source(gs_tensor_record *source) {
  const gs_summary *s = &source->summary;
  if (!(source->trouble = calloc(1, sizeof *source->trouble))) return false;
  source->trouble->first_consumer = GS_NONE;
  bool is_buffer = source->variable && source->variable->is_buffer;
  source->trouble->is_mask =
      !s->nan && (is_buffer || s->zeros + s->neginf == s->count || s->posinf == s->count);
  return true;
}
