// A quantity over steps, drawn in the terminal.
#ifndef GS_CMD_CLIENT_PLOT_H
#define GS_CMD_CLIENT_PLOT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GS_PLOT_COLUMNS = 72 };

typedef struct gs_plot_point {
  double low, high;  // NaN if it has no finite value
  bool is_nonfinite;
} gs_plot_point;

// It takes from 1 to GS_PLOT_COLUMNS points, and widens them if they are few.
void gs_plot(const gs_plot_point *points, size_t count, int64_t first_step, int64_t last_step);

#endif
