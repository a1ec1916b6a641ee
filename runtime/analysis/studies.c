#include "analysis/studies.h"

#include "analysis/extract.h"
#include "analysis/precision.h"
#include "link/inquiry.h"
#include "rpc/event_message.h"

static gs_status respond(gs_payloads *responses, const void *message, const gs_arena *arena, gs_error *err) {
  return !arena->failed && gs_payloads_add(responses, message) ? GS_OK : gs_out_of_memory(err);
}

static gs_pb_unchecked **encode_unchecked(const gs_unchecked_list *list, gs_arena *arena) {
  gs_pb_unchecked **out = gs_message_list(GS_PB_TYPE(unchecked), list->count, arena);
  for (size_t i = 0; out && i < list->count; i++) {
    const gs_unchecked *each = &list->items[i];
    *out[i] = GS_PB(unchecked, .what = (char *)each->what, .reason = (char *)each->reason,
                    .position = each->position.root ? gs_position_copy(&each->position, 0, arena) : NULL);
  }
  return out;
}

static gs_pb_root_precision encode_root_precision(const gs_root_precision *root, gs_arena *arena) {
  gs_pb_root_precision out =
      GS_PB(root_precision, .root = (char *)root->root->name, .error = root->error,
            .error_with_kept = root->error_with_kept, .runs = root->runs, .worst_step = root->worst_step,
            .nodes = gs_message_list(GS_PB_TYPE(headroom), root->nodes.count, arena),
            .constants = gs_message_list(GS_PB_TYPE(lost_constant), root->constants.count, arena));
  if (arena->failed) return out;
  GS_EACH (node, root->nodes)
    *out.nodes[out.n_nodes++] = GS_PB(headroom, .position = gs_position_copy(&node->position, 1, arena),
                                      .absmax = node->absmax, .headroom = node->headroom, .kept = node->kept);
  GS_EACH (lost, root->constants)
    *out.constants[out.n_constants++] =
        GS_PB(lost_constant, .tensor = (char *)lost->value->name, .count = lost->count,
              .overflowing = lost->overflowing, .vanishing = lost->vanishing, .example = lost->example);
  return out;
}

static gs_status study_precision(gs_debugger *debugger, const gs_pb_precision_request *request,
                                 gs_payloads *responses, gs_error *err) {
  gs_precision_options options = {gs_dtype_from_name(request->dtype), request->clamps, request->tolerance};
  if (!gs_dtype_in(options.dtype, GS_HALVES))
    return gs_fail(err, GS_INVALID_ARGUMENT, "the type is float16 or bfloat16, not '%s'", request->dtype);
  if (!(options.tolerance >= 0)) return gs_fail(err, GS_INVALID_ARGUMENT, "the tolerance must be above 0");
  gs_precision report = {0};
  gs_status status = gs_precision_study(debugger, &options, &report, err);
  if (status == GS_OK) {
    gs_pb_precision_report out =
        GS_PB(precision_report, .dtype = request->dtype, .tolerance = report.options.tolerance,
              .n_unchecked = report.unchecked.count,
              .unchecked = encode_unchecked(&report.unchecked, &report.arena),
              .roots = gs_message_list(GS_PB_TYPE(root_precision), report.roots.count, &report.arena));
    for (; out.roots && out.n_roots < report.roots.count; out.n_roots++)
      *out.roots[out.n_roots] = encode_root_precision(&report.roots.items[out.n_roots], &report.arena);
    status = respond(responses, &out, &report.arena, err);
  }
  gs_precision_free(&report);
  return status;
}

static gs_pb_divergence encode_divergence(const gs_divergence *d, gs_arena *arena) {
  return GS_PB(divergence, .position = gs_position_copy(&d->position, GS_MAX_SOURCE_LINES, arena),
               .kind = (char *)gs_divergence_kind_names[d->kind], .tensor = (char *)d->tensor,
               .other_node = (char *)d->other_node, .other_op = (char *)d->other_op,
               .other_tensor = (char *)d->other_tensor, .local_error = d->local_error,
               .total_error = d->total_error, .tolerance = d->tolerance, .reason = (char *)d->reason,
               .n_region = d->region.count, .region = (char **)d->region.items,
               .n_other_region = d->other_region.count, .other_region = (char **)d->other_region.items,
               .weight = (char *)d->weight, .other_weight = (char *)d->other_weight,
               .n_element = d->element.rank, .element = (int64_t *)d->element.dims, .value = d->value,
               .other_value = d->other_value, .axis = d->axis, .channel = d->channel,
               .output = (char *)d->output, .amplifier = (char *)d->amplifier);
}

static gs_pb_diff_coverage encode_coverage(const gs_diff_coverage *c) {
  return GS_PB(diff_coverage, .root = (char *)c->root->name, .other_root = (char *)c->other_root,
               .runs = c->runs, .nodes = c->nodes, .paired_by_name = c->paired_by_name,
               .paired_by_structure = c->paired_by_structure, .paired_by_value = c->paired_by_value,
               .in_regions = c->in_regions, .weights = c->weights, .paired_weights = c->paired_weights,
               .output_error = c->output_error, .outputs = c->outputs,
               .compared_outputs = c->compared_outputs);
}

static gs_status respond_with_diff(gs_diff *report, gs_payloads *responses, gs_error *err) {
  gs_arena *arena = &report->arena;
  gs_pb_diff_report out = GS_PB(
      diff_report, .divergences = gs_message_list(GS_PB_TYPE(divergence), report->divergences.count, arena),
      .roots = gs_message_list(GS_PB_TYPE(diff_coverage), report->roots.count, arena),
      .n_unchecked = report->unchecked.count, .unchecked = encode_unchecked(&report->unchecked, arena));
  if (!out.divergences || !out.roots) return gs_out_of_memory(err);
  GS_EACH (found, report->divergences)
    *out.divergences[out.n_divergences++] = encode_divergence(found, arena);
  GS_EACH (root, report->roots) *out.roots[out.n_roots++] = encode_coverage(root);
  return respond(responses, &out, arena, err);
}

static gs_status compare(gs_debugger *debugger, const gs_reference *reference,
                         const gs_pb_diff_request *request, gs_payloads *responses, gs_error *err) {
  if (!reference)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "there is nothing to compare with; start the target with --reference OTHER");
  gs_diff_options options = {.all = request->all};
  for (size_t i = 0; i < request->n_tolerances; i++)
    GS_TRY(gs_diff_set_tolerance(&options, request->tolerances[i], err));
  gs_diff report = {0};
  gs_status status = gs_diff_run(debugger, reference, &options, &report, err);
  if (status == GS_OK) status = respond_with_diff(&report, responses, err);
  gs_diff_free(&report);
  return status;
}

static gs_status add_file(gs_pb_test_case_part part, const gs_bytes *bytes, gs_payloads *responses,
                          gs_error *err) {
  for (size_t at = 0; at < bytes->count; at += GS_CHUNK_BYTES) {
    part.data = (ProtobufCBinaryData){GS_MIN(bytes->count - at, GS_CHUNK_BYTES), bytes->items + at};
    if (!gs_payloads_add(responses, &part)) return gs_out_of_memory(err);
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
