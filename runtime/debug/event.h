// What a debugger reports. An event borrows everything, and lasts only for the listener's call.
#ifndef GS_DEBUG_EVENT_H
#define GS_DEBUG_EVENT_H

#include "debug/condition.h"
#include "graph/position.h"

typedef struct gs_evidence_tensor {
  const gs_value *value;
  gs_tensor *tensor;
} gs_evidence_tensor;

typedef struct gs_hit {
  double time_s;
  gs_position position;
  uint64_t watch_id;
  const char *watch;
  // Set for a `fault`, a `spike` and a `mistake`, and for a watch's first hit on a tensor that is not finite;
  // otherwise NULL. See cause.h. A fault in an input or parameter is positioned at its first consumer.
  const struct gs_cause *cause;
  const gs_value *value;
  gs_tensor *tensor;
  gs_tensor *const *operands;       // the inputs of the position's node, each of which may be NULL; or NULL
  const gs_evidence_tensor *batch;  // the root's inputs, at a spike
  size_t batch_count;
  gs_summary summary;
  const gs_reading *readings;
  size_t reading_count;
  uint64_t group;  // as in the API's Hit
  bool inherited;
  bool stops;     // a stop, or the end, follows this node's hits
  bool advisory;  // it must not end the job, change its exit status, or use up what the job saves at a hit
} gs_hit;

typedef enum gs_stop_reason {
  GS_STOP_START,
  GS_STOP_HIT,
  GS_STOP_BREAKPOINT,
  GS_STOP_STEP,
  GS_STOP_PAUSE,
  GS_STOP_ERROR,
  GS_STOP_END,
  GS_STOP_TRAVEL,
  GS_STOP_EDIT,
  GS_STOP_REASON_LIMIT
} gs_stop_reason;

extern const char *const gs_stop_reason_names[GS_STOP_REASON_LIMIT];

typedef struct gs_stop {
  gs_position position;
  gs_stop_reason reason;
  bool after;  // the node has run
  uint64_t breakpoint_id;
  const char *message;  // the error with GS_STOP_ERROR; otherwise a warning, or ""
} gs_stop;

typedef struct gs_sample {
  uint64_t pin_id;
  int64_t step;
  gs_summary summary;
} gs_sample;

// A client has set a tensor.
typedef struct gs_edit_event {
  gs_position position;
  const gs_graph *root;
  const gs_value *value;
  const char *user;  // "" if it is not known
} gs_edit_event;

// These three are as in the API.
typedef struct gs_mistake {
  const char *rule, *tensor, *reason, *remedy;
  gs_position position;
  bool is_hit;  // of the watch `mistake`, which the listeners have just been told of
} gs_mistake;

typedef struct gs_unchecked {
  const char *what, *reason;
  gs_position position;  // of a run, with no node
} gs_unchecked;

typedef struct gs_coverage {
  uint64_t tensors, watches, unchecked;
} gs_coverage;

typedef struct gs_end {
  int64_t steps;      // completed
  const char *error;  // "" unless it failed
  bool killed;
  gs_coverage coverage;
} gs_end;

// Each function may be NULL. They are called one at a time, by the thread that holds the debugger, with
// the target waiting: so they must be quick, and must not call the debugger.
typedef struct gs_listener {
  void (*root_added)(void *context, const gs_graph *root);  // the graph lasts as long as the debugger is used
  void (*own_watch_set)(void *context, uint64_t id, const char *text);  // one with a local id
  void (*run_began)(void *context, const gs_position *position);
  void (*hit)(void *context, const gs_hit *hit);
  void (*mistake)(void *context, const gs_mistake *mistake);
  void (*failed)(void *context, const struct gs_cause *cause);  // a node has, and this is why
  void (*unchecked)(void *context, const gs_unchecked *unchecked);
  void (*stopped)(void *context, const gs_stop *stop);
  void (*resumed)(void *context);
  void (*edited)(void *context, const gs_edit_event *edit);
  void (*sampled)(void *context, const gs_sample *sample);
  // The target has been edited: what it reported from this root of this step on may not come true again.
  void (*rewound)(void *context, int64_t step, size_t root);
  void (*progressed)(void *context, const char *what, int64_t done, int64_t total);
  void (*began_collective)(void *context, uint64_t count);
  void (*ended)(void *context, const gs_end *end);
  bool keeps_tensors;  // it copies the elements of a hit's tensor and operands
  void *context;
} gs_listener;

#endif
