// graphstep's C API. A host loads ONNX roots and runs them, calls operators one by one, or reports the nodes
// of an executor of its own. All three are watched, stopped and stepped alike.
//
// One thread at a time uses a session and its roots. Arrays never change, so any thread may read them.
// Strings and structs that are passed in are copied, unless it says otherwise.
#ifndef GRAPHSTEP_H
#define GRAPHSTEP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// Anything but these two is a failure, numbered as gRPC's status codes are.
typedef int gs_result;
enum {
  GS_DONE = 0,
  GS_ENDED = 1,  // a client killed the target, or a hit ended it: the host should close the session
};

// Why this thread's last call did not give GS_DONE, or gave NULL.
const char *gs_last_error(void);

// ---- Arrays

// Row-major elements. Types are named as in numpy: "float32", "bfloat16", "int64", "bool" and so on.
typedef struct gs_view {
  const char *dtype;
  size_t rank;
  const int64_t *shape;
  const void *data;
} gs_view;

typedef struct gs_array gs_array;

// A copy of the elements, or NULL. `name` is what the debugger calls it, and may be NULL. `kind` is "input",
// "activation", "parameter" or "gradient", or NULL for what its use implies.
gs_array *gs_array_create(const char *name, const char *kind, gs_view view);

// Accepts NULL. An array may outlive its session, unless it has been on a backend with memory of its own.
void gs_array_free(gs_array *array);

// Valid for as long as the array is.
gs_view gs_array_view(const gs_array *array);

// ---- Sessions

typedef struct gs_session gs_session;

// Valid during the callback.
typedef struct gs_hit_report {
  int64_t step, run;
  const char *root, *node, *op, *watch, *tensor;
  uint64_t count, nan, posinf, neginf, zeros;
  double min, max, mean, std;   // of the finite elements
  const char *reason, *remedy;  // of its cause, as `--why` words them; "" where there is none
} gs_hit_report;

// Zero gives the defaults.
typedef struct gs_session_options {
  const char *name;       // of the target; by default the process's
  const char *server;     // [tls://]HOST:PORT to attach to, or NULL for none
  const char *token;      // by default $GRAPHSTEP_TOKEN, else the local server's
  bool no_wait;           // with a server: do not stop before the first node
  const char *on_hit;     // "stop", "continue" or "exit"; by default "stop" with a server, else "exit"
  double stop_timeout_s;  // a stop ends by itself after this long
  size_t threads;         // by default one for each CPU
  uint64_t seed;
  size_t history_bytes;   // for the inputs and parameters of past runs; by default 256 MiB
  bool kernel_by_kernel;  // no node runs ahead of its turn

  // Called for each hit, on any thread, with the target waiting. It must not use the session.
  void (*hit)(void *context, const gs_hit_report *hit);
  void *context;

  // Called likewise, once for each kind of thing that could not be checked. By default, stderr is warned.
  void (*unchecked)(void *context, const char *what, const char *reason);
} gs_session_options;

// `options` may be NULL.
gs_result gs_session_open(const gs_session_options *options, gs_session **out_session);
void gs_session_close(gs_session *session);

// Adds a watch, in the watch language, for all roots present and to come.
gs_result gs_session_watch(gs_session *session, const char *watch);

// Ends a step. Steps count from 0.
gs_result gs_session_next_step(gs_session *session);

// ---- Roots from ONNX files

typedef struct gs_root gs_root;

typedef struct gs_root_options {
  const char *name;            // by default the file's
  const char *const *shared;   // globs, then NULL: the initializers that are one variable with other roots'
  const char *const *updates;  // an initializer, the output that is assigned to it, and so on; then NULL
} gs_root_options;

// At any time. `options` may be NULL. The session owns the root.
gs_result gs_session_load(gs_session *session, const char *path, const gs_root_options *options,
                          gs_root **out_root);

// Runs the root once. An array that is named as one of the model's inputs feeds that one; the others feed the
// rest, in order. An input that has an initializer is fed only by name, and otherwise keeps that default.
gs_result gs_root_run(gs_root *root, const gs_array *const *inputs, size_t input_count);

// An output of the root's latest completed run, or NULL. The caller frees it.
gs_array *gs_root_output(gs_root *root, const char *name);

// ---- Nodes one by one
//
// These belong to a root whose graph grows as it runs. A run lasts until the step ends, another root runs, or
// gs_session_end_run is called. Give a node the same name in every run, or none: it is then OP_INDEX.

// Give one of `ints`, `floats` and `text`. `count` is the length of a list; 0 means one number.
typedef struct gs_setting {
  const char *name;
  const int64_t *ints;
  const float *floats;
  const char *text;
  size_t count;
} gs_setting;

typedef struct gs_operation {
  const char *op;
  const char *name;    // a path such as "encoder/dense/MatMul" also gives it a scope
  const char *root;    // by default "eager"
  const char *domain;  // by default ONNX's own
  int opset;           // by default the newest
  const gs_setting *attributes;
  size_t attribute_count;
  const char *const
      *output_names;    // by default NAME.out, NAME.out1, ...; one that ends in ".grad" is a gradient
  size_t output_count;  // 0 means 1
  const char *file;
  unsigned line;
} gs_operation;

// For an operation's initialiser: where in the host's source it is.
#define GS_HERE .file = __FILE__, .line = __LINE__

// Computes one operator, through the same placement and kernel cache as a root's nodes. An input that is left
// out is NULL. The caller frees the outputs.
gs_result gs_session_call(gs_session *session, const gs_operation *operation, const gs_array *const *inputs,
                          size_t input_count, gs_array **out_outputs);

// Gives `*parameter` the elements of `value`, an output of the run in progress, and keeps its name.
gs_result gs_session_update(gs_session *session, gs_array **parameter, const gs_array *value);

// A tensor in the host's own memory. It is read where it lies, and only until gs_session_after returns.
typedef struct gs_tensor_report {
  const char *name, *kind;  // as for gs_array_create; an output's are taken from its operation
  gs_view view;
} gs_tensor_report;

// A host with an executor of its own calls these around each node. Either may stop.
gs_result gs_session_before(gs_session *session, const gs_operation *operation,
                            const gs_tensor_report *inputs, size_t input_count);
gs_result gs_session_after(gs_session *session, const gs_view *outputs, size_t output_count);

gs_result gs_session_end_run(gs_session *session);

// ---- The host's own operators and backends. They apply to roots and nodes that come afterwards.

// One node to compute. Valid during the callback, which gives false after gs_task_fail.
typedef struct gs_task gs_task;

const char *gs_task_op(const gs_task *task);
int64_t gs_task_int(const gs_task *task, const char *attribute, int64_t otherwise);
float gs_task_float(const gs_task *task, const char *attribute, float otherwise);
size_t gs_task_input_count(const gs_task *task);

// `dtype` is NULL for an input that is left out. `data` is NULL except in `run`. On a backend with memory of
// its own, `data`, and what gs_task_output gives, are buffers from its `allocate`.
gs_view gs_task_input(gs_task *task, size_t index);

// Makes an output, and gives the memory to fill; NULL if that fails.
void *gs_task_output(gs_task *task, size_t index, const char *dtype, size_t rank, const int64_t *shape);

bool gs_task_fail(gs_task *task, const char *message);

// `run` is called in the node's turn, and again if a client asks for a value that is gone. So, for what the
// debugger shows to be true, its outputs must depend on its inputs and attributes alone.
gs_result gs_session_add_operator(gs_session *session, const char *domain, const char *op,
                                  bool (*run)(void *context, gs_task *task), void *context);

// Its functions are called from several threads at once. For most operators, half types come as float32.
typedef struct gs_host_backend {
  const char *name;
  void *context;
  bool (*accepts)(void *context, gs_task *task);
  bool (*run)(void *context, void *kernel, gs_task *task);

  // Optional. A kernel is built at first need, or ahead of it, and is shared by the nodes that have the same
  // operator, attributes, types and shapes.
  bool (*build)(void *context, gs_task *task, void **out_kernel);
  void (*destroy)(void *context, void *kernel);

  // All four, for a backend with memory of its own. Copies are then made wherever a tensor crosses over.
  void *(*allocate)(void *context, size_t size_bytes);
  void (*free)(void *context, void *buffer);
  void (*upload)(void *context, void *buffer, const void *host, size_t size_bytes);
  void (*download)(void *context, void *host, const void *buffer, size_t size_bytes);
} gs_host_backend;

// It gets the nodes that it accepts before the built-in "avx2", "onednn" and "portable" do.
gs_result gs_session_add_backend(gs_session *session, const gs_host_backend *backend);

// "BACKEND=GLOB", on a node's name or scope, or "BACKEND=op:A,B". The last rule that matches a node counts.
// A node that its rule's backend does not accept goes to "portable".
gs_result gs_session_place(gs_session *session, const char *rule);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
