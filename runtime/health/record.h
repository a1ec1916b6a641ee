// A target's health record: named series of numbers, each with at most one value a step. It packs them, keeps
// coarser levels beside them, and holds the chunks until a link takes them.
//
// Any thread may call these, whether or not it holds the debugger. Recording never fails the job: what goes
// wrong is a warning, or shows in `has_lost`.
#ifndef GS_HEALTH_RECORD_H
#define GS_HEALTH_RECORD_H

#include "health/file.h"
#include "health/trail.h"

typedef struct gs_health gs_health;
typedef uint32_t gs_series;
#define GS_NO_SERIES UINT32_MAX  // its values are ignored

gs_health *gs_health_create(void);  // NULL when memory runs out
void gs_health_destroy(gs_health *health);

// ---- For whoever measures

// Finds the series of that kind and name, or adds it, at any time. They are shown in the order of their
// adding.
gs_series gs_health_series(gs_health *health, gs_health_kind kind, const char *name);

// It may be called several times for a step, with series of any kinds. Values are kept as float32.
void gs_health_record(gs_health *health, int64_t step, const gs_series *series, const double *values,
                      size_t count);

// What has been recorded of this step and later ones is void.
void gs_health_cut(gs_health *health, int64_t step);

// From now on each call also writes to that file, at once. What is waiting to be taken goes there first.
gs_status gs_health_save_to(gs_health *health, const char *path, gs_health_origin origin, gs_error *err);
void gs_health_close_file(gs_health *health);

// Records a chunk of a record file again. The series that it names must be this record's only ones.
gs_status gs_health_replay(gs_health *health, gs_health_chunk chunk, gs_error *err);

// ---- For causes

typedef struct gs_climb_query {
  gs_health_kind kind;
  const char *name;  // NULL for any
  unsigned level;    // as in gs_long_trail_climb
  int64_t last_step;
  double least_factor;
} gs_climb_query;

typedef struct gs_climbers {
  size_t count, total;  // of the series that climb, and of those that were asked
  const char *name;  // of the one that began first, or rose most among such; it lasts as long as the record
  gs_climb climb;
} gs_climbers;

gs_climbers gs_health_climbers(gs_health *health, gs_climb_query query);

// ---- For the link

// Past this, the finest chunks make way.
enum { GS_HEALTH_MAX_WAITING = 8 << 20 };

size_t gs_health_waiting(gs_health *health);  // in bytes
bool gs_health_has_lost(gs_health *health);

// Moves the oldest chunks to `out`, until that has `enough` bytes. False if there were none.
bool gs_health_take(gs_health *health, size_t enough, gs_health_bytes *out);

// All names are to be taken again, as the server may be a new one.
void gs_health_repeat_names(gs_health *health);

#endif
