#include "hub/health.h"

#include "hub/unchecked.h"

enum {
  RECORD_OVERHEAD_BYTES = 48,
  SAVE_AFTER_BYTES = 2 << 20,
  MAX_UNSAVED_BYTES = 64 << 20,
  MAX_CUTS = 4096,
};

gs_pb_stored_shelf *gs_health_shelf(const gs_target *target, gs_health_kind kind, unsigned level) {
  GS_EACH (shelf, target->health.shelves)
    if (shelf->kind == kind && shelf->level == level) return shelf;
  return NULL;
}

size_t gs_health_stored_bytes(const gs_target *target) {
  size_t bytes = 0;
  GS_EACH (shelf, target->health.shelves) bytes += shelf->bytes;
  return bytes;
}

// Erases the chunks that begin from `first` to before `end`, and takes its bytes to lie evenly over its
// steps.
static size_t erase(gs_target *target, gs_pb_stored_shelf *shelf, int64_t first, int64_t end) {
  gs_record_key from = gs_health_key(target->records.owner, shelf->kind, shelf->level, first),
                to = gs_health_key(target->records.owner, shelf->kind, shelf->level, end);
  to.number--;
  gs_batch_erase(&target->hub->persistence.batch, from, to);
  int64_t steps = GS_MIN(end, shelf->last + 1) - GS_MAX(first, shelf->first);
  double share = steps > 0 ? (double)steps / (double)(shelf->last + 1 - shelf->first) : 0;
  size_t freed = (size_t)ceil((double)shelf->bytes * share);
  shelf->bytes -= freed;
  target->records.changed = true;
  return freed;
}

static void cut(gs_target *target, int64_t step) {
  gs_health_index *index = &target->health;
  while (index->cuts.count && index->cuts.items[index->cuts.count - 1] >= step) index->cuts.count--;
  if (index->cuts.count == MAX_CUTS || !gs_vector_push(&index->cuts, step))
    step = index->cuts.count ? index->cuts.items[index->cuts.count - 1] : 0;  // better less than wrong
  GS_EACH (shelf, index->shelves) {
    if (shelf->level == GS_HEALTH_NAMES) continue;
    erase(target, shelf, step, GS_HEALTH_STEP_LIMIT);
    shelf->last = GS_MIN(shelf->last, step - 1);
    shelf->first = GS_MIN(shelf->first, step);
    shelf->whole_from = GS_MIN(shelf->whole_from, step);
  }
}

static bool shelve(gs_target *target, const gs_health_chunk *chunk, gs_health_view bytes) {
  gs_hub *hub = target->hub;
  bool is_names = chunk->level == GS_HEALTH_NAMES;
  if (hub->unsaved_health_bytes > MAX_UNSAVED_BYTES + (is_names ? MAX_UNSAVED_BYTES : 0) ||
      (!gs_health_shelf(target, chunk->kind, chunk->level) &&
       !gs_vector_push(&target->health.shelves, GS_PB(stored_shelf, .kind = chunk->kind,
                                                      .level = chunk->level, .first = chunk->first))))
    return false;
  gs_pb_stored_shelf *shelf = gs_health_shelf(target, chunk->kind, chunk->level);
  gs_record_key key = gs_health_key(gs_persistence_owner(target), chunk->kind, chunk->level, chunk->first);
  if (!is_names) key.number += (int64_t)(target->shown.health_revision % (1U << GS_HEALTH_SERIAL_BITS));
  gs_batch_put(&hub->persistence.batch, key, gs_payload_from(bytes.items, bytes.count), !is_names);
  hub->unsaved_health_bytes += bytes.count + RECORD_OVERHEAD_BYTES;
  if (!is_names || chunk->last >= shelf->series) shelf->bytes += bytes.count + RECORD_OVERHEAD_BYTES;
  shelf->first = GS_MIN(shelf->first, chunk->first);
  shelf->last = GS_MAX(shelf->last, chunk->last);
  target->shown.trains |= chunk->kind == GS_HEALTH_LOSS || chunk->kind == GS_HEALTH_GRADIENT_NORM;
  if (is_names) shelf->series = (uint32_t)shelf->last + 1;
  return true;
}

void gs_health_store(gs_target *target, gs_health_view chunks) {
  gs_hub *hub = target->hub;
  gs_error err = {""};
  gs_health_chunk chunk;
  for (gs_health_view before = chunks;
       hub->persistence.store && chunks.count && gs_health_next_chunk(&chunks, &chunk, &err) == GS_OK;
       before = chunks) {
    target->shown.health_revision++;
    if (chunk.level == GS_HEALTH_CUT)
      cut(target, chunk.first);
    else if (!shelve(target, &chunk, (gs_health_view){before.items, before.count - chunks.count}))
      gs_error_set(&err, "the server's disk did not keep up");
  }
  if (*err.message) gs_unchecked_note(target, "some steps of the health record", err.message);
  hub->persistence.is_wanted |= hub->unsaved_health_bytes >= SAVE_AFTER_BYTES;
  target->needs_publish = true;
}

// ---- The budget

// The step before which the shelf would lose all: about a quarter of it. It is 0 if nothing can go.
static int64_t trim_point(const gs_target *target, const gs_pb_stored_shelf *shelf) {
  const gs_pb_stored_shelf *coarser =
      shelf->level < GS_HEALTH_LEVELS ? gs_health_shelf(target, shelf->kind, shelf->level + 1) : NULL;
  if (!coarser) return 0;
  int64_t span = gs_health_span(shelf->level), point = shelf->first + (shelf->last - shelf->first) / 4;
  point += span - point % span;
  return point <= shelf->last && point <= coarser->last + 1 ? point : 0;
}

size_t gs_health_trim(gs_hub *hub) {
  gs_target *owner = NULL;
  gs_pb_stored_shelf *largest = NULL;
  GS_EACH (target, hub->targets)
    GS_EACH (shelf, (*target)->health.shelves)
      if (shelf->bytes > (largest ? largest->bytes : 0) && trim_point(*target, shelf))
        owner = *target, largest = shelf;
  if (!largest) return 0;
  int64_t point = trim_point(owner, largest);
  size_t freed = erase(owner, largest, 0, point);
  largest->first = largest->whole_from = point;
  return freed;
}

void gs_health_fit_budget(gs_hub *hub) {
  size_t bytes = 0, freed = 1;
  GS_EACH (target, hub->targets) bytes += gs_health_stored_bytes(*target);
  while (freed && bytes > hub->persistence.options.budget_bytes / 2) bytes -= freed = gs_health_trim(hub);
}

// ---- The index on disk

void gs_health_describe_index(const gs_target *target, gs_pb_stored_target *stored) {
  const gs_health_index *index = &target->health;
  stored->n_health_cuts = index->cuts.count;
  stored->health_cuts = index->cuts.items;
  stored->shelves = GS_ARENA_NEW(&target->hub->scratch, gs_pb_stored_shelf *, index->shelves.count);
  target->hub->persistence.batch.failed |= !stored->shelves;
  GS_EACH (shelf, index->shelves)
    if (stored->shelves) stored->shelves[stored->n_shelves++] = shelf;
}

static bool is_step(int64_t step) { return step >= 0 && step < GS_HEALTH_STEP_LIMIT; }

gs_status gs_health_restore_index(gs_target *target, const gs_pb_stored_target *stored, gs_error *err) {
  bool whole = true, is_sound = true;
  for (size_t i = 0; i < stored->n_shelves; i++) {
    const gs_pb_stored_shelf *shelf = stored->shelves[i];
    is_sound &= shelf->kind < GS_HEALTH_KINDS && shelf->level <= GS_HEALTH_NAMES && is_step(shelf->first) &&
                (shelf->last == -1 || is_step(shelf->last)) && shelf->series <= GS_HEALTH_MAX_SERIES;
    gs_pb_stored_shelf copy = *shelf;
    copy.base = GS_PB(stored_shelf, ).base;
    whole &= gs_vector_push(&target->health.shelves, copy);
  }
  for (size_t i = 0; i < stored->n_health_cuts; i++) {
    is_sound &= is_step(stored->health_cuts[i]);
    whole &= gs_vector_push(&target->health.cuts, stored->health_cuts[i]);
  }
  target->shown.health_revision = stored->shown->health_revision;
  target->shown.trains = stored->shown->trains;
  if (!is_sound) return gs_fail(err, GS_INVALID_ARGUMENT, "a health record's index makes no sense");
  return whole ? GS_OK : gs_out_of_memory(err);
}
