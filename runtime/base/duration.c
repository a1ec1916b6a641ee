#include "base/duration.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/status.h"

bool gs_parse_duration(const char *text, int64_t *out_ns) {
  static const struct {
    const char *name;
    double seconds;
  } units[] = {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  char *unit;
  double number = strtod(text, &unit);
  for (size_t i = 0; i < GS_COUNT(units) && unit != text; i++) {
    double seconds = number * units[i].seconds;
    if (strcmp(unit, units[i].name) != 0 || !(seconds >= 0 && seconds < 1e9)) continue;
    *out_ns = GS_MAX((int64_t)(seconds * GS_NS_PER_S), 1);
    return true;
  }
  return false;
}
