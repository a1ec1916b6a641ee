// Studies each root in turn, and makes the report.
#include "analysis/precision/precision.h"

#include "analysis/precision/state.h"
#include "analysis/precision/upgrade.h"
#include "base/clock.h"
#include "rpc/event_message.h"
#include "rpc/payload.h"

// ---- The report

// Other converters narrow a Constant node unless it is on the list too.
static bool is_kept_constant(const gs_root_study *s, const gs_node *node) {
  gs_id id = gs_node_is(node, "Constant") ? node->outputs.items[0] : GS_NONE;
  if (s->options->dtype == GS_INT8 || !gs_weight_of(s, id)) return false;
  bool is_needed = s->values[id].is_output;
  GS_EACH (consumer, s->graph->values.items[id].consumers)
    is_needed |= s->nodes[*consumer].kept != GS_NOT_KEPT;
  return is_needed && gs_is_inexact(s->options->dtype, s->values[id].constant);
}

static bool has_row(const gs_root_study *s, const gs_node *node) {
  if (s->options->dtype == GS_INT8) return s->nodes[node->id].is_candidate;
  GS_EACH (id, node->outputs)
    if (gs_is_float32(s, *id)) return true;
  return s->nodes[node->id].kept;
}

static gs_status list_nodes_and_constants(gs_root_study *s) {
  static char *const reasons[] = {"", "range", "integer", "size", "phase", "error", "reader"};
  gs_pb_root_precision *result = s->result;
  gs_pb_headroom **rows = result->nodes = GS_ARENA_NEW(s->arena, gs_pb_headroom *, s->nodes_run);
  result->constants = GS_ARENA_NEW(s->arena, gs_pb_lost_constant *, s->graph->values.count);
  if (s->arena->failed) return gs_out_of_memory(s->err);
  GS_EACH (node, s->graph->nodes) {
    const gs_node_facts *facts = &s->nodes[node->id];
    result->convertible += facts->is_candidate;
    result->converted += facts->is_candidate && !facts->kept;
    if (!facts->largest_at.root || !has_row(s, node)) continue;
    gs_kept_for kept = is_kept_constant(s, node) ? GS_FOR_READER : facts->kept;
    gs_pb_headroom row = GS_PB(
        headroom, .position = gs_position_copy(&facts->largest_at, GS_MAX_SOURCE_LINES, s->arena),
        .absmax = facts->absmax, .kept = kept != GS_NOT_KEPT, .kept_for = reasons[kept],
        .headroom =
            s->options->dtype == GS_INT8 ? 0 : gs_dtype_table[s->options->dtype].highest / facts->absmax);
    if (!row.position) return gs_out_of_memory(s->err);
    rows[facts->order] = gs_arena_copy(s->arena, &row, 1, sizeof row);
  }
  for (size_t i = 0; i < s->nodes_run; i++)
    if (rows[i]) rows[result->n_nodes++] = rows[i];
  for (size_t i = 0; i < s->graph->values.count; i++)
    if (s->values[i].lost) result->constants[result->n_constants++] = s->values[i].lost;
  return GS_OK;
}

// ---- Roots

// Gives GS_NOT_FOUND for a root that has not reached an output.
static gs_status study_root(gs_root_study *s) {
  const char *path = NULL;
  bool is_int8 = s->options->dtype == GS_INT8;
  if (s->options->output) GS_TRY(gs_choose_path(s, &path));
  if (is_int8) GS_TRY(gs_check_upgradable(s->graph, s->err));
  GS_EACH (id, s->graph->blocks.items[0].outputs) s->values[*id].is_output = true;
  GS_TRY(gs_collect_samples(s));
  GS_EACH (node, s->graph->nodes)
    s->nodes[node->id].is_candidate =
        s->nodes[node->id].largest_at.root && (is_int8 ? gs_can_quantise(s, node) : gs_can_narrow(s, node));

  GS_TRY(gs_find_list(s));
  if (path && s->result->error_with_kept <= s->options->tolerance) GS_TRY(gs_write_model(s, path));
  return list_nodes_and_constants(s);
}

static void free_study(gs_root_study *s) {
  for (gs_value_facts *facts = s->values; facts < s->values + s->graph->values.count; facts++) {
    gs_tensor_release(facts->constant);
    gs_tensor_release(facts->narrowed);
    for (size_t form = 0; form < GS_WEIGHT_FORMS; form++) {
      gs_tensor_release(facts->quantised[form].integers);
      gs_tensor_release(facts->quantised[form].scales);
    }
  }
  gs_free_samples(s);
  gs_vector_free(&s->groups);
}

// `s` has only what all roots share.
static gs_status add_root(gs_root_study s, const gs_graph *graph, gs_pb_precision_report *report) {
  s.graph = graph;
  s.values = GS_ARENA_NEW(s.arena, gs_value_facts, graph->values.count);
  s.nodes = GS_ARENA_NEW(s.arena, gs_node_facts, graph->nodes.count);
  s.converts = GS_ARENA_NEW(s.arena, bool, graph->nodes.count);
  *(s.result = report->roots[report->n_roots]) = GS_PB(root_precision, .root = (char *)graph->name);
  if (s.arena->failed) return gs_out_of_memory(s.err);
  gs_status status = study_root(&s);
  report->n_roots += status == GS_OK;
  bool is_left_out = !s.samples.count || !graph->blocks.items[0].outputs.count;
  free_study(&s);
  if (!is_left_out || (status != GS_NOT_FOUND && status != GS_UNIMPLEMENTED)) return status;
  gs_unchecked_addf(s.unchecked, s.err->message, "root '%s'", graph->name);
  return GS_OK;
}

static gs_status study_roots(gs_root_study *s, gs_pb_precision_report *report) {
  size_t count;
  const gs_graph *const *roots = gs_debugger_roots(s->debugger, &count);
  report->roots = gs_message_list(GS_PB_TYPE(root_precision), count, s->arena);
  s->unchecked = GS_ARENA_NEW(s->arena, gs_unchecked_list, 1);
  if (s->arena->failed) return gs_out_of_memory(s->err);
  for (size_t i = 0; i < count; i++) GS_TRY(add_root(*s, roots[i], report));
  if (!report->n_roots) return gs_fail(s->err, GS_FAILED_PRECONDITION, "no root has run as far as an output");
  uint64_t convertible = 0;
  for (size_t i = 0; i < report->n_roots; i++) convertible += report->roots[i]->convertible;
  if (!convertible)
    gs_unchecked_addf(
        s->unchecked,
        s->options->dtype == GS_INT8
            ? "none applies a constant float32 matrix, so none was converted"
            : "none computes in float32 and has a form in the narrow type, so none was converted",
        "every node");
  report->unchecked = gs_unchecked_list_encode(s->unchecked, s->arena);
  report->n_unchecked = s->unchecked->count;
  return s->arena->failed ? gs_out_of_memory(s->err) : GS_OK;
}

static gs_status fill_in(gs_precision_options *options, gs_error *err) {
  if (!gs_dtype_in(options->dtype, GS_HALVES | GS_ONLY(GS_INT8)))
    return gs_fail(err, GS_INVALID_ARGUMENT, "the type must be float16, bfloat16 or int8");
  if (!(options->tolerance >= 0))
    return gs_fail(err, GS_INVALID_ARGUMENT, "the tolerance cannot be negative");
  if (!options->tolerance) options->tolerance = options->dtype == GS_INT8 ? 0.2 : 0.05;
  if (!options->margin) options->margin = 4;
  if (!options->search_ns) options->search_ns = 45 * GS_NS_PER_S;
  return GS_OK;
}

gs_status gs_precision_study(gs_debugger *debugger, const gs_precision_options *given, gs_arena *arena,
                             gs_pb_precision_report **out_report, gs_error *err) {
  gs_precision_options options = *given;
  GS_TRY(fill_in(&options, err));
  gs_arena scratch = {0};
  gs_pb_precision_report report =
      GS_PB(precision_report, .dtype = (char *)gs_dtype_name(options.dtype), .tolerance = options.tolerance);
  gs_root_study shared = {debugger,          &options,  .version = 1, .search_ns_left = options.search_ns,
                          .arena = &scratch, .err = err};
  gs_status status = study_roots(&shared, &report);
  if (status == GS_OK && !(*out_report = gs_message_clone(&report, arena))) status = gs_out_of_memory(err);
  gs_arena_free(&scratch);
  return status;
}
