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

// Each gives the message inside `room`.
gs_pb_position *gs_position_encode(const gs_position *position, gs_position_message *room);
gs_pb_hit *gs_hit_encode(const gs_hit *hit, gs_hit_message *room);
gs_pb_stop *gs_stop_encode(const gs_stop *stop, gs_stop_message *room);

gs_pb_end gs_end_encode(const gs_end *end);
gs_pb_summary gs_summary_encode(gs_summary summary);
gs_pb_source_line gs_source_line_encode(const gs_source_line *line);

#endif
