#include "cmd/service/state_folder.h"

#include <signal.h>

#include "base/terminal.h"
#include "base/text.h"

enum { DEFAULT_BUDGET_BYTES = 1 << 30, LEAST_BUDGET_BYTES = 1 << 20, MOST_SPARE_FOLDERS = 64 };

static gs_status open_folder(const char *path, size_t budget_bytes, gs_database **out_database,
                             gs_error *err) {
  if (gs_make_folders(path, err) != GS_OK) return GS_UNAVAILABLE;
  return gs_database_open(path, &gs_state_schema, budget_bytes, out_database, err);
}

// A second server that was given no folder gets one of its own, inside the user's.
static gs_status open_usual_folder(size_t budget_bytes, gs_path *folder, gs_database **out_database,
                                   gs_error *err) {
  gs_path usual = gs_user_state_folder();
  *folder = usual;
  gs_status status = open_folder(folder->text, budget_bytes, out_database, err);
  if (status != GS_ALREADY_EXISTS) return status;
  gs_error why = *err;
  for (int n = 2; status == GS_ALREADY_EXISTS && n <= MOST_SPARE_FOLDERS; n++) {
    *folder = usual;
    gs_append(folder->text, sizeof folder->text, "/server-%d", n);
    status = open_folder(folder->text, budget_bytes, out_database, err);
  }
  if (status == GS_OK) gs_note(GS_FAINT, "note", "%s, so this one has --state %s", why.message, folder->text);
  return status;
}

// What was set yesterday stops today's targets, so it must not come as a surprise.
static void tell_of_rules(const gs_hub *hub) {
  gs_rule_counts counts = gs_hub_count_rules(hub);
  char rules[128] = "";
  if (counts.watches)
    gs_append(rules, sizeof rules, "%zu watch%s", counts.watches, counts.watches > 1 ? "es" : "");
  if (counts.breakpoints)
    gs_append(rules, sizeof rules, "%s%s", *rules ? " and " : "",
              gs_amount(counts.breakpoints, "breakpoint").text);
  if (*rules)
    gs_note(GS_WARNING, "note",
            "still in force from before: %s (see 'graphstep watch list' and 'graphstep break list')", rules);
}

static void warn(const char *text) { gs_warn("%s", text); }

gs_status gs_state_folder_open(gs_invocation *call, gs_hub *hub, gs_persistence_options options,
                               gs_path *out_folder, gs_error *err) {
  options.budget_bytes = DEFAULT_BUDGET_BYTES;
  GS_TRY(gs_flag_size(call, "disk-budget", &options.budget_bytes, err));
  if (options.budget_bytes < LEAST_BUDGET_BYTES) return gs_usage(call, err, "--disk-budget is at least 1M");
  signal(SIGXFSZ, SIG_IGN);  // so that a limit on the size of files is only a full disk
  gs_hub_set_warn_callback(hub, warn);
  const char *given = gs_flag_text(call, "state", NULL);
  *out_folder = (gs_path){""};
  if (given) gs_append(out_folder->text, sizeof out_folder->text, "%s", given);
  gs_database *database;
  gs_status status = given ? open_folder(given, options.budget_bytes, &database, err)
                           : open_usual_folder(options.budget_bytes, out_folder, &database, err);
  if (status == GS_OK) status = gs_hub_persist(hub, database, &options, err);
  if (status == GS_OK) tell_of_rules(hub);
  if (status == GS_UNAVAILABLE) {
    *out_folder->text = '\0';
    gs_hub_notify(hub, "%s; debugging goes on, but this server will save nothing", err->message);
    return GS_OK;
  }
  if (status == GS_ALREADY_EXISTS || status == GS_FAILED_PRECONDITION)
    gs_append(err->message, sizeof err->message, "; %sgive this server another folder with --state",
              status == GS_FAILED_PRECONDITION ? "move it away, or " : "");
  return status;
}
