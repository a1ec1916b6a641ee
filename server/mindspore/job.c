// The dialogue with a job, and its run control. The job takes one step, or one kernel, at each order to run.
// So running on, counting steps and pausing are all done here, by what each pause is answered with.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "mindspore/job_state.h"
#include "rpc/event_message.h"
#include "rpc/rule.h"

// A breakpoint of our own, for running to a node.
#define DESTINATION_ID GS_FIRST_LOCAL_ID

// A job does not say why it has paused.
typedef enum pause { BEFORE_ROOT, AFTER_KERNEL, AFTER_RUN } pause;

typedef struct control {
  gs_job job;  // first, so that one pointer serves for both
  pause pause;
  bool introduced, stopped, pause_wanted, kill_wanted, detached, has_hit, rechecking;
  gs_resume_mode mode;
  int64_t last_step;  // with GS_RESUME_STEPS
  uint64_t stops;
  bool stepping, stepped_in_run;  // by kernels: the latest order did, and one has stopped in this run
  uint64_t kernel_hash;           // of the latest pause's kernel
} control;

static gs_pb_refusal *refusals[] = {
    &GS_PB(refusal, .what = "iteration", .reason = "MindSpore shows only the first iteration of a loop"),
    &GS_PB(refusal, .what = "breakpoint", .reason = "an Ascend job stops only between runs"),
};

// ---- The job's calls

static void obey(control *c, const gs_ms_letter *letter);

static void take_status(gs_job *job, const gs_ms_letter *letter) {
  gs_ms_pb_status *status =
      letter->payloads.count ? gs_payload_unpack(letter->payloads.items[0], GS_MS_TYPE(status), NULL) : NULL;
  if (status && letter->sort == GS_MS_WAIT) {
    gs_message_free(job->status);
    job->status = status;
    return;
  }
  job->greeted |= status != NULL;
  if (status && status->finished) job->finished = job->is_gone = true;
  if (status && !*job->version) gs_append(job->version, sizeof job->version, "%s", status->version);
  gs_message_free(status);
}

// Takes the next letter of these sorts, if one comes soon, and gives its sort.
static gs_ms_sort attend(control *c, unsigned sorts) {
  gs_job *job = &c->job;
  gs_ms_link_attend(job->link);
  gs_ms_letter *letter = gs_ms_mailbox_take(&job->line->mailbox, sorts, GS_MS_ATTEND_NS);
  job->is_gone |= !letter && gs_ms_mailbox_is_closed(&job->line->mailbox) &&
                  !(letter = gs_ms_mailbox_take(&job->line->mailbox, sorts, 0));
  gs_ms_sort sort = letter ? letter->sort : 0;
  if (sort & (GS_MS_COMMAND | GS_MS_QUERY)) obey(c, letter);
  if (sort & (GS_MS_STATUS | GS_MS_WAIT)) take_status(job, letter);
  if (sort & GS_MS_GRAPH) gs_job_take_graphs(job, letter);
  if (sort & GS_MS_HITS) gs_job_take_hits(job, letter);
  bool is_answer = sort & (GS_MS_TENSORS | GS_MS_LAYOUTS | GS_MS_DESCRIBED);
  gs_ms_letter_free(is_answer ? job->answer : letter);
  if (is_answer) job->answer = letter;
  return sort;
}

static bool await_pause(control *c, unsigned sorts) {
  while (!c->job.is_gone && (attend(c, GS_MS_CALLS | sorts) != GS_MS_WAIT || !c->job.status)) continue;
  return !c->job.is_gone;
}

// Commands wait meanwhile, since they could take away the rule that is being checked.
bool gs_job_order(gs_job *job, const gs_ms_pb_reply *order) {
  gs_ms_letter_free(job->answer);
  job->answer = NULL;
  if (!job->is_gone) job->line->reply(job->line, order);
  return await_pause((control *)job, 0);
}

// ---- The server's commands

static void record_end(control *c, bool killed, bool detached) {
  gs_job *job = &c->job;
  GS_MS_RECORD(job->link, END,
               .end = &GS_PB(end, .steps = job->steps + (job->finished && job->in_run), .killed = killed,
                             .detached = detached));
  gs_ms_link_close(job->link);
  job->link = NULL;
}

static gs_status set_destination(control *c, const char *root, const char *node, gs_error *err) {
  char glob[GS_MAX_WATCH_BYTES] = "";
  for (const char *at = node; *at; at++)
    gs_append(glob, sizeof glob, strchr("*?\\", *at) ? "\\%c" : "%c", *at);
  gs_pb_breakpoint breakpoint =
      GS_PB(breakpoint, .id = DESTINATION_ID, .text = glob, .root = (char *)root, .condition = "");
  return gs_ms_rules_set(
      &c->job.rules,
      &GS_PB(rule, .sort_case = GS_RULE(BREAKPOINT), .breakpoint = &breakpoint, .removed = !*node), err);
}

static gs_status check_destination(const gs_job *job, const gs_pb_resume_request *request, gs_error *err) {
  if (!job->on_gpu) return gs_fail(err, GS_FAILED_PRECONDITION, "%s", refusals[1]->reason);
  gs_nearest nearest = {.wanted = request->node};
  GS_EACH (root, job->roots) {
    if (*request->root && strcmp(request->root, (*root)->graph->name) != 0) continue;
    if (gs_graph_find_node((*root)->graph, request->node) != GS_NONE) return GS_OK;
    GS_EACH (node, (*root)->graph->nodes) gs_nearest_offer(&nearest, node->name);
  }
  return gs_fail(err, GS_NOT_FOUND, "no node is named '%s'%s", request->node, gs_nearest_hint(&nearest));
}

static gs_status resume(control *c, const gs_pb_command *command, gs_error *err) {
  const gs_pb_resume_request *request = command->resume;
  if (c->stops > command->known_stop) return GS_OK;
  if (request->mode == GS_MODE(NODE)) GS_TRY(check_destination(&c->job, request, err));
  GS_TRY(set_destination(c, request->root, request->mode == GS_MODE(NODE) ? request->node : "", err));
  c->mode = (gs_resume_mode)request->mode;
  if (__builtin_add_overflow(c->job.steps, request->steps, &c->last_step)) c->last_step = INT64_MAX;
  if (c->stopped) GS_MS_RECORD(c->job.link, RESUMED, .resumed = &GS_PB(empty, ));
  c->stopped = false;
  return GS_OK;
}

static gs_status recheck(control *c, gs_error *err) {
  gs_job *job = &c->job;
  if (!c->stopped)
    return gs_fail(err, GS_FAILED_PRECONDITION, "the target is running; pause it to check the current run");
  c->rechecking = true;
  gs_job_sync(job);
  if (c->pause == BEFORE_ROOT)
    gs_job_check_weights(job);
  else if (gs_job_order(job, &GS_MS_REPLY(RUN, .run = &GS_MS_PB(run, .level = "recheck"))))
    gs_job_check_reports(job, true, c->pause == AFTER_RUN);
  c->rechecking = false;
  return GS_OK;
}

// The protocol has no way to let go, so the job is answered, with no watchpoints, for as long as it runs.
static void detach(control *c) {
  gs_ms_rules_free(&c->job.rules);
  c->detached = true;
  c->stopped = c->pause_wanted = false;
  c->mode = GS_RESUME_CONTINUE;
  record_end(c, false, true);
}

static gs_status perform(control *c, const gs_pb_command *command, gs_error *err) {
  switch (command->body_case) {
  case GS_COMMAND(WELCOME): gs_ms_rules_welcome(&c->job.rules, command->welcome); return GS_OK;
  case GS_COMMAND(RULE): return gs_ms_rules_set(&c->job.rules, command->rule, err);
  case GS_COMMAND(RESUME): return resume(c, command, err);
  case GS_COMMAND(PAUSE): c->pause_wanted = !c->stopped; return GS_OK;
  case GS_COMMAND(RECHECK): return recheck(c, err);
  case GS_COMMAND(KILL): c->kill_wanted = true, c->stopped = false; return GS_OK;
  case GS_COMMAND(DETACH): detach(c); return GS_OK;
  default: return gs_fail(err, GS_FAILED_PRECONDITION, "a MindSpore job cannot go back, or be edited");
  }
}

static void obey(control *c, const gs_ms_letter *letter) {
  gs_pb_command *command = c->detached || !letter->payloads.count
                               ? NULL
                               : gs_payload_unpack(letter->payloads.items[0], GS_PB_TYPE(command), NULL);
  gs_error err;
  if (command && command->body_case == GS_COMMAND(QUERY)) {
    gs_responses responses = {0};
    gs_status status = gs_ms_answer(&c->job.source, command->query, &responses, &err);
    gs_ms_link_answer(c->job.link, command->id, status, &err, &responses);
  } else if (command) {
    gs_status status = perform(c, command, &err);
    gs_ms_link_reply(c->job.link, command->id, status, &err);
    gs_ms_link_flush(c->job.link);
  }
  gs_message_free(command);
}

// ---- Pauses

static bool on_event(void *context, gs_pb_target_event *event) {
  control *c = context;
  event->stops = event->body_case == GS_TARGET_EVENT(HIT) && !c->rechecking;
  c->has_hit |= event->stops;
  gs_ms_link_record(c->job.link, event);
  return !c->job.is_gone;
}

// If that fails, the job runs on as if it had been let go.
static void introduce(control *c) {
  gs_job *job = &c->job;
  c->introduced = true;
  job->on_gpu = !strcmp(job->status->backend, "GPU");
  job->steps = GS_MAX(job->status->step, 0);
  job->rules = (gs_ms_rules){.refusals = refusals, .refusal_count = job->on_gpu ? 1 : 2};
  char about[200] = "";
  gs_append(about, sizeof about, "MindSpore%s%s on %s, device %.*s", *job->version ? " " : "", job->version,
            job->status->backend, (int)strcspn(job->status->device, ":"), job->status->device);
  char *notes[] = {about, "it began before this server did, and cannot send its graphs again"};
  gs_pb_hello hello =
      GS_PB(hello, .name = "mindspore", .n_abilities = 2, .abilities = (char *[]){"read", "explain"},
            .n_notes = job->greeted ? 1 : 2, .notes = notes, .waits = job->greeted,
            .n_refusals = job->rules.refusal_count, .refusals = refusals);
  if (job->line->server.address)
    c->detached = gs_ms_link_open(job->line->server, &hello, &job->roots, &job->line->mailbox, &job->link,
                                  &(gs_error){0}) != GS_OK;
}

// A GPU counts a run before it pauses at its end. It skips that pause when it is going by kernels.
static pause classify(const control *c, uint64_t kernel_hash) {
  const gs_job *job = &c->job;
  if (job->has_upload) return BEFORE_ROOT;
  if (!job->on_gpu) return AFTER_RUN;
  bool skipped = c->stepping && (c->stepped_in_run || kernel_hash != c->kernel_hash);
  return job->status->step <= job->steps || skipped ? AFTER_KERNEL : AFTER_RUN;
}

static void finish_run(control *c, bool outputs) {
  gs_job *job = &c->job;
  if (job->current) job->current->run.is_over = true, job->current->runs_done++;
  gs_job_check_reports(job, outputs, true);
  job->steps++;
  job->in_run = c->stepped_in_run = false;
}

static void begin_run(gs_job *job, gs_job_root *root) {
  job->current = root;
  job->in_run = true;
  if (!root) return;
  root->run = (gs_ms_run){root->run.root, job->steps, root->runs_done, root->runs_done, false};
  gs_ms_checker_begin_run(&job->checker, &root->run);
  gs_ms_link_note_run(job->link, &root->run);
}

static gs_position position_of(const control *c) {
  const gs_job *job = &c->job;
  if (!job->current) return (gs_position){.step = job->steps};
  const gs_ms_run *run = &job->current->run;
  gs_id output = c->pause == AFTER_KERNEL ? gs_ms_root_find(run->root, job->status->kernel, 0) : GS_NONE;
  gs_position position =
      gs_ms_position(run, c->pause == BEFORE_ROOT ? 0
                          : output == GS_NONE     ? GS_NONE
                                                  : run->root->graph->values.items[output].producer);
  if (c->pause == BEFORE_ROOT) position.event = 1;
  if (c->pause == AFTER_KERNEL && output == GS_NONE) position.node = NULL;
  return position;
}

static void arrive(control *c) {
  gs_job *job = &c->job;
  uint64_t kernel_hash = gs_hash(job->status->kernel, strlen(job->status->kernel));
  int64_t counted = GS_MAX(job->status->step, 0),
          root_id = GS_MAX(gs_ms_final_number(job->status->device), 0);
  c->pause = classify(c, kernel_hash);
  c->kernel_hash = kernel_hash;
  if (job->in_run && c->pause != AFTER_RUN && counted > job->steps) finish_run(c, false);
  if (job->on_gpu) job->steps = counted - (c->pause == AFTER_RUN);
  gs_job_root *root = gs_job_find_root(job, root_id);
  job->has_upload = false;
  job->has_begun = c->pause != BEFORE_ROOT;
  if (!job->in_run || root != job->current) begin_run(job, root);
  gs_position position = position_of(c);
  gs_ms_link_move(job->link, &position);
  c->stepped_in_run |= c->stepping && c->pause == AFTER_KERNEL;
  if (c->pause == AFTER_KERNEL) gs_job_check_reports(job, true, false);
  if (c->pause == AFTER_RUN) finish_run(c, true), gs_job_forget_reports(job);
}

static bool has_arrived(const control *c) {
  switch (c->mode) {
  case GS_RESUME_OVER:
  case GS_RESUME_INTO: return c->pause != BEFORE_ROOT;
  case GS_RESUME_OUT:
  case GS_RESUME_ROOT: return c->pause == AFTER_RUN;
  case GS_RESUME_STEPS: return c->job.steps >= c->last_step;
  default: return false;
  }
}

// Returns when the user has said to go on.
static void stop(control *c, gs_stop_reason reason, uint64_t breakpoint) {
  gs_job *job = &c->job;
  bool by_kernels = c->mode == GS_RESUME_OVER || c->mode == GS_RESUME_INTO;
  gs_stop what = {
      position_of(c), reason, c->pause != BEFORE_ROOT, breakpoint,
      !*job->trouble.message && by_kernels && !job->on_gpu ? refusals[1]->reason : job->trouble.message};
  gs_stop_message room;
  gs_stop_encode(&what, &room)->number = ++c->stops;
  GS_MS_RECORD(job->link, STOP, .stop = &room.message);
  gs_ms_link_flush(job->link);
  *job->trouble.message = '\0';
  set_destination(c, "", "", &(gs_error){0});
  c->mode = GS_RESUME_CONTINUE;
  c->has_hit = c->pause_wanted = false;
  for (c->stopped = true; c->stopped && !job->is_gone;) attend(c, GS_MS_COMMAND | GS_MS_QUERY);
}

static void stop_if_due(control *c, bool is_first) {
  gs_job *job = &c->job;
  uint64_t breakpoint = job->checker.stopping ? gs_rule_id(job->checker.stopping->message) : 0;
  job->checker.stopping = NULL;
  if (c->detached || c->kill_wanted) return;
  if (is_first && job->greeted)
    stop(c, GS_STOP_START, 0);
  else if (c->has_hit)
    stop(c, GS_STOP_HIT, 0);
  else if (breakpoint && breakpoint != DESTINATION_ID)
    stop(c, GS_STOP_BREAKPOINT, breakpoint);
  else if (c->pause_wanted || breakpoint || has_arrived(c))
    stop(c, c->pause_wanted ? GS_STOP_PAUSE : GS_STOP_STEP, 0);
  job->checker.stopping = NULL;  // a recheck stops nothing
}

static void take_pause(control *c) {
  gs_job *job = &c->job;
  bool is_first = !c->introduced;
  if (is_first) introduce(c);
  arrive(c);
  stop_if_due(c, is_first);
  // What has come by now is seen to, and no more, so that clients cannot keep the job from running.
  for (int left = 256; left--;) {
    gs_ms_letter *letter = gs_ms_mailbox_take(&job->line->mailbox, GS_MS_COMMAND | GS_MS_QUERY, 0);
    if (!letter) break;
    obey(c, letter);
    gs_ms_letter_free(letter);
  }
  while (c->pause == BEFORE_ROOT && !job->is_gone && !c->kill_wanted &&
         (gs_job_check_weights(job), c->has_hit))
    stop(c, GS_STOP_HIT, 0);
  if (!c->kill_wanted) gs_job_sync(job);
  if (job->is_gone) return;
  c->stepping = job->on_gpu && (c->mode == GS_RESUME_OVER || c->mode == GS_RESUME_INTO);
  gs_ms_pb_run run =
      c->stepping ? GS_MS_PB(run, .level = "node", .extent_case = MINDSPORE__RUN__EXTENT_KERNEL, .kernel = "")
                  : GS_MS_PB(run, .level = "step", .extent_case = MINDSPORE__RUN__EXTENT_STEPS, .steps = 1);
  job->line->reply(job->line,
                   c->kill_wanted ? &GS_MS_REPLY(EXIT, .exit = true) : &GS_MS_REPLY(RUN, .run = &run));
  if (c->kill_wanted) record_end(c, true, false), c->detached = true;
}

void gs_ms_job_serve(gs_ms_line *line) {
  control c = {.job.line = line};
  gs_job *job = &c.job;
  job->source = gs_job_source(job);
  job->checker = (gs_ms_checker){&job->source, on_event, .context = &c};
  while (await_pause(&c, c.introduced ? GS_MS_COMMAND : 0)) take_pause(&c);
  if (job->finished) record_end(&c, false, false);
  gs_ms_link_close(job->link);
  gs_job_free_weights(job);
  gs_job_free_watchpoints(job);
  gs_ms_rules_free(&job->rules);
  gs_ms_checker_free(&job->checker);
  gs_job_free_roots(job);
  gs_ms_letter_free(job->answer);
  gs_message_free(job->status);
}
