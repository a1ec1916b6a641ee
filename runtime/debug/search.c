// A watch asked of the past.
#include "base/clock.h"
#include "debug/fault/suspicion.h"
#include "debug/match.h"
#include "debug/state.h"
#include "tensor/summary.h"

typedef struct search {
  gs_debugger *debugger;
  const gs_watch *watch;
  void (*found)(void *context, const gs_hit *hit);
  void *context;
  bool done, suspicious;
  gs_verdicts verdicts;
  gs_map streaks;  // by gs_root_key: the step from which the condition has held, plus one
} search;

static gs_status report(search *s, gs_hit *hit, gs_error *err) {
  hit->time_s = gs_unix_time_s();
  hit->watch = s->watch->text;
  hit->summary = gs_tensor_summary(hit->tensor, NULL);
  s->found(s->context, hit);
  s->done = true;
  return gs_fail(err, GS_CANCELLED, "found");
}

static gs_status ask(search *s, const gs_position *position, gs_id value, gs_subject subject, gs_error *err) {
  gs_subject_place(&subject, s->debugger, position);
  uint64_t key = gs_root_key(gs_root_of(s->debugger, position->root), value);
  if (!gs_condition_holds(&s->watch->condition, &subject)) {
    gs_map_remove_id(&s->streaks, key);
    return GS_OK;
  }
  uintptr_t since = (uintptr_t)gs_map_get_id(&s->streaks, key);
  if (!since && !gs_map_put_id(&s->streaks, key, (void *)(since = (uintptr_t)position->step + 1)))
    return gs_out_of_memory(err);
  if (position->step + 2 - (int64_t)since < s->watch->for_steps) return GS_OK;
  gs_reading readings[GS_MAX_TESTS];
  gs_condition_read(&s->watch->condition, &subject, readings);
  return report(s,
                &(gs_hit){.position = *position,
                          .value = &position->root->values.items[value],
                          .tensor = subject.tensor,
                          .readings = readings,
                          .reading_count = s->watch->condition.test_count},
                err);
}

static bool applies(const search *s, const gs_position *position, gs_id value) {
  return value != GS_NONE &&
         gs_watch_applies(s->watch, position->root, position->node, &position->root->values.items[value]);
}

static gs_status ask_of_node(void *context, const gs_position *position, const gs_node_report *what,
                             gs_error *err) {
  search *s = context;
  const gs_node *node = position->node;
  if (gs_watch_is_fault(s->watch)) {
    s->suspicious =
        s->suspicious || gs_node_is_suspicious(position->root, node, what, s->debugger->abilities.pool);
    return GS_OK;
  }
  bool asks_change = s->watch->condition.quantities >> GS_QUANTITY_CHANGE & 1;
  for (size_t i = 0; i < node->inputs.count; i++) {
    gs_id id = node->inputs.items[i];
    const gs_value *value = applies(s, position, id) ? &position->root->values.items[id] : NULL;
    if (value && gs_value_is_source(value) && !(asks_change && value->updated))
      GS_TRY(ask(s, position, id, (gs_subject){.tensor = what->inputs[i]}, err));
  }
  size_t operand_count = gs_node_makes_from_inputs_alone(node) ? node->inputs.count : 0;
  for (size_t i = 0; i < node->outputs.count; i++)
    if (applies(s, position, node->outputs.items[i]))
      GS_TRY(ask(
          s, position, node->outputs.items[i],
          (gs_subject){.tensor = what->outputs[i], .operands = what->inputs, .operand_count = operand_count},
          err));
  return GS_OK;
}

static gs_status take_fault(void *context, gs_cause *cause, gs_error *err) {
  search *s = context;
  gs_hit hit = gs_hit_of_cause(cause);
  return gs_watch_applies(s->watch, hit.position.root, hit.position.node, hit.value) ? report(s, &hit, err)
                                                                                     : GS_OK;
}

static gs_status ask_of_updates(void *context, const gs_position *position, gs_tensor *const *values,
                                gs_error *err) {
  search *s = context;
  const gs_graph *graph = position->root;
  bool suspicious = s->suspicious;
  s->suspicious = false;
  if (gs_watch_is_fault(s->watch)) {
    GS_EACH (id, graph->blocks.items[0].outputs)
      suspicious |=
          gs_result_is_doubtful(&graph->values.items[*id], values[*id], s->debugger->abilities.pool);
    return suspicious ? gs_find_faults(s->debugger,
                                       &(gs_fault_search){position, NULL, &s->verdicts, take_fault, s}, err)
                      : GS_OK;
  }
  GS_EACH (id, graph->updated) {
    gs_id update = graph->values.items[*id].update, maker = graph->values.items[update].producer;
    gs_position at = *position;
    at.updated = true;
    if (maker != GS_NONE) at.node = &graph->nodes.items[maker];
    if (gs_watch_applies_to_update(s->watch, graph, *id))
      GS_TRY(ask(s, &at, *id, (gs_subject){.tensor = values[update], .previous = values[*id]}, err));
  }
  return GS_OK;
}

gs_status gs_debugger_search(gs_debugger *d, const gs_watch *watch,
                             void (*found)(void *context, const gs_hit *hit), void *context, gs_error *err) {
  if (!d->abilities.scan)
    return gs_fail(err, GS_FAILED_PRECONDITION, "this target's past cannot be run again");
  search s = {d, watch, found, context, .verdicts = {0, -1, -1}};
  gs_status status = d->abilities.scan(
      d->abilities.context, &(gs_observer){.node = ask_of_node, .ended = ask_of_updates, .context = &s}, err);
  gs_map_free(&s.streaks);
  return s.done ? GS_OK : status;
}
