// A hit's tensor as it travels to the server and lies in its store. Any thread may call these.
#ifndef GS_RPC_KEPT_H
#define GS_RPC_KEPT_H

#include "debug/event.h"
#include "rpc/messages.h"

enum { GS_MAX_KEPT_BYTES = 16 << 20 };

typedef struct gs_kept_message {
  gs_pb_kept_tensor message;
  gs_pb_tensor_info info;
} gs_kept_message;

// The result lies in `room`, and borrows the tensor's elements.
gs_pb_kept_tensor *gs_kept_encode(const gs_position *position, const gs_value *value, const gs_tensor *tensor,
                                  gs_kept_message *room);
gs_status gs_kept_decode(const gs_pb_kept_tensor *kept, gs_tensor **out_tensor, gs_error *err);

// Checks that the bytes fit the type and shape, and copies them.
gs_status gs_tensor_data_decode(const gs_pb_tensor_data *given, gs_tensor **out_tensor, gs_error *err);

#endif
