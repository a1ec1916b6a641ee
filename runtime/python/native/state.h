// A job's insides, which belong to whoever holds the debugger. Private to runtime/python/native.
#ifndef GS_PYTHON_STATE_H
#define GS_PYTHON_STATE_H

#include <pthread.h>

#include "debug/executor.h"
#include "python/native/job.h"
#include "report/printer.h"

// A parameter or a buffer.
typedef struct gs_traced_variable {
  const char *name;
  const char *full_name;  // in roots of other families
  gs_traced_root *home;   // where it was first met
  bool is_buffer, is_shared;
  gs_tensor_record *latest;
  gs_tag checked;  // the fact that watches last saw
} gs_traced_variable;

typedef struct gs_value_state {
  gs_tensor_record *latest;
  gs_layout layout;              // of that
  gs_traced_variable *variable;  // that it stands for, or NULL
  int64_t faulty_until;  // the last step in which a fault from here is still the one that was reported
} gs_value_state;

struct gs_traced_root {
  gs_graph *graph;
  const char *family;
  GS_VECTOR(gs_value_state) values;
  GS_VECTOR(gs_id) inputs, updated;  // which the graph borrows
  gs_map stand_ins;  // the values that stand for variables and for other roots' values, plus one
  int64_t run;
  uint64_t event;
  bool has_changed;  // since its graph was published
};

enum { GS_MAX_VARIANTS = 8 };

struct gs_slot {
  gs_traced_root *root;
  gs_node model;
  const char *kernel;
  gs_phase phase;
  gs_id variants[GS_MAX_VARIANTS];  // a node for each set of sources that it has had
  size_t variant_count, rewirings;
};

struct gs_tracer {
  pthread_mutex_t turn;  // held for a whole call, since a stop lets go of the debugger
  atomic_uint wants;
  gs_debugger *debugger;
  gs_link *link;
  gs_tracer_options options;
  gs_printer printer;
  gs_listener listener;
  uint64_t watch_count;  // of its own

  GS_VECTOR(gs_traced_root *) roots;
  gs_map variables;  // by full name
  gs_facts facts;
  gs_arena arena;
  int64_t step, publish_due_ns;
  int64_t steps_to_bad_loss;  // up to and including the last step that had one

  // Of the operation in hand.
  GS_VECTOR(gs_record_operand) operands;
  GS_VECTOR(gs_id) inputs;
};

// job.c: every call is made between these two.
gs_tracer *gs_tracer_enter(gs_tracer *job);
gs_status gs_tracer_leave(gs_tracer *job, gs_status status);

// wiring.c
gs_traced_root *gs_tracer_root_of(const gs_tracer *job, const gs_graph *graph);
gs_status gs_root_value(gs_traced_root *root, const char *name, gs_kind kind, gs_id *out_id, gs_error *err);
gs_status gs_tracer_variable(gs_tracer *job, const gs_source *source, gs_traced_variable **out_variable,
                             gs_error *err);
gs_status gs_root_value_of_variable(gs_traced_root *root, gs_traced_variable *variable, gs_id *out_id,
                                    gs_error *err);
// Gives a value the type of its first fact.
void gs_root_learn_type(gs_traced_root *root, gs_id value, const gs_tensor_record *fact);
// Finds or adds the slot's node for the job's `operands`, and sets its `inputs`.
gs_status gs_tracer_wire(gs_tracer *job, gs_slot *slot, const gs_node **out_node, gs_error *err);
gs_status gs_tracer_learn_update(gs_tracer *job, gs_traced_root *root, gs_id parameter, gs_id new_value,
                                 gs_error *err);
// Sends the graphs that have changed: at once if it `must`, else at most once a second.
void gs_tracer_publish(gs_tracer *job, bool must);
void gs_root_destroy(gs_tracer *job, gs_traced_root *root);

// access.c. A summary-only tensor may have the operation look at an operand, or a result, for as long
// as that lasts.
gs_tensor *gs_fact_summary_tensor(const gs_tensor_record *fact);  // NULL when memory runs out
typedef struct gs_sight {
  gs_attachment attachment;
  const gs_tensor_record *fact;
  const gs_traced_call *operation;
  const gs_host_tensor *result;  // NULL for an operand
  size_t operand;
} gs_sight;
gs_tensor *gs_sight_summary_tensor(gs_sight *sight);
gs_abilities gs_tracer_abilities(gs_tracer *job);
const gs_tensor_record *gs_root_latest(const gs_traced_root *root, gs_id value);

// verdict.c
void gs_report_fault(gs_tracer *job, gs_tensor_record *victim);
gs_status gs_tracer_explain(void *job, const gs_graph *graph, gs_id value, gs_cause *cause, gs_error *err);

// reason.c: these write into the cause, where running out of memory shows.
const char *gs_fact_name(const gs_tensor_record *fact);
const char *gs_describe_badness(gs_cause *cause, const gs_summary *summary);
// Gives the operand that was fatal, or NULL.
const gs_record_operand *gs_explain_origin(gs_cause *cause, gs_tensor_record *origin);
void gs_explain_idleness(gs_cause *cause, const char *name, const gs_training *training,
                         const gs_tensor_record *gradient);

#endif
