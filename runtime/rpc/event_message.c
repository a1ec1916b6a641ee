#include "rpc/event_message.h"

#include "debug/debugger.h"
#include "rpc/payload.h"

gs_pb_summary gs_summary_encode(gs_summary s) {
  return GS_PB(summary, .count = s.count, .nan = s.nan, .posinf = s.posinf, .neginf = s.neginf,
               .zeros = s.zeros, .min = s.min, .max = s.max, .mean = s.mean, .std = s.std);
}

gs_summary gs_summary_decode(const gs_pb_summary *m) {
  return (gs_summary){m->count, m->nan, m->posinf, m->neginf, m->zeros, m->min, m->max, m->mean, m->std};
}

gs_pb_source_line gs_source_line_encode(const gs_source_line *line) {
  return GS_PB(source_line, .file = (char *)line->file, .line = line->line,
               .function = (char *)line->function, .text = (char *)line->text);
}

static gs_pb_frame encode_frame(const gs_frame *frame) {
  char *node = (char *)frame->node->name;
  return frame->branch
             ? GS_PB(frame, .node = node, .place_case = GS_FRAME(BRANCH), .branch = (char *)frame->branch)
             : GS_PB(frame, .node = node, .place_case = GS_FRAME(ITERATION), .iteration = frame->iteration);
}

gs_pb_position *gs_position_encode(const gs_position *position, gs_position_message *room) {
  const gs_node *node = position->node;
  size_t depth = GS_MIN(position->depth, GS_MAX_NESTING);
  size_t lines = node ? GS_MIN(node->source.count, GS_MAX_SOURCE_LINES) : 0;
  for (size_t i = 0; i < depth; i++)
    *(room->frame_list[i] = &room->frames[i]) = encode_frame(&position->frames[i]);
  for (size_t i = 0; i < lines; i++)
    *(room->line_list[i] = &room->lines[i]) = gs_source_line_encode(&node->source.items[i]);
  room->message =
      GS_PB(position, .step = position->step, .run = position->run, .event = position->event,
            .updated = position->updated, .root = position->root ? (char *)position->root->name : "",
            .node = node ? (char *)node->name : "", .op = node ? (char *)node->op : "", .n_frames = depth,
            .frames = room->frame_list, .n_source = lines, .source = room->line_list,
            .phase = node && node->phase ? (char *)node->phase : "");
  if (position->root && position->root->has_rank) {
    room->message.member_case = GRAPHSTEP__V1__POSITION__MEMBER_RANK;
    room->message.rank = position->root->rank;
  }
  return &room->message;
}

gs_pb_position *gs_position_copy(const gs_position *position, size_t most_lines, gs_arena *arena) {
  gs_position_message room;
  gs_pb_position *message = gs_position_encode(position, &room);
  message->n_source = GS_MIN(message->n_source, most_lines);
  return gs_message_clone(message, arena);
}

static uint64_t public_id(uint64_t id) { return id < GS_FIRST_LOCAL_ID ? id : 0; }

gs_pb_hit *gs_hit_encode(const gs_hit *hit, gs_hit_message *room) {
  for (size_t i = 0; i < hit->reading_count; i++) {
    const gs_reading *reading = &hit->readings[i];
    *(room->reading_list[i] = &room->readings[i]) =
        GS_PB(reading, .quantity = (char *)reading->test->label,
              .relation = (char *)gs_relation_names[reading->test->relation],
              .threshold = reading->test->threshold, .actual = reading->actual, .holds = reading->holds);
  }
  room->summary = gs_summary_encode(hit->summary);
  room->message = GS_PB(
      hit, .time = hit->time_s, .position = gs_position_encode(&hit->position, &room->position),
      .watch_id = public_id(hit->watch_id), .watch = (char *)hit->watch, .tensor = (char *)hit->value->name,
      .kind = (char *)gs_kind_names[hit->value->kind], .dtype = (char *)gs_dtype_name(hit->tensor->dtype),
      .n_shape = hit->tensor->shape.rank, .shape = hit->tensor->shape.dims, .summary = &room->summary,
      .n_readings = hit->reading_count, .readings = room->reading_list, .count = 1, .group = hit->group,
      .inherited = hit->inherited, .advisory = hit->advisory);
  return &room->message;
}

gs_pb_stop *gs_stop_encode(const gs_stop *stop, gs_stop_message *room) {
  room->message = GS_PB(stop, .position = gs_position_encode(&stop->position, &room->position),
                        .reason = (char *)gs_stop_reason_names[stop->reason], .after = stop->after,
                        .breakpoint = public_id(stop->breakpoint_id), .message = (char *)stop->message);
  return &room->message;
}

gs_pb_mistake *gs_mistake_encode(const gs_mistake *m, gs_mistake_message *room) {
  room->message =
      GS_PB(mistake, .rule = (char *)m->rule, .position = gs_position_encode(&m->position, &room->position),
            .tensor = (char *)m->tensor, .reason = (char *)m->reason, .remedy = (char *)m->remedy);
  return &room->message;
}

gs_pb_unchecked *gs_unchecked_encode(const gs_unchecked *unchecked, gs_unchecked_message *room) {
  const gs_position *at = &unchecked->position;
  room->message = GS_PB(unchecked, .what = (char *)unchecked->what, .reason = (char *)unchecked->reason,
                        .position = at->root ? gs_position_encode(at, &room->position) : NULL);
  return &room->message;
}

gs_pb_end *gs_end_encode(const gs_end *end, gs_end_message *room) {
  const gs_coverage *c = &end->coverage;
  room->coverage = GS_PB(coverage, .tensors = c->tensors, .watches = c->watches, .unchecked = c->unchecked);
  room->message = GS_PB(end, .steps = end->steps, .error = (char *)end->error, .killed = end->killed,
                        .coverage = &room->coverage);
  return &room->message;
}

void gs_info_set_trip(gs_pb_tensor_info *info, int64_t trip) {
  if (!trip) return;
  info->loop_case = GRAPHSTEP__V1__TENSOR_INFO__LOOP_ITERATION;
  info->iteration = trip - 1;
}

bool gs_span_cut(gs_pb_run_span *span, int64_t step) {
  if (span->first > step) return false;
  if (span->last > step) span->last = step - (step - span->first) % GS_MAX(span->stride, 1);
  return true;
}

gs_status gs_moment_decode(const gs_pb_moment *message, gs_moment *out_moment, gs_error *err) {
  if (message && message->step < 0) return gs_fail(err, GS_OUT_OF_RANGE, "steps count from 0");
  *out_moment = message ? (gs_moment){message->step, message->event, message->updated,
                                      *message->root ? message->root : NULL}
                        : GS_NOW;
  return GS_OK;
}
