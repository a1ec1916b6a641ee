// How the debugger sees a job's tensors: as summary-only tensors of facts, and through the host when it needs
// elements.
#include <inttypes.h>
#include <math.h>

#include "python/native/state.h"
#include "tensor/summary.h"

gs_tensor *gs_fact_summary_tensor(const gs_tensor_record *fact) {
  gs_tensor *summary_tensor = NULL;
  if (fact && fact->is_summarised)
    gs_tensor_of_summary(fact->dtype, &fact->shape, &fact->summary, &summary_tensor, &(gs_error){0});
  return summary_tensor;
}

static void keep(gs_attachment *sight) { (void)sight; }

static bool look(const gs_sight *sight, size_t operand, gs_host_tensor *out_host_tensor) {
  return sight->operation->describe(sight->operation->context, operand, out_host_tensor) &&
         out_host_tensor->dtype;
}

gs_tensor *gs_sight_summary_tensor(gs_sight *sight) {
  gs_tensor_record fact = *sight->fact;
  gs_host_tensor now;
  if (!sight->result && fact.is_partial && look(sight, sight->operand, &now))
    fact.shape = now.shape, fact.summary = gs_host_tensor_summary(&now);
  gs_tensor *summary_tensor = gs_fact_summary_tensor(&fact);
  sight->attachment.destroy = keep;
  if (summary_tensor) summary_tensor->attachment = &sight->attachment;
  return summary_tensor;
}

static double measure(const gs_test *test, const gs_subject *subject) {
  const gs_sight *sight = (const gs_sight *)subject->tensor->attachment;
  const gs_traced_call *op = sight ? sight->operation : NULL;
  bool is_update = sight && sight->result && op->flags & GS_IS_UPDATE;
  if (!sight || (test->quantity == GS_QUANTITY_CHANGE && !is_update)) return NAN;
  if (sight->fact->reduction) return gs_reduction_measure(sight->fact->reduction, test);
  gs_host_tensor other;
  if (!sight->result)
    return look(sight, sight->operand, &other) ? gs_host_tensor_measure(&other, NULL, test) : NAN;
  return gs_host_tensor_measure(
      sight->result, is_update && look(sight, op->operand_count - 1, &other) ? &other : NULL, test);
}

const gs_tensor_record *gs_root_latest(const gs_traced_root *root, gs_id value) {
  const gs_value_state *state = &root->values.items[value];
  return state->variable ? state->variable->latest : state->latest;
}

static gs_tensor *recall(void *job, const gs_graph *graph, gs_id value) {
  return gs_fact_summary_tensor(gs_root_latest(gs_tracer_root_of(job, graph), value));
}

static gs_status find(const gs_tracer *job, const gs_graph *graph, gs_id value, gs_host_location *out,
                      const gs_tensor_record **out_fact, gs_error *err) {
  const gs_traced_root *root = gs_tracer_root_of(job, graph);
  const gs_tensor_record *fact = *out_fact = gs_root_latest(root, value);
  if (!fact)
    return gs_fail(err, GS_FAILED_PRECONDITION, "'%s' has not been computed yet",
                   graph->values.items[value].name);
  if (!fact->dtype)
    return gs_fail(err, GS_UNIMPLEMENTED, "'%s' cannot be read: it is sparse, meta, complex or the like",
                   graph->values.items[value].name);
  const gs_traced_variable *variable = root->values.items[value].variable;
  const gs_traced_root *home = variable ? variable->home : fact->root;
  *out = (gs_host_location){home->graph->name,
                            variable ? variable->name : home->graph->values.items[fact->value].name,
                            fact->dtype, &fact->shape, &fact->root->values.items[fact->value].layout};
  return GS_OK;
}

static gs_status read_value(void *context, gs_observation *seen, gs_moment at, gs_error *err) {
  gs_tracer *job = context;
  const gs_host *host = &job->options.host;
  gs_host_location where;
  const gs_tensor_record *fact;
  GS_TRY(find(job, seen->root, (gs_id)(seen->value - seen->root->values.items), &where, &fact, err));
  bool is_variable = seen->value->kind == GS_PARAMETER;
  seen->step = is_variable ? job->step : fact->step;
  seen->run = is_variable ? gs_tracer_root_of(job, seen->root)->run : fact->run;
  seen->stale = !is_variable && fact->step != job->step;
  if (at.step >= 0 && at.step != seen->step)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "a PyTorch job cannot go back in time: it has '%s' only as of step %" PRId64,
                   seen->value->name, seen->step);
  return host->read(host->context, &where, gs_debugger_is_stopped(job->debugger), &seen->tensor, err);
}

static gs_status fit(gs_tensor *given, const gs_host_location *where, gs_tensor **out_content,
                     gs_error *err) {
  if (given->count != 1 && !gs_shape_equal(&given->shape, where->shape))
    return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' has the shape %s, not %s", where->name,
                   gs_shape_format(where->shape).text, gs_shape_format(&given->shape).text);
  return gs_tensor_cast(NULL, given, where->dtype, out_content, err);
}

// The fact stays as it was made. A bad value that is set is then noticed as one written out of sight.
static gs_status write_value(void *context, const gs_graph *graph, gs_id value, gs_tensor *given,
                             bool *out_restarts, gs_error *err) {
  gs_tracer *job = context;
  gs_host_location where;
  const gs_tensor_record *fact;
  gs_tensor *content;
  *out_restarts = false;
  GS_TRY(find(job, graph, value, &where, &fact, err));
  GS_TRY(fit(given, &where, &content, err));
  gs_status status = job->options.host.write(job->options.host.context, &where, content, err);
  gs_tensor_release(content);
  return status;
}

// A stop that began with a server outlasts it. With none, nobody could end one.
static bool may_stop(void *context, bool is_stopped) {
  gs_tracer *job = context;
  if (is_stopped) return !job->options.host.is_interrupted(job->options.host.context);
  return job->link ? gs_link_is_connected(job->link) : job->options.debugging.stop_timeout_ns > 0;
}

static void settle(void *job) { gs_tracer_publish(job, true); }

gs_abilities gs_tracer_abilities(gs_tracer *job) {
  return (gs_abilities){.read = read_value,
                        .write = write_value,
                        .settle = settle,
                        .explain = gs_tracer_explain,
                        .recall = recall,
                        .measure = measure,
                        .may_stop = may_stop,
                        .context = job};
}
