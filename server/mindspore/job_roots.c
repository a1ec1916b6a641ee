// A job's graphs, and which root each belongs to.
#include <string.h>

#include "mindspore/job_state.h"

enum { MAX_PARTS = 4096 };

static void take_graph(gs_ms_job *job, const uint8_t *bytes, size_t size) {
  const gs_ms_pb_graph *graph =
      job->parts.count < MAX_PARTS ? gs_ms_unpack(bytes, size, GS_MS_TYPE(graph), &job->arena) : NULL;
  if (!graph) {
    gs_error_set(&job->trouble, "the job sent a graph that is damaged, or one too many");
    return;
  }
  gs_ms_job_part part = {graph, GS_MAX(gs_ms_final_number(graph->name), 0), -1};
  GS_EACH (known, job->parts) {
    if (known->id == part.id) return;  // early releases send them again
  }
  (void)gs_vector_push(&job->parts, part);
}

// A lone graph has no mark at its end.
void gs_ms_job_take_graphs(gs_ms_job *job, const gs_ms_message *message) {
  GS_VECTOR(uint8_t) bytes = {0};
  GS_EACH (payload, message->payloads) {
    gs_ms_pb_chunk *chunk = gs_payload_unpack(*payload, GS_MS_TYPE(chunk), NULL);
    if (chunk && chunk->data.len && gs_vector_reserve(&bytes, chunk->data.len)) {
      memcpy(bytes.items + bytes.count, chunk->data.data, chunk->data.len);
      bytes.count += chunk->data.len;
    }
    bool ends =
        (chunk && chunk->ends_graph) || payload + 1 == message->payloads.items + message->payloads.count;
    if (ends && bytes.count) take_graph(job, bytes.items, bytes.count), bytes.count = 0;
    gs_message_free(chunk);
  }
  gs_vector_free(&bytes);
  job->has_upload = true;
}

// A sunk graph names its root. Any other names itself, but a root's graphs are numbered on from its own.
static int64_t root_of(const gs_ms_job *job, const gs_ms_job_part *part) {
  int64_t named = gs_ms_final_number(part->graph->root), before = -1, after = INT64_MAX;
  if (!job->on_gpu && named >= 0) return named;
  GS_EACH (id, job->running_ids) {
    if (*id <= part->id) before = GS_MAX(before, *id);
    if (*id > part->id) after = GS_MIN(after, *id);
  }
  return before >= 0 ? before : after;
}

static gs_ms_job_root *state_of(const gs_ms_job *job, int64_t id, size_t *out_index) {
  for (*out_index = 0; *out_index < job->roots.count; ++*out_index)
    if (job->roots.items[*out_index]->id == id) return job->states.items[*out_index];
  return NULL;
}

static void build_root(gs_ms_job *job, int64_t id, const gs_ms_pb_graph **parts) {
  size_t count = 0, index;
  GS_EACH (part, job->parts) {
    if (part->root == id) parts[count++] = part->graph;
  }
  gs_ms_job_root *state = state_of(job, id, &index);
  gs_ms_root *root;
  if ((state && state->run.root->part_count == count) ||
      gs_ms_root_build(id, parts, count, NULL, &root, &job->trouble) != GS_OK)
    return;
  if (!state && gs_vector_reserve(&job->roots, 1) && (state = GS_ARENA_NEW(&job->arena, gs_ms_job_root, 1)) &&
      gs_vector_push(&job->states, state)) {
    job->roots.count++;
    *state = (gs_ms_job_root){.run.step = -1, .earlier_step = -1, .loaded_step = -1};
  } else if (!state || index == job->roots.count ||
             !gs_vector_push(&job->outdated_roots, job->roots.items[index])) {
    gs_ms_root_destroy(root);
    return;
  }
  state->run.root = job->roots.items[index] = root;
  job->root_changes++;
  GS_MS_TELL(&job->target, root_added, root->graph);
}

static void rebuild(gs_ms_job *job) {
  const gs_ms_pb_graph **parts = calloc(job->parts.count + 1, sizeof *parts);
  GS_EACH (part, job->parts) part->root = root_of(job, part);
  gs_map built = {0};
  GS_EACH (part, job->parts) {
    if (parts && !gs_map_get_id(&built, (uint64_t)part->root) &&
        gs_map_put_id(&built, (uint64_t)part->root, part))
      build_root(job, part->root, parts);
  }
  gs_map_free(&built);
  free(parts);
}

gs_ms_job_root *gs_ms_job_find_root(gs_ms_job *job, int64_t id) {
  bool is_new = job->running_ids.count < MAX_PARTS;
  GS_EACH (known, job->running_ids) is_new &= *known != id;
  if (is_new && !gs_vector_push(&job->running_ids, id)) return NULL;
  if (is_new || job->has_upload) rebuild(job);
  GS_EACH (part, job->parts) {
    if (part->id == id)
      return state_of(job, part->root, &(size_t){0});  // early releases name any of its graphs
  }
  return state_of(job, id, &(size_t){0});
}

void gs_ms_job_free_roots(gs_ms_job *job) {
  GS_EACH (root, job->roots) gs_ms_root_destroy(*root);
  GS_EACH (root, job->outdated_roots) gs_ms_root_destroy(*root);
  gs_vector_free(&job->roots);
  gs_vector_free(&job->outdated_roots);
  GS_EACH (state, job->states) gs_vector_free(&(*state)->unseen), gs_vector_free(&(*state)->sites);
  gs_vector_free(&job->states);
  gs_vector_free(&job->running_ids);
  gs_vector_free(&job->parts);
  gs_arena_free(&job->arena);
}
