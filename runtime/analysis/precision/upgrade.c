#include "analysis/precision/upgrade.h"

#include <string.h>

#include "graph/attribute.h"
#include "graph/lookup.h"

gs_status gs_check_upgradable(const gs_graph *graph, gs_error *err) {
  GS_EACH (node, graph->nodes)
    if (!*node->domain && node->opset < 11)
      return gs_fail(err, GS_FAILED_PRECONDITION,
                     "int8 needs opset 11 or later, and '%s' has %d; export it again, or use "
                     "onnx.version_converter.convert_version(model, 13)",
                     graph->name, node->opset);
  return GS_OK;
}

static void make_input_of(gs_rewriter *r, gs_node *node, const char *name) {
  const gs_attribute *ints = gs_attribute_find(node, name, GS_ATTRIBUTE_INTS),
                     *ratio = gs_attribute_find(node, name, GS_ATTRIBUTE_FLOATS);
  if (!ints && !ratio) return;
  gs_id like = node->inputs.items[0];
  node->inputs.items[node->inputs.count++] =
      ints ? gs_rewrite_numbers(r, like, node->name, GS_INT64, &(gs_shape){1, {(int64_t)ints->count}},
                                ints->ints)
           : gs_rewrite_numbers(r, like, node->name, GS_FLOAT32, &(gs_shape){0}, ratio->floats);
  gs_rewrite_attribute(r, node, name, NULL);
}

// It used to take all axes from `axis` on as one.
static void add_flattened(gs_rewriter *r, gs_node *node, int64_t axis) {
  gs_id x = node->inputs.items[0], y = node->outputs.items[0],
        shape = gs_rewrite_value(r, y, "shape", GS_UNTYPED);
  node->inputs.items[0] = gs_rewrite_value(r, y, "rows", GS_UNTYPED);
  node->outputs.items[0] = gs_rewrite_value(r, y, "flat", GS_UNTYPED);
  gs_rewrite_op(r, "Shape", GS_IDS(x), shape, NULL, 0);
  gs_rewrite_op(r, "Flatten", GS_IDS(x), node->inputs.items[0], "axis", axis);
  gs_rewrite_add(r, node);
  gs_rewrite_op(r, "Reshape", GS_IDS(node->outputs.items[0], shape), y, NULL, 0);
}

void gs_rewrite_add_upgraded(gs_rewriter *r, gs_node *node, size_t rank) {
  if (!*node->domain && node->opset < GS_PER_CHANNEL_OPSET) {
    node->opset = GS_PER_CHANNEL_OPSET;
    if (gs_node_is(node, "Squeeze Unsqueeze ReduceSum")) make_input_of(r, node, "axes");
    if (gs_node_is(node, "Split")) make_input_of(r, node, "split");
    if (gs_node_is(node, "Dropout")) make_input_of(r, node, "ratio");
    if (gs_node_is(node, "Softmax LogSoftmax Hardmax") && node->outputs.items[0] != GS_NONE) {
      int64_t axis = gs_attribute_int(node, "axis", 1);
      gs_rewrite_integer(r, node, "axis", -1);
      if (axis != -1 && axis != (int64_t)rank - 1) {
        add_flattened(r, node, axis);
        return;
      }
    }
  }
  gs_rewrite_add(r, node);
}
