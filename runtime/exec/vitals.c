#include "exec/vitals.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "exec/device.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

enum { SAMPLE_EVERY = 16, BLOCK = 512 };
#define STEP_TIME_PERIOD_NS (GS_NS_PER_S / 1000)  // quicker steps are not all timed

// Something to measure of one value.
typedef struct tap {
  gs_health_kind kind;
  const char *name;
  gs_series series;  // GS_NO_SERIES until it is known to have one
  struct tap *next;
} tap;

struct gs_vitals {
  tap **taps;  // by value
  bool is_sampled;
  gs_series *series;  // of the live run so far, with room for every tap
  double *values;
  size_t count, room;
};

// ---- What to measure

static tap *add_tap(gs_plan *plan, gs_id value, gs_health_kind kind, const char *name, bool is_shared) {
  gs_vitals *v = plan->vitals;
  if (!is_shared && plan->engine->plans.count > 1)
    name = gs_arena_format(&plan->arena, "%s:%s", plan->graph->name, name);
  tap *t = name ? GS_ARENA_NEW(&plan->arena, tap, 1) : NULL;
  if (!t) return NULL;
  *t = (tap){kind, name, GS_NO_SERIES, v->taps[value]};
  v->room++;
  return v->taps[value] = t;
}

static gs_id gradient_of(gs_plan *plan, const gs_value *parameter) {
  gs_id id = GS_NONE;
  for (const char *separator = "._"; id == GS_NONE && *separator; separator++) {
    const char *name = gs_arena_format(&plan->arena, "%s%cgrad", parameter->name, *separator);
    id = name ? gs_graph_find_value(plan->graph, name) : GS_NONE;
  }
  return id != GS_NONE && !plan->graph->values.items[id].block ? id : GS_NONE;
}

// Where some parameters have gradients, the others that are updated are an optimizer's state. Gradients get
// their series now, as they are computed from the last layer to the first.
static void tap_parameters(gs_plan *plan) {
  const gs_graph *graph = plan->graph;
  bool has_gradients = false;
  GS_EACH (id, graph->updated) has_gradients |= gradient_of(plan, &graph->values.items[*id]) != GS_NONE;
  GS_EACH (id, graph->updated) {
    const gs_value *parameter = &graph->values.items[*id];
    gs_id gradient = gradient_of(plan, parameter);
    if (has_gradients && gradient == GS_NONE) continue;
    add_tap(plan, *id, GS_HEALTH_WEIGHT_NORM, parameter->name, parameter->shared);
    add_tap(plan, *id, GS_HEALTH_UPDATE_RATIO, parameter->name, parameter->shared);
    tap *t = has_gradients
                 ? add_tap(plan, gradient, GS_HEALTH_GRADIENT_NORM, parameter->name, parameter->shared)
                 : NULL;
    if (t) t->series = gs_health_series(plan->engine->vitals.record, t->kind, t->name);
  }
}

// A scope's output is that of its last node in the forward pass. One outside any scope counts if the root
// gives it.
static void tap_outputs(gs_plan *plan, bool *is_backward) {
  const gs_graph *graph = plan->graph;
  gs_ids nodes = graph->blocks.items[0].nodes, outputs = graph->blocks.items[0].outputs;
  GS_EACH (id, graph->updated) is_backward[graph->values.items[*id].update] = true;
  GS_EACH (id, nodes) {
    const gs_node *node = &graph->nodes.items[*id];
    bool follows = !strncmp(node->scope, "backward", strlen("backward"));
    GS_EACH (input, node->inputs) follows |= *input != GS_NONE && is_backward[*input];
    GS_EACH (output, node->outputs)
      if (*output != GS_NONE)
        is_backward[*output] |= follows || graph->values.items[*output].kind == GS_GRADIENT;
  }
  gs_map seen = {0};
  for (size_t i = nodes.count; i--;) {
    const gs_node *node = &graph->nodes.items[nodes.items[i]];
    gs_id output = node->outputs.count ? node->outputs.items[0] : GS_NONE;
    if (output == GS_NONE || is_backward[output]) continue;
    bool is_last = *node->scope && !gs_map_get(&seen, node->scope) && gs_map_put(&seen, node->scope, plan);
    const char *name = is_last ? node->scope : node->name;
    if (is_last) add_tap(plan, output, GS_HEALTH_OUTPUT_RMS, name, false);
    if (!strcmp(node->op, "Relu")) add_tap(plan, output, GS_HEALTH_DEAD_SHARE, name, false);
    if (!strcmp(node->op, "Tanh") || !strcmp(node->op, "Sigmoid"))
      add_tap(plan, output, GS_HEALTH_SATURATED_SHARE, name, false);
  }
  gs_map_free(&seen);
  GS_EACH (id, outputs) {
    const gs_value *value = &graph->values.items[*id];
    if (value->producer == GS_NONE || is_backward[*id]) continue;
    if (strcasestr(value->name, "loss") && strcmp(value->name, "loss") != 0)
      add_tap(plan, *id, GS_HEALTH_LOSS, value->name, false);
    if (!*graph->nodes.items[value->producer].scope)
      add_tap(plan, *id, GS_HEALTH_OUTPUT_RMS, value->name, false);
  }
}

static void tap_named(gs_plan *plan, const char *name, gs_health_kind kind) {
  gs_id id = gs_graph_find_value(plan->graph, name);
  if (id != GS_NONE && !plan->graph->values.items[id].block) add_tap(plan, id, kind, name, false);
}

// Out of memory, it has no `values`.
static void prepare(gs_plan *plan) {
  gs_vitals *v = plan->vitals = GS_ARENA_NEW(&plan->arena, gs_vitals, 1);
  bool *is_backward = calloc(plan->graph->values.count + 1, sizeof *is_backward);
  if (v && is_backward && (v->taps = GS_ARENA_NEW(&plan->arena, tap *, plan->graph->values.count))) {
    tap_named(plan, "loss", GS_HEALTH_LOSS);
    tap_named(plan, "lr", GS_HEALTH_LEARNING_RATE);
    tap_named(plan, "learning_rate", GS_HEALTH_LEARNING_RATE);
    tap_parameters(plan);
    tap_outputs(plan, is_backward);
    v->series = GS_ARENA_NEW(&plan->arena, gs_series, v->room);
    v->values = plan->arena.failed ? NULL : GS_ARENA_NEW(&plan->arena, double, v->room);
  }
  free(is_backward);
  if (!v || !v->values)
    gs_debugger_report_unchecked(plan->engine->debugger, "out of memory", "the health of '%s'",
                                 plan->graph->name);
}

// ---- Measuring

static double root_mean_square(gs_tensor *tensor, gs_pool *pool) {
  gs_summary summary = gs_tensor_summary(tensor, pool);
  return summary.nan ? NAN : gs_summary_nonfinite(&summary) ? INFINITY : gs_summary_rms(&summary);
}

static size_t read_block(const gs_tensor *tensor, size_t offset, double out[BLOCK]) {
  size_t count = GS_MIN(tensor->count - offset, BLOCK);
  gs_convert(GS_FLOAT64, out, tensor->dtype,
             (const char *)tensor->data + offset * gs_dtype_size(tensor->dtype), count);
  return count;
}

static double root_mean_square_change(const gs_tensor *old, const gs_tensor *fresh) {
  double sum = 0, before[BLOCK], after[BLOCK];
  for (size_t offset = 0, count; offset < old->count; offset += count) {
    count = read_block(old, offset, before);
    read_block(fresh, offset, after);
    for (size_t i = 0; i < count; i++) sum += (after[i] - before[i]) * (after[i] - before[i]);
  }
  return sqrt(sum / (double)old->count);
}

// A unit is a channel of images, and otherwise a place on the last axis. It is dead if it is zero throughout.
static double dead_share(const gs_tensor *tensor) {
  size_t rank = tensor->shape.rank, units = rank ? (size_t)tensor->shape.dims[rank > 3 ? 1 : rank - 1] : 1;
  size_t run = rank > 3 ? tensor->count / (size_t)tensor->shape.dims[0] / units : 1, dead = 0;
  for (size_t unit = 0; unit < units; unit++) {
    bool fires = false;
    for (size_t first = unit * run; !fires && first < tensor->count; first += units * run)
      for (size_t i = 0; !fires && i < run; i++)
        fires = gs_element_get(tensor->dtype, tensor->data, first + i) != 0;
    dead += !fires;
  }
  return (double)dead / (double)units;
}

// Of the elements, where Tanh is beyond 0.99, or Sigmoid as near to its ends.
static double saturated_share(const gs_tensor *tensor, bool is_tanh) {
  double block[BLOCK];
  size_t saturated = 0;
  for (size_t offset = 0, count; offset < tensor->count; offset += count) {
    count = read_block(tensor, offset, block);
    for (size_t i = 0; i < count; i++) saturated += fabs(is_tanh ? block[i] : 2 * block[i] - 1) > 0.99;
  }
  return (double)saturated / (double)tensor->count;
}

// False if the tensor has no such measure.
static bool measure(const gs_run *run, gs_health_kind kind, gs_id id, gs_tensor *tensor, double *out) {
  const gs_graph *graph = run->plan->graph;
  gs_pool *pool = run->plan->engine->pool;
  bool is_of_update = kind == GS_HEALTH_WEIGHT_NORM || kind == GS_HEALTH_UPDATE_RATIO;
  gs_tensor *fresh = is_of_update ? run->values[graph->values.items[id].update] : tensor;
  if (!gs_dtype_in(tensor->dtype, GS_FLOATS) || !tensor->count || fresh->dtype != tensor->dtype ||
      fresh->count != tensor->count)
    return false;
  if (run->plan->engine->dispatcher.has_devices) gs_device_fetch(fresh);
  switch (kind) {
  case GS_HEALTH_GRADIENT_NORM:
  case GS_HEALTH_WEIGHT_NORM: *out = root_mean_square(fresh, pool) * sqrt((double)fresh->count); return true;
  case GS_HEALTH_UPDATE_RATIO: {
    double before = root_mean_square(tensor, pool), change = root_mean_square_change(tensor, fresh);
    *out = change ? change / before : 0;
    return before || !change;
  }
  case GS_HEALTH_OUTPUT_RMS: *out = root_mean_square(tensor, pool); return tensor->count > 1;
  case GS_HEALTH_DEAD_SHARE: *out = dead_share(tensor); return true;
  case GS_HEALTH_SATURATED_SHARE:
    *out = saturated_share(tensor, !strcmp(run->position.node->op, "Tanh"));
    return true;
  default: *out = gs_element_get(tensor->dtype, tensor->data, 0); return tensor->count == 1;
  }
}

static void note(const gs_run *run, gs_id id, gs_tensor *tensor) {
  gs_vitals *v = run->vitals;
  for (tap *t = id != GS_NONE && tensor ? v->taps[id] : NULL; t; t = t->next) {
    if ((t->kind > GS_HEALTH_GRADIENT_NORM && !v->is_sampled) ||
        !measure(run, t->kind, id, tensor, &v->values[v->count]))
      continue;
    if (t->series == GS_NO_SERIES)
      t->series = gs_health_series(run->plan->engine->vitals.record, t->kind, t->name);
    v->series[v->count++] = t->series;
  }
}

void gs_vitals_begin_run(gs_run *run) {
  gs_plan *plan = run->plan;
  if (!plan->engine->vitals.record || plan->latest.ordinal < plan->engine->vitals.next_ordinal) return;
  if (!plan->vitals) prepare(plan);
  if (!plan->vitals || !plan->vitals->values) return;
  run->vitals = plan->vitals;
  run->vitals->count = 0;
  run->vitals->is_sampled = plan->latest.run < SAMPLE_EVERY || plan->latest.run % SAMPLE_EVERY == 0;
}

void gs_vitals_note_node(const gs_run *run, gs_tensor *const *outputs) {
  const gs_node *node = run->position.node;
  for (size_t i = 0; i < node->outputs.count; i++) note(run, node->outputs.items[i], outputs[i]);
}

void gs_vitals_end_run(const gs_run *run) {
  const gs_plan *plan = run->plan;
  gs_vitals *v = run->vitals;
  for (size_t i = 0; v->room && i < plan->sources.count; i++)
    note(run, plan->sources.items[i], plan->latest.sources[i]);
  if (v->count)
    gs_health_record(plan->engine->vitals.record, plan->latest.step, v->series, v->values, v->count);
  plan->engine->vitals.next_ordinal = plan->latest.ordinal + 1;
}

void gs_vitals_begin_step(gs_engine *engine) {
  struct gs_engine_vitals *v = &engine->vitals;
  bool is_new = v->record && !engine->is_seeking && engine->ordinal >= v->next_ordinal;
  v->step_began_ns = is_new ? gs_monotonic_ns() : 0;
}

void gs_vitals_end_step(gs_engine *engine, int64_t step) {
  struct gs_engine_vitals *v = &engine->vitals;
  if (!v->step_began_ns || (step >= SAMPLE_EVERY && v->step_began_ns - v->timed_ns < STEP_TIME_PERIOD_NS))
    return;
  double seconds = (double)(gs_monotonic_ns() - v->step_began_ns) / GS_NS_PER_S;
  gs_series series = gs_health_series(v->record, GS_HEALTH_STEP_TIME, "");
  gs_health_record(v->record, step, &series, &seconds, 1);
  v->timed_ns = v->step_began_ns;
}

void gs_vitals_forget_from(gs_engine *engine, uint64_t ordinal, int64_t step) {
  if (!engine->vitals.record || ordinal >= engine->vitals.next_ordinal) return;
  gs_health_cut(engine->vitals.record, step);
  engine->vitals.next_ordinal = ordinal;
}
