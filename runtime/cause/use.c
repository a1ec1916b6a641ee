#include "cause/use.h"

#include <string.h>

const char gs_absorbed_reason[] =
    "it was not finite, and led to finite results that cannot be computed again";

// x == x, and abs(x) < inf.
static bool is_guard(const gs_fact *operands, size_t count) {
  if (count != 2) return false;
  const gs_summary *second = &operands[1].summary;
  return !memcmp(&operands[0].id, &operands[1].id, sizeof operands->id) ||
         second->posinf + second->neginf == second->count;
}

gs_use gs_judge_use(const gs_traits *traits, const gs_fact *operands, size_t count, bool gives_decision) {
  bool takes_nan = false;
  for (size_t i = 0; i < count; i++) takes_nan |= operands[i].summary.nan > 0;
  unsigned flags = traits->flags;
  if (flags & GS_TESTS_FOR_NAN || (gives_decision && is_guard(operands, count))) return GS_USE_IGNORES;
  if (takes_nan && (gives_decision || flags & GS_HIDES_NAN)) return GS_USE_DECIDES;
  if (flags & GS_SELECTS) return GS_USE_DISCARDS;
  bool gives_limit = gives_decision || flags & (GS_ROUNDS_TO_ONE | GS_NORMALISES_ROWS);
  return !takes_nan && gives_limit && !(flags & GS_APPLIES_MASKS) ? GS_USE_DISCARDS : GS_USE_ABSORBS;
}
