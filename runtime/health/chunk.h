// The packed form of a health record, which is the same on the link, in a record file and in the server's
// state. docs/reference/health.md describes the bytes. Nothing here has state of its own.
//
// A record is a run of chunks, each of one kind and level. A row of level 0 has the values of one step, and
// one of a coarser level the extremes of several. Folding rows together gives the same in any order, and
// however often one is repeated.
#ifndef GS_HEALTH_CHUNK_H
#define GS_HEALTH_CHUNK_H

#include <math.h>
#include <stdint.h>

#include "base/vector.h"
#include "health/kind.h"

enum {
  GS_HEALTH_LEVELS = 8,
  GS_HEALTH_NAMES = 14,  // in place of a level: the names of the series from `first` to `last`
  GS_HEALTH_CUT = 15,    // likewise: what came before is void from the step `first` on, for every kind
  GS_HEALTH_MAX_SERIES = 1 << 15,  // of one kind
  GS_HEALTH_MAX_NAME = 512,
  GS_HEALTH_TILE_CELLS = 1 << 20,  // the most that a client gets at once
};
#define GS_HEALTH_STEP_LIMIT (INT64_C(1) << 40)

// No row crosses a multiple of its level's stride, and no chunk one of its span.
static inline int64_t gs_health_stride(unsigned level) { return INT64_C(1) << 3 * level; }
static inline int64_t gs_health_span(unsigned level) { return 128 * gs_health_stride(level); }

enum { GS_SAW_FINITE = 1, GS_SAW_NAN = 2, GS_SAW_POSINF = 4, GS_SAW_NEGINF = 8 };

// What one series did over some steps. Zero it to start.
typedef struct __attribute__((packed)) gs_extremes {
  float low, high;  // of the finite values
  uint8_t saw;
} gs_extremes;

static inline void gs_extremes_fold(gs_extremes *into, gs_extremes more) {
  if (more.saw & GS_SAW_FINITE) {
    bool is_first = !(into->saw & GS_SAW_FINITE);
    into->low = is_first ? more.low : GS_MIN(into->low, more.low);
    into->high = is_first ? more.high : GS_MAX(into->high, more.high);
  }
  into->saw |= more.saw;
}

typedef GS_VECTOR(uint8_t) gs_health_bytes;

// Borrowed bytes. Reading takes from the front.
typedef struct gs_health_view {
  const uint8_t *items;
  size_t count;
} gs_health_view;

typedef struct gs_health_chunk {
  gs_health_kind kind;
  unsigned level;
  int64_t first, last;  // steps
  gs_health_view body;  // rows, or terminated names
} gs_health_chunk;

typedef struct gs_health_row {
  unsigned level;
  int64_t first, last;
  uint32_t first_series, count;
  const void *cells;  // unaligned: floats at level 0, where one with every bit set is absent; else extremes
} gs_health_row;

// False when memory runs out, with nothing added.
bool gs_health_put_chunk(gs_health_bytes *out, const gs_health_chunk *chunk);
bool gs_health_put_row(gs_health_bytes *out, const gs_health_row *row);

// Checks the whole chunk. It gives GS_OUT_OF_RANGE if the bytes end before the chunk does.
gs_status gs_health_next_chunk(gs_health_view *bytes, gs_health_chunk *out_chunk, gs_error *err);

// These take from the body of a chunk that has been checked.
bool gs_health_next_row(gs_health_chunk *chunk, gs_health_row *out_row);
const char *gs_health_next_name(gs_health_chunk *chunk);  // NULL after the last

// Folds the row into a list that has the first `count` series. It leaves out any others.
void gs_health_fold_row(gs_extremes *into, size_t count, const gs_health_row *row);

#endif
