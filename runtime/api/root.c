// Roots that a host loads from ONNX files.
#include "api/session.h"
#include "base/glob.h"
#include "base/path.h"
#include "exec/device.h"
#include "exec/fit.h"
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

// The index of the input that the array is named as, or the number of inputs.
static size_t named_place(const gs_graph *graph, const gs_array *array) {
  gs_ids inputs = graph->blocks.items[0].inputs;
  gs_id id = array->operand.name ? gs_graph_find_value(graph, array->operand.name) : GS_NONE;
  size_t index = 0;
  while (index < inputs.count && inputs.items[index] != id) index++;
  return index;
}

// The arrays of one run, in the root's terms. The tensors are borrowed.
typedef struct feeding {
  gs_tensor **inputs;  // one for each of the graph's
  GS_VECTOR(struct override {
    gs_id initializer;
    gs_tensor *tensor;
  })
  overrides;
} feeding;

static gs_id named_default(const gs_graph *graph, const gs_array *array) {
  return array->operand.name ? gs_graph_find_default(graph, array->operand.name) : GS_NONE;
}

static gs_status refuse_twice(const gs_array *array, gs_error *err) {
  return gs_fail(err, GS_INVALID_ARGUMENT, "two inputs are named '%s'", array->operand.name);
}

static gs_status add_override(const gs_graph *graph, const gs_array *array, feeding *f, gs_error *err) {
  struct override added = {named_default(graph, array), array->operand.tensor};
  const gs_value *value = &graph->values.items[added.initializer];
  GS_EACH (other, f->overrides)
    if (other->initializer == added.initializer) return refuse_twice(array, err);
  GS_TRY(gs_value_check_overridable(value, err));
  GS_TRY(gs_input_check(&(gs_value){value->name, .type = *value->input_type}, added.tensor->dtype,
                        &added.tensor->shape, err));
  return gs_vector_push(&f->overrides, added) ? GS_OK : gs_out_of_memory(err);
}

static gs_status arrange(const gs_graph *graph, const gs_array *const *arrays, size_t count, feeding *f,
                         gs_error *err) {
  size_t expected = graph->blocks.items[0].inputs.count;
  for (size_t i = 0; i < count; i++) {
    if (!arrays[i]) return gs_fail(err, GS_INVALID_ARGUMENT, "input %zu is NULL", i);
    size_t place = named_place(graph, arrays[i]);
    if (place < expected && f->inputs[place]) return refuse_twice(arrays[i], err);
    if (place < expected) f->inputs[place] = arrays[i]->operand.tensor;
    if (named_default(graph, arrays[i]) != GS_NONE) GS_TRY(add_override(graph, arrays[i], f, err));
    gs_device_fetch(arrays[i]->operand.tensor);
  }
  if (count - f->overrides.count != expected)
    return gs_fail(err, GS_INVALID_ARGUMENT, "root '%s' takes %zu inputs, not %zu", graph->name, expected,
                   count - f->overrides.count);
  for (size_t i = 0, next = 0; i < count; i++) {
    if (named_place(graph, arrays[i]) < expected || named_default(graph, arrays[i]) != GS_NONE) continue;
    while (f->inputs[next]) next++;
    f->inputs[next] = arrays[i]->operand.tensor;
  }
  return GS_OK;
}

static gs_status run(const gs_session *session, const gs_root *root, feeding *f, gs_error *err) {
  GS_TRY(gs_engine_end_trace(session->engine));
  GS_EACH (each, f->overrides)
    each->tensor = gs_plan_exchange(root->plan, each->initializer, gs_tensor_retain(each->tensor));
  gs_status status = gs_engine_run(root->plan, session->step, f->inputs, err);
  GS_EACH (each, f->overrides)
    gs_tensor_release(gs_plan_exchange(root->plan, each->initializer, each->tensor));
  return status;
}

gs_result gs_root_run(gs_root *root, const gs_array *const *arrays, size_t count) {
  gs_error *err = gs_api_error();
  feeding f = {.inputs = calloc(root->graph->blocks.items[0].inputs.count + 1, sizeof *f.inputs)};
  gs_result result =
      (gs_result)(f.inputs ? arrange(root->graph, arrays, count, &f, err) : gs_out_of_memory(err));
  if (result == GS_DONE)
    result = gs_session_leave(root->session, run(gs_session_enter(root->session), root, &f, err));
  free(f.inputs);
  gs_vector_free(&f.overrides);
  return result;
}

gs_array *gs_root_output(gs_root *root, const char *name) {
  size_t index;
  if (gs_graph_find_among(root->graph, root->graph->blocks.items[0].outputs, "output", name, &index,
                          gs_api_error()) != GS_OK)
    return NULL;
  gs_tensor *const *outputs = gs_plan_outputs(root->plan);
  if (outputs) return gs_array_of((gs_traced_tensor){.name = name, .tensor = outputs[index]});
  gs_error_set(gs_api_error(), "root '%s' has not completed a run", root->graph->name);
  return NULL;
}
