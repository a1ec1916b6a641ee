// The facts that the cause engine asks for, from a target that can replay: single elements, on tapes.
// It has the run that was asked about, and one other at a time. The caller holds the debugger.
#ifndef GS_DEBUG_FAULT_TAPE_FACTS_H
#define GS_DEBUG_FAULT_TAPE_FACTS_H

#include "debug/fault/fault.h"
#include "debug/fault/tape.h"
#include "graph/decomposition.h"

// Set the first two fields, zero the rest, and do not move it.
typedef struct gs_tape_facts {
  gs_debugger *debugger;
  const gs_verdicts *verdicts;  // may be NULL
  gs_tape *home, *other;
  gs_tensor *present;  // borrowed: a parameter's value that is in no run yet
  int64_t first_step;
  gs_decomposition inside;  // of the fused node that was last looked into
  gs_tensor *fused_output;  // which is the one that gave this
} gs_tape_facts;

void gs_tape_facts_free(gs_tape_facts *facts);

// An element of a tensor that gs_tape_look_up knows.
gs_fact gs_tape_fact(gs_tape *tape, gs_tensor *tensor, gs_id value, size_t offset);

// Records `*tape`, and gives the element as the value last had it; GS_NOT_FOUND if it had none. `member` is
// for a sequence.
gs_status gs_tape_record_to_value(gs_debugger *debugger, gs_replay replay, gs_id value, size_t member,
                                  size_t offset, gs_tape **tape, gs_fact *out_fact, gs_error *err);

gs_fact gs_present_parameter_fact(gs_tape_facts *facts, const gs_observation *seen, size_t offset);

// `out` comes cleared.
gs_status gs_tape_derive(void *facts, const gs_fact *fact, gs_derivation *out, gs_error *err);

// As `find_maker` in cause/misfit.h.
gs_status gs_tape_find_maker(void *facts, const gs_fact *fact, gs_derivation *out,
                             gs_tensor *const **out_inputs, gs_error *err);

// As gs_cause_follow, and gives the cause the tensors at its origin.
gs_status gs_tape_follow(gs_tape_facts *facts, gs_cause *cause, const gs_fact *fact, gs_error *err);

// The first NaN, else the first +inf, else the first -inf. False if there is none.
bool gs_worst_element(gs_tensor *tensor, size_t *out_offset);

#endif
