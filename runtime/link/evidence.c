#include "link/evidence.h"

#include "base/clock.h"
#include "rpc/kept.h"

// A hit that stops the target or has a cause needs no allowance, and has room of its own.
enum {
  ALLOWANCE_BYTES = 32 << 20,
  ALLOWANCE_BYTES_PER_MS = 1 << 10,
  LEAST_CHARGE_BYTES = 32 << 10,
  MAX_UNSENT_BYTES = 40 << 20,
  MAX_UNSENT_COMMON_BYTES = 20 << 20,
};

static void come_to(gs_evidence *e, const gs_position *at) {
  int64_t ms = (gs_monotonic_ns() - e->spent_ns) / (GS_NS_PER_S / 1000);
  e->spent_ns += ms * (GS_NS_PER_S / 1000);
  e->spent_bytes -= GS_MIN(e->spent_bytes, (size_t)ms * ALLOWANCE_BYTES_PER_MS);
  if (e->root != at->root || e->step != at->step || e->run != at->run || e->event != at->event)
    e->name_count = 0;
  e->root = at->root, e->step = at->step, e->run = at->run, e->event = at->event;
}

static bool was_chosen(const gs_evidence *e, const gs_value *value) {
  for (size_t i = 0; i < e->name_count; i++)
    if (e->names[i] == value->name) return true;
  return false;
}

static bool afford(gs_evidence *e, const gs_hit *hit, const gs_tensor *tensor, uint32_t crowding,
                   size_t *unsent_bytes) {
  if (!tensor || tensor->is_summary_only || !gs_tensor_has_elements(tensor)) return false;
  size_t bytes = gs_tensor_bytes(tensor), charge = GS_MAX(bytes, LEAST_CHARGE_BYTES) * crowding;
  bool is_common = !hit->stops && !hit->cause;
  if (bytes > GS_MAX_KEPT_BYTES ||
      *unsent_bytes + bytes > (is_common ? MAX_UNSENT_COMMON_BYTES : MAX_UNSENT_BYTES) / crowding)
    return false;
  if (is_common && e->spent_bytes + charge > ALLOWANCE_BYTES) return false;
  e->spent_bytes += is_common ? charge : 0;
  *unsent_bytes += bytes;
  return true;
}

// The hit's own tensor, then its batch, and then its operands.
static gs_evidence_tensor candidate(const gs_hit *hit, size_t index) {
  if (!index--) return (gs_evidence_tensor){hit->value, hit->tensor};
  if (index < hit->batch_count) return hit->batch[index];
  gs_tensor *operand = hit->operands[index -= hit->batch_count];
  const gs_position *at = &hit->position;
  return (gs_evidence_tensor){operand ? &at->root->values.items[at->node->inputs.items[index]] : NULL,
                              operand};
}

size_t gs_evidence_choose(gs_evidence *e, const gs_hit *hit, size_t unsent_bytes, uint32_t crowding,
                          gs_evidence_tensor out_evidence[GS_MAX_EVIDENCE]) {
  const gs_node *node = hit->operands ? hit->position.node : NULL;
  size_t count = 0;
  come_to(e, &hit->position);
  size_t operands = node ? node->inputs.count : 0;
  for (size_t i = 0; i <= hit->batch_count + operands && count < GS_MAX_EVIDENCE; i++) {
    gs_evidence_tensor evidence_tensor = candidate(hit, i);
    if (!evidence_tensor.value) continue;
    bool is_listed = false;
    for (size_t k = 0; k < count; k++) is_listed |= out_evidence[k].value == evidence_tensor.value;
    if (is_listed) continue;
    if (was_chosen(e, evidence_tensor.value)) {
      out_evidence[count++] = (gs_evidence_tensor){.value = evidence_tensor.value};
    } else if (afford(e, hit, evidence_tensor.tensor, crowding, &unsent_bytes)) {
      out_evidence[count++] = evidence_tensor;
      if (e->name_count < GS_COUNT(e->names)) e->names[e->name_count++] = evidence_tensor.value->name;
    }
  }
  return count;
}
