#include "mindspore/mailbox.h"

#include "base/clock.h"

#define MAX_BYTES ((size_t)2 << 30)
enum { LETTER_BYTES = 256 << 10 };  // far above the truth, which keeps the list short

bool gs_ms_mailbox_post(gs_ms_mailbox *mailbox, gs_ms_sort sort, gs_payloads *payloads) {
  gs_ms_letter *letter = malloc(sizeof *letter), **end = &mailbox->oldest;
  if (!letter) return gs_payloads_free(payloads), false;
  *letter = (gs_ms_letter){sort, *payloads, LETTER_BYTES, NULL};
  *payloads = (gs_payloads){0};
  GS_EACH (payload, letter->payloads) letter->size_bytes += gs_ms_weight(*payload);
  pthread_mutex_lock(&mailbox->lock);
  bool posted =
      !mailbox->closed && (sort < GS_MS_STATUS || mailbox->size_bytes + letter->size_bytes <= MAX_BYTES);
  if (posted) {
    while (*end) end = &(*end)->next;
    *end = letter;
    mailbox->size_bytes += letter->size_bytes;
    pthread_cond_signal(&mailbox->changed);
  }
  pthread_mutex_unlock(&mailbox->lock);
  if (!posted) gs_ms_letter_free(letter);
  return posted;
}

gs_ms_letter *gs_ms_mailbox_take(gs_ms_mailbox *mailbox, unsigned sorts, int64_t timeout_ns) {
  struct timespec until = gs_timespec(gs_monotonic_ns() + timeout_ns);
  pthread_mutex_lock(&mailbox->lock);
  gs_ms_letter **place;
  do
    for (place = &mailbox->oldest; *place && !((*place)->sort & sorts);) place = &(*place)->next;
  while (!*place && !mailbox->closed &&
         !pthread_cond_clockwait(&mailbox->changed, &mailbox->lock, CLOCK_MONOTONIC, &until));
  gs_ms_letter *letter = *place;
  if (letter && !(letter->sort & sorts)) letter = NULL;  // it came as the time ran out
  if (letter) *place = letter->next, mailbox->size_bytes -= letter->size_bytes;
  pthread_mutex_unlock(&mailbox->lock);
  return letter;
}

void gs_ms_mailbox_close(gs_ms_mailbox *mailbox) {
  pthread_mutex_lock(&mailbox->lock);
  mailbox->closed = true;
  pthread_cond_signal(&mailbox->changed);
  pthread_mutex_unlock(&mailbox->lock);
}

bool gs_ms_mailbox_is_closed(gs_ms_mailbox *mailbox) {
  pthread_mutex_lock(&mailbox->lock);
  bool closed = mailbox->closed;
  pthread_mutex_unlock(&mailbox->lock);
  return closed;
}

void gs_ms_mailbox_free(gs_ms_mailbox *mailbox) {
  for (gs_ms_letter *letter; (letter = mailbox->oldest); gs_ms_letter_free(letter))
    mailbox->oldest = letter->next;
}

void gs_ms_letter_free(gs_ms_letter *letter) {
  if (letter) gs_payloads_free(&letter->payloads);
  free(letter);
}
