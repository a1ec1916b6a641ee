// For a target that runs its own operators and tells the debugger of each: PyTorch, eager calls, and a C
// host's executor. Its graphs are learnt as it runs, nothing can be run again, and causes come from records
// of summaries (record.h).
//
// The caller holds the debugger for every call. Those that give a status may stop, and give GS_CANCELLED once
// the target is to end. Strings and lists are copied, and all that is added lasts as long as the tracer.
#ifndef GS_OBSERVE_TRACER_H
#define GS_OBSERVE_TRACER_H

#include "debug/executor.h"
#include "observe/record.h"

typedef struct gs_tracer gs_tracer;
typedef struct gs_traced_root gs_traced_root;
typedef struct gs_slot gs_slot;

// A tensor that the host is asked for.
typedef struct gs_host_location {
  const char *root, *name;
} gs_host_location;

// In place of a name: the terms of the loss that has just been shown, with the rows of the batch outermost.
#define GS_SAMPLE_LOSSES ":sample_losses"

typedef struct gs_training {
  bool is_frozen;
  bool has_optimizer;  // that has stepped
  bool has_had_backward;
  bool has_gradient, has_zero_gradient;  // from the latest backward passes
  bool is_clipped_away, has_zero_rate;   // in its latest update
} gs_training;

// For gs_tracer_abilities. Each is called by whichever thread holds the debugger.
typedef struct gs_host {
  gs_status (*read)(void *context, const gs_host_location *where, bool may_lend, gs_tensor **out_tensor,
                    gs_error *err);
  gs_status (*write)(void *context, const gs_host_location *where, const gs_tensor *content, gs_error *err);
  gs_training (*training)(void *context, const char *root, const char *parameter);
  void *context;
} gs_host;

typedef struct gs_tracer_options {
  gs_host host;
  bool (*may_stop)(void *context, bool is_stopped);  // as in gs_abilities
  void *context;
  size_t records;  // of finite tensors that are kept
} gs_tracer_options;

// Borrows the debugger, which must forget its roots before the tracer is destroyed.
gs_status gs_tracer_create(gs_debugger *debugger, const gs_tracer_options *options, gs_tracer **out_tracer,
                           gs_error *err);
void gs_tracer_destroy(gs_tracer *tracer);
void gs_tracer_set_rank(gs_tracer *tracer, uint32_t rank);  // before the first root

// For a host whose tensors are out of the debugger's reach. Any other has use for `explain` alone.
gs_abilities gs_tracer_abilities(gs_tracer *tracer);
gs_status gs_tracer_explain(void *tracer, const gs_graph *root, gs_id value, gs_cause *cause, gs_error *err);

// ---- Graphs. A value keeps its name from run to run, and a node follows its latest operands.

// Roots of one family, such as a model's training and its evaluation, have the same variables.
gs_status gs_tracer_add_root(gs_tracer *tracer, const char *name, const char *family,
                             gs_traced_root **out_root, gs_error *err);
const gs_graph *gs_root_graph(const gs_traced_root *root);

// Finds the value of that name, or adds it.
gs_status gs_root_value(gs_traced_root *root, const char *name, gs_kind kind, gs_id *out_id, gs_error *err);
// Gives it a type, unless it has one.
void gs_root_learn_type(gs_traced_root *root, gs_id value, gs_dtype dtype, const gs_shape *shape);
gs_status gs_root_learn_update(gs_traced_root *root, gs_id parameter, gs_id new_value, gs_error *err);

typedef enum gs_phase { GS_NO_PHASE, GS_FORWARD, GS_BACKWARD, GS_OPTIMIZER, GS_PHASE_LIMIT } gs_phase;

// A slot is a node but for its operands, which show only as it runs.
typedef struct gs_slot_plan {
  gs_node node;        // with outputs that gs_root_value gave; a name that is taken becomes NAME#2, and so on
  const char *kernel;  // as in gs_derivation: "div", within the operator "SqrtBackward0"
  gs_phase phase;
  bool is_temporary;
} gs_slot_plan;

gs_status gs_root_add_slot(gs_traced_root *root, const gs_slot_plan *plan, gs_slot **out_slot, gs_error *err);
const gs_node *gs_slot_model(const gs_slot *slot);

// Finds or adds the slot's node for these inputs. Nodes move as the graph grows.
gs_status gs_slot_wire(gs_slot *slot, gs_ids inputs, const gs_node **out_node, gs_error *err);

// Numbers and strings only. Sets `*out_changed` if they differ from those that the node had.
gs_status gs_root_set_attributes(gs_traced_root *root, gs_id node, const gs_node *model, bool *out_changed,
                                 gs_error *err);

// Sends the graphs that have changed, which takes time in proportion to their size: at once if it `must`,
// else at most once a second.
void gs_tracer_publish(gs_tracer *tracer, bool must);

// ---- As it runs

void gs_tracer_set_step(gs_tracer *tracer, int64_t step);
int64_t gs_tracer_step(const gs_tracer *tracer);
gs_status gs_tracer_begin_run(gs_traced_root *root, int64_t run);
bool gs_tracer_has_records(const gs_tracer *tracer);

// A tensor that no node made, or a variable that has changed out of sight.
typedef struct gs_source {
  gs_traced_root *root;
  const char *name;
  gs_provenance provenance;  // an input, a parameter or a buffer
  bool is_shared;            // no other variable has its name
  bool is_brief;             // as with GS_IS_BRIEF
  gs_tag tag, from;          // `from` is what the tensor was known as, or 0
  gs_host_tensor host_tensor;
} gs_source;

gs_status gs_tracer_note(gs_tracer *tracer, const gs_source *source, gs_error *err);

// The tag of the value's latest record, or 0.
gs_tag gs_root_latest_tag(const gs_traced_root *root, gs_id value);
// The value has been made again, unobserved.
void gs_root_forget(gs_traced_root *root, gs_id value);

enum {
  GS_IS_LOSS = 1 << 0,
  GS_IS_UNWATCHED = 1 << 1,  // no watch but `fault` looks at it this time
  GS_IS_UPDATE = 1 << 2,  // the result is a parameter's new value, and the last operand that parameter before
  GS_IS_JUDGED = 1 << 3,  // it must be finite
  GS_IS_OUTPUT = 1 << 4,  // it must be too, but for masks and -inf
  GS_NEEDS_LOSS = 1 << 5,  // an output, or any scalar, is judged as one only if no backward pass follows
  GS_IS_GUARDED = 1 << 6,  // the node stands for a call that the host can replay
  GS_IS_BRIEF = 1 << 7,    // a large result that is finite needs no summary
};

// A number among an operator's arguments. It counts as an operand where the operator's traits say so.
typedef struct gs_literal {
  bool is_given;
  size_t place;  // among the operands
  double number;
} gs_literal;

typedef struct gs_traced_result {
  gs_host_tensor host_tensor;
  gs_tag overwrites;  // or 0
} gs_traced_result;

typedef struct gs_traced_call {
  gs_slot *slot;
  int64_t run;
  unsigned flags;
  const gs_tag *operands;
  size_t operand_count;
  gs_literal literal;
  // Gives an operand as it is now, or false. Only called if there is a need.
  bool (*describe)(void *context, size_t operand, gs_host_tensor *out_host_tensor);
  void *context;
  const gs_traced_result *results;  // one for each of the slot's outputs
  gs_tag first_tag;                 // they get this and the following ones
} gs_traced_call;

// These two wire the node by its operands' tags, and show the debugger summaries. The first needs no
// results, and may be left out unless GS_WANTS_STOPS.
gs_status gs_tracer_before(gs_tracer *tracer, const gs_traced_call *call, gs_error *err);
gs_status gs_tracer_after(gs_tracer *tracer, const gs_traced_call *call, gs_error *err);

// ---- Verdicts, for that host

// Those of the tensors that are not finite become suspects.
void gs_tracer_judge(gs_tracer *tracer, const gs_tag *tags, size_t count, bool allows_masks);
// So do the results that GS_NEEDS_LOSS: a root's scalars as it begins again, or with NULL all of them.
void gs_tracer_judge_unused(gs_tracer *tracer, const gs_traced_root *root);

// These go beside GS_WANTS_*. The last two are given once.
enum {
  GS_HAS_SUSPECTS = 1 << 8,
  GS_MADE_ORIGIN = 1 << 9,
  GS_SPOILT_WEIGHTS = 1 << 10,  // a parameter has been written that is not finite
};
unsigned gs_tracer_take_alerts(gs_tracer *tracer);

typedef struct gs_suspicion {
  gs_tag guarded;      // the result of a call that is to be replayed first, or 0
  const char *origin;  // its name, as far as that is known
  bool is_from_other_rank, is_doubted;
} gs_suspicion;

// The first suspect that is news. It stays the first until it is accepted or dismissed.
bool gs_tracer_next_suspect(gs_tracer *tracer, gs_suspicion *out_suspicion);

// That a replay has given what a guarded call did: the latest record from `first` to `last` that is not
// finite.
typedef struct gs_proof {
  gs_tag guarded, first, last;
  bool is_exact;  // and in as many places
} gs_proof;

gs_status gs_tracer_prove(gs_tracer *tracer, const gs_proof *proof, bool *out_holds, gs_error *err);

// A sentence for the reason of any cause that has the record. A guarded one is then not replayed.
void gs_tracer_remark(gs_tracer *tracer, gs_tag tag, const char *sentence, bool is_doubt);

// For the first suspect. The hit of one that is accepted comes when a replay next makes its origin, so that a
// stop is there; or else with gs_tracer_report.
void gs_tracer_dismiss(gs_tracer *tracer);
void gs_tracer_accept(gs_tracer *tracer);
gs_status gs_tracer_report(gs_tracer *tracer);

// At the slot's node, which has just run and names a tensor that the mistake concerns. It gets its position
// here.
gs_status gs_tracer_report_mistake(gs_tracer *tracer, const gs_slot *slot, gs_mistake mistake, gs_error *err);

// Why a node failed, from its operands. `call` needs no results, and `detail` may be "".
gs_status gs_tracer_explain_failure(gs_tracer *tracer, const gs_traced_call *call, const char *detail,
                                    gs_cause *cause, gs_error *err);

// ---- For a host that has the tensors, and so tells the debugger of its nodes itself. It names no loss: what
// is not finite is a fault if it decides something, is assigned to a parameter, or is left unused.

gs_status gs_tracer_record(gs_tracer *tracer, const gs_traced_call *call, const gs_node *node, gs_error *err);
gs_status gs_tracer_record_assignment(gs_tracer *tracer, gs_tag value, gs_error *err);

// At the end of a run. `latest` gives a borrowed tensor for a hit to carry, or NULL.
typedef gs_tensor *gs_latest_tensor(void *context, const gs_graph *root, gs_id value);
void gs_tracer_judge_run(gs_tracer *tracer, gs_latest_tensor *latest, void *context);

#endif
