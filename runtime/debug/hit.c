// Raising a hit: counting it, remembering where it was, and telling the listeners.
#include "debug/state.h"

enum { MOST_OPERANDS = 8, MOST_BYTES = 16 << 20 };

// ---- A hit that matters gets real tensors in place of summaries, as far as they still exist

static gs_tensor *read_as_of(gs_debugger *d, const gs_position *at, gs_id value) {
  gs_tensor *summary_tensor =
      value == GS_NONE ? NULL : d->abilities.recall(d->abilities.context, at->root, value, &(int64_t){0});
  bool is_small = summary_tensor && gs_tensor_bytes(summary_tensor) <= MOST_BYTES;
  gs_tensor_release(summary_tensor);
  if (!is_small) return NULL;
  gs_observation seen = {.root = at->root, .value = &at->root->values.items[value]};
  gs_status status =
      d->abilities.read(d->abilities.context, &seen, (gs_moment){.step = at->step}, &(gs_error){0});
  return status == GS_OK ? seen.tensor : NULL;
}

static void materialize_and_tell(gs_debugger *d, gs_hit hit) {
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

void gs_debugger_raise(gs_debugger *d, gs_hit *hit, bool afterwards) {
  const gs_probe *probe = gs_probes_find(&d->probes, GS_WATCH, hit->watch_id);
  hit->advisory = probe && probe->is_advisory;
  hit->stops = !afterwards && (d->options.on_hit == GS_ON_HIT_STOP ||
                               (d->options.on_hit == GS_ON_HIT_EXIT && !hit->advisory));
  d->hit_count++;
  // The faults of one run share a stop, at the first.
  bool has_own_stop = !d->hit_pending || !probe || !gs_watch_is_fault(probe->watch);
  gs_visits_note_hit(d, &hit->position, has_own_stop ? hit->watch_id : 0);
  if (hit->stops && !d->hit_pending) {
    d->hit_pending = true;
    d->first_hit = hit->position;
    d->first_hit.frames = d->first_hit_frames;
    for (size_t i = 0; i < hit->position.depth; i++) d->first_hit_frames[i] = hit->position.frames[i];
  }
  if (hit->operands) gs_debugger_fetch(d, hit->operands, hit->position.node->inputs.count);
  if (hit->tensor->is_summary_only && d->abilities.recall)
    materialize_and_tell(d, *hit);
  else {
    GS_TELL(d, hit, hit);
  }
}
