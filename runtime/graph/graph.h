// One root's graph, which every part shares. Nodes, values and blocks are numbered across the whole root,
// bodies included. The graph owns all that it points to.
//
// One thread builds it: gs_graph_add_*, then gs_graph_finish. After that any thread may read it.
#ifndef GS_GRAPH_GRAPH_H
#define GS_GRAPH_GRAPH_H

#include "base/arena.h"
#include "base/file.h"
#include "base/map.h"
#include "base/vector.h"
#include "tensor/tensor.h"

enum { GS_MAX_NODES = 4000000, GS_MAX_NESTING = 32 };

typedef uint32_t gs_id;
#define GS_NONE UINT32_MAX

typedef struct gs_ids {
  gs_id *items;
  size_t count;
} gs_ids;

typedef enum gs_kind { GS_ACTIVATION, GS_INPUT, GS_PARAMETER, GS_GRADIENT, GS_KIND_LIMIT } gs_kind;

extern const char *const gs_kind_names[GS_KIND_LIMIT];

// What a model declares of a value.
typedef struct gs_type {
  gs_dtype dtype;  // GS_UNTYPED when it does not say
  bool has_shape;
  bool sequence, optional;  // of tensors that have this type
  size_t rank;
  const int64_t *dims;           // -1 where it varies
  const char *const *dim_names;  // NULL, or one for each axis, "" where there is none
} gs_type;

typedef struct gs_value {
  const char *name;  // unique in the graph
  gs_kind kind;
  gs_type type;
  gs_id block;
  gs_tensor *initial;  // a parameter's first value, or NULL
  bool shared;         // a parameter that is one variable in all roots that share this name
  bool updated;        // a parameter that some root assigns to
  bool is_temporary;  // a step on the way to a gradient or an update, and so of no kind that a watch can name
  gs_id update;       // the value that this root assigns to it, or GS_NONE
  const gs_type
      *input_type;  // NULL unless it is a parameter that the model also takes as an input, of this type

  // Set by gs_graph_finish.
  gs_id producer;    // GS_NONE for a parameter or a block's input
  gs_ids consumers;  // the nodes that have it as an input, in order
  bool leaves_body;  // as an output of it
} gs_value;

typedef enum gs_attribute_type {
  GS_ATTRIBUTE_INTS,
  GS_ATTRIBUTE_FLOATS,
  GS_ATTRIBUTE_STRINGS,
  GS_ATTRIBUTE_TENSOR,
  GS_ATTRIBUTE_BLOCK,
  GS_ATTRIBUTE_TYPE,
} gs_attribute_type;

// A single number or string is a list of one.
typedef struct gs_attribute {
  const char *name;
  gs_attribute_type type;
  bool is_list;
  size_t count;
  union {
    const int64_t *ints;
    const float *floats;
    const char *const *strings;
    gs_tensor *tensor;
    gs_id block;
    const gs_type *declared;
  };
} gs_attribute;

typedef struct gs_source_line {
  const char *file, *function, *text;  // the last two may be ""
  uint32_t line;
} gs_source_line;

typedef struct gs_node {
  const char *name;    // unique in the graph
  const char *op;      // such as "MatMul"
  const char *domain;  // "" for ONNX's own
  const char *scope;   // such as "encoder/layer.0"; "" at the top
  const char *phase;   // as in the API's Position; NULL where there are none
  int opset;           // the version of its domain
  bool is_call;        // to a model's own function, whose body is its one block
  gs_id block;
  gs_ids inputs, outputs;  // GS_NONE where an optional one is left out
  struct {
    const gs_attribute *items;
    size_t count;
  } attributes;
  struct {
    const gs_source_line *items;  // innermost first
    size_t count;
  } source;

  // Set by gs_graph_finish.
  gs_id id;
  gs_ids bodies;    // blocks
  gs_ids captures;  // values from outside that its bodies use
} gs_node;

// Block 0 is the root's own. The others are branches, loop bodies and function bodies.
typedef struct gs_block {
  gs_id owner;             // a node; GS_NONE for block 0
  const char *label;       // "then", "else", "body" or "call"
  gs_ids inputs, outputs;  // block 0's inputs have room for each value that has an `input_type`

  // Set by gs_graph_finish.
  gs_ids nodes;  // in the order in which they run, which is that of their numbers
} gs_block;

typedef struct gs_graph {
  const char *name;  // the root's
  bool grows;        // as it runs, so what gs_graph_finish sets may be behind
  bool has_rank;     // it runs in one of the processes of a job
  uint32_t rank;
  GS_VECTOR(gs_node) nodes;
  GS_VECTOR(gs_value) values;
  GS_VECTOR(gs_block) blocks;
  GS_VECTOR(gs_file_mark) files;  // that its weights may be mapped from
  gs_ids updated;                 // the parameters that have an `update`; set by gs_graph_finish
  gs_arena arena;                 // for the strings and lists that a builder hands in

  gs_map node_ids, value_ids, scopes;
  GS_VECTOR(gs_tensor *) tensors;
} gs_graph;

gs_status gs_graph_create(const char *name, gs_graph **out_graph, gs_error *err);
void gs_graph_destroy(gs_graph *graph);

// Each copies the struct, and numbers it next. What the struct points to must last as long as the graph.
// Names must be new. Numbers may refer to what is added later.
gs_status gs_graph_add_node(gs_graph *graph, const gs_node *node, gs_error *err);
gs_status gs_graph_add_value(gs_graph *graph, const gs_value *value, gs_error *err);
gs_status gs_graph_add_block(gs_graph *graph, const gs_block *block, gs_error *err);

// Takes the caller's reference, even if it fails: for a tensor that a value or attribute points to.
gs_status gs_graph_keep(gs_graph *graph, gs_tensor *tensor, gs_error *err);

// Checks every number and the nesting, so a graph from the network is safe after it, and builds the indexes.
// It may be called again after changes. A body's nodes must come after its owner, and a block after the block
// of its owner.
gs_status gs_graph_finish(gs_graph *graph, gs_error *err);

// GS_NONE if there is none of that name.
gs_id gs_graph_find_node(const gs_graph *graph, const char *name);
gs_id gs_graph_find_value(const gs_graph *graph, const char *name);

// Whether some node's scope path is exactly this.
bool gs_graph_has_scope(const gs_graph *graph, const char *path);

// "float32[batch, 3]". The text lasts to the end of the expression.
typedef struct gs_type_text {
  char text[256];
} gs_type_text;
gs_type_text gs_type_format(const gs_type *type);

#endif
