// The past, and changing it. The caller holds the debugger. The ability "travel" covers gs_debugger_travel
// and gs_debugger_search; "write" covers gs_debugger_write; "replay" covers reading the past, tapes and
// causes.
#ifndef GS_DEBUG_TRAVEL_H
#define GS_DEBUG_TRAVEL_H

#include "debug/debugger.h"

typedef enum gs_travel_mode {
  GS_TRAVEL_STEP,        // to the start of `step`, behind or ahead
  GS_TRAVEL_BACK,        // to before the previous node, passing over bodies
  GS_TRAVEL_BACK_STEPS,  // to the start of the step that is `step` steps behind, or else of step 0
  GS_TRAVEL_HIT,         // to the previous hit
  GS_TRAVEL_WRITE,       // to the node that made the last value of the parameter `name`
} gs_travel_mode;

typedef struct gs_travel {
  gs_travel_mode mode;
  int64_t step;
  const char *root, *name;  // `root` may be ""
} gs_travel;

// The target must be stopped. Like gs_debugger_resume, this returns at once: listeners are told that it has
// resumed, and then of a stop whose `message`, unless "", is a warning. Steps that it has been through before
// raise no hits on the way, and no new ones when it goes on.
gs_status gs_debugger_travel(gs_debugger *debugger, const gs_travel *travel, gs_error *err);

// A value as it is at that moment.
gs_status gs_debugger_read_at(gs_debugger *debugger, const char *root, const char *name, gs_moment at,
                              gs_observation *out_observation, gs_error *err);

// Makes it as if the value had been `tensor` in the current run: an input or parameter from the run's start,
// and any other from when it was last, or is next, computed. The tensor is converted to the value's type, and
// one element stands for all. With no run in progress, that is the latest run that has the value; but before
// the program's end, a parameter is set for the runs to come. It forgets the future. As with
// gs_debugger_travel, a resume and a stop follow.
gs_status gs_debugger_write(gs_debugger *debugger, const char *root, const char *name, gs_tensor *tensor,
                            const char *user, gs_error *err);

// When did the watch first hold? If it ever has, up to now, `found` is called once, and listeners are not
// told.
gs_status gs_debugger_search(gs_debugger *debugger, const gs_watch *watch,
                             void (*found)(void *context, const gs_hit *hit), void *context, gs_error *err);

// For long work under the debugger: tells the listeners, at most ten times a second, and gives GS_CANCELLED
// after gs_debugger_cancel or a kill. `total` is 0 if it is not known.
gs_status gs_debugger_progress(gs_debugger *debugger, const char *what, int64_t done, int64_t total,
                               gs_error *err);

// Any thread, not holding the debugger: ends the long work of whoever holds it. A seek stops where it has
// got to.
void gs_debugger_cancel(gs_debugger *debugger);

#endif
