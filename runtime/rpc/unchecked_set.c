#include "rpc/unchecked_set.h"

#include <string.h>

#include "base/text.h"
#include "rpc/payload.h"

static gs_pb_unchecked *const the_rest =
    &GS_PB(unchecked, .what = "more things", .reason = "there is no room to list them");

void gs_unchecked_set_free(gs_unchecked_set *set) {
  GS_EACH (item, *set) {
    if (*item != the_rest) gs_message_free(*item);
  }
  set->count = 0;
}

const gs_pb_unchecked *gs_unchecked_set_find(const gs_unchecked_set *set, const char *what) {
  GS_EACH (item, *set) {
    if (!strcmp((*item)->what, what)) return *item;
  }
  return NULL;
}

static char *cut_short(const char *text, char *room, size_t size) {
  *room = '\0';
  gs_append(room, size, "%s", text);
  gs_utf8_sanitize(room, strlen(room));
  return room;
}

bool gs_unchecked_set_add(gs_unchecked_set *set, const gs_pb_unchecked *given) {
  char what[GS_UNCHECKED_WHAT_BYTES], reason[sizeof(gs_error)], root[sizeof(gs_error)];
  gs_pb_unchecked bounded = GS_PB(unchecked, .what = cut_short(given->what, what, sizeof what),
                                  .reason = cut_short(given->reason, reason, sizeof reason));
  if (set->count == GS_UNCHECKED_SET_ROOM || gs_unchecked_set_find(set, what)) return false;
  const gs_pb_position *at = given->position;
  gs_pb_position run;
  if (at) {
    run = GS_PB(position, .step = at->step, .root = cut_short(at->root, root, sizeof root), .run = at->run,
                .member_case = at->member_case, .rank = at->rank);
    bounded.position = &run;
  }
  gs_pb_unchecked *copy = set->count + 1 < GS_UNCHECKED_SET_ROOM ? gs_message_clone(&bounded, NULL) : NULL;
  if (!copy && gs_unchecked_set_find(set, the_rest->what)) return false;
  set->items[set->count++] = copy ? copy : the_rest;
  return true;
}
