#include "mindspore/mailbox.h"

#include "base/clock.h"

#define MAX_BYTES ((size_t)2 << 30)
enum { LETTER_BYTES = 256 << 10 };  // far above the truth, which keeps the list short

bool gs_ms_mailbox_post(gs_ms_mailbox *mailbox, gs_ms_sort sort, gs_payloads *payloads) {
  gs_ms_message *message = malloc(sizeof *message), **end = &mailbox->oldest;
  if (!message) return gs_payloads_free(payloads), false;
  *message = (gs_ms_message){sort, *payloads, LETTER_BYTES, NULL};
  *payloads = (gs_payloads){0};
  GS_EACH (payload, message->payloads) message->size_bytes += gs_ms_weight(*payload);
  pthread_mutex_lock(&mailbox->lock);
  bool posted =
      !mailbox->closed && (sort < GS_MS_STATUS || mailbox->size_bytes + message->size_bytes <= MAX_BYTES);
  if (posted) {
    while (*end) end = &(*end)->next;
    *end = message;
    mailbox->size_bytes += message->size_bytes;
    pthread_cond_signal(&mailbox->changed);
  }
  pthread_mutex_unlock(&mailbox->lock);
  if (!posted) gs_ms_message_free(message);
  return posted;
}

gs_ms_message *gs_ms_mailbox_take(gs_ms_mailbox *mailbox, unsigned sorts, int64_t timeout_ns) {
  struct timespec until = gs_timespec(gs_monotonic_ns() + timeout_ns);
  pthread_mutex_lock(&mailbox->lock);
  gs_ms_message **place;
  do
    for (place = &mailbox->oldest; *place && !((*place)->sort & sorts);) place = &(*place)->next;
  while (!*place && !mailbox->closed &&
         !pthread_cond_clockwait(&mailbox->changed, &mailbox->lock, CLOCK_MONOTONIC, &until));
  gs_ms_message *message = *place;
  if (message && !(message->sort & sorts)) message = NULL;  // it came as the time ran out
  if (message) *place = message->next, mailbox->size_bytes -= message->size_bytes;
  pthread_mutex_unlock(&mailbox->lock);
  return message;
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
  for (gs_ms_message *message; (message = mailbox->oldest); gs_ms_message_free(message))
    mailbox->oldest = message->next;
}

void gs_ms_message_free(gs_ms_message *message) {
  if (message) gs_payloads_free(&message->payloads);
  free(message);
}
