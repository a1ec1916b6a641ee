#include "rpc/rule.h"

#include <string.h>

uint64_t gs_rule_id(const gs_pb_rule *rule) {
  switch (rule->sort_case) {
  case GS_RULE(WATCH): return rule->watch->id;
  case GS_RULE(BREAKPOINT): return rule->breakpoint->id;
  case GS_RULE(PIN): return rule->pin->id;
  default: return 0;
  }
}

bool gs_rule_equal(const gs_pb_rule *a, const gs_pb_rule *b) {
  if (a->sort_case != b->sort_case) return false;
  switch (a->sort_case) {
  case GS_RULE(WATCH): return !strcmp(a->watch->text, b->watch->text);
  case GS_RULE(BREAKPOINT): {
    const gs_pb_breakpoint *x = a->breakpoint, *y = b->breakpoint;
    return !strcmp(x->text, y->text) && !strcmp(x->condition, y->condition) && !strcmp(x->root, y->root) &&
           x->ignore == y->ignore;
  }
  case GS_RULE(PIN): return !strcmp(a->pin->root, b->pin->root) && !strcmp(a->pin->tensor, b->pin->tensor);
  default: return false;
  }
}
