// A cause in words.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "debug/arithmetic.h"
#include "debug/trail.h"

// Whole numbers in the thousands are grouped, as in 65,504.
gs_number_text gs_number_format(gs_dtype dtype, double number) {
  gs_number_text out = {""};
  char digits[32];
  if (!isfinite(number)) {
    gs_append(out.text, sizeof out.text, "%s", isnan(number) ? "NaN" : number > 0 ? "inf" : "-inf");
  } else if (fabs(number) >= 1e4 && fabs(number) < 1e9) {
    int length = snprintf(digits, sizeof digits, "%.0f", fabs(number));
    for (int i = 0; i < length; i++)
      gs_append(out.text, sizeof out.text, "%s%c",
                i            ? (length - i) % 3 ? "" : ","
                : number < 0 ? "-"
                             : "",
                digits[i]);
  } else {
    // Four digits, unless that would pass it off as the 1 that it just misses.
    bool near_one = fabs(fabs(number) - 1) < 1e-3;
    gs_append(out.text, sizeof out.text, "%.*g", near_one ? dtype == GS_FLOAT64 ? 17 : 8 : 4, number + 0.0);
  }
  return out;
}

static gs_number_text text_of(const gs_element *element) {
  return gs_number_format(element->dtype, element->number);
}

static const char *symbol_of(const gs_node *node) {
  return gs_node_is(node, "Add")   ? "+"
         : gs_node_is(node, "Sub") ? "-"
         : gs_node_is(node, "Mul") ? "*"
         : gs_node_is(node, "Div") ? "/"
         : gs_node_is(node, "Pow") ? "^"
                                   : NULL;
}

typedef struct phrase {
  char text[256];
} phrase;

static phrase expression_of(const gs_cause_link *link) {
  const gs_node *node = link->position.node;
  phrase out = {""};
  const char *symbol = link->operand_total == 2 ? symbol_of(node) : NULL;
  bool products = gs_sums_products(node) && !link->approximate;
  if (!symbol && !products) gs_append(out.text, sizeof out.text, "%s(", node->op);
  for (size_t i = 0; i < link->operand_count; i++) {
    if (i && (symbol || products))
      gs_append(out.text, sizeof out.text, " %s ", symbol ? symbol : i % 2 ? "*" : "+");
    gs_append(out.text, sizeof out.text, "%s%s", i && !symbol && !products ? ", " : "",
              text_of(&link->operands[i]).text);
  }
  if (link->operand_total > link->operand_count)
    gs_append(out.text, sizeof out.text, products ? " + ..." : ", ...");
  if (!symbol && !products) gs_append(out.text, sizeof out.text, ")");
  return out;
}

const char *gs_link_sentence(gs_cause *cause, const gs_cause_link *link) {
  const gs_node *node = link->position.node;
  double number = link->element.number;
  if (!node || !link->operand_total)
    return gs_arena_format(&cause->arena, "holds %s", text_of(&link->element).text);
  if (link->is_copy) return gs_arena_format(&cause->arena, "passes %s on", text_of(&link->element).text);
  bool from_nonzero = true;
  for (size_t i = 0; i < link->operand_count; i++) from_nonzero &= link->operands[i].number != 0;
  bool rounded =
      link->role == GS_ROLE_ZERO && (fabs(number) == 1 || gs_node_is(node, "Exp Softmax Sigmoid") ||
                                     (from_nonzero && gs_node_is(node, "Cast CastLike Mul Div Pow")));
  return gs_arena_format(&cause->arena, "%s %s %s%s%s", expression_of(link).text,
                         rounded ? "rounds to" : "is", text_of(&link->element).text, rounded ? " in " : "",
                         rounded ? gs_dtype_name(link->element.dtype) : "");
}

// ---- Origins

// What the result would be with no limit on its range; NaN for an operator that this does not know.
static long double unbounded_result(const gs_node *node, const gs_operand_spots *operands) {
  const gs_spot *spots = operands->spots.items;
  size_t count = operands->spots.count;
  long double a = count ? gs_spot_number(&spots[0]) : NAN, b = count > 1 ? gs_spot_number(&spots[1]) : NAN,
              total = 0;
  if (operands->approximate) return NAN;
  if (gs_node_is(node, "Cast CastLike")) return a;
  if (gs_node_is(node, "Sub")) return a - b;
  if (gs_node_is(node, "Mul")) return a * b;
  if (gs_node_is(node, "Div")) return a / b;
  if (gs_node_is(node, "Reciprocal")) return 1 / a;
  if (gs_node_is(node, "Pow")) return powl(a, b);
  if (gs_node_is(node, "Exp")) return expl(a);
  if (!gs_sums_products(node) && !gs_node_is(node, "Add Sum ReduceSum CumSum")) return NAN;
  for (size_t i = 0; i < count; i++) {
    long double term = gs_spot_number(&spots[i]);
    total += gs_sums_products(node) && i + 1 < count ? term * gs_spot_number(&spots[++i]) : term;
  }
  return total;
}

static void explain_overflow(gs_cause *cause, const gs_node *node, const gs_operand_spots *operands) {
  const gs_cause_link *link = &cause->path.items[cause->origin];
  gs_dtype dtype = link->element.dtype;
  double highest = gs_dtype_table[dtype].highest;
  long double exact = unbounded_result(node, operands);
  char size[64] = "";
  if (fabsl(exact) > highest && isfinite((double)exact))
    gs_append(size, sizeof size, " is %s, which", gs_number_format(GS_FLOAT64, (double)exact).text);
  bool negative = link->element.number < 0;
  cause->reason = gs_arena_format(&cause->arena, "%s%s is %s %s, the %s %s.", expression_of(link).text, size,
                                  negative ? "below" : "above",
                                  gs_number_format(GS_FLOAT64, negative ? -highest : highest).text,
                                  negative ? "lowest" : "largest", gs_dtype_name(dtype));
  cause->remedy = gs_node_is(node, "Exp") ? "Subtract the maximum before Exp, or clamp its input; Softmax, "
                                            "Sigmoid and Softplus do that for you."
                  : gs_dtype_size(dtype) <= 2 && dtype != GS_BFLOAT16
                      ? "Keep this node in float32, or scale its operands down; 'graphstep precision' lists "
                        "the nodes that need it."
                      : "Values this large have usually grown over many steps: lower the learning rate, clip "
                        "the gradients, or normalise.";
}

void gs_cause_explain_node(gs_cause *cause, const gs_spot *origin, const gs_operand_spots *operands) {
  const gs_node *node = gs_spot_node(origin);
  const gs_spot *spots = operands->spots.items;
  gs_arithmetic f = {.result = gs_spot_number(origin), .count = operands->spots.count};
  f.a = f.count ? gs_spot_number(&spots[0]) : NAN;
  f.b = f.count > 1 ? gs_spot_number(&spots[1]) : NAN;
  GS_EACH (operand, operands->spots) {
    f.minus_infinite += gs_spot_number(operand) == -INFINITY;
    f.infinite += isinf(gs_spot_number(operand)) != 0;
    f.zeros += gs_spot_number(operand) == 0;
  }
  const gs_cause_link *link = &cause->path.items[cause->origin];
  gs_explanation e = gs_explain_arithmetic(node, &f);
  cause->remedy = e.remedy;
  if (cause->intended)
    cause->reason = gs_arena_format(&cause->arena,
                                    "%s, but that is a mask: a constant at its type's extreme.", link->text);
  else if (e.why)
    cause->reason = gs_arena_format(&cause->arena, "%s gives %s: %s.", expression_of(link).text,
                                    text_of(&link->element).text, e.why);
  else
    explain_overflow(cause, node, operands);
}

void gs_cause_explain_source(gs_cause *cause, const gs_spot *origin) {
  const gs_cause_link *link = &cause->path.items[cause->origin];
  const gs_value *value = link->element.value;
  bool is_input = !link->position.node && value->kind != GS_PARAMETER;
  cause->reason = gs_arena_format(
      &cause->arena, "The %s %s holds %s at %s%s.",
      link->position.node ? "constant"
      : is_input          ? "input"
                          : "parameter",
      gs_link_node(link), text_of(&link->element).text, gs_shape_format(&link->element.index).text,
      cause->intended              ? ", which is a mask, not a fault"
      : origin->tensor->stamp.root ? ", from a run that is older than the history kept"
                                   : "");
  cause->remedy =
      cause->intended ? ""
      : is_input      ? "Look at this batch, and at the code that prepares it."
                 : "It was so before the run used it: look at the checkpoint or export that it came from.";
}
