// A target's connection to the server. Threads of its own carry the target's events out and the server's
// commands in, so the target never waits for the network. If the server goes away, the link holds events
// back and dials again. In a forked child it does nothing. link/target.h is for a target that has no
// debugger.
#ifndef GS_LINK_LINK_H
#define GS_LINK_LINK_H

#include "debug/debugger.h"

typedef struct gs_link gs_link;

// The strings are copied.
typedef struct gs_link_options {
  const char *server;  // HOST:PORT
  const char *token;   // NULL for $GRAPHSTEP_TOKEN, else the local server's token file
  const char *name;
  bool waits;             // the debugger has `stop_at_start`
  int64_t planned_steps;  // 0 when unknown
  const char *const *notes;
  size_t note_count;
  const struct gs_studies *studies;  // borrowed until the link is closed; may be NULL
  const char *job;                   // NULL unless it is one rank of several
  uint32_t rank, ranks;
} gs_link_options;

// Fails if the server cannot be reached. Returns with the server's watches and breakpoints in place.
// Borrows the debugger, which the caller does not hold, and to which the executor is already attached.
gs_status gs_link_open(const gs_link_options *options, gs_debugger *debugger, gs_link **out_link,
                       gs_error *err);

// Reports the end, unless the debugger has, and waits a few seconds at most until the server has every event.
// The caller does not hold the debugger. Accepts NULL.
void gs_link_close(gs_link *link);

// Any thread may call it.
bool gs_link_is_connected(gs_link *link);

// For a process that is about to exit in the middle of a node: reports that it was killed, and waits
// briefly for the server. Any thread may call it.
void gs_link_abandon(gs_link *link);

#endif
