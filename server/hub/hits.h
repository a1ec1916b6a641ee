// Takes in hits, and lists them.
//
// 1. Ids rise across all targets, so merging logs by id gives the order of arrival.
// 2. Every hit is counted: it is in the log, folded into one that is, or dropped. Dropping any is an
// unchecked.
#ifndef GS_HUB_HITS_H
#define GS_HUB_HITS_H

#include "hub/state.h"

typedef struct gs_hit_ref {
  gs_target *target;  // NULL if there is no such hit
  size_t at;          // in its log
} gs_hit_ref;

void gs_hits_record(gs_target *target, gs_pb_hit *hit, bool stops);

// The target has stopped where it had hits before, so those are the causes of this stop too.
void gs_hits_stop_again(gs_target *target, const gs_pb_position *position);

// Counts as dropped those of the hits that servers have acknowledged which this one has never had.
void gs_hits_count_missed(gs_target *target, uint64_t acknowledged);
void gs_hits_show_counts(gs_target *target);
void gs_hits_trim(gs_target *target);

// The hit with which the job's latest fault began.
gs_hit_ref gs_hits_first_bad(const gs_job *job);

// A `limit` of 0 gives the default page.
gs_pb_hit_list gs_hits_after(gs_target_span targets, uint64_t after_id, size_t limit);
gs_pb_hit **gs_hits_stopping(gs_target *target, size_t *out_count);    // the causes of its stop or end
const gs_logged_hit **gs_hits_recent(gs_hub *hub, size_t *out_count);  // for a snapshot

#endif
