#include "debug/fault/tape_facts.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "debug/fault/suspicion.h"
#include "debug/state.h"
#include "tensor/convert.h"
#include "tensor/inspect.h"
#include "tensor/summary.h"

// A fact's `slot` holds its sort, then its place in a sequence, and then its slot or, for a source, its
// value. One inside a fused node has its inner node for the place, and the slot by which the trail came in.
enum { INNER = GS_TAPE_BODY_INPUT + 1, PRESENT, UNKNOWN, SORT_SHIFT = 60, MEMBER_SHIFT = 28 };

static unsigned sort_of(const gs_fact *fact) { return (unsigned)(fact->id.slot >> SORT_SHIFT); }
static size_t member_of(const gs_fact *fact) { return (uint32_t)(fact->id.slot >> MEMBER_SHIFT); }
static gs_id slot_of(const gs_fact *fact) { return fact->id.slot & ((1u << MEMBER_SHIFT) - 1); }

static double number_at(const gs_tensor *tensor, size_t offset) {
  return gs_element_get(tensor->dtype, tensor->data, offset);
}

bool gs_worst_element(gs_tensor *tensor, size_t *out_offset) {
  if (gs_tensor_is_finite(tensor, NULL)) return false;
  gs_summary summary = gs_tensor_summary(tensor, NULL);
  double worst = summary.nan ? NAN : summary.posinf ? INFINITY : -INFINITY;
  for (size_t start = 0; gs_tensor_find_nonfinite(tensor, start, false, out_offset); start = *out_offset + 1)
    if (number_at(tensor, *out_offset) == worst || isnan(number_at(tensor, *out_offset))) return true;
  return false;
}

static gs_fact fact_of(gs_fact_id id, const gs_value *value, gs_tensor *tensor, size_t offset) {
  gs_fact fact = {id, value, value->name, tensor->shape, .offset = offset, .dtype = tensor->dtype};
  if (offset < tensor->count) fact.number = number_at(tensor, offset);
  if (fact.number == 0 || !gs_tensor_is_finite(tensor, NULL)) fact.summary = gs_tensor_summary(tensor, NULL);
  return fact;
}

// It goes under its maker's name for it.
gs_fact gs_tape_fact(gs_tape *tape, gs_tensor *tensor, gs_id value, size_t offset) {
  const gs_tape_tensor *known = gs_tape_look_up(tape, tensor);
  const gs_replay *run = &tape->replay;
  gs_fact_id id = {run->root, run->step, run->run, .slot = (uint64_t)UNKNOWN << SORT_SHIFT};
  if (known) {
    id.event = known->event;
    id.slot = (uint64_t)known->sort << SORT_SHIFT | known->member << MEMBER_SHIFT |
              (known->sort == GS_TAPE_SOURCE ? known->value : known->slot);
  }
  gs_fact fact = fact_of(id, &run->root->values.items[known ? known->value : value], tensor, offset);
  fact.is_mask = known && !known->origin && gs_summary_nonfinite(&fact.summary);
  return fact;
}

gs_fact gs_present_parameter_fact(gs_tape_facts *f, const gs_observation *seen, size_t offset) {
  f->present = seen->tensor;
  gs_fact_id id = {seen->root, seen->step, seen->run + (seen->tensor->stamp.root == seen->root),
                   .slot = (uint64_t)PRESENT << SORT_SHIFT};
  return fact_of(id, seen->value, seen->tensor, offset);
}

// ---- Tapes

typedef struct lookout {
  gs_id value;
  gs_tensor *latest;
} lookout;

static gs_status see_source(void *context, const gs_position *at, gs_id value, gs_tensor **tensor,
                            gs_error *err) {
  (void)at, (void)err;
  lookout *l = context;
  if (value == l->value) gs_tensor_replace(&l->latest, gs_tensor_retain(*tensor));
  return GS_OK;
}

// A body's input is seen only where a node uses it.
static gs_status see_node(void *context, const gs_position *at, const gs_node_report *report, gs_error *err) {
  for (size_t i = 0; i < at->node->inputs.count; i++)
    see_source(context, at, at->node->inputs.items[i], (gs_tensor **)&report->inputs[i], err);
  for (size_t i = 0; i < at->node->outputs.count; i++)
    see_source(context, at, at->node->outputs.items[i], (gs_tensor **)&report->outputs[i], err);
  return GS_OK;
}

static void see_entry(void *context, const gs_position *at, gs_id block, gs_tensor *const *values) {
  lookout *l = context;
  GS_EACH (input, at->root->blocks.items[block].inputs)
    if (*input == l->value && values[*input] != l->latest) gs_tensor_replace(&l->latest, NULL);
}

gs_status gs_tape_record_to_value(gs_debugger *d, gs_replay replay, gs_id value, size_t member, size_t offset,
                                  gs_tape **tape, gs_fact *out_fact, gs_error *err) {
  lookout l = {.value = value};
  replay.observer =
      &(gs_observer){.source = see_source, .entered = see_entry, .node = see_node, .context = &l};
  gs_tape_destroy(*tape);
  *tape = NULL;
  gs_status status = gs_tape_record(d, replay, tape, err);
  gs_members members = gs_tensor_members(&l.latest);
  if (status == GS_OK && member < members.count && offset < members.items[member]->count)
    *out_fact = gs_tape_fact(*tape, members.items[member], value, offset);
  else if (status == GS_OK)
    status = gs_fail(err, GS_NOT_FOUND, "no node has used '%s' yet; step on, or ask of its source",
                     replay.root->values.items[value].name);
  gs_tensor_release(l.latest);
  return status;
}

static bool is_of_run(const gs_tape *tape, const gs_fact_id *id) {
  return tape && tape->replay.root == id->owner && tape->replay.run == id->run && !tape->replay.variation;
}

static gs_status tape_of(gs_tape_facts *f, const gs_fact_id *id, gs_tape **out_tape, gs_error *err) {
  if (!is_of_run(f->home, id) && !is_of_run(f->other, id)) {
    gs_tape_destroy(f->other);
    f->other = NULL;
    GS_TRY(gs_tape_record(f->debugger, (gs_replay){.root = id->owner, .step = id->step, .run = id->run},
                          &f->other, err));
  }
  *out_tape = is_of_run(f->home, id) ? f->home : f->other;
  return GS_OK;
}

void gs_tape_facts_free(gs_tape_facts *f) {
  gs_decomposition_free(&f->inside);
  gs_tensor_release(f->fused_output);
  gs_tape_destroy(f->home);
  gs_tape_destroy(f->other);
}

// Where a fact's tensor is. Each may be NULL, and all are borrowed until the next is found.
typedef struct location {
  gs_tape *tape;
  const gs_tape_entry *entry;
  gs_tensor *tensor;
} location;

static gs_status locate(gs_tape_facts *f, const gs_fact *fact, location *out, gs_error *err) {
  unsigned sort = sort_of(fact);
  *out = (location){.tensor = sort == PRESENT ? f->present : NULL};
  if (sort >= PRESENT) return GS_OK;
  GS_TRY(tape_of(f, &fact->id, &out->tape, err));
  if (sort != GS_TAPE_SOURCE) GS_TRY(gs_tape_seek(out->tape, fact->id.event, &out->entry, err));
  if (sort != GS_TAPE_SOURCE && (!out->entry || out->entry->position.event != fact->id.event))
    return gs_fail(err, GS_INTERNAL, "the run went another way when it was computed again");
  gs_tensor *const *place = sort == GS_TAPE_SOURCE       ? out->tape->sources
                            : sort == GS_TAPE_BODY_INPUT ? out->entry->inputs
                                                         : out->entry->outputs;
  gs_members members = gs_tensor_members(&place[slot_of(fact)]);
  size_t member = sort == INNER ? 0 : member_of(fact);
  if (member >= members.count)
    return gs_fail(err, GS_INTERNAL, "'%s' came out otherwise when it was computed again", fact->name);
  out->tensor = members.items[member];
  return GS_OK;
}

// ---- Guessing, where an operator does not list its sources

typedef struct guess {
  gs_tape *tape;
  const gs_fact *result;
  gs_derivation *out;
  uintptr_t origin;
  bool failed;
} guess;

static bool find_number(const gs_tensor *tensor, double number, size_t *offset) {
  size_t start = *offset, distance = 0;
  for (size_t next = start; gs_tensor_find_nonfinite(tensor, next, false, offset);
       next = (*offset + 1) % tensor->count) {
    size_t further = (*offset + tensor->count - start) % tensor->count + 1;
    if (further <= distance) break;  // it has come round
    if (number_at(tensor, *offset) == number || (isnan(number) && isnan(number_at(tensor, *offset))))
      return true;
    distance = further;
  }
  *offset = start;
  return false;
}

// Adds the element that equals the result, the one at `likely` if that does; or, unless the node only copies,
// one that is not finite. The tensor is listed in any case, for the mask rule.
static void guess_in(guess *g, gs_tensor *const *operand, gs_id value, size_t likely) {
  double number = g->result->number;
  GS_EACH (member, gs_tensor_members(operand)) {
    gs_tensor *tensor = *member;
    if (!tensor->count) continue;
    size_t offset = likely % tensor->count;
    bool is_finite = gs_tensor_is_finite(tensor, NULL),
         is_found = (isfinite(number) ? is_finite && number_at(tensor, offset) == number
                                      : !is_finite && find_number(tensor, number, &offset)) ||
                    (!g->out->is_copy && gs_worst_element(tensor, &offset));
    gs_fact fact = gs_tape_fact(g->tape, tensor, value, offset);
    fact.summary = gs_tensor_summary(tensor, NULL);
    const gs_tape_tensor *known = gs_tape_look_up(g->tape, tensor);
    if (is_found && known) g->origin = gs_merge_origins(g->origin, known->origin);
    g->failed |= is_found ? !gs_derivation_add(g->out, &fact) : !gs_vector_push(&g->out->tensors, fact);
  }
}

static bool guess_in_entry(guess *g, const gs_tape_entry *entry, gs_id value, size_t depth,
                           bool any_iteration) {
  const gs_node *node = entry->position.node;
  for (size_t i = 0; i < node->inputs.count + node->outputs.count; i++) {
    bool is_input = i < node->inputs.count;
    gs_tensor *const *part = is_input ? &entry->inputs[i] : &entry->outputs[i - node->inputs.count];
    if ((is_input ? node->inputs.items[i] : node->outputs.items[i - node->inputs.count]) != value ||
        !(*part)->count)
      continue;
    if (any_iteration ||
        entry->position.frames[depth].iteration == (int64_t)(g->result->offset / (*part)->count))
      guess_in(g, part, value, g->result->offset);
    if (!g->out->operands.count) g->out->tensors.count = 0;
    break;
  }
  return g->out->operands.count;
}

// An output that a Loop or Scan stacked from its iterations: the one that the offset points to comes first.
static gs_status guess_in_body(guess *g, gs_position owner, gs_error *err) {
  const gs_block *body = &owner.root->blocks.items[owner.node->bodies.items[0]];
  size_t index =
      body->outputs.count - owner.node->outputs.count + slot_of(g->result);  // a Loop's condition is first
  for (int any_iteration = 0; index < body->outputs.count && any_iteration < 2; any_iteration++) {
    const gs_tape_entry *entry;
    for (uint64_t event = owner.event - 1;; event = entry->position.event - 1) {
      GS_TRY(gs_tape_seek(g->tape, event, &entry, err));
      if (!entry || entry->position.depth <= owner.depth) break;
      if (!guess_in_entry(g, entry, body->outputs.items[index], owner.depth, any_iteration)) continue;
      if (!any_iteration &&
          g->result->offset % g->out->tensors.items->summary.count == g->out->operands.items->offset)
        g->out->certainty = GS_EXACT;
      return GS_OK;
    }
  }
  return GS_OK;
}

static gs_status guess_operands(gs_tape_facts *f, const gs_fact *fact, location at, gs_derivation *out,
                                gs_error *err) {
  const gs_node *node = at.entry->position.node;
  guess g = {at.tape, fact, out, 0, false};
  assert(node);
  out->certainty = GS_GUESSED;
  out->is_copy =
      sort_of(fact) == GS_TAPE_BODY_INPUT || node->bodies.count || gs_traits_of(node)->flags & GS_SELECTS;
  if (sort_of(fact) == GS_TAPE_BODY_INPUT) {
    const gs_position *use = &at.entry->position;
    size_t iteration = use->depth ? (size_t)GS_MAX(use->frames[use->depth - 1].iteration, 0) : 0;
    guess_in(&g, &gs_tape_look_up(at.tape, at.tensor)->whole, GS_NONE,
             iteration * at.tensor->count + fact->offset);
  } else {
    if (node->bodies.count) {
      GS_TRY(guess_in_body(&g, at.entry->position, err));
      GS_TRY(locate(f, fact, &at, err));
      out->position = at.entry->position;
    }
    for (size_t i = 0;
         i < node->inputs.count + node->captures.count && !(node->bodies.count && out->operands.count); i++)
      guess_in(&g, &at.entry->inputs[i],
               i < node->inputs.count ? node->inputs.items[i] : node->captures.items[i - node->inputs.count],
               fact->offset);
  }
  if (out->certainty == GS_GUESSED && g.origin == GS_SEVERAL_ORIGINS) out->certainty = GS_AMBIGUOUS;
  if (out->is_copy && !out->operands.count && !isfinite(fact->number)) out->certainty = GS_MISSING;
  return g.failed ? gs_out_of_memory(err) : GS_OK;
}

// ---- Inside a fused node

// The inner node that made the fact, or NULL. A host's backend may have computed the node in another way.
static gs_status find_inner(gs_tape_facts *f, const gs_fact *fact, const location *at,
                            const gs_inner_node **out_inner, gs_error *err) {
  const gs_abilities *executor = &f->debugger->abilities;
  *out_inner = NULL;
  if (!at->entry || !at->tensor || at->tensor->is_edit || sort_of(fact) == GS_TAPE_BODY_INPUT) return GS_OK;
  if (f->fused_output != at->tensor) {
    gs_decomposition_free(&f->inside);
    gs_tensor_replace(&f->fused_output, NULL);
    gs_node_report report = {.inputs = at->entry->inputs, .outputs = at->entry->outputs};
    GS_TRY(executor->decompose(executor->context, at->entry->position.node, &report, &f->inside, err));
    f->fused_output = gs_tensor_retain(at->tensor);
    const gs_tensor *again = f->inside.outputs ? f->inside.outputs[slot_of(fact)] : NULL;
    if (!again || gs_tensor_bytes(again) != gs_tensor_bytes(at->tensor) ||
        memcmp(again->data, at->tensor->data, gs_tensor_bytes(again)) != 0)
      gs_decomposition_free(&f->inside);
  }
  if (f->inside.outputs)
    *out_inner = sort_of(fact) == INNER
                     ? &f->inside.nodes.items[member_of(fact)]
                     : gs_decomposition_maker(&f->inside, f->inside.outputs[slot_of(fact)]);
  return GS_OK;
}

// An operand of the result's node, or of its inner node.
static gs_fact operand_fact(const gs_tape_facts *f, const gs_fact *result, const location *at,
                            gs_tensor *tensor, size_t offset) {
  const gs_inner_node *maker = gs_decomposition_maker(&f->inside, tensor);
  if (!maker)
    return gs_tape_fact(at->tape, tensor, at->entry->position.node->outputs.items[slot_of(result)], offset);
  gs_fact fact = fact_of(result->id, result->value, tensor, offset);
  fact.id.slot = (uint64_t)INNER << SORT_SHIFT | (uint64_t)(maker - f->inside.nodes.items) << MEMBER_SHIFT |
                 slot_of(result);
  fact.name = maker->stage;
  return fact;
}

// ---- The engine's questions

static gs_status list_sources(const gs_tape_facts *f, const gs_fact *fact, const location *at,
                              gs_tensor *const *tensors, const gs_sources *sources, gs_derivation *out,
                              gs_error *err) {
  if (!gs_vector_reserve(&out->operands, sources->elements.count)) return gs_out_of_memory(err);
  size_t inputs[2] = {SIZE_MAX, SIZE_MAX}, places[2] = {0};  // the last two, as factors take turns
  GS_EACH (source, sources->elements) {
    gs_tensor *tensor = tensors[source->input];
    size_t which = source->input == inputs[1];
    if (source->input != inputs[which]) {
      inputs[1] = inputs[0], places[1] = places[0];
      inputs[0] = source->input, places[0] = out->tensors.count;
      if (!gs_vector_push(&out->tensors, operand_fact(f, fact, at, tensor, source->offset)))
        return gs_out_of_memory(err);
    }
    out->operands.items[out->operands.count++] =
        (struct gs_operand){places[which], source->offset, number_at(tensor, source->offset)};
  }
  out->is_copy = sources->is_copy;
  return GS_OK;
}

// The only inner nodes that list no sources are products of integers, where no trail of a NaN leads.
static gs_status derive_inner(gs_tape_facts *f, const gs_fact *fact, const location *at,
                              const gs_inner_node *inner, gs_derivation *out, gs_error *err) {
  const gs_abilities *executor = &f->debugger->abilities;
  gs_node_report report = {.inputs = inner->inputs, .outputs = &inner->output};
  gs_sources sources;
  GS_TRY(executor->sources(executor->context, &inner->node, &report, 0, fact->offset, &sources, err));
  gs_status status = list_sources(f, fact, at, inner->inputs, &sources, out, err);
  gs_vector_free(&sources.elements);
  out->kernel = inner->node.op;
  if (sources.approximate) out->certainty = GS_MISSING;
  if (sources.is_copy && !out->operands.count) out->provenance = GS_FROM_CONSTANT;
  return status;
}

static gs_status derive_output(gs_tape_facts *f, const gs_fact *fact, const location *at, gs_derivation *out,
                               gs_error *err) {
  const gs_abilities *executor = &f->debugger->abilities;
  const gs_node *node = at->entry->position.node;
  const gs_inner_node *inner;
  GS_TRY(find_inner(f, fact, at, &inner, err));
  if (inner) return derive_inner(f, fact, at, inner, out, err);
  gs_node_report report = {.inputs = at->entry->inputs, .outputs = at->entry->outputs};
  gs_sources sources = {.approximate = true};
  if (!node->bodies.count)
    GS_TRY(executor->sources(executor->context, node, &report, slot_of(fact), fact->offset, &sources, err));
  gs_status status = sources.approximate ? guess_operands(f, fact, *at, out, err)
                                         : list_sources(f, fact, at, report.inputs, &sources, out, err);
  gs_vector_free(&sources.elements);
  bool has_bad_operand = false;
  GS_EACH (operand, out->operands) has_bad_operand |= !isfinite(operand->number);
  if (!node->bodies.count && !has_bad_operand &&
      ((sources.is_copy && !out->operands.count) ||
       (!isfinite(fact->number) && !gs_node_makes_from_inputs_alone(node)))) {
    out->provenance = GS_FROM_CONSTANT;
    out->certainty = GS_EXACT;
    out->operands.count = 0;
  }
  return status;
}

// Gives whether the tensor was made in the run, and is no source.
static bool place_maker(const gs_fact *fact, const location *at, gs_derivation *out) {
  out->position = (gs_position){.step = fact->id.step, .run = fact->id.run, .root = fact->id.owner};
  if (sort_of(fact) == GS_TAPE_OUTPUT || sort_of(fact) == INNER) out->position = at->entry->position;
  if (!at->tensor) out->certainty = GS_MISSING;
  if (at->tensor && at->entry && !at->tensor->is_edit) return true;
  out->provenance = at->tensor ? gs_provenance_of(fact->value, at->tensor) : GS_FROM_INPUT;
  return false;
}

gs_status gs_tape_derive(void *facts, const gs_fact *fact, gs_derivation *out, gs_error *err) {
  location at;
  GS_TRY(locate(facts, fact, &at, err));
  if (!place_maker(fact, &at, out)) return GS_OK;
  return out->position.node ? derive_output(facts, fact, &at, out, err)
                            : guess_operands(facts, fact, at, out, err);
}

gs_status gs_tape_find_maker(void *facts, const gs_fact *fact, gs_derivation *out,
                             gs_tensor *const **out_inputs, gs_error *err) {
  location at;
  GS_TRY(locate(facts, fact, &at, err));
  *out_inputs = place_maker(fact, &at, out) ? at.entry->inputs : NULL;
  return GS_OK;
}

static gs_status last_write(void *context, const gs_fact *source, gs_last_write *out, gs_error *err) {
  gs_tape_facts *f = context;
  gs_debugger *d = f->debugger;
  location at;
  GS_TRY(locate(f, source, &at, err));
  gs_stamp stamp = at.tensor && !at.entry ? at.tensor->stamp : (gs_stamp){0};
  if (!stamp.root || !gs_root_of(d, stamp.root) ||
      (stamp.root == source->id.owner && stamp.run >= source->id.run))
    return GS_OK;
  if (f->verdicts && stamp.step >= f->verdicts->first_step) {
    bool was_bad = stamp.step >= f->verdicts->first_bad_step && stamp.step <= f->verdicts->last_bad_step;
    if (was_bad || isinf(source->number))
      return out->outcome = was_bad ? GS_WRITE_REPORTED : GS_WRITE_PASSED, GS_OK;
  }
  if (source->value->kind == GS_PARAMETER && d->abilities.earliest) {
    const gs_graph *root = source->id.owner;
    assert(root);
    const gs_tensor *earliest = d->abilities.earliest(
        d->abilities.context, root, (gs_id)(source->value - root->values.items), stamp.step, source->offset);
    if (earliest && earliest->stamp.root) stamp = earliest->stamp;
  }
  GS_TRY(
      gs_debugger_progress(d, "following the cause back through steps", f->first_step - stamp.step, 0, err));
  out->position = (gs_position){.step = stamp.step, .run = stamp.run, .root = stamp.root};
  gs_status status =
      gs_tape_record_to_value(d, (gs_replay){.root = stamp.root, .step = stamp.step, .run = stamp.run},
                              stamp.value, stamp.member, source->offset, &f->other, &out->fact, err);
  out->outcome = status == GS_OK ? GS_WRITE_FOUND : GS_WRITE_FORGOTTEN;
  return status == GS_OUT_OF_RANGE || status == GS_NOT_FOUND ? GS_OK : status;
}

gs_status gs_tape_follow(gs_tape_facts *f, gs_cause *cause, const gs_fact *fact, gs_error *err) {
  f->first_step = fact->id.step;
  gs_fact_source source = {
      .derive = gs_tape_derive, .last_write = last_write, .context = f, .follows_elements = true};
  GS_TRY(gs_cause_follow(cause, &source, fact, err));
  if (cause->was_reported) return GS_OK;
  location at;
  const gs_cause_link *origin = &cause->path.items[cause->origin];
  GS_TRY(locate(f, &origin->fact, &at, err));
  size_t count = origin->position.node ? origin->position.node->inputs.count : 0;
  if (!gs_vector_reserve(&cause->operands, count)) return gs_out_of_memory(err);
  cause->tensor = gs_tensor_retain(at.tensor);
  for (size_t i = 0; at.entry && i < count; i++)
    cause->operands.items[cause->operands.count++] = gs_tensor_retain(at.entry->inputs[i]);
  const gs_inner_node *inner;
  GS_TRY(find_inner(f, &origin->fact, &at, &inner, err));
  if (!inner || cause->intended) return GS_OK;
  gs_error where;
  gs_error_set(&where, "Inside it, that is the step '%s' (%s).", inner->stage, inner->node.op);
  return gs_cause_remark(cause, where.message, false, err);
}
