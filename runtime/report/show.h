// Prints the API's events, for people or as JSON, the same way in every command and every host.
#ifndef GS_REPORT_SHOW_H
#define GS_REPORT_SHOW_H

#include "base/terminal.h"
#include "report/json.h"
#include "tensor/summary_text.h"

typedef struct gs_format {
  bool json;
  bool why;  // a hit is followed by its cause
  bool all;  // nothing is left out of a cause
} gs_format;

void gs_show_hit(gs_format format, const gs_pb_hit *hit);
void gs_show_cause(gs_format format, const gs_pb_cause *cause);
void gs_show_stop(gs_format format, const gs_pb_stop *stop);
void gs_show_stop_heading(const gs_pb_stop *stop);  // for people, without its position
void gs_show_mistake(gs_format format, const gs_pb_mistake *mistake);
void gs_show_unchecked(gs_format format, const gs_pb_unchecked *unchecked);  // it also warns, on stderr
void gs_show_end(gs_format format, const gs_pb_end *end);
void gs_show_coverage(const gs_pb_end *end);  // the last line of that, for people

// The events that those print. The cause must have a path.
json_t *gs_json_hit(const gs_pb_hit *hit);
json_t *gs_json_cause(const gs_pb_cause *cause);

// Each text lasts to the end of the expression.
gs_phrase gs_phrase_number(double number);
gs_phrase gs_phrase_number_beside(double number, double other);  // with enough digits to tell them apart
gs_phrase gs_phrase_type(const char *dtype, const int64_t *dims, size_t rank);  // "float32[2, 3]"
gs_phrase gs_phrase_nonfinite(const gs_pb_summary *summary);   // "2 NaN, 1 +Inf of 64", or ""
gs_phrase gs_phrase_statistics(const gs_pb_summary *summary);  // "min 0  max 1  ..."
gs_phrase gs_phrase_source(const gs_pb_source_line *line);     // "model.py:12"

// These three print whole lines, after `indent`.
void gs_show_summary(const char *indent, const gs_pb_summary *summary);
void gs_show_source(const char *indent, const gs_pb_source_line *line);
void gs_show_position(const char *indent, const char *preposition, const gs_pb_position *position);

#endif
