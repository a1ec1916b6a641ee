// What kernels are written with. All of it belongs to the thread that makes the call.
//
// Failure is sticky. A helper that fails records the first cause in the call and gives something harmless:
// zero, an empty list or an empty tensor. So a kernel reads its arguments and composes other operators
// without a check at each step. Making or giving an output then reports the failure, and a kernel tests
// `call->failure` itself only before it loops over a temporary.
//
// Tensors from these helpers are temporaries: the call holds them until it ends.
#ifndef GS_OPS_KERNEL_H
#define GS_OPS_KERNEL_H

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ops/op.h"
#include "tensor/convert.h"

#define GS_ANYTHING (GS_ELEMENTS | GS_ONLY(GS_SEQUENCE) | GS_ONLY(GS_ABSENT))

// A tensor of no more elements than this may be a shape, so even a `shapes_only` call computes it.
enum { GS_TINY = 64 };

// Compiles a loop for each instruction set, to be chosen at load. Nothing is contracted or reordered, so all
// give the same bits. ThreadSanitizer cannot run the resolvers.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define GS_CLONED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define GS_CLONED
#endif

// Failing

void gs_call_fail(gs_call *call, gs_status status, const char *format, ...) GS_PRINTF(3, 4);
#define gs_refuse(call, ...) (gs_call_fail((call), GS_INVALID_ARGUMENT, __VA_ARGS__), GS_INVALID_ARGUMENT)
#define gs_lack(call, ...) (gs_call_fail((call), GS_UNIMPLEMENTED, __VA_ARGS__), GS_UNIMPLEMENTED)

// Each returns from the kernel unless all is well so far.
#define GS_REQUIRE(call, condition, ...)                     \
  do {                                                       \
    GS_TRY((call)->failure);                                 \
    if (!(condition)) return gs_refuse((call), __VA_ARGS__); \
  } while (0)
#define GS_REQUIRE_SHAPE(call, tensor, condition, what, expected) \
  GS_REQUIRE(call, condition, "%s has shape %s, and must %s", what, GS_SHAPE_OF(tensor), expected)
#define GS_SHAPE_OF(tensor) (gs_shape_format(&(tensor)->shape).text)

// Arguments (arguments.c)

static inline gs_tensor *gs_input(const gs_call *call, size_t index) {
  return index < call->input_count ? call->inputs[index] : NULL;
}

// For an input that the row's count of inputs does not ensure.
gs_tensor *gs_required_input(gs_call *call, size_t index);

static inline bool gs_wants(const gs_call *call, size_t output) {
  const gs_ids *named = &call->node->outputs;
  return output < call->output_count && (output >= named->count || named->items[output] != GS_NONE);
}

static inline bool gs_flag(const gs_call *call, const char *name, bool otherwise) {
  return gs_attribute_int(call->node, name, otherwise) != 0;
}

typedef struct gs_integers {
  const int64_t *items;  // NULL if the argument was left out
  size_t count;
} gs_integers;

// Many arguments were attributes in old opsets and are inputs now. These look for both; give GS_NO_INPUT or
// a NULL name for a form that never was.
#define GS_NO_INPUT SIZE_MAX
gs_integers gs_argument_integers(gs_call *call, size_t input, const char *name);
int64_t gs_argument_integer(gs_call *call, size_t input, const char *name, int64_t otherwise);
double gs_argument_number(gs_call *call, size_t input, const char *name, double otherwise);
gs_shape gs_argument_shape(gs_call *call, size_t input, const char *name);

// A size, such as a number of heads: between 1 and 2^31. Gives 1 after a failure.
int64_t gs_argument_size(gs_call *call, size_t input, const char *name, int64_t otherwise);

// The place of a string attribute among the choices in the row's signature. The first is the default.
int gs_argument_choice(gs_call *call, const char *name);

// Widens the tensor if an attribute such as "stash_type" asks for float64. Nothing is worked in less than
// float32.
gs_tensor *gs_in_precision(gs_call *call, gs_tensor *tensor, const char *name);

// An attribute that names a type in `allowed`.
gs_dtype gs_argument_dtype(gs_call *call, const char *name, gs_dtype otherwise, gs_dtypes allowed);

// Counts a negative axis from the end.
size_t gs_axis(gs_call *call, int64_t axis, size_t rank);
size_t gs_argument_axis(gs_call *call, int64_t otherwise, size_t rank);  // the attribute "axis"

// A set of axes, a bit for each.
typedef unsigned gs_axes;
gs_axes gs_axes_of(gs_call *call, gs_integers list, size_t rank);
static inline gs_axes gs_axes_between(size_t first, size_t end) {
  return ((1u << end) - 1) >> first << first;
}

// Counts a negative index from the end of an axis of `size`.
size_t gs_index(gs_call *call, int64_t index, int64_t size);

// Arithmetic on a model's numbers, which fails where it would overflow.
int64_t gs_plus(gs_call *call, int64_t a, int64_t b);
int64_t gs_times(gs_call *call, int64_t a, int64_t b);
int64_t gs_whole(gs_call *call, double number);

// Fail above GS_MAX_RANK.
void gs_shape_append(gs_call *call, gs_shape *shape, const int64_t *dims, size_t count);
gs_shape gs_shape_with_axis(gs_call *call, const gs_shape *shape, size_t axis, int64_t size);

// Outputs and temporaries (temporary.c)

// Creates the only output. Also gives GS_ABORTED if it is empty, so that what follows may divide by its
// sizes.
gs_status gs_output(gs_call *call, gs_dtype dtype, const gs_shape *shape);

// The same, for a kernel that works in a wider type: at the end it is converted to the type of input 0.
gs_status gs_output_in(gs_call *call, gs_dtype working, const gs_shape *shape);

// Makes `tensor` an output, if that one is wanted.
gs_status gs_give(gs_call *call, size_t index, gs_tensor *tensor);

// Takes the caller's reference to `*place` if `status` is GS_OK, and otherwise records the failure.
gs_tensor *gs_hold(gs_call *call, gs_status status, gs_tensor **place);

gs_tensor *gs_new(gs_call *call, gs_dtype dtype, const gs_shape *shape);
gs_tensor *gs_full(gs_call *call, gs_dtype dtype, const gs_shape *shape, double value);
gs_tensor *gs_scalar(gs_call *call, gs_dtype dtype, double value);
gs_tensor *gs_copy_of(gs_call *call, gs_dtype dtype, const gs_shape *shape, const void *data);
gs_tensor *gs_as(gs_call *call, gs_tensor *tensor, gs_dtype dtype);
gs_tensor *gs_view(gs_call *call, gs_tensor *tensor, const gs_shape *shape);
void *gs_scratch(gs_call *call, size_t count, size_t item_size);  // zeroed

// A vector of int64.
#define GS_LIST(call, ...) gs_list((call), GS_SHAPE(__VA_ARGS__))
gs_tensor *gs_list(gs_call *call, const gs_shape *numbers);

// Releases the temporaries made since `call->temporaries.count` was `mark`, except those in `kept`.
void gs_sweep(gs_call *call, size_t mark, gs_tensor *const *kept, size_t kept_count);

// Composition (compose.c). Operators have their newest meaning, and give their first output.

enum { GS_MAX_OPERANDS = 5 };

#define gs_do(call, op, ...) gs_do_with((call), (op), NULL, __VA_ARGS__)
#define gs_do_with(call, op, attributes, ...) \
  gs_compose((call), (op), (attributes), (gs_tensor *const[GS_MAX_OPERANDS]){__VA_ARGS__})
gs_tensor *gs_compose(gs_call *call, const char *op, const gs_attribute *attributes,
                      gs_tensor *const operands[GS_MAX_OPERANDS]);

#define GS_WITH(...) ((const gs_attribute[]){__VA_ARGS__, {0}})
#define GS_INT(key, value)                                                                               \
  {                                                                                                      \
    .name = (key), .type = GS_ATTRIBUTE_INTS, .count = 1, .ints = (const int64_t[]) { (int64_t)(value) } \
  }
#define GS_FLOAT(key, value)                                                                      \
  {                                                                                               \
    .name = (key), .type = GS_ATTRIBUTE_FLOATS, .count = 1, .floats = (const float[]) { (value) } \
  }
#define GS_INTS(key, items, length) \
  { .name = (key), .type = GS_ATTRIBUTE_INTS, .is_list = true, .count = (length), .ints = (items) }

// Runs another operator with the attributes of the call's own node.
gs_tensor *gs_delegate(gs_call *call, const char *op, gs_tensor *const operands[GS_MAX_OPERANDS]);

// `op` of a tensor and a number.
gs_tensor *gs_do_number(gs_call *call, const char *op, gs_tensor *tensor, double number);
gs_tensor *gs_add_bias(gs_call *call, gs_tensor *tensor, gs_tensor *bias);   // if there is one
gs_tensor *gs_count_from(gs_call *call, int64_t first, int64_t count);       // in int64
gs_tensor *gs_rows_at(gs_call *call, gs_tensor *table, gs_tensor *indices);  // which may not be negative
gs_tensor *gs_permute(gs_call *call, gs_tensor *tensor, const gs_shape *order);
gs_tensor *gs_part(gs_call *call, gs_tensor *tensor, int64_t axis, int64_t first, int64_t end);
gs_tensor *gs_expand(gs_call *call, gs_tensor *tensor, const gs_shape *shape);  // to exactly that shape

// Decomposition (decompose.c), for GS_OP_COMPOSED. Outside gs_op_decompose these do nothing.

// Says what the operators that follow compute, as a cause will name it: "attention scores".
void gs_stage(gs_call *call, const char *stage);

// For the helpers here. `node` has an operator and attributes. Gives `output`.
gs_tensor *gs_record_inner(gs_call *call, const gs_node *node, gs_tensor *const *inputs, size_t count,
                           gs_tensor *output);
void gs_record_sweep(gs_call *call, const gs_tensor *tensor);

// Moving elements (move.c)

void gs_fill(void *out, const void *element, size_t element_size, size_t count);

// Concatenates along `axis`, or stacks along a new one. There is at least one tensor.
gs_tensor *gs_join(gs_call *call, gs_tensor *const *tensors, size_t count, int64_t axis, bool new_axis);

// A sequence of the parts of `tensor` along `axis`. Without `sizes`, each is one slice, with that axis
// removed.
gs_tensor *gs_cut(gs_call *call, gs_tensor *tensor, size_t axis, gs_integers sizes);

// Picks slices along `axis` by `indices`, which are in range or -1 for `filler`, one element.
gs_tensor *gs_take(gs_call *call, gs_tensor *tensor, size_t axis, gs_integers indices, const void *filler);

static inline gs_tensor **gs_items(const gs_tensor *sequence) { return sequence->data; }
static inline char *gs_at(const gs_tensor *tensor, size_t offset) {
  return (char *)tensor->data + offset * gs_dtype_size(tensor->dtype);
}

// Calls `run` on the pool for ranges that cover `count` items, each of which touches about `cost` elements.
// The ranges depend on those two numbers alone.
void gs_for_ranges(gs_pool *pool, size_t count, size_t cost,
                   void (*run)(void *context, size_t first, size_t end), void *context);

// Arithmetic is written for four working types, through each_type.inc. Other types widen to one of them.

typedef enum gs_working { GS_F32, GS_F64, GS_I64, GS_U64, GS_WORKING_LIMIT } gs_working;

#define GS_FOR_FLOATS(name) \
  { name##_f32, name##_f64 }
#define GS_FOR_INTEGERS(name) \
  { NULL, NULL, name##_i64, name##_u64 }
#define GS_FOR_NUMBERS(name) \
  { name##_f32, name##_f64, name##_i64, name##_u64 }

static inline gs_working gs_working_of(gs_dtype dtype) {
  if (gs_dtype_is_float(dtype)) return dtype == GS_FLOAT64 ? GS_F64 : GS_F32;
  return gs_dtype_in(dtype, GS_UNSIGNED) ? GS_U64 : GS_I64;
}

static inline gs_dtype gs_working_dtype(gs_dtype dtype) {
  static const gs_dtype dtypes[] = {GS_FLOAT32, GS_FLOAT64, GS_INT64, GS_UINT64};
  return dtypes[gs_working_of(dtype)];
}

static inline gs_tensor *gs_widened(gs_call *call, gs_tensor *tensor) {
  return gs_as(call, tensor, gs_working_dtype(tensor->dtype));
}

#endif
