// Includes the file that GS_TEMPLATE names once for each working type. There,
//   T is the type, and WRAPS(x) is x in a type whose arithmetic wraps instead of overflowing;
//   FN(name) is a name for this type's copy of a function, and TUNED goes before one that should be fast;
//   IS_FLOAT and IS_SIGNED are for #if; LOWEST and HIGHEST are the extremes, infinite for floats.
// With GS_FLOATS_ONLY defined, the integers are left out.

#define IS_FLOAT 1
#define IS_SIGNED 1
#define IS_NAN(x) isnan(x)
#define WRAPS(x) (x)
#define LOWEST (-INFINITY)
#define HIGHEST INFINITY

#define T float
#define FN(name) name##_f32
#define TUNED GS_CLONED
#include GS_TEMPLATE
#undef T
#undef FN
#undef TUNED

#define T double
#define FN(name) name##_f64
#define TUNED
#include GS_TEMPLATE
#undef T
#undef FN

#undef IS_FLOAT
#undef IS_NAN
#undef WRAPS
#undef LOWEST
#undef HIGHEST

#ifndef GS_FLOATS_ONLY
#define IS_FLOAT 0
#define IS_NAN(x) false
#define WRAPS(x) ((uint64_t)(x))

#define T int64_t
#define FN(name) name##_i64
#define LOWEST INT64_MIN
#define HIGHEST INT64_MAX
#include GS_TEMPLATE
#undef T
#undef FN
#undef LOWEST
#undef HIGHEST
#undef IS_SIGNED

#define IS_SIGNED 0
#define T uint64_t
#define FN(name) name##_u64
#define LOWEST 0
#define HIGHEST UINT64_MAX
#include GS_TEMPLATE
#undef T
#undef FN
#endif
