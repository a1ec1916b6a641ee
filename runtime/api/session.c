#include "api/session.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/terminal.h"

gs_error *gs_api_error(void) {
  static _Thread_local gs_error error;
  return &error;
}

const char *gs_last_error(void) { return gs_api_error()->message; }

gs_session *gs_session_enter(gs_session *session) {
  gs_debugger_acquire(session->debugger);
  return session;
}

gs_result gs_session_leave(gs_session *session, gs_status status) {
  gs_debugger_release(session->debugger);
  if (status == GS_CANCELLED) gs_error_set(gs_api_error(), "the debugger ended the target");
  return (gs_result)status;
}

static void forward_hit(void *context, const gs_hit *hit) {
  const gs_session *session = context;
  const gs_position *at = &hit->position;
  const gs_summary *s = &hit->summary;
  gs_hit_report report = {at->step,
                          at->run,
                          at->root->name,
                          at->node ? at->node->name : "",
                          at->node ? at->node->op : "",
                          hit->watch,
                          hit->value->name,
                          s->count,
                          s->nan,
                          s->posinf,
                          s->neginf,
                          s->zeros,
                          s->min,
                          s->max,
                          s->mean,
                          s->std,
                          hit->cause ? hit->cause->reason : "",
                          hit->cause ? hit->cause->remedy : ""};
  if (session->hit) session->hit(session->context, &report);
}

// A host that does not ask is told all the same.
static void forward_unchecked(void *context, const gs_unchecked *unchecked) {
  const gs_session *session = context;
  if (session->unchecked)
    session->unchecked(session->context, unchecked->what, unchecked->reason);
  else
    gs_warn("unchecked: %s: %s", unchecked->what, unchecked->reason);
}

static gs_status read_options(const gs_session_options *options, gs_debugger_options *out, gs_error *err) {
  static const char *const actions[] = {
      [GS_ON_HIT_STOP] = "stop", [GS_ON_HIT_CONTINUE] = "continue", [GS_ON_HIT_EXIT] = "exit"};
  const char *action = options->on_hit ? options->on_hit : options->server ? "stop" : "exit";
  if (!(options->stop_timeout_s >= 0 && options->stop_timeout_s < 1e9))
    return gs_fail(err, GS_INVALID_ARGUMENT, "a stop cannot time out after %g seconds",
                   options->stop_timeout_s);
  *out = (gs_debugger_options){.stop_at_start = options->server && !options->no_wait,
                               .stop_timeout_ns = (int64_t)(options->stop_timeout_s * GS_NS_PER_S)};
  while (out->on_hit < GS_COUNT(actions) && strcmp(actions[out->on_hit], action) != 0) out->on_hit++;
  if (out->on_hit == GS_COUNT(actions))
    return gs_fail(err, GS_INVALID_ARGUMENT, "on_hit is stop, continue or exit, not '%s'", action);
  if (out->on_hit == GS_ON_HIT_STOP && !options->server && !out->stop_timeout_ns)
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "stopping on a hit needs a server or a timeout, or nothing could make it go on");
  return GS_OK;
}

static gs_status start(gs_session *session, const gs_session_options *options, gs_error *err) {
  gs_debugger_options debugging;
  GS_TRY(read_options(options, &debugging, err));
  GS_TRY(gs_debugger_create(&debugging, &session->debugger, err));
  gs_engine_options running = {.threads = options->threads,
                               .seed = options->seed,
                               .history_bytes = options->history_bytes,
                               .kernel_by_kernel = options->kernel_by_kernel,
                               .records_health = options->server != NULL};
  GS_TRY(gs_engine_create(&running, false, session->debugger, &session->engine, err));
  session->hit = options->hit;
  session->unchecked = options->unchecked;
  session->context = options->context;
  session->listener = (gs_listener){.hit = forward_hit, .unchecked = forward_unchecked, .context = session};
  GS_TRY(gs_debugger_add_listener(session->debugger, &session->listener, err));  // no other thread has it yet
  if (!options->server) return GS_OK;
  session->studies = gs_runtime_studies(NULL);
  gs_link_options linking = {.studies = &session->studies,
                             .server = options->server,
                             .token = options->token,
                             .name = options->name ? options->name : program_invocation_short_name,
                             .waits = debugging.stop_at_start};
  return gs_link_open(&linking, session->debugger, &session->link, err);
}

gs_result gs_session_open(const gs_session_options *options, gs_session **out_session) {
  gs_session *session = calloc(1, sizeof *session);
  gs_status status = session ? start(session, options ? options : &(gs_session_options){0}, gs_api_error())
                             : gs_out_of_memory(gs_api_error());
  if (status != GS_OK) gs_session_close(session);
  *out_session = status == GS_OK ? session : NULL;
  return (gs_result)status;
}

void gs_session_close(gs_session *session) {
  if (!session) return;
  if (session->engine) {
    gs_debugger_acquire(session->debugger);
    gs_engine_end_trace(session->engine);
    gs_debugger_report_idle_watches(session->debugger);
    gs_debugger_end(session->debugger, session->step, NULL);
    gs_debugger_release(session->debugger);
  }
  gs_link_close(session->link);
  gs_engine_destroy(session->engine);
  gs_debugger_destroy(session->debugger);
  GS_EACH (graph, session->graphs) gs_graph_destroy(*graph);
  gs_vector_free(&session->graphs);
  gs_arena_free(&session->arena);
  free(session);
}

gs_result gs_session_watch(gs_session *session, const char *text) {
  gs_watch *watch;
  GS_TRY(gs_watch_parse(text, &watch, NULL, gs_api_error()));
  uint64_t id = GS_FIRST_LOCAL_ID + session->watch_count++;
  return gs_session_leave(
      session, gs_debugger_set_watch(gs_session_enter(session)->debugger, id, watch, gs_api_error()));
}

gs_result gs_session_end_run(gs_session *session) {
  return gs_session_leave(session, gs_engine_end_trace(gs_session_enter(session)->engine));
}

gs_result gs_session_next_step(gs_session *session) {
  gs_result result = gs_session_end_run(session);
  session->step++;
  return result;
}

gs_result gs_session_place(gs_session *session, const char *rule) {
  return gs_session_leave(session,
                          gs_engine_add_placement(gs_session_enter(session)->engine, rule, gs_api_error()));
}
