// Chooses which of a hit's tensors go to the server with it, so that they outlast the target. They are
// copied while the target waits, so there is an allowance. Zero it to start. Not thread-safe.
#ifndef GS_LINK_EVIDENCE_H
#define GS_LINK_EVIDENCE_H

#include "debug/event.h"

enum { GS_MAX_EVIDENCE = 8 };

typedef struct gs_evidence {
  size_t spent_bytes;  // of the allowance, as it was at `spent_ns`
  int64_t spent_ns;
  // What has been chosen at the latest hit's node, since several hits there share their tensors.
  const gs_graph *root;
  int64_t step, run;
  uint64_t event;
  const char *names[2 * GS_MAX_EVIDENCE];
  size_t name_count;
} gs_evidence;

// The hit's own tensor, its batch, and its node's operands; one that went with an earlier hit has no tensor.
// `unsent_bytes` are of those that the server has yet to
// acknowledge, and each byte counts `crowding` times. Gives how many there are.
size_t gs_evidence_choose(gs_evidence *evidence, const gs_hit *hit, size_t unsent_bytes, uint32_t crowding,
                          gs_evidence_tensor out_evidence[GS_MAX_EVIDENCE]);

#endif
