// What becomes of a value that is not finite, at a node that takes it. A target that can compute a run again
// tries it out; this is what the others go by. Any thread may call it.
#ifndef GS_CAUSE_USE_H
#define GS_CAUSE_USE_H

#include "cause/fact.h"

// From the least harm to the most.
typedef enum gs_use {
  GS_USE_CARRIES,   // a result is not finite either
  GS_USE_IGNORES,   // it only asked what the value is, or looked at the shape
  GS_USE_DISCARDS,  // it chose other elements, or gave the limit that a large number would have given too
  GS_USE_ABSORBS,   // its results are finite and may be wrong, as in x / inf
  GS_USE_DECIDES,   // a NaN chose an index or a branch
} gs_use;

extern const char gs_absorbed_reason[];  // for an `unchecked`

// For a node whose results are finite. `gives_decision` says that one of them is no float.
gs_use gs_judge_use(const gs_traits *traits, const gs_fact *operands, size_t count, bool gives_decision);

#endif
