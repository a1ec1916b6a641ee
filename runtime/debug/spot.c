// Elements on a tape, and the step from one to those that it was computed from.
#include <math.h>
#include <string.h>

#include "debug/trail.h"
#include "tensor/convert.h"
#include "tensor/inspect.h"

double gs_spot_number(const gs_spot *spot) {
  return gs_element_get(spot->tensor->dtype, spot->tensor->data, spot->offset);
}

static const gs_tape_entry *entry_of(const gs_spot *spot) {
  return spot->maker.entry == GS_NONE ? NULL : &spot->tape->entries.items[spot->maker.entry];
}

const gs_node *gs_spot_node(const gs_spot *spot) {
  return entry_of(spot) ? entry_of(spot)->position.node : NULL;
}

static gs_spot spot_in(const gs_tape *tape, gs_tensor *tensor, gs_id value, size_t offset) {
  gs_made_by maker = gs_tape_maker(tape, tensor);
  if (maker.slot != GS_NONE)  // under its maker's name for it
    value = maker.entry == GS_NONE
                ? maker.slot
                : tape->entries.items[maker.entry].position.node->outputs.items[maker.slot];
  return (gs_spot){tape, tensor, maker, value, offset};
}

bool gs_spot_of_value(const gs_tape *tape, gs_id value, size_t offset, gs_spot *out_spot) {
  gs_tensor *tensor = gs_tape_find(tape, value, NULL);
  if (!tensor || !gs_tensor_has_elements(tensor)) return false;
  *out_spot = spot_in(tape, tensor, value, offset);
  return true;
}

gs_spot gs_spot_of_output(const gs_tape *tape, gs_id index, size_t output, size_t offset) {
  const gs_tape_entry *entry = &tape->entries.items[index];
  return (gs_spot){tape,
                   entry->outputs[output],
                   {index, (gs_id)output},
                   entry->position.node->outputs.items[output],
                   offset};
}

// ---- Guessing, where an operator does not list its sources

static bool alike(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

// Adds the tensor's element that is `number`, the one at `likely` if it is; with `or_nonfinite`, failing
// that, any that is not finite.
static bool add_guess(gs_operand_spots *out, const gs_spot *from, gs_tensor *tensor, gs_id value,
                      size_t likely, bool or_nonfinite) {
  for (size_t i = 0; tensor && tensor->dtype == GS_SEQUENCE && i < tensor->count; i++)
    if (!add_guess(out, from, ((gs_tensor **)tensor->data)[i], value, likely, or_nonfinite)) return false;
  if (!tensor || !gs_tensor_has_elements(tensor) || !tensor->count) return true;
  double number = gs_spot_number(from);
  gs_spot spot = spot_in(from->tape, tensor, value, likely % tensor->count);
  bool found = alike(gs_spot_number(&spot), number);
  if (!found && !isfinite(number) && gs_tensor_find_nonfinite(tensor, spot.offset, false, &spot.offset))
    found = or_nonfinite || alike(gs_spot_number(&spot), number);
  return !found || gs_vector_push(&out->spots, spot);
}

// An output that a Loop or Scan stacked from its iterations: the one that the offset points to comes first.
static bool guess_from_body(gs_operand_spots *out, const gs_spot *spot) {
  const gs_tape *tape = spot->tape;
  const gs_tape_entry *owner = entry_of(spot);
  const gs_block *body = &tape->root->blocks.items[owner->position.node->bodies.items[0]];
  size_t index = body->outputs.count - owner->position.node->outputs.count +
                 spot->maker.slot;  // a Loop's condition is first
  gs_id value = index < body->outputs.count ? body->outputs.items[index] : GS_NONE;
  for (int exact = 1; value != GS_NONE && exact >= 0 && !out->spots.count; exact--) {
    out->approximate = !exact;
    for (const gs_tape_entry *e = owner;
         e-- > tape->entries.items && e->position.depth > owner->position.depth && !out->spots.count;)
      for (size_t i = 0; i < e->position.node->outputs.count; i++) {
        gs_tensor *part = e->outputs[i];
        if (e->position.node->outputs.items[i] != value || !part || !part->count) continue;
        bool is_its_iteration =
            e->position.frames[owner->position.depth].iteration == (int64_t)(spot->offset / part->count);
        if ((!exact || is_its_iteration) && !add_guess(out, spot, part, value, spot->offset, false))
          return false;
      }
  }
  return true;
}

// A slice that a Scan made for its body.
static bool guess_from_owner(gs_operand_spots *out, const gs_spot *spot) {
  const gs_graph *graph = spot->tape->root;
  const gs_block *block = &graph->blocks.items[graph->values.items[spot->value].block];
  if (block->owner == GS_NONE) return true;
  gs_ids given = graph->nodes.items[block->owner].inputs;
  for (size_t i = 0; i < GS_MIN(given.count, block->inputs.count); i++) {
    if (block->inputs.items[i] != spot->value || given.items[i] == GS_NONE) continue;
    if (!add_guess(out, spot, gs_tape_find(spot->tape, given.items[i], NULL), given.items[i], spot->offset,
                   false))
      return false;
  }
  return true;
}

static gs_status guess(gs_operand_spots *out, const gs_spot *spot, gs_error *err) {
  const gs_tape_entry *entry = entry_of(spot);
  const gs_node *node = gs_spot_node(spot);
  out->approximate = true;
  out->is_copy = !node || node->bodies.count;
  bool ok = !node ? guess_from_owner(out, spot) : !node->bodies.count || guess_from_body(out, spot);
  for (size_t i = 0; ok && node && i < node->inputs.count && !(out->is_copy && out->spots.count); i++)
    ok = add_guess(out, spot, entry->inputs[i], node->inputs.items[i], spot->offset, true);
  return ok ? GS_OK : gs_out_of_memory(err);
}

static bool has_its_tensors(const gs_tape_entry *entry, size_t output) {
  return entry->outputs[output] != NULL;
}

gs_status gs_spot_operands(gs_debugger *d, const gs_spot *spot, gs_operand_spots *out, gs_error *err) {
  const gs_tape_entry *entry = entry_of(spot);
  const gs_node *node = gs_spot_node(spot);
  out->spots.count = 0;
  out->is_copy = out->approximate = false;
  if (entry ? !has_its_tensors(entry, spot->maker.slot) : spot->maker.slot != GS_NONE) return GS_OK;
  if (!entry || node->bodies.count || !d->abilities.sources) return guess(out, spot, err);

  gs_sources sources = {0};
  gs_node_report report = {.inputs = entry->inputs, .outputs = entry->outputs};
  gs_status status = d->abilities.sources(d->abilities.context, node, &report, spot->maker.slot, spot->offset,
                                          &sources, err);
  if (status == GS_OK && !gs_vector_reserve(&out->spots, sources.elements.count))
    status = gs_out_of_memory(err);
  for (size_t i = 0; status == GS_OK && i < sources.elements.count; i++) {
    gs_source_element source = sources.elements.items[i];
    out->spots.items[out->spots.count++] =
        spot_in(spot->tape, entry->inputs[source.input], node->inputs.items[source.input], source.offset);
  }
  out->is_copy = sources.is_copy;
  gs_vector_free(&sources.elements);
  return status == GS_OK && sources.approximate ? guess(out, spot, err) : status;
}

// ---- Links

static gs_element element_of(const gs_spot *spot) {
  gs_element element = {&spot->tape->root->values.items[spot->value], spot->tensor->dtype,
                        spot->tensor->shape, gs_spot_number(spot), NULL};
  gs_shape_unravel(&spot->tensor->shape, spot->offset, element.index.dims);
  return element;
}

static double interest_of(const gs_spot *spot) {
  double number = gs_spot_number(spot);
  return isnan(number) ? INFINITY : fabs(number);
}

// Of many operands, a run around the worst or largest is shown; starting on an even one keeps products
// paired.
static void show_operands(gs_cause_link *link, const gs_operand_spots *operands) {
  const gs_spot *spots = operands->spots.items;
  size_t count = link->operand_total = operands->spots.count, worst = 0;
  for (size_t i = 1; i < count && !isnan(gs_spot_number(&spots[worst])); i++)
    if (isnan(gs_spot_number(&spots[i])) || interest_of(&spots[i]) > interest_of(&spots[worst])) worst = i;
  for (size_t i = count <= GS_SHOWN_OPERANDS ? 0 : worst - worst % 2;
       i < count && link->operand_count < GS_SHOWN_OPERANDS; i++)
    link->operands[link->operand_count++] = element_of(&spots[i]);
}

gs_status gs_cause_add_link(gs_cause *cause, gs_role role, const gs_spot *spot,
                            const gs_operand_spots *operands, gs_error *err) {
  const gs_tape *tape = spot->tape;
  gs_cause_link link = {.role = role,
                        .position = {.step = tape->step, .run = tape->run, .root = tape->root},
                        .element = element_of(spot)};
  if (entry_of(spot)) link.position = entry_of(spot)->position;
  link.position.frames =
      gs_arena_copy(&cause->arena, link.position.frames, link.position.depth, sizeof(gs_frame));
  show_operands(&link, operands);
  link.is_copy = operands->is_copy && link.operand_total;
  link.approximate = operands->approximate && link.operand_total;
  link.text = gs_link_sentence(cause, &link);
  return !cause->arena.failed && gs_vector_push(&cause->path, link) ? GS_OK : gs_out_of_memory(err);
}
