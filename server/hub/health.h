// The targets' health records. Their chunks go straight to the disk, each on the shelf of its kind and level,
// and only a line about each shelf stays in memory.
//
// 1. All records together get half of the budget. Past that, the largest shelf loses its oldest chunks, whose
//    extremes the next coarser one still has.
// 2. A cut erases the chunks that begin at or after it. One that begins before it stays, and whoever reads
//    it ignores the rows that reach the cut.
#ifndef GS_HUB_HEALTH_H
#define GS_HUB_HEALTH_H

#include "health/chunk.h"
#include "hub/persistence.h"

// A chunk's number is its first step, followed by so many bits that tell it from others of that step.
enum { GS_HEALTH_SERIAL_BITS = 22 };

static inline gs_record_key gs_health_key(int64_t owner, gs_health_kind kind, unsigned level, int64_t first) {
  return (gs_record_key){owner, (int)(GS_RECORD_HEALTH + (kind << 4 | level)),
                         first << GS_HEALTH_SERIAL_BITS};
}

void gs_health_store(gs_target *target, gs_health_view chunks);

// NULL if it has never had a chunk.
gs_pb_stored_shelf *gs_health_shelf(const gs_target *target, gs_health_kind kind, unsigned level);

size_t gs_health_stored_bytes(const gs_target *target);

// Drops some of the finest that there is of any target. Gives the bytes that this frees.
size_t gs_health_trim(gs_hub *hub);
void gs_health_fit_budget(gs_hub *hub);

// The lists borrow from the target and from the scratch arena.
void gs_health_describe_index(const gs_target *target, gs_pb_stored_target *stored);
gs_status gs_health_restore_index(gs_target *target, const gs_pb_stored_target *stored, gs_error *err);

#endif
