#include "mindspore/cause.h"

#include <inttypes.h>

#include "cause/mask.h"
#include "cause/use.h"
#include "tensor/summary.h"

enum { MOST_OPERANDS = 8 };

static bool is_bad(const gs_fact *fact) { return gs_summary_nonfinite(&fact->summary); }

static bool is_result(const gs_graph *graph, gs_id id) {
  GS_EACH (output, graph->blocks.items[0].outputs)
    if (*output == id) return true;
  return false;
}

bool gs_ms_is_spare(const gs_ms_root *root, gs_id id) {
  return root->has_edges && root->addresses.items[id].slot &&
         !root->graph->values.items[id].consumers.count && !is_result(root->graph, id);
}

static size_t read_operands(const gs_ms_source *source, const gs_ms_run *run, const gs_node *node,
                            gs_fact out[MOST_OPERANDS]) {
  size_t count = 0;
  GS_EACH (input, node->inputs)
    if (*input != GS_NONE && count < MOST_OPERANDS)
      count += (out[count] = gs_ms_operand_fact(source, run, node->id, *input)).dtype != GS_UNTYPED;
  return count;
}

// The bad tensors that were computed from one.
typedef struct descendants {
  const gs_ms_source *source;
  const gs_ms_run *run;
  GS_VECTOR(gs_id) pending;
  gs_map seen;
} descendants;

// What cannot be had, or followed, is taken to have done harm.
static gs_use use_by(descendants *d, const gs_node *node) {
  bool is_carried = false, gives_decision = false;
  GS_EACH (output, node->outputs) {
    if (gs_ms_is_spare(d->run->root, *output)) continue;
    gs_fact result = gs_ms_fact(d->source, (gs_ms_place){d->run, *output, GS_MS_STATISTICS});
    if (!result.dtype) return GS_USE_DECIDES;
    gives_decision |= !gs_dtype_is_float(result.dtype);
    is_carried |= is_bad(&result);
    if (is_bad(&result) && !gs_map_get_id(&d->seen, *output) &&
        !(gs_map_put_id(&d->seen, *output, d) && gs_vector_push(&d->pending, *output)))
      return GS_USE_DECIDES;
  }
  gs_fact operands[MOST_OPERANDS];
  return is_carried ? GS_USE_CARRIES
                    : gs_judge_use(gs_traits_of(node), operands,
                                   read_operands(d->source, d->run, node, operands), gives_decision);
}

// Gives the worst that became of it. To be left unused is to be a result.
static gs_use follow_uses(const gs_ms_source *source, gs_ms_place start) {
  const gs_graph *graph = start.run->root->graph;
  descendants d = {source, .run = start.run};
  gs_use worst = gs_vector_push(&d.pending, start.value) ? GS_USE_DISCARDS : GS_USE_DECIDES;
  while (worst != GS_USE_DECIDES && d.pending.count) {
    gs_id id = d.pending.items[--d.pending.count];
    bool is_used = false;
    GS_EACH (consumer, graph->values.items[id].consumers) {
      gs_use use = use_by(&d, &graph->nodes.items[*consumer]);
      is_used |= use != GS_USE_IGNORES;
      worst = GS_MAX(worst, use);
    }
    if (!is_used || is_result(graph, id)) worst = GS_USE_DECIDES;
    GS_EACH (parameter, graph->updated)
      if (graph->values.items[*parameter].update == id) worst = GS_USE_DECIDES;
  }
  gs_vector_free(&d.pending);
  gs_map_free(&d.seen);
  return worst;
}

bool gs_ms_is_fault(const gs_ms_source *source, gs_ms_place p, gs_ms_coverage *coverage) {
  const gs_graph *graph = p.run->root->graph;
  gs_id maker = graph->values.items[p.value].producer;
  if (is_result(graph, p.value) || gs_ms_is_spare(p.run->root, p.value)) return is_result(graph, p.value);
  gs_fact fact = gs_ms_fact(source, p), operands[MOST_OPERANDS];
  const gs_node *node = maker == GS_NONE ? NULL : &graph->nodes.items[maker];
  size_t count = maker != GS_NONE ? read_operands(source, p.run, node, operands) : 0;
  bool is_new = fact.summary.nan ||
                (maker != GS_NONE &&
                 gs_judge_infinities(gs_traits_of(node), &fact, operands, count) != GS_INFINITIES_CARRIED);
  gs_use use = is_new ? follow_uses(source, p) : GS_USE_DISCARDS;
  if (use == GS_USE_ABSORBS)
    gs_ms_report_unchecked(coverage, p.run, gs_absorbed_reason, "whether '%s' in root '%s' did harm",
                           fact.name, graph->name);
  return use == GS_USE_DECIDES;
}

// A mask is no fault, unless it has reached the weights.
static gs_status explain(const gs_ms_source *source, gs_ms_place p, gs_cause *cause, gs_error *err) {
  gs_ms_sight sight;
  GS_TRY(source->look(source->context, p.run, p.value, p.depth, &sight, err));
  gs_tensor_release(sight.tensor);
  gs_fact fact = gs_ms_fact(source, p);
  if (!is_bad(&fact)) {
    cause->reason = gs_arena_format(&cause->arena, "Every element of %s is finite in step %" PRId64 ".",
                                    fact.name, p.run->step);
    return cause->reason ? GS_OK : gs_out_of_memory(err);
  }
  gs_fact_source facts = gs_ms_fact_source(source);
  GS_TRY(gs_cause_follow(cause, &facts, &fact, err));
  bool has_escaped = cause->intended && fact.value->updated && cause->origin &&
                     cause->path.items[cause->origin].fact.value != fact.value;
  return has_escaped ? gs_cause_blame_mask(cause, err) : GS_OK;
}

gs_status gs_ms_find_cause(const gs_ms_source *source, gs_ms_place place, gs_cause **out_cause,
                           gs_error *err) {
  gs_cause *cause = gs_cause_create(NULL);
  gs_status status = cause ? explain(source, place, cause, err) : gs_out_of_memory(err);
  if (status == GS_OK)
    *out_cause = cause;
  else
    gs_cause_destroy(cause);
  return status;
}
