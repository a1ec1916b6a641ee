// A hit that matters gets real tensors in place of outlines, as far as they still exist, for listeners that
// keep them.
#include "debug/state.h"

enum { MOST_OPERANDS = 8, MOST_BYTES = 16 << 20 };

static gs_tensor *read_as_of(gs_debugger *d, const gs_position *at, gs_id value) {
  gs_tensor *outline = value == GS_NONE ? NULL : d->abilities.recall(d->abilities.context, at->root, value);
  bool is_small = outline && gs_tensor_bytes(outline) <= MOST_BYTES;
  gs_tensor_release(outline);
  if (!is_small) return NULL;
  gs_observation seen = {.root = at->root, .value = &at->root->values.items[value]};
  gs_status status =
      d->abilities.read(d->abilities.context, &seen, (gs_moment){.step = at->step}, &(gs_error){0});
  return status == GS_OK ? seen.tensor : NULL;
}

void gs_debugger_tell_outlined_hit(gs_debugger *d, gs_hit hit) {
  const gs_position *at = &hit.position;
  bool is_kept = false;
  GS_EACH (listener, d->listeners) is_kept |= (*listener)->keeps_tensors && (hit.stops || hit.cause);
  gs_tensor *operands[MOST_OPERANDS],
      *tensor = is_kept ? read_as_of(d, at, (gs_id)(hit.value - at->root->values.items)) : NULL;
  size_t count = is_kept && at->node && at->node->inputs.count <= MOST_OPERANDS ? at->node->inputs.count : 0;
  for (size_t i = 0; i < count; i++) operands[i] = read_as_of(d, at, at->node->inputs.items[i]);
  hit.tensor = tensor ? tensor : hit.tensor;
  hit.operands = count ? operands : NULL;
  GS_TELL(d, hit, &hit);
  while (count) gs_tensor_release(operands[--count]);
  gs_tensor_release(tensor);
}
