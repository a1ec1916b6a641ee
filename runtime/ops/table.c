#include "ops/table.h"

#include <pthread.h>
#include <string.h>

static const gs_op *const families[] = {
    gs_ops_algebra,  gs_ops_arithmetic, gs_ops_attention, gs_ops_cast,   gs_ops_control,   gs_ops_conv,
    gs_ops_create,   gs_ops_gather,     gs_ops_layout,    gs_ops_matmul, gs_ops_normalize, gs_ops_pooling,
    gs_ops_quantize, gs_ops_random,     gs_ops_recurrent, gs_ops_reduce, gs_ops_resize,    gs_ops_sample,
    gs_ops_sequence, gs_ops_shape,      gs_ops_signal,    gs_ops_sort,   gs_ops_training,  gs_ops_unary,
};

static gs_map first_rows;  // by name; it lasts as long as the process

static void index_rows(void) {
  for (size_t family = 0; family < GS_COUNT(families); family++)
    for (const gs_op *op = families[family]; op->name; op++)
      if (!gs_map_get(&first_rows, op->name) && !gs_map_put(&first_rows, op->name, (void *)op)) abort();
}

const gs_op *gs_op_find(const gs_node *node) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (node->is_call) return &gs_op_function_call;
  pthread_once(&once, index_rows);
  for (const gs_op *op = gs_map_get(&first_rows, node->op); op && op->name && !strcmp(op->name, node->op);
       op++)
    if (!strcmp(op->domain ? op->domain : "", node->domain) && node->opset >= op->since &&
        (!op->until || node->opset <= op->until))
      return op;
  return NULL;
}

const gs_op *gs_op_at(size_t index) {
  for (size_t family = 0; family < GS_COUNT(families); family++)
    for (const gs_op *op = families[family]; op->name; op++)
      if (index-- == 0) return op;
  return NULL;
}
