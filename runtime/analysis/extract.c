// Tensors are told apart by their addresses, so two iterations of a loop are laid out one after the other.
#include "analysis/extract.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "debug/replay.h"

// The chosen executions are those of `node` by `at`, or else those on the cause's path.
typedef struct request {
  const gs_graph *root;
  gs_moment at;
  const gs_node *node;
  const gs_cause *cause;
  int64_t run;  // of that path
} request;

typedef struct extraction {
  const request *request;
  gs_map events;  // at which the chosen executions end
  uint64_t last_event;
  gs_onnx_excerpt excerpt;
  gs_map names;  // by the tensor's address
  gs_map value_names, node_names;
  gs_arena arena;
  gs_error *err;
} extraction;

static const char *fresh_name(extraction *x, gs_map *taken, const char *wanted) {
  const char *name = wanted;
  for (size_t number = taken->count; name && gs_map_get(taken, name); number++)
    name = gs_arena_format(&x->arena, "%s@%zu", wanted, number);
  return name && gs_map_put(taken, name, x) ? name : NULL;
}

static gs_status enlist(extraction *x, gs_named_tensors *list, gs_id id, gs_tensor *tensor,
                        const char **out_name) {
  const gs_value *value = &x->request->root->values.items[id];
  if (!tensor) return gs_fail(x->err, GS_FAILED_PRECONDITION, "'%s' has no value in this run", value->name);
  if (tensor->dtype == GS_ABSENT)
    return gs_fail(x->err, GS_UNIMPLEMENTED, "'%s' is an empty optional, which cannot be extracted",
                   value->name);
  *out_name = fresh_name(x, &x->value_names, value->name);
  return *out_name && gs_map_put_id(&x->names, (uintptr_t)tensor, (void *)*out_name) &&
                 gs_named_tensors_add(list, *out_name, tensor)
             ? GS_OK
             : gs_out_of_memory(x->err);
}

static gs_status name_operand(extraction *x, gs_id id, gs_tensor *tensor, const char **out_name) {
  if ((*out_name = id == GS_NONE ? "" : gs_map_get_id(&x->names, (uintptr_t)tensor))) return GS_OK;
  const gs_graph *root = x->request->root;
  const gs_value *value = &root->values.items[id];
  bool is_constant = value->producer == GS_NONE ? value->kind == GS_PARAMETER
                                                : !strcmp(root->nodes.items[value->producer].op, "Constant");
  return enlist(x, is_constant ? &x->excerpt.initializers : &x->excerpt.inputs, id, tensor, out_name);
}

static gs_status add_piece(void *context, const gs_position *at, const gs_node_report *report,
                           gs_error *err) {
  extraction *x = context;
  const gs_node *node = at->node;
  if (!gs_map_get_id(&x->events, at->event)) return GS_OK;
  gs_onnx_piece piece = {node, fresh_name(x, &x->node_names, node->name),
                         GS_ARENA_NEW(&x->arena, const char *, node->inputs.count),
                         GS_ARENA_NEW(&x->arena, const char *, node->outputs.count),
                         GS_ARENA_NEW(&x->arena, const char *, node->captures.count)};
  if (!piece.name || x->arena.failed || !gs_vector_push(&x->excerpt.pieces, piece))
    return gs_out_of_memory(err);
  for (size_t i = 0; i < node->inputs.count; i++)
    GS_TRY(name_operand(x, node->inputs.items[i], report->inputs[i], &piece.inputs[i]));
  for (size_t i = 0; i < node->captures.count; i++) {
    gs_id id = node->captures.items[i];
    GS_TRY(name_operand(x, id, report->values[id], &piece.captures[i]));
  }
  for (size_t i = 0; i < node->outputs.count; i++)
    if (node->outputs.items[i] != GS_NONE)
      GS_TRY(enlist(x, &x->excerpt.outputs, node->outputs.items[i], report->outputs[i], &piece.outputs[i]));
  return GS_OK;
}

// The event is that of a node's end, which for most nodes directly follows their beginning.
static gs_status note_execution(void *context, const gs_position *at, const gs_node_report *report,
                                gs_error *err) {
  (void)report, (void)err;
  extraction *x = context;
  const request *r = x->request;
  if (at->node == r->node && (!x->last_event || !r->at.event || at->event <= r->at.event + 1))
    x->last_event = at->event;
  return GS_OK;
}

static gs_status choose_node(gs_debugger *debugger, extraction *x) {
  const request *r = x->request;
  gs_replay replay = {r->root, r->at.step, -1,
                      .observer = &(gs_observer){.node = note_execution, .context = x}};
  GS_TRY(gs_debugger_replay(debugger, &replay, x->err));
  if (!x->last_event)
    return gs_fail(x->err, GS_FAILED_PRECONDITION, "node '%s' has not run in step %" PRId64, r->node->name,
                   replay.step);
  x->excerpt.description = gs_arena_format(&x->arena, "Node '%s' of '%s', at step %" PRId64 ".",
                                           r->node->name, r->root->name, replay.step);
  return gs_map_put_id(&x->events, x->last_event, x) ? GS_OK : gs_out_of_memory(x->err);
}

// A node with bodies only hands the element on, and the nodes inside it are on the path themselves.
static gs_status choose_path(extraction *x) {
  const request *r = x->request;
  GS_EACH (link, r->cause->path) {
    const gs_position *at = &link->position;
    if (!at->node || at->root != r->root || at->run != r->run ||
        (at->node->bodies.count && link->role != GS_LINK_ORIGIN))
      continue;
    if (!gs_map_put_id(&x->events, at->event, x)) return gs_out_of_memory(x->err);
    x->last_event = GS_MAX(x->last_event, at->event);
  }
  x->excerpt.description = r->cause->reason;
  return GS_OK;
}

static gs_status extract(gs_debugger *debugger, const request *r, gs_test_case *out_case, gs_error *err) {
  extraction x = {.request = r, .excerpt.graph = r->root, .err = err};
  gs_status status = r->node ? choose_node(debugger, &x) : choose_path(&x);
  gs_replay replay = {r->root, r->at.step, r->node ? -1 : r->run, x.last_event,
                      .observer = &(gs_observer){.node = add_piece, .context = &x}};
  if (status == GS_OK) status = gs_debugger_replay(debugger, &replay, err);
  if (status == GS_OK && !x.excerpt.pieces.count)
    status = gs_fail(err, GS_FAILED_PRECONDITION, "the run in which this cause was found is no longer there");
  if (status == GS_OK) status = gs_onnx_write(&x.excerpt, &out_case->model, err);
  out_case->inputs = x.excerpt.inputs;
  out_case->outputs = x.excerpt.outputs;
  out_case->node_count = x.excerpt.pieces.count;
  gs_named_tensors_free(&x.excerpt.initializers);
  gs_vector_free(&x.excerpt.pieces);
  gs_map_free(&x.events);
  gs_map_free(&x.names);
  gs_map_free(&x.value_names);
  gs_map_free(&x.node_names);
  gs_arena_free(&x.arena);
  return status;
}

gs_status gs_extract_node(gs_debugger *debugger, const char *root, const char *node, gs_moment at,
                          gs_test_case *out_case, gs_error *err) {
  *out_case = (gs_test_case){0};
  request r = {.at = at};
  if (at.step < 0) r.at.step = gs_debugger_position(debugger)->step;
  gs_nearest nearest = {.wanted = node};
  size_t count;
  const gs_graph *const *roots = gs_debugger_roots(debugger, &count);
  for (size_t i = 0; i < count; i++) {
    size_t length = strlen(roots[i]->name);
    if (*root && strcmp(root, roots[i]->name) != 0) continue;
    gs_id id = gs_graph_find_node(roots[i], node);
    if (id == GS_NONE && !strncmp(node, roots[i]->name, length) && node[length] == ':')
      id = gs_graph_find_node(roots[i], node + length + 1);
    if (id == GS_NONE) {
      GS_EACH (known, roots[i]->nodes) gs_nearest_offer(&nearest, known->name);
      continue;
    }
    if (r.node)
      return gs_fail(err, GS_INVALID_ARGUMENT, "several roots have a node '%s'; write '%s:%s' or '%s:%s'",
                     node, r.root->name, node, roots[i]->name, node);
    r.root = roots[i];
    r.node = &roots[i]->nodes.items[id];
  }
  const gs_position *now = gs_debugger_position(debugger);
  if (r.node && r.node->block && at.step < 0 && now->root == r.root && now->depth) r.at.event = now->event;
  return r.node ? extract(debugger, &r, out_case, err)
                : gs_fail(err, GS_NOT_FOUND, "no node is named '%s'%s", node, gs_nearest_hint(&nearest));
}

gs_status gs_extract_cause(gs_debugger *debugger, const gs_cause *cause, gs_test_case *out_case,
                           gs_error *err) {
  *out_case = (gs_test_case){0};
  if (!cause->path.count)
    return gs_fail(err, GS_FAILED_PRECONDITION, "there is no path to extract: %s", cause->reason);
  const gs_cause_link *link = &cause->path.items[cause->origin];
  while (!link->position.node && link > cause->path.items) link--;  // a source's run is that of its reader
  if (!link->position.node)
    return gs_fail(err, GS_FAILED_PRECONDITION, "there is no node on the path: %s", cause->reason);
  return extract(
      debugger,
      &(request){
          link->position.root, {.step = link->position.step}, .cause = cause, .run = link->position.run},
      out_case, err);
}

void gs_test_case_free(gs_test_case *test_case) {
  gs_vector_free(&test_case->model);
  gs_named_tensors_free(&test_case->inputs);
  gs_named_tensors_free(&test_case->outputs);
}
