// A server that answers at all is healthy.
#include <string.h>

#include "grpc/health/v1/health.pb-c.h"
#include "grpc/standard.h"

#define SERVING_STATUS(NAME) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##NAME

static Grpc__Health__V1__HealthCheckResponse check(gs_payload *payload) {
  Grpc__Health__V1__HealthCheckRequest *request =
      payload ? gs_payload_unpack(payload, &grpc__health__v1__health_check_request__descriptor, NULL) : NULL;
  bool known = request && !*request->service;
  for (size_t i = 0; request && i < GS_SERVICE_COUNT; i++)
    known |= !strcmp(request->service, gs_service_names[i]);
  gs_message_free(request);
  Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
  response.status = known ? SERVING_STATUS(SERVING) : SERVING_STATUS(SERVICE_UNKNOWN);
  return response;
}

static void on_check(gs_rpc_call *call, gs_payload *payload) {
  Grpc__Health__V1__HealthCheckResponse response = check(payload);
  if (response.status == SERVING_STATUS(SERVING))
    gs_rpc_call_reply(call, &response);
  else
    gs_rpc_call_finish(call, GS_NOT_FOUND, "unknown service");
}

static void on_watch(gs_rpc_call *call, gs_payload *payload) {
  Grpc__Health__V1__HealthCheckResponse response = check(payload);
  gs_rpc_call_send(call, &response);
}

const gs_rpc_call_handler gs_health_check = {.received = on_check}, gs_health_watch = {.received = on_watch};
