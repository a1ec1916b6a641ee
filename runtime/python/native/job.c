#include "python/native/job.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "report/printer.h"
#include "rpc/cause_message.h"
#include "rpc/event_message.h"
#include "rpc/payload.h"

struct gs_python_job {
  pthread_mutex_t turn;  // held for a whole call, since a stop lets go of the debugger
  gs_debugger *debugger;
  gs_tracer *tracer;
  gs_guard *guard;
  gs_link *link;
  gs_python_options options;
  gs_printer printer;
  gs_listener listener;
  uint64_t watch_count;  // of its own
};

gs_tracer *gs_python_enter(gs_python_job *job) {
  pthread_mutex_lock(&job->turn);
  gs_debugger_acquire(job->debugger);
  return job->tracer;
}

unsigned gs_python_leave(gs_python_job *job) {
  unsigned state = gs_debugger_wants(job->debugger) | gs_tracer_take_alerts(job->tracer);
  gs_debugger_release(job->debugger);
  pthread_mutex_unlock(&job->turn);
  return state;
}

gs_debugger *gs_python_debugger(const gs_python_job *job) { return job->debugger; }

gs_guard *gs_python_guard(const gs_python_job *job) { return job->guard; }

void gs_python_publish(gs_python_job *job) {
  if (job->link) gs_tracer_publish(job->tracer, false);
}

static void tell_host(void *context, const gs_hit *hit) {
  gs_python_job *job = context;
  gs_arena arena = {0};
  gs_hit_message room;
  gs_pb_hit *message = gs_hit_encode(hit, &room);
  gs_pb_cause *cause = gs_cause_encode(hit->cause, &arena);
  message->id = gs_debugger_hit_count(job->debugger);
  json_t *event = gs_json_hit(message);
  if (cause && cause->n_path && (cause = gs_message_clone(cause, &arena)))
    json_object_set_new(event, "cause", gs_json_cause(cause));
  char *text = json_dumps(event, 0);
  if (text) job->options.host.hit(job->options.host.tensors.context, text);
  free(text);
  json_decref(event);
  gs_arena_free(&arena);
  if (hit->stops && job->link) gs_tracer_publish(job->tracer, true);
}

gs_status gs_python_explain_failure(gs_python_job *job, const gs_traced_call *call, const char *detail,
                                    char **out_text, gs_error *err) {
  gs_arena arena = {0};
  gs_cause *cause = gs_cause_create(NULL);
  gs_status status =
      cause ? gs_tracer_explain_failure(job->tracer, call, detail, cause, err) : gs_out_of_memory(err);
  if (status == GS_OK) {
    gs_pb_cause *message = job->options.format.json ? gs_cause_encode(cause, &arena) : NULL;
    if (message && (message = gs_message_clone(message, &arena))) gs_show_cause(job->options.format, message);
    fflush(gs_terminal_output());
    const char *text =
        gs_arena_format(&arena, "%s%s%s", cause->reason, *cause->background ? " " : "", cause->background);
    if (!text || !(*out_text = strdup(text))) status = gs_out_of_memory(err);
  }
  gs_cause_destroy(cause);
  gs_arena_free(&arena);
  return status;
}

// A script's handler for SIGTERM mostly sets a flag, and the script must then run to save its work.
static volatile sig_atomic_t is_terminating;
static void (*scripts_handler)(int);

static void on_sigterm(int number) {
  is_terminating = true;
  scripts_handler(number);
}

static void heed_sigterm(void) {
  struct sigaction action;
  if (sigaction(SIGTERM, NULL, &action) || action.sa_flags & SA_SIGINFO || action.sa_handler == SIG_DFL ||
      action.sa_handler == SIG_IGN || action.sa_handler == on_sigterm)
    return;
  scripts_handler = action.sa_handler;
  action.sa_handler = on_sigterm;
  sigaction(SIGTERM, &action, NULL);
}

// A stop that began with a server outlasts it. With none, nobody could end one.
static bool may_stop(void *context, bool is_stopped) {
  const gs_python_job *job = context;
  if (!is_stopped) heed_sigterm();
  if (is_terminating) return false;
  if (is_stopped) return !job->options.host.is_interrupted(job->options.host.tensors.context);
  return job->link ? gs_link_is_connected(job->link) : job->options.debugging.stop_timeout_ns > 0;
}

gs_status gs_python_create(const gs_python_options *options, gs_python_job **out_job, gs_error *err) {
  gs_python_job *job = *out_job = malloc(sizeof *job);
  if (!job) return gs_out_of_memory(err);
  *job = (gs_python_job){
      .turn = PTHREAD_MUTEX_INITIALIZER, .options = *options, .listener = {.hit = tell_host, .context = job}};
  gs_printer_init(&job->printer, options->format);
  GS_TRY(gs_debugger_create(&options->debugging, &job->debugger, err));
  gs_tracer_options tracing = {options->host.tensors, may_stop, job, options->records};
  GS_TRY(gs_tracer_create(job->debugger, &tracing, &job->tracer, err));
  gs_abilities abilities = gs_tracer_abilities(job->tracer);
  gs_debugger_set_executor(job->debugger, &abilities);  // no other thread has it yet
  GS_TRY(gs_debugger_add_listener(job->debugger, &job->listener, err));
  return gs_debugger_add_listener(job->debugger, &job->printer.listener, err);
}

gs_status gs_python_watch(gs_python_job *job, const char *text, gs_error *err) {
  gs_watch *watch;
  GS_TRY(gs_watch_parse(text, &watch, NULL, err));
  gs_python_enter(job);
  gs_status status = gs_debugger_set_watch(job->debugger, GS_FIRST_LOCAL_ID + job->watch_count++, watch, err);
  gs_python_leave(job);
  return status;
}

gs_status gs_python_start_guard(gs_python_job *job, gs_guard_options options, gs_error *err) {
  options.may_stop = may_stop;
  options.context = job;
  gs_debugger_heed_errors(job->debugger);  // no other thread has it yet
  return gs_guard_create(&options, job->debugger, &job->guard, err);
}

gs_status gs_python_attach(gs_python_job *job, gs_link_options options, gs_error *err) {
  gs_link *link = NULL;
  options.waits = job->options.debugging.stop_at_start;
  gs_status status = gs_link_open(&options, job->debugger, &link, err);
  gs_python_enter(job);
  job->link = link;
  job->printer.has_server = link;
  if (!link) gs_debugger_detach(job->debugger);
  if (!link && job->guard) gs_guard_lose_readers(job->guard);
  gs_python_leave(job);
  return status;
}

gs_python_outcome gs_python_end(gs_python_job *job, const char *error) {
  gs_tracer *tracer = gs_python_enter(job);
  gs_link *link = job->link;
  if (link) gs_tracer_publish(tracer, true);
  if (!job->guard && !gs_tracer_has_records(tracer))
    gs_debugger_report_unchecked(job->debugger, "no model was seen to run in it", "this process");
  // The graphs are not known before they have run, so only now can a misspelt name be told from one to come.
  if (!error && !job->printer.hits) gs_debugger_report_idle_watches(job->debugger);
  gs_debugger_end(job->debugger, job->guard ? gs_guard_steps(job->guard) : gs_tracer_step(tracer), error);
  job->link = NULL;
  gs_python_leave(job);
  gs_health_close_file(gs_debugger_health(job->debugger));
  gs_link_close(link);
  gs_printer_sum_up(&job->printer);
  job->printer.end.error = error ? error : "";
  gs_end_message room;
  const gs_pb_end *end = gs_end_encode(&job->printer.end, &room);
  if (!error || job->options.format.json)
    gs_show_end(job->options.format, end);
  else
    gs_show_coverage(end);  // Python shows the error
  fflush(gs_terminal_output());
  return (gs_python_outcome){job->printer.hits, end->coverage->unchecked, end->killed};
}

void gs_python_destroy(gs_python_job *job) {
  if (!job) return;
  gs_link_close(job->link);
  gs_guard_destroy(job->guard);
  gs_debugger_destroy(job->debugger);
  gs_tracer_destroy(job->tracer);
  free(job);
}

unsigned gs_python_poll(gs_python_job *job) {
  gs_debugger_acquire(job->debugger);
  unsigned wants = gs_debugger_wants(job->debugger);
  gs_debugger_release(job->debugger);
  return wants;
}

bool gs_python_is_stopped(gs_python_job *job) {
  gs_debugger_acquire(job->debugger);
  bool is_stopped = gs_debugger_is_stopped(job->debugger);
  gs_debugger_release(job->debugger);
  return is_stopped;
}

size_t gs_python_ranges(gs_python_job *job, double (*out_ranges)[2]) {
  gs_debugger_acquire(job->debugger);
  size_t count = gs_debugger_ranges(job->debugger, out_ranges, GS_MAX_RANGES);
  gs_debugger_release(job->debugger);
  return count;
}

void gs_python_count_collectives(gs_python_job *job, uint64_t count) {
  gs_debugger_acquire(job->debugger);
  gs_debugger_count_collectives(job->debugger, count);
  gs_debugger_release(job->debugger);
}
