// What one divergence does to the outputs when everything else is right. The tensor that the node made from
// the reference's inputs is put into a run of the reference, and the outputs are compared with their usual
// values. An .npz cannot be run, so then our own run is made twice: with its array there, and with the
// tensor.
#include <math.h>

#include "analysis/diff/state.h"
#include "debug/travel.h"

typedef struct injection {
  const gs_graph *graph;
  gs_id value;
  uint64_t iteration;
  gs_tensor *tensor;
  gs_tensor **outputs;  // in the graph's order
} injection;

static gs_status inject(void *context, const gs_position *at, gs_id id, gs_tensor **tensor, gs_error *err) {
  const injection *in = context;
  if (*tensor && id == in->value && gs_iteration_key(at) == in->iteration) {
    bool is_done;
    GS_TRY(gs_replace_like(tensor, in->tensor, &is_done, err));
    if (!is_done) {
      gs_tensor *converted;
      bool are_dense = gs_tensor_has_elements(*tensor) && gs_tensor_has_elements(in->tensor);
      GS_TRY(gs_tensor_cast(NULL, in->tensor, are_dense ? (*tensor)->dtype : in->tensor->dtype, &converted,
                            err));
      gs_tensor_replace(tensor, converted);
    }
  }
  gs_ids outputs = in->graph->blocks.items[0].outputs;
  for (size_t i = 0; i < outputs.count; i++)
    if (outputs.items[i] == id) gs_tensor_replace(&in->outputs[i], gs_tensor_retain(*tensor));
  return GS_OK;
}

static gs_status run_both(gs_comparison *c, const gs_finding *finding, injection *usual, injection *faulty) {
  if (c->is_npz) {
    usual->tensor = c->reference->latest[finding->partner]->tensor;
    GS_TRY(gs_replay_with(c, inject, usual));
    return gs_replay_with(c, inject, faulty);
  }
  gs_ids outputs = c->theirs->blocks.items[0].outputs;
  for (size_t i = 0; i < outputs.count; i++) {
    const gs_reference_tensor *output = c->reference->latest[outputs.items[i]];
    usual->outputs[i] = output ? gs_tensor_retain(output->tensor) : NULL;
  }
  return gs_reference_replay(c->reference, &(gs_variation){.alter = inject, .context = faulty}, c->err);
}

gs_status gs_measure_effect(gs_comparison *c, gs_finding *finding) {
  if (!finding->tensor || (c->is_npz && !c->run->complete)) return GS_OK;
  injection usual = {c->is_npz ? c->ours : c->theirs, c->is_npz ? finding->value : finding->partner,
                     finding->iteration, finding->tensor, NULL},
            faulty = usual;
  size_t count = usual.graph->blocks.items[0].outputs.count;
  usual.outputs = GS_ARENA_NEW(&c->arena, gs_tensor *, count);
  faulty.outputs = GS_ARENA_NEW(&c->arena, gs_tensor *, count);
  if (c->arena.failed) return gs_out_of_memory(c->err);
  gs_status status = run_both(c, finding, &usual, &faulty);
  // That the run fails, as it may with a wrong shape or index, is an effect too.
  gs_similarity effect = status == GS_OK ? GS_IDENTICAL : GS_UNRELATED;
  for (size_t i = 0; i < count; i++) {
    if (usual.outputs[i] && faulty.outputs[i])
      effect = gs_less_similar(effect, gs_similarity_of(faulty.outputs[i], usual.outputs[i]));
    gs_tensor_release(usual.outputs[i]);
    gs_tensor_release(faulty.outputs[i]);
  }
  finding->divergence.effect = gs_similarity_encode(effect, c->report_arena);
  return status == GS_CANCELLED || status == GS_RESOURCE_EXHAUSTED ? status : GS_OK;
}
