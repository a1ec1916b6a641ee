// How the debugger sees a host's tensors: as summary-only tensors of records, and through the host when it
// needs elements.
#include <inttypes.h>
#include <math.h>

#include "observe/state.h"
#include "tensor/summary.h"

static void keep(gs_attachment *sight) { (void)sight; }

static bool look(const gs_sight *sight, size_t operand, gs_host_tensor *out_host_tensor) {
  return sight->call->describe(sight->call->context, operand, out_host_tensor) && out_host_tensor->dtype;
}

gs_tensor *gs_sight_summary_tensor(gs_sight *sight) {
  gs_record record = *sight->record;
  gs_host_tensor now;
  if (!sight->result && record.is_partial && look(sight, sight->operand, &now))
    record.shape = now.shape, record.summary = gs_host_tensor_summary(&now);
  gs_tensor *summary_tensor = gs_record_summary_tensor(&record);
  sight->attachment.destroy = keep;
  if (summary_tensor) summary_tensor->attachment = &sight->attachment;
  return summary_tensor;
}

static double measure(const gs_test *test, const gs_subject *subject) {
  const gs_sight *sight = (const gs_sight *)subject->tensor->attachment;
  const gs_traced_call *call = sight ? sight->call : NULL;
  bool is_update = sight && sight->result && call->flags & GS_IS_UPDATE;
  if (!sight || (test->quantity == GS_QUANTITY_CHANGE && !is_update)) return NAN;
  if (sight->record->reduction) return gs_reduction_measure(sight->record->reduction, test);
  gs_host_tensor other;
  if (!sight->result)
    return look(sight, sight->operand, &other) ? gs_host_tensor_measure(&other, NULL, test) : NAN;
  return gs_host_tensor_measure(
      sight->result, is_update && look(sight, call->operand_count - 1, &other) ? &other : NULL, test);
}

static gs_tensor *recall(void *tracer, const gs_graph *graph, gs_id value, int64_t *out_step) {
  gs_record *record = gs_root_latest(gs_tracer_root_of(tracer, graph), value);
  bool is_variable = graph->values.items[value].kind == GS_PARAMETER;
  *out_step = record && !is_variable ? record->step : ((gs_tracer *)tracer)->step;
  return gs_record_summary_tensor(record);
}

static gs_status find(const gs_tracer *tracer, const gs_graph *graph, gs_id value, gs_host_location *out,
                      gs_record **out_record, gs_error *err) {
  const gs_traced_root *root = gs_tracer_root_of(tracer, graph);
  const gs_record *record = *out_record = gs_root_latest(root, value);
  if (!record)
    return gs_fail(err, GS_FAILED_PRECONDITION, "'%s' has not been computed yet",
                   graph->values.items[value].name);
  if (!record->dtype)
    return gs_fail(err, GS_UNIMPLEMENTED,
                   "'%s' cannot be read: it is meta, quantised, or of a type that has no elements of its own",
                   graph->values.items[value].name);
  const gs_traced_variable *variable = root->values.items[value].variable;
  const gs_traced_root *home = variable ? variable->home : record->root;
  *out = (gs_host_location){home->graph->name,
                            variable ? variable->name : home->graph->values.items[record->value].name};
  return GS_OK;
}

static gs_status read_value(void *context, gs_observation *seen, gs_moment at, gs_error *err) {
  gs_tracer *tracer = context;
  const gs_host *host = &tracer->options.host;
  gs_host_location where;
  gs_record *record;
  GS_TRY(find(tracer, seen->root, (gs_id)(seen->value - seen->root->values.items), &where, &record, err));
  bool is_variable = seen->value->kind == GS_PARAMETER;
  seen->step = is_variable ? tracer->step : record->step;
  seen->run = is_variable ? gs_tracer_root_of(tracer, seen->root)->run : record->run;
  seen->stale = !is_variable && record->step != tracer->step;
  if (at.step >= 0 && at.step != seen->step)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "a PyTorch job cannot go back in time: it has '%s' only as of step %" PRId64,
                   seen->value->name, seen->step);
  return host->read(host->context, &where, gs_debugger_is_stopped(tracer->debugger), &seen->tensor, err);
}

static gs_tensor *sample_losses(void *tracer, const gs_graph *graph) {
  const gs_host *host = &((gs_tracer *)tracer)->options.host;
  gs_host_location where = {graph->name, GS_SAMPLE_LOSSES};
  gs_tensor *losses;
  return host->read(host->context, &where, false, &losses, &(gs_error){0}) == GS_OK ? losses : NULL;
}

static gs_status fit(gs_tensor *given, const gs_record *record, const char *name, gs_tensor **out_content,
                     gs_error *err) {
  if (given->count != 1 && !gs_shape_equal(&given->shape, &record->shape))
    return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' has the shape %s, not %s", name,
                   gs_shape_format(&record->shape).text, gs_shape_format(&given->shape).text);
  return gs_tensor_cast(NULL, given, record->dtype, out_content, err);
}

// The record stays as it was made. A bad value that is set is noticed at the node that takes it.
static gs_status write_value(void *context, const gs_graph *graph, gs_id value, gs_tensor *given,
                             bool *out_restarts, gs_error *err) {
  gs_tracer *tracer = context;
  gs_host_location where;
  gs_record *record;
  gs_tensor *content;
  *out_restarts = false;
  GS_TRY(find(tracer, graph, value, &where, &record, err));
  GS_TRY(fit(given, record, where.name, &content, err));
  gs_status status = tracer->options.host.write(tracer->options.host.context, &where, content, err);
  record->is_edited |= status == GS_OK;
  gs_tensor_release(content);
  return status;
}

static bool may_stop(void *context, bool is_stopped) {
  const gs_tracer_options *options = &((gs_tracer *)context)->options;
  return options->may_stop(options->context, is_stopped);
}

static void settle(void *tracer) { gs_tracer_publish(tracer, true); }

gs_abilities gs_tracer_abilities(gs_tracer *tracer) {
  return (gs_abilities){.read = read_value,
                        .write = write_value,
                        .settle = settle,
                        .explain = gs_tracer_explain,
                        .recall = recall,
                        .sample_losses = sample_losses,
                        .measure = measure,
                        .may_stop = may_stop,
                        .context = tracer,
                        .finds_mistakes = true};
}
