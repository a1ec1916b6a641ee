// Which runs are replayed. A NaN in an output is a fault; an infinity is one unless it is a mask.
#include <inttypes.h>
#include <string.h>

#include "base/terminal.h"
#include "cause/mask.h"
#include "guard/state.h"
#include "tensor/summary.h"

enum {
  EAGER_ROOTS = 64,     // that readers get before anything has gone wrong, as each holds its weights for good
  PROMPT_REPLAYS = 16,  // of a root's bad runs; after that, each time that their number has doubled
};

static void note_beginning(void *guard, const gs_position *position) {
  (void)position;
  ((gs_guard *)guard)->has_begun = true;
}

static void note_edit(void *guard, const gs_edit_event *edit) {
  (void)edit;
  ((gs_guard *)guard)->is_edited = true;
}

gs_status gs_guard_create(const gs_guard_options *options, gs_debugger *debugger, gs_guard **out_guard,
                          gs_error *err) {
  gs_guard *guard = malloc(sizeof *guard);
  if (!guard) return gs_out_of_memory(err);
  *guard = (gs_guard){*options, debugger,
                      .listener = {.run_began = note_beginning, .edited = note_edit, .context = guard}};
  if (options->save_folder) guard->options.save_folder = gs_arena_string(&guard->arena, options->save_folder);
  gs_engine_options running = {.may_stop = options->may_stop, .context = options->context};
  gs_status status = guard->arena.failed ? gs_out_of_memory(err)
                                         : gs_engine_create(&running, false, debugger, &guard->engine, err);
  gs_debugger_acquire(debugger);
  if (status == GS_OK) status = gs_debugger_add_listener(debugger, &guard->listener, err);
  gs_debugger_release(debugger);
  if (status == GS_OK)
    *out_guard = guard;
  else
    gs_guard_destroy(guard);
  return status;
}

void gs_guard_destroy(gs_guard *guard) {
  if (!guard) return;
  gs_debugger_acquire(guard->debugger);
  gs_debugger_remove_listener(guard->debugger, &guard->listener);
  gs_debugger_release(guard->debugger);
  gs_engine_destroy(guard->engine);
  GS_EACH (graph, guard->graphs) gs_graph_destroy(*graph);
  gs_vector_free(&guard->graphs);
  gs_map_free(&guard->roots);
  gs_map_free(&guard->name_uses);
  gs_arena_free(&guard->arena);
  free(guard);
}

void gs_guard_lose_readers(gs_guard *guard) { guard->options.has_readers = false; }
int64_t gs_guard_steps(const gs_guard *guard) { return guard->steps; }

// Models of one name are "model", "model_2" and so on. NULL when memory runs out.
static const char *take_name(gs_guard *guard, const char *wanted) {
  const char *stem = gs_arena_string(&guard->arena, wanted);
  uintptr_t uses = stem ? (uintptr_t)gs_map_get(&guard->name_uses, stem) : 0;
  if (!uses++) return stem && gs_map_put(&guard->name_uses, stem, (void *)uses) ? stem : NULL;
  if (!gs_map_put(&guard->name_uses, stem, (void *)uses)) return NULL;
  const char *name = gs_arena_format(&guard->arena, "%s_%" PRIuPTR, stem, uses);
  return name ? take_name(guard, name) : NULL;
}

static gs_guarded_root *root_for(gs_guard *guard, const gs_model_file *model) {
  gs_guarded_root *root = gs_map_get(&guard->roots, model->key);
  if (root || !(root = GS_ARENA_NEW(&guard->arena, gs_guarded_root, 1))) return root;
  const char *key = gs_arena_string(&guard->arena, model->key);
  root->name = take_name(guard, model->name);
  return key && root->name && gs_map_put(&guard->roots, key, root) ? root : NULL;
}

// ---- Outputs

typedef struct finding {
  const gs_guarded_output *worst;  // NULL if all are finite, or plainly masks
  bool has_nan;
  gs_infinite_shares shares;
} finding;

static finding look_at_outputs(const gs_trial *t) {
  gs_debugger *d = t->guard->debugger;
  finding found = {0};
  size_t floats = 0, seen = 0;
  GS_EACH (output, t->run->outputs) {
    if (!output->tensor)
      gs_debugger_report_unchecked(d, output->why_not, "some outputs of root '%s'", t->root->name);
    seen += output->tensor != NULL;
    if (!output->tensor || !gs_dtype_is_float(output->tensor->dtype)) continue;
    floats++;
    if (gs_tensor_is_finite(output->tensor, NULL)) continue;
    gs_summary s = gs_tensor_summary(output->tensor, NULL);
    if (gs_source_is_mask(GS_FROM_INPUT, &s) && s.neginf > 1) continue;
    if (!found.worst || (!found.has_nan && (s.nan || (s.posinf && !found.shares.positive))))
      found.worst = output;
    found.has_nan |= s.nan > 0;
    found.shares.positive += (double)s.posinf / (double)s.count;
    found.shares.negative += (double)s.neginf / (double)s.count;
  }
  gs_debugger_count_checked(d, floats);
  if (seen && seen == t->run->outputs.count && !floats && !t->guard->options.replays_all)
    gs_debugger_report_unchecked(
        d, "none of its outputs is a float, which could show one; --level op looks inside",
        "NaNs in root '%s'", t->root->name);
  return found;
}

static bool is_known_mask(const gs_trial *t, gs_infinite_shares shares) {
  bool has_positive = false;
  GS_EACH (mask, t->root->masks) {
    if (mask->positive == shares.positive && mask->negative == shares.negative) return true;
    has_positive |= mask->positive > 0;
  }
  if (t->root->masks.count < GS_MASK_PATTERNS || (shares.positive > 0 && !has_positive)) return false;
  gs_debugger_report_unchecked(t->guard->debugger,
                               "they keep changing, and are taken for masks as the first were; "
                               "--level op replays every run",
                               "the infinities in the outputs of root '%s'", t->root->name);
  return true;
}

static void learn_mask(gs_guarded_root *root, gs_infinite_shares shares) {
  root->masks.count += root->masks.count < GS_MASK_PATTERNS;
  root->masks.items[root->masks.count - 1] = shares;
}

// ---- Runs

static void set_faulty(const gs_trial *t, bool is_faulty) {
  t->guard->faulty_roots += (size_t)is_faulty - (size_t)t->root->is_faulty;
  t->root->is_faulty = is_faulty;
  t->root->was_faulty |= is_faulty;
}

static gs_status pass(const gs_trial *t, bool is_healthy) {
  const gs_graph *graph = t->root->graph;
  if (is_healthy) set_faulty(t, false);
  if (t->root->plan) gs_plan_skip_to(t->root->plan, t->number + 1);
  if (!graph) return gs_debugger_admit_controllers(t->guard->debugger);
  gs_position at = {t->step, t->number, graph, .node = graph->nodes.count ? graph->nodes.items : NULL};
  return gs_debugger_pass_run(t->guard->debugger, &at, is_healthy);
}

// A fault that has been reported goes on through a KV cache, or into the next model.
static bool is_handed_on(gs_trial *t) {
  if (!t->guard->faulty_roots || gs_trial_read_inputs(t, &(gs_error){0}) != GS_OK) return false;
  GS_EACH (input, t->inputs) {
    if (gs_tensor_is_finite(input->tensor, NULL)) continue;
    gs_summary summary = gs_tensor_summary(input->tensor, NULL);
    if (summary.nan || summary.posinf) return true;
  }
  return false;
}

static bool is_due(const gs_trial *t) {
  if (!t->run->has_failed && !t->root->was_faulty) return true;
  int64_t count = t->run->has_failed ? ++t->root->failed_runs : ++t->root->bad_runs;
  if (count <= PROMPT_REPLAYS || !(count & (count - 1))) return true;
  gs_debugger_report_unchecked(t->guard->debugger,
                               "so many go wrong that only some are replayed; --level op replays every run",
                               "the causes of later bad runs of root '%s'", t->root->name);
  return false;
}

static gs_status do_without_replay(gs_trial *t, const finding *found, const char *why, gs_error *err) {
  bool is_fault = found->has_nan || found->shares.positive > 0, is_new = is_fault && !t->root->is_faulty;
  if (!t->guard->has_begun) GS_TRY(pass(t, !is_fault));
  gs_debugger_report_unchecked(t->guard->debugger, why, "%s root '%s'",
                               t->run->has_failed ? "the cause of an error in"
                               : is_fault         ? "the origin of a fault in"
                               : found->worst     ? "whether -inf is a mask in the outputs of"
                                                  : "the nodes of",
                               t->root->name);
  set_faulty(t, is_fault);
  if (found->worst && !is_fault) learn_mask(t->root, found->shares);  // or it would be tried at every run
  return is_new ? gs_trial_give_up(t, found->worst, why, err)
                : gs_debugger_poll(t->guard->debugger, "between two runs");
}

static gs_status replay(gs_trial *t, const finding *found, gs_error *err) {
  gs_debugger *d = t->guard->debugger;
  uint64_t hits = gs_debugger_hit_count(d);
  bool is_blamed = false;
  gs_error why;
  GS_TRY(gs_trial_load(t, err));
  t->guard->has_begun = false;
  gs_status status = gs_trial_replay(t, &why);
  bool has_begun = t->guard->has_begun, is_edited = t->guard->is_edited;
  if (is_edited) gs_guard_undo_edits(t->guard);
  bool has_hit = gs_debugger_hit_count(d) > hits, is_faulty = has_begun && gs_debugger_run_is_faulty(d);
  gs_error saved = has_hit && t->guard->options.save_folder ? gs_trial_save(t) : (gs_error){""};
  if (*saved.message) gs_note(GS_FAINT, "note", "%s", saved.message);
  if (status == GS_CANCELLED) return status;
  if (status != GS_OK && !is_faulty && !(has_begun && t->run->has_failed))
    return do_without_replay(t, found, why.message, err);
  if (status == GS_OK && t->run->has_failed && !is_edited) {
    gs_error_set(&why, "%s failed where graphstep's replay of the same inputs did not. %s", t->run->provider,
                 gs_trial_save(t).message);
    gs_debugger_report_unchecked(d, why.message, "the cause of an error in root '%s'", t->root->name);
  }
  if (found->worst && !is_faulty && !is_edited) {
    status = gs_trial_blame_provider(t, &is_blamed, err);
    if (status == GS_OK && !is_blamed) learn_mask(t->root, found->shares);
  } else {
    status = GS_OK;
  }
  set_faulty(t, is_faulty || is_blamed);
  return status;
}

static gs_status judge(gs_trial *t, gs_error *err) {
  gs_guard *guard = t->guard;
  unsigned wants = gs_debugger_wants(guard->debugger);
  finding found = wants & GS_WANTS_FAULTS ? look_at_outputs(t) : (finding){0};
  if (guard->options.has_readers && guard->graphs.count < EAGER_ROOTS) GS_TRY(gs_trial_load(t, err));
  if (!t->run->outputs.count && !t->run->has_failed) return pass(t, false);
  if (wants & (GS_WANTS_TENSORS | GS_WANTS_SPIKES | GS_WANTS_INNER) && !guard->options.replays_all &&
      !guard->has_warned_of_cost) {
    guard->has_warned_of_cost = true;
    gs_note(GS_FAINT, "note", "for its watches and breakpoints, graphstep runs each model a second time");
  }
  if (guard->options.replays_all || wants & (GS_WANTS_TENSORS | GS_WANTS_SPIKES | GS_WANTS_STOPS))
    return replay(t, &found, err);
  if (found.worst && !found.has_nan && is_known_mask(t, found.shares)) found.worst = NULL;
  if (!found.worst && !t->run->has_failed) return pass(t, true);
  if (found.worst && is_handed_on(t)) return set_faulty(t, true), pass(t, false);
  return is_due(t) ? replay(t, &found, err) : pass(t, false);
}

gs_status gs_guard_judge(gs_guard *guard, const gs_guarded_run *run) {
  gs_trial t = {guard, root_for(guard, run->model), run, .step = guard->steps++};
  gs_error err;
  if (t.root) t.number = t.root->runs++;
  gs_status status = t.root ? judge(&t, &err) : gs_out_of_memory(&err);
  gs_named_tensors_free(&t.inputs);
  if (status == GS_OK || status == GS_CANCELLED) return status;
  gs_debugger_report_unchecked(guard->debugger, err.message, "a run of '%s'", run->model->name);
  return GS_OK;
}
