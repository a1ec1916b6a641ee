// Einsum and Det.
#include <ctype.h>

#include "ops/kernel.h"
#include "ops/table.h"
#include "tensor/slice.h"

// A label for each axis. Letters stand for themselves; an ellipsis's axes are numbered, ending at
// GS_MAX_RANK.
typedef struct term {
  gs_tensor *tensor;
  char labels[GS_MAX_RANK + 1];
} term;

// Reads up to the next comma or arrow. With `rank` negative, an ellipsis has `*spanned` axes; otherwise it
// has those that the letters leave, and `*spanned` keeps the most.
static const char *read_labels(gs_call *call, const char *text, int rank, int *spanned, char *labels) {
  const char *end = text + strcspn(text, ",-");
  int letters = 0, count = 0;
  for (const char *c = text; c < end; c++) letters += !!isalpha((unsigned char)*c);
  int dots = rank < 0 ? *spanned : GS_MAX(rank - letters, 0);
  *spanned = GS_MAX(*spanned, dots);
  for (; text < end && letters + dots <= GS_MAX_RANK; text++) {
    if (isalpha((unsigned char)*text)) {
      labels[count++] = *text;
    } else if (strncmp(text, "...", 3) == 0) {
      for (text += 2; dots; dots--) labels[count++] = (char)(GS_MAX_RANK + 1 - dots);
    } else if (*text != ' ') {
      break;
    }
  }
  labels[count] = 0;
  if (text < end || (rank >= 0 && count != rank))
    (void)gs_refuse(call, "the equation does not fit the inputs");
  return end;
}

// Gives the term's tensor with an axis for each of `labels`, of size 1 where it has none. A repeated label
// takes the diagonal, and one that is not asked for is summed over.
static gs_tensor *arrange(gs_call *call, const term *t, const char *labels) {
  char all[2 * GS_MAX_RANK + 1] = "";
  size_t kept = strlen(labels), rank = kept;
  memcpy(all, labels, kept + 1);
  for (const char *label = t->labels; *label; label++)
    if (!strchr(all, *label)) all[rank++] = *label;
  gs_shape shape = {0}, summed = {0};
  int64_t given[GS_MAX_RANK], strides[2 * GS_MAX_RANK] = {0};
  gs_shape_strides(&t->tensor->shape, given);
  for (size_t axis = 0; axis < rank && !call->failure; axis++) {
    int64_t size = -1;
    for (size_t own = 0; t->labels[own]; own++) {
      if (t->labels[own] != all[axis]) continue;
      if (size >= 0 && size != t->tensor->shape.dims[own]) (void)gs_refuse(call, "a label has two sizes");
      size = t->tensor->shape.dims[own];
      strides[axis] += given[own];
    }
    gs_shape_append(call, &shape, &(int64_t){size < 0 ? 1 : size}, 1);
    if (axis >= kept) gs_shape_append(call, &summed, &(int64_t){(int64_t)axis}, 1);
  }
  gs_tensor *y = gs_new(call, t->tensor->dtype, &shape);
  if (y->count) gs_copy_strided(y->data, t->tensor->data, gs_dtype_size(y->dtype), &shape, strides);
  return summed.rank
             ? gs_do_with(call, "ReduceSum", GS_WITH(GS_INT("keepdims", 0)), y, gs_list(call, &summed))
             : y;
}

// Multiplies two terms as batches of matrices, keeping the labels in `needed`.
static term contract(gs_call *call, const term *a, const term *b, const bool *needed) {
  enum { BATCH, ROWS, INNER, COLUMNS };
  char groups[4][2 * GS_MAX_RANK + 1] = {""}, left[GS_MAX_RANK + 1], right[GS_MAX_RANK + 1];
  size_t sizes[4] = {0};
  for (int label = 1; label <= 'z'; label++) {
    bool in_a = strchr(a->labels, label), in_b = strchr(b->labels, label), kept = needed[label];
    int group = in_a && in_b ? (kept ? BATCH : INNER) : in_a ? ROWS : COLUMNS;
    if ((in_a && in_b) || ((in_a || in_b) && kept)) groups[group][sizes[group]++] = (char)label;
  }
  term result = {a->tensor, ""};
  if (sizes[BATCH] + sizes[ROWS] + sizes[COLUMNS] > GS_MAX_RANK)
    (void)gs_lack(call, "a product has too many axes");
  if (call->failure) return result;
  stpcpy(stpcpy(stpcpy(left, groups[BATCH]), groups[ROWS]), groups[INNER]);
  stpcpy(stpcpy(stpcpy(right, groups[BATCH]), groups[INNER]), groups[COLUMNS]);
  stpcpy(stpcpy(stpcpy(result.labels, groups[BATCH]), groups[ROWS]), groups[COLUMNS]);
  gs_tensor *sides[] = {arrange(call, a, left), arrange(call, b, right)}, *matrices[2];
  size_t batch = sizes[BATCH], splits[] = {batch + sizes[ROWS], batch + sizes[INNER]};
  for (size_t i = 0; i < 2; i++) {
    gs_shape shape = sides[i]->shape;
    int64_t matrix[] = {(int64_t)gs_shape_span(&shape, batch, splits[i]),
                        (int64_t)gs_shape_span(&shape, splits[i], shape.rank)};
    shape.rank = batch;
    gs_shape_append(call, &shape, matrix, 2);
    matrices[i] = gs_view(call, sides[i], &shape);
  }
  result.tensor = gs_do(call, "MatMul", matrices[0], matrices[1]);
  gs_shape shape = result.tensor->shape;
  shape.rank = batch;
  gs_shape_append(call, &shape, sides[0]->shape.dims + batch, sizes[ROWS]);
  gs_shape_append(call, &shape, sides[1]->shape.dims + splits[1], sizes[COLUMNS]);
  result.tensor = gs_view(call, result.tensor, &shape);
  return result;
}

static gs_status run_einsum(gs_call *call) {
  const char *text = gs_attribute_string(call->node, "equation", "");
  term *terms = gs_scratch(call, call->input_count, sizeof *terms);
  int uses['z' + 1] = {0}, spanned = 0;
  for (size_t i = 0; i < call->input_count; i++) {
    GS_REQUIRE(call, i == 0 || *text++ == ',', "the equation has too few terms");
    terms[i].tensor = gs_as(call, call->inputs[i], gs_working_dtype(call->inputs[i]->dtype));
    text = read_labels(call, text, (int)call->inputs[i]->shape.rank, &spanned, terms[i].labels);
    for (const char *label = terms[i].labels; *label; label++) uses[(int)*label]++;
  }
  // With no arrow, the result has the ellipsis and then the letters that are used once.
  char wanted[GS_MAX_RANK + 1], implied[3 + 'z'] = "...";
  for (int label = 'A', length = 3; label <= 'z'; label++)
    if (uses[label] == 1) implied[length++] = (char)label;
  GS_REQUIRE(call, !*text || strncmp(text, "->", 2) == 0, "the equation has too many terms");
  text = read_labels(call, *text ? text + 2 : implied, -1, &spanned, wanted);
  for (const char *label = wanted; *label; label++)
    GS_REQUIRE(call, !*text && uses[(int)*label] && !strchr(label + 1, *label),
               "the equation's result is malformed");

  term product = terms[0];
  for (size_t i = 1; i < call->input_count && !call->failure; i++) {
    bool needed['z' + 1] = {false};
    for (size_t later = i + 1; later <= call->input_count; later++)
      for (const char *label = later < call->input_count ? terms[later].labels : wanted; *label; label++)
        needed[(int)*label] = true;
    product = contract(call, &product, &terms[i], needed);
  }
  call->results[0] = call->inputs[0]->dtype;
  return gs_give(call, 0, arrange(call, &product, wanted));
}

// Gaussian elimination with partial pivoting, in place.
static double determinant(double *m, size_t n) {
  double product = 1;
  for (size_t k = 0; k < n; k++) {
    size_t pivot = k;
    for (size_t row = k + 1; row < n; row++)
      if (fabs(m[row * n + k]) > fabs(m[pivot * n + k]) || isnan(m[row * n + k])) pivot = row;
    for (size_t column = k; pivot != k && column < n; column++) {
      double swapped = m[k * n + column];
      m[k * n + column] = m[pivot * n + column];
      m[pivot * n + column] = swapped;
    }
    product *= pivot == k ? m[k * n + k] : -m[k * n + k];
    for (size_t row = k + 1; row < n; row++) {
      double factor = m[k * n + k] == 0 ? 0 : m[row * n + k] / m[k * n + k];
      for (size_t column = k + 1; column < n; column++) m[row * n + column] -= factor * m[k * n + column];
    }
  }
  return product;
}

static gs_status run_det(gs_call *call) {
  const gs_tensor *x = call->inputs[0];
  gs_shape shape = x->shape;
  GS_REQUIRE_SHAPE(call, x, shape.rank >= 2 && shape.dims[shape.rank - 1] == shape.dims[shape.rank - 2],
                   "the input", "hold square matrices");
  size_t n = (size_t)shape.dims[shape.rank -= 2];
  double *matrix = gs_scratch(call, n * n, sizeof *matrix);
  GS_TRY(gs_output_in(call, GS_FLOAT64, &shape));
  for (size_t i = 0; i < call->outputs[0]->count; i++) {
    gs_convert(GS_FLOAT64, matrix, x->dtype, gs_at(x, i * n * n), n * n);
    ((double *)call->outputs[0]->data)[i] = determinant(matrix, n);
  }
  return GS_OK;
}

const gs_op gs_ops_algebra[] = {
    GS_OP("Einsum", 12, 1, GS_VARIADIC, "equation!:string", GS_NUMBERS, GS_OP_ONE_TYPE, run_einsum, NULL),
    GS_OP("Det", 11, 1, 1, "", GS_FLOATS, 0, run_det, NULL),
    {0},
};
