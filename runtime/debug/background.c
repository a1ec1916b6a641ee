// Where the operand that was fatal at an origin came from: a zero, a large value, or one out of range.
#include <math.h>

#include "debug/trail.h"

enum { DEEPEST = 48, MOST_VISITS = 512, MOST_BRANCHES = 3 };

typedef struct hunt {
  gs_debugger *debugger;
  gs_cause *cause;
  size_t visits;
  gs_error *err;
} hunt;

// A mask that has had a score added to it is still nearly at the extreme.
bool gs_is_extreme(gs_dtype dtype, double number) {
  double magnitude = fabs(number);
  return gs_dtype_is_float(dtype) && (magnitude >= 0.99 * gs_dtype_table[dtype].highest ||
                                      magnitude == gs_dtype_table[GS_FLOAT16].highest ||
                                      (magnitude <= gs_dtype_table[GS_FLOAT32].highest &&
                                       magnitude >= gs_dtype_table[GS_BFLOAT16].highest));
}

static const gs_spot *largest(const gs_operand_spots *operands) {
  const gs_spot *best = operands->spots.items;
  GS_EACH (operand, operands->spots)
    if (fabs(gs_spot_number(operand)) > fabs(gs_spot_number(best))) best = operand;
  return operands->spots.count ? best : NULL;
}

// Adds links through the copies that lead to `spot`'s value, and one for what computed it. With `while_large`
// it goes on for as long as an operand was already about as large.
static gs_status follow_one(hunt *h, gs_role role, gs_spot spot, bool while_large) {
  gs_operand_spots operands = {0};
  gs_status status = GS_OK;
  for (size_t depth = 0; status == GS_OK && depth < DEEPEST; depth++) {
    status = gs_spot_operands(h->debugger, &spot, &operands, h->err);
    if (status == GS_OK) status = gs_cause_add_link(h->cause, role, &spot, &operands, h->err);
    const gs_spot *next = status == GS_OK ? largest(&operands) : NULL;
    if (!next ||
        !(operands.is_copy || (while_large && fabs(gs_spot_number(next)) * 2 >= fabs(gs_spot_number(&spot)))))
      break;
    spot = *next;
  }
  gs_vector_free(&operands.spots);
  return status;
}

// ---- Zeros

static bool is_zero(const gs_spot *spot) { return gs_spot_number(spot) == 0; }

// How many of the first operands a zero can have come from: 0 if the node made it.
static size_t zero_bearers(const gs_node *node, const gs_operand_spots *operands) {
  size_t count = operands->spots.count, zeros = 0;
  GS_EACH (operand, operands->spots) zeros += is_zero(operand);
  if (zeros == count || (zeros && gs_node_is(node, "Mul ReduceProd"))) return count;
  return gs_node_is(node, "Div Pow") && is_zero(operands->spots.items);
}

// 1 - p is zero because p was rounded to 1.
static const gs_spot *saturated_operand(const gs_operand_spots *operands) {
  GS_EACH (operand, operands->spots) {
    if (operands->spots.count == 2 && fabs(gs_spot_number(operand)) == 1 &&
        gs_node_is(gs_spot_node(operand), "Sigmoid Softmax Tanh Erf Exp Cos Cast"))
      return operand;
  }
  return NULL;
}

// `*out_made` says whether the trail ends at a node that made the zero, which tells more than one that ends
// at a stored zero. So where several operands are zero, each is tried for that.
static gs_status follow_zero(hunt *h, const gs_spot *spot, size_t depth, bool *out_made) {
  gs_operand_spots operands = {0};
  gs_status status = gs_spot_operands(h->debugger, spot, &operands, h->err);
  if (status == GS_OK) status = gs_cause_add_link(h->cause, GS_ROLE_ZERO, spot, &operands, h->err);
  size_t bearers = zero_bearers(gs_spot_node(spot), &operands), length = h->cause->path.count, tried = 0;
  *out_made = operands.spots.count && !bearers;
  const gs_spot *saturated = *out_made ? saturated_operand(&operands) : NULL;
  if (status == GS_OK && saturated) status = follow_one(h, GS_ROLE_ZERO, *saturated, false);
  for (size_t i = 0; status == GS_OK && i < bearers && !*out_made && tried < MOST_BRANCHES && depth < DEEPEST;
       i++) {
    if (!is_zero(&operands.spots.items[i]) || ++h->visits > MOST_VISITS) continue;
    tried++;
    h->cause->path.count = length;
    status = follow_zero(h, &operands.spots.items[i], depth + 1, out_made);
  }
  gs_vector_free(&operands.spots);
  return status;
}

// ---- Which operand was fatal

static const gs_spot *fatal_zero(const gs_node *node, const gs_operand_spots *operands) {
  size_t index = gs_node_is(node, "Div Mod");
  bool fits = index < operands->spots.count && gs_node_is(node, "Div Mod Log Reciprocal Pow ReduceLogSum");
  return fits && is_zero(&operands->spots.items[index]) ? &operands->spots.items[index] : NULL;
}

static void summarise(gs_cause *cause, const char *what) {
  const gs_cause_link *last = &cause->path.items[cause->path.count - 1];
  if (last->position.node)
    cause->background =
        gs_arena_format(&cause->arena, "The %s came from %s: %s.", what, gs_link_node(last), last->text);
  else
    cause->background = gs_arena_format(&cause->arena, "The %s came from the %s %s.", what,
                                        gs_kind_names[last->element.value->kind], gs_link_node(last));
}

gs_status gs_cause_add_background(gs_debugger *d, gs_cause *cause, const gs_spot *origin,
                                  const gs_operand_spots *operands, bool *out_is_mask, gs_error *err) {
  hunt h = {d, cause, 0, err};
  const gs_node *node = gs_spot_node(origin);
  const gs_spot *zero = fatal_zero(node, operands), *large = largest(operands),
                *first = operands->spots.items;
  *out_is_mask = false;
  if (zero) {
    GS_TRY(follow_zero(&h, zero, 0, &(bool){false}));
    summarise(cause, "zero");
  } else if (first && large && gs_node_is(node, "Sqrt Log Pow Asin Acos Acosh Atanh") &&
             (isnan(gs_spot_number(origin)) || !gs_node_is(node, "Pow"))) {
    GS_TRY(follow_one(&h, GS_ROLE_OPERAND, *first, false));
    summarise(cause, gs_number_format(first->tensor->dtype, gs_spot_number(first)).text);
  } else if (large && gs_spot_number(large) != 0) {
    GS_TRY(follow_one(&h, GS_ROLE_EXTREME, *large, true));
    summarise(cause, gs_number_format(large->tensor->dtype, gs_spot_number(large)).text);
    const gs_cause_link *last = &cause->path.items[cause->path.count - 1];
    bool is_constant = last->position.node ? !last->operand_total : !last->element.value->updated;
    *out_is_mask = is_constant && gs_node_is(node, "Add Sub Sum Cast CastLike") &&
                   gs_is_extreme(last->element.dtype, last->element.number);
  }
  return GS_OK;
}
