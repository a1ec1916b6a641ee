#include "ops/table.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>

static const gs_op *const families[] = {
    gs_ops_algebra,  gs_ops_arithmetic,      gs_ops_attention,
    gs_ops_cast,     gs_ops_control,         gs_ops_conv,
    gs_ops_create,   gs_ops_gather,          gs_ops_layout,
    gs_ops_matmul,   gs_ops_normalize,       gs_ops_pooling,
    gs_ops_quantize, gs_ops_random,          gs_ops_recurrent,
    gs_ops_reduce,   gs_ops_resize,          gs_ops_sample,
    gs_ops_sequence, gs_ops_shape,           gs_ops_signal,
    gs_ops_sort,     gs_ops_training,        gs_ops_unary,
    gs_ops_fused,    gs_ops_fused_attention, gs_ops_low_bit,
    gs_ops_qlinear,
};

// The first row of each name and domain, sorted. It is not a map, so that no lookup can run out of memory.
static const gs_op *first_rows[512];
static size_t name_count;

static int by_name(const void *a, const void *b) {
  const gs_op *left = *(const gs_op *const *)a, *right = *(const gs_op *const *)b;
  int order = strcmp(left->name, right->name);
  return order ? order : strcmp(left->domain ? left->domain : "", right->domain ? right->domain : "");
}

static void index_rows(void) {
  for (size_t family = 0; family < GS_COUNT(families); family++)
    for (const gs_op *op = families[family]; op->name; op++) {
      assert(name_count < GS_COUNT(first_rows));
      if (op == families[family] || by_name(&op, &(const gs_op *){op - 1})) first_rows[name_count++] = op;
    }
  qsort(first_rows, name_count, sizeof *first_rows, by_name);
}

const gs_op *gs_op_find(const gs_node *node) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (node->is_call) return &gs_op_function_call;
  pthread_once(&once, index_rows);
  const gs_op *wanted = &(gs_op){.name = node->op, .domain = node->domain};
  const gs_op **first = bsearch(&wanted, first_rows, name_count, sizeof *first_rows, by_name);
  for (const gs_op *op = first ? *first : NULL; op && op->name && !by_name(&op, &wanted); op++)
    if (node->opset >= op->since && (!op->until || node->opset <= op->until)) return op;
  return NULL;
}

const char *gs_op_way_out(const gs_node *node) {
  if (strcmp(node->domain, GS_MICROSOFT ".nchwc") != 0) return NULL;
  return "whose NCHWc layout belongs to the processor that optimised this file; use the original model, or "
         "save it again with graph_optimization_level ORT_ENABLE_EXTENDED in place of ORT_ENABLE_ALL";
}

int gs_op_newest_opset(const gs_op *op) { return op->domain ? 1 : GS_NEWEST_OPSET; }

const gs_op *gs_op_at(size_t index) {
  for (size_t family = 0; family < GS_COUNT(families); family++)
    for (const gs_op *op = families[family]; op->name; op++)
      if (index-- == 0) return op;
  return NULL;
}
