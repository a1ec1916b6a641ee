#include "mindspore/mailbox.h"

#define MAX_BYTES ((size_t)2 << 30)
enum { LETTER_BYTES = 256 << 10 };  // far above the truth, which keeps the list short

// These three are called with the lock held.
static gs_ms_message **find(gs_ms_mailbox *mailbox, unsigned sorts) {
  gs_ms_message **place = &mailbox->oldest;
  while (*place && !((*place)->sort & sorts)) place = &(*place)->next;
  return place;
}

static void append(gs_ms_mailbox *mailbox, gs_ms_message *message) {
  *find(mailbox, 0) = message;
  mailbox->size_bytes += message->size_bytes;
  pthread_cond_broadcast(&mailbox->changed);
}

// A visitor's message lies on its own stack, and is marked by the loss of its sort.
static void let_in(gs_ms_mailbox *mailbox, gs_ms_message **place) {
  (*place)->sort = 0;
  *place = (*place)->next;
  mailbox->has_visitor = true;
  pthread_cond_broadcast(&mailbox->changed);
}

bool gs_ms_mailbox_post(gs_ms_mailbox *mailbox, gs_ms_sort sort, gs_payloads *payloads) {
  gs_ms_message *message = malloc(sizeof *message);
  if (!message) return gs_payloads_free(payloads), false;
  *message = (gs_ms_message){sort, *payloads, LETTER_BYTES, NULL};
  *payloads = (gs_payloads){0};
  GS_EACH (payload, message->payloads) message->size_bytes += gs_ms_weight(*payload);
  pthread_mutex_lock(&mailbox->lock);
  bool posted = !mailbox->closed && mailbox->size_bytes + message->size_bytes <= MAX_BYTES;
  if (posted) append(mailbox, message);
  pthread_mutex_unlock(&mailbox->lock);
  if (!posted) gs_ms_message_free(message);
  return posted;
}

gs_ms_sort gs_ms_mailbox_take(gs_ms_mailbox *mailbox, unsigned sorts, bool waits, gs_ms_message **out_call) {
  pthread_mutex_lock(&mailbox->lock);
  gs_ms_message **place;
  while (!*(place = find(mailbox, sorts)) && waits && !mailbox->closed)
    pthread_cond_wait(&mailbox->changed, &mailbox->lock);
  gs_ms_sort sort = *place ? (*place)->sort : 0;
  if (sort & GS_MS_VISITORS) {
    let_in(mailbox, place);
    while (mailbox->has_visitor) pthread_cond_wait(&mailbox->changed, &mailbox->lock);
  } else if (sort) {
    *out_call = *place;
    *place = (*out_call)->next;
    mailbox->size_bytes -= (*out_call)->size_bytes;
  }
  pthread_mutex_unlock(&mailbox->lock);
  return sort;
}

void gs_ms_mailbox_open_to(gs_ms_mailbox *mailbox, unsigned sorts) {
  pthread_mutex_lock(&mailbox->lock);
  mailbox->open_to = sorts;
  pthread_cond_broadcast(&mailbox->changed);
  while (!sorts && mailbox->has_visitor) pthread_cond_wait(&mailbox->changed, &mailbox->lock);
  pthread_mutex_unlock(&mailbox->lock);
}

void gs_ms_mailbox_enter(gs_ms_mailbox *mailbox, gs_ms_sort sort) {
  gs_ms_message knock = {.sort = sort};
  pthread_mutex_lock(&mailbox->lock);
  append(mailbox, &knock);
  while (knock.sort) {
    gs_ms_message **next = find(mailbox, mailbox->open_to);
    if (*next && !mailbox->has_visitor)
      let_in(mailbox, next);
    else
      pthread_cond_wait(&mailbox->changed, &mailbox->lock);
  }
  pthread_mutex_unlock(&mailbox->lock);
}

void gs_ms_mailbox_leave(gs_ms_mailbox *mailbox) {
  pthread_mutex_lock(&mailbox->lock);
  mailbox->has_visitor = false;
  pthread_cond_broadcast(&mailbox->changed);
  pthread_mutex_unlock(&mailbox->lock);
}

void gs_ms_mailbox_close(gs_ms_mailbox *mailbox) {
  pthread_mutex_lock(&mailbox->lock);
  mailbox->closed = true;
  pthread_cond_broadcast(&mailbox->changed);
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
