#include "debug/replay.h"

#include "debug/state.h"

gs_status gs_debugger_replay(gs_debugger *d, gs_replay *replay, gs_error *err) {
  if (!d->abilities.replay) return gs_fail(err, GS_UNIMPLEMENTED, "this target cannot replay its runs");
  if (d->looks_ahead && !replay->stand_in) {
    replay->looks_ahead = true;
    if (replay->run < 0) replay->run = GS_RUN_OF_THE_STEP;
  }
  return d->abilities.replay(d->abilities.context, replay, err);
}

void gs_debugger_look_ahead(gs_debugger *d, bool is_on) {
  d->looks_ahead =
      is_on && d->abilities.travel && d->stopped && !d->position.step && d->stop.reason != GS_STOP_ERROR;
}

typedef struct recording {
  gs_debugger *debugger;
  gs_recorded_run *run;
} recording;

static gs_status keep_source(void *context, const gs_position *at, gs_id value, gs_tensor **tensor,
                             gs_error *err) {
  (void)at, (void)err;
  ((recording *)context)->run->sources[value] = gs_tensor_retain(*tensor);
  return GS_OK;
}

static gs_status heed_cancelling(void *context, const gs_position *at, const gs_node_report *report,
                                 gs_error *err) {
  (void)at, (void)report;
  return gs_debugger_check_cancelled(((recording *)context)->debugger, err);
}

gs_status gs_debugger_record(gs_debugger *d, const gs_graph *root, int64_t step,
                             const gs_variation *variation, gs_recorded_run **out_run, gs_error *err) {
  recording r = {d, calloc(1, sizeof *r.run + root->values.count * sizeof *r.run->sources)};
  if (!r.run) return gs_out_of_memory(err);
  gs_observer observer = {.source = keep_source, .node = heed_cancelling, .context = &r};
  gs_replay replay = {root, step, -1, .observer = &observer, .variation = variation};
  gs_status status = gs_debugger_replay(d, &replay, err);
  r.run->root = root, r.run->step = replay.step, r.run->run = replay.run, r.run->complete = replay.complete;
  if (status == GS_OK)
    *out_run = r.run;
  else
    gs_recorded_run_destroy(r.run);
  return status;
}

void gs_recorded_run_destroy(gs_recorded_run *run) {
  for (size_t i = 0; run && i < run->root->values.count; i++) gs_tensor_release(run->sources[i]);
  free(run);
}
