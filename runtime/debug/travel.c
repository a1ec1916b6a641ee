#include "debug/travel.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "debug/match.h"
#include "debug/state.h"

enum { MOST_HIT_PLACES = 200000 };

// ---- Long work

gs_status gs_debugger_check_cancelled(const gs_debugger *d, gs_error *err) {
  return atomic_load(&d->cancelled) || atomic_load(&d->killed) ? gs_fail(err, GS_CANCELLED, "cancelled")
                                                               : GS_OK;
}

gs_status gs_debugger_progress(gs_debugger *d, const char *what, int64_t done, int64_t total, gs_error *err) {
  int64_t now_ns = gs_monotonic_ns();
  if (!d->progress_due_ns || now_ns >= d->progress_due_ns) {
    if (d->progress_due_ns) GS_TELL(d, progressed, what, done, total);  // work that ends quickly says nothing
    d->progress_due_ns = now_ns + GS_NS_PER_S / 10;
  }
  return gs_debugger_check_cancelled(d, err);
}

void gs_debugger_cancel(gs_debugger *d) { atomic_store(&d->cancelled, true); }

// ---- Reading

gs_status gs_debugger_locate(const gs_debugger *d, const char *root, const char *name, gs_observation *out,
                             gs_error *err) {
  size_t index;
  gs_id value;
  GS_TRY(gs_find_tensor(d->graphs.items, d->graphs.count, root, name, &index, &value, err));
  *out =
      (gs_observation){.root = d->graphs.items[index], .value = &d->graphs.items[index]->values.items[value]};
  return GS_OK;
}

gs_status gs_debugger_read_at(gs_debugger *d, const char *root, const char *name, gs_moment at,
                              gs_observation *out, gs_error *err) {
  if (!d->abilities.read) return gs_fail(err, GS_FAILED_PRECONDITION, "this target's tensors cannot be read");
  GS_TRY(gs_debugger_locate(d, root, name, out, err));
  return d->abilities.read(d->abilities.context, out, at, err);
}

gs_status gs_debugger_read(gs_debugger *d, const char *root, const char *name, gs_observation *out,
                           gs_error *err) {
  return gs_debugger_read_at(d, root, name, GS_NOW, out, err);
}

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
void gs_debugger_note_hit(gs_debugger *d, const gs_position *position) {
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

static size_t hits_before_the_stop(const gs_debugger *d) {
  size_t count = d->stop.position.root ? d->hit_places.count : 0;
  while (count && compare_places(d->hit_places.items[count - 1], place_of(d, &d->stop.position)) >= 0)
    count--;
  return count;
}

// ---- Journeys

static gs_status aim_at_write(gs_debugger *d, const gs_travel *travel, gs_journey *to, gs_error *err) {
  gs_observation seen;
  GS_TRY(gs_debugger_read(d, travel->root, travel->name, &seen, err));
  gs_stamp stamp = seen.tensor->stamp;
  gs_tensor_release(seen.tensor);
  gs_tensor_release(seen.previous);
  if (seen.value->kind != GS_PARAMETER)
    return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' is not a parameter", seen.value->name);
  if (!stamp.root)
    return gs_fail(err, GS_OUT_OF_RANGE, "no run gave '%s' its present value", seen.value->name);
  gs_id maker = stamp.root->values.items[stamp.value].producer;
  *to = (gs_journey){stamp.root, stamp.step, 1, maker == GS_NONE ? NULL : &stamp.root->nodes.items[maker],
                     .reason = GS_STOP_TRAVEL};
  return GS_OK;
}

static gs_status aim(gs_debugger *d, const gs_travel *travel, gs_journey *to, gs_error *err) {
  *to = (gs_journey){.step = travel->step, .event = 1, .reason = GS_STOP_TRAVEL};
  switch (travel->mode) {
  case GS_TRAVEL_STEP: return GS_OK;
  case GS_TRAVEL_BACK: to->to_previous_node = true; return GS_OK;
  case GS_TRAVEL_BACK_STEPS:
    if (travel->step < 0)
      return gs_fail(err, GS_INVALID_ARGUMENT, "cannot go back by %" PRId64 " steps", travel->step);
    to->step = d->position.step - travel->step;
    return GS_OK;
  case GS_TRAVEL_WRITE: return aim_at_write(d, travel, to, err);
  case GS_TRAVEL_HIT: {
    size_t count = hits_before_the_stop(d);
    if (!count) return gs_fail(err, GS_OUT_OF_RANGE, "there was no hit before this");
    gs_hit_place place = d->hit_places.items[count - 1];
    *to = (gs_journey){d->graphs.items[place.root], place.step, place.event, .reason = GS_STOP_TRAVEL};
    return GS_OK;
  }
  }
  return gs_fail(err, GS_INVALID_ARGUMENT, "there is no way to travel numbered %d", travel->mode);
}

static void leave(gs_debugger *d) {
  d->leaving = true;
  gs_debugger_let_go(d);
}

gs_status gs_debugger_travel(gs_debugger *d, const gs_travel *travel, gs_error *err) {
  if (!d->abilities.travel)
    return gs_fail(err, GS_FAILED_PRECONDITION, "this target's host decides what runs, so it cannot go back");
  if (!d->stopped) return gs_fail(err, GS_FAILED_PRECONDITION, "the target is running; pause it first");
  gs_journey to;
  GS_TRY(aim(d, travel, &to, err));
  gs_status status = d->abilities.travel(d->abilities.context, &to, err);
  if (status == GS_NOT_FOUND)
    return gs_debugger_resume(d, &(gs_resume){GS_RESUME_STEPS, to.step - d->position.step, "", ""}, err);
  if (status == GS_OK) leave(d);
  return status;
}

gs_status gs_debugger_write(gs_debugger *d, const char *root, const char *name, gs_tensor *tensor,
                            gs_error *err) {
  if (!d->abilities.write) return gs_fail(err, GS_FAILED_PRECONDITION, "this target's tensors cannot be set");
  if (!d->stopped) return gs_fail(err, GS_FAILED_PRECONDITION, "the target is running; pause it first");
  gs_observation place;
  bool restarts;
  GS_TRY(gs_debugger_locate(d, root, name, &place, err));
  gs_id value = (gs_id)(place.value - place.root->values.items);
  GS_TRY(d->abilities.write(d->abilities.context, place.root, value, tensor, &restarts, err));
  d->hit_places.count = hits_before_the_stop(d);
  if (restarts) {
    leave(d);
    return GS_OK;
  }
  gs_root_state *state = gs_root_of(d, place.root);
  if (state->variables.items[value]) state->variables.items[value]->version++;
  GS_EACH (each, d->roots) (*each)->survey_exact = false;
  d->stop.reason = GS_STOP_EDIT;
  GS_EACH (listener, d->listeners)
    if ((*listener)->resumed) (*listener)->resumed((*listener)->context);
  GS_TELL(d, stopped, &d->stop);
  return GS_OK;
}

// What watches remember is of a future that is gone.
bool gs_debugger_depart(gs_debugger *d) {
  d->leaving = d->is_complete = d->goal_met = d->hit_pending = false;
  d->position.depth = 0;
  GS_EACH (probe, d->probes_in_order) {
    gs_map_cursor cursor = {0};
    for (gs_track *track; (track = gs_map_next(&(*probe)->tracks, &cursor));)
      *track = (gs_track){.own_group = track->own_group};
  }
  GS_EACH (root, d->roots) {
    (*root)->survey_exact = false;
    (*root)->guard.origins.count = 0;
  }

  return !atomic_load(&d->killed);
}
