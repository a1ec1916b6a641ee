#include "cmd/client/node.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "cmd/client/remote.h"
#include "cmd/client/report.h"
#include "rpc/event_message.h"

enum { SURVEY_TRIES = 10, SURVEY_PAUSE_US = 200000 };

static json_t *json_of_names(const gs_graph *graph, gs_ids ids) {
  json_t *list = json_array();
  GS_EACH (id, ids)
    json_array_append_new(list, *id == GS_NONE ? json_null() : json_string(graph->values.items[*id].name));
  return list;
}

json_t *gs_json_node(const gs_graph *graph, const gs_node *node) {
  json_t *source = json_array(), *attributes = json_object();
  GS_EACH (line, node->source) {
    gs_pb_source_line encoded = gs_source_line_encode(line);
    json_array_append_new(source, gs_json_source_line(&encoded));
  }
  GS_EACH (attribute, node->attributes)
    json_object_set_new(attributes, attribute->name, json_string(attribute->strings[0]));
  return gs_json_event("node", "s:s s:s s:s s:s s:o s:o s:o s:o", "root", graph->name, "node", node->name,
                       "op", node->op, "scope", node->scope, "inputs", json_of_names(graph, node->inputs),
                       "outputs", json_of_names(graph, node->outputs), "attributes", attributes, "source",
                       source);
}

// What a recent run showed of one node. It lies in the invocation's arena.
typedef struct details {
  const gs_graph *graph;
  const gs_node *node;
  const char *backend;
  float seconds;
  gs_pb_tensor_info **tensors;  // for its inputs, then its outputs; NULL where nothing is known
} details;

static size_t operand_count(const gs_node *node) { return node->inputs.count + node->outputs.count; }

static gs_id operand(const gs_node *node, size_t i) {
  return i < node->inputs.count ? node->inputs.items[i] : node->outputs.items[i - node->inputs.count];
}

static gs_pb_tensor_info *copy_value(const gs_pb_survey_part *part, size_t i, size_t dim, gs_arena *arena) {
  gs_pb_tensor_info info = GS_PB(tensor_info, .dtype = part->dtypes[i], .n_shape = part->ranks[i],
                                 .shape = part->dims ? part->dims + dim : NULL, .summary = part->summaries[i],
                                 .step = i < part->n_steps ? part->steps[i] : part->step,
                                 .updated = i < part->n_updated && part->updated[i]);
  gs_info_set_trip(&info, i < part->n_iterations ? part->iterations[i] : 0);
  return gs_message_clone(&info, arena);
}

static void take_survey_part(details *d, const gs_pb_survey_part *part, gs_arena *arena) {
  for (size_t i = 0; i < part->n_nodes; i++)
    if (part->nodes[i] == d->node->id)
      d->backend = gs_arena_string(arena, part->backends[i]), d->seconds = part->seconds[i];
  for (size_t i = 0, dim = 0; i < part->n_values; dim += part->ranks[i++])
    for (size_t k = 0; k < operand_count(d->node); k++)
      if (operand(d->node, k) == part->values[i]) d->tensors[k] = copy_value(part, i, dim, arena);
}

// A running target surveys its next run, so the answer may take a few tries.
static gs_status survey(gs_invocation *call, const gs_pb_target *target, details *d, gs_error *err) {
  if (!(d->tensors = GS_ARENA_NEW(&call->arena, gs_pb_tensor_info *, operand_count(d->node))))
    return gs_out_of_memory(err);
  int tries = target->state == GS_STATE(RUNNING) ? SURVEY_TRIES : target->state == GS_STATE(STOPPED);
  while (tries--) {
    gs_reader reader;
    GS_TRY(gs_reader_open(call, "Survey",
                          &GS_PB(root_request, .target = target->id, .root = (char *)d->graph->name), &reader,
                          err));
    for (const gs_pb_survey_part *part; (part = gs_reader_next(&reader));)
      take_survey_part(d, part, &call->arena);
    GS_TRY(gs_reader_close(&reader, GS_OK, err));
    if (d->backend || !tries) break;
    usleep(SURVEY_PAUSE_US);
  }
  return GS_OK;
}

static void emit_details(const details *d) {
  json_t *object = gs_json_node(d->graph, d->node), *tensors = json_object();
  for (size_t i = 0; i < operand_count(d->node); i++) {
    const gs_pb_tensor_info *t = d->tensors[i];
    if (t)
      json_object_set_new(
          tensors, d->graph->values.items[operand(d->node, i)].name,
          json_pack("{s:s s:o s:o s:I s:b s:o*}", "dtype", t->dtype, "shape",
                    gs_json_integers(t->shape, t->n_shape), "summary", gs_json_summary(t->summary), "step",
                    GS_JSON_INT(t->step), "updated", t->updated, "iteration",
                    t->loop_case ? json_integer(t->iteration) : NULL));
  }
  json_object_set_new(object, "tensors", tensors);
  if (d->backend)
    json_object_update_new(object,
                           json_pack("{s:s s:f}", "backend", d->backend, "seconds", (double)d->seconds));
  gs_json_print(object);
}

static gs_phrase phrase_moment(const gs_pb_tensor_info *t) {
  gs_phrase phrase = {""};
  gs_append(phrase.text, sizeof phrase.text, "step %" PRId64 "%s", t->step, t->updated ? ", updated" : "");
  if (t->loop_case) gs_append(phrase.text, sizeof phrase.text, ", iteration %" PRId64, t->iteration);
  return phrase;
}

static void show_details(const details *d) {
  const gs_node *node = d->node;
  gs_put(GS_NAME, "%s", node->name);
  gs_line(GS_PLAIN, " (%s), root %s%s%s", node->op, d->graph->name, *node->scope ? ", scope " : "",
          node->scope);
  if (d->backend) gs_line(GS_PLAIN, "  ran on the %s backend in %.3g ms", d->backend, 1e3 * d->seconds);
  GS_EACH (line, node->source) {
    gs_pb_source_line encoded = gs_source_line_encode(line);
    gs_show_source("  ", &encoded);
  }
  GS_EACH (attribute, node->attributes)
    gs_line(GS_PLAIN, "  %s = %s", attribute->name, attribute->strings[0]);
  gs_table table = {0};
  for (size_t i = 0; i < operand_count(node); i++) {
    if (operand(node, i) == GS_NONE) continue;
    const gs_value *value = &d->graph->values.items[operand(node, i)];
    const gs_pb_tensor_info *t = d->tensors[i];
    gs_cell(&table, GS_FAINT, "  %s", i < node->inputs.count ? "in" : "out");
    gs_cell(&table, GS_NAME, "%s", value->name);
    gs_cell(&table, GS_PLAIN, "%s",
            t ? gs_phrase_type(t->dtype, t->shape, t->n_shape).text : gs_type_format(&value->type).text);
    gs_cell(&table, GS_FAINT, "%s", t ? phrase_moment(t).text : "");
    gs_cell(&table, GS_PLAIN, "%s", t ? gs_phrase_statistics(t->summary).text : "");
    gs_cell(&table, GS_ALARM, "%s", t ? gs_phrase_nonfinite(t->summary).text : "");
    gs_end_row(&table);
  }
  gs_table_print(&table);
}

gs_status gs_report_node(gs_invocation *call, const gs_pb_target *target, const gs_graph *graph,
                         const gs_node *node, gs_error *err) {
  details d = {.graph = graph, .node = node};
  GS_TRY(survey(call, target, &d, err));
  (call->json ? emit_details : show_details)(&d);
  return GS_OK;
}
