// Where the operand that was fatal at an origin came from: a zero, a large value, or one out of range.
// Private to runtime/cause.
#ifndef GS_CAUSE_BACKGROUND_H
#define GS_CAUSE_BACKGROUND_H

#include "cause/cause.h"

// What the origin's surroundings show, from which its words and its remedy are chosen.
typedef struct gs_origin_evidence {
  enum { GS_NO_FATAL_OPERAND, GS_AT_POLE, GS_OUT_OF_DOMAIN, GS_DORMANT_OPERAND, GS_LARGE_OPERAND } sort;
  gs_fact fatal;
  const gs_cause_link *mask;  // where the mask began, if the origin made its NaN from masks
  bool is_constant_extreme;   // the origin only cast or summed a constant at a type's extreme
  bool is_probability;        // the fatal operand is one, or one minus one
  bool is_empty_row;          // it is the sum of a mask's row
} gs_origin_evidence;

// The origin is the last link so far. Adds links after it, and the history of its operands.
gs_status gs_add_background(gs_cause *cause, const gs_fact_source *source, const gs_derivation *origin,
                            gs_origin_evidence *out_evidence, gs_error *err);

#endif
