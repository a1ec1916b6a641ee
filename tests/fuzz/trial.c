#include "fuzz/trial.h"

#include <assert.h>
#include <pthread.h>
#include <semaphore.h>

#include "base/clock.h"
#include "base/text.h"
#include "program/runner.h"

enum { MOST_STEPS = 3 };

gs_status trial_load(const char *path, gs_program **out_program, gs_error *err) {
  *out_program = NULL;
  GS_TRY(gs_program_load(path, out_program, err));
  GS_EACH (root, (*out_program)->roots) {
    gs_ids inputs = root->graph->blocks.items[0].inputs;
    for (size_t i = 0; i < inputs.count; i++) {
      bool is_float = gs_dtype_is_float(root->graph->values.items[inputs.items[i]].type.dtype);
      if (root->feeds[i].source == GS_FEED_MISSING && !root->feeds[i].follows)
        GS_TRY(gs_feed_set_generator(&root->feeds[i], is_float ? "normal" : "int:0:2", err));
    }
  }
  return gs_program_prepare(*out_program, err);
}

typedef struct watchdog {
  gs_debugger *debugger;
  struct timespec deadline;
  sem_t done;
} watchdog;

static void *kill_if_late(void *context) {
  watchdog *dog = context;
  while (sem_clockwait(&dog->done, CLOCK_MONOTONIC, &dog->deadline)) {
    gs_debugger_kill(dog->debugger);
    dog->deadline.tv_sec++;
  }
  return NULL;
}

static gs_status run_with_patience(const trial *t, gs_runner *runner, gs_debugger *debugger, int64_t steps,
                                   gs_error *err) {
  watchdog dog = {.debugger = debugger, .deadline = gs_timespec(gs_monotonic_ns() + t->patience_ns)};
  pthread_t thread;
  int failed = sem_init(&dog.done, 0, 0) || pthread_create(&thread, NULL, kill_if_late, &dog);
  assert(!failed);
  gs_status status = gs_runner_run(runner, steps, err);
  sem_post(&dog.done);
  pthread_join(thread, NULL);
  return status;
}

static gs_status set_watch(gs_debugger *debugger, const char *text, gs_error *err) {
  gs_watch *watch;
  GS_TRY(gs_watch_parse(text, &watch, NULL, err));
  gs_debugger_acquire(debugger);
  gs_status status = gs_debugger_set_watch(debugger, GS_FIRST_LOCAL_ID, watch, err);
  gs_debugger_release(debugger);
  return status;
}

static gs_status take_results(trial *t, const gs_runner *runner, gs_debugger *debugger, gs_error *err) {
  gs_debugger_acquire(debugger);
  t->hits = gs_debugger_hit_count(debugger);
  t->unchecked = gs_debugger_coverage(debugger).unchecked;
  gs_debugger_release(debugger);
  gs_named_tensors outputs = {0};
  gs_status status = gs_runner_outputs(runner, &outputs, err);
  GS_EACH (output, outputs) {
    const uint8_t *bytes = output->tensor->data;
    for (size_t i = 0; gs_tensor_has_elements(output->tensor) && i < gs_tensor_bytes(output->tensor); i++)
      t->digest = t->digest * 31 + bytes[i];
  }
  gs_named_tensors_free(&outputs);
  return status;
}

static void note_origin(void *context, const gs_hit *hit) {
  trial *t = context;
  if (hit->cause && hit->cause->path.count && !hit->cause->unsure)
    gs_append(t->origins, sizeof t->origins, " %s ",
              gs_link_node(&hit->cause->path.items[hit->cause->origin]));
}

gs_status trial_run(trial *t, const gs_program *program, gs_error *err) {
  gs_debugger *debugger;
  gs_runner *runner = NULL;
  gs_listener listener = {.hit = note_origin, .context = t};
  gs_debugger_options options = {.on_hit = GS_ON_HIT_CONTINUE, .explain_hits = true, .limits = t->limits};
  GS_TRY(gs_debugger_create(&options, &debugger, err));
  gs_status status = gs_debugger_add_listener(debugger, &listener, err);
  if (status == GS_OK)
    status = gs_runner_create(program, &(gs_engine_options){.threads = 1}, debugger, &runner, err);
  if (status == GS_OK) status = set_watch(debugger, t->watch, err);
  if (status == GS_OK)
    status = run_with_patience(t, runner, debugger, GS_MIN(program->steps, MOST_STEPS), err);
  if (status == GS_OK) status = take_results(t, runner, debugger, err);
  gs_runner_destroy(runner);
  gs_debugger_destroy(debugger);
  return status;
}

gs_status trial_load_and_run(trial *t, const char *path, gs_error *err) {
  gs_program *program;
  *err->message = '\0';
  gs_status status = trial_load(path, &program, err);
  if (status == GS_OK) status = trial_run(t, program, err);
  gs_program_destroy(program);
  assert(status == GS_OK || status == GS_CANCELLED || *err->message);
  return status;
}
