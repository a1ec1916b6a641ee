#include "health/record.h"

#include <errno.h>
#include <float.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"
#include "base/terminal.h"

enum { FULL_CHUNK_BYTES = 64 << 10, NAMES_IN_A_CHUNK = 128 };

// A chunk that has not been taken.
typedef struct held_chunk {
  gs_health_kind kind;
  unsigned level;
  int64_t first, last;
  gs_health_bytes body;
} held_chunk;

// One level of one kind.
typedef struct layer {
  held_chunk open;
  GS_VECTOR(gs_extremes) cells;  // of the coarse row that is being gathered; empty between two
  int64_t first, last;           // of that row
} layer;

typedef struct sheet {
  GS_VECTOR(const char *) names;
  gs_map by_name;  // the index, plus 1
  size_t names_taken, names_saved;
  bool is_full;
  GS_VECTOR(float) values;  // of the call in progress, and otherwise absent
  GS_VECTOR(gs_long_trail) trails;
  uint32_t begin, end;  // the part of them that it has set
  layer layers[GS_HEALTH_LEVELS];
} sheet;

struct gs_health {
  pthread_mutex_t lock;  // guards all
  sheet sheets[GS_HEALTH_KINDS];
  gs_arena names;
  GS_VECTOR(held_chunk) closed;
  size_t waiting_bytes;  // of those, and of the open ones
  bool has_lost;
  int file;  // -1 if there is none
  const char *path;
  gs_health_bytes unwritten, scratch;
};

gs_health *gs_health_create(void) {
  gs_health *h = calloc(1, sizeof *h);
  if (!h) return NULL;
  pthread_mutex_init(&h->lock, NULL);
  h->file = -1;
  return h;
}

void gs_health_destroy(gs_health *h) {
  if (!h) return;
  for (sheet *s = h->sheets; s < h->sheets + GS_HEALTH_KINDS; s++) {
    gs_vector_free(&s->names);
    gs_vector_free(&s->values);
    gs_vector_free(&s->trails);
    gs_map_free(&s->by_name);
    for (layer *l = s->layers; l < s->layers + GS_HEALTH_LEVELS; l++)
      gs_vector_free(&l->open.body), gs_vector_free(&l->cells);
  }
  GS_EACH (chunk, h->closed) gs_vector_free(&chunk->body);
  gs_vector_free(&h->closed);
  gs_vector_free(&h->unwritten);
  gs_vector_free(&h->scratch);
  gs_arena_free(&h->names);
  gs_health_close_file(h);
  pthread_mutex_destroy(&h->lock);
  free(h);
}

// ---- Chunks

static bool put_held(gs_health_bytes *out, const held_chunk *held) {
  gs_health_view body = {held->body.items, held->body.count};
  return gs_health_put_chunk(out, &(gs_health_chunk){held->kind, held->level, held->first, held->last, body});
}

static void release(gs_health *h, held_chunk *chunk) {
  h->waiting_bytes -= chunk->body.count;
  gs_vector_free(&chunk->body);
}

static void close_chunk(gs_health *h, held_chunk *chunk) {
  if (!chunk->body.count) return;
  if (!gs_vector_push(&h->closed, *chunk)) h->has_lost = true, release(h, chunk);
  *chunk = (held_chunk){0};
}

static void close_all(gs_health *h) {
  for (gs_health_kind kind = 0; kind < GS_HEALTH_KINDS; kind++)
    for (unsigned level = 0; level < GS_HEALTH_LEVELS; level++)
      close_chunk(h, &h->sheets[kind].layers[level].open);
}

// The oldest chunks of whichever kind and level has the most make way, so that the loss goes last.
static void make_room(gs_health *h) {
  close_all(h);
  size_t bytes[GS_HEALTH_KINDS][GS_HEALTH_CUT + 1] = {0}, most = 0, left = 0;
  held_chunk victim = {0};
  GS_EACH (chunk, h->closed)
    if ((bytes[chunk->kind][chunk->level] += chunk->body.count) > most)
      most = bytes[chunk->kind][chunk->level], victim = *chunk;
  GS_EACH (chunk, h->closed) {
    if (chunk->kind == victim.kind && chunk->level == victim.level &&
        h->waiting_bytes > GS_HEALTH_MAX_WAITING - GS_HEALTH_MAX_WAITING / 8)
      release(h, chunk);
    else
      h->closed.items[left++] = *chunk;
  }
  h->closed.count = left;
  h->has_lost = true;
}

// Gives how many of the names are out.
static size_t put_names(gs_health *h, gs_health_kind kind, size_t done, gs_health_bytes *out) {
  const sheet *s = &h->sheets[kind];
  for (size_t end; (end = GS_MIN(done + NAMES_IN_A_CHUNK, s->names.count)) > done; done = end) {
    h->scratch.count = 0;
    for (size_t i = done; i < end; i++) {
      size_t size = strlen(s->names.items[i]) + 1;
      if (!gs_vector_reserve(&h->scratch, size)) return done;
      memcpy(h->scratch.items + h->scratch.count, s->names.items[i], size);
      h->scratch.count += size;
    }
    if (!put_held(out, &(held_chunk){kind, GS_HEALTH_NAMES, (int64_t)done, (int64_t)end - 1, h->scratch}))
      break;
  }
  return done;
}

// ---- The file

static void stop_saving(gs_health *h, int cause) {
  gs_warn("cannot write %s: %s; the job goes on, and the record there ends here", h->path, strerror(cause));
  close(h->file);
  h->file = -1;
}

static void save(gs_health *h, const held_chunk *chunk) {
  if (h->file >= 0 && !put_held(&h->unwritten, chunk)) stop_saving(h, ENOMEM);
}

static void save_names(gs_health *h) {
  for (gs_health_kind kind = 0; h->file >= 0 && kind < GS_HEALTH_KINDS; kind++)
    h->sheets[kind].names_saved = put_names(h, kind, h->sheets[kind].names_saved, &h->unwritten);
}

static void write_out(gs_health *h) {
  if (h->file >= 0 && !gs_health_file_append(h->file, h->unwritten.items, h->unwritten.count))
    stop_saving(h, errno);
  h->unwritten.count = 0;
}

gs_status gs_health_save_to(gs_health *h, const char *path, gs_health_origin origin, gs_error *err) {
  pthread_mutex_lock(&h->lock);
  gs_status status = h->file >= 0 ? gs_fail(err, GS_FAILED_PRECONDITION, "it is being saved in %s", h->path)
                     : (h->path = gs_arena_string(&h->names, path))
                         ? gs_health_file_create(path, origin, &h->file, err)
                         : gs_out_of_memory(err);
  if (status == GS_OK) {
    save_names(h);
    close_all(h);
    GS_EACH (chunk, h->closed)
      if (!chunk->level || chunk->level == GS_HEALTH_CUT) save(h, chunk);
    write_out(h);
  }
  pthread_mutex_unlock(&h->lock);
  return status;
}

void gs_health_close_file(gs_health *h) {
  pthread_mutex_lock(&h->lock);
  if (h->file >= 0 && close(h->file)) gs_warn("cannot write %s: %s", h->path, strerror(errno));
  h->file = -1;
  pthread_mutex_unlock(&h->lock);
}

// ---- Recording

static void append_row(gs_health *h, gs_health_kind kind, const gs_health_row *row) {
  held_chunk *open = &h->sheets[kind].layers[row->level].open;
  if ((open->first ^ row->first) >= gs_health_span(row->level) || open->body.count >= FULL_CHUNK_BYTES)
    close_chunk(h, open);
  size_t before = open->body.count;
  h->has_lost |= !gs_health_put_row(&open->body, row);
  h->waiting_bytes += open->body.count - before;
  *open = (held_chunk){kind, row->level, before ? GS_MIN(open->first, row->first) : row->first,
                       GS_MAX(open->last, row->last), open->body};
}

// A coarse row is complete when a finer one comes that lies outside it.
static void add_row(gs_health *h, gs_health_kind kind, const gs_health_row *row) {
  append_row(h, kind, row);
  unsigned level = row->level + 1;
  if (level == GS_HEALTH_LEVELS) return;
  layer *l = &h->sheets[kind].layers[level];
  if (l->cells.count && (l->first ^ row->first) >= gs_health_stride(level)) {
    add_row(h, kind, &(gs_health_row){level, l->first, l->last, 0, (uint32_t)l->cells.count, l->cells.items});
    l->cells.count = 0;
  }
  l->first = l->cells.count ? GS_MIN(l->first, row->first) : row->first;
  l->last = l->cells.count ? GS_MAX(l->last, row->last) : row->last;
  bool fits = true;
  while (fits && l->cells.count < row->first_series + row->count)
    fits = gs_vector_push(&l->cells, (gs_extremes){0});
  h->has_lost |= !fits;
  gs_health_fold_row(l->cells.items, l->cells.count, row);
}

static void record_row(gs_health *h, gs_health_kind kind, const gs_health_row *row) {
  add_row(h, kind, row);
  if (h->waiting_bytes > GS_HEALTH_MAX_WAITING) make_room(h);
  if (h->file < 0) return;
  h->scratch.count = 0;
  if (gs_health_put_row(&h->scratch, row))
    save(h, &(held_chunk){kind, 0, row->first, row->last, h->scratch});
  else
    stop_saving(h, ENOMEM);
}

static void mark_absent(float *values, size_t count) { memset(values, 0xff, count * sizeof *values); }

static bool add_series(gs_health *h, sheet *s, const char *name) {
  if (s->names.count == GS_HEALTH_MAX_SERIES ||
      !(name = gs_arena_copy(&h->names, name, strlen(name) + 1, 1)) || !gs_vector_reserve(&s->names, 1) ||
      !gs_vector_reserve(&s->values, 1) || !gs_vector_reserve(&s->trails, 1) ||
      !gs_map_put(&s->by_name, name, (void *)(s->names.count + 1)))
    return false;
  s->names.items[s->names.count++] = name;
  s->trails.items[s->trails.count++] = (gs_long_trail){0};
  mark_absent(&s->values.items[s->values.count++], 1);
  return true;
}

gs_series gs_health_series(gs_health *h, gs_health_kind kind, const char *name) {
  char kept[GS_HEALTH_MAX_NAME + 1];
  if (snprintf(kept, sizeof kept, "%s", name) > GS_HEALTH_MAX_NAME)  // two long names stay apart
    snprintf(kept + sizeof kept - 20, 20, "...%016llx", (unsigned long long)gs_hash(name, strlen(name)));
  pthread_mutex_lock(&h->lock);
  sheet *s = &h->sheets[kind];
  size_t place = (size_t)gs_map_get(&s->by_name, kept);
  if (!place && add_series(h, s, kept)) place = s->names.count;
  if (!place && !s->is_full)
    gs_warn("the health record has no room for the %s of '%s', or of those after it",
            gs_health_kind_names[kind], kept);
  s->is_full |= !place;
  pthread_mutex_unlock(&h->lock);
  return place ? (gs_series)((size_t)kind * GS_HEALTH_MAX_SERIES + place - 1) : GS_NO_SERIES;
}

// What is finite stays so.
static float narrow(double value) {
  return isfinite(value) ? (float)GS_MAX(GS_MIN(value, FLT_MAX), -FLT_MAX)
         : isnan(value)  ? NAN
                         : (float)value;
}

void gs_health_record(gs_health *h, int64_t step, const gs_series *series, const double *values,
                      size_t count) {
  if (step < 0 || step >= GS_HEALTH_STEP_LIMIT) return;
  pthread_mutex_lock(&h->lock);
  save_names(h);
  for (size_t i = 0; i < count; i++) {
    uint32_t kind = series[i] / GS_HEALTH_MAX_SERIES, index = series[i] % GS_HEALTH_MAX_SERIES;
    if (kind >= GS_HEALTH_KINDS || index >= h->sheets[kind].values.count) continue;
    sheet *s = &h->sheets[kind];
    s->values.items[index] = narrow(values[i]);
    gs_long_trail_add(&s->trails.items[index], step, values[i]);
    s->begin = s->end ? GS_MIN(s->begin, index) : index;
    s->end = GS_MAX(s->end, index + 1);
  }
  for (gs_health_kind kind = 0; kind < GS_HEALTH_KINDS; kind++) {
    sheet *s = &h->sheets[kind];
    if (!s->end) continue;
    record_row(h, kind,
               &(gs_health_row){0, step, step, s->begin, s->end - s->begin, s->values.items + s->begin});
    mark_absent(s->values.items + s->begin, s->end - s->begin);
    s->end = 0;
  }
  write_out(h);
  pthread_mutex_unlock(&h->lock);
}

void gs_health_cut(gs_health *h, int64_t step) {
  held_chunk cut = {.level = GS_HEALTH_CUT, .first = step, .last = step};
  pthread_mutex_lock(&h->lock);
  close_all(h);
  for (gs_health_kind kind = 0; kind < GS_HEALTH_KINDS; kind++)
    for (unsigned level = 1; level < GS_HEALTH_LEVELS; level++) h->sheets[kind].layers[level].cells.count = 0;
  h->has_lost |= !gs_vector_push(&h->closed, cut);
  save(h, &cut);
  write_out(h);
  pthread_mutex_unlock(&h->lock);
}

gs_status gs_health_replay(gs_health *h, gs_health_chunk chunk, gs_error *err) {
  if (chunk.level == GS_HEALTH_CUT) return gs_health_cut(h, chunk.first), GS_OK;
  for (const char *name; chunk.level == GS_HEALTH_NAMES && (name = gs_health_next_name(&chunk));
       chunk.first++)
    if (gs_health_series(h, chunk.kind, name) != (int64_t)chunk.kind * GS_HEALTH_MAX_SERIES + chunk.first)
      return gs_fail(err, GS_INVALID_ARGUMENT, "the names of the health record are out of order");
  bool is_named = true;
  pthread_mutex_lock(&h->lock);
  for (gs_health_row row; is_named && !chunk.level && gs_health_next_row(&chunk, &row);)
    if ((is_named = row.first_series + row.count <= h->sheets[chunk.kind].names.count))
      record_row(h, chunk.kind, &row);
  pthread_mutex_unlock(&h->lock);
  return is_named ? GS_OK : gs_fail(err, GS_INVALID_ARGUMENT, "the health record has values with no name");
}

gs_climbers gs_health_climbers(gs_health *h, gs_climb_query query) {
  gs_climbers found = {0};
  pthread_mutex_lock(&h->lock);
  const sheet *s = &h->sheets[query.kind];
  for (size_t i = 0; i < s->names.count; i++) {
    if (query.name && strcmp(query.name, s->names.items[i]) != 0) continue;
    gs_climb climb = gs_long_trail_climb(&s->trails.items[i], query.level, query.last_step);
    found.total++;
    if (!(climb.factor >= query.least_factor)) continue;
    if (!found.count++ || climb.since < found.climb.since ||
        (climb.since == found.climb.since && climb.factor > found.climb.factor))
      found.name = s->names.items[i], found.climb = climb;
  }
  pthread_mutex_unlock(&h->lock);
  return found;
}

// ---- Taking

size_t gs_health_waiting(gs_health *h) {
  pthread_mutex_lock(&h->lock);
  size_t bytes = h->waiting_bytes;
  pthread_mutex_unlock(&h->lock);
  return bytes;
}

bool gs_health_has_lost(gs_health *h) {
  pthread_mutex_lock(&h->lock);
  bool has_lost = h->has_lost;
  pthread_mutex_unlock(&h->lock);
  return has_lost;
}

bool gs_health_take(gs_health *h, size_t enough, gs_health_bytes *out) {
  pthread_mutex_lock(&h->lock);
  for (gs_health_kind kind = 0; kind < GS_HEALTH_KINDS; kind++)
    h->sheets[kind].names_taken = put_names(h, kind, h->sheets[kind].names_taken, out);
  if (h->waiting_bytes <= enough || !h->closed.count) close_all(h);
  size_t taken = 0;
  while (taken < h->closed.count && out->count < enough && put_held(out, &h->closed.items[taken]))
    release(h, &h->closed.items[taken++]);
  h->closed.count -= taken;
  if (taken) memmove(h->closed.items, h->closed.items + taken, h->closed.count * sizeof *h->closed.items);
  pthread_mutex_unlock(&h->lock);
  return out->count;
}

void gs_health_repeat_names(gs_health *h) {
  pthread_mutex_lock(&h->lock);
  for (gs_health_kind kind = 0; kind < GS_HEALTH_KINDS; kind++) h->sheets[kind].names_taken = 0;
  pthread_mutex_unlock(&h->lock);
}
