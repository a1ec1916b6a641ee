// A cause in words, which are the same for every kind of target. Advice is given only where the operator and
// the evidence call for it. All text goes into the cause's arena, where running out of memory shows.
// Private to runtime/cause.
#ifndef GS_CAUSE_WORDING_H
#define GS_CAUSE_WORDING_H

#include "cause/background.h"
#include "tensor/summary_text.h"

// The element, or else how many are not finite.
gs_phrase gs_badness_of(const gs_fact *fact);

// "0 * -inf" or "Log(0)" where the elements are known, and otherwise the operator's name.
gs_phrase gs_link_expression(const gs_cause_link *link);

// Such as "0 * -inf is NaN".
gs_phrase gs_link_sentence(const gs_cause_link *link);

// Gives every link its `text` and `omitted`.
void gs_word_links(gs_cause *cause);

// Sets the reason, the background and the remedy.
void gs_word_origin(gs_cause *cause, const gs_derivation *derivation, const gs_origin_evidence *evidence);

#endif
