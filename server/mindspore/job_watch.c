// The rules as watchpoints in the job, and the checking of what those report.
//
// A job matches no scopes, and a hit names a tensor as the watchpoint spelt it. So a watchpoint lists each
// kernel and parameter, always in one spelling.
#include <string.h>

#include "base/text.h"
#include "mindspore/filter.h"
#include "mindspore/job_state.h"

// A GPU captures a parameter only if its name has something before it.
#define PARAMETER_PREFIX "Default/"

enum { MAX_LIST_BYTES = 3 << 20, SUBJECT_OVERHEAD_BYTES = 32, MAX_REPORTS = 1 << 20, MAX_STRANGERS = 4096 };

// In place of a rule: these two have it pause after every kernel, and capture those that use weights.
#define STEPPER UINT64_MAX
#define KEEPER (UINT64_MAX - 1)

typedef struct watchpoint {
  int32_t id, condition;
  uint64_t rule_serial;
} watchpoint;

static gs_ms_rule *rule_of(const gs_ms_job *job, const watchpoint *point) {
  GS_EACH (rule, job->rules.list) {
    if (point && (*rule)->serial == point->rule_serial) return *rule;
  }
  return NULL;
}

static void remove_watchpoint(gs_ms_job *job, int32_t id) {
  gs_ms_job_order(job,
                  &GS_MS_REPLY(WATCHPOINT, .watchpoint = &GS_MS_PB(watchpoint, .id = id, .removed = true)));
}

static void add_watchpoints(gs_ms_job *job, const gs_ms_rule *rule, gs_ms_pb_watchpoint__subject **subjects,
                            size_t count) {
  gs_ms_filters filters = gs_ms_filters_for(
      rule->watch ? &rule->watch->condition : NULL,
      (gs_ms_powers){.reports_overflow = !job->on_gpu, .knows_change = job->roots.count == 1});
  if (rule->serial == KEEPER) filters = (gs_ms_filters){{{GS_MS_CAPTURE_ONLY, .parameter = -1}}, 1};
  GS_EACH (filter, filters) {
    watchpoint *point = job->last_watchpoint < INT32_MAX ? malloc(sizeof *point) : NULL;
    if (point) *point = (watchpoint){++job->last_watchpoint, filter->condition, rule->serial};
    if (!point || !gs_map_put_id(&job->watchpoints, (uint64_t)point->id, point)) {
      free(point);
      return;
    }
    gs_ms_condition_message room;
    gs_ms_job_order(job, &GS_MS_REPLY(WATCHPOINT, .watchpoint = &GS_MS_PB(
                                                      watchpoint, .id = point->id, .n_subjects = count,
                                                      .subjects = subjects,
                                                      .condition = gs_ms_filter_encode(filter, &room))));
  }
}

static void list_kernels(gs_ms_rule *rule, const gs_ms_root *root, gs_ms_sites *sites) {
  GS_EACH (node, root->graph->nodes) {
    bool is_wanted = rule->serial == STEPPER;
    GS_EACH (input, node->inputs) is_wanted |= *input != GS_NONE && root->graph->values.items[*input].shared;
    if (is_wanted)
      (void)gs_vector_push(sites, (gs_ms_site){rule, node->id, node->outputs.items[0], GS_MS_OUTPUT, false});
  }
}

static void install(gs_ms_job *job, gs_ms_rule *rule) {
  gs_arena arena = {0};
  gs_map listed = {0};
  gs_ms_sites sites = {0};
  GS_VECTOR(gs_ms_pb_watchpoint__subject *) subjects = {0};
  size_t bytes = 0;
  GS_EACH (root, job->roots) {
    sites.count = 0;
    if (rule->message)
      gs_ms_rule_sites(rule, *root, &sites);
    else
      list_kernels(rule, *root, &sites);
    GS_EACH (site, sites) {
      const char *owner = (*root)->addresses.items[site->value].owner;
      size_t size = strlen(owner) + SUBJECT_OVERHEAD_BYTES;
      if (size > MAX_LIST_BYTES || gs_map_get(&listed, owner) || !gs_map_put(&listed, owner, rule)) continue;
      if ((bytes += size) > MAX_LIST_BYTES)
        add_watchpoints(job, rule, subjects.items, subjects.count), subjects.count = 0, bytes = size;
      bool is_kernel = site->stage == GS_MS_OUTPUT;
      gs_ms_pb_watchpoint__subject subject = GS_MS_PB(
          watchpoint__subject, .type = is_kernel ? "leaf" : "Parameter",
          .name = is_kernel || strchr(owner, '/') ? (char *)owner
                                                  : gs_arena_format(&arena, PARAMETER_PREFIX "%s", owner));
      gs_ms_pb_watchpoint__subject *copy = gs_arena_copy(&arena, &subject, 1, sizeof subject);
      if (copy) (void)gs_vector_push(&subjects, copy);
    }
  }
  if (subjects.count) add_watchpoints(job, rule, subjects.items, subjects.count);
  gs_vector_free(&subjects);
  gs_vector_free(&sites);
  gs_map_free(&listed);
  gs_arena_free(&arena);
}

static uint64_t count_watched(gs_ms_job *job, const gs_ms_root *root) {
  gs_ms_sites sites = {0};
  gs_map values = {0};
  GS_EACH (rule, job->rules.list) {
    sites.count = 0;
    if ((*rule)->watch) gs_ms_rule_sites(*rule, root, &sites);
    GS_EACH (site, sites) gs_map_put_id(&values, site->value, job);
  }
  uint64_t count = values.count;
  gs_map_free(&values);
  gs_vector_free(&sites);
  return count;
}

void gs_ms_job_sync(gs_ms_job *job) {
  while (job->strangers.count) remove_watchpoint(job, job->strangers.items[--job->strangers.count]);
  bool roots_changed = job->synced_roots != job->root_changes;
  bool steps = job->on_gpu && (job->mode == GS_RESUME_OVER || job->mode == GS_RESUME_INTO),
       keeps = job->on_gpu && (job->mode != GS_RESUME_CONTINUE || job->rules.list.count),
       kept = job->keeps_weights_since != INT64_MAX;
  if (!roots_changed && job->synced_changes == job->rules.changes && steps == job->is_stepping &&
      keeps == kept)
    return;
  job->is_stepping = steps;
  if (keeps != kept)
    job->keeps_weights_since = !keeps ? INT64_MAX : job->steps - (job->pause != GS_MS_JOB_AFTER_KERNEL);
  job->synced_roots = job->root_changes;
  job->synced_changes = job->rules.changes;
  gs_map_cursor cursor = {0};
  for (watchpoint *point; (point = gs_map_next(&job->watchpoints, &cursor));) {
    if (!roots_changed && rule_of(job, point)) continue;
    remove_watchpoint(job, point->id);
    free(gs_map_remove_id(&job->watchpoints, (uint64_t)point->id));
  }
  if (steps) install(job, &(gs_ms_rule){.serial = STEPPER});
  if (keeps) install(job, &(gs_ms_rule){.serial = KEEPER});
  job->watches_change = false;
  GS_EACH (rule, job->rules.list) {
    job->watches_change |= (*rule)->watch && gs_watch_asks_change((*rule)->watch);
    if (roots_changed || (*rule)->is_new) install(job, *rule);
    (*rule)->is_new = false;
  }
  GS_EACH (root, job->states) (*root)->watched_tensors = count_watched(job, (*root)->run.root);
}

// Those of an earlier server would pause the job for ever after.
static void note_stranger(gs_ms_job *job, int32_t id) {
  bool is_new = id >= 0 && job->strangers.count < MAX_STRANGERS;
  GS_EACH (known, job->strangers) is_new &= *known != id;
  if (is_new) (void)gs_vector_push(&job->strangers, id);
}

void gs_ms_job_take_hits(gs_ms_job *job, const gs_ms_message *message) {
  GS_EACH (payload, message->payloads) {
    gs_ms_pb_hit *hit = gs_payload_unpack(*payload, GS_MS_TYPE(hit), NULL);
    if (hit && !gs_map_get_id(&job->watchpoints, (uint64_t)hit->id)) {
      note_stranger(job, hit->id);
    } else if (hit && hit->tensor && job->reports.count < MAX_REPORTS) {
      gs_ms_job_report report = {hit->id, gs_ms_final_number(hit->tensor->slot), strdup(hit->tensor->owner)};
      if (!report.owner || !gs_vector_push(&job->reports, report)) free(report.owner);
    }
    gs_message_free(hit);
  }
}

bool gs_ms_job_reports_kernel(const gs_ms_job *job) {
  GS_EACH (report, job->reports) {
    const watchpoint *point = gs_map_get_id(&job->watchpoints, (uint64_t)report->watchpoint);
    if (point && !gs_ms_condition_waits(point->condition) && !strcmp(report->owner, job->status->kernel))
      return true;
  }
  return false;
}

static gs_id reported_value(const gs_ms_root *root, const gs_ms_job_report *report) {
  gs_id id = gs_ms_root_find(root, report->owner, report->slot);
  bool has_prefix = !strncmp(report->owner, PARAMETER_PREFIX, strlen(PARAMETER_PREFIX));
  return id == GS_NONE && has_prefix
             ? gs_ms_root_find(root, report->owner + strlen(PARAMETER_PREFIX), report->slot)
             : id;
}

// Watchpoints know nothing of roots, so a report counts only where the rule has a site.
void gs_ms_job_check_reports(gs_ms_job *job, bool outputs, bool updates) {
  if (!job->current) return;
  const gs_ms_root *root = job->current->run.root;
  gs_ms_sites chosen = {0};
  size_t waiting = 0, count = job->reports.count;
  gs_ms_job_report *reports = job->reports.items;
  for (size_t i = 0; i < count; i++) {
    gs_ms_site site = {rule_of(job, gs_map_get_id(&job->watchpoints, (uint64_t)reports[i].watchpoint)),
                       .value = reported_value(root, &reports[i])};
    bool is_update = site.value != GS_NONE && root->graph->values.items[site.value].update != GS_NONE;
    if (site.rule && !(is_update ? updates : outputs)) {
      reports[waiting++] = reports[i];
      continue;
    }
    const gs_ms_site *found = site.rule && site.value != GS_NONE
                                  ? gs_ms_rule_site(site.rule, root, job->root_changes, site.value)
                                  : NULL;
    if (found && gs_vector_push(&chosen, *found))
      chosen.items[chosen.count - 1].overflowed =
          ((watchpoint *)gs_map_get_id(&job->watchpoints, (uint64_t)reports[i].watchpoint))->condition ==
          GS_MS_HARDWARE_OVERFLOW;
    free(reports[i].owner);
  }
  job->reports.count = waiting;
  gs_ms_sites_sort(&chosen);
  gs_ms_check(&job->checker, &chosen);
  gs_vector_free(&chosen);
}

// The job has one condition for this, and only before its very first run. Statistics serve for every root.
void gs_ms_job_check_weights(gs_ms_job *job) {
  if (!job->current) return;
  const gs_ms_root *root = job->current->run.root;
  gs_ms_sites sites = {0};
  GS_EACH (rule, job->rules.list) {
    if ((*rule)->watch) gs_ms_rule_sites(*rule, root, &sites);
  }
  size_t kept = 0;
  GS_EACH (site, sites) {
    if (site->stage == GS_MS_USE && root->graph->values.items[site->value].shared)
      sites.items[kept++] = *site;
  }
  sites.count = kept;
  gs_ms_sites_sort(&sites);
  gs_ms_check(&job->checker, &sites);
  gs_vector_free(&sites);
}

void gs_ms_job_forget_reports(gs_ms_job *job) {
  GS_EACH (report, job->reports) free(report->owner);
  gs_vector_free(&job->reports);
}

void gs_ms_job_free_watchpoints(gs_ms_job *job) {
  gs_map_cursor cursor = {0};
  for (watchpoint *point; (point = gs_map_next(&job->watchpoints, &cursor));) free(point);
  gs_map_free(&job->watchpoints);
  gs_vector_free(&job->strangers);
  gs_ms_job_forget_reports(job);
}
