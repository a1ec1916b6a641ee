// A Python process under the debugger: its tracer, its link to the server, and what it prints.
//
// Any thread may call these, not holding the debugger. Calls take turns, and a stop lasts inside one.
#ifndef GS_PYTHON_JOB_H
#define GS_PYTHON_JOB_H

#include "guard/guard.h"
#include "link/link.h"
#include "observe/tracer.h"
#include "report/show.h"

typedef struct gs_python_job gs_python_job;

// Each is called by whichever thread holds the debugger.
typedef struct gs_python_host {
  gs_host tensors;                               // its context serves the rest too
  void (*hit)(void *context, const char *json);  // before the hit is reported anywhere else
  bool (*is_interrupted)(void *context);         // asked while stopped
} gs_python_host;

typedef struct gs_python_options {
  gs_debugger_options debugging;
  gs_format format;
  gs_python_host host;
  size_t records;
} gs_python_options;

gs_status gs_python_create(const gs_python_options *options, gs_python_job **out_job, gs_error *err);
gs_status gs_python_watch(gs_python_job *job, const char *text, gs_error *err);

// Makes it a job of ONNX models that run elsewhere, before anything else is done with it. Its tracer stays
// idle.
gs_status gs_python_start_guard(gs_python_job *job, gs_guard_options options, gs_error *err);

// If this fails, the job goes on alone and never stops.
gs_status gs_python_attach(gs_python_job *job, gs_link_options options, gs_error *err);

typedef struct gs_python_outcome {
  uint64_t hits, unchecked;
  bool killed;
} gs_python_outcome;

// Reports the end. `error` may be NULL. It is called once.
gs_python_outcome gs_python_end(gs_python_job *job, const char *error);
void gs_python_destroy(gs_python_job *job);

// The tracer is used between these two.
gs_tracer *gs_python_enter(gs_python_job *job);
unsigned gs_python_leave(gs_python_job *job);  // gives GS_WANTS_* and the tracer's alerts

// These come between them too.
gs_debugger *gs_python_debugger(const gs_python_job *job);
gs_guard *gs_python_guard(const gs_python_job *job);
void gs_python_publish(gs_python_job *job);  // the graphs that have changed, if that is due
// Prints the cause if the job prints JSON. The caller frees the text.
gs_status gs_python_explain_failure(gs_python_job *job, const gs_traced_call *call, const char *detail,
                                    char **out_text, gs_error *err);

// These do not wait for a stop to end.
unsigned gs_python_poll(gs_python_job *job);  // gives GS_WANTS_*
bool gs_python_is_stopped(gs_python_job *job);
size_t gs_python_ranges(gs_python_job *job, double (*out_ranges)[2]);  // at most GS_MAX_RANGES
void gs_python_count_collectives(gs_python_job *job, uint64_t count);

#endif
