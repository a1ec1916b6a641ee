#include "hub/commands.h"

#include "hub/persistence.h"

enum { TARGETS_PER_SHARE = 4 };

// A power of two, so that it seldom changes.
uint32_t gs_hub_crowding(const gs_hub *hub) {
  uint32_t crowding = 1;
  while (2 * (size_t)crowding * TARGETS_PER_SHARE <= hub->connected_targets) crowding *= 2;
  return crowding;
}

void gs_target_command(gs_target *target, gs_pb_command command) {
  if (!target->link) return;
  command.acknowledged = target->acknowledged_event =
      GS_MAX(target->acknowledged_event, gs_persistence_safe_event(target));
  command.batch_ms = target->batch_ms;
  command.crowding = target->crowding = gs_hub_crowding(target->hub);
  command.known_stop = target->last_stop;
  if (!command.body_case || command.body_case == GS_COMMAND(RULE))
    gs_rpc_call_send_later(target->link, gs_payload_pack(&command), &target->hub->unflushed);
  else
    gs_rpc_call_send(target->link, &command);
}

void gs_target_acknowledge(gs_target *target) {
  if (target->acknowledged_event < gs_persistence_safe_event(target))
    gs_target_command(target, GS_PB(command, ));
}
