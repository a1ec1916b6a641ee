#include "debug/tape.h"

#include "debug/state.h"
#include "tensor/summary.h"

static const gs_made_by nobody = {GS_NONE, GS_NONE};

// A tensor that is only passed on, as by a loop, keeps its first maker.
static bool note_maker(gs_tape *tape, const gs_tensor *tensor, gs_made_by maker) {
  if (gs_map_get_id(&tape->makers, (uintptr_t)tensor)) return true;
  gs_made_by *kept = gs_arena_copy(&tape->arena, &maker, 1, sizeof maker);
  return kept && gs_map_put_id(&tape->makers, (uintptr_t)tensor, kept);
}

gs_made_by gs_tape_maker(const gs_tape *tape, const gs_tensor *tensor) {
  const gs_made_by *maker = gs_map_get_id(&tape->makers, (uintptr_t)tensor);
  return maker ? *maker : nobody;
}

static gs_status record_source(void *context, const gs_position *position, gs_id value, gs_tensor *tensor,
                               gs_error *err) {
  (void)position;
  gs_tape *tape = context;
  tape->sources[value] = gs_tensor_retain(tensor);
  return note_maker(tape, tensor, (gs_made_by){GS_NONE, value}) ? GS_OK : gs_out_of_memory(err);
}

static size_t tensor_count(const gs_tape_entry *entry) {
  return entry->position.node->inputs.count + entry->position.node->outputs.count;
}

static void drop_if_finite(gs_tape *tape, gs_id index) {
  gs_tape_entry *entry = &tape->entries.items[index];
  for (size_t i = 0; i < tensor_count(entry); i++)
    if (entry->inputs[i] && !gs_tensor_is_finite(entry->inputs[i], NULL)) return;
  for (size_t i = 0; i < tensor_count(entry); i++) {
    if (entry->inputs[i] && gs_tape_maker(tape, entry->inputs[i]).entry == index) {
      tape->bytes -= entry->inputs[i]->block_bytes;
      gs_map_remove_id(&tape->makers, (uintptr_t)entry->inputs[i]);
    }
    gs_tensor_replace(&entry->inputs[i], NULL);
  }
}

static gs_status record_node(void *context, const gs_position *position, const gs_node_report *report,
                             gs_error *err) {
  gs_tape *tape = context;
  size_t input_count = position->node->inputs.count, output_count = position->node->outputs.count;
  gs_tape_entry entry = {*position, GS_ARENA_NEW(&tape->arena, gs_tensor *, input_count + output_count), NULL,
                         GS_ARENA_NEW(&tape->arena, gs_made_by, input_count)};
  entry.position.frames =
      gs_arena_copy(&tape->arena, position->frames, position->depth, sizeof *position->frames);
  if (tape->arena.failed || tape->entries.count == GS_NONE || !gs_vector_reserve(&tape->entries, 1))
    return gs_out_of_memory(err);
  entry.outputs = entry.inputs + input_count;
  for (size_t i = 0; i < input_count; i++)
    entry.makers[i] = gs_tape_maker(tape, entry.inputs[i] = gs_tensor_retain(report->inputs[i]));
  for (size_t i = 0; i < output_count; i++) entry.outputs[i] = gs_tensor_retain(report->outputs[i]);
  gs_id index = (gs_id)tape->entries.count;
  tape->entries.items[tape->entries.count++] = entry;
  for (size_t i = 0; i < output_count; i++) {
    if (!entry.outputs[i] || gs_map_get_id(&tape->makers, (uintptr_t)entry.outputs[i])) continue;
    if (!note_maker(tape, entry.outputs[i], (gs_made_by){index, (gs_id)i})) return gs_out_of_memory(err);
    tape->bytes += entry.outputs[i]->block_bytes;
  }
  while (tape->bytes > tape->budget_bytes && tape->next_to_drop < index)
    drop_if_finite(tape, (gs_id)tape->next_to_drop++);
  return gs_debugger_check_cancelled(tape->debugger, err);
}

gs_status gs_tape_record(gs_debugger *d, gs_replay replay, size_t budget_bytes, gs_tape **out_tape,
                         gs_error *err) {
  gs_tape *tape = calloc(1, sizeof *tape);
  if (!tape) return gs_out_of_memory(err);
  *tape = (gs_tape){
      .root = replay.root, .debugger = d, .budget_bytes = budget_bytes ? budget_bytes : GS_TAPE_BYTES};
  tape->sources = GS_ARENA_NEW(&tape->arena, gs_tensor *, replay.root->values.count);
  replay.observer = &(gs_observer){.source = record_source, .node = record_node, .context = tape};
  gs_status status = tape->sources ? gs_debugger_replay(d, &replay, err) : gs_out_of_memory(err);
  if (status != GS_OK) {
    gs_tape_destroy(tape);
    return status;
  }
  tape->step = replay.step;
  tape->run = replay.run;
  tape->complete = replay.complete;
  *out_tape = tape;
  return GS_OK;
}

gs_status gs_debugger_record(gs_debugger *d, const gs_graph *root, int64_t step,
                             const gs_variation *variation, size_t budget_bytes, gs_tape **out_tape,
                             gs_error *err) {
  return gs_tape_record(d, (gs_replay){.root = root, .step = step, .run = -1, .variation = variation},
                        budget_bytes, out_tape, err);
}

void gs_tape_destroy(gs_tape *tape) {
  if (!tape) return;
  GS_EACH (entry, tape->entries)
    for (size_t i = 0; i < tensor_count(entry); i++) gs_tensor_release(entry->inputs[i]);
  for (size_t i = 0; tape->sources && i < tape->root->values.count; i++) gs_tensor_release(tape->sources[i]);
  gs_vector_free(&tape->entries);
  gs_map_free(&tape->makers);
  gs_arena_free(&tape->arena);
  free(tape);
}

// A body's input is on the tape only where a node used it.
gs_tensor *gs_tape_find(const gs_tape *tape, gs_id value, gs_made_by *out_maker) {
  gs_tensor *tensor = tape->sources[value];
  gs_id producer = tape->root->values.items[value].producer;
  for (size_t index = tape->entries.count; !tensor && index--;) {
    const gs_tape_entry *entry = &tape->entries.items[index];
    const gs_node *node = entry->position.node;
    if (producer != GS_NONE && node->id != producer) continue;
    gs_ids ids = producer == GS_NONE ? node->inputs : node->outputs;
    for (size_t i = 0; i < ids.count; i++)
      if (ids.items[i] == value) tensor = (producer == GS_NONE ? entry->inputs : entry->outputs)[i];
  }
  if (out_maker) *out_maker = gs_tape_maker(tape, tensor);
  return tensor;
}
