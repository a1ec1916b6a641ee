// The latest values of a series, and whether they have climbed. Zero a trail to start. Not thread-safe.
#ifndef GS_HEALTH_TRAIL_H
#define GS_HEALTH_TRAIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GS_TRAIL_POINTS = 64, GS_TRAIL_LEVELS = 3 };

typedef struct gs_trail {
  struct gs_trail_point {
    int64_t step;
    double value;
  } points[GS_TRAIL_POINTS];  // a ring
  size_t count, end;
} gs_trail;

// Points of later steps go, as those are being run again.
void gs_trail_add(gs_trail *trail, int64_t step, double value);
void gs_trail_cut(gs_trail *trail, int64_t first_step);

static inline struct gs_trail_point gs_trail_back(const gs_trail *trail, size_t age) {
  return trail->points[(trail->end + GS_TRAIL_POINTS - 1 - age) % GS_TRAIL_POINTS];
}

// Each level has every eighth point of the one before, so the last reaches back 4,096.
typedef struct gs_long_trail {
  gs_trail levels[GS_TRAIL_LEVELS];
  uint64_t added;
} gs_long_trail;

void gs_long_trail_add(gs_long_trail *trail, int64_t step, double value);

typedef struct gs_climb {
  int64_t since, peak_step;
  double usual, peak;  // the median of the older half of the points, and the greatest of the latest few
  double factor;       // of the peak to all that the older half had; 0 if there is no telling
} gs_climb;

// As far back as the level reaches, up to and with `last_step`.
gs_climb gs_long_trail_climb(const gs_long_trail *trail, unsigned level, int64_t last_step);

#endif
