#include "hub/names.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "hub/commands.h"
#include "hub/job.h"
#include "hub/target.h"

// The ranks of a job go by its name as well as by their own.
static const char *family_name(const gs_target *target) {
  return target->job ? target->job->name : target->shown.name;
}

// The first of NAME, NAME-2, NAME-3 and so on that is free. It lies in the scratch arena; NULL if that fails.
static char *free_name(gs_target *target) {
  gs_map taken = {0};
  bool whole = true;
  GS_EACH (place, target->hub->targets) {
    gs_target *other = *place;
    if (other == target || (other->job && other->job == target->job)) continue;
    if (!gs_target_answers(other) && !(gs_target_is_hidden(other) && other->link)) continue;
    whole &= gs_map_put(&taken, other->shown.name, other) && gs_map_put(&taken, family_name(other), other);
  }
  char *name = whole ? gs_arena_string(&target->hub->scratch, family_name(target)) : NULL;
  const gs_target *holder = name ? gs_map_get(&taken, name) : NULL;
  if (holder) target->lost_name_to_another = !gs_target_belongs_to(holder, target->shown.owner);
  for (size_t n = 2; name && gs_map_get(&taken, name); n++)
    name = gs_arena_format(&target->hub->scratch, "%s-%zu", family_name(target), n);
  gs_map_free(&taken);
  return name;
}

static void rename_to(gs_target *target, const char *name) {
  if (name && !strcmp(name, target->shown.name)) return;
  target->shown.name = name ? gs_arena_string(&target->names, name) : NULL;
  if (!target->shown.name) target->shown.name = target->shown.id;
  gs_target_command(target, GS_PB(command, .name = target->shown.name));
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

// ---- Selecting

// How a name fits a target. Only the targets that it fits best are considered.
typedef struct fit {
  enum { NO_FIT, OTHERS_NAME, OWN_NAME, QUALIFIED_NAME, ID } degree;
  bool is_rank_alone;
} fit;

// A script that names its target does not know that a teammate had that name first.
static bool goes_by(const gs_target *target, const char *name, bool is_of_its_owner) {
  if (!strcmp(target->shown.name, name) || !strcmp(family_name(target), name)) return true;
  return is_of_its_owner && (!*name || (target->lost_name_to_another && !strcmp(target->hello->name, name)));
}

static fit fit_of(const gs_target *target, const char *name, const char *user) {
  if (gs_target_is_hidden(target)) return (fit){NO_FIT, false};
  if (!strcmp(target->shown.id, name)) return (fit){ID, true};
  if (target->job && !strcmp(target->job->id, name)) return (fit){ID, false};
  size_t length = strlen(target->shown.owner);
  if (!strncmp(name, target->shown.owner, length) && name[length] == ':' &&
      goes_by(target, name + length + 1, true))
    return (fit){QUALIFIED_NAME, !strcmp(target->shown.name, name + length + 1)};
  bool is_own = gs_target_belongs_to(target, user);
  if (!goes_by(target, name, is_own)) return (fit){NO_FIT, false};
  return (fit){is_own ? OWN_NAME : OTHERS_NAME, !strcmp(target->shown.name, name)};
}

static bool is_likelier_meant(const gs_target *target, const gs_target *other) {
  if (gs_target_is_live(target) != gs_target_is_live(other)) return gs_target_is_live(target);
  if (gs_target_answers(target) != gs_target_answers(other)) return gs_target_answers(target);
  return target->left_at > other->left_at;
}

static gs_status refuse_name(const gs_hub *hub, const char *name, gs_error *err) {
  gs_nearest nearest = {.wanted = name};
  bool has_any = false;
  GS_EACH (target, hub->targets) {
    if (gs_target_is_hidden(*target)) continue;
    has_any = true;
    gs_nearest_offer(&nearest, family_name(*target));
    gs_nearest_offer(&nearest, (*target)->shown.name);
  }
  if (*name) return gs_fail(err, GS_NOT_FOUND, "no target is named '%s'%s", name, gs_nearest_hint(&nearest));
  return gs_fail(err, GS_NOT_FOUND, "%s; start one with 'graphstep run PROGRAM --server %s'%s",
                 has_any ? "no target of yours is attached" : "no target is attached", hub->address.text,
                 has_any ? ", or name another user's with --target" : "");
}

// So that a job is counted once.
static bool stands_for_job(const gs_target *target) {
  gs_target *const *rank = target->job->ranks.items;
  while (!gs_target_is_live(*rank)) rank++;
  return *rank == target;
}

static gs_status require_one_live(const gs_hub *hub, const char *name, const char *user, fit best,
                                  gs_error *err) {
  char names[512] = "";
  size_t count = 0;
  GS_EACH (place, hub->targets) {
    const gs_target *target = *place;
    fit its = gs_target_is_live(target) ? fit_of(target, name, user) : (fit){NO_FIT, false};
    if (its.degree != best.degree || (target->job && !its.is_rank_alone && !stands_for_job(target))) continue;
    count++;
    gs_append_item(names, sizeof names, family_name(target));
  }
  if (count <= 1) return GS_OK;
  return gs_fail(err, GS_FAILED_PRECONDITION, "%zu targets are live (%s); choose one with --target", count,
                 names);
}

gs_status gs_target_select(const gs_hub *hub, gs_rpc_call *call, const char *name, gs_selection *out,
                           gs_error *err) {
  const char *user = call->caller.user;
  gs_target *found = NULL;
  fit best = {NO_FIT, false};
  GS_EACH (target, hub->targets) {
    fit its = fit_of(*target, name, user);
    if (its.degree > best.degree || (found && its.degree == best.degree && is_likelier_meant(*target, found)))
      found = *target, best = its;
  }
  if (!found) return refuse_name(hub, name, err);
  GS_TRY(require_one_live(hub, name, user, best, err));
  gs_job *job = best.is_rank_alone ? NULL : found->job;
  *out = (gs_selection){job ? gs_job_leader(job) : found, job, best.degree >= QUALIFIED_NAME};
  gs_error subject = {""};
  if (!gs_target_belongs_to(found, user)) gs_error_set(&subject, "%s:", found->shown.owner);
  gs_append(subject.message, sizeof subject.message, "%s", gs_selection_name(out));
  gs_rpc_call_set_subject(call, subject.message);
  return GS_OK;
}

gs_status gs_selection_require_control(const gs_selection *selection, const gs_caller *caller,
                                       gs_error *err) {
  const char *name = gs_selection_name(selection), *owner = selection->target->shown.owner;
  bool is_admin = caller->role == GS_ROLE_ADMIN;
  if (gs_target_belongs_to(selection->target, caller->user) || (is_admin && selection->is_explicit))
    return GS_OK;
  if (is_admin)
    return gs_fail(err, GS_PERMISSION_DENIED,
                   "target '%s' belongs to %s; to change it all the same, name it %s:%s", name, owner, owner,
                   name);
  return gs_fail(err, GS_PERMISSION_DENIED,
                 "target '%s' belongs to %s; you can look at it, but not change it", name, owner);
}

gs_status gs_target_select_to_change(const gs_hub *hub, gs_rpc_call *call, const char *name,
                                     gs_selection *out, gs_error *err) {
  GS_TRY(gs_target_select(hub, call, name, out, err));
  return gs_selection_require_control(out, &call->caller, err);
}
