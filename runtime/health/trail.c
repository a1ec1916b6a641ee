#include "health/trail.h"

#include <math.h>
#include <stdlib.h>

#include "base/status.h"

enum { THINNING = 8, FEWEST_POINTS = 6, PEAK_POINTS = 3 };
#define CALM_FACTOR 1.5

void gs_trail_cut(gs_trail *trail, int64_t first_step) {
  for (; trail->count && gs_trail_back(trail, 0).step >= first_step; trail->count--)
    trail->end = (trail->end + GS_TRAIL_POINTS - 1) % GS_TRAIL_POINTS;
}

void gs_trail_add(gs_trail *trail, int64_t step, double value) {
  gs_trail_cut(trail, step + 1);
  trail->points[trail->end] = (struct gs_trail_point){step, value};
  trail->end = (trail->end + 1) % GS_TRAIL_POINTS;
  trail->count = GS_MIN(trail->count + 1, GS_TRAIL_POINTS);
}

void gs_long_trail_add(gs_long_trail *trail, int64_t step, double value) {
  uint64_t stride = 1;
  for (unsigned level = 0; level < GS_TRAIL_LEVELS && trail->added % stride == 0; level++, stride *= THINNING)
    gs_trail_add(&trail->levels[level], step, value);
  trail->added++;
}

static int compare_doubles(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Newest first, with as fine a level as there is for each stretch. Gives their number.
static size_t gather(const gs_long_trail *trail, unsigned last_level, int64_t last_step,
                     struct gs_trail_point *out) {
  size_t count = 0;
  for (const gs_trail *level = trail->levels; level <= trail->levels + last_level; level++)
    for (size_t age = 0; age < level->count; age++) {
      struct gs_trail_point point = gs_trail_back(level, age);
      if (isfinite(point.value) && (count ? point.step < out[count - 1].step : point.step <= last_step))
        out[count++] = point;
    }
  return count;
}

gs_climb gs_long_trail_climb(const gs_long_trail *trail, unsigned level, int64_t last_step) {
  struct gs_trail_point points[GS_TRAIL_LEVELS * GS_TRAIL_POINTS];
  double older[GS_COUNT(points)];
  size_t count = gather(trail, level, last_step, points), older_count = 0, peak = 0;
  if (count < FEWEST_POINTS) return (gs_climb){0};
  int64_t middle = (points[0].step + points[count - 1].step) / 2;
  for (size_t i = count; i-- && points[i].step <= middle;) older[older_count++] = points[i].value;
  qsort(older, older_count, sizeof *older, compare_doubles);
  for (size_t i = 1; i < PEAK_POINTS; i++) peak = points[i].value > points[peak].value ? i : peak;

  gs_climb climb = {
      .peak_step = points[peak].step, .usual = older[older_count / 2], .peak = points[peak].value};
  if (older_count < FEWEST_POINTS / 2 || !(climb.usual > 0)) return (gs_climb){0};
  climb.factor = climb.peak / older[older_count - 1];
  size_t first = peak;
  while (first + 1 < count && points[first + 1].value > CALM_FACTOR * climb.usual) first++;
  climb.since = points[first].step;
  return climb;
}
