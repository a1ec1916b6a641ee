// Nodes one by one: eager calls, and those of a host's own executor.
#include "api/session.h"
#include "base/text.h"

// An operation in the runtime's terms, for the length of one call.
typedef struct translation {
  gs_traced traced;
  gs_traced_tensor *inputs, *results;
  gs_source_line line;
  gs_arena arena;
} translation;

static gs_status translate_setting(const gs_setting *setting, gs_attribute *out) {
  if (!setting->name || !!setting->ints + !!setting->floats + !!setting->text != 1)
    return gs_fail(gs_api_error(), GS_INVALID_ARGUMENT,
                   "an attribute needs a name, and exactly one of ints, floats and text");
  *out = (gs_attribute){setting->name, GS_ATTRIBUTE_INTS, setting->count > 0, GS_MAX(setting->count, 1),
                        .ints = setting->ints};
  if (setting->floats) out->type = GS_ATTRIBUTE_FLOATS, out->floats = setting->floats;
  if (setting->text)
    *out = (gs_attribute){setting->name, GS_ATTRIBUTE_STRINGS, false, 1, .strings = &setting->text};
  return GS_OK;
}

// Leaves the inputs to be filled in.
static gs_status translate(gs_session *session, const gs_operation *o, size_t input_count, translation *t) {
  gs_error *err = gs_api_error();
  if (!o->op) return gs_fail(err, GS_INVALID_ARGUMENT, "the operation names no operator");
  size_t output_count = GS_MAX(o->output_count, 1);
  gs_attribute *attributes = GS_ARENA_NEW(&t->arena, gs_attribute, o->attribute_count);
  gs_traced_tensor *outputs = GS_ARENA_NEW(&t->arena, gs_traced_tensor, output_count);
  t->inputs = GS_ARENA_NEW(&t->arena, gs_traced_tensor, input_count);
  t->results = GS_ARENA_NEW(&t->arena, gs_traced_tensor, output_count);
  if (t->arena.failed) return gs_out_of_memory(err);
  for (size_t i = 0; i < o->attribute_count; i++)
    GS_TRY(translate_setting(&o->attributes[i], &attributes[i]));
  for (size_t i = 0; o->output_names && i < output_count; i++) {
    const char *name = outputs[i].name = o->output_names[i];
    outputs[i].kind = name && gs_ends_with(name, ".grad") ? GS_GRADIENT : GS_ACTIVATION;
  }
  t->line = (gs_source_line){o->file, "", "", o->line};
  const char *domain = o->domain ? o->domain : "";
  gs_node node = {.name = o->name,
                  .op = o->op,
                  .domain = domain,
                  .opset = o->opset  ? o->opset
                           : *domain ? 1
                                     : GS_NEWEST_OPSET,
                  .attributes = {attributes, o->attribute_count},
                  .source = {&t->line, o->file != NULL}};
  t->traced = (gs_traced){node, t->inputs, outputs, input_count, output_count};
  return gs_engine_trace(session->engine, o->root ? o->root : "eager", &session->trace, err);
}

static gs_status hand_over(const gs_traced_tensor *results, size_t count, gs_array **out_arrays) {
  bool complete = true;
  for (size_t i = 0; i < count; i++) {
    complete &= (out_arrays[i] = gs_array_of(results[i])) != NULL;
    gs_tensor_release(results[i].tensor);
  }
  for (size_t i = 0; !complete && i < count; i++) {
    gs_array_free(out_arrays[i]);
    out_arrays[i] = NULL;
  }
  return complete ? GS_OK : GS_RESOURCE_EXHAUSTED;
}

static gs_status call(gs_session *session, const gs_operation *operation, const gs_array *const *inputs,
                      size_t input_count, translation *t, gs_array **out_outputs) {
  GS_TRY(translate(session, operation, input_count, t));
  for (size_t i = 0; i < input_count; i++)
    if (inputs[i]) t->inputs[i] = inputs[i]->operand;
  GS_TRY(gs_trace_call(session->trace, session->step, &t->traced, t->results, gs_api_error()));
  return hand_over(t->results, t->traced.output_count, out_outputs);
}

gs_result gs_session_call(gs_session *session, const gs_operation *operation, const gs_array *const *inputs,
                          size_t input_count, gs_array **out_outputs) {
  translation t = {0};
  for (size_t i = 0; i < GS_MAX(operation->output_count, 1); i++) out_outputs[i] = NULL;
  gs_status status = call(gs_session_enter(session), operation, inputs, input_count, &t, out_outputs);
  gs_arena_free(&t.arena);
  return gs_session_leave(session, status);
}

static gs_status update(const gs_session *session, gs_array **parameter, const gs_array *value) {
  if (!session->trace)
    return gs_fail(gs_api_error(), GS_FAILED_PRECONDITION, "no operator has been called yet");
  gs_traced_tensor old = (*parameter)->operand;
  gs_array *fresh =
      gs_array_of((gs_traced_tensor){old.name, old.kind, value->operand.tensor, .tag = value->operand.tag});
  gs_status status =
      fresh ? gs_trace_update(session->trace, &old, &value->operand, gs_api_error()) : GS_RESOURCE_EXHAUSTED;
  gs_array_free(status == GS_OK ? *parameter : fresh);
  if (status == GS_OK) *parameter = fresh;
  return status;
}

gs_result gs_session_update(gs_session *session, gs_array **parameter, const gs_array *value) {
  return gs_session_leave(session, update(gs_session_enter(session), parameter, value));
}

static gs_status lend(gs_view view, gs_traced_tensor *operand) {
  operand->is_lent = true;
  return view.dtype ? gs_tensor_of(view, true, &operand->tensor) : GS_OK;
}

static void release_all(const gs_traced_tensor *operands, size_t count) {
  for (size_t i = 0; operands && i < count; i++) gs_tensor_release(operands[i].tensor);
}

static gs_status before(gs_session *session, const gs_operation *operation, const gs_tensor_report *inputs,
                        size_t input_count, translation *t) {
  GS_TRY(translate(session, operation, input_count, t));
  for (size_t i = 0; i < input_count; i++) {
    t->inputs[i].name = inputs[i].name;
    GS_TRY(gs_read_kind(inputs[i].kind, &t->inputs[i].kind));
    GS_TRY(lend(inputs[i].view, &t->inputs[i]));
  }
  return gs_trace_before(session->trace, session->step, &t->traced, gs_api_error());
}

gs_result gs_session_before(gs_session *session, const gs_operation *operation,
                            const gs_tensor_report *inputs, size_t input_count) {
  translation t = {0};
  gs_status status = before(gs_session_enter(session), operation, inputs, input_count, &t);
  release_all(t.inputs, input_count);
  gs_arena_free(&t.arena);
  return gs_session_leave(session, status);
}

static gs_status after(const gs_session *session, const gs_view *views, size_t count,
                       gs_traced_tensor *outputs) {
  if (!outputs) return gs_out_of_memory(gs_api_error());
  if (!session->trace) return gs_fail(gs_api_error(), GS_FAILED_PRECONDITION, "no node has begun");
  for (size_t i = 0; i < count; i++) GS_TRY(lend(views[i], &outputs[i]));
  return gs_trace_after(session->trace, outputs, count, gs_api_error());
}

gs_result gs_session_after(gs_session *session, const gs_view *views, size_t count) {
  gs_traced_tensor *outputs = calloc(GS_MAX(count, 1), sizeof *outputs);
  gs_status status = after(gs_session_enter(session), views, count, outputs);
  if (status != GS_OK && session->trace) gs_trace_leave_node(session->trace);  // its inputs were only lent
  release_all(outputs, count);
  free(outputs);
  return gs_session_leave(session, status);
}
