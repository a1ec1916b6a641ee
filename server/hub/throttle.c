#include "hub/throttle.h"

#include "hub/commands.h"

enum { TICK_MS = GS_HUB_TICK_NS / 1000000, LONGEST_BATCH_MS = 10000 };

void gs_throttle_take_report(gs_target *target, uint64_t events, uint64_t hits) {
  gs_throttle *throttle = &target->hub->throttle;
  // While repeats are folded, what counts is how many events there would be if they were not.
  throttle->level =
      GS_MIN(throttle->level + GS_MIN(throttle->is_on ? hits : events, GS_MAX_HIT_BURST), GS_MAX_HIT_BURST);
  throttle->is_on |= throttle->level == GS_MAX_HIT_BURST;
  if (!throttle->is_on || !events) return;
  throttle->sharers += !target->batch_ms;
  target->debt_ms =
      GS_MIN(target->debt_ms + events * throttle->sharers * 1000 / GS_MAX_HITS_PER_S, LONGEST_BATCH_MS);
  uint32_t batch_ms = (uint32_t)GS_MAX(target->debt_ms, TICK_MS);
  if (batch_ms < target->batch_ms + target->batch_ms / 4 && batch_ms > target->batch_ms / 2) return;
  target->batch_ms = batch_ms;
  gs_target_command(target, GS_PB(command, ));
}

void gs_throttle_tick(gs_hub *hub) {
  gs_throttle *throttle = &hub->throttle;
  throttle->level -= GS_MIN(throttle->level, GS_MAX_HITS_PER_S * TICK_MS / 1000);
  throttle->is_on &= throttle->level > 0;
  throttle->sharers = 0;
  uint32_t crowding = gs_hub_crowding(hub);
  GS_EACH (place, hub->targets) {
    gs_target *target = *place;
    target->debt_ms -= GS_MIN(target->debt_ms, TICK_MS);
    if (target->batch_ms && (!throttle->is_on || !target->link)) {
      target->batch_ms = 0;
      gs_target_command(target, GS_PB(command, ));
    }
    if (target->crowding != crowding && !target->shown.end) gs_target_command(target, GS_PB(command, ));
    throttle->sharers += target->batch_ms > 0;
  }
}
