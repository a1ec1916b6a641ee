// Choosing the list on some samples, and checking it on the others.
#include <math.h>

#include "analysis/precision/state.h"

enum { CHECKS = 4 };  // that a list may fail, and grow from, before it is given up

// ---- Sweeps

typedef enum which { CHOSEN_FROM, HELD_OUT, OF_THE_PROGRAM, ALL } which;

static bool is_among(const gs_study_sample *sample, which wanted) {
  return wanted == ALL ||
         (wanted == OF_THE_PROGRAM ? !sample->is_rotated : sample->is_held_out == (wanted == HELD_OUT));
}

static int64_t count_samples(const gs_root_study *s, which wanted) {
  int64_t count = 0;
  GS_EACH (sample, s->samples) count += is_among(*sample, wanted);
  return count;
}

// Measures the samples that have not been since the list last changed. There is at least one. Of those that
// are worst, it gives the earliest.
static gs_status sweep_with(gs_root_study *s, const gs_graph *graph, which wanted,
                            gs_study_sample **out_worst) {
  *out_worst = NULL;
  s->done = 0;
  s->total = count_samples(s, wanted);
  GS_EACH (each, s->samples) {
    gs_study_sample *sample = *each;
    if (!is_among(sample, wanted)) continue;
    s->done++;
    if (sample->version != s->version)
      GS_TRY(gs_try_graph(s, graph, sample, &sample->error, &sample->similarity));
    sample->version = s->version;
    if (!*out_worst || sample->error >= (*out_worst)->error) *out_worst = sample;
  }
  return *out_worst ? GS_OK : gs_fail(s->err, GS_INTERNAL, "there is no sample to try");
}

static gs_status sweep(gs_root_study *s, which wanted, gs_study_sample **out_worst) {
  gs_graph *graph;
  GS_TRY(gs_convert_unkept(s, &graph));
  s->activity = wanted == HELD_OUT ? "checking on held-out inputs" : "trying runs";
  gs_status status = sweep_with(s, graph, wanted, out_worst);
  gs_graph_destroy(graph);
  return status;
}

// ---- The list

static gs_status choose_list(gs_root_study *s) {
  GS_TRY(gs_keep_risky_nodes(s));
  for (uint64_t version = 0; version != s->version;) {
    gs_study_sample *worst;
    version = s->version;
    GS_TRY(sweep(s, CHOSEN_FROM, &worst));
    if (worst->error > gs_aim_of(s)) GS_TRY(gs_search(s, worst));
  }
  return GS_OK;
}

// With no other inputs at hand, nothing is held out.
static gs_status check_list(gs_root_study *s) {
  gs_pb_root_precision *result = s->result;
  if (!count_samples(s, HELD_OUT)) GS_TRY(gs_add_rotated_samples(s));
  result->held_out_error = 0;
  if (!(result->held_out = count_samples(s, HELD_OUT))) return GS_OK;
  gs_study_sample *worst;
  GS_TRY(sweep(s, HELD_OUT, &worst));
  result->held_out_error = worst->error;
  result->held_out_are_rotated = worst->is_rotated;
  return GS_OK;
}

static gs_status choose_and_check(gs_root_study *s) {
  gs_pb_root_precision *result = s->result;
  for (int check = 1;; check++) {
    GS_TRY(choose_list(s));
    GS_TRY(check_list(s));
    if (result->held_out_error <= s->options->tolerance || check == CHECKS) break;
    GS_EACH (sample, s->samples) (*sample)->is_held_out = false;
    gs_adopt_held_out_ranges(s);
  }
  if (!result->held_out && s->graph->blocks.items[0].inputs.count)
    gs_unchecked_addf(
        s->unchecked,
        "the list was chosen from every input that there is; give more steps, with inputs that differ",
        "other inputs of root '%s'", s->graph->name);
  // The margin is to hold of every run. Scales stay as they were checked.
  if (s->options->dtype == GS_INT8 || result->held_out_are_rotated) return GS_OK;
  gs_adopt_held_out_ranges(s);
  return gs_keep_risky_nodes(s);
}

// ---- The verdict

static void note_outcome(gs_root_study *s, const gs_study_sample *worst) {
  gs_similarity similarity = GS_IDENTICAL;
  GS_EACH (sample, s->samples) similarity = gs_less_similar(similarity, (*sample)->similarity);
  s->result->error_with_kept = worst->error;
  if (isinf(worst->error)) s->result->failure = gs_arena_string(s->arena, s->failure.message);
  s->result->similarity = gs_similarity_encode(similarity, s->arena);
}

gs_status gs_find_list(gs_root_study *s) {
  gs_study_sample *worst;
  GS_TRY(sweep(s, OF_THE_PROGRAM, &worst));
  s->result->error = worst->error;
  s->result->worst_step = worst->step;
  GS_TRY(choose_and_check(s));
  GS_TRY(sweep(s, ALL, &worst));
  note_outcome(s, worst);
  return GS_OK;
}

gs_status gs_check_graph(gs_root_study *s, const gs_graph *graph) {
  gs_study_sample *worst;
  s->version++;
  s->activity = "running the file";
  GS_TRY(sweep_with(s, graph, ALL, &worst));
  note_outcome(s, worst);
  return GS_OK;
}
