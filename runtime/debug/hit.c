// Raising a hit: counting it, remembering where it was, and telling the listeners.
#include <string.h>

#include "debug/state.h"

enum { MOST_HIT_PLACES = 200000, MOST_OPERANDS = 8, MOST_BYTES = 16 << 20 };

// ---- Where hits were

static int compare_places(gs_hit_place a, gs_hit_place b) {
  if (a.step != b.step) return a.step < b.step ? -1 : 1;
  if (a.root != b.root) return a.root < b.root ? -1 : 1;
  return (a.event > b.event) - (a.event < b.event);
}

static gs_hit_place place_of(const gs_debugger *d, const gs_position *position) {
  return (gs_hit_place){position->step, gs_root_of(d, position->root)->index, position->event};
}

// Running out of memory only leaves a hit that cannot be gone back to.
static void note_place(gs_debugger *d, const gs_position *position) {
  if (!d->abilities.travel) return;
  gs_hit_place place = place_of(d, position);
  size_t count = d->hit_places.count;
  if (count && compare_places(place, d->hit_places.items[count - 1]) <= 0) return;
  if (count == MOST_HIT_PLACES) {  // the first and the latest are what people go back to
    memmove(d->hit_places.items + count / 4, d->hit_places.items + count / 2, count / 2 * sizeof place);
    d->hit_places.count -= count / 4;
  }
  (void)gs_vector_push(&d->hit_places, place);
}

size_t gs_hits_before_the_stop(const gs_debugger *d) {
  size_t count = d->stop.position.root ? d->hit_places.count : 0;
  while (count && compare_places(d->hit_places.items[count - 1], place_of(d, &d->stop.position)) >= 0)
    count--;
  return count;
}

// ---- A hit that matters gets real tensors in place of summaries, as far as they still exist

static gs_tensor *read_as_of(gs_debugger *d, const gs_position *at, gs_id value) {
  gs_tensor *summary_tensor =
      value == GS_NONE ? NULL : d->abilities.recall(d->abilities.context, at->root, value);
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
  const gs_probe *probe = gs_map_get_id(&d->probes[GS_WATCH], hit->watch_id);
  hit->advisory = probe && probe->is_advisory;
  hit->stops = !afterwards && (d->options.on_hit == GS_ON_HIT_STOP ||
                               (d->options.on_hit == GS_ON_HIT_EXIT && !hit->advisory));
  d->hit_count++;
  if (hit->stops && !d->hit_pending) {
    d->hit_pending = true;
    d->first_hit = hit->position;
    d->first_hit.frames = d->first_hit_frames;
    for (size_t i = 0; i < hit->position.depth; i++) d->first_hit_frames[i] = hit->position.frames[i];
  }
  note_place(d, &hit->position);
  if (hit->operands) gs_debugger_fetch(d, hit->operands, hit->position.node->inputs.count);
  if (hit->tensor->is_summary_only && d->abilities.recall)
    materialize_and_tell(d, *hit);
  else {
    GS_TELL(d, hit, hit);
  }
}
