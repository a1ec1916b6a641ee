// Which nodes to keep, found by sensitivity. The candidates are parted into groups of neighbours, and each
// group's error is measured with it alone converted. Such errors add up roughly as squares do. While their
// sum is too large, the worst group is halved, or kept if it is one node. So few trials go to what is
// harmless, and when time runs out there is still an answer: groups are then kept whole.
#include <math.h>
#include <string.h>

#include "analysis/precision/state.h"
#include "base/clock.h"

enum { ESTIMATES = 4 };  // that may prove wrong before the search goes by trials alone

void gs_keep(gs_root_study *s, gs_id node, gs_kept_for reason) {
  if (!s->nodes[node].is_candidate || s->nodes[node].kept) return;
  s->nodes[node].kept = reason;
  s->version++;
}

static gs_status convert(gs_root_study *s, gs_graph **out_graph) {
  return s->options->dtype == GS_INT8 ? gs_quantise(s, out_graph) : gs_narrow(s, out_graph);
}

static bool is_open(const gs_root_study *s, gs_id node) {
  return s->nodes[node].is_candidate && !s->nodes[node].kept;
}

static void choose_unkept(gs_root_study *s) {
  for (gs_id id = 0; id < s->graph->nodes.count; id++) s->converts[id] = is_open(s, id);
}

gs_status gs_convert_unkept(gs_root_study *s, gs_graph **out_graph) {
  choose_unkept(s);
  return convert(s, out_graph);
}

static void choose(gs_root_study *s, gs_ids nodes, bool converts) {
  GS_EACH (id, nodes) s->converts[*id] = converts;
}

static void choose_none(gs_root_study *s) {
  memset(s->converts, 0, s->graph->nodes.count * sizeof *s->converts);
}

static gs_status try_choice(gs_root_study *s, gs_study_sample *sample, double *out_error,
                            gs_similarity *out_similarity) {
  int64_t start_ns = gs_monotonic_ns();
  gs_graph *graph;
  s->activity = "searching, trial";
  s->done = ++s->trials;
  s->total = 0;
  GS_TRY(convert(s, &graph));
  gs_status status = gs_try_graph(s, graph, sample, out_error, out_similarity);
  gs_graph_destroy(graph);
  s->search_ns_left -= gs_monotonic_ns() - start_ns;
  return status;
}

static bool has_time(gs_root_study *s) {
  s->result->ran_out_of_time |= s->search_ns_left <= 0;
  return s->search_ns_left > 0;
}

static void halve(gs_ids nodes, gs_ids halves[2]) {
  halves[0] = (gs_ids){nodes.items, nodes.count / 2};
  halves[1] = (gs_ids){nodes.items + nodes.count / 2, nodes.count - nodes.count / 2};
}

static gs_status list_open_nodes(gs_root_study *s, gs_ids *out_nodes) {
  *out_nodes = (gs_ids){GS_ARENA_NEW(s->arena, gs_id, s->graph->nodes.count), 0};
  if (!out_nodes->items) return gs_out_of_memory(s->err);
  for (gs_id id = 0; id < s->graph->nodes.count; id++)
    if (is_open(s, id)) out_nodes->items[out_nodes->count++] = id;
  return GS_OK;
}

// ---- By sensitivity

static double estimate(const gs_root_study *s) {
  double error = 0;
  GS_EACH (group, s->groups) error = hypot(error, group->error);
  return error;
}

// Every group that is beyond the aim by itself has to be dealt with, and the largest has most to give back.
static size_t find_worst_group(const gs_root_study *s) {
  const gs_group *worst = s->groups.items;
  GS_EACH (group, s->groups) {
    bool are_beyond = fmin(group->error, worst->error) > gs_aim_of(s);
    if (are_beyond ? group->nodes.count > worst->nodes.count : group->error > worst->error) worst = group;
  }
  return (size_t)(worst - s->groups.items);
}

static gs_status measure_alone(gs_root_study *s, gs_study_sample *sample, gs_group *group) {
  choose_none(s);
  choose(s, group->nodes, true);
  return try_choice(s, sample, &group->error, &(gs_similarity){0});
}

// If one half is harmless, the other has the group's error, and needs no trial unless it is about to be kept.
static gs_status split(gs_root_study *s, gs_study_sample *sample, gs_group whole) {
  gs_ids halves[2];
  halve(whole.nodes, halves);
  gs_group first = {halves[0], 0}, second = {halves[1], whole.error};
  GS_TRY(measure_alone(s, sample, &first));
  if (second.nodes.count == 1 || first.error > whole.error / 4 || first.error > gs_aim_of(s))
    GS_TRY(measure_alone(s, sample, &second));
  return gs_vector_push(&s->groups, first) && gs_vector_push(&s->groups, second) ? GS_OK
                                                                                 : gs_out_of_memory(s->err);
}

static gs_status bring_estimate_within(gs_root_study *s, gs_study_sample *sample, double limit) {
  while (estimate(s) > limit) {
    size_t index = find_worst_group(s);
    gs_group worst = s->groups.items[index];
    gs_vector_remove(&s->groups, index);
    if (worst.nodes.count > 1 && has_time(s))
      GS_TRY(split(s, sample, worst));
    else
      GS_EACH (id, worst.nodes) gs_keep(s, *id, GS_FOR_ERROR);
  }
  return GS_OK;
}

// ---- By trials alone, for errors that only show together, as when they add up to another choice of class

// Adds to the choice as many of the nodes as it can. They are known not to pass all together.
static gs_status convert_what_passes(gs_root_study *s, gs_study_sample *sample, gs_ids nodes) {
  gs_ids halves[2];
  halve(nodes, halves);
  for (size_t i = 0; i < 2 && nodes.count > 1 && has_time(s); i++) {
    double error;
    choose(s, halves[i], true);
    GS_TRY(try_choice(s, sample, &error, &(gs_similarity){0}));
    if (error <= gs_aim_of(s)) continue;
    choose(s, halves[i], false);
    GS_TRY(convert_what_passes(s, sample, halves[i]));
  }
  return GS_OK;
}

static gs_status keep_what_fails(gs_root_study *s, gs_study_sample *sample) {
  gs_ids nodes;
  GS_TRY(list_open_nodes(s, &nodes));
  choose_none(s);
  GS_TRY(convert_what_passes(s, sample, nodes));
  GS_EACH (id, nodes)
    if (!s->converts[*id]) gs_keep(s, *id, GS_FOR_ERROR);
  s->groups.count = 0;
  return GS_OK;
}

// With no time left, what was measured on an earlier sample is the best guide there is.
gs_status gs_search(gs_root_study *s, gs_study_sample *sample) {
  double limit = gs_aim_of(s);
  if (!s->groups.count || has_time(s)) {
    gs_group all = {.error = sample->error};
    GS_TRY(list_open_nodes(s, &all.nodes));
    s->groups.count = 0;
    if (!gs_vector_push(&s->groups, all)) return gs_out_of_memory(s->err);
  }
  for (int i = 0; i < ESTIMATES && estimate(s) > 0; i++) {
    GS_TRY(bring_estimate_within(s, sample, limit));
    choose_unkept(s);
    if (sample->version != s->version) GS_TRY(try_choice(s, sample, &sample->error, &sample->similarity));
    sample->version = s->version;
    if (sample->error <= gs_aim_of(s)) return GS_OK;
    limit = estimate(s) * fmin(fmax(gs_aim_of(s) / sample->error, 0.5), 0.95);
  }
  return keep_what_fails(s, sample);
}
