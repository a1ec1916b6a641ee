// The cause of an error: what the node took, who made each operand, and which shapes are new.
#include "observe/state.h"

#define SAY(cause, ...) gs_arena_format(&(cause)->arena, __VA_ARGS__)

enum { LONGEST_TRAIL = 256 };

// Gives the record of the same value in an earlier run, if that had another shape.
static const gs_record *earlier_shape(const gs_tracer *tracer, const gs_record *record) {
  const gs_record *previous = gs_journal_find(&tracer->journal, record->previous);
  return previous && !gs_shape_equal(&previous->shape, &record->shape) ? previous : NULL;
}

// Back along first operands, to the earliest tensor that has changed its shape.
static const gs_record *find_new_shape(const gs_tracer *tracer, const gs_record *record) {
  const gs_record *earliest = NULL;
  for (size_t i = 0; record && i < LONGEST_TRAIL; i++) {
    if (earlier_shape(tracer, record)) earliest = record;
    const gs_record *next = NULL;
    for (size_t j = GS_MIN(record->operand_count, GS_COUNT(record->operands)); j--;) {
      const gs_record *operand = gs_journal_find(&tracer->journal, record->operands[j]);
      if (operand && !operand->variable && (!next || earlier_shape(tracer, operand))) next = operand;
    }
    record = next;
  }
  return earliest;
}

static gs_status add_link(gs_cause *cause, const gs_record *record, gs_error *err) {
  gs_fact fact = gs_record_fact(record);
  gs_derivation made = {
      .position = gs_record_position(record, record->node),
      .provenance = record->variable && record->variable->is_buffer ? GS_FROM_BUFFER : GS_COMPUTED};
  GS_TRY(gs_cause_add_link(cause, GS_LINK_OPERAND, &fact, &made, err));
  cause->path.items[cause->path.count - 1].text =
      SAY(cause, "is %s%s", gs_dtype_name(record->dtype), gs_shape_format(&record->shape).text);
  return GS_OK;
}

static gs_status describe_operand(const gs_tracer *tracer, const gs_record *operand, gs_cause *cause,
                                  gs_error *err) {
  GS_TRY(add_link(cause, operand, err));
  const gs_cause_link *link = &cause->path.items[cause->path.count - 1];
  cause->reason =
      SAY(cause, "%s%s %s%s from %s", cause->reason, cause->path.count == 2 ? " It took" : ";",
          gs_dtype_name(operand->dtype), gs_shape_format(&operand->shape).text, gs_link_place(cause, link));
  const gs_record *changed = *cause->background ? NULL : find_new_shape(tracer, operand);
  if (changed)
    cause->background = SAY(cause, "%s has the shape %s, and had %s the time before.",
                            gs_record_fact(changed).name, gs_shape_format(&changed->shape).text,
                            gs_shape_format(&earlier_shape(tracer, changed)->shape).text);
  return cause->arena.failed ? gs_out_of_memory(err) : GS_OK;
}

gs_status gs_tracer_explain_failure(gs_tracer *tracer, const gs_traced_call *call, const char *detail,
                                    gs_cause *cause, gs_error *err) {
  gs_traced_root *root = call->slot->root;
  gs_derivation failed = {.position = {tracer->step, call->run, .root = root->graph}};
  GS_TRY(gs_take_operands(tracer, call, err));
  GS_TRY(gs_tracer_wire(tracer, call->slot, &failed.position.node, err));
  const gs_node *node = failed.position.node;
  gs_fact result = {.value = &gs_unknown_value, .name = node->name, .offset = GS_WHOLE_TENSOR};
  GS_TRY(gs_cause_add_link(cause, GS_LINK_ORIGIN, &result, &failed, err));
  cause->path.items->text = "fails";
  if (!(cause->reason = SAY(cause, "%s failed.%s%s", node->op, *detail ? " " : "", detail)))
    return gs_out_of_memory(err);
  GS_EACH (operand, tracer->operands)
    if (operand->record && cause->path.count <= GS_SHOWN_OPERANDS)
      GS_TRY(describe_operand(tracer, operand->record, cause, err));
  if (cause->path.count > 1) cause->reason = SAY(cause, "%s.", cause->reason);
  cause->has_summaries = true;
  return cause->arena.failed ? gs_out_of_memory(err) : GS_OK;
}
