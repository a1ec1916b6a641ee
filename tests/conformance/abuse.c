#include <math.h>
#include <string.h>

#include "base/random.h"
#include "conformance/interpreter.h"
#include "tensor/convert.h"

enum { VARIATIONS = 60, MOST = 20, LARGEST_BYTES = 1 << 18 };

static uint64_t drawn;

static size_t below(size_t limit) { return gs_random_bits(1, drawn++) % limit; }

static int64_t odd_integer(void) {
  static const int64_t extremes[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, INT64_C(1) << 40, 1 << 30};
  return below(4) ? (int64_t)below(10) - 4 : extremes[below(GS_COUNT(extremes))];
}

static double odd_float(void) {
  static const double extremes[] = {NAN, INFINITY, -INFINITY, 1e30, -1e30, 1e-30, 0, -1, 0.5};
  return extremes[below(GS_COUNT(extremes))];
}

// Refuses what is large, which keeps the test quick and also exercises running out of memory.
static void *take(gs_allocator *self, size_t size_bytes) {
  (void)self;
  void *block = NULL;
  return size_bytes <= LARGEST_BYTES && posix_memalign(&block, 64, size_bytes) == 0 ? block : NULL;
}

static void give_back(gs_allocator *self, void *block, size_t size_bytes) {
  (void)self, (void)size_bytes;
  free(block);
}

// Like `like`, but for its type, its rank, one size or one element.
static gs_tensor *odd_tensor(const gs_tensor *like) {
  static const gs_dtype dtypes[] = {GS_FLOAT32, GS_FLOAT16, GS_FLOAT64, GS_INT64,      GS_INT32,
                                    GS_UINT8,   GS_BOOL,    GS_INT4,    GS_FLOAT8_E5M2};
  bool is_plain = like && gs_tensor_has_elements(like);
  gs_shape shape = is_plain ? like->shape : *GS_SCALAR;
  size_t change = below(6);
  gs_dtype dtype = is_plain && change ? like->dtype : dtypes[below(GS_COUNT(dtypes))];
  if (change == 1 && shape.rank) shape.rank = below(shape.rank);
  if (change == 2 && shape.rank < GS_MAX_RANK) shape.dims[shape.rank++] = (int64_t)below(3);
  if (change == 3 && shape.rank) shape.dims[below(shape.rank)] = (int64_t)below(4);
  gs_tensor *tensor = NULL;
  if (gs_tensor_create(NULL, dtype, &shape, &tensor, &(gs_error){0}) != GS_OK) return NULL;
  memset(tensor->data, 0, gs_tensor_bytes(tensor));
  if (is_plain) gs_convert(dtype, tensor->data, like->dtype, like->data, GS_MIN(like->count, tensor->count));
  if (change < 4 || !tensor->count) return tensor;
  size_t offset = below(tensor->count);
  if (gs_dtype_is_float(dtype))
    gs_element_set(dtype, tensor->data, offset, odd_float());
  else
    gs_convert(dtype, (char *)tensor->data + offset * gs_dtype_size(dtype), GS_INT64,
               &(int64_t){odd_integer()}, 1);
  return tensor;
}

static void change_attribute(gs_attribute *attribute, int64_t ints[MOST], float floats[MOST]) {
  if (attribute->count == 0 || attribute->count > MOST) return;
  if (attribute->type == GS_ATTRIBUTE_INTS) {
    attribute->ints = memcpy(ints, attribute->ints, attribute->count * sizeof *ints);
    ints[below(attribute->count)] = odd_integer();
  } else if (attribute->type == GS_ATTRIBUTE_FLOATS) {
    attribute->floats = memcpy(floats, attribute->floats, attribute->count * sizeof *floats);
    floats[below(attribute->count)] = (float)odd_float();
  }
  if (attribute->is_list && !below(4)) attribute->count--;
}

static void try_variation(const gs_call *original) {
  static gs_allocator frugal = {take, give_back};
  gs_tensor *inputs[MOST] = {0}, *outputs[MOST] = {0};
  gs_attribute attributes[MOST];
  int64_t ints[MOST];
  float floats[MOST];
  gs_node node = *original->node;
  gs_call call = *original;
  for (size_t i = 0; i < call.input_count; i++) inputs[i] = gs_tensor_retain(original->inputs[i]);
  for (size_t i = 0; i < node.attributes.count; i++) attributes[i] = node.attributes.items[i];
  node.attributes.items = attributes;
  if (node.attributes.count && !below(3))
    change_attribute(&attributes[below(node.attributes.count)], ints, floats);
  else if (node.attributes.count && !below(8))
    node.attributes.count--;
  if (!below(16)) call.input_count = below(call.input_count + 2);
  if (!below(16)) call.output_count = below(call.output_count + 2);
  for (size_t changes = below(3); changes && call.input_count; changes--) {
    gs_tensor **input = &inputs[below(call.input_count)];
    gs_tensor_replace(input, below(20) ? odd_tensor(*input) : NULL);
  }
  call.node = &node;
  call.inputs = inputs;
  call.outputs = outputs;
  call.allocator = &frugal;
  call.shapes_only = !below(8);
  call.err = &(gs_error){0};
  gs_status status = call.services->run_nested(&call);
  if (status != GS_OK && !call.err->message[0]) abort();
  for (size_t i = 0; i < MOST; i++) {
    gs_tensor_release(inputs[i]);
    gs_tensor_release(outputs[i]);
  }
}

void abuse(const gs_call *call) {
  // The long expansions of functions only repeat what other cases hold.
  if (call->op->flags & GS_OP_BODIES || call->graph->nodes.count > 4 ||
      GS_MAX(GS_MAX(call->input_count, call->output_count) + 1, call->node->attributes.count) >= MOST)
    return;
  if (call->input_count && call->inputs[0] && gs_tensor_bytes(call->inputs[0]) > LARGEST_BYTES / 8) return;
  drawn = gs_hash(call->graph->name, strlen(call->graph->name));
  for (size_t i = 0; i < VARIATIONS; i++) try_variation(call);
}
