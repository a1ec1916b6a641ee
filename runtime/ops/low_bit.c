// Weights of a few bits, with a scale for each block. They stay packed: a product unpacks a slab of them at
// a time, and a gather only the rows that it takes.
#include "ops/table.h"

enum { A, B, SCALES, ZEROS, GROUPS, BIAS };
enum { SLAB_ELEMENTS = 1 << 19, LEAST_SLAB_ROWS = 64 };

// `n` rows of `k` weights. Each row begins a block, unless there is a codebook.
typedef struct weights {
  size_t n, k, bits, block_size, blocks;  // in a row
  const uint8_t *codes, *packed_zeros;
  const float *scales, *zeros, *codebook;
  const int64_t *groups;  // the block of each column, where that is not the one that it lies in

  size_t first_row;  // of the slab
  float *slab;
} weights;

static inline unsigned code_at(const uint8_t *bytes, size_t bits, size_t index) {
  return bytes[index * bits / 8] >> index * bits % 8 & ((1u << bits) - 1);
}

static float zero_of(const weights *w, size_t row, size_t block) {
  if (w->zeros) return w->zeros[row * w->blocks + block];
  return (float)(w->packed_zeros
                     ? code_at(w->packed_zeros + row * ((w->blocks * w->bits + 7) / 8), w->bits, block)
                     : 1u << (w->bits - 1));
}

GS_CLONED static void unpack_linear_rows(void *context, size_t first, size_t end) {
  const weights *w = context;
  for (size_t row = w->first_row + first; row < w->first_row + end; row++) {
    const uint8_t *restrict codes = w->codes + row * w->blocks * w->block_size * w->bits / 8;
    float *restrict out = w->slab + (row - w->first_row) * w->k;
    if (w->bits == 4) {
      for (size_t i = 0; i < w->k / 2; i++)
        out[2 * i] = (float)(codes[i] & 15), out[2 * i + 1] = (float)(codes[i] >> 4);
      if (w->k % 2) out[w->k - 1] = (float)(codes[w->k / 2] & 15);
    } else {
      for (size_t i = 0; i < w->k; i++) out[i] = (float)code_at(codes, w->bits, i);
    }
    size_t run = w->groups ? 1 : w->block_size;
    for (size_t start = 0, index = 0; start < w->k; start += run, index++) {
      size_t block = w->groups ? (size_t)w->groups[index] : index, stop = GS_MIN(start + run, w->k);
      float zero = zero_of(w, row, block), scale = w->scales[row * w->blocks + block];
      for (size_t i = start; i < stop; i++) out[i] = (out[i] - zero) * scale;
    }
  }
}

// The high half of a byte comes first here.
static void unpack_coded_rows(void *context, size_t first, size_t end) {
  const weights *w = context;
  for (size_t i = first * w->k, at = w->first_row * w->k + i; i < end * w->k; i++, at++)
    w->slab[i] = w->codebook[code_at(w->codes, 4, at ^ 1)] * w->scales[at / w->block_size];
}

static const void *checked(gs_call *call, size_t input, const char *name, gs_dtype dtype, size_t count) {
  gs_tensor *tensor = gs_input(call, input);
  if (!tensor) return NULL;
  if (tensor->count != count || (dtype == GS_UINT8 && tensor->dtype != dtype))
    (void)gs_refuse(call, "%s is %s%s, and must have %zu elements of %s to suit N, K and block_size", name,
                    gs_dtype_name(tensor->dtype), GS_SHAPE_OF(tensor), count, gs_dtype_name(dtype));
  return gs_as(call, tensor, dtype)->data;
}

static weights geometry_of(gs_call *call) {
  weights w = {.n = (size_t)gs_argument_size(call, GS_NO_INPUT, "N", 0),
               .k = (size_t)gs_argument_size(call, GS_NO_INPUT, "K", 0),
               .bits = (size_t)gs_attribute_int(call->node, "bits", 4),
               .block_size = (size_t)gs_argument_size(call, GS_NO_INPUT, "block_size", 0)};
  w.blocks = (w.k + w.block_size - 1) / w.block_size;
  if (w.bits != 2 && w.bits != 4 && w.bits != 8) (void)gs_lack(call, "bits must be 2, 4 or 8");
  if (w.block_size % 8) (void)gs_refuse(call, "block_size is %zu, and must be a multiple of 8", w.block_size);
  return w;
}

static gs_status multiply_by_slabs(gs_call *call, weights *w, void (*unpack)(void *, size_t, size_t)) {
  gs_tensor *a = call->inputs[A];
  gs_shape shape = a->shape;
  GS_REQUIRE_SHAPE(call, a, shape.rank && (size_t)shape.dims[shape.rank - 1] == w->k, "A", "end with K");
  shape.dims[shape.rank - 1] = (int64_t)w->n;
  GS_TRY(gs_output(call, a->dtype, &shape));
  size_t m = a->count / w->k, most_rows = GS_MAX(SLAB_ELEMENTS / w->k / 16 * 16, LEAST_SLAB_ROWS);
  a = gs_view(call, a, GS_SHAPE((int64_t)m, (int64_t)w->k));
  for (size_t mark = call->temporaries.count; w->first_row < w->n; w->first_row += most_rows) {
    size_t rows = GS_MIN(most_rows, w->n - w->first_row);
    gs_tensor *slab = gs_new(call, GS_FLOAT32, GS_SHAPE((int64_t)rows, (int64_t)w->k));
    GS_TRY(call->failure);
    w->slab = slab->data;
    gs_for_ranges(call->pool, rows, w->k, unpack, w);
    const gs_tensor *part =
        gs_do_with(call, "Gemm", GS_WITH(GS_INT("transB", 1)), a, gs_as(call, slab, a->dtype));
    for (size_t i = 0; i < m && !call->failure; i++)
      memcpy(gs_at(call->outputs[0], i * w->n + w->first_row), gs_at(part, i * rows),
             gs_tensor_bytes(part) / m);
    gs_sweep(call, mark, NULL, 0);
  }
  return gs_give(call, 0, gs_add_bias(call, call->outputs[0], gs_input(call, BIAS)));
}

static gs_status run_matmul_nbits(gs_call *call) {
  weights w = geometry_of(call);
  GS_TRY(call->failure);
  w.codes = checked(call, B, "B", GS_UINT8, w.n * w.blocks * (w.block_size / 8 * w.bits));
  w.scales = checked(call, SCALES, "scales", GS_FLOAT32, w.n * w.blocks);
  if (gs_input(call, ZEROS) && gs_dtype_is_float(call->inputs[ZEROS]->dtype))
    w.zeros = checked(call, ZEROS, "zero_points", GS_FLOAT32, w.n * w.blocks);
  else
    w.packed_zeros = checked(call, ZEROS, "zero_points", GS_UINT8, w.n * ((w.blocks * w.bits + 7) / 8));
  gs_integers groups = gs_argument_integers(call, GROUPS, NULL);
  GS_REQUIRE(call, !(w.groups = groups.items) || groups.count >= w.k, "g_idx must have K elements");
  GS_EACH (group, groups)
    GS_REQUIRE(call, (size_t)*group < w.blocks, "g_idx holds %" PRId64 ", and there are %zu blocks", *group,
               w.blocks);
  return multiply_by_slabs(call, &w, unpack_linear_rows);
}

// The codebooks of bitsandbytes: FP4, and NF4, which is quantiles of the normal distribution.
static gs_status run_matmul_bnb4(gs_call *call) {
  static const float codebooks[2][16] = {
      {0, 1 / 192.f, 2 / 3.f, 1, 1 / 3.f, 0.5f, 1 / 6.f, 0.25f, -0.f, -1 / 192.f, -2 / 3.f, -1, -1 / 3.f,
       -0.5f, -1 / 6.f, -0.25f},
      {-1, -0.6961928f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.091050036f, 0, 0.0795803f,
       0.1609302f, 0.2461123f, 0.33791524f, 0.44070983f, 0.562617f, 0.72295684f, 1}};
  weights w = geometry_of(call);
  w.codebook = codebooks[gs_index(call, gs_attribute_int(call->node, "quant_type", 0), 2)];
  w.codes = checked(call, B, "B", GS_UINT8, (w.n * w.k + 1) / 2);
  w.scales = checked(call, SCALES, "absmax", GS_FLOAT32, (w.n * w.k + w.block_size - 1) / w.block_size);
  if (!gs_flag(call, "transB", true)) return gs_lack(call, "transB must be 1");
  return multiply_by_slabs(call, &w, unpack_coded_rows);
}

static void from_row_and_blocks(gs_query *query) {
  const gs_call *call = query->call;
  weights w = geometry_of(query->call);
  size_t row = query->offset % w.n, span = *(const bool *)call->op->detail ? w.k : w.blocks * w.block_size;
  size_t last = (row * span + w.k - 1) / w.block_size;
  for (size_t i = 0; i < w.k; i++) gs_source_add(query, A, query->offset / w.n * w.k + i);
  for (size_t block = row * span / w.block_size; block <= last; block++) {
    gs_source_add(query, SCALES, block);
    if (gs_input(call, ZEROS) && gs_dtype_is_float(call->inputs[ZEROS]->dtype))
      gs_source_add(query, ZEROS, block);
  }
  gs_source_add(query, BIAS, row);
}

// ---- GatherBlockQuantized

static gs_tensor *unpacked(gs_call *call, gs_tensor *bytes, gs_dtype dtype) {
  gs_tensor *made = NULL;
  if (call->failure || bytes->dtype == dtype) return bytes;
  if (bytes->dtype != GS_UINT8) return (void)gs_refuse(call, "zero_points and data differ in type"), bytes;
  return gs_hold(call, gs_tensor_unpack(call->allocator, bytes, dtype, &made, call->err), &made);
}

static gs_tensor *gathered(gs_call *call, gs_tensor *x, size_t axis, gs_tensor *indices, gs_dtype dtype) {
  if (axis + 1 == x->shape.rank) x = unpacked(call, x, dtype);
  return unpacked(call, gs_do_with(call, "Gather", GS_WITH(GS_INT("axis", axis)), x, indices), dtype);
}

static gs_dtype element_type_of(gs_call *call, const gs_tensor *data) {
  if (data->dtype != GS_UINT8 || data->packs) return data->packs ? data->packs : data->dtype;
  int64_t bits = gs_attribute_int(call->node, "bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) (void)gs_lack(call, "bits must be 2, 4 or 8");
  return bits == 2 ? GS_UINT2 : bits == 4 ? GS_UINT4 : GS_UINT8;
}

// An index that is out of range gives zeros, as in onnxruntime.
static gs_status run_gather_blocks(gs_call *call) {
  gs_tensor *data = call->inputs[0], *scales = call->inputs[2], *zeros = gs_input(call, 3);
  gs_shape shape = data->shape, blocks;
  size_t axis = gs_axis(call, gs_attribute_int(call->node, "gather_axis", 0), shape.rank);
  size_t along = gs_axis(call, gs_attribute_int(call->node, "quantize_axis", 1), shape.rank);
  gs_dtype dtype = element_type_of(call, data);
  GS_TRY(call->failure);
  if (dtype != data->dtype) shape.dims[shape.rank - 1] *= 8 / gs_dtype_table[dtype].bits;
  int64_t block_size = gs_flag(call, "block_size", true)
                           ? gs_argument_size(call, GS_NO_INPUT, "block_size", 128)
                           : GS_MAX(shape.dims[along], 1);
  blocks = shape;
  blocks.dims[along] = (shape.dims[along] + block_size - 1) / block_size;
  if (!gs_shape_equal(&scales->shape, &blocks)) scales = gs_expand(call, scales, &blocks);

  gs_stage(call, "dequantisation");
  gs_shape column = {shape.rank - axis, {(int64_t)call->inputs[1]->count}};
  for (size_t i = 1; i < column.rank; i++) column.dims[i] = 1;
  gs_tensor *given = gs_view(call, gs_as(call, call->inputs[1], GS_INT64), GS_SHAPE(column.dims[0]));
  gs_tensor *size = GS_LIST(call, shape.dims[axis]), *indices = gs_do(call, "Mod", given, size);
  gs_tensor *is_inside = gs_do(call, "Or", gs_do(call, "Equal", given, indices),
                               gs_do(call, "Equal", given, gs_do(call, "Sub", indices, size)));
  gs_tensor *y = gathered(call, data, axis, indices, dtype);
  if (axis == along) indices = gs_do(call, "Div", indices, GS_LIST(call, block_size));
  scales = gathered(call, scales, axis, indices, scales->dtype);
  if (zeros)
    zeros =
        gs_part(call, gathered(call, zeros, axis, indices, dtype), -1, 0, scales->shape.dims[shape.rank - 1]);
  else if (data->dtype == GS_UINT8 && !data->packs)
    zeros = gs_full(call, dtype, &scales->shape, (gs_dtype_table[dtype].highest + 1) / 2);
  y = gs_do_with(call, "DequantizeLinear",
                 GS_WITH(GS_INT("axis", along), GS_INT("block_size", axis == along ? 1 : block_size)), y,
                 scales, zeros);
  y = gs_do(call, "Where", gs_view(call, is_inside, &column), y, gs_scalar(call, y->dtype, 0));

  gs_shape result = shape;
  result.rank = axis;
  gs_shape_append(call, &result, call->inputs[1]->shape.dims, call->inputs[1]->shape.rank);
  gs_shape_append(call, &result, shape.dims + axis + 1, shape.rank - axis - 1);
  return gs_give(call, 0, gs_view(call, y, &result));
}

#define BLOCKED "K!:int N!:int block_size!:int "

const gs_op gs_ops_low_bit[] = {
    GS_MICROSOFT_OP("MatMulNBits", 3, 6, BLOCKED "bits:int accuracy_level:int weight_prepacked-:int",
                    GS_FLOATS, GS_OP_WIDENS, run_matmul_nbits, GS_NO, from_row_and_blocks),
    GS_MICROSOFT_OP("MatMulBnb4", 3, 3, BLOCKED "quant_type!:int transB:int training_mode:int", GS_FLOATS,
                    GS_OP_WIDENS, run_matmul_bnb4, GS_YES, from_row_and_blocks),
    GS_MICROSOFT_OP("GatherBlockQuantized", 3, 4, "bits:int block_size:int gather_axis:int quantize_axis:int",
                    GS_ONLY(GS_UINT8) | GS_TINY_INTEGERS | GS_TINY_FLOATS, GS_OP_COMPOSED, run_gather_blocks,
                    NULL),
    {0},
};
