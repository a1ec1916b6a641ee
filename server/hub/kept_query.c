#include "hub/kept_query.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "debug/match.h"
#include "hub/persistence.h"
#include "hub/target.h"
#include "rpc/kept.h"
#include "rpc/responses.h"

enum { MAX_KEPT_QUERIES = 64, MAX_KEPT_QUERY_BYTES = 64 << 20, MOST_LISTED = 8 };

typedef struct kept_query {
  gs_store_task task;  // first, so that one pointer serves for both
  gs_hub *hub;
  gs_rpc_call *call;  // NULL once it is over
  size_t held_bytes;  // until the client has taken them

  // The worker's, until the task has been collected.
  bool is_working;
  gs_record_key key;
  gs_payload *unsaved;
  gs_pb_query *query;
  gs_responses responses;
  gs_status status;
  gs_error error;
} kept_query;

// ---- On the store's thread

static gs_status respond(kept_query *r, gs_pb_kept_tensor *kept, gs_error *err) {
  gs_observation seen = {0};
  gs_status status = kept ? gs_kept_decode(kept, &seen.tensor, err) : gs_out_of_memory(err);
  if (status == GS_OK) {
    gs_value value = {.name = kept->info->name, .kind = GS_ACTIVATION};
    for (gs_kind kind = 0; kind < GS_KIND_LIMIT; kind++)
      if (!strcmp(gs_kind_names[kind], kept->info->kind)) value.kind = kind;
    gs_graph root = {.name = kept->info->root};
    seen = (gs_observation){&root,
                            &value,
                            seen.tensor,
                            .step = kept->info->step,
                            .run = kept->info->run,
                            .trip = kept->info->loop_case ? kept->info->iteration + 1 : 0,
                            .updated = kept->info->updated};
    status = gs_respond_about_tensor(r->query, &seen, NULL, &r->responses, err);
  }
  gs_tensor_release(seen.tensor);
  gs_message_free(kept);
  return status;
}

static gs_status respond_from_record(void *context, gs_record_key key, const void *bytes, size_t size,
                                     gs_error *err) {
  (void)key;
  return respond(context, gs_message_unpack(bytes, size, GS_PB_TYPE(kept_tensor), NULL), err);
}

static void run(gs_store_task *task, gs_database *database) {
  kept_query *r = (kept_query *)task;
  r->status = r->unsaved ? respond(r, gs_payload_unpack(r->unsaved, GS_PB_TYPE(kept_tensor), NULL), &r->error)
                         : gs_database_read(database, r->key, respond_from_record, r, &r->error);
}

// ---- On the hub's

static void release(kept_query *r) {
  r->call = NULL;
  if (r->is_working) return;
  r->hub->kept_queries--;
  r->hub->kept_query_bytes -= r->held_bytes;
  gs_payload_free(r->unsaved);
  gs_message_free(r->query);
  gs_responses_free(&r->responses);
  free(r);
}

static void on_cancelled(gs_rpc_call *call) { release(call->context); }

static void on_drained(gs_rpc_call *call) {
  gs_rpc_call_finish(call, GS_OK, "");
  release(call->context);
}

static void send_responses(kept_query *r) {
  for (size_t i = 0; i < gs_responses_count(&r->responses); i++) {
    gs_payload *response = gs_responses_get(&r->responses, i);
    gs_pb_tensor_chunk *first = !i && r->query->request_case == GS_QUERY(TENSOR)
                                    ? gs_payload_unpack(response, GS_PB_TYPE(tensor_chunk), &r->hub->scratch)
                                    : NULL;
    if (first) {
      first->info->kept = true;
      gs_payload_free(response);
      response = gs_payload_pack(first);
    }
    gs_rpc_call_send_payload(r->call, response);
  }
}

static void finish(gs_store_task *task) {
  kept_query *r = (kept_query *)task;
  r->is_working = false;
  if (r->call && r->status == GS_OK) {
    send_responses(r);
    return;
  }
  if (r->call) gs_rpc_call_finish(r->call, r->status, r->error.message);
  release(r);
}

static bool is_of(const gs_kept_tensor *tensor, const char *root, const gs_value *value) {
  return !strcmp(tensor->name, value->name) && (value->shared || !strcmp(tensor->root, root));
}

// Lists the steps at which the value was kept or, if there are none, the latest tensors that were.
static void explain_absence(const gs_target *target, const char *root, const gs_value *value, gs_error *err) {
  gs_error steps = {""}, names = {""}, name;
  size_t step_count = 0, name_count = 0;
  int64_t last_step = -1;
  for (size_t i = target->kept.tensors.count; i--;) {
    const gs_kept_tensor *tensor = &target->kept.tensors.items[i];
    if (is_of(tensor, root, value) && tensor->step != last_step && step_count++ < MOST_LISTED)
      gs_append(steps.message, sizeof steps.message, "%s%" PRId64, *steps.message ? ", " : "",
                last_step = tensor->step);
    gs_error_set(&name, "'%s'", tensor->name);
    if (name_count <= MOST_LISTED && !strstr(names.message, name.message))
      gs_append_item(names.message, sizeof names.message, name_count++ < MOST_LISTED ? name.message : "...");
  }
  gs_target_require_live(target, err);
  gs_error why = *err;
  if (step_count)
    gs_error_set(err, "%s, and '%s' was kept only at step%s %s%s", why.message, value->name,
                 step_count > 1 ? "s" : "", steps.message, step_count > MOST_LISTED ? ", ..." : "");
  else
    gs_error_set(err, "%s, and only the tensors of its hits were kept: %s", why.message, names.message);
}

// The one that was kept at that moment, or else the latest of its step, which says its own.
static gs_status find(gs_target *target, const gs_pb_tensor_ref *ref, const gs_kept_tensor **out_tensor,
                      gs_error *err) {
  size_t graph_count, at;
  const gs_graph **graphs = gs_target_graphs(target, &graph_count);
  gs_id id;
  GS_TRY(gs_find_tensor(graphs, graph_count, ref->root, ref->name, &at, &id, err));
  const gs_value *value = &graphs[at]->values.items[id];
  if (ref->version != GS_VERSION_OF_TENSOR(LATEST))
    return gs_fail(err, GS_FAILED_PRECONDITION, "target '%s' is gone, and previous values are not kept",
                   target->shown.name);
  *out_tensor = NULL;
  for (size_t i = target->kept.tensors.count; i--;) {
    const gs_kept_tensor *tensor = &target->kept.tensors.items[i];
    if (!is_of(tensor, graphs[at]->name, value) || (ref->at && ref->at->step != tensor->step)) continue;
    bool is_exact = !ref->at || (ref->at->event == tensor->event && ref->at->updated == tensor->updated);
    if (is_exact || !*out_tensor) *out_tensor = tensor;
    if (is_exact) break;
  }
  if (*out_tensor) return GS_OK;
  explain_absence(target, graphs[at]->name, value, err);
  return GS_FAILED_PRECONDITION;
}

gs_status gs_kept_query_start(gs_target *target, gs_rpc_call *call, const gs_pb_query *query, gs_error *err) {
  static const gs_rpc_call_handler handler = {.drained = on_drained, .cancelled = on_cancelled};
  gs_hub *hub = target->hub;
  const gs_kept_tensor *tensor;
  GS_TRY(find(target, gs_query_tensor(query), &tensor, err));
  size_t held_bytes = query->request_case == GS_QUERY(TENSOR) && !query->tensor->info_only ? tensor->size : 0;
  if (hub->kept_queries >= MAX_KEPT_QUERIES || held_bytes > MAX_KEPT_QUERY_BYTES - hub->kept_query_bytes)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "the server reads at most %d kept tensors, or %d MiB, at once",
                   MAX_KEPT_QUERIES, MAX_KEPT_QUERY_BYTES >> 20);
  kept_query *r = malloc(sizeof *r);
  gs_pb_query *copy = gs_message_clone(query, NULL);
  if (!r || !copy) return free(r), gs_message_free(copy), gs_out_of_memory(err);
  *r = (kept_query){.task = {.run = run, .finish = finish},
                    .hub = hub,
                    .call = call,
                    .held_bytes = held_bytes,
                    .is_working = true,
                    .key = {target->records.owner, GS_RECORD_TENSOR, (int64_t)tensor->number},
                    .unsaved = tensor->unsaved ? gs_payload_copy(tensor->unsaved) : NULL,
                    .query = copy};
  hub->kept_queries++;
  hub->kept_query_bytes += held_bytes;
  call->handler = &handler;
  call->context = r;
  gs_store_submit(hub->persistence.store, &r->task);
  return GS_OK;
}
