#include "analysis/diff/reference.h"

#include <string.h>
#include <strings.h>

#include "analysis/draws.h"
#include "base/random.h"

// ---- Opening

static gs_status add_array(gs_graph *npz, const gs_named_tensor *named, gs_error *err) {
  gs_value value = {.name = gs_arena_string(&npz->arena, named->name),
                    .initial = named->tensor,
                    .update = GS_NONE,
                    .producer = GS_NONE};
  if (!value.name) return gs_out_of_memory(err);
  GS_TRY(gs_graph_keep(npz, gs_tensor_retain(named->tensor), err));
  GS_TRY(gs_graph_add_value(npz, &value, err));
  npz->values.items[npz->values.count - 1].producer = GS_NONE;
  return GS_OK;
}

static gs_status open_npz(gs_reference *reference, gs_error *err) {
  gs_named_tensors tensors = {0};
  GS_TRY(gs_npz_load(reference->path, &tensors, err));
  gs_status status = gs_graph_create(reference->path, &reference->npz, err);
  GS_EACH (named, tensors)
    if (status == GS_OK) status = add_array(reference->npz, named, err);
  gs_named_tensors_free(&tensors);
  return status;
}

static gs_status open_program(gs_reference *reference, gs_error *err) {
  GS_TRY(gs_program_load(reference->path, &reference->program, err));
  GS_EACH (root, reference->program->roots) {
    gs_status status = gs_refuse_unsupported(NULL, (const gs_graph *[]){root->graph}, 1, err);
    if (status != GS_OK) gs_error_prefix(err, "%s", root->path);
    GS_TRY(status);
  }
  return GS_OK;
}

gs_status gs_reference_open(const char *path, const gs_engine_options *options, gs_reference **out_reference,
                            gs_error *err) {
  gs_reference *reference = calloc(1, sizeof *reference);
  if (!reference) return gs_out_of_memory(err);
  reference->options =
      (gs_engine_options){.threads = options->threads, .seed = options->seed, .history_bytes = 1};
  reference->path = gs_arena_copy(&reference->arena, path, strlen(path) + 1, 1);
  const char *ending = strrchr(path, '.');
  gs_status status = !reference->path                        ? gs_out_of_memory(err)
                     : ending && !strcasecmp(ending, ".npz") ? open_npz(reference, err)
                                                             : open_program(reference, err);
  if (status == GS_OK)
    *out_reference = reference;
  else
    gs_reference_close(reference);
  return status;
}

void gs_reference_close(gs_reference *reference) {
  if (!reference) return;
  gs_program_destroy(reference->program);
  gs_graph_destroy(reference->npz);
  gs_arena_free(&reference->arena);
  free(reference);
}

bool gs_reference_holds(const gs_reference *reference, const char *name) {
  return reference->npz && gs_graph_find_value(reference->npz, name) != GS_NONE;
}

const gs_graph *gs_reference_root(const gs_reference *reference, const gs_graph *root, bool is_lone) {
  if (reference->npz) return reference->npz;
  GS_EACH (theirs, reference->program->roots)
    if (!strcmp(theirs->graph->name, root->name) || (is_lone && reference->program->roots.count == 1))
      return theirs->graph;
  return NULL;
}

static size_t index_of(const gs_program *program, const gs_graph *graph) {
  size_t index = 0;
  while (program->roots.items[index].graph != graph) index++;
  return index;
}

gs_status gs_reference_take_inputs(const gs_reference *reference, const gs_graph *theirs,
                                   const gs_graph *root, gs_error *err) {
  gs_graph *graph = reference->program->roots.items[index_of(reference->program, theirs)].graph;
  GS_EACH (input, root->blocks.items[0].inputs) {
    gs_id initializer = gs_graph_find_default(graph, root->values.items[*input].name);
    gs_status status = initializer == GS_NONE ? GS_OK : gs_graph_make_input(graph, initializer, err);
    if (status != GS_OK) gs_error_prefix(err, "%s", reference->path);
    GS_TRY(status);
  }
  return GS_OK;
}

gs_id gs_value_of_same_name(const gs_graph *theirs, const gs_graph *root, gs_id value) {
  const char *name = root->values.items[value].name;
  gs_error qualified;
  gs_error_set(&qualified, "%s:%s", root->name, name);
  gs_id id = gs_graph_find_value(theirs, qualified.message);
  return id != GS_NONE ? id : gs_graph_find_value(theirs, name);
}

// ---- Following a run

uint64_t gs_iteration_key(const gs_position *position) {
  uint64_t iteration = 0;
  for (size_t i = 0; i < position->depth; i++)
    if (position->frames[i].iteration >= 0)
      iteration = gs_mix(iteration + (uint64_t)position->frames[i].iteration + 1);
  return iteration;
}

// A body with no nodes stores nothing, so a count that was never set is that of an empty body.
int64_t gs_record_control_flow(int64_t *branches_or_trips, const gs_position *position, gs_id value) {
  if (position->depth) {
    const gs_frame *frame = &position->frames[position->depth - 1];
    branches_or_trips[frame->node->id] =
        frame->branch ? 1 + !strcmp(frame->branch, "then") : frame->iteration + 1;
  }
  const gs_node *node = gs_producer_of(position->root, value);
  if (!node || !node->bodies.count) return 0;
  int64_t branch_or_trips = branches_or_trips[node->id];
  if (value == node->outputs.items[node->outputs.count - 1]) branches_or_trips[node->id] = 0;
  if (!gs_node_is(node, "If")) return branch_or_trips;
  if (branch_or_trips) return branch_or_trips - 1;
  GS_EACH (id, node->bodies) {
    const gs_block *body = &position->root->blocks.items[*id];
    if (!body->nodes.count) return !strcmp(body->label, "then");
  }
  return 0;
}

void gs_mark_constants(const gs_graph *graph, bool *constants) {
  for (size_t i = 0; i < graph->values.count; i++)
    constants[i] = graph->values.items[i].initial && !graph->values.items[i].updated;
  GS_EACH (node, graph->nodes) {
    const gs_op *op = gs_op_find(node);
    bool is_constant = op && !node->bodies.count && !(op->flags & GS_OP_RANDOM);
    GS_EACH (id, node->inputs) is_constant &= *id == GS_NONE || constants[*id];
    GS_EACH (id, node->outputs)
      if (*id != GS_NONE) constants[*id] = is_constant;
  }
  GS_EACH (id, graph->blocks.items[0].outputs) constants[*id] = false;
}

// ---- The reference's tensors

static uint64_t key_of(size_t number, uint64_t iteration) { return gs_mix(iteration) + number; }

const gs_reference_tensor *gs_reference_tensor_of(const gs_reference_run *run, gs_id value,
                                                  uint64_t iteration) {
  if (value == GS_NONE) return NULL;
  return run->constants[value] ? run->latest[value] : gs_map_get_id(&run->by_value, key_of(value, iteration));
}

const gs_reference_tensor *gs_reference_tensors_of_size(const gs_reference_run *run, size_t count,
                                                        uint64_t iteration) {
  return gs_map_get_id(&run->by_count, key_of(count, iteration));
}

static gs_status add_reference_tensor(gs_reference_run *run, gs_reference_tensor made, uint64_t iteration,
                                      gs_error *err) {
  made.next_of_size = gs_map_get_id(&run->by_count, key_of(made.tensor->count, iteration));
  gs_reference_tensor *expected = gs_arena_copy(&run->arena, &made, 1, sizeof made);
  if (!expected || !gs_vector_push(&run->all, expected)) return gs_out_of_memory(err);
  gs_tensor_retain(made.tensor);
  run->latest[made.value] = expected;
  return gs_map_put_id(&run->by_value, key_of(made.value, iteration), expected) &&
                 gs_map_put_id(&run->by_count, key_of(made.tensor->count, iteration), expected)
             ? GS_OK
             : gs_out_of_memory(err);
}

static gs_status collect(void *context, const gs_position *position, gs_id id, gs_tensor **tensor,
                         gs_error *err) {
  gs_reference_run *run = context;
  int64_t branch_or_trips = gs_record_control_flow(run->branches_or_trips, position, id);
  if (!*tensor) return GS_OK;
  const gs_node *node = gs_producer_of(run->graph, id);
  run->roundings[id] =
      node ? gs_rounding_after(node, run->roundings, *tensor, true) : gs_rounding_of(*tensor);
  if (gs_is_body_input(&run->graph->values.items[id])) return GS_OK;
  return add_reference_tensor(run,
                              (gs_reference_tensor){id, *tensor, run->roundings[id], branch_or_trips, NULL},
                              gs_iteration_key(position), err);
}

gs_status gs_reference_replay(const gs_reference_run *run, const gs_variation *variation, gs_error *err) {
  gs_recorded_run *recorded = NULL;
  gs_debugger_acquire(run->debugger);
  gs_status status = gs_debugger_record(run->debugger, run->graph, run->step, variation, &recorded, err);
  gs_debugger_release(run->debugger);
  gs_recorded_run_destroy(recorded);
  return status;
}

void gs_reference_run_free(gs_reference_run *run) {
  GS_EACH (expected, run->all) gs_tensor_release((*expected)->tensor);
  gs_vector_free(&run->all);
  gs_map_free(&run->by_value);
  gs_map_free(&run->by_count);
  gs_arena_free(&run->arena);
}

// ---- Running

static bool has_input_named(const gs_graph *graph, const char *name) {
  gs_id id = gs_graph_find_value(graph, name);
  return id != GS_NONE && graph->values.items[id].producer == GS_NONE && !graph->values.items[id].block;
}

gs_id gs_input_feeding(const gs_graph *root, const gs_graph *theirs, size_t input) {
  const gs_id *inputs = theirs->blocks.items[0].inputs.items;
  const char *name = theirs->values.items[inputs[input]].name;
  if (has_input_named(root, name)) return gs_graph_find_value(root, name);
  size_t before = 0;
  for (size_t i = 0; i < input; i++) before += !has_input_named(root, theirs->values.items[inputs[i]].name);
  GS_EACH (id, root->blocks.items[0].inputs)
    if (!has_input_named(theirs, root->values.items[*id].name) && !before--) return *id;
  return GS_NONE;
}

static gs_status feed(const gs_graph *theirs, const gs_recorded_run *ours, gs_tensor **inputs,
                      gs_error *err) {
  gs_ids declared = theirs->blocks.items[0].inputs;
  for (size_t i = 0; i < declared.count; i++) {
    const gs_value *input = &theirs->values.items[declared.items[i]];
    gs_id feeder = gs_input_feeding(ours->root, theirs, i);
    gs_tensor *given = feeder == GS_NONE ? NULL : ours->sources[feeder];
    if (!given)
      return gs_fail(err, GS_FAILED_PRECONDITION, "its input '%s' is not one that '%s' has", input->name,
                     ours->root->name);
    bool converts = gs_tensor_has_elements(given) && input->type.dtype;
    GS_TRY(gs_tensor_cast(NULL, given, converts ? input->type.dtype : given->dtype, &inputs[i], err));
  }
  return GS_OK;
}

static gs_status start(gs_reference_runner *runner, gs_error *err) {
  const gs_program *program = runner->reference->program;
  runner->plans = GS_ARENA_NEW(&runner->arena, gs_plan *, program->roots.count);
  runner->draws = GS_ARENA_NEW(&runner->arena, const gs_id *, program->roots.count);
  if (runner->arena.failed) return gs_out_of_memory(err);
  GS_TRY(gs_debugger_create(&(gs_debugger_options){.on_hit = GS_ON_HIT_CONTINUE}, &runner->debugger, err));
  GS_TRY(gs_engine_create(&runner->reference->options, false, runner->debugger, &runner->engine, err));
  gs_status status = GS_OK;
  gs_debugger_acquire(runner->debugger);
  for (size_t i = 0; status == GS_OK && i < program->roots.count; i++)
    status = gs_engine_add_root(runner->engine, program->roots.items[i].graph, &runner->plans[i], err);
  gs_debugger_release(runner->debugger);
  return status;
}

static gs_status run_program(gs_reference_runner *runner, const gs_recorded_run *ours, gs_reference_run *run,
                             gs_error *err) {
  const gs_program *program = runner->reference->program;
  size_t index = index_of(program, run->graph), count = run->graph->blocks.items[0].inputs.count;
  if (!runner->engine) GS_TRY(start(runner, err));
  if (!runner->draws[index]) runner->draws[index] = gs_pair_draws(run->graph, ours->root, &runner->arena);
  gs_tensor **inputs = GS_ARENA_NEW(&run->arena, gs_tensor *, count);
  if (!inputs || !runner->draws[index]) return gs_out_of_memory(err);
  run->debugger = runner->debugger;
  run->step = ours->step;
  gs_debugger_acquire(runner->debugger);
  gs_plan_borrow_draws(runner->plans[index], ours->root, runner->draws[index]);
  gs_status status = feed(run->graph, ours, inputs, err);
  if (status == GS_OK) status = gs_engine_run(runner->plans[index], ours->step, inputs, err);
  gs_debugger_release(runner->debugger);
  for (size_t i = 0; i < count; i++) gs_tensor_release(inputs[i]);
  GS_TRY(status);
  return gs_reference_replay(run, &(gs_variation){.alter = collect, .context = run}, err);
}

gs_status gs_reference_runner_run(gs_reference_runner *runner, const gs_graph *theirs,
                                  const gs_recorded_run *ours, gs_reference_run *run, gs_error *err) {
  *run = (gs_reference_run){.graph = theirs};
  run->constants = GS_ARENA_NEW(&run->arena, bool, theirs->values.count);
  run->roundings = GS_ARENA_NEW(&run->arena, gs_rounding_estimate, theirs->values.count);
  run->latest = GS_ARENA_NEW(&run->arena, const gs_reference_tensor *, theirs->values.count);
  run->branches_or_trips = GS_ARENA_NEW(&run->arena, int64_t, theirs->nodes.count);
  if (run->arena.failed) return gs_out_of_memory(err);
  if (runner->reference->program) {
    gs_mark_constants(theirs, run->constants);
    gs_status status = run_program(runner, ours, run, err);
    if (status != GS_OK) gs_error_prefix(err, "%s", runner->reference->path);
    return status;
  }
  for (gs_id id = 0; id < theirs->values.count; id++) {
    gs_tensor *tensor = theirs->values.items[id].initial;
    GS_TRY(add_reference_tensor(run, (gs_reference_tensor){id, tensor, gs_rounding_of(tensor), 0, NULL}, 0,
                                err));
  }
  return GS_OK;
}

void gs_reference_runner_free(gs_reference_runner *runner) {
  gs_engine_destroy(runner->engine);
  gs_debugger_destroy(runner->debugger);
  gs_arena_free(&runner->arena);
}
