#include "python/native/fact.h"

gs_tensor_record *gs_fact_retain(gs_tensor_record *fact) {
  if (fact) fact->references++;
  return fact;
}

// Chains are bounded in blame.c, and with them this recursion.
void gs_fact_release(gs_facts *facts, gs_tensor_record *fact) {
  if (!fact || --fact->references) return;
  if (gs_facts_find(facts, fact->tag) == fact) gs_map_remove_id(&facts->by_tag, fact->tag);
  gs_trouble *trouble = fact->trouble;
  if (trouble) {
    gs_fact_release(facts, trouble->from);
    gs_fact_release(facts, trouble->origin);
    for (size_t i = 0; i < trouble->operand_count; i++) gs_fact_release(facts, trouble->operands[i].fact);
  }
  gs_fact_release(facts, fact->beneath);
  free(trouble);
  free(fact->reduction);
  free(fact);
}

void gs_fact_replace(gs_facts *facts, gs_tensor_record **place, gs_tensor_record *fact) {
  gs_tensor_record *old = *place;
  *place = gs_fact_retain(fact);
  gs_fact_release(facts, old);
}

gs_tensor_record *gs_facts_add(gs_facts *facts, const gs_tensor_record *model) {
  if (!facts->ring && !(facts->ring = calloc(GS_RING_FACTS, sizeof(gs_tensor_record *)))) return NULL;
  gs_tensor_record *fact = malloc(sizeof *fact);
  if (!fact || (model->tag && !gs_map_put_id(&facts->by_tag, model->tag, fact))) return free(fact), NULL;
  *fact = *model;
  gs_fact_replace(facts, &facts->ring[facts->added++ % GS_RING_FACTS], fact);
  return fact;
}

gs_tensor_record *gs_facts_find(const gs_facts *facts, gs_tag tag) {
  return gs_map_get_id(&facts->by_tag, tag & ~(gs_tag)1);
}

void gs_facts_free(gs_facts *facts) {
  for (size_t i = 0; facts->ring && i < GS_RING_FACTS; i++) gs_fact_release(facts, facts->ring[i]);
  free(facts->ring);
  gs_map_free(&facts->by_tag);
}
