// The rules as watchpoints in the job, and the checking of what those report.
//
// A job matches no scopes, and a hit names a tensor as the watchpoint spelt it. So a watchpoint lists each
// kernel and parameter, always in one spelling.
#include <inttypes.h>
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
  uint64_t probe_serial;
} watchpoint;

static gs_probe *probe_of(const gs_ms_job *job, const watchpoint *point) {
  GS_EACH (probe, job->target.probes.in_order) {
    if (point && (*probe)->serial == point->probe_serial) return *probe;
  }
  return NULL;
}

static void admit_not_installed(gs_ms_job *job, const gs_probe *probe, const char *reason) {
  gs_ms_report_unchecked(&job->coverage, NULL, reason, "some tensors, for %s", probe->name);
}

static void remove_watchpoint(gs_ms_job *job, int32_t id) {
  gs_ms_job_order(job,
                  &GS_MS_REPLY(WATCHPOINT, .watchpoint = &GS_MS_PB(watchpoint, .id = id, .removed = true)));
}

static void add_watchpoints(gs_ms_job *job, const gs_probe *probe, gs_ms_pb_watchpoint__subject **subjects,
                            size_t count) {
  gs_ms_filters filters = gs_ms_filters_for(
      probe->watch ? &probe->watch->condition : NULL,
      (gs_ms_powers){.reports_overflow = !job->on_gpu, .knows_change = job->roots.count == 1});
  if (probe->serial == KEEPER) filters = (gs_ms_filters){{{GS_MS_CAPTURE_ONLY, .parameter = -1}}, 1};
  GS_EACH (filter, filters) {
    watchpoint *point = job->last_watchpoint < INT32_MAX ? malloc(sizeof *point) : NULL;
    if (point) *point = (watchpoint){++job->last_watchpoint, filter->condition, probe->serial};
    if (!point || !gs_map_put_id(&job->watchpoints, (uint64_t)point->id, point)) {
      free(point);
      admit_not_installed(job, probe, "the server is out of memory, or of numbers for watchpoints");
      return;
    }
    gs_ms_condition_message room;
    gs_ms_job_order(job, &GS_MS_REPLY(WATCHPOINT, .watchpoint = &GS_MS_PB(
                                                      watchpoint, .id = point->id, .n_subjects = count,
                                                      .subjects = subjects,
                                                      .condition = gs_ms_filter_encode(filter, &room))));
  }
}

static void list_kernels(gs_probe *probe, const gs_ms_root *root, gs_ms_sites *sites) {
  GS_EACH (node, root->graph->nodes) {
    bool is_wanted = probe->serial == STEPPER;
    GS_EACH (input, node->inputs) is_wanted |= *input != GS_NONE && root->graph->values.items[*input].shared;
    if (is_wanted)
      (void)gs_vector_push(sites, (gs_ms_site){probe, node->id, node->outputs.items[0], GS_MS_OUTPUT, false});
  }
}

static void install(gs_ms_job *job, gs_probe *probe) {
  gs_arena arena = {0};
  gs_map listed = {0};
  gs_ms_sites sites = {0};
  GS_VECTOR(gs_ms_pb_watchpoint__subject *) subjects = {0};
  size_t bytes = 0;
  bool has_room = true;
  GS_EACH (root, job->roots) {
    sites.count = 0;
    if (probe->serial < KEEPER)
      has_room &= gs_ms_add_sites(probe, *root, &sites);
    else
      list_kernels(probe, *root, &sites);
    GS_EACH (site, sites) {
      const char *owner = (*root)->addresses.items[site->value].owner;
      size_t size = strlen(owner) + SUBJECT_OVERHEAD_BYTES;
      if (size > MAX_LIST_BYTES) admit_not_installed(job, probe, "a name is too long to send to the job");
      if (size > MAX_LIST_BYTES || gs_map_get(&listed, owner)) continue;
      has_room &= gs_map_put(&listed, owner, probe);
      if ((bytes += size) > MAX_LIST_BYTES)
        add_watchpoints(job, probe, subjects.items, subjects.count), subjects.count = 0, bytes = size;
      bool is_kernel = site->stage == GS_MS_OUTPUT;
      gs_ms_pb_watchpoint__subject subject = GS_MS_PB(
          watchpoint__subject, .type = is_kernel ? "leaf" : "Parameter",
          .name = is_kernel || strchr(owner, '/') ? (char *)owner
                                                  : gs_arena_format(&arena, PARAMETER_PREFIX "%s", owner));
      gs_ms_pb_watchpoint__subject *copy = gs_arena_copy(&arena, &subject, 1, sizeof subject);
      has_room &= copy && subject.name && gs_vector_push(&subjects, copy);
    }
  }
  if (!has_room) admit_not_installed(job, probe, "the server is out of memory");
  if (subjects.count) add_watchpoints(job, probe, subjects.items, subjects.count);
  gs_vector_free(&subjects);
  gs_vector_free(&sites);
  gs_map_free(&listed);
  gs_arena_free(&arena);
}

static int compare_values(const void *a, const void *b) {
  const gs_ms_site *x = a, *y = b;
  return 2 * GS_ORDER(x->value, y->value) + GS_ORDER(x->probe->serial, y->probe->serial);
}

static const gs_ms_sites *installed_sites(gs_ms_job *job, gs_ms_job_root *state) {
  gs_ms_sites *sites = &state->sites;
  uint64_t changes = job->root_changes + job->target.probes.changes + job->synced_changes;
  if (state->listed_changes == changes) return sites;
  state->listed_changes = changes;
  sites->count = 0;
  GS_EACH (probe, job->target.probes.in_order) {
    if ((*probe)->serial <= job->synced_changes && !gs_ms_add_sites(*probe, state->run.root, sites))
      admit_not_installed(job, *probe, "the server is out of memory");
  }
  size_t kept = 0;
  GS_EACH (site, *sites) {
    if (!gs_ms_site_is_initial(site, state->run.root)) sites->items[kept++] = *site;
  }
  if ((sites->count = kept)) qsort(sites->items, kept, sizeof *sites->items, compare_values);
  return sites;
}

// In the current root. NULL unless the job has been told of it.
static const gs_ms_site *installed_site(gs_ms_job *job, gs_probe *probe, gs_id id) {
  const gs_ms_sites *sites = installed_sites(job, job->current);
  gs_ms_site wanted = {probe, .value = id};
  return sites->count ? bsearch(&wanted, sites->items, sites->count, sizeof wanted, compare_values) : NULL;
}

typedef GS_VECTOR(gs_id) value_list;

// The values of a root that the job has been told to watch, each once.
static value_list list_watched(gs_ms_job *job, gs_ms_job_root *state, bool with_pins) {
  value_list values = {0};
  const gs_ms_sites *sites = installed_sites(job, state);
  GS_EACH (site, *sites) {
    bool is_listed = values.count && values.items[values.count - 1] == site->value;
    if (!is_listed && (site->probe->watch || (with_pins && site->probe->kind == GS_PIN)))
      (void)gs_vector_push(&values, site->value);
  }
  return values;
}

// A root's first run has other weights in the store than its later ones, so two are audited.
static void begin_audits(gs_ms_job *job) {
  job->synced_step = job->target.steps + (job->pause == GS_MS_JOB_AFTER_KERNEL);
  GS_EACH (state, job->states) {
    value_list watched = list_watched(job, *state, false);
    (*state)->watched_tensors = watched.count;
    (*state)->unseen.count = (*state)->absent = 0;
    (*state)->audits_left = job->target.probes.in_order.count ? 2 : 0;
    gs_vector_free(&watched);
  }
}

// Whether the job may have it under another name, or at another time.
static bool may_turn_up(const gs_ms_root *root, gs_id id) {
  const gs_ms_address *address = &root->addresses.items[id];
  for (const gs_ms_alias *alias = address->aliases; alias; alias = alias->next)
    if (strcmp(alias->name, address->owner) != 0) return true;
  return root->graph->values.items[id].shared;
}

static void admit_absent(gs_ms_job *job, const gs_ms_root *root, gs_id id) {
  gs_error why;
  gs_error_set(&why, "the job does not capture %s", root->graph->values.items[id].name);
  GS_EACH (probe, job->target.probes.in_order) {
    const gs_ms_site *site = (*probe)->breakpoint ? NULL : installed_site(job, *probe, id);
    if (site) gs_ms_check_absent(&job->checker, site, why.message);
  }
}

// A job says nothing of a tensor that it has not captured, just as of one that is healthy.
static void find_unseen(gs_ms_job *job, gs_ms_job_root *state) {
  const gs_ms_root *root = state->run.root;
  value_list watched = list_watched(job, state, true);
  gs_ms_job_name *names = calloc(watched.count + 1, sizeof *names);
  struct gs_profileed_value *described = calloc(watched.count + 1, sizeof *described);
  state->unseen.count = state->absent = 0;
  bool has_room = names && described && gs_vector_reserve(&state->unseen, watched.count);
  size_t count = 0;
  if (watched.count) gs_ms_job_has(job, (gs_ms_job_name){.owner = ""});  // which shows how it answers
  for (size_t i = 0; has_room && i < watched.count; i++) {
    const gs_ms_address *address = &root->addresses.items[watched.items[i]];
    if (!gs_ms_job_may_describe(job, &root->graph->values.items[watched.items[i]])) continue;
    names[count] = (gs_ms_job_name){address->owner, address->slot, false};
    watched.items[count++] = watched.items[i];
  }
  gs_ms_job_describe(job, names, count, described);
  bool has_stale_weights = !job->reloads_weights && state->loaded_step == state->run.step;
  for (size_t i = 0; i < count; i++) {
    gs_id id = watched.items[i];
    if (described[i].dtype && !(has_stale_weights && gs_ms_updater(root->graph, id) != GS_NONE)) continue;
    if (may_turn_up(root, id))
      state->unseen.items[state->unseen.count++] = id;
    else
      admit_absent(job, root, id), state->absent++;
  }
  if (!has_room) gs_ms_report_unchecked(&job->coverage, NULL, "the server is out of memory", "some runs");
  free(names);
  free(described);
  gs_vector_free(&watched);
}

void gs_ms_job_audit(gs_ms_job *job) {
  gs_ms_job_root *state = job->current;
  if (!state) return;
  if (state->audits_left && state->run.step >= job->synced_step)
    state->audits_left--, find_unseen(job, state);
  job->coverage.tensors +=
      state->watched_tensors - GS_MIN(state->unseen.count + state->absent, state->watched_tensors);
}

void gs_ms_job_sync(gs_ms_job *job) {
  while (job->strangers.count) remove_watchpoint(job, job->strangers.items[--job->strangers.count]);
  bool roots_changed = job->synced_roots != job->root_changes,
       probes_changed = job->synced_changes != job->target.probes.changes;
  bool steps = job->on_gpu && (job->mode == GS_RESUME_OVER || job->mode == GS_RESUME_INTO),
       keeps = job->on_gpu && (job->mode != GS_RESUME_CONTINUE || job->target.probes.in_order.count),
       kept = job->keeps_weights_since != INT64_MAX;
  if (!roots_changed && !probes_changed && steps == job->is_stepping && keeps == kept) return;
  job->is_stepping = steps;
  if (keeps != kept)
    job->keeps_weights_since =
        !keeps ? INT64_MAX : job->target.steps - (job->pause != GS_MS_JOB_AFTER_KERNEL);
  job->synced_roots = job->root_changes;
  uint64_t known = job->synced_changes;
  job->synced_changes = job->target.probes.changes;
  gs_map_cursor cursor = {0};
  for (watchpoint *point; (point = gs_map_next(&job->watchpoints, &cursor));) {
    if (!roots_changed && probe_of(job, point)) continue;
    remove_watchpoint(job, point->id);
    free(gs_map_remove_id(&job->watchpoints, (uint64_t)point->id));
  }
  if (steps) install(job, &(gs_probe){.serial = STEPPER, .name = "stepping"});
  if (keeps) install(job, &(gs_probe){.serial = KEEPER, .name = "stepping"});
  job->watches_change = false;
  GS_EACH (probe, job->target.probes.in_order) {
    job->watches_change |= (*probe)->watch && gs_watch_asks_change((*probe)->watch);
    if (roots_changed || (*probe)->serial > known) install(job, *probe);
  }
  if (roots_changed || probes_changed) begin_audits(job);
}

// Those of an earlier server would pause the job for ever after.
static void note_stranger(gs_ms_job *job, int32_t id) {
  bool is_new = id >= 0 && job->strangers.count < MAX_STRANGERS;
  GS_EACH (known, job->strangers) is_new &= *known != id;
  if (is_new) (void)gs_vector_push(&job->strangers, id);
}

static void admit_lost_report(gs_ms_job *job, const char *reason) {
  gs_ms_report_unchecked(&job->coverage, NULL, reason, "a tensor that the job reported");
}

void gs_ms_job_take_hits(gs_ms_job *job, const gs_ms_message *message) {
  GS_EACH (payload, message->payloads) {
    gs_ms_pb_hit *hit = gs_payload_unpack(*payload, GS_MS_TYPE(hit), NULL);
    if (hit && !gs_map_get_id(&job->watchpoints, (uint64_t)hit->id)) {
      note_stranger(job, hit->id);
    } else if (!hit || !hit->tensor) {
      admit_lost_report(job, "it is damaged");
    } else {
      gs_ms_job_report report = {hit->id, gs_ms_final_number(hit->tensor->slot), strdup(hit->tensor->owner)};
      if (!report.owner || job->reports.count == MAX_REPORTS || !gs_vector_push(&job->reports, report))
        free(report.owner), admit_lost_report(job, "one run gave more than the server has room for");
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

static void require_known(gs_ms_job *job, const gs_ms_job_report *report) {
  GS_EACH (root, job->roots) {
    if (reported_value(*root, report) != GS_NONE) return;
  }
  gs_error why;
  gs_error_set(&why, "%s:%" PRId64 " is in none of its graphs", report->owner, report->slot);
  admit_lost_report(job, why.message);
}

// The server asks for these itself, under any name that they have, and so finds them or says that it cannot.
static void choose_unseen(gs_ms_job *job, gs_ms_sites *chosen) {
  GS_EACH (id, job->current->unseen)
    GS_EACH (probe, job->target.probes.in_order) {
      const gs_ms_site *site = (*probe)->breakpoint ? NULL : installed_site(job, *probe, *id);
      if (site && !gs_vector_push(chosen, *site))
        admit_not_installed(job, *probe, "the server is out of memory");
    }
}

// Watchpoints know nothing of roots, so a report counts only where the rule has a site.
void gs_ms_job_check_reports(gs_ms_job *job) {
  if (!job->current) return;
  const gs_ms_root *root = job->current->run.root;
  gs_ms_sites chosen = {0};
  size_t waiting = 0, count = job->reports.count;
  gs_ms_job_report *reports = job->reports.items;
  for (size_t i = 0; i < count; i++) {
    gs_ms_site site = {probe_of(job, gs_map_get_id(&job->watchpoints, (uint64_t)reports[i].watchpoint)),
                       .value = reported_value(root, &reports[i])};
    bool is_update = site.value != GS_NONE && root->graph->values.items[site.value].update != GS_NONE;
    if (site.probe && site.value == GS_NONE) require_known(job, &reports[i]);
    if (site.probe && is_update && !job->current->run.is_over) {
      reports[waiting++] = reports[i];
      continue;
    }
    const gs_ms_site *found = site.probe ? installed_site(job, site.probe, site.value) : NULL;
    if (found && gs_vector_push(&chosen, *found))
      chosen.items[chosen.count - 1].overflowed =
          ((watchpoint *)gs_map_get_id(&job->watchpoints, (uint64_t)reports[i].watchpoint))->condition ==
          GS_MS_HARDWARE_OVERFLOW;
    free(reports[i].owner);
  }
  job->reports.count = waiting;
  if (job->current->run.is_over) choose_unseen(job, &chosen);
  gs_ms_sites_sort(&chosen);
  gs_ms_check(&job->checker, &chosen);
  gs_vector_free(&chosen);
}

// The job has one condition for this, and only before its very first run. Statistics serve for every root.
void gs_ms_job_check_weights(gs_ms_job *job) {
  if (!job->current) return;
  const gs_ms_root *root = job->current->run.root;
  gs_ms_sites sites = {0};
  GS_EACH (probe, job->target.probes.in_order) {
    if ((*probe)->watch) gs_ms_add_sites(*probe, root, &sites);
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
