// Formulas of one operand, for each_type.inc. Comparisons are written so that NaN passes through.

GS_FORMULA(negate, 1, T, -WRAPS(a))
GS_FORMULA(sign, 1, T, a > 0 ? 1 : a == 0 || IS_NAN(a) ? a : (T)-1)
GS_FORMULA(relu, 1, T, a <= 0 ? 0 : a)

#if IS_FLOAT
static inline T FN(logistic)(T a) { return 1 / (1 + gs_exp(-a)); }
static inline T FN(unit_clamp)(T a) { return a < 0 ? 0 : a > 1 ? 1 : a; }
static inline T FN(soft_plus)(T a) { return (a > 0 ? a : 0) + log1p(exp(-fabs(a))); }

GS_FORMULA(absolute, 1, T, fabs(a))
GS_FORMULA(reciprocal, 1, T, 1 / a)
GS_FORMULA(floor, 1, T, floor(a))
GS_FORMULA(ceil, 1, T, ceil(a))
GS_FORMULA(round, 1, T, rint(a))
GS_FORMULA(sqrt, 1, T, sqrt(a))
GS_FORMULA(exp, 1, T, gs_exp(a))
GS_FORMULA(log, 1, T, log(a))
GS_FORMULA(erf, 1, T, gs_erf(a))
GS_FORMULA(sin, 1, T, sin(a))
GS_FORMULA(cos, 1, T, cos(a))
GS_FORMULA(tan, 1, T, tan(a))
GS_FORMULA(asin, 1, T, asin(a))
GS_FORMULA(acos, 1, T, acos(a))
GS_FORMULA(atan, 1, T, atan(a))
GS_FORMULA(sinh, 1, T, sinh(a))
GS_FORMULA(cosh, 1, T, cosh(a))
GS_FORMULA(tanh, 1, T, gs_tanh(a))
GS_FORMULA(asinh, 1, T, asinh(a))
GS_FORMULA(acosh, 1, T, acosh(a))
GS_FORMULA(atanh, 1, T, atanh(a))
GS_FORMULA(is_nan, 1, bool, isnan(a))
GS_FORMULA(is_inf, 1, bool, (a == HIGHEST && alpha != 0) || (a == LOWEST && beta != 0))

GS_FORMULA(sigmoid, 1, T, FN(logistic)(a))
GS_FORMULA(swish, 1, T, (a * FN(logistic)(alpha * a)))
GS_FORMULA(hard_sigmoid, 1, T, FN(unit_clamp)((alpha * a) + beta))
GS_FORMULA(hard_swish, 1, T, (a * FN(unit_clamp)(a / 6 + (T)0.5)))
GS_FORMULA(leaky_relu, 1, T, a < 0 ? alpha * a : a)
GS_FORMULA(thresholded_relu, 1, T, a <= alpha ? 0 : a)
GS_FORMULA(elu, 1, T, a < 0 ? alpha * expm1(a) : a)
GS_FORMULA(selu, 1, T, (beta * (a < 0 ? alpha * expm1(a) : a)))
GS_FORMULA(celu, 1, T, a < 0 ? alpha * expm1(a / alpha) : a)
GS_FORMULA(softplus, 1, T, FN(soft_plus)(a))
GS_FORMULA(softsign, 1, T, a / (1 + fabs(a)))
GS_FORMULA(mish, 1, T, (a * tanh(FN(soft_plus)(a))))
GS_FORMULA(shrink, 1, T, a < -alpha ? a + beta : a <= alpha ? 0 : a - beta)
GS_FORMULA(gelu, 1, T, a / 2 * (1 + gs_erf(a * (T)M_SQRT1_2)))
GS_FORMULA(gelu_tanh, 1, T,
           a / 2 * (1 + gs_tanh((T)(M_2_SQRTPI * M_SQRT1_2) * (a + (T)0.044715 * a * a * a))))
#else
GS_FORMULA(absolute, 1, T, IS_SIGNED &&a <= 0 ? -WRAPS(a) : WRAPS(a))
GS_FORMULA(bit_not, 1, T, ~a)
GS_FORMULA(is_zero, 1, bool, a == 0)
#endif
