#include "mindspore/root.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

enum { TENSOR_DTYPE = 14, MAX_EDGES = 4 * GS_MAX_NODES };

// What a name stands for once the bookkeeping is gone: a value, a tuple, a scalar or nothing.
typedef struct meaning {
  gs_id value;
  const struct meaning **items;
  size_t item_count;
  const gs_ms_pb_constant *constant;  // it becomes a value when a kernel first uses it
} meaning;

static const meaning nothing = {.value = GS_NONE};

typedef struct placed_node {
  gs_node node;
  size_t place, arrival;
} placed_node;

typedef struct builder {
  gs_ms_root *root;
  gs_graph *graph;
  const gs_map *order;
  gs_map meanings;  // of one part's names
  gs_map relays;    // the full names of its nodes that are folded away
  gs_map aliases;   // by name
  gs_map repeats;   // how often each name has been asked for
  GS_VECTOR(placed_node) nodes;
  GS_VECTOR(size_t) places;  // of the nodes that make each value
  GS_VECTOR(gs_id) ids, outputs;
  size_t edges;
  gs_arena scratch;
  gs_error *err;
} builder;

// Both "MakeTuple" and "make_tuple" have been in use.
static bool is_among(const char *op, const char *list) {
  char word[32] = " ";
  size_t length = 1;
  for (; *op && length + 2 < sizeof word; op++)
    if (*op != '_') word[length++] = *op;
  word[length] = ' ';
  return strcasestr(list, word);
}

static bool assigns(const char *op) {
  static const char *const signs[] = {"Apply", "Assign", "Adam", "SGD", "AdaFactor", "Ftrl", "Lamb"};
  for (size_t i = 0; i < GS_COUNT(signs); i++)
    if (strstr(op, signs[i])) return true;
  return !strncmp(op, "Scatter", strlen("Scatter")) && strcmp(op, "ScatterNd") != 0;
}

static bool is_backward(const char *name) { return !strncasecmp(name, "Gradients", strlen("Gradients")); }

// Without "Default", which everything is in, so that the network, its gradients and the optimiser stand
// apart.
static const char *scope_of(const char *full_name, gs_arena *arena) {
  char *scope = gs_arena_string(arena, full_name), *top = scope ? strstr(scope, "Default/") : NULL;
  if (top && (top == scope || top == scope + strlen("Gradients/")))
    memmove(top, top + strlen("Default/"), strlen(top) - strlen("Default/") + 1);
  char *slash = scope ? strrchr(scope, '/') : NULL;
  return slash ? (*slash = '\0', scope) : "";
}

static const char *unique_name(builder *b, const char *wanted) {
  const char *name = wanted;
  for (uintptr_t seen; name && (seen = (uintptr_t)gs_map_get(&b->repeats, name));) {
    gs_map_put(&b->repeats, name, (void *)(seen + 1));
    name = gs_arena_format(&b->graph->arena, "%s#%zu", name, (size_t)seen + 1);
  }
  return name && gs_map_put(&b->repeats, name, (void *)1) ? name : NULL;
}

static gs_type read_type(builder *b, int32_t dtype, const gs_ms_pb_tensor_type *tensor, bool is_item) {
  gs_type type = {.dtype = gs_ms_dtype(tensor ? tensor->dtype : dtype)};
  type.rank = tensor && tensor->shape ? tensor->shape->n_axes : 0;
  type.has_shape = type.dtype && (type.rank || !is_item);  // a tuple may leave its items' shapes out
  int64_t *dims = GS_ARENA_NEW(&b->graph->arena, int64_t, type.rank);
  for (size_t axis = 0; dims && axis < type.rank; axis++)
    dims[axis] = GS_MAX(tensor->shape->axes[axis]->size, -1);
  type.dims = dims;
  return type;
}

static gs_type read_whole_type(builder *b, const gs_ms_pb_type *type) {
  if (!type) return (gs_type){0};
  return read_type(b, type->dtype, type->form_case == MINDSPORE__TYPE__FORM_TENSOR ? type->tensor : NULL,
                   false);
}

static gs_status add_value(builder *b, gs_value value, gs_ms_address address, size_t place, gs_id *out_id) {
  *out_id = (gs_id)b->graph->values.count;
  value.update = GS_NONE;
  if (!value.name || !address.owner || !gs_vector_push(&b->root->addresses, address) ||
      !gs_vector_push(&b->places, place))
    return gs_out_of_memory(b->err);
  if (!gs_map_get(&b->root->owners, address.owner) &&
      !gs_map_put(&b->root->owners, address.owner, (void *)((uintptr_t)*out_id + 1)))
    return gs_out_of_memory(b->err);
  return gs_graph_add_value(b->graph, &value, b->err);
}

static gs_status define(builder *b, const char *name, const meaning *what) {
  return what && gs_map_put(&b->meanings, name, (void *)what) ? GS_OK : gs_out_of_memory(b->err);
}

static meaning *new_meaning(builder *b, meaning what) {
  return gs_arena_copy(&b->scratch, &what, 1, sizeof what);
}

static const meaning *input_of(const builder *b, const gs_ms_pb_node *node, size_t index) {
  const meaning *found = index < node->n_inputs ? gs_map_get(&b->meanings, node->inputs[index]->name) : NULL;
  return found ? found : &nothing;
}

// The graph does not say which parameters are weights. Those have a dot in their names, or show by their use.
static gs_status add_parameter(builder *b, const gs_ms_pb_declaration *declared) {
  const char *name = gs_arena_string(&b->graph->arena, declared->name);
  gs_id id = name ? gs_ms_root_find(b->root, name, 0) : GS_NONE;
  if (id == GS_NONE)
    GS_TRY(add_value(b,
                     (gs_value){unique_name(b, name), strchr(declared->name, '.') ? GS_PARAMETER : GS_INPUT,
                                .type = read_whole_type(b, declared->type)},
                     (gs_ms_address){.owner = name, .is_relayed = b->nodes.count > 0}, 0, &id));
  return define(b, declared->name, new_meaning(b, (meaning){.value = id}));
}

static void note_weight(builder *b, gs_id id) {
  if (id != GS_NONE && b->graph->values.items[id].kind == GS_INPUT)
    b->graph->values.items[id].kind = GS_PARAMETER;
}

// Scalars and tuples are settings, not operands. New graphs say nothing at all of a tensor.
static gs_status value_of(builder *b, const meaning *what, gs_id *out_id) {
  const gs_ms_pb_constant *constant = what->constant;
  const gs_ms_pb_value *given = constant ? constant->value : NULL;
  bool is_infinite = given && (isinf(given->float32) || isinf(given->float64));
  if (constant && what->value == GS_NONE &&
      (!given || !given->dtype || given->dtype == TENSOR_DTYPE || is_infinite)) {
    gs_arena *arena = &b->graph->arena;
    gs_ms_address address = {gs_arena_string(arena, constant->full_name), .is_constant = true,
                             .is_infinite = is_infinite};
    GS_TRY(add_value(b,
                     (gs_value){unique_name(b, gs_arena_string(arena, constant->key)), .kind = GS_PARAMETER},
                     address, 0, &((meaning *)what)->value));
  }
  *out_id = what->value;
  return GS_OK;
}

// Adds its value, or a tuple's values, to `ids`.
static gs_status list_values(builder *b, const meaning *what) {
  for (size_t i = 0; i < GS_MAX(what->item_count, 1); i++) {
    gs_id id;
    GS_TRY(value_of(b, what->item_count ? what->items[i] : what, &id));
    if (++b->edges > MAX_EDGES)
      return gs_fail(b->err, GS_RESOURCE_EXHAUSTED, "the graph has more than %d edges", MAX_EDGES);
    if (!gs_vector_push(&b->ids, id)) return gs_out_of_memory(b->err);
  }
  return GS_OK;
}

// A constant's name is flattened in the graph, but not where a kernel takes it.
static const char *direct_name(builder *b, const gs_ms_address *address) {
  const char *dashes = address->is_constant ? strstr(address->owner, "--") : NULL;
  return dashes ? gs_arena_format(&b->scratch, "%.*s/%s", (int)(dashes - address->owner), address->owner,
                                  dashes + 2)
                : address->owner;
}

// The kernel that is being added takes `id` from the node or parameter that it calls `key`.
static gs_status note_alias(builder *b, const char *key, gs_id id) {
  if (id == GS_NONE) return GS_OK;
  gs_ms_address *address = &b->root->addresses.items[id];
  bool is_source = !b->places.items[id];
  const char *name = gs_map_get(&b->relays, key);
  if (!name && !is_source) return GS_OK;
  if (!name && !(name = direct_name(b, address))) return gs_out_of_memory(b->err);
  gs_id user = (gs_id)b->nodes.count;
  gs_ms_alias *alias = gs_map_get(&b->aliases, name);
  if (alias) {
    alias->last_user = user;
    if (alias->value != id) alias->name = "";
    return GS_OK;
  }
  gs_arena *arena = &b->graph->arena;
  name = gs_arena_string(arena, name);
  alias = gs_arena_copy(arena, &(gs_ms_alias){name, id, user, user, address->aliases}, 1, sizeof *alias);
  if (arena->failed || !gs_map_put(&b->aliases, name, alias) ||
      (is_source && !gs_map_put(&b->root->owners, name, (void *)((uintptr_t)id + 1))))
    return gs_out_of_memory(b->err);
  address->aliases = alias;
  return GS_OK;
}

static void note_update(builder *b, const gs_node *node, gs_id id) {
  note_weight(b, id);
  b->graph->values.items[id].update = node->outputs.items[0];
  b->graph->values.items[id].updated = true;
}

static bool is_variable(const builder *b, gs_id id) {
  return id != GS_NONE && !b->places.items[id] && !b->root->addresses.items[id].is_constant;
}

// In training, a batch normalisation assigns to its fourth and fifth operands: the moving mean and variance.
static void note_moving_statistics(builder *b, const gs_node *node) {
  bool is_training = is_among(node->op, " FusedBatchNorm FusedBatchNormEx SyncBatchNorm ");
  GS_EACH (attribute, node->attributes)
    is_training |= !strcmp(attribute->name, "is_training") && !strcmp(attribute->strings[0], "true");
  if (!is_training || !strstr(node->op, "BatchNorm") || strstr(node->op, "Grad")) return;
  for (size_t i = 3; i < GS_MIN(node->inputs.count, 5); i++)
    if (is_variable(b, node->inputs.items[i])) note_update(b, node, node->inputs.items[i]);
}

// An optimiser assigns to its largest parameter, and to those of that shape: not to the learning rate.
static void note_updates(builder *b, const gs_node *node) {
  double most = -1;
  size_t rank = 0;
  size_t count =
      strncmp(node->op, "Assign", strlen("Assign")) ? node->inputs.count : GS_MIN(node->inputs.count, 1);
  for (int pass = 0; pass < 2; pass++)
    for (const gs_id *id = node->inputs.items; id < node->inputs.items + count; id++) {
      if (!is_variable(b, *id)) continue;
      const gs_value *value = &b->graph->values.items[*id];
      note_weight(b, *id);
      double size = 1;
      for (size_t axis = 0; axis < value->type.rank; axis++) size *= fabs((double)value->type.dims[axis]);
      if (!pass && size > most) most = size, rank = value->type.rank;
      if (pass && size == most && value->type.rank == rank) note_update(b, node, *id);
    }
}

static gs_status add_outputs(builder *b, const gs_ms_pb_node *message, placed_node *placed,
                             const char *owner) {
  const gs_ms_pb_tuple_type *tuple =
      message->type && message->type->form_case == MINDSPORE__TYPE__FORM_TUPLE ? message->type->tuple : NULL;
  size_t items = tuple ? tuple->n_items : 0, count = GS_MAX(items, 1);
  gs_node *node = &placed->node;
  node->outputs = (gs_ids){GS_ARENA_NEW(&b->graph->arena, gs_id, count), count};
  const meaning **list = GS_ARENA_NEW(&b->scratch, const meaning *, count);
  if (!node->outputs.items || !list) return gs_out_of_memory(b->err);
  gs_kind kind = is_backward(owner) ? GS_GRADIENT : GS_ACTIVATION;
  for (size_t slot = 0; slot < count; slot++) {
    gs_value value = {
        count > 1 ? unique_name(b, gs_arena_format(&b->graph->arena, "%s:%zu", node->name, slot))
                  : node->name,
        kind,
        .type = items ? read_type(b, tuple->items[slot]->dtype, tuple->items[slot]->tensor, true)
                      : read_whole_type(b, message->type)};
    GS_TRY(add_value(b, value, (gs_ms_address){owner, .slot = (uint32_t)slot}, placed->place,
                     &node->outputs.items[slot]));
    if (!(list[slot] = new_meaning(b, (meaning){.value = node->outputs.items[slot]})))
      return gs_out_of_memory(b->err);
  }
  return define(b, message->key, items ? new_meaning(b, (meaning){GS_NONE, list, count, NULL}) : list[0]);
}

// An operand that is left out keeps its place, since a dump numbers a kernel's inputs.
static gs_status add_kernel(builder *b, const gs_ms_pb_node *message) {
  gs_arena *arena = &b->graph->arena;
  const char *owner = *message->full_name ? gs_arena_string(arena, message->full_name)
                                          : gs_arena_format(arena, "%s-op%s", message->op, message->key);

  placed_node placed = {.node = {.name = unique_name(b, owner),
                                 .op = gs_arena_string(arena, message->op),
                                 .domain = "",
                                 .scope = owner ? scope_of(owner, arena) : ""},
                        .place = b->order ? (size_t)gs_map_get(b->order, message->full_name) : 1,
                        .arrival = b->nodes.count};
  gs_ms_read_details(message, &placed.node, arena);
  placed.node.phase = is_backward(message->full_name)             ? "backward"
                      : strstr(message->full_name, "/optimizer-") ? "optimizer"
                                                                  : "forward";
  b->ids.count = 0;
  for (size_t i = 0; i < message->n_inputs; i++) {
    const meaning *input = input_of(b, message, i);
    GS_TRY(list_values(b, input));
    GS_TRY(note_alias(b, message->inputs[i]->name, input->value));
  }
  while (b->ids.count && b->ids.items[b->ids.count - 1] == GS_NONE) b->ids.count--;
  placed.place = GS_MAX(placed.place, 1);
  GS_EACH (id, b->ids) {
    if (*id != GS_NONE) placed.place = GS_MAX(placed.place, b->places.items[*id]);
  }
  placed.node.inputs =
      (gs_ids){gs_arena_copy(arena, b->ids.items, b->ids.count, sizeof(gs_id)), b->ids.count};
  b->root->has_edges |= b->ids.count > 0;
  if (arena->failed || !owner || !placed.node.name) return gs_out_of_memory(b->err);
  GS_TRY(add_outputs(b, message, &placed, owner));
  if (assigns(message->op)) note_updates(b, &placed.node);
  note_moving_statistics(b, &placed.node);
  return gs_vector_push(&b->nodes, placed) ? GS_OK : gs_out_of_memory(b->err);
}

static const meaning *make_tuple(builder *b, const gs_ms_pb_node *node) {
  const meaning **items = GS_ARENA_NEW(&b->scratch, const meaning *, node->n_inputs);
  for (size_t i = 0; items && i < node->n_inputs; i++) items[i] = input_of(b, node, i);
  return items ? new_meaning(b, (meaning){GS_NONE, items, node->n_inputs, NULL}) : NULL;
}

static const meaning *pick_item(const meaning *tuple, const meaning *index) {
  uint64_t at = index->constant && index->constant->value ? (uint64_t)index->constant->value->integer : 0;
  return at < tuple->item_count ? tuple->items[at] : tuple->item_count || at ? &nothing : tuple;
}

// A token that only orders side effects starts as a constant, which is no operand.
static gs_status forget_token(builder *b, const gs_ms_pb_node *node, size_t index) {
  return input_of(b, node, index)->constant ? define(b, node->inputs[index]->name, &nothing) : GS_OK;
}

static gs_status add_node(builder *b, const gs_ms_pb_node *node) {
  const meaning *first = input_of(b, node, 0);
  if (is_among(node->op, " Load Depend TupleGetItem ListGetItem ") &&
      !gs_map_put(&b->relays, node->key, node->full_name))
    return gs_out_of_memory(b->err);
  if (is_among(node->op, " Load ")) note_weight(b, first->value);
  if (is_among(node->op, " Load Depend Return ")) return define(b, node->key, first);
  if (is_among(node->op, " MakeTuple MakeList ")) return define(b, node->key, make_tuple(b, node));
  if (is_among(node->op, " TupleGetItem ListGetItem "))
    return define(b, node->key, pick_item(first, input_of(b, node, 1)));
  return !*node->op || is_among(node->op, " UpdateState ControlDepend ") ? GS_OK : add_kernel(b, node);
}

static gs_status add_part(builder *b, const gs_ms_pb_graph *part) {
  gs_map_free(&b->meanings);
  gs_map_free(&b->relays);
  for (size_t i = 0; i < part->n_parameters; i++) GS_TRY(add_parameter(b, part->parameters[i]));
  for (size_t i = 0; i < part->n_constants; i++)
    GS_TRY(define(b, part->constants[i]->key,
                  new_meaning(b, (meaning){GS_NONE, .constant = part->constants[i]})));
  for (size_t i = 0; i < part->n_nodes; i++)
    if (is_among(part->nodes[i]->op, " UpdateState ")) GS_TRY(forget_token(b, part->nodes[i], 0));
  for (size_t i = 0; i < part->n_nodes; i++) GS_TRY(add_node(b, part->nodes[i]));
  b->ids.count = 0;
  for (size_t i = 0; i < part->n_outputs; i++) {
    const meaning *output = gs_map_get(&b->meanings, part->outputs[i]->name);
    if (output) GS_TRY(list_values(b, output));
  }
  GS_EACH (id, b->ids) {
    if (*id != GS_NONE && !gs_vector_push(&b->outputs, *id)) return gs_out_of_memory(b->err);
  }
  return GS_OK;
}

static int compare_places(const void *a, const void *b) {
  const placed_node *x = a, *y = b;
  if (x->place != y->place) return x->place < y->place ? -1 : 1;
  return (x->arrival > y->arrival) - (x->arrival < y->arrival);
}

static gs_status finish(builder *b) {
  gs_graph *graph = b->graph;
  if (b->nodes.count) qsort(b->nodes.items, b->nodes.count, sizeof *b->nodes.items, compare_places);
  GS_EACH (placed, b->nodes) GS_TRY(gs_graph_add_node(graph, &placed->node, b->err));
  b->ids.count = 0;
  for (gs_id id = 0; id < graph->values.count; id++) {
    gs_value *value = &graph->values.items[id];
    if (!b->root->has_edges) note_weight(b, id);
    value->shared = value->kind == GS_PARAMETER && !b->root->addresses.items[id].is_constant;
    if (value->kind == GS_INPUT && !gs_vector_push(&b->ids, id)) return gs_out_of_memory(b->err);
  }
  gs_block block = {
      GS_NONE, "",
      .inputs = {gs_arena_copy(&graph->arena, b->ids.items, b->ids.count, sizeof(gs_id)), b->ids.count},
      .outputs = {gs_arena_copy(&graph->arena, b->outputs.items, b->outputs.count, sizeof(gs_id)),
                  b->outputs.count}};
  if (graph->arena.failed) return gs_out_of_memory(b->err);
  GS_TRY(gs_graph_add_block(graph, &block, b->err));
  return gs_graph_finish(graph, b->err);
}

gs_status gs_ms_root_build(int64_t id, const gs_ms_pb_graph *const *parts, size_t part_count,
                           const gs_map *order, gs_ms_root **out_root, gs_error *err) {
  gs_ms_root *root = calloc(1, sizeof *root);
  if (!root) return gs_out_of_memory(err);
  root->id = id;
  root->part_count = part_count;
  char name[32] = "";
  gs_append(name, sizeof name, "graph_%" PRId64, id);
  gs_status status = gs_graph_create(name, &root->graph, err);
  builder b = {.root = root, .graph = root->graph, .order = order, .err = err};
  for (size_t i = 0; status == GS_OK && i < part_count; i++) status = add_part(&b, parts[i]);
  if (status == GS_OK) status = finish(&b);
  gs_map_free(&b.meanings);
  gs_map_free(&b.relays);
  gs_map_free(&b.aliases);
  gs_map_free(&b.repeats);
  gs_vector_free(&b.nodes);
  gs_vector_free(&b.places);
  gs_vector_free(&b.ids);
  gs_vector_free(&b.outputs);
  gs_arena_free(&b.scratch);
  if (status == GS_OK)
    *out_root = root;
  else
    gs_ms_root_destroy(root);
  return status;
}

void gs_ms_root_destroy(gs_ms_root *root) {
  if (!root) return;
  gs_graph_destroy(root->graph);
  gs_vector_free(&root->addresses);
  gs_map_free(&root->owners);
  free(root);
}

// A kernel's outputs are numbered together.
gs_id gs_ms_root_find(const gs_ms_root *root, const char *owner, int64_t slot) {
  uintptr_t first = (uintptr_t)gs_map_get(&root->owners, owner);
  if (!first || slot < 0 || (uint64_t)slot > root->addresses.count - first) return GS_NONE;
  gs_id id = (gs_id)(first - 1 + (uintptr_t)slot);
  return root->addresses.items[id].slot == slot ? id : GS_NONE;
}
