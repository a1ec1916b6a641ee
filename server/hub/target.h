// A target's graphs, and the message that clients see of it.
//
// 1. A root's graph is replaced only when all the parts of the new one have come.
// 2. A change of state is published at once. Other changes set `needs_publish`, and go out at a tick.
#ifndef GS_HUB_TARGET_H
#define GS_HUB_TARGET_H

#include "hub/state.h"

gs_target *gs_target_by_id(const gs_hub *hub, const char *id);  // or NULL
gs_status gs_target_require_live(const gs_target *target, gs_error *err);
bool gs_target_can(const gs_target *target, const char *ability);

gs_status gs_target_take_graph_part(gs_target *target, const gs_pb_graph_part *part, gs_error *err);
void gs_target_root_free(gs_target_root *root);

// The target's own copy of the name, by whose address timelines tell roots apart. NULL if it has no such
// root.
char *gs_target_root_name(const gs_target *target, const char *name);

// As in Target.watch_hits. A count is forgotten with its watch, or when that is edited.
uint64_t gs_target_watch_hits(const gs_target *target, uint64_t watch_id);
void gs_target_count_watch_hits(gs_target *target, uint64_t watch_id, uint64_t count);
void gs_target_forget_watch_hits(gs_target *target, uint64_t watch_id);

void gs_target_publish(gs_target *target);
void gs_targets_tick(gs_hub *hub);

gs_pb_target **gs_targets_describe(gs_hub *hub, size_t *out_count);

const gs_graph **gs_target_graphs(const gs_target *target, size_t *out_count);

#endif
