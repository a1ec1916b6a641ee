// A host for test_hosts.py: runs a model with a backend that keeps its tensors apart, and prints what
// that backend was asked to do. Usage: host MODEL THREADS STEPS WATCH [RULE]
#include <graphstep.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_int builds, builds_elsewhere, live_kernels, most_kernels, runs, uploads, downloads, buffers;
static pthread_t main_thread;

static size_t count_of(gs_view view) {
  size_t count = 1;
  for (size_t axis = 0; axis < view.rank; axis++) count *= (size_t)view.shape[axis];
  return count;
}

// Its memory holds every byte inverted.
static void transfer(void *to, const void *from, size_t size) {
  for (size_t i = 0; i < size; i++) ((unsigned char *)to)[i] = ~((const unsigned char *)from)[i];
}

static void *allocate(void *context, size_t size) {
  (void)context;
  buffers++;
  return malloc(size);
}
static void release(void *context, void *buffer) {
  (void)context;
  buffers--;
  free(buffer);
}
static void upload(void *context, void *to, const void *from, size_t size) {
  (void)context;
  uploads++;
  transfer(to, from, size);
}
static void download(void *context, void *to, const void *from, size_t size) {
  (void)context;
  downloads++;
  transfer(to, from, size);
}
static bool accepts(void *context, gs_task *task) {
  return (void)context, !strcmp(gs_task_op(task), "LeakyRelu");
}
static void destroy(void *context, void *kernel) {
  (void)context;
  live_kernels--;
  free(kernel);
}

static bool build(void *context, gs_task *task, void **out_kernel) {
  (void)context;
  float alpha = gs_task_float(task, "alpha", 0);
  if (alpha < 0 || !(*out_kernel = malloc(sizeof alpha))) return gs_task_fail(task, "alpha is negative");
  memcpy(*out_kernel, &alpha, sizeof alpha);
  builds++;
  builds_elsewhere += !pthread_equal(pthread_self(), main_thread);
  int live = ++live_kernels;
  if (live > most_kernels) most_kernels = live;
  return true;
}

static bool run(void *context, void *kernel, gs_task *task) {
  (void)context;
  gs_view x = gs_task_input(task, 0);
  float *y = gs_task_output(task, 0, x.dtype, x.rank, x.shape), element;
  for (size_t i = 0; y && i < count_of(x); i++) {
    transfer(&element, (const float *)x.data + i, sizeof element);
    if (element < 0) element *= *(float *)kernel;
    transfer(y + i, &element, sizeof element);
  }
  runs++;
  return y;
}

// An operator that takes its turn only when a kernel has been built on another thread, or after ten seconds.
static bool await_a_build(void *context, gs_task *task) {
  (void)context;
  for (int tries = 0; !builds_elsewhere && tries < 10000; tries++)
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  float *y = gs_task_output(task, 0, "float32", 0, NULL);
  if (y) *y = (float)runs;
  return y;
}

static void print_hit(void *context, const gs_hit_report *hit) {
  (void)context, printf("{\"hit\": \"%s\", \"min\": %g}\n", hit->tensor, hit->min);
}

static gs_result drive(gs_session *session, char **argv) {
  gs_host_backend backend = {"apart", NULL,     accepts, run,    build,
                             destroy, allocate, release, upload, download};
  gs_root *root;
  if (gs_session_add_backend(session, &backend) ||
      gs_session_add_operator(session, "own", "Await", await_a_build, NULL) ||
      gs_session_watch(session, argv[4]) || (argv[5] && gs_session_place(session, argv[5])) ||
      gs_session_load(session, argv[1], NULL, &root))
    return -1;
  // The input has one more element at each step.
  static float minus_ones[4096];
  for (int64_t size = 1; size <= atoi(argv[3]); size++) {
    minus_ones[size - 1] = -1;
    gs_array *x = gs_array_create(NULL, NULL, (gs_view){"float32", 1, &size, minus_ones});
    gs_result result = gs_root_run(root, (const gs_array *[]){x}, 1);
    gs_array_free(x);
    if (result || gs_session_next_step(session)) return -1;
  }
  gs_array *y = gs_root_output(root, "y");
  printf("{\"y\": %g}\n", *(const float *)gs_array_view(y).data);
  gs_array_free(y);
  return GS_DONE;
}

int main(int argc, char **argv) {
  gs_session *session;
  main_thread = pthread_self();
  if (argc < 5 ||
      gs_session_open(
          &(gs_session_options){.threads = (size_t)atoi(argv[2]), .on_hit = "continue", .hit = print_hit},
          &session))
    return 2;
  if (drive(session, argv)) printf("{\"error\": \"%s\"}\n", gs_last_error());
  gs_session_close(session);
  printf(
      "{\"builds\": %d, \"elsewhere\": %d, \"most_kernels\": %d, \"runs\": %d, \"uploads\": %d, "
      "\"downloads\": %d, \"left\": %d}\n",
      builds, builds_elsewhere, most_kernels, runs, uploads, downloads, buffers + live_kernels);
}
