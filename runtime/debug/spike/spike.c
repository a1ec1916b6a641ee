// A spike's cause is the first of these that the evidence bears out:
//
//   a row of an input, or a whole input, is huge             the batch
//   the latest updates were far larger than usual            the update
//   a few rows have the loss, and the others are as usual    the batch
//   a row of an input is large                               the batch
//
// A model that an update has upset may also fail on a few rows first, which is why those come later.
// With none of them the cause is unsure, and says what was ruled out.
#include "debug/spike/spike.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "debug/match.h"
#include "debug/state.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

#define SAY(...) gs_arena_format(&e->cause->arena, __VA_ARGS__)

// Factors, to what is usual.
#define LARGE_INPUT 5.0
#define HUGE_INPUT 30.0
#define LARGE_UPDATE 2.5
#define LONG_CLIMB 10.0
enum { SHORTEST_CLIMB = 3 };

static const char look_at_the_data[] =
    "Look at that sample, and at how it was loaded and normalised. Clipping the gradients limits the harm.";

// ---- Measuring

static double number_of(gs_tensor *tensor, gs_pool *pool) {
  gs_summary summary = gs_tensor_summary(tensor, pool);
  return gs_summary_nonfinite(&summary) ? NAN : summary.count == 1 ? summary.mean : gs_summary_rms(&summary);
}

// Summary-only, if the target has such.
static gs_tensor *glance_at(gs_debugger *d, const gs_graph *graph, gs_id input) {
  int64_t step = d->position.step;
  gs_observation seen = {.root = graph, .value = &graph->values.items[input]};
  if (d->abilities.recall)
    seen.tensor = d->abilities.recall(d->abilities.context, graph, input, &step);
  else if (!d->abilities.read ||
           d->abilities.read(d->abilities.context, &seen, GS_NOW, &(gs_error){0}) != GS_OK)
    return NULL;
  gs_tensor_release(seen.previous);
  gs_debugger_fetch(d, &seen.tensor, 1);
  if (step == d->position.step) return seen.tensor;
  gs_tensor_release(seen.tensor);
  return NULL;
}

// Notes the size of the root's inputs, once in a run.
static void note_inputs(gs_debugger *d, gs_root_state *root) {
  struct gs_input_sizes *known = &root->input_sizes;
  gs_ids inputs = root->graph->blocks.items[0].inputs;
  if (known->run_serial == root->run_serial) return;
  known->run_serial = root->run_serial;
  known->rows = 0;
  for (size_t i = 0; i < GS_MIN(inputs.count, GS_COUNT(known->items)); i++) {
    gs_tensor *tensor = glance_at(d, root->graph, inputs.items[i]);
    struct gs_input_size *size = &known->items[i];
    if (!tensor) continue;
    if (!known->rows && tensor->shape.rank) known->rows = (double)tensor->shape.dims[0];
    size->usual = fmax(0.99 * size->usual, size->latest);
    size->latest = number_of(tensor, d->abilities.pool);
    gs_tensor_release(tensor);
  }
}

gs_spike gs_spike_measure(gs_debugger *d, gs_spike_history *history, const gs_subject *subject) {
  note_inputs(d, d->root);
  bool is_mean = subject->tensor->count == 1;
  return gs_spike_score(history, subject->step, number_of(subject->tensor, subject->pool),
                        is_mean ? d->root->input_sizes.rows : 0);
}

void gs_debugger_forget_spikes(gs_debugger *d) {
  GS_EACH (probe, d->probes.in_order) {
    gs_map_cursor cursor = {0};
    for (gs_track *track; (track = gs_map_next(&(*probe)->tracks, &cursor));)
      if (track->spikes) *track->spikes = (gs_spike_history){0};
  }
}

// ---- Evidence

typedef struct explanation {
  gs_debugger *debugger;
  const gs_hit *hit;
  gs_spike spike;
  const gs_batch *batch;
  gs_cause *cause;
  const char *rise;  // a sentence
  bool has_sample_losses;
} explanation;

static bool add_link(explanation *e, gs_link_role role, gs_fact fact, gs_position position,
                     const char *text) {
  gs_derivation made = {.position = position};
  if (gs_cause_add_link(e->cause, role, &fact, &made, &(gs_error){0}) != GS_OK) return false;
  e->cause->origin = e->cause->path.count - 1;
  e->cause->path.items[e->cause->origin].text = text;
  return true;
}

static gs_fact fact_of(const gs_observation *seen, size_t offset) {
  gs_summary summary = gs_tensor_summary(seen->tensor, NULL);
  gs_fact fact = gs_fact_of_summary(seen->value, seen->tensor->dtype, &seen->tensor->shape, &summary);
  fact.offset = offset;
  if (offset != GS_WHOLE_TENSOR)
    fact.number = gs_element_get(seen->tensor->dtype, seen->tensor->data, offset);
  return fact;
}

static bool blame_input(explanation *e, const gs_observation *input, size_t offset, const char *evidence) {
  e->cause->reason = SAY("It was the batch. %s %s", e->rise, evidence);
  e->cause->remedy = look_at_the_data;
  return add_link(e, GS_LINK_ORIGIN, fact_of(input, offset),
                  (gs_position){input->step, input->run, .root = input->root}, "stands out");
}

// How many times as large as the median row its largest is; 0 if that means nothing, as of class numbers.
static double outlier_factor(const gs_observation *input, gs_outlier *out) {
  const gs_tensor *tensor = input->tensor;
  return gs_dtype_is_float(tensor->dtype) && gs_find_outlier(tensor, (size_t)tensor->shape.dims[0], out) &&
                 out->median > 0
             ? out->size / out->median
             : 0;
}

// `row` may be SIZE_MAX for any.
static bool blame_large_row(explanation *e, double least_factor, size_t row) {
  const gs_observation *worst = NULL;
  gs_outlier found = {0}, outlier;
  GS_EACH (input, *e->batch) {
    double factor = outlier_factor(input, &outlier);
    if (factor < least_factor || (row != SIZE_MAX && outlier.row != row)) continue;
    if (worst && input->root != worst->root) break;  // a root's input may be another's output
    worst = input, found = outlier, least_factor = factor;
  }
  return worst && blame_input(e, worst, found.offset,
                              SAY("Row %zu of %s is %.0f times as large as its median row.%s", found.row,
                                  worst->value->name, least_factor,
                                  found.few > 1 ? SAY(" %zu rows stand out in all.", found.few) : ""));
}

static bool blame_large_input(explanation *e) {
  const gs_root_state *root = e->debugger->root;
  gs_ids inputs = root->graph->blocks.items[0].inputs;
  for (size_t i = 0; i < GS_MIN(inputs.count, GS_COUNT(root->input_sizes.items)); i++) {
    struct gs_input_size size = root->input_sizes.items[i];
    GS_EACH (input, *e->batch)
      if (input->value == &root->graph->values.items[inputs.items[i]] && size.usual > 0 &&
          size.latest >= LARGE_INPUT * size.usual)
        return blame_input(
            e, input, GS_WHOLE_TENSOR,
            SAY("All of %s is large: its root mean square is %.3g, and was %.3g or less before.",
                input->value->name, size.latest, size.usual));
  }
  return false;
}

// Back from the loss through scalars, to what a mean or a sum took.
static gs_tensor *read_sample_losses(explanation *e) {
  const gs_abilities *can = &e->debugger->abilities;
  const gs_graph *graph = e->hit->position.root;
  gs_observation seen = {.root = graph, .value = e->hit->value};
  if (!gs_value_is_loss(e->hit->position.node, seen.value)) return NULL;
  if (can->sample_losses) return can->sample_losses(can->context, graph);
  while (can->read && seen.value->producer != GS_NONE && !graph->grows) {
    const gs_node *node = &graph->nodes.items[seen.value->producer];
    if (!node->inputs.count || node->inputs.items[0] == GS_NONE) break;
    seen = (gs_observation){.root = graph, .value = &graph->values.items[node->inputs.items[0]]};
    if (can->read(can->context, &seen, GS_NOW, &(gs_error){0}) != GS_OK) break;
    gs_tensor_release(seen.previous);
    gs_debugger_fetch(e->debugger, &seen.tensor, 1);
    bool is_scalar = seen.tensor->count == 1;
    if (!is_scalar && (!strcmp(node->op, "ReduceMean") || !strcmp(node->op, "ReduceSum"))) return seen.tensor;
    gs_tensor_release(seen.tensor);
    if (!is_scalar) break;
  }
  return NULL;
}

// By its name, or else the last that has the rows.
static const gs_observation *find_labels(const gs_batch *batch, int64_t rows) {
  const gs_observation *labels = NULL;
  GS_EACH (input, *batch) {
    if (input->tensor->shape.dims[0] != rows || input->root != batch->items->root) continue;
    if (strcasestr(input->value->name, "label") || strcasestr(input->value->name, "target")) return input;
    labels = input;
  }
  return labels;
}

static bool blame_lossy_row(explanation *e) {
  gs_tensor *losses = e->batch->count ? read_sample_losses(e) : NULL;
  int64_t rows = losses ? e->batch->items->tensor->shape.dims[0] : 0;
  gs_outlier found;
  e->has_sample_losses = losses && gs_find_outlier(losses, (size_t)rows, &found);
  gs_tensor_release(losses);
  if (!e->has_sample_losses || !(found.share > 0.5) ||
      e->spike.number * (1 - found.share) > 1.5 * e->spike.high)
    return false;
  if (blame_large_row(e, LARGE_INPUT, found.row)) return true;
  const gs_observation *labels = find_labels(e->batch, rows);
  return blame_input(
      e, labels, found.row * (labels->tensor->count / (size_t)rows),
      SAY("Row %zu%s %.0f%% of it, and the other rows are as usual. No input is unusually large in "
          "that row, so see whether %s is right there.",
          found.row, found.few > 1 ? SAY(" and %zu more make", found.few - 1) : " makes", 100 * found.share,
          labels->value->name));
}

// Among many series, one or two may rise a little by chance.
static gs_climbers climbers_of(const explanation *e, gs_health_kind kind, const char *name) {
  gs_climb_query query = {kind, name, 0, e->hit->position.step - 1, LARGE_UPDATE};
  gs_climbers found = gs_health_climbers(e->debugger->health, query);
  query.least_factor = LONG_CLIMB;
  gs_climbers steep = gs_health_climbers(e->debugger->health, query);
  if (steep.count) steep.count = found.count;
  return steep.count || (4 * found.count < found.total && kind != GS_HEALTH_LEARNING_RATE) ? steep : found;
}

static const char *say_climb(explanation *e, const char *what, gs_climb climb) {
  return SAY("%s went from about %.3g to %.3g", what, climb.usual, climb.peak);
}

static void link_parameter(explanation *e, const char *name, int64_t step) {
  gs_debugger *d = e->debugger;
  gs_observation seen;
  if (gs_debugger_read(d, "", name, &seen, &(gs_error){0}) != GS_OK) return;
  gs_debugger_fetch(d, &seen.tensor, 1);
  int64_t run = GS_MAX(gs_root_of(d, seen.root)->run - (d->position.step - step), 0);
  add_link(e, GS_LINK_ORIGIN, fact_of(&seen, GS_WHOLE_TENSOR), (gs_position){step, run, .root = seen.root},
           "took an unusually large update");
  gs_tensor_release(seen.tensor);
  gs_tensor_release(seen.previous);
}

static bool blame_update(explanation *e) {
  gs_climbers updates = climbers_of(e, GS_HEALTH_UPDATE_RATIO, NULL),
              rates = climbers_of(e, GS_HEALTH_LEARNING_RATE, NULL),
              gradients = climbers_of(e, GS_HEALTH_GRADIENT_NORM, updates.name);
  gs_climbers first = updates.count ? updates : rates.count ? rates : gradients;
  if (!first.count) return false;
  const char *when = first.climb.peak_step - first.climb.since >= SHORTEST_CLIMB
                         ? "have grown since about step"
                         : "jumped at step";
  const char *size = "", *what;
  if (updates.count)
    size =
        SAY(" %s%s.",
            say_climb(e, SAY("The update of %s, as a share of its weights,", updates.name), updates.climb),
            updates.count > 1 ? SAY(", and those of %zu more parameters rose too", updates.count - 1) : "");
  if (rates.count) {
    what = say_climb(e, "The learning rate", rates.climb);
    e->cause->remedy = "Lower the learning rate, or look at its schedule at that step.";
  } else if (gradients.count) {
    what = say_climb(e, SAY("The learning rate was as usual, but the gradient norm of %s", gradients.name),
                     gradients.climb);
    e->cause->remedy = "Clip the gradients, and look at the batch of that step.";
  } else {
    what = "Its learning rate and its gradient were as usual, so that came from the optimizer's state";
    e->cause->remedy =
        "See whether the state was reset or loaded then. With Adam, try a lower beta2 or a larger eps.";
  }
  e->cause->reason = SAY("It was the update. %s Updates %s %" PRId64 ".%s %s.", e->rise, when,
                         first.climb.since, size, what);
  const char *parameter = updates.count ? updates.name : gradients.name;
  if (parameter) link_parameter(e, parameter, first.climb.since);
  return true;
}

static void give_up(explanation *e) {
  e->cause->unsure = true;
  e->cause->reason =
      SAY("%s %s, and no recent update stands out. It may be a batch of another kind, such as one whose "
          "labels are "
          "out of order, or weights that something else has changed.",
          e->rise,
          !e->batch->count       ? "The batch could not be read"
          : e->has_sample_losses ? "Many rows have a share in that, no input is unusually large"
                                 : "Each row's own loss could not be had. No input is unusually large");
}

gs_cause *gs_spike_explain(gs_debugger *d, const gs_hit *hit, gs_spike spike, const gs_batch *batch) {
  explanation *e = &(explanation){d, hit, spike, batch, .cause = gs_cause_create(NULL)};
  if (!e->cause) return NULL;
  e->cause->has_summaries = true;
  e->rise = SAY("%s%s is %.4g, and had been between %.4g and %.4g.",
                hit->tensor->count == 1 ? "" : "The root mean square of ",
                strcmp(hit->value->name, "loss") ? hit->value->name : "The loss", spike.number, spike.low,
                spike.high);
  gs_fact fact = gs_fact_of_summary(hit->value, hit->tensor->dtype, &hit->tensor->shape, &hit->summary);
  bool is_linked = add_link(e, GS_LINK_CARRIED, fact, hit->position, SAY("is %.4g", spike.number));
  if (is_linked && !blame_large_row(e, HUGE_INPUT, SIZE_MAX) && !blame_large_input(e) && !blame_update(e) &&
      !blame_lossy_row(e) && !blame_large_row(e, 2 * LARGE_INPUT, SIZE_MAX))
    give_up(e);
  if (is_linked && !e->cause->arena.failed) {
    e->cause->path.items[e->cause->origin].role = GS_LINK_ORIGIN;
    return e->cause;
  }
  gs_cause_destroy(e->cause);
  return NULL;
}

// ---- The climb before a fault

void gs_cause_add_climb(gs_cause *cause, gs_health *health) {
  // Weights tell the layer best: once one layer grows, the outputs after it and all gradients follow.
  static const struct {
    gs_health_kind kind;
    const char *words;
  } kinds[] = {{GS_HEALTH_WEIGHT_NORM, "norm"},
               {GS_HEALTH_OUTPUT_RMS, "output"},
               {GS_HEALTH_GRADIENT_NORM, "gradient norm"}};
  if (!cause->path.count || cause->intended || isfinite(cause->path.items[cause->origin].fact.number)) return;
  int64_t step = cause->path.items[cause->origin].position.step;
  for (size_t i = 0; i < GS_COUNT(kinds); i++)
    for (unsigned level = GS_TRAIL_LEVELS; level--;) {
      gs_climbers found =
          gs_health_climbers(health, (gs_climb_query){kinds[i].kind, NULL, level, step - 1, LONG_CLIMB});
      if (!found.count || found.climb.peak_step - found.climb.since < SHORTEST_CLIMB) continue;
      const char *background =
          gs_arena_format(&cause->arena,
                          "%s%sA climb led up to this. It began at about step %" PRId64
                          " in %s, whose %s went from %.3g to %.3g by step %" PRId64 ".",
                          cause->background, *cause->background ? " " : "", found.climb.since, found.name,
                          kinds[i].words, found.climb.usual, found.climb.peak, found.climb.peak_step);
      cause->background = background ? background : cause->background;
      return;
    }
}
