// A parameter that is finite may still be asked why it does not train.
#include "observe/state.h"
#include "tensor/summary_text.h"

static gs_fault_words words_for(const gs_training *training, bool is_unchanged) {
  if (training->is_frozen) return (gs_fault_words){"it is frozen, with requires_grad off", ""};
  if (!training->has_had_backward) return (gs_fault_words){0};
  if (!training->has_gradient)
    return (gs_fault_words){
        "its gradient is absent, as no backward pass reaches it",
        "Look between it and the loss for detach(), no_grad(), an unused output, or reentrant checkpointing "
        "whose inputs need no gradient."};
  if (training->has_zero_gradient)
    return (gs_fault_words){"backward reaches it, but its gradient is zero in every element",
                            "Look between it and the loss for dead ReLUs, a saturated activation, rounding, "
                            "or a factor of zero."};
  if (!training->has_optimizer)
    return (gs_fault_words){
        "it has a gradient, but that is never applied",
        "Give it to an optimizer, and call that one's step(). A layer that was replaced after the optimizer "
        "was made is not in it."};
  if (training->is_clipped_away)
    return (gs_fault_words){
        "it has a gradient, but that is clipped away",
        "Clip to a limit above 0, and see that the gradients' total norm does not overflow."};
  if (training->has_zero_rate)
    return (gs_fault_words){"its gradient is never applied, as its learning rate is 0",
                            "Look at its parameter group, and at the scheduler."};
  if (is_unchanged)
    return (gs_fault_words){
        "it has a gradient and an optimizer, but the last update was too small to change it",
        "Keep the weights in float32, or raise the learning rate."};
  return (gs_fault_words){0};
}

static bool is_unchanged_by(const gs_tracer *tracer, const gs_record *update) {
  const gs_record *before = gs_journal_find(&tracer->journal, update->previous);
  while (before && before->step == update->step && before->slot)  // an optimizer writes several times
    before = gs_journal_find(&tracer->journal, before->previous);
  return update->slot && update->is_summarised && before && before->is_summarised &&
         before->summary.mean == update->summary.mean && before->summary.std == update->summary.std;
}

gs_status gs_explain_idleness(gs_traced_root *root, gs_id parameter, gs_cause *cause, gs_error *err) {
  const gs_tracer *tracer = root->tracer;
  const gs_host *host = &tracer->options.host;
  const gs_traced_variable *variable = root->values.items[parameter].variable;
  if (!variable || variable->is_buffer || !host->training) return GS_OK;
  gs_training training = host->training(host->context, variable->home->graph->name, variable->name);
  gs_fault_words words = words_for(&training, is_unchanged_by(tracer, variable->latest));
  if (!words.why) return GS_OK;
  gs_fact fact = gs_record_fact(variable->latest);
  fact.value = &root->graph->values.items[parameter];
  gs_derivation source = {.position = {tracer->step, root->run, .root = root->graph},
                          .provenance = GS_FROM_PARAMETER};
  GS_TRY(gs_cause_add_link(cause, GS_LINK_ORIGIN, &fact, &source, err));
  cause->path.items->text = gs_arena_string(&cause->arena, gs_statistics_format(&fact.summary).text);
  cause->reason = gs_arena_format(&cause->arena, "%s does not train: %s.", variable->name, words.why);
  cause->remedy = words.remedy;
  return cause->arena.failed ? gs_out_of_memory(err) : GS_OK;
}
