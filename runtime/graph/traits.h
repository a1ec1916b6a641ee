// What each operator does to masks, NaNs and zeros, and the words for its faults. One row serves ONNX,
// PyTorch and MindSpore, whose names for an operator are its aliases. The table is constant, and any thread
// may use it.
#ifndef GS_GRAPH_TRAITS_H
#define GS_GRAPH_TRAITS_H

#include "graph/graph.h"

enum {
  GS_ELEMENTWISE = 1 << 0,     // a result comes from one element of each operand, after broadcasting
  GS_SELECTS = 1 << 1,         // a result is one of its operands' elements, so it makes no new infinity
  GS_KEEPS_INFINITY = 1 << 2,  // an infinite operand never gives a finite result
  GS_KEEPS_SIGN = 1 << 3,      // an infinite operand gives no infinity of the other sign
  GS_APPLIES_MASKS = 1 << 4,   // it adds or casts, which is all that a mask is meant for
  GS_SUMS = 1 << 5,            // many elements of its operand
  GS_SUMS_PRODUCTS = 1 << 6,
  GS_NORMALISES_ROWS = 1 << 7,  // by a softmax
  GS_ZERO_FROM_ANY = 1 << 8,    // one operand that is zero makes the result zero
  GS_ZERO_FROM_FIRST = 1 << 9,
  GS_ROUNDS_TO_ZERO = 1 << 10,  // from operands that are not zero
  GS_ROUNDS_TO_ONE = 1 << 11,
  GS_GIVES_PROBABILITY = 1 << 12,
  GS_TESTS_FOR_NAN = 1 << 13,  // or ignores the values, so a NaN decides nothing by accident
  GS_HIDES_NAN = 1 << 14,      // its result is a float, and yet a decision
  GS_COLLECTIVE = 1 << 15,
  GS_BIAS_FIRST = 1 << 16,  // of a sum of products; otherwise any bias comes last
  GS_COMMUTES = 1 << 17,    // its two operands may change places
  GS_ASSOCIATES = 1 << 18,  // a chain of it may be grouped in another way
  GS_ADDS_OPERANDS = 1 << 19,
  GS_ADDS_ELEMENTS = 1 << 20,  // of its operand, or their squares, in an order that is not fixed
  GS_AVERAGES = 1 << 21,       // and then scales that sum down
  GS_READS_SHAPE = 1 << 22,    // and no element
  GS_QUANTISED = 1 << 23,      // its narrow integers stand for real numbers
  GS_INEXACT_TAIL = 1 << 24,   // where its result is tiny, kernels get it right only to an epsilon of 1
};

// `why` ends the sentence "Log(0) gives -inf: ". `remedy` is NULL if no advice would always fit.
typedef struct gs_fault_words {
  const char *why, *remedy;
} gs_fault_words;

typedef struct gs_traits {
  const char *names;  // operators are parted by spaces; each is ONNX's name, if any, and then "=ALIAS"es
  unsigned flags;
  const char *symbol;  // for an infix operator

  // Where the result is infinite: with the operand at `at`, or with `is_even` at its negative too.
  struct gs_pole {
    gs_fault_words words;
    double at;
    bool is_even, is_last_operand;  // otherwise it is the first
  } pole;
  // Outside this range of the first operand, there is no result.
  struct gs_domain {
    gs_fault_words words;
    double low, high;
  } domain;
  gs_fault_words nan;       // for any other NaN that it makes from finite operands
  gs_fault_words infinity;  // likewise; with no `why`, it is an overflow
  gs_fault_words slope;     // for its backward operator, when that divides by zero

  long double (*exact)(long double a, long double b);  // its result with no limit on the range, or NULL
} gs_traits;

// Never NULL: an operator that is not known has no traits. Case and underscores do not count, nor does
// PyTorch's "_foreach_".
const gs_traits *gs_traits_named(const char *op);
const gs_traits *gs_traits_of(const gs_node *node);

static inline bool gs_node_has_any(const gs_node *node, unsigned flags) {
  return gs_traits_of(node)->flags & flags;
}

// Those of the operator that "SqrtBackward0" or "SqrtGrad" differentiates; NULL for any other sort of name.
const gs_traits *gs_traits_of_forward(const char *op);

// Whether `op` is PyTorch's or MindSpore's spelling of `name`.
bool gs_op_is_alias(const char *op, const char *name);

#endif
