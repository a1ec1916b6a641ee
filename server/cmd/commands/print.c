// Values are streamed: only those laid out for people are ever all in memory.
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/client/download.h"
#include "cmd/client/report.h"
#include "cmd/client/values.h"
#include "cmd/commands/commands.h"
#include "tensor/convert.h"
#include "tensor/npy.h"

enum { MOST_SHOWN_WHOLE = 1000, EDGE_ITEMS = 3, WIDENED_AT_ONCE = 4096 };

static gs_status write_npy(gs_download *d, FILE *file, gs_error *err) {
  gs_dtype stored = gs_npy_stored_dtype(d->dtype);
  gs_npy_header header = gs_npy_header_for(stored, &d->shape);
  fwrite(header.bytes, 1, header.size, file);
  for (size_t left = d->count, count; left && !ferror(file); left -= count) {
    const void *elements;
    double widened[WIDENED_AT_ONCE];
    GS_TRY(gs_download_take(d, stored == d->dtype ? left : GS_MIN(left, WIDENED_AT_ONCE), &elements, &count,
                            err));
    if (stored != d->dtype) gs_convert(stored, widened, d->dtype, elements, count), elements = widened;
    fwrite(elements, gs_dtype_size(stored), count, file);
  }
  return GS_OK;
}

static gs_status cannot_write(const char *path, gs_error *err) {
  return gs_fail(err, GS_FAILED_PRECONDITION, "cannot write %s: %s", path, strerror(errno));
}

// Takes the file, which is NULL if it could not be opened. A pipe or a device cannot be synchronised.
static gs_status write_and_close(gs_download *d, FILE *file, const char *path, gs_error *err) {
  if (!file) return cannot_write(path, err);
  gs_status status = write_npy(d, file, err);
  if (ferror(file) || fflush(file) || (fsync(fileno(file)) && errno != EINVAL))
    status = cannot_write(path, err);
  return fclose(file) && status == GS_OK ? cannot_write(path, err) : status;
}

// An earlier file is replaced only by a whole one.
static gs_status save(gs_download *d, const char *path, gs_arena *arena, gs_error *err) {
  signal(SIGXFSZ, SIG_IGN);  // so that a limit on the size of files is only a full disk
  struct stat earlier;
  bool exists = !stat(path, &earlier);
  if (exists && !S_ISREG(earlier.st_mode)) return write_and_close(d, fopen(path, "wbe"), path, err);
  char resolved[PATH_MAX];
  const char *place = exists && realpath(path, resolved) ? resolved : path;
  const char *draft = gs_arena_format(arena, "%s.%ld.part", place, (long)getpid());
  if (!draft) return gs_out_of_memory(err);
  FILE *file = exists && access(place, W_OK) ? NULL : fopen(draft, "wbxe");
  if (!file) return cannot_write(path, err);
  if (exists) fchmod(fileno(file), earlier.st_mode & ACCESSPERMS);
  gs_status status = write_and_close(d, file, path, err);
  if (status == GS_OK && rename(draft, place)) status = cannot_write(path, err);
  if (status != GS_OK) unlink(draft);
  return status;
}

// Nested lists, as from numpy's tolist().
static gs_status emit_values(gs_download *d, size_t axis, gs_error *err) {
  if (axis < d->shape.rank) {
    putchar('[');
    for (int64_t i = 0; i < d->shape.dims[axis]; i++) {
      if (i) fputs(", ", stdout);
      GS_TRY(emit_values(d, axis + 1, err));
    }
    putchar(']');
    return GS_OK;
  }
  const void *element;
  GS_TRY(gs_download_take(d, 1, &element, &(size_t){0}, err));
  double value = gs_element_get(d->dtype, element, 0);
  if (!gs_dtype_is_float(d->dtype)) {
    fputs(gs_element_format(d->dtype, element, 0).text, stdout);
  } else {
    json_t *number = gs_json_number(value);
    json_dumpf(number, stdout, JSON_ENCODE_ANY);
    json_decref(number);
  }
  return GS_OK;
}

static gs_status emit(gs_download *d, bool with_values, gs_error *err) {
  const gs_pb_tensor_info *info = d->info;
  json_t *object = gs_json_event(
      "tensor", "s:s s:s s:o s:o s:s s:s s:I s:I s:b s:b s:b s:o*", "name", info->name, "dtype", info->dtype,
      "shape", gs_json_integers(info->shape, info->n_shape), "summary", gs_json_summary(info->summary),
      "root", info->root, "kind", info->kind, "step", GS_JSON_INT(info->step), "run", GS_JSON_INT(info->run),
      "stale", info->stale, "ahead", info->ahead, "updated", info->updated, "iteration",
      info->loop_case ? json_integer(info->iteration) : NULL);
  if (!with_values) return gs_json_print(object), GS_OK;
  putchar('{');
  json_dumpf(object, stdout, JSON_EMBED | JSON_ENSURE_ASCII);
  json_decref(object);
  fputs(", \"values\": ", stdout);
  GS_TRY(emit_values(d, 0, err));
  puts("}");
  return GS_OK;
}

static void show_heading(const gs_pb_tensor_ref *ref, const gs_pb_tensor_info *info) {
  static const char *const versions[] = {"", ", before its last update", ", minus its previous value"};
  gs_put(GS_NAME, *ref->slice && *ref->slice != '[' ? "%s[%s]" : "%s%s", info->name, ref->slice);
  gs_put(GS_BOLD, "  %s", gs_phrase_type(info->dtype, info->shape, info->n_shape).text);
  gs_put(GS_FAINT, "  %s of %s, step %" PRId64, info->kind, info->root, info->step);
  if (info->loop_case) gs_put(GS_FAINT, ", iteration %" PRId64, info->iteration);
  gs_line(GS_FAINT, "%s", info->updated && !ref->version ? ", after the update" : versions[ref->version]);
  if (info->stale)
    gs_line(GS_WARNING, "from an earlier run%s, since this one has not got there",
            info->loop_case ? " or iteration" : "");
  if (info->ahead) gs_line(GS_WARNING, "ahead of the stop: this is what the run goes on to compute");
  if (info->kept) gs_line(GS_FAINT, "as it was at a hit; the target is gone");
  gs_show_summary("", info->summary);
}

static gs_status fill(gs_download *d, gs_tensor *tensor, gs_error *err) {
  size_t size = gs_dtype_size(d->dtype);
  for (size_t done = 0, count; done < tensor->count; done += count) {
    const void *elements;
    GS_TRY(gs_download_take(d, tensor->count - done, &elements, &count, err));
    memcpy((char *)tensor->data + done * size, elements, count * size);
  }
  return GS_OK;
}

static gs_status show_values(gs_download *d, uint32_t edge_items, gs_error *err) {
  gs_shape shape = d->shape;
  for (size_t axis = 0; edge_items && axis < shape.rank; axis++)
    shape.dims[axis] = GS_MIN(shape.dims[axis], 2 * (int64_t)edge_items);
  gs_tensor *shown;
  GS_TRY(gs_tensor_create(NULL, d->dtype, &shape, &shown, err));
  gs_status status = fill(d, shown, err);
  if (status == GS_OK) gs_show_values(shown, &d->shape);
  gs_tensor_release(shown);
  return status;
}

static gs_status present(gs_invocation *call, const gs_pb_read_tensor_request *request, gs_download *d,
                         gs_error *err) {
  const char *path = gs_flag_text(call, "output", NULL);
  if (path) GS_TRY(save(d, path, &call->arena, err));
  bool with_values = !path && !request->info_only;
  if (call->json) return emit(d, with_values, err);
  show_heading(request->tensor, d->info);
  if (path) gs_line(GS_FAINT, "Wrote %s", path);
  return with_values ? show_values(d, request->edge_items, err) : GS_OK;
}

// The target is then the hit's own, which may be any rank of a job.
static gs_status aim_at_hit(gs_invocation *call, gs_pb_read_tensor_request *request, gs_error *err) {
  int64_t id = 0;
  GS_TRY(gs_flag_integer(call, "hit", 1, INT64_MAX, &id, err));
  if (!id) return GS_OK;
  if (request->tensor->at) return gs_usage(call, err, "give only one of --step and --hit");
  gs_pb_hit_list *list;
  GS_TRY(
      gs_ask(call, "ListHits",
             &GS_PB(list_hits_request, .target = request->target, .after_id = (uint64_t)id - 1, .limit = 1),
             &list, err));
  if (!list->n_hits || list->hits[0]->id != (uint64_t)id)
    return gs_fail(err, GS_NOT_FOUND, "the target has no hit %" PRId64, id);
  gs_pb_target *target;
  const gs_pb_position *p = list->hits[0]->position;
  GS_TRY(gs_ask(call, "GetTarget", &GS_PB(target_request, .target = list->hits[0]->target), &target, err));
  bool is_exact = gs_has_ability(target, "moments") || target->end;
  gs_pb_moment at = GS_PB(moment, .step = p->step, .event = p->event, .updated = is_exact && p->updated,
                          .root = is_exact ? p->root : "");
  if (list->hits[0]->id <= target->last_unedited_hit && p->step >= target->edited_step && !target->end)
    gs_warn("hit %" PRId64 " came before an edit, so it may have seen other values", id);
  request->target = target->id;
  return (request->tensor->at = gs_message_clone(&at, &call->arena)) ? GS_OK : gs_out_of_memory(err);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  bool previous = gs_flag_given(call, "previous"), difference = gs_flag_given(call, "difference");
  bool to_file = gs_flag_given(call, "output");
  if (previous && difference) return gs_usage(call, err, "give only one of --previous and --difference");
  gs_pb_tensor_ref ref =
      GS_PB(tensor_ref, .name = (char *)call->operands.items[0], .slice = gs_flag_text(call, "slice", ""),
            .version = previous     ? GS_VERSION_OF_TENSOR(PREVIOUS)
                       : difference ? GS_VERSION_OF_TENSOR(DIFFERENCE)
                                    : GS_VERSION_OF_TENSOR(LATEST));
  GS_TRY(gs_flag_moment(call, &ref.at, err));
  gs_pb_read_tensor_request request =
      GS_PB(read_tensor_request, .target = gs_target_flag(call), .tensor = &ref,
            .info_only = !to_file && gs_flag_given(call, "summary"));
  GS_TRY(aim_at_hit(call, &request, err));
  if (!call->json && !to_file && !request.info_only && !gs_flag_given(call, "all"))
    request.edge_items = EDGE_ITEMS;
  gs_download d;
  GS_TRY(gs_download_start(call, &request, &d, err));
  if (request.edge_items && d.count <= MOST_SHOWN_WHOLE) {  // it turns out to be small enough to show whole
    GS_TRY(gs_download_finish(&d, GS_OK, err));
    request.edge_items = 0;
    GS_TRY(gs_download_start(call, &request, &d, err));
  }
  return gs_download_finish(&d, present(call, &request, &d, err), err);
}

static const gs_flag flags[] = {
    {"slice", "SLICE", "a part, in numpy's notation, such as '0,:4'"},
    {"step", "N", "as it was in that step; a parameter as that step took it"},
    {"hit", "ID", "as it was at that hit"},
    {"output", "FILE.npy", "write the values to a file"},
    {"previous", NULL, "a parameter before its last update"},
    {"difference", NULL, "a parameter minus its previous value"},
    {"summary", NULL, "leave the values out"},
    {"all", NULL, "show every value of a large tensor, as --json does"},
    {0},
};

const gs_command gs_command_print = {
    .name = "print",
    .operands = "TENSOR",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "show a tensor's summary and values",
    .example = "print train:logits --slice '0,:4'",
    .flags = {flags, gs_target_flags},
    .run = run,
};
