// One execution of a fused operator, as the simpler operators that it is composed of. A cause goes through
// these inner nodes as it does through a graph's. One thread at a time uses it.
//
// 1. An inner node's input is an earlier one's output, or an input of the fused node, which is borrowed.
// 2. Every inner output stays alive, so an address never stands for two tensors.
#ifndef GS_GRAPH_DECOMPOSITION_H
#define GS_GRAPH_DECOMPOSITION_H

#include "graph/graph.h"

typedef struct gs_inner_node {
  gs_node node;       // in no graph: it has an operator, attributes, and counts of inputs and outputs
  const char *stage;  // what it is part of, such as "attention scores"
  gs_tensor **inputs, *output;
} gs_inner_node;

// Zero it to start. It is empty for an operator that cannot be taken apart.
typedef struct gs_decomposition {
  GS_VECTOR(gs_inner_node) nodes;
  gs_tensor **outputs;  // one for each of the fused node's, each an inner output, an input or NULL
  gs_map makers;        // places in `nodes`, plus one, by the address of the output
  gs_arena arena;
} gs_decomposition;

// Copies the node's attributes and the list of inputs, and retains the output. False when memory runs out.
bool gs_decomposition_add(gs_decomposition *decomposition, gs_inner_node inner);

// NULL for an input of the fused node.
const gs_inner_node *gs_decomposition_maker(const gs_decomposition *decomposition, const gs_tensor *tensor);

// Leaves it empty.
void gs_decomposition_free(gs_decomposition *decomposition);

#endif
