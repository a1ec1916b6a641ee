// A watch's condition in a job's terms. The job has fewer conditions, and joins them only with "or", so it
// gets filters, of which at least one passes any tensor that the watch holds of. The watch itself is then
// asked of those few, in the server. Any thread may call these.
#ifndef GS_MINDSPORE_FILTER_H
#define GS_MINDSPORE_FILTER_H

#include "debug/condition.h"
#include "mindspore/wire.h"

// The second is asked only before the very first run, so afterwards it has kernels captured and never hits.
enum { GS_MS_HARDWARE_OVERFLOW = 2, GS_MS_CAPTURE_ONLY = 14, GS_MS_MOST_PARAMETERS = 6 };

typedef struct gs_ms_filter {
  int32_t condition;
  int parameter;  // the one that is enabled, or -1
  double threshold;
  double low, high;  // of a range
} gs_ms_filter;

typedef struct gs_ms_filters {
  gs_ms_filter items[2 * GS_MAX_TESTS];
  size_t count;
} gs_ms_filters;

typedef struct gs_ms_powers {
  bool reports_overflow;  // in hardware, where it may leave no infinity
  bool knows_change;      // it does not once roots take turns
} gs_ms_powers;

// With a NULL condition, a filter that passes everything.
gs_ms_filters gs_ms_filters_for(const gs_condition *condition, gs_ms_powers powers);

// Whether the job asks it only when a run ends.
bool gs_ms_condition_waits(int32_t condition);

typedef struct gs_ms_condition_message {
  gs_ms_pb_condition message;
  gs_ms_pb_condition__parameter parameters[GS_MS_MOST_PARAMETERS], *list[GS_MS_MOST_PARAMETERS];
} gs_ms_condition_message;

// Gives the message inside `room`.
gs_ms_pb_condition *gs_ms_filter_encode(const gs_ms_filter *filter, gs_ms_condition_message *room);

#endif
