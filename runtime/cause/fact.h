// What a target tells the cause engine: facts about its tensors, and what each was made from.
//
// A fact is a plain value that holds no tensor, so a path of any length costs the target no memory. It is
// about one element where the target can follow elements, and otherwise about the whole tensor. Whoever
// gives facts is called by one thread at a time.
#ifndef GS_CAUSE_FACT_H
#define GS_CAUSE_FACT_H

#include "graph/position.h"
#include "graph/traits.h"

#define GS_WHOLE_TENSOR SIZE_MAX

// The target's own way to find a tensor again. The engine only compares these.
typedef struct gs_fact_id {
  const void *owner;
  int64_t step, run;
  uint64_t event, slot;
} gs_fact_id;

typedef struct gs_fact {
  gs_fact_id id;
  const gs_value *value;  // NULL for a literal, such as a Python number
  const char *name;
  gs_shape shape;
  gs_summary summary;  // may be left zero, with an element that is not zero of a finite tensor
  size_t offset;       // or GS_WHOLE_TENSOR
  double number;       // the element; or the one that matters, as far as the summary shows it
  gs_dtype dtype;
  bool is_mask;     // the target already knows that all of the tensor's infinities are masks
  bool is_dormant;  // a bad value of the forward pass that did no harm there, met in the backward pass
} gs_fact;

typedef enum gs_provenance {
  GS_COMPUTED,
  GS_FROM_INPUT,
  GS_FROM_PARAMETER,
  GS_FROM_BUFFER,
  GS_FROM_CONSTANT,
  GS_FROM_EDIT,        // the user's `set`
  GS_FROM_OUTSIDE,     // written where the debugger does not look
  GS_FROM_COLLECTIVE,  // brought by a collective
} gs_provenance;

typedef enum gs_certainty {
  GS_EXACT,
  GS_GUESSED,    // the operands are a guess, but any that is bad leads to a true origin
  GS_AMBIGUOUS,  // they are a guess, and another guess would lead to another origin
  GS_MISSING,    // some cannot be had
} gs_certainty;

struct gs_operand {
  size_t tensor;  // among a derivation's
  size_t offset;
  double number;
};

// How a tensor, or its element, came to be. Zero it to start; it can be filled again and again.
typedef struct gs_derivation {
  gs_position position;  // its node is NULL for a source; its frames last until the target is next asked
  gs_provenance provenance;
  gs_certainty certainty;
  const char *kernel;  // what the node computes, if not its own operator; "" for a stretch of unknown ones
  bool is_copy;        // it only moved the element
  bool is_update;      // the node wrote it into a parameter or buffer
  size_t omitted;      // nodes between it and its operands that the target no longer has
  GS_VECTOR(gs_fact) tensors;
  // A sum may have millions. An elementwise operator lists its own in order, and a sum of products each
  // product's factors side by side.
  GS_VECTOR(struct gs_operand) operands;
} gs_derivation;

// What last wrote a source.
typedef struct gs_last_write {
  enum {
    GS_NEVER_WRITTEN,
    GS_WRITE_FOUND,      // `fact` is the same element as that run left it
    GS_WRITE_FORGOTTEN,  // by a run that the target no longer has
    GS_WRITE_REPORTED,   // by a run whose fault has been reported
    GS_WRITE_PASSED,     // by a run that was found healthy, so its infinities are masks
  } outcome;
  gs_fact fact;
  gs_position position;
} gs_last_write;

typedef struct gs_summary_point {
  int64_t step, run;
  gs_summary summary;
} gs_summary_point;

typedef struct gs_fact_source {
  // `out` comes cleared.
  gs_status (*derive)(void *context, const gs_fact *fact, gs_derivation *out, gs_error *err);

  // The rest may be NULL.
  gs_status (*last_write)(void *context, const gs_fact *source, gs_last_write *out, gs_error *err);
  // For a target that follows whole tensors, and may have the elements at an origin: see
  // gs_derivation_narrow.
  void (*narrow)(void *context, gs_fact *origin, gs_derivation *derivation);
  // The tensor's summaries in the runs that led up to it, newest first. Gives their number.
  size_t (*history)(void *context, const gs_fact *fact, gs_summary_point *out_points, size_t room);
  void *context;
  bool follows_elements;
} gs_fact_source;

// Of a whole tensor. `number` is its worst element: a NaN, an infinity, or else the largest.
gs_fact gs_fact_of_summary(const gs_value *value, gs_dtype dtype, const gs_shape *shape,
                           const gs_summary *summary);
gs_fact gs_fact_of_literal(double number);

// Whether the element is `number`, or the summary shows that some element is.
bool gs_fact_holds(const gs_fact *fact, double number);

void gs_derivation_clear(gs_derivation *derivation);
void gs_derivation_free(gs_derivation *derivation);

// Adds the tensor, and the fact as an operand. False when memory runs out.
bool gs_derivation_add(gs_derivation *derivation, const gs_fact *fact);
gs_fact gs_derivation_operand(const gs_derivation *derivation, size_t index);
const gs_traits *gs_derivation_traits(const gs_derivation *derivation);
bool gs_derivation_has_elements(const gs_derivation *derivation);

// Narrows a whole result to the first bad element that its node made, and, if the node is elementwise, the
// operands to theirs. `tensors` has one for each operand, any of which may be NULL.
void gs_derivation_narrow(gs_derivation *derivation, gs_fact *result, const gs_tensor *elements,
                          gs_tensor *const *tensors);

#endif
