// Why a value is not finite: the one walk from it back to its origin, for every kind of target.
// A cause borrows the graphs, and owns the rest. One thread at a time uses it.
#ifndef GS_CAUSE_CAUSE_H
#define GS_CAUSE_CAUSE_H

#include "cause/fact.h"

typedef enum gs_link_role {
  GS_LINK_CARRIED,  // it passed the bad value on
  GS_LINK_ORIGIN,
  GS_LINK_ZERO,     // on the way to the zero that was fatal at the origin
  GS_LINK_EXTREME,  // on the way to the large value that was
  GS_LINK_OPERAND,  // on the way to the operand that was out of its range
  GS_LINK_ROLE_LIMIT
} gs_link_role;

extern const char *const gs_link_role_names[GS_LINK_ROLE_LIMIT];

enum { GS_SHOWN_OPERANDS = 4, GS_HISTORY_RUNS = 32 };

typedef struct gs_cause_link {
  gs_link_role role;
  gs_position position;  // its node is NULL for an input or parameter; gs_link_node and gs_link_op name those
  gs_fact fact;
  gs_fact operands[GS_SHOWN_OPERANDS];  // the most telling of `operand_total`
  size_t operand_count, operand_total;
  const char *text;  // such as "0 * -inf is NaN"
  bool is_copy;      // it only moved the element; people need not be shown it
  bool approximate;  // the link to the next is a guess
  size_t omitted;    // links before this one that were not kept

  // The rest is for the wording.
  size_t depth;  // counting the links that were not kept
  const gs_traits *traits;
  const char *kernel;
  gs_provenance provenance;
  bool has_elements, is_update;
  gs_position written_at;  // for a source that an earlier run left; otherwise it has no root
} gs_cause_link;

// A tensor in the runs that led up to the fault, oldest first.
typedef struct gs_summary_history {
  const char *tensor;
  gs_summary_point items[GS_HISTORY_RUNS];
  size_t count;
} gs_summary_history;

// Zero gives the defaults.
typedef struct gs_walk_limits {
  size_t links;     // kept on a path; past that, its middle goes
  size_t retreats;  // from trails that ended in masks; past that, the cause is unsure
} gs_walk_limits;

typedef struct gs_cause {
  // From the value that was asked about back to the origin, and then on to where its operand came from.
  // It is empty if the tensor is healthy, and `reason` then says that.
  GS_VECTOR(gs_cause_link) path;
  size_t origin;           // in the path
  const char *reason;      // a plain sentence
  const char *background;  // where the fatal zero or extreme came from, or ""
  const char *remedy;      // or ""
  bool intended;           // it is a mask, not a fault
  bool unsure;             // the true origin may lie elsewhere: `reason` says why, and there is no remedy
  bool from_other_rank;
  bool was_reported;   // the trail led to a fault that has been reported, and was left there, with no origin
  bool has_summaries;  // it was found from them, so they are worth showing beside any element
  gs_summary_history histories[GS_SHOWN_OPERANDS];
  size_t history_count;

  // Whoever has them may add the origin's tensor, and its node's inputs.
  gs_tensor *tensor;
  GS_VECTOR(gs_tensor *) operands;

  gs_walk_limits limits;
  gs_arena arena, frames;
} gs_cause;

// `limits` may be NULL. Gives NULL when memory runs out.
gs_cause *gs_cause_create(const gs_walk_limits *limits);
void gs_cause_destroy(gs_cause *cause);

// Follows a fact that is not finite to its origin, after any links that the path has, and explains it.
gs_status gs_cause_follow(gs_cause *cause, const gs_fact_source *source, const gs_fact *fact, gs_error *err);

// For a path that begins at a finite value, or is never followed.
gs_status gs_cause_add_link(gs_cause *cause, gs_link_role role, const gs_fact *fact,
                            const gs_derivation *derivation, gs_error *err);

// Makes the fact the whole of the path, as a value that could not be followed.
gs_status gs_cause_give_up(gs_cause *cause, const gs_fact *fact, const gs_position *position, const char *why,
                           gs_error *err);

// For a cause that is `intended`, when its mask has reached what must be finite, such as a loss.
gs_status gs_cause_blame_mask(gs_cause *cause, gs_error *err);

// Adds a sentence to the reason. With `is_doubt`, the cause becomes unsure.
gs_status gs_cause_remark(gs_cause *cause, const char *sentence, bool is_doubt, gs_error *err);

// The first step of the walk, for a target that settles the blame as each tensor is made: the operand that
// accounts for the result, or SIZE_MAX if the result is an origin or a mask.
size_t gs_blamed_operand(const gs_fact *result, const gs_derivation *derivation);

// The node's name and operator; for a source, its own name and "Input" or "Parameter".
const char *gs_link_node(const gs_cause_link *link);
const char *gs_link_op(const gs_cause_link *link);

// "log at train.py:13" or "the input x", in the cause's arena.
const char *gs_link_place(gs_cause *cause, const gs_cause_link *link);

#endif
