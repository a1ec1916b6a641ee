// The debugger's events as messages. Each struct holds a message and the parts that it points to, and
// borrows strings from the event, so nothing is allocated, and it must not be copied once filled.
#ifndef GS_RPC_EVENT_MESSAGE_H
#define GS_RPC_EVENT_MESSAGE_H

#include "debug/event.h"
#include "rpc/messages.h"

enum { GS_MAX_SOURCE_LINES = 16 };  // the innermost ones are kept

typedef struct gs_position_message {
  gs_pb_position message;
  gs_pb_frame frames[GS_MAX_NESTING], *frame_list[GS_MAX_NESTING];
  gs_pb_source_line lines[GS_MAX_SOURCE_LINES], *line_list[GS_MAX_SOURCE_LINES];
} gs_position_message;

typedef struct gs_hit_message {
  gs_pb_hit message;
  gs_position_message position;
  gs_pb_summary summary;
  gs_pb_reading readings[GS_MAX_TESTS], *reading_list[GS_MAX_TESTS];
} gs_hit_message;

typedef struct gs_stop_message {
  gs_pb_stop message;
  gs_position_message position;
} gs_stop_message;

typedef struct gs_mistake_message {
  gs_pb_mistake message;
  gs_position_message position;
} gs_mistake_message;

typedef struct gs_unchecked_message {
  gs_pb_unchecked message;
  gs_position_message position;
} gs_unchecked_message;

typedef struct gs_end_message {
  gs_pb_end message;
  gs_pb_coverage coverage;
} gs_end_message;

// Each gives the message inside `room`. A hit's cause is left to rpc/cause_message.h.
gs_pb_position *gs_position_encode(const gs_position *position, gs_position_message *room);
gs_pb_hit *gs_hit_encode(const gs_hit *hit, gs_hit_message *room);
gs_pb_stop *gs_stop_encode(const gs_stop *stop, gs_stop_message *room);
gs_pb_mistake *gs_mistake_encode(const gs_mistake *mistake, gs_mistake_message *room);
gs_pb_unchecked *gs_unchecked_encode(const gs_unchecked *unchecked, gs_unchecked_message *room);
gs_pb_end *gs_end_encode(const gs_end *end, gs_end_message *room);

// For lists of positions. The result lies in the arena, and is NULL if that fails.
gs_pb_position *gs_position_copy(const gs_position *position, size_t most_lines, gs_arena *arena);

gs_pb_summary gs_summary_encode(gs_summary summary);
gs_summary gs_summary_decode(const gs_pb_summary *message);
gs_pb_source_line gs_source_line_encode(const gs_source_line *line);

// NULL is the present.
gs_status gs_moment_decode(const gs_pb_moment *message, gs_moment *out_moment, gs_error *err);

// `trip` is as gs_position_trip gives.
void gs_info_set_trip(gs_pb_tensor_info *info, int64_t trip);

// Takes the steps after `step` out of the span. False if none is left.
bool gs_span_cut(gs_pb_run_span *span, int64_t step);

static inline bool gs_has_rank(const gs_pb_position *position) { return position->member_case != 0; }

#endif
