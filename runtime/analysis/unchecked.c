#include "analysis/unchecked.h"

#include <stdarg.h>
#include <stdio.h>

#include "rpc/event_message.h"
#include "rpc/payload.h"

void gs_unchecked_addf(gs_unchecked_list *list, const char *reason, const char *format, ...) {
  gs_error what;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(what.message, sizeof what.message, format, arguments);
  va_end(arguments);
  gs_unchecked_add(list, &(gs_unchecked){.what = what.message, .reason = reason});
}

gs_pb_unchecked **gs_unchecked_list_encode(const gs_unchecked_list *list, gs_arena *arena) {
  gs_pb_unchecked **out = gs_message_list(GS_PB_TYPE(unchecked), list->count, arena);
  for (size_t i = 0; out && i < list->count; i++) {
    const gs_unchecked *each = &list->items[i];
    *out[i] = GS_PB(unchecked, .what = (char *)each->what, .reason = (char *)each->reason,
                    .position = each->position.root ? gs_position_copy(&each->position, 0, arena) : NULL);
  }
  return out;
}
