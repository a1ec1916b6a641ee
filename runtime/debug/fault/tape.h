// One run computed again, of which a window of nodes is kept with their tensors. Asking for a node outside
// the window runs it once more, so every node can be had, whatever the budget.
//
// 1. `bytes` counts every entry, and every tensor that the tape has seen made and that is still alive.
// 2. Such a tensor stays in `known`, which holds a reference, until no one else does. So an address there
//    never stands for two tensors, and one that is only passed on, as by a loop, keeps its first maker.
//
// It borrows the graph. The caller holds the debugger.
#ifndef GS_DEBUG_FAULT_TAPE_H
#define GS_DEBUG_FAULT_TAPE_H

#include "debug/replay.h"

// One execution of a node. Its event is that of its end, so a node with bodies comes after their nodes.
typedef struct gs_tape_entry {
  gs_position position;
  gs_tensor **inputs;  // followed by the node's captures; NULL where one is left out
  gs_tensor **outputs;
} gs_tape_entry;

// Where a tensor on the tape came from.
typedef struct gs_tape_tensor {
  gs_tensor *tensor;
  enum { GS_TAPE_SOURCE, GS_TAPE_OUTPUT, GS_TAPE_BODY_INPUT } sort;
  uint64_t event;  // of the node that made it or, for what a Loop or Scan made for its body, first used it
  gs_id slot;      // among that node's outputs or inputs
  gs_id value;
  size_t member;     // its place, if that value is a sequence
  gs_tensor *whole;  // what a Scan cut it from, or NULL
  // What made its NaNs, and its infinities that are not masks: 0 for nothing, else the address of a node or
  // source, or GS_SEVERAL_ORIGINS.
  uintptr_t origin;
  bool is_origin_known;
} gs_tape_tensor;

#define GS_SEVERAL_ORIGINS ((uintptr_t)1)

typedef struct gs_tape {
  gs_replay replay;     // its root, step and run, and whether it was complete
  gs_tensor **sources;  // by value: the inputs and parameters that the run began with; NULL for the rest
  uint64_t last_event;
  size_t budget_bytes;

  // The rest is private.
  gs_debugger *debugger;
  const gs_observer *observer;
  GS_VECTOR(gs_tape_entry *) entries;
  GS_VECTOR(gs_tape_tensor *) tensors;
  gs_map known;  // those, by their addresses
  size_t bytes, limit_bytes;
  uint64_t first_wanted, first_covered, last_covered;  // events
  uintptr_t *origins;                                  // by value: of all the tensors that it has had
} gs_tape;

// The replay's observer, if any, hears of each node after the tape has, in this first replay alone, and may
// already use `*out_tape`. The variation is borrowed. Two tapes, and an eighth of one more, keep to the
// debugger's budget.
gs_status gs_tape_record(gs_debugger *debugger, gs_replay replay, gs_tape **out_tape, gs_error *err);
void gs_tape_destroy(gs_tape *tape);

// The last node that ended at or before the event, or NULL. Entries and tensors that were borrowed from the
// tape before this call may be gone after it.
gs_status gs_tape_seek(gs_tape *tape, uint64_t event, const gs_tape_entry **out_entry, gs_error *err);

// For a tensor of an entry, or one that the observer has retained since the last replay. Otherwise NULL.
const gs_tape_tensor *gs_tape_look_up(gs_tape *tape, const gs_tensor *tensor);

uintptr_t gs_merge_origins(uintptr_t a, uintptr_t b);

#endif
