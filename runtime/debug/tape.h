// One run computed again, with every node's tensors kept. It borrows the graph; one thread at a time uses it.
#ifndef GS_DEBUG_TAPE_H
#define GS_DEBUG_TAPE_H

#include "debug/debugger.h"

enum { GS_TAPE_BYTES = 1 << 30 };

// Changes to a run, for one replay. Zero changes nothing.
typedef struct gs_variation {
  // The type in which a node computes: its float inputs are converted to that, its float outputs are rounded
  // to it, and a cast to a float becomes a cast to it. GS_UNTYPED leaves the node alone.
  gs_dtype (*float_type)(void *context, const gs_node *node);
  // May put another tensor in place of a source (with a NULL node) or of an output, by gs_tensor_replace.
  gs_status (*alter)(void *context, const gs_position *position, gs_id value, gs_tensor **tensor,
                     gs_error *err);
  void *context;
} gs_variation;

// Where a tensor on the tape was made. An entry of GS_NONE means a source, and `slot` is then its value;
// both are GS_NONE for what an If, Loop or Scan made for its body, and for an input that is left out.
typedef struct gs_made_by {
  gs_id entry, slot;
} gs_made_by;

// One execution of a node. A node with bodies comes after their nodes.
typedef struct gs_tape_entry {
  gs_position position;
  gs_tensor **inputs, **outputs;  // as many as the node has; NULL if left out, or dropped to save memory
  gs_made_by *makers;             // of its inputs
} gs_tape_entry;

typedef struct gs_tape {
  const gs_graph *root;
  int64_t step, run;
  GS_VECTOR(gs_tape_entry) entries;
  gs_tensor **sources;  // by value: the inputs and parameters that the run began with; NULL for the rest
  bool complete;        // the run got to its end

  gs_debugger *debugger;  // this and the rest are private
  gs_map makers;          // by the tensor's address
  size_t bytes, budget_bytes, next_to_drop;
  gs_arena arena;
} gs_tape;

// Records the root's latest run at or before `step`, as far as that has got. Past `budget_bytes` (0 for
// GS_TAPE_BYTES) the earliest nodes that are all finite lose their tensors. `variation` may be NULL.
// The caller holds the debugger. If a varied run fails, so does this.
gs_status gs_debugger_record(gs_debugger *debugger, const gs_graph *root, int64_t step,
                             const gs_variation *variation, size_t budget_bytes, gs_tape **out_tape,
                             gs_error *err);
void gs_tape_destroy(gs_tape *tape);

// The value's last tensor on the tape, borrowed; NULL if there is none. `out_maker` may be NULL.
gs_tensor *gs_tape_find(const gs_tape *tape, gs_id value, gs_made_by *out_maker);

gs_made_by gs_tape_maker(const gs_tape *tape, const gs_tensor *tensor);

#endif
