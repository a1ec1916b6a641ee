#include "tensor/dtype.h"

#include <float.h>
#include <string.h>

const gs_dtype_traits gs_dtype_table[GS_DTYPE_LIMIT] = {
    [GS_UNTYPED] = {"untyped", 0, 0, 0, 0, 0},
    [GS_BOOL] = {"bool", 1, 8, 0, 1, 0},
    [GS_INT2] = {"int2", 1, 2, -2, 1, 0},
    [GS_INT4] = {"int4", 1, 4, -8, 7, 0},
    [GS_INT8] = {"int8", 1, 8, INT8_MIN, INT8_MAX, 0},
    [GS_INT16] = {"int16", 2, 16, INT16_MIN, INT16_MAX, 0},
    [GS_INT32] = {"int32", 4, 32, INT32_MIN, INT32_MAX, 0},
    [GS_INT64] = {"int64", 8, 64, -0x1p63, 0x1p63, 0},
    [GS_UINT2] = {"uint2", 1, 2, 0, 3, 0},
    [GS_UINT4] = {"uint4", 1, 4, 0, 15, 0},
    [GS_UINT8] = {"uint8", 1, 8, 0, UINT8_MAX, 0},
    [GS_UINT16] = {"uint16", 2, 16, 0, UINT16_MAX, 0},
    [GS_UINT32] = {"uint32", 4, 32, 0, UINT32_MAX, 0},
    [GS_UINT64] = {"uint64", 8, 64, 0, 0x1p64, 0},
    [GS_FLOAT4_E2M1] = {"float4_e2m1fn", 1, 4, -6, 6, 0x1p-1},
    [GS_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1, 8, -448, 448, 0x1p-3},
    [GS_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 1, 8, -240, 240, 0x1p-3},
    [GS_FLOAT8_E5M2] = {"float8_e5m2", 1, 8, -57344, 57344, 0x1p-2},
    [GS_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 1, 8, -57344, 57344, 0x1p-2},
    [GS_FLOAT8_E8M0] = {"float8_e8m0fnu", 1, 8, 0x1p-127, 0x1p127, 1},
    [GS_BFLOAT16] = {"bfloat16", 2, 16, -0x1.fep127, 0x1.fep127, 0x1p-7},
    [GS_FLOAT16] = {"float16", 2, 16, -65504, 65504, 0x1p-10},
    [GS_FLOAT32] = {"float32", 4, 32, -FLT_MAX, FLT_MAX, FLT_EPSILON},
    [GS_FLOAT64] = {"float64", 8, 64, -DBL_MAX, DBL_MAX, DBL_EPSILON},
    [GS_COMPLEX64] = {"complex64", 0, 0, 0, 0, 0},
    [GS_COMPLEX128] = {"complex128", 0, 0, 0, 0, 0},
    [GS_STRING] = {"string", 0, 0, 0, 0, 0},
    [GS_SEQUENCE] = {"sequence", sizeof(void *), 0, 0, 0, 0},
    [GS_ABSENT] = {"absent", 0, 0, 0, 0, 0},
};

gs_dtype gs_dtype_from_name(const char *name) {
  for (gs_dtype dtype = 0; dtype < GS_DTYPE_LIMIT; dtype++)
    if (gs_dtype_name(dtype) && !strcmp(gs_dtype_name(dtype), name)) return dtype;
  return GS_UNTYPED;
}

gs_dtype gs_dtype_from_onnx(int64_t number) {
  return number > 0 && number <= GS_INT2 ? (gs_dtype)number : GS_UNTYPED;
}
