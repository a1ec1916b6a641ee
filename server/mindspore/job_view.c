// A paused job as a source of tensors.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "debug/watch.h"
#include "mindspore/job_state.h"

// Asking for the elements of 2 GiB raises an error in the job.
enum { MAX_TENSOR_BYTES = 1 << 30, VIEW_TENSORS = 512, MAX_NAME_BYTES = 8000 };

#define LEVEL(NAME) MINDSPORE__VIEW__LEVEL__##NAME

// A weight after each of its last two updates. The job's own previous value fails once roots take turns.
typedef struct weight {
  gs_tensor *latest, *previous;
  uint64_t version;
  char name[];
} weight;

typedef struct request {
  gs_ms_pb_tensor message;
  char slot[12];
} request;

static gs_ms_pb_tensor *name_tensor(const gs_ms_address *address, bool previous, request *room) {
  *room = (request){
      GS_MS_PB(tensor, .owner = strlen(address->owner) > MAX_NAME_BYTES ? "" : (char *)address->owner,
               .slot = room->slot, .generation = previous ? "prev" : ""),
      ""};
  gs_append(room->slot, sizeof room->slot, "%" PRIu32, address->slot);
  return &room->message;
}

// The answer lasts until the next order. It has no payloads if none came.
static const gs_ms_message *view(gs_ms_job *job, Mindspore__View__Level level, gs_ms_pb_tensor **tensors,
                                 size_t count) {
  static const gs_ms_message none = {0};
  bool answered = gs_ms_job_order(
      job,
      &GS_MS_REPLY(VIEW, .view = &GS_MS_PB(view, .level = level, .tensors = tensors, .n_tensors = count)));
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

static gs_tensor *fetch_once(gs_ms_job *job, const gs_ms_root *root, gs_id id, gs_ms_pb_tensor *name) {
  struct gs_ms_job_fetched *latest = &job->fetched[*name->generation != '\0'];
  if (latest->address != &root->addresses.items[id]) {
    latest->address = &root->addresses.items[id];
    gs_tensor_replace(&latest->tensor, fetch(job, &root->graph->values.items[id], name));
  }
  return gs_tensor_retain(latest->tensor);
}

void gs_ms_job_forget_fetched(gs_ms_job *job) {
  for (size_t i = 0; i < GS_COUNT(job->fetched); i++) {
    gs_tensor_release(job->fetched[i].tensor);
    job->fetched[i] = (struct gs_ms_job_fetched){0};
  }
}

static void keep_weight(gs_ms_job *job, const char *name, uint64_t version, gs_tensor *tensor) {
  bool is_wanted = false;
  GS_EACH (rule, job->rules.list) is_wanted |= (*rule)->watch && gs_watch_asks_change((*rule)->watch);
  if (!is_wanted) gs_ms_job_free_weights(job);
  weight *kept = gs_map_get(&job->weights, name);
  if (!kept && is_wanted && (kept = calloc(1, sizeof *kept + strlen(name) + 1))) {
    memcpy(kept->name, name, strlen(name) + 1);
    if (!gs_map_put(&job->weights, kept->name, kept)) free(kept), kept = NULL;
  }

  if (!kept || (kept->latest && kept->version == version)) return;
  gs_tensor_replace(&kept->previous, kept->version + 1 == version ? gs_tensor_retain(kept->latest) : NULL);
  gs_tensor_replace(&kept->latest, gs_tensor_retain(tensor));
  kept->version = version;
}

void gs_ms_job_free_weights(gs_ms_job *job) {
  gs_map_cursor cursor = {0};
  for (weight *kept; (kept = gs_map_next(&job->weights, &cursor)); free(kept)) {
    gs_tensor_release(kept->latest);
    gs_tensor_release(kept->previous);
  }
  gs_map_free(&job->weights);
}

static gs_status explain_absence(const gs_ms_job *job, const gs_ms_run *run, const gs_value *value,
                                 gs_error *err) {
  if (job->is_gone) return gs_fail(err, GS_UNAVAILABLE, "the job has gone");
  return gs_fail(err, GS_NOT_FOUND, "the job does not have %s: %s", value->name,
                 run != &job->current->run ? "it keeps the tensors of the running root alone"
                 : job->on_gpu ? "a GPU keeps only what this run's watched or stepped nodes used and made"
                               : "it has not been computed yet, or its memory has been reused");
}

static gs_status look(void *context, const gs_ms_run *run, gs_id id, gs_ms_depth depth, gs_ms_sight *out,
                      gs_error *err) {
  gs_ms_job *job = context;
  const gs_value *value = &run->root->graph->values.items[id];
  bool previous = depth == GS_MS_PREVIOUS || (depth == GS_MS_AS_USED && run->is_over);
  if (run != &job->current->run && !value->shared) return explain_absence(job, run, value, err);
  request room;
  gs_ms_pb_tensor *name = name_tensor(&run->root->addresses.items[id], previous, &room);
  *out = (gs_ms_sight){0};
  if (depth == GS_MS_STATISTICS) *out = read_statistics(view(job, LEVEL(STATISTICS), &name, 1), &(size_t){0});
  if (out->dtype) return GS_OK;

  const weight *kept = previous ? gs_map_get(&job->weights, value->name) : NULL;
  gs_tensor *tensor = kept && kept->version == gs_ms_version(&job->checker, value->name)
                          ? gs_tensor_retain(kept->previous)
                          : NULL;
  if (!tensor && (depth != GS_MS_STATISTICS || value->shared)) tensor = fetch_once(job, run->root, id, name);
  if (tensor && !previous && value->update != GS_NONE && run == &job->current->run &&
      (run->is_over || !job->has_begun))
    keep_weight(job, value->name, gs_ms_version(&job->checker, value->name) - !run->is_over, tensor);
  if (tensor)
    *out = gs_ms_sight_of(tensor);
  else if (depth != GS_MS_STATISTICS)
    *out = read_statistics(view(job, LEVEL(STATISTICS), &name, 1), &(size_t){0});
  return out->dtype ? GS_OK : explain_absence(job, run, value, err);
}

static void survey(void *context, const gs_ms_run *run, struct gs_profileed_value *values) {
  gs_ms_job *job = context;
  request rooms[VIEW_TENSORS];
  gs_ms_pb_tensor *names[VIEW_TENSORS];
  size_t total = run == &job->current->run ? run->root->addresses.count : 0;
  for (size_t first = 0, count; (count = GS_MIN(total - first, VIEW_TENSORS)); first += count) {
    for (size_t i = 0; i < count; i++)
      names[i] = name_tensor(&run->root->addresses.items[first + i], false, &rooms[i]);
    const gs_ms_message *message = view(job, LEVEL(STATISTICS), names, count);
    if (message->sort == GS_MS_DESCRIBED && message->payloads.count != count)
      continue;  // they cannot be told apart
    for (size_t i = 0, next = 0; i < count; i++) {
      gs_ms_sight sight = read_statistics(message, &next);
      values[first + i] =
          (struct gs_profileed_value){sight.dtype, sight.shape, sight.summary, .step = run->step};
      gs_tensor_release(sight.tensor);
    }
  }
}

static gs_status find_run(void *context, const gs_ms_root *root, int64_t step, const gs_ms_run **out_run,
                          gs_error *err) {
  const gs_ms_job *job = context;
  if (!job->current)
    return gs_fail(err, GS_FAILED_PRECONDITION, "the job has not sent the graph that it is running");
  *out_run = &job->current->run;
  if (step >= 0 && step != (*out_run)->step)
    return gs_fail(err, GS_OUT_OF_RANGE, "the job is at step %" PRId64 ", and keeps no other",
                   (*out_run)->step);
  GS_EACH (state, job->states) {
    if ((*state)->run.root == root) *out_run = &(*state)->run;
  }
  return GS_OK;
}

gs_ms_source gs_ms_job_source(gs_ms_job *job) {
  return (gs_ms_source){
      look, survey, find_run, NULL, job, &job->roots, "a job cannot safely send more than 1 GiB"};
}
