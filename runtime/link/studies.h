// What a target can answer beyond what its debugger can. They come from a layer that the link cannot see.
#ifndef GS_LINK_STUDIES_H
#define GS_LINK_STUDIES_H

#include "debug/debugger.h"
#include "rpc/messages.h"
#include "rpc/payload.h"

typedef struct gs_studies {
  const char *const *abilities;  // ending with NULL
  // Called with the debugger held, on a thread of the link's.
  gs_status (*answer)(const struct gs_studies *self, gs_debugger *debugger, const gs_pb_query *query,
                      gs_payloads *responses, gs_error *err);
  const void *context;
} gs_studies;

#endif
