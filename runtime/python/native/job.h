// A job that runs its own operators and tells the debugger of each, as PyTorch does. Its graphs are learnt as
// it runs, nothing can be run again, and causes come from summaries.
//
// Any thread may call these, not holding the debugger; calls take turns, and a stop lasts inside one. Those
// that give a status give GS_CANCELLED once the job is to end. Strings and lists are copied.
#ifndef GS_PYTHON_JOB_H
#define GS_PYTHON_JOB_H

#include "link/link.h"
#include "python/native/fact.h"
#include "report/show.h"

typedef struct gs_tracer gs_tracer;
typedef struct gs_traced_root gs_traced_root;
typedef struct gs_slot gs_slot;

// A tensor that the host is asked for. Unless it is a variable, this is how it lay when it was made.
typedef struct gs_host_location {
  const char *root, *name;
  gs_dtype dtype;
  const gs_shape *shape;
  const gs_layout *layout;
} gs_host_location;

typedef struct gs_training {
  bool is_frozen;
  bool has_optimizer;  // that has stepped
  gs_tag gradient;     // from the latest backward passes, or 0
  bool has_had_backward;
} gs_training;

// Each is called by whichever thread holds the debugger.
typedef struct gs_host {
  gs_status (*read)(void *context, const gs_host_location *where, bool may_lend, gs_tensor **out_tensor,
                    gs_error *err);
  gs_status (*write)(void *context, const gs_host_location *where, const gs_tensor *content, gs_error *err);
  gs_training (*training)(void *context, const char *root, const char *parameter);
  void (*hit)(void *context, const char *json);  // before the hit is reported anywhere else
  bool (*is_interrupted)(void *context);         // asked while stopped
  void *context;
} gs_host;

typedef struct gs_tracer_options {
  gs_debugger_options debugging;
  gs_format format;
  gs_host host;
  bool has_rank;
  uint32_t rank;
} gs_tracer_options;

gs_status gs_tracer_create(const gs_tracer_options *options, gs_tracer **out_job, gs_error *err);
gs_status gs_tracer_watch(gs_tracer *job, const char *text, gs_error *err);

// If this fails, the job goes on alone and never stops.
gs_status gs_tracer_attach(gs_tracer *job, gs_link_options options, gs_error *err);

typedef struct gs_tracer_outcome {
  uint64_t hits, unchecked;
  bool killed;
} gs_tracer_outcome;

// Reports the end. `error` may be NULL. It is called once.
gs_tracer_outcome gs_tracer_end(gs_tracer *job, const char *error);
void gs_tracer_destroy(gs_tracer *job);

// ---- What the job is made of. All of it lasts as long as the job.

// Roots of one family, such as a model's training and its evaluation, have the same variables.
gs_status gs_tracer_add_root(gs_tracer *job, const char *name, const char *family, gs_traced_root **out_root,
                             gs_error *err);

typedef enum gs_phase { GS_FORWARD, GS_BACKWARD, GS_OPTIMIZER, GS_PHASE_LIMIT } gs_phase;

// A node but for its operands, which show only as it runs.
typedef struct gs_slot_plan {
  const char *name, *op, *scope;
  const char *kernel;  // what it computes, if that is not `op`: "div", within the operator "SqrtBackward0"
  gs_phase phase;
  gs_kind kind;  // of its outputs
  bool is_temporary;
  GS_VECTOR(const char *) outputs;
  GS_VECTOR(gs_source_line) lines;
} gs_slot_plan;

gs_status gs_tracer_add_slot(gs_tracer *job, gs_traced_root *root, const gs_slot_plan *plan,
                             gs_slot **out_slot, gs_error *err);

// ---- As it runs

// GS_WANTS_*, as of the latest call; `poll` makes one. Neither waits for a stop to end.
unsigned gs_tracer_wants(const gs_tracer *job);
void gs_tracer_poll(gs_tracer *job);
size_t gs_tracer_ranges(gs_tracer *job, double (*out_ranges)[2]);  // at most GS_MAX_RANGES
void gs_tracer_count_collectives(gs_tracer *job, uint64_t count);

void gs_tracer_set_step(gs_tracer *job, int64_t step);
gs_status gs_tracer_begin_run(gs_tracer *job, gs_traced_root *root, int64_t run);

typedef enum gs_source_sort { GS_SOURCE_INPUT, GS_SOURCE_PARAMETER, GS_SOURCE_BUFFER } gs_source_sort;

// A tensor that no node made, or a variable that has changed out of sight.
typedef struct gs_source {
  gs_traced_root *root;
  const char *name;
  gs_source_sort sort;
  bool is_shared;    // no other variable has its name
  gs_tag tag, from;  // `from` is what the tensor was known as, or 0
  gs_host_tensor host_tensor;
} gs_source;

gs_status gs_tracer_note(gs_tracer *job, const gs_source *source, gs_error *err);

enum {
  GS_ASKS_FOR_INFINITY = 1,
  GS_IS_LOSS = 2,
  GS_IS_UNWATCHED = 4,  // no watch but `fault` looks at it this time
  GS_IS_UPDATE = 8,     // the result is a parameter's new value, and the last operand that parameter before
  GS_IS_JUDGED = 16,    // as by gs_tracer_judge
};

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
  // Gives an operand as it is now, or false. Only called if there is a need.
  bool (*describe)(void *context, size_t operand, gs_host_tensor *out_host_tensor);
  void *context;
  const gs_traced_result *results;  // one for each of the slot's outputs
  gs_tag first_tag;                 // they get this and the following ones
} gs_traced_call;

size_t gs_slot_outputs(const gs_slot *slot);

// May be left out unless GS_WANTS_STOPS. It needs no results.
gs_status gs_tracer_before(gs_tracer *job, const gs_traced_call *operation, gs_error *err);
gs_status gs_tracer_after(gs_tracer *job, const gs_traced_call *operation, gs_error *err);

// Those of the tensors that are not finite are faults.
gs_status gs_tracer_judge(gs_tracer *job, const gs_tag *tags, size_t count);

#endif
