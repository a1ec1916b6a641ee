// The walk from a non-finite element back to its origin.
//
// A NaN operand is always to blame. An infinite one may be a mask, which shows only at the end of its trail;
// so each node with infinite operands is a fork, to come back to if the trail that was tried ends in a mask.
// When all of a fork's trails do, a NaN there is the origin, and an infinity is a mask too.
#include "debug/cause.h"

#include <inttypes.h>
#include <math.h>

#include "debug/trail.h"
#include "tensor/convert.h"
#include "tensor/inspect.h"
#include "tensor/summary.h"

enum { MOST_SUSPECTS = 4, MOST_RETREATS = 4096 };

const char *const gs_role_names[GS_ROLE_LIMIT] = {[GS_ROLE_CARRIED] = "carried",
                                                  [GS_ROLE_ORIGIN] = "origin",
                                                  [GS_ROLE_ZERO] = "zero",
                                                  [GS_ROLE_EXTREME] = "extreme",
                                                  [GS_ROLE_OPERAND] = "operand"};

typedef struct fork_in_trail {
  gs_spot spot, suspects[MOST_SUSPECTS];
  size_t suspect_count, tried, link;
} fork_in_trail;

typedef struct walk {
  gs_debugger *debugger;
  gs_cause *cause;
  const gs_verdicts *verdicts;
  gs_operand_spots operands;
  GS_VECTOR(fork_in_trail) forks;
  GS_VECTOR(gs_tape *) tapes;  // of the earlier runs that it has gone into
  size_t retreats;
  gs_error *err;
} walk;

const char *gs_link_node(const gs_cause_link *link) {
  return link->position.node ? link->position.node->name : link->element.value->name;
}

const char *gs_link_op(const gs_cause_link *link) {
  return link->position.node                         ? link->position.node->op
         : link->element.value->kind == GS_PARAMETER ? "Parameter"
                                                     : "Input";
}

gs_cause *gs_cause_create(void) {
  gs_cause *cause = calloc(1, sizeof *cause);
  if (cause) cause->reason = cause->background = cause->remedy = "";
  return cause;
}

static void release_operands(gs_cause *cause) {
  GS_EACH (operand, cause->operands) gs_tensor_release(*operand);
  gs_vector_free(&cause->operands);
}

void gs_cause_destroy(gs_cause *cause) {
  if (!cause) return;
  release_operands(cause);
  gs_tensor_release(cause->tensor);
  gs_vector_free(&cause->path);
  gs_arena_free(&cause->arena);
  free(cause);
}

// ---- Choosing an operand

static void add_suspect(fork_in_trail *f, const gs_spot *spot) {
  for (size_t i = 0; i < f->suspect_count; i++)
    if (f->suspects[i].tensor == spot->tensor && f->suspects[i].offset == spot->offset) return;
  if (f->suspect_count < MOST_SUSPECTS) f->suspects[f->suspect_count++] = *spot;
}

// Masks are mostly -inf and come in runs, so +inf is tried first, and of each sign the first and the last.
static void choose_suspects(const gs_operand_spots *operands, fork_in_trail *f) {
  double result = gs_spot_number(&f->spot),
         signs[] = {result < 0 ? -INFINITY : INFINITY, result < 0 ? INFINITY : -INFINITY};
  GS_EACH (operand, operands->spots)
    if (isnan(gs_spot_number(operand)) && !f->suspect_count) add_suspect(f, operand);
  if (f->suspect_count) return;
  for (size_t sign = 0; sign < GS_COUNT(signs); sign++) {
    const gs_spot *last = NULL;
    GS_EACH (operand, operands->spots) {
      if (gs_spot_number(operand) != signs[sign]) continue;
      if (!last) add_suspect(f, operand);
      last = operand;
    }
    if (last) add_suspect(f, last);
  }
}

// ---- Into earlier runs

static bool was_judged(const walk *w, const gs_tensor *tensor) {
  return w->verdicts && tensor->stamp.root && tensor->stamp.step >= w->verdicts->first_step;
}

static bool is_needed(const walk *w, const gs_tape *tape) {
  GS_EACH (f, w->forks)
    if (f->spot.tape == tape) return true;
  return false;
}

// A value that has only gone round and round from step to step is shown once.
static void cut_round_trip(walk *w) {
  gs_cause *cause = w->cause;
  const gs_cause_link *last = &cause->path.items[cause->path.count - 1];
  size_t first = w->forks.count ? w->forks.items[w->forks.count - 1].link + 1 : 0;
  for (size_t i = first; i + 1 < cause->path.count; i++) {
    gs_cause_link *link = &cause->path.items[i];
    if (link->position.node || link->element.value != last->element.value ||
        !gs_shape_equal(&link->element.index, &last->element.index))
      continue;
    link->text = last->text;
    cause->path.count = i + 1;
    return;
  }
}

// Leaves `*spot` as it is if the source was not made by a run that can be replayed.
static gs_status cross_to_maker(walk *w, gs_spot *spot) {
  gs_debugger *d = w->debugger;
  const gs_tape *from = spot->tape;
  const gs_tensor *tensor = spot->tensor;
  if (!gs_root_of(d, tensor->stamp.root) ||
      (tensor->stamp.root == from->root && tensor->stamp.run >= from->run))
    return GS_OK;
  if (was_judged(w, tensor)) {
    w->cause->is_known =
        tensor->stamp.step >= w->verdicts->first_bad_step && tensor->stamp.step <= w->verdicts->last_bad_step;
    if (w->cause->is_known || isinf(gs_spot_number(spot))) return GS_OK;
  }
  if (from->root->values.items[spot->value].kind == GS_PARAMETER && d->abilities.earliest) {
    const gs_tensor *earliest = d->abilities.earliest(d->abilities.context, from->root, spot->value,
                                                      tensor->stamp.step, spot->offset);
    if (earliest && earliest->stamp.root) tensor = earliest;
  }
  gs_stamp stamp = tensor->stamp;
  gs_tape *tape;
  GS_TRY(gs_debugger_progress(d, "following the cause back through steps",
                              w->cause->path.items->position.step - stamp.step, 0, w->err));
  if (!gs_vector_reserve(&w->tapes, 1)) return gs_out_of_memory(w->err);
  gs_status status = gs_tape_record(d, (gs_replay){.root = stamp.root, .step = stamp.step, .run = stamp.run},
                                    0, &tape, w->err);
  if (status == GS_OUT_OF_RANGE) return GS_OK;  // it is older than the history that is kept
  GS_TRY(status);
  w->tapes.items[w->tapes.count++] = tape;
  if (!gs_spot_of_value(tape, stamp.value, spot->offset, spot)) return GS_OK;

  gs_cause_link *link = &w->cause->path.items[w->cause->path.count - 1];
  link->text = gs_arena_format(&w->cause->arena, "%s, as root %s left it at step %" PRId64, link->text,
                               stamp.root->name, stamp.step);
  cut_round_trip(w);
  for (size_t i = w->tapes.count - 1; i--;) {
    if (is_needed(w, w->tapes.items[i])) break;
    gs_tape_destroy(w->tapes.items[i]);
    gs_vector_remove(&w->tapes, i);
  }
  return GS_OK;
}

// ---- Ends of trails

static void make_origin(gs_cause *cause, size_t link, const gs_spot *spot) {
  cause->origin = link;
  cause->path.items[link].role = GS_ROLE_ORIGIN;
  gs_tensor_replace(&cause->tensor, gs_tensor_retain(spot->tensor));
  release_operands(cause);
  const gs_node *node = gs_spot_node(spot);
  if (!node || !gs_vector_reserve(&cause->operands, node->inputs.count)) return;
  gs_tensor *const *inputs = spot->tape->entries.items[spot->maker.entry].inputs;
  for (size_t i = 0; i < node->inputs.count; i++)
    cause->operands.items[cause->operands.count++] = gs_tensor_retain(inputs[i]);
}

// An infinity among ordinary weights is a mask only for as long as it is used as one.
static bool has_done_harm(const gs_cause *cause) {
  GS_EACH (link, cause->path) {
    if (isnan(link->element.number) || (link->position.node && !link->is_copy &&
                                        !gs_node_is(link->position.node, "Add Sub Sum Cast CastLike")))
      return true;
  }
  return false;
}

static gs_status end_trail(walk *w, const gs_spot *spot) {
  gs_cause *cause = w->cause;
  const gs_node *node = gs_spot_node(spot);
  const gs_value *value = &spot->tape->root->values.items[spot->value];
  bool infinite = isinf(gs_spot_number(spot));
  make_origin(cause, cause->path.count - 1, spot);
  cause->background = cause->remedy = "";
  if (!node || !gs_node_makes_from_inputs_alone(node)) {
    bool is_constant = node || (value->kind == GS_PARAMETER && !spot->tensor->stamp.root);
    cause->intended =
        infinite && ((!node && was_judged(w, spot->tensor)) || gs_source_is_mask(value, spot->tensor) ||
                     (is_constant && !has_done_harm(cause)));
    gs_cause_explain_source(cause, spot);
    return GS_OK;
  }
  bool is_mask;
  GS_TRY(gs_cause_add_background(w->debugger, cause, spot, &w->operands, &is_mask, w->err));
  cause->intended = infinite && is_mask;
  gs_cause_explain_node(cause, spot, &w->operands);
  return GS_OK;
}

// The last trail stays on the path, to show where the mask came from.
static gs_status blame_fork(walk *w, const fork_in_trail *f) {
  gs_cause *cause = w->cause;
  const gs_cause_link *mask = &cause->path.items[cause->origin];
  cause->background =
      gs_arena_format(&cause->arena, "The %s is a mask, from %s.",
                      gs_number_format(GS_FLOAT32, mask->element.number).text, gs_link_node(mask));
  for (size_t i = f->link + 1; i < cause->path.count; i++) cause->path.items[i].role = GS_ROLE_EXTREME;
  cause->intended = false;
  make_origin(cause, f->link, &f->spot);
  GS_TRY(gs_spot_operands(w->debugger, &f->spot, &w->operands, w->err));
  gs_cause_explain_node(cause, &f->spot, &w->operands);
  return GS_OK;
}

// After a trail that ended in a mask. Sets `*out_goes_on` if there is another to try.
static gs_status retreat(walk *w, gs_spot *out_spot, bool *out_goes_on) {
  for (; w->forks.count; w->forks.count--) {
    fork_in_trail *f = &w->forks.items[w->forks.count - 1];
    if (f->tried < f->suspect_count && ++w->retreats < MOST_RETREATS) {
      w->cause->path.count = f->link + 1;
      *out_spot = f->suspects[f->tried++];
      *out_goes_on = true;
      return GS_OK;
    }
    if (isnan(gs_spot_number(&f->spot))) return blame_fork(w, f);
  }
  return GS_OK;
}

static gs_status take_step(walk *w, gs_spot *spot, bool *out_goes_on) {
  gs_cause *cause = w->cause;
  fork_in_trail f = {.spot = *spot, .tried = 1, .link = cause->path.count};
  GS_TRY(gs_spot_operands(w->debugger, spot, &w->operands, w->err));
  GS_TRY(gs_cause_add_link(cause, GS_ROLE_CARRIED, spot, &w->operands, w->err));
  choose_suspects(&w->operands, &f);
  if ((*out_goes_on = f.suspect_count > 0)) {
    *spot = f.suspects[0];
    bool may_come_back =
        isinf(gs_spot_number(spot)) && (f.suspect_count > 1 || isnan(gs_spot_number(&f.spot)));
    return !may_come_back || gs_vector_push(&w->forks, f) ? GS_OK : gs_out_of_memory(w->err);
  }
  if (!gs_spot_node(spot)) GS_TRY(cross_to_maker(w, spot));
  if (cause->is_known || (*out_goes_on = spot->tape != f.spot.tape)) return GS_OK;
  GS_TRY(end_trail(w, spot));
  return cause->intended ? retreat(w, spot, out_goes_on) : GS_OK;
}

gs_status gs_cause_follow(gs_debugger *d, gs_cause *cause, gs_spot spot, const gs_verdicts *verdicts,
                          gs_error *err) {
  walk w = {.debugger = d, .cause = cause, .verdicts = verdicts, .err = err};
  gs_status status = GS_OK;
  for (bool goes_on = true; status == GS_OK && goes_on;) status = take_step(&w, &spot, &goes_on);
  GS_EACH (tape, w.tapes) gs_tape_destroy(*tape);
  gs_vector_free(&w.tapes);
  gs_vector_free(&w.forks);
  gs_vector_free(&w.operands.spots);
  return status == GS_OK && cause->arena.failed ? gs_out_of_memory(err) : status;
}

// ---- Asking

bool gs_worst_element(gs_tensor *tensor, size_t *out_offset) {
  gs_summary summary = gs_tensor_summary(tensor, NULL);
  double worst = summary.nan ? NAN : summary.posinf ? INFINITY : -INFINITY;
  for (size_t start = 0;
       gs_summary_nonfinite(&summary) && gs_tensor_find_nonfinite(tensor, start, false, out_offset);
       start = *out_offset + 1) {
    double number = gs_element_get(tensor->dtype, tensor->data, *out_offset);
    if (number == worst || isnan(number)) return true;
  }
  return false;
}

// A parameter's present value is in no run yet, so it gets a tape with nothing else on it.
static gs_status follow_parameter(gs_debugger *d, gs_cause *cause, const gs_observation *seen, size_t offset,
                                  gs_error *err) {
  gs_id id = (gs_id)(seen->value - seen->root->values.items);
  gs_tape bare = {
      .root = seen->root, .step = seen->step, .run = seen->run + (seen->tensor->stamp.root == seen->root)};
  return gs_cause_follow(d, cause, (gs_spot){&bare, seen->tensor, {GS_NONE, id}, id, offset}, NULL, err);
}

static gs_status follow_value(gs_debugger *d, gs_cause *cause, const gs_observation *seen,
                              uint64_t last_event, size_t offset, gs_error *err) {
  gs_tape *tape;
  gs_spot spot;
  gs_replay replay = {.root = seen->root, .step = seen->step, .run = seen->run, .last_event = last_event};
  GS_TRY(gs_tape_record(d, replay, 0, &tape, err));
  gs_status status =
      gs_spot_of_value(tape, (gs_id)(seen->value - seen->root->values.items), offset, &spot) &&
              offset < spot.tensor->count
          ? gs_cause_follow(d, cause, spot, NULL, err)
          : gs_fail(err, GS_FAILED_PRECONDITION, "no node has used '%s' yet; step on, or ask of its source",
                    seen->value->name);
  gs_tape_destroy(tape);
  return status;
}

static gs_status explain(gs_debugger *d, gs_cause *cause, const gs_observation *seen, uint64_t last_event,
                         size_t offset, gs_error *err) {
  gs_tensor *tensor = seen->tensor;
  const char *name = seen->value->name;
  if (d->abilities.explain)
    return d->abilities.explain(d->abilities.context, seen->root,
                                (gs_id)(seen->value - seen->root->values.items), cause, err);
  if (!gs_tensor_has_elements(tensor))
    return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' is a sequence or an empty optional; ask of a tensor",
                   name);
  if (offset != SIZE_MAX && offset >= tensor->count)
    return gs_fail(err, GS_OUT_OF_RANGE, "'%s' has only %zu elements", name, tensor->count);
  if (offset == SIZE_MAX && !gs_worst_element(tensor, &offset))
    cause->reason =
        gs_arena_format(&cause->arena, "Every element of %s is finite, so there is nothing to follow.", name);
  else if (isfinite(gs_element_get(tensor->dtype, tensor->data, offset)))
    cause->reason = gs_arena_format(
        &cause->arena, "That element of %s is %s, which is finite, so there is nothing to follow.", name,
        gs_element_format(tensor->dtype, tensor->data, offset).text);
  else if (seen->value->kind == GS_PARAMETER)
    return follow_parameter(d, cause, seen, offset, err);
  else
    return follow_value(d, cause, seen, last_event, offset, err);
  return cause->reason ? GS_OK : gs_out_of_memory(err);
}

gs_status gs_debugger_why(gs_debugger *d, const char *root, const char *name, gs_moment at, size_t offset,
                          gs_cause **out_cause, gs_error *err) {
  gs_observation seen;
  bool from_summaries = d->abilities.explain && at.step < 0;  // which outlast the tensor
  GS_TRY(from_summaries ? gs_debugger_locate(d, root, name, &seen, err)
                        : gs_debugger_read_at(d, root, name, at, &seen, err));
  gs_cause *cause = gs_cause_create();
  gs_status status = cause ? explain(d, cause, &seen, at.event, offset, err) : gs_out_of_memory(err);
  gs_tensor_release(seen.tensor);
  gs_tensor_release(seen.previous);
  if (status == GS_OK)
    *out_cause = cause;
  else
    gs_cause_destroy(cause);
  return status;
}

gs_cause *gs_cause_of_hit(gs_debugger *d, const gs_hit *hit) {
  gs_observation seen = {hit->position.root, hit->value, hit->tensor, .step = hit->position.step,
                         .run = hit->position.run};
  gs_cause *cause = gs_cause_create();
  if (cause && explain(d, cause, &seen, hit->position.event, SIZE_MAX, &(gs_error){0}) == GS_OK) return cause;
  gs_cause_destroy(cause);
  return NULL;
}
