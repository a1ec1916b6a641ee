// Roots that a host loads from ONNX files.
#include "api/session.h"
#include "base/glob.h"
#include "base/path.h"
#include "exec/device.h"
#include "graph/lookup.h"
#include "onnx/onnx.h"

static gs_status apply_options(gs_graph *graph, const gs_root_options *options, gs_error *err) {
  for (const char *const *glob = options->shared; glob && *glob; glob++)
    GS_EACH (value, graph->values)
      value->shared |= gs_value_is_initializer(value) && gs_glob_match(*glob, value->name);
  for (const char *const *pair = options->updates; pair && *pair; pair += 2) {
    if (!pair[1]) return gs_fail(err, GS_INVALID_ARGUMENT, "the update of '%s' names no output", pair[0]);
    GS_TRY(gs_graph_set_update(graph, pair[0], pair[1], err));
  }
  return gs_graph_finish(graph, err);
}

static gs_status load(gs_session *session, const char *path, const gs_root_options *options,
                      gs_root **out_root, gs_error *err) {
  const char *name = options->name
                         ? options->name
                         : gs_arena_text(&session->arena, gs_path_last_part(path), gs_path_stem_length(path));
  gs_root *root = GS_ARENA_NEW(&session->arena, gs_root, 1);
  if (!name || !root || !gs_vector_reserve(&session->graphs, 1)) return gs_out_of_memory(err);
  root->session = session;
  GS_TRY(gs_onnx_load(path, name, &root->graph, err));
  gs_status status = apply_options(root->graph, options, err);
  if (status == GS_OK)
    status = (gs_status)gs_session_leave(
        session, gs_engine_add_root(gs_session_enter(session)->engine, root->graph, &root->plan, err));
  if (status != GS_OK) {
    gs_error_prefix(err, "%s", path);
    gs_graph_destroy(root->graph);
    return status;
  }
  session->graphs.items[session->graphs.count++] = root->graph;
  *out_root = root;
  return GS_OK;
}

gs_result gs_session_load(gs_session *session, const char *path, const gs_root_options *options,
                          gs_root **out_root) {
  return (gs_result)load(session, path, options ? options : &(gs_root_options){0}, out_root, gs_api_error());
}

// The index of the input that the array is named as, or `count`.
static size_t named_place(const gs_graph *graph, const gs_array *array) {
  gs_ids inputs = graph->blocks.items[0].inputs;
  gs_id id = array->operand.name ? gs_graph_find_value(graph, array->operand.name) : GS_NONE;
  size_t index = 0;
  while (index < inputs.count && inputs.items[index] != id) index++;
  return index;
}

static gs_status arrange(const gs_graph *graph, const gs_array *const *arrays, size_t count,
                         gs_tensor **inputs, gs_error *err) {
  for (size_t i = 0; i < count; i++) {
    if (!arrays[i]) return gs_fail(err, GS_INVALID_ARGUMENT, "input %zu is NULL", i);
    size_t place = named_place(graph, arrays[i]);
    if (place < count && inputs[place])
      return gs_fail(err, GS_INVALID_ARGUMENT, "two inputs are named '%s'", arrays[i]->operand.name);
    if (place < count) inputs[place] = arrays[i]->operand.tensor;
    gs_device_fetch(arrays[i]->operand.tensor);
  }
  for (size_t i = 0, next = 0; i < count; i++) {
    if (named_place(graph, arrays[i]) < count) continue;
    while (inputs[next]) next++;
    inputs[next] = arrays[i]->operand.tensor;
  }
  return GS_OK;
}

static gs_status run(const gs_session *session, const gs_root *root, gs_tensor *const *inputs,
                     gs_error *err) {
  GS_TRY(gs_engine_end_trace(session->engine));
  return gs_engine_run(root->plan, session->step, inputs, err);
}

gs_result gs_root_run(gs_root *root, const gs_array *const *arrays, size_t count) {
  gs_error *err = gs_api_error();
  size_t expected = root->graph->blocks.items[0].inputs.count;
  if (count != expected)
    return gs_fail(err, GS_INVALID_ARGUMENT, "root '%s' takes %zu inputs, not %zu", root->graph->name,
                   expected, count);
  gs_tensor **inputs = calloc(count + 1, sizeof *inputs);
  gs_result result =
      (gs_result)(inputs ? arrange(root->graph, arrays, count, inputs, err) : gs_out_of_memory(err));
  if (result == GS_DONE)
    result = gs_session_leave(root->session, run(gs_session_enter(root->session), root, inputs, err));
  free(inputs);
  return result;
}

gs_array *gs_root_output(gs_root *root, const char *name) {
  size_t index;
  if (gs_graph_find_among(root->graph, root->graph->blocks.items[0].outputs, "output", name, &index,
                          gs_api_error()) != GS_OK)
    return NULL;
  gs_tensor *const *outputs = gs_plan_outputs(root->plan);
  if (outputs) return gs_array_of((gs_operand){.name = name, .tensor = outputs[index]});
  gs_error_set(gs_api_error(), "root '%s' has not completed a run", root->graph->name);
  return NULL;
}
