#include "cmd/execution.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "cmd/client/report.h"
#include "cmd/interrupt.h"
#include "cmd/ticker.h"
#include "debug/match.h"
#include "rpc/event_message.h"
#include "tensor/summary.h"

#define ON_HIT_CHOICES "stop|continue|exit"
#define SCHEDULE_CHOICES "dataflow|kernel-by-kernel"

const gs_flag gs_input_flags[] = {
    {"input", "INPUT", "NAME=FILE.npy, FILE.npz, or NAME=zeros|ones|normal|int:LO:HI; may be repeated"},
    {"dim", "NAME=N", "the size of a named dimension of generated inputs; may be repeated"},
    {"steps", "N", "how many steps to run (default: the program's, or 1)"},
    {"threads", "N", "how many threads to use (default: one for each CPU)"},
    {"seed", "N", "for generated inputs and random operators (default: 0)"},
    {"strict", NULL, "exit with 4 if something could not be checked, and nothing was found"},
    {0},
};

const gs_flag gs_execution_flags[] = {
    {"watch", "WATCH", "a watchpoint; may be repeated"},
    {"why", NULL, "explain each hit, and an error; with no --watch, watch for 'fault'"},
    {"history", "SIZE", "memory for going back, such as 64M or 2G; 0 keeps none (default: 256M)"},
    {"reference", "OTHER", "a program or .npz with which clients may have the target compared"},
    {"on-hit", ON_HIT_CHOICES, "what a hit does (default: stop with a server, else exit)"},
    {"stop-timeout", "DURATION", "go on after a stop has lasted this long, such as 30s or 10m"},
    {"output", "FILE.npz", "write the outputs of each root's latest completed run"},
    {"record", "FILE", "save the health record, for 'graphstep open'"},
    {"name", "NAME", "the target's name (default: the program's)"},
    {"schedule", SCHEDULE_CHOICES, "whether nodes may run ahead of their turn (default: dataflow)"},
    {"place", "RULE", "put nodes on a backend: BACKEND=GLOB or BACKEND=op:A,B; may be repeated"},
    {0},
};

static gs_status read_flags(gs_execution *e, gs_engine_options *engine, gs_error *err) {
  gs_invocation *call = e->call;
  int64_t threads = 0, seed = 0;
  int on_hit = (int)e->options.on_hit, schedule = 0;
  gs_strings placements;
  GS_TRY(gs_flag_integer(call, "steps", 0, INT64_MAX, &e->steps, err));
  GS_TRY(gs_flag_integer(call, "threads", 1, GS_MAX_THREADS, &threads, err));
  GS_TRY(gs_flag_integer(call, "seed", 0, INT64_MAX, &seed, err));
  GS_TRY(gs_flag_choice(call, "on-hit", ON_HIT_CHOICES, &on_hit, err));
  GS_TRY(gs_flag_choice(call, "schedule", SCHEDULE_CHOICES, &schedule, err));
  GS_TRY(gs_flag_duration(call, "stop-timeout", &e->options.stop_timeout_ns, err));
  GS_TRY(gs_flag_list(call, "place", &placements, err));
  GS_TRY(gs_flag_list(call, "watch", &e->watches, err));
  size_t history_bytes = 0;
  GS_TRY(gs_flag_size(call, "history", &history_bytes, err));
  if ((e->options.explain_hits = gs_flag_given(call, "why")) && !e->watches.count)
    e->watches.items[e->watches.count++] = "fault";  // the list has room for every flag
  e->options.explain_errors |= e->options.explain_hits;
  bool alone = e->options.on_hit == GS_ON_HIT_EXIT;
  if (alone && on_hit == GS_ON_HIT_STOP && !e->options.stop_timeout_ns)
    return gs_usage(call, err,
                    "--on-hit stop needs --server or --stop-timeout, or nothing could make it go on");
  e->options.on_hit = (gs_on_hit)on_hit;
  *engine = (gs_engine_options){.threads = (size_t)threads,
                                .seed = (uint64_t)seed,
                                .history_bytes = history_bytes,
                                .kernel_by_kernel = schedule,
                                .records_health = !alone || gs_flag_given(call, "record"),
                                .placements = placements.items,
                                .placement_count = placements.count};
  return GS_OK;
}

static gs_status apply_each(gs_execution *e, const char *flag,
                            gs_status (*apply)(gs_program *, const char *, gs_error *), gs_error *err) {
  gs_strings arguments;
  GS_TRY(gs_flag_list(e->call, flag, &arguments, err));
  GS_EACH (argument, arguments) {
    gs_status status = apply(e->program, *argument, err);
    if (status == GS_OUT_OF_RANGE) e->call->exit_status = GS_EXIT_USAGE;
    GS_TRY(status);
  }
  return GS_OK;
}

// So that a long run does not end in finding that its results have nowhere to go.
static gs_status check_output(gs_invocation *call, gs_error *err) {
  const char *path = gs_flag_text(call, "output", NULL);
  char *copy = path ? gs_arena_format(&call->arena, "%s", path) : NULL;
  if (!copy || !access(path, W_OK) || (errno == ENOENT && !access(dirname(copy), W_OK))) return GS_OK;
  return gs_fail(err, GS_FAILED_PRECONDITION, "cannot write %s: %s", path, strerror(errno));
}

gs_status gs_execution_prepare(gs_execution *e, gs_invocation *call, gs_debugger_options defaults,
                               gs_error *err) {
  *e = (gs_execution){.call = call, .options = defaults, .steps = -1};
  gs_printer_init(&e->printer, gs_format_of(call));
  gs_engine_options engine;
  GS_TRY(read_flags(e, &engine, err));
  GS_TRY(check_output(call, err));
  GS_TRY(gs_program_load(call->operands.items[0], &e->program, err));
  GS_TRY(apply_each(e, "dim", gs_program_set_dim, err));
  GS_TRY(apply_each(e, "input", gs_program_set_input, err));
  GS_TRY(gs_program_prepare(e->program, err));
  if (e->steps < 0) e->steps = e->program->steps;
  const char *other = gs_flag_text(call, "reference", NULL);
  if (other) GS_TRY(gs_reference_open(other, &engine, &e->reference, err));
  GS_TRY(gs_debugger_create(&e->options, &e->debugger, err));
  GS_TRY(gs_runner_create(e->program, &engine, e->debugger, &e->runner, err));
  const char *record = gs_flag_text(call, "record", NULL);
  if (record) GS_TRY(gs_health_save_to(gs_debugger_health(e->debugger), record, (gs_health_origin){0}, err));
  gs_debugger_acquire(e->debugger);
  gs_status status = gs_debugger_add_listener(e->debugger, &e->printer.listener, err);
  gs_debugger_release(e->debugger);
  return status;
}

void gs_execution_free(gs_execution *e) {
  gs_link_close(e->link);
  if (e->reference) gs_reference_close(e->reference);
  gs_runner_destroy(e->runner);
  gs_debugger_destroy(e->debugger);
  gs_program_destroy(e->program);
}

gs_status gs_execution_check_watches(gs_execution *e, bool install, gs_error *err) {
  const gs_graph **graphs = GS_ARENA_NEW(&e->call->arena, const gs_graph *, e->program->roots.count);
  if (!graphs) return gs_out_of_memory(err);
  for (size_t i = 0; i < e->program->roots.count; i++) graphs[i] = e->program->roots.items[i].graph;
  for (size_t i = 0; i < e->watches.count; i++) {
    gs_watch *watch;
    GS_TRY(gs_watch_parse(e->watches.items[i], &watch, NULL, err));
    gs_debugger_acquire(e->debugger);
    if (!gs_watch_count_matches(watch, graphs, e->program->roots.count, err))
      gs_debugger_report_unchecked(e->debugger, err->message, "the watch '%s'", watch->text);
    gs_status status =
        install ? gs_debugger_set_watch(e->debugger, GS_FIRST_LOCAL_ID + i, watch, err) : GS_OK;
    gs_debugger_release(e->debugger);
    if (!install) gs_watch_destroy(watch);
    GS_TRY(status);
  }
  return GS_OK;
}

gs_status gs_execution_attach(gs_execution *e, const char *server, const char *token, gs_error *err) {
  e->studies = gs_runtime_studies(e->reference);
  e->printer.has_server = true;
  gs_link_options options = {.server = server,
                             .studies = &e->studies,
                             .token = token,
                             .name = gs_flag_text(e->call, "name", e->program->name),
                             .waits = e->options.stop_at_start,
                             .planned_steps = e->steps,
                             .notes = e->program->notes.items,
                             .note_count = e->program->notes.count};
  return gs_link_open(&options, e->debugger, &e->link, err);
}

static void report_outputs(const gs_execution *e, const gs_named_tensors *outputs) {
  gs_table table = {0};
  GS_EACH (output, *outputs) {
    gs_tensor *t = output->tensor;
    gs_pb_summary summary = gs_summary_encode(gs_tensor_summary(t, NULL));
    if (e->call->json) {
      gs_emit("output", "s:o s:s s:o s:o", "name", gs_json_text(output->name), "dtype",
              gs_dtype_name(t->dtype), "shape", gs_json_integers(t->shape.dims, t->shape.rank), "summary",
              gs_json_summary(&summary));
      continue;
    }
    gs_cell(&table, GS_NAME, "%s", output->name);
    gs_cell(&table, GS_PLAIN, "%s",
            gs_phrase_type(gs_dtype_name(t->dtype), t->shape.dims, t->shape.rank).text);
    gs_cell(&table, GS_PLAIN, "%s", gs_phrase_statistics(&summary).text);
    gs_cell(&table, GS_ALARM, "%s", gs_phrase_nonfinite(&summary).text);
    gs_end_row(&table);
  }
  gs_table_print(&table);
}

static gs_status deliver_outputs(const gs_execution *e, bool completed, gs_error *err) {
  const char *path = gs_flag_text(e->call, "output", NULL);
  gs_named_tensors outputs = {0};
  gs_status status = gs_runner_outputs(e->runner, &outputs, err);
  if (status == GS_OK && completed) report_outputs(e, &outputs);
  if (status == GS_OK && path && !completed && !outputs.count)
    gs_warn("no run was completed, so %s was not written", path);
  else if (status == GS_OK && path)
    status = gs_npz_save(path, &outputs, err);
  gs_named_tensors_free(&outputs);
  return status;
}

static void ask_to_stop(void *execution) { gs_debugger_kill(((gs_execution *)execution)->debugger); }

static void last_words(void *execution) {
  gs_link *link = ((gs_execution *)execution)->link;
  if (link) gs_link_abandon(link);
}

static void show_step(void *execution) {
  const gs_execution *e = execution;
  gs_debugger_acquire(e->debugger);  // so that no hit is being printed
  if (!gs_debugger_is_stopped(e->debugger))
    gs_show_progress("step", gs_debugger_position(e->debugger)->step, e->steps);
  gs_debugger_release(e->debugger);
}

static gs_status run_steps(gs_execution *e, gs_error *err) {
  GS_EACH (note, e->program->notes) gs_note(GS_FAINT, "note", "%s", *note);
  gs_ticker ticker = {0};
  if (!e->call->json || !isatty(STDOUT_FILENO)) gs_ticker_start(&ticker, show_step, e);
  gs_status status = gs_runner_run(e->runner, e->steps, err);
  gs_ticker_stop(&ticker);
  return status;
}

gs_status gs_execution_study(gs_execution *e, gs_status (*study)(gs_debugger *, void *, gs_error *),
                             void *context, gs_error *err) {
  gs_interrupts_handle(&(gs_interrupt_handler){ask_to_stop, NULL, e});
  gs_status status = run_steps(e, err);
  gs_debugger_acquire(e->debugger);
  if (status == GS_OK) status = study(e->debugger, context, err);
  gs_debugger_release(e->debugger);
  gs_interrupts_handle(NULL);
  gs_erase_progress();
  e->call->exit_status = gs_interrupts_exit_status();
  return status;
}

int gs_execution_clean_status(const gs_execution *e) {
  gs_debugger_acquire(e->debugger);
  bool is_incomplete = gs_debugger_coverage(e->debugger).unchecked > 0;
  gs_debugger_release(e->debugger);
  return is_incomplete && gs_flag_given(e->call, "strict") ? GS_EXIT_UNCHECKED : 0;
}

void gs_execution_conclude_study(const gs_execution *e, bool has_finding, bool has_unchecked) {
  if (e->call->exit_status) return;
  e->call->exit_status = has_finding                                         ? GS_EXIT_HIT
                         : has_unchecked && gs_flag_given(e->call, "strict") ? GS_EXIT_UNCHECKED
                                                                             : gs_execution_clean_status(e);
}

gs_status gs_execution_run(gs_execution *e, gs_error *err) {
  gs_interrupts_handle(&(gs_interrupt_handler){ask_to_stop, last_words, e});
  gs_status status = run_steps(e, err);
  gs_interrupts_handle(NULL);
  gs_link_close(e->link);
  e->link = NULL;
  bool failed = status != GS_OK && status != GS_CANCELLED;
  gs_printer_sum_up(&e->printer);
  gs_status delivered = deliver_outputs(e, status == GS_OK, failed ? &(gs_error){0} : err);
  if (failed) e->printer.end.error = err->message;
  gs_end_message room;
  const gs_pb_end *end = gs_end_encode(&e->printer.end, &room);
  if (!failed || e->call->json)
    gs_report_end(e->call, end);
  else
    gs_show_coverage(end);  // the caller shows the error
  GS_TRY(failed ? status : delivered);
  int interrupted = gs_interrupts_exit_status();
  e->call->exit_status = interrupted       ? interrupted
                         : e->printer.hits ? GS_EXIT_HIT
                         : end->killed     ? GS_EXIT_ERROR
                                           : gs_execution_clean_status(e);
  return GS_OK;
}
