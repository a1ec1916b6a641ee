#include "tensor/summary_text.h"

#include <math.h>

#include "base/terminal.h"
#include "base/text.h"

#define APPEND(phrase, ...) gs_append((phrase).text, sizeof(phrase).text, __VA_ARGS__)

// Whole numbers in the thousands are grouped, as in 65,504.
gs_phrase gs_number_format(gs_dtype dtype, double number) {
  gs_phrase out = {""};
  char digits[32];
  if (!isfinite(number)) {
    gs_append(out.text, sizeof out.text, "%s", isnan(number) ? "NaN" : number > 0 ? "inf" : "-inf");
  } else if (fabs(number) >= 1e4 && fabs(number) < 1e9) {
    int length = snprintf(digits, sizeof digits, "%.0f", fabs(number));
    for (int i = 0; i < length; i++)
      gs_append(out.text, sizeof out.text, "%s%c",
                i            ? (length - i) % 3 ? "" : ","
                : number < 0 ? "-"
                             : "",
                digits[i]);
  } else {
    // Four digits, unless that would pass it off as the 1 that it just misses.
    bool near_one = fabs(fabs(number) - 1) < 1e-3;
    gs_append(out.text, sizeof out.text, "%.*g", near_one ? dtype == GS_FLOAT64 ? 17 : 8 : 4, number + 0.0);
  }
  return out;
}

gs_phrase gs_nonfinite_format(const gs_summary *s) {
  gs_phrase phrase = {""};
  const uint64_t counts[] = {s->nan, s->posinf, s->neginf};
  const char *const names[] = {"NaN", "+Inf", "-Inf"};
  for (size_t i = 0; i < GS_COUNT(counts); i++)
    if (counts[i])
      APPEND(phrase, "%s%s %s", *phrase.text ? ", " : "", gs_amount(counts[i], "").text, names[i]);
  if (*phrase.text) APPEND(phrase, " of %s", gs_amount(s->count, "").text);
  return phrase;
}

gs_phrase gs_statistics_format(const gs_summary *s) {
  gs_phrase phrase = {""};
  if (!s->count) APPEND(phrase, "no elements");
  if (s->count == s->nan + s->posinf + s->neginf) return phrase;
  if (s->min == s->max) {
    APPEND(phrase, "%s%.6g",
           s->count == 1                    ? "= "
           : s->nan + s->posinf + s->neginf ? "the rest "
                                            : "all ",
           s->min);
    return phrase;
  }
  // A target that has statistics alone may lack some.
  if (isnan(s->min)) return phrase;
  int digits = gs_digits_to_tell(s->min, s->max, 4);
  APPEND(phrase, "min %.*g  max %.*g", digits, s->min, digits, s->max);
  if (!isnan(s->mean)) APPEND(phrase, "  mean %.*g", digits, s->mean);
  if (!isnan(s->std)) APPEND(phrase, "  std %.4g", s->std);
  if (s->zeros) APPEND(phrase, "  zeros %.3g%%", 100.0 * (double)s->zeros / (double)s->count);
  return phrase;
}
