// What is remembered of a tensor once it has been looked at: its summary, where it was made and, if it is not
// finite, whose fault that is.
//
// The blame is settled as each tensor is made, while its operands can still be read. So a record that is not
// finite keeps the way back to its origin alive, and all others can be forgotten in turn. Records are counted
// by reference, and belong to whoever holds the debugger.
#ifndef GS_OBSERVE_RECORD_H
#define GS_OBSERVE_RECORD_H

#include "cause/fact.h"
#include "observe/host_tensor.h"

// The host's name for a record. It is even, and has GS_SHARED added if a collective has had the tensor since.
typedef uint64_t gs_tag;
enum { GS_SHARED = 1 };

// The tag of memory that has yet to be written.
#define GS_BLANK (UINT64_C(1) << 62)

typedef struct gs_record gs_record;

// An operand as an operator found it: perhaps only a part of what its record describes.
typedef struct gs_found_operand {
  gs_record *record;  // NULL for a literal, and for a tensor that was never seen
  gs_fact fact;       // graphs move as they grow, so its `value` only tells a tensor from a literal
  struct gs_operand narrowed;
} gs_found_operand;

// Of a record that is not finite. It holds a reference to each record that it points to.
typedef struct gs_trouble {
  gs_record *origin;  // NULL at the origin
  size_t distance;    // from the origin, in links that are kept; for an origin, how many it keeps alive
  size_t omitted;     // links between this and its operand
  gs_provenance provenance;
  gs_certainty certainty;
  bool is_mask;
  bool is_used;      // a node has passed it on, or discarded it
  bool is_decisive;  // it has decided something, or been assigned to a parameter

  // For an origin.
  size_t offset;         // of the first bad element that it made, or GS_WHOLE_TENSOR
  gs_id first_consumer;  // of a source
  bool has_reached_loss, is_reported;
  bool is_guarded, is_replayed;  // it stands for a call that was not looked into; the host has had its try
  char *remark;                  // the host's, for the reason; or NULL
  bool is_doubted;               // and that makes the cause unsure

  size_t operand_count;
  gs_found_operand operands[];  // an origin's own; otherwise the one that is to blame
} gs_trouble;

struct gs_record {
  gs_tag tag;
  unsigned references;
  struct gs_traced_root *root;
  const struct gs_slot *slot;  // NULL for a source
  gs_id node, value;
  int64_t step, run;
  struct gs_traced_variable *variable;  // the parameter or buffer that it is the content of, or NULL
  gs_tag previous;                      // of that variable, or else of its value
  gs_tag operands[2];                   // the first two, by which a zero is followed back
  size_t operand_count;
  int64_t rows;             // of the input that it was computed from, or 0
  gs_trouble *trouble;      // NULL if it is finite
  gs_record *beneath;       // a bad record that this one overwrote only a part of
  gs_reduction *reduction;  // NULL unless a device made the summary
  bool is_partial, is_summarised, is_edited;
  gs_dtype dtype;
  gs_summary summary;
  gs_shape shape;
};

// The latest `capacity` records, and older ones while something refers to them. Set that, and zero the rest.
typedef struct gs_journal {
  size_t capacity;
  gs_map by_tag;
  gs_record **ring;
  size_t added;
} gs_journal;

// A copy of `model`, which the ring holds. NULL when memory runs out.
gs_record *gs_journal_add(gs_journal *journal, const gs_record *model);
gs_record *gs_journal_find(const gs_journal *journal, gs_tag tag);
void gs_journal_free(gs_journal *journal);  // after all other references have gone

// These accept NULL.
void gs_trouble_free(gs_journal *journal, gs_trouble *trouble);
gs_record *gs_record_retain(gs_record *record);
void gs_record_release(gs_journal *journal, gs_record *record);
void gs_record_replace(gs_journal *journal, gs_record **place, gs_record *record);  // retains it

static inline gs_record *gs_record_origin(gs_record *bad) {
  while (bad->trouble->origin) bad = bad->trouble->origin;  // a replay moves it further back
  return bad;
}

static inline bool gs_record_is_faulty(const gs_record *record) {
  return record && record->trouble && !record->trouble->is_mask;
}

#endif
