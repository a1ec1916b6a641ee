// Asking a paused job for what it has captured, by name.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "mindspore/job_state.h"

// Asking for the elements of 2 GiB raises an error in the job.
enum { MAX_TENSOR_BYTES = 1 << 30, VIEW_TENSORS = 512, MAX_NAME_BYTES = 8000 };

#define LEVEL(NAME) MINDSPORE__VIEW__LEVEL__##NAME

typedef struct request {
  gs_ms_pb_tensor message;
  char slot[12];
} request;

static gs_ms_pb_tensor *encode_name(gs_ms_job_name name, request *room) {
  *room = (request){GS_MS_PB(tensor, .owner = strlen(name.owner) > MAX_NAME_BYTES ? "" : (char *)name.owner,
                             .slot = room->slot, .generation = name.is_previous ? "prev" : ""),
                    ""};
  gs_append(room->slot, sizeof room->slot, "%" PRIu32, name.slot);
  return &room->message;
}

// The answer lasts until the next order. It has no payloads if none came.
static const gs_ms_message *view(gs_ms_job *job, Mindspore__View__Level level, gs_ms_pb_tensor **tensors,
                                 size_t count) {
  static const gs_ms_message none = {0};
  bool answered = gs_ms_job_order(
      job,
      &GS_MS_REPLY(VIEW, .view = &GS_MS_PB(view, .level = level, .tensors = tensors, .n_tensors = count)));
  job->sends_elements_only |=
      answered && job->answer && job->answer->sort == GS_MS_TENSORS && level != LEVEL(ELEMENTS);
  return answered && job->answer ? job->answer : &none;
}

// Joins the pieces of one tensor, from the `*next`th of the message on. NULL if they do not make one.
static gs_tensor *assemble(const gs_ms_message *message, size_t *next) {
  gs_tensor *tensor = NULL;
  size_t filled = 0;
  bool sound = true, last = false;
  while (!last && message->sort == GS_MS_TENSORS && *next < message->payloads.count) {
    gs_ms_pb_tensor *piece = gs_payload_unpack(message->payloads.items[(*next)++], GS_MS_TYPE(tensor), NULL);
    gs_shape shape;
    size_t count;
    gs_error err;
    gs_dtype dtype = piece ? gs_ms_dtype(piece->dtype) : GS_UNTYPED;
    if (sound && !tensor)
      sound = dtype && gs_shape_init(&shape, piece->shape, piece->n_shape, &err) == GS_OK &&
              gs_shape_count(&shape, &count, &err) == GS_OK &&
              count * gs_dtype_size(dtype) <= message->size_bytes &&
              gs_tensor_create(NULL, dtype, &shape, &tensor, &err) == GS_OK;
    sound = sound && piece && piece->data.len <= gs_tensor_bytes(tensor) - filled;
    if (sound && piece->data.len)
      memcpy((char *)tensor->data + filled, piece->data.data, piece->data.len), filled += piece->data.len;
    last = !piece || piece->last;
    gs_message_free(piece);
  }
  if (!sound || !tensor || filled != gs_tensor_bytes(tensor)) return gs_tensor_release(tensor), NULL;
  for (uint8_t *bytes = tensor->data; tensor->dtype == GS_BOOL && filled--;)
    bytes[filled] = bytes[filled] != 0;
  return tensor;
}

static bool read_layout(const gs_ms_pb_layout *layout, gs_ms_sight *out) {
  gs_error err;
  size_t count;
  if (!layout || layout->bytes <= 0 ||
      gs_shape_init(&out->shape, layout->shape, layout->n_shape, &err) != GS_OK ||
      gs_shape_count(&out->shape, &count, &err) != GS_OK)
    return false;
  out->summary.count = count;
  return (out->dtype = gs_ms_dtype(layout->dtype));
}

// The next of the answers to a view of statistics. A job older than those sends elements.
static gs_ms_sight read_statistics(const gs_ms_message *message, size_t *next) {
  gs_ms_sight sight = {0};
  gs_tensor *tensor = assemble(message, next);
  if (tensor) return gs_ms_sight_of(tensor);
  if (message->sort != GS_MS_DESCRIBED || *next >= message->payloads.count) return sight;
  gs_ms_pb_described *described =
      gs_payload_unpack(message->payloads.items[(*next)++], GS_MS_TYPE(described), NULL);
  const gs_ms_pb_statistics *s = described ? described->statistics : NULL;
  if (s && read_layout(described->layout, &sight))
    sight.summary =
        gs_ms_trusted((gs_summary){sight.summary.count, (uint32_t)s->nan, (uint32_t)s->posinf,
                                   (uint32_t)s->neginf, (uint32_t)s->zeros, s->min, s->max, s->mean, 0},
                      sight.dtype);
  gs_message_free(described);
  return sight;
}

static bool is_declared_small(const gs_type *type) {
  double bytes = (double)gs_dtype_size(type->dtype);
  for (size_t axis = 0; axis < type->rank; axis++)
    bytes *= type->dims[axis] < 0 ? MAX_TENSOR_BYTES : (double)type->dims[axis];
  return type->has_shape && bytes < MAX_TENSOR_BYTES;
}

// The size is asked first. A weight that another root last used has none, and yet has elements.
static gs_tensor *fetch(gs_ms_job *job, const gs_value *value, gs_ms_pb_tensor *name) {
  const gs_ms_message *message = view(job, LEVEL(LAYOUT), &name, 1);
  if (message->sort == GS_MS_TENSORS) return assemble(message, &(size_t){0});
  gs_ms_pb_layout *layout = message->sort == GS_MS_LAYOUTS && message->payloads.count
                                ? gs_payload_unpack(message->payloads.items[0], GS_MS_TYPE(layout), NULL)
                                : NULL;
  int64_t bytes = layout ? layout->bytes : 0;
  gs_message_free(layout);
  bool is_safe = bytes > 0 ? bytes <= MAX_TENSOR_BYTES : value->shared && is_declared_small(&value->type);
  return is_safe ? assemble(view(job, LEVEL(ELEMENTS), &name, 1), &(size_t){0}) : NULL;
}

static gs_tensor *fetch_once(gs_ms_job *job, const gs_value *value, gs_ms_job_name name) {
  struct gs_ms_job_fetched *latest = job->fetched;
  for (size_t i = 0; i < GS_COUNT(job->fetched); i++)
    if (latest[i].name.owner == name.owner && latest[i].name.slot == name.slot &&
        latest[i].name.is_previous == name.is_previous)
      return gs_tensor_retain(latest[i].tensor);
  gs_tensor *tensor = fetch(job, value, encode_name(name, &(request){0}));
  if (!tensor) return NULL;
  gs_tensor_release(latest[1].tensor);
  latest[1] = latest[0];
  latest[0] = (struct gs_ms_job_fetched){name, gs_tensor_retain(tensor)};
  return tensor;
}

void gs_ms_job_forget_fetched(gs_ms_job *job) {
  for (size_t i = 0; i < GS_COUNT(job->fetched); i++) {
    gs_tensor_release(job->fetched[i].tensor);
    job->fetched[i] = (struct gs_ms_job_fetched){0};
  }
}

void gs_ms_job_describe(gs_ms_job *job, const gs_ms_job_name *names, size_t total,
                        struct gs_profileed_value *out) {
  request rooms[VIEW_TENSORS];
  gs_ms_pb_tensor *requests[VIEW_TENSORS];
  for (size_t first = 0, count; (count = GS_MIN(total - first, VIEW_TENSORS)); first += count) {
    for (size_t i = 0; i < count; i++) requests[i] = encode_name(names[first + i], &rooms[i]);
    const gs_ms_message *message = view(job, LEVEL(STATISTICS), requests, count);
    bool can_be_told_apart = message->sort != GS_MS_DESCRIBED || message->payloads.count == count;
    for (size_t i = 0, next = 0; i < count; i++) {
      gs_ms_sight sight = can_be_told_apart ? read_statistics(message, &next) : (gs_ms_sight){0};
      out[first + i] = (struct gs_profileed_value){sight.dtype, sight.shape, .summary = sight.summary};
      gs_tensor_release(sight.tensor);
    }
  }
}

gs_ms_sight gs_ms_job_view(gs_ms_job *job, const gs_value *value, gs_ms_job_name name, bool wants_elements) {
  gs_tensor *tensor = wants_elements ? fetch_once(job, value, name) : NULL;
  if (tensor) return gs_ms_sight_of(tensor);
  gs_ms_pb_tensor *wanted = encode_name(name, &(request){0});
  gs_ms_sight sight = read_statistics(view(job, LEVEL(STATISTICS), &wanted, 1), &(size_t){0});
  if (!sight.dtype && !wants_elements && value->shared) tensor = fetch_once(job, value, name);
  return tensor ? gs_ms_sight_of(tensor) : sight;
}

bool gs_ms_job_has(gs_ms_job *job, gs_ms_job_name name) {
  struct gs_profileed_value described;
  gs_ms_job_describe(job, &name, 1, &described);
  return described.dtype;
}

bool gs_ms_job_may_describe(const gs_ms_job *job, const gs_value *value) {
  return !job->sends_elements_only || is_declared_small(&value->type);
}
