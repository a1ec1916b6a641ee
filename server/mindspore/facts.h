// What a source has of its tensors, as the facts that cause/ walks over. They are about whole tensors, and
// only at an origin are single elements paired up.
#ifndef GS_MINDSPORE_FACTS_H
#define GS_MINDSPORE_FACTS_H

#include "cause/fact.h"
#include "mindspore/source.h"

// A value of a run. Its depth says whether a parameter is as the run found it.
typedef struct gs_ms_place {
  const gs_ms_run *run;
  gs_id value;
  gs_ms_depth depth;
} gs_ms_place;

gs_ms_place gs_ms_place_of(const gs_fact *fact);

// Its dtype is GS_UNTYPED if there is nothing.
gs_fact gs_ms_fact(const gs_ms_source *source, gs_ms_place place);
gs_fact gs_ms_operand_fact(const gs_ms_source *source, const gs_ms_run *run, gs_id node, gs_id value);

// Whether a tensor that cannot be had might not be finite.
bool gs_ms_may_be_bad(const gs_ms_root *root, gs_id value);

// Borrows the source.
gs_fact_source gs_ms_fact_source(const gs_ms_source *source);

#endif
