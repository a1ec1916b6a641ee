// A first run in float32 measures every value. If the run in the narrow type is wrong, the nodes that touch a
// value which does not fit are kept, or all of them if that is not enough. Then ever smaller groups are let
// go, for as long as the outputs stay right.
#include "exec/precision.h"

#include <math.h>
#include <string.h>

#include "debug/tape.h"
#include "debug/travel.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

enum { BLOCK = 512 };

typedef struct value_facts {
  bool is_float32, is_output;
  bool misfits;                  // it overflows, or all of it vanishes
  gs_tensor *expected, *actual;  // of an output
} value_facts;

typedef struct node_facts {
  size_t place;  // in the report, counted from 1
  bool kept;
} node_facts;

typedef struct study {
  gs_debugger *debugger;
  const gs_graph *graph;
  gs_precision *report;
  gs_root_precision *result;
  value_facts *values;
  node_facts *nodes;
  gs_id *candidates;
  int64_t step, runs;
  bool is_whole;  // the run that was last repeated got to its end
  gs_error *err;
} study;

static double smallest_of(gs_dtype dtype) { return dtype == GS_FLOAT16 ? 0x1p-24 : 0x1p-133; }

static bool vanishes(gs_dtype dtype, double x) { return x != 0 && fabs(x) <= smallest_of(dtype) / 2; }

// From half a step above the largest number, a value rounds to infinity.
static bool overflows(gs_dtype dtype, double x) {
  const gs_dtype_traits *traits = &gs_dtype_table[dtype];
  return isfinite(x) && fabs(x) >= traits->highest * (1 + traits->epsilon / (4 - 2 * traits->epsilon));
}

static bool makes_constant(const gs_node *node) {
  return !*node->domain && (strcmp(node->op, "Constant") == 0 || strcmp(node->op, "ConstantOfShape") == 0);
}

static bool is_constant(const gs_graph *graph, gs_id id) {
  const gs_value *value = &graph->values.items[id];
  return value->producer == GS_NONE ? value->initial != NULL
                                    : makes_constant(&graph->nodes.items[value->producer]);
}

// ---- The run in float32

static gs_status note_constant(study *s, gs_id id, const gs_tensor *tensor) {
  gs_dtype dtype = s->report->options.dtype;
  gs_lost_constant lost = {.value = &s->graph->values.items[id], .count = tensor->count};
  for (const float *x = tensor->data, *end = x + tensor->count; x < end; x++) {
    if (overflows(dtype, *x) ? !lost.overflowing++
                             : vanishes(dtype, *x) && !lost.vanishing++ && !lost.overflowing)
      lost.example = *x;
  }
  bool is_whole = !lost.overflowing && !lost.vanishing;
  return is_whole || gs_vector_push(&s->result->constants, lost) ? GS_OK : gs_out_of_memory(s->err);
}

static gs_status note_headroom(study *s, const gs_position *position, double absmax) {
  size_t *place = &s->nodes[position->node->id].place;
  if (!*place) {
    gs_headroom first = {.position = *position};
    first.position.frames =
        gs_arena_copy(&s->report->arena, position->frames, position->depth, sizeof(gs_frame));
    if (s->report->arena.failed || !gs_vector_push(&s->result->nodes, first)) return gs_out_of_memory(s->err);
    *place = s->result->nodes.count;
  }
  gs_headroom *node = &s->result->nodes.items[*place - 1];
  node->absmax = fmax(node->absmax, absmax);
  node->headroom = gs_dtype_table[s->report->options.dtype].highest / node->absmax;
  return GS_OK;
}

static gs_status measure(void *context, const gs_position *position, gs_id id, gs_tensor **tensor,
                         gs_error *err) {
  (void)err;
  study *s = context;
  value_facts *value = &s->values[id];
  if (!*tensor) return GS_OK;
  if (value->is_output) gs_tensor_replace(&value->expected, gs_tensor_retain(*tensor));
  if ((*tensor)->dtype != GS_FLOAT32) return GS_OK;
  if (!value->is_float32 && is_constant(s->graph, id)) GS_TRY(note_constant(s, id, *tensor));
  value->is_float32 = true;
  gs_summary summary = gs_tensor_summary(*tensor, gs_debugger_pool(s->debugger));
  double absmax = gs_summary_absmax(&summary);
  value->misfits |= overflows(s->report->options.dtype, absmax) || vanishes(s->report->options.dtype, absmax);
  return position && position->node ? note_headroom(s, position, absmax) : GS_OK;
}

// ---- Runs in the narrow type

// A constant stays as it is until a node reads it, so one that is kept sees all of it.
static bool is_narrowed(const gs_node *node) { return !node->bodies.count && !makes_constant(node); }

static gs_dtype type_for(void *context, const gs_node *node) {
  const study *s = context;
  if (!is_narrowed(node)) return GS_UNTYPED;
  bool has_float32 = s->nodes[node->id].place;
  GS_EACH (input, node->inputs) has_float32 |= *input != GS_NONE && s->values[*input].is_float32;
  return !has_float32 ? GS_UNTYPED : s->nodes[node->id].kept ? GS_FLOAT32 : s->report->options.dtype;
}

static bool feeds_kept_node(const study *s, gs_id value) {
  GS_EACH (consumer, s->graph->values.items[value].consumers)
    if (s->nodes[*consumer].kept) return true;
  return false;
}

static gs_status clamp(gs_dtype dtype, gs_tensor **tensor, gs_error *err) {
  gs_tensor *clamped;
  GS_TRY(gs_tensor_from(GS_FLOAT32, &(*tensor)->shape, (*tensor)->data, &clamped, err));
  for (float *x = clamped->data, *end = x + clamped->count; x < end; x++) {
    if (overflows(dtype, *x)) *x = copysignf((float)gs_dtype_table[dtype].highest, *x);
    if (vanishes(dtype, *x)) *x = copysignf((float)smallest_of(dtype), *x);
  }
  gs_tensor_replace(tensor, clamped);
  return GS_OK;
}

static gs_status observe(void *context, const gs_position *position, gs_id id, gs_tensor **tensor,
                         gs_error *err) {
  (void)position;
  study *s = context;
  if (!*tensor) return GS_OK;
  if (s->values[id].is_output) gs_tensor_replace(&s->values[id].actual, gs_tensor_retain(*tensor));
  if (!s->report->options.clamps || (*tensor)->dtype != GS_FLOAT32) return GS_OK;
  GS_EACH (lost, s->result->constants)
    if (lost->value == &s->graph->values.items[id] && !feeds_kept_node(s, id))
      return clamp(s->report->options.dtype, tensor, err);
  return GS_OK;
}

static double error_between(gs_tensor *actual, gs_tensor *expected) {
  if (!actual || !gs_tensor_has_elements(actual) || !gs_shape_equal(&actual->shape, &expected->shape))
    return INFINITY;
  double worst = 0, got[BLOCK], wanted[BLOCK];
  for (size_t first = 0; first < expected->count; first += BLOCK) {
    size_t count = GS_MIN(BLOCK, expected->count - first);
    gs_convert(GS_FLOAT64, got, actual->dtype,
               (const char *)actual->data + first * gs_dtype_size(actual->dtype), count);
    gs_convert(GS_FLOAT64, wanted, expected->dtype,
               (const char *)expected->data + first * gs_dtype_size(expected->dtype), count);
    for (size_t i = 0; i < count; i++) {
      if (got[i] == wanted[i] || (isnan(got[i]) && isnan(wanted[i]))) continue;
      if (!isfinite(got[i] - wanted[i])) return INFINITY;
      worst = fmax(worst, fabs(got[i] - wanted[i]));
    }
  }
  gs_summary summary = gs_tensor_summary(expected, NULL);
  double largest = gs_summary_absmax(&summary);
  return worst == 0 ? 0 : worst / (largest > 0 ? largest : 1);
}

// Rounding alone can turn a near tie, so choices such as an ArgMax count only where no float shows more.
static double error_of_outputs(const study *s) {
  double errors[2] = {0};
  bool has_floats = false;
  GS_EACH (id, s->graph->blocks.items[0].outputs) {
    const value_facts *output = &s->values[*id];
    if (!output->expected || !gs_tensor_has_elements(output->expected)) continue;
    bool is_float = gs_dtype_is_float(output->expected->dtype);
    errors[is_float] = fmax(errors[is_float], error_between(output->actual, output->expected));
    has_floats |= is_float;
  }
  return errors[has_floats];
}

static gs_status rerun(study *s, const gs_variation *variation) {
  gs_tape *tape;
  GS_TRY(gs_debugger_record(s->debugger, s->graph, s->step, variation, 1, &tape, s->err));
  s->is_whole = tape->complete;
  gs_tape_destroy(tape);
  return GS_OK;
}

static gs_status try_kept(study *s, double *out_error) {
  GS_TRY(gs_debugger_progress(s->debugger, "trying lower precision", s->runs++, 0, s->err));
  GS_EACH (id, s->graph->blocks.items[0].outputs) gs_tensor_replace(&s->values[*id].actual, NULL);
  gs_status status = rerun(s, &(gs_variation){type_for, observe, s});
  *out_error = status == GS_OK ? error_of_outputs(s) : INFINITY;
  return status == GS_INVALID_ARGUMENT ? GS_OK : status;
}

// ---- The search

static bool touches_misfit(const study *s, const gs_node *node) {
  for (size_t side = 0; side < 2; side++) {
    gs_ids ids = side ? node->outputs : node->inputs;
    GS_EACH (id, ids)
      if (*id != GS_NONE && s->values[*id].misfits) return true;
  }
  return false;
}

static size_t keep_candidates(study *s, bool all) {
  size_t count = 0;
  GS_EACH (node, s->graph->nodes)
    if ((s->nodes[node->id].kept = type_for(s, node) && (all || touches_misfit(s, node))))
      s->candidates[count++] = node->id;
  return count;
}

static gs_status let_go(study *s, const gs_id *nodes, size_t count, double limit) {
  double error;
  for (size_t i = 0; i < count; i++) s->nodes[nodes[i]].kept = false;
  GS_TRY(try_kept(s, &error));
  if (error <= limit) {
    s->result->error_with_kept = error;
    return GS_OK;
  }
  for (size_t i = 0; i < count; i++) s->nodes[nodes[i]].kept = true;
  if (count == 1) return GS_OK;
  GS_TRY(let_go(s, nodes + count / 2, count - count / 2, limit));
  return let_go(s, nodes, count / 2, limit);
}

static gs_status search(study *s) {
  const gs_precision_options *options = &s->report->options;
  gs_root_precision *result = s->result;
  GS_TRY(try_kept(s, &result->error));
  result->error_with_kept = result->error;
  if (result->error <= options->tolerance) return GS_OK;

  size_t count = keep_candidates(s, false);
  GS_TRY(try_kept(s, &result->error_with_kept));
  // Where only the range is at fault, the list should mend it, and not merely scrape under the tolerance.
  double limit =
      fmin(options->tolerance, fmax(2 * result->error_with_kept, 4 * gs_dtype_table[options->dtype].epsilon));
  if (result->error_with_kept > options->tolerance) {
    count = keep_candidates(s, true);
    GS_TRY(try_kept(s, &result->error_with_kept));
  }
  return count ? let_go(s, s->candidates, count, limit) : GS_OK;
}

// Converters narrow a Constant node unless it is on the list too. A kept node that makes no floats gets a row
// here.
static gs_status write_down(study *s) {
  GS_EACH (node, s->graph->nodes) {
    node_facts *facts = &s->nodes[node->id];
    if (facts->place && makes_constant(node))
      facts->kept = touches_misfit(s, node) && feeds_kept_node(s, node->outputs.items[0]);
    if (!facts->kept) continue;
    if (!facts->place) {
      gs_position position = *gs_debugger_position(s->debugger);
      GS_TRY(note_headroom(
          s, &(gs_position){.step = s->step, .run = position.run, .root = s->graph, .node = node}, 0));
    }
    s->result->nodes.items[facts->place - 1].kept = true;
    s->result->kept++;
  }
  return GS_OK;
}

// Gives GS_NOT_FOUND for a root that has not reached an output.
static gs_status study_root(study *s) {
  gs_ids outputs = s->graph->blocks.items[0].outputs;
  GS_EACH (id, outputs) s->values[*id].is_output = true;
  s->step = gs_debugger_position(s->debugger)->step;
  GS_TRY(rerun(s, NULL));
  if (!s->is_whole && s->step > 0) s->step--;
  GS_TRY(rerun(s, &(gs_variation){NULL, measure, s}));
  bool has_output = false;
  GS_EACH (id, outputs) has_output |= s->values[*id].expected != NULL;
  if (!has_output) return GS_NOT_FOUND;
  GS_TRY(search(s));
  return write_down(s);
}

static void free_result(gs_root_precision *result) {
  gs_vector_free(&result->nodes);
  gs_vector_free(&result->constants);
}

static gs_status add_root(gs_debugger *debugger, const gs_graph *graph, gs_precision *report, gs_error *err) {
  gs_arena arena = {0};
  gs_root_precision result = {.root = graph};
  study s = {.debugger = debugger,
             .graph = graph,
             .report = report,
             .result = &result,
             .values = GS_ARENA_NEW(&arena, value_facts, graph->values.count),
             .nodes = GS_ARENA_NEW(&arena, node_facts, graph->nodes.count),
             .candidates = GS_ARENA_NEW(&arena, gs_id, graph->nodes.count),
             .err = err};
  gs_status status = s.values && s.nodes && s.candidates ? study_root(&s) : gs_out_of_memory(err);
  if (status == GS_OK && !gs_vector_push(&report->roots, result)) status = gs_out_of_memory(err);
  if (status != GS_OK) free_result(&result);
  for (size_t i = 0; s.values && i < graph->values.count; i++) {
    gs_tensor_release(s.values[i].expected);
    gs_tensor_release(s.values[i].actual);
  }
  gs_arena_free(&arena);
  return status == GS_NOT_FOUND || status == GS_FAILED_PRECONDITION ? GS_OK : status;
}

gs_status gs_precision_study(gs_debugger *debugger, const gs_precision_options *options,
                             gs_precision *out_report, gs_error *err) {
  *out_report = (gs_precision){.options = *options};
  if (!gs_dtype_in(options->dtype, GS_HALVES))
    return gs_fail(err, GS_INVALID_ARGUMENT, "the type must be float16 or bfloat16");
  if (!(options->tolerance >= 0))
    return gs_fail(err, GS_INVALID_ARGUMENT, "the tolerance cannot be negative");
  if (options->tolerance == 0) out_report->options.tolerance = 0.05;
  size_t count;
  const gs_graph *const *roots = gs_debugger_roots(debugger, &count);
  for (size_t i = 0; i < count; i++) GS_TRY(add_root(debugger, roots[i], out_report, err));
  return out_report->roots.count
             ? GS_OK
             : gs_fail(err, GS_FAILED_PRECONDITION, "no root has run as far as an output");
}

void gs_precision_free(gs_precision *report) {
  GS_EACH (result, report->roots) free_result(result);
  gs_vector_free(&report->roots);
  gs_arena_free(&report->arena);
}
