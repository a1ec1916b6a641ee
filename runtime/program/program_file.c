// A failure gains its place on the way out, so that it reads "p.json: roots[1]: inputs: x: ...".
#include "program/program_file.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>

#include "base/file.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "debug/watch.h"
#include "graph/lookup.h"
#include "onnx/onnx.h"

enum { FORMAT_VERSION = 1, LARGEST_FILE_MIB = 16, MOST_ROOTS = 10000 };

typedef struct reader {
  gs_program *program;
  gs_error *err;
  gs_map roots;  // by name: the index plus one
} reader;

#define refuse(r, ...) gs_fail((r)->err, GS_INVALID_ARGUMENT, __VA_ARGS__)

#define TRY_AT(r, call, ...)                                        \
  do {                                                              \
    gs_status status_at = (call);                                   \
    if (status_at != GS_OK) gs_error_prefix((r)->err, __VA_ARGS__); \
    GS_TRY(status_at);                                              \
  } while (0)

// `keys` ends with NULL. Those that begin with '$' or '_' are the user's own, such as "_comment".
static gs_status check_keys(reader *r, json_t *object, const char *const *keys) {
  if (!json_is_object(object)) return refuse(r, "expected an object, such as {\"%s\": ...}", keys[0]);
  const char *key;
  json_t *value;
  json_object_foreach(object, key, value) {
    gs_nearest nearest = {.wanted = key};
    char known[256] = "";
    const char *const *each = keys;
    for (; *each && strcmp(*each, key) != 0; each++) {
      gs_nearest_offer(&nearest, *each);
      gs_append_item(known, sizeof known, *each);
    }
    if (*each || *key == '$' || *key == '_') continue;
    return nearest.best ? refuse(r, "unknown key '%s'%s", key, gs_nearest_hint(&nearest))
                        : refuse(r, "unknown key '%s'; the keys are %s", key, known);
  }
  return GS_OK;
}

// A null is the same as no value.
static json_t *member(json_t *object, const char *key) {
  json_t *value = json_object_get(object, key);
  return json_is_null(value) ? NULL : value;
}

static gs_status as_count(reader *r, json_t *value, int64_t least, int64_t *out) {
  double number = json_number_value(value);
  if (!json_is_number(value) || number != floor(number) || number < (double)least || number > 0x1p53)
    return refuse(r, "expected a whole number, %d or more", (int)least);
  *out = (int64_t)number;
  return GS_OK;
}

// These two leave `*out` alone if the key is not there.
static gs_status read_count(reader *r, json_t *object, const char *key, int64_t least, int64_t *out) {
  if (member(object, key)) TRY_AT(r, as_count(r, member(object, key), least, out), "%s", key);
  return GS_OK;
}

static gs_status read_text(reader *r, json_t *object, const char *key, const char **out) {
  json_t *value = member(object, key);
  if (!value) return GS_OK;
  if (!json_string_length(value)) return refuse(r, "%s: expected text in quotes", key);
  return (*out = gs_arena_string(&r->program->arena, json_string_value(value))) ? GS_OK
                                                                                : gs_out_of_memory(r->err);
}

static gs_status read_path(reader *r, json_t *object, const char *key, const char **out) {
  char path[PATH_MAX];
  GS_TRY(read_text(r, object, key, out));
  if (!*out) return GS_OK;
  if (!gs_path_beside(path, r->program->path, *out)) return refuse(r, "%s: %s", key, strerror(errno));
  *out = gs_arena_copy(&r->program->arena, path, strlen(path) + 1, 1);
  return *out ? GS_OK : gs_out_of_memory(r->err);
}

// ---- Inputs

static gs_status read_shape(reader *r, json_t *list, gs_feed *feed) {
  if (!json_is_array(list) || json_array_size(list) > GS_MAX_RANK)
    return refuse(r, "expected a list of at most %d sizes", GS_MAX_RANK);
  feed->has_shape = true;
  for (feed->shape.rank = 0; feed->shape.rank < json_array_size(list); feed->shape.rank++)
    GS_TRY(as_count(r, json_array_get(list, feed->shape.rank), 0, &feed->shape.dims[feed->shape.rank]));
  return GS_OK;
}

static gs_status read_source(reader *r, json_t *object, gs_feed *feed) {
  static const char *const keys[] = {"file",  "batch", "key",   "generate", "value",
                                     "shape", "from",  "first", NULL};
  GS_TRY(check_keys(r, object, keys));
  json_t *value = member(object, "value");
  const char *generator = NULL;
  GS_TRY(read_path(r, object, "file", &feed->path));
  GS_TRY(read_text(r, object, "key", &feed->key));
  GS_TRY(read_count(r, object, "batch", 1, &feed->batch));
  GS_TRY(read_text(r, object, "generate", &generator));
  if (!!feed->path + !!generator + !!value + !!member(object, "from") != 1)
    return refuse(r, "give exactly one of \"file\", \"generate\", \"value\" and \"from\"");
  if (!feed->path && (feed->batch || feed->key)) return refuse(r, "\"batch\" and \"key\" go with \"file\"");
  if (!generator && !value && member(object, "shape"))
    return refuse(r, "\"shape\" goes with \"generate\" or \"value\"");
  if (!member(object, "from") && member(object, "first")) return refuse(r, "\"first\" goes with \"from\"");
  if (member(object, "shape")) TRY_AT(r, read_shape(r, member(object, "shape"), feed), "shape");
  if (feed->path) feed->source = GS_FEED_FILE;
  if (generator) TRY_AT(r, gs_feed_set_generator(feed, generator, r->err), "generate");
  if (!value) return GS_OK;
  if (!json_is_number(value) && !json_is_boolean(value)) return refuse(r, "value: expected a number");
  feed->source = GS_FEED_CONSTANT;
  feed->constant = json_is_true(value) ? 1 : json_number_value(value);
  feed->generator = gs_arena_format(&r->program->arena, "%g", feed->constant);
  return feed->generator ? GS_OK : gs_out_of_memory(r->err);
}

static gs_status refuse_from(reader *r, const char *from) {
  char first_part[128] = "", roots[256] = "";
  gs_append(first_part, sizeof first_part, "%.*s", (int)strcspn(from, ":"), from);
  gs_nearest nearest = {.wanted = first_part};
  GS_EACH (root, r->program->roots) {
    gs_nearest_offer(&nearest, root->graph->name);
    gs_append_item(roots, sizeof roots, root->graph->name);
  }
  return refuse(r, "expected ROOT:OUTPUT, not '%s'; the roots are %s%s", from, roots,
                strchr(from, ':') ? gs_nearest_hint(&nearest) : "");
}

// A root's name may hold colons too. Of those that fit, the first in the file counts.
static gs_status read_from(reader *r, const char *from, gs_feed *feed) {
  char *name = gs_arena_string(&r->program->arena, from);
  if (!name) return gs_out_of_memory(r->err);
  feed->from_root = SIZE_MAX;
  for (char *colon; (colon = strrchr(name, ':'));) {
    *colon = '\0';
    feed->from_root = GS_MIN(feed->from_root, (uintptr_t)gs_map_get(&r->roots, name) - 1);
  }
  if (!(feed->follows = feed->from_root != SIZE_MAX)) return refuse_from(r, from);
  const gs_graph *graph = r->program->roots.items[feed->from_root].graph;
  return gs_graph_find_among(graph, graph->blocks.items[0].outputs, "output", from + strlen(graph->name) + 1,
                             &feed->from_output, r->err);
}

static gs_status read_feed(reader *r, json_t *object, gs_feed *feed) {
  const char *from = NULL;
  GS_TRY(read_source(r, object, feed));
  GS_TRY(read_text(r, object, "from", &from));
  if (from) TRY_AT(r, read_from(r, from, feed), "from");
  json_t *first = member(object, "first");
  if (member(first, "from")) return refuse(r, "first: it cannot have a \"from\" of its own");
  if (first) TRY_AT(r, read_source(r, first, feed), "first");
  return GS_OK;
}

static gs_status read_inputs(reader *r, json_t *inputs, gs_program_root *root) {
  if (!json_is_object(inputs)) return refuse(r, "expected an object, such as {\"x\": {\"file\": \"x.npy\"}}");
  const char *name;
  json_t *feed;
  json_object_foreach(inputs, name, feed) {
    size_t index;
    gs_id initializer = gs_graph_find_default(root->graph, name);
    if (initializer != GS_NONE) GS_TRY(gs_graph_make_input(root->graph, initializer, r->err));
    GS_TRY(
        gs_graph_find_among(root->graph, root->graph->blocks.items[0].inputs, "input", name, &index, r->err));
    TRY_AT(r, read_feed(r, feed, &root->feeds[index]), "%s", name);
  }
  return GS_OK;
}

// ---- Parameters

static gs_status read_updates(reader *r, json_t *updates, gs_graph *graph) {
  if (!json_is_object(updates)) return refuse(r, "expected an object, such as {\"w\": \"w_next\"}");
  const char *name;
  json_t *output;
  json_object_foreach(updates, name, output) {
    if (!json_is_string(output)) return refuse(r, "%s: expected an output's name in quotes", name);
    GS_TRY(gs_graph_set_update(graph, name, json_string_value(output), r->err));
  }
  return gs_graph_finish(graph, r->err);
}

static gs_status refuse_shared(reader *r, const char *name) {
  gs_nearest nearest = {.wanted = name};
  GS_EACH (root, r->program->roots)
    GS_EACH (value, root->graph->values)
      if (gs_value_is_initializer(value)) gs_nearest_offer(&nearest, value->name);
  return refuse(r, "no root has an initializer '%s'%s", name, gs_nearest_hint(&nearest));
}

// A plain name that matches nothing is a typo. A glob might be meant for other models too.
static gs_status share(reader *r, json_t *item) {
  const char *glob = json_string_value(item);
  if (!glob) return refuse(r, "expected a name or glob in quotes");
  bool matched = false;
  GS_EACH (root, r->program->roots)
    GS_EACH (value, root->graph->values)
      if (gs_value_is_initializer(value) && gs_glob_match(glob, value->name)) matched = value->shared = true;
  if (matched) return GS_OK;
  if (gs_glob_is_literal(glob)) return refuse_shared(r, glob);
  const char *note = gs_arena_format(&r->program->arena, "the shared glob '%s' matches no initializer", glob);
  return note && gs_vector_push(&r->program->notes, note) ? GS_OK : gs_out_of_memory(r->err);
}

// ---- Roots

static gs_status read_root(reader *r, json_t *object) {
  static const char *const keys[] = {"model", "name", "inputs", "updates", "every", "once", NULL};
  const char *path = NULL, *name = NULL;
  GS_TRY(check_keys(r, object, keys));
  GS_TRY(read_path(r, object, "model", &path));
  GS_TRY(read_text(r, object, "name", &name));
  if (!path) return refuse(r, "it needs a \"model\"");
  if (!name && !(name = gs_program_stem(r->program, path))) return gs_out_of_memory(r->err);
  if (gs_map_get(&r->roots, name))
    return refuse(r, "two roots are named '%s'; give each its own \"name\"", name);
  if (!gs_map_put(&r->roots, name, (void *)(r->program->roots.count + 1))) return gs_out_of_memory(r->err);
  gs_graph *graph;
  GS_TRY(gs_onnx_load(path, name, &graph, r->err));
  GS_TRY(gs_program_add_root(r->program, graph, path, r->err));
  gs_program_root *root = &r->program->roots.items[r->program->roots.count - 1];
  json_t *once = member(object, "once");
  if (once && !json_is_boolean(once)) return refuse(r, "once: expected true or false");
  root->once = json_is_true(once);
  if (root->once && member(object, "every")) return refuse(r, "give \"once\" or \"every\", not both");
  GS_TRY(read_count(r, object, "every", 1, &root->every));
  if (member(object, "updates")) TRY_AT(r, read_updates(r, member(object, "updates"), graph), "updates");
  return GS_OK;
}

static gs_status read_dims(reader *r, json_t *dims) {
  if (!json_is_object(dims)) return refuse(r, "expected an object, such as {\"batch\": 8}");
  const char *name;
  json_t *value;
  json_object_foreach(dims, name, value) {
    int64_t size;
    TRY_AT(r, as_count(r, value, 0, &size), "%s", name);
    GS_TRY(gs_program_size_dim(r->program, name, size, r->err));
  }
  return GS_OK;
}

static gs_status read_until(reader *r, json_t *top) {
  GS_TRY(read_text(r, top, "until", &r->program->until));
  gs_watch *watch = NULL;
  if (r->program->until) TRY_AT(r, gs_watch_parse(r->program->until, &watch, NULL, r->err), "until");
  gs_watch_destroy(watch);
  return GS_OK;
}

static gs_status read_program(reader *r, json_t *top) {
  static const char *const keys[] = {"roots", "steps", "shared", "until", "dims", "version", NULL};
  int64_t version = FORMAT_VERSION;
  GS_TRY(read_count(r, top, "version", 1, &version));
  if (version > FORMAT_VERSION)
    return refuse(r, "its version is newer than %d, the newest that this graphstep reads", FORMAT_VERSION);
  GS_TRY(check_keys(r, top, keys));
  GS_TRY(read_count(r, top, "steps", 0, &r->program->steps));
  GS_TRY(read_until(r, top));
  json_t *roots = member(top, "roots"), *shared = member(top, "shared");
  if (!json_array_size(roots))
    return refuse(r, "it needs \"roots\", a list such as [{\"model\": \"model.onnx\"}]");
  if (json_array_size(roots) > MOST_ROOTS)
    return refuse(r, "it has too many roots: the limit is %d", MOST_ROOTS);
  if (shared && !json_is_array(shared)) return refuse(r, "shared: expected a list, such as [\"w*\"]");
  for (size_t i = 0; i < json_array_size(roots); i++)
    TRY_AT(r, read_root(r, json_array_get(roots, i)), "roots[%zu]", i);
  for (size_t i = 0; i < json_array_size(roots); i++) {
    json_t *inputs = member(json_array_get(roots, i), "inputs");
    if (inputs) TRY_AT(r, read_inputs(r, inputs, &r->program->roots.items[i]), "roots[%zu]: inputs", i);
  }
  for (size_t i = 0; i < json_array_size(shared); i++)
    TRY_AT(r, share(r, json_array_get(shared, i)), "shared[%zu]", i);
  if (member(top, "dims")) TRY_AT(r, read_dims(r, member(top, "dims")), "dims");
  return GS_OK;
}

gs_status gs_program_read_file(gs_program *program, gs_error *err) {
  reader r = {.program = program, .err = err};
  gs_file *file;
  TRY_AT(&r, gs_file_map(program->path, &file, err), "%s", program->path);
  if (file->size > (size_t)LARGEST_FILE_MIB << 20) {
    gs_file_release(file);
    return refuse(&r, "%s: is too large for a program file: the limit is %d MiB", program->path,
                  LARGEST_FILE_MIB);
  }
  size_t mark =
      file->size >= 3 && !memcmp(file->bytes, "\xef\xbb\xbf", 3) ? 3 : 0;  // as Windows editors write
  json_error_t syntax;
  json_t *top =
      json_loadb((const char *)file->bytes + mark, file->size - mark, JSON_REJECT_DUPLICATES, &syntax);
  gs_file_release(file);
  if (!top)
    return refuse(&r, "%s:%d:%d: not valid JSON in UTF-8: %s", program->path, syntax.line, syntax.column,
                  syntax.text);
  gs_status status = read_program(&r, top);
  json_decref(top);
  gs_map_free(&r.roots);
  if (status != GS_OK) gs_error_prefix(err, "%s", program->path);
  return status;
}
