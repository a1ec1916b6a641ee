// Past the limit on hits per second, targets are told to fold their repeats, and to report less often the
// more they have to say. No hit goes uncounted, and no target is slowed.
#include "hub/state.h"

enum { TICK_MS = GS_HUB_TICK_NS / 1000000, LONGEST_BATCH_MS = 10000, TARGETS_PER_SHARE = 4 };

// A power of two, so that it seldom changes.
uint32_t gs_flood_crowding(const gs_hub *hub) {
  uint32_t crowding = 1;
  while (2 * (size_t)crowding * TARGETS_PER_SHARE <= hub->connected_targets) crowding *= 2;
  return crowding;
}

void gs_flood_take_report(gs_target *target, uint64_t events, uint64_t hits) {
  gs_flood *flood = &target->hub->flood;
  // While repeats are folded, what counts is how many events there would be if they were not.
  flood->level =
      GS_MIN(flood->level + GS_MIN(flood->is_on ? hits : events, GS_MAX_HIT_BURST), GS_MAX_HIT_BURST);
  flood->is_on |= flood->level == GS_MAX_HIT_BURST;
  if (!flood->is_on || !events) return;
  flood->sharers += !target->batch_ms;
  target->debt_ms =
      GS_MIN(target->debt_ms + events * flood->sharers * 1000 / GS_MAX_HITS_PER_S, LONGEST_BATCH_MS);
  uint32_t batch_ms = (uint32_t)GS_MAX(target->debt_ms, TICK_MS);
  if (batch_ms < target->batch_ms + target->batch_ms / 4 && batch_ms > target->batch_ms / 2) return;
  target->batch_ms = batch_ms;
  gs_target_command(target, GS_PB(command, ));
}

void gs_flood_tick(gs_hub *hub) {
  gs_flood *flood = &hub->flood;
  flood->level -= GS_MIN(flood->level, GS_MAX_HITS_PER_S * TICK_MS / 1000);
  flood->is_on &= flood->level > 0;
  flood->sharers = 0;
  uint32_t crowding = gs_flood_crowding(hub);
  GS_EACH (place, hub->targets) {
    gs_target *target = *place;
    target->debt_ms -= GS_MIN(target->debt_ms, TICK_MS);
    if (target->batch_ms && (!flood->is_on || !target->link)) {
      target->batch_ms = 0;
      gs_target_command(target, GS_PB(command, ));
    }
    if (target->crowding != crowding && !target->shown.end) gs_target_command(target, GS_PB(command, ));
    flood->sharers += target->batch_ms > 0;
  }
}
