// A debugger as a link's target.
#include "base/terminal.h"
#include "debug/travel.h"
#include "link/query.h"
#include "rpc/kept.h"

enum { MAX_ABILITIES = 32 };

typedef struct debugged {
  gs_debugger *debugger;
  const gs_studies *studies;  // or NULL
} debugged;

static gs_debugger *debugger_of(void *context) { return ((debugged *)context)->debugger; }

static void hold(void *context, const gs_pb_command *command) {
  (void)command;
  gs_debugger_acquire(debugger_of(context));
}

static void release(void *context) { gs_debugger_release(debugger_of(context)); }

static gs_status add_listener(void *context, const gs_listener *listener, gs_error *err) {
  return gs_debugger_add_listener(debugger_of(context), listener, err);
}

static void remove_listener(void *context, const gs_listener *listener) {
  gs_debugger_remove_listener(debugger_of(context), listener);
}

static void report_unchecked(void *context, const char *what, const char *reason) {
  gs_debugger_report_unchecked(debugger_of(context), reason, "%s", what);
}

static gs_status resume(gs_debugger *debugger, const gs_pb_resume_request *request, gs_error *err) {
  gs_resume how = {(gs_resume_mode)request->mode, request->steps, request->root, request->node};
  return gs_debugger_resume(debugger, &how, err);
}

static gs_status travel(gs_debugger *debugger, const gs_pb_travel_request *request, gs_error *err) {
  gs_travel how = {(gs_travel_mode)request->mode, request->step, request->root, request->parameter};
  return gs_debugger_travel(debugger, &how, err);
}

static gs_status decode_value(const gs_pb_write_request *request, gs_tensor **out_tensor, gs_error *err) {
  if (request->value_case == GS_WRITE(TENSOR)) return gs_tensor_data_decode(request->tensor, out_tensor, err);
  return gs_tensor_from(GS_FLOAT64, &(gs_shape){0}, &request->number, out_tensor, err);
}

static gs_status write_value(gs_debugger *debugger, const gs_pb_command *command, gs_error *err) {
  const gs_pb_write_request *request = command->write;
  gs_tensor *tensor;
  GS_TRY(decode_value(request, &tensor, err));
  gs_status status = gs_debugger_write(debugger, request->root, request->name, tensor, command->user, err);
  gs_tensor_release(tensor);
  return status;
}

static gs_status obey(void *context, const gs_pb_command *command, gs_error *err) {
  gs_debugger *debugger = debugger_of(context);
  switch (command->body_case) {
  case GS_COMMAND(RESUME): return resume(debugger, command->resume, err);
  case GS_COMMAND(JOIN): gs_debugger_join(debugger, command->join); return GS_OK;
  case GS_COMMAND(TRAVEL): return travel(debugger, command->travel, err);
  case GS_COMMAND(WRITE): return write_value(debugger, command, err);
  case GS_COMMAND(CANCEL):  // a Travel, which stops where it has got to
  case GS_COMMAND(PAUSE): gs_debugger_pause(debugger); return GS_OK;
  case GS_COMMAND(RECHECK): return gs_debugger_recheck(debugger, command->recheck->watch_id, err);
  case GS_COMMAND(DETACH): gs_debugger_detach(debugger); return GS_OK;
  default: return gs_fail(err, GS_UNIMPLEMENTED, "the target is older than the server, and cannot do that");
  }
}

static gs_status answer(void *context, const gs_pb_query *query, gs_access *access, gs_responses *responses,
                        gs_error *err) {
  const debugged *d = context;
  return gs_query_run(d->debugger, d->studies, query, access, responses, err);
}

static bool is_stopped(void *context) { return gs_debugger_is_stopped(debugger_of(context)); }

static gs_end end_so_far(void *context) {
  const gs_debugger *debugger = debugger_of(context);
  return (gs_end){gs_debugger_position(debugger)->step, "", false, gs_debugger_coverage(debugger)};
}

static void cancel(void *context) { gs_debugger_cancel(debugger_of(context)); }

static void kill_run(void *context, const char *user) {
  if (*user) gs_note(GS_WARNING, "note", "killed by %s", user);
  gs_debugger_kill(debugger_of(context));
}

static size_t add_abilities(const char **list, size_t count, const char *const *names) {
  while (*names && count < MAX_ABILITIES) list[count++] = *names++;
  return count;
}

gs_status gs_link_open(const gs_link_options *options, gs_debugger *debugger, gs_link **out_link,
                       gs_error *err) {
  debugged *context = malloc(sizeof *context);
  if (!context) return gs_out_of_memory(err);
  *context = (debugged){debugger, options->studies};
  const char *abilities[MAX_ABILITIES + 1] = {0};
  gs_debugger_acquire(debugger);
  size_t count = add_abilities(abilities, 0, gs_debugger_abilities(debugger));
  gs_debugger_release(debugger);
  if (options->studies) add_abilities(abilities, count, options->studies->abilities);
  gs_link_target target = {.hold = hold,
                           .release = release,
                           .listen = add_listener,
                           .stop_listening = remove_listener,
                           .report_unchecked = report_unchecked,
                           .obey = obey,
                           .answer = answer,
                           .is_stopped = is_stopped,
                           .end_so_far = end_so_far,
                           .cancel = cancel,
                           .kill = kill_run,
                           .destroy = free,
                           .context = context,
                           .probes = gs_debugger_probes(debugger),
                           .abilities = abilities,
                           .health = gs_debugger_health(debugger)};
  return gs_link_open_target(options, &target, out_link, err);
}
