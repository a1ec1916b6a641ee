#include "health/chunk.h"

#include <string.h>

enum { LONGEST_NUMBER = 7 };  // bytes of LEB128, which hold any step

static size_t cell_size(unsigned level) { return level ? sizeof(gs_extremes) : sizeof(float); }

static bool put(gs_health_bytes *out, const uint64_t numbers[4], const void *tail, size_t size) {
  if (!gs_vector_reserve(out, (size_t)4 * LONGEST_NUMBER + size)) return false;
  for (size_t i = 0; i < 4; i++) {
    uint64_t number = numbers[i];
    for (; number > 127; number >>= 7) out->items[out->count++] = (uint8_t)(number | 128);
    out->items[out->count++] = (uint8_t)number;
  }
  if (size) memcpy(out->items + out->count, tail, size);
  out->count += size;
  return true;
}

bool gs_health_put_chunk(gs_health_bytes *out, const gs_health_chunk *chunk) {
  uint64_t numbers[] = {chunk->kind << 4 | chunk->level, (uint64_t)chunk->first,
                        (uint64_t)(chunk->last - chunk->first), chunk->body.count};
  return put(out, numbers, chunk->body.items, chunk->body.count);
}

bool gs_health_put_row(gs_health_bytes *out, const gs_health_row *row) {
  uint64_t numbers[] = {(uint64_t)row->first, (uint64_t)(row->last - row->first), row->first_series,
                        row->count};
  return put(out, numbers, row->cells, row->count * cell_size(row->level));
}

static const uint8_t *skip(gs_health_view *bytes, size_t size) {
  bytes->items += size;
  bytes->count -= size;
  return bytes->items - size;
}

static gs_status take_numbers(gs_health_view *bytes, int64_t numbers[4]) {
  for (size_t i = 0; i < 4; i++) {
    numbers[i] = 0;
    for (int64_t length = 0, byte = 128; byte & 128; length++) {
      if (length == LONGEST_NUMBER) return GS_INVALID_ARGUMENT;
      if (!bytes->count) return GS_OUT_OF_RANGE;
      byte = *skip(bytes, 1);
      numbers[i] |= (byte & 127) << 7 * length;
    }
  }
  return GS_OK;
}

bool gs_health_next_row(gs_health_chunk *chunk, gs_health_row *out_row) {
  gs_health_view rest = chunk->body;
  int64_t n[4];
  if (take_numbers(&rest, n) != GS_OK || n[2] + n[3] > GS_HEALTH_MAX_SERIES) return false;
  size_t size = (size_t)n[3] * cell_size(chunk->level);
  if (size > rest.count) return false;
  *out_row =
      (gs_health_row){chunk->level, n[0], n[0] + n[1], (uint32_t)n[2], (uint32_t)n[3], skip(&rest, size)};
  chunk->body = rest;
  return true;
}

const char *gs_health_next_name(gs_health_chunk *chunk) {
  size_t room = GS_MIN(chunk->body.count, GS_HEALTH_MAX_NAME + 1);
  const uint8_t *end = room ? memchr(chunk->body.items, 0, room) : NULL;
  return end ? (const char *)skip(&chunk->body, (size_t)(end + 1 - chunk->body.items)) : NULL;
}

static bool is_sound(gs_health_chunk chunk) {
  if (chunk.kind >= GS_HEALTH_KINDS || chunk.last >= GS_HEALTH_STEP_LIMIT) return false;
  if (chunk.level == GS_HEALTH_CUT) return !chunk.body.count;
  if (chunk.level == GS_HEALTH_NAMES) {
    while (gs_health_next_name(&chunk)) chunk.first++;
    return !chunk.body.count && chunk.first == chunk.last + 1 && chunk.last < GS_HEALTH_MAX_SERIES;
  }
  if (chunk.level >= GS_HEALTH_LEVELS) return false;
  for (gs_health_row row; gs_health_next_row(&chunk, &row);)
    if (row.first < chunk.first || row.last > chunk.last ||
        (row.first ^ row.last) >= gs_health_stride(chunk.level))
      return false;
  return !chunk.body.count && (chunk.first ^ chunk.last) < gs_health_span(chunk.level);
}

gs_status gs_health_next_chunk(gs_health_view *bytes, gs_health_chunk *out_chunk, gs_error *err) {
  gs_health_view rest = *bytes;
  int64_t n[4];
  gs_status status = take_numbers(&rest, n);
  if (status == GS_OUT_OF_RANGE || (status == GS_OK && (size_t)n[3] > rest.count))
    return gs_fail(err, GS_OUT_OF_RANGE, "the health record ends in the middle of a chunk");
  if (status == GS_OK) {
    gs_health_view body = {skip(&rest, (size_t)n[3]), (size_t)n[3]};
    *out_chunk = (gs_health_chunk){(gs_health_kind)GS_MIN(n[0] >> 4, GS_HEALTH_KINDS), n[0] & 15, n[1],
                                   n[1] + n[2], body};
  }
  if (status != GS_OK || !is_sound(*out_chunk))
    return gs_fail(err, GS_INVALID_ARGUMENT, "a chunk of the health record is damaged");
  *bytes = rest;
  return GS_OK;
}

static gs_extremes extremes_of(const uint8_t *bytes) {
  union {
    uint32_t bits;
    float value;
  } cell;
  memcpy(&cell, bytes, sizeof cell);
  if (isfinite(cell.value)) return (gs_extremes){cell.value, cell.value, GS_SAW_FINITE};
  if (cell.bits == UINT32_MAX) return (gs_extremes){0};
  return (gs_extremes){.saw = isnan(cell.value) ? GS_SAW_NAN
                              : cell.value > 0  ? GS_SAW_POSINF
                                                : GS_SAW_NEGINF};
}

void gs_health_fold_row(gs_extremes *into, size_t count, const gs_health_row *row) {
  if (row->first_series >= count) return;
  const uint8_t *cells = row->cells;
  into += row->first_series;
  count = GS_MIN(count - row->first_series, row->count);
  if (row->level)
    for (size_t i = 0; i < count; i++) gs_extremes_fold(&into[i], ((const gs_extremes *)cells)[i]);
  else
    for (size_t i = 0; i < count; i++) gs_extremes_fold(&into[i], extremes_of(cells + i * sizeof(float)));
}
