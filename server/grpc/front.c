#include "grpc/front.h"

#include <string.h>

#include "grpc/standard.h"

const char *const gs_service_names[] = {"graphstep.v1.Debugger", "grpc.health.v1.Health",
                                        "grpc.reflection.v1.ServerReflection",
                                        "grpc.reflection.v1alpha.ServerReflection"};

static const struct {
  const char *method;
  const gs_rpc_call_handler *handler;
} standard_methods[] = {
    {"/grpc.health.v1.Health/Check", &gs_health_check},
    {"/grpc.health.v1.Health/Watch", &gs_health_watch},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", &gs_reflection},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
     &gs_reflection},  // the same on the wire
};

void gs_grpc_accept(void *hub, gs_rpc_call *call, const char *method, const char *bearer) {
  gs_error err;
  if (gs_hub_identify(hub, bearer, &call->caller, &err) != GS_OK) {
    gs_rpc_call_finish(call, GS_UNAUTHENTICATED,
                       *bearer ? err.message : "every call needs the metadata 'authorization: Bearer TOKEN'");
    return;
  }
  for (size_t i = 0; i < GS_COUNT(standard_methods) && call->caller.role != GS_ROLE_TARGET; i++)
    if (!strcmp(method, standard_methods[i].method)) call->handler = standard_methods[i].handler;
  if (call->handler)
    gs_rpc_call_read(call);
  else
    gs_hub_accept(hub, call, method);
}
