// Where the target has been before. A run gives the same values each time, so coming by again is no news:
//
//   1. A probe reports a place once. It remembers the stretches of which it has been asked.
//   2. A hit that stopped the target stops it each time that it runs there, for as long as its watch is set.
//   3. An edit changes what follows, so all of this is forgotten from there on.
//
// Running out of memory here only repeats a hit, or leaves one that cannot be gone back to.
#include <string.h>

#include "debug/state.h"

enum { MOST_HIT_PLACES = 200000 };

static bool precedes(gs_place a, gs_place b) {
  return a.step != b.step ? a.step < b.step : a.root != b.root ? a.root < b.root : a.event < b.event;
}

gs_place gs_place_of(const gs_debugger *d, const gs_position *position) {
  if (!position->root) return (gs_place){0};
  const gs_root_state *root =
      d->root && d->root->graph == position->root ? d->root : gs_root_of(d, position->root);
  return (gs_place){position->step, root->index, position->updated ? GS_UPDATED : position->event};
}

gs_place gs_present_place(const gs_debugger *d) {
  gs_place place = gs_place_of(d, &d->position);
  if (d->is_judged && !d->position.updated) place.event = GS_JUDGED;
  return place;
}

// ---- Stretches

bool gs_probe_has_visited(const gs_debugger *d, const gs_probe *probe) {
  GS_EACH (stretch, probe->binding->stretches) {
    gs_place here = gs_present_place(d);
    if (precedes(stretch->after, here) && !precedes(stretch->last, here)) return true;
  }
  return false;
}

// Those that touch are joined, so a probe has few.
static void add_stretch(gs_probe *probe, gs_stretch added) {
  for (size_t i = probe->binding->stretches.count; i--;) {
    gs_stretch known = probe->binding->stretches.items[i];
    if (precedes(known.last, added.after) || precedes(added.last, known.after)) continue;
    if (precedes(known.after, added.after)) added.after = known.after;
    if (precedes(added.last, known.last)) added.last = known.last;
    gs_vector_remove(&probe->binding->stretches, i);
  }
  (void)gs_vector_push(&probe->binding->stretches, added);
}

void gs_visits_leave(gs_debugger *d) {
  gs_place last = gs_present_place(d);
  // A stop before a node comes before its sources are checked.
  if (d->seek != GS_RETURNING && !d->stop.after && d->stop.reason != GS_STOP_HIT && last.event) last.event--;
  GS_EACH (probe, d->probes.in_order)
    if ((*probe)->id != GS_GOAL_ID && precedes((*probe)->binding->since, last))
      add_stretch(*probe, (gs_stretch){(*probe)->binding->since, last});
}

void gs_visits_arrive(gs_debugger *d) {
  GS_EACH (probe, d->probes.in_order) (*probe)->binding->since = gs_present_place(d);
}

void gs_visits_forget_after(gs_debugger *d, gs_place place) {
  size_t *count = &d->hit_places.count;
  while (*count && precedes(place, d->hit_places.items[*count - 1].place)) --*count;
  GS_EACH (probe, d->probes.in_order)
    for (size_t i = (*probe)->binding->stretches.count; i--;) {
      gs_stretch *stretch = &(*probe)->binding->stretches.items[i];
      if (precedes(place, stretch->last)) stretch->last = place;
      if (!precedes(stretch->after, stretch->last)) gs_vector_remove(&(*probe)->binding->stretches, i);
    }
}

// ---- Where hits were

size_t gs_hits_before(const gs_debugger *d, gs_place place) {
  size_t low = 0, high = d->hit_places.count;
  if (!high || precedes(d->hit_places.items[high - 1].place, place)) return high;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (precedes(d->hit_places.items[middle].place, place))
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// The first and the latest are what people go back to.
static void thin(gs_debugger *d) {
  size_t count = d->hit_places.count;
  gs_hit_place *items = d->hit_places.items;
  memmove(items + count / 4, items + count / 2, count / 2 * sizeof *items);
  d->hit_places.count -= count / 4;
}

void gs_visits_note_hit(gs_debugger *d, const gs_position *position, uint64_t watch_id) {
  if (!d->abilities.travel) return;
  if (d->hit_places.count == MOST_HIT_PLACES) thin(d);
  gs_hit_place added = {gs_place_of(d, position), watch_id};
  size_t at = gs_hits_before(d, added.place), count = d->hit_places.count;
  for (; at < count && !precedes(added.place, d->hit_places.items[at].place); at++)
    if (!watch_id || d->hit_places.items[at].watch_id == watch_id) return;
  if (!gs_vector_push(&d->hit_places, added)) return;
  memmove(d->hit_places.items + at + 1, d->hit_places.items + at, (count - at) * sizeof added);
  d->hit_places.items[at] = added;
}

void gs_visits_forget_watch(gs_debugger *d, uint64_t watch_id) {
  GS_EACH (hit, d->hit_places)
    if (hit->watch_id == watch_id) hit->watch_id = 0;
}

bool gs_visits_stopped_here(const gs_debugger *d) {
  gs_place here = gs_place_of(d, &d->position);
  for (size_t at = gs_hits_before(d, here);
       at < d->hit_places.count && !precedes(here, d->hit_places.items[at].place); at++)
    if (d->hit_places.items[at].watch_id) return true;
  return false;
}
