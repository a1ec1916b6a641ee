// The way from a result that is finite and wrong back to an overflow: at each node, to the operand that is
// furthest from its value in float64. That only gives a cause its path; an experiment has found the origin.
#ifndef GS_DEBUG_FAULT_OVERFLOW_PATH_H
#define GS_DEBUG_FAULT_OVERFLOW_PATH_H

#include "debug/fault/tape_facts.h"

// Adds links, and moves the fact on to an element that is not finite, if the errors lead to one. The fact is
// of the home tape, and the other tape becomes the run in float64.
gs_status gs_follow_errors(gs_tape_facts *facts, const gs_variation *in_float64, gs_cause *cause,
                           gs_fact *fact, gs_error *err);

#endif
