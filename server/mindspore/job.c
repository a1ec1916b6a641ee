// The dialogue with a job, and its run control. The job takes one step, or one kernel, at each order to run.
// So running on, counting steps and pausing are all done here, by what each pause is answered with.
#include <string.h>

#include "base/terminal.h"
#include "base/text.h"
#include "mindspore/job_state.h"

static gs_pb_refusal *refusals[] = {
    &GS_PB(refusal, .what = "iteration", .reason = "MindSpore shows only the first iteration of a loop"),
    &GS_PB(refusal, .what = "spike", .reason = GS_MS_NO_HEALTH),
    &GS_PB(refusal, .what = "mistake", .reason = GS_MS_NO_HEALTH),
    &GS_PB(refusal, .what = "breakpoint", .reason = GS_MS_JOB_NO_NODE_STOPS),  // last, as a GPU leaves it off
};

// ---- The job's calls

static void take_status(gs_ms_job *job, const gs_ms_message *message) {
  gs_ms_pb_status *status = message->payloads.count
                                ? gs_payload_unpack(message->payloads.items[0], GS_MS_TYPE(status), NULL)
                                : NULL;
  if (status && message->sort == GS_MS_WAIT) {
    gs_message_free(job->status);
    job->status = status;
    return;
  }
  job->greeted |= status != NULL;
  if (status && status->finished) job->finished = job->is_gone = true;
  if (status && !*job->version) gs_append(job->version, sizeof job->version, "%s", status->version);
  gs_message_free(status);
}

// Waits for the next call or visitor of these sorts, and gives its sort.
static gs_ms_sort attend(gs_ms_job *job, unsigned sorts) {
  gs_ms_message *message = NULL;
  gs_ms_sort sort = gs_ms_mailbox_take(&job->line->mailbox, sorts, true, &message);
  job->is_gone |= !sort;
  if (!message) return sort;
  if (sort & (GS_MS_STATUS | GS_MS_WAIT)) take_status(job, message);
  if (sort & GS_MS_GRAPH) gs_ms_job_take_graphs(job, message);
  if (sort & GS_MS_HITS) gs_ms_job_take_hits(job, message);
  bool is_answer = sort & (GS_MS_TENSORS | GS_MS_LAYOUTS | GS_MS_DESCRIBED);
  gs_ms_message_free(is_answer ? job->answer : message);
  if (is_answer) job->answer = message;
  return sort;
}

static bool await_pause(gs_ms_job *job, unsigned sorts) {
  while (!job->is_gone && (attend(job, GS_MS_CALLS | sorts) != GS_MS_WAIT || !job->status)) continue;
  return !job->is_gone;
}

// Commands wait meanwhile, since they could take away the rule that is being checked.
bool gs_ms_job_order(gs_ms_job *job, const gs_ms_pb_reply *order) {
  gs_ms_message_free(job->answer);
  job->answer = NULL;
  if (!job->is_gone) job->line->reply(job->line, order);
  return await_pause(job, 0);
}

// ---- Pauses

static void on_hit(void *context, const gs_hit *hit) {
  gs_ms_job *job = context;
  gs_hit told = *hit;
  told.stops = !job->rechecking;
  job->has_hit |= told.stops;
  GS_MS_TELL(&job->target, hit, &told);
}

static void on_sample(void *context, const gs_sample *sample) {
  GS_MS_TELL(&((gs_ms_job *)context)->target, sampled, sample);
}

// If that fails, the job runs on as if it had been let go.
static void introduce(gs_ms_job *job) {
  job->introduced = true;
  job->on_gpu = !strcmp(job->status->backend, "GPU");
  job->target.steps = GS_MAX(job->status->step, 0);
  char about[200] = "";
  gs_append(about, sizeof about, "MindSpore%s%s on %s, device %.*s", *job->version ? " " : "", job->version,
            job->status->backend, (int)strcspn(job->status->device, ":"), job->status->device);
  const char *notes[] = {about, "it began before this server did, and cannot send its graphs again"};
  gs_link_options options = {
      .name = "mindspore", .waits = job->greeted, .notes = notes, .note_count = job->greeted ? 1 : 2};
  gs_link_target table = gs_ms_job_table(job);
  table.refusals = refusals, table.refusal_count = GS_COUNT(refusals) - job->on_gpu;
  gs_error err;
  gs_ms_mailbox_open_to(&job->line->mailbox, GS_MS_COMMAND);
  gs_status status = job->line->attach(job->line, options, &table, &job->target.link, &err);
  gs_ms_mailbox_open_to(&job->line->mailbox, 0);
  if (status == GS_OK) return;
  job->target.is_detached = true;
  gs_warn("a job of %s runs on unwatched: %s", about, err.message);
}

// Its count of steps tells nothing here: some releases count a run before the pause at its end, and others
// after. A kernel's outputs are checked once, so a report of them comes with the pause after that kernel.
static gs_ms_job_pause classify(const gs_ms_job *job, uint64_t kernel_hash) {
  if (job->has_upload) return GS_MS_JOB_BEFORE_ROOT;
  return job->on_gpu && kernel_hash != job->kernel_hash && gs_ms_job_reports_kernel(job)
             ? GS_MS_JOB_AFTER_KERNEL
             : GS_MS_JOB_AFTER_RUN;
}

static void finish_run(gs_ms_job *job) {
  if (job->current) job->current->run.is_over = true, job->current->runs_done++;
  if (!job->current && job->target.probes.in_order.count)
    gs_ms_report_unchecked(&job->coverage, NULL,
                           "the job has not sent their graphs, or has sent them damaged", "some runs");
  gs_ms_job_learn_reloading(job);
  gs_ms_job_audit(job);
  gs_ms_job_check_reports(job);
  gs_ms_job_forget_reports(job);
  job->target.steps++;
  job->in_run = false;
}

static void begin_run(gs_ms_job *job, gs_ms_job_root *root) {
  job->current = root;
  job->in_run = true;
  if (!root) return;
  root->earlier_step = root->run.step;
  root->run = (gs_ms_run){root->run.root, job->target.steps, root->runs_done, root->runs_done, false};
  gs_ms_checker_begin_run(&job->checker, &root->run);
}

static gs_position position_of(const gs_ms_job *job) {
  if (!job->current) return (gs_position){.step = job->target.steps};
  const gs_ms_run *run = &job->current->run;
  gs_position position = gs_ms_position(run, job->pause == GS_MS_JOB_BEFORE_ROOT ? 0 : job->kernel);
  if (job->pause == GS_MS_JOB_BEFORE_ROOT) position.event = 1;
  if (job->pause == GS_MS_JOB_AFTER_KERNEL && job->kernel == GS_NONE) position.node = NULL;
  return position;
}

static void arrive(gs_ms_job *job) {
  uint64_t kernel_hash = gs_hash(job->status->kernel, strlen(job->status->kernel));
  job->pause = classify(job, kernel_hash);
  job->kernel_hash = job->pause == GS_MS_JOB_AFTER_KERNEL ? kernel_hash : 0;
  gs_ms_job_forget_fetched(job);  // since the roots may be built again
  gs_ms_job_root *root = gs_ms_job_find_root(job, GS_MAX(gs_ms_final_number(job->status->device), 0));
  if (!job->in_run || root != job->current) begin_run(job, root);
  if (root && job->has_upload) root->loaded_step = job->target.steps;
  job->has_upload = false;
  gs_id output = root && job->kernel_hash ? gs_ms_root_find(root->run.root, job->status->kernel, 0) : GS_NONE;
  job->kernel = output == GS_NONE ? GS_NONE : root->run.root->graph->values.items[output].producer;
  gs_position position = position_of(job);
  GS_MS_TELL(&job->target, run_began, &position);
  if (job->pause == GS_MS_JOB_AFTER_KERNEL) gs_ms_job_check_reports(job);
  if (job->pause == GS_MS_JOB_AFTER_RUN) finish_run(job);
}

static bool has_arrived(const gs_ms_job *job) {
  switch (job->mode) {
  case GS_RESUME_OVER:
  case GS_RESUME_INTO: return job->pause == (job->on_gpu ? GS_MS_JOB_AFTER_KERNEL : GS_MS_JOB_AFTER_RUN);
  case GS_RESUME_OUT:
  case GS_RESUME_ROOT: return job->pause == GS_MS_JOB_AFTER_RUN;
  case GS_RESUME_STEPS: return job->target.steps >= job->last_step;
  default: return false;
  }
}

// Returns when the user has said to go on.
static void stop(gs_ms_job *job, gs_stop_reason reason, uint64_t breakpoint) {
  bool by_kernels = job->mode == GS_RESUME_OVER || job->mode == GS_RESUME_INTO;
  gs_stop what = {
      position_of(job), reason, job->pause != GS_MS_JOB_BEFORE_ROOT, breakpoint,
      !*job->trouble.message && by_kernels && !job->on_gpu ? GS_MS_JOB_NO_NODE_STOPS : job->trouble.message};
  gs_ms_job_set_destination(job, "", "", &(gs_error){0});
  job->mode = GS_RESUME_CONTINUE;
  job->has_hit = job->pause_wanted = false;
  job->target.is_stopped = true;
  GS_MS_TELL(&job->target, stopped, &what);
  *job->trouble.message = '\0';
  while (job->target.is_stopped && !job->is_gone) attend(job, GS_MS_VISITORS);
}

static void stop_if_due(gs_ms_job *job, bool is_first) {
  uint64_t breakpoint = job->checker.stopping;
  job->checker.stopping = 0;
  if (job->target.is_detached || job->kill_wanted) return;
  if (is_first && job->greeted)
    stop(job, GS_STOP_START, 0);
  else if (job->has_hit)
    stop(job, GS_STOP_HIT, 0);
  else if (breakpoint && breakpoint != GS_MS_JOB_DESTINATION_ID)
    stop(job, GS_STOP_BREAKPOINT, breakpoint);
  else if (job->pause_wanted || breakpoint || has_arrived(job))
    stop(job, job->pause_wanted ? GS_STOP_PAUSE : GS_STOP_STEP, 0);
  job->checker.stopping = 0;  // a recheck stops nothing
}

static void take_pause(gs_ms_job *job) {
  bool is_first = !job->introduced;
  if (is_first) introduce(job);
  arrive(job);
  stop_if_due(job, is_first);
  // What has come by now is seen to, and no more, so that clients cannot keep the job from running.
  for (int left = 256; left && gs_ms_mailbox_take(&job->line->mailbox, GS_MS_VISITORS, false, NULL);) left--;
  while (job->pause == GS_MS_JOB_BEFORE_ROOT && !job->is_gone && !job->target.is_detached &&
         !job->kill_wanted && (gs_ms_job_check_weights(job), job->has_hit))
    stop(job, GS_STOP_HIT, 0);
  gs_ms_job_forget_fetched(job);
  if (job->target.is_detached) gs_probes_free(&job->target.probes);
  if (!job->kill_wanted) gs_ms_job_sync(job);
  if (job->is_gone) return;
  gs_ms_pb_run run = GS_MS_PB(run, .level = "step", .extent_case = MINDSPORE__RUN__EXTENT_STEPS, .steps = 1);
  job->line->reply(job->line,
                   job->kill_wanted ? &GS_MS_REPLY(EXIT, .exit = true) : &GS_MS_REPLY(RUN, .run = &run));
  if (job->kill_wanted) gs_ms_target_report_end(&job->target, true), job->target.is_detached = true;
}

void gs_ms_job_serve(gs_ms_line *line) {
  gs_ms_job *job = &(gs_ms_job){{.mailbox = &line->mailbox}, line, .keeps_weights_since = INT64_MAX};
  job->target.coverage = &job->coverage;
  job->source = gs_ms_job_source(job);
  job->listener = (gs_listener){.hit = on_hit, .sampled = on_sample, .context = job};
  job->checker =
      (gs_ms_checker){&job->source, &job->target.probes, &job->listener, .coverage = &job->coverage};
  while (await_pause(job, GS_MS_COMMAND | GS_MS_RECHECK)) take_pause(job);
  job->target.steps += job->in_run;
  if (job->finished && job->introduced) gs_ms_target_report_end(&job->target, false);
  gs_ms_target_close(&job->target);
  gs_ms_job_free_weights(job);
  gs_ms_job_free_watchpoints(job);
  gs_ms_checker_free(&job->checker);
  gs_ms_job_free_roots(job);
  gs_ms_message_free(job->answer);
  gs_message_free(job->status);
}
