// Prints what the debugger reports, for people or as JSON, the same way in every command.
#ifndef GS_CMD_REPORT_H
#define GS_CMD_REPORT_H

#include "cmd/command.h"
#include "cmd/json.h"
#include "cmd/terminal.h"

void gs_report_hit(const gs_invocation *call, const gs_pb_hit *hit);
void gs_report_stop(const gs_invocation *call, const gs_pb_stop *stop);
void gs_report_end(const gs_invocation *call, const gs_pb_end *end);
json_t *gs_json_target(const gs_pb_target *target);

// Its stop or its end, with the hits that caused it, or else that it is running. Fails if it is lost.
gs_status gs_report_outcome(const gs_invocation *call, const gs_pb_outcome *outcome, gs_error *err);

const char *gs_state_name(const gs_pb_target *target);

// Each text lasts to the end of the expression.
typedef struct gs_phrase {
  char text[512];
} gs_phrase;
gs_phrase gs_phrase_number(double number);
gs_phrase gs_phrase_type(const char *dtype, const int64_t *dims, size_t rank);  // "float32[2, 3]"
gs_phrase gs_phrase_nonfinite(const gs_pb_summary *summary);   // "2 NaN, 1 +Inf of 64", or ""
gs_phrase gs_phrase_statistics(const gs_pb_summary *summary);  // "min 0  max 1  ..."
gs_phrase gs_phrase_source(const gs_pb_source_line *line);     // "model.py:12"

// These three print whole lines, after `indent`.
void gs_show_summary(const char *indent, const gs_pb_summary *summary);
void gs_show_source(const char *indent, const gs_pb_source_line *line);
void gs_show_position(const char *indent, const char *preposition, const gs_pb_position *position);

#endif
