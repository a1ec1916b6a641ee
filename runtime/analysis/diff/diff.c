// Goes through a target's runs, and compares each with the reference's.
#include "analysis/diff/diff.h"

#include <math.h>
#include <string.h>

#include "analysis/diff/state.h"
#include "debug/travel.h"
#include "rpc/event_message.h"
#include "rpc/payload.h"

// Replays after the first divergence is known only add to how much was paired.
enum { REPLAYS_FOR_COVERAGE = 3 };

// In a narrow type the first divergence may be harmless. So without --all, the effects of this many others
// are measured too: those with the largest errors of their own. One of them is shown too if its effect is
// this many times as large.
enum { RIVALS = 12, DECISIVE_RATIO = 3 };
static const double NARROW_TOLERANCE = 0.01;

typedef struct root_state {
  const gs_graph *ours, *theirs;
  gs_pb_diff_coverage coverage;
  gs_id *parameter_partners;
  bool *reported;  // by node
  gs_similarity output_similarity;
} root_state;

typedef struct session {
  gs_debugger *debugger;
  const gs_diff_options *options;
  gs_reference_runner runner;
  root_state *roots;
  size_t root_count;
  gs_key_use *key_uses;  // by the array of an .npz
  bool has_compared, has_unknown_draws;
  GS_VECTOR(gs_pb_divergence *) divergences;
  gs_unchecked_list *unchecked;
  gs_arena arena;
  gs_error *err;
} session;

static size_t paired(const gs_pb_diff_coverage *coverage) {
  return coverage->paired_by_name + coverage->paired_by_structure + coverage->paired_by_value;
}

static bool is_done(const session *s) { return !s->options->all && s->divergences.count; }

static gs_status judge(gs_comparison *c) {
  gs_mark_constants(c->ours, c->constants);
  gs_pair_by_name(c);
  if (c->is_npz) GS_TRY(gs_mark_draws(c));
  bool has_more = true;
  for (size_t spare = REPLAYS_FOR_COVERAGE; has_more;) {
    GS_TRY(gs_judge_nodes(c));
    if (!c->options->all && c->findings.count && !spare--) break;
    GS_TRY(gs_pair_by_structure(c, &has_more));
  }
  return gs_judge_whole(c);
}

// Findings about control flow were made last, and belong after those inside their nodes.
static int by_time(const void *left, const void *right) {
  const gs_position *a = &((const gs_finding *)left)->position, *b = &((const gs_finding *)right)->position;
  const gs_node *outer_a = a->depth ? a->frames->node : a->node,
                *outer_b = b->depth ? b->frames->node : b->node;
  if (outer_a != outer_b) return outer_a->id < outer_b->id ? -1 : 1;
  if (!a->depth != !b->depth) return a->depth ? -1 : 1;
  return (a->event > b->event) - (a->event < b->event);
}

// An updated parameter whose first value differs is known by the output that is assigned to it.
static void keep_parameter_partners(const gs_comparison *c) {
  for (gs_id id = 0; id < c->ours->values.count; id++) {
    const gs_value *value = &c->ours->values.items[id];
    if (!value->updated || c->parameter_partners[id] != GS_NONE) continue;
    c->parameter_partners[id] = c->pairs[id].partner;
    GS_EACH (theirs, c->theirs->updated)
      if (value->update != GS_NONE &&
          c->theirs->values.items[*theirs].update == c->pairs[value->update].partner)
        c->parameter_partners[id] = *theirs;
  }
}

static void note_key_uses(session *s, const gs_comparison *c) {
  for (gs_id key = 0; key < c->theirs->values.count; key++)
    if (c->first_matches[key] != GS_NONE) s->key_uses[key] = GS_KEY_COMPARED;
  for (gs_id id = 0; id < c->ours->values.count; id++)
    if (c->pairs[id].draws == GS_DRAWS_UNKNOWN && c->pairs[id].by)
      s->key_uses[c->pairs[id].partner] = GS_KEY_COMPARED;
  GS_EACH (finding, c->findings) s->key_uses[finding->partner] = GS_KEY_COMPARED;
}

static double effect_of(const gs_pb_divergence *d) { return d->effect ? d->effect->rms_error : 0; }

// It goes after all that have at least as great an effect.
static gs_status add_divergence(session *s, const gs_finding *finding) {
  gs_pb_divergence *d = gs_arena_copy(&s->arena, &finding->divergence, 1, sizeof *d);
  if (!d || !(d->position = gs_position_copy(&finding->position, GS_MAX_SOURCE_LINES, &s->arena)) ||
      !gs_vector_push(&s->divergences, d))
    return gs_out_of_memory(s->err);
  gs_pb_divergence **place = &s->divergences.items[s->divergences.count - 1];
  for (; place > s->divergences.items && effect_of(place[-1]) < effect_of(d); place--) *place = place[-1];
  *place = d;
  return GS_OK;
}

static gs_status weigh(gs_comparison *c, gs_finding *finding, size_t count) {
  GS_TRY(gs_debugger_progress(c->debugger, "measuring effects", finding - c->findings.items, (int64_t)count,
                              c->err));
  GS_TRY(gs_complete_finding(c, finding));
  return gs_measure_effect(c, finding);
}

static gs_status add_all_findings(session *s, bool *reported, gs_comparison *c) {
  GS_EACH (finding, c->findings) {
    if (reported[finding->position.node->id]) continue;
    reported[finding->position.node->id] = true;
    GS_TRY(weigh(c, finding, c->findings.count));
    GS_TRY(add_divergence(s, finding));
  }
  return GS_OK;
}

static int by_own_error(const void *left, const void *right) {
  double a = ((const gs_finding *)left)->divergence.similarity->rms_error,
         b = ((const gs_finding *)right)->divergence.similarity->rms_error;
  return a != b ? (a < b) - (a > b) : by_time(left, right);
}

static gs_status add_first_and_worst(session *s, gs_comparison *c) {
  gs_finding *first = c->findings.items, *worst = first;
  size_t count = first->divergence.tolerance >= NARROW_TOLERANCE ? GS_MIN(c->findings.count, 1 + RIVALS) : 1;
  qsort(first + 1, c->findings.count - 1, sizeof *first, by_own_error);
  for (gs_finding *finding = first; finding < first + count; finding++) {
    GS_TRY(weigh(c, finding, count));
    if (effect_of(&finding->divergence) > effect_of(&worst->divergence)) worst = finding;
  }
  GS_TRY(add_divergence(s, first));
  return effect_of(&worst->divergence) > DECISIVE_RATIO * effect_of(&first->divergence)
             ? add_divergence(s, worst)
             : GS_OK;
}

static gs_status add_to_report(session *s, size_t index, gs_comparison *c) {
  if (c->findings.count) {
    qsort(c->findings.items, c->findings.count, sizeof *c->findings.items, by_time);
    GS_TRY(s->options->all ? add_all_findings(s, s->roots[index].reported, c) : add_first_and_worst(s, c));
  }
  // After any other divergence, it is no news that the outputs differ.
  if (c->drift.output != GS_NONE && !s->divergences.count) {
    gs_finding drift;
    GS_TRY(gs_explain_drift(c, &drift));
    GS_TRY(add_divergence(s, &drift));
  }
  gs_pb_diff_coverage *best = &s->roots[index].coverage,
                      coverage = GS_PB(diff_coverage, .root = best->root, .other_root = best->other_root,
                                       .runs = best->runs, .outputs = best->outputs);
  GS_TRY(gs_count_coverage(c, &coverage));
  if (!is_done(s)) gs_diff_report_unchecked(c);
  double output_error = fmax(best->output_error, c->output_error);
  size_t compared_outputs = GS_MAX(best->compared_outputs, coverage.compared_outputs);
  if (!best->runs || paired(&coverage) > paired(best)) *best = coverage;
  best->runs++;
  best->output_error = output_error;
  best->compared_outputs = compared_outputs;
  s->roots[index].output_similarity = c->output_similarity;
  best->output_similarity = compared_outputs ? gs_similarity_encode(c->output_similarity, &s->arena) : NULL;
  if (c->is_npz) note_key_uses(s, c);
  keep_parameter_partners(c);
  return s->arena.failed ? gs_out_of_memory(s->err) : GS_OK;
}

static gs_status compare(session *s, size_t index, const gs_recorded_run *run,
                         const gs_reference_run *reference_run) {
  gs_comparison c = {.debugger = s->debugger,
                     .options = s->options,
                     .run = run,
                     .ours = run->root,
                     .theirs = reference_run->graph,
                     .reference = reference_run,
                     .is_npz = !s->runner.reference->program,
                     .follows_a_run = s->has_compared,
                     .parameter_partners = s->roots[index].parameter_partners,
                     .output_similarity = s->roots[index].output_similarity,
                     .drift.output = GS_NONE,
                     .report_arena = &s->arena,
                     .unchecked = s->unchecked,
                     .err = s->err};
  size_t values = c.ours->values.count, nodes = c.ours->nodes.count;
  c.pairs = GS_ARENA_NEW(&c.arena, gs_pair, values);
  c.constants = GS_ARENA_NEW(&c.arena, bool, values);
  c.roundings = GS_ARENA_NEW(&c.arena, gs_rounding_estimate, values);
  c.branches_or_trips = GS_ARENA_NEW(&c.arena, int64_t, nodes);
  c.finding_places = GS_ARENA_NEW(&c.arena, size_t, nodes);
  c.first_matches = GS_ARENA_NEW(&c.arena, gs_id, c.theirs->values.count);
  c.their_marks = GS_ARENA_NEW(&c.arena, uint64_t, c.theirs->values.count);
  gs_status status = c.arena.failed ? gs_out_of_memory(s->err) : judge(&c);
  if (status == GS_OK) status = add_to_report(s, index, &c);
  for (size_t i = 0; c.pairs && i < values; i++) gs_tensor_release(c.pairs[i].weight);
  gs_vector_free(&c.unmatched);
  gs_clear_findings(&c);
  gs_vector_free(&c.findings);
  gs_arena_free(&c.arena);
  s->has_compared = true;
  s->has_unknown_draws |= c.has_unknown_draws;
  return status;
}

// With `exactly`, a root that was not due in the step is passed over.
static gs_status compare_run(session *s, size_t index, int64_t step, bool exactly) {
  gs_recorded_run *run;
  gs_status status = gs_debugger_record(s->debugger, s->roots[index].ours, step, NULL, &run, s->err);
  if (status != GS_OK) return status == GS_NOT_FOUND ? GS_OK : status;
  gs_reference_run reference_run = {0};
  if (run->step == step || !exactly) {
    status = gs_reference_runner_run(&s->runner, s->roots[index].theirs, run, &reference_run, s->err);
    if (status == GS_OK) status = compare(s, index, run, &reference_run);
  }
  if (!exactly && run->run > 0)
    gs_unchecked_addf(s->unchecked, "an .npz is compared with the last run alone",
                      "the earlier runs of root '%s'", run->root->name);
  gs_reference_run_free(&reference_run);
  gs_recorded_run_destroy(run);
  return status;
}

static gs_status add_roots(session *s) {
  size_t count;
  const gs_graph *const *roots = gs_debugger_roots(s->debugger, &count);
  s->roots = GS_ARENA_NEW(&s->arena, root_state, s->root_count = count);
  s->unchecked = GS_ARENA_NEW(&s->arena, gs_unchecked_list, 1);
  if (s->arena.failed) return gs_out_of_memory(s->err);
  for (size_t i = 0; i < count; i++) {
    root_state *root = &s->roots[i];
    const gs_program *program = s->runner.reference->program;
    const gs_graph *theirs = gs_reference_root(s->runner.reference, roots[i], count == 1);
    const char *other_root = !theirs                                              ? NULL
                             : program && count == 1 && program->roots.count == 1 ? program->name
                                                                                  : theirs->name;
    *root =
        (root_state){roots[i],
                     theirs,
                     GS_PB(diff_coverage, .root = (char *)roots[i]->name, .other_root = (char *)other_root,
                           .outputs = roots[i]->blocks.items[0].outputs.count),
                     GS_ARENA_NEW(&s->arena, gs_id, roots[i]->values.count),
                     GS_ARENA_NEW(&s->arena, bool, roots[i]->nodes.count),
                     GS_IDENTICAL};
    if (s->arena.failed) return gs_out_of_memory(s->err);
    memset(root->parameter_partners, 0xff, roots[i]->values.count * sizeof *root->parameter_partners);
    if (program && root->theirs)
      GS_TRY(gs_reference_take_inputs(s->runner.reference, root->theirs, roots[i], s->err));
  }
  return GS_OK;
}

static void report_roots_left_out(session *s) {
  for (const root_state *root = s->roots; root < s->roots + s->root_count; root++)
    if (!root->coverage.runs)
      gs_unchecked_addf(s->unchecked,
                        root->theirs ? "it has not run" : "the reference has no root of this name",
                        "root '%s'", root->ours->name);
  if (!s->runner.reference->program) return;
  GS_EACH (theirs, s->runner.reference->program->roots) {
    bool is_paired = false;
    for (size_t i = 0; i < s->root_count; i++) is_paired |= s->roots[i].theirs == theirs->graph;
    if (!is_paired)
      gs_unchecked_addf(s->unchecked, "the program has no root of this name", "the reference's root '%s'",
                        theirs->graph->name);
  }
}

static void report_new_opsets(session *s, const gs_graph *theirs) {
  gs_error what, reason;
  GS_EACH (node, theirs->nodes) {
    if (!gs_is_too_new(NULL, node, &what, &reason)) continue;
    gs_unchecked_addf(s->unchecked, reason.message, "the reference: %s", what.message);
  }
}

static gs_status conclude(session *s) {
  const gs_reference *reference = s->runner.reference;
  if (!is_done(s)) report_roots_left_out(s);
  gs_error unused = {""};
  gs_status status = reference->npz ? gs_account_for_keys(s->debugger, reference->npz, s->key_uses,
                                                          !is_done(s), s->unchecked, &unused)
                                    : GS_OK;
  // A value that comes after a divergence may no longer equal its array.
  if (status != GS_OK && s->divergences.count) {
    gs_unchecked_addf(s->unchecked, unused.message, "unused arrays of %s", reference->path);
    status = GS_OK;
  }
  bool has_paired = s->divergences.count || s->has_unknown_draws;
  for (const root_state *root = s->roots; root < s->roots + s->root_count; root++)
    has_paired |= paired(&root->coverage) || root->coverage.compared_outputs;
  if (has_paired) return status == GS_OK ? GS_OK : gs_fail(s->err, status, "%s", unused.message);
  return gs_fail(s->err, GS_FAILED_PRECONDITION,
                 "nothing in %s could be paired with what has run, by name, structure or value%s%s",
                 reference->path, status == GS_OK ? "" : ": ", unused.message);
}

static gs_status compare_all(session *s) {
  GS_TRY(add_roots(s));
  const gs_reference *reference = s->runner.reference;
  if (!gs_debugger_position(s->debugger)->root)
    return gs_fail(s->err, GS_FAILED_PRECONDITION, "nothing has run yet");
  if (reference->npz && !(s->key_uses = GS_ARENA_NEW(&s->arena, gs_key_use, reference->npz->values.count)))
    return gs_out_of_memory(s->err);
  if (reference->program)
    GS_EACH (root, reference->program->roots) report_new_opsets(s, root->graph);
  int64_t last = gs_debugger_position(s->debugger)->step;
  for (int64_t step = reference->program ? 0 : last; step <= last && !is_done(s); step++) {
    if (last && reference->program)
      GS_TRY(gs_debugger_progress(s->debugger, "comparing steps", step, last + 1, s->err));
    for (size_t i = 0; i < s->root_count && !is_done(s); i++)
      if (s->roots[i].theirs) GS_TRY(compare_run(s, i, step, reference->program != NULL));
  }
  return conclude(s);
}

static gs_status finish_report(session *s, gs_arena *arena, gs_pb_diff_report **out_report) {
  gs_pb_diff_report report = GS_PB(
      diff_report, .divergences = s->divergences.items, .n_divergences = s->divergences.count,
      .roots = GS_ARENA_NEW(&s->arena, gs_pb_diff_coverage *, s->root_count), .n_roots = s->root_count,
      .unchecked = gs_unchecked_list_encode(s->unchecked, &s->arena), .n_unchecked = s->unchecked->count);
  if (s->arena.failed) return gs_out_of_memory(s->err);
  for (size_t i = 0; i < s->root_count; i++) report.roots[i] = &s->roots[i].coverage;
  return (*out_report = gs_message_clone(&report, arena)) ? GS_OK : gs_out_of_memory(s->err);
}

gs_status gs_diff_run(gs_debugger *debugger, const gs_reference *reference, const gs_diff_options *options,
                      gs_arena *arena, gs_pb_diff_report **out_report, gs_error *err) {
  session s = {debugger, options, {.reference = reference}, .err = err};
  gs_status status = compare_all(&s);
  if (status == GS_OK) status = finish_report(&s, arena, out_report);
  gs_reference_runner_free(&s.runner);
  gs_vector_free(&s.divergences);
  gs_arena_free(&s.arena);
  return status;
}
