// What is remembered of a tensor once it has been looked at: its summary, where it was made, and, if it is
// not finite, whose fault that is. Facts are counted by reference, and belong to whoever holds the debugger.
#ifndef GS_PYTHON_FACT_H
#define GS_PYTHON_FACT_H

#include "cause/cause.h"
#include "python/native/host_tensor.h"

// The latest so many facts are kept, and older ones only while something refers to them.
enum { GS_RING_FACTS = 1 << 16 };

// The host's name for a fact. It is even; the next odd number says that a collective has had the tensor
// since.
typedef uint64_t gs_tag;

typedef struct gs_tensor_record gs_tensor_record;

// An operand as an operator found it: perhaps only a part of what its fact describes.
typedef struct gs_record_operand {
  gs_tensor_record *fact;  // may be NULL
  gs_summary summary;
} gs_record_operand;

// Of a fact that is not finite. It holds a reference to each fact that it points to.
typedef struct gs_trouble {
  gs_tensor_record *from, *origin;  // both NULL at the origin
  size_t distance;                  // from the origin, in links that are kept
  size_t omitted;                   // links between this and `from`
  bool is_mask;                     // its infinities are there on purpose
  bool is_guess;                    // other operands were bad too, from other origins

  // The rest is for an origin.
  gs_record_operand operands[GS_SHOWN_OPERANDS];
  size_t operand_count;
  gs_id first_consumer;  // of a source
  bool is_unseen;        // it was written where the debugger does not look
  bool from_other_rank, has_reached_loss, is_reported;
} gs_trouble;

struct gs_tensor_record {
  gs_tag tag;
  unsigned references;
  struct gs_traced_root *root;
  const struct gs_slot *slot;  // NULL for a source
  gs_id node, value;
  int64_t step, run;
  struct gs_traced_variable *variable;  // the parameter or buffer that it is the content of, or NULL
  gs_tag previous;                      // of that variable, or else of its value
  gs_trouble *trouble;                  // NULL if it is finite
  gs_tensor_record *beneath;            // a bad fact that this one overwrote only a part of
  gs_reduction *reduction;              // NULL unless a device made the summary
  bool is_partial, is_summarised;
  gs_dtype dtype;
  gs_summary summary;
  gs_shape shape;
};

// Zero it to start.
typedef struct gs_facts {
  gs_map by_tag;
  gs_tensor_record **ring;
  size_t added;
} gs_facts;

// A copy of `model`, which the ring holds. NULL when memory runs out.
gs_tensor_record *gs_facts_add(gs_facts *facts, const gs_tensor_record *model);
gs_tensor_record *gs_facts_find(const gs_facts *facts, gs_tag tag);
void gs_facts_free(gs_facts *facts);  // after all other references have gone

// Both accept NULL.
gs_tensor_record *gs_fact_retain(gs_tensor_record *fact);
void gs_fact_release(gs_facts *facts, gs_tensor_record *fact);
void gs_fact_replace(gs_facts *facts, gs_tensor_record **place, gs_tensor_record *fact);  // retains it

static inline gs_tensor_record *gs_fact_origin(gs_tensor_record *bad) {
  return bad->trouble->origin ? bad->trouble->origin : bad;
}

// blame.c: each gives a fact that is not finite its trouble, or is false when memory runs out.
// `asks_for_infinity` says that the operator was given one as a number.
bool gs_blame_operands(gs_tensor_record *result, const gs_record_operand *operands, size_t count,
                       bool asks_for_infinity);
bool gs_blame_source(gs_tensor_record *source);

// Whether this is a bad value of the forward pass that did no harm there, and has now reached the backward
// pass.
bool gs_was_dormant(gs_tensor_record *operand, const gs_tensor_record *result);

#endif
