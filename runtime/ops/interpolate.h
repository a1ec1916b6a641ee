// The weights of interpolation, which resizing and sampling share.
#ifndef GS_OPS_INTERPOLATE_H
#define GS_OPS_INTERPOLATE_H

#include <math.h>

static inline double gs_linear_weight(double distance) { return fmax(1 - fabs(distance), 0); }

// Keys' cubic, with its free coefficient `a`.
static inline double gs_cubic_weight(double distance, double a) {
  double d = fabs(distance);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

#endif
