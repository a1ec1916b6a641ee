// protobuf-c copies every bytes field and has no limit on recursion. So the file is first rewritten
// without its weights and the fields that we do not read, which also bounds its depth and size
// before any memory is taken.
#include "onnx/source.h"

#include <string.h>

#include "base/vector.h"
#include "graph/graph.h"

enum {
  DEEPEST_MESSAGE = 3 * GS_MAX_NESTING + 16,  // a body is a graph, in an attribute, in a node
  MOST_MESSAGES = 16 * GS_MAX_NODES,          // two bytes of file may unpack to 300
  LENGTH_BYTES = 5,
  VARINT = 0,
  FIXED64 = 1,
  DELIMITED = 2,
  FIXED32 = 5,
};

typedef struct rewriter {
  const gs_file *file;
  uint8_t *out;  // NULL in the first pass, which only measures
  size_t size, room, messages, nodes;
  gs_error *err;
} rewriter;

static bool take_varint(const uint8_t **at, const uint8_t *end, uint64_t *out) {
  *out = 0;
  for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
    *out |= (uint64_t)(**at & 0x7f) << shift;
    if (*(*at)++ < 0x80) return true;
  }
  return false;
}

static gs_status put(rewriter *r, const void *bytes, size_t size) {
  if (size > r->room - r->size)
    return gs_fail(r->err, GS_RESOURCE_EXHAUSTED,
                   "holds over 2 GiB besides its raw weights; save it with external data");
  if (r->out) memcpy(r->out + r->size, bytes, size);
  r->size += size;
  return GS_OK;
}

static gs_status malformed(const rewriter *r, const uint8_t *at, bool cut_short) {
  return gs_fail(r->err, GS_INVALID_ARGUMENT, "is %s or is not an ONNX file (at byte %zu of %zu)",
                 cut_short ? "truncated," : "damaged,", (size_t)(at - r->file->bytes), r->file->size);
}

static gs_status rewrite(rewriter *r, const ProtobufCMessageDescriptor *type, const uint8_t *at,
                         const uint8_t *end, int depth);

// The length is not known until the content is written, so it takes a padded varint of fixed width.
static gs_status rewrite_content(rewriter *r, const ProtobufCFieldDescriptor *field, const uint8_t *content,
                                 size_t size, int depth) {
  GS_TRY(put(r, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES));
  size_t start = r->size;
  if (field->type == PROTOBUF_C_TYPE_MESSAGE)
    GS_TRY(rewrite(r, field->descriptor, content, content + size, depth + 1));
  else
    GS_TRY(put(r, &(gs_onnx_extent){(size_t)(content - r->file->bytes), size}, sizeof(gs_onnx_extent)));
  size_t length = r->size - start;
  for (size_t i = 0; r->out && i < LENGTH_BYTES; i++)
    r->out[start - LENGTH_BYTES + i] =
        (uint8_t)((length >> 7 * i & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
  return GS_OK;
}

static gs_status rewrite(rewriter *r, const ProtobufCMessageDescriptor *type, const uint8_t *at,
                         const uint8_t *end, int depth) {
  if (depth > DEEPEST_MESSAGE)
    return gs_fail(r->err, GS_INVALID_ARGUMENT, "is nested too deeply: the limit is %d levels of bodies",
                   GS_MAX_NESTING);
  if (type == &onnx__node__descriptor && ++r->nodes > GS_MAX_NODES)
    return gs_fail(r->err, GS_RESOURCE_EXHAUSTED, "has too many nodes: the limit is %d", GS_MAX_NODES);
  if (++r->messages > MOST_MESSAGES)
    return gs_fail(r->err, GS_RESOURCE_EXHAUSTED,
                   "has too many parts, such as attributes and declarations: the limit is %d", MOST_MESSAGES);
  while (at < end) {
    const uint8_t *start = at;
    uint64_t tag, number = 0;
    if (!take_varint(&at, end, &tag)) return malformed(r, start, at == end);
    const uint8_t *after_tag = at;
    unsigned form = tag & 7;
    if (tag < 8 || tag > UINT32_MAX ||
        (form != VARINT && form != FIXED64 && form != DELIMITED && form != FIXED32))
      return malformed(r, start, false);
    if ((form == VARINT || form == DELIMITED) && !take_varint(&at, end, &number))
      return malformed(r, start, at == end);
    uint64_t size = form == VARINT ? 0 : form == FIXED64 ? 8 : form == FIXED32 ? 4 : number;
    if (size > (size_t)(end - at)) return malformed(r, start, depth == 0);
    at += size;

    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
    if (!field) continue;
    bool rewritten = field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_BYTES;
    if (rewritten && form != DELIMITED) return malformed(r, start, false);
    GS_TRY(put(r, start, (size_t)((rewritten ? after_tag : at) - start)));
    if (rewritten) GS_TRY(rewrite_content(r, field, at - size, size, depth));
  }
  return GS_OK;
}

gs_status gs_onnx_source_open(gs_onnx_source *source, const char *path, gs_file *content,
                              const ProtobufCMessageDescriptor *type, gs_error *err) {
  *source = (gs_onnx_source){.path = path, .file = content ? gs_file_retain(content) : NULL};
  if (!content) GS_TRY(gs_file_map_or_copy(path, &source->file, err));
  static const char lfs_pointer[] = "version https://git-lfs";
  if (source->file->size > sizeof lfs_pointer &&
      !memcmp(source->file->bytes, lfs_pointer, sizeof lfs_pointer - 1))
    return gs_fail(err, GS_INVALID_ARGUMENT, "is a Git LFS pointer, not the model; run 'git lfs pull'");

  const uint8_t *start = source->file->bytes, *end = start + source->file->size;
  rewriter measured = {.file = source->file, .room = INT32_MAX, .err = err}, r = measured;
  GS_TRY(rewrite(&measured, type, start, end, 0));
  if (!(r.out = malloc(measured.size + 1))) return gs_out_of_memory(err);
  r.room = measured.size;
  gs_status status = rewrite(&r, type, start, end, 0);
  ProtobufCAllocator allocator = {gs_arena_take, gs_arena_leave, &source->arena};
  if (status == GS_OK && !(source->message = protobuf_c_message_unpack(type, &allocator, r.size, r.out)))
    status = source->arena.failed ? gs_out_of_memory(err)
                                  : gs_fail(err, GS_INVALID_ARGUMENT, "is damaged, or is not an ONNX file");
  free(r.out);
  return status;
}

void gs_onnx_source_close(gs_onnx_source *source) {
  gs_map_cursor tensors = {0}, files = {0};
  for (gs_tensor *tensor; (tensor = gs_map_next(&source->tensors, &tensors));) gs_tensor_release(tensor);
  for (gs_file *file; (file = gs_map_next(&source->external_files, &files));) gs_file_release(file);
  gs_map_free(&source->tensors);
  gs_vector_free(&source->locations);
  gs_map_free(&source->external_files);
  gs_arena_free(&source->arena);
  gs_file_release(source->file);
}

const char *gs_onnx_lookup(Onnx__Pair *const *pairs, size_t count, const char *key) {
  for (size_t i = 0; i < count; i++)
    if (!strcmp(gs_onnx_text(pairs[i]->key), key)) return gs_onnx_text(pairs[i]->value);
  return NULL;
}
