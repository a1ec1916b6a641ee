// The words for an origin: what happened, where its operand came from, and what to try.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/terminal.h"
#include "base/text.h"
#include "cause/wording.h"
#include "tensor/summary.h"

#define SAY(cause, ...) gs_arena_format(&(cause)->arena, __VA_ARGS__)

static const char *noun_for(const gs_cause_link *link) {
  return link->provenance == GS_FROM_CONSTANT ? "constant"
         : link->provenance == GS_FROM_BUFFER ? "buffer"
                                              : gs_kind_names[link->fact.value->kind];
}

// ---- Sources

static gs_phrase content_of(const gs_fact *fact) {
  gs_phrase out = gs_badness_of(fact);
  gs_shape index = fact->shape;
  if (fact->offset == GS_WHOLE_TENSOR) return out;
  gs_shape_unravel(&fact->shape, fact->offset, index.dims);
  gs_append(out.text, sizeof out.text, " at %s", gs_shape_format(&index).text);
  return out;
}

static void word_source(gs_cause *cause, const gs_cause_link *link) {
  const char *name = link->provenance == GS_FROM_CONSTANT ? gs_link_node(link) : link->fact.name,
             *noun = noun_for(link);
  gs_phrase content = content_of(&link->fact);
  switch (link->provenance) {
  case GS_FROM_EDIT:
    cause->reason = SAY(cause, "%s holds %s because it was edited with 'graphstep set'.", name, content.text);
    return;
  case GS_FROM_COLLECTIVE:
    cause->reason = SAY(cause, "%s was finite on this rank until a collective brought it %s from another.",
                        name, gs_badness_of(&link->fact).text);
    return;
  case GS_FROM_OUTSIDE:
    cause->reason =
        SAY(cause, "%s holds %s, written by something that is not an operator.", name, content.text);
    cause->remedy = "Look at custom kernels, and at numpy arrays that share its memory.";
    return;
  default: break;
  }
  bool has_name = strcmp(name, noun) != 0;
  cause->reason = SAY(cause, "The %s%s%s holds %s%s.", noun, has_name ? " " : "", has_name ? name : "",
                      content.text, cause->intended ? ", which is a mask, not a fault" : "");
  if (cause->intended) return;
  cause->remedy = link->provenance == GS_FROM_INPUT
                      ? "Look at this batch, and at the code that prepares it."
                      : "It was so when it was first used: look at the checkpoint, export or initialisation "
                        "that it came from.";
}

// ---- Overflows

// What the result would be with no limit on its range, or NaN.
static long double unbounded_result(const gs_cause_link *link, const gs_derivation *d) {
  const struct gs_operand *operands = d->operands.items;
  size_t count = d->operands.count;
  bool products = link->traits->flags & GS_SUMS_PRODUCTS;
  if (!link->has_elements || link->approximate || !count) return NAN;
  if (link->traits->exact && count <= 2)
    return link->traits->exact(operands[0].number, count > 1 ? operands[1].number : 0);
  if (!products && !(link->traits->flags & GS_SUMS)) return NAN;
  long double total = 0;
  for (size_t i = 0; i < count; i++) {
    long double term = operands[i].number;
    total += products && i + 1 < count ? term * operands[++i].number : term;
  }
  return total;
}

static const char *overflow_remedy(const gs_cause *cause, const gs_cause_link *link) {
  const gs_summary_history *history = cause->history_count == 1 ? cause->histories : NULL;
  double now = history ? gs_summary_absmax(&history->items[history->count - 1].summary) : NAN, before = 0;
  for (size_t i = 0; history && i + 1 < history->count; i++)
    before = fmax(before, gs_summary_absmax(&history->items[i].summary));
  const gs_cause_link *last = &cause->path.items[cause->path.count - 1];
  if (now > 100 * before)
    return "The operand jumped in this step, after being ordinary until then: look at this batch.";
  if (link->traits->infinity.remedy) return link->traits->infinity.remedy;
  if (gs_dtype_table[link->fact.dtype].highest <= gs_dtype_table[GS_FLOAT16].highest)
    return "Compute this in float32, or scale its operands down. For an ONNX model, 'graphstep precision' "
           "lists the "
           "nodes that need it.";
  if ((history && now > 100 * gs_summary_absmax(&history->items->summary)) ||
      (last > link && !last->position.node && last->fact.value->updated))
    return "The operand has grown in training: lower the learning rate, clip the gradients, or normalise.";
  return "Scale its operands down, or normalise them.";
}

static void word_overflow(gs_cause *cause, const gs_cause_link *link, const gs_derivation *d) {
  gs_dtype dtype = link->fact.dtype;
  bool negative = link->fact.number < 0;
  double highest = gs_dtype_table[dtype].highest;
  long double exact = unbounded_result(link, d);
  gs_phrase subject = gs_link_expression(link);
  if (!link->has_elements)
    gs_append(subject.text, sizeof subject.text, " gives %s: the result",
              gs_nonfinite_format(&link->fact.summary).text);
  else if (fabsl(exact) > highest && isfinite((double)exact))
    gs_append(subject.text, sizeof subject.text, " is %s, which",
              gs_number_format(GS_FLOAT64, (double)exact).text);
  cause->reason = SAY(cause, "%s is %s %s, the %s %s.", subject.text, negative ? "below" : "above",
                      gs_number_format(GS_FLOAT64, negative ? -highest : highest).text,
                      negative ? "lowest" : "largest", gs_dtype_name(dtype));
  cause->remedy = overflow_remedy(cause, link);
}

// ---- Other faults of a node

static gs_fault_words words_for_pole(const gs_cause_link *link, const gs_origin_evidence *e) {
  const gs_node *node = link->position.node;
  const gs_traits *forward = gs_traits_of_forward(node->op);
  gs_fault_words words = link->traits->pole.words;
  if (forward && forward->slope.why) return forward->slope;
  if (forward && !words.why) words = forward->pole.words;
  if (isnan(link->fact.number) && link->traits->pole.is_last_operand)
    words.why = "zero over zero has no value";
  if (!e->fatal.value)
    return (gs_fault_words){"it divides by a Python number that is zero",
                            "Look at where that number is computed."};
  if (e->is_empty_row)
    words.remedy = "Skip rows that have nothing to count, or clamp the count at 1.";
  else if (e->is_probability && link->traits->pole.words.why == gs_traits_named("Log")->pole.words.why)
    words.remedy =
        "Compute the loss from the logits (LogSoftmax, or Softplus for a sigmoid), or clamp the probability "
        "above zero.";
  else if (node->phase && !strcmp(node->phase, "optimizer") && link->fact.dtype == GS_FLOAT16)
    words.remedy =
        "The optimizer's epsilon rounds to zero in float16. Keep the weights in float32 under autocast, "
        "or raise eps to 1e-4.";
  else if (forward)
    words.remedy = NULL;  // the divisor is not one that the user wrote
  return words;
}

static gs_fault_words words_for_infinities(const gs_cause_link *link, const gs_derivation *d) {
  static const char use_where[] =
      "Apply the mask with Where, not by multiplying, or use a large finite value in place of infinity.";
  bool has_zero = false, is_all_masked = true, has_mask = false;
  for (size_t i = 0; i < d->operands.count; i++) {
    gs_fact operand = gs_derivation_operand(d, i);
    bool is_whole = operand.offset == GS_WHOLE_TENSOR || link->approximate;
    has_zero |= gs_fact_holds(&operand, 0);
    has_mask |= gs_fact_holds(&operand, -INFINITY);
    is_all_masked &= is_whole ? !gs_fact_holds(&operand, INFINITY) : operand.number == -INFINITY;
  }
  unsigned flags = link->traits->flags;
  if (flags & GS_NORMALISES_ROWS && has_mask && is_all_masked)
    return (gs_fault_words){
        "every operand is -inf, so the row is fully masked and there is nothing to normalise",
        "Leave one place in each row unmasked, mask with a large finite value, or replace such "
        "rows with Where."};
  if (has_zero && flags & (GS_ZERO_FROM_ANY | GS_SUMS_PRODUCTS))
    return (gs_fault_words){"zero times infinity has no value", use_where};
  return (gs_fault_words){"arithmetic on infinities has no value here",
                          "Use a large finite value in place of infinity."};
}

// No `why` means an overflow.
static gs_fault_words words_for_node(const gs_cause_link *link, const gs_derivation *d,
                                     const gs_origin_evidence *e) {
  bool has_infinity = false, is_empty = !d->operands.count && link->has_elements;
  GS_EACH (operand, d->operands) has_infinity |= isinf(operand->number) != 0;
  GS_EACH (operand, d->tensors)
    if (!operand->value && isnan(operand->number))
      return (gs_fault_words){"it was given that as a Python number",
                              "Look at where that number is computed."};
  GS_EACH (operand, d->tensors) is_empty |= !gs_shape_span(&operand->shape, 0, operand->shape.rank);
  if (e->sort == GS_DORMANT_OPERAND)
    return (gs_fault_words){
        has_infinity ? words_for_infinities(link, d).why : "an operand is not finite",
        "Make the operand safe before the operator, as in log(where(x > 0, x, 1)), and select afterwards."};
  if (e->sort == GS_AT_POLE) return words_for_pole(link, e);
  if (e->sort == GS_OUT_OF_DOMAIN) return link->traits->domain.words;
  if (link->traits->flags & GS_COLLECTIVE) return (gs_fault_words){"it came from another rank", NULL};
  // Of a backward node that was not looked into, only one that multiplies or adds is sure to have overflowed.
  const gs_traits *forward = d->kernel ? NULL : gs_traits_of_forward(link->position.node->op);
  if (forward && !(forward->flags & (GS_SUMS_PRODUCTS | GS_ZERO_FROM_ANY | GS_APPLIES_MASKS)) &&
      !has_infinity)
    return (gs_fault_words){"it made that from finite operands", NULL};
  if (!isnan(link->fact.number))
    return link->traits->infinity.why ? link->traits->infinity : (gs_fault_words){0};
  if (has_infinity) return words_for_infinities(link, d);
  if (is_empty) return (gs_fault_words){"it has no elements to work on", "Guard against an empty input."};
  return link->traits->nan.why ? link->traits->nan
                               : (gs_fault_words){"it made that from finite operands", NULL};
}

// ---- The background

const char *gs_link_place(gs_cause *cause, const gs_cause_link *link) {
  const gs_node *node = link->position.node;
  if (!node && !strcmp(noun_for(link), link->fact.name)) return SAY(cause, "the %s", link->fact.name);
  if (!node) return SAY(cause, "the %s %s", noun_for(link), link->fact.name);
  if (!node->source.count) return SAY(cause, "%s (%s)", node->op, node->name);
  return SAY(cause, "%s at %s:%" PRIu32, node->op, node->source.items->file, node->source.items->line);
}

static const char *empty_row_of(gs_cause *cause, const gs_cause_link *origin) {
  const gs_cause_link *sum = origin + 1;
  while (!(sum->traits->flags & GS_SUMS)) sum++;
  gs_shape index = sum->fact.shape;
  if (sum->fact.offset == GS_WHOLE_TENSOR || !index.rank)
    return SAY(cause, "The divisor is a sum of %s, which is empty there.", sum->operands->name);
  gs_shape_unravel(&sum->fact.shape, sum->fact.offset, index.dims);
  return SAY(cause, "Row %" PRId64 " of %s is empty, so its sum is zero.", index.dims[0],
             sum->operands->name);
}

static const char *background_of(gs_cause *cause, const gs_origin_evidence *e) {
  const gs_cause_link *origin = &cause->path.items[cause->origin],
                      *last = &cause->path.items[cause->path.count - 1];
  const gs_fact *fatal = &e->fatal;
  if (e->mask)
    return SAY(cause, "The %s is a mask, from %s.", gs_number_format(GS_FLOAT32, e->mask->fact.number).text,
               e->mask->position.node && e->mask->position.node->source.count && cause->has_summaries
                   ? gs_link_place(cause, e->mask)
                   : gs_link_node(e->mask));
  if (last == origin) return "";
  if (e->is_empty_row) return empty_row_of(cause, origin);
  if (e->sort == GS_DORMANT_OPERAND)
    return SAY(
        cause,
        "Its operand %s holds %s, from %s in the forward pass. That did not reach the loss, but a gradient "
        "flows through the branch that was not taken too.",
        fatal->name, gs_nonfinite_format(&fatal->summary).text, gs_link_place(cause, last));
  bool is_zero = last->role == GS_LINK_ZERO;
  // It may have a name of our making, which would pass for one in the script.
  if (cause->has_summaries && is_zero && last == origin + 1 && !last->position.node &&
      !strcmp(noun_for(last), "input"))
    return SAY(
        cause, "Its operand %s has %s of %s. It is data, which was loaded or computed outside the model.",
        fatal->name, gs_amount(fatal->summary.zeros, "zero").text, gs_amount(fatal->summary.count, "").text);
  if (cause->has_summaries && is_zero)
    return SAY(cause, "Its operand %s has %s of %s, from %s.", fatal->name,
               gs_amount(fatal->summary.zeros, "zero").text, gs_amount(fatal->summary.count, "").text,
               gs_link_place(cause, last));
  if (cause->has_summaries)
    return SAY(cause, "Its operand %s (%s) is from %s.", fatal->name,
               gs_statistics_format(&fatal->summary).text, gs_link_place(cause, last));
  gs_phrase number = is_zero ? (gs_phrase){"zero"} : gs_number_format(fatal->dtype, fatal->number);
  if (!last->position.node)
    return SAY(cause, "The %s came from %s.", number.text, gs_link_place(cause, last));
  return SAY(cause, "The %s came from %s: %s.", number.text, gs_link_node(last), gs_link_sentence(last).text);
}

static void word_node(gs_cause *cause, const gs_cause_link *link, const gs_derivation *d,
                      const gs_origin_evidence *e) {
  gs_fault_words words = words_for_node(link, d, e);
  gs_phrase result = link->has_elements || !link->fact.summary.count
                         ? gs_badness_of(&link->fact)
                         : gs_nonfinite_format(&link->fact.summary);
  if (cause->intended) {
    cause->reason = SAY(cause, "%s gives %s, but that is a mask, not a fault.", gs_link_expression(link).text,
                        result.text);
  } else if (d->certainty == GS_MISSING) {
    cause->reason = SAY(cause, "%s gives %s, and is the first that is known to.",
                        gs_link_expression(link).text, result.text);
  } else if (d->kernel && !*d->kernel) {
    cause->reason =
        SAY(cause, "%s gives %s, though none of its operands was faulty.",
            strcmp(link->position.node->op, "Loss") ? link->position.node->op
                                                    : "The code between the last module and the loss",
            result.text);
    cause->remedy = "Run with --level op to find the operator.";
  } else if (words.why) {
    cause->reason = SAY(cause, "%s gives %s: %s.", gs_link_expression(link).text, result.text, words.why);
    cause->remedy = words.remedy ? words.remedy : "";
  } else {
    word_overflow(cause, link, d);
  }
  cause->background = background_of(cause, e);
}

gs_status gs_cause_blame_mask(gs_cause *cause, gs_error *err) {
  const gs_cause_link *mask = &cause->path.items[cause->origin];
  cause->intended = false;
  cause->reason =
      SAY(cause, "%s holds %s, because a mask from %s has reached it.", cause->path.items->fact.name,
          gs_badness_of(&cause->path.items->fact).text, gs_link_place(cause, mask));
  cause->background = "";
  cause->remedy = "Look for a label that names a masked class, or for a sum over masked places.";
  return cause->arena.failed ? gs_out_of_memory(err) : GS_OK;
}

void gs_word_origin(gs_cause *cause, const gs_derivation *d, const gs_origin_evidence *e) {
  const gs_cause_link *link = &cause->path.items[cause->origin];
  if (d->provenance == GS_COMPUTED)
    word_node(cause, link, d, e);
  else
    word_source(cause, link);
  cause->from_other_rank = d->provenance == GS_FROM_COLLECTIVE || link->traits->flags & GS_COLLECTIVE;
  if (cause->from_other_rank)
    cause->remedy =
        "Look at the other ranks' hits; with a server, 'graphstep why' answers from the rank that went bad "
        "first.";
}
