#include "exec/support.h"

#include <string.h>

#include "base/text.h"
#include "exec/plan.h"

typedef struct census {
  gs_arena arena;
  gs_map seen;
  void (*visit)(void *context, const char *what);
  void *context;
} census;

static void note(census *c, const char *what) {
  if (gs_map_get(&c->seen, what)) return;
  const char *copy = gs_arena_string(&c->arena, what);
  if (copy && gs_map_put(&c->seen, copy, c))
    c->visit(c->context, copy);
  else
    c->arena.failed = true;
}

static void note_type(census *c, gs_dtype dtype) {
  if (!dtype || gs_dtype_in(dtype, GS_ELEMENTS)) return;
  char what[64] = "";
  gs_append(what, sizeof what, "%s tensors", gs_dtype_name(dtype));
  note(c, what);
}

static void note_op(census *c, const gs_node *node) {
  char what[256] = "";
  gs_append(what, sizeof what, "%s%s%s", node->domain, *node->domain ? "." : "",
            *node->op ? node->op : "(no operator)");
  const gs_op *op;
  for (size_t i = 0; !gs_map_get(&c->seen, what) && (op = gs_op_at(i)); i++) {
    if (strcmp(op->name, node->op) != 0 || strcmp(op->domain ? op->domain : "", node->domain) != 0) continue;
    gs_append(what, sizeof what, " (opset %d)", node->opset);
    break;
  }
  note(c, what);
}

static bool take_census(census *c, const gs_engine *engine, const gs_graph *const *graphs, size_t count) {
  for (size_t i = 0; i < count; i++) {
    GS_EACH (node, graphs[i]->nodes) {
      if (!gs_engine_find_op(engine, node)) note_op(c, node);
      GS_EACH (attribute, node->attributes)
        if (attribute->type == GS_ATTRIBUTE_TYPE) note_type(c, attribute->declared->dtype);
    }
    GS_EACH (value, graphs[i]->values) note_type(c, value->type.dtype);
  }
  bool failed = c->arena.failed;
  gs_map_free(&c->seen);
  gs_arena_free(&c->arena);
  return !failed;
}

bool gs_each_unsupported(const gs_graph *graph, void (*visit)(void *context, const char *what),
                         void *context) {
  return take_census(&(census){.visit = visit, .context = context}, NULL, &graph, 1);
}

enum { LIST_BYTES = 800 };

static void add_to_list(void *list, const char *what) { gs_append_item(list, LIST_BYTES, what); }

gs_status gs_refuse_unsupported(const gs_engine *engine, const gs_graph *const *graphs, size_t count,
                                gs_error *err) {
  char list[LIST_BYTES] = "";
  if (!take_census(&(census){.visit = add_to_list, .context = list}, engine, graphs, count))
    return gs_out_of_memory(err);
  return *list ? gs_fail(err, GS_UNIMPLEMENTED, "not supported: %s", list) : GS_OK;
}
