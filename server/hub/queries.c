#include "hub/queries.h"

#include <string.h>

#include "base/text.h"
#include "hub/hits.h"
#include "hub/names.h"
#include "hub/target.h"

static gs_status find_root(const gs_target *target, const char *name, const gs_target_root **out_root,
                           gs_error *err) {
  char names[512] = "";
  GS_EACH (root, target->roots) {
    *out_root = root;
    if (*name ? !strcmp(root->graph->name, name) : target->roots.count == 1) return GS_OK;
    gs_append_item(names, sizeof names, root->graph->name);
  }
  if (!*names) return gs_fail(err, GS_NOT_FOUND, "target '%s' has no roots yet", target->shown.name);
  if (!*name) return gs_fail(err, GS_INVALID_ARGUMENT, "choose one of the roots: %s", names);
  return gs_fail(err, GS_NOT_FOUND, "no root is named '%s'; there are: %s", name, names);
}

gs_status gs_list_targets(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  (void)message;
  gs_pb_target_list list = GS_PB(target_list, .n_notices = hub->notices.count, .notices = hub->notices.items,
                                 .skipped_events = hub->skipped_events);
  list.targets = gs_targets_describe(hub, &list.n_targets);
  return gs_hub_reply(hub, call, &list, err);
}

gs_status gs_get_target(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_target_request *request = message;
  gs_selection chosen;
  GS_TRY(gs_target_select(hub, call, request->target, &chosen, err));
  return gs_hub_reply(hub, call, &chosen.target->shown, err);
}

gs_status gs_get_graph(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_root_request *request = message;
  gs_selection chosen;
  const gs_target_root *root;
  GS_TRY(gs_target_select(hub, call, request->target, &chosen, err));
  GS_TRY(find_root(chosen.target, request->root, &root, err));
  GS_EACH (part, root->parts) gs_rpc_call_send_payload(call, gs_payload_copy(*part));
  gs_rpc_call_finish(call, GS_OK, "");
  return GS_OK;
}

gs_status gs_get_timeline(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_target_request *request = message;
  gs_selection chosen;
  GS_TRY(gs_target_select(hub, call, request->target, &chosen, err));
  gs_pb_timeline timeline = gs_timeline_describe(&chosen.target->timeline, &hub->scratch);
  return gs_hub_reply(hub, call, &timeline, err);
}

gs_status gs_list_hits(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_list_hits_request *request = message;
  gs_selection chosen;
  GS_TRY(gs_target_select(hub, call, request->target, &chosen, err));
  gs_pb_hit_list list = gs_hits_after(gs_selection_targets(&chosen), request->after_id, request->limit);
  list.target = gs_selection_id(&chosen);
  return gs_hub_reply(hub, call, &list, err);
}
