#include "onnx/origin.h"

#include <string.h>

#include "base/text.h"

enum { MOST_SOURCE_LINES = 32, LONGEST_SCOPE = 1024 };

// PyTorch lists each enclosing module by its whole dotted name, and then the node:
// "['', 'encoder', 'encoder.layer.0', 'linear_3']" is the scope "encoder/layer.0".
static void scope_from_modules(const char *list, char scope[LONGEST_SCOPE]) {
  const char *outer = "";
  size_t outer_length = 0;
  for (const char *name = strchr(list, '\''), *end; name && (end = strchr(++name, '\''));) {
    const char *next = strchr(end + 1, '\'');
    size_t length = (size_t)(end - name);
    bool nested = outer_length && length > outer_length && name[outer_length] == '.' &&
                  !strncmp(name, outer, outer_length);
    const char *own = nested ? name + outer_length + 1 : name;
    if (next && own < end)
      gs_append(scope, LONGEST_SCOPE, "%s%.*s", *scope ? "/" : "", (int)(end - own), own);
    outer = name;
    outer_length = length;
    name = next;
  }
}

static const char *read_scope(const Onnx__Node *message, const char *outer_scope, gs_arena *arena) {
  char scope[LONGEST_SCOPE] = "";
  const char *modules = gs_onnx_lookup(message->metadata, message->n_metadata, "pkg.torch.onnx.name_scopes");
  if (modules) scope_from_modules(modules, scope);
  const char *name = gs_onnx_text(message->name);
  name += *name == '/';
  const char *slash = strrchr(name, '/');
  if (!*scope && slash) gs_append(scope, sizeof scope, "%.*s", (int)(slash - name), name);
  return *scope ? gs_arena_string(arena, scope) : outer_scope;
}

static const char *trimmed(gs_arena *arena, const char *start, const char *end) {
  while (start < end && *start == ' ') start++;
  while (start < end && (end[-1] == ' ' || end[-1] == '\r')) end--;
  return gs_arena_text(arena, start, (size_t)(end - start));
}

static const char *find(const char *start, const char *end, const char *wanted) {
  return memmem(start, (size_t)(end - start), wanted, strlen(wanted));
}

// A Python traceback's frame, with the code on the next line: File "model.py", line 12, in forward
static bool read_traceback_frame(const char *line, const char *end, gs_arena *arena, gs_source_line *out) {
  const char *file = find(line, end, "File \""), *number = file ? find(file + 6, end, "\", line ") : NULL;
  if (!number) return false;
  const char *function = find(number, end, ", in "), *code = end + (*end != '\0'),
             *code_end = strchrnul(code, '\n');
  *out = (gs_source_line){.file = trimmed(arena, file + 6, number),
                          .line = (uint32_t)strtoul(number + 8, NULL, 10),
                          .function = function ? trimmed(arena, function + 5, end) : "",
                          .text = find(code, code_end, "File \"") ? "" : trimmed(arena, code, code_end)};
  return true;
}

// TorchScript's frame: model.py(12): forward
static bool read_script_frame(const char *line, const char *end, gs_arena *arena, gs_source_line *out) {
  const char *open = find(line, end, ".py(");
  if (!open) return false;
  char *close;
  uint32_t number = (uint32_t)strtoul(open + 4, &close, 10);
  if (close + 2 > end || strncmp(close, "):", 2) != 0) return false;
  *out = (gs_source_line){trimmed(arena, line, open + 3), trimmed(arena, close + 2, end), "", number};
  return true;
}

static bool is_framework(const gs_source_line *frame) {
  return !frame->file || strstr(frame->file, "-packages/torch/");
}

// PyTorch's own frames are left out, unless there are no others.
static void read_source(const char *trace, gs_arena *arena, gs_node *node) {
  gs_source_line frames[MOST_SOURCE_LINES], frame, fallback = {0};
  size_t count = 0;
  for (const char *line = trace, *end; *line; line = end + (*end != '\0')) {
    end = strchrnul(line, '\n');
    bool outermost_first = read_traceback_frame(line, end, arena, &frame);
    if (!outermost_first && !read_script_frame(line, end, arena, &frame)) continue;
    if (is_framework(&frame)) {
      if (outermost_first || !fallback.file) fallback = frame;
    } else if (outermost_first) {
      count = GS_MIN(count + 1, MOST_SOURCE_LINES);
      memmove(frames + 1, frames, (count - 1) * sizeof *frames);
      frames[0] = frame;
    } else if (count < MOST_SOURCE_LINES) {
      frames[count++] = frame;
    }
  }
  if (!count && fallback.file) frames[count++] = fallback;
  node->source.items = gs_arena_copy(arena, frames, count, sizeof *frames);
  node->source.count = count;
}

void gs_onnx_read_origin(const Onnx__Node *message, const char *outer_scope, gs_arena *arena, gs_node *node) {
  node->scope = read_scope(message, outer_scope, arena);
  const char *trace = gs_onnx_lookup(message->metadata, message->n_metadata, "pkg.torch.onnx.stack_trace");
  read_source(trace ? trace : gs_onnx_text(message->doc), arena, node);
}
