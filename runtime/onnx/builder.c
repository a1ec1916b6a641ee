// Strings and lists go into the graph's arena, whose `failed` is checked before any of them is used.
#include "onnx/builder.h"

#include <string.h>

#include "base/text.h"
#include "onnx/functions.h"
#include "onnx/order.h"
#include "onnx/origin.h"

typedef struct builder {
  gs_onnx_source *source;
  const Onnx__Model *model;
  gs_graph *graph;
  gs_arena *arena;
  gs_onnx_functions functions;
  gs_error *err;
} builder;

// The call of a function that is being built.
typedef struct call {
  const Onnx__Function *function;
  const Onnx__Node *node;
  const struct call *caller;
  const char *prefix;  // for the names of its nodes and values
} call;

// The names that one block can see.
typedef struct scope {
  const struct scope *outer;  // NULL at the top, and in a function
  const call *call;           // NULL outside functions
  const char *path;           // its owner's scope path
  gs_id block;
  size_t depth;
  gs_map values;  // the number plus one
  gs_map declarations;
} scope;

static gs_status build_block(builder *b, scope *s, gs_id owner, const char *label,
                             const Onnx__Graph *message);

static gs_status check_memory(const builder *b) {
  return b->arena->failed ? gs_out_of_memory(b->err) : GS_OK;
}

// ---- Values

static gs_type read_type(builder *b, const Onnx__Type *message) {
  gs_type type = {0};
  while (message && (message->sequence || message->maybe)) {
    *(message->sequence ? &type.sequence : &type.optional) = true;
    message = (message->sequence ? message->sequence : message->maybe)->member;
  }
  if (!message || !message->tensor) return type;
  type.dtype = gs_dtype_from_onnx(message->tensor->dtype);
  const Onnx__Type__Shape *shape = message->tensor->shape;
  if (!shape) return type;
  int64_t *dims = GS_ARENA_NEW(b->arena, int64_t, shape->n_dims);
  const char **names = GS_ARENA_NEW(b->arena, const char *, shape->n_dims);
  for (size_t axis = 0; dims && names && axis < shape->n_dims; axis++) {
    const Onnx__Type__Dim *dim = shape->dims[axis];
    dims[axis] = dim->has_size && dim->size >= 0 ? dim->size : -1;
    names[axis] = dim->name ? gs_arena_string(b->arena, dim->name) : "";
  }
  type.has_shape = true;
  type.rank = shape->n_dims;
  type.dims = dims;
  type.dim_names = names;
  return type;
}

static gs_status bind_name(builder *b, scope *s, const char *name, gs_id id) {
  return gs_map_put(&s->values, name, (void *)((uintptr_t)id + 1)) ? GS_OK : gs_out_of_memory(b->err);
}

static gs_status define_value(builder *b, scope *s, const char *name, gs_kind kind, gs_id *out_id) {
  if (gs_map_get(&s->values, name))
    return gs_fail(b->err, GS_INVALID_ARGUMENT, "value '%s' is defined twice", name);
  *out_id = (gs_id)b->graph->values.count;
  const Onnx__Declaration *declaration = gs_map_get(&s->declarations, name);
  bool gradient = kind == GS_ACTIVATION && (gs_ends_with(name, ".grad") || gs_ends_with(name, "_grad"));
  gs_value value = {.name = gs_arena_format(b->arena, "%s%s", s->call ? s->call->prefix : "", name),
                    .kind = gradient ? GS_GRADIENT : kind,
                    .type = read_type(b, declaration ? declaration->type : NULL),
                    .block = s->block,
                    .update = GS_NONE};
  // Bodies may reuse names. The root's own values keep theirs, even those that are defined later.
  const scope *top = s;
  while (top->outer) top = top->outer;
  bool reserved = top != s && !top->call && gs_map_get(&top->declarations, name);
  for (; value.name && (reserved || gs_graph_find_value(b->graph, value.name) != GS_NONE); reserved = false)
    value.name = gs_arena_format(b->arena, "%s#%u", value.name, s->block);
  GS_TRY(check_memory(b));
  GS_TRY(gs_graph_add_value(b->graph, &value, b->err));
  return bind_name(b, s, name, *out_id);
}

static gs_status find_value(builder *b, const scope *s, const char *name, gs_id *out_id) {
  *out_id = GS_NONE;
  if (!*name) return GS_OK;
  for (; s; s = s->outer) {
    uintptr_t found = (uintptr_t)gs_map_get(&s->values, name);
    *out_id = (gs_id)(found - 1);
    if (found) return GS_OK;
  }
  return gs_fail(b->err, GS_INVALID_ARGUMENT, "nothing defines the value '%s'", name);
}

// Leaves NULL for a type that has no elements here, to be refused later along with all else that is missing.
static gs_status read_tensor(builder *b, const Onnx__Tensor *dense, const Onnx__SparseTensor *sparse,
                             bool may_pack, gs_tensor **out_tensor) {
  gs_status status =
      sparse ? gs_onnx_sparse_tensor(b->source, sparse, out_tensor, b->err)
             : (may_pack ? gs_onnx_packed_tensor : gs_onnx_tensor)(b->source, dense, out_tensor, b->err);
  if (status == GS_OK) return gs_graph_keep(b->graph, gs_tensor_retain(*out_tensor), b->err);
  *out_tensor = NULL;
  return status == GS_UNIMPLEMENTED && !sparse ? GS_OK : status;
}

static void set_initial(gs_value *value, gs_tensor *tensor) {
  value->initial = tensor;
  value->type = (gs_type){tensor->dtype, true, .rank = tensor->shape.rank, .dims = tensor->shape.dims};
}

static gs_status define_parameter(builder *b, scope *s, const Onnx__Tensor *dense,
                                  const Onnx__SparseTensor *sparse) {
  const char *name = gs_onnx_text(dense ? dense->name : NULL);
  gs_tensor *tensor;
  gs_status status = read_tensor(b, dense, sparse, true, &tensor);
  if (status != GS_OK) {
    gs_error_prefix(b->err, "initializer '%s'", name);
    return status;
  }
  gs_id id;
  GS_TRY(define_value(b, s, name, GS_PARAMETER, &id));
  gs_value *value = &b->graph->values.items[id];
  value->type = (gs_type){.dtype = gs_dtype_from_onnx(dense ? dense->dtype : 0)};
  if (tensor) set_initial(value, tensor);
  return GS_OK;
}

// ---- Attributes

static const Onnx__Attribute *attribute_named(Onnx__Attribute *const *list, size_t count, const char *name) {
  for (size_t i = 0; i < count; i++)
    if (!strcmp(gs_onnx_text(list[i]->name), name)) return list[i];
  return NULL;
}

// Follows a reference out through the calls. NULL if neither a caller nor a default gives a value.
static const Onnx__Attribute *dereference(const call *c, const Onnx__Attribute *attribute) {
  if (!attribute || !*gs_onnx_text(attribute->refers_to)) return attribute;
  if (!c) return NULL;
  const Onnx__Attribute *given = dereference(
      c->caller, attribute_named(c->node->attributes, c->node->n_attributes, attribute->refers_to));
  return given ? given
               : attribute_named(c->function->defaults, c->function->n_defaults, attribute->refers_to);
}

#define FORM(NAME) ONNX__ATTRIBUTE__FORM__##NAME

// That of the field which is set. A writer may leave out a zero, and an empty list has no field.
static Onnx__Attribute__Form form_held(const Onnx__Attribute *m) {
  const bool is_set[] = {[FORM(FLOAT)] = m->has_one_float, [FORM(INT)] = m->has_one_int,
                         [FORM(TEXT)] = m->text,           [FORM(TENSOR)] = m->tensor,
                         [FORM(GRAPH)] = m->graph,         [FORM(FLOATS)] = m->n_floats,
                         [FORM(INTS)] = m->n_ints,         [FORM(TEXTS)] = m->n_texts,
                         [FORM(SPARSE)] = m->sparse,       [FORM(TYPE)] = m->type};
  if ((size_t)m->form < GS_COUNT(is_set) && is_set[m->form]) return m->form;
  for (size_t form = GS_COUNT(is_set); form--;)
    if (is_set[form]) return (Onnx__Attribute__Form)form;
  return m->form;
}

static void read_list(builder *b, const Onnx__Attribute *m, Onnx__Attribute__Form form, gs_attribute *out) {
  out->is_list = form == FORM(FLOATS) || form == FORM(INTS) || form == FORM(TEXTS);
  if (form == FORM(FLOAT) || form == FORM(FLOATS)) {
    out->type = GS_ATTRIBUTE_FLOATS;
    out->count = out->is_list ? m->n_floats : 1;
    out->floats =
        gs_arena_copy(b->arena, out->is_list ? m->floats : &m->one_float, out->count, sizeof(float));
  } else if (form == FORM(INT) || form == FORM(INTS)) {
    out->type = GS_ATTRIBUTE_INTS;
    out->count = out->is_list ? m->n_ints : 1;
    out->ints = gs_arena_copy(b->arena, out->is_list ? m->ints : &m->one_int, out->count, sizeof(int64_t));
  } else {
    out->type = GS_ATTRIBUTE_STRINGS;
    out->count = out->is_list ? m->n_texts : 1;
    const char **strings = GS_ARENA_NEW(b->arena, const char *, out->count);
    for (size_t i = 0; strings && i < out->count; i++)
      strings[i] = gs_arena_string(b->arena, gs_onnx_text(out->is_list ? m->texts[i] : m->text));
    out->strings = strings;
  }
}

static gs_status read_attribute(builder *b, const scope *s, gs_id node, const Onnx__Attribute *m,
                                gs_attribute *out) {
  Onnx__Attribute__Form form = form_held(m);
  if (m->form && form != m->form)
    return gs_fail(b->err, GS_INVALID_ARGUMENT, "attribute '%s' holds another type than it declares",
                   out->name);
  if (m->graph) {
    const char *label = !strcmp(out->name, "then_branch")   ? "then"
                        : !strcmp(out->name, "else_branch") ? "else"
                                                            : "body";
    out->type = GS_ATTRIBUTE_BLOCK;
    out->block = (gs_id)b->graph->blocks.count;
    scope body = {
        .outer = s, .call = s->call, .path = b->graph->nodes.items[node].scope, .depth = s->depth + 1};
    return build_block(b, &body, node, label, m->graph);
  }
  if (m->tensor || m->sparse) {
    out->type = GS_ATTRIBUTE_TENSOR;
    GS_TRY(read_tensor(b, m->tensor, m->sparse, false, &out->tensor));
    if (out->tensor) return GS_OK;
  }
  if ((form >= FORM(FLOAT) && form <= FORM(TEXT)) || (form >= FORM(FLOATS) && form <= FORM(TEXTS))) {
    read_list(b, m, form, out);
    return GS_OK;
  }
  // What has no elements here, such as a list of graphs, is kept as a bare type.
  gs_type type = m->tensor ? (gs_type){.dtype = gs_dtype_from_onnx(m->tensor->dtype)} : read_type(b, m->type);
  out->type = GS_ATTRIBUTE_TYPE;
  out->declared = gs_arena_copy(b->arena, &type, 1, sizeof type);
  return GS_OK;
}

static gs_status require_declared(builder *b, const Onnx__Function *function, const char *name) {
  gs_nearest nearest = {.wanted = name};
  size_t plain = function->n_attribute_names;
  for (size_t i = 0; i < plain + function->n_defaults; i++) {
    const char *known =
        i < plain ? function->attribute_names[i] : gs_onnx_text(function->defaults[i - plain]->name);
    if (!strcmp(known, name)) return GS_OK;
    gs_nearest_offer(&nearest, known);
  }
  return gs_fail(b->err, GS_INVALID_ARGUMENT, "function '%s' has no attribute '%s'%s",
                 gs_onnx_text(function->name), name, gs_nearest_hint(&nearest));
}

// An operator's attributes are checked against its signature, later. A function's are declared in the file.
static gs_status check_for_functions(builder *b, const scope *s, const Onnx__Node *node,
                                     const Onnx__Function *callee, const Onnx__Attribute *attribute) {
  const char *name = gs_onnx_text(attribute->name), *referred = gs_onnx_text(attribute->refers_to);
  if (*referred && !s->call)
    return gs_fail(b->err, GS_INVALID_ARGUMENT, "attribute '%s' refers to '%s' outside any function", name,
                   referred);
  if (*referred) GS_TRY(require_declared(b, s->call->function, referred));
  if (!callee) return GS_OK;
  if (attribute_named(node->attributes, node->n_attributes, name) != attribute)
    return gs_fail(b->err, GS_INVALID_ARGUMENT, "attribute '%s' is given twice", name);
  return require_declared(b, callee, name);
}

static gs_status read_attributes(builder *b, const scope *s, gs_id node, const Onnx__Node *message,
                                 const Onnx__Function *callee) {
  gs_attribute *attributes = GS_ARENA_NEW(b->arena, gs_attribute, message->n_attributes);
  size_t count = 0;
  for (size_t i = 0; attributes && i < message->n_attributes; i++) {
    GS_TRY(check_for_functions(b, s, message, callee, message->attributes[i]));
    const Onnx__Attribute *given = dereference(s->call, message->attributes[i]);
    if (!given || (callee && given->graph)) continue;  // a call's graph is built where its function uses it
    attributes[count] =
        (gs_attribute){gs_arena_string(b->arena, gs_onnx_text(message->attributes[i]->name)), .count = 1};
    GS_TRY(check_memory(b));
    GS_TRY(read_attribute(b, s, node, given, &attributes[count++]));
  }
  b->graph->nodes.items[node].attributes.items = attributes;
  b->graph->nodes.items[node].attributes.count = count;
  return check_memory(b);
}

// ---- Nodes

static int find_opset(Onnx__Opset *const *opsets, size_t count, const char *domain) {
  for (size_t i = 0; i < count; i++)
    if (!strcmp(gs_onnx_domain(opsets[i]->domain), domain))
      return (int)GS_MIN(GS_MAX(opsets[i]->version, 1), INT32_MAX);
  return 0;
}

// 0 for an operator of ONNX's own whose opset is not given, as its meaning would be a guess.
static int opset_of(const builder *b, const call *c, const char *domain) {
  int opset = c ? find_opset(c->function->opsets, c->function->n_opsets, domain) : 0;
  if (!opset) opset = find_opset(b->model->opsets, b->model->n_opsets, domain);
  return opset ? opset : *domain || !b->model->n_opsets;
}

// The body is a graph whose inputs and outputs are those that this call has.
static gs_status build_call(builder *b, const scope *s, gs_id id, const Onnx__Node *message,
                            const Onnx__Function *function) {
  if (message->n_inputs > function->n_inputs || message->n_outputs > function->n_outputs)
    return gs_fail(b->err, GS_INVALID_ARGUMENT, "it has more inputs or outputs than its function");
  gs_node node = b->graph->nodes.items[id];
  size_t count = message->n_inputs + message->n_outputs;
  Onnx__Declaration *declarations = GS_ARENA_NEW(&b->source->arena, Onnx__Declaration, count);
  Onnx__Declaration **list = GS_ARENA_NEW(&b->source->arena, Onnx__Declaration *, count);
  call c = {function, message, s->call, gs_arena_format(b->arena, "%s/", node.name)};
  if (!declarations || !list || !c.prefix) return gs_out_of_memory(b->err);
  for (size_t i = 0; i < count; i++) {
    declarations[i].name =
        i < message->n_inputs ? function->inputs[i] : function->outputs[i - message->n_inputs];
    list[i] = &declarations[i];
  }
  Onnx__Graph body = {.n_nodes = function->n_nodes,
                      .nodes = function->nodes,
                      .n_inputs = message->n_inputs,
                      .inputs = list,
                      .n_outputs = message->n_outputs,
                      .outputs = list + message->n_inputs};
  return build_block(b, &(scope){.call = &c, .path = node.scope, .depth = s->depth + 1}, id, "call", &body);
}

static const char *name_node(builder *b, const scope *s, const Onnx__Node *message, size_t index) {
  const char *prefix = s->call ? s->call->prefix : "";
  const char *name =
      *gs_onnx_text(message->name) ? gs_arena_format(b->arena, "%s%s", prefix, message->name) : NULL;
  if (!name || gs_graph_find_node(b->graph, name) != GS_NONE)
    name = gs_arena_format(b->arena, "%s%s_%zu", prefix, gs_onnx_text(message->op), index);
  while (name && gs_graph_find_node(b->graph, name) != GS_NONE)
    name = gs_arena_format(b->arena, "%s#%u", name, s->block);
  return name;
}

static gs_status connect_node(builder *b, scope *s, gs_id id, const Onnx__Node *message,
                              const Onnx__Function *function) {
  gs_node node = b->graph->nodes.items[id];  // its bodies may move it
  if (!node.opset && !function)
    return gs_fail(b->err, GS_INVALID_ARGUMENT, "the model names no opset for ONNX's own operators");
  for (size_t i = 0; i < message->n_inputs; i++)
    GS_TRY(find_value(b, s, message->inputs[i], &node.inputs.items[i]));
  GS_TRY(read_attributes(b, s, id, message, function));
  if (function) GS_TRY(build_call(b, s, id, message, function));
  for (size_t i = 0; i < message->n_outputs; i++) {
    node.outputs.items[i] = GS_NONE;
    if (*message->outputs[i])
      GS_TRY(define_value(b, s, message->outputs[i], GS_ACTIVATION, &node.outputs.items[i]));
  }
  return GS_OK;
}

static gs_status build_node(builder *b, scope *s, const Onnx__Node *message, size_t index) {
  const Onnx__Function *function = gs_onnx_function_of(&b->functions, message);
  gs_node node = {.name = name_node(b, s, message, index),
                  .op = gs_arena_string(b->arena, gs_onnx_text(message->op)),
                  .domain = gs_arena_string(b->arena, gs_onnx_domain(message->domain)),
                  .opset = opset_of(b, s->call, gs_onnx_domain(message->domain)),
                  .is_call = function != NULL,
                  .block = s->block,
                  .inputs = {GS_ARENA_NEW(b->arena, gs_id, message->n_inputs), message->n_inputs},
                  .outputs = {GS_ARENA_NEW(b->arena, gs_id, message->n_outputs), message->n_outputs}};
  gs_onnx_read_origin(message, s->path, b->arena, &node);
  if (b->source->arena.failed || b->arena->failed) return gs_out_of_memory(b->err);
  GS_TRY(gs_graph_add_node(b->graph, &node, b->err));
  gs_status status = connect_node(b, s, (gs_id)b->graph->nodes.count - 1, message, function);
  if (status != GS_OK && s->depth < 3) gs_error_prefix(b->err, "node '%s'", node.name);
  return status;
}

// ---- Blocks

static gs_status declare(builder *b, scope *s, Onnx__Declaration *const *list, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!gs_map_put(&s->declarations, gs_onnx_text(list[i]->name), list[i])) return gs_out_of_memory(b->err);
  return GS_OK;
}

static gs_status declare_all(builder *b, scope *s, const Onnx__Graph *message) {
  static Onnx__Declaration untyped;
  for (size_t i = 0; !s->depth && i < message->n_nodes; i++)
    for (size_t j = 0; j < message->nodes[i]->n_outputs; j++)
      if (!gs_map_put(&s->declarations, message->nodes[i]->outputs[j], &untyped))
        return gs_out_of_memory(b->err);
  GS_TRY(declare(b, s, message->declarations, message->n_declarations));
  GS_TRY(declare(b, s, message->outputs, message->n_outputs));
  return declare(b, s, message->inputs, message->n_inputs);
}

static gs_status define_inputs(builder *b, scope *s, const Onnx__Graph *message, gs_ids *inputs) {
  for (size_t i = 0; i < message->n_initializers; i++)
    GS_TRY(define_parameter(b, s, message->initializers[i], NULL));
  for (size_t i = 0; i < message->n_sparse_initializers; i++)
    GS_TRY(define_parameter(b, s, message->sparse_initializers[i]->values, message->sparse_initializers[i]));
  for (size_t i = 0; i < message->n_inputs; i++) {
    const char *name = gs_onnx_text(message->inputs[i]->name);
    uintptr_t known = (uintptr_t)gs_map_get(&s->values, name);
    if (known && b->graph->values.items[known - 1].kind == GS_PARAMETER) {
      gs_type type = read_type(b, message->inputs[i]->type);
      if (!s->depth)
        b->graph->values.items[known - 1].input_type = gs_arena_copy(b->arena, &type, 1, sizeof type);
      GS_TRY(check_memory(b));
      continue;
    }
    GS_TRY(define_value(b, s, name, s->depth ? GS_ACTIVATION : GS_INPUT, &inputs->items[inputs->count++]));
  }
  if (!s->call || s->outer) return GS_OK;
  gs_ids given = b->graph->nodes.items[b->graph->blocks.items[s->block].owner].inputs;
  for (size_t i = 0; i < s->call->function->n_inputs; i++)
    if (i >= given.count || given.items[i] == GS_NONE)
      GS_TRY(bind_name(b, s, s->call->function->inputs[i], GS_NONE));
  return GS_OK;
}

static gs_status fill_block(builder *b, scope *s, const Onnx__Graph *message) {
  gs_ids inputs = {.items = GS_ARENA_NEW(b->arena, gs_id, message->n_inputs)};
  gs_ids outputs = {GS_ARENA_NEW(b->arena, gs_id, message->n_outputs), message->n_outputs};
  size_t *order = GS_ARENA_NEW(&b->source->arena, size_t, message->n_nodes);
  if (!inputs.items || !outputs.items || !order) return gs_out_of_memory(b->err);
  GS_TRY(gs_onnx_order_nodes(message, order, b->err));
  GS_TRY(declare_all(b, s, message));
  GS_TRY(define_inputs(b, s, message, &inputs));
  for (size_t i = 0; i < message->n_nodes; i++) GS_TRY(build_node(b, s, message->nodes[order[i]], order[i]));
  for (size_t i = 0; i < message->n_outputs; i++) {
    GS_TRY(find_value(b, s, gs_onnx_text(message->outputs[i]->name), &outputs.items[i]));
    if (outputs.items[i] == GS_NONE)
      return gs_fail(b->err, GS_INVALID_ARGUMENT, "output %zu has no value", i);
  }
  b->graph->blocks.items[s->block].inputs = inputs;
  b->graph->blocks.items[s->block].outputs = outputs;
  return GS_OK;
}

static gs_status build_block(builder *b, scope *s, gs_id owner, const char *label,
                             const Onnx__Graph *message) {
  if (s->depth > GS_MAX_NESTING)
    return gs_fail(b->err, GS_INVALID_ARGUMENT, "is nested too deeply: the limit is %d levels of bodies%s",
                   GS_MAX_NESTING, s->call ? ", and a function may not call itself" : "");
  s->block = (gs_id)b->graph->blocks.count;
  GS_TRY(gs_graph_add_block(b->graph, &(gs_block){.owner = owner, .label = label}, b->err));
  gs_status status = fill_block(b, s, message);
  gs_map_free(&s->values);
  gs_map_free(&s->declarations);
  return status;
}

// ---- The model

static bool is_only_gathered(const gs_graph *graph, const gs_value *value) {
  gs_id id = (gs_id)(value - graph->values.items);
  GS_EACH (consumer, value->consumers) {
    const gs_node *node = &graph->nodes.items[*consumer];
    if (node->is_call || strcmp(node->op, "GatherBlockQuantized") != 0 || node->inputs.items[0] != id)
      return false;
  }
  GS_EACH (output, graph->blocks.items[0].outputs)
    if (*output == id) return false;
  return !value->leaves_body && !value->input_type;
}

// Only the operator that looks up embeddings reads 4-bit weights as they lie in the file.
static gs_status unpack_weights(gs_graph *graph, gs_error *err) {
  GS_EACH (value, graph->values) {
    gs_tensor *packed = value->initial, *unpacked;
    if (!packed || !packed->packs || is_only_gathered(graph, value)) continue;
    GS_TRY(gs_tensor_unpack(NULL, packed, packed->packs, &unpacked, err));
    GS_TRY(gs_graph_keep(graph, unpacked, err));
    gs_tensor_evict_pages(packed);
    set_initial(value, unpacked);
  }
  return GS_OK;
}

gs_status gs_onnx_build(gs_onnx_source *source, const Onnx__Graph *message, gs_graph *graph, gs_error *err) {
  builder b = {.source = source,
               .model = source->message,
               .graph = graph,
               .arena = &graph->arena,
               .functions.source = source,
               .err = err};
  gs_status status = gs_onnx_index_functions(&b.functions, err);
  if (status == GS_OK) status = gs_onnx_check_unfolding(&b.functions, message, err);
  if (status == GS_OK) status = build_block(&b, &(scope){.path = ""}, GS_NONE, "", message);
  gs_onnx_functions_free(&b.functions);
  if (status == GS_OK) status = gs_graph_finish(graph, err);
  return status == GS_OK ? unpack_weights(graph, err) : status;
}
