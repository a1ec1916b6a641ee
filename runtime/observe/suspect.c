// Which bad records become hits of `fault`.
//
// A record that must be finite and is not becomes a suspect, and waits for the host. If its origin is a
// guarded call, the host replays that, and the replay's record takes the call's place on the way back. So a
// hit never depends on a replay; only its cause does.
#include "observe/state.h"

enum { MOST_PATIENCE = 1 << 20 };

// ---- What is news

static gs_value_state *state_of(const gs_record *record) {
  return &record->root->values.items[record->value];
}

// The gradients of a bad loss mean nothing.
static bool is_echo(const gs_tracer *tracer, const gs_record *origin) {
  return origin->slot && origin->slot->phase == GS_BACKWARD && tracer->has_bad_loss;
}

// An origin that was one in this step or the last is the same fault going on.
static bool goes_on(const gs_tracer *tracer, const gs_record *origin) {
  return tracer->step <= state_of(origin)->faulty_until;
}

static void mark_as_known(const gs_tracer *tracer, gs_record *origin) {
  origin->trouble->is_reported = true;
  if (!is_echo(tracer, origin)) state_of(origin)->faulty_until = tracer->step + 1;
}

bool gs_take_as_news(gs_tracer *tracer, gs_record *victim) {
  gs_record *origin = gs_record_origin(victim);
  if (origin->trouble->is_reported) return false;
  bool is_news = !is_echo(tracer, origin) && !goes_on(tracer, origin);
  mark_as_known(tracer, origin);
  return is_news && gs_debugger_wants(tracer->debugger) & GS_WANTS_FAULTS;
}

// ---- Suspects

void gs_suspect(gs_tracer *tracer, gs_record *victim, bool allows_masks) {
  if (!(gs_debugger_wants(tracer->debugger) & GS_WANTS_FAULTS) ||
      gs_record_origin(victim)->trouble->is_reported)
    return;
  GS_EACH (known, tracer->suspects)
    if (gs_record_origin(known->victim) == gs_record_origin(victim)) return;
  if (gs_vector_push(&tracer->suspects, (gs_suspect_state){victim, .allows_masks = allows_masks}))
    gs_record_retain(victim);
  else
    gs_debugger_report_unchecked(tracer->debugger, "memory ran out", "faults in root '%s'",
                                 victim->root->graph->name);
}

void gs_tracer_judge(gs_tracer *tracer, const gs_tag *tags, size_t count, bool allows_masks) {
  for (size_t i = 0; i < count; i++) {
    gs_record *record = gs_journal_find(&tracer->journal, tags[i]);
    if (record && (allows_masks ? gs_record_is_faulty(record) : record->trouble != NULL))
      gs_suspect(tracer, record, allows_masks);
  }
}

// A call that keeps giving the same answer is replayed less and less often.
static void close_suspect(gs_tracer *tracer, bool was_news) {
  gs_suspect_state *suspect = tracer->suspects.items;
  gs_record *origin = gs_record_origin(suspect->victim);
  if (suspect->guarded) {
    gs_value_state *call = state_of(suspect->guarded);
    call->faulty_until = tracer->step + 1;
    call->spared = call->patience = was_news ? 0 : GS_MIN(2 * call->patience + 1, MOST_PATIENCE);
    gs_record_replace(&tracer->journal, &call->last_origin, origin);
  }
  gs_record_release(&tracer->journal, suspect->guarded);
  gs_record_release(&tracer->journal, suspect->victim);
  gs_vector_remove(&tracer->suspects, 0);
}

static bool is_spared_a_replay(const gs_tracer *tracer, gs_record *guarded) {
  gs_value_state *call = state_of(guarded);
  if (!goes_on(tracer, guarded) || !call->spared) return false;
  call->spared--;
  mark_as_known(tracer, guarded);
  mark_as_known(tracer, call->last_origin);
  return true;
}

static gs_record *next_to_replay(gs_record *victim) {
  gs_record *origin = gs_record_origin(victim);
  return origin->trouble->is_guarded && !origin->trouble->is_replayed ? origin : NULL;
}

bool gs_tracer_next_suspect(gs_tracer *tracer, gs_suspicion *out) {
  while (tracer->suspects.count) {
    gs_suspect_state *suspect = tracer->suspects.items;
    gs_record *origin = gs_record_origin(suspect->victim), *guarded = next_to_replay(suspect->victim);
    bool is_stale =
        origin->trouble->is_reported || is_echo(tracer, origin) ||
        (guarded ? !suspect->guarded && is_spared_a_replay(tracer, guarded) : goes_on(tracer, origin));
    bool is_excused = origin->trouble->is_mask && suspect->allows_masks;
    if (is_stale || is_excused) {
      if (is_stale) mark_as_known(tracer, origin);
      close_suspect(tracer, false);
      continue;
    }
    if (!suspect->guarded) suspect->guarded = gs_record_retain(guarded);
    *out = (gs_suspicion){guarded ? guarded->tag : 0, gs_record_fact(origin).name,
                          origin->trouble->provenance == GS_FROM_COLLECTIVE,
                          origin->trouble->is_doubted || origin->trouble->certainty == GS_MISSING};
    return true;
  }
  return false;
}

static bool is_alike(const gs_record *a, const gs_record *b) {
  return gs_shape_equal(&a->shape, &b->shape) && a->summary.nan == b->summary.nan &&
         a->summary.posinf == b->summary.posinf && a->summary.neginf == b->summary.neginf;
}

gs_status gs_tracer_prove(gs_tracer *tracer, const gs_proof *proof, bool *out_holds, gs_error *err) {
  gs_record *guarded = gs_journal_find(&tracer->journal, proof->guarded), *found = NULL;
  for (gs_tag tag = proof->last; guarded && !found && tag && tag >= proof->first; tag -= 2) {
    gs_record *record = gs_journal_find(&tracer->journal, tag);
    if (record && record->beneath) record = record->beneath;
    if (record && record->trouble && gs_record_origin(record) != guarded &&
        (!proof->is_exact || is_alike(record, guarded)))
      found = record;
  }
  *out_holds = found;
  return found ? gs_blame_replay(&tracer->journal, guarded, found, err) : GS_OK;
}

void gs_tracer_dismiss(gs_tracer *tracer) {
  mark_as_known(tracer, gs_record_origin(tracer->suspects.items->victim));
  close_suspect(tracer, true);
}

void gs_tracer_accept(gs_tracer *tracer) {
  gs_record_replace(&tracer->journal, &tracer->awaited, tracer->suspects.items->victim);
  gs_tracer_dismiss(tracer);
}

gs_status gs_tracer_report(gs_tracer *tracer) {
  gs_record *victim = tracer->awaited;
  if (!victim) return GS_OK;
  tracer->awaited = NULL;
  gs_report_fault(tracer, victim, NULL, NULL);
  gs_record_release(&tracer->journal, victim);
  return gs_debugger_end_run(tracer->debugger);
}
