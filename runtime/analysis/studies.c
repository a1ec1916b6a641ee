#include "analysis/studies.h"

#include "analysis/extract.h"
#include "analysis/precision/precision.h"
#include "link/inquiry.h"
#include "rpc/event_message.h"

static gs_status respond(gs_payloads *responses, const void *message, gs_error *err) {
  return gs_payloads_add(responses, message) ? GS_OK : gs_out_of_memory(err);
}

// There is a position for every node, so each travels with only its innermost source line.
static void trim_sources(gs_pb_precision_report *report) {
  for (size_t i = 0; i < report->n_roots; i++)
    for (size_t j = 0; j < report->roots[i]->n_nodes; j++) {
      gs_pb_position *position = report->roots[i]->nodes[j]->position;
      position->n_source = GS_MIN(position->n_source, 1);
    }
}

static gs_status study_precision(gs_debugger *debugger, const gs_pb_precision_request *request,
                                 gs_payloads *responses, gs_error *err) {
  gs_precision_options options = {gs_dtype_from_name(request->dtype), request->clamps,
                                  .tolerance = request->tolerance};
  gs_arena arena = {0};
  gs_pb_precision_report *report;
  gs_status status = gs_precision_study(debugger, &options, &arena, &report, err);
  if (status == GS_OK) trim_sources(report);
  if (status == GS_OK) status = respond(responses, report, err);
  gs_arena_free(&arena);
  return status;
}

static gs_status compare(gs_debugger *debugger, const gs_reference *reference,
                         const gs_pb_diff_request *request, gs_payloads *responses, gs_error *err) {
  if (!reference)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "there is nothing to compare with; start the target with --reference OTHER");
  gs_diff_options options = {.all = request->all};
  for (size_t i = 0; i < request->n_tolerances; i++)
    GS_TRY(gs_diff_set_tolerance(&options, request->tolerances[i], err));
  gs_arena arena = {0};
  gs_pb_diff_report *report;
  gs_status status = gs_diff_run(debugger, reference, &options, &arena, &report, err);
  if (status == GS_OK) status = respond(responses, report, err);
  gs_arena_free(&arena);
  return status;
}

static gs_status add_file(gs_pb_test_case_part part, const gs_bytes *bytes, gs_payloads *responses,
                          gs_error *err) {
  for (size_t at = 0; at < bytes->count; at += GS_CHUNK_BYTES) {
    part.data = (ProtobufCBinaryData){GS_MIN(bytes->count - at, GS_CHUNK_BYTES), bytes->items + at};
    GS_TRY(respond(responses, &part, err));
  }
  return GS_OK;
}

static gs_status add_values(gs_pb_test_case_part part, const gs_named_tensors *values, gs_payloads *responses,
                            gs_error *err) {
  GS_EACH (value, *values) {
    gs_bytes bytes = {0};
    part.name = value->name;
    gs_status status = gs_onnx_write_value(value->name, value->tensor, &bytes, err);
    if (status == GS_OK) status = add_file(part, &bytes, responses, err);
    gs_vector_free(&bytes);
    GS_TRY(status);
    part.number++;
  }
  return GS_OK;
}

static gs_status make_case(gs_debugger *debugger, const gs_pb_extract_request *request,
                           gs_test_case *out_case, gs_error *err) {
  gs_moment at;
  GS_TRY(gs_moment_decode(request->at, &at, err));
  if (*request->node || !request->cause)
    return gs_extract_node(debugger, request->root, request->node, at, out_case, err);
  gs_cause *cause;
  GS_TRY(gs_inquire_why(debugger, request->cause, &cause, err));
  gs_status status = cause->path.count ? gs_extract_cause(debugger, cause, out_case, err)
                                       : gs_fail(err, GS_FAILED_PRECONDITION, "%s", cause->reason);
  gs_cause_destroy(cause);
  return status;
}

static gs_status extract(gs_debugger *debugger, const gs_pb_extract_request *request, gs_payloads *responses,
                         gs_error *err) {
  gs_test_case made = {0};
  gs_status status = make_case(debugger, request, &made, err);
  if (status == GS_OK)
    status = add_file(GS_PB(test_case_part, .file = GS_TEST_FILE(MODEL)), &made.model, responses, err);
  if (status == GS_OK)
    status = add_values(GS_PB(test_case_part, .file = GS_TEST_FILE(INPUT)), &made.inputs, responses, err);
  if (status == GS_OK)
    status = add_values(GS_PB(test_case_part, .file = GS_TEST_FILE(OUTPUT)), &made.outputs, responses, err);
  gs_test_case_free(&made);
  return status;
}

static gs_status answer(const gs_studies *self, gs_debugger *debugger, const gs_pb_query *query,
                        gs_payloads *responses, gs_error *err) {
  switch (query->request_case) {
  case GS_QUERY(PRECISION): return study_precision(debugger, query->precision, responses, err);
  case GS_QUERY(EXTRACT): return extract(debugger, query->extract, responses, err);
  case GS_QUERY(DIFF): return compare(debugger, self->context, query->diff, responses, err);
  default: return gs_fail(err, GS_UNIMPLEMENTED, "the target cannot answer that");
  }
}

gs_studies gs_runtime_studies(const gs_reference *reference) {
  static const char *const abilities[] = {"diff", "precision", "extract", NULL};
  return (gs_studies){.abilities = abilities + !reference, .answer = answer, .context = reference};
}
