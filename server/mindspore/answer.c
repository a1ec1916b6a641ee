// Answers a client's query from a source.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "debug/match.h"
#include "mindspore/cause.h"
#include "rpc/cause_message.h"
#include "rpc/event_message.h"

typedef struct subject {
  const gs_ms_run *run;
  gs_id value;
  gs_ms_depth depth;
} subject;

// MindSpore's users write "Log-op0" or "Log-op0:0" for "Default/net/Log-op0". NULL unless just one fits.
static const char *complete_name(const gs_ms_roots *roots, const char *root_name, const char *name) {
  const char *found = NULL;
  size_t length = strlen(name), bare = length - (gs_ends_with(name, ":0") ? 2 : 0);
  GS_EACH (root, *roots) {
    if (*root_name && strcmp(root_name, (*root)->graph->name) != 0) continue;
    GS_EACH (value, (*root)->graph->values) {
      size_t whole = strlen(value->name), wanted = gs_ends_with(value->name, ":0") ? length : bare;
      if (whole < wanted || memcmp(value->name + whole - wanted, name, wanted) != 0 ||
          (whole > wanted && value->name[whole - wanted - 1] != '/'))
        continue;
      if (found && strcmp(found, value->name) != 0) return NULL;
      found = value->name;
    }
  }
  return found;
}

static gs_status find_value(const gs_ms_source *source, const gs_pb_tensor_ref *ref,
                            const gs_ms_root **out_root, gs_id *out_value, bool *out_root_is_named,
                            gs_error *err) {
  const gs_ms_roots *roots = source->roots;
  const gs_graph **graphs = calloc(roots->count + 1, sizeof *graphs);
  if (!graphs) return gs_out_of_memory(err);
  const char *root_name = ref->root, *name = ref->name;
  for (size_t i = 0; i < roots->count; i++) {
    graphs[i] = roots->items[i]->graph;
    size_t length = strlen(graphs[i]->name);
    if (!*root_name && !strncmp(name, graphs[i]->name, length) && name[length] == ':')
      root_name = graphs[i]->name, name += length + 1;
  }
  size_t at;
  gs_status status = gs_find_tensor(graphs, roots->count, root_name, name, &at, out_value, err);
  if (status == GS_NOT_FOUND && (name = complete_name(roots, root_name, name)))
    status = gs_find_tensor(graphs, roots->count, root_name, name, &at, out_value, err);
  free(graphs);
  if (status == GS_OK) *out_root = roots->items[at];
  *out_root_is_named = *root_name;
  return status;
}

static gs_status find_subject(const gs_ms_source *source, const gs_pb_tensor_ref *ref, subject *out,
                              gs_error *err) {
  if (!ref) return gs_fail(err, GS_INVALID_ARGUMENT, "the request names no tensor");
  gs_moment at;
  GS_TRY(gs_moment_decode(ref->at, &at, err));
  const gs_ms_root *root;
  bool root_is_named;
  GS_TRY(find_value(source, ref, &root, &out->value, &root_is_named, err));
  // A weight is one variable, which the latest run to use it saw last.
  const gs_value *value = &root->graph->values.items[out->value];
  const gs_ms_run *latest;
  if (value->shared && !root_is_named &&
      source->find_run(source->context, NULL, at.step, &latest, err) == GS_OK) {
    gs_id same = gs_graph_find_value(latest->root->graph, value->name);
    if (same != GS_NONE) root = latest->root, out->value = same;
  }
  gs_id updater = gs_ms_updater(root->graph, out->value);
  GS_TRY(source->find_run(source->context, root, at.step, &out->run, err));
  bool is_updated = updater == GS_NONE || !at.event || at.event / 2 > updater;
  if (is_updated && updater != GS_NONE && !out->run->is_over)
    GS_TRY(source->is_updated(source->context, out->run, out->value, &is_updated, err));
  out->depth = is_updated ? GS_MS_ELEMENTS : GS_MS_ELEMENTS | GS_MS_AS_USED;
  return GS_OK;
}

// The whole tensor's statistics are all that can be told.
static gs_status respond_without_elements(const gs_ms_source *source, const gs_pb_query *query,
                                          const gs_observation *seen, gs_ms_sight *sight, gs_responses *out,
                                          gs_error *err) {
  const gs_pb_tensor_ref *ref = gs_query_tensor(query);
  if (query->request_case != GS_QUERY(TENSOR) || !query->tensor->info_only || *ref->slice || ref->version)
    return gs_fail(err, GS_FAILED_PRECONDITION, "there is only a summary of %s (see 'print --summary'): %s",
                   seen->value->name, source->lack);
  gs_pb_summary summary = gs_summary_encode(sight->summary);
  gs_shape *shape = &sight->shape;
  gs_pb_tensor_info info =
      GS_PB(tensor_info, .name = (char *)seen->value->name, .root = (char *)seen->root->name,
            .kind = (char *)gs_kind_names[seen->value->kind], .dtype = (char *)gs_dtype_name(sight->dtype),
            .n_shape = shape->rank, .shape = shape->dims, .n_whole_shape = shape->rank,
            .whole_shape = shape->dims, .summary = &summary, .step = seen->step, .run = seen->run);
  return gs_respond(out, &GS_PB(tensor_chunk, .info = &info), err);
}

static gs_status look(const gs_ms_source *source, const gs_pb_query *query, gs_responses *out,
                      gs_error *err) {
  subject s;
  gs_ms_sight sight;
  const gs_pb_tensor_ref *ref = gs_query_tensor(query);
  GS_TRY(find_subject(source, ref, &s, err));
  GS_TRY(source->look(source->context, s.run, s.value, s.depth, &sight, err));
  const gs_graph *graph = s.run->root->graph;
  gs_observation seen = {graph, &graph->values.items[s.value], sight.tensor, .step = s.run->step,
                         .run = s.run->run};
  if (!sight.tensor) return respond_without_elements(source, query, &seen, &sight, out, err);
  if (seen.value->update != GS_NONE && s.depth == GS_MS_ELEMENTS &&
      (ref->version || query->request_case == GS_QUERY(TENSOR)))
    seen.previous = gs_ms_try_read_tensor(source, s.run, s.value, GS_MS_AS_USED | GS_MS_ELEMENTS).tensor;
  gs_status status = gs_respond_about_tensor(query, &seen, NULL, out, err);
  gs_tensor_release(seen.tensor);
  gs_tensor_release(seen.previous);
  return status;
}

static gs_status survey(const gs_ms_source *source, const gs_pb_root_request *request, gs_responses *out,
                        gs_error *err) {
  gs_moment at;
  GS_TRY(gs_moment_decode(request->at, &at, err));
  const char *name = request->root;
  const gs_ms_root *root = NULL;
  GS_EACH (each, *source->roots) {
    if (*name ? !strcmp((*each)->graph->name, name) : source->roots->count == 1) root = *each;
  }
  if (!root) return gs_fail(err, GS_NOT_FOUND, "no root is named '%s'", name);
  gs_profile result = {root->graph, .values = calloc(root->graph->values.count + 1, sizeof *result.values),
                       .nodes = calloc(root->graph->nodes.count + 1, sizeof *result.nodes)};
  gs_status status = result.values && result.nodes ? GS_OK : gs_out_of_memory(err);
  const gs_ms_run *run;
  if (status == GS_OK && source->find_run(source->context, root, at.step, &run, err) == GS_OK) {
    result.step = run->step, result.run = run->run;
    source->survey(source->context, run, result.values);
  }
  if (status == GS_OK) status = gs_respond_with_profile(&result, out, err);
  free(result.values);
  free(result.nodes);
  return status;
}

static gs_status why(const gs_ms_source *source, const gs_pb_why_request *request, gs_responses *out,
                     gs_error *err) {
  subject s;
  GS_TRY(find_subject(source, request->tensor, &s, err));
  gs_cause *cause;
  GS_TRY(gs_ms_find_cause(source, (gs_ms_place){s.run, s.value, s.depth}, &cause, err));
  if (request->element_case || request->n_index)
    cause->background = "The whole tensor was followed: one element would need the run to be repeated.";
  gs_arena arena = {0};
  gs_pb_cause *message = gs_cause_encode(cause, &arena);
  gs_status status = message ? gs_respond(out, message, err) : gs_out_of_memory(err);
  gs_arena_free(&arena);
  gs_cause_destroy(cause);
  return status;
}

gs_status gs_ms_answer(const gs_ms_source *source, const gs_pb_query *query, gs_responses *responses,
                       gs_error *err) {
  if (gs_query_is_about_tensor(query)) return look(source, query, responses, err);
  if (query->request_case == GS_QUERY(SURVEY)) return survey(source, query->survey, responses, err);
  if (query->request_case == GS_QUERY(WHY)) return why(source, query->why, responses, err);
  return gs_fail(err, GS_FAILED_PRECONDITION, "that needs runs to be repeated, which MindSpore's cannot be");
}
