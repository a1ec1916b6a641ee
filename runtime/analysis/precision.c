// A sweep goes through all of a root's runs, each in float32 and then in the narrow type, and finds the
// worst. If that one is wrong, the nodes that touch a value which does not fit are kept, or all of them if
// that is not enough. Then ever smaller groups are let go, for as long as its outputs stay right. What
// remains is kept for good, and the next sweep looks for a run that needs more. So the list only grows, and
// the last has been tried on every run.
#include "analysis/precision.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analysis/unchecked.h"
#include "debug/replay.h"
#include "debug/travel.h"
#include "graph/attribute.h"
#include "graph/lookup.h"
#include "rpc/event_message.h"
#include "rpc/payload.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

enum { BLOCK = 512 };

typedef struct value_facts {
  bool is_float32, is_output;
  bool is_out_of_range;          // it overflows, or all of it vanishes
  size_t lost_place;             // among the report's constants, counted from 1
  gs_tensor *expected, *actual;  // of an output, in the run at hand
} value_facts;

typedef struct node_facts {
  size_t place;  // in the report, counted from 1
  gs_position largest_at;
  bool kept;
  bool is_needed;  // an earlier search kept it
} node_facts;

typedef struct study {
  gs_debugger *debugger;
  const gs_graph *graph;
  const gs_precision_options *options;
  gs_pb_root_precision *result;  // its lists have room for every node and value
  gs_unchecked_list *unchecked;
  gs_arena *arena;
  value_facts *values;
  node_facts *nodes;
  gs_id *candidates;
  int64_t tries;
  bool has_measured;  // the first sweep is over
  bool has_output;

  // The run at hand.
  int64_t step, run;
  bool is_whole;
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
  gs_dtype dtype = s->options->dtype;
  gs_pb_lost_constant lost =
      GS_PB(lost_constant, .tensor = (char *)s->graph->values.items[id].name, .count = tensor->count);
  for (const float *x = tensor->data, *end = x + tensor->count; x < end; x++) {
    if (overflows(dtype, *x) ? !lost.overflowing++
                             : vanishes(dtype, *x) && !lost.vanishing++ && !lost.overflowing)
      lost.example = *x;
  }
  if (!lost.overflowing && !lost.vanishing) return GS_OK;
  size_t *place = &s->values[id].lost_place;
  if (!*place) *place = ++s->result->n_constants;
  gs_pb_lost_constant *worst = s->result->constants[*place - 1];
  if (lost.overflowing != worst->overflowing ? lost.overflowing > worst->overflowing
                                             : lost.vanishing > worst->vanishing)
    *worst = lost;
  return GS_OK;
}

// Sweeps go backwards, so of equals an earlier step takes the place of a later.
static gs_status note_headroom(study *s, const gs_position *position, double absmax) {
  node_facts *facts = &s->nodes[position->node->id];
  gs_frame *frames = (gs_frame *)facts->largest_at.frames;
  if (!facts->place) {
    if (!(frames = GS_ARENA_NEW(s->arena, gs_frame, position->depth))) return gs_out_of_memory(s->err);
    s->result->nodes[s->result->n_nodes]->absmax = -1;
    facts->place = ++s->result->n_nodes;
  }
  gs_pb_headroom *node = s->result->nodes[facts->place - 1];
  if (absmax < node->absmax || (absmax == node->absmax && position->step == facts->largest_at.step))
    return GS_OK;
  for (size_t i = 0; i < position->depth; i++) frames[i] = position->frames[i];
  facts->largest_at = *position;
  facts->largest_at.frames = frames;
  node->absmax = absmax;
  node->headroom = gs_dtype_table[s->options->dtype].highest / absmax;
  return GS_OK;
}

static void report_unchecked(study *s, const char *what, const gs_graph *root, const char *reason) {
  gs_unchecked_addf(s->unchecked, reason, "%s '%s'", what, root->name);
}

// A sequence stands for its members.
static gs_tensor *const *members_of(gs_tensor *const *tensor, size_t *out_count) {
  *out_count = (*tensor)->dtype == GS_SEQUENCE ? (*tensor)->count : gs_tensor_has_elements(*tensor);
  return (*tensor)->dtype == GS_SEQUENCE ? (*tensor)->data : tensor;
}

static gs_status measure_floats(study *s, const gs_position *position, gs_id id, gs_tensor *tensor) {
  value_facts *value = &s->values[id];
  bool has_changed = !value->is_float32 || s->graph->values.items[id].updated;
  if (has_changed && is_constant(s->graph, id)) GS_TRY(note_constant(s, id, tensor));
  value->is_float32 = true;
  gs_summary summary = gs_tensor_summary(tensor, gs_debugger_pool(s->debugger));
  double absmax = fmax(gs_summary_absmax(&summary), 0);
  value->is_out_of_range |= overflows(s->options->dtype, absmax) || vanishes(s->options->dtype, absmax);
  if (value->is_output && summary.nan) {
    gs_error reason;
    gs_error_set(&reason,
                 "'%s' holds NaN in float32 already, at step %" PRId64
                 "; `graphstep run --why` finds the cause",
                 s->graph->values.items[id].name, position->step);
    report_unchecked(s, "outputs that are NaN in root", s->graph, reason.message);
  }
  return position->node ? note_headroom(s, position, absmax) : GS_OK;
}

static gs_status measure(void *context, const gs_position *position, gs_id id, gs_tensor **tensor,
                         gs_error *err) {
  (void)err;
  study *s = context;
  if (!*tensor) return GS_OK;
  if (s->values[id].is_output) gs_tensor_replace(&s->values[id].expected, gs_tensor_retain(*tensor));
  s->has_output |= s->values[id].is_output;
  if (s->has_measured) return GS_OK;
  gs_position made = *position;
  gs_id producer = s->graph->values.items[id].producer;
  made.node = producer == GS_NONE ? NULL : &s->graph->nodes.items[producer];
  size_t count;
  gs_tensor *const *members = members_of(tensor, &count);
  for (size_t i = 0; i < count; i++)
    if (members[i]->dtype == GS_FLOAT32) GS_TRY(measure_floats(s, &made, id, members[i]));
  return GS_OK;
}

// ---- Runs in the narrow type

// A constant stays as it is until a node reads it, so one that is kept sees all of it. A cast to another
// float type leads into a part that is not float32, which is left alone.
static bool is_narrowed(const study *s, const gs_node *node) {
  if (makes_constant(node))
    return node->outputs.count && *node->outputs.items != GS_NONE &&
           s->values[*node->outputs.items].is_output;
  gs_dtype cast_to =
      gs_node_is(node, "Cast") ? gs_dtype_from_onnx(gs_attribute_int(node, "to", 0)) : GS_UNTYPED;
  return !node->bodies.count && (cast_to == GS_FLOAT32 || !gs_dtype_in(cast_to, GS_FLOATS));
}

static gs_dtype type_for(void *context, const gs_node *node) {
  const study *s = context;
  if (!is_narrowed(s, node)) return GS_UNTYPED;
  bool has_float32 = s->nodes[node->id].place;
  GS_EACH (input, node->inputs) has_float32 |= *input != GS_NONE && s->values[*input].is_float32;
  return !has_float32 ? GS_UNTYPED : s->nodes[node->id].kept ? GS_FLOAT32 : s->options->dtype;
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
  value_facts *value = &s->values[id];
  gs_dtype dtype = s->options->dtype;
  gs_id producer = s->graph->values.items[id].producer;
  bool is_converted = (*tensor)->dtype == GS_FLOAT32 && !feeds_kept_node(s, id) &&
                      (producer == GS_NONE || !s->nodes[producer].kept);
  if (is_converted && s->options->clamps && value->lost_place) GS_TRY(clamp(dtype, tensor, err));
  if (!value->is_output) return GS_OK;
  // No node has rounded an output that is an input or a parameter.
  if (!is_converted || producer != GS_NONE) dtype = (*tensor)->dtype;
  gs_tensor_replace(&value->actual, NULL);
  return gs_tensor_cast(NULL, *tensor, dtype, &value->actual, err);
}

static double error_between(gs_tensor *actual, gs_tensor *expected) {
  if (!gs_shape_equal(&actual->shape, &expected->shape)) return INFINITY;
  // An index or a token is right or wrong, however near its number.
  if (!gs_dtype_is_float(expected->dtype))
    return memcmp(actual->data, expected->data, gs_tensor_bytes(expected)) != 0;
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

static double error_of_outputs(const study *s) {
  double error = 0;
  GS_EACH (id, s->graph->blocks.items[0].outputs) {
    const value_facts *output = &s->values[*id];
    if (!output->expected) continue;
    if (!output->actual) return INFINITY;
    size_t count, actual_count;
    gs_tensor *const *expected = members_of(&output->expected, &count), *const *actual = members_of(
                                                                            &output->actual, &actual_count);
    if (actual_count != count) return INFINITY;
    for (size_t i = 0; i < count; i++) error = fmax(error, error_between(actual[i], expected[i]));
  }
  return error;
}

// Of the root's latest run at or before `s->step`, which then is the run at hand.
static gs_status rerun(study *s, const gs_variation *variation) {
  gs_recorded_run *recorded;
  GS_TRY(gs_debugger_record(s->debugger, s->graph, s->step, variation, &recorded, s->err));
  s->step = recorded->step;
  s->run = recorded->run;
  s->is_whole = recorded->complete;
  gs_recorded_run_destroy(recorded);
  return GS_OK;
}

static gs_status select_run(study *s, int64_t step) {
  s->step = step;
  GS_EACH (id, s->graph->blocks.items[0].outputs) gs_tensor_replace(&s->values[*id].expected, NULL);
  GS_TRY(rerun(s, &(gs_variation){.alter = measure, .context = s}));
  if (!s->is_whole) report_unchecked(s, "the rest of a run of root", s->graph, "it has not got to its end");
  return GS_OK;
}

static gs_status try_kept(study *s, double *out_error) {
  GS_TRY(gs_debugger_progress(s->debugger, "trying lower precision", s->tries++, 0, s->err));
  GS_EACH (id, s->graph->blocks.items[0].outputs) gs_tensor_replace(&s->values[*id].actual, NULL);
  gs_status status = rerun(s, &(gs_variation){.float_type = type_for, .alter = observe, .context = s});
  *out_error = status == GS_OK ? error_of_outputs(s) : INFINITY;
  return status == GS_INVALID_ARGUMENT ? GS_OK : status;
}

// It goes backwards, since finding one step of the past leaves those before it at hand.
static gs_status sweep(study *s, double *out_error, int64_t *out_worst_step) {
  int64_t runs = 0, all_runs = 0;
  *out_error = 0;
  for (int64_t step = gs_debugger_position(s->debugger)->step; step >= 0;
       step = s->run ? s->step - 1 : -1, runs++) {
    gs_status status = select_run(s, step);
    if (runs && (status == GS_NOT_FOUND || status == GS_OUT_OF_RANGE)) break;
    GS_TRY(status);
    if (!runs) all_runs = s->run + 1;
    double error;
    GS_TRY(try_kept(s, &error));
    if (error >= *out_error) *out_error = error, *out_worst_step = s->step;
  }
  if (runs < all_runs)
    report_unchecked(s, "earlier runs of root", s->graph,
                     "only the last run of each step is studied, and only while it is in the history");
  s->result->runs = runs;
  s->has_measured = true;
  return GS_OK;
}

// ---- The search

static bool touches_out_of_range(const study *s, const gs_node *node) {
  for (size_t side = 0; side < 2; side++) {
    gs_ids ids = side ? node->outputs : node->inputs;
    GS_EACH (id, ids)
      if (*id != GS_NONE && s->values[*id].is_out_of_range) return true;
  }
  return false;
}

static size_t keep_candidates(study *s, bool all) {
  size_t count = 0;
  GS_EACH (node, s->graph->nodes) {
    node_facts *facts = &s->nodes[node->id];
    if (!facts->is_needed && (facts->kept = type_for(s, node) && (all || touches_out_of_range(s, node))))
      s->candidates[count++] = node->id;
  }
  return count;
}

static gs_status try_converting(study *s, const gs_id *nodes, size_t count, double limit) {
  double error;
  for (size_t i = 0; i < count; i++) s->nodes[nodes[i]].kept = false;
  GS_TRY(try_kept(s, &error));
  if (error <= limit) return GS_OK;
  for (size_t i = 0; i < count; i++) s->nodes[nodes[i]].kept = true;
  if (count == 1) return GS_OK;
  GS_TRY(try_converting(s, nodes + count / 2, count - count / 2, limit));
  return try_converting(s, nodes, count / 2, limit);
}

// Keeps more nodes, so that the run at hand is right. If no list does that, it keeps none more.
static gs_status find_kept_nodes(study *s, bool *out_is_repaired) {
  const gs_precision_options *options = s->options;
  double error;
  size_t count = keep_candidates(s, false);
  GS_TRY(try_kept(s, &error));
  // Where only the range is at fault, the list should repair it, and not merely scrape under the tolerance.
  double limit = fmin(options->tolerance, fmax(2 * error, 4 * gs_dtype_table[options->dtype].epsilon));
  if (error > options->tolerance) {
    count = keep_candidates(s, true);
    GS_TRY(try_kept(s, &error));
  }
  if (count && error <= options->tolerance) GS_TRY(try_converting(s, s->candidates, count, limit));
  *out_is_repaired = false;
  for (size_t i = 0; i < count; i++) {
    node_facts *facts = &s->nodes[s->candidates[i]];
    facts->is_needed = facts->kept = facts->kept && error <= options->tolerance;
    *out_is_repaired |= facts->kept;
  }
  return GS_OK;
}

static gs_status search(study *s) {
  gs_pb_root_precision *result = s->result;
  GS_TRY(sweep(s, &result->error, &result->worst_step));
  result->error_with_kept = result->error;
  for (int64_t step = result->worst_step; result->error_with_kept > s->options->tolerance;) {
    bool is_repaired;
    GS_TRY(select_run(s, step));
    GS_TRY(find_kept_nodes(s, &is_repaired));
    if (!is_repaired) break;
    GS_TRY(sweep(s, &result->error_with_kept, &step));
  }
  return GS_OK;
}

// Converters narrow a Constant node unless it is on the list too. A kept node that makes no floats gets a row
// here.
static gs_status add_to_report(study *s) {
  GS_EACH (node, s->graph->nodes) {
    node_facts *facts = &s->nodes[node->id];
    if (facts->place && makes_constant(node))
      facts->kept |= touches_out_of_range(s, node) && feeds_kept_node(s, node->outputs.items[0]);
    if (!facts->kept) continue;
    if (!facts->place)
      GS_TRY(note_headroom(s, &(gs_position){.step = s->step, .run = s->run, .root = s->graph, .node = node},
                           0));
    s->result->nodes[facts->place - 1]->kept = true;
  }
  for (const node_facts *facts = s->nodes; facts < s->nodes + s->graph->nodes.count; facts++)
    if (facts->place && !(s->result->nodes[facts->place - 1]->position =
                              gs_position_copy(&facts->largest_at, GS_MAX_SOURCE_LINES, s->arena)))
      return gs_out_of_memory(s->err);
  return GS_OK;
}

// Gives GS_NOT_FOUND for a root that has not reached an output.
static gs_status study_root(study *s) {
  GS_EACH (id, s->graph->blocks.items[0].outputs) s->values[*id].is_output = true;
  GS_TRY(search(s));
  if (!s->has_output) return gs_fail(s->err, GS_NOT_FOUND, "it has not run as far as an output");
  return add_to_report(s);
}

// `s` has only what all roots share.
static gs_status add_root(study s, const gs_graph *graph, gs_pb_precision_report *report) {
  s.graph = graph;
  s.values = GS_ARENA_NEW(s.arena, value_facts, graph->values.count);
  s.nodes = GS_ARENA_NEW(s.arena, node_facts, graph->nodes.count);
  s.candidates = GS_ARENA_NEW(s.arena, gs_id, graph->nodes.count);
  *(s.result = report->roots[report->n_roots]) =
      GS_PB(root_precision, .root = (char *)graph->name,
            .nodes = gs_message_list(GS_PB_TYPE(headroom), graph->nodes.count, s.arena),
            .constants = gs_message_list(GS_PB_TYPE(lost_constant), graph->values.count, s.arena));
  if (s.arena->failed) return gs_out_of_memory(s.err);
  gs_status status = study_root(&s);
  report->n_roots += status == GS_OK;
  for (size_t i = 0; i < graph->values.count; i++) {
    gs_tensor_release(s.values[i].expected);
    gs_tensor_release(s.values[i].actual);
  }
  if (status != GS_NOT_FOUND && status != GS_UNIMPLEMENTED) return status;
  report_unchecked(&s, "root", graph, s.err->message);
  return GS_OK;
}

static gs_status study_roots(study *s, gs_pb_precision_report *report) {
  size_t count, nodes = 0;
  const gs_graph *const *roots = gs_debugger_roots(s->debugger, &count);
  report->roots = gs_message_list(GS_PB_TYPE(root_precision), count, s->arena);
  if (!(s->unchecked = GS_ARENA_NEW(s->arena, gs_unchecked_list, 1)) || !report->roots)
    return gs_out_of_memory(s->err);
  for (size_t i = 0; i < count; i++) GS_TRY(add_root(*s, roots[i], report));
  if (!report->n_roots) return gs_fail(s->err, GS_FAILED_PRECONDITION, "no root has run as far as an output");
  for (size_t i = 0; i < report->n_roots; i++) nodes += report->roots[i]->n_nodes;
  if (!nodes) gs_unchecked_addf(s->unchecked, "none makes float32, so none was converted", "every node");
  report->unchecked = gs_unchecked_list_encode(s->unchecked, s->arena);
  report->n_unchecked = s->unchecked->count;
  return s->arena->failed ? gs_out_of_memory(s->err) : GS_OK;
}

gs_status gs_precision_study(gs_debugger *debugger, const gs_precision_options *given, gs_arena *arena,
                             gs_pb_precision_report **out_report, gs_error *err) {
  gs_precision_options options = *given;
  if (!gs_dtype_in(options.dtype, GS_HALVES))
    return gs_fail(err, GS_INVALID_ARGUMENT, "the type must be float16 or bfloat16");
  if (!(options.tolerance >= 0)) return gs_fail(err, GS_INVALID_ARGUMENT, "the tolerance cannot be negative");
  if (options.tolerance == 0) options.tolerance = 0.05;
  gs_arena scratch = {0};
  gs_pb_precision_report report =
      GS_PB(precision_report, .dtype = (char *)gs_dtype_name(options.dtype), .tolerance = options.tolerance);
  gs_status status =
      study_roots(&(study){debugger, .options = &options, .arena = &scratch, .err = err}, &report);
  if (status == GS_OK && !(*out_report = gs_message_clone(&report, arena))) status = gs_out_of_memory(err);
  gs_arena_free(&scratch);
  return status;
}
