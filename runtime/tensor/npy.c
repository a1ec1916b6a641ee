#include "tensor/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <zip.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/text.h"
#include "tensor/slice.h"

static const char magic[6] = {'\x93', 'N', 'U', 'M', 'P', 'Y'};

static const char *const type_codes[GS_DTYPE_LIMIT] = {
    [GS_BOOL] = "b1",   [GS_INT8] = "i1",    [GS_INT16] = "i2",   [GS_INT32] = "i4",
    [GS_INT64] = "i8",  [GS_UINT8] = "u1",   [GS_UINT16] = "u2",  [GS_UINT32] = "u4",
    [GS_UINT64] = "u8", [GS_FLOAT16] = "f2", [GS_FLOAT32] = "f4", [GS_FLOAT64] = "f8",
};

bool gs_named_tensors_add(gs_named_tensors *list, const char *name, gs_tensor *tensor) {
  char *copy = gs_vector_reserve(list, 1) ? strdup(name) : NULL;
  if (copy) list->items[list->count++] = (gs_named_tensor){copy, gs_tensor_retain(tensor)};
  return copy != NULL;
}

void gs_named_tensors_free(gs_named_tensors *list) {
  GS_EACH (named, *list) {
    free(named->name);
    gs_tensor_release(named->tensor);
  }
  gs_vector_free(list);
}

// ---- Reading

// A file or an archive's member, read from the front.
typedef struct source {
  const uint8_t *mapped;
  zip_file_t *member;
  uint64_t left;
} source;

static gs_status take(source *s, void *out, size_t size, gs_error *err) {
  if (size > s->left) return gs_fail(err, GS_INVALID_ARGUMENT, "the file is cut short");
  s->left -= size;
  if (s->mapped) {
    gs_file_move_out(out, s->mapped, size);
    s->mapped += size;
    return GS_OK;
  }
  // The checksum is tested by a read past the end.
  if (zip_fread(s->member, out, size) != (zip_int64_t)size ||
      (!s->left && zip_fread(s->member, &(char){0}, 1)))
    return gs_fail(err, GS_INVALID_ARGUMENT, "the archive is damaged: %s", zip_file_strerror(s->member));
  return GS_OK;
}

typedef struct layout {
  gs_dtype dtype;
  gs_shape shape;
  bool big_endian, fortran_order;
} layout;

// The header is a Python dictionary. This gives the start of a key's value, or "".
static const char *value_of(const char *header, const char *key) {
  const char *at = strstr(header, key);
  return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static gs_status parse_type(const char *descr, layout *out, gs_error *err) {
  int length = (int)strcspn(descr, "'\"");
  out->big_endian = *descr == '>';
  for (out->dtype = 0; out->dtype < GS_DTYPE_LIMIT; out->dtype++)
    if (length == 3 && type_codes[out->dtype] && !strncmp(descr + 1, type_codes[out->dtype], 2)) return GS_OK;
  if (*descr == '[') return gs_fail(err, GS_UNIMPLEMENTED, "it holds records, not numbers");
  const char *kind = "not supported";
  switch (length > 1 ? descr[1] : 0) {
  case 'O': kind = "pickled Python objects; save an array of numbers"; break;
  case 'S':
  case 'U': kind = "strings, not numbers"; break;
  case 'c': kind = "complex, which is not supported"; break;
  case 'V': kind = "raw bytes, as numpy saves bfloat16; save them as float32"; break;
  default: break;
  }
  return gs_fail(err, GS_UNIMPLEMENTED, "its elements ('%.*s') are %s", GS_MIN(length, 16), descr, kind);
}

static gs_status parse_header(const char *header, layout *out, gs_error *err) {
  const char *descr = value_of(header, "descr"), *order = value_of(header, "fortran_order");
  const char *at = value_of(header, "shape");
  if (!*descr || !*order || *at != '(') return gs_fail(err, GS_INVALID_ARGUMENT, "its header is damaged");
  out->fortran_order = *order == 'T';
  for (out->shape.rank = 0, at++; *(at += strspn(at, " ,L")) != ')';) {
    if (out->shape.rank == GS_MAX_RANK)
      return gs_fail(err, GS_INVALID_ARGUMENT, "its rank is above the limit of %d", GS_MAX_RANK);
    char *end;
    out->shape.dims[out->shape.rank++] = strtoll(at, &end, 10);
    if (end == at) return gs_fail(err, GS_INVALID_ARGUMENT, "its header is damaged");
    at = end;
  }
  return parse_type(descr, out, err);
}

static gs_status read_header(source *s, layout *out, gs_error *err) {
  uint8_t start[sizeof magic + 2] = {0};
  if (s->left >= sizeof start) GS_TRY(take(s, start, sizeof start, err));
  if (!memcmp(start, "PK", 2)) return gs_fail(err, GS_INVALID_ARGUMENT, "is an .npz archive, not one array");
  if (memcmp(start, magic, sizeof magic) != 0)
    return gs_fail(err, GS_INVALID_ARGUMENT, "is not an .npy file");
  uint32_t length = 0;
  GS_TRY(take(s, &length, start[sizeof magic] == 1 ? 2 : 4, err));
  char header[10000] = "";  // numpy's own limit
  if (length >= sizeof header)
    return gs_fail(err, GS_INVALID_ARGUMENT, "its header is too long: the limit is %zu bytes",
                   sizeof header - 1);
  GS_TRY(take(s, header, length, err));
  return parse_header(header, out, err);
}

static void tidy_elements(gs_tensor *tensor, bool big_endian) {
  uint8_t *bytes = tensor->data;
  size_t size = gs_dtype_size(tensor->dtype);
  for (size_t i = 0; tensor->dtype == GS_BOOL && i < tensor->count; i++) bytes[i] = bytes[i] != 0;
  for (size_t i = 0; big_endian && i < tensor->count; i++, bytes += size)
    for (size_t low = 0, high = size - 1; low < high; low++, high--) {
      uint8_t swapped = bytes[low];
      bytes[low] = bytes[high];
      bytes[high] = swapped;
    }
}

static gs_status to_row_major(gs_tensor **tensor, gs_error *err) {
  const gs_tensor *columns = *tensor;
  gs_tensor *rows;
  GS_TRY(gs_tensor_create(NULL, columns->dtype, &columns->shape, &rows, err));
  int64_t strides[GS_MAX_RANK];
  for (size_t axis = 0; axis < rows->shape.rank; axis++)
    strides[axis] = (int64_t)gs_shape_span(&rows->shape, 0, axis);
  gs_copy_strided(rows->data, columns->data, gs_dtype_size(rows->dtype), &rows->shape, strides);
  gs_tensor_replace(tensor, rows);
  return GS_OK;
}

static gs_status read_array(source *s, gs_tensor **out_tensor, gs_error *err) {
  layout l;
  size_t count;
  GS_TRY(read_header(s, &l, err));
  GS_TRY(gs_shape_count(&l.shape, &count, err));
  if (count * gs_dtype_size(l.dtype) > s->left)
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "the file is cut short: %s%s needs %zu bytes, and it has %" PRIu64, gs_dtype_name(l.dtype),
                   gs_shape_format(&l.shape).text, count * gs_dtype_size(l.dtype), s->left);
  gs_tensor *tensor;
  GS_TRY(gs_tensor_create(NULL, l.dtype, &l.shape, &tensor, err));
  gs_status status = take(s, tensor->data, gs_tensor_bytes(tensor), err);
  if (status == GS_OK) tidy_elements(tensor, l.big_endian);
  if (status == GS_OK && l.fortran_order) status = to_row_major(&tensor, err);
  if (status == GS_OK)
    *out_tensor = tensor;
  else
    gs_tensor_release(tensor);
  return status;
}

static gs_status naming(const char *path, gs_status status, gs_error *err) {
  if (status != GS_OK) gs_error_prefix(err, "%s", path);
  return status;
}

gs_status gs_npy_load(const char *path, gs_tensor **out_tensor, gs_error *err) {
  gs_file *file;
  GS_TRY(naming(path, gs_file_map(path, &file, err), err));
  gs_status status = read_array(&(source){.mapped = file->bytes, .left = file->size}, out_tensor, err);
  gs_file_release(file);
  return naming(path, status, err);
}

#ifndef ZIP_ER_TRUNCATED_ZIP  // before libzip 1.11
#define ZIP_ER_TRUNCATED_ZIP ZIP_ER_NOZIP
#endif

static gs_status open_archive(const char *path, int flags, zip_t **out_archive, gs_error *err) {
  int code;
  if ((*out_archive = zip_open(path, flags, &code))) return GS_OK;
  zip_error_t cause;
  zip_error_init_with_code(&cause, code);
  if (code == ZIP_ER_TRUNCATED_ZIP) code = ZIP_ER_NOZIP;
  gs_error_set(err, "%s: %s", path,
               code == ZIP_ER_NOZIP ? "is not an .npz archive, or is cut short" : zip_error_strerror(&cause));
  zip_error_fini(&cause);
  return GS_INVALID_ARGUMENT;
}

static gs_status read_member(zip_t *archive, zip_uint64_t index, gs_named_tensors *out, gs_error *err) {
  zip_stat_t facts;
  source s = {.member =
                  zip_stat_index(archive, index, 0, &facts) ? NULL : zip_fopen_index(archive, index, 0)};
  if (!s.member) return gs_fail(err, GS_INVALID_ARGUMENT, "%s", zip_strerror(archive));
  s.left = facts.size;
  gs_tensor *tensor = NULL;
  gs_status status = GS_OK;
  if (gs_ends_with(facts.name, ".npy") && !strstr(facts.name, "__MACOSX/"))
    status = naming(facts.name, read_array(&s, &tensor, err), err);
  if (tensor && !gs_named_tensors_add(out, facts.name, tensor)) status = gs_out_of_memory(err);
  if (tensor && status == GS_OK) *strrchr(out->items[out->count - 1].name, '.') = '\0';
  gs_tensor_release(tensor);
  zip_fclose(s.member);
  return status;
}

gs_status gs_npz_load(const char *path, gs_named_tensors *out_tensors, gs_error *err) {
  zip_t *archive;
  *out_tensors = (gs_named_tensors){0};
  GS_TRY(open_archive(path, ZIP_RDONLY, &archive, err));
  gs_status status = GS_OK;
  for (zip_int64_t i = 0; status == GS_OK && i < zip_get_num_entries(archive, 0); i++)
    status = read_member(archive, (zip_uint64_t)i, out_tensors, err);
  zip_discard(archive);
  if (status != GS_OK) gs_named_tensors_free(out_tensors);
  return naming(path, status, err);
}

// ---- Writing

gs_dtype gs_npy_stored_dtype(gs_dtype dtype) {
  if (type_codes[dtype]) return dtype;
  return dtype == GS_UINT4 || dtype == GS_UINT2 ? GS_UINT8
         : gs_dtype_in(dtype, GS_TINY_INTEGERS) ? GS_INT8
                                                : GS_FLOAT32;
}

gs_npy_header gs_npy_header_for(gs_dtype dtype, const gs_shape *shape) {
  enum { PREFIX = sizeof magic + 4 };
  gs_npy_header out = {0};
  char *text = out.bytes + PREFIX;
  size_t room = sizeof out.bytes - PREFIX;
  gs_append(text, room, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
            gs_dtype_size(dtype) > 1 ? '<' : '|', type_codes[dtype]);
  for (size_t axis = 0; axis < shape->rank; axis++) gs_append(text, room, "%" PRId64 ", ", shape->dims[axis]);
  gs_append(text, room, "), }");
  out.size = (PREFIX + strlen(text)) / 64 * 64 + 64;
  gs_append(text, room, "%*s", (int)(out.size - PREFIX - strlen(text)), "\n");
  memcpy(out.bytes, magic, sizeof magic);
  out.bytes[sizeof magic] = 1;
  memcpy(out.bytes + sizeof magic + 2, &(uint16_t){(uint16_t)(out.size - PREFIX)}, 2);
  return out;
}

// libzip reads its sources only when the archive closes, so these must last until then.
typedef struct packing {
  zip_t *archive;
  gs_arena arena;
  gs_named_tensors stored;
} packing;

static gs_status pack(packing *p, const char *name, gs_tensor *tensor, gs_error *err) {
  for (size_t i = 0; tensor->dtype == GS_SEQUENCE && i < tensor->count; i++) {
    const char *member = gs_arena_format(&p->arena, "%s.%zu", name, i);
    GS_TRY(member ? pack(p, member, ((gs_tensor **)tensor->data)[i], err) : gs_out_of_memory(err));
  }
  if (!gs_tensor_has_elements(tensor)) return GS_OK;
  GS_TRY(gs_tensor_cast(NULL, tensor, gs_npy_stored_dtype(tensor->dtype), &tensor, err));
  bool kept = gs_named_tensors_add(&p->stored, name, tensor);
  gs_tensor_release(tensor);
  gs_npy_header *header = GS_ARENA_NEW(&p->arena, gs_npy_header, 1);
  const char *file_name = gs_arena_format(&p->arena, "%s.npy", name);
  if (!kept || p->arena.failed) return gs_out_of_memory(err);

  *header = gs_npy_header_for(tensor->dtype, &tensor->shape);
  zip_buffer_fragment_t pieces[] = {{(void *)header->bytes, header->size},
                                    {tensor->data, gs_tensor_bytes(tensor)}};
  zip_source_t *content = zip_source_buffer_fragment(p->archive, pieces, tensor->count ? 2 : 1, 0);
  zip_int64_t index =
      content ? zip_file_add(p->archive, file_name, content, ZIP_FL_ENC_UTF_8 | ZIP_FL_OVERWRITE) : -1;
  if (index < 0) zip_source_free(content);
  if (index < 0 || zip_set_file_compression(p->archive, (zip_uint64_t)index, ZIP_CM_STORE, 0))
    return gs_fail(err, GS_UNAVAILABLE, "%s", zip_strerror(p->archive));
  return GS_OK;
}

// libzip deletes an archive that has no members, where numpy writes just the end record.
static gs_status save_empty_archive(const char *path, gs_error *err) {
  static const char end_record[22] = "PK\5\6";
  FILE *file = fopen(path, "wbe");
  bool written = file && fwrite(end_record, sizeof end_record, 1, file);
  if (file && fclose(file)) written = false;
  return written ? GS_OK : gs_fail(err, GS_UNAVAILABLE, "%s", strerror(errno));
}

gs_status gs_npz_save(const char *path, const gs_named_tensors *tensors, gs_error *err) {
  packing p = {0};
  GS_TRY(open_archive(path, ZIP_CREATE | ZIP_TRUNCATE, &p.archive, err));
  gs_status status = GS_OK;
  for (size_t i = 0; status == GS_OK && i < tensors->count; i++)
    status = pack(&p, tensors->items[i].name, tensors->items[i].tensor, err);
  if (status == GS_OK && zip_close(p.archive))
    status = gs_fail(err, GS_UNAVAILABLE, "%s", zip_strerror(p.archive));
  if (status != GS_OK)
    zip_discard(p.archive);
  else if (!p.stored.count)
    status = save_empty_archive(path, err);
  gs_named_tensors_free(&p.stored);
  gs_arena_free(&p.arena);
  return naming(path, status, err);
}
