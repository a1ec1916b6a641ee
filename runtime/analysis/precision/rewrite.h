// Building a changed copy of a graph. Its values and blocks keep their numbers, and new ones come after them.
// Nodes whose results nothing uses are left out, so a caller may add whatever might be needed.
//
// The first failure sticks: later calls do nothing, and may give GS_NONE or NULL. One thread uses a rewriter.
#ifndef GS_ANALYSIS_PRECISION_REWRITE_H
#define GS_ANALYSIS_PRECISION_REWRITE_H

#include "graph/graph.h"

typedef struct gs_rewriter {
  const gs_graph *from;
  int opset;  // of the ONNX nodes that are added
  void *context;
  // Adds what takes a node's place. It is given a copy with lists of its own, which have room for another
  // input.
  void (*node)(struct gs_rewriter *r, gs_node *copy);
  // Called once a value exists, and before anything reads it; not for a body's constants.
  void (*value)(struct gs_rewriter *r, gs_id value);
  gs_error *err;

  // The rest is set by gs_rewrite.
  gs_graph *graph;
  gs_id block;  // into which nodes go
  GS_VECTOR(gs_node) nodes;
  gs_map node_names;
  gs_status failure;
} gs_rewriter;

// The result borrows from `r->from`.
gs_status gs_rewrite(gs_rewriter *r, gs_graph **out_graph);

// The opset of the graph's ONNX nodes.
int gs_opset_of(const gs_graph *graph);

// False, with the failure kept, unless `status` is GS_OK and nothing has failed before.
bool gs_rewrite_check(gs_rewriter *r, gs_status status);

// Both name the new value after another. The first has that one's shape. The second is an initializer of the
// root, and takes a reference of its own.
gs_id gs_rewrite_value(gs_rewriter *r, gs_id like, const char *suffix, gs_dtype dtype);
gs_id gs_rewrite_constant(gs_rewriter *r, gs_id like, const char *suffix, gs_tensor *tensor);
gs_id gs_rewrite_numbers(gs_rewriter *r, gs_id like, const char *suffix, gs_dtype dtype,
                         const gs_shape *shape, const void *data);

void gs_rewrite_add(gs_rewriter *r, const gs_node *node);

// Adds an ONNX node that is named after its output. `attribute` is an integer's name, or NULL.
void gs_rewrite_op(gs_rewriter *r, const char *op, gs_ids inputs, gs_id output, const char *attribute,
                   int64_t number);
#define GS_IDS(...) ((gs_ids){(gs_id[]){__VA_ARGS__}, sizeof((gs_id[]){__VA_ARGS__}) / sizeof(gs_id)})

// Takes any attribute of that name from a copy, and then gives it `attribute`, unless that is NULL.
void gs_rewrite_attribute(gs_rewriter *r, gs_node *copy, const char *name, const gs_attribute *attribute);
void gs_rewrite_integer(gs_rewriter *r, gs_node *copy, const char *name, int64_t number);

#endif
