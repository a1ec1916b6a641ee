// Formulas of two and three operands, for each_type.inc.

static inline T FN(larger)(T a, T b) { return a > b || IS_NAN(a) ? a : b; }
static inline T FN(smaller)(T a, T b) { return a < b || IS_NAN(a) ? a : b; }

GS_FORMULA(add, 2, T, WRAPS(a) + WRAPS(b))
GS_FORMULA(subtract, 2, T, WRAPS(a) - WRAPS(b))
GS_FORMULA(multiply, 2, T, (WRAPS(a) * WRAPS(b)))
GS_FORMULA(max, 2, T, FN(larger)(a, b))
GS_FORMULA(min, 2, T, FN(smaller)(a, b))
GS_FORMULA(clip, 3, T, FN(smaller)(FN(larger)(a, b), c))
GS_FORMULA(prelu, 2, T, a > 0 ? a : (T)(WRAPS(a) * WRAPS(b)))
GS_FORMULA(equal, 2, bool, a == b)
GS_FORMULA(less, 2, bool, a < b)
GS_FORMULA(less_or_equal, 2, bool, a <= b)
GS_FORMULA(greater, 2, bool, a > b)
GS_FORMULA(greater_or_equal, 2, bool, a >= b)

// The remainder has the sign of the dividend. Integer divisors are known not to be zero.
#if IS_FLOAT
static inline T FN(remainder_of)(T a, T b) { return fmod(a, b); }
GS_FORMULA(divide, 2, T, a / b)
GS_FORMULA(power, 2, T, pow(a, b))
GS_FORMULA(square, 1, T, (a * a))
GS_FORMULA(cube, 1, T, (a * a * a))
#else
static inline bool FN(is_minus_one)(T a) { return IS_SIGNED && a == (T)-1; }
static inline T FN(remainder_of)(T a, T b) { return FN(is_minus_one)(b) ? 0 : a % b; }

static T FN(raised)(T base, T exponent) {
  // A reciprocal truncates to 0, except those of 1 and -1.
  if (IS_SIGNED && exponent <= 0 && exponent != 0 && base != 1 && !FN(is_minus_one)(base)) return 0;
  uint64_t result = 1, factor = WRAPS(base);
  for (uint64_t bits = WRAPS(exponent); bits; bits >>= 1, factor *= factor)
    if (bits & 1) result *= factor;
  return (T)result;
}

GS_FORMULA(divide, 2, T, FN(is_minus_one)(b) ? (T)-WRAPS(a) : a / b)
GS_FORMULA(power, 2, T, FN(raised)(a, b))
GS_FORMULA(bit_and, 2, T, (a & b))
GS_FORMULA(bit_or, 2, T, a | b)
GS_FORMULA(bit_xor, 2, T, a ^ b)
GS_FORMULA(shift_left, 2, T, WRAPS(b) < 64 ? WRAPS(a) << b : 0)
GS_FORMULA(shift_right, 2, T, WRAPS(b) < 64 ? WRAPS(a) >> b : 0)
#endif

// The modulus has the sign of the divisor.
static inline T FN(modulus_of)(T a, T b) {
  T rest = FN(remainder_of)(a, b);
  return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
}

GS_FORMULA(remainder, 2, T, FN(remainder_of)(a, b))
GS_FORMULA(modulus, 2, T, FN(modulus_of)(a, b))
