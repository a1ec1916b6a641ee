// gRPC's standard services. Private to server/grpc.
#ifndef GS_GRPC_STANDARD_H
#define GS_GRPC_STANDARD_H

#include "rpc/call.h"

extern const gs_rpc_call_handler gs_reflection, gs_health_check, gs_health_watch;

enum { GS_SERVICE_COUNT = 4 };
extern const char *const gs_service_names[GS_SERVICE_COUNT];

#endif
