// Which root of a target ran at which steps, and where its hits fell. It grows coarser instead of larger.
// Zero it to start. It borrows the roots' names, and tells them apart by their addresses.
#ifndef GS_HUB_TIMELINE_H
#define GS_HUB_TIMELINE_H

#include "base/arena.h"
#include "base/vector.h"
#include "hub/pages.h"
#include "rpc/messages.h"

enum { GS_MAX_SPANS = 2048, GS_MAX_MARKS = 1024 };

typedef struct gs_timeline {
  GS_VECTOR(gs_pb_run_span) spans;
  GS_VECTOR(gs_pb_timeline__mark) marks;
  unsigned mark_shift;  // a mark covers steps that are equal but for so many low bits
  gs_dirty_pages span_pages, mark_pages;
} gs_timeline;

void gs_timeline_free(gs_timeline *timeline);

// Each root's spans and hits come in order. A span may come again, having grown.
void gs_timeline_add_span(gs_timeline *timeline, char *root, const gs_pb_run_span *span);
void gs_timeline_add_hit(gs_timeline *timeline, char *root, const gs_pb_hit *hit);

// Forgets the runs after `step`, and the hits from it on. A mark that also covers earlier steps keeps its
// count.
void gs_timeline_rewind(gs_timeline *timeline, int64_t step);

// The result borrows from the timeline.
gs_pb_timeline gs_timeline_describe(gs_timeline *timeline, gs_arena *arena);

#endif
