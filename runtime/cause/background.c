#include "cause/background.h"

#include <math.h>
#include <string.h>

#include "cause/mask.h"

enum { DEEPEST = 48, MOST_VISITS = 512, MOST_BRANCHES = 3, LONGEST_DORMANCY = 4096 };

typedef struct search {
  gs_cause *cause;
  const gs_fact_source *source;
  size_t visits;
  gs_error *err;
} search;

static gs_status derive(const search *s, const gs_fact *fact, gs_derivation *out) {
  gs_derivation_clear(out);
  return s->source->derive(s->source->context, fact, out, s->err);
}

static gs_status add_link(const search *s, gs_link_role role, const gs_fact *fact, gs_derivation *out) {
  GS_TRY(derive(s, fact, out));
  return gs_cause_add_link(s->cause, role, fact, out, s->err);
}

// The operand, made to be about `number`, if it holds that.
static bool operand_holding(const gs_derivation *d, size_t index, double number, gs_fact *out) {
  *out = gs_derivation_operand(d, index);
  if (!gs_fact_holds(out, number)) return false;
  out->number = number;
  return true;
}

// Beside a mask, it is the finite elements that overflowed.
static bool find_largest(const gs_derivation *d, gs_fact *out) {
  size_t best = SIZE_MAX;
  double most = 0;
  for (size_t i = 0; i < d->operands.count; i++) {
    const struct gs_operand *operand = &d->operands.items[i];
    const gs_fact *whole = &d->tensors.items[operand->tensor];
    double number = operand->offset != GS_WHOLE_TENSOR         ? operand->number
                    : -whole->summary.min > whole->summary.max ? whole->summary.min
                                                               : whole->summary.max;
    bool counts = whole->value && (operand->offset != GS_WHOLE_TENSOR || gs_dtype_is_float(whole->dtype));
    if (counts && isfinite(number) && (best == SIZE_MAX || fabs(number) > fabs(most)))
      best = i, most = number;
  }
  if (best == SIZE_MAX) return false;
  *out = gs_derivation_operand(d, best);
  out->number = most;
  return true;
}

// Adds links through the copies that lead to the fact, and one for what computed it. With `while_large` it
// goes on for as long as an operand was already about as large. Summaries are not followed that far.
static gs_status follow_number(search *s, gs_link_role role, gs_fact fact, bool while_large) {
  gs_derivation d = {0};
  gs_status status = GS_OK;
  for (size_t depth = 0; depth < DEEPEST && (status = add_link(s, role, &fact, &d)) == GS_OK; depth++) {
    double magnitude = fabs(fact.number);
    if (!s->source->follows_elements || !find_largest(&d, &fact)) break;
    if (!d.is_copy && !(while_large && fabs(fact.number) * 2 >= magnitude)) break;
  }
  gs_derivation_free(&d);
  return status;
}

// Adds a link for the value, and one for the node of the forward pass that made it bad.
static gs_status follow_dormant(search *s, gs_fact fact) {
  gs_derivation d = {0};
  gs_status status = add_link(s, GS_LINK_OPERAND, &fact, &d);
  size_t depth = 0;
  for (size_t next;
       status == GS_OK && depth < LONGEST_DORMANCY && (next = gs_blamed_operand(&fact, &d)) != SIZE_MAX;
       depth++) {
    fact = gs_derivation_operand(&d, next);
    status = derive(s, &fact, &d);
  }
  if (status == GS_OK && depth) status = gs_cause_add_link(s->cause, GS_LINK_OPERAND, &fact, &d, s->err);
  gs_derivation_free(&d);
  return status;
}

// ---- Zeros

// How many of the first operands a zero can have come from: 0 if the node made it.
static size_t zero_bearers(const gs_derivation *d) {
  unsigned flags = gs_derivation_traits(d)->flags;
  size_t count = d->operands.count, zeros = 0;
  gs_fact zero;
  for (size_t i = 0; i < count; i++)
    zeros += d->operands.items[i].offset == GS_WHOLE_TENSOR ? operand_holding(d, i, 0, &zero)
                                                            : d->operands.items[i].number == 0;
  if ((zeros == count && gs_derivation_has_elements(d)) || (zeros && flags & GS_ZERO_FROM_ANY)) return count;
  return zeros && (flags & GS_ZERO_FROM_FIRST || (count == 1 && flags & GS_APPLIES_MASKS)) &&
         operand_holding(d, 0, 0, &zero);
}

// 1 - p is zero because p was rounded to 1.
static gs_status follow_saturation(search *s, const gs_derivation *difference) {
  gs_derivation d = {0};
  gs_status status = GS_OK;
  bool is_found = false;
  for (size_t i = 0;
       status == GS_OK && !is_found && difference->operands.count <= 2 && i < difference->operands.count;
       i++) {
    gs_fact one;
    if (!operand_holding(difference, i, 1, &one) && !operand_holding(difference, i, -1, &one)) continue;
    if (!one.value || (status = derive(s, &one, &d)) != GS_OK) continue;
    is_found = gs_derivation_traits(&d)->flags & GS_ROUNDS_TO_ONE;
    if (is_found) status = follow_number(s, GS_LINK_ZERO, one, false);
  }
  gs_derivation_free(&d);
  return status;
}

// `*out_made` says whether the trail ends at a node that made the zero, which tells more than one that ends
// at a stored zero. So where several operands are zero, each is tried for that.
static gs_status follow_zero(search *s, const gs_fact *fact, size_t depth, bool *out_made) {
  gs_derivation d = {0};
  gs_status status = add_link(s, GS_LINK_ZERO, fact, &d);
  size_t bearers = status == GS_OK ? zero_bearers(&d) : 0, length = s->cause->path.count, tried = 0;
  *out_made = d.operands.count && !bearers;
  if (status == GS_OK && *out_made && gs_derivation_traits(&d)->flags & GS_APPLIES_MASKS)
    status = follow_saturation(s, &d);
  for (size_t i = 0; status == GS_OK && i < bearers && !*out_made && tried < MOST_BRANCHES && depth < DEEPEST;
       i++) {
    gs_fact zero;
    if (!operand_holding(&d, i, 0, &zero) || !zero.value || ++s->visits > MOST_VISITS) continue;
    tried++;
    s->cause->path.count = length;
    status = follow_zero(s, &zero, depth + 1, out_made);
  }
  gs_derivation_free(&d);
  return status;
}

// ---- Which operand was fatal

static bool find_pole(const gs_traits *traits, const gs_derivation *d, gs_fact *out) {
  const struct gs_pole *pole = &traits->pole;
  size_t index = pole->is_last_operand ? d->operands.count - 1 : 0;
  return pole->words.why && (operand_holding(d, index, pole->at, out) ||
                             (pole->is_even && operand_holding(d, index, -pole->at, out)));
}

// A backward node that was not looked into has its forward operator's operands last.
static bool find_infinite_slope(const gs_derivation *d, gs_fact *out) {
  const gs_node *node = d->position.node;
  const gs_traits *forward =
      !d->kernel && !strcmp(node->domain, "torch") ? gs_traits_of_forward(node->op) : NULL;
  size_t last = d->operands.count - 1;
  return forward && (forward->slope.why || forward->pole.words.why) &&
         (operand_holding(d, last, forward->domain.words.why ? forward->domain.low : forward->pole.at, out) ||
          (forward->domain.high == 1 && operand_holding(d, last, 1, out)));
}

static bool find_out_of_domain(const gs_traits *traits, const gs_derivation *d, gs_fact *out) {
  const struct gs_domain *domain = &traits->domain;
  *out = gs_derivation_operand(d, 0);
  if (out->offset == GS_WHOLE_TENSOR)
    out->number = out->summary.min < domain->low ? out->summary.min : out->summary.max;
  return domain->words.why && (out->number < domain->low || out->number > domain->high);
}

static void find_fatal_operand(const gs_fact *result, const gs_derivation *d, gs_origin_evidence *e) {
  const gs_traits *traits = gs_derivation_traits(d);
  for (size_t i = 0; i < d->operands.count; i++) {
    if (isfinite(d->operands.items[i].number)) continue;
    e->fatal = gs_derivation_operand(d, i);
    if (e->fatal.is_dormant) e->sort = GS_DORMANT_OPERAND;
    if (e->fatal.is_dormant || isnan(result->number)) return;
  }
  if (isnan(result->number) && find_out_of_domain(traits, d, &e->fatal))
    e->sort = GS_OUT_OF_DOMAIN;
  else if (find_pole(traits, d, &e->fatal) || find_infinite_slope(d, &e->fatal))
    e->sort = GS_AT_POLE;
  else if (find_largest(d, &e->fatal) && e->fatal.number != 0)
    e->sort = GS_LARGE_OPERAND;
}

// Where a tensor was written several times in a run, the target gives the last.
static void add_history(const search *s, const gs_fact *fact) {
  gs_cause *cause = s->cause;
  if (!s->source->history || !fact->value || cause->history_count == GS_COUNT(cause->histories)) return;
  for (size_t i = 0; i < cause->history_count; i++)
    if (cause->histories[i].tensor == fact->name) return;
  gs_summary_point newest_first[GS_HISTORY_RUNS];
  gs_summary_history *history = &cause->histories[cause->history_count];
  history->tensor = fact->name;
  history->count = s->source->history(s->source->context, fact, newest_first, GS_HISTORY_RUNS);
  for (size_t i = 0; i < history->count; i++) history->items[i] = newest_first[history->count - 1 - i];
  cause->history_count += history->count > 1;
}

static bool is_zeros_and_ones(const gs_fact *fact) {
  const gs_summary *s = &fact->summary;
  return fact->dtype == GS_BOOL || (s->count && s->min == 0 && s->max == 1 &&
                                    fabs(s->mean * (double)s->count - (double)(s->count - s->zeros)) < 1e-3);
}

static void weigh_background(const gs_cause *cause, gs_origin_evidence *e) {
  const gs_cause_link *origin = &cause->path.items[cause->origin],
                      *last = &cause->path.items[cause->path.count - 1];
  for (const gs_cause_link *link = origin + 1; e->sort == GS_AT_POLE && link <= last; link++) {
    e->is_probability |= (link->traits->flags & GS_GIVES_PROBABILITY) != 0;
    e->is_empty_row |=
        link->traits->flags & GS_SUMS && link->operand_count && is_zeros_and_ones(link->operands);
  }
  bool is_constant = last->position.node ? !last->operand_total : !last->fact.value->updated;
  e->is_constant_extreme = e->sort == GS_LARGE_OPERAND && is_constant && last->has_elements &&
                           origin->traits->flags & GS_APPLIES_MASKS &&
                           gs_is_extreme(last->fact.dtype, last->fact.number);
}

gs_status gs_add_background(gs_cause *cause, const gs_fact_source *source, const gs_derivation *d,
                            gs_origin_evidence *e, gs_error *err) {
  search s = {cause, source, 0, err};
  gs_fact result = cause->path.items[cause->origin].fact;
  *e = (gs_origin_evidence){0};
  if (d->provenance != GS_COMPUTED) add_history(&s, &result);
  if (!d->operands.count) return GS_OK;
  find_fatal_operand(&result, d, e);
  if (e->sort)
    add_history(&s, &e->fatal);
  else
    GS_EACH (operand, d->tensors)
      if (gs_dtype_is_float(operand->dtype)) add_history(&s, operand);
  if (!e->sort || !e->fatal.value) return GS_OK;

  if (e->sort == GS_DORMANT_OPERAND)
    GS_TRY(follow_dormant(&s, e->fatal));
  else if (e->sort == GS_AT_POLE && e->fatal.number == 0)
    GS_TRY(follow_zero(&s, &e->fatal, 0, &(bool){false}));
  else
    GS_TRY(follow_number(&s, e->sort == GS_LARGE_OPERAND ? GS_LINK_EXTREME : GS_LINK_OPERAND, e->fatal,
                         e->sort == GS_LARGE_OPERAND));
  weigh_background(cause, e);
  return GS_OK;
}
