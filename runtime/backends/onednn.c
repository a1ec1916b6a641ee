#include "backends/onednn.h"

#include <oneapi/dnnl/dnnl_debug.h>
#include <pthread.h>

// From OpenMP. Declared here because the linter's compiler may not have omp.h.
void omp_set_num_threads(int count);

// These last as long as the process.
static dnnl_engine_t engine;
static dnnl_primitive_attr_t own_scratchpad;
static pthread_key_t workspace_key;

static void free_workspace(void *context) {
  gs_onednn_workspace *workspace = context;
  if (workspace->stream) dnnl_stream_destroy(workspace->stream);
  free(workspace->bytes);
  free(workspace);
}

static void start(void) {
  if (pthread_key_create(&workspace_key, free_workspace) || dnnl_primitive_attr_create(&own_scratchpad))
    return;
  dnnl_primitive_attr_set_scratchpad_mode(own_scratchpad, dnnl_scratchpad_mode_user);
  dnnl_engine_create(&engine, dnnl_cpu, 0);
}

dnnl_engine_t gs_onednn_enter(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  omp_set_num_threads(1);
  pthread_once(&once, start);
  return engine;
}

gs_onednn_workspace *gs_onednn_workspace_of(size_t size_bytes) {
  if (!gs_onednn_enter()) return NULL;
  gs_onednn_workspace *workspace = pthread_getspecific(workspace_key);
  if (!workspace) {
    workspace = calloc(1, sizeof *workspace);
    if (!workspace || pthread_setspecific(workspace_key, workspace)) return free(workspace), NULL;
  }
  if (!workspace->stream && dnnl_stream_create(&workspace->stream, engine, dnnl_stream_in_order)) return NULL;
  if (!workspace->bytes || workspace->size_bytes < size_bytes) {
    free(workspace->bytes);
    workspace->size_bytes = gs_onednn_aligned(size_bytes + 1);
    workspace->bytes = aligned_alloc(64, workspace->size_bytes);
  }
  return workspace->bytes ? workspace : NULL;
}

#if DNNL_VERSION_MAJOR < 3
#define dnnl_memory_desc_create_with_strides dnnl_memory_desc_init_by_strides
#define dnnl_memory_desc_create_with_tag dnnl_memory_desc_init_by_tag
#define dnnl_memory_desc_destroy (void)
#define LAYOUT(descriptor) (&(descriptor))
#else
#define LAYOUT(descriptor) (descriptor)
#endif

gs_onednn_layout gs_onednn_add_layout(gs_onednn_layouts *layouts, const gs_shape *shape,
                                      const int64_t *strides) {
  dnnl_memory_desc_t *made = &layouts->items[layouts->count];
  int rank = (int)shape->rank;
  if (strides ? dnnl_memory_desc_create_with_strides(made, rank, shape->dims, dnnl_f32, strides)
              : dnnl_memory_desc_create_with_tag(made, rank, shape->dims, dnnl_f32, dnnl_format_tag_any))
    return NULL;
  layouts->count++;
  return LAYOUT(*made);
}

void gs_onednn_free_layouts(gs_onednn_layouts *layouts) {
  GS_EACH (layout, *layouts) dnnl_memory_desc_destroy(*layout);
}

static dnnl_status_t create_step(gs_onednn_step *step, dnnl_primitive_desc_t description) {
  dnnl_status_t status = dnnl_primitive_create(&step->primitive, description);
  dnnl_primitive_desc_destroy(description);
  GS_DNNL(status);
  return dnnl_primitive_get_primitive_desc(step->primitive, &step->description);
}

dnnl_status_t gs_onednn_convolve(gs_onednn_step *step, const gs_onednn_convolution *c) {
  dnnl_primitive_desc_t description;
#if DNNL_VERSION_MAJOR < 3
  dnnl_convolution_desc_t operation;
  GS_DNNL(dnnl_dilated_convolution_forward_desc_init(
      &operation, dnnl_forward_inference, dnnl_convolution_direct, c->source, c->weights, c->bias,
      c->destination, c->strides, c->gaps, c->before, c->after));
  GS_DNNL(dnnl_primitive_desc_create(&description, &operation, own_scratchpad, engine, NULL));
#else
  GS_DNNL(dnnl_convolution_forward_primitive_desc_create(
      &description, engine, dnnl_forward_inference, dnnl_convolution_direct, c->source, c->weights, c->bias,
      c->destination, c->strides, c->gaps, c->before, c->after, own_scratchpad));
#endif
  return create_step(step, description);
}

dnnl_status_t gs_onednn_reorder(gs_onednn_step *step, gs_onednn_layout from, gs_onednn_layout to) {
  dnnl_primitive_desc_t description;
  GS_DNNL(dnnl_reorder_primitive_desc_create(&description, from, engine, to, engine, own_scratchpad));
  return create_step(step, description);
}

static void free_step(gs_onednn_step *step) {
  if (step->primitive) dnnl_primitive_destroy(step->primitive);
}

gs_onednn_layout gs_onednn_layout_of(const gs_onednn_step *step, int argument) {
  return dnnl_primitive_desc_query_md(step->description, dnnl_query_exec_arg_md, argument);
}

size_t gs_onednn_bytes_of(const gs_onednn_step *step, int argument) {
  return step->primitive ? gs_onednn_aligned(dnnl_memory_desc_get_size(gs_onednn_layout_of(step, argument)))
                         : 0;
}

dnnl_status_t gs_onednn_execute(const gs_onednn_step *step, const gs_onednn_workspace *workspace,
                                const void *source, const void *weights, const void *bias,
                                void *destination) {
  static const int names[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST,
                              DNNL_ARG_SCRATCHPAD};
  const void *data[] = {source, weights, bias, destination,
                        gs_onednn_bytes_of(step, DNNL_ARG_SCRATCHPAD) ? workspace->bytes : NULL};
  dnnl_exec_arg_t arguments[GS_COUNT(names)];
  dnnl_status_t status = dnnl_success;
  int count = 0;
  for (size_t i = 0; i < GS_COUNT(names) && status == dnnl_success; i++) {
    if (!data[i]) continue;
    arguments[count].arg = names[i];
    status = dnnl_memory_create(&arguments[count].memory, gs_onednn_layout_of(step, names[i]), engine,
                                (void *)data[i]);
    count += status == dnnl_success;
  }
  if (status == dnnl_success)
    status = dnnl_primitive_execute(step->primitive, workspace->stream, count, arguments);
  while (count--) dnnl_memory_destroy(arguments[count].memory);
  return status;
}

static gs_status report(dnnl_status_t status, gs_error *err) {
  if (status == dnnl_success) return GS_OK;
  if (status == dnnl_out_of_memory) return gs_out_of_memory(err);
  return gs_fail(err, GS_INTERNAL, "oneDNN failed: %s", dnnl_status2str(status));
}

static const gs_onednn_family *family_of(const gs_call *call) {
  const char *name = call->op->name;
  if (gs_is_convolution(call)) return &gs_onednn_conv;
  if (call->op->domain) return NULL;
  return strcmp(name, "MatMul") == 0 || strcmp(name, "Gemm") == 0 ? &gs_onednn_matmul : NULL;
}

// False for what is malformed too, so that the portable kernel says why.
static bool plan(const gs_call *call, gs_onednn_kernel *kernel) {
  gs_error unheard;
  gs_call probe = *call;
  probe.err = &unheard;
  probe.failure = GS_OK;
  kernel->family = family_of(call);
  return kernel->family->plan(&probe, kernel);
}

static bool accepts(const gs_backend *self, const gs_call *call) {
  (void)self;
  gs_onednn_kernel kernel;
  return family_of(call) && gs_has_float_factors(call) && plan(call, &kernel);
}

static void destroy(const gs_backend *self, void *context) {
  (void)self;
  gs_onednn_kernel *kernel = context;
  for (size_t i = 0; i < GS_COUNT(kernel->variants); i++) {
    free_step(&kernel->variants[i].enter);
    free_step(&kernel->variants[i].compute);
    free_step(&kernel->variants[i].leave);
  }
  free_step(&kernel->pack);
  free(kernel);
}

static gs_status build(const gs_backend *self, const gs_call *call, void **out_kernel) {
  gs_onednn_kernel *kernel = calloc(1, sizeof *kernel);
  if (!kernel) return gs_out_of_memory(call->err);
  dnnl_status_t status = !gs_onednn_enter()      ? dnnl_runtime_error
                         : !plan(call, kernel)   ? dnnl_invalid_arguments
                         : kernel->family->build ? kernel->family->build(kernel)
                                                 : dnnl_success;
  if (status == dnnl_success)
    *out_kernel = kernel;
  else
    destroy(self, kernel);
  return report(status, call->err);
}

static gs_status pack(const gs_backend *self, const void *context, const gs_call *call,
                      gs_tensor **out_packed) {
  (void)self;
  const gs_onednn_kernel *kernel = context;
  *out_packed = NULL;
  if (!kernel->pack.primitive) return GS_OK;
  size_t each = gs_onednn_bytes_of(&kernel->pack, DNNL_ARG_DST) / sizeof(float);
  const gs_onednn_workspace *workspace =
      gs_onednn_workspace_of(gs_onednn_bytes_of(&kernel->pack, DNNL_ARG_SCRATCHPAD));
  if (!workspace) return gs_out_of_memory(call->err);
  gs_tensor *packed;
  GS_TRY(gs_tensor_create(NULL, GS_FLOAT32, GS_SHAPE((int64_t)kernel->slices, (int64_t)each), &packed,
                          call->err));
  dnnl_status_t status = dnnl_success;
  for (size_t slice = 0; slice < kernel->slices && status == dnnl_success; slice++)
    status = gs_onednn_execute(&kernel->pack, workspace, gs_at(call->inputs[1], slice * kernel->slice_stride),
                               NULL, NULL, gs_at(packed, slice * each));
  gs_put_weights_aside(call->inputs[1]);
  if (status == dnnl_success)
    *out_packed = packed;
  else
    gs_tensor_release(packed);
  return report(status, call->err);
}

typedef struct running {
  const gs_onednn_kernel *kernel;
  const gs_tensor *packed;
  const gs_call *call;
  _Atomic dnnl_status_t status;
} running;

static void run_tile(void *context, size_t tile) {
  running *job = context;
  dnnl_status_t status = job->kernel->family->run_tile(job->kernel, job->packed, job->call, tile);
  if (status != dnnl_success) job->status = status;
}

static gs_status run(const gs_backend *self, const void *context, const gs_tensor *packed, gs_call *call) {
  const gs_onednn_kernel *kernel = context;
  GS_TRY(gs_call_output(call, 0, GS_FLOAT32, &kernel->shape));
  gs_tensor *packed_now = NULL;
  if (!packed) GS_TRY(pack(self, kernel, call, &packed_now));
  running job = {kernel, packed ? packed : packed_now, call, dnnl_success};
  gs_pool_for(call->pool, kernel->tiles, run_tile, &job);
  gs_tensor_release(packed_now);
  GS_TRY(report(job.status, call->err));
  return kernel->family->finish(call);
}

const gs_backend gs_backend_onednn = {"onednn", accepts, build, destroy, pack, run, NULL};
