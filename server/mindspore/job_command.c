// Does what the server asks of a job, as far as that can be done.
#include <string.h>

#include "base/text.h"
#include "mindspore/job_state.h"

gs_status gs_ms_job_set_destination(gs_ms_job *job, const char *root, const char *node, gs_error *err) {
  char glob[GS_MAX_WATCH_BYTES] = "";
  for (const char *at = node; *at; at++)
    gs_append(glob, sizeof glob, strchr("*?\\", *at) ? "\\%c" : "%c", *at);
  gs_pb_breakpoint breakpoint =
      GS_PB(breakpoint, .id = GS_MS_JOB_DESTINATION_ID, .text = glob, .root = (char *)root, .condition = "");
  gs_pb_rule rule = GS_PB(rule, .sort_case = GS_RULE(BREAKPOINT), .breakpoint = &breakpoint);
  gs_rule_uninstall(&rule, &job->target.probes);
  return *node ? gs_rule_install(&rule, NULL, 0, &job->target.probes, err) : GS_OK;
}

static gs_status check_destination(const gs_ms_job *job, const gs_pb_resume_request *request, gs_error *err) {
  if (!job->on_gpu) return gs_fail(err, GS_FAILED_PRECONDITION, "%s", GS_MS_JOB_NO_NODE_STOPS);
  gs_nearest nearest = {.wanted = request->node};
  GS_EACH (root, job->roots) {
    if (*request->root && strcmp(request->root, (*root)->graph->name) != 0) continue;
    if (gs_graph_find_node((*root)->graph, request->node) != GS_NONE) return GS_OK;
    GS_EACH (node, (*root)->graph->nodes) gs_nearest_offer(&nearest, node->name);
  }
  return gs_fail(err, GS_NOT_FOUND, "no node is named '%s'%s", request->node, gs_nearest_hint(&nearest));
}

static void go_on(gs_ms_job *job) {
  const gs_listener *listener = job->target.listener;
  if (job->target.is_stopped) listener->resumed(listener->context);
  job->target.is_stopped = false;
}

static gs_status resume(gs_ms_job *job, const gs_pb_resume_request *request, gs_error *err) {
  if (request->mode == GS_MODE(NODE)) GS_TRY(check_destination(job, request, err));
  GS_TRY(gs_ms_job_set_destination(job, request->root, request->mode == GS_MODE(NODE) ? request->node : "",
                                   err));
  job->mode = (gs_resume_mode)request->mode;
  if (__builtin_add_overflow(job->target.steps, request->steps, &job->last_step)) job->last_step = INT64_MAX;
  go_on(job);
  return GS_OK;
}

static gs_status recheck(gs_ms_job *job, gs_error *err) {
  if (!job->target.is_stopped)
    return gs_fail(err, GS_FAILED_PRECONDITION, "the target is running; pause it to check the current run");
  job->rechecking = true;
  gs_ms_job_sync(job);
  if (job->pause == GS_MS_JOB_BEFORE_ROOT)
    gs_ms_job_check_weights(job);
  else if (gs_ms_job_order(job, &GS_MS_REPLY(RUN, .run = &GS_MS_PB(run, .level = "recheck"))))
    gs_ms_job_check_reports(job);
  job->rechecking = false;
  return GS_OK;
}

// The protocol has no way to let go, so the job is answered, with no watchpoints, for as long as it runs.
static void detach(gs_ms_job *job) {
  gs_probes_free(&job->target.probes);
  job->target.is_detached = true;
  job->target.is_stopped = job->pause_wanted = false;
  job->mode = GS_RESUME_CONTINUE;
}

static gs_status obey(void *context, const gs_pb_command *command, gs_error *err) {
  gs_ms_job *job = context;
  if (job->target.is_detached) return GS_OK;
  switch (command->body_case) {
  case GS_COMMAND(CANCEL): return GS_OK;
  case GS_COMMAND(RESUME): return resume(job, command->resume, err);
  case GS_COMMAND(PAUSE): job->pause_wanted = !job->target.is_stopped; return GS_OK;
  case GS_COMMAND(RECHECK): return recheck(job, err);
  case GS_COMMAND(KILL): job->kill_wanted = true, job->target.is_stopped = false; return GS_OK;
  case GS_COMMAND(DETACH): detach(job); return GS_OK;
  default: return gs_fail(err, GS_FAILED_PRECONDITION, "a MindSpore job cannot go back, or be edited");
  }
}

static gs_status answer(void *context, const gs_pb_query *query, gs_access *access, gs_responses *responses,
                        gs_error *err) {
  const gs_ms_job *job = context;
  (void)access;
  if (job->target.is_detached) return gs_fail(err, GS_UNAVAILABLE, "the job has been let go");
  return gs_ms_answer(&job->source, query, responses, err);
}

gs_link_target gs_ms_job_table(gs_ms_job *job) {
  static const char *const abilities[] = {"read", "explain", NULL};
  gs_link_target table = gs_ms_target_table(&job->target);
  table.obey = obey, table.answer = answer, table.abilities = abilities;
  return table;
}
