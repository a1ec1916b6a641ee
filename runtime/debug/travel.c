#include "debug/travel.h"

#include <inttypes.h>

#include "debug/state.h"

static gs_status aim_at_write(gs_debugger *d, const gs_travel *travel, gs_seek_target *to, gs_error *err) {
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
  *to = (gs_seek_target){stamp.root, stamp.step, 1, maker == GS_NONE ? NULL : &stamp.root->nodes.items[maker],
                         .reason = GS_STOP_TRAVEL};
  return GS_OK;
}

static gs_status aim(gs_debugger *d, const gs_travel *travel, gs_seek_target *to, gs_error *err) {
  *to = (gs_seek_target){.step = travel->step, .event = 1, .reason = GS_STOP_TRAVEL};
  switch (travel->mode) {
  case GS_TRAVEL_STEP: return GS_OK;
  case GS_TRAVEL_BACK: to->to_previous_node = true; return GS_OK;
  case GS_TRAVEL_BACK_STEPS:
    if (travel->step < 0)
      return gs_fail(err, GS_INVALID_ARGUMENT, "cannot go back by %" PRId64 " steps", travel->step);
    to->step = GS_MAX(d->position.step - travel->step, 0);
    return GS_OK;
  case GS_TRAVEL_WRITE: return aim_at_write(d, travel, to, err);
  case GS_TRAVEL_HIT: {
    size_t count = gs_hits_before(d, gs_place_of(d, &d->position));
    if (!count) return gs_fail(err, GS_OUT_OF_RANGE, "there was no hit before this");
    gs_place place = d->hit_places.items[count - 1].place;
    *to = (gs_seek_target){d->graphs.items[place.root], place.step, place.event,
                           .updated = place.event == GS_UPDATED, .reason = GS_STOP_TRAVEL};
    return GS_OK;
  }
  }
  return gs_fail(err, GS_INVALID_ARGUMENT, "there is no way to travel numbered %d", travel->mode);
}

gs_status gs_debugger_travel(gs_debugger *d, const gs_travel *travel, gs_error *err) {
  if (!d->abilities.travel)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "a live job cannot go back; only a program that graphstep runs itself can");
  if (!d->stopped) return gs_fail(err, GS_FAILED_PRECONDITION, "the target is running; pause it first");
  gs_seek_target to;
  GS_TRY(aim(d, travel, &to, err));
  gs_status status = d->abilities.travel(d->abilities.context, &to, err);
  if (status == GS_NOT_FOUND)
    return gs_debugger_resume(d, &(gs_resume){GS_RESUME_STEPS, to.step - d->position.step, "", ""}, err);
  if (status == GS_OK) gs_debugger_leave(d, GS_TRAVELLING);
  return status;
}

gs_status gs_debugger_write(gs_debugger *d, const char *root, const char *name, gs_tensor *tensor,
                            const char *user, gs_error *err) {
  if (!d->abilities.write) return gs_fail(err, GS_FAILED_PRECONDITION, "this target's tensors cannot be set");
  if (!d->stopped) return gs_fail(err, GS_FAILED_PRECONDITION, "the target is running; pause it first");
  gs_observation place;
  bool restarts;
  GS_TRY(gs_debugger_locate(d, root, name, &place, err));
  gs_id value = (gs_id)(place.value - place.root->values.items);
  GS_TRY(d->abilities.write(d->abilities.context, place.root, value, tensor, &restarts, err));
  GS_TELL(d, edited, &(gs_edit_event){d->stop.position, place.root, place.value, user});
  if (restarts) {
    gs_debugger_leave(d, GS_EDITING);
    return GS_OK;
  }
  if (d->abilities.travel) {
    gs_visits_forget_after(d, gs_present_place(d));
    size_t next_root = (d->root->index + 1) % d->roots.count;
    GS_TELL(d, rewound, d->position.step + !next_root, next_root);
  }
  gs_root_state *state = gs_root_of(d, place.root);
  if (state->variables.items[value]) state->variables.items[value]->version++;
  GS_EACH (each, d->roots) (*each)->profile_exact = false;
  d->stop.reason = GS_STOP_EDIT;
  GS_EACH (listener, d->listeners)
    if ((*listener)->resumed) (*listener)->resumed((*listener)->context);
  GS_TELL(d, stopped, &d->stop);
  return GS_OK;
}

// What watches remember is of another place, unless the target only returns within its run.
bool gs_debugger_begin_seek(gs_debugger *d) {
  d->leaving = d->is_complete = d->hit_pending = false;
  d->position.depth = 0;
  GS_EACH (root, d->roots) (*root)->profile_exact = false;
  if (d->seek == GS_RETURNING) return !atomic_load(&d->killed);
  d->goal_met = false;
  GS_EACH (probe, d->probes.in_order) {
    gs_map_cursor cursor = {0};
    for (gs_track *track; (track = gs_map_next(&(*probe)->tracks, &cursor));)
      *track = (gs_track){.own_group = track->own_group};
  }
  return !atomic_load(&d->killed);
}
