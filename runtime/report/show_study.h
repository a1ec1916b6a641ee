// Prints the reports of `diff` and `precision`, for people or as JSON, with what they left unchecked. The
// format's `all` says that nothing was, or is to be, left out.
#ifndef GS_REPORT_SHOW_STUDY_H
#define GS_REPORT_SHOW_STUDY_H

#include "report/show.h"

void gs_show_diff(gs_format format, const gs_pb_diff_report *report);
void gs_show_precision(gs_format format, const gs_pb_precision_report *report);

// False if some root's error is above the tolerance even with its nodes kept.
bool gs_precision_is_met(const gs_pb_precision_report *report);

#endif
