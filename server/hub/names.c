#include "hub/names.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "hub/job.h"
#include "hub/target.h"

// The ranks of a job go by its name as well as by their own.
static const char *family_name(const gs_target *target) {
  return target->job ? target->job->name : target->shown.name;
}

// The first of NAME, NAME-2, NAME-3 and so on that is free. It lies in the scratch arena; NULL if that fails.
static char *free_name(const gs_target *target) {
  gs_map taken = {0};
  bool whole = true;
  GS_EACH (place, target->hub->targets) {
    gs_target *other = *place;
    if (other == target || (other->job && other->job == target->job)) continue;
    if (target->is_confined)  // or it could catch requests that go by another's id
      whole &= gs_map_put(&taken, other->shown.id, other) &&
               (!other->job || gs_map_put(&taken, other->job->id, other));
    if (!gs_target_answers(other)) continue;
    whole &= gs_map_put(&taken, other->shown.name, other) && gs_map_put(&taken, family_name(other), other);
  }
  char *name = whole ? gs_arena_string(&target->hub->scratch, family_name(target)) : NULL;
  for (size_t n = 2; name && gs_map_get(&taken, name); n++)
    name = gs_arena_format(&target->hub->scratch, "%s-%zu", family_name(target), n);
  gs_map_free(&taken);
  return name;
}

static void rename_to(gs_target *target, const char *name) {
  if (name && !strcmp(name, target->shown.name)) return;
  target->shown.name = name ? gs_arena_string(&target->names, name) : NULL;
  if (!target->shown.name) target->shown.name = target->shown.id;
}

void gs_target_claim_name(gs_target *target) {
  gs_arena *scratch = &target->hub->scratch;
  char *name = free_name(target);
  gs_job *job = target->job;
  if (!job) {
    rename_to(target, name);
    return;
  }
  char *lasting = name && strcmp(name, job->name) != 0 ? strdup(name) : NULL;
  if (lasting) free(job->name), job->name = lasting;
  GS_EACH (rank, job->ranks) {
    if (!lasting && *rank != target) continue;
    rename_to(*rank, gs_arena_format(scratch, "%s/%" PRIu32, job->name, (*rank)->shown.member->rank));
    if (*rank != target) gs_target_publish(*rank);
  }
}

void gs_target_restore_name(gs_target *target, const char *name) {
  rename_to(target, name);
  const char *slash = strrchr(name, '/');
  char *of_job = target->job && slash ? strndup(name, (size_t)(slash - name)) : NULL;
  if (of_job) free(target->job->name), target->job->name = of_job;
}

static bool is_own_name(const gs_target *target, const char *name) {
  return !strcmp(target->shown.name, name) || !strcmp(target->shown.id, name);
}

gs_job *gs_job_selected(const gs_target *target, const char *name) {
  return is_own_name(target, name) ? NULL : target->job;
}

static bool goes_by(const gs_target *target, const char *name) {
  const gs_job *job = target->job;
  return !*name || is_own_name(target, name) || (job && (!strcmp(job->name, name) || !strcmp(job->id, name)));
}

// So that a job is counted once.
static bool stands_for_job(const gs_target *target) {
  gs_target *const *rank = target->job->ranks.items;
  while (!gs_target_is_live(*rank)) rank++;
  return *rank == target;
}

static bool is_likelier_meant(const gs_target *gone, const gs_target *other) {
  if (gs_target_answers(gone) != gs_target_answers(other)) return gs_target_answers(gone);
  return gone->left_at > other->left_at;
}

gs_status gs_target_select(const gs_hub *hub, const char *name, gs_target **out_target, gs_error *err) {
  gs_target *live = NULL, *gone = NULL;
  char live_names[512] = "";
  size_t live_count = 0;
  GS_EACH (place, hub->targets) {
    gs_target *target = *place;
    if (gs_target_is_hidden(target) || !goes_by(target, name)) continue;
    if (!gs_target_is_live(target)) {
      if (!gone || is_likelier_meant(target, gone)) gone = target;
    } else if (!gs_job_selected(target, name) || stands_for_job(target)) {
      live = target;
      live_count++;
      gs_append_item(live_names, sizeof live_names, family_name(target));
    }
  }
  if (live_count > 1)
    return gs_fail(err, GS_FAILED_PRECONDITION, "%zu targets are live (%s); choose one with --target",
                   live_count, live_names);
  if ((*out_target = live ? live : gone)) {
    if (gs_job_selected(*out_target, name)) *out_target = gs_job_leader((*out_target)->job);
    return GS_OK;
  }
  if (!*name)
    return gs_fail(err, GS_NOT_FOUND,
                   "no target is attached; start one with 'graphstep run PROGRAM --server %s'",
                   hub->address.text);
  gs_nearest nearest = {.wanted = name};
  GS_EACH (target, hub->targets) {
    if (gs_target_is_hidden(*target)) continue;
    gs_nearest_offer(&nearest, family_name(*target));
    gs_nearest_offer(&nearest, (*target)->shown.name);
  }
  return gs_fail(err, GS_NOT_FOUND, "no target is named '%s'%s", name, gs_nearest_hint(&nearest));
}
