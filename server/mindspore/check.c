// Running out of memory here only loses what is remembered between checks.
#include "mindspore/check.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "debug/group.h"
#include "debug/match.h"
#include "mindspore/cause.h"
#include "tensor/summary.h"

// A hit that only follows from another is not worth fetching more than this for.
enum { CHEAP_ELEMENTS = 1 << 16 };

// Of a value in one root. A job reports only what may hold, so the runs in which it held are noted. A
// parameter has one more, for all roots together, whose `settled_version` counts from 1.
typedef struct track {
  gs_track core;
  uint64_t held_serial;
  int64_t held_ordinal;
  int64_t origin_ordinal;  // plus 1: of the latest run in which a fault began here
} track;

// The track of the run as a whole, whose group is that of its latest hit on a tensor that was not finite.
enum { RUN_KEY = 0 };

static uint64_t key_of(const char *name) { return gs_hash(name, strlen(name)); }

static track *track_at(gs_probe *probe, uint64_t key) {
  static _Thread_local track spare;
  track *found = gs_probe_track(probe, key, sizeof *found);
  return found ? found : (spare = (track){0}, &spare);
}

static const gs_value *value_of(const gs_ms_run *run, gs_id id) {
  return &run->root->graph->values.items[id];
}

static uint64_t value_key(const gs_ms_run *run, gs_id id) {
  return gs_random_bits((uint64_t)run->root->id, key_of(value_of(run, id)->name));
}

static track *track_of(gs_probe *probe, const gs_ms_run *run, gs_id id) {
  return track_at(probe, value_key(run, id));
}

// It is 1 at first, and rises when a run begins that updates the parameter.
static uint64_t version_of(const gs_ms_checker *c, const char *parameter) {
  return (uintptr_t)gs_map_get_id(&c->versions, key_of(parameter)) + 1;
}

// One run ends before the next begins, so the roots need no numbers.
static gs_group_run present_run(gs_ms_checker *c) {
  return (gs_group_run){c->run->root->graph, 0, c->run_serial, &c->groups};
}

// Nothing tells when a kernel takes a weight, so a run is taken to use them all at its start.
static void use_weights(gs_ms_checker *c, gs_probe *probe) {
  for (gs_id id = 0; id < c->run->root->graph->values.count; id++) {
    const gs_value *value = value_of(c->run, id);
    const gs_track *variable = value->shared ? gs_map_get_id(&probe->tracks, key_of(value->name)) : NULL;
    if (variable && variable->settled_version == version_of(c, value->name))
      gs_group_carry(probe, variable, present_run(c), id);
  }
}

void gs_ms_checker_begin_run(gs_ms_checker *c, const gs_ms_run *run) {
  c->run = run;
  c->run_serial++;
  GS_EACH (probe, c->probes->in_order) {
    if (c->groups) use_weights(c, *probe);
  }
  GS_EACH (id, run->root->graph->updated) {
    const char *name = value_of(run, *id)->name;
    gs_map_put_id(&c->versions, key_of(name), (void *)(uintptr_t)version_of(c, name));
  }
}

void gs_ms_checker_free(gs_ms_checker *c) { gs_map_free(&c->versions); }

// Whether the graph leaves open what the site's tensor was made from.
static bool is_loose(const gs_ms_root *root, const gs_ms_site *site) {
  bool found = gs_ms_is_loose(root, site->value);
  GS_EACH (input, root->graph->nodes.items[site->node].inputs)
    found |= *input != GS_NONE && gs_ms_is_loose(root, *input);
  return found;
}

// ---- One tensor

// The sites of one value come together, and share what has been fetched.
typedef struct inspection {
  gs_ms_checker *checker;
  const gs_ms_site *site;
  gs_ms_depth depth;
  gs_ms_sight sight;
  gs_error absence;  // why there is no sight
  gs_tensor *previous;
  bool is_counted;
} inspection;

static void look_closer(inspection *in) {
  if (in->depth & GS_MS_ELEMENTS || in->sight.tensor) return;
  gs_ms_sight closer = gs_ms_try_read_tensor(in->checker->source, in->checker->run, in->site->value,
                                             in->depth |= GS_MS_ELEMENTS);
  if (closer.dtype) in->sight = closer;
}

static void admit_missing(const gs_ms_checker *c, const gs_probe *probe, const char *reason) {
  gs_ms_report_unchecked(c->coverage, c->run, reason, "some tensors, for %s", probe->name);
}

// False also where that cannot be told, which is then reported.
static bool operands_are_finite(const inspection *in) {
  const gs_ms_checker *c = in->checker;
  if (in->site->stage != GS_MS_OUTPUT) return false;
  const gs_value *missing = NULL;
  GS_EACH (input, c->run->root->graph->nodes.items[in->site->node].inputs) {
    gs_ms_sight operand = gs_ms_try_read_operand(c->source, c->run, in->site->node, *input, GS_MS_STATISTICS);
    gs_tensor_release(operand.tensor);
    if (gs_summary_nonfinite(&operand.summary)) return false;
    if (!operand.dtype && *input != GS_NONE && gs_ms_may_be_bad(c->run->root, *input))
      missing = value_of(c->run, *input);
  }
  if (!missing || in->site->overflowed) return true;
  gs_error why;
  gs_error_set(&why, "%s has one, and its operand %s cannot be had", value_of(c->run, in->site->value)->name,
               missing->name);
  gs_ms_report_unchecked(c->coverage, c->run, why.message, "whether some infinities are an overflow");
  return false;
}

static gs_subject subject_of(const gs_ms_run *run, const gs_ms_sight *sight) {
  return (gs_subject){.tensor = sight->tensor,
                      .summary = &sight->summary,
                      .step = run->step,
                      .run = run->run,
                      .iteration = -1};
}

// For a condition that does not hold: reports the tests that apply, and that might have made it.
static void admit_unmeasured(const gs_ms_checker *c, const gs_watch *watch, const gs_subject *subject,
                             bool is_update) {
  gs_condition opposite = watch->condition;
  opposite.root = &(gs_expression){.form = GS_NOT, .left = watch->condition.root};
  bool lacks_previous = is_update && gs_watch_asks_change(watch) && !subject->previous;
  if ((subject->tensor && !lacks_previous) ||
      subject->summary->count == gs_summary_nonfinite(subject->summary) ||
      gs_condition_holds(&opposite, subject))
    return;
  gs_reading readings[GS_MAX_TESTS];
  gs_condition_read(&watch->condition, subject, readings);
  for (const gs_reading *each = readings; each < readings + watch->condition.test_count; each++) {
    bool applies = each->test->quantity == GS_QUANTITY_CHANGE ? is_update : !subject->tensor;
    if (applies && isnan(each->actual))
      gs_ms_report_unchecked(c->coverage, c->run,
                             subject->tensor ? "the value before the update cannot be had" : c->source->lack,
                             "'%s' of some tensors, in '%s'", each->test->label, watch->text);
  }
}

// Elements are fetched only for a test that the statistics cannot settle.
static bool holds(inspection *in, gs_reading *readings) {
  const gs_condition *condition = &in->site->probe->watch->condition;
  const gs_ms_checker *c = in->checker;
  bool asks_change = gs_watch_asks_change(in->site->probe->watch) && in->site->stage == GS_MS_UPDATE;
  gs_subject subject = subject_of(c->run, &in->sight);
  if (!subject.tensor) gs_condition_read(condition, &subject, readings);
  for (size_t i = 0; !in->sight.tensor && i < condition->test_count; i++)
    if (isnan(readings[i].actual)) look_closer(in);
  if (asks_change && !in->previous)
    in->previous =
        gs_ms_try_read_tensor(c->source, c->run, in->site->value, GS_MS_AS_USED | GS_MS_ELEMENTS).tensor;
  gs_summary summary = in->sight.summary;
  subject = subject_of(c->run, &in->sight);
  subject.previous = asks_change ? in->previous : NULL;
  subject.has_finite_operands = condition->quantities >> GS_QUANTITY_OVERFLOW & 1 &&
                                summary.posinf + summary.neginf && operands_are_finite(in);
  if (in->site->overflowed && !subject.has_finite_operands) {
    summary.posinf++;
    subject = (gs_subject){.summary = &summary,
                           .has_finite_operands = true,
                           .step = subject.step,
                           .run = subject.run,
                           .iteration = -1};
  }
  bool held = gs_condition_holds(condition, &subject);
  if (held)
    gs_condition_read(condition, &subject, readings);
  else
    admit_unmeasured(c, in->site->probe->watch, &subject, in->site->stage == GS_MS_UPDATE);
  return held;
}

static bool is_fault(const inspection *in) {
  const gs_ms_checker *c = in->checker;
  return gs_summary_nonfinite(&in->sight.summary) &&
         (in->site->stage == GS_MS_UPDATE ||
          gs_ms_is_fault(c->source, (gs_ms_place){c->run, in->site->value, in->depth}, c->coverage));
}

// False if no more are wanted.
static bool tell_hit(gs_ms_checker *c, gs_hit hit, const gs_ms_sight *sight) {
  gs_tensor summary_only = {.dtype = sight->dtype, .shape = sight->shape, .is_summary_only = true};
  hit.time_s = gs_unix_time_s();
  hit.summary = sight->summary;
  hit.tensor = sight->tensor ? sight->tensor : &summary_only;
  c->listener->hit(c->listener->context, &hit);
  return !c->ends_at_hit;
}

// It is reported at its origin, and not again until a run has gone by without it.
static bool tell_fault(inspection *in, gs_hit hit) {
  gs_ms_checker *c = in->checker;
  if (hit.cause->intended) return true;
  gs_ms_place at = gs_ms_place_of(&hit.cause->path.items[hit.cause->origin].fact);
  track *origin = track_of(in->site->probe, at.run, at.value);
  bool is_known = origin->origin_ordinal && at.run->ordinal <= origin->origin_ordinal;
  origin->origin_ordinal = GS_MAX(origin->origin_ordinal, at.run->ordinal + 1);
  if (is_known) return true;
  hit.value = value_of(at.run, at.value);
  gs_id node = hit.value->producer;
  if (node == GS_NONE && !(at.depth & GS_MS_AS_USED)) node = gs_ms_updater(at.run->root->graph, at.value);
  if (node == GS_NONE && hit.value->consumers.count) node = hit.value->consumers.items[0];
  hit.position = gs_ms_position(at.run, node);
  gs_ms_sight sight = gs_ms_try_read_tensor(c->source, at.run, at.value, at.depth | GS_MS_ELEMENTS);
  bool more = tell_hit(c, hit, &sight);
  gs_tensor_release(sight.tensor);
  return more;
}

static bool raise_hit(inspection *in, track *own, const gs_reading *readings) {
  gs_ms_checker *c = in->checker;
  gs_probe *probe = in->site->probe;
  bool is_fault = gs_watch_is_fault(probe->watch), is_finite = !gs_summary_nonfinite(&in->sight.summary);
  track *run = track_at(probe, RUN_KEY);
  bool follows_run = !is_finite && run->held_serial == c->run_serial && is_loose(c->run->root, in->site);
  gs_group_hit place = {in->site->value, in->site->stage == GS_MS_UPDATE, NULL,
                        follows_run ? run->core.group : 0};
  uint64_t groups = c->groups;
  bool follows = gs_group_join(probe, &own->core, present_run(c), place);
  gs_hit hit = {.position = gs_ms_position(c->run, in->site->node),
                .watch_id = probe->id,
                .watch = probe->watch->text,
                .value = value_of(c->run, in->site->value),
                .readings = readings,
                .reading_count = is_fault ? 0 : probe->watch->condition.test_count,
                .group = own->core.group,
                .inherited = own->core.group != own->core.own_group,
                .advisory = probe->is_advisory};
  if (!is_finite) run->held_serial = c->run_serial, run->core.group = hit.group;
  if (is_fault && follows) return true;
  if (!hit.inherited || in->sight.summary.count <= CHEAP_ELEMENTS) look_closer(in);

  gs_cause *cause = NULL;
  bool wants_cause = is_fault || !probe->has_explained || (c->explains_all && c->groups > groups);
  if (wants_cause && !is_finite) {
    probe->has_explained = true;
    gs_ms_find_cause(c->source, (gs_ms_place){c->run, in->site->value, in->depth | GS_MS_ELEMENTS}, &cause,
                     &(gs_error){0});
  }
  hit.cause = cause;
  bool more = is_fault && cause && cause->path.count ? tell_fault(in, hit) : tell_hit(c, hit, &in->sight);
  gs_cause_destroy(cause);
  return more;
}

static bool check_watch(inspection *in, track *own, track *variable) {
  const gs_ms_checker *c = in->checker;
  const gs_watch *watch = in->site->probe->watch;
  gs_reading readings[GS_MAX_TESTS];
  bool held = gs_watch_is_fault(watch) ? is_fault(in) : holds(in, readings);
  own->core.holding = own->held_serial && own->held_ordinal + 1 >= c->run->ordinal;
  bool hits = gs_track_note(&own->core, watch, held, c->run->step);
  if (held) own->held_serial = c->run_serial, own->held_ordinal = c->run->ordinal;
  bool more = !hits || raise_hit(in, own, readings);
  bool is_settled = hits || in->site->stage == GS_MS_UPDATE ||
                    (!held && !(watch->condition.quantities & GS_POSITION_QUANTITIES));
  if (variable && is_settled)
    variable->core =
        (gs_track){version_of(c, value_of(c->run, in->site->value)->name), hits, .group = own->core.group};
  return more;
}

static void take_sample(inspection *in) {
  const gs_ms_checker *c = in->checker;
  look_closer(in);
  c->listener->sampled(c->listener->context,
                       &(gs_sample){in->site->probe->id, c->run->step, in->sight.summary});
}

static void check_breakpoint(gs_ms_checker *c, const gs_ms_site *site) {
  const gs_graph *graph = c->run->root->graph;
  const gs_node *node = &graph->nodes.items[site->node];
  const gs_watch *condition = site->probe->breakpoint->condition;
  track *own = track_of(site->probe, c->run, node->outputs.items[0]);
  if (own->held_serial == c->run_serial) return;
  own->held_serial = c->run_serial;
  bool met = !condition;
  GS_EACH (input, node->inputs) {
    if (met || *input == GS_NONE || !gs_watch_applies(condition, graph, node, value_of(c->run, *input)))
      continue;
    gs_ms_sight sight = gs_ms_try_read_operand(c->source, c->run, site->node, *input, GS_MS_ELEMENTS);
    gs_subject subject = subject_of(c->run, &sight);
    met = sight.dtype && gs_condition_holds(&condition->condition, &subject);
    if (!sight.dtype && !c->run->root->addresses.items[*input].is_constant)
      admit_missing(c, site->probe, "an operand of its node cannot be had");
    if (sight.dtype && !met) admit_unmeasured(c, condition, &subject, false);
    gs_tensor_release(sight.tensor);
  }
  if (met && ++site->probe->passes > site->probe->breakpoint->ignore && !c->stopping)
    c->stopping = site->probe->id;
}

static void put_down(inspection *in) {
  gs_tensor_release(in->sight.tensor);
  gs_tensor_release(in->previous);
  *in = (inspection){.checker = in->checker};
}

// Whether it matters that the tensor cannot be had. A source's fault shows in what is made from it, and a
// weight that a job has yet to load is checked when it has.
static bool is_needed(const gs_ms_checker *c, const gs_ms_site *site, bool is_initial) {
  const gs_watch *watch = site->probe->watch;
  if (site->stage == GS_MS_USE && !is_initial && !c->run->is_over) return false;
  if (!watch || !gs_watch_is_fault(watch)) return !(is_initial && (!watch || gs_watch_asks_change(watch)));
  return site->stage != GS_MS_USE && !gs_ms_is_spare(c->run->root, site->value) &&
         gs_ms_may_be_bad(c->run->root, site->value);
}

void gs_ms_check_absent(const gs_ms_checker *c, const gs_ms_site *site, const char *reason) {
  if (is_needed(c, site, false)) admit_missing(c, site->probe, reason);
}

// A parameter is checked where it is used only until its updates are, or when another root has changed it.
static bool check_site(inspection *in, const gs_ms_site *site) {
  const gs_ms_checker *c = in->checker;
  const gs_value *value = value_of(c->run, site->value);
  bool is_initial = gs_ms_site_is_initial(site, c->run->root);
  track *own = track_at(site->probe, value_key(c->run, site->value) + is_initial);
  track *variable =
      value->shared && c->run->root->has_edges ? track_at(site->probe, key_of(value->name)) : NULL;
  if (own->held_serial == c->run_serial || (is_initial && c->run->ordinal)) return true;
  if (variable && site->stage == GS_MS_USE &&
      variable->core.settled_version >= (is_initial ? 1 : version_of(c, value->name)))
    return true;
  if (!in->site || in->site->value != site->value || in->site->stage != site->stage) {
    put_down(in);
    in->depth = is_initial ? GS_MS_AS_USED : GS_MS_STATISTICS;
    if (c->source->look(c->source->context, c->run, site->value, in->depth, &in->sight, &in->absence) !=
        GS_OK)
      in->sight = (gs_ms_sight){0};
  }
  in->site = site;
  if (!in->sight.dtype && is_needed(c, site, is_initial)) admit_missing(c, site->probe, in->absence.message);
  if (!in->sight.dtype) return true;
  if (site->probe->watch) {
    in->checker->tensors += !in->is_counted;
    in->is_counted = true;
    return check_watch(in, own, variable);
  }
  own->held_serial = c->run_serial;
  if (variable) variable->core.settled_version = version_of(c, value->name);
  take_sample(in);
  return true;
}

bool gs_ms_check(gs_ms_checker *c, const gs_ms_sites *sites) {
  inspection in = {.checker = c};
  bool more = true;
  GS_EACH (site, *sites) {
    if (site->probe->breakpoint)
      check_breakpoint(c, site);
    else if (!(more = check_site(&in, site)))
      break;
  }
  put_down(&in);
  return more;
}
