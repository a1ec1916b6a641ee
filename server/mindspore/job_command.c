// Does what the server asks of a job, as far as that can be done.
#include <string.h>

#include "base/text.h"
#include "mindspore/job_state.h"

void gs_ms_job_record_end(gs_ms_job *job, bool killed, bool detached) {
  gs_pb_coverage coverage = gs_ms_coverage_encode(&job->coverage);
  GS_MS_RECORD(job->link, END,
               .end = &GS_PB(end, .steps = job->steps + (job->finished && job->in_run), .killed = killed,
                             .detached = detached, .coverage = &coverage));
  gs_ms_link_close(job->link);
  job->link = NULL;
}

gs_status gs_ms_job_set_destination(gs_ms_job *job, const char *root, const char *node, gs_error *err) {
  char glob[GS_MAX_WATCH_BYTES] = "";
  for (const char *at = node; *at; at++)
    gs_append(glob, sizeof glob, strchr("*?\\", *at) ? "\\%c" : "%c", *at);
  gs_pb_breakpoint breakpoint =
      GS_PB(breakpoint, .id = GS_MS_JOB_DESTINATION_ID, .text = glob, .root = (char *)root, .condition = "");
  return gs_ms_rules_set(
      &job->rules,
      &GS_PB(rule, .sort_case = GS_RULE(BREAKPOINT), .breakpoint = &breakpoint, .removed = !*node), err);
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

static gs_status resume(gs_ms_job *job, const gs_pb_command *command, gs_error *err) {
  const gs_pb_resume_request *request = command->resume;
  if (job->stops > command->known_stop) return GS_OK;
  if (request->mode == GS_MODE(NODE)) GS_TRY(check_destination(job, request, err));
  GS_TRY(gs_ms_job_set_destination(job, request->root, request->mode == GS_MODE(NODE) ? request->node : "",
                                   err));
  job->mode = (gs_resume_mode)request->mode;
  if (__builtin_add_overflow(job->steps, request->steps, &job->last_step)) job->last_step = INT64_MAX;
  if (job->stopped) GS_MS_RECORD(job->link, RESUMED, .resumed = &GS_PB(empty, ));
  job->stopped = false;
  return GS_OK;
}

static gs_status recheck(gs_ms_job *job, gs_error *err) {
  if (!job->stopped)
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
  gs_ms_rules_free(&job->rules);
  job->detached = true;
  job->stopped = job->pause_wanted = false;
  job->mode = GS_RESUME_CONTINUE;
  gs_ms_job_record_end(job, false, true);
}

static gs_status perform(gs_ms_job *job, const gs_pb_command *command, gs_error *err) {
  switch (command->body_case) {
  case GS_COMMAND(WELCOME): gs_ms_rules_welcome(&job->rules, command->welcome); return GS_OK;
  case GS_COMMAND(RULE): return gs_ms_rules_set(&job->rules, command->rule, err);
  case GS_COMMAND(RESUME): return resume(job, command, err);
  case GS_COMMAND(PAUSE): job->pause_wanted = !job->stopped; return GS_OK;
  case GS_COMMAND(RECHECK): return recheck(job, err);
  case GS_COMMAND(KILL): job->kill_wanted = true, job->stopped = false; return GS_OK;
  case GS_COMMAND(DETACH): detach(job); return GS_OK;
  default: return gs_fail(err, GS_FAILED_PRECONDITION, "a MindSpore job cannot go back, or be edited");
  }
}

void gs_ms_job_obey(gs_ms_job *job, const gs_ms_message *message) {
  gs_pb_command *command = job->detached || !message->payloads.count
                               ? NULL
                               : gs_payload_unpack(message->payloads.items[0], GS_PB_TYPE(command), NULL);
  gs_error err;
  if (command && command->body_case == GS_COMMAND(QUERY)) {
    gs_responses responses = {0};
    gs_status status = gs_ms_answer(&job->source, command->query, &responses, &err);
    gs_ms_link_answer(job->link, command->id, status, &err, &responses);
  } else if (command) {
    gs_status status = perform(job, command, &err);
    gs_ms_link_reply(job->link, command->id, status, &err);
    gs_ms_link_flush(job->link);
  }
  gs_message_free(command);
}
