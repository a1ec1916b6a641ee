#include "mindspore/scan.h"

#include "base/terminal.h"
#include "debug/match.h"

gs_status gs_ms_rules_add_watch(gs_ms_rules *rules, const char *watch, gs_error *err) {
  gs_pb_watch message = GS_PB(watch, .id = GS_FIRST_LOCAL_ID + rules->changes, .text = (char *)watch);
  return gs_ms_rules_add_local(rules, &GS_PB(rule, .sort_case = GS_RULE(WATCH), .watch = &message), err);
}

gs_status gs_ms_require_match(const gs_ms_rank *rank, const gs_watch *watch, gs_error *err) {
  const gs_graph **graphs = calloc(rank->roots.count + 1, sizeof *graphs);
  if (!graphs) return gs_out_of_memory(err);
  for (size_t i = 0; i < rank->roots.count; i++) graphs[i] = rank->roots.items[i]->graph;
  size_t matches = gs_watch_count_matches(watch, graphs, rank->roots.count, err);
  free(graphs);
  return matches ? GS_OK : GS_NOT_FOUND;
}

gs_status gs_ms_scan_rank(gs_ms_rank *rank, gs_ms_rules *rules, gs_ms_scan *scan, gs_error *err) {
  gs_ms_sites *sites = calloc(rank->roots.count + 1, sizeof *sites);  // by root
  bool room = sites, any = false;
  GS_EACH (rule, rules->list) {
    for (size_t i = 0; room && (*rule)->is_new && !(*rule)->breakpoint && i < rank->roots.count; i++)
      room = gs_ms_rule_sites(*rule, rank->roots.items[i], &sites[i]);
    (*rule)->is_new = false;
  }
  for (size_t i = 0; room && i < rank->roots.count; i++)
    gs_ms_sites_sort(&sites[i]), any |= sites[i].count > 0;

  gs_ms_checker checker = {&rank->source,      &scan->listener, scan->ends_at_hit,
                           scan->explains_all, rules->coverage, .groups = scan->groups};
  rules->are_in_use = true;
  for (size_t done = 0; room && any && done < rank->runs.count; done++) {
    const gs_ms_run *run = &rank->runs.items[done].run;
    size_t at = 0;
    while (rank->roots.items[at] != run->root) at++;
    gs_ms_checker_begin_run(&checker, run);
    if (!scan->proceed(scan->listener.context, run, done, rank->runs.count) ||
        !gs_ms_check(&checker, &sites[at]))
      break;
  }
  gs_ms_rules_end_use(rules);
  scan->groups = checker.groups;
  if (rules->coverage) rules->coverage->tensors += checker.tensors;
  if (rank->unreadable.count) {
    gs_error why;
    gs_error_set(&why, "%s could not be read, such as %s", gs_amount(rank->unreadable.count, "file").text,
                 rank->first_failure.message);
    gs_ms_report_unchecked(rules->coverage, NULL, why.message, "some tensors of the dump");
  }
  if (!room) gs_ms_report_unchecked(rules->coverage, NULL, "out of memory", "the dump");
  gs_ms_checker_free(&checker);
  for (size_t i = 0; sites && i < rank->roots.count; i++) gs_vector_free(&sites[i]);
  free(sites);
  return room ? GS_OK : gs_out_of_memory(err);
}
