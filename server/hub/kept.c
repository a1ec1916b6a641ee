#include "hub/kept.h"

#include <string.h>

#include "hub/persistence.h"
#include "hub/target.h"

enum {
  KEPT_IN_ALL = 65536,
  KEPT_AT_LEAST = 64,  // of each target
  KEPT_AT_MOST = 2048,
  BUDGET_SHARES = 4,  // a target's tensors get one
  MAX_UNSAVED_BYTES = 48 << 20,
};

static void let_go(gs_hub *hub, gs_kept_tensor *tensor) {
  if (tensor->unsaved) hub->unsaved_tensor_bytes -= tensor->size;
  gs_payload_free(tensor->unsaved);
  tensor->unsaved = NULL;
}

static void show_count(gs_target *target) {
  target->shown.kept_tensors = (uint32_t)target->kept.tensors.count;
  target->needs_publish = true;
}

static void drop(gs_target *target, size_t at) {
  gs_kept_tensor *tensor = &target->kept.tensors.items[at];
  if (tensor->is_collected) {
    gs_persistence_erase(target->hub, target, GS_RECORD_TENSOR_INFO, tensor->number, tensor->number);
    gs_persistence_erase(target->hub, target, GS_RECORD_TENSOR, tensor->number, tensor->number);
  }
  target->kept.bytes -= tensor->size;
  let_go(target->hub, tensor);
  free(tensor->name);
  gs_vector_remove(&target->kept.tensors, at);
  show_count(target);
}

void gs_kept_trim(gs_target *target) { drop(target, target->kept.tensors.count / 2); }

void gs_kept_free(gs_target *target) {
  GS_EACH (tensor, target->kept.tensors) let_go(target->hub, tensor), free(tensor->name);
  gs_vector_free(&target->kept.tensors);
}

// NULL if it cannot be added.
static gs_kept_tensor *add(gs_target *target, uint64_t number, const gs_pb_stored_tensor *stored) {
  gs_kept *kept = &target->kept;
  gs_kept_tensor tensor = {number,
                           gs_target_root_name(target, stored->root),
                           strdup(stored->name),
                           stored->step,
                           stored->event,
                           stored->updated,
                           .size = stored->size};
  if (!tensor.root || !tensor.name || !gs_vector_push(&kept->tensors, tensor)) return free(tensor.name), NULL;
  kept->bytes += tensor.size;
  show_count(target);
  return &kept->tensors.items[kept->tensors.count - 1];
}

void gs_kept_take(gs_target *target, const gs_pb_kept_tensor *given) {
  gs_hub *hub = target->hub;
  gs_kept *kept = &target->kept;
  size_t size = protobuf_c_message_get_packed_size(&given->base);
  size_t most_bytes = hub->persistence.options.budget_bytes / BUDGET_SHARES;
  size_t most = GS_MIN(GS_MAX(KEPT_IN_ALL / GS_MAX(hub->connected_targets, 1), KEPT_AT_LEAST), KEPT_AT_MOST);
  if (!hub->persistence.store || !given->info || size > most_bytes ||
      size > MAX_UNSAVED_BYTES - hub->unsaved_tensor_bytes)
    return;
  while (kept->tensors.count >= most || kept->bytes + size > most_bytes) gs_kept_trim(target);
  const gs_pb_tensor_info *info = given->info;
  gs_kept_tensor *tensor =
      add(target, target->last_event,
          &GS_PB(stored_tensor, .root = info->root, .name = info->name, .step = info->step,
                 .event = info->event, .updated = info->updated, .size = size));
  if (!tensor) return;
  tensor->unsaved = gs_payload_pack(given);
  hub->unsaved_tensor_bytes += size;
  hub->persistence.is_wanted |= hub->unsaved_tensor_bytes > MAX_UNSAVED_BYTES / 8;
}

// Those that are not on disk yet are the last so many.
static size_t first_unsaved(const gs_kept *kept) {
  size_t at = kept->tensors.count;
  while (at && kept->tensors.items[at - 1].unsaved) at--;
  return at;
}

void gs_kept_collect(gs_target *target) {
  gs_batch *batch = &target->hub->persistence.batch;
  for (size_t i = first_unsaved(&target->kept); i < target->kept.tensors.count; i++) {
    gs_kept_tensor *tensor = &target->kept.tensors.items[i];
    gs_pb_stored_tensor stored =
        GS_PB(stored_tensor, .root = (char *)tensor->root, .name = tensor->name, .step = tensor->step,
              .event = tensor->event, .updated = tensor->updated, .size = tensor->size);
    gs_record_key key = {target->records.owner, GS_RECORD_TENSOR_INFO, (int64_t)tensor->number};
    gs_batch_put(batch, key, gs_payload_pack(&stored), true);
    key.kind = GS_RECORD_TENSOR;
    gs_batch_put(batch, key, gs_payload_copy(tensor->unsaved), true);
    tensor->is_collected = true;
  }
}

size_t gs_kept_end_save(gs_target *target, bool were_dropped) {
  size_t count = 0;
  for (size_t i = target->kept.tensors.count, first = first_unsaved(&target->kept); i-- > first;) {
    gs_kept_tensor *tensor = &target->kept.tensors.items[i];
    if (!tensor->is_collected) continue;
    count++;
    let_go(target->hub, tensor);
    if (were_dropped) tensor->is_collected = false, drop(target, i);
  }
  return count;
}

gs_status gs_kept_restore(gs_target *target, uint64_t number, const gs_pb_stored_tensor *stored,
                          gs_error *err) {
  gs_kept_tensor *tensor = add(target, number, stored);
  if (!tensor) return gs_fail(err, GS_INVALID_ARGUMENT, "a tensor belongs to no root");
  tensor->is_collected = true;
  return GS_OK;
}
