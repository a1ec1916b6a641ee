#include "cmd/client/values.h"

#include <math.h>
#include <string.h>

#include "cmd/client/report.h"
#include "tensor/convert.h"

enum { LINE_WIDTH = 100, DECIMALS = 4, MOST_DECIMALS = 20 };

typedef struct layout {
  const gs_tensor *shown;
  const gs_shape *whole;
  bool scientific;
  int decimals, width;
  size_t next;
} layout;

static gs_element_text format_number(const layout *l, double value) {
  gs_element_text result;
  snprintf(result.text, sizeof result.text, l->scientific ? "%.*e" : "%#.*f", l->decimals, value);
  return result;
}

static gs_element_text format(const layout *l, size_t offset) {
  const gs_tensor *t = l->shown;
  if (!gs_dtype_is_float(t->dtype)) return gs_element_format(t->dtype, t->data, offset);
  double value = gs_element_get(t->dtype, t->data, offset);
  gs_element_text result;
  if (!isfinite(value))
    snprintf(result.text, sizeof result.text, "%.4s", gs_phrase_number(value).text);
  else if (t->count == 1)
    result = gs_element_format(t->dtype, t->data, offset);
  else
    result = format_number(l, value);
  return result;
}

static int compare_numbers(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static bool look_alike(const layout *l, double a, double b) {
  gs_element_text x = format_number(l, a), y = format_number(l, b);
  return a != b && !strcmp(x.text, y.text);
}

// Numbers that differ must not look the same.
static void add_decimals(layout *l) {
  const gs_tensor *t = l->shown;
  double *sorted = gs_dtype_is_float(t->dtype) ? malloc(t->count * sizeof *sorted) : NULL;
  if (!sorted) return;
  size_t count = 0;
  for (size_t i = 0; i < t->count; i++)
    count += isfinite(sorted[count] = gs_element_get(t->dtype, t->data, i)) != 0;
  qsort(sorted, count, sizeof *sorted, compare_numbers);
  for (size_t i = 1; i < count; i++)
    if (l->decimals < MOST_DECIMALS && look_alike(l, sorted[i - 1], sorted[i])) l->decimals++, i = 0;
  free(sorted);
}

static void choose_format(layout *l) {
  const gs_tensor *t = l->shown;
  for (size_t i = 0; i < t->count; i++) {
    double size = fabs(gs_element_get(t->dtype, t->data, i));
    if (!isfinite(size) || size == 0) continue;
    l->scientific |= size >= 1e8 || size < 1e-4;
    if (size != floor(size) || l->scientific) l->decimals = DECIMALS;
  }
  add_decimals(l);
  for (size_t i = 0; i < t->count; i++) l->width = GS_MAX(l->width, (int)strlen(format(l, i).text));
}

static void show_element(layout *l) {
  bool finite = isfinite(gs_element_get(l->shown->dtype, l->shown->data, l->next));
  gs_put(finite ? GS_PLAIN : GS_ALARM, "%*s", l->width, format(l, l->next++).text);
}

// Rows break at the line's end, and each higher axis adds a blank line.
static void separate(const layout *l, size_t axis, int *column) {
  size_t breaks = l->whole->rank - 1 - axis;
  *column += l->width + 1;
  if (!breaks && *column + l->width <= LINE_WIDTH) {
    putchar(' ');
    return;
  }
  for (size_t i = 0; i < GS_MAX(breaks, 1); i++) gs_newline();
  printf("%*s", *column = (int)axis + 1, "");
}

static void show_axis(layout *l, size_t axis) {
  if (axis == l->whole->rank) {
    show_element(l);
    return;
  }
  int64_t length = l->shown->shape.dims[axis];
  int column = (int)axis + 1;
  putchar('[');
  for (int64_t i = 0; i < length; i++) {
    if (i) separate(l, axis, &column);
    if (i == length / 2 && length < l->whole->dims[axis]) gs_put(GS_FAINT, "..."), separate(l, axis, &column);
    show_axis(l, axis + 1);
  }
  putchar(']');
}

void gs_show_values(const gs_tensor *shown, const gs_shape *whole) {
  if (!shown->count) return;
  layout l = {.shown = shown, .whole = whole};
  choose_format(&l);
  show_axis(&l, 0);
  gs_newline();
}
