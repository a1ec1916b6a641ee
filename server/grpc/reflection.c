// Serves the API's schema, so that a client such as grpcurl needs no copy of it.
#include <string.h>

#include "google/protobuf/descriptor.pb-c.h"
#include "grpc/reflection/v1/reflection.pb-c.h"
#include "grpc/standard.h"
#include "hub/embed.h"

typedef Google__Protobuf__FileDescriptorSet schema;
typedef Google__Protobuf__FileDescriptorProto schema_file;
typedef Grpc__Reflection__V1__ServerReflectionRequest request;
typedef Grpc__Reflection__V1__ServerReflectionResponse response;
#define ASKS(NAME) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##NAME
#define GIVES(NAME) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##NAME

GS_EMBED(gs_schema, GS_SCHEMA_PATH);

// What follows "NAME." or "NAME" in a dotted symbol, or NULL if it starts otherwise.
static const char *inside(const char *symbol, const char *name) {
  size_t length = strlen(name);
  if (strncmp(symbol, name, length) != 0) return NULL;
  return symbol[length] == '.' ? symbol + length + 1 : symbol[length] ? NULL : "";
}

static bool defines(const schema_file *file, const char *symbol) {
  if (!(symbol = inside(symbol, file->package))) return false;
  bool found = false;
  for (size_t i = 0; i < file->n_message_type; i++) found |= !!inside(symbol, file->message_type[i]->name);
  for (size_t i = 0; i < file->n_enum_type; i++) found |= !!inside(symbol, file->enum_type[i]->name);
  for (size_t i = 0; i < file->n_service; i++) found |= !!inside(symbol, file->service[i]->name);
  return found;
}

static bool is_wanted(const schema_file *file, const request *asked) {
  if (asked->message_request_case == ASKS(FILE_BY_FILENAME))
    return !strcmp(file->name, asked->file_by_filename);
  return asked->message_request_case == ASKS(FILE_CONTAINING_SYMBOL) &&
         defines(file, asked->file_containing_symbol);
}

static bool imports(const schema_file *file, const schema_file *other) {
  for (size_t i = 0; i < file->n_dependency; i++)
    if (!strcmp(file->dependency[i], other->name)) return true;
  return false;
}

// The file that is wanted, and then all that it imports. protoc lists a file after its imports.
static Grpc__Reflection__V1__FileDescriptorResponse find_files(const request *asked, gs_arena *arena) {
  Grpc__Reflection__V1__FileDescriptorResponse found = GRPC__REFLECTION__V1__FILE_DESCRIPTOR_RESPONSE__INIT;
  const schema *all = gs_message_unpack(gs_schema, (size_t)(gs_schema_end - gs_schema),
                                        &google__protobuf__file_descriptor_set__descriptor, arena);
  size_t total = all ? all->n_file : 0, count = 0;
  const schema_file **chosen = GS_ARENA_NEW(arena, const schema_file *, total);
  found.file_descriptor_proto = GS_ARENA_NEW(arena, ProtobufCBinaryData, total);
  for (size_t i = total; i-- && !arena->failed;) {
    const schema_file *file = all->file[i];
    bool needed = !count && is_wanted(file, asked);
    for (size_t k = 0; k < count; k++) needed |= imports(chosen[k], file);
    uint8_t *bytes =
        needed ? gs_arena_alloc(arena, protobuf_c_message_get_packed_size(&file->base), 1) : NULL;
    if (!bytes) continue;
    found.file_descriptor_proto[count] =
        (ProtobufCBinaryData){protobuf_c_message_pack(&file->base, bytes), bytes};
    chosen[count++] = file;
  }
  found.n_file_descriptor_proto = count;
  return found;
}

static void answer(gs_rpc_call *call, request *asked, gs_arena *arena) {
  response reply = GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__INIT;
  Grpc__Reflection__V1__ListServiceResponse services = GRPC__REFLECTION__V1__LIST_SERVICE_RESPONSE__INIT;
  Grpc__Reflection__V1__ErrorResponse error = GRPC__REFLECTION__V1__ERROR_RESPONSE__INIT;
  Grpc__Reflection__V1__FileDescriptorResponse files = find_files(asked, arena);
  reply.valid_host = asked->host;
  reply.original_request = asked;
  if (asked->message_request_case == ASKS(LIST_SERVICES)) {
    services.service =
        gs_message_list(&grpc__reflection__v1__service_response__descriptor, GS_SERVICE_COUNT, arena);
    for (size_t i = 0; services.service && i < GS_SERVICE_COUNT; i++)
      services.service[services.n_service++]->name = (char *)gs_service_names[i];
    reply.message_response_case = GIVES(LIST_SERVICES_RESPONSE);
    reply.list_services_response = &services;
  } else if (files.n_file_descriptor_proto) {
    reply.message_response_case = GIVES(FILE_DESCRIPTOR_RESPONSE);
    reply.file_descriptor_response = &files;
  } else {
    error.error_code = GS_NOT_FOUND;
    error.error_message = "the schema has no such file, symbol or extension";
    reply.message_response_case = GIVES(ERROR_RESPONSE);
    reply.error_response = &error;
  }
  gs_rpc_call_send(call, &reply);
}

static void on_request(gs_rpc_call *call, gs_payload *payload) {
  gs_arena arena = {0};
  request *asked =
      payload
          ? gs_payload_unpack(payload, &grpc__reflection__v1__server_reflection_request__descriptor, &arena)
          : NULL;
  if (asked)
    answer(call, asked, &arena);
  else
    gs_rpc_call_finish(call, payload ? GS_INVALID_ARGUMENT : GS_OK, "expected a ServerReflectionRequest");
  gs_arena_free(&arena);
}

// The next request is read when the last answer has gone.
const gs_rpc_call_handler gs_reflection = {.received = on_request, .drained = gs_rpc_call_read};
