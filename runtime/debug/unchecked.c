#include "debug/unchecked.h"

#include <string.h>

#include "base/text.h"

const gs_unchecked *gs_unchecked_add(gs_unchecked_list *list, const gs_unchecked *unchecked) {
  if (list->count == GS_MAX_UNCHECKED) return NULL;
  char *what = list->texts[list->count].what, *reason = list->texts[list->count].reason.message;
  *what = '\0';
  gs_append(what, sizeof list->texts->what, "%s", unchecked->what);
  gs_utf8_sanitize(what, strlen(what));
  GS_EACH (known, *list)
    if (!strcmp(known->what, what)) return NULL;
  if (list->count + 1 == GS_MAX_UNCHECKED)
    gs_append(what, sizeof list->texts->what, ", and perhaps more, as only %d are listed", GS_MAX_UNCHECKED);
  gs_append(reason, sizeof list->texts->reason.message, "%s", unchecked->reason);
  gs_utf8_sanitize(reason, strlen(reason));
  const gs_position *at = &unchecked->position;
  list->items[list->count] =
      (gs_unchecked){what, reason, {.step = at->step, .run = at->run, .root = at->root}};
  return &list->items[list->count++];
}
