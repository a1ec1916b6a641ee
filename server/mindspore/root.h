// One root of a job or a dump: its kernel graphs as one graph of ours. Nodes that launch nothing (tuples,
// Load, Depend and their like) are folded away. Once built it never changes, so any thread may read it.
#ifndef GS_MINDSPORE_ROOT_H
#define GS_MINDSPORE_ROOT_H

#include "debug/event.h"
#include "mindspore/wire.h"

// A job keeps a kernel's operand under the name of the node that the kernel took it from, which may be one
// that is folded away here. It copies the operand after the first such kernel that it captures has run.
typedef struct gs_ms_alias {
  const char *name;                    // with slot 0; "" if it stands for other values too
  gs_id value, first_user, last_user;  // the users are numbered as in a root that has no `order`
  struct gs_ms_alias *next;
} gs_ms_alias;

// How MindSpore knows a value.
typedef struct gs_ms_address {
  const char *owner;  // a kernel's or a constant's full name, or a parameter's name
  uint32_t slot;
  gs_ms_alias *aliases;  // a parameter's own name is among them if a kernel takes it directly
  bool is_constant;
  bool is_relayed;   // an input of a later kernel graph, which an earlier one may have made
  bool is_infinite;  // a scalar constant that the graph shows to be so
} gs_ms_address;

typedef struct gs_ms_root {
  int64_t id;
  gs_graph *graph;                     // named "graph_ID"
  GS_VECTOR(gs_ms_address) addresses;  // by value
  gs_map owners;                       // and the aliases of inputs and parameters
  size_t part_count;
  bool has_edges;  // false for a dump that lacks its graph
} gs_ms_root;

typedef GS_VECTOR(gs_ms_root *) gs_ms_roots;

// `order` maps the full names of kernels to their places, from 1, in the order of execution. It may be NULL.
// Nothing is borrowed.
gs_status gs_ms_root_build(int64_t id, const gs_ms_pb_graph *const *parts, size_t part_count,
                           const gs_map *order, gs_ms_root **out_root, gs_error *err);
void gs_ms_root_destroy(gs_ms_root *root);

// GS_NONE if there is no such value.
gs_id gs_ms_root_find(const gs_ms_root *root, const char *owner, int64_t slot);

// The node that assigns to a parameter, or GS_NONE.
static inline gs_id gs_ms_updater(const gs_graph *graph, gs_id value) {
  gs_id update = graph->values.items[value].update;
  return update == GS_NONE ? GS_NONE : graph->values.items[update].producer;
}

// Whether it may have been made from any earlier tensor of the run, for all that the graph tells.
static inline bool gs_ms_is_loose(const gs_ms_root *root, gs_id value) {
  return !root->has_edges ||
         (root->addresses.items[value].is_relayed && root->graph->values.items[value].kind == GS_INPUT);
}

// details.c: what is shown of a node. Running out of memory shows in the arena.
void gs_ms_read_details(const gs_ms_pb_node *message, gs_node *node, gs_arena *arena);

#endif
