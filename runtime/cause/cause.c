// A cause's life, and its path, which stays within a bound however long the walk is.
#include "cause/cause.h"

#include <math.h>
#include <string.h>

#include "cause/wording.h"

enum { DEFAULT_LINKS = 16384, DEFAULT_RETREATS = 4096, MOST_FRAME_BYTES = 32 << 20 };

const char *const gs_link_role_names[GS_LINK_ROLE_LIMIT] = {[GS_LINK_CARRIED] = "carried",
                                                            [GS_LINK_ORIGIN] = "origin",
                                                            [GS_LINK_ZERO] = "zero",
                                                            [GS_LINK_EXTREME] = "extreme",
                                                            [GS_LINK_OPERAND] = "operand"};

const char *gs_link_node(const gs_cause_link *link) {
  return link->position.node ? link->position.node->name : link->fact.name;
}

const char *gs_link_op(const gs_cause_link *link) {
  return link->position.node                      ? link->position.node->op
         : link->fact.value->kind == GS_PARAMETER ? "Parameter"
                                                  : "Input";
}

gs_cause *gs_cause_create(const gs_walk_limits *limits) {
  gs_cause *cause = calloc(1, sizeof *cause);
  if (!cause) return NULL;
  cause->reason = cause->background = cause->remedy = "";
  cause->limits.links = limits && limits->links ? GS_MAX(limits->links, 4) : DEFAULT_LINKS;
  cause->limits.retreats = limits && limits->retreats ? limits->retreats : DEFAULT_RETREATS;
  return cause;
}

void gs_cause_destroy(gs_cause *cause) {
  if (!cause) return;
  GS_EACH (operand, cause->operands) gs_tensor_release(*operand);
  gs_vector_free(&cause->operands);
  gs_tensor_release(cause->tensor);
  gs_vector_free(&cause->path);
  gs_arena_free(&cause->arena);
  gs_arena_free(&cause->frames);
  free(cause);
}

static void keep_frames(gs_arena *arena, gs_position *position) {
  position->frames =
      position->depth ? gs_arena_copy(arena, position->frames, position->depth, sizeof(gs_frame)) : NULL;
}

// The links near the two ends are the ones that people read.
static void drop_the_middle(gs_cause *cause) {
  size_t count = cause->path.count, kept = count / 4;
  memmove(cause->path.items + kept, cause->path.items + count - kept, kept * sizeof *cause->path.items);
  cause->path.count = 2 * kept;
}

static void drop_unused_frames(gs_cause *cause) {
  gs_arena old = cause->frames;
  cause->frames = (gs_arena){0};
  GS_EACH (link, cause->path) keep_frames(&cause->frames, &link->position);
  gs_arena_free(&old);
}

// Of many operands, a run around the worst or largest is shown; starting on an even one keeps products
// paired.
static void show_operands(gs_cause_link *link, const gs_derivation *d) {
  const struct gs_operand *operands = d->operands.items;
  size_t count = link->operand_total = d->operands.count, worst = 0;
  for (size_t i = 1; count > GS_SHOWN_OPERANDS && i < count && !isnan(operands[worst].number); i++)
    if (!(fabs(operands[i].number) <= fabs(operands[worst].number))) worst = i;
  for (size_t i = worst - worst % 2; i < count && link->operand_count < GS_SHOWN_OPERANDS; i++)
    link->operands[link->operand_count++] = gs_derivation_operand(d, i);
}

gs_status gs_cause_add_link(gs_cause *cause, gs_link_role role, const gs_fact *fact, const gs_derivation *d,
                            gs_error *err) {
  size_t depth = cause->path.count ? cause->path.items[cause->path.count - 1].depth + 1 : 0;
  if (role == GS_LINK_CARRIED && cause->path.count >= cause->limits.links) drop_the_middle(cause);
  if (cause->frames.size_bytes > MOST_FRAME_BYTES) drop_unused_frames(cause);
  if (!gs_vector_reserve(&cause->path, 1)) return gs_out_of_memory(err);
  gs_cause_link *link = &cause->path.items[cause->path.count++];
  *link = (gs_cause_link){.role = role,
                          .position = d->position,
                          .fact = *fact,
                          .text = "",
                          .is_copy = d->is_copy && d->operands.count,
                          .approximate = d->certainty != GS_EXACT && d->operands.count,
                          .depth = depth,
                          .traits = gs_derivation_traits(d),
                          .kernel = d->kernel,
                          .provenance = d->provenance,
                          .has_elements = fact->offset != GS_WHOLE_TENSOR && gs_derivation_has_elements(d),
                          .is_update = d->is_update};
  keep_frames(&cause->frames, &link->position);
  show_operands(link, d);
  return cause->frames.failed ? gs_out_of_memory(err) : GS_OK;
}

gs_status gs_cause_remark(gs_cause *cause, const char *sentence, bool is_doubt, gs_error *err) {
  const char *reason =
      gs_arena_format(&cause->arena, "%s%s%s", cause->reason, *cause->reason ? " " : "", sentence);
  if (!reason) return gs_out_of_memory(err);
  cause->reason = reason;
  if (is_doubt) cause->unsure = true, cause->remedy = "";
  return GS_OK;
}

gs_status gs_cause_give_up(gs_cause *cause, const gs_fact *fact, const gs_position *position, const char *why,
                           gs_error *err) {
  gs_error sentence;
  gs_error_set(&sentence, "%s holds %s, which could not be followed to its origin: %s.", fact->name,
               gs_badness_of(fact).text, why);
  gs_arena_free(&cause->arena);
  gs_arena_free(&cause->frames);
  cause->path.count = cause->origin = cause->history_count = 0;
  cause->reason = cause->background = "";
  cause->intended = cause->was_reported = cause->from_other_rank = false;
  GS_TRY(gs_cause_add_link(cause, GS_LINK_ORIGIN, fact,
                           &(gs_derivation){.position = *position, .certainty = GS_MISSING}, err));
  gs_word_links(cause);
  return cause->arena.failed ? gs_out_of_memory(err) : gs_cause_remark(cause, sentence.message, true, err);
}
