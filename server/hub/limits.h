// How much a server takes on. docs/reference/limits.md states these, and what happens past each.
#ifndef GS_HUB_LIMITS_H
#define GS_HUB_LIMITS_H

enum {
  GS_MAX_CONNECTED_TARGETS = 1024,
  GS_MAX_SUBSCRIBERS = 256,
  GS_MAX_WAITING_CALLS = 1024,  // for a target's stop or reply
  GS_MAX_RULES = 100000,        // watches, and as many breakpoints
  GS_MAX_OWN_WATCHES = 100,     // that are listed of one target
  GS_MAX_TOKENS = 10000,        // of one user

  GS_MAX_SUBSCRIBER_BYTES = 4 << 20,  // queued for one
  GS_MAX_EVENT_BYTES = 64 << 20,      // queued for all

  GS_MAX_HITS_PER_S = 10000,
  GS_MAX_HIT_BURST = 50000,
  GS_MAX_SENT_HITS_PER_S = 5000,  // each counted once for each client
  GS_MAX_SENT_HIT_BURST = 20000,

  GS_MAX_GONE_TARGETS = 512,
  GS_MAX_GONE_BYTES = 64 << 20,  // of their packed graphs and hits
};

#endif
