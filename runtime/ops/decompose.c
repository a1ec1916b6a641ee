// A composed operator has no rule for its sources. It is run again instead, while the helpers of kernel.h
// record each operator that it is composed of. What it makes in any other way counts as a constant, so it
// must make nothing else from the floats among its inputs. The tests check that, by planting NaN.
#include "ops/kernel.h"

// A loop over time lets go of each turn's tensors, and a recording cannot.
enum { MOST_SWEPT_BYTES = 256 << 20 };

struct gs_recording {
  gs_decomposition *out;
  const gs_call *fused;
  const char *stage;
  size_t swept_bytes;
};

static bool is_known(const gs_recording *r, const gs_tensor *tensor) {
  for (size_t i = 0; i < r->fused->input_count; i++)
    if (tensor == r->fused->inputs[i]) return true;
  return !tensor || gs_decomposition_maker(r->out, tensor);
}

static void record_constant(gs_call *call, gs_tensor *tensor) {
  gs_record_inner(call, &(gs_node){.op = "Constant"}, NULL, 0, tensor);
}

gs_tensor *gs_record_inner(gs_call *call, const gs_node *node, gs_tensor *const *inputs, size_t count,
                           gs_tensor *output) {
  const gs_recording *r = call->recording;
  if (!r || call->failure || is_known(r, output)) return output;
  for (size_t i = 0; i < count; i++) record_constant(call, inputs[i]);
  gs_inner_node inner = {{.name = call->node->name,
                          .op = node->op,
                          .domain = "",
                          .opset = GS_NEWEST_OPSET,
                          .inputs.count = count,
                          .attributes = node->attributes},
                         r->stage,
                         (gs_tensor **)inputs,
                         output};
  if (!gs_decomposition_add(r->out, inner)) gs_call_fail(call, GS_RESOURCE_EXHAUSTED, "out of memory");
  return output;
}

void gs_record_sweep(gs_call *call, const gs_tensor *tensor) {
  if (call->recording && (call->recording->swept_bytes += tensor->block_bytes) > MOST_SWEPT_BYTES)
    gs_call_fail(call, GS_RESOURCE_EXHAUSTED, "it is too large to take apart");
}

void gs_stage(gs_call *call, const char *stage) {
  if (call->recording) call->recording->stage = stage;
}

gs_status gs_op_decompose(const gs_call *done, gs_decomposition *out) {
  if (!(done->op->flags & GS_OP_COMPOSED)) return GS_OK;
  gs_recording recording = {out, done, "inner result", 0};
  gs_call call = *done;
  call.recording = &recording;
  call.outputs = out->outputs = GS_ARENA_NEW(&out->arena, gs_tensor *, done->output_count);
  if (!call.outputs) return gs_out_of_memory(done->err);
  gs_status status = gs_op_apply(&call, NULL, NULL);
  for (size_t i = 0; i < call.output_count; i++) {
    if (status == GS_OK) record_constant(&call, call.outputs[i]);
    gs_tensor_release(call.outputs[i]);
  }
  if (status == GS_OK) status = call.failure;
  if (status != GS_OK) gs_decomposition_free(out);
  return recording.swept_bytes > MOST_SWEPT_BYTES ? GS_OK : status;
}
