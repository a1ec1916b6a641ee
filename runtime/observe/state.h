// A tracer's insides, which belong to whoever holds the debugger. Private to runtime/observe.
//
// Each file calls only those that come before it:
//
//   record, root, slot   what is remembered, and the graphs
//   facts, blame, call   records as cause/ takes them; whose fault each is; making them
//   idleness, verdict    causes, and hits
//   suspect, failure     which records become hits; the cause of an error
//   access, display      for a host whose tensors are out of reach
//   unused               for one that has them
#ifndef GS_OBSERVE_STATE_H
#define GS_OBSERVE_STATE_H

#include "observe/tracer.h"

// A parameter or a buffer.
typedef struct gs_traced_variable {
  const char *name;
  const char *full_name;  // in roots of other families
  gs_traced_root *home;   // where it was first met
  bool is_buffer, is_shared;
  gs_record *latest;
  gs_tag checked;  // the record that watches last saw
} gs_traced_variable;

typedef struct gs_value_state {
  gs_record *latest;
  gs_traced_variable *variable;  // that it stands for, or NULL
  int64_t faulty_until;  // the last step in which a fault from here is still the one that was reported

  // Of a guarded call's result: where its latest fault began, and how many more need no replay.
  gs_record *last_origin;
  uint32_t patience, spared;
} gs_value_state;

struct gs_traced_root {
  gs_tracer *tracer;
  gs_graph *graph;
  const char *family;
  GS_VECTOR(gs_value_state) values;
  GS_VECTOR(gs_id) inputs, updated;  // which the graph borrows
  GS_VECTOR(gs_slot *) slots;
  gs_map stand_ins;  // the values that stand for variables and for other roots' values, plus one
  int64_t run;
  uint64_t event;
  bool has_changed;  // since its graph was published
};

struct gs_slot {
  gs_traced_root *root;
  gs_node model;
  const char *kernel;
  const gs_traits *traits;
  gs_phase phase;
  GS_VECTOR(gs_id) variants;  // a node for each set of sources that it has had
  size_t rewirings;
};

typedef GS_VECTOR(gs_record *) gs_records;

typedef struct gs_suspect_state {
  gs_record *victim;
  gs_record *guarded;  // the first call that was replayed for it, or NULL
  bool allows_masks;
} gs_suspect_state;

struct gs_tracer {
  gs_debugger *debugger;
  gs_tracer_options options;
  bool has_rank;
  uint32_t rank;
  GS_VECTOR(gs_traced_root *) roots;
  gs_map variables;  // by full name
  gs_journal journal;
  gs_arena arena;
  int64_t step, publish_due_ns;
  bool has_bad_loss;  // the latest was
  unsigned alerts;
  gs_records unused;  // faulty results that are faults unless something is yet made of them
  GS_VECTOR(gs_suspect_state) suspects;
  gs_record *awaited;  // a victim, whose hit comes when its origin is next made

  // Of the call in hand.
  GS_VECTOR(gs_found_operand) operands;
  GS_VECTOR(gs_id) inputs;
};

// root.c
gs_traced_root *gs_tracer_root_of(const gs_tracer *tracer, const gs_graph *graph);
// Tells the debugger that the graph has grown.
gs_status gs_root_announce(gs_traced_root *root, gs_ids newly_updated, gs_error *err);
gs_status gs_tracer_variable(gs_tracer *tracer, const gs_source *source, gs_traced_variable **out_variable,
                             gs_error *err);
const char *gs_variable_name_in(const gs_traced_variable *variable, const gs_traced_root *root);
gs_status gs_root_value_of_variable(gs_traced_root *root, gs_traced_variable *variable, gs_id *out_id,
                                    gs_error *err);
gs_status gs_root_value_of_record(gs_traced_root *root, gs_record *record, gs_id *out_id, gs_error *err);
gs_record *gs_root_latest(const gs_traced_root *root, gs_id value);

// slot.c: sets the tracer's `inputs` from its `operands`, and gives the slot's node for them.
gs_status gs_tracer_wire(gs_tracer *tracer, gs_slot *slot, const gs_node **out_node, gs_error *err);

// facts.c
extern const gs_value gs_unknown_value;  // for an operand that has no record
gs_position gs_record_position(const gs_record *record, gs_id node);
gs_fact gs_record_fact(const gs_record *record);
// Adds the operands to the derivation. False when memory runs out.
bool gs_derive_from(gs_derivation *derivation, const gs_found_operand *operands, size_t count);
gs_status gs_follow_record(gs_tracer *tracer, const gs_record *bad, gs_cause *cause, gs_error *err);

// blame.c: each gives a record that is not finite its trouble.
gs_status gs_blame_source(gs_record *source, gs_provenance provenance, const gs_host_tensor *elements,
                          gs_error *err);
gs_status gs_blame_predecessor(gs_record *source, gs_record *predecessor, gs_error *err);
// The tracer has the call's operands, as it found them.
gs_status gs_blame_operands(gs_tracer *tracer, const gs_traced_call *call, gs_record *result,
                            const gs_host_tensor *elements, gs_error *err);
gs_status gs_blame_replay(gs_journal *journal, gs_record *guarded, gs_record *replayed, gs_error *err);
bool gs_read_operand(const gs_traced_call *call, size_t index, gs_host_tensor *out_host_tensor);

// idleness.c: why a parameter that is finite does not train. It leaves the cause empty if it does.
gs_status gs_explain_idleness(gs_traced_root *root, gs_id parameter, gs_cause *cause, gs_error *err);

// verdict.c. The hit shows the victim; or, given `latest`, the origin with its elements.
void gs_report_fault(gs_tracer *tracer, gs_record *victim, gs_latest_tensor *latest, void *context);
gs_tensor *gs_record_summary_tensor(const gs_record *record);  // NULL when memory runs out

// suspect.c
void gs_suspect(gs_tracer *tracer, gs_record *victim, bool allows_masks);
// For a host that has no use for suspects: whether the victim is to be reported. It is then no longer news.
bool gs_take_as_news(gs_tracer *tracer, gs_record *victim);

// access.c. A summary-only tensor may have the call look at an operand, or a result, for as long as that
// lasts.
typedef struct gs_sight {
  gs_attachment attachment;
  const gs_record *record;
  const gs_traced_call *call;
  const gs_host_tensor *result;  // NULL for an operand
  size_t operand;
} gs_sight;
gs_tensor *gs_sight_summary_tensor(gs_sight *sight);

// call.c
typedef enum gs_effort { GS_SUMMARISE_FAULTS, GS_SUMMARISE_FLOATS, GS_SUMMARISE_ALL } gs_effort;
gs_status gs_take_operands(gs_tracer *tracer, const gs_traced_call *call, gs_error *err);
gs_status gs_take_results(gs_tracer *tracer, const gs_traced_call *call, const gs_node *node,
                          gs_effort effort, gs_error *err);
gs_record *gs_result_record(const gs_traced_call *call, size_t index);

#endif
