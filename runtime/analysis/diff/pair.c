// Which of the reference's values stands for which of ours. Pairing by value happens in the replay.
#include <string.h>

#include "analysis/diff/state.h"

static bool is_open(const gs_comparison *c, gs_id id) {
  return id != GS_NONE && !c->constants[id] && c->pairs[id].is_unmatched && !c->pairs[id].by &&
         c->ours->values.items[id].producer != GS_NONE;
}

static void set_partner(gs_comparison *c, gs_id ours, gs_id theirs, gs_paired_by by) {
  c->pairs[ours].partner = theirs;
  c->pairs[ours].by = theirs == GS_NONE ? GS_UNPAIRED : by;
}

static size_t index_in(gs_ids ids, gs_id id) {
  size_t index = 0;
  while (index < ids.count && ids.items[index] != id) index++;
  return index;
}

// ---- Names

// By the value's name or, as converters rename values and keep nodes, by its node's.
static gs_id partner_by_name(const gs_comparison *c, gs_id id) {
  gs_id same_named = gs_value_of_same_name(c->theirs, c->ours, id);
  const gs_node *ours = gs_producer_of(c->ours, id);
  gs_id node = same_named == GS_NONE && ours ? gs_graph_find_node(c->theirs, ours->name) : GS_NONE;
  if (node == GS_NONE) return same_named;
  const gs_node *theirs = &c->theirs->nodes.items[node];
  size_t index = index_in(ours->outputs, id);
  return !strcmp(ours->op, theirs->op) && index < theirs->outputs.count ? theirs->outputs.items[index]
                                                                        : GS_NONE;
}

static void fix(gs_comparison *c, gs_id ours, gs_id theirs) {
  if (c->pairs[ours].partner != theirs) set_partner(c, ours, theirs, GS_BY_STRUCTURE);
  c->pairs[ours].is_fixed = true;
}

// Outputs without a value of the same name are paired in order, if both models have as many.
static void pair_outputs(gs_comparison *c) {
  gs_ids ours = c->ours->blocks.items[0].outputs, theirs = c->theirs->blocks.items[0].outputs;
  size_t next = 0;
  GS_EACH (id, ours) {
    gs_id same_named = c->pairs[*id].partner;
    if (gs_is_output(c->theirs, same_named) || (same_named != GS_NONE && ours.count != theirs.count)) {
      fix(c, *id, same_named);
    } else if (ours.count == theirs.count) {
      while (next < theirs.count &&
             gs_is_output(c->ours, gs_value_of_same_name(c->ours, c->theirs, theirs.items[next])))
        next++;
      if (next < theirs.count) fix(c, *id, theirs.items[next++]);
    }
  }
}

void gs_pair_by_name(gs_comparison *c) {
  for (gs_id id = 0; id < c->ours->values.count; id++) {
    set_partner(
        c, id,
        gs_is_output(c->ours, id) ? gs_value_of_same_name(c->theirs, c->ours, id) : partner_by_name(c, id),
        GS_BY_NAME);
    if (c->parameter_partners[id] != GS_NONE && c->parameter_partners[id] != c->pairs[id].partner)
      set_partner(c, id, c->parameter_partners[id], GS_BY_VALUE);
  }
  if (c->is_npz) {
    GS_EACH (id, c->ours->blocks.items[0].outputs) c->pairs[*id].is_fixed = c->pairs[*id].by == GS_BY_NAME;
    return;
  }
  pair_outputs(c);
  gs_ids inputs = c->theirs->blocks.items[0].inputs;
  for (size_t i = 0; i < inputs.count; i++) fix(c, gs_input_feeding(c->ours, c->theirs, i), inputs.items[i]);
}

// Exporters number their values, so one name can mean two things. That shows where values agree.
static bool names_mislead(const gs_comparison *c) {
  int64_t balance = 0;
  for (gs_id id = 0; id < c->ours->values.count; id++) {
    const gs_pair *pair = &c->pairs[id];
    gs_id same_named = partner_by_name(c, id);
    if (gs_pair_is_matched(pair) && !pair->is_fixed && !c->constants[id] && same_named != GS_NONE)
      balance += pair->partner == same_named ? -1 : 1;
  }
  return balance > 0;
}

// ---- Counterparts

static bool have_one_op(const gs_comparison *c, const gs_node *ours, const gs_node *theirs) {
  if (!ours || !theirs || strcmp(ours->op, theirs->op) != 0) return false;
  const char *our_label = c->ours->blocks.items[ours->block].label,
             *their_label = c->theirs->blocks.items[theirs->block].label;
  return !ours->block || !theirs->block || !strcmp(our_label, their_label);
}

static gs_id input_at(const gs_node *node, size_t index) {
  return index < node->inputs.count ? node->inputs.items[index] : GS_NONE;
}

static bool stand_alike(const gs_comparison *c, gs_id ours, gs_id theirs) {
  bool our_constant = ours == GS_NONE || c->constants[ours],
       their_constant = theirs == GS_NONE || c->reference->constants[theirs];
  if (our_constant || their_constant) return our_constant && their_constant;
  const gs_value *a = &c->ours->values.items[ours], *b = &c->theirs->values.items[theirs];
  if (gs_is_body_input(a) && gs_is_body_input(b))
    return index_in(c->ours->blocks.items[a->block].inputs, ours) ==
           index_in(c->theirs->blocks.items[b->block].inputs, theirs);
  if (a->updated && b->updated) return true;
  return c->pairs[ours].partner == theirs && !c->pairs[ours].is_unmatched;
}

static int operand_similarity(const gs_comparison *c, gs_id ours, gs_id theirs) {
  return 2 * stand_alike(c, ours, theirs) +
         have_one_op(c, gs_producer_of(c->ours, ours), gs_producer_of(c->theirs, theirs));
}

gs_id gs_corresponding_input(const gs_comparison *c, const gs_node *ours, const gs_node *theirs,
                             size_t index) {
  if (ours->inputs.count != 2 || theirs->inputs.count != 2 || !gs_node_has_any(ours, GS_COMMUTES))
    return input_at(theirs, index);
  const gs_id *a = ours->inputs.items, *b = theirs->inputs.items;
  bool are_crossed = operand_similarity(c, a[0], b[1]) + operand_similarity(c, a[1], b[0]) >
                     operand_similarity(c, a[0], b[0]) + operand_similarity(c, a[1], b[1]);
  return b[are_crossed ? 1 - index : index];
}

bool gs_nodes_correspond(const gs_comparison *c, const gs_node *ours, const gs_node *theirs) {
  if (!have_one_op(c, ours, theirs)) return false;
  for (size_t i = 0; i < GS_MAX(ours->inputs.count, theirs->inputs.count); i++)
    if (!stand_alike(c, input_at(ours, i), gs_corresponding_input(c, ours, theirs, i))) return false;
  return true;
}

bool gs_inputs_are_reordered(const gs_comparison *c, const gs_node *ours, const gs_node *theirs) {
  if (!have_one_op(c, ours, theirs) || ours->inputs.count != theirs->inputs.count ||
      gs_node_has_any(ours, GS_COMMUTES) || gs_nodes_correspond(c, ours, theirs))
    return false;
  for (size_t i = 0; i < ours->inputs.count; i++) {
    bool has_ours = false, has_theirs = false;
    for (size_t j = 0; j < ours->inputs.count; j++) {
      has_ours |= stand_alike(c, ours->inputs.items[i], theirs->inputs.items[j]);
      has_theirs |= stand_alike(c, ours->inputs.items[j], theirs->inputs.items[i]);
    }
    if (!has_ours || !has_theirs) return false;
  }
  return true;
}

static size_t differing_weights(const gs_comparison *c, const gs_node *ours, const gs_node *theirs) {
  size_t count = 0;
  for (size_t i = 0; i < ours->inputs.count; i++) {
    gs_id id = ours->inputs.items[i];
    if (id != GS_NONE && c->roundings[id].coarsest)
      count +=
          !gs_compare_weights(c, id, gs_corresponding_input(c, ours, theirs, i), &(gs_tolerance){0}).agrees;
  }
  return count;
}

// ---- Structure

static gs_status propose(gs_comparison *c, gs_id ours, gs_id theirs, gs_id_list *proposed) {
  if (!is_open(c, ours) || theirs == GS_NONE || !c->reference->latest[theirs] ||
      !gs_are_of_one_kind(c, ours, theirs))
    return GS_OK;
  set_partner(c, ours, theirs, GS_BY_STRUCTURE);
  if (c->first_matches[theirs] == GS_NONE) c->first_matches[theirs] = ours;
  return gs_vector_push(proposed, ours) ? GS_OK : gs_out_of_memory(c->err);
}

static gs_status propose_all(gs_comparison *c, gs_ids ours, gs_ids theirs, gs_id_list *proposed) {
  for (size_t i = 0; i < GS_MIN(ours.count, theirs.count); i++)
    GS_TRY(propose(c, ours.items[i], theirs.items[i], proposed));
  return GS_OK;
}

// Nodes that share a weight which no other has are the same node.
static gs_status pair_at_weight(gs_comparison *c, gs_id id, gs_id_list *proposed) {
  const gs_pair *pair = &c->pairs[id];
  if (!pair->is_unique || !gs_pair_is_matched(pair)) return GS_OK;
  gs_ids ours = c->ours->values.items[id].consumers,
         theirs = c->theirs->values.items[pair->partner].consumers;
  if (ours.count != 1 || theirs.count != 1) return GS_OK;
  const gs_node *a = &c->ours->nodes.items[ours.items[0]], *b = &c->theirs->nodes.items[theirs.items[0]];
  return have_one_op(c, a, b) ? propose_all(c, a->outputs, b->outputs, proposed) : GS_OK;
}

// A node that wrongly does nothing, such as a loop of no trips, gives a value that is paired with its input's
// partner.
static void reopen(gs_comparison *c, gs_id ours, gs_id theirs) {
  gs_pair *pair = &c->pairs[ours];
  if (pair->by != GS_BY_VALUE || pair->is_unmatched || pair->is_reopened || c->constants[ours] ||
      c->first_matches[pair->partner] == ours || c->first_matches[theirs] != GS_NONE)
    return;
  set_partner(c, ours, theirs, GS_BY_STRUCTURE);
  c->has_reopened = pair->is_reopened = true;
}

// Partners that come from one operator, with the same weights, come from partners.
static gs_status pair_backwards(gs_comparison *c, gs_id id, gs_id_list *proposed) {
  const gs_node *ours = gs_producer_of(c->ours, id),
                *theirs = gs_producer_of(c->theirs, c->pairs[id].partner);
  if (!have_one_op(c, ours, theirs) || differing_weights(c, ours, theirs) ||
      gs_inputs_are_reordered(c, ours, theirs))
    return GS_OK;
  GS_EACH (a, ours->bodies)
    GS_EACH (b, theirs->bodies) {
      const gs_block *our_body = &c->ours->blocks.items[*a], *their_body = &c->theirs->blocks.items[*b];
      if (!strcmp(our_body->label, their_body->label) && our_body->outputs.count == their_body->outputs.count)
        GS_TRY(propose_all(c, our_body->outputs, their_body->outputs, proposed));
    }
  for (size_t i = 0; i < ours->inputs.count; i++) {
    gs_id a = ours->inputs.items[i], b = gs_corresponding_input(c, ours, theirs, i);
    if (a == GS_NONE || b == GS_NONE || c->roundings[a].count != c->reference->roundings[b].count) continue;
    reopen(c, a, b);
    GS_TRY(propose(c, a, b, proposed));
  }
  return GS_OK;
}

// Of several counterparts, such as the projections of one attention layer, the one with most weights in
// common.
static gs_status pair_forwards(gs_comparison *c, const gs_node *node, gs_id_list *proposed) {
  if (!node->outputs.count || !is_open(c, node->outputs.items[0])) return GS_OK;
  const gs_node *best = NULL;
  GS_EACH (input, node->inputs) {
    if (*input == GS_NONE || c->constants[*input] || !c->pairs[*input].by) continue;
    GS_EACH (consumer, c->theirs->values.items[c->pairs[*input].partner].consumers) {
      const gs_node *counterpart = &c->theirs->nodes.items[*consumer];
      gs_id output = counterpart->outputs.count ? counterpart->outputs.items[0] : GS_NONE;
      if (output != GS_NONE && c->first_matches[output] == GS_NONE &&
          (gs_nodes_correspond(c, node, counterpart) || gs_inputs_are_reordered(c, node, counterpart)) &&
          (!best || differing_weights(c, node, counterpart) < differing_weights(c, node, best)))
        best = counterpart;
    }
  }
  return best ? propose_all(c, node->outputs, best->outputs, proposed) : GS_OK;
}

// What was only proposed is proposed afresh, as each replay matches more.
static gs_status propose_partners(gs_comparison *c, gs_id_list *proposed) {
  bool drops_names = names_mislead(c);
  GS_EACH (id, c->unmatched) {
    gs_pair *pair = &c->pairs[*id];
    if (!pair->is_fixed && !pair->is_confirmed &&
        (pair->by == GS_BY_STRUCTURE || (pair->by == GS_BY_NAME && drops_names)))
      set_partner(c, *id, GS_NONE, GS_UNPAIRED);
    if (pair->by && !c->constants[*id] && !gs_vector_push(proposed, *id)) return gs_out_of_memory(c->err);
  }
  for (gs_id id = 0; id < c->ours->values.count; id++) GS_TRY(pair_at_weight(c, id, proposed));
  for (size_t i = 0; i < proposed->count; i++) GS_TRY(pair_backwards(c, proposed->items[i], proposed));
  GS_EACH (node, c->ours->nodes) GS_TRY(pair_forwards(c, node, proposed));
  return GS_OK;
}

// ---- Confirming

static gs_status visit(gs_comparison *c, gs_ids ids, gs_id_list *list) {
  GS_EACH (id, ids) {
    if (*id == GS_NONE || !c->pairs[*id].is_unmatched || c->constants[*id] || c->pairs[*id].mark == c->walk)
      continue;
    c->pairs[*id].mark = c->walk;
    if (!gs_vector_push(list, *id)) return gs_out_of_memory(c->err);
  }
  return GS_OK;
}

static gs_status visit_operands(gs_comparison *c, gs_id id, gs_id_list *list) {
  const gs_value *value = &c->ours->values.items[id];
  gs_id producer = gs_is_body_input(value) ? c->ours->blocks.items[value->block].owner : value->producer;
  const gs_node *node = producer == GS_NONE ? NULL : &c->ours->nodes.items[producer];
  if (!node || gs_node_has_any(node, GS_READS_SHAPE)) return GS_OK;
  GS_EACH (body, node->bodies) GS_TRY(visit(c, c->ours->blocks.items[*body].outputs, list));
  return visit(c, node->inputs, list);
}

gs_status gs_walk_back(gs_comparison *c, gs_id from, gs_id_list *list) {
  size_t next = list->count;
  GS_TRY(visit_operands(c, from, list));
  while (next < list->count) GS_TRY(visit_operands(c, list->items[next++], list));
  return GS_OK;
}

// In a run that has not ended, what has yet to be read stands in for the outputs.
static bool is_result(const gs_comparison *c, gs_id id) {
  if (c->pairs[id].is_fixed || (gs_is_output(c->theirs, c->pairs[id].partner) && gs_is_output(c->ours, id)))
    return true;
  GS_EACH (consumer, c->ours->values.items[id].consumers) {
    gs_ids outputs = c->ours->nodes.items[*consumer].outputs;
    if (!c->run->complete && outputs.count && outputs.items[0] != GS_NONE &&
        !c->pairs[outputs.items[0]].is_seen)
      return true;
  }
  return false;
}

static gs_status confirm_first(gs_comparison *c, gs_id_list *list, bool *out_confirmed) {
  enum { HARMLESS, REACHES_RESULT, ACCOUNTED_FOR };
  uint8_t *states = GS_ARENA_NEW(&c->arena, uint8_t, c->ours->values.count);
  if (!states) return gs_out_of_memory(c->err);
  c->walk++;
  GS_EACH (id, c->unmatched) {
    if (!is_result(c, *id)) continue;
    states[*id] = REACHES_RESULT;
    GS_TRY(gs_walk_back(c, *id, list));
  }
  GS_EACH (id, *list) states[*id] = REACHES_RESULT;

  GS_EACH (id, c->unmatched) {
    const gs_value *value = &c->ours->values.items[*id];
    if (states[*id] == HARMLESS || value->producer == GS_NONE) continue;
    c->walk++;
    list->count = 0;
    GS_TRY(visit_operands(c, *id, list));
    for (size_t i = 0; i < list->count; i++) {
      if (states[list->items[i]] == ACCOUNTED_FOR) states[*id] = ACCOUNTED_FOR;
      if (gs_is_body_input(&c->ours->values.items[list->items[i]]))
        GS_TRY(visit_operands(c, list->items[i], list));
    }
    gs_pair *pair = &c->pairs[*id];
    if (states[*id] == ACCOUNTED_FOR || !pair->by || pair->is_confirmed) continue;
    states[*id] = ACCOUNTED_FOR;
    *out_confirmed = pair->is_confirmed = true;
  }
  return GS_OK;
}

gs_status gs_pair_by_structure(gs_comparison *c, bool *out_has_more) {
  *out_has_more = c->has_reopened = false;
  if (c->is_npz) return GS_OK;
  gs_id_list list = {0};
  gs_status status = propose_partners(c, &list);
  list.count = 0;
  *out_has_more = c->has_reopened;
  if (status == GS_OK && !c->has_reopened) status = confirm_first(c, &list, out_has_more);
  gs_vector_free(&list);
  return status;
}
