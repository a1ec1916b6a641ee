// MindSpore's messages, under short names: gs_ms_pb_node for Mindspore__Node, and so on. Any thread may call
// these.
#ifndef GS_MINDSPORE_WIRE_H
#define GS_MINDSPORE_WIRE_H

#include "mindspore/graph.pb-c.h"
#include "mindspore/job.pb-c.h"
#include "rpc/payload.h"

// clang-format off
#define GS_MS_MESSAGES(X) \
  X(Chunk, chunk) X(Condition, condition) X(Condition__Parameter, condition__parameter) X(Constant, constant) \
  X(Declaration, declaration) X(Described, described) X(Graph, graph) X(GraphFile, graph_file) \
  X(Heartbeat, heartbeat) X(Hit, hit) X(Layout, layout) X(Node, node) X(Reply, reply) X(Run, run) \
  X(Scalar, scalar) X(Statistics, statistics) X(Status, status) X(Tensor, tensor) X(TensorType, tensor_type) \
  X(Type, type) X(TupleType, tuple_type) X(Value, value) X(View, view) X(Watchpoint, watchpoint) \
  X(Watchpoint__Subject, watchpoint__subject)
// clang-format on

#define GS_MS_DECLARE_MESSAGE(Name, name) typedef Mindspore__##Name gs_ms_pb_##name;
GS_MS_MESSAGES(GS_MS_DECLARE_MESSAGE)

#define GS_MS_TYPE(name) (&mindspore__##name##__descriptor)
#define GS_MS_PB(name, ...) \
  ((gs_ms_pb_##name){.base = PROTOBUF_C_MESSAGE_INIT(GS_MS_TYPE(name)), __VA_ARGS__})
#define GS_MS_REPLY(NAME, ...) GS_MS_PB(reply, .order_case = MINDSPORE__REPLY__ORDER_##NAME, __VA_ARGS__)

enum { GS_MS_MAX_GRAPH_BYTES = 512 << 20 };

// As gs_message_unpack, but it fails once the arena would pass 1 GiB, and leaves strings as they came.
void *gs_ms_unpack(const void *bytes, size_t size, const gs_message_type *type, gs_arena *arena);

// GS_UNTYPED for what is no type of element.
gs_dtype gs_ms_dtype(int32_t number);

// The number that ends the text, or -1.
int64_t gs_ms_final_number(const char *text);

#endif
