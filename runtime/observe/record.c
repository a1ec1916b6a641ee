#include "observe/record.h"

gs_record *gs_record_retain(gs_record *record) {
  if (record) record->references++;
  return record;
}

void gs_trouble_free(gs_journal *journal, gs_trouble *trouble) {
  if (!trouble) return;
  for (size_t i = 0; i < trouble->operand_count; i++) gs_record_release(journal, trouble->operands[i].record);
  gs_record_release(journal, trouble->origin);
  free(trouble->remark);
  free(trouble);
}

// Chains are bounded in blame.c, and with them this recursion.
void gs_record_release(gs_journal *journal, gs_record *record) {
  if (!record || --record->references) return;
  if (gs_journal_find(journal, record->tag) == record) gs_map_remove_id(&journal->by_tag, record->tag);
  gs_trouble_free(journal, record->trouble);
  gs_record_release(journal, record->beneath);
  free(record->reduction);
  free(record);
}

void gs_record_replace(gs_journal *journal, gs_record **place, gs_record *record) {
  gs_record *old = *place;
  *place = gs_record_retain(record);
  gs_record_release(journal, old);
}

gs_record *gs_journal_add(gs_journal *journal, const gs_record *model) {
  if (!journal->ring && !(journal->ring = calloc(journal->capacity, sizeof(gs_record *)))) return NULL;
  gs_record *record = malloc(sizeof *record);
  if (!record || (model->tag && !gs_map_put_id(&journal->by_tag, model->tag, record)))
    return free(record), NULL;
  *record = *model;
  gs_record_replace(journal, &journal->ring[journal->added++ % journal->capacity], record);
  return record;
}

gs_record *gs_journal_find(const gs_journal *journal, gs_tag tag) {
  return gs_map_get_id(&journal->by_tag, tag & ~(gs_tag)1);
}

void gs_journal_free(gs_journal *journal) {
  for (size_t i = 0; journal->ring && i < journal->capacity; i++)
    gs_record_release(journal, journal->ring[i]);
  free(journal->ring);
  gs_map_free(&journal->by_tag);
}
