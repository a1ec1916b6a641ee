#include "hub/eviction.h"

#include <string.h>

#include "base/text.h"
#include "hub/attach.h"
#include "hub/events.h"
#include "hub/health.h"
#include "hub/hits.h"
#include "hub/job.h"
#include "hub/kept.h"
#include "hub/lifecycle.h"
#include "hub/names.h"
#include "hub/records.h"
#include "hub/rules.h"

// A lost target may be back soon, as all are after a restart of the server.
#define GRACE_NS (60 * GS_NS_PER_S)
enum { FEWEST_HITS = 64 };

static size_t memory_of(const gs_target *target) { return target->graph_bytes + target->hits.bytes; }
static size_t disk_of(const gs_target *target) {
  return memory_of(target) + target->kept.bytes + gs_health_stored_bytes(target);
}

static bool may_go(const gs_target *target) {
  if (gs_target_is_live(target) || target->link) return false;
  if (target->shown.state == GS_STATE(LOST) && target->absent_ticks < GRACE_NS / GS_HUB_TICK_NS) return false;
  return !target->job || !gs_job_is_live(target->job);
}

typedef struct tally {
  const gs_target *latest;
  size_t count, bytes;
} tally;

static tally count_gone(const gs_hub *hub) {
  tally gone = {0};
  GS_EACH (target, hub->targets) {
    if (!may_go(*target)) continue;
    gone.count++;
    gone.bytes += memory_of(*target);
    if (!gone.latest || (*target)->left_at > gone.latest->left_at) gone.latest = *target;
  }
  return gone;
}

static bool was_clean(gs_target *target) {
  gs_target_span ranks = gs_ranks_of(target->job, &target);
  GS_EACH (rank, ranks) {
    const gs_pb_target *shown = &(*rank)->shown;
    if (!gs_target_is_hidden(*rank) && (shown->hits || !shown->end || *shown->end->error)) return false;
  }
  return true;
}

// NULL if there is none. Running out of memory only makes the choice less fair.
static gs_target *choose_among(const gs_hub *hub, bool only_clean, const gs_target *spared) {
  gs_map counts = {0};  // by owner
  gs_target *chosen = NULL;
  uintptr_t most = 0;
  for (int pass = 0; pass < 2; pass++)
    GS_EACH (place, hub->targets) {
      gs_target *target = *place;
      if (target == spared || !may_go(target) || (only_clean && !was_clean(target))) continue;
      uintptr_t count = (uintptr_t)gs_map_get(&counts, target->shown.owner);
      if (!pass)
        gs_map_put(&counts, target->shown.owner, (void *)(count + 1));
      else if (!chosen || count > most || (count == most && target->left_at < chosen->left_at))
        chosen = target, most = count;
    }
  gs_map_free(&counts);
  return chosen;
}

// Its user may be about to ask how the latest ended.
static gs_target *choose_victim(const gs_hub *hub) {
  const gs_target *latest = count_gone(hub).latest;
  gs_target *victim = choose_among(hub, true, latest);
  if (!victim) victim = choose_among(hub, false, latest);
  return victim ? victim : choose_among(hub, false, NULL);
}

static void delete_target(gs_target *target) {
  if (!gs_target_is_hidden(target))
    GS_PUBLISH(target->hub, TARGET_REMOVED, .target_removed = target->shown.id);
  gs_records_erase_target(target);
  gs_target_destroy(target);
}

// Adds its name to the list.
static void evict(gs_target *target, gs_error *names) {
  if (!gs_target_is_hidden(target)) gs_append_item(names->message, 200, target->shown.name);
  delete_target(target);
}

gs_status gs_delete_target(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  gs_selection chosen;
  GS_TRY(
      gs_target_select_to_change(hub, call, ((const gs_pb_target_request *)message)->target, &chosen, err));
  gs_target_span whole = gs_ranks_of(chosen.target->job, &chosen.target),
                 ranks = gs_selection_targets(&chosen);
  GS_EACH (rank, whole) {
    if (gs_target_answers(*rank))
      return gs_fail(err, GS_FAILED_PRECONDITION, "target '%s' is %s", (*rank)->shown.name,
                     (*rank)->is_archive ? "still open; end its 'graphstep open' first"
                                         : "live; kill or detach it first");
  }
  gs_pb_target_list list = GS_PB(target_list, .n_targets = ranks.count,
                                 .targets = GS_ARENA_NEW(&hub->scratch, gs_pb_target *, ranks.count));
  gs_target **doomed = gs_arena_copy(&hub->scratch, ranks.items, ranks.count, sizeof *doomed);
  for (size_t i = 0; list.targets && i < ranks.count; i++)
    list.targets[i] = gs_message_clone(&ranks.items[i]->shown, &hub->scratch);
  if (hub->scratch.failed) return gs_out_of_memory(err);
  for (size_t i = 0; i < ranks.count; i++) {
    if (doomed[i]->link) gs_attach_dismiss(doomed[i]);
    delete_target(doomed[i]);
  }
  gs_rules_tick(hub);  // so that the rules that named it go in the same save
  return gs_persistence_reply(hub, call, &list, err);
}

void gs_eviction_tick(gs_hub *hub) {
  GS_EACH (target, hub->targets) (*target)->absent_ticks = (*target)->link ? 0 : (*target)->absent_ticks + 1;
  gs_error names = {""};
  for (tally gone; (gone = count_gone(hub)).count > 1; evict(choose_victim(hub), &names))
    if (gone.count <= GS_MAX_GONE_TARGETS && gone.bytes <= GS_MAX_GONE_BYTES) break;
  if (*names.message)
    gs_hub_notify(hub, "forgot %s, as at most %d ended targets are kept, with %d MiB of graphs and hits",
                  names.message, GS_MAX_GONE_TARGETS, GS_MAX_GONE_BYTES >> 20);
}

static size_t spare_hit_bytes(const gs_target *target) {
  return target->hits.hits.count > FEWEST_HITS ? target->hits.bytes : 0;
}

// Takes from the largest stock of tensors or of hits, or else from the health records. Gives the bytes that
// this frees.
static size_t trim(gs_hub *hub) {
  gs_target *by_tensors = NULL, *by_hits = NULL;
  GS_EACH (target, hub->targets) {
    if ((*target)->kept.bytes > (by_tensors ? by_tensors->kept.bytes : 0)) by_tensors = *target;
    if (spare_hit_bytes(*target) > (by_hits ? spare_hit_bytes(by_hits) : 0)) by_hits = *target;
  }
  gs_target *target =
      by_hits && (!by_tensors || by_hits->hits.bytes > by_tensors->kept.bytes) ? by_hits : by_tensors;
  if (!target) return gs_health_trim(hub);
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
    gs_target *victim = hub->targets.count > 1 ? choose_victim(hub) : NULL;
    more = victim ? disk_of(victim) + 1 : trim(hub);
    if (victim) evict(victim, &names);
    persistence->is_wanted |= more > 0;
    if (more) continue;
    if (!freed && !persistence->has_warned_of_budget) {
      gs_hub_notify(hub, "the graphs, watches and histories in use need more than --disk-budget, and get it");
      persistence->has_warned_of_budget = true;
    }
    break;
  }
  if (*names.message) gs_hub_notify(hub, "forgot %s, to stay within --disk-budget", names.message);
}
