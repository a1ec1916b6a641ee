#include "exec/support.h"

#include <string.h>

#include "base/text.h"
#include "exec/plan.h"
#include "ops/signature.h"

typedef struct census {
  gs_arena arena;
  gs_map seen;
  void (*lack)(void *context, const char *what), (*mistake)(void *context, const char *what);
  void *context;
} census;

static bool is_new(census *c, const char *key) {
  if (gs_map_get(&c->seen, key)) return false;
  const char *copy = gs_arena_string(&c->arena, key);
  if (!copy || !gs_map_put(&c->seen, copy, c)) c->arena.failed = true;
  return !c->arena.failed;
}

static void note_type(census *c, gs_dtype dtype) {
  if (!dtype || gs_dtype_in(dtype, GS_ELEMENTS)) return;
  char what[64] = "";
  gs_append(what, sizeof what, "%s tensors", gs_dtype_name(dtype));
  if (is_new(c, what)) c->lack(c->context, what);
}

static bool is_in_domain(const gs_op *op, const char *domain) {
  return !strcmp(op->domain ? op->domain : "", domain);
}

static void note_op(census *c, const gs_node *node) {
  char what[512] = "";
  if (gs_op_way_out(node))
    gs_append(what, sizeof what, "the operators of %s, %s", node->domain, gs_op_way_out(node));
  else
    gs_append(what, sizeof what, "%s%s%s", node->domain, *node->domain ? "." : "",
              *node->op ? node->op : "(no operator)");
  if (!is_new(c, what)) return;
  const gs_op *op;
  for (size_t i = 0; (op = gs_op_at(i)); i++)
    if (!strcmp(op->name, node->op) && is_in_domain(op, node->domain)) break;
  if (op)
    gs_append(what, sizeof what, " (opset %d), which %s with opset %d", node->opset,
              node->opset < op->since ? "begins" : "ends", node->opset < op->since ? op->since : op->until);
  c->lack(c->context, what);
}

static void check_node(census *c, const gs_op *op, const gs_node *node) {
  gs_error why;
  if (gs_signature_check(op, node, false, &why) == GS_OK || !is_new(c, why.message)) return;
  gs_error_prefix(&why, "node '%s' (%s)", node->name, node->op);
  c->mistake(c->context, why.message);
}

static bool take_census(census *c, const gs_engine *engine, const gs_graph *const *graphs, size_t count) {
  for (size_t i = 0; i < count; i++) {
    GS_EACH (node, graphs[i]->nodes) {
      const gs_op *op = gs_engine_find_op(engine, node);
      if (op)
        check_node(c, op, node);
      else
        note_op(c, node);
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
  return take_census(&(census){.lack = visit, .mistake = visit, .context = context}, NULL, &graph, 1);
}

typedef struct refusal {
  char lacking[800];
  gs_error first_mistake;
} refusal;

static void add_lack(void *context, const char *what) {
  refusal *r = context;
  gs_append_item(r->lacking, sizeof r->lacking, what);
}

static void add_mistake(void *context, const char *what) {
  refusal *r = context;
  if (!*r->first_mistake.message) gs_error_set(&r->first_mistake, "%s", what);
}

gs_status gs_refuse_unsupported(const gs_engine *engine, const gs_graph *const *graphs, size_t count,
                                gs_error *err) {
  refusal r = {0};
  if (!take_census(&(census){.lack = add_lack, .mistake = add_mistake, .context = &r}, engine, graphs, count))
    return gs_out_of_memory(err);
  if (!*r.lacking)
    return *r.first_mistake.message ? gs_fail(err, GS_INVALID_ARGUMENT, "%s", r.first_mistake.message)
                                    : GS_OK;
  gs_nearest nearest = {.wanted = r.lacking};  // near only if it is one name
  const gs_op *op;
  for (size_t i = 0; (op = gs_op_at(i)); i++)
    if (!op->domain) gs_nearest_offer(&nearest, op->name);
  return gs_fail(err, GS_UNIMPLEMENTED, "not supported: %s%s", r.lacking, gs_nearest_hint(&nearest));
}

bool gs_is_too_new(const gs_engine *engine, const gs_node *node, gs_error *out_what, gs_error *out_reason) {
  const gs_op *op = gs_engine_find_op(engine, node);
  if (!op || !op->signature || node->opset <= gs_op_newest_opset(op)) return false;
  gs_error_set(out_what, "what operators mean in opset %d%s%s", node->opset, *node->domain ? " of " : "",
               node->domain);
  gs_error_set(out_reason, "they run as in opset %d, the newest that this graphstep knows",
               gs_op_newest_opset(op));
  return true;
}

void gs_report_if_too_new(const gs_engine *engine, const gs_node *node) {
  gs_error what, reason;
  if (gs_is_too_new(engine, node, &what, &reason))
    gs_debugger_report_unchecked(engine->debugger, reason.message, "%s", what.message);
}
