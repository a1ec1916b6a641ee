// A target's health record, as `graphstep health` reads it from the server; and what the command does with
// it.
#ifndef GS_CMD_HEALTH_TILES_H
#define GS_CMD_HEALTH_TILES_H

#include "cmd/command.h"
#include "health/chunk.h"
#include "rpc/messages.h"

// All of it lies in the invocation's arena.
typedef struct gs_run_health {
  gs_invocation *call;
  char *id;
  const char *name;
  gs_pb_health_extent *extents[GS_HEALTH_KINDS];  // within --of, --from and --to; NULL where there is nothing
} gs_run_health;

gs_status gs_run_health_open(gs_invocation *call, char *target, gs_run_health *out_run, gs_error *err);

// The caller frees the tile with gs_message_free. `last` is included.
gs_status gs_read_health(const gs_run_health *run, gs_health_kind kind, int64_t first, int64_t last,
                         uint32_t max_columns, gs_pb_health_tile **out_tile, gs_error *err);

// How many steps of so many series one tile can have in full.
static inline uint32_t gs_steps_in_a_tile(size_t series) {
  return (uint32_t)GS_MAX(GS_HEALTH_TILE_CELLS / GS_MAX(series, 16), 1);
}

gs_extremes gs_tile_cell(const gs_pb_health_tile *tile, size_t series, size_t column);

// The cell's NaN or infinity, or else its greatest value.
static inline double gs_cell_value(gs_extremes cell) {
  return cell.saw & GS_SAW_NAN      ? NAN
         : cell.saw & GS_SAW_POSINF ? INFINITY
         : cell.saw & GS_SAW_NEGINF ? -INFINITY
                                    : cell.high;
}

// In overview.c, export.c and parting.c.
gs_status gs_show_health(const gs_run_health *run, gs_error *err);
gs_status gs_export_health(const gs_run_health *run, const char *path, gs_error *err);
gs_status gs_compare_health(const gs_run_health *run, const gs_run_health *other, double tolerance,
                            gs_error *err);

#endif
