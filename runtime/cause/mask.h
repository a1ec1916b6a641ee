// The one rule for masks: infinities that are there on purpose. Every function is pure.
//
// A mask begins as a source that looks like one, or as the sum or cast of a value at a type's extreme. What
// is computed from it stays a mask for as long as no new infinity appears beside it. A NaN is never a mask.
#ifndef GS_CAUSE_MASK_H
#define GS_CAUSE_MASK_H

#include "cause/fact.h"

// Whether it is at, or within 1% of, the extreme of its own type or of a narrower one that it was cast from.
bool gs_is_extreme(gs_dtype dtype, double number);

// Whether it is low enough to stand for -inf before a softmax, as -1e9 and a type's lowest number are.
bool gs_is_mask_level(gs_dtype dtype, double number);

// Whether the two are one mask, though a converter has clamped the first or let it overflow.
bool gs_is_same_mask(gs_dtype dtype, double number, gs_dtype original_dtype, double original);

// Whether it is low enough to be a mask that a converter has clamped.
bool gs_may_be_clamped_mask(double number);

// As far as a summary tells. A stray infinity among weights or data is not one.
bool gs_source_is_mask(gs_provenance provenance, const gs_summary *summary);

// For a target that must judge a parameter before it sees its uses: a bias with -inf forbids those classes.
bool gs_is_masked_bias(const gs_shape *shape, const gs_summary *summary);

typedef enum gs_infinities {
  GS_INFINITIES_CARRIED,  // each is due to an operand's infinity or finite mask
  GS_INFINITIES_UNSURE,   // only the elements could tell
  GS_INFINITIES_NEW,      // the node made at least one
} gs_infinities;

// Judges a result's infinities from the facts' types and summaries alone.
gs_infinities gs_judge_infinities(const gs_traits *traits, const gs_fact *result, const gs_fact *operands,
                                  size_t operand_count);

// Given that all of its operands' infinities are masks, whether the result is one too.
bool gs_result_is_mask(const gs_fact *result, const gs_derivation *derivation);

#endif
