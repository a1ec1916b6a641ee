#include "rpc/cause_message.h"

#include "rpc/event_message.h"
#include "rpc/payload.h"

static gs_pb_summary *copy_summary(const gs_summary *summary, gs_arena *arena) {
  gs_pb_summary message = gs_summary_encode(*summary);
  return arena->failed ? NULL : gs_arena_copy(arena, &message, 1, sizeof message);
}

static gs_pb_tensor_element encode_element(const gs_cause *cause, const gs_fact *fact, gs_arena *arena) {
  bool is_whole = fact->offset == GS_WHOLE_TENSOR;
  size_t rank = is_whole ? 0 : fact->shape.rank;
  int64_t index[GS_MAX_RANK] = {0};
  if (rank) gs_shape_unravel(&fact->shape, fact->offset, index);
  return GS_PB(
      tensor_element, .tensor = (char *)fact->name, .dtype = (char *)gs_dtype_name(fact->dtype),
      .n_index = rank, .index = gs_arena_copy(arena, index, rank, sizeof *index), .value = fact->number,
      .summary =
          is_whole || (cause->has_summaries && fact->value) ? copy_summary(&fact->summary, arena) : NULL);
}

static bool encode_link(const gs_cause *cause, const gs_cause_link *link, gs_pb_cause_link *out,
                        gs_arena *arena) {
  gs_pb_position *position =
      gs_position_copy(&link->position, link->role == GS_LINK_ORIGIN ? GS_MAX_SOURCE_LINES : 1, arena);
  gs_pb_tensor_element **elements =
      gs_message_list(GS_PB_TYPE(tensor_element), 1 + link->operand_count, arena);
  if (!position || !elements) return false;
  position->node = (char *)gs_link_node(link);
  position->op = (char *)gs_link_op(link);
  *elements[0] = encode_element(cause, &link->fact, arena);
  for (size_t i = 0; i < link->operand_count; i++)
    *elements[1 + i] = encode_element(cause, &link->operands[i], arena);
  *out = GS_PB(cause_link, .role = (char *)gs_link_role_names[link->role], .position = position,
               .element = elements[0], .n_operands = link->operand_count, .operands = elements + 1,
               .operand_total = link->operand_total, .text = (char *)link->text, .is_copy = link->is_copy,
               .approximate = link->approximate);
  return true;
}

static bool encode_run_up(const gs_summary_history *run_up, gs_pb_run_up *out, gs_arena *arena) {
  out->tensor = (char *)run_up->tensor;
  if (!(out->points = gs_message_list(GS_PB_TYPE(run_up__point), run_up->count, arena))) return false;
  GS_EACH (point, *run_up) {
    gs_pb_run_up__point *message = out->points[out->n_points++];
    message->step = point->step;
    message->run = point->run;
    message->summary = copy_summary(&point->summary, arena);
  }
  return true;
}

static bool is_spare_copy(const gs_cause *cause, size_t at) {
  return cause->path.count > GS_MAX_CAUSE_LINKS && cause->path.items[at].is_copy && at && at != cause->origin;
}

gs_pb_cause *gs_cause_encode(const gs_cause *cause, gs_arena *arena) {
  if (!cause) return NULL;
  gs_pb_cause message = GS_PB(
      cause, .reason = (char *)cause->reason, .background = (char *)cause->background,
      .remedy = (char *)cause->remedy, .intended = cause->intended, .unsure = cause->unsure,
      .from_other_rank = cause->from_other_rank,
      .run_up = gs_message_list(GS_PB_TYPE(run_up), cause->history_count, arena),
      .path = gs_message_list(GS_PB_TYPE(cause_link), GS_MIN(cause->path.count, GS_MAX_CAUSE_LINKS), arena));
  if (!message.path || !message.run_up) return NULL;
  for (; message.n_run_up < cause->history_count; message.n_run_up++)
    if (!encode_run_up(&cause->histories[message.n_run_up], message.run_up[message.n_run_up], arena))
      return NULL;
  size_t total = 0, before_origin = 0;
  for (size_t i = 0; i < cause->path.count; i++) {
    if (i == cause->origin) before_origin = total;
    total += !is_spare_copy(cause, i);
  }
  size_t end_links = total > GS_MAX_CAUSE_LINKS ? GS_MAX_CAUSE_LINKS / 3 : total;
  for (size_t i = 0, rank = 0, omitted = 0; i < cause->path.count && message.n_path < GS_MAX_CAUSE_LINKS;
       i++) {
    omitted += 1 + cause->path.items[i].omitted;
    if (is_spare_copy(cause, i)) continue;
    if (++rank > end_links && rank + end_links <= before_origin) continue;
    if (i == cause->origin) message.origin = (uint32_t)message.n_path;
    gs_pb_cause_link *link = message.path[message.n_path++];
    if (!encode_link(cause, &cause->path.items[i], link, arena)) return NULL;
    link->omitted = omitted - 1;
    omitted = 0;
  }
  return arena->failed ? NULL : gs_arena_copy(arena, &message, 1, sizeof message);
}
