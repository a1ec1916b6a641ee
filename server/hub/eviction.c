#include "hub/eviction.h"

#include <string.h>

#include "base/text.h"
#include "hub/events.h"
#include "hub/hits.h"
#include "hub/job.h"
#include "hub/kept.h"
#include "hub/lifecycle.h"
#include "hub/records.h"

// A lost target may be back soon, as all are after a restart of the server.
#define GRACE_NS (60 * GS_NS_PER_S)
enum { FEWEST_HITS = 64 };

static size_t memory_of(const gs_target *target) { return target->graph_bytes + target->hits.bytes; }
static size_t disk_of(const gs_target *target) { return memory_of(target) + target->kept.bytes; }

static bool may_go(const gs_target *target) {
  if (gs_target_is_live(target) || target->link) return false;
  if (target->shown.state == GS_STATE(LOST) && target->absent_ticks < GRACE_NS / GS_HUB_TICK_NS) return false;
  return !target->job || !gs_job_is_live(target->job);
}

typedef struct tally {
  gs_target *oldest;
  size_t count, bytes;
} tally;

static tally count_gone(const gs_hub *hub) {
  tally gone = {0};
  GS_EACH (target, hub->targets) {
    if (!may_go(*target)) continue;
    gone.count++;
    gone.bytes += memory_of(*target);
    if (!gone.oldest || (*target)->left_at < gone.oldest->left_at) gone.oldest = *target;
  }
  return gone;
}

// Adds its name to the list.
static void evict(gs_target *target, gs_error *names) {
  if (!gs_target_is_hidden(target)) {
    gs_append_item(names->message, 200, target->shown.name);
    GS_PUBLISH(target->hub, TARGET_REMOVED, .target_removed = target->shown.id);
  }
  gs_records_erase_target(target);
  gs_target_destroy(target);
}

void gs_eviction_tick(gs_hub *hub) {
  GS_EACH (target, hub->targets) (*target)->absent_ticks = (*target)->link ? 0 : (*target)->absent_ticks + 1;
  gs_error names = {""};
  for (tally gone; (gone = count_gone(hub)).count > 1; evict(gone.oldest, &names))
    if (gone.count <= GS_MAX_GONE_TARGETS && gone.bytes <= GS_MAX_GONE_BYTES) break;
  if (*names.message)
    gs_hub_notify(hub, "forgot %s, as at most %d ended targets are kept, with %d MiB of graphs and hits",
                  names.message, GS_MAX_GONE_TARGETS, GS_MAX_GONE_BYTES >> 20);
}

static size_t spare_hit_bytes(const gs_target *target) {
  return target->hits.hits.count > FEWEST_HITS ? target->hits.bytes : 0;
}

// Takes from the largest stock of tensors or of hits. Gives the bytes that this frees.
static size_t trim(gs_hub *hub) {
  gs_target *by_tensors = NULL, *by_hits = NULL;
  GS_EACH (target, hub->targets) {
    if ((*target)->kept.bytes > (by_tensors ? by_tensors->kept.bytes : 0)) by_tensors = *target;
    if (spare_hit_bytes(*target) > (by_hits ? spare_hit_bytes(by_hits) : 0)) by_hits = *target;
  }
  gs_target *target =
      by_hits && (!by_tensors || by_hits->hits.bytes > by_tensors->kept.bytes) ? by_hits : by_tensors;
  if (!target) return 0;
  size_t before = disk_of(target);
  if (target == by_hits && (target != by_tensors || target->hits.bytes > target->kept.bytes))
    gs_hits_trim(target);
  else
    gs_kept_trim(target);
  if (!target->records.was_trimmed)
    gs_hub_notify(hub, "target '%s' loses some of its hits or their tensors, to stay within --disk-budget",
                  target->shown.name);
  target->records.was_trimmed = true;
  return before - disk_of(target);
}

// What a target takes on disk is only estimated, so the next save looks again.
void gs_eviction_fit_budget(gs_hub *hub, size_t size_bytes) {
  gs_persistence *persistence = &hub->persistence;
  gs_error names = {""};
  for (size_t freed = 0, more; freed + persistence->options.budget_bytes < size_bytes; freed += more) {
    gs_target *oldest = hub->targets.count > 1 ? count_gone(hub).oldest : NULL;
    more = oldest ? disk_of(oldest) + 1 : trim(hub);
    if (oldest) evict(oldest, &names);
    persistence->is_wanted |= more > 0;
    if (more) continue;
    if (!freed && !persistence->has_warned_of_budget) {
      gs_hub_notify(hub, "the graphs, watches and histories in use need more than --disk-budget, and get it");
      persistence->has_warned_of_budget = true;
    }
    break;
  }
  if (*names.message)
    gs_hub_notify(hub, "forgot %s, the oldest ended, to stay within --disk-budget", names.message);
}
