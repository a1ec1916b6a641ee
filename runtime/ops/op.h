// The operator table, and the call that a kernel is given. The table is constant. A call belongs to the
// thread that makes it, and calls for different nodes run at once.
#ifndef GS_OPS_OP_H
#define GS_OPS_OP_H

#include "base/pool.h"
#include "graph/attribute.h"
#include "graph/decomposition.h"
#include "graph/sources.h"

typedef struct gs_op gs_op;
typedef struct gs_call gs_call;
typedef struct gs_query gs_query;
typedef struct gs_recording gs_recording;

// What an executor lends to kernels.
typedef struct gs_services {
  // Runs a body of the call's node. `iteration` is -1 for a branch or function. It borrows `inputs` and
  // gives new references in `outputs`, as many of each as the block has.
  gs_status (*run_body)(gs_call *call, gs_id block, int64_t iteration, gs_tensor *const *inputs,
                        gs_tensor **outputs);
  // Runs a call that a kernel has made up from its own, through placement and the kernel cache.
  gs_status (*run_nested)(gs_call *nested);
} gs_services;

struct gs_call {
  const gs_op *op;
  const gs_node *node;       // for attributes and the opset
  const gs_graph *graph;     // NULL for an eager or nested call
  gs_tensor *const *inputs;  // borrowed; NULL where one is left out
  size_t input_count;
  gs_tensor **outputs;  // NULL at first. The caller releases what is here, after a failure too.
  size_t output_count;
  uint64_t random_key;    // from the seed and the position; set for GS_OP_RANDOM
  bool shapes_only;       // see gs_call_output
  bool wants_finiteness;  // it will be asked of the outputs, so a kernel may find out while they are in cache
  gs_pool *pool;
  gs_allocator *allocator;
  const gs_services *services;  // NULL in a bare call, which has no bodies and only portable kernels
  void *executor;
  gs_error *err;            // the executor adds the node's name and operator
  gs_recording *recording;  // NULL, except in gs_op_decompose

  // The rest is set by gs_op_apply, for kernel.h.
  gs_status failure;                   // the first
  bool settled;                        // the outputs are made, and there is nothing to compute
  gs_tensor *const *stored;            // the inputs before they were widened
  gs_dtype results[3];                 // where not GS_UNTYPED, what that output is converted to at the end
  GS_VECTOR(gs_tensor *) temporaries;  // released at the end
};

enum {
  GS_OP_WIDENS = 1 << 0,    // half inputs reach the kernel as float32, and its float32 outputs are rounded
  GS_OP_RANDOM = 1 << 1,    // it, or an operator nested in it, reads `random_key`
  GS_OP_BODIES = 1 << 2,    // it calls `run_body`
  GS_OP_COPIES = 1 << 3,    // an output element is an element of an input, or zero
  GS_OP_PERMUTES = 1 << 4,  // output 0 has exactly the elements of input 0
  GS_OP_ONE_TYPE = 1 << 5,  // all inputs have the same type
  GS_OP_COMPOSED = 1 << 6,  // of other operators alone, whose sources serve for its own; see decompose.c
};

enum { GS_VARIADIC = INT32_MAX };

struct gs_op {
  const char *name;
  const char *domain;  // NULL for ONNX's own
  int since, until;    // opsets, both included; `until` is 0 for "to the newest"
  struct {
    int min, max;
  } inputs;
  const char *signature;  // see signature.h; NULL if it takes anything
  gs_dtypes dtypes;       // of input 0
  unsigned flags;
  gs_status (*run)(gs_call *call);
  const void *detail;                // for a kernel that serves several operators
  void (*sources)(gs_query *query);  // see sources.h; NULL where they are not known
};

enum { GS_NEWEST_OPSET = 27 };

#define GS_MICROSOFT "com.microsoft"  // the domain of onnxruntime's own operators

// The row for the node's domain, operator and opset, or for a function call; NULL if there is none.
const gs_op *gs_op_find(const gs_node *node);

// For a node that has no row: what a user can do about that, as the end of a sentence, or NULL.
const char *gs_op_way_out(const gs_node *node);

// The newest opset of the row's domain that the table follows. A later one may have changed its meaning.
int gs_op_newest_opset(const gs_op *op);

gs_status gs_op_check_input_count(const gs_op *op, size_t count, gs_error *err);

// Every row, for `index` from 0 until it gives NULL.
const gs_op *gs_op_at(size_t index);

// Checks the call against its row, widens and rounds as the row asks, and has `compute` do the rest.
// With NULL for `compute` the row's portable kernel does it. On success every output that the node
// names has been made.
gs_status gs_op_apply(gs_call *call, gs_status (*compute)(void *context, gs_call *call), void *context);

// The elements that one of an output's was computed from. `done` has succeeded, and has its `op`, `node`,
// `err`, inputs (not widened) and outputs. Unless this fails, the caller frees the list.
gs_status gs_op_sources(const gs_call *done, size_t output, size_t offset, gs_sources *out_sources);

// Runs such a call again, through its `services`, and gives the operators that it is composed of. `out` comes
// empty, and stays so unless the row has GS_OP_COMPOSED, or if it would take too much memory.
gs_status gs_op_decompose(const gs_call *done, gs_decomposition *out);

// Creates output `index`, not initialised. A kernel creates all its outputs before it computes any.
// That lets a `shapes_only` call, which looks ahead for kernels to build, learn shapes cheaply: there,
// outputs are zeros, and once the last is made, unless all are tiny (they may be shapes), this gives
// GS_ABORTED, which gs_op_apply takes for success.
gs_status gs_call_output(gs_call *call, size_t index, gs_dtype dtype, const gs_shape *shape);

#endif
