// A host's own operators and backends, dressed as the runtime's.
#include <stddef.h>

#include "api/session.h"
#include "exec/device.h"

struct gs_task {
  const gs_call *call;
  gs_call *running;  // NULL while it is only being judged or built
  const gs_memory *memory;
  gs_status status;
};

const char *gs_task_op(const gs_task *task) { return task->call->node->op; }
size_t gs_task_input_count(const gs_task *task) { return task->call->input_count; }

int64_t gs_task_int(const gs_task *task, const char *attribute, int64_t otherwise) {
  return gs_attribute_int(task->call->node, attribute, otherwise);
}

float gs_task_float(const gs_task *task, const char *attribute, float otherwise) {
  return gs_attribute_float(task->call->node, attribute, otherwise);
}

bool gs_task_fail(gs_task *task, const char *message) {
  if (task->status == GS_OK) task->status = gs_fail(task->call->err, GS_INVALID_ARGUMENT, "%s", message);
  return false;
}

// A device's inputs are sent before its `run` is called, so only an output can fail here.
static void *memory_of(gs_task *task, gs_tensor *tensor, bool is_output) {
  void *buffer = tensor->data;
  if (task->memory && task->status == GS_OK)
    task->status = gs_device_buffer(task->memory, tensor, is_output, &buffer, task->call->err);
  return task->status == GS_OK ? buffer : NULL;
}

gs_view gs_task_input(gs_task *task, size_t index) {
  gs_tensor *tensor = index < task->call->input_count ? task->call->inputs[index] : NULL;
  if (!tensor) return (gs_view){0};
  gs_view view = gs_view_of(tensor);
  view.data = task->running && view.data ? memory_of(task, tensor, false) : NULL;
  return view;
}

void *gs_task_output(gs_task *task, size_t index, const char *dtype_name, size_t rank, const int64_t *dims) {
  gs_dtype dtype;
  gs_shape shape;
  if (!task->running || (index < task->call->output_count && task->call->outputs[index]))
    gs_task_fail(task, "an output is made once, and only in `run`");
  else if (gs_read_type(dtype_name, rank, dims, &dtype, &shape) != GS_OK)
    gs_task_fail(task, gs_last_error());
  else if (task->status == GS_OK)
    task->status = gs_call_output(task->running, index, dtype, &shape);
  return task->status == GS_OK ? memory_of(task, task->call->outputs[index], true) : NULL;
}

static gs_status conclude(gs_task *task, bool succeeded) {
  if (!succeeded) gs_task_fail(task, "the host's code failed");
  return task->status;
}

// ---- Operators

typedef struct host_op {
  gs_op op;
  bool (*run)(void *context, gs_task *task);
  void *context;
} host_op;

static gs_status run_op(gs_call *call) {
  const host_op *host = call->op->detail;
  gs_task task = {.call = call, .running = call};
  return conclude(&task, host->run(host->context, &task));
}

gs_result gs_session_add_operator(gs_session *session, const char *domain, const char *name,
                                  bool (*run)(void *context, gs_task *task), void *context) {
  gs_error *err = gs_api_error();
  if (!name || !run) return gs_fail(err, GS_INVALID_ARGUMENT, "an operator needs a name and a function");
  host_op *host = GS_ARENA_NEW(&session->arena, host_op, 1);
  gs_op op = {.name = gs_arena_string(&session->arena, name),
              .domain = gs_arena_string(&session->arena, domain ? domain : ""),
              .inputs = {0, GS_VARIADIC - 1},  // unlike a variadic list, any may be left out
              .dtypes = GS_ELEMENTS,
              .run = run_op,
              .detail = host};
  if (!host || !op.name || !op.domain) return gs_out_of_memory(err);
  *host = (host_op){op, run, context};
  return gs_session_leave(session, gs_engine_add_op(gs_session_enter(session)->engine, &host->op, err));
}

// ---- Backends

typedef struct adapter {
  gs_backend backend;
  gs_memory memory;
  gs_host_backend host;
} adapter;

static const gs_host_backend *host_of(const gs_backend *self) { return &((const adapter *)self)->host; }

static const gs_host_backend *owner_of(const gs_memory *memory) {
  return &((const adapter *)((const char *)memory - offsetof(adapter, memory)))->host;
}

static bool accepts(const gs_backend *self, const gs_call *call) {
  for (size_t i = 0; i < call->input_count; i++)
    if (call->inputs[i] && !gs_tensor_has_elements(call->inputs[i])) return false;
  return host_of(self)->accepts(host_of(self)->context, &(gs_task){.call = call});
}

static gs_status build(const gs_backend *self, const gs_call *call, void **out_kernel) {
  gs_task task = {.call = call};
  return conclude(&task, host_of(self)->build(host_of(self)->context, &task, out_kernel));
}

static void destroy(const gs_backend *self, void *kernel) {
  if (host_of(self)->destroy) host_of(self)->destroy(host_of(self)->context, kernel);
}

static gs_status run_kernel(const gs_backend *self, const void *kernel, const gs_tensor *packed,
                            gs_call *call) {
  (void)packed;
  gs_task task = {.call = call, .running = call, .memory = self->memory};
  for (size_t i = 0; i < call->input_count; i++) gs_task_input(&task, i);
  GS_TRY(task.status);
  return conclude(&task, host_of(self)->run(host_of(self)->context, (void *)kernel, &task));
}

static void *allocate(const gs_memory *self, size_t size) {
  return owner_of(self)->allocate(owner_of(self)->context, GS_MAX(size, 1));
}
static void free_buffer(const gs_memory *self, void *buffer) {
  owner_of(self)->free(owner_of(self)->context, buffer);
}

static void upload(const gs_memory *self, void *buffer, const void *host, size_t size) {
  owner_of(self)->upload(owner_of(self)->context, buffer, host, size);
}

static void download(const gs_memory *self, void *host, const void *buffer, size_t size) {
  owner_of(self)->download(owner_of(self)->context, host, buffer, size);
}

gs_result gs_session_add_backend(gs_session *session, const gs_host_backend *host) {
  gs_error *err = gs_api_error();
  int memory_functions = !!host->allocate + !!host->free + !!host->upload + !!host->download;
  if (!host->name || !host->accepts || !host->run || memory_functions % 4)
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "a backend needs a name, `accepts` and `run`, and all four memory functions or none");
  adapter *a = GS_ARENA_NEW(&session->arena, adapter, 1);
  const char *name = gs_arena_string(&session->arena, host->name);
  if (!a || !name) return gs_out_of_memory(err);
  *a = (adapter){.backend = {.name = name,
                             .accepts = accepts,
                             .build = host->build ? build : NULL,
                             .destroy = destroy,
                             .run = run_kernel,
                             .memory = memory_functions ? &a->memory : NULL},
                 .memory = {allocate, free_buffer, upload, download},
                 .host = *host};
  return gs_session_leave(session,
                          gs_engine_add_backend(gs_session_enter(session)->engine, &a->backend, err));
}
