// Works out a debugger's responses to a client's query. It is held at first, and let go once a tensor has
// been got at: slicing and reducing that come after.
#ifndef GS_LINK_QUERY_H
#define GS_LINK_QUERY_H

#include "link/studies.h"
#include "link/target.h"

// `studies` may be NULL. The caller frees the responses, even after a failure.
gs_status gs_query_run(gs_debugger *debugger, const gs_studies *studies, const gs_pb_query *query,
                       gs_access *access, gs_responses *responses, gs_error *err);

#endif
