#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "cmd/client/cause.h"
#include "cmd/client/progress.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"

#define DATA_FOLDER "test_data_set_0"

typedef struct writer {
  gs_arena *arena;
  const char *folder, *path;  // the second is of the file in hand
  FILE *file;
  json_t *inputs, *outputs;  // their names
} writer;

static gs_status cannot_write(const char *path, gs_error *err) {
  return gs_fail(err, GS_FAILED_PRECONDITION, "cannot write %s: %s", path, strerror(errno));
}

static gs_status close_file(writer *w, gs_error *err) {
  FILE *file = w->file;
  w->file = NULL;
  return file && ferror(file) | fclose(file) ? cannot_write(w->path, err) : GS_OK;
}

// Files that were left from another case would pass for a part of this one.
static gs_status make_folders(const writer *w, gs_error *err) {
  const char *inner = gs_arena_format(w->arena, "%s/" DATA_FOLDER, w->folder);
  if (!inner) return gs_out_of_memory(err);
  if (mkdir(w->folder, 0777) && errno != EEXIST) return cannot_write(w->folder, err);
  if (!mkdir(inner, 0777)) return GS_OK;
  return errno == EEXIST ? gs_fail(err, GS_ALREADY_EXISTS, "%s already holds a test case", w->folder)
                         : cannot_write(inner, err);
}

static gs_status write_part(writer *w, const gs_pb_test_case_part *part, gs_error *err) {
  bool is_model = part->file == GS_TEST_FILE(MODEL), is_input = part->file == GS_TEST_FILE(INPUT);
  const char *path = is_model ? gs_arena_format(w->arena, "%s/model.onnx", w->folder)
                              : gs_arena_format(w->arena, "%s/" DATA_FOLDER "/%s_%" PRIu32 ".pb", w->folder,
                                                is_input ? "input" : "output", part->number);
  if (!path) return gs_out_of_memory(err);
  if (!w->path) GS_TRY(make_folders(w, err));
  if (!w->path || strcmp(path, w->path) != 0) {
    GS_TRY(close_file(w, err));
    if (!(w->file = fopen(w->path = path, "wbxe"))) return cannot_write(path, err);
    if (!is_model) json_array_append_new(is_input ? w->inputs : w->outputs, json_string(part->name));
  }
  if (part->data.len) fwrite(part->data.data, 1, part->data.len, w->file);
  return GS_OK;
}

static gs_status download(gs_invocation *call, const gs_pb_extract_request *request, writer *w,
                          gs_error *err) {
  gs_reader reader;
  GS_TRY(gs_reader_open(call, "Extract", request, &reader, err));
  gs_status status = GS_OK;
  for (const gs_pb_test_case_part *part = gs_reader_await(call, &reader); part;
       part = gs_reader_next(&reader))
    if ((status = write_part(w, part, err)) != GS_OK) break;
  status = gs_reader_close(&reader, status, err);
  gs_status closed = close_file(w, status == GS_OK ? err : &(gs_error){0});
  return status == GS_OK ? closed : status;
}

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_why_request why;
  gs_pb_extract_request request =
      GS_PB(extract_request, .target = gs_target_flag(call), .node = gs_flag_text(call, "node", ""));
  if (!gs_flag_given(call, "output")) return gs_usage(call, err, "say where to write it: --output FOLDER");
  if (*request.node && (call->operands.count || gs_flag_given(call, "hit")))
    return gs_usage(call, err, "give only one of TENSOR, --hit and --node");
  GS_TRY(*request.node ? gs_flag_moment(call, &request.at, err)
                       : gs_read_why_request(call, request.cause = &why, err));
  writer w = {&call->arena, gs_flag_text(call, "output", ""), .inputs = json_array(),
              .outputs = json_array()};
  gs_status status = download(call, &request, &w, err);
  if (status == GS_OK && call->json)
    gs_emit("extract", "s:o s:O s:O", "directory", gs_json_text(w.folder), "inputs", w.inputs, "outputs",
            w.outputs);
  else if (status == GS_OK)
    gs_line(GS_PLAIN, "Wrote %s/model.onnx, with %s and %s in " DATA_FOLDER, w.folder,
            gs_amount(json_array_size(w.inputs), "input").text,
            gs_amount(json_array_size(w.outputs), "output").text);
  json_decref(w.inputs);
  json_decref(w.outputs);
  return status;
}

static const gs_flag flags[] = {
    {"output", "FOLDER", "where to write the case"},
    {"node", "NODE", "one node, in place of a cause's path"},
    {0},
};

const gs_command gs_command_extract = {
    .name = "extract",
    .operands = "[TENSOR]",
    .most_operands = 1,
    .summary = "write the path that 'why' gives, or a node, with its actual inputs, as an ONNX test case",
    .example = "extract --node /layer/norm --output case",
    .flags = {flags, gs_why_flags, gs_target_flags},
    .run = run,
};
