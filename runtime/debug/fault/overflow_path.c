#include "debug/fault/overflow_path.h"

#include <math.h>

#include "tensor/convert.h"
#include "tensor/summary.h"

static bool is_same_tensor(const gs_fact *a, const gs_fact *b) {
  return a->id.event == b->id.event && a->id.slot == b->id.slot;
}

// How far an element is from the rerun's, against the size of its tensor there; infinite if it overflowed.
static double error_of(const struct gs_operand *operand, gs_tensor *exact) {
  double theirs = gs_element_get(exact->dtype, exact->data, operand->offset);
  if (!isfinite(theirs) ||
      (operand->number == -INFINITY && fabs(theirs) >= gs_dtype_table[GS_BFLOAT16].highest))
    return 0;  // a mask
  gs_summary summary = gs_tensor_summary(exact, NULL);
  return isfinite(operand->number) ? fabs(operand->number - theirs) / gs_summary_absmax(&summary) : INFINITY;
}

// Moves on to the operand that is most wrong. `*out_found` is false if none is.
static gs_status step_to_worst(const gs_tape_facts *f, const gs_derivation *d, gs_fact *fact, bool *out_found,
                               gs_error *err) {
  const gs_tape_entry *ours, *theirs;
  GS_TRY(gs_tape_seek(f->home, d->position.event, &ours, err));
  GS_TRY(gs_tape_seek(f->other, d->position.event, &theirs, err));
  const gs_node *node = d->position.node;
  double most = 0;
  for (size_t i = 0; node && theirs && theirs->position.node == node && i < node->inputs.count; i++) {
    if (!ours->inputs[i] || !gs_tensor_has_elements(ours->inputs[i]) ||
        ours->inputs[i]->count != theirs->inputs[i]->count)
      continue;
    gs_fact input = gs_tape_fact(f->home, ours->inputs[i], node->inputs.items[i], 0);
    for (size_t k = 0; k < d->operands.count; k++) {
      const struct gs_operand *operand = &d->operands.items[k];
      double error = is_same_tensor(&d->tensors.items[operand->tensor], &input)
                         ? error_of(operand, theirs->inputs[i])
                         : 0;
      if (error > most) most = error, *fact = gs_derivation_operand(d, k);
    }
  }
  *out_found = most > 0;
  return GS_OK;
}

gs_status gs_follow_errors(gs_tape_facts *f, const gs_variation *in_float64, gs_cause *cause, gs_fact *fact,
                           gs_error *err) {
  gs_replay exact = f->home->replay;
  exact.variation = in_float64;
  exact.last_event = f->home->last_event;
  gs_tape_destroy(f->other);
  f->other = NULL;
  gs_derivation d = {0};
  gs_status status = gs_tape_record(f->debugger, exact, &f->other, err);
  for (bool goes_on = true; status == GS_OK && goes_on && isfinite(fact->number); gs_derivation_clear(&d)) {
    status = gs_tape_derive(f, fact, &d, err);
    if (status == GS_OK) status = gs_cause_add_link(cause, GS_LINK_CARRIED, fact, &d, err);
    if (status == GS_OK) status = step_to_worst(f, &d, fact, &goes_on, err);
  }
  gs_derivation_free(&d);
  return status;
}
