// A cause in words, where only summaries are known.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/glob.h"
#include "base/text.h"
#include "debug/arithmetic.h"
#include "python/native/state.h"
#include "rpc/event_message.h"
#include "tensor/summary.h"

#define SAY(cause, ...) gs_arena_format(&(cause)->arena, __VA_ARGS__)

const char *gs_describe_badness(gs_cause *cause, const gs_summary *summary) {
  gs_pb_summary message = gs_summary_encode(*summary);
  return SAY(cause, "%s",
             gs_summary_nonfinite(summary) ? gs_phrase_nonfinite(&message).text
                                           : gs_phrase_statistics(&message).text);
}

// ONNX's name for what a kernel does, by which the explanations are found.
static const char *family_of(const char *kernel) {
  static const char *const families[][2] = {
      {"*softmax", "Softmax"},
      {"*Softmax", "Softmax"},
      {"*attention*", "Softmax"},
      {"log", "Log"},
      {"log_", "Log"},
      {"log2*", "Log"},
      {"log10*", "Log"},
      {"xlogy*", "Log"},
      {"sqrt*", "Sqrt"},
      {"rsqrt*", "Pow"},
      {"pow*", "Pow"},
      {"reciprocal*", "Reciprocal"},
      {"*div*", "Div"},
      {"acos*", "Acos"},
      {"asin", "Asin"},
      {"atanh*", "Atanh"},
      {"mul*", "Mul"},
      {"*mm", "MatMul"},
      {"*_norm", "LayerNormalization"},
  };
  for (size_t i = 0; i < GS_COUNT(families); i++)
    if (gs_glob_match(families[i][0], kernel)) return families[i][1];
  return "";
}

static bool is_any(const char *family, const char *families) { return *family && strstr(families, family); }

// The operand that is most likely to have been fatal, and the worst that it held.
static const gs_record_operand *find_fatal(const gs_tensor_record *origin, const char *family,
                                           gs_arithmetic *facts) {
  const gs_trouble *trouble = origin->trouble;
  const gs_record_operand *first = trouble->operands, *last = first + trouble->operand_count - 1,
                          *largest = NULL;
  *facts = (gs_arithmetic){.a = NAN, .b = NAN, .result = origin->summary.nan ? NAN : INFINITY, .count = 1};
  if (!trouble->operand_count) return NULL;
  for (const gs_record_operand *operand = first; operand <= last; operand++) {
    if (!gs_summary_nonfinite(&operand->summary)) continue;
    facts->infinite = !operand->summary.nan;
    facts->minus_infinite = operand->summary.neginf > 0;
    for (const gs_record_operand *other = first; other <= last; other++)
      facts->zeros += other != operand && other->summary.zeros;
    return operand;
  }
  if (is_any(family, "Div") && last->summary.zeros &&
      (last > first || !origin->summary.nan || first->summary.zeros)) {
    facts->a = origin->summary.nan ? 0 : 1;
    facts->b = 0;
    return last;
  }
  if (is_any(family, "Log Sqrt Pow Reciprocal Acos Asin Atanh")) {
    facts->a = origin->summary.nan ? first->summary.min : first->summary.zeros ? 0 : NAN;
    return first;
  }
  for (const gs_record_operand *operand = first; operand <= last; operand++)
    if (gs_dtype_is_float(operand->fact->dtype) &&
        (!largest || gs_summary_absmax(&operand->summary) > gs_summary_absmax(&largest->summary)))
      largest = operand;
  return largest;
}

static const char *place_of(gs_cause *cause, const gs_tensor_record *fact) {
  const gs_node *node = fact->slot ? &fact->slot->model : NULL;
  if (!node) return SAY(cause, "the %s %s", fact->variable ? "parameter" : "input", gs_fact_name(fact));
  if (!node->source.count) return SAY(cause, "%s (%s)", node->op, node->name);
  return SAY(cause, "%s at %s:%" PRIu32, node->op, node->source.items->file, node->source.items->line);
}

static void explain_source(gs_cause *cause, const gs_tensor_record *origin, const char *badness) {
  const gs_trouble *trouble = origin->trouble;
  const char *name = gs_fact_name(origin), *what = !origin->variable             ? "input"
                                                   : origin->variable->is_buffer ? "buffer"
                                                                                 : "parameter";
  const char *own_name = strcmp(name, what) != 0 ? name : "";
  if (trouble->from_other_rank) {
    cause->reason = SAY(cause, "%s was finite on this rank until a collective brought it %s from another.",
                        name, badness);
    cause->remedy =
        "Look at the other ranks' hits; with a server, 'graphstep why' answers from the rank that went bad "
        "first.";
  } else if (trouble->is_unseen) {
    cause->reason =
        SAY(cause, "%s holds %s, written by something that is not a PyTorch operator.", name, badness);
    cause->remedy =
        "Look at custom kernels, numpy arrays that share its memory, and anything given to 'graphstep set'.";
  } else {
    cause->reason = SAY(cause, "The %s%s%s holds %s%s.", what, *own_name ? " " : "", own_name, badness,
                        trouble->is_mask ? ", which is a mask" : "");
    cause->remedy = origin->variable
                        ? "It was so when it was first used: look at its checkpoint or initialisation."
                        : "Look at this batch, and at the code that prepares it.";
  }
}

static gs_explanation explain_otherwise(gs_cause *cause, const gs_tensor_record *origin,
                                        const gs_record_operand *fatal) {
  if (fatal && gs_summary_nonfinite(&fatal->summary)) return (gs_explanation){"an operand is not finite", ""};
  if (origin->summary.nan) return (gs_explanation){"a step inside it overflowed, or had no value", ""};
  bool is_half = origin->dtype == GS_FLOAT16;
  return (gs_explanation){SAY(cause, "the result is beyond %s, the largest %s",
                              gs_number_format(GS_FLOAT64, gs_dtype_table[origin->dtype].highest).text,
                              gs_dtype_name(origin->dtype)),
                          is_half ? "Compute this in float32 or bfloat16, or scale its operands down."
                                  : "Values this large have usually grown over many steps: lower the "
                                    "learning rate, clip the gradients, or normalise."};
}

static void explain_background(gs_cause *cause, gs_tensor_record *origin, const gs_record_operand *fatal,
                               bool is_zero) {
  gs_tensor_record *fact = fatal->fact;
  const char *name = gs_fact_name(fact), *held = gs_describe_badness(cause, &fatal->summary);
  if (fact->trouble && gs_was_dormant(fact, origin) && !fact->trouble->is_mask) {
    cause->background = SAY(cause,
                            "Its operand %s holds %s, from %s in the forward pass. That did not reach the "
                            "loss, but a gradient flows through the branch that was not taken too.",
                            name, held, place_of(cause, gs_fact_origin(fact)));
    cause->remedy =
        "Make the operand safe before the operator, as in log(where(x > 0, x, 1)), and select afterwards.";
  } else if (is_zero) {
    cause->background = SAY(cause, "Its operand %s has %s of %s, from %s.", name,
                            gs_amount(fatal->summary.zeros, "zero").text,
                            gs_amount(fatal->summary.count, "").text, place_of(cause, fact));
  } else {
    cause->background = SAY(cause, "Its operand %s (%s) is from %s.", name, held,
                            place_of(cause, fact->trouble ? gs_fact_origin(fact) : fact));
  }
}

const gs_record_operand *gs_explain_origin(gs_cause *cause, gs_tensor_record *origin) {
  const char *badness = gs_describe_badness(cause, &origin->summary);
  const gs_slot *slot = origin->slot;
  if (!slot) return explain_source(cause, origin, badness), NULL;
  const char *op = slot->model.op, *family = family_of(slot->kernel);
  const char *who =
      strcmp(op, slot->kernel) != 0 && *slot->kernel ? SAY(cause, "%s in %s", slot->kernel, op) : op;
  if (!*slot->kernel && !strcmp(op, "Loss")) who = "The code between the last module and the loss";
  gs_arithmetic facts;
  const gs_record_operand *fatal = find_fatal(origin, family, &facts);
  gs_explanation e = gs_explain_arithmetic(&(gs_node){.op = family, .domain = ""}, &facts);
  bool is_zero = facts.b == 0 || facts.a == 0;
  if (is_zero && (gs_glob_match("Sqrt*", op) || gs_glob_match("Pow*", op)))
    e = (gs_explanation){
        "the slope of a root is infinite at zero",
        "Add an epsilon under the root, or use torch.linalg.vector_norm, whose gradient at zero is zero."};
  else if (is_zero && slot->phase == GS_OPTIMIZER && origin->dtype == GS_FLOAT16)
    e.remedy =
        "The optimizer's epsilon rounds to zero in float16. Keep the weights in float32 under autocast, or "
        "raise eps to 1e-4.";
  else if (origin->trouble->is_mask)
    e = (gs_explanation){"it was asked to, as for a mask", ""};
  else if (!e.why || (!*e.remedy && fatal && gs_summary_nonfinite(&fatal->summary)))
    e = explain_otherwise(cause, origin, fatal);
  cause->reason = SAY(cause, "%s gives %s: %s.", who, badness, e.why);
  cause->remedy = *slot->kernel ? e.remedy : "Run with --level op to find the operator.";
  if (fatal) explain_background(cause, origin, fatal, is_zero);
  return fatal;
}

void gs_explain_idleness(gs_cause *cause, const char *name, const gs_training *training,
                         const gs_tensor_record *gradient) {
  if (training->is_frozen) {
    cause->reason = SAY(cause, "%s does not train: it is frozen, with requires_grad off.", name);
  } else if (!training->has_had_backward) {
    return;
  } else if (!training->gradient) {
    cause->reason =
        SAY(cause, "%s does not train: its gradient is absent, as no backward pass reaches it.", name);
    cause->remedy =
        "Look between it and the loss for detach(), no_grad(), an unused output, or reentrant checkpointing "
        "whose inputs need no gradient.";
  } else if (gradient && gradient->is_summarised && gradient->summary.zeros == gradient->summary.count) {
    cause->reason = SAY(
        cause, "%s does not train: backward reaches it, but its gradient is zero in every element.", name);
    cause->remedy =
        "Look between it and the loss for dead ReLUs, a saturated activation, rounding, or a factor of zero.";
  } else if (!training->has_optimizer) {
    cause->reason = SAY(cause, "%s does not train: it has a gradient, but that is never applied.", name);
    cause->remedy =
        "Give it to an optimizer, and call that one's step(). A layer that was replaced after the optimizer "
        "was made is not in it.";
  }
}
