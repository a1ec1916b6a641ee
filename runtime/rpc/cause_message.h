// A cause as a message. Any thread that may read the cause's graphs may call this.
#ifndef GS_RPC_CAUSE_MESSAGE_H
#define GS_RPC_CAUSE_MESSAGE_H

#include "cause/cause.h"
#include "rpc/messages.h"

// A longer path loses its copies and then, if need be, the middle of its way to the origin.
enum { GS_MAX_CAUSE_LINKS = 256 };

// The result lies in the arena, and borrows from the cause. NULL if that is, or if memory runs out.
gs_pb_cause *gs_cause_encode(const gs_cause *cause, gs_arena *arena);

#endif
