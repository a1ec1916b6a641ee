// An open ONNX file: its messages, and the tensors in it and beside it. Private to runtime/onnx; one
// thread uses it. Messages here leave out the file's name.
#ifndef GS_ONNX_SOURCE_H
#define GS_ONNX_SOURCE_H

#include "base/arena.h"
#include "base/file.h"
#include "base/map.h"
#include "base/vector.h"
#include "onnx/model.pb-c.h"
#include "tensor/tensor.h"

typedef struct gs_onnx_source {
  const char *path;  // borrowed
  gs_file *file;
  void *message;
  gs_arena arena;                     // holds the messages
  GS_VECTOR(const char *) locations;  // of the external files
  gs_map external_files;              // by location
  gs_map tensors;                     // by the address of their message
} gs_onnx_source;

// What a Tensor's `raw` holds once it is unpacked: not the bytes, but where they are in the file.
typedef struct gs_onnx_extent {
  size_t offset, size;
} gs_onnx_extent;

// `content` stands for what is at the path, unless it is NULL. The caller closes it, even if this fails.
gs_status gs_onnx_source_open(gs_onnx_source *source, const char *path, gs_file *content,
                              const ProtobufCMessageDescriptor *type, gs_error *err);
void gs_onnx_source_close(gs_onnx_source *source);

// The tensors are borrowed from the source. A type that has no elements here gives GS_UNIMPLEMENTED.
gs_status gs_onnx_tensor(gs_onnx_source *source, const Onnx__Tensor *message, gs_tensor **out_tensor,
                         gs_error *err);
// The same, but a 4-bit integer tensor whose rows are whole bytes stays packed: see gs_tensor's `packs`.
gs_status gs_onnx_packed_tensor(gs_onnx_source *source, const Onnx__Tensor *message, gs_tensor **out_tensor,
                                gs_error *err);
gs_status gs_onnx_sparse_tensor(gs_onnx_source *source, const Onnx__SparseTensor *message,
                                gs_tensor **out_tensor, gs_error *err);

// An absent string is an empty one.
static inline const char *gs_onnx_text(const char *text) { return text ? text : ""; }

// NULL if no pair has that key.
const char *gs_onnx_lookup(Onnx__Pair *const *pairs, size_t count, const char *key);

#endif
