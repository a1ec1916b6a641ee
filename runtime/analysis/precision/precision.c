// Chooses a list on some samples, checks it on the others, and writes the model.
#include "analysis/precision/precision.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/precision/state.h"
#include "analysis/precision/upgrade.h"
#include "base/clock.h"
#include "base/path.h"
#include "onnx/onnx.h"
#include "onnx/write.h"
#include "rpc/event_message.h"
#include "rpc/payload.h"

enum { CHECKS = 4 };  // that a list may fail, and grow from, before it is given up

// ---- Sweeps

typedef enum which { CHOSEN_FROM, HELD_OUT, OF_THE_PROGRAM, ALL } which;

static bool is_among(const gs_study_sample *sample, which wanted) {
  return wanted == ALL ||
         (wanted == OF_THE_PROGRAM ? !sample->is_rotated : sample->is_held_out == (wanted == HELD_OUT));
}

static int64_t count_samples(const gs_root_study *s, which wanted) {
  int64_t count = 0;
  GS_EACH (sample, s->samples) count += is_among(*sample, wanted);
  return count;
}

// Measures the samples that have not been since the list last changed. There is at least one. Of those that
// are worst, it gives the earliest.
static gs_status sweep_with(gs_root_study *s, const gs_graph *graph, which wanted,
                            gs_study_sample **out_worst) {
  *out_worst = NULL;
  s->done = 0;
  s->total = count_samples(s, wanted);
  GS_EACH (each, s->samples) {
    gs_study_sample *sample = *each;
    if (!is_among(sample, wanted)) continue;
    s->done++;
    if (sample->version != s->version)
      GS_TRY(gs_try_graph(s, graph, sample, &sample->error, &sample->similarity));
    sample->version = s->version;
    if (!*out_worst || sample->error >= (*out_worst)->error) *out_worst = sample;
  }
  return *out_worst ? GS_OK : gs_fail(s->err, GS_INTERNAL, "there is no sample to try");
}

static gs_status sweep(gs_root_study *s, which wanted, gs_study_sample **out_worst) {
  gs_graph *graph;
  GS_TRY(gs_convert_unkept(s, &graph));
  s->activity = wanted == HELD_OUT ? "checking on held-out inputs" : "trying runs";
  gs_status status = sweep_with(s, graph, wanted, out_worst);
  gs_graph_destroy(graph);
  return status;
}

// ---- The list

static gs_status choose_list(gs_root_study *s) {
  GS_TRY(gs_keep_risky_nodes(s));
  for (uint64_t version = 0; version != s->version;) {
    gs_study_sample *worst;
    version = s->version;
    GS_TRY(sweep(s, CHOSEN_FROM, &worst));
    if (worst->error > gs_aim_of(s)) GS_TRY(gs_search(s, worst));
  }
  return GS_OK;
}

// With no other inputs at hand, nothing is held out.
static gs_status check_list(gs_root_study *s) {
  gs_pb_root_precision *result = s->result;
  if (!count_samples(s, HELD_OUT)) GS_TRY(gs_add_rotated_samples(s));
  result->held_out_error = 0;
  if (!(result->held_out = count_samples(s, HELD_OUT))) return GS_OK;
  gs_study_sample *worst;
  GS_TRY(sweep(s, HELD_OUT, &worst));
  result->held_out_error = worst->error;
  result->held_out_are_rotated = worst->is_rotated;
  return GS_OK;
}

static gs_status find_list(gs_root_study *s) {
  gs_pb_root_precision *result = s->result;
  for (int check = 1;; check++) {
    GS_TRY(choose_list(s));
    GS_TRY(check_list(s));
    if (result->held_out_error <= s->options->tolerance || check == CHECKS) break;
    GS_EACH (sample, s->samples) (*sample)->is_held_out = false;
    gs_adopt_held_out_ranges(s);
  }
  if (!result->held_out && s->graph->blocks.items[0].inputs.count)
    gs_unchecked_addf(
        s->unchecked,
        "the list was chosen from every input that there is; give more steps, with inputs that differ",
        "other inputs of root '%s'", s->graph->name);
  // The margin is to hold of every run. Scales stay as they were checked.
  if (s->options->dtype == GS_INT8 || result->held_out_are_rotated) return GS_OK;
  gs_adopt_held_out_ranges(s);
  return gs_keep_risky_nodes(s);
}

// ---- The file

static void note_outcome(gs_root_study *s, const gs_study_sample *worst) {
  gs_similarity similarity = GS_IDENTICAL;
  GS_EACH (sample, s->samples) similarity = gs_less_similar(similarity, (*sample)->similarity);
  s->result->error_with_kept = worst->error;
  if (isinf(worst->error)) s->result->failure = gs_arena_string(s->arena, s->failure.message);
  s->result->similarity = gs_similarity_encode(similarity, s->arena);
}

static gs_status write_and_run(gs_root_study *s, const char *path) {
  gs_graph *graph;
  GS_TRY(gs_convert_unkept(s, &graph));
  gs_status status = gs_onnx_save(graph, s->graph->files.items->path, path, s->err);
  gs_graph_destroy(graph);
  GS_TRY(status);
  GS_TRY(gs_onnx_load(path, s->graph->name, &graph, s->err));
  gs_study_sample *worst;
  s->version++;
  s->activity = "running the file";
  status = sweep_with(s, graph, ALL, &worst);
  if (status == GS_OK) note_outcome(s, worst);
  GS_EACH (file, graph->files) s->result->file_bytes += file->size;
  gs_graph_destroy(graph);
  return status;
}

static gs_status cannot_write(const gs_root_study *s, const char *path) {
  return gs_fail(s->err, GS_FAILED_PRECONDITION, "cannot write %s: %s", path, strerror(errno));
}

// It is written and run in a folder of its own, so that nothing appears, or is replaced, unless it has
// passed.
static gs_status deliver(gs_root_study *s, const char *path) {
  const char *name = gs_path_last_part(path);
  char *folder = gs_arena_format(s->arena, "%.*s.graphstep-XXXXXX", (int)(name - path), path);
  if (!folder) return gs_out_of_memory(s->err);
  if (!mkdtemp(folder)) return cannot_write(s, path);
  const char *drafts[] = {gs_arena_format(s->arena, "%s/%s" GS_ONNX_DATA_ENDING, folder, name),
                          gs_arena_format(s->arena, "%s/%s", folder, name)},
             *finals[] = {gs_arena_format(s->arena, "%s" GS_ONNX_DATA_ENDING, path), path};
  gs_status status = s->arena->failed ? gs_out_of_memory(s->err) : write_and_run(s, drafts[1]);
  bool has_passed = s->result->error_with_kept <= s->options->tolerance;
  for (size_t i = 0; i < GS_COUNT(drafts) && drafts[i]; i++) {
    if (status == GS_OK && has_passed && rename(drafts[i], finals[i]) && errno != ENOENT)
      status = cannot_write(s, finals[i]);
    unlink(drafts[i]);
  }
  rmdir(folder);
  if (has_passed) s->result->file = gs_arena_string(s->arena, path);
  return status;
}

// With several roots, "half.onnx" becomes "half.ROOT.onnx".
static gs_status choose_path(const gs_root_study *s, const char **out_path) {
  size_t count;
  const gs_graph *const *roots = gs_debugger_roots(s->debugger, &count);
  const char *path = s->options->output, *ending = gs_path_last_part(path) + gs_path_stem_length(path);
  char *own = gs_arena_alloc(s->arena, strlen(path) + strlen(s->graph->name) + 2, 1);
  if (!own) return gs_out_of_memory(s->err);
  int start = (int)(ending - path);
  sprintf(own, "%.*s%s%s%s", start, path, count > 1 ? "." : "", count > 1 ? s->graph->name : "", ending);
  for (char *slash; (slash = strchr(own + start, '/'));) *slash = '_';
  *out_path = own;
  struct stat target, source;
  if (stat(own, &target)) return GS_OK;
  if (!S_ISREG(target.st_mode))
    return gs_fail(s->err, GS_FAILED_PRECONDITION, "cannot write %s: it is not a plain file", own);
  for (size_t i = 0; i < count; i++)
    GS_EACH (file, roots[i]->files)
      if (!stat(file->path, &source) && source.st_dev == target.st_dev && source.st_ino == target.st_ino)
        return gs_fail(s->err, GS_FAILED_PRECONDITION,
                       "cannot write %s: it is the model that is being converted", own);
  return GS_OK;
}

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
  if (s->options->output) GS_TRY(choose_path(s, &path));
  if (is_int8) GS_TRY(gs_check_upgradable(s->graph, s->err));
  GS_EACH (id, s->graph->blocks.items[0].outputs) s->values[*id].is_output = true;
  GS_TRY(gs_collect_samples(s));
  GS_EACH (node, s->graph->nodes)
    s->nodes[node->id].is_candidate =
        s->nodes[node->id].largest_at.root && (is_int8 ? gs_can_quantise(s, node) : gs_can_narrow(s, node));

  gs_study_sample *worst;
  GS_TRY(sweep(s, OF_THE_PROGRAM, &worst));
  s->result->error = worst->error;
  s->result->worst_step = worst->step;
  GS_TRY(find_list(s));
  GS_TRY(sweep(s, ALL, &worst));
  note_outcome(s, worst);
  if (path && worst->error <= s->options->tolerance) GS_TRY(deliver(s, path));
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
