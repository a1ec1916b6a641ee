// A paused job as a source of tensors: which of the names in its store holds a value as it is wanted.
//
// The store keeps the first copy that a run makes under each name, and is emptied when the run ends. So what
// a weight's own name holds depends on how it came there:
//
//   loaded with the graphs        the weight as that run began, even after its update
//   reloaded at each run's end    likewise until then; only Ascend does this, and a GPU that dumps or is old
//   captured with a kernel        the weight as that kernel left it
//
// A name is used only where it is certain to hold what is asked for. Otherwise the answer is that there is
// none.
#include <inttypes.h>
#include <string.h>

#include "graph/downstream.h"
#include "mindspore/job_state.h"

// ---- Our own copies of weights, for `change` where the job has no previous value

typedef struct weight {
  struct copy {
    gs_tensor *tensor;
    int64_t step;  // whose update it follows
  } copies[2];     // the latest first
  char name[];
} weight;

static void keep_copy(gs_ms_job *job, const char *name, gs_tensor *tensor) {
  weight *kept = gs_map_get(&job->weights, name);
  if (!kept && (kept = calloc(1, sizeof *kept + strlen(name) + 1))) {
    memcpy(kept->name, name, strlen(name) + 1);
    if (!gs_map_put(&job->weights, kept->name, kept)) free(kept), kept = NULL;
  }
  if (!kept || (kept->copies[0].tensor && kept->copies[0].step == job->current->run.step)) return;
  gs_tensor_release(kept->copies[1].tensor);
  kept->copies[1] = kept->copies[0];
  kept->copies[0] = (struct copy){gs_tensor_retain(tensor), job->current->run.step};
}

// NULL unless there is one of the last update before the current run.
static gs_tensor *find_copy(const gs_ms_job *job, const char *name) {
  const weight *kept = gs_map_get(&job->weights, name);
  if (!kept) return NULL;
  const struct copy *copy = &kept->copies[kept->copies[0].step == job->current->run.step];
  GS_EACH (state, job->states) {
    const gs_graph *graph = (*state)->run.root->graph;
    gs_id id = gs_graph_find_value(graph, name);
    int64_t last_step = *state == job->current ? (*state)->earlier_step : (*state)->run.step;
    if (id != GS_NONE && gs_ms_updater(graph, id) != GS_NONE && last_step > copy->step) return NULL;
  }
  return gs_tensor_retain(copy->tensor);
}

void gs_ms_job_free_weights(gs_ms_job *job) {
  gs_map_cursor cursor = {0};
  for (weight *kept; (kept = gs_map_next(&job->weights, &cursor)); free(kept))
    for (size_t i = 0; i < GS_COUNT(kept->copies); i++) gs_tensor_release(kept->copies[i].tensor);
  gs_map_free(&job->weights);
}

// ---- Names

// Of a root's weights, only those of its first kernel graph are loaded with the graphs.
static bool was_loaded(const gs_ms_job_root *state, gs_id id) {
  return state->loaded_step >= 0 && state->run.root->graph->values.items[id].shared &&
         !state->run.root->addresses.items[id].is_relayed;
}

void gs_ms_job_learn_reloading(gs_ms_job *job) {
  const gs_ms_job_root *state = job->current;
  if (!state || state->loaded_step != state->run.step) return;
  for (gs_id id = 0, tries = 4; id < state->run.root->addresses.count && tries && !job->reloads_weights; id++)
    if (was_loaded(state, id))
      tries--, job->reloads_weights =
                   gs_ms_job_has(job, (gs_ms_job_name){state->run.root->addresses.items[id].owner, 0, true});
}

typedef struct names {
  gs_ms_job_name items[8];  // any one of them will do
  size_t count;
} names;

static void add_name(names *list, gs_ms_job_name name) {
  if (*name.owner) list->items[list->count++] = name;
}

// Of a value of the current root, with the likeliest first.
static names names_of(const gs_ms_job *job, gs_id id, bool as_used) {
  const gs_ms_job_root *state = job->current;
  const gs_ms_address *address = &state->run.root->addresses.items[id];
  gs_id updater = gs_ms_updater(state->run.root->graph, id);
  bool is_loaded = was_loaded(state, id) && (job->reloads_weights || state->loaded_step == state->run.step),
       is_reloaded = job->reloads_weights && state->run.is_over;
  names list = {0};
  bool has_own = updater == GS_NONE || (as_used ? is_loaded : is_reloaded),
       prefers_own =
           !state->run.root->graph->values.items[id].shared || (is_reloaded && !as_used) ||
           job->pause == GS_MS_JOB_BEFORE_ROOT;  // the script may have set a weight since it was reloaded
  gs_ms_job_name own = {address->owner, address->slot, updater != GS_NONE && as_used && is_reloaded};
  if (has_own && prefers_own) add_name(&list, own);
  for (const gs_ms_alias *alias = address->aliases; alias && list.count + 1 < GS_COUNT(list.items);
       alias = alias->next) {
    bool is_own = !strcmp(alias->name, address->owner);
    if (is_own && (updater == GS_NONE || is_loaded || job->reloads_weights)) continue;
    if (updater == GS_NONE || (as_used ? alias->last_user < updater : alias->first_user >= updater))
      add_name(&list, (gs_ms_job_name){.owner = alias->name});
  }
  if (has_own && !prefers_own) add_name(&list, own);
  return list;
}

static gs_status explain_absence(const gs_ms_job *job, const gs_ms_run *run, const gs_value *value,
                                 bool as_used, gs_error *err) {
  if (job->is_gone) return gs_fail(err, GS_UNAVAILABLE, "the job has gone");
  bool is_stale = value->update != GS_NONE && !as_used &&
                  (job->reloads_weights ? !run->is_over : job->current->loaded_step == run->step);
  return gs_fail(
      err, GS_NOT_FOUND, "the job does not have %s: %s", value->name,
      run != &job->current->run          ? "it keeps the tensors of the running root alone"
      : is_stale && job->reloads_weights ? "it copies an updated weight only when the run ends"
      : is_stale
          ? "through a root's first run it keeps the value from before the update, unless it is dumping"
      : value->shared && !job->reloads_weights
          ? "unless it is dumping, it keeps only the weights that this run's watched or stepped nodes "
            "have used; 'step --root' goes on to the end of a run, and keeps those that it passes"
      : job->on_gpu ? "a GPU keeps only what this run's watched or stepped nodes used and made"
                    : "it is an input, has not been computed yet, or its memory has been reused");
}

static gs_status look(void *context, const gs_ms_run *run, gs_id id, gs_ms_depth depth, gs_ms_sight *out,
                      gs_error *err) {
  gs_ms_job *job = context;
  const gs_value *value = &run->root->graph->values.items[id];
  bool as_used = depth & GS_MS_AS_USED;
  names list = {0};
  if (run == &job->current->run) {
    list = names_of(job, id, as_used);
  } else if (value->shared && !as_used) {  // which the current root may have too, and may have updated
    const gs_graph *graph = job->current->run.root->graph;
    gs_id same = gs_graph_find_value(graph, value->name);
    if (same == GS_NONE || graph->values.items[same].update == GS_NONE)
      add_name(&list, (gs_ms_job_name){.owner = run->root->addresses.items[id].owner});
  }
  *out = (gs_ms_sight){0};
  for (size_t i = 0; !out->dtype && i < list.count; i++)
    *out = gs_ms_job_view(job, value, list.items[i], depth & GS_MS_ELEMENTS);
  if (run == &job->current->run && value->update != GS_NONE) {
    gs_tensor *copy = as_used && !out->dtype ? find_copy(job, value->name) : NULL;
    if (copy) *out = gs_ms_sight_of(copy);
    if (!as_used && out->tensor && job->watches_change) keep_copy(job, value->name, out->tensor);
  }
  return out->dtype ? GS_OK : explain_absence(job, run, value, as_used, err);
}

// ---- How far the run has got. Its kernels need not run in the graph's order.

static bool mark(void *seen, gs_id value) { return !((bool *)seen)[value] && (((bool *)seen)[value] = true); }

static bool awaits_paused_kernel(const gs_ms_job *job, gs_id value) {
  const gs_graph *graph = job->current->run.root->graph;
  bool *seen = job->kernel == GS_NONE ? NULL : calloc(graph->values.count, sizeof *seen);
  if (!seen) return false;
  GS_EACH (output, graph->nodes.items[job->kernel].outputs)
    gs_graph_visit_downstream(graph, *output, mark, seen);
  bool awaits = seen[value];
  free(seen);
  return awaits;
}

static gs_status is_updated(void *context, const gs_ms_run *run, gs_id id, bool *out, gs_error *err) {
  gs_ms_job *job = context;
  const gs_value *value = &run->root->graph->values.items[id];
  *out = run->is_over || run != &job->current->run;
  if (*out || job->pause == GS_MS_JOB_BEFORE_ROOT) return GS_OK;
  *out = gs_ms_job_has(job, (gs_ms_job_name){.owner = run->root->addresses.items[value->update].owner});
  if (*out || job->keeps_weights_since < run->step || awaits_paused_kernel(job, value->update)) return GS_OK;
  return gs_fail(
      err, GS_FAILED_PRECONDITION,
      "the job does not say whether this run has updated %s yet; 'step --root' goes to the end of the run",
      value->name);
}

static void survey(void *context, const gs_ms_run *run, struct gs_profileed_value *values) {
  gs_ms_job *job = context;
  size_t count = run == &job->current->run ? run->root->addresses.count : 0;
  gs_ms_job_name *wanted = calloc(count + 1, sizeof *wanted);
  for (gs_id id = 0; wanted && id < count; id++) {
    names list = names_of(job, id, job->pause == GS_MS_JOB_BEFORE_ROOT);
    wanted[id] = list.count ? list.items[0] : (gs_ms_job_name){.owner = ""};
  }
  if (wanted) gs_ms_job_describe(job, wanted, count, values);
  for (gs_id id = 0; id < count; id++) values[id].step = run->step;
  free(wanted);
}

static gs_status find_run(void *context, const gs_ms_root *root, int64_t step, const gs_ms_run **out_run,
                          gs_error *err) {
  const gs_ms_job *job = context;
  if (!job->current)
    return gs_fail(err, GS_FAILED_PRECONDITION, "the job has not sent the graph that it is running");
  *out_run = &job->current->run;
  if (step >= 0 && step != (*out_run)->step)
    return gs_fail(err, GS_OUT_OF_RANGE, "the job is at step %" PRId64 ", and keeps no other",
                   (*out_run)->step);
  GS_EACH (state, job->states) {
    if ((*state)->run.root == root) *out_run = &(*state)->run;
  }
  return GS_OK;
}

gs_ms_source gs_ms_job_source(gs_ms_job *job) {
  return (gs_ms_source){look,       survey, find_run,    NULL,
                        is_updated, job,    &job->roots, "a job cannot safely send more than 1 GiB"};
}
