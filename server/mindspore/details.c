// A node's attributes and source lines.
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "mindspore/root.h"
#include "rpc/event_message.h"

enum { STRING_DTYPE = 13, MAX_FRAMES = 256 };

#define SCALAR_OF(v)                                                                  \
  GS_MS_PB(scalar, .dtype = (v)->dtype, .truth = (v)->truth, .integer = (v)->integer, \
           .natural = (v)->natural, .float32 = (v)->float32, .float64 = (v)->float64, .text = (v)->text)

// NULL if it is none that can be shown.
static const char *scalar_text(const gs_ms_pb_scalar *scalar, gs_arena *arena) {
  gs_dtype dtype = gs_ms_dtype(scalar->dtype);
  if (scalar->dtype == STRING_DTYPE) return gs_arena_string(arena, scalar->text);
  if (dtype == GS_BOOL) return scalar->truth ? "true" : "false";
  if (gs_dtype_in(dtype, GS_SIGNED)) return gs_arena_format(arena, "%" PRId64, scalar->integer);
  if (gs_dtype_in(dtype, GS_UNSIGNED)) return gs_arena_format(arena, "%" PRIu64, scalar->natural);
  return dtype ? gs_arena_format(arena, "%g", dtype == GS_FLOAT64 ? scalar->float64 : scalar->float32) : NULL;
}

// The compiler leaves notes to itself among the attributes.
static bool is_for_people(const char *name) {
  return *name != '_' && strncmp(name, "IsFeatureMap", strlen("IsFeatureMap")) != 0 &&
         !gs_ends_with(name, "put_names");
}

static void read_attributes(const gs_ms_pb_node *message, gs_node *node, gs_arena *arena) {
  gs_attribute *attributes = GS_ARENA_NEW(arena, gs_attribute, message->n_attributes);
  node->attributes.items = attributes;
  for (size_t i = 0; attributes && i < message->n_attributes; i++) {
    const gs_ms_pb_value *value = message->attributes[i]->value;
    if (!value || !is_for_people(message->attributes[i]->name)) continue;
    const char **texts = GS_ARENA_NEW(arena, const char *, value->n_items + 1);
    size_t count = 0;
    for (size_t k = 0; texts && k < GS_MAX(value->n_items, 1); k++)
      if ((texts[count] = scalar_text(value->n_items ? value->items[k] : &SCALAR_OF(value), arena))) count++;
    if (!count) continue;
    attributes[node->attributes.count++] =
        (gs_attribute){gs_arena_string(arena, message->attributes[i]->name), GS_ATTRIBUTE_STRINGS,
                       .is_list = value->n_items > 0, count, .strings = texts};
  }
}

// "PATH(12)/CODE/", "PATH:12/CODE/" or "PATH:12, 8~30/CODE/". "PATH:10~14, 4~30/def f(x):/" is no frame, but
// the function that the one before it lies in.
static bool read_frame(char *text, gs_source_line *out, bool *out_is_function) {
  for (char *mark = text, *end; (mark = strpbrk(mark, ":(")); mark++) {
    if (!isdigit((unsigned char)mark[1])) continue;
    uint32_t line = (uint32_t)strtoul(mark + 1, &end, 10);
    if (!strchr(*mark == '(' ? ")" : "/,~", *end)) continue;
    *out_is_function = *end == '~';
    char *code = strchrnul(end, '/');
    code += *code != '\0';
    if (gs_ends_with(code, "/")) code[strlen(code) - 1] = '\0';
    code += strspn(code, " \t");
    *out_is_function = *out_is_function && !strncmp(code, "def ", 4);
    if (*out_is_function) *strchrnul(code += 4, '(') = '\0';
    *mark = '\0';
    *out = (gs_source_line){.file = text, .function = "", .text = code, .line = line};
    return true;
  }
  return false;
}

// MindSpore's own frames are left out, unless there are no others.
static void read_source(const gs_ms_pb_node *message, gs_node *node, gs_arena *arena) {
  static const char opening[] = "In file ";
  gs_source_line frames[MAX_FRAMES], frame;
  size_t count = 0, users = 0;
  gs_arena scratch = {0};
  char *rest = gs_arena_string(&scratch, message->stack);
  for (char *line; count < MAX_FRAMES && (line = strsep(&rest, "\n"));) {
    bool is_function;
    if (!(line = strstr(line, opening)) || !read_frame(line + strlen(opening), &frame, &is_function))
      continue;
    if (!is_function)
      frames[count++] = frame;
    else if (count)
      frames[count - 1].function = frame.text;
  }
  for (size_t i = 0; i < count; i++)
    if (!strstr(frames[i].file, "-packages/mindspore/")) frames[users++] = frames[i];
  count = GS_MIN(users ? users : count, GS_MAX_SOURCE_LINES);
  for (gs_source_line *f = frames; f < frames + count; f++)
    *f = (gs_source_line){gs_arena_string(arena, f->file), gs_arena_string(arena, f->function),
                          gs_arena_string(arena, f->text), f->line};
  node->source.items = gs_arena_copy(arena, frames, count, sizeof *frames);
  node->source.count = count;
  gs_arena_free(&scratch);
}

void gs_ms_read_details(const gs_ms_pb_node *message, gs_node *node, gs_arena *arena) {
  read_attributes(message, node, arena);
  read_source(message, node, arena);
}
