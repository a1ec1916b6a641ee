// The walk from a value that is not finite back to its origin.
//
// A NaN operand is always to blame. An infinite one may be a mask, which shows only at the end of its trail.
// So the walk keeps a stack of what to do if a trail ends in a mask: try another infinite operand, or, when a
// node has none left and its result is no mask, make that node the origin.
//
// 1. A cause is `intended` and sure only if every trail that the stack ever held has ended in a mask.
// 2. No element is tried twice, so trails that join cost no more than the graph that they cover.
// 3. Whatever the walk had to leave out, or guess, is in `doubt`, and makes the cause unsure.
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "cause/background.h"
#include "cause/mask.h"
#include "cause/wording.h"

typedef struct alternative {
  gs_fact fact;
  size_t depth;    // of its link
  bool is_origin;  // it is the node to blame, not an operand to try
} alternative;

typedef struct walk {
  gs_cause *cause;
  const gs_fact_source *source;
  gs_derivation derivation;  // of the fact in hand
  GS_VECTOR(alternative) stack;
  gs_map tried;
  size_t retreats;
  size_t gap;  // links that the target has dropped before the next
  bool is_cut_short, is_forgotten;
  const char *guessed_at;  // the node at which the trail may have gone astray
  gs_error *err;
} walk;

static gs_cause_link *last_link(const walk *w) { return &w->cause->path.items[w->cause->path.count - 1]; }

static gs_status derive(walk *w, const gs_fact *fact) {
  gs_derivation_clear(&w->derivation);
  return w->source->derive(w->source->context, fact, &w->derivation, w->err);
}

// ---- Choosing an operand

// Makes the operand about that number, if it is a suspect for holding it.
static bool suspect(const gs_derivation *d, size_t index, double number, gs_fact *out) {
  const struct gs_operand *operand = &d->operands.items[index];
  if (operand->offset != GS_WHOLE_TENSOR && isfinite(operand->number)) return false;
  *out = gs_derivation_operand(d, index);
  if (!out->value || out->is_dormant || !gs_fact_holds(out, number)) return false;
  out->number = number;
  return true;
}

// The numbers that can account for a result, the likeliest first. Masks are mostly -inf.
typedef struct culprits {
  double items[3];
  size_t count;
} culprits;

static culprits culprits_of(const gs_fact *result) {
  if (isnan(result->number)) return (culprits){{NAN, INFINITY, -INFINITY}, 3};
  return (culprits){{result->number, -result->number}, 2};
}

static size_t first_suspect(const gs_fact *result, const gs_derivation *d, bool of_masks, gs_fact *out) {
  culprits numbers = culprits_of(result);
  for (size_t n = 0; n < numbers.count; n++)
    for (size_t i = 0; i < d->operands.count; i++)
      if (suspect(d, i, numbers.items[n], out) && (out->is_mask && isinf(out->number)) == of_masks) return i;
  return SIZE_MAX;
}

size_t gs_blamed_operand(const gs_fact *result, const gs_derivation *d) {
  return first_suspect(result, d, false, &(gs_fact){0});
}

static uint64_t key_of(const gs_fact *fact) {
  return gs_random_bits(gs_hash(&fact->id, sizeof fact->id), fact->offset);
}

static gs_status push(walk *w, alternative next) {
  if (!next.is_origin && w->stack.count >= w->cause->limits.retreats) return w->is_cut_short = true, GS_OK;
  return gs_vector_push(&w->stack, next) ? GS_OK : gs_out_of_memory(w->err);
}

// In reverse, so that the likeliest comes off first.
static gs_status push_other_suspects(walk *w, const gs_fact *result, const gs_fact *chosen) {
  culprits numbers = culprits_of(result);
  alternative other = {.depth = last_link(w)->depth + 1};
  for (size_t n = numbers.count; n--;)
    for (size_t i = w->derivation.operands.count; i--;)
      if (suspect(&w->derivation, i, numbers.items[n], &other.fact) && !other.fact.is_mask &&
          key_of(&other.fact) != key_of(chosen))
        GS_TRY(push(w, other));
  return GS_OK;
}

static gs_status choose_operand(walk *w, gs_fact *fact, bool *out_found) {
  const gs_derivation *d = &w->derivation;
  gs_fact chosen;
  *out_found =
      first_suspect(fact, d, false, &chosen) != SIZE_MAX || first_suspect(fact, d, true, &chosen) != SIZE_MAX;
  if (!*out_found) return GS_OK;
  if (isinf(chosen.number)) {
    if (!gs_result_is_mask(fact, d)) GS_TRY(push(w, (alternative){*fact, last_link(w)->depth, true}));
    GS_TRY(push_other_suspects(w, fact, &chosen));
  }
  if (d->certainty == GS_AMBIGUOUS && !w->guessed_at) w->guessed_at = gs_link_node(last_link(w));
  *fact = chosen;
  return GS_OK;
}

// ---- Into earlier runs

// A value that has only gone round and round from step to step is shown once.
static void cut_round_trip(walk *w) {
  const gs_cause_link *last = last_link(w);
  size_t least_depth = w->stack.count ? w->stack.items[w->stack.count - 1].depth : 0;
  for (gs_cause_link *link = w->cause->path.items; link < last; link++) {
    if (link->depth < least_depth || link->position.node || link->fact.value != last->fact.value ||
        link->fact.offset != last->fact.offset)
      continue;
    link->written_at = last->written_at;
    w->cause->path.count = (size_t)(link - w->cause->path.items) + 1;
    return;
  }
}

static gs_status cross_to_writer(walk *w, gs_fact *fact, bool *out_found) {
  gs_last_write write = {0};
  if (w->source->last_write) GS_TRY(w->source->last_write(w->source->context, fact, &write, w->err));
  w->cause->was_reported = write.outcome == GS_WRITE_REPORTED;
  w->is_forgotten = write.outcome == GS_WRITE_FORGOTTEN;
  fact->is_mask |= write.outcome == GS_WRITE_PASSED;
  if (!(*out_found = write.outcome == GS_WRITE_FOUND)) return GS_OK;
  last_link(w)->written_at = write.position;
  cut_round_trip(w);
  *fact = write.fact;
  return GS_OK;
}

// ---- Ends of trails

// An infinity among ordinary weights is a mask only for as long as it is used as one.
static bool has_done_harm(const gs_cause *cause) {
  GS_EACH (link, cause->path) {
    if (isnan(link->fact.number) || (link->provenance == GS_COMPUTED && !link->is_copy &&
                                     !(link->traits->flags & (GS_APPLIES_MASKS | GS_SELECTS))))
      return true;
  }
  return false;
}

static bool source_is_mask(const walk *w, const gs_fact *fact) {
  gs_provenance from = w->derivation.provenance;
  if (!isinf(fact->number) || fact->is_mask) return isinf(fact->number);
  if (w->is_forgotten) return false;
  bool is_fixed = from == GS_FROM_CONSTANT || (from == GS_FROM_PARAMETER && w->source->follows_elements);
  return gs_source_is_mask(from, &fact->summary) || (is_fixed && !has_done_harm(w->cause));
}

// Replaces the link at `index` with one made from the derivation in hand, and keeps the links after it.
static gs_status make_origin(walk *w, size_t index, gs_fact *fact) {
  gs_cause *cause = w->cause;
  if (w->source->narrow) w->source->narrow(w->source->context, fact, &w->derivation);
  GS_TRY(gs_cause_add_link(cause, GS_LINK_ORIGIN, fact, &w->derivation, w->err));
  gs_cause_link *link = &cause->path.items[cause->origin = index];
  last_link(w)->depth = link->depth;
  *link = cause->path.items[--cause->path.count];
  cause->background = cause->remedy = "";
  cause->history_count = 0;
  return GS_OK;
}

static gs_status end_trail(walk *w, gs_fact *fact) {
  gs_cause *cause = w->cause;
  const gs_derivation *d = &w->derivation;
  cause->intended = d->provenance == GS_COMPUTED ? gs_result_is_mask(fact, d) : source_is_mask(w, fact);
  GS_TRY(make_origin(w, cause->path.count - 1, fact));
  gs_origin_evidence evidence;
  GS_TRY(gs_add_background(cause, w->source, d, &evidence, w->err));
  cause->intended |= isinf(fact->number) && evidence.is_constant_extreme;
  gs_word_origin(cause, d, &evidence);
  return GS_OK;
}

// The last trail stays on the path, to show where the mask came from.
static gs_status blame_node_beside_masks(walk *w, alternative *node) {
  gs_cause *cause = w->cause;
  gs_cause_link mask = cause->path.items[cause->origin];
  size_t index = 0;
  while (cause->path.items[index].depth < node->depth) index++;
  if (cause->path.items[index].depth > node->depth) cause->path.count = index + 1;  // its link was dropped
  cause->path.items[index].depth = node->depth;
  for (size_t i = index + 1; i < cause->path.count; i++) cause->path.items[i].role = GS_LINK_EXTREME;
  cause->intended = false;
  GS_TRY(derive(w, &node->fact));
  GS_TRY(make_origin(w, index, &node->fact));
  gs_origin_evidence evidence = {.mask = &mask};
  if (isinf(node->fact.number)) {  // a new infinity, with which the mask has nothing to do
    cause->path.count = index + 1;
    GS_TRY(gs_add_background(cause, w->source, &w->derivation, &evidence, w->err));
  }
  gs_word_origin(cause, &w->derivation, &evidence);
  return GS_OK;
}

// After a trail that ended in a mask. Sets `*out_goes_on` if there is another to try.
static gs_status retreat(walk *w, gs_fact *out_fact, bool *out_goes_on) {
  while (w->stack.count) {
    alternative next = w->stack.items[--w->stack.count];
    if (next.is_origin) return blame_node_beside_masks(w, &next);
    if (gs_map_get_id(&w->tried, key_of(&next.fact))) continue;
    if (++w->retreats > w->cause->limits.retreats) {
      w->is_cut_short = true;
      continue;
    }
    if (!gs_map_put_id(&w->tried, key_of(&next.fact), w)) return gs_out_of_memory(w->err);
    while (last_link(w)->depth >= next.depth) w->cause->path.count--;
    w->gap = next.depth - last_link(w)->depth - 1;
    *out_fact = next.fact;
    *out_goes_on = true;
    break;
  }
  return GS_OK;
}

static gs_status take_step(walk *w, gs_fact *fact, bool *out_goes_on) {
  const gs_derivation *d = &w->derivation;
  GS_TRY(derive(w, fact));
  GS_TRY(gs_cause_add_link(w->cause, GS_LINK_CARRIED, fact, d, w->err));
  last_link(w)->depth += w->gap;
  w->gap = d->omitted;
  GS_TRY(choose_operand(w, fact, out_goes_on));
  if (!*out_goes_on && !d->position.node) GS_TRY(cross_to_writer(w, fact, out_goes_on));
  if (*out_goes_on || w->cause->was_reported) return GS_OK;
  GS_TRY(end_trail(w, fact));
  return w->cause->intended ? retreat(w, fact, out_goes_on) : GS_OK;
}

static gs_status admit_doubts(const walk *w) {
  gs_cause *cause = w->cause;
  const gs_derivation *d = &w->derivation;
  const gs_fact *origin = &cause->path.items[cause->origin].fact;
  bool has_masks = false;
  GS_EACH (operand, d->operands) has_masks |= isinf(operand->number) != 0;
  gs_error doubt = {""};
  if (w->is_forgotten)
    gs_error_set(&doubt, "It was written by a run that can no longer be seen.");
  else if (d->certainty == GS_MISSING)
    gs_error_set(&doubt, "Not all of its operands can be had, so it may only have passed that on.");
  else if (w->is_cut_short && (cause->intended || has_masks))
    gs_error_set(&doubt, "There were too many infinities to follow each, so not all need be masks.");
  else if (w->guessed_at)
    gs_error_set(&doubt, "The way through %s is a guess, and other origins reach that node too.",
                 w->guessed_at);
  else if (has_masks && !cause->intended && isinf(origin->number) && !gs_derivation_has_elements(d) &&
           gs_judge_infinities(gs_derivation_traits(d), origin, d->tensors.items, d->tensors.count) ==
               GS_INFINITIES_UNSURE)
    gs_error_set(&doubt,
                 "It also takes a mask, and its summaries do not show whether that accounts for all.");
  return *doubt.message ? gs_cause_remark(cause, doubt.message, true, w->err) : GS_OK;
}

gs_status gs_cause_follow(gs_cause *cause, const gs_fact_source *source, const gs_fact *start,
                          gs_error *err) {
  walk w = {.cause = cause, .source = source, .err = err};
  gs_fact fact = *start;
  gs_status status = GS_OK;
  cause->has_summaries = !source->follows_elements;
  for (bool goes_on = true; status == GS_OK && goes_on;) status = take_step(&w, &fact, &goes_on);
  if (status == GS_OK && !cause->was_reported) {
    gs_word_links(cause);
    status = cause->arena.failed ? gs_out_of_memory(err) : admit_doubts(&w);
  }
  gs_derivation_free(&w.derivation);
  gs_vector_free(&w.stack);
  gs_map_free(&w.tried);
  return status;
}
