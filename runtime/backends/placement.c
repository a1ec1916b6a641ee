#include "backends/placement.h"

#include <string.h>

#include "base/glob.h"
#include "base/text.h"
#include "debug/match.h"

gs_status gs_placement_add_backend(gs_placement *placement, const gs_backend *backend, gs_error *err) {
  GS_EACH (other, placement->backends) {
    if (!strcmp((*other)->name, backend->name))
      return gs_fail(err, GS_ALREADY_EXISTS, "there is already a backend named '%s'", backend->name);
  }
  return gs_vector_push(&placement->backends, backend) ? GS_OK : gs_out_of_memory(err);
}

gs_status gs_placement_add_rule(gs_placement *placement, const char *text, gs_error *err) {
  const char *equals = strchr(text, '=');
  if (!equals || !equals[1])
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "cannot read the placement '%s'; write BACKEND=GLOB or BACKEND=op:A,B", text);
  struct gs_placement_rule rule = {.on_op = !strncmp(equals, "=op:", 4)};
  int name_length = (int)(equals - text);
  char known[256] = "";
  GS_EACH (backend, placement->backends) {
    if (!strncmp((*backend)->name, text, (size_t)name_length) && !(*backend)->name[name_length])
      rule.backend = *backend;
    gs_append_item(known, sizeof known, (*backend)->name);
  }
  if (!rule.backend)
    return gs_fail(err, GS_INVALID_ARGUMENT, "no backend is named '%.*s'; the backends are %s", name_length,
                   text, known);
  for (const char *glob = equals + (rule.on_op ? 4 : 1); *glob; glob += strspn(glob, ", ")) {
    size_t length = strcspn(glob, ",");
    if (!(rule.glob = gs_arena_text(&placement->arena, glob, length)) ||
        !gs_vector_push(&placement->rules, rule))
      return gs_out_of_memory(err);
    glob += length;
  }
  return GS_OK;
}

void gs_placement_free(gs_placement *placement) {
  gs_vector_free(&placement->backends);
  gs_vector_free(&placement->rules);
  gs_arena_free(&placement->arena);
}

const gs_backend *gs_placement_ruled(const gs_placement *placement, const gs_node *node) {
  for (size_t i = placement->rules.count; i--;) {
    const struct gs_placement_rule *rule = &placement->rules.items[i];
    if (rule->on_op ? gs_glob_match(rule->glob, node->op) : gs_glob_matches_node(rule->glob, node))
      return rule->backend;
  }
  return NULL;
}

const gs_backend *gs_placement_choose(const gs_placement *placement, const gs_backend *ruled,
                                      const gs_call *call) {
  if (call->op->flags & GS_OP_BODIES) return &gs_backend_portable;
  if (ruled) return ruled->accepts(ruled, call) ? ruled : &gs_backend_portable;
  for (size_t i = placement->backends.count; i--;)
    if (placement->backends.items[i]->accepts(placement->backends.items[i], call))
      return placement->backends.items[i];
  return &gs_backend_portable;
}
