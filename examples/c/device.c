// Adds an operator, and a backend with memory of its own. The "device" keeps its floats negated, so that
// anything which read them without a copy would be wrong.
//
//   build/examples/c/device [HOST:PORT]
#include <string.h>

#include "example.h"

static size_t count_of(gs_view view) {
  size_t count = 1;
  for (size_t axis = 0; axis < view.rank; axis++) count *= (size_t)view.shape[axis];
  return count;
}

static bool run_scale(void *context, gs_task *task) {
  (void)context;
  gs_view x = gs_task_input(task, 0);
  if (!x.dtype || strcmp(x.dtype, "float32") != 0) return gs_task_fail(task, "it takes float32");
  float *y = gs_task_output(task, 0, x.dtype, x.rank, x.shape), factor = gs_task_float(task, "factor", 1);
  for (size_t i = 0; y && i < count_of(x); i++) y[i] = factor * ((const float *)x.data)[i];
  return y;
}

static void *allocate(void *context, size_t size) { return (void)context, malloc(size); }
static void release(void *context, void *buffer) { (void)context, free(buffer); }

static void transfer(void *copies, void *to, const void *from, size_t size) {
  ++*(int *)copies;
  for (size_t i = 0; i < size / sizeof(float); i++) ((float *)to)[i] = -((const float *)from)[i];
}

static bool accepts(void *context, gs_task *task) {
  (void)context;
  return !strcmp(gs_task_op(task), "Relu") && !strcmp(gs_task_input(task, 0).dtype, "float32");
}

static bool run_relu(void *context, void *kernel, gs_task *task) {
  (void)context, (void)kernel;
  gs_view x = gs_task_input(task, 0);
  const float *negated = x.data;
  float *y = gs_task_output(task, 0, x.dtype, x.rank, x.shape);
  for (size_t i = 0; y && i < count_of(x); i++) y[i] = negated[i] > 0 ? -0.0f : negated[i];
  return y;
}

int main(int argc, char **argv) {
  gs_session *session = open_session(argc > 1 ? argv[1] : NULL);
  int copies = 0;
  check(gs_session_add_operator(session, "example", "Scale", run_scale, NULL));
  check(gs_session_add_backend(
      session, &(gs_host_backend){"mirror", &copies, accepts, run_relu, .allocate = allocate, .free = release,
                                  .upload = transfer, .download = transfer}));
  gs_setting factor = {"factor", .floats = &(float){10}};
  const gs_operation operations[] = {
      {"Relu", "first", GS_HERE},
      {"Relu", "second", GS_HERE},
      {"Scale", "scale", .domain = "example", .attributes = &factor, .attribute_count = 1, GS_HERE},
  };
  gs_array *x = gs_array_create("x", NULL, (gs_view){"float32", 1, (int64_t[]){3}, (float[]){-1, 2, 3}});
  for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
    gs_array *y;
    check(gs_session_call(session, &operations[i], (const gs_array *[]){x}, 1, &y));
    gs_array_free(x);
    x = y;
  }
  const float *result = gs_array_view(x).data;
  printf("%g %g %g, with %d copies\n", result[0], result[1], result[2], copies);
  gs_array_free(x);
  gs_session_close(session);
}
