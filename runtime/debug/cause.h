// Why an element is not finite. A cause borrows the graphs, and owns the rest.
#ifndef GS_DEBUG_CAUSE_H
#define GS_DEBUG_CAUSE_H

#include "debug/debugger.h"

typedef enum gs_role {
  GS_ROLE_CARRIED,  // it passed the bad value on
  GS_ROLE_ORIGIN,
  GS_ROLE_ZERO,     // on the way to the zero that was fatal at the origin
  GS_ROLE_EXTREME,  // on the way to the large value that was
  GS_ROLE_OPERAND,  // on the way to the operand that was out of its range
  GS_ROLE_LIMIT
} gs_role;

extern const char *const gs_role_names[GS_ROLE_LIMIT];

typedef struct gs_element {
  const gs_value *value;
  gs_dtype dtype;
  gs_shape index;
  double number;
  const gs_summary *summary;  // of the whole tensor, where no element is known; otherwise NULL
} gs_element;

enum { GS_SHOWN_OPERANDS = 4 };

typedef struct gs_cause_link {
  gs_role role;
  gs_position position;  // its node is NULL for an input or parameter; gs_link_node and gs_link_op name those
  gs_element element;
  gs_element operands[GS_SHOWN_OPERANDS];  // the most telling of `operand_total`
  size_t operand_count, operand_total;
  const char *text;  // such as "0 * -inf is NaN"
  bool is_copy;      // it only moved the element; people need not be shown it
  bool approximate;  // the link to the next is a guess, as this operator does not list its sources
  size_t omitted;    // links before this one that were not kept
} gs_cause_link;

// A tensor in the runs that led up to the fault, oldest first.
typedef struct gs_run_up {
  const char *tensor;
  struct gs_run_up_point {
    int64_t step, run;
    gs_summary summary;
  } * items;
  size_t count;
} gs_run_up;

typedef struct gs_cause {
  // From the element that was asked about back to the origin, and then on to where its operand came from.
  // It is empty if the tensor is healthy, and `reason` then says that.
  GS_VECTOR(gs_cause_link) path;
  size_t origin;           // in the path
  const char *reason;      // a plain sentence
  const char *background;  // where the fatal zero or extreme came from, or ""
  const char *remedy;      // or ""
  bool intended;           // it is a mask, not a fault
  bool unsure;             // the true origin may lie elsewhere: `reason` says why, and there is no remedy
  bool from_other_rank;
  gs_run_up run_up[GS_SHOWN_OPERANDS];
  size_t run_up_count;
  gs_tensor *tensor;                // the origin's; this and the rest are private
  GS_VECTOR(gs_tensor *) operands;  // of the origin's node
  bool is_known;                    // the trail led to a fault that has been reported, and was left there
  gs_arena arena;
} gs_cause;

// The node's name and operator; for a source, its own name and "Input" or "Parameter".
const char *gs_link_node(const gs_cause_link *link);
const char *gs_link_op(const gs_cause_link *link);

// Follows one element back: the one at `offset`, or with SIZE_MAX the worst. `at` is as for
// gs_debugger_read_at. The caller holds the debugger.
gs_status gs_debugger_why(gs_debugger *debugger, const char *root, const char *name, gs_moment at,
                          size_t offset, gs_cause **out_cause, gs_error *err);
void gs_cause_destroy(gs_cause *cause);

// For an executor that finds causes itself. NULL when memory runs out.
gs_cause *gs_cause_create(void);

typedef struct gs_number_text {
  char text[40];
} gs_number_text;
gs_number_text gs_number_format(gs_dtype dtype, double number);

#endif
