// What a job and a dump have in common as a link's target. One thread owns each, and the link's threads have
// it when that thread lets them in through the mailbox.
#ifndef GS_MINDSPORE_TARGET_H
#define GS_MINDSPORE_TARGET_H

#include "link/target.h"
#include "mindspore/coverage.h"
#include "mindspore/mailbox.h"

typedef struct gs_ms_server {
  const char *address;
  const char *token;  // NULL to find it as a client does
} gs_ms_server;

// It is the first member of a job and of an archive, so that one context serves for both.
typedef struct gs_ms_target {
  gs_ms_mailbox *mailbox;
  gs_ms_coverage *coverage;
  gs_probes probes;
  const gs_listener *listener;  // NULL while it has no link
  gs_link *link;
  int64_t steps;  // completed
  bool is_stopped, is_detached;
  atomic_bool is_cancelled;  // nobody waits for the query that is being answered
} gs_ms_target;

#define GS_MS_TELL(target, event, ...)                                       \
  ((target)->listener && (target)->listener->event                           \
       ? (target)->listener->event((target)->listener->context, __VA_ARGS__) \
       : (void)0)

// All but `obey`, `answer`, the abilities and the refusals.
gs_link_target gs_ms_target_table(gs_ms_target *target);

void gs_ms_target_report_end(gs_ms_target *target, bool killed);

// One that has reported no end is lost. Nothing of it is the link's after this.
void gs_ms_target_close(gs_ms_target *target);

#endif
