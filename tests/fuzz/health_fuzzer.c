// A record file, read as `graphstep open` does. All that the record then gives a server must be sound.
#include <assert.h>

#include "fuzz/fuzz.h"
#include "health/record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  gs_error err;
  gs_health_view rest = {data, size};
  gs_health_chunk chunk;
  if (gs_health_read_header(&rest, &(gs_health_origin){0}, &err) != GS_OK) return 0;
  gs_health *health = gs_health_create();
  while (gs_health_next_chunk(&rest, &chunk, &err) == GS_OK && gs_health_replay(health, chunk, &err) == GS_OK)
    continue;
  gs_health_bytes taken = {0};
  gs_health_take(health, SIZE_MAX, &taken);
  for (rest = (gs_health_view){taken.items, taken.count}; rest.count;) {
    gs_status status = gs_health_next_chunk(&rest, &chunk, &err);
    assert(status == GS_OK);
  }
  gs_vector_free(&taken);
  gs_health_destroy(health);
  return 0;
}
