// The hits that are kept of one target, packed, by rising id. Zero it to start.
#ifndef GS_HUB_HIT_LOG_H
#define GS_HUB_HIT_LOG_H

#include "base/arena.h"
#include "base/vector.h"
#include "rpc/messages.h"

typedef struct gs_logged_hit {
  uint64_t id, count, group, incident;
  int64_t step;
  uint64_t watch;                                                        // a hash of its text
  bool leads;                                                            // it is the first of its group
  enum { GS_FROM_OTHER_RANK, GS_UNEXPLAINED, GS_EXPLAINED } cause_rank;  // the higher, the more it tells
  size_t size;
  uint8_t *bytes;
} gs_logged_hit;

typedef struct gs_id_range {
  uint64_t first, last;
} gs_id_range;

typedef struct gs_hit_log {
  GS_VECTOR(gs_logged_hit) hits;
  uint64_t total, dropped, coalesced;  // of the hits' counts
  uint64_t last_group;
  size_t bytes;
  uint64_t last_saved;          // an id
  GS_VECTOR(gs_id_range) gaps;  // what has been dropped since it was saved
} gs_hit_log;

void gs_hit_log_free(gs_hit_log *log);

// At `limit`, hits from the middle are dropped: the first quarter shows how the fault began, and the
// latest show how things stand. Those that lead a group go last.
void gs_hit_log_add(gs_hit_log *log, const gs_pb_hit *hit, size_t limit);

// Leaves three quarters of `limit`, in the same way.
void gs_hit_log_thin(gs_hit_log *log, size_t limit);

// The index of the first hit whose id is above `id`.
size_t gs_hit_log_after(const gs_hit_log *log, uint64_t id);

// NULL when memory runs out.
gs_pb_hit *gs_logged_hit_unpack(const gs_logged_hit *hit, gs_arena *arena);

#endif
