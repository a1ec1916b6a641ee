#include "exec/plan.h"

#include <string.h>

#include "exec/scheduler.h"

const gs_op *gs_engine_find_op(const gs_engine *engine, const gs_node *node) {
  for (size_t i = engine && !node->is_call ? engine->host_ops.count : 0; i--;) {
    const gs_op *op = engine->host_ops.items[i];
    if (!strcmp(op->name, node->op) && !strcmp(op->domain ? op->domain : "", node->domain)) return op;
  }
  return gs_op_find(node);
}

gs_plan *gs_engine_plan_of(const gs_engine *engine, const gs_graph *graph) {
  GS_EACH (plan, engine->plans)
    if ((*plan)->graph == graph) return *plan;
  return NULL;
}

static gs_status bind_variable(gs_plan *plan, gs_id id, gs_error *err) {
  gs_engine *engine = plan->engine;
  const gs_value *value = &plan->graph->values.items[id];
  gs_variable *variable = value->shared ? gs_map_get(&engine->shared_variables, value->name) : NULL;
  const gs_tensor *own = value->initial;
  if (variable &&
      (variable->current->dtype != own->dtype || !gs_shape_equal(&variable->current->shape, &own->shape)))
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "the shared parameter '%s' is %s%s in root '%s', but %s%s in root '%s'", value->name,
                   gs_dtype_name(variable->current->dtype), gs_shape_format(&variable->current->shape).text,
                   variable->first_root, gs_dtype_name(own->dtype), gs_shape_format(&own->shape).text,
                   plan->graph->name);
  if (!variable) {
    // The names are copied, as this root may yet be refused.
    const char *name = value->shared ? gs_arena_string(&engine->arena, value->name) : NULL;
    const char *root = value->shared ? gs_arena_string(&engine->arena, plan->graph->name) : NULL;
    variable = GS_ARENA_NEW(&engine->arena, gs_variable, 1);
    if (engine->arena.failed || !gs_vector_push(&engine->variables, variable)) return gs_out_of_memory(err);
    *variable = (gs_variable){.current = gs_tensor_retain(value->initial),
                              .first_root = root,
                              .index = engine->variables.count - 1};
    if (name && !gs_map_put(&engine->shared_variables, name, variable)) return gs_out_of_memory(err);
  }
  plan->variables[id] = variable;
  return GS_OK;
}

static gs_status list_sources(gs_plan *plan, gs_error *err) {
  const gs_graph *graph = plan->graph;
  GS_EACH (input, graph->blocks.items[0].inputs) plan->sources.items[plan->sources.count++] = *input;
  for (gs_id id = 0; id < graph->values.count; id++) {
    if (graph->values.items[id].kind != GS_PARAMETER) continue;
    if (!plan->is_apart) GS_TRY(bind_variable(plan, id, err));
    plan->sources.items[plan->sources.count++] = id;
  }
  return GS_OK;
}

// Lists are built by running the same code twice: once to count, and once to fill.
static void note(gs_ids *list, gs_id id) {
  if (list->items) list->items[list->count] = id;
  list->count++;
}

// A body's use of an outer value counts as its owner's, so only uses in the value's own block matter here.
static void note_uses(gs_plan *plan, const gs_node *node, gs_ids used, gs_id *last_user, bool filling) {
  GS_EACH (id, used) {
    const gs_value *value = *id == GS_NONE ? NULL : &plan->graph->values.items[*id];
    if (!value || value->block != node->block) continue;
    last_user[*id] = node->id;
    if (value->producer == GS_NONE) continue;
    note(&plan->nodes[value->producer].dependants, node->id);
    plan->nodes[node->id].dependencies += filling;
  }
}

static void note_edges(gs_plan *plan, gs_id *last_user, bool filling) {
  const gs_graph *graph = plan->graph;
  GS_EACH (value, graph->values) last_user[value - graph->values.items] = value->producer;
  GS_EACH (node, graph->nodes) {
    note_uses(plan, node, node->inputs, last_user, filling);
    note_uses(plan, node, node->captures, last_user, filling);
  }
  GS_EACH (block, graph->blocks)
    GS_EACH (output, block->outputs) {
      if (graph->values.items[*output].block == (size_t)(block - graph->blocks.items))
        last_user[*output] = GS_NONE;
    }
  GS_EACH (parameter, graph->updated) last_user[graph->values.items[*parameter].update] = GS_NONE;
  GS_EACH (source, plan->sources) last_user[*source] = GS_NONE;
  for (gs_id id = 0; id < graph->values.count; id++)
    if (last_user[id] != GS_NONE) note(&plan->nodes[last_user[id]].last_uses, id);
}

static void make_room(gs_plan *plan, gs_ids *list) {
  *list = (gs_ids){.items = GS_ARENA_NEW(&plan->arena, gs_id, list->count)};
}

static gs_status plan_nodes(gs_plan *plan, gs_error *err) {
  const gs_graph *graph = plan->graph;
  gs_id *last_user = calloc(graph->values.count + 1, sizeof *last_user);
  if (!last_user) return gs_out_of_memory(err);
  note_edges(plan, last_user, false);
  GS_EACH (node, graph->nodes) {
    gs_planned_node *planned = &plan->nodes[node->id];
    planned->op = gs_engine_find_op(plan->engine, node);
    planned->binding.ruled = gs_placement_ruled(&plan->engine->dispatcher.placement, node);
    planned->waits_for_turn = planned->op->flags & GS_OP_BODIES || planned->op != gs_op_find(node);
    make_room(plan, &planned->last_uses);
    make_room(plan, &planned->dependants);
  }
  if (!plan->arena.failed) note_edges(plan, last_user, true);
  free(last_user);
  return plan->arena.failed ? gs_out_of_memory(err) : GS_OK;
}

static gs_status fill(gs_plan *plan, gs_error *err) {
  const gs_graph *graph = plan->graph;
  gs_engine *engine = plan->engine;
  gs_arena *arena = &plan->arena;

  plan->nodes = GS_ARENA_NEW(arena, gs_planned_node, graph->nodes.count);
  plan->sources.items = GS_ARENA_NEW(arena, gs_id, graph->values.count);
  plan->variables = GS_ARENA_NEW(arena, gs_variable *, graph->values.count);
  plan->values = GS_ARENA_NEW(arena, gs_tensor *, graph->values.count);
  if (arena->failed) return gs_out_of_memory(err);
  GS_TRY(list_sources(plan, err));
  plan->latest.sources = GS_ARENA_NEW(arena, gs_tensor *, plan->sources.count);
  plan->before.sources = GS_ARENA_NEW(arena, gs_tensor *, plan->sources.count);
  plan->outputs = GS_ARENA_NEW(arena, gs_tensor *, graph->blocks.items[0].outputs.count);
  plan->block_keys = GS_ARENA_NEW(arena, uint64_t, graph->blocks.count);
  GS_TRY(plan_nodes(plan, err));
  if (plan->is_apart || engine->kernel_by_kernel || gs_pool_threads(engine->pool) == 1) return GS_OK;
  return (plan->scheduler = gs_scheduler_create(plan)) ? GS_OK : gs_out_of_memory(err);
}

static gs_status create(gs_plan start, gs_plan **out_plan, gs_error *err) {
  gs_plan *plan = calloc(1, sizeof *plan);
  if (!plan) return gs_out_of_memory(err);
  *plan = start;
  gs_status status = fill(plan, err);
  if (status == GS_OK)
    *out_plan = plan;
  else
    gs_plan_destroy(plan);
  return status;
}

gs_status gs_plan_create(gs_engine *engine, const gs_graph *graph, gs_plan **out_plan, gs_error *err) {
  return create((gs_plan){.engine = engine, .graph = graph}, out_plan, err);
}

gs_status gs_plan_create_apart(gs_engine *engine, const gs_graph *graph, gs_plan **out_plan, gs_error *err) {
  return create((gs_plan){.engine = engine, .graph = graph, .is_apart = true}, out_plan, err);
}

static void release_all(gs_tensor **tensors, size_t count) {
  for (size_t i = 0; tensors && i < count; i++) gs_tensor_release(tensors[i]);
}

void gs_plan_destroy(gs_plan *plan) {
  for (size_t i = 0; plan->nodes && i < plan->graph->nodes.count; i++)
    gs_kernel_binding_clear(&plan->nodes[i].binding);
  release_all(plan->latest.sources, plan->sources.count);
  release_all(plan->before.sources, plan->sources.count);
  release_all(plan->outputs, plan->graph->blocks.items[0].outputs.count);
  gs_arena_free(&plan->arena);
  free(plan);
}
