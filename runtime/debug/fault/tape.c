#include "debug/fault/tape.h"

#include <string.h>

#include "debug/fault/suspicion.h"
#include "debug/state.h"
#include "tensor/summary.h"

enum {
  DEFAULT_BYTES = 1 << 30,
  PASSING_BYTES = 256 << 10,  // kept on the way to a window, which is quicker for staying in the cache
  BLOCK_OVERHEAD = 160,       // the heap's, and a place in a map or list that has room to grow
};

static size_t operand_count(const gs_node *node) { return node->inputs.count + node->captures.count; }

static size_t entry_bytes(const gs_position *at) {
  return sizeof(gs_tape_entry) + at->depth * sizeof(gs_frame) +
         (operand_count(at->node) + at->node->outputs.count) * sizeof(gs_tensor *);
}

// Allocators round a block up by a quarter at most.
static size_t cost_of(const gs_tape_tensor *known) {
  size_t block = known->sort == GS_TAPE_SOURCE ? 0 : GS_MAX(known->tensor->block_bytes, 512) / 4 * 5;
  return block + sizeof *known + BLOCK_OVERHEAD;
}

// ---- Letting go

static void forget(gs_tape *tape, gs_tape_tensor *known) {
  tape->bytes -= cost_of(known);
  gs_tensor_release(known->tensor);
  gs_tensor_release(known->whole);
  free(known);
}

static void drop_entries(gs_tape *tape, size_t count) {
  gs_tape_entry **entries = tape->entries.items;
  for (size_t i = 0; i < count; i++) {
    const gs_node *node = entries[i]->position.node;
    for (size_t k = 0; k < operand_count(node) + node->outputs.count; k++)
      gs_tensor_release(entries[i]->inputs[k]);
    tape->bytes -= entry_bytes(&entries[i]->position) + BLOCK_OVERHEAD;
    free(entries[i]);
  }
  tape->entries.count -= count;
  if (count) memmove(entries, entries + count, tape->entries.count * sizeof *entries);
}

// In order of age: freed in the map's order, addresses would come back in it, and crowd one end of the map.
static void forget_the_dead(gs_tape *tape) {
  size_t kept = 0;
  GS_EACH (known, tape->tensors) {
    if (gs_tensor_is_unshared((*known)->tensor))
      forget(tape, gs_map_remove_id(&tape->known, (uintptr_t)(*known)->tensor));
    else
      tape->tensors.items[kept++] = *known;
  }
  tape->tensors.count = kept;
}

// What the run itself keeps alive cannot go, and must not be gone through at every node.
static void keep_to_budget(gs_tape *tape, uint64_t event) {
  size_t budget = event < tape->first_wanted ? GS_MIN(PASSING_BYTES, tape->budget_bytes) : tape->budget_bytes;
  if (tape->bytes <= GS_MAX(budget, tape->limit_bytes)) return;
  do {
    drop_entries(tape, event < tape->first_wanted ? tape->entries.count - 1 : tape->entries.count / 3);
    forget_the_dead(tape);
  } while (tape->bytes > budget / 4 * 3 && tape->entries.count > 2);
  tape->first_covered = tape->entries.items[0]->position.event;
  tape->limit_bytes = tape->bytes + GS_MAX(budget / 4, tape->known.count * BLOCK_OVERHEAD);
}

static void clear(gs_tape *tape) {
  drop_entries(tape, tape->entries.count);
  GS_EACH (known, tape->tensors) forget(tape, *known);
  gs_vector_free(&tape->tensors);
  gs_map_free(&tape->known);
  tape->limit_bytes = tape->first_covered = tape->last_covered = 0;
  if (tape->origins) memset(tape->origins, 0, tape->replay.root->values.count * sizeof *tape->origins);
}

void gs_tape_destroy(gs_tape *tape) {
  if (!tape) return;
  clear(tape);
  for (size_t i = 0; tape->sources && i < tape->replay.root->values.count; i++)
    gs_tensor_release(tape->sources[i]);
  gs_vector_free(&tape->entries);
  free(tape->sources);
  free(tape->origins);
  free(tape);
}

// ---- Origins

uintptr_t gs_merge_origins(uintptr_t a, uintptr_t b) { return !a || a == b ? b : b ? GS_SEVERAL_ORIGINS : a; }

// A source's is worked out when it is first needed, so that weights which are never touched are never read.
const gs_tape_tensor *gs_tape_look_up(gs_tape *tape, const gs_tensor *tensor) {
  gs_tape_tensor *known = gs_map_get_id(&tape->known, (uintptr_t)tensor);
  if (!known || known->is_origin_known) return known;
  const gs_value *source = &tape->replay.root->values.items[known->value];
  known->origin = gs_source_may_be_faulty(source, known->tensor, NULL) ? (uintptr_t)source : 0;
  known->is_origin_known = true;
  return known;
}

static uintptr_t origin_of(gs_tape *tape, gs_tensor *const *tensor) {
  uintptr_t origin = 0;
  GS_EACH (member, gs_tensor_members(tensor)) {
    const gs_tape_tensor *known = gs_tape_look_up(tape, *member);
    origin = gs_merge_origins(origin, known ? known->origin : GS_SEVERAL_ORIGINS);
  }
  return origin;
}

static uintptr_t origin_of_outputs(gs_tape *tape, const gs_tape_entry *entry, const gs_node_report *report) {
  const gs_node *node = entry->position.node;
  bool all_finite = true;
  for (size_t i = 0; i < node->outputs.count; i++)
    all_finite &= !entry->outputs[i] || gs_tensor_is_finite(entry->outputs[i], NULL);
  if (all_finite) return 0;
  uintptr_t origin = 0;
  GS_EACH (body, node->bodies)
    GS_EACH (output, entry->position.root->blocks.items[*body].outputs)
      origin = gs_merge_origins(origin, tape->origins[*output]);
  for (size_t i = 0; i < operand_count(node); i++)
    origin = gs_merge_origins(origin, origin_of(tape, &entry->inputs[i]));
  gs_infinities made = gs_node_infinities(node, report, NULL);
  if (made == GS_INFINITIES_NEW ||
      (!origin && (made == GS_INFINITIES_UNSURE || gs_node_makes_nan(node, report, NULL))))
    origin = gs_merge_origins(origin, (uintptr_t)node);
  GS_EACH (output, node->outputs)
    if (*output != GS_NONE) tape->origins[*output] = gs_merge_origins(tape->origins[*output], origin);
  return origin;
}

// ---- Recording

static bool note_one(gs_tape *tape, gs_tape_tensor model) {
  if (gs_map_get_id(&tape->known, (uintptr_t)model.tensor)) return true;
  gs_tape_tensor *known = gs_vector_reserve(&tape->tensors, 1) ? malloc(sizeof *known) : NULL;
  if (!known || !gs_map_put_id(&tape->known, (uintptr_t)model.tensor, known)) return free(known), false;
  if (model.origin && gs_tensor_is_finite(model.tensor, NULL)) model.origin = 0;
  *(tape->tensors.items[tape->tensors.count++] = known) = model;
  gs_tensor_retain(model.tensor);
  gs_tensor_retain(model.whole);
  tape->bytes += cost_of(known);
  return true;
}

static bool note(gs_tape *tape, gs_tape_tensor model) {
  gs_tensor *sequence = model.tensor;
  if (!sequence || gs_map_get_id(&tape->known, (uintptr_t)sequence)) return true;
  for (; sequence->dtype == GS_SEQUENCE && model.member < sequence->count; model.member++) {
    model.tensor = gs_tensor_members(&sequence).items[model.member];
    if (!note_one(tape, model)) return false;
  }
  model.tensor = sequence;
  return note_one(tape, model);
}

// A Scan's inputs and its body's end alike.
static gs_tensor *whole_of(const gs_graph *graph, gs_id value, gs_tensor *const *values) {
  const gs_block *block = &graph->blocks.items[graph->values.items[value].block];
  gs_ids given = block->owner == GS_NONE ? (gs_ids){0} : graph->nodes.items[block->owner].inputs;
  for (size_t back = 1; back <= GS_MIN(given.count, block->inputs.count); back++) {
    gs_id whole = given.items[given.count - back];
    if (block->inputs.items[block->inputs.count - back] == value && whole != GS_NONE) return values[whole];
  }
  return NULL;
}

static gs_id operand_at(const gs_node *node, size_t slot) {
  return slot < node->inputs.count ? node->inputs.items[slot]
                                   : node->captures.items[slot - node->inputs.count];
}

static bool note_tensors(gs_tape *tape, const gs_tape_entry *entry, const gs_node_report *report) {
  const gs_node *node = entry->position.node;
  gs_tape_tensor model = {
      .sort = GS_TAPE_BODY_INPUT, .event = entry->position.event, .is_origin_known = true};
  for (model.slot = 0; model.slot < operand_count(node); model.slot++) {
    if (!(model.tensor = entry->inputs[model.slot]) || gs_map_get_id(&tape->known, (uintptr_t)model.tensor))
      continue;
    model.value = operand_at(node, model.slot);
    model.whole = gs_dtype_is_float(model.tensor->dtype)
                      ? whole_of(tape->replay.root, model.value, report->values)
                      : NULL;
    model.origin = origin_of(tape, &model.whole);
    if (!note(tape, model)) return false;
  }
  model = (gs_tape_tensor){.sort = GS_TAPE_OUTPUT,
                           .event = entry->position.event,
                           .origin = origin_of_outputs(tape, entry, report),
                           .is_origin_known = true};
  for (; model.slot < node->outputs.count; model.slot++) {
    model.tensor = entry->outputs[model.slot];
    model.value = node->outputs.items[model.slot];
    if (!note(tape, model)) return false;
  }
  return true;
}

static gs_tape_entry *create_entry(const gs_position *at, const gs_node_report *report) {
  const gs_node *node = at->node;
  gs_tape_entry *entry = malloc(entry_bytes(at));
  if (!entry) return NULL;
  gs_frame *frames = (gs_frame *)(entry + 1);
  gs_tensor **tensors = (gs_tensor **)(frames + at->depth);
  *entry = (gs_tape_entry){*at, tensors, tensors + operand_count(node)};
  entry->position.frames = memcpy(frames, at->frames, at->depth * sizeof *frames);
  for (size_t i = 0; i < node->inputs.count; i++) *tensors++ = gs_tensor_retain(report->inputs[i]);
  GS_EACH (capture, node->captures) *tensors++ = gs_tensor_retain(report->values[*capture]);
  for (size_t i = 0; i < node->outputs.count; i++) *tensors++ = gs_tensor_retain(report->outputs[i]);
  return entry;
}

static gs_status record_node(void *context, const gs_position *position, const gs_node_report *report,
                             gs_error *err) {
  gs_tape *tape = context;
  gs_tape_entry *entry = gs_vector_reserve(&tape->entries, 1) ? create_entry(position, report) : NULL;
  if (!entry) return gs_out_of_memory(err);
  tape->entries.items[tape->entries.count++] = entry;
  tape->bytes += entry_bytes(position) + BLOCK_OVERHEAD;
  if (!note_tensors(tape, entry, report)) return gs_out_of_memory(err);
  keep_to_budget(tape, position->event);
  const gs_observer *next = tape->observer;
  if (next && next->node) GS_TRY(next->node(next->context, position, report, err));
  return gs_debugger_check_cancelled(tape->debugger, err);
}

static gs_status record_source(void *context, const gs_position *position, gs_id value, gs_tensor **tensor,
                               gs_error *err) {
  gs_tape *tape = context;
  const gs_observer *next = tape->observer;
  gs_tensor_replace(&tape->sources[value], gs_tensor_retain(*tensor));
  if (!note(tape, (gs_tape_tensor){*tensor, GS_TAPE_SOURCE, .value = value})) return gs_out_of_memory(err);
  return next && next->source ? next->source(next->context, position, value, tensor, err) : GS_OK;
}

static void pass_on_entry(void *context, const gs_position *position, gs_id block, gs_tensor *const *values) {
  const gs_observer *next = ((gs_tape *)context)->observer;
  if (next && next->entered) next->entered(next->context, position, block, values);
}

static gs_status record_end(void *context, const gs_position *position, gs_tensor *const *values,
                            gs_error *err) {
  gs_tape *tape = context;
  const gs_observer *next = tape->observer;
  tape->last_covered = position->event;
  return next && next->ended ? next->ended(next->context, position, values, err) : GS_OK;
}

static gs_status play(gs_tape *tape, gs_replay *replay, gs_error *err) {
  replay->observer = &(gs_observer){.source = record_source,
                                    .entered = pass_on_entry,
                                    .node = record_node,
                                    .ended = record_end,
                                    .context = tape};
  gs_status status = gs_debugger_replay(tape->debugger, replay, err);
  replay->observer = tape->observer = NULL;
  if (status != GS_OK) clear(tape);
  return status;
}

gs_status gs_tape_record(gs_debugger *d, gs_replay replay, gs_tape **out_tape, gs_error *err) {
  gs_tape *tape = calloc(1, sizeof *tape);
  if (!tape) return gs_out_of_memory(err);
  size_t budget = d->options.limits.tape_bytes ? d->options.limits.tape_bytes : DEFAULT_BYTES;
  *tape = (gs_tape){.replay = replay,
                    .sources = calloc(replay.root->values.count + 1, sizeof *tape->sources),
                    .debugger = d,
                    .origins = calloc(replay.root->values.count + 1, sizeof *tape->origins),
                    .observer = replay.observer,
                    .budget_bytes = budget / 32 * 15};
  *out_tape = tape;
  gs_status status = tape->sources && tape->origins ? play(tape, &tape->replay, err) : gs_out_of_memory(err);
  tape->last_event = tape->last_covered;
  if (status != GS_OK) gs_tape_destroy(tape), *out_tape = NULL;
  return status;
}

// A walk goes backwards, so the new window ends at the event. It is taken to be about as long as the last.
static gs_status move_window(gs_tape *tape, uint64_t event, gs_error *err) {
  uint64_t span = 2 * (tape->last_covered - tape->first_covered);
  tape->first_wanted = tape->first_covered && event > span ? event - span : 0;
  clear(tape);
  GS_TRY(gs_debugger_progress(tape->debugger, "following the cause back through the run",
                              (int64_t)(tape->last_event - event), (int64_t)tape->last_event, err));
  gs_replay again = tape->replay;
  again.last_event = event;
  return play(tape, &again, err);
}

gs_status gs_tape_seek(gs_tape *tape, uint64_t event, const gs_tape_entry **out_entry, gs_error *err) {
  *out_entry = NULL;
  if (!(event = GS_MIN(event, tape->last_event))) return GS_OK;
  if (event < tape->first_covered || event > tape->last_covered) GS_TRY(move_window(tape, event, err));
  size_t low = 0, high = tape->entries.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (tape->entries.items[middle]->position.event <= event)
      low = middle + 1;
    else
      high = middle;
  }
  if (low) *out_entry = tape->entries.items[low - 1];
  return GS_OK;
}
