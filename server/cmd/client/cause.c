#include "cmd/client/cause.h"

#include <string.h>

#include "cmd/client/remote.h"

const gs_flag gs_why_flags[] = {
    {"hit", "ID", "the tensor of that hit, as it was then"},
    {"step", "N", "the tensor as it was in that step"},
    {"element", "INDEX", "an index such as 3,0, or one row-major offset (default: the worst element)"},
    {0},
};

static gs_status read_element(gs_invocation *call, gs_pb_why_request *request, gs_error *err) {
  char *text = gs_flag_text(call, "element", NULL);
  if (!text) return GS_OK;
  if (!(request->index = GS_ARENA_NEW(&call->arena, int64_t, strlen(text)))) return gs_out_of_memory(err);
  for (char *at = text + strspn(text, "[ "), *end; *at || !request->n_index; at = end + strspn(end, ",] ")) {
    int64_t number = strtoll(at, &end, 10);
    if (end == at || number < 0)
      return gs_usage(call, err, "--element takes an index such as 3,0, or an offset, not '%s'", text);
    request->index[request->n_index++] = number;
  }
  if (request->n_index == 1) {
    request->element_case = GS_WHY(OFFSET);
    request->offset = (uint64_t)request->index[--request->n_index];
  }
  return GS_OK;
}

gs_status gs_read_why_request(gs_invocation *call, gs_pb_why_request *out_request, gs_error *err) {
  int64_t hit = 0;
  GS_TRY(gs_flag_integer(call, "hit", 1, INT64_MAX, &hit, err));
  *out_request = GS_PB(why_request, .target = gs_target_flag(call), .hit = (uint64_t)hit);
  GS_TRY(read_element(call, out_request, err));
  if (!call->operands.count)
    return gs_flag_given(call, "step") ? gs_usage(call, err, "--step needs a TENSOR") : GS_OK;
  if (hit) return gs_usage(call, err, "give only one of TENSOR and --hit");
  gs_pb_tensor_ref ref = GS_PB(tensor_ref, .name = (char *)call->operands.items[0]);
  GS_TRY(gs_flag_moment(call, &ref.at, err));
  out_request->tensor = gs_arena_copy(&call->arena, &ref, 1, sizeof ref);
  return out_request->tensor ? GS_OK : gs_out_of_memory(err);
}
