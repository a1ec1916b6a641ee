#include "program/runner.h"

#include <string.h>

#include "base/random.h"
#include "exec/engine.h"

typedef struct running_root {
  gs_plan *plan;
  uint64_t *input_keys;
} running_root;

struct gs_runner {
  const gs_program *program;
  gs_debugger *debugger;
  gs_engine *engine;
  running_root *roots;
  gs_arena arena;
};

static uint64_t key_of(uint64_t key, const char *name) {
  return gs_random_bits(key, gs_hash(name, strlen(name)));
}

// A generated input depends on the seed and on names alone, so that editing a program changes no other input.
static gs_status add_root(gs_runner *runner, size_t index, uint64_t seed, gs_error *err) {
  const gs_graph *graph = runner->program->roots.items[index].graph;
  gs_ids inputs = graph->blocks.items[0].inputs;
  running_root *root = &runner->roots[index];

  root->input_keys = GS_ARENA_NEW(&runner->arena, uint64_t, inputs.count);
  if (runner->arena.failed) return gs_out_of_memory(err);
  // A lone root's name is only its file's, and two exports of a model should get the same inputs.
  uint64_t root_key = runner->program->roots.count > 1 ? key_of(seed, graph->name) : seed;
  for (size_t i = 0; i < inputs.count; i++)
    root->input_keys[i] = key_of(root_key, graph->values.items[inputs.items[i]].name);
  return gs_engine_add_root(runner->engine, graph, &root->plan, err);
}

static gs_status connect_feeds(const gs_runner *runner, const gs_program_root *root, gs_error *err) {
  gs_ids inputs = root->graph->blocks.items[0].inputs;
  for (size_t i = 0; i < inputs.count; i++) {
    const gs_feed *feed = &root->feeds[i];
    if (!feed->follows) continue;
    const gs_graph *from = runner->program->roots.items[feed->from_root].graph;
    GS_TRY(gs_debugger_connect(runner->debugger, root->graph, inputs.items[i], from,
                               from->blocks.items[0].outputs.items[feed->from_output], err));
  }
  return GS_OK;
}

static gs_status add_program(gs_runner *runner, uint64_t seed, gs_error *err) {
  const gs_program *program = runner->program;
  if (!(runner->roots = GS_ARENA_NEW(&runner->arena, running_root, program->roots.count)))
    return gs_out_of_memory(err);
  for (size_t i = 0; i < program->roots.count; i++) GS_TRY(add_root(runner, i, seed, err));
  GS_EACH (root, program->roots) GS_TRY(connect_feeds(runner, root, err));
  if (!program->until) return GS_OK;
  gs_watch *until;
  GS_TRY(gs_watch_parse(program->until, &until, NULL, err));
  return gs_debugger_set_goal(runner->debugger, until, err);
}

gs_status gs_runner_create(const gs_program *program, const gs_engine_options *options, gs_debugger *debugger,
                           gs_runner **out_runner, gs_error *err) {
  gs_runner *runner = calloc(1, sizeof *runner);
  if (!runner) return gs_out_of_memory(err);
  *runner = (gs_runner){.program = program, .debugger = debugger};
  gs_status status = gs_engine_create(options, true, debugger, &runner->engine, err);
  if (status == GS_OK) {
    gs_debugger_acquire(debugger);
    status = add_program(runner, options->seed, err);
    gs_debugger_release(debugger);
    if (status != GS_OK) gs_error_prefix(err, "%s", program->path);
  }
  if (status == GS_OK)
    *out_runner = runner;
  else
    gs_runner_destroy(runner);
  return status;
}

void gs_runner_destroy(gs_runner *runner) {
  if (!runner) return;
  gs_engine_destroy(runner->engine);
  gs_arena_free(&runner->arena);
  free(runner);
}

static gs_status feed_root(const gs_runner *runner, size_t index, gs_tensor **inputs, gs_error *err) {
  const gs_program_root *declared = &runner->program->roots.items[index];
  const running_root *root = &runner->roots[index];
  for (size_t i = 0; i < declared->graph->blocks.items[0].inputs.count; i++) {
    const gs_feed *feed = &declared->feeds[i];
    gs_tensor *const *latest = feed->follows ? gs_plan_outputs(runner->roots[feed->from_root].plan) : NULL;
    if (latest)
      inputs[i] = gs_tensor_retain(latest[feed->from_output]);
    else
      GS_TRY(gs_feed_next(feed, root->input_keys[i], gs_plan_completed_runs(root->plan), &inputs[i], err));
  }
  return GS_OK;
}

// It is called again, to replay the past, while a run is stopped inside it.
static gs_status run_step(void *context, int64_t step, gs_error *err) {
  const gs_runner *runner = context;
  for (size_t index = 0; index < runner->program->roots.count; index++) {
    const gs_program_root *declared = &runner->program->roots.items[index];
    if (declared->once ? step > 0 : step % declared->every != 0) continue;
    size_t count = declared->graph->blocks.items[0].inputs.count;
    gs_tensor **inputs = calloc(count + 1, sizeof *inputs);
    gs_status status = inputs ? feed_root(runner, index, inputs, err) : gs_out_of_memory(err);
    if (status == GS_OK) status = gs_engine_run(runner->roots[index].plan, step, inputs, err);
    for (size_t i = 0; inputs && i < count; i++) gs_tensor_release(inputs[i]);
    free(inputs);
    if (status != GS_OK && status != GS_CANCELLED) gs_error_prefix(err, "%s", runner->program->path);
    GS_TRY(status);
  }
  return GS_OK;
}

static void check_inputs(void *context, gs_error *out_warning) {
  GS_EACH (root, ((const gs_runner *)context)->program->roots) {
    for (size_t i = 0; i < root->graph->blocks.items[0].inputs.count; i++)
      if (root->feeds[i].mark.path && gs_file_mark_is_stale(&root->feeds[i].mark, false))
        gs_error_set(out_warning, "%s has changed since it was read; the replay uses what it held then",
                     root->feeds[i].path);
  }
}

gs_status gs_runner_run(gs_runner *runner, int64_t steps, gs_error *err) {
  gs_debugger_acquire(runner->debugger);
  gs_status status =
      gs_engine_drive(runner->engine, &(gs_driver){run_step, check_inputs, runner, steps}, err);
  gs_debugger_release(runner->debugger);
  return status;
}

gs_status gs_runner_outputs(const gs_runner *runner, gs_named_tensors *out_tensors, gs_error *err) {
  const gs_program *program = runner->program;
  gs_arena names = {0};
  bool ok = true;
  *out_tensors = (gs_named_tensors){0};
  for (size_t index = 0; index < program->roots.count; index++) {
    const gs_graph *graph = program->roots.items[index].graph;
    gs_tensor *const *outputs = gs_plan_outputs(runner->roots[index].plan);
    for (size_t i = 0; ok && outputs && i < graph->blocks.items[0].outputs.count; i++) {
      const char *name = graph->values.items[graph->blocks.items[0].outputs.items[i]].name;
      if (program->roots.count > 1) name = gs_arena_format(&names, "%s:%s", graph->name, name);
      ok = name && gs_named_tensors_add(out_tensors, name, outputs[i]);
    }
  }
  gs_arena_free(&names);
  if (!ok) gs_named_tensors_free(out_tensors);
  return ok ? GS_OK : gs_out_of_memory(err);
}
