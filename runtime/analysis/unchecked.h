// What a study left out, as it goes into the study's report.
#ifndef GS_ANALYSIS_UNCHECKED_H
#define GS_ANALYSIS_UNCHECKED_H

#include "debug/unchecked.h"
#include "rpc/messages.h"

// The format gives its `what`.
void gs_unchecked_addf(gs_unchecked_list *list, const char *reason, const char *format, ...) GS_PRINTF(3, 4);

// The messages lie in the arena, and borrow from the list.
gs_pb_unchecked **gs_unchecked_list_encode(const gs_unchecked_list *list, gs_arena *arena);

#endif
