#include "hub/health_query.h"

#include "hub/health.h"
#include "hub/names.h"
#include "hub/target.h"

enum { MAX_QUERIES = 256, DEFAULT_COLUMNS = 1000 };

typedef struct gs_health_query {
  gs_store_task task;  // first, so that one pointer serves for both
  gs_hub *hub;
  gs_rpc_call *call;  // NULL once it has been cancelled
  gs_pb_health_request *request;
  char *target_id;
  gs_health_kind kind;

  // The worker's, from the start until the task has been collected.
  gs_arena arena;
  gs_pb_health_tile tile;
  int64_t owner;
  unsigned level;
  int64_t *cuts;
  size_t cut_count;
  gs_extremes *cells;             // column by column, as rows come
  int64_t from, end, read_until;  // of the stretch and level that are being read
  gs_payload *response;
  gs_status status;
  gs_error error;
} query;

// ---- On the store's thread

static gs_status take_chunk(void *context, gs_record_key key, const void *bytes, size_t size, gs_error *err) {
  (void)key;
  query *q = context;
  gs_pb_health_tile *tile = &q->tile;
  gs_health_chunk chunk;
  GS_TRY(gs_health_next_chunk(&(gs_health_view){bytes, size}, &chunk, err));
  if (chunk.level == GS_HEALTH_NAMES) {
    for (const char *name; (name = gs_health_next_name(&chunk)); chunk.first++)
      if ((size_t)chunk.first < tile->n_names) tile->names[chunk.first] = gs_arena_string(&q->arena, name);
    return GS_OK;
  }
  for (gs_health_row row; gs_health_next_row(&chunk, &row);) {
    if (row.first < q->from || row.last >= q->end) continue;
    gs_extremes *column = q->cells + (size_t)((row.first - tile->first_step) / tile->stride) * tile->n_names;
    gs_health_fold_row(column, tile->n_names, &row);
    q->read_until = GS_MAX(q->read_until, row.last + 1);
  }
  return GS_OK;
}

static gs_status read_shelf(query *q, gs_database *database, unsigned level, int64_t first, int64_t end) {
  return gs_database_read_range(database, gs_health_key(q->owner, q->kind, level, first),
                                gs_health_key(q->owner, q->kind, level, end).number - 1, take_chunk, q,
                                &q->error);
}

// Between two cuts. A coarse level lacks the latest steps, which the finer ones have.
static gs_status read_stretch(query *q, gs_database *database, int64_t first, int64_t end) {
  q->read_until = GS_MAX(first, q->tile.first_step);
  q->end = GS_MIN(end, q->tile.first_step + q->tile.columns * q->tile.stride);
  for (unsigned level = q->level + 1; level-- && q->read_until < q->end;) {
    q->from = q->read_until;
    GS_TRY(read_shelf(q, database, level, GS_MAX(first, q->from - q->from % gs_health_span(level)), q->end));
  }
  return GS_OK;
}

static gs_status make_tile(query *q, gs_database *database) {
  gs_pb_health_tile *tile = &q->tile;
  size_t count = tile->n_names * tile->columns;
  float *low = GS_ARENA_NEW(&q->arena, float, count), *high = GS_ARENA_NEW(&q->arena, float, count);
  uint8_t *saw = GS_ARENA_NEW(&q->arena, uint8_t, count);
  tile->names = GS_ARENA_NEW(&q->arena, char *, tile->n_names);
  q->cells = GS_ARENA_NEW(&q->arena, gs_extremes, count);
  if (q->arena.failed) return gs_out_of_memory(&q->error);
  if (tile->n_names) GS_TRY(read_shelf(q, database, GS_HEALTH_NAMES, 0, GS_HEALTH_MAX_SERIES));
  for (size_t i = 0; count && i <= q->cut_count; i++)
    GS_TRY(read_stretch(q, database, i ? q->cuts[i - 1] : 0,
                        i < q->cut_count ? q->cuts[i] : GS_HEALTH_STEP_LIMIT));
  for (size_t i = 0; i < count; i++) {
    gs_extremes cell = q->cells[i % tile->columns * tile->n_names + i / tile->columns];
    low[i] = cell.low, high[i] = cell.high, saw[i] = cell.saw;
  }
  for (size_t i = 0; i < tile->n_names; i++)
    if (!tile->names[i]) tile->names[i] = "";
  tile->low = (ProtobufCBinaryData){count * sizeof *low, (uint8_t *)low};
  tile->high = (ProtobufCBinaryData){count * sizeof *high, (uint8_t *)high};
  tile->saw = (ProtobufCBinaryData){count, saw};
  q->response = gs_payload_pack(tile);
  return GS_OK;
}

static void run(gs_store_task *task, gs_database *database) {
  query *q = (query *)task;
  q->status = make_tile(q, database);
  gs_arena_free(&q->arena);
}

// ---- On the hub's

static void finish(gs_store_task *task) {
  query *q = (query *)task;
  if (q->call && q->response) gs_rpc_call_send_payload(q->call, gs_payload_copy(q->response));
  if (q->call) gs_rpc_call_finish(q->call, q->status, q->status == GS_OK ? "" : q->error.message);
  q->hub->health_query_count--;
  gs_payload_free(q->response);
  gs_message_free(q->request);
  gs_arena_free(&q->arena);
  free(q);
}

static void list_extents(query *q, const gs_target *target) {
  gs_pb_health_tile *tile = &q->tile;
  tile->extents = gs_message_list(GS_PB_TYPE(health_extent), GS_HEALTH_KINDS, &q->arena);
  for (gs_health_kind kind = 0; tile->extents && kind < GS_HEALTH_KINDS; kind++) {
    const gs_pb_stored_shelf *names = gs_health_shelf(target, kind, GS_HEALTH_NAMES),
                             *finest = gs_health_shelf(target, kind, 0);
    if (!names || !finest || finest->last < 0) continue;
    int64_t first = finest->first;
    GS_EACH (shelf, target->health.shelves)
      if (shelf->kind == kind && shelf != names) first = GS_MIN(first, shelf->first);
    *tile->extents[tile->n_extents++] =
        GS_PB(health_extent, .kind = (char *)gs_health_kind_names[kind], .series = names->series,
              .first_step = first, .last_step = finest->last, .exact_from = finest->whole_from);
  }
}

// Chooses the finest columns that the request allows and that a level still has.
static void lay_out(query *q, const gs_target *target) {
  const gs_pb_stored_shelf *names = gs_health_shelf(target, q->kind, GS_HEALTH_NAMES),
                           *finest = gs_health_shelf(target, q->kind, 0);
  if (!names || !finest || !names->series) return;
  const gs_pb_health_request *asked = q->request;
  int64_t first = asked->first_step, end = asked->steps ? first + asked->steps : finest->last + 1;
  int64_t most =
      GS_MIN(asked->max_columns ? asked->max_columns : DEFAULT_COLUMNS, GS_HEALTH_TILE_CELLS / names->series);
  unsigned shift = 0;
  for (;; shift++) {
    q->level = GS_MIN(shift / 3, GS_HEALTH_LEVELS - 1);
    const gs_pb_stored_shelf *shelf = gs_health_shelf(target, q->kind, q->level);
    if (end <= first || (((end - 1) >> shift) - (first >> shift) < most &&
                         (!shelf || shelf->whole_from <= first >> shift << shift)))
      break;
  }
  q->tile.n_names = names->series;
  q->tile.stride = INT64_C(1) << shift;
  q->tile.first_step = first >> shift << shift;
  q->tile.columns = end > first ? (uint32_t)(((end - 1) >> shift) - (first >> shift) + 1) : 0;
}

static void start(query *q) {
  const gs_target *target = gs_target_by_id(q->hub, q->target_id);
  if (!target || !q->call) {
    q->status = gs_fail(&q->error, GS_NOT_FOUND, "the target has been deleted");
    finish(&q->task);
    return;
  }
  q->tile = GS_PB(health_tile, .target = q->target_id, .stride = 1);
  list_extents(q, target);
  if (*q->request->kind) lay_out(q, target);
  q->owner = target->records.owner;
  q->cut_count = target->health.cuts.count;
  q->cuts = gs_arena_copy(&q->arena, target->health.cuts.items, q->cut_count, sizeof *q->cuts);
  gs_store_submit(q->hub->persistence.store, &q->task);
}

void gs_health_queries_start(gs_hub *hub) {
  GS_EACH (waiting, hub->waiting_health_queries) start(*waiting);
  gs_vector_free(&hub->waiting_health_queries);
}

static void on_cancelled(gs_rpc_call *call) { ((query *)call->context)->call = NULL; }

gs_status gs_get_health(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  static const gs_rpc_call_handler handler = {.cancelled = on_cancelled};
  const gs_pb_health_request *request = message;
  gs_selection chosen;
  gs_health_kind kind = 0;
  GS_TRY(gs_target_select(hub, call, request->target, &chosen, err));
  if (*request->kind) GS_TRY(gs_health_kind_named(request->kind, &kind, err));
  if (request->first_step < 0 || request->steps < 0 || request->first_step >= GS_HEALTH_STEP_LIMIT ||
      request->steps > GS_HEALTH_STEP_LIMIT - request->first_step)
    return gs_fail(err, GS_OUT_OF_RANGE, "a health record has the steps from 0 to 2^40");
  if (!hub->persistence.store)
    return gs_fail(err, GS_FAILED_PRECONDITION, "this server saves nothing, and so has no health records");
  if (hub->health_query_count >= (size_t)gs_limit_for(call, MAX_QUERIES))
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "the server reads at most %d tiles of health at once",
                   MAX_QUERIES);
  query *q = malloc(sizeof *q);
  if (!q) return gs_out_of_memory(err);
  *q = (query){
      .task = {.run = run, .finish = finish}, hub, call, gs_message_clone(request, NULL), .kind = kind};
  q->target_id = gs_arena_string(&q->arena, chosen.target->shown.id);
  hub->health_query_count++;
  if (!q->request || !q->target_id || !gs_vector_push(&hub->waiting_health_queries, q)) {
    q->call = NULL;
    return finish(&q->task), gs_out_of_memory(err);
  }
  call->handler = &handler;
  call->context = q;
  hub->persistence.is_wanted |= hub->persistence.batch.changes.count > 0;
  return GS_OK;
}
