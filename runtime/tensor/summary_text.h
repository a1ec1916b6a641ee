// Numbers and summaries, for people. Each text lasts to the end of the expression. Any thread may call these.
#ifndef GS_TENSOR_SUMMARY_TEXT_H
#define GS_TENSOR_SUMMARY_TEXT_H

#include "tensor/tensor.h"

typedef struct gs_phrase {
  char text[512];
} gs_phrase;

gs_phrase gs_number_format(gs_dtype dtype, double number);  // "0.1235", "65,504", "-inf"
gs_phrase gs_nonfinite_format(const gs_summary *summary);   // "2 NaN, 1 +Inf of 64", or ""
gs_phrase gs_statistics_format(const gs_summary *summary);  // "min 0  max 1  ..."

#endif
