// What the runs in float32 tell of each value: its type, its range, and what a narrow type would lose of it.
#include <inttypes.h>
#include <math.h>

#include "analysis/precision/state.h"
#include "tensor/summary.h"

static double smallest_of(gs_dtype dtype) { return dtype == GS_FLOAT16 ? 0x1p-24 : 0x1p-133; }

static bool vanishes(gs_dtype dtype, double x) { return x != 0 && fabs(x) <= smallest_of(dtype) / 2; }

// From half a step above the largest number, a value rounds to infinity.
static bool overflows(gs_dtype dtype, double x) {
  const gs_dtype_traits *traits = &gs_dtype_table[dtype];
  return isfinite(x) && fabs(x) >= traits->highest * (1 + traits->epsilon / (4 - 2 * traits->epsilon));
}

double gs_clamped(gs_dtype dtype, double x) {
  return overflows(dtype, x)  ? copysign(gs_dtype_table[dtype].highest, x)
         : vanishes(dtype, x) ? copysign(smallest_of(dtype), x)
                              : x;
}

// A parameter that changes is listed as it was at its worst.
static gs_status count_losses(gs_root_study *s, gs_id id, const gs_tensor *tensor) {
  gs_dtype dtype = s->options->dtype;
  gs_pb_lost_constant lost =
      GS_PB(lost_constant, .tensor = (char *)s->graph->values.items[id].name, .count = tensor->count);
  for (const float *x = tensor->data, *end = x + tensor->count; x < end; x++) {
    if (fabsf(*x) > 0x1p-24f && fabsf(*x) < 65504) continue;
    if (overflows(dtype, *x) ? !lost.overflowing++
                             : vanishes(dtype, *x) && !lost.vanishing++ && !lost.overflowing)
      lost.example = *x;
  }
  if (!lost.overflowing && !lost.vanishing) return GS_OK;
  gs_pb_lost_constant **worst = &s->values[id].lost;
  if (!*worst && !(*worst = GS_ARENA_NEW(s->arena, gs_pb_lost_constant, 1))) return gs_out_of_memory(s->err);
  if (lost.overflowing != (*worst)->overflowing ? lost.overflowing > (*worst)->overflowing
                                                : lost.vanishing > (*worst)->vanishing)
    **worst = lost;
  return GS_OK;
}

// Runs are measured backwards, so of equals an earlier step takes the place of a later.
static gs_status note_largest(gs_root_study *s, const gs_position *at, const gs_node *node, double absmax) {
  gs_node_facts *facts = &s->nodes[node->id];
  gs_frame *frames = (gs_frame *)facts->largest_at.frames;
  if (!facts->largest_at.root) {
    if (!(frames = GS_ARENA_NEW(s->arena, gs_frame, at->depth))) return gs_out_of_memory(s->err);
    facts->order = s->nodes_run++;
  } else if (absmax < facts->absmax || (absmax == facts->absmax && at->step == facts->largest_at.step)) {
    return GS_OK;
  }
  for (size_t i = 0; i < at->depth; i++) frames[i] = at->frames[i];
  facts->largest_at = *at;
  facts->largest_at.node = node;
  facts->largest_at.frames = frames;
  facts->absmax = absmax;
  return GS_OK;
}

// A small default stays an input, which a caller may override. A weight that is tied to another is reached
// through an Identity or a Transpose; a narrow type can leave those in the graph, and int8 cannot.
static bool is_constant(const gs_root_study *s, gs_id id) {
  const gs_value *value = &s->graph->values.items[id];
  const gs_node *node = gs_producer_of(s->graph, id);
  if (!node) return value->initial && !(value->input_type && value->initial->shape.rank < 2);
  return gs_node_is(node, "Constant") ||
         (s->options->dtype == GS_INT8 && gs_node_is(node, "Identity Transpose") &&
          gs_weight_of(s, node->inputs.items[0]));
}

static void widen(gs_range *range, gs_range more) {
  *range = (gs_range){fmin(range->low, more.low), fmax(range->high, more.high),
                      fmax(range->magnitude, more.magnitude)};
}

static void report_nan(gs_root_study *s, const gs_position *at, gs_id id) {
  gs_error reason;
  gs_error_set(&reason,
               "'%s' holds NaN in float32 already, at step %" PRId64
               "; `graphstep run --why` finds the cause",
               s->graph->values.items[id].name, at->step);
  gs_unchecked_addf(s->unchecked, reason.message, "outputs that are NaN in root '%s'", s->graph->name);
}

gs_status gs_measure_value(gs_root_study *s, const gs_position *at, gs_id id, gs_tensor *tensor,
                           bool is_reported) {
  gs_value_facts *facts = &s->values[id];
  const gs_value *value = &s->graph->values.items[id];
  const gs_node *node = gs_producer_of(s->graph, id);
  bool is_new = !facts->dtype;
  if (is_new && !is_reported) return GS_OK;
  facts->dtype = tensor->dtype;
  facts->rank = tensor->shape.rank;
  facts->is_variable |=
      value->initial && !value->block && (value->shared || value->updated || tensor != value->initial);
  if (is_new && is_constant(s, id)) facts->constant = gs_tensor_retain(tensor);

  double absmax = 0;
  gs_members members = gs_tensor_members(&tensor);
  GS_EACH (member, members) {
    if ((*member)->dtype != GS_FLOAT32) continue;
    gs_summary summary = gs_tensor_summary(*member, gs_debugger_pool(s->debugger));
    widen(&facts->latest_range, (gs_range){summary.min, summary.max, gs_magnitude_of(*member)});
    absmax = fmax(absmax, gs_summary_absmax(&summary));
    if (is_reported && facts->is_output && summary.nan) report_nan(s, at, id);
  }
  if (!is_reported) return GS_OK;
  bool is_stored = value->initial || gs_node_is(node, "Constant ConstantOfShape");
  if (is_stored && tensor->dtype == GS_FLOAT32 && s->options->dtype != GS_INT8 && (is_new || value->updated))
    GS_TRY(count_losses(s, id, tensor));
  return node ? note_largest(s, at, node, absmax) : GS_OK;
}

void gs_merge_ranges(gs_root_study *s, bool is_held_out) {
  for (gs_value_facts *facts = s->values; facts < s->values + s->graph->values.count; facts++)
    widen(is_held_out ? &facts->held_out_range : &facts->range, facts->latest_range);
}

void gs_adopt_held_out_ranges(gs_root_study *s) {
  for (gs_value_facts *facts = s->values; facts < s->values + s->graph->values.count; facts++)
    widen(&facts->range, facts->held_out_range);
  s->version += s->options->dtype == GS_INT8;  // its scales change
}
