#include "cmd/health/tiles.h"

#include <string.h>

#include "cmd/client/remote.h"
#include "rpc/payload.h"

gs_status gs_run_health_open(gs_invocation *call, char *target, gs_run_health *out_run, gs_error *err) {
  int64_t from = 0, to = GS_HEALTH_STEP_LIMIT - 1;
  gs_health_kind only = GS_HEALTH_KINDS, kind;
  gs_pb_health_tile *tile;
  GS_TRY(gs_flag_integer(call, "from", 0, to, &from, err));
  GS_TRY(gs_flag_integer(call, "to", from, to, &to, err));
  if (gs_flag_given(call, "of") && gs_health_kind_named(gs_flag_text(call, "of", ""), &only, err) != GS_OK)
    return call->exit_status = GS_EXIT_USAGE, GS_INVALID_ARGUMENT;
  call->target_name = NULL;  // so the output is named after the run that is opened last
  GS_TRY(gs_ask(call, "GetHealth", &GS_PB(health_request, .target = target), &tile, err));
  *out_run = (gs_run_health){call, tile->target, .name = call->target_name ? call->target_name : target};
  for (size_t i = 0; i < tile->n_extents; i++) {
    gs_pb_health_extent *extent = tile->extents[i];
    extent->first_step = GS_MAX(extent->first_step, from);
    extent->last_step = GS_MIN(extent->last_step, to);
    if (gs_health_kind_named(extent->kind, &kind, err) == GS_OK && extent->first_step <= extent->last_step &&
        (only == GS_HEALTH_KINDS || only == kind))
      out_run->extents[kind] = extent;
  }
  return GS_OK;
}

gs_status gs_read_health(const gs_run_health *run, gs_health_kind kind, int64_t first, int64_t last,
                         uint32_t max_columns, gs_pb_health_tile **out_tile, gs_error *err) {
  gs_pb_health_request request =
      GS_PB(health_request, .target = run->id, .kind = (char *)gs_health_kind_names[kind],
            .first_step = first, .steps = last - first + 1, .max_columns = max_columns);
  gs_reader reader;
  GS_TRY(gs_reader_open(run->call, "GetHealth", &request, &reader, err));
  gs_payload *payload = gs_reader_next_packed(&reader);
  gs_pb_health_tile *tile = payload ? gs_payload_unpack(payload, GS_PB_TYPE(health_tile), NULL) : NULL;
  gs_payload_free(payload);
  gs_status status = gs_reader_close(&reader, GS_OK, err);
  size_t cells = tile ? tile->n_names * tile->columns : 0;
  if (status == GS_OK &&
      (!cells || tile->columns > max_columns || tile->stride < 1 || tile->saw.len != cells ||
       tile->low.len != cells * sizeof(float) || tile->high.len != tile->low.len))
    status = gs_fail(err, GS_INTERNAL, "the server's tile makes no sense");
  if (status == GS_OK)
    *out_tile = tile;
  else
    gs_message_free(tile);
  return status;
}

gs_extremes gs_tile_cell(const gs_pb_health_tile *tile, size_t series, size_t column) {
  size_t at = series * tile->columns + column;
  float low, high;
  memcpy(&low, tile->low.data + at * sizeof low, sizeof low);
  memcpy(&high, tile->high.data + at * sizeof high, sizeof high);
  return (gs_extremes){low, high, tile->saw.data[at]};
}
