// From a bad fact to a cause, and to a hit of `fault`.
#include <math.h>

#include "python/native/state.h"
#include "tensor/summary.h"

enum { RUN_UP_RUNS = 32 };

static gs_position position_of(const gs_tensor_record *fact, gs_id node) {
  const gs_graph *graph = fact->root->graph;
  return (gs_position){.step = fact->step,
                       .run = fact->run,
                       .root = graph,
                       .node = node == GS_NONE ? NULL : &graph->nodes.items[node]};
}

static const gs_value *value_of(const gs_tensor_record *fact) {
  return &fact->root->graph->values.items[fact->value];
}

const char *gs_fact_name(const gs_tensor_record *fact) {
  return fact->variable ? fact->variable->name : value_of(fact)->name;
}

static gs_fact element_of(const gs_tensor_record *fact, const gs_summary *s) {
  gs_fact element = gs_fact_of_summary(value_of(fact), fact->dtype, &fact->shape, s);
  element.name = gs_fact_name(fact);
  return element;
}

static gs_cause_link *add_link(gs_cause *cause, gs_link_role role, const gs_tensor_record *fact,
                               const gs_summary *summary) {
  const char *badness = gs_describe_badness(cause, summary);
  gs_cause_link link = {.role = role,
                        .position = position_of(fact, fact->node),
                        .fact = element_of(fact, summary),
                        .text = fact->variable && fact->slot ? gs_arena_format(&cause->arena, "writes %s: %s",
                                                                               fact->variable->name, badness)
                                                             : badness};
  return !cause->arena.failed && gs_vector_push(&cause->path, link)
             ? &cause->path.items[cause->path.count - 1]
             : NULL;
}

// Where a tensor was written several times in a run, the last stands for them.
static void add_run_up(const gs_tracer *job, gs_cause *cause, const gs_tensor_record *fact) {
  const char *name = gs_fact_name(fact);
  for (size_t i = 0; i < cause->history_count; i++)
    if (cause->histories[i].tensor == name) return;
  gs_summary_point points[RUN_UP_RUNS], *end = points + RUN_UP_RUNS, *first = end;
  for (const gs_tensor_record *f = fact; f && f->is_summarised && first > points;
       f = gs_facts_find(&job->facts, f->previous))
    if (first == end || !f->slot || first->step != f->step || first->run != f->run)
      *--first = (gs_summary_point){f->step, f->run, f->summary};
  size_t count = (size_t)(end - first);
  gs_summary_history *history = &cause->histories[cause->history_count];
  history->tensor = name;
  for (history->count = 0; history->count < count; history->count++)
    history->items[history->count] = first[history->count];
  cause->history_count += count > 1;
}

static bool add_origin(const gs_tracer *job, gs_cause *cause, gs_tensor_record *origin) {
  const gs_trouble *trouble = origin->trouble;
  cause->origin = cause->path.count;
  cause->intended = trouble->is_mask;
  cause->from_other_rank = trouble->from_other_rank;
  gs_cause_link *link = add_link(cause, GS_LINK_ORIGIN, origin, &origin->summary);
  if (!link) return false;
  link->operand_count = link->operand_total = trouble->operand_count;
  for (size_t i = 0; i < trouble->operand_count; i++)
    link->operands[i] = element_of(trouble->operands[i].fact, &trouble->operands[i].summary);

  const gs_record_operand *fatal = gs_explain_origin(cause, origin);
  if (fatal) add_run_up(job, cause, fatal->fact);
  for (size_t i = 0; !fatal && i < trouble->operand_count; i++)
    if (gs_dtype_is_float(trouble->operands[i].fact->dtype))
      add_run_up(job, cause, trouble->operands[i].fact);
  if (!origin->slot) add_run_up(job, cause, origin);
  if (!fatal) return true;
  if (!add_link(cause, GS_LINK_OPERAND, fatal->fact, &fatal->summary)) return false;
  gs_tensor_record *source = fatal->fact->trouble ? fatal->fact->trouble->origin : NULL;
  return !source || add_link(cause, GS_LINK_OPERAND, source, &source->summary);
}

static gs_status follow(const gs_tracer *job, gs_tensor_record *fact, gs_cause *cause, gs_error *err) {
  for (size_t omitted = 0; fact->trouble->from; fact = fact->trouble->from) {
    gs_cause_link *link = add_link(cause, GS_LINK_CARRIED, fact, &fact->summary);
    if (!link) return gs_out_of_memory(err);
    link->approximate = fact->trouble->is_guess;
    link->omitted = omitted;
    omitted = fact->trouble->omitted;
  }
  return add_origin(job, cause, fact) && !cause->arena.failed ? GS_OK : gs_out_of_memory(err);
}

// A parameter that is finite may still be asked why it does not train.
static gs_status explain_parameter(const gs_tracer *job, const gs_traced_root *root, gs_id value,
                                   gs_cause *cause, gs_error *err) {
  const gs_traced_variable *variable = root->values.items[value].variable;
  gs_training training =
      job->options.host.training(job->options.host.context, variable->home->graph->name, variable->name);
  gs_explain_idleness(cause, variable->name, &training, gs_facts_find(&job->facts, training.gradient));
  gs_tensor_record stored = {.root = (gs_traced_root *)root,
                             .node = GS_NONE,
                             .value = value,
                             .step = job->step,
                             .run = root->run,
                             .dtype = variable->latest->dtype};
  return !cause->reason ||
                 (*cause->reason && !add_link(cause, GS_LINK_ORIGIN, &stored, &variable->latest->summary))
             ? gs_out_of_memory(err)
             : GS_OK;
}

gs_status gs_tracer_explain(void *job, const gs_graph *graph, gs_id value, gs_cause *cause, gs_error *err) {
  const gs_traced_root *root = gs_tracer_root_of(job, graph);
  const gs_traced_variable *variable = root->values.items[value].variable;
  const char *name = graph->values.items[value].name;
  gs_tensor_record *fact = (gs_tensor_record *)gs_root_latest(root, value);
  if (!fact) return gs_fail(err, GS_FAILED_PRECONDITION, "'%s' has not been computed yet", name);
  if (fact->trouble || fact->beneath) return follow(job, fact->trouble ? fact : fact->beneath, cause, err);
  if (variable && !variable->is_buffer) GS_TRY(explain_parameter(job, root, value, cause, err));
  if (!*cause->reason)
    cause->reason = gs_arena_format(
        &cause->arena, "Every element of %s was finite when it was last made, so there is nothing to follow.",
        name);
  return cause->arena.failed ? gs_out_of_memory(err) : GS_OK;
}

// An origin that was one in this step or the last is the same fault going on, and the gradients of a bad loss
// mean nothing.
static bool is_news(gs_tracer *job, gs_tensor_record *origin) {
  gs_value_state *state = &origin->root->values.items[origin->value];
  if (origin->trouble->is_reported) return false;
  if (origin->trouble->has_reached_loss) job->steps_to_bad_loss = origin->step + 1;
  bool is_echo =
      origin->slot && origin->slot->phase == GS_BACKWARD && job->steps_to_bad_loss == origin->step + 1;
  bool is_new = !is_echo && job->step > state->faulty_until;
  origin->trouble->is_reported = true;
  state->faulty_until = job->step + 1;
  return is_new;
}

void gs_report_fault(gs_tracer *job, gs_tensor_record *victim) {
  gs_tensor_record *origin = gs_fact_origin(victim);
  if (!(gs_debugger_wants(job->debugger) & GS_WANTS_FAULTS) || !is_news(job, origin)) return;
  const gs_tensor_record *shown = victim->root == origin->root ? victim : origin;
  gs_id value = shown->value;
  gs_error err;
  if (shown->variable && gs_root_value_of_variable(shown->root, shown->variable, &value, &err) != GS_OK)
    return;
  gs_cause *cause = gs_cause_create(NULL);
  gs_hit hit = {
      .position = position_of(origin, origin->slot ? origin->node : origin->trouble->first_consumer),
      .cause = cause && follow(job, victim, cause, &err) == GS_OK ? cause : NULL,
      .value = &shown->root->graph->values.items[value],
      .tensor = gs_fact_summary_tensor(shown)};
  if (hit.tensor) gs_debugger_report_fault(job->debugger, hit);
  gs_tensor_release(hit.tensor);
  gs_cause_destroy(cause);
}
