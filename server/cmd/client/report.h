// Prints targets and outcomes, and the events of report/show.h as an invocation's flags ask.
#ifndef GS_CMD_CLIENT_REPORT_H
#define GS_CMD_CLIENT_REPORT_H

#include "cmd/command.h"
#include "report/show.h"

gs_format gs_format_of(const gs_invocation *call);

#define gs_report_hit(call, hit) gs_show_hit(gs_format_of(call), (hit))
#define gs_report_cause(call, cause) gs_show_cause(gs_format_of(call), (cause))
#define gs_report_stop(call, stop) gs_show_stop(gs_format_of(call), (stop))
#define gs_report_end(call, end) gs_show_end(gs_format_of(call), (end))

gs_phrase gs_phrase_time(double unix_time_s);  // local, to the minute; "" for 0

json_t *gs_json_target(const gs_pb_target *target);

void gs_report_unchecked(const gs_invocation *call, gs_pb_unchecked *const *list, size_t count);

// What went unchecked, and then its stop or its end, with the hits that caused it, or else that it is
// running. Fails if it is lost.
gs_status gs_report_outcome(const gs_invocation *call, const gs_pb_outcome *outcome, gs_error *err);

const char *gs_state_name(const gs_pb_target *target);
bool gs_has_ability(const gs_pb_target *target, const char *ability);
bool gs_is_archive(const gs_pb_target *target);

#endif
