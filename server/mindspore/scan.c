#include "mindspore/scan.h"

#include "base/terminal.h"
#include "debug/match.h"
#include "rpc/rule.h"

gs_status gs_ms_add_watch(const gs_ms_rank *rank, gs_probes *probes, const char *watch, gs_error *err) {
  gs_pb_watch message = GS_PB(watch, .id = GS_FIRST_LOCAL_ID + probes->changes, .text = (char *)watch);
  return gs_rule_install(&GS_PB(rule, .sort_case = GS_RULE(WATCH), .watch = &message), rank->refusals.items,
                         rank->refusals.count, probes, err);
}

gs_status gs_ms_require_match(const gs_ms_rank *rank, const gs_watch *watch, gs_error *err) {
  const gs_graph **graphs = calloc(rank->roots.count + 1, sizeof *graphs);
  if (!graphs) return gs_out_of_memory(err);
  for (size_t i = 0; i < rank->roots.count; i++) graphs[i] = rank->roots.items[i]->graph;
  size_t matches = gs_watch_count_matches(watch, graphs, rank->roots.count, err);
  free(graphs);
  return matches ? GS_OK : GS_NOT_FOUND;
}

// `sites` is by root. Those of the probes whose serials lie above `after`, up to `last`.
static bool list_sites(const gs_ms_rank *rank, const gs_probes *probes, uint64_t after, uint64_t last,
                       gs_ms_sites *sites) {
  for (size_t i = 0; i < rank->roots.count; i++) {
    sites[i].count = 0;
    GS_EACH (probe, probes->in_order) {
      bool is_wanted = (*probe)->serial > after && (*probe)->serial <= last && !(*probe)->breakpoint;
      if (is_wanted && !gs_ms_add_sites(*probe, rank->roots.items[i], &sites[i])) return false;
    }
    gs_ms_sites_sort(&sites[i]);
  }
  return true;
}

gs_status gs_ms_scan_rank(gs_ms_rank *rank, const gs_probes *probes, gs_ms_scan *scan, gs_error *err) {
  gs_ms_sites *sites = calloc(rank->roots.count + 1, sizeof *sites);
  uint64_t after = scan->scanned_serial, listed = scan->scanned_serial = probes->changes;
  bool room = sites && list_sites(rank, probes, after, listed, sites), any = false;
  for (size_t i = 0; room && i < rank->roots.count; i++) any |= sites[i].count > 0;

  gs_ms_coverage *coverage = scan->is_search ? NULL : &rank->coverage;
  gs_ms_checker checker = {&rank->source,      probes,   &scan->listener,       scan->ends_at_hit,
                           scan->explains_all, coverage, .groups = scan->groups};
  for (size_t done = 0; any && done < rank->runs.count; done++) {
    const gs_ms_run *run = &rank->runs.items[done].run;
    if (!scan->proceed(scan->listener.context, run, done, rank->runs.count)) break;
    if (listed != probes->changes && !(room = list_sites(rank, probes, after, scan->scanned_serial, sites)))
      break;
    listed = probes->changes;
    size_t at = 0;
    while (rank->roots.items[at] != run->root) at++;
    gs_ms_checker_begin_run(&checker, run);
    if (!gs_ms_check(&checker, &sites[at])) break;
  }
  scan->groups = checker.groups;
  if (coverage) coverage->tensors += checker.tensors, coverage->watches = probes->watches_had;
  if (rank->unreadable.count) {
    gs_error why;
    gs_error_set(&why, "%s could not be read, such as %s", gs_amount(rank->unreadable.count, "file").text,
                 rank->first_failure.message);
    gs_ms_report_unchecked(coverage, NULL, why.message, "some tensors of the dump");
  }
  if (!room) gs_ms_report_unchecked(coverage, NULL, "out of memory", "the dump");
  gs_ms_checker_free(&checker);
  for (size_t i = 0; sites && i < rank->roots.count; i++) gs_vector_free(&sites[i]);
  free(sites);
  return room ? GS_OK : gs_out_of_memory(err);
}
