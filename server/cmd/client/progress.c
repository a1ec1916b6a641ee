#include "cmd/client/progress.h"

#include "base/terminal.h"
#include "cmd/ticker.h"

// The copy has an arena of its own, as it is on another thread.
static void poll_target(void *context) {
  gs_invocation call = *(const gs_invocation *)context;
  call.arena = (gs_arena){0};
  call.is_quiet = true;
  gs_pb_target *target;
  gs_pb_target_request request = GS_PB(target_request, .target = gs_target_flag(&call));
  bool answered = gs_ask(&call, "GetTarget", &request, &target, &(gs_error){0}) == GS_OK;
  if (answered && target->work)
    gs_show_progress(target->work->what, target->work->done, target->work->total);
  else if (answered && target->state == GS_STATE(RUNNING) && target->position)
    gs_show_progress("step", target->position->step, target->planned_steps);
  gs_arena_free(&call.arena);
}

gs_status gs_ask_patiently(gs_invocation *call, const char *method, const void *request, void *out_response,
                           gs_error *err) {
  GS_TRY(gs_connect(call, err));
  gs_invocation copy = *call;
  gs_ticker ticker;
  gs_ticker_start(&ticker, poll_target, &copy);
  gs_status status = gs_ask(call, method, request, out_response, err);
  gs_ticker_stop(&ticker);
  return status;
}

const void *gs_reader_await(gs_invocation *call, gs_reader *reader) {
  gs_invocation copy = *call;
  gs_ticker ticker;
  gs_ticker_start(&ticker, poll_target, &copy);
  const void *response = gs_reader_next(reader);
  gs_ticker_stop(&ticker);
  return response;
}
