// The words for one link of a path.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "cause/wording.h"
#include "tensor/summary.h"

#define APPEND(phrase, ...) gs_append((phrase).text, sizeof(phrase).text, __VA_ARGS__)

static gs_phrase number_of(const gs_fact *fact) { return gs_number_format(fact->dtype, fact->number); }

static gs_phrase summary_of(const gs_fact *fact) {
  return gs_summary_nonfinite(&fact->summary) ? gs_nonfinite_format(&fact->summary)
                                              : gs_statistics_format(&fact->summary);
}

gs_phrase gs_badness_of(const gs_fact *fact) {
  return fact->offset == GS_WHOLE_TENSOR ? summary_of(fact) : number_of(fact);
}

gs_phrase gs_link_expression(const gs_cause_link *link) {
  const char *op = link->position.node->op, *kernel = link->kernel && *link->kernel ? link->kernel : op;
  gs_phrase out = {""};
  if (!link->has_elements) {
    APPEND(out, "%s", kernel);
  } else {
    const char *symbol = link->operand_total == 2 ? link->traits->symbol : NULL;
    bool products = link->traits->flags & GS_SUMS_PRODUCTS && !link->approximate,
         is_infix = symbol || products;
    if (!is_infix) APPEND(out, "%s(", kernel);
    for (size_t i = 0; i < link->operand_count; i++) {
      if (i && is_infix) APPEND(out, " %s ", symbol ? symbol : i % 2 ? "*" : "+");
      APPEND(out, "%s%s", i && !is_infix ? ", " : "", number_of(&link->operands[i]).text);
    }
    if (link->operand_total > link->operand_count) APPEND(out, products ? " + ..." : ", ...");
    if (!is_infix) APPEND(out, ")");
  }
  if (strcmp(kernel, op) != 0) APPEND(out, " in %s", op);
  return out;
}

static bool was_rounded(const gs_cause_link *link) {
  bool from_nonzero = true;
  for (size_t i = 0; i < link->operand_count; i++) from_nonzero &= link->operands[i].number != 0;
  unsigned flags = link->traits->flags;
  return link->role == GS_LINK_ZERO &&
         (fabs(link->fact.number) == 1 ||
          (flags & GS_ROUNDS_TO_ZERO && (from_nonzero || flags & GS_GIVES_PROBABILITY)));
}

gs_phrase gs_link_sentence(const gs_cause_link *link) {
  const gs_fact *fact = &link->fact;
  gs_phrase out = {""};
  bool is_source = !link->position.node || link->provenance != GS_COMPUTED;
  if (link->provenance == GS_FROM_EDIT)
    APPEND(out, "was set to %s", gs_badness_of(fact).text);
  else if (is_source || (link->has_elements && !link->operand_total))
    APPEND(out, "holds %s", (link->has_elements ? number_of : summary_of)(fact).text);
  else if (link->is_update && !link->has_elements)
    APPEND(out, "leaves %s in %s", summary_of(fact).text, fact->name);
  else if (!link->has_elements)
    APPEND(out, "gives %s", (fact->summary.count > 1 ? summary_of : number_of)(fact).text);
  else if (link->is_copy)
    APPEND(out, "passes %s on", number_of(fact).text);
  else if (was_rounded(link))
    APPEND(out, "%s rounds to %s in %s", gs_link_expression(link).text, number_of(fact).text,
           gs_dtype_name(fact->dtype));
  else
    APPEND(out, "%s is %s", gs_link_expression(link).text, number_of(fact).text);
  if (link->written_at.root)
    APPEND(out, ", as root %s left it at step %" PRId64, link->written_at.root->name, link->written_at.step);
  return out;
}

void gs_word_links(gs_cause *cause) {
  GS_EACH (link, cause->path) {
    link->text = gs_arena_string(&cause->arena, gs_link_sentence(link).text);
    link->omitted = link > cause->path.items ? link->depth - link[-1].depth - 1 : 0;
  }
}
