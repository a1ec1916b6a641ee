// A program's inputs: those given on the command line, and readying them all.
#include <string.h>
#include <unistd.h>

#include "base/glob.h"
#include "base/text.h"
#include "debug/match.h"
#include "graph/lookup.h"
#include "program/program_file.h"
#include "tensor/npy.h"

// Zero it but for `program`, and call `next` before each use.
typedef struct input {
  gs_program *program;
  size_t root_index, next_index;
  const gs_program_root *root;
  const gs_value *value;
  gs_feed *feed;
} input;

static bool next(input *in) {
  for (; in->root_index < in->program->roots.count; in->root_index++, in->next_index = 0) {
    in->root = &in->program->roots.items[in->root_index];
    gs_ids inputs = in->root->graph->blocks.items[0].inputs;
    if (in->next_index == inputs.count) continue;
    in->value = &in->root->graph->values.items[inputs.items[in->next_index]];
    in->feed = &in->root->feeds[in->next_index++];
    return true;
  }
  return false;
}

#define EACH_INPUT(in, of) for (input in = {.program = (of)}; next(&(in));)

// NAME, or ROOT:NAME where there are several roots.
static gs_error label(const input *in) {
  gs_error text;
  bool several = in->program->roots.count > 1;
  gs_error_set(&text, "%s%s%s", several ? in->root->graph->name : "", several ? ":" : "", in->value->name);
  return text;
}

static gs_status add_note(gs_program *program, const char *note, gs_error *err) {
  return note && gs_vector_push(&program->notes, note) ? GS_OK : gs_out_of_memory(err);
}

// ---- Dimensions

static gs_status put_dim(gs_program *program, const char *name, int64_t size, gs_error *err) {
  int64_t *kept = gs_arena_copy(&program->arena, &size, 1, sizeof size);
  return kept && gs_map_put(&program->dims, name, kept) ? GS_OK : gs_out_of_memory(err);
}

gs_status gs_program_size_dim(gs_program *program, const char *name, int64_t size, gs_error *err) {
  gs_nearest nearest = {.wanted = name};
  GS_EACH (root, program->roots)
    GS_EACH (value, root->graph->values) {
      const gs_type *type = value->kind == GS_INPUT ? &value->type : value->input_type;
      for (size_t axis = 0; type && type->dim_names && axis < type->rank; axis++) {
        const char *known = type->dim_names[axis];
        if (*known && !strcmp(known, name)) return put_dim(program, known, size, err);
        gs_nearest_offer(&nearest, known);
      }
    }
  return gs_fail(err, GS_NOT_FOUND, "no input has a dimension named '%s'%s", name, gs_nearest_hint(&nearest));
}

gs_status gs_program_set_dim(gs_program *program, const char *argument, gs_error *err) {
  const char *equals = strrchr(argument, '=');
  int64_t size;
  if (!equals || !gs_parse_integer(equals + 1, &size) || size < 0)
    return gs_fail(err, GS_OUT_OF_RANGE, "cannot read --dim '%s'; write NAME=N", argument);
  const char *name = gs_arena_text(&program->arena, argument, (size_t)(equals - argument));
  gs_status status = name ? gs_program_size_dim(program, name, size, err) : gs_out_of_memory(err);
  if (status != GS_OK) gs_error_prefix(err, "%s", program->path);
  return status;
}

// ---- The command line

// What follows "ROOT:", or else all of the name.
static const char *within(const gs_graph *root, const char *name) {
  size_t length = strlen(root->name);
  return !strncmp(name, root->name, length) && name[length] == ':' ? name + length + 1 : name;
}

static bool is_named(const input *in, const char *name) {
  return !strcmp(name, in->value->name) || gs_glob_match(name, in->value->name) ||
         gs_glob_match(within(in->root->graph, name), in->value->name);
}

// A glob drops no default, since older models list all of their weights as inputs.
static gs_status drop_defaults(gs_program *program, const char *name, gs_error *err) {
  GS_EACH (root, program->roots) {
    gs_id id = gs_graph_find_default(root->graph, name);
    if (id == GS_NONE) id = gs_graph_find_default(root->graph, within(root->graph, name));
    if (id == GS_NONE) continue;
    GS_TRY(gs_graph_make_input(root->graph, id, err));
    GS_TRY(add_note(program,
                    gs_arena_format(&program->arena, "input %s is given, in place of its initializer", name),
                    err));
  }
  return GS_OK;
}

// What the program file says of batches, shapes and `from` still holds. Gives how many inputs have the name.
static size_t assign(gs_program *program, const char *name, const gs_feed *given) {
  size_t count = 0;
  EACH_INPUT(in, program) {
    if (name && !is_named(&in, name)) continue;
    gs_feed old = *in.feed;
    *in.feed = *given;
    in.feed->batch = old.batch;
    in.feed->has_shape = old.has_shape;
    in.feed->shape = old.shape;
    in.feed->follows = old.follows;
    in.feed->from_root = old.from_root;
    in.feed->from_output = old.from_output;
    gs_tensor_retain(given->tensor);
    gs_tensor_release(old.tensor);
    count++;
  }
  return count;
}

static gs_status no_such_input(gs_program *program, const char *complaint, const char *name, gs_error *err) {
  gs_nearest nearest = {.wanted = name};
  char known[500] = "";
  EACH_INPUT(in, program) {
    gs_nearest_offer(&nearest, in.value->name);
    gs_append(known, sizeof known, "%s%s (%s)", *known ? ", " : "", label(&in).message,
              gs_type_format(&in.value->type).text);
  }
  GS_EACH (root, program->roots)
    GS_EACH (value, root->graph->values)
      if (value->input_type) gs_nearest_offer(&nearest, value->name);
  return gs_fail(err, GS_NOT_FOUND, "%s: %s '%s'; its inputs are %s%s", program->path, complaint, name,
                 *known ? known : "none", gs_nearest_hint(&nearest));
}

static gs_status assign_archive(gs_program *program, const char *path, gs_error *err) {
  gs_named_tensors members;
  GS_TRY(gs_npz_load(path, &members, err));
  size_t used = 0;
  char unused[300] = "";
  gs_status status = GS_OK;
  GS_EACH (member, members) {
    if ((status = drop_defaults(program, member->name, err)) != GS_OK) break;
    size_t count = assign(program, member->name,
                          &(gs_feed){.source = GS_FEED_FILE, .path = path, .tensor = member->tensor});
    if (!count) gs_append_item(unused, sizeof unused, member->name);
    used += count;
  }
  gs_named_tensors_free(&members);
  GS_TRY(status);
  if (!used) {
    status = no_such_input(program, "no input is named", unused, err);
    gs_error_prefix(err, "%s", path);
    return status;
  }
  return *unused ? add_note(program,
                            gs_arena_format(&program->arena, "%s also has %s, which no input is named", path,
                                            unused),
                            err)
                 : GS_OK;
}

gs_status gs_program_set_input(gs_program *program, const char *argument, gs_error *err) {
  char *name = gs_arena_copy(&program->arena, argument, strlen(argument) + 1, 1);
  if (!name) return gs_out_of_memory(err);
  char *equals = strchr(name, '=');
  // A folder's name may hold an '=', as in lr=0.1/batch.npz.
  if (gs_ends_with(name, ".npz") && (!equals || !access(name, F_OK)))
    return assign_archive(program, name, err);
  size_t input_count = 0;
  EACH_INPUT(in, program) input_count++;
  gs_feed feed = {.source = GS_FEED_FILE, .path = equals ? equals + 1 : name};
  if (!equals && (input_count != 1 || !gs_ends_with(name, ".npy")))
    return gs_fail(
        err, GS_OUT_OF_RANGE,
        "cannot read --input '%s'; write NAME=FILE.npy, FILE.npz or NAME=zeros|ones|normal|int:LO:HI",
        argument);
  if (equals) *equals = '\0';
  if (!strpbrk(feed.path, "./") && access(feed.path, F_OK) &&
      gs_feed_set_generator(&feed, feed.path, err) != GS_OK) {
    gs_error_prefix(err, "--input %s", name);
    return GS_OUT_OF_RANGE;
  }
  if (equals) GS_TRY(drop_defaults(program, name, err));
  return assign(program, equals ? name : NULL, &feed)
             ? GS_OK
             : no_such_input(program, "no input is named", name, err);
}

// ---- Preparing

static gs_status refuse_missing(gs_program *program, gs_error *err) {
  char missing[600] = "", example[200] = "";
  EACH_INPUT(in, program) {
    gs_feed *feed = in.feed;
    if (feed->source != GS_FEED_MISSING || (feed->follows && feed->from_root < in.root_index) ||
        in.value->type.optional)
      continue;
    if (feed->follows)
      return gs_fail(err, GS_INVALID_ARGUMENT,
                     "input '%s' needs a \"first\", as root '%s' has not run when it is first read",
                     label(&in).message, program->roots.items[feed->from_root].graph->name);
    gs_append(missing, sizeof missing, "%s'%s' (%s)", *missing ? ", " : "", label(&in).message,
              gs_type_format(&in.value->type).text);
    if (!*example)
      gs_append(example, sizeof example, "--input %s=FILE.npy, or generate it with --input %s=%s",
                in.value->name, in.value->name,
                gs_dtype_is_float(in.value->type.dtype) ? "normal" : "int:0:2");
  }
  return *missing
             ? gs_fail(err, GS_INVALID_ARGUMENT, "missing input %s; give each as in %s", missing, example)
             : GS_OK;
}

// A file's sizes also settle those dimensions for what is generated.
static gs_status learn_dims(const input *in, gs_error *err) {
  const gs_type *type = &in->value->type;
  gs_shape shape = gs_feed_shape(in->feed);
  for (size_t axis = 0; type->dim_names && axis < type->rank; axis++)
    if (*type->dim_names[axis] && !gs_map_get(&in->program->dims, type->dim_names[axis]))
      GS_TRY(put_dim(in->program, type->dim_names[axis], shape.dims[axis], err));
  return GS_OK;
}

static gs_status ready_feed(const input *in, gs_error *err) {
  gs_error note = {""};
  gs_feed *feed = in->feed;
  if (feed->source == GS_FEED_MISSING)
    return gs_tensor_create(NULL, GS_ABSENT, GS_SHAPE(0), &feed->tensor, err);
  if (feed->source == GS_FEED_FILE) {
    GS_TRY(gs_feed_load(feed, in->value, &note, err));
    GS_TRY(learn_dims(in, err));
  } else {
    GS_TRY(gs_feed_plan(feed, in->value, &in->program->dims, &note, err));
  }
  if (!*note.message || feed->follows) return GS_OK;
  return add_note(in->program,
                  gs_arena_format(&in->program->arena, "input %s is %s", label(in).message, note.message),
                  err);
}

static gs_status check_until(const gs_program *program, const gs_graph *const *graphs, gs_error *err) {
  gs_watch *watch;
  GS_TRY(gs_watch_parse(program->until, &watch, NULL, err));
  size_t matches = gs_watch_count_matches(watch, graphs, program->roots.count, err);
  gs_watch_destroy(watch);
  if (!matches) gs_error_prefix(err, "until");
  return matches ? GS_OK : GS_INVALID_ARGUMENT;
}

static gs_status prepare(gs_program *program, gs_error *err) {
  const gs_graph **graphs = GS_ARENA_NEW(&program->arena, const gs_graph *, program->roots.count);
  if (!graphs) return gs_out_of_memory(err);
  for (size_t i = 0; i < program->roots.count; i++) graphs[i] = program->roots.items[i].graph;
  GS_TRY(gs_refuse_unsupported(NULL, graphs, program->roots.count, err));
  if (program->until) GS_TRY(check_until(program, graphs, err));
  GS_TRY(refuse_missing(program, err));
  EACH_INPUT(in, program) if (in.feed->source == GS_FEED_FILE) GS_TRY(ready_feed(&in, err));
  EACH_INPUT(in, program) if (in.feed->source != GS_FEED_FILE) GS_TRY(ready_feed(&in, err));
  return GS_OK;
}

gs_status gs_program_prepare(gs_program *program, gs_error *err) {
  gs_status status = prepare(program, err);
  if (status != GS_OK) gs_error_prefix(err, "%s", program->path);
  return status;
}
