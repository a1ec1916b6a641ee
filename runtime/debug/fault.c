// The closer look that `fault` takes at a doubtful run. Every parameter's new value is also an output, so the
// outputs are all the results that there are.
#include <math.h>
#include <string.h>

#include "debug/trail.h"
#include "tensor/convert.h"
#include "tensor/inspect.h"
#include "tensor/summary.h"

enum {
  SAMPLES = 8,             // non-finite elements that are followed from each result
  MOST_DECIDERS = 16,      // each costs a rerun
  MOST_DECISIONS = 65536,  // elements of one that are examined
};

typedef struct inquiry {
  gs_debugger *debugger;
  const gs_tape *tape;
  gs_verdicts *verdicts;
  gs_status (*take)(void *context, const gs_cause *cause, gs_error *err);
  void *context;
  gs_map origins;  // by the address of the node or source
  size_t known;    // trails that led to a fault that has been reported
  gs_operand_spots operands;
  gs_error *err;
} inquiry;

static gs_ids results_of(const inquiry *q) { return q->tape->root->blocks.items[0].outputs; }

static gs_node_report report_of(const gs_tape_entry *entry) {
  return (gs_node_report){.inputs = entry->inputs, .outputs = entry->outputs};
}

gs_hit gs_hit_of_cause(const gs_cause *cause) {
  const gs_cause_link *origin = &cause->path.items[cause->origin];
  gs_hit hit = {
      .position = origin->position, .cause = cause, .value = origin->element.value, .tensor = cause->tensor};
  if (hit.position.node && hit.position.node->inputs.count == cause->operands.count)
    hit.operands = cause->operands.items;
  if (hit.position.node) return hit;
  if (cause->origin && cause->path.items[cause->origin - 1].position.node)
    hit.position = cause->path.items[cause->origin - 1].position;
  else if (hit.value->consumers.count)
    hit.position.node = &hit.position.root->nodes.items[hit.value->consumers.items[0]];
  return hit;
}

// Follows the spot on from what the cause already has, and takes the cause. `effect` may be NULL.
static gs_status conclude(inquiry *q, gs_cause *cause, gs_spot spot, const char *effect) {
  gs_status status =
      cause ? gs_cause_follow(q->debugger, cause, spot, q->verdicts, q->err) : gs_out_of_memory(q->err);
  if (status == GS_OK) q->known += cause->is_known;
  if (status == GS_OK && !cause->intended && !cause->is_known) {
    const gs_cause_link *origin = &cause->path.items[cause->origin];
    uintptr_t key =
        origin->position.node ? (uintptr_t)origin->position.node : (uintptr_t)origin->element.value;
    if (effect) cause->reason = gs_arena_format(&cause->arena, "%s %s", cause->reason, effect);
    if (!gs_map_get_id(&q->origins, key))
      status = cause->reason && gs_map_put_id(&q->origins, key, q) ? q->take(q->context, cause, q->err)
                                                                   : gs_out_of_memory(q->err);
  }
  gs_cause_destroy(cause);
  return status;
}

// ---- Results that are not finite

static gs_status follow_result(inquiry *q, gs_id id) {
  gs_spot spot;
  if (!gs_spot_of_value(q->tape, id, 0, &spot) || !gs_worst_element(spot.tensor, &spot.offset)) return GS_OK;
  size_t known = q->known;
  GS_TRY(conclude(q, gs_cause_create(), spot, NULL));
  if (q->known > known) return GS_OK;  // a run that is poisoned already should not be slow as well
  // Other origins may show elsewhere in it.
  size_t worst = spot.offset, count = spot.tensor->count;
  for (size_t i = 0, next = 0; i < SAMPLES && next < count; i++, next = spot.offset + 1) {
    size_t start = i + 1 == SAMPLES ? count - 1 : GS_MAX(next, count / SAMPLES * i);
    if (!gs_tensor_find_nonfinite(spot.tensor, start, i + 1 == SAMPLES, &spot.offset) || spot.offset < next)
      break;
    if (spot.offset != worst) GS_TRY(conclude(q, gs_cause_create(), spot, NULL));
  }
  return GS_OK;
}

// ---- Reruns

static gs_status rerun(const inquiry *q, const gs_variation *variation, gs_tape **out_tape) {
  gs_replay replay = {
      .root = q->tape->root, .step = q->tape->step, .run = q->tape->run, .variation = variation};
  *out_tape = NULL;
  gs_status status = gs_tape_record(q->debugger, replay, 0, out_tape, q->err);
  return status == GS_CANCELLED ? status : GS_OK;  // one that fails leaves no tape
}

static bool results_are_the_same(const inquiry *q, const gs_tape *other) {
  GS_EACH (id, results_of(q)) {
    const gs_tensor *a = gs_tape_find(q->tape, *id, NULL), *b = gs_tape_find(other, *id, NULL);
    if (a && b && gs_tensor_has_elements(a) &&
        (!gs_shape_equal(&a->shape, &b->shape) || memcmp(a->data, b->data, gs_tensor_bytes(a)) != 0))
      return false;
  }
  return true;
}

// ---- NaNs that decide a result without showing in it

typedef struct decisions {
  gs_spot first, first_nan;
  uint64_t event;  // of the node's end
  GS_VECTOR(size_t) offsets;
} decisions;

static gs_status list_decisions(inquiry *q, gs_id entry, size_t output, decisions *out) {
  gs_spot spot = gs_spot_of_output(q->tape, entry, output, 0);
  const gs_tape_entry *e = &q->tape->entries.items[entry];
  // Where each element has its own operand, only those beside a NaN need be asked.
  const gs_tensor *beside =
      e->position.node->inputs.count == 1 && e->inputs[0]->count == spot.tensor->count ? e->inputs[0] : NULL;
  for (size_t asked = 0; spot.offset < spot.tensor->count && (asked < MOST_DECISIONS || !out->offsets.count);
       spot.offset++) {
    if (beside && !isnan(gs_element_get(beside->dtype, beside->data, spot.offset))) continue;
    asked++;
    GS_TRY(gs_spot_operands(q->debugger, &spot, &q->operands, q->err));
    GS_EACH (operand, q->operands.spots) {
      if (!isnan(gs_spot_number(operand))) continue;
      if (!out->offsets.count) out->first = spot, out->first_nan = *operand;
      if (!gs_vector_push(&out->offsets, spot.offset)) return gs_out_of_memory(q->err);
      break;
    }
  }
  return GS_OK;
}

static gs_status decide_otherwise(void *context, const gs_position *position, gs_id value, gs_tensor **tensor,
                                  gs_error *err) {
  const decisions *d = context;
  if (value != d->first.value || position->event + 1 != d->event) return GS_OK;
  gs_tensor *changed;
  GS_TRY(gs_tensor_from((*tensor)->dtype, &(*tensor)->shape, (*tensor)->data, &changed, err));
  GS_EACH (offset, d->offsets)
    gs_element_set(changed->dtype, changed->data, *offset,
                   gs_element_get(changed->dtype, changed->data, *offset) == 0);
  gs_tensor_replace(tensor, changed);
  return GS_OK;
}

// They are decided the other way, to see whether they count or are discarded.
static gs_status try_decisions(inquiry *q, decisions *d) {
  gs_tape *other;
  GS_TRY(rerun(q, &(gs_variation){.alter = decide_otherwise, .context = d}, &other));
  bool counts = !other || !results_are_the_same(q, other);
  gs_tape_destroy(other);
  if (!counts) return GS_OK;
  gs_error effect;
  gs_error_set(&effect, "The NaN then decides the result of %s without showing in it.",
               gs_spot_node(&d->first)->name);
  gs_cause *cause = gs_cause_create();
  gs_status status =
      cause ? gs_spot_operands(q->debugger, &d->first, &q->operands, q->err) : gs_out_of_memory(q->err);
  if (status == GS_OK) status = gs_cause_add_link(cause, GS_ROLE_CARRIED, &d->first, &q->operands, q->err);
  if (status == GS_OK) return conclude(q, cause, d->first_nan, effect.message);
  gs_cause_destroy(cause);
  return status;
}

static gs_status follow_deciders(inquiry *q) {
  size_t deciders = 0;
  GS_EACH (entry, q->tape->entries) {
    gs_node_report report = report_of(entry);
    if (!gs_node_may_hide_nan(entry->position.node, &report, NULL) || ++deciders > MOST_DECIDERS) continue;
    for (size_t i = 0; i < entry->position.node->outputs.count; i++) {
      if (!entry->outputs[i] || !gs_dtype_in(entry->outputs[i]->dtype, GS_INTEGERS | GS_ONLY(GS_BOOL)))
        continue;
      decisions d = {.event = entry->position.event};
      gs_status status = list_decisions(q, (gs_id)(entry - q->tape->entries.items), i, &d);
      if (status == GS_OK && d.offsets.count) status = try_decisions(q, &d);
      gs_vector_free(&d.offsets);
      GS_TRY(status);
    }
  }
  return GS_OK;
}

// ---- Overflows that end as finite, wrong numbers

static gs_dtype always_float64(void *context, const gs_node *node) {
  (void)context, (void)node;
  return GS_FLOAT64;
}

// The element that differs most, if that is by more than 5% of the largest magnitude and the type's epsilon.
static bool find_difference(gs_spot *spot, gs_tensor *exact) {
  if (!exact || !gs_tensor_has_elements(exact) || !gs_shape_equal(&exact->shape, &spot->tensor->shape))
    return false;
  gs_summary summary = gs_tensor_summary(exact, NULL);
  double most = fmax(0.05 * gs_summary_absmax(&summary), gs_dtype_table[spot->tensor->dtype].epsilon);
  size_t found = SIZE_MAX;
  for (size_t i = 0; i < exact->count; i++) {
    double difference = fabs(gs_element_get(spot->tensor->dtype, spot->tensor->data, i) -
                             gs_element_get(exact->dtype, exact->data, i));
    if (isfinite(difference) && difference > most) most = difference, found = i;
  }
  spot->offset = found;
  return found != SIZE_MAX;
}

// How far an element is from the rerun's, against the size of its tensor there; infinite if it overflowed.
static double error_of(const gs_spot *spot, const gs_tape *exact) {
  const gs_tape_entry *entry =
      spot->maker.entry < exact->entries.count ? &exact->entries.items[spot->maker.entry] : NULL;
  gs_tensor *twin =
      entry && entry->position.node == gs_spot_node(spot) ? entry->outputs[spot->maker.slot] : NULL;
  if (!twin || twin->count != spot->tensor->count) return 0;
  double ours = gs_spot_number(spot), theirs = gs_element_get(twin->dtype, twin->data, spot->offset);
  if (!isfinite(theirs) || (ours == -INFINITY && fabs(theirs) >= gs_dtype_table[GS_BFLOAT16].highest))
    return 0;  // a mask
  gs_summary summary = gs_tensor_summary(twin, NULL);
  return isfinite(ours) ? fabs(ours - theirs) / gs_summary_absmax(&summary) : INFINITY;
}

// Goes back along the operands that are most wrong. Leaves the spot finite if they lead to no overflow.
static gs_status descend(inquiry *q, gs_cause *cause, const gs_tape *exact, gs_spot *spot) {
  while (isfinite(gs_spot_number(spot))) {
    GS_TRY(gs_spot_operands(q->debugger, spot, &q->operands, q->err));
    GS_TRY(gs_cause_add_link(cause, GS_ROLE_CARRIED, spot, &q->operands, q->err));
    double most = 0;
    GS_EACH (operand, q->operands.spots) {
      double error = error_of(operand, exact);
      if (error > most) most = error, *spot = *operand;
    }
    if (most == 0) break;
  }
  return GS_OK;
}

static bool first_overflow(const inquiry *q, gs_spot *out_spot) {
  GS_EACH (entry, q->tape->entries) {
    gs_node_report report = report_of(entry);
    if (!gs_node_may_have_overflowed(entry->position.node, &report, NULL)) continue;
    for (size_t i = 0; i < entry->position.node->outputs.count; i++) {
      *out_spot = gs_spot_of_output(q->tape, (gs_id)(entry - q->tape->entries.items), i, 0);
      if (out_spot->tensor && gs_tensor_has_elements(out_spot->tensor) &&
          gs_worst_element(out_spot->tensor, &out_spot->offset))
        return true;
    }
  }
  return false;
}

static gs_status follow_difference(inquiry *q, gs_id id, const gs_tape *exact, gs_spot overflow) {
  gs_spot spot;
  gs_tensor *twin = gs_tape_find(exact, id, NULL);
  if (!gs_spot_of_value(q->tape, id, 0, &spot) || !find_difference(&spot, twin)) return GS_OK;
  gs_error effect;
  gs_error_set(&effect, "The result stays finite, but %s is %s where float64 gives %s.",
               q->tape->root->values.items[id].name,
               gs_number_format(spot.tensor->dtype, gs_spot_number(&spot)).text,
               gs_number_format(GS_FLOAT32, gs_element_get(twin->dtype, twin->data, spot.offset)).text);
  gs_cause *cause = gs_cause_create();
  gs_status status = cause ? descend(q, cause, exact, &spot) : gs_out_of_memory(q->err);
  if (status != GS_OK) {
    gs_cause_destroy(cause);
    return status;
  }
  if (!isfinite(gs_spot_number(&spot))) return conclude(q, cause, spot, effect.message);
  cause->path.count = 1;
  cause->path.items->approximate = true;
  return conclude(q, cause, overflow, effect.message);
}

static gs_status follow_overflows(inquiry *q) {
  gs_spot overflow;
  gs_tape *exact;
  if (!first_overflow(q, &overflow)) return GS_OK;
  GS_TRY(rerun(q, &(gs_variation){.float_type = always_float64}, &exact));
  gs_status status = GS_OK;
  GS_EACH (id, results_of(q))
    if (exact && status == GS_OK) status = follow_difference(q, *id, exact, overflow);
  gs_tape_destroy(exact);
  return status;
}

static gs_status inquire(inquiry *q) {
  GS_EACH (id, results_of(q)) GS_TRY(follow_result(q, *id));
  if (q->known) return GS_OK;
  GS_TRY(follow_deciders(q));
  return follow_overflows(q);
}

gs_status gs_find_faults(gs_debugger *d, const gs_position *position, gs_verdicts *verdicts,
                         gs_status (*take)(void *context, const gs_cause *cause, gs_error *err),
                         void *context, gs_error *err) {
  gs_tape *tape;
  GS_TRY(gs_tape_record(d, (gs_replay){.root = position->root, .step = position->step, .run = position->run},
                        0, &tape, err));
  inquiry q = {
      .debugger = d, .tape = tape, .verdicts = verdicts, .take = take, .context = context, .err = err};
  gs_status status = inquire(&q);
  if (q.known || q.origins.count) verdicts->last_bad_step = position->step;
  if (verdicts->first_bad_step < 0) verdicts->first_bad_step = verdicts->last_bad_step;
  gs_map_free(&q.origins);
  gs_vector_free(&q.operands.spots);
  gs_tape_destroy(tape);
  return status;
}
