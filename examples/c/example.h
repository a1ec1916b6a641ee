// What the examples share: a session that attaches to the server named on the command line, if any, and
// prints its hits.
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <graphstep.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(gs_result result) {
  if (result == GS_DONE) return;
  fprintf(stderr, "%s\n", gs_last_error());
  exit(1);
}

static inline void print_hit(void *context, const gs_hit_report *hit) {
  (void)context;
  printf("step %" PRId64 ", root %s, node %s: '%s' holds on %s\n", hit->step, hit->root, hit->node,
         hit->watch, hit->tensor);
}

static inline gs_session *open_session(const char *server) {
  gs_session *session;
  check(gs_session_open(
      &(gs_session_options){.server = server, .on_hit = server ? "stop" : "continue", .hit = print_hit},
      &session));
  return session;
}

#endif
