// Commands, on their way to a target. Each also carries the acknowledgement of its events, the last stop that
// the server knows of, and how much it may send, so an empty command serves to update those.
#ifndef GS_HUB_COMMANDS_H
#define GS_HUB_COMMANDS_H

#include "hub/state.h"

// Does nothing if the target is not connected.
void gs_target_command(gs_target *target, gs_pb_command command);
void gs_target_acknowledge(gs_target *target);  // if there is more to acknowledge

uint32_t gs_hub_crowding(const gs_hub *hub);  // as in Command

// A Write also replays the run, and ends in a stop.
static inline bool gs_command_is_travel(const gs_pb_command *command) {
  return command->body_case == GS_COMMAND(TRAVEL) || command->body_case == GS_COMMAND(WRITE);
}

#endif
