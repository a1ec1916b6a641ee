// Answers the queries that need the debugger from start to finish. The caller holds it.
#ifndef GS_LINK_INQUIRY_H
#define GS_LINK_INQUIRY_H

#include "link/studies.h"

// `studies` may be NULL.
gs_status gs_inquire(gs_debugger *debugger, const gs_studies *studies, const gs_pb_query *query,
                     gs_payloads *responses, gs_error *err);

// The caller destroys the cause.
gs_status gs_inquire_why(gs_debugger *debugger, const gs_pb_why_request *request, struct gs_cause **out_cause,
                         gs_error *err);

#endif
