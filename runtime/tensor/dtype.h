// Element types. The table is constant, so any thread may use it.
#ifndef GS_TENSOR_DTYPE_H
#define GS_TENSOR_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Numbered as in ONNX. In memory, a type narrower than a byte takes a whole one: an integer as an int8
// or uint8, and a float in the low bits. A bool is 0 or 1.
typedef enum gs_dtype {
  GS_UNTYPED = 0,
  GS_FLOAT32 = 1,
  GS_UINT8 = 2,
  GS_INT8 = 3,
  GS_UINT16 = 4,
  GS_INT16 = 5,
  GS_INT32 = 6,
  GS_INT64 = 7,
  GS_STRING = 8,  // this and the complex types have a name, to be refused by, and no tensors
  GS_BOOL = 9,
  GS_FLOAT16 = 10,
  GS_FLOAT64 = 11,
  GS_UINT32 = 12,
  GS_UINT64 = 13,
  GS_COMPLEX64 = 14,
  GS_COMPLEX128 = 15,
  GS_BFLOAT16 = 16,
  GS_FLOAT8_E4M3FN = 17,
  GS_FLOAT8_E4M3FNUZ = 18,
  GS_FLOAT8_E5M2 = 19,
  GS_FLOAT8_E5M2FNUZ = 20,
  GS_UINT4 = 21,
  GS_INT4 = 22,
  GS_FLOAT4_E2M1 = 23,
  GS_FLOAT8_E8M0 = 24,
  GS_UINT2 = 25,
  GS_INT2 = 26,
  GS_SEQUENCE = 30,  // ours: a vector of gs_tensor *, each of which it holds a reference to
  GS_ABSENT = 31,    // ours: an optional with nothing in it; a full one is simply its content
  GS_DTYPE_LIMIT
} gs_dtype;

// A set of types.
typedef uint32_t gs_dtypes;
#define GS_ONLY(dtype) ((gs_dtypes)1 << (dtype))
#define GS_HALVES (GS_ONLY(GS_FLOAT16) | GS_ONLY(GS_BFLOAT16))
#define GS_FLOATS (GS_HALVES | GS_ONLY(GS_FLOAT32) | GS_ONLY(GS_FLOAT64))
#define GS_SIGNED (GS_ONLY(GS_INT8) | GS_ONLY(GS_INT16) | GS_ONLY(GS_INT32) | GS_ONLY(GS_INT64))
#define GS_UNSIGNED (GS_ONLY(GS_UINT8) | GS_ONLY(GS_UINT16) | GS_ONLY(GS_UINT32) | GS_ONLY(GS_UINT64))
#define GS_INTEGERS (GS_SIGNED | GS_UNSIGNED)
#define GS_NUMBERS (GS_FLOATS | GS_INTEGERS)
#define GS_TINY_FLOATS                                                                 \
  (GS_ONLY(GS_FLOAT8_E4M3FN) | GS_ONLY(GS_FLOAT8_E4M3FNUZ) | GS_ONLY(GS_FLOAT8_E5M2) | \
   GS_ONLY(GS_FLOAT8_E5M2FNUZ) | GS_ONLY(GS_FLOAT4_E2M1) | GS_ONLY(GS_FLOAT8_E8M0))
#define GS_TINY_INTEGERS (GS_ONLY(GS_INT4) | GS_ONLY(GS_UINT4) | GS_ONLY(GS_INT2) | GS_ONLY(GS_UINT2))
#define GS_ELEMENTS (GS_NUMBERS | GS_ONLY(GS_BOOL) | GS_TINY_FLOATS | GS_TINY_INTEGERS)

typedef struct gs_dtype_traits {
  const char *name;        // as numpy and ml_dtypes spell it; NULL for a number that is no type
  uint8_t size;            // bytes in memory
  uint8_t bits;            // in a packed file
  double lowest, highest;  // finite
  double epsilon;          // the gap above 1; 0 for integers
} gs_dtype_traits;

extern const gs_dtype_traits gs_dtype_table[GS_DTYPE_LIMIT];

static inline bool gs_dtype_in(gs_dtype dtype, gs_dtypes set) { return set >> dtype & 1; }
static inline bool gs_dtype_is_float(gs_dtype dtype) {
  return gs_dtype_in(dtype, GS_FLOATS | GS_TINY_FLOATS);
}
static inline size_t gs_dtype_size(gs_dtype dtype) { return gs_dtype_table[dtype].size; }
static inline const char *gs_dtype_name(gs_dtype dtype) { return gs_dtype_table[dtype].name; }

// Both give GS_UNTYPED for what they do not know.
gs_dtype gs_dtype_from_name(const char *name);
gs_dtype gs_dtype_from_onnx(int64_t number);

#endif
