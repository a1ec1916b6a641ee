// Messages are built in an arena, and borrow the strings and elements of the graph. Once the arena has failed
// they may be incomplete, and are never packed.
#include "onnx/write.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "graph/lookup.h"
#include "onnx/source.h"

typedef GS_VECTOR(Onnx__Node *) node_list;

typedef struct writer {
  const gs_graph *graph;
  const char **names;  // by value, where it is not to have its own
  GS_VECTOR(Onnx__Opset *) opsets;
  gs_arena arena;
} writer;

#define NEW(w, T, ...) ((T *)gs_arena_copy(&(w)->arena, &(T)__VA_ARGS__, 1, sizeof(T)))
#define LIST(w, T, count) GS_ARENA_NEW(&(w)->arena, T, count)

// ---- Tensors and types

static ProtobufCBinaryData raw_bytes(writer *w, const gs_tensor *tensor) {
  unsigned bits = gs_dtype_table[tensor->dtype].bits;
  if (bits >= 8 || tensor->dtype == GS_BOOL)
    return (ProtobufCBinaryData){gs_tensor_bytes(tensor), tensor->data};
  size_t size = (tensor->count * bits + 7) / 8;
  uint8_t *packed = GS_ARENA_NEW(&w->arena, uint8_t, size);
  const uint8_t *elements = tensor->data;
  for (size_t i = 0; packed && i < tensor->count; i++)
    packed[i * bits / 8] |= (uint8_t)((elements[i] & ((1u << bits) - 1)) << i * bits % 8);
  return (ProtobufCBinaryData){size, packed};
}

static Onnx__Tensor *encode_tensor(writer *w, const char *name, const gs_tensor *tensor) {
  Onnx__Tensor *message = NEW(w, Onnx__Tensor, ONNX__TENSOR__INIT);
  if (!message) return NULL;
  message->name = (char *)name;
  message->has_dtype = message->has_raw = true;
  message->dtype = (int32_t)tensor->dtype;
  message->n_dims = tensor->shape.rank;
  message->dims = (int64_t *)tensor->shape.dims;
  message->raw = raw_bytes(w, tensor);
  if (!tensor->packs) return message;
  message->dtype = (int32_t)tensor->packs;
  message->dims = gs_arena_copy(&w->arena, message->dims, message->n_dims, sizeof *message->dims);
  if (message->dims) message->dims[message->n_dims - 1] *= 2;
  return message;
}

static Onnx__Type__Shape *encode_shape(writer *w, const gs_type *type) {
  Onnx__Type__Shape *shape = NEW(w, Onnx__Type__Shape, ONNX__TYPE__SHAPE__INIT);
  if (!shape || !(shape->dims = LIST(w, Onnx__Type__Dim *, type->rank))) return NULL;
  for (; shape->n_dims < type->rank; shape->n_dims++) {
    Onnx__Type__Dim *dim = shape->dims[shape->n_dims] = NEW(w, Onnx__Type__Dim, ONNX__TYPE__DIM__INIT);
    const char *name = type->dim_names ? type->dim_names[shape->n_dims] : "";
    if (dim) dim->has_size = (dim->size = type->dims[shape->n_dims]) >= 0;
    if (dim && !dim->has_size && *name) dim->name = (char *)name;
  }
  return shape;
}

static Onnx__Type *encode_type(writer *w, gs_type type) {
  Onnx__Type *message = type.dtype ? NEW(w, Onnx__Type, ONNX__TYPE__INIT) : NULL;
  if (!message) return NULL;
  if (type.optional || type.sequence) {
    Onnx__Type__Of *of = NEW(w, Onnx__Type__Of, ONNX__TYPE__OF__INIT);
    *(type.optional ? &message->maybe : &message->sequence) = of;
    *(type.optional ? &type.optional : &type.sequence) = false;
    if (of) of->member = encode_type(w, type);
  } else if ((message->tensor = NEW(w, Onnx__Type__Dense, ONNX__TYPE__DENSE__INIT))) {
    message->tensor->has_dtype = true;
    message->tensor->dtype = (int32_t)type.dtype;
    if (type.has_shape) message->tensor->shape = encode_shape(w, &type);
  }
  return message;
}

// Nothing says what an empty sequence would have held.
static gs_type type_of(const gs_tensor *tensor) {
  if (tensor->dtype != GS_SEQUENCE)
    return (gs_type){tensor->dtype, true, .rank = tensor->shape.rank, .dims = tensor->shape.dims};
  gs_tensor *const *members = tensor->data;
  return (gs_type){tensor->count ? members[0]->dtype : GS_FLOAT32, .sequence = true};
}

static Onnx__Declaration *declare(writer *w, const char *name, gs_type type) {
  Onnx__Declaration *message = NEW(w, Onnx__Declaration, ONNX__DECLARATION__INIT);
  if (!message) return NULL;
  message->name = (char *)name;
  message->type = encode_type(w, type);
  return message;
}

// ---- Nodes

static char *name_of(const writer *w, gs_id value) {
  return (char *)(value == GS_NONE  ? ""
                  : w->names[value] ? w->names[value]
                                    : w->graph->values.items[value].name);
}

static char **names_of(writer *w, gs_ids ids) {
  char **names = LIST(w, char *, ids.count);
  for (size_t i = 0; names && i < ids.count; i++) names[i] = name_of(w, ids.items[i]);
  return names;
}

static void rename_all(writer *w, gs_ids ids, const char *const *names) {
  for (size_t i = 0; names && i < ids.count; i++)
    if (ids.items[i] != GS_NONE) w->names[ids.items[i]] = names[i];
}

static Onnx__Graph *encode_body(writer *w, gs_id id);

static void encode_numbers_or_texts(const gs_attribute *a, Onnx__Attribute *m) {
  if (a->type == GS_ATTRIBUTE_INTS) {
    m->form = a->is_list ? ONNX__ATTRIBUTE__FORM__INTS : ONNX__ATTRIBUTE__FORM__INT;
    m->ints = (int64_t *)a->ints;
    m->n_ints = a->is_list ? a->count : 0;
    if ((m->has_one_int = !a->is_list)) m->one_int = *a->ints;
  } else if (a->type == GS_ATTRIBUTE_FLOATS) {
    m->form = a->is_list ? ONNX__ATTRIBUTE__FORM__FLOATS : ONNX__ATTRIBUTE__FORM__FLOAT;
    m->floats = (float *)a->floats;
    m->n_floats = a->is_list ? a->count : 0;
    if ((m->has_one_float = !a->is_list)) m->one_float = *a->floats;
  } else {
    m->form = a->is_list ? ONNX__ATTRIBUTE__FORM__TEXTS : ONNX__ATTRIBUTE__FORM__TEXT;
    m->texts = (char **)a->strings;
    m->n_texts = a->is_list ? a->count : 0;
    if (!a->is_list) m->text = (char *)*a->strings;
  }
}

static Onnx__Attribute *encode_attribute(writer *w, const gs_attribute *attribute) {
  Onnx__Attribute *message = NEW(w, Onnx__Attribute, ONNX__ATTRIBUTE__INIT);
  if (!message) return NULL;
  message->name = (char *)attribute->name;
  message->has_form = true;
  switch (attribute->type) {
  case GS_ATTRIBUTE_TENSOR:
    message->form = ONNX__ATTRIBUTE__FORM__TENSOR;
    message->tensor = encode_tensor(w, NULL, attribute->tensor);
    if (!strcmp(attribute->name, "sparse_value")) message->name = "value";  // it is dense by now
    break;
  case GS_ATTRIBUTE_BLOCK:
    message->form = ONNX__ATTRIBUTE__FORM__GRAPH;
    message->graph = encode_body(w, attribute->block);
    break;
  case GS_ATTRIBUTE_TYPE:
    message->form = ONNX__ATTRIBUTE__FORM__TYPE;
    message->type = encode_type(w, *attribute->declared);
    break;
  default: encode_numbers_or_texts(attribute, message);
  }
  return message;
}

static void import_opset(writer *w, const char *domain, int version) {
  GS_EACH (opset, w->opsets)
    if (!strcmp((*opset)->domain, domain)) return;
  Onnx__Opset *opset = NEW(w, Onnx__Opset, ONNX__OPSET__INIT);
  if (!opset) return;
  opset->domain = (char *)domain;
  opset->has_version = true;
  opset->version = version;
  if (!gs_vector_push(&w->opsets, opset)) w->arena.failed = true;
}

static void add_node(writer *w, const gs_node *node, const char *name, node_list *nodes);

static void add_call(writer *w, const gs_node *call, node_list *nodes) {
  const gs_block *body = &w->graph->blocks.items[call->bodies.items[0]];
  rename_all(w, body->inputs, (const char *const *)names_of(w, call->inputs));
  int opset = GS_MAX(call->opset, 13);
  GS_EACH (id, body->nodes) {
    const gs_node *node = &w->graph->nodes.items[*id];
    add_node(w, node, node->name, nodes);
  }
  for (size_t i = 0; i < call->outputs.count; i++) {
    gs_node copy = {.op = "Identity",
                    .domain = "",
                    .opset = opset,
                    .inputs = {&body->outputs.items[i], 1},
                    .outputs = {&call->outputs.items[i], 1}};
    if (call->outputs.items[i] != GS_NONE) add_node(w, &copy, NULL, nodes);
  }
}

static void add_node(writer *w, const gs_node *node, const char *name, node_list *nodes) {
  if (node->is_call) {
    add_call(w, node, nodes);
    return;
  }
  import_opset(w, node->domain, node->opset);
  Onnx__Node *message = NEW(w, Onnx__Node, ONNX__NODE__INIT);
  if (!message || !(message->attributes = LIST(w, Onnx__Attribute *, node->attributes.count))) return;
  message->name = (char *)name;
  message->op = (char *)node->op;
  message->domain = (char *)node->domain;
  message->inputs = names_of(w, node->inputs);
  message->n_inputs = node->inputs.count;
  message->outputs = names_of(w, node->outputs);
  message->n_outputs = node->outputs.count;
  if (node->source.count)
    message->doc = gs_arena_format(&w->arena, "%s:%u", node->source.items->file, node->source.items->line);
  GS_EACH (attribute, node->attributes)
    message->attributes[message->n_attributes++] = encode_attribute(w, attribute);
  if (!gs_vector_push(nodes, message)) w->arena.failed = true;
}

// ---- Graphs

// Frees the list.
static Onnx__Graph *graph_of(writer *w, const char *name, node_list *nodes) {
  Onnx__Graph *message = NEW(w, Onnx__Graph, ONNX__GRAPH__INIT);
  if (message) {
    message->name = (char *)name;
    message->nodes = gs_arena_copy(&w->arena, nodes->items, nodes->count, sizeof(Onnx__Node *));
    message->n_nodes = nodes->count;
  }
  gs_vector_free(nodes);
  return message;
}

static Onnx__Declaration **declare_values(writer *w, gs_ids ids, size_t *out_count) {
  Onnx__Declaration **list = LIST(w, Onnx__Declaration *, *out_count = ids.count);
  for (size_t i = 0; list && i < ids.count; i++)
    list[i] = declare(w, name_of(w, ids.items[i]), w->graph->values.items[ids.items[i]].type);
  return list;
}

static bool is_stored_in(const gs_graph *graph, const gs_value *value, gs_id block) {
  if (value->block != block || !value->initial) return false;
  GS_EACH (output, graph->blocks.items[0].outputs)
    if (&graph->values.items[*output] == value) return true;
  return value->consumers.count || value->leaves_body || value->updated;
}

static Onnx__Graph *encode_body(writer *w, gs_id id) {
  const gs_block *block = &w->graph->blocks.items[id];
  node_list nodes = {0};
  GS_EACH (node, block->nodes)
    add_node(w, &w->graph->nodes.items[*node], w->graph->nodes.items[*node].name, &nodes);
  Onnx__Graph *message = graph_of(w, id ? block->label : w->graph->name, &nodes);
  size_t count = 0;
  GS_EACH (value, w->graph->values) count += is_stored_in(w->graph, value, id);
  if (!message || !(message->initializers = LIST(w, Onnx__Tensor *, count))) return NULL;
  GS_EACH (value, w->graph->values)
    if (is_stored_in(w->graph, value, id))
      message->initializers[message->n_initializers++] = encode_tensor(w, value->name, value->initial);
  message->inputs = declare_values(w, block->inputs, &message->n_inputs);
  message->outputs = declare_values(w, block->outputs, &message->n_outputs);
  return message;
}

static Onnx__Declaration **declare_tensors(writer *w, const gs_named_tensors *tensors, size_t *out_count) {
  Onnx__Declaration **list = LIST(w, Onnx__Declaration *, *out_count = tensors->count);
  for (size_t i = 0; list && i < tensors->count; i++)
    list[i] = declare(w, tensors->items[i].name, type_of(tensors->items[i].tensor));
  return list;
}

static Onnx__Graph *encode_excerpt(writer *w, const gs_onnx_excerpt *excerpt) {
  node_list nodes = {0};
  GS_EACH (piece, excerpt->pieces) {
    rename_all(w, piece->node->inputs, piece->inputs);
    rename_all(w, piece->node->captures, piece->captures);
    rename_all(w, piece->node->outputs, piece->outputs);
    add_node(w, piece->node, piece->name, &nodes);
  }
  Onnx__Graph *message = graph_of(w, w->graph->name, &nodes);
  if (!message || !(message->initializers = LIST(w, Onnx__Tensor *, excerpt->initializers.count)))
    return NULL;
  GS_EACH (named, excerpt->initializers)
    message->initializers[message->n_initializers++] = encode_tensor(w, named->name, named->tensor);
  message->inputs = declare_tensors(w, &excerpt->inputs, &message->n_inputs);
  message->outputs = declare_tensors(w, &excerpt->outputs, &message->n_outputs);
  return message;
}

// The oldest that has the opset's types, so that as many runtimes as possible load it.
static int64_t ir_version_for(const writer *w) {
  static const int64_t first_opsets[] = {19, 21, 23, 24, 25};
  int64_t version = 8;
  GS_EACH (opset, w->opsets)
    for (size_t i = 0; !*(*opset)->domain && i < GS_COUNT(first_opsets); i++)
      version += (*opset)->version >= first_opsets[i];
  return version;
}

// Frees the writer.
static gs_status pack(writer *w, const void *message, gs_bytes *out_bytes, gs_error *err) {
  *out_bytes = (gs_bytes){0};
  size_t size = w->arena.failed ? 0 : protobuf_c_message_get_packed_size(message);
  gs_status status = GS_OK;
  if (size > INT32_MAX)
    status =
        gs_fail(err, GS_RESOURCE_EXHAUSTED, "it would take %zu bytes, and an ONNX file holds 2 GB", size);
  else if (w->arena.failed || !gs_vector_reserve(out_bytes, size))
    status = gs_out_of_memory(err);
  else
    out_bytes->count = protobuf_c_message_pack(message, out_bytes->items);
  gs_vector_free(&w->opsets);
  gs_arena_free(&w->arena);
  return status;
}

static gs_status pack_model(writer *w, Onnx__Model model, gs_bytes *out_bytes, gs_error *err) {
  model.has_ir_version = true;
  model.ir_version = ir_version_for(w);
  model.producer = "graphstep";
  model.opsets = w->opsets.items;
  model.n_opsets = w->opsets.count;
  return pack(w, &model, out_bytes, err);
}

gs_status gs_onnx_write(const gs_onnx_excerpt *excerpt, gs_bytes *out_bytes, gs_error *err) {
  writer w = {.graph = excerpt->graph};
  Onnx__Model model = ONNX__MODEL__INIT;
  if ((w.names = LIST(&w, const char *, w.graph->values.count))) model.graph = encode_excerpt(&w, excerpt);
  model.doc = (char *)excerpt->description;
  return pack_model(&w, model, out_bytes, err);
}

gs_status gs_onnx_write_value(const char *name, const gs_tensor *tensor, gs_bytes *out_bytes, gs_error *err) {
  writer w = {0};
  if (tensor->dtype != GS_SEQUENCE) return pack(&w, encode_tensor(&w, name, tensor), out_bytes, err);
  Onnx__Container sequence = ONNX__CONTAINER__INIT;
  sequence.name = (char *)name;
  sequence.has_member_kind = sequence.member_kind = 1;
  sequence.tensors = LIST(&w, Onnx__Tensor *, sequence.n_tensors = tensor->count);
  for (size_t i = 0; sequence.tensors && i < tensor->count; i++)
    sequence.tensors[i] = encode_tensor(&w, NULL, ((gs_tensor *const *)tensor->data)[i]);
  return pack(&w, &sequence, out_bytes, err);
}

// ---- Whole models

enum { MOST_INLINE_BYTES = 1900 << 20, LEAST_EXTERNAL_BYTES = 1024, PAGE_BYTES = 4096 };

// Adds the types of the root's own values, and its defaults as inputs. Before IR version 4 every initializer
// had to be listed as an input, and none could be overridden.
static void declare_the_rest(writer *w, Onnx__Graph *message, bool has_defaults) {
  const gs_graph *graph = w->graph;
  Onnx__Declaration **inputs = LIST(w, Onnx__Declaration *, graph->values.count);
  bool *is_output = LIST(w, bool, graph->values.count);
  message->declarations = LIST(w, Onnx__Declaration *, graph->values.count);
  if (w->arena.failed) return;
  for (size_t i = 0; i < message->n_inputs; i++) inputs[i] = message->inputs[i];
  message->inputs = inputs;
  GS_EACH (id, graph->blocks.items[0].outputs) is_output[*id] = true;
  GS_EACH (value, graph->values) {
    if (has_defaults && value->input_type && is_stored_in(graph, value, 0))
      inputs[message->n_inputs++] = declare(w, value->name, *value->input_type);
    if (!value->block && value->producer != GS_NONE && value->type.has_shape && value->type.dtype &&
        !is_output[value - graph->values.items])
      message->declarations[message->n_declarations++] = declare(w, value->name, value->type);
  }
}

static void point_outside(writer *w, Onnx__Tensor *tensor, const char *location, long offset) {
  char *keys[] = {"location", "offset", "length"},
       *values[] = {(char *)location, gs_arena_format(&w->arena, "%ld", offset),
                    gs_arena_format(&w->arena, "%zu", tensor->raw.len)};
  if (!(tensor->external = LIST(w, Onnx__Pair *, GS_COUNT(keys)))) return;
  for (; tensor->n_external < GS_COUNT(keys); tensor->n_external++) {
    Onnx__Pair *pair = tensor->external[tensor->n_external] = NEW(w, Onnx__Pair, ONNX__PAIR__INIT);
    if (pair) pair->key = keys[tensor->n_external], pair->value = values[tensor->n_external];
  }
  tensor->has_raw = false;
  tensor->has_is_external = tensor->is_external = true;
}

// Each starts on a page, so that it can be mapped. False, with errno set, if they cannot be written.
static bool move_weights_out(writer *w, const Onnx__Graph *message, const char *model_path) {
  size_t bytes = 0;
  for (size_t i = 0; i < message->n_initializers; i++) bytes += message->initializers[i]->raw.len;
  if (bytes <= MOST_INLINE_BYTES) return true;
  const char *path = gs_arena_format(&w->arena, "%s" GS_ONNX_DATA_ENDING, model_path);
  FILE *file = path ? fopen(path, "wbe") : NULL;
  bool ok = file;
  for (size_t i = 0; ok && i < message->n_initializers; i++) {
    Onnx__Tensor *tensor = message->initializers[i];
    if (tensor->raw.len < LEAST_EXTERNAL_BYTES) continue;
    long offset = (ftell(file) + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    ok = !fseek(file, offset, SEEK_SET) && fwrite(tensor->raw.data, tensor->raw.len, 1, file) == 1;
    point_outside(w, tensor, gs_path_last_part(path), offset);
  }
  return file && !fclose(file) && ok;
}

static bool write_file(const char *path, const gs_bytes *bytes) {
  FILE *file = fopen(path, "wbe");
  bool ok = file && fwrite(bytes->items, bytes->count, 1, file) == 1;
  return file && !fclose(file) && ok;
}

static gs_status save(const gs_graph *graph, const Onnx__Model *original, const char *path, gs_error *err) {
  writer w = {.graph = graph};
  Onnx__Model model = *original;
  model.n_functions = model.n_trainings = 0;
  model.graph = (w.names = LIST(&w, const char *, graph->values.count)) ? encode_body(&w, 0) : NULL;
  if (model.graph) declare_the_rest(&w, model.graph, original->ir_version >= 4);
  for (size_t i = 0; i < original->n_opsets; i++)
    if (!*gs_onnx_text(original->opsets[i]->domain)) import_opset(&w, "", (int)original->opsets[i]->version);
  int failure = !model.graph || w.arena.failed || move_weights_out(&w, model.graph, path) ? 0 : errno;
  gs_bytes bytes;
  gs_status status = pack_model(&w, model, &bytes, err);
  if (status == GS_OK && !failure && !write_file(path, &bytes)) failure = errno;
  gs_vector_free(&bytes);
  return failure ? gs_fail(err, GS_FAILED_PRECONDITION, "cannot write %s: %s", gs_path_last_part(path),
                           strerror(failure))
                 : status;
}

gs_status gs_onnx_save(const gs_graph *graph, const char *original, const char *path, gs_error *err) {
  gs_onnx_source source;
  gs_status status = gs_onnx_source_open(&source, original, NULL, &onnx__model__descriptor, err);
  if (status == GS_OK)
    status = save(graph, source.message, path, err);
  else
    gs_error_prefix(err, "%s", original);
  gs_onnx_source_close(&source);
  return status;
}
