// Run control: the executor's calls, stopping, and where to stop next.
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/terminal.h"
#include "base/text.h"
#include "debug/fault/why.h"
#include "debug/state.h"

const char *const gs_stop_reason_names[GS_STOP_REASON_LIMIT] = {
    [GS_STOP_START] = "start", [GS_STOP_HIT] = "hit",       [GS_STOP_BREAKPOINT] = "breakpoint",
    [GS_STOP_STEP] = "step",   [GS_STOP_PAUSE] = "pause",   [GS_STOP_ERROR] = "error",
    [GS_STOP_END] = "end",     [GS_STOP_TRAVEL] = "travel", [GS_STOP_EDIT] = "edit"};

static gs_status verdict(const gs_debugger *d) {
  return d->exiting || d->leaving || atomic_load_explicit(&d->killed, memory_order_relaxed) ? GS_CANCELLED
                                                                                            : GS_OK;
}

void gs_debugger_end_stop(gs_debugger *d) {
  if (!d->stopped) return;
  d->stopped = false;
  GS_EACH (listener, d->listeners)
    if ((*listener)->resumed) (*listener)->resumed((*listener)->context);
  gs_debugger_signal_resume(d);
}

void gs_debugger_leave(gs_debugger *d, gs_seek_kind kind) {
  d->seek = kind;
  d->leaving = true;
  gs_visits_leave(d);
  gs_debugger_end_stop(d);
}

static bool may_stop(const gs_debugger *d) {
  return !d->abilities.may_stop || d->abilities.may_stop(d->abilities.context, d->stopped);
}

static void wait_out_stop(gs_debugger *d) {
  int64_t timeout_ns = d->options.stop_timeout_ns,
          deadline_ns = timeout_ns ? gs_monotonic_ns() + timeout_ns : 0;
  for (int64_t until_ns = deadline_ns;;) {
    if (d->abilities.may_stop)
      until_ns = GS_MIN(gs_monotonic_ns() + GS_NS_PER_S / 10, deadline_ns ? deadline_ns : INT64_MAX);
    if (gs_debugger_await_resume(d, until_ns) || !d->stopped) return;
    if (until_ns == deadline_ns) break;
    if (!may_stop(d)) return;
  }
  if (d->stop.reason == GS_STOP_HIT)
    gs_note(GS_WARNING, "note", "the stop has timed out, so the job goes on from its hit");
}

static gs_status stop(gs_debugger *d, gs_stop what) {
  d->destination.mode = GS_RESUME_CONTINUE;
  d->pause_wanted = false;
  if (verdict(d) != GS_OK || getpid() != d->process) return verdict(d);  // nobody could resume a forked child
  if (!may_stop(d)) return GS_OK;
  if (d->abilities.settle) d->abilities.settle(d->abilities.context);
  if (!what.position.root) what.position = d->position;
  if (!what.message) what.message = "";
  d->stop = what;
  d->stop_serial = d->run_serial;
  d->stopped = true;
  GS_TELL(d, stopped, &d->stop);
  wait_out_stop(d);
  if (verdict(d) == GS_OK) gs_debugger_end_stop(d);
  d->stopped = false;
  return verdict(d);
}

// Whoever goes node by node is about to stop anyway.
static bool meets_earlier_hit(const gs_debugger *d) {
  return d->hit_places.count && d->options.on_hit == GS_ON_HIT_STOP && !gs_debugger_is_stepping(d) &&
         gs_visits_stopped_here(d);
}

// An executor that explains its own faults says where it stands by the hit.
static gs_status act_on_hits(gs_debugger *d, bool after) {
  if (!d->hit_pending) return GS_OK;
  d->hit_pending = false;
  d->exiting = d->options.on_hit == GS_ON_HIT_EXIT;
  bool is_at_hit = gs_root_of(d, d->first_hit.root)->explains;
  return stop(d, (gs_stop){is_at_hit ? d->first_hit : d->position, GS_STOP_HIT, after, .message = ""});
}

static gs_status act_on_all_hits(gs_debugger *d, bool after) {
  if (d->hit_pending) return act_on_hits(d, after);
  return meets_earlier_hit(d) ? stop(d, (gs_stop){.reason = GS_STOP_HIT, .after = after}) : GS_OK;
}

gs_status gs_debugger_admit_controllers(gs_debugger *d) {
  if (atomic_load_explicit(&d->attention, memory_order_relaxed)) gs_debugger_yield(d);
  return verdict(d);
}

static bool has_arrived(const gs_debugger *d) {
  const struct gs_destination *to = &d->destination;
  const gs_position *at = &d->position;
  switch (to->mode) {
  case GS_RESUME_CONTINUE: return false;
  case GS_RESUME_INTO: return true;
  case GS_RESUME_OVER: return at->depth <= to->depth;
  case GS_RESUME_OUT: return at->depth < to->depth || d->run_serial != to->run_serial;
  case GS_RESUME_ROOT: return d->run_serial != to->run_serial;
  case GS_RESUME_STEPS: return at->step >= to->step;
  case GS_RESUME_JOIN: return d->collectives >= to->collectives;
  case GS_RESUME_NODE:
    return !strcmp(at->node->name, to->node) && (!*to->root || !strcmp(at->root->name, to->root));
  }
  return false;
}

bool gs_debugger_is_stepping(const gs_debugger *d) {
  return d->destination.mode == GS_RESUME_OVER || d->destination.mode == GS_RESUME_INTO;
}

// ---- The executor's calls

gs_status gs_debugger_begin_run(gs_debugger *d, const gs_position *position) {
  GS_TRY(gs_debugger_admit_controllers(d));
  if (!d->root || d->root->graph != position->root) d->root = gs_root_of(d, position->root);
  d->position = *position;
  d->nodes_done = 0;
  d->is_judged = false;
  if (d->seek == GS_RETURNING) return GS_OK;  // it is the same run still
  d->root->run_serial = ++d->run_serial;
  // A host's runs come in any order, and never again.
  if (d->seek == GS_EDITING || !d->abilities.travel)
    gs_visits_forget_after(d, d->abilities.travel ? gs_present_place(d) : (gs_place){.step = INT64_MIN});
  if (d->seek == GS_EDITING || !d->abilities.travel) gs_visits_arrive(d);
  if (d->seek == GS_EDITING) {
    GS_TELL(d, rewound, position->step, d->root->index);
  }
  gs_fault_watch_reset(&d->root->faults);
  gs_profile_begin_run(d->root, position);
  GS_TELL(d, run_began, position);
  return GS_OK;
}

gs_status gs_debugger_pass_run(gs_debugger *d, const gs_position *position, bool is_healthy) {
  GS_TRY(gs_debugger_admit_controllers(d));
  gs_debugger_return_to_run(d, position);
  d->root->run_serial = ++d->run_serial;
  d->nodes_done = 0;
  if (!is_healthy && d->root->faults.next_run == position->run) d->root->faults.next_run++;
  GS_TELL(d, run_began, position);
  return GS_OK;
}

bool gs_debugger_run_is_faulty(const gs_debugger *d) {
  return d->root && d->root->faults.is_on && d->root->faults.origins.count;
}

void gs_debugger_return_to_run(gs_debugger *d, const gs_position *position) {
  d->root = gs_root_of(d, position->root);
  d->position = *position;
}

void gs_debugger_count_collectives(gs_debugger *d, uint64_t count) {
  if (count <= d->collectives) return;
  d->collectives = count;
  GS_TELL(d, began_collective, count);
}

gs_status gs_debugger_before(gs_debugger *d, const gs_position *position, gs_tensor *const *inputs) {
  d->position = *position;
  GS_TRY(gs_debugger_admit_controllers(d));
  bool stepped_off = false;
  if (!d->started) {
    // This stop is not the user's, so a breakpoint on the first node still counts after it.
    d->started = true;
    if (d->options.stop_at_start) GS_TRY(stop(d, (gs_stop){.reason = GS_STOP_START}));
    stepped_off = gs_debugger_is_stepping(d);
  }
  const gs_needs *needs = &d->root->needs.items[position->node->id];
  uint64_t breakpoint = *needs & GS_NEEDS_BEFORE && !stepped_off ? gs_check_breakpoints(d, inputs) : 0;
  if (breakpoint)
    GS_TRY(stop(d, (gs_stop){.reason = GS_STOP_BREAKPOINT, .breakpoint_id = breakpoint}));
  else if (d->pause_wanted || (!stepped_off && has_arrived(d)))
    GS_TRY(stop(d, (gs_stop){.reason = d->pause_wanted ? GS_STOP_PAUSE : GS_STOP_STEP}));
  if (!position->node->bodies.count || !(*needs & GS_NEEDS_BEFORE)) return GS_OK;
  gs_check_node(d, inputs, NULL);  // its sources are reported before its bodies' nodes use them
  return act_on_all_hits(d, false);
}

gs_status gs_debugger_after(gs_debugger *d, const gs_position *position, const gs_node_report *report) {
  d->position = *position;
  d->nodes_done++;
  if (d->root->profiling) gs_profile_record(d, d->root, position, report);
  if (d->root->faults.is_on) gs_fault_watch_note(d, report);
  if (d->root->needs.items[position->node->id] & GS_NEEDS_AFTER)
    gs_check_node(d, report->inputs, report->outputs);
  return act_on_all_hits(d, true);
}

void gs_debugger_pass(gs_debugger *d, const gs_position *position, const gs_node_report *report) {
  if (d->seek != GS_EDITING) return;
  d->position = *position;
  gs_check_passed_node(d, report);
}

void gs_debugger_heed_errors(gs_debugger *d) {
  d->options.explain_errors = true;
  d->options.stop_at_end = d->options.on_hit == GS_ON_HIT_STOP;
}

void gs_debugger_failed(gs_debugger *d, const gs_position *position, gs_tensor *const *inputs,
                        const char *message, const char *detail) {
  d->position = *position;
  if (d->seek != GS_EDITING && d->seek != GS_NO_SEEK) gs_visits_arrive(d);
  d->seek = GS_NO_SEEK;
  gs_check_node(d, inputs, NULL);  // a bad input may be why
  d->is_judged = true;
  uint64_t hits = d->hit_count;
  if (d->root->faults.is_on) gs_fault_watch_judge_failure(d, inputs);
  d->hit_pending = false;
  bool wants_cause = d->options.explain_errors && !d->root->explains && d->hit_count == hits;
  gs_cause *cause = wants_cause ? gs_cause_of_failure(d, detail) : NULL;
  char explained[2048] = "";
  gs_append(explained, sizeof explained, "%s", message);
  if (cause) {
    GS_TELL(d, failed, cause);
    // The reason begins by saying the error again.
    gs_append(explained, sizeof explained, "%s %s", strstr(cause->reason, detail) + strlen(detail),
              cause->background);
  }
  gs_cause_destroy(cause);
  if (d->options.stop_at_end) stop(d, (gs_stop){.reason = GS_STOP_ERROR, .message = explained});
  d->position.depth = 0;
}

gs_status gs_debugger_poll(gs_debugger *d, const char *whereabouts) {
  GS_TRY(gs_debugger_admit_controllers(d));
  if (!d->pause_wanted) return GS_OK;
  return stop(d, (gs_stop){.reason = GS_STOP_PAUSE, .after = whereabouts != NULL, .message = whereabouts});
}

// A fault is known only when its run's nodes are done. The target goes back to stop at the origin, unless
// that is in another run, or behind a stop that the user has seen.
static bool can_return_to_origin(const gs_debugger *d) {
  const gs_position *origin = &d->first_hit, *here = &d->position;
  uint64_t seen = d->stop_serial == d->run_serial ? d->stop.position.event : 0;
  return d->options.on_hit == GS_ON_HIT_STOP && origin->root == here->root && origin->run == here->run &&
         seen < origin->event && origin->event < here->event;
}

gs_status gs_debugger_judge(gs_debugger *d, gs_tensor *const *values) {
  d->is_judged = true;
  if (!d->root->faults.is_on) return GS_OK;
  gs_fault_watch_judge(d, values);
  if (!d->hit_pending || verdict(d) != GS_OK) return verdict(d);
  if (!can_return_to_origin(d)) return act_on_hits(d, true);
  d->abilities.return_to(d->abilities.context, d->first_hit.event);
  gs_debugger_leave(d, GS_RETURNING);
  return GS_CANCELLED;
}

gs_status gs_debugger_end_seek(gs_debugger *d, const gs_stop *where, uint64_t nodes_done) {
  d->position = where->position;
  d->nodes_done = nodes_done;
  d->root->faults.suspicious = nodes_done > 0;  // it has missed those
  if (d->seek != GS_RETURNING) d->verdicts = (gs_verdicts){where->position.step + 1, -1, -1};
  if (d->seek != GS_EDITING) gs_visits_arrive(d);
  d->seek = GS_NO_SEEK;
  return stop(d, *where);
}

void gs_debugger_touch(gs_debugger *d, gs_id parameter) { d->root->variables.items[parameter]->version++; }

void gs_debugger_update(gs_debugger *d, gs_id parameter, gs_tensor *previous, gs_tensor *current) {
  gs_debugger_touch(d, parameter);
  d->position.updated = !d->root->explains;
  if (d->root->update_sites.count && d->seek == GS_NO_SEEK) gs_check_update(d, parameter, previous, current);
}

gs_status gs_debugger_end_run(gs_debugger *d) {
  gs_profile_end_run(d->root);
  return d->position.updated ? act_on_all_hits(d, true) : act_on_hits(d, true);
}

void gs_debugger_revive(gs_debugger *d) { d->exiting = false; }

void gs_debugger_stop_at_end(gs_debugger *d) {
  d->position.depth = 0;
  d->is_complete = true;
  if (d->options.stop_at_end) stop(d, (gs_stop){.reason = GS_STOP_END, .after = true});
}

void gs_debugger_end(gs_debugger *d, int64_t steps, const char *error) {
  d->position.depth = 0;
  bool killed = atomic_load(&d->killed) && !d->is_complete;
  GS_TELL(d, ended, &(gs_end){steps, error ? error : "", killed, gs_debugger_coverage(d)});
}

bool gs_debugger_goal_met(const gs_debugger *d) { return d->goal_met; }

// ---- The controllers' calls

// The node of that name in the last root that has one.
static gs_status find_node(const gs_debugger *d, const char *root_name, const char *name,
                           const gs_root_state **out_root, const gs_node **out_node, gs_error *err) {
  gs_root_state *only = NULL;
  if (*root_name) GS_TRY(gs_root_named(d, root_name, &only, err));
  for (size_t i = d->roots.count; i--;) {
    const gs_root_state *root = *out_root = d->roots.items[i];
    gs_id id = !only || only == root ? gs_graph_find_node(root->graph, name) : GS_NONE;
    if (id != GS_NONE) return *out_node = &root->graph->nodes.items[id], GS_OK;
  }
  gs_nearest nearest = {.wanted = name};
  GS_EACH (root, d->roots)
    GS_EACH (node, (*root)->graph->nodes) gs_nearest_offer(&nearest, node->name);
  return gs_fail(err, GS_NOT_FOUND, "no node is named '%s'%s", name, gs_nearest_hint(&nearest));
}

// Going on would end the program, and its tensors would go with it.
static bool is_at_last_stop(const gs_debugger *d) {
  return d->stopped && d->abilities.travel && (d->is_complete || d->stop.reason == GS_STOP_ERROR);
}

static gs_status step_from_last_stop(gs_debugger *d, const gs_resume *resume, gs_error *err) {
  if (resume->mode != GS_RESUME_NODE)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "the program %s, so nothing follows; go back, or to step 0 to run it again",
                   d->is_complete ? "is at its end" : "has failed");
  const gs_root_state *root;
  gs_seek_target to = {.before_node = true, .reason = GS_STOP_TRAVEL};
  GS_TRY(find_node(d, resume->root, resume->node, &root, &to.node, err));
  gs_replay latest = {.root = to.root = root->graph};
  GS_TRY(d->abilities.locate(d->abilities.context, GS_NOW, &latest, err));
  to.step = latest.step;
  GS_TRY(d->abilities.travel(d->abilities.context, &to, err));
  gs_debugger_leave(d, GS_TRAVELLING);
  return GS_OK;
}

gs_status gs_debugger_resume(gs_debugger *d, const gs_resume *resume, gs_error *err) {
  struct gs_destination to = {.mode = resume->mode, .depth = d->position.depth, .run_serial = d->run_serial};
  if (resume->mode > GS_RESUME_NODE)
    return gs_fail(err, GS_INVALID_ARGUMENT, "there is no way to resume numbered %d", resume->mode);
  if (resume->mode == GS_RESUME_STEPS &&
      (resume->steps < 1 || __builtin_add_overflow(d->position.step, resume->steps, &to.step)))
    return gs_fail(err, GS_INVALID_ARGUMENT, "cannot go on by %" PRId64 " steps", resume->steps);
  if (resume->mode != GS_RESUME_CONTINUE && is_at_last_stop(d)) return step_from_last_stop(d, resume, err);
  if (resume->mode == GS_RESUME_NODE) {
    GS_TRY(find_node(d, resume->root, resume->node, &(const gs_root_state *){0}, &(const gs_node *){0}, err));
    to.root = strdup(resume->root);
    to.node = strdup(resume->node);
    if (!to.root || !to.node) {
      free(to.root);
      free(to.node);
      return gs_out_of_memory(err);
    }
  }
  free(d->destination.root);
  free(d->destination.node);
  d->destination = to;
  d->pause_wanted = false;
  gs_debugger_end_stop(d);
  return GS_OK;
}

void gs_debugger_join(gs_debugger *d, uint64_t collectives) {
  d->destination.mode = GS_RESUME_JOIN;
  d->destination.collectives = collectives;
  d->pause_wanted = false;
  gs_debugger_end_stop(d);
}

void gs_debugger_pause(gs_debugger *d) { d->pause_wanted = !d->stopped; }

void gs_debugger_detach(gs_debugger *d) {
  gs_probes_remove_servers(&d->probes);
  if (d->options.on_hit == GS_ON_HIT_STOP) d->options.on_hit = GS_ON_HIT_CONTINUE;
  d->options.stop_at_start = d->options.stop_at_end = d->pause_wanted = false;
  d->destination.mode = GS_RESUME_CONTINUE;
  gs_debugger_end_stop(d);
}

bool gs_debugger_is_stopped(const gs_debugger *d) { return d->stopped; }
uint64_t gs_debugger_hit_count(const gs_debugger *d) { return d->hit_count; }
