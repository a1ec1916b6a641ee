#include "rpc/responses.h"

#include <inttypes.h>
#include <string.h>

#include "rpc/event_message.h"
#include "tensor/convert.h"
#include "tensor/inspect.h"
#include "tensor/slice.h"
#include "tensor/summary.h"

enum { DEFAULT_BINS = 64, MAX_BINS = 4096, SURVEY_PART_ITEMS = 8192 };

void gs_responses_free(gs_responses *responses) {
  gs_payloads_free(&responses->messages);
  gs_tensor_release(responses->tensor);
}

size_t gs_responses_count(const gs_responses *responses) {
  return responses->messages.count + (responses->tensor_bytes + GS_CHUNK_BYTES - 1) / GS_CHUNK_BYTES;
}

gs_payload *gs_responses_get(const gs_responses *responses, size_t index) {
  if (index < responses->messages.count) return gs_payload_copy(responses->messages.items[index]);
  size_t offset = (index - responses->messages.count) * GS_CHUNK_BYTES;
  return gs_payload_lend(GS_CHUNK_DATA_FIELD, responses->tensor, offset,
                         GS_MIN(responses->tensor_bytes - offset, GS_CHUNK_BYTES));
}

gs_status gs_respond(gs_responses *responses, const void *message, gs_error *err) {
  return gs_payloads_add(&responses->messages, message) ? GS_OK : gs_out_of_memory(err);
}

// The part of a tensor that a TensorRef names.
typedef struct view {
  gs_tensor *tensor;
  gs_pool *pool;
  gs_shape shape, whole_shape;
  gs_pb_summary summary;
  gs_pb_tensor_info info;
} view;

static gs_status choose_version(const gs_observation *seen, const gs_pb_tensor_ref *ref,
                                gs_tensor **out_tensor, gs_error *err) {
  if (ref->version == GS_VERSION_OF_TENSOR(LATEST))
    return gs_tensor_slice(seen->tensor, ref->slice, out_tensor, err);
  if (!seen->previous)
    return gs_fail(err, GS_FAILED_PRECONDITION, "there is no previous value, since %s",
                   seen->value->kind == GS_PARAMETER ? "it has not been updated" : "it is not a parameter");
  if (ref->version == GS_VERSION_OF_TENSOR(PREVIOUS))
    return gs_tensor_slice(seen->previous, ref->slice, out_tensor, err);
  gs_tensor *latest = NULL, *previous = NULL;
  gs_status status = gs_tensor_slice(seen->tensor, ref->slice, &latest, err);
  if (status == GS_OK) status = gs_tensor_slice(seen->previous, ref->slice, &previous, err);
  if (status == GS_OK) status = gs_tensor_difference(latest, previous, out_tensor, err);
  gs_tensor_release(latest);
  gs_tensor_release(previous);
  return status;
}

static gs_status open_view(const gs_observation *seen, const gs_pb_tensor_ref *ref, view *out,
                           gs_error *err) {
  gs_status status = choose_version(seen, ref, &out->tensor, err);
  if (status != GS_OK) return gs_error_prefix(err, "%s", ref->name), status;
  out->shape = out->tensor->shape;
  out->whole_shape = seen->tensor->shape;
  out->info = GS_PB(
      tensor_info, .name = (char *)seen->value->name, .root = (char *)seen->root->name,
      .kind = (char *)gs_kind_names[seen->value->kind], .dtype = (char *)gs_dtype_name(out->tensor->dtype),
      .n_shape = out->shape.rank, .shape = out->shape.dims, .n_whole_shape = out->whole_shape.rank,
      .whole_shape = out->whole_shape.dims, .step = seen->step, .run = seen->run, .stale = seen->stale,
      .has_previous = seen->previous != NULL, .updated = seen->updated, .ahead = seen->ahead);
  gs_info_set_trip(&out->info, seen->trip);
  return GS_OK;
}

static gs_pb_tensor_info *with_summary(view *v) {
  v->summary = gs_summary_encode(gs_tensor_summary(v->tensor, v->pool));
  v->info.summary = &v->summary;
  return &v->info;
}

static gs_status need_elements(const view *v, gs_error *err) {
  if (gs_tensor_has_elements(v->tensor)) return GS_OK;
  return gs_fail(err, GS_FAILED_PRECONDITION, "%s is %s", v->info.name,
                 v->tensor->dtype == GS_SEQUENCE ? "a sequence; pick one of its tensors with a slice"
                                                 : "an optional with nothing in it");
}

static gs_status keep_edges(const gs_tensor *whole, int64_t edge, gs_tensor **out_tensor, gs_error *err) {
  gs_shape shape = whole->shape;
  for (size_t axis = 0; axis < shape.rank; axis++) shape.dims[axis] = GS_MIN(shape.dims[axis], 2 * edge);
  GS_TRY(gs_tensor_create(NULL, whole->dtype, &shape, out_tensor, err));
  int64_t strides[GS_MAX_RANK], index[GS_MAX_RANK];
  gs_shape_strides(&whole->shape, strides);
  size_t size = gs_dtype_size(whole->dtype);
  for (size_t i = 0; i < (*out_tensor)->count; i++) {
    gs_shape_unravel(&shape, i, index);
    int64_t offset = 0;
    for (size_t axis = 0; axis < shape.rank; axis++)
      offset += strides[axis] *
                (index[axis] + (index[axis] < edge ? 0 : whole->shape.dims[axis] - shape.dims[axis]));
    memcpy((char *)(*out_tensor)->data + i * size, (const char *)whole->data + (size_t)offset * size, size);
  }
  return GS_OK;
}

static gs_status read_tensor(view *v, const gs_pb_read_tensor_request *request, gs_responses *out,
                             gs_error *err) {
  GS_TRY(gs_respond(out, &GS_PB(tensor_chunk, .info = with_summary(v)), err));
  if (request->info_only) return GS_OK;
  GS_TRY(need_elements(v, err));
  if (request->edge_items)
    GS_TRY(keep_edges(v->tensor, request->edge_items, &out->tensor, err));
  else
    out->tensor = gs_tensor_retain(v->tensor);
  size_t count =
      request->max_elements ? GS_MIN(request->max_elements, out->tensor->count) : out->tensor->count;
  out->tensor_bytes = count * gs_dtype_size(v->tensor->dtype);
  return GS_OK;
}

// A list of counts is left out when all are zero.
static size_t counts_to_send(const uint32_t *counts, size_t cells) {
  for (size_t i = 0; counts && i < cells; i++)
    if (counts[i]) return cells;
  return 0;
}

static gs_status read_tile(view *v, const gs_pb_read_tile_request *r, gs_responses *out, gs_error *err) {
  GS_TRY(need_elements(v, err));
  gs_tile_request request = {.transposed = r->transposed,
                             .row = r->row,
                             .column = r->column,
                             .row_count = r->row_count,
                             .column_count = r->column_count,
                             .wrap = r->wrap,
                             .max_rows = r->max_rows,
                             .max_columns = r->max_columns,
                             .wide = r->wide};
  gs_tile t;
  GS_TRY(gs_tensor_tile(v->tensor, &request, v->pool, &t, err));
  size_t cells = (size_t)t.rows * t.columns, wide = t.wide_min ? cells : 0;
  gs_pb_tile tile =
      GS_PB(tile, .info = &v->info, .plane_rows = t.plane_rows, .plane_columns = t.plane_columns,
            .cell_rows = t.cell_rows, .cell_columns = t.cell_columns, .rows = t.rows, .columns = t.columns,
            .n_min = cells - wide, .min = t.min, .n_max = cells - wide, .max = t.max, .n_wide_min = wide,
            .wide_min = t.wide_min, .n_wide_max = wide, .wide_max = t.wide_max,
            .n_nan = counts_to_send(t.nan, cells), .nan = t.nan, .n_posinf = counts_to_send(t.posinf, cells),
            .posinf = t.posinf, .n_neginf = counts_to_send(t.neginf, cells), .neginf = t.neginf);
  gs_status status = gs_respond(out, &tile, err);
  gs_tile_free(&t);
  return status;
}

static gs_status read_histogram(view *v, const gs_pb_read_histogram_request *request, gs_responses *out,
                                gs_error *err) {
  GS_TRY(need_elements(v, err));
  if (request->bins > MAX_BINS)
    return gs_fail(err, GS_INVALID_ARGUMENT, "a histogram has at most %d bins", MAX_BINS);
  uint64_t counts[MAX_BINS] = {0};
  size_t bins = request->bins ? request->bins : DEFAULT_BINS;
  gs_tensor_histogram(v->tensor, v->pool, bins, counts);
  return gs_respond(out, &GS_PB(histogram, .info = with_summary(v), .n_counts = bins, .counts = counts), err);
}

static gs_status find_nonfinite(view *v, const gs_pb_find_nonfinite_request *request, gs_responses *out,
                                gs_error *err) {
  GS_TRY(need_elements(v, err));
  const gs_tensor *tensor = v->tensor;
  size_t offset;
  if (!tensor->count ||
      !gs_tensor_find_nonfinite(tensor, request->start % tensor->count, request->backwards, &offset))
    return gs_respond(out, &GS_PB(element, ), err);
  int64_t index[GS_MAX_RANK];
  gs_shape_unravel(&tensor->shape, offset, index);
  return gs_respond(out,
                    &GS_PB(element, .found = true, .offset = offset, .n_index = tensor->shape.rank,
                           .index = index, .value = gs_element_get(tensor->dtype, tensor->data, offset)),
                    err);
}

// Covers the values and the nodes whose numbers start at `first`.
static gs_status add_survey_part(const gs_profile *survey, size_t first, gs_responses *out, gs_arena *arena,
                                 gs_error *err) {
  size_t values =
      GS_MIN(survey->root->values.count - GS_MIN(first, survey->root->values.count), SURVEY_PART_ITEMS);
  size_t nodes =
      GS_MIN(survey->root->nodes.count - GS_MIN(first, survey->root->nodes.count), SURVEY_PART_ITEMS);
  gs_pb_survey_part part = GS_PB(
      survey_part, .step = survey->step, .run = survey->run, .values = GS_ARENA_NEW(arena, uint32_t, values),
      .dtypes = GS_ARENA_NEW(arena, char *, values), .ranks = GS_ARENA_NEW(arena, uint32_t, values),
      .dims = GS_ARENA_NEW(arena, int64_t, values * GS_MAX_RANK),
      .summaries = gs_message_list(GS_PB_TYPE(summary), values, arena),
      .steps = GS_ARENA_NEW(arena, int64_t, values), .iterations = GS_ARENA_NEW(arena, int64_t, values),
      .updated = GS_ARENA_NEW(arena, protobuf_c_boolean, values),
      .nodes = GS_ARENA_NEW(arena, uint32_t, nodes), .seconds = GS_ARENA_NEW(arena, float, nodes),
      .backends = GS_ARENA_NEW(arena, char *, nodes));
  if (arena->failed) return gs_out_of_memory(err);
  for (size_t id = first; id < first + values; id++) {
    const struct gs_profileed_value *value = &survey->values[id];
    if (value->dtype == GS_UNTYPED) continue;
    part.values[part.n_values++] = (uint32_t)id;
    part.dtypes[part.n_dtypes++] = (char *)gs_dtype_name(value->dtype);
    part.ranks[part.n_ranks++] = (uint32_t)value->shape.rank;
    for (size_t axis = 0; axis < value->shape.rank; axis++)
      part.dims[part.n_dims++] = value->shape.dims[axis];
    *part.summaries[part.n_summaries++] = gs_summary_encode(value->summary);
    part.steps[part.n_steps++] = value->step;
    part.iterations[part.n_iterations++] = value->trip;
    part.updated[part.n_updated++] = value->updated;
  }
  for (size_t id = first; id < first + nodes; id++) {
    if (!survey->nodes[id].backend) continue;
    part.nodes[part.n_nodes++] = (uint32_t)id;
    part.seconds[part.n_seconds++] = survey->nodes[id].seconds;
    part.backends[part.n_backends++] = (char *)survey->nodes[id].backend;
  }
  return gs_respond(out, &part, err);
}

gs_status gs_respond_with_profile(const gs_profile *survey, gs_responses *responses, gs_error *err) {
  size_t items = GS_MAX(survey->root->values.count, survey->root->nodes.count);
  for (size_t first = 0; first <= items; first += SURVEY_PART_ITEMS) {
    gs_arena arena = {0};
    gs_status status = add_survey_part(survey, first, responses, &arena, err);
    gs_arena_free(&arena);
    GS_TRY(status);
  }
  return GS_OK;
}

bool gs_query_is_about_tensor(const gs_pb_query *query) {
  return query->request_case >= GS_QUERY(TENSOR) && query->request_case <= GS_QUERY(NONFINITE);
}

const gs_pb_tensor_ref *gs_query_tensor(const gs_pb_query *query) {
  switch (query->request_case) {
  case GS_QUERY(TENSOR): return query->tensor->tensor;
  case GS_QUERY(TILE): return query->tile->tensor;
  case GS_QUERY(HISTOGRAM): return query->histogram->tensor;
  case GS_QUERY(NONFINITE): return query->nonfinite->tensor;
  default: return NULL;
  }
}

static const gs_pb_tensor_ref *subject_of(const gs_pb_query *query) {
  return query->request_case == GS_QUERY(WHY) ? query->why->tensor : gs_query_tensor(query);
}

const gs_pb_moment *gs_query_moment(const gs_pb_query *query) {
  if (query->request_case == GS_QUERY(SURVEY)) return query->survey->at;
  return subject_of(query) ? subject_of(query)->at : NULL;
}

gs_status gs_query_require_stop(const gs_pb_query *query, uint64_t stop, gs_error *err) {
  uint64_t wanted = query->request_case == GS_QUERY(SURVEY) ? query->survey->stop
                    : subject_of(query)                     ? subject_of(query)->stop
                                                            : 0;
  if (!wanted || wanted == stop) return GS_OK;
  return gs_fail(err, GS_ABORTED, "the target is no longer at stop %" PRIu64, wanted);
}

static gs_status describe(view *v, const gs_pb_query *query, gs_responses *out, gs_error *err) {
  switch (query->request_case) {
  case GS_QUERY(TENSOR): return read_tensor(v, query->tensor, out, err);
  case GS_QUERY(TILE): return read_tile(v, query->tile, out, err);
  case GS_QUERY(HISTOGRAM): return read_histogram(v, query->histogram, out, err);
  default: return find_nonfinite(v, query->nonfinite, out, err);
  }
}

gs_status gs_respond_about_tensor(const gs_pb_query *query, const gs_observation *seen, gs_pool *pool,
                                  gs_responses *responses, gs_error *err) {
  view v = {.pool = pool};
  gs_status status = open_view(seen, gs_query_tensor(query), &v, err);
  if (status == GS_OK) status = describe(&v, query, responses, err);
  gs_tensor_release(v.tensor);
  return status;
}
