#include "cause/sizes.h"

#include <math.h>
#include <string.h>

#include "graph/attribute.h"
#include "graph/lookup.h"
#include "graph/traits.h"
#include "tensor/convert.h"

#define SIZE(input, axis) ((gs_number_place){(input), (axis), true})
#define ELEMENT(input, offset) ((gs_number_place){(input), (offset), false})

// A node with its inputs, any of which may be left out or senseless, since it may have failed.
typedef struct call {
  const gs_node *node;
  gs_tensor *const *inputs;
} call;

double gs_number_at(gs_tensor *const *inputs, gs_number_place place) {
  const gs_tensor *tensor = inputs[place.input];
  return place.is_size ? (double)tensor->shape.dims[place.at]
                       : gs_element_get(tensor->dtype, tensor->data, place.at);
}

static const gs_tensor *input_of(call c, size_t input) {
  static const gs_tensor none;
  const gs_tensor *tensor = input < c.node->inputs.count ? c.inputs[input] : NULL;
  return tensor && gs_tensor_has_elements(tensor) ? tensor : &none;
}

static size_t rank_of(call c, size_t input) { return input_of(c, input)->shape.rank; }

static bool exists(call c, gs_number_place place) {
  return place.at < (place.is_size ? rank_of(c, place.input) : input_of(c, place.input)->count);
}

static double number(call c, gs_number_place place) {
  return exists(c, place) ? gs_number_at(c.inputs, place) : 0;
}

// SIZE_MAX if it is out of range.
static size_t axis_in(double named, size_t rank) {
  if (named < 0) named += (double)rank;
  return named >= 0 && named < (double)rank ? (size_t)named : SIZE_MAX;
}

static size_t axis_of(call c, int64_t otherwise) {
  return axis_in((double)gs_attribute_int(c.node, "axis", otherwise), rank_of(c, 0));
}

// The axis's place in a list that older opsets have as the attribute `axes`, or SIZE_MAX.
static size_t place_among_axes(call c, size_t input, size_t axis, size_t rank) {
  const gs_attribute *axes = gs_attribute_find(c.node, "axes", GS_ATTRIBUTE_INTS);
  for (size_t i = 0; i < (axes ? axes->count : input_of(c, input)->count); i++)
    if (axis_in(axes ? (double)axes->ints[i] : number(c, ELEMENT(input, i)), rank) == axis) return i;
  return SIZE_MAX;
}

static bool is_contrib(const gs_node *node, const char *op) {
  return !strcmp(node->domain, "com.microsoft") && !strcmp(node->op, op);
}

static bool broadcasts(const gs_node *node) {
  return (gs_node_has_any(node, GS_ELEMENTWISE) && !gs_attribute_int(node, "broadcast", 0) &&
          !gs_node_is(node, "CastLike")) ||
         gs_node_is(node,
                    "Where Max Min Mean And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift "
                    "LayerNormalization RMSNormalization SimplifiedLayerNormalization") ||
         is_contrib(node, "BiasGelu") || is_contrib(node, "FastGelu") ||
         is_contrib(node, "SkipLayerNormalization") || is_contrib(node, "SkipSimplifiedLayerNormalization");
}

static bool multiplies(const gs_node *node) {
  return gs_node_is(node, "MatMul Gemm MatMulInteger") || is_contrib(node, "FusedMatMul") ||
         is_contrib(node, "FusedGemm") || is_contrib(node, "DynamicQuantizeMatMul") ||
         is_contrib(node, "MatMulIntegerToFloat");
}

// Of a factor's two last axes, the one that is summed over, or else the one that the product keeps.
static gs_number_place factor_axis(call c, size_t factor, bool is_summed) {
  size_t rank = rank_of(c, factor);
  bool is_last = (is_summed == !factor) != (gs_attribute_int(c.node, factor ? "transB" : "transA", 0) != 0);
  return SIZE(factor, rank == 1 ? (is_summed ? 0 : SIZE_MAX) : rank - 2 + is_last);
}

// ---- Where a size comes from

static void add(gs_size_sources *out, call c, gs_number_place place) {
  if (exists(c, place) && out->count < GS_COUNT(out->items)) out->items[out->count++] = place;
}

static void add_if_equal(gs_size_sources *out, call c, gs_number_place place, double size) {
  if (number(c, place) == size) add(out, c, place);
}

// The sizes that a Reshape's -1 has to make up: those that its other entries do not.
static void add_left_over(gs_size_sources *out, call c) {
  uint32_t taken = 0;
  for (size_t i = 0; i < input_of(c, 1)->count; i++) {
    double asked = number(c, ELEMENT(1, i));
    size_t axis = asked == 0 ? i : 0;
    while (asked != 0 && axis < rank_of(c, 0) && (taken >> axis & 1 || number(c, SIZE(0, axis)) != asked))
      axis++;
    taken |= 1u << axis;
  }
  for (size_t axis = 0; axis < rank_of(c, 0); axis++)
    if (!(taken >> axis & 1)) add(out, c, SIZE(0, axis));
}

static void add_reshaped(gs_size_sources *out, call c, size_t axis, double size) {
  double asked = number(c, ELEMENT(1, axis));
  if (!exists(c, ELEMENT(1, axis))) return;
  if (asked < 0)
    add_left_over(out, c);
  else
    add(out, c, asked == size ? ELEMENT(1, axis) : SIZE(0, axis));
}

// For an operator that drops the axes that it is given, or with none those of size 1.
static void add_kept(gs_size_sources *out, call c, size_t axis) {
  bool has_axes = input_of(c, 1)->count || gs_attribute_find(c.node, "axes", GS_ATTRIBUTE_INTS);
  for (size_t from = 0, rank = rank_of(c, 0); from < rank; from++)
    if ((has_axes ? place_among_axes(c, 1, from, rank) == SIZE_MAX : number(c, SIZE(0, from)) != 1) &&
        !axis--)
      add(out, c, SIZE(0, from));
}

static void add_unsqueezed(gs_size_sources *out, call c, size_t axis, size_t rank) {
  size_t from = 0;
  for (size_t each = 0; each < axis; each++) from += place_among_axes(c, 1, each, rank) == SIZE_MAX;
  if (place_among_axes(c, 1, axis, rank) == SIZE_MAX) add(out, c, SIZE(0, from));
}

// One that takes all there is has the size of its input, whatever end it was given.
static void add_sliced(gs_size_sources *out, call c, size_t axis, double size) {
  size_t place = input_of(c, 3)->count ? place_among_axes(c, 3, axis, rank_of(c, 0)) : axis;
  double whole = number(c, SIZE(0, axis)), start = number(c, ELEMENT(1, place)),
         end = number(c, ELEMENT(2, place));
  bool has_end = exists(c, ELEMENT(2, place)) && end >= 0 && end <= whole;
  add(out, c, has_end ? ELEMENT(2, place) : SIZE(0, axis));
  if (start != 0 && size != whole) add(out, c, ELEMENT(1, place));
}

static void add_gathered(gs_size_sources *out, call c, size_t axis) {
  size_t along = axis_of(c, 0), depth = rank_of(c, 1);
  add(out, c,
      axis < along           ? SIZE(0, axis)
      : axis < along + depth ? SIZE(1, axis - along)
                             : SIZE(0, axis + 1 - depth));
}

static void add_multiplied(gs_size_sources *out, call c, size_t back, double size) {
  size_t kept = (rank_of(c, 0) > 1) + (rank_of(c, 1) > 1);
  if (back <= kept) add(out, c, factor_axis(c, back == 1 && rank_of(c, 1) > 1, false));
  for (size_t i = 0; back > kept && i < 2; i++)
    add_if_equal(out, c, SIZE(i, rank_of(c, i) - 2 - back + kept), size);
}

// Most other operators keep their first input's axes, and change some of their sizes.
static void add_by_default(gs_size_sources *out, call c, size_t axis, size_t rank, double size) {
  if (rank_of(c, 0) == rank || (axis < rank_of(c, 0) && number(c, SIZE(0, axis)) == size)) {
    add(out, c, SIZE(0, axis));
    out->is_guess = rank_of(c, 0) != rank && axis > 0;
    return;
  }
  for (size_t i = 0; i < c.node->inputs.count; i++)
    for (size_t from = 0; from < rank_of(c, i); from++) add_if_equal(out, c, SIZE(i, from), size);
  out->is_guess = true;
}

gs_size_sources gs_sources_of_size(const gs_node *node, gs_tensor *const *inputs, const gs_shape *result,
                                   size_t axis) {
  call c = {node, inputs};
  gs_size_sources out = {0};
  size_t rank = result->rank, back = rank - axis;
  double size = (double)result->dims[axis];
  const gs_attribute *order = gs_attribute_find(node, "perm", GS_ATTRIBUTE_INTS);
  if (node->bodies.count || gs_node_is(node, "NonZero Unique NonMaxSuppression Shape")) return out;
  if (broadcasts(node)) {
    for (size_t i = 0; i < node->inputs.count; i++)
      add_if_equal(&out, c, SIZE(i, rank_of(c, i) - back), size);
  } else if (multiplies(node)) {
    add_multiplied(&out, c, back, size);
  } else if (gs_node_is(node, "Reshape")) {
    add_reshaped(&out, c, axis, size);
  } else if (gs_node_is(node, "Expand")) {
    add_if_equal(&out, c, SIZE(0, rank_of(c, 0) - back), size);
    add_if_equal(&out, c, ELEMENT(1, input_of(c, 1)->count - back), size);
  } else if (gs_node_is(node, "ConstantOfShape")) {
    add(&out, c, ELEMENT(0, axis));
  } else if (gs_node_is(node, "Range")) {
    add(&out, c, ELEMENT(1, 0));
    if (number(c, ELEMENT(0, 0)) != 0) add(&out, c, ELEMENT(0, 0));
  } else if (gs_node_is(node, "Transpose")) {
    add(&out, c, SIZE(0, order ? axis_in((double)order->ints[axis], rank) : back - 1));
  } else if (gs_node_is(node, "Unsqueeze")) {
    add_unsqueezed(&out, c, axis, rank);
  } else if (gs_node_is(node, "Squeeze") || (!strncmp(node->op, "Reduce", 6) && rank < rank_of(c, 0))) {
    add_kept(&out, c, axis);
  } else if (gs_node_is(node, "Flatten")) {
    for (size_t from = 0; from < rank_of(c, 0); from++)
      if ((from < axis_of(c, 1)) == !axis) add(&out, c, SIZE(0, from));
  } else if (gs_node_is(node, "Concat")) {
    for (size_t i = 0; i < node->inputs.count; i++) add(&out, c, SIZE(i, axis));
  } else if (gs_node_is(node, "Slice")) {
    add_sliced(&out, c, axis, size);
  } else if (gs_node_is(node, "Gather")) {
    add_gathered(&out, c, axis);
  } else if (gs_node_is(node, "GatherElements")) {
    add(&out, c, SIZE(1, axis));
  } else if (gs_node_is(node, "Tile")) {
    add(&out, c, SIZE(0, axis));
    if (number(c, ELEMENT(1, axis)) != 1) add(&out, c, ELEMENT(1, axis));
  } else if (gs_node_is(node, "Resize") && input_of(c, 3)->count == rank) {
    add(&out, c, ELEMENT(3, axis));
  } else if (gs_node_is(node, "TopK") && axis == axis_of(c, -1)) {
    add(&out, c, ELEMENT(1, 0));
  } else if ((gs_node_is(node, "Conv ConvTranspose") || is_contrib(node, "FusedConv")) && axis == 1) {
    add(&out, c, SIZE(1, gs_node_is(node, "ConvTranspose")));
  } else {
    add_by_default(&out, c, axis, rank, size);
  }
  return out;
}

// ---- What does not fit

// Each of these does nothing once a misfit has been found.
static void reject(gs_misfits *out, call c, gs_misfit misfit) {
  if (!out->count && exists(c, misfit.first) && (!misfit.has_second || exists(c, misfit.second)))
    out->items[out->count++] = misfit;
}

static void require(gs_misfits *out, call c, bool fits, gs_number_place first, gs_number_place second) {
  if (!fits) reject(out, c, (gs_misfit){first, second, .has_second = true});
}

static void require_equal(gs_misfits *out, call c, gs_number_place first, gs_number_place second) {
  require(out, c, number(c, first) == number(c, second), first, second);
}

static void require_broadcast(gs_misfits *out, call c, gs_number_place first, gs_number_place second) {
  if (number(c, first) != 1 && number(c, second) != 1) require_equal(out, c, first, second);
}

static void require_at_least(gs_misfits *out, call c, size_t input, double least) {
  for (size_t i = 0; i < input_of(c, input)->count; i++)
    if (number(c, ELEMENT(input, i)) < least) reject(out, c, (gs_misfit){.first = ELEMENT(input, i)});
}

// The indices are tuples of `depth`, for that many axes from `limit` on.
static void require_indices(gs_misfits *out, call c, size_t input, gs_number_place limit, size_t depth) {
  double ignored = (double)gs_attribute_int(c.node, "ignore_index", INT64_MIN);
  for (size_t i = 0; depth && !out->count && i < input_of(c, input)->count; i++) {
    gs_number_place within = SIZE(limit.input, limit.at + i % depth);
    double index = number(c, ELEMENT(input, i)), size = number(c, within);
    if ((index < -size || index >= size) && index != ignored)
      reject(out, c, (gs_misfit){ELEMENT(input, i), within, true, .is_index = true});
  }
}

static void check_indices(gs_misfits *out, call c) {
  const gs_node *node = c.node;
  if (gs_node_is(node, "GatherElements ScatterElements Scatter")) {
    for (size_t axis = 0; axis < rank_of(c, 0); axis++) {
      require(out, c, axis == axis_of(c, 0) || number(c, SIZE(1, axis)) <= number(c, SIZE(0, axis)),
              SIZE(1, axis), SIZE(0, axis));
      require_equal(out, c, SIZE(2, axis), SIZE(1, axis));
    }
  }
  if (gs_node_is(node, "Gather GatherElements ScatterElements Scatter"))
    require_indices(out, c, 1, SIZE(0, axis_of(c, 0)), 1);
  if (gs_node_is(node, "GatherND ScatterND")) {
    size_t batch = (size_t)gs_attribute_int(node, "batch_dims", 0), last = rank_of(c, 1) - 1;
    for (size_t axis = 0; axis < GS_MIN(batch, rank_of(c, 0)); axis++)
      require_equal(out, c, SIZE(1, axis), SIZE(0, axis));
    require_indices(out, c, 1, SIZE(0, batch), (size_t)number(c, SIZE(1, last)));
    for (size_t axis = 0; axis + 1 < rank_of(c, 1); axis++)
      require_equal(out, c, SIZE(2, axis), SIZE(1, axis));
  }
  if (gs_node_is(node, "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")) {
    require_equal(out, c, SIZE(1, 0), SIZE(0, 0));
    require_indices(out, c, 1, SIZE(0, 1), 1);
  }
  if (gs_node_is(node, "RotaryEmbedding")) require_indices(out, c, 3, SIZE(1, 0), 1);
  if (is_contrib(node, "RotaryEmbedding")) require_indices(out, c, 1, SIZE(2, 0), 1);
  if (is_contrib(node, "EmbedLayerNormalization") || is_contrib(node, "QEmbedLayerNormalization")) {
    bool has_positions = *node->op == 'E' && input_of(c, 8)->count;
    require_indices(out, c, 0, SIZE(2, 0), 1);
    require_indices(out, c, 1, SIZE(4, 0), 1);
    require_indices(out, c, 8, SIZE(3, 0), has_positions);
    require(out, c, has_positions || number(c, SIZE(0, 1)) <= number(c, SIZE(3, 0)), SIZE(0, 1), SIZE(3, 0));
  }
}

// Of the sizes that a Reshape asks for, from `first` up to `end`; negative if one is left to it.
static double asked_span(call c, size_t first, size_t end) {
  double product = 1;
  for (size_t i = first; i < end; i++)
    product *= number(c, number(c, ELEMENT(1, i)) == 0 ? SIZE(0, i) : ELEMENT(1, i));
  return product;
}

// Any entry may stand for any axis. It is likelier to if the two sides of it agree, and if the axis's size
// would do in its place.
static void check_reshape(gs_misfits *out, call c) {
  const gs_shape *shape = &input_of(c, 0)->shape;
  size_t entries = input_of(c, 1)->count, count = input_of(c, 0)->count;
  require_at_least(out, c, 1, -1);
  for (size_t axis = 0; axis < shape->rank; axis++)
    if (!shape->dims[axis]) reject(out, c, (gs_misfit){.first = SIZE(0, axis)});
  for (size_t i = 0; i < entries; i++)  // a zero that stands for no axis
    if (number(c, ELEMENT(1, i)) == 0 && (i >= shape->rank || gs_attribute_int(c.node, "allowzero", 0)))
      reject(out, c, (gs_misfit){.first = ELEMENT(1, i)});
  if (out->count || entries > GS_MAX_RANK) return;
  for (size_t i = 0; i < entries; i++) {
    for (size_t axis = 0; number(c, ELEMENT(1, i)) > 0 && axis < shape->rank; axis++) {
      if (number(c, ELEMENT(1, i)) == number(c, SIZE(0, axis))) continue;
      double before = asked_span(c, 0, i), after = asked_span(c, i + 1, entries),
             mended = before * after * (double)shape->dims[axis];
      bool mends = mended == (double)count || (mended < 0 && fmod((double)count, mended) == 0);
      int sides = (before == (double)gs_shape_span(shape, 0, axis)) +
                  (after == (double)gs_shape_span(shape, axis + 1, shape->rank));
      out->items[out->count++] =
          (gs_misfit){ELEMENT(1, i), SIZE(0, axis), true, .is_partial = !mends || !sides,
                      .weight = 5 * sides + 2 * mends + (i == axis)};
    }
  }
}

static void check_broadcast(gs_misfits *out, call c, size_t inputs, size_t first_back) {
  for (size_t back = first_back; back <= GS_MAX_RANK; back++) {
    gs_number_place widest = SIZE(0, SIZE_MAX);
    for (size_t i = 0; i < inputs; i++) {
      gs_number_place place = SIZE(i, rank_of(c, i) - back);
      require_broadcast(out, c, widest, place);
      if (exists(c, place) && number(c, place) != 1) widest = place;
    }
  }
}

static void check_split(gs_misfits *out, call c) {
  gs_number_place whole = SIZE(0, axis_of(c, 0));
  double total = 0;
  size_t largest = 0;
  for (size_t i = 0; i < input_of(c, 1)->count; i++) {
    total += number(c, ELEMENT(1, i));
    if (number(c, ELEMENT(1, i)) > number(c, ELEMENT(1, largest))) largest = i;
  }
  require_at_least(out, c, 1, 0);
  require(out, c, total == number(c, whole), ELEMENT(1, largest), whole);
}

// Its query, key and value come first. `past` is the input that has the past keys, before the past values.
static void check_attention(gs_misfits *out, call c, size_t past) {
  const size_t batched[] = {1, 2, past, past + 1};
  for (size_t i = 0; i < GS_COUNT(batched); i++) require_equal(out, c, SIZE(0, 0), SIZE(batched[i], 0));
  gs_number_place keys = SIZE(1, rank_of(c, 1) - 2), cached = SIZE(past, 2);
  if (rank_of(c, 1) == rank_of(c, 2)) require_equal(out, c, keys, SIZE(2, keys.at));
  require_equal(out, c, cached, SIZE(past + 1, 2));
  if (!gs_node_is(c.node, "Attention")) return;
  if (rank_of(c, 0) == 4) require_equal(out, c, SIZE(0, 3), SIZE(1, 3));
  for (size_t i = 0; i < 4 && rank_of(c, 1) == 4; i++)
    require_equal(out, c, SIZE(past + i % 2, i < 2 ? 1 : 3), SIZE(1 + i % 2, i < 2 ? 1 : 3));
  gs_number_place masked = SIZE(3, rank_of(c, 3) - 1);
  require(out, c, number(c, masked) <= number(c, keys) + number(c, cached), masked,
          exists(c, cached) ? cached : keys);
  require_broadcast(out, c, SIZE(3, rank_of(c, 3) - 2), SIZE(0, rank_of(c, 0) - 2));
}

void gs_find_misfits(const gs_node *node, gs_tensor *const *inputs, gs_misfits *out) {
  call c = {node, inputs};
  out->count = 0;
  check_indices(out, c);
  if (broadcasts(node)) check_broadcast(out, c, node->inputs.count, 1);
  if (multiplies(node)) {
    require_equal(out, c, factor_axis(c, 0, true), factor_axis(c, 1, true));
    check_broadcast(out, c, 2, 3);
    for (size_t i = 0; gs_node_is(node, "Gemm") && i < 2; i++)
      if (number(c, SIZE(2, rank_of(c, 2) + i - 2)) != 1)
        require_equal(out, c, factor_axis(c, i, false), SIZE(2, rank_of(c, 2) + i - 2));
  }
  if (gs_node_is(node, "Reshape")) check_reshape(out, c);
  if (gs_node_is(node, "Expand Tile ConstantOfShape")) require_at_least(out, c, node->inputs.count - 1, 0);
  for (size_t back = 1; gs_node_is(node, "Expand") && back <= rank_of(c, 0); back++)
    require_broadcast(out, c, ELEMENT(1, input_of(c, 1)->count - back), SIZE(0, rank_of(c, 0) - back));
  for (size_t i = 1; gs_node_is(node, "Concat") && i < node->inputs.count; i++)
    for (size_t axis = 0; rank_of(c, i) == rank_of(c, 0) && axis < rank_of(c, 0); axis++)
      if (axis != axis_of(c, 1)) require_equal(out, c, SIZE(0, axis), SIZE(i, axis));
  for (size_t axis = 0; gs_node_is(node, "Squeeze") && axis < rank_of(c, 0); axis++)
    if (place_among_axes(c, 1, axis, rank_of(c, 0)) != SIZE_MAX && number(c, SIZE(0, axis)) != 1)
      reject(out, c, (gs_misfit){.first = SIZE(0, axis)});
  if (gs_node_is(node, "Attention")) check_attention(out, c, 4);
  if (is_contrib(node, "GroupQueryAttention")) check_attention(out, c, 3);
  if (is_contrib(node, "MultiHeadAttention")) check_attention(out, c, 6);
  if (gs_node_is(node, "Split")) check_split(out, c);
  if (gs_node_is(node, "TopK"))
    require(out, c, number(c, ELEMENT(1, 0)) <= number(c, SIZE(0, axis_of(c, -1))), ELEMENT(1, 0),
            SIZE(0, axis_of(c, -1)));
  if (gs_node_is(node, "Conv") || is_contrib(node, "FusedConv"))
    require(out, c,
            number(c, SIZE(0, 1)) == number(c, SIZE(1, 1)) * (double)gs_attribute_int(node, "group", 1),
            SIZE(0, 1), SIZE(1, 1));
  if (gs_node_is(node, "ConvTranspose BatchNormalization InstanceNormalization"))
    require_equal(out, c, SIZE(0, 1), SIZE(1, 0));
}
