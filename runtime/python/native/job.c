// A job's life, and whose turn it is.
#include "python/native/state.h"
#include "rpc/cause_message.h"
#include "rpc/event_message.h"
#include "rpc/payload.h"

gs_tracer *gs_tracer_enter(gs_tracer *job) {
  pthread_mutex_lock(&job->turn);
  gs_debugger_acquire(job->debugger);
  return job;
}

static void let_go(gs_tracer *job) {
  atomic_store_explicit(&job->wants, gs_debugger_wants(job->debugger), memory_order_relaxed);
  gs_debugger_release(job->debugger);
}

gs_status gs_tracer_leave(gs_tracer *job, gs_status status) {
  let_go(job);
  pthread_mutex_unlock(&job->turn);
  return status;
}

static void tell_host(void *context, const gs_hit *hit) {
  gs_tracer *job = context;
  gs_arena arena = {0};
  gs_hit_message room;
  gs_pb_hit *message = gs_hit_encode(hit, &room);
  gs_pb_cause *cause = gs_cause_encode(hit->cause, &arena);
  message->id = gs_debugger_hit_count(job->debugger);
  json_t *event = gs_json_hit(message);
  if (cause && cause->n_path && (cause = gs_message_clone(cause, &arena)))
    json_object_set_new(event, "cause", gs_json_cause(cause));
  char *text = json_dumps(event, 0);
  if (text) job->options.host.hit(job->options.host.context, text);
  free(text);
  json_decref(event);
  gs_arena_free(&arena);
  if (hit->stops) gs_tracer_publish(job, true);
}

gs_status gs_tracer_create(const gs_tracer_options *options, gs_tracer **out_job, gs_error *err) {
  gs_tracer *job = *out_job = malloc(sizeof *job);
  if (!job) return gs_out_of_memory(err);
  *job = (gs_tracer){
      .turn = PTHREAD_MUTEX_INITIALIZER, .options = *options, .listener = {.hit = tell_host, .context = job}};
  gs_printer_init(&job->printer, options->format);
  GS_TRY(gs_debugger_create(&options->debugging, &job->debugger, err));
  gs_abilities abilities = gs_tracer_abilities(job);
  gs_debugger_set_executor(job->debugger, &abilities);  // no other thread has it yet
  GS_TRY(gs_debugger_add_listener(job->debugger, &job->listener, err));
  return gs_debugger_add_listener(job->debugger, &job->printer.listener, err);
}

gs_status gs_tracer_watch(gs_tracer *job, const char *text, gs_error *err) {
  gs_watch *watch;
  GS_TRY(gs_watch_parse(text, &watch, NULL, err));
  gs_tracer_enter(job);
  gs_status status = gs_debugger_set_watch(job->debugger, GS_FIRST_LOCAL_ID + job->watch_count++, watch, err);
  return gs_tracer_leave(job, status);
}

gs_status gs_tracer_attach(gs_tracer *job, gs_link_options options, gs_error *err) {
  gs_link *link = NULL;
  options.waits = job->options.debugging.stop_at_start;
  gs_status status = gs_link_open(&options, job->debugger, &link, err);
  gs_tracer_enter(job)->link = link;
  job->printer.has_server = link;
  if (!link) gs_debugger_detach(job->debugger);
  return gs_tracer_leave(job, status);
}

gs_tracer_outcome gs_tracer_end(gs_tracer *job, const char *error) {
  gs_tracer_enter(job);
  gs_tracer_publish(job, true);
  if (!job->facts.added)
    gs_debugger_report_unchecked(job->debugger, "no PyTorch operator was seen to run in it", "this process");
  // The graphs are not known before they have run, so only now can a misspelt name be told from one to come.
  if (!error && !job->printer.hits) gs_debugger_report_idle_watches(job->debugger);
  gs_debugger_end(job->debugger, job->step, error);
  gs_link *link = job->link;
  job->link = NULL;
  gs_tracer_leave(job, GS_OK);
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
  return (gs_tracer_outcome){job->printer.hits, end->coverage->unchecked, end->killed};
}

void gs_tracer_destroy(gs_tracer *job) {
  if (!job) return;
  gs_link_close(job->link);
  gs_debugger_destroy(job->debugger);
  GS_EACH (operand, job->operands) gs_fact_release(&job->facts, operand->fact);
  gs_map_cursor cursor = {0};
  for (gs_traced_variable *variable; (variable = gs_map_next(&job->variables, &cursor));)
    gs_fact_release(&job->facts, variable->latest);
  GS_EACH (root, job->roots) gs_root_destroy(job, *root);
  gs_facts_free(&job->facts);
  gs_map_free(&job->variables);
  gs_vector_free(&job->roots);
  gs_vector_free(&job->operands);
  gs_vector_free(&job->inputs);
  gs_arena_free(&job->arena);
  free(job);
}

unsigned gs_tracer_wants(const gs_tracer *job) {
  return atomic_load_explicit(&job->wants, memory_order_relaxed);
}

void gs_tracer_poll(gs_tracer *job) {
  gs_debugger_acquire(job->debugger);
  let_go(job);
}

size_t gs_tracer_ranges(gs_tracer *job, double (*out_ranges)[2]) {
  gs_debugger_acquire(job->debugger);
  size_t count = gs_debugger_ranges(job->debugger, out_ranges, GS_MAX_RANGES);
  let_go(job);
  return count;
}

void gs_tracer_count_collectives(gs_tracer *job, uint64_t count) {
  gs_debugger_acquire(job->debugger);
  gs_debugger_count_collectives(job->debugger, count);
  let_go(job);
}

void gs_tracer_set_step(gs_tracer *job, int64_t step) {
  gs_tracer_enter(job)->step = step;
  gs_tracer_publish(job, false);
  gs_tracer_leave(job, GS_OK);
}

gs_status gs_tracer_begin_run(gs_tracer *job, gs_traced_root *root, int64_t run) {
  gs_tracer_publish(gs_tracer_enter(job), false);
  root->run = run;
  root->event = 0;
  const gs_node *first = root->graph->nodes.count ? root->graph->nodes.items : NULL;
  return gs_tracer_leave(
      job,
      gs_debugger_begin_run(
          job->debugger, &(gs_position){.step = job->step, .run = run, .root = root->graph, .node = first}));
}
