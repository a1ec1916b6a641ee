#include "cmd/client/remote.h"

#include <inttypes.h>
#include <string.h>

#include "cmd/client/progress.h"
#include "cmd/client/report.h"
#include "rpc/address.h"

#define SERVER_FLAG \
  { "server", "HOST:PORT", "the server (default: $GRAPHSTEP_SERVER, then " GS_DEFAULT_SERVER ")" }

const gs_flag gs_server_flags[] = {
    SERVER_FLAG, {"target", "NAME", "ignored: this is not about one target"}, {0}};
const gs_flag gs_target_flags[] = {
    SERVER_FLAG,
    {"target", "NAME", "the target, NAME/RANK or USER:NAME (default: your only live one, else your last)"},
    {0}};
const gs_flag gs_scope_flags[] = {
    SERVER_FLAG,
    {"target", "NAME", "only this target or job (default: all of yours, present or to come)"},
    {0}};

char *gs_target_flag(const gs_invocation *call) {
  const char *usual = getenv(GS_TARGET_VARIABLE);
  return gs_flag_text(call, "target", usual ? usual : "");
}

const char *gs_server_flag(const gs_invocation *call) {
  const char *usual = getenv("GRAPHSTEP_SERVER");
  return gs_flag_text(call, "server", usual && *usual ? usual : GS_DEFAULT_SERVER);
}

gs_status gs_connect(gs_invocation *call, gs_error *err) {
  return call->channel ? GS_OK : gs_channel_create(gs_server_flag(call), NULL, &call->channel, err);
}

gs_status gs_reader_open(gs_invocation *call, const char *method, const void *request, gs_reader *reader,
                         gs_error *err) {
  GS_TRY(gs_connect(call, err));
  char path[128];
  snprintf(path, sizeof path, GS_DEBUGGER_SERVICE "%s", method);
  *reader = (gs_reader){
      .call = call,
      .type = protobuf_c_service_descriptor_get_method_by_name(&graphstep__v1__debugger__descriptor, method)
                  ->output};
  GS_TRY(gs_stream_open(call->channel, path, &reader->stream, err));
  gs_stream_send(reader->stream, gs_payload_pack(request), true);
  return GS_OK;
}

// Each JSON event has the name. For people, main.c prints it once the command has succeeded.
static void note_target(const gs_reader *reader) {
  gs_invocation *call = reader->call;
  gs_error subject;
  gs_stream_subject(reader->stream, subject.message, sizeof subject.message);
  if (*subject.message) call->target_name = gs_arena_string(&call->arena, subject.message);
  if (call->json && !call->is_quiet) gs_json_name_target(call->target_name);
}

gs_payload *gs_reader_next_packed(gs_reader *reader) {
  gs_payload *payload = reader->at_end ? NULL : gs_stream_receive(reader->stream);
  reader->at_end = !payload;
  if (payload && !reader->call->target_name) note_target(reader);
  return payload;
}

static void *receive(gs_reader *reader, gs_arena *arena) {
  gs_payload *payload = gs_reader_next_packed(reader);
  void *response = payload ? gs_payload_unpack(payload, reader->type, arena) : NULL;
  reader->unreadable |= payload && !response;
  gs_payload_free(payload);
  return response;
}

const void *gs_reader_next(gs_reader *reader) {
  gs_arena_free(&reader->arena);
  return receive(reader, &reader->arena);
}

gs_status gs_reader_close(gs_reader *reader, gs_status status, gs_error *err) {
  while (status == GS_OK && !reader->unreadable && gs_reader_next(reader)) continue;
  if (status == GS_OK && reader->unreadable)
    status = gs_fail(err, GS_INTERNAL, "cannot read the server's %s", reader->type->name);
  gs_arena_free(&reader->arena);
  if (status == GS_OK) return gs_stream_close(reader->stream, err);
  gs_stream_cancel(reader->stream);
  gs_stream_close(reader->stream, &(gs_error){0});
  return status;
}

gs_status gs_ask(gs_invocation *call, const char *method, const void *request, void *out_response,
                 gs_error *err) {
  gs_reader reader;
  GS_TRY(gs_reader_open(call, method, request, &reader, err));
  void *response = receive(&reader, &call->arena);
  GS_TRY(gs_reader_close(&reader, GS_OK, err));
  if (out_response) memcpy(out_response, &response, sizeof response);
  return response ? GS_OK : gs_fail(err, GS_INTERNAL, "the server did not answer %s", method);
}

gs_status gs_ask_for_rules(gs_invocation *call, gs_pb_rule_list **out_list, gs_error *err) {
  return gs_ask(call, "ListRules", &GS_PB(target_request, .target = gs_scope_flag(call)), out_list, err);
}

gs_status gs_ask_to_remove(gs_invocation *call, const char *method, const char *noun, gs_error *err) {
  for (size_t i = 0; i < call->operands.count; i++) {
    gs_pb_id_request request = GS_PB(id_request, );
    GS_TRY(gs_operand_id(call, i, &request.id, err));
    GS_TRY(gs_ask(call, method, &request, NULL, err));
    if (call->json)
      gs_emit("removed", "s:I", noun, GS_JSON_INT(request.id));
    else
      gs_line(GS_PLAIN, "Removed %s %" PRIu64, noun, request.id);
  }
  return GS_OK;
}

gs_status gs_ask_for_outcome(gs_invocation *call, const char *method, gs_error *err) {
  gs_pb_outcome *outcome;
  GS_TRY(gs_ask(call, method, &GS_PB(target_request, .target = gs_target_flag(call)), &outcome, err));
  return gs_report_outcome(call, outcome, err);
}

gs_status gs_ask_to_move(gs_invocation *call, const char *method, const void *request, gs_error *err) {
  gs_pb_outcome *outcome;
  GS_TRY(gs_ask_patiently(call, method, request, &outcome, err));
  return gs_report_outcome(call, outcome, err);
}

gs_status gs_ask_to_travel(gs_invocation *call, gs_pb_travel_request request, gs_error *err) {
  request.target = gs_target_flag(call);
  if (request.mode == GS_TRAVEL_MODE(STEP)) request.attach_timeout_s = GS_ATTACH_TIMEOUT_S;
  return gs_ask_to_move(call, "Travel", &request, err);
}

gs_status gs_flag_moment(gs_invocation *call, gs_pb_moment **out_moment, gs_error *err) {
  if (!gs_flag_given(call, "step")) return GS_OK;
  *out_moment = gs_arena_copy(&call->arena, &GS_PB(moment, ), 1, sizeof **out_moment);
  return *out_moment ? gs_flag_integer(call, "step", 0, INT64_MAX, &(*out_moment)->step, err)
                     : gs_out_of_memory(err);
}

gs_status gs_ask_to_resume(gs_invocation *call, gs_pb_resume_request request, gs_error *err) {
  request.target = gs_target_flag(call);
  request.no_wait = gs_flag_given(call, "no-wait");
  request.attach_timeout_s = GS_ATTACH_TIMEOUT_S;
  return gs_ask_to_move(call, "Resume", &request, err);
}
