// Faults that the provider's outputs show and no replay explains.
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cause/mask.h"
#include "graph/lookup.h"
#include "guard/state.h"
#include "ops/op.h"
#include "tensor/convert.h"
#include "tensor/summary.h"
#include "tensor/summary_text.h"

#define SAY(cause, ...) gs_arena_format(&(cause)->arena, __VA_ARGS__)

// With the outputs it is a reference for `graphstep diff`.
static gs_status write_run(gs_trial *t, const char *path, gs_error *err) {
  GS_TRY(gs_trial_read_inputs(t, err));
  gs_named_tensors all = {0};
  bool ok = true;
  GS_EACH (input, t->inputs) ok = ok && gs_named_tensors_add(&all, input->name, input->tensor);
  GS_EACH (output, t->run->outputs) {
    bool is_new = output->tensor;
    GS_EACH (other, all) is_new &= strcmp(other->name, output->name) != 0;
    ok = ok && (!is_new || gs_named_tensors_add(&all, output->name, output->tensor));
  }
  gs_status status = ok ? gs_npz_save(path, &all, err) : gs_out_of_memory(err);
  gs_named_tensors_free(&all);
  return status;
}

gs_error gs_trial_save(gs_trial *t) {
  gs_error sentence = {""}, why;
  if (t->root->has_saved) return sentence;
  t->root->has_saved = true;
  gs_arena arena = {0};
  const char *folder = t->guard->options.save_folder, *temporary = getenv("TMPDIR");
  char *pattern =
      gs_arena_format(&arena, "%s/graphstep-XXXXXX", temporary && *temporary ? temporary : "/tmp");
  if (!folder && pattern) folder = mkdtemp(pattern);
  const char *path =
      folder ? gs_arena_format(&arena, "%s/%s-run%" PRId64 ".npz", folder, t->root->name, t->number) : NULL;
  if (path && write_run(t, path, &why) == GS_OK)
    gs_error_set(&sentence, "The run's inputs and outputs are saved in %s.", path);
  else
    gs_error_set(&sentence, "The run's inputs could not be saved: %s.", path ? why.message : strerror(errno));
  gs_arena_free(&arena);
  return sentence;
}

// ---- Hits

static gs_status hit_on(const gs_trial *t, const gs_guarded_output *output, gs_hit *out_hit, gs_error *err) {
  const gs_graph *graph = t->root->graph;
  gs_id id = gs_graph_find_value(graph, output->name);
  if (id == GS_NONE) return gs_fail(err, GS_NOT_FOUND, "its model has no output '%s'", output->name);
  *out_hit = (gs_hit){.position = {t->step, t->number, graph, .node = gs_producer_of(graph, id)},
                      .value = &graph->values.items[id]};
  // The link may hold it for longer than it is lent.
  const gs_tensor *lent = output->tensor;
  return gs_tensor_from(lent->dtype, &lent->shape, lent->data, &out_hit->tensor, err);
}

// Takes the cause and the hit's tensor.
static gs_status report(const gs_trial *t, gs_hit hit, gs_cause *cause, gs_status status) {
  hit.cause = cause;
  if (status == GS_OK) gs_debugger_report_fault(t->guard->debugger, hit);
  gs_cause_destroy(cause);
  gs_tensor_release(hit.tensor);
  return status == GS_OK ? gs_debugger_end_run(t->guard->debugger) : status;
}

gs_status gs_trial_give_up(gs_trial *t, const gs_guarded_output *output, const char *why, gs_error *err) {
  gs_hit hit;
  GS_TRY(hit_on(t, output, &hit, err));
  gs_summary summary = gs_tensor_summary(hit.tensor, NULL);
  gs_fact fact = gs_fact_of_summary(hit.value, hit.tensor->dtype, &hit.tensor->shape, &summary);
  gs_cause *cause = gs_cause_create(NULL);
  gs_status status = cause ? gs_cause_give_up(cause, &fact, &hit.position, why, err) : gs_out_of_memory(err);
  gs_error saved = t->guard->options.save_folder ? gs_trial_save(t) : (gs_error){""};
  if (status == GS_OK && *saved.message) status = gs_cause_remark(cause, saved.message, true, err);
  return report(t, hit, cause, status);
}

// ---- The provider

static const char not_reproduced[] =
    "The model draws random numbers, so the replay could not reproduce the run.";

static bool draws_random_numbers(const gs_graph *graph) {
  GS_EACH (node, graph->nodes) {
    const gs_op *op = gs_op_find(node);
    bool is_idle = gs_node_is(node, "Dropout") && node->inputs.count < 3;
    if (op && op->flags & GS_OP_RANDOM && !is_idle) return true;
  }
  return false;
}

// An element that is not finite, where the replay has no such thing. One runtime may let a mask overflow
// that the other keeps at its type's lowest number.
static bool find_unmatched(gs_tensor *theirs, gs_tensor *ours, size_t *out_offset, double *out_ours) {
  bool is_alike = gs_tensor_has_elements(ours) && gs_shape_equal(&ours->shape, &theirs->shape);
  for (*out_offset = 0; *out_offset < theirs->count; ++*out_offset) {
    double given = gs_element_get(theirs->dtype, theirs->data, *out_offset);
    if (isfinite(given)) continue;
    *out_ours = is_alike ? gs_element_get(ours->dtype, ours->data, *out_offset) : NAN;
    if (!is_alike) return isnan(given) || gs_tensor_is_finite(ours, NULL);
    if (given != *out_ours && !(given < 0 && gs_is_mask_level(ours->dtype, *out_ours))) return true;
  }
  return false;
}

static gs_status explain(gs_trial *t, const gs_hit *hit, size_t offset, double ours, gs_cause *cause,
                         gs_error *err) {
  gs_tensor *tensor = hit->tensor;
  const char *provider = t->run->provider, *name = hit->value->name;
  gs_summary summary = gs_tensor_summary(tensor, NULL);
  gs_fact fact = gs_fact_of_summary(hit->value, tensor->dtype, &tensor->shape, &summary);
  fact.offset = offset;
  fact.number = gs_element_get(tensor->dtype, tensor->data, offset);
  GS_TRY(gs_cause_add_link(cause, GS_LINK_ORIGIN, &fact, &(gs_derivation){.position = hit->position}, err));
  gs_phrase bad = gs_number_format(fact.dtype, fact.number),
            good = isnan(ours) ? (gs_phrase){"none"} : gs_number_format(fact.dtype, ours);
  cause->path.items->text = SAY(cause, "gives %s on %s, and %s in the replay", bad.text, provider, good.text);
  cause->reason = SAY(cause, "%s gave %s in %s, where graphstep's replay of the same inputs gives %s.",
                      provider, bad.text, name, good.text);
  cause->remedy =
      "Run those inputs with graph optimisations off, and on another provider, to see which of them it "
      "takes.";
  cause->background = SAY(cause, "%s", gs_trial_save(t).message);
  if (cause->arena.failed) return gs_out_of_memory(err);
  bool is_random = draws_random_numbers(t->root->graph);
  return gs_cause_remark(
      cause,
      is_random ? not_reproduced
                : "The replay is healthy, so the provider made the value, at this node or before it.",
      is_random, err);
}

gs_status gs_trial_blame_provider(gs_trial *t, bool *out_is_blamed, gs_error *err) {
  const gs_graph *graph = t->root->graph;
  GS_EACH (output, t->run->outputs) {
    size_t index, offset;
    double ours;
    if (!output->tensor || gs_tensor_is_finite(output->tensor, NULL)) continue;
    GS_TRY(gs_graph_find_among(graph, graph->blocks.items[0].outputs, "output", output->name, &index, err));
    if (!find_unmatched(output->tensor, gs_plan_outputs(t->root->plan)[index], &offset, &ours)) continue;
    *out_is_blamed = true;
    gs_summary summary = gs_tensor_summary(output->tensor, NULL);
    if (!summary.nan && !summary.posinf && draws_random_numbers(graph)) {
      gs_debugger_report_unchecked(t->guard->debugger, not_reproduced,
                                   "whether -inf is a mask in the outputs of root '%s'", graph->name);
      *out_is_blamed = false;
      continue;
    }
    if (t->root->is_faulty) return GS_OK;  // it is the same fault going on
    gs_hit hit;
    GS_TRY(hit_on(t, output, &hit, err));
    gs_cause *cause = gs_cause_create(NULL);
    return report(t, hit, cause, cause ? explain(t, &hit, offset, ours, cause, err) : gs_out_of_memory(err));
  }
  return GS_OK;
}
