// Finds a dump's ranks, graphs and roots, and puts their runs in order.
#include "mindspore/dump.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"

enum { MAX_RANKS = 256, MAX_ROOTS = 4096 };

#define GRAPH_FILE "ms_output_trace_code_graph_"

void gs_ms_rank_note(gs_ms_rank *rank, const char *format, ...) {
  gs_error note;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(note.message, sizeof note.message, format, arguments);
  va_end(arguments);
  GS_EACH (known, rank->notes) {
    if (!strcmp(*known, note.message)) return;
  }
  char *copy = gs_arena_string(&rank->arena, note.message);
  if (copy) (void)gs_vector_push(&rank->notes, copy);
}

void gs_ms_rank_pass_over(gs_ms_rank *rank, const char *what, const char *format, ...) {
  gs_error reason;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason.message, sizeof reason.message, format, arguments);
  va_end(arguments);
  gs_ms_rank_note(rank, "%s", reason.message);
  gs_ms_report_unchecked(&rank->coverage, NULL, reason.message, "%s", what);
}

void gs_ms_rank_refuse(gs_ms_rank *rank, const char *quantity, const char *reason) {
  GS_EACH (known, rank->refusals) {
    if (!strcmp((*known)->what, quantity)) return;
  }
  gs_pb_refusal *refusal =
      gs_message_clone(&GS_PB(refusal, .what = (char *)quantity, .reason = (char *)reason), &rank->arena);
  if (refusal) (void)gs_vector_push(&rank->refusals, refusal);
}

static int compare_numbers(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

gs_ms_numbers gs_ms_list_numbered(const char *folder, const char *prefix, const char *suffix,
                                  gs_arena *arena) {
  GS_VECTOR(int64_t) found = {0};
  DIR *directory = folder ? opendir(folder) : NULL;
  int error = folder && !directory && errno != ENOENT ? errno : 0;
  for (const struct dirent *entry; directory && (entry = readdir(directory));) {
    if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0) continue;
    int64_t number = strtoll(entry->d_name + strlen(prefix), NULL, 10);
    char plain[NAME_MAX + 32] = "";
    gs_append(plain, sizeof plain, "%s%" PRId64 "%s", prefix, number, suffix);
    if (number >= 0 && number <= INT32_MAX && !strcmp(plain, entry->d_name))
      error = gs_vector_push(&found, number) ? error : ENOMEM;
  }
  if (directory) closedir(directory);
  if (found.count) qsort(found.items, found.count, sizeof *found.items, compare_numbers);
  gs_ms_numbers numbers = {gs_arena_copy(arena, found.items, found.count, sizeof *found.items), found.count,
                           error};
  bool found_any = found.count;
  gs_vector_free(&found);
  return numbers.items ? numbers : (gs_ms_numbers){.error = found_any ? ENOMEM : error};
}

static bool has_number(gs_ms_numbers numbers, int64_t number) {
  return numbers.count && bsearch(&number, numbers.items, numbers.count, sizeof number, compare_numbers);
}

// The one that the settings name, else the first that has roots' folders in it. NULL if there is none.
static const char *find_network(gs_ms_rank *rank, const char *folder, gs_arena *arena) {
  const char *settings_path = gs_arena_format(arena, "%s/.dump_metadata/data_dump.json", folder), *name = "",
             *found = NULL;
  gs_file *file = NULL;
  if (settings_path) gs_file_map(settings_path, &file, &(gs_error){0});
  json_t *settings = file ? json_loadb((const char *)file->bytes, file->size, 0, NULL) : NULL;
  gs_file_release(file);
  if (settings) json_unpack(settings, "{s:{s:s}}", "common_dump_settings", "net_name", &name);
  struct dirent **entries = NULL;
  for (int count = scandir(folder, &entries, NULL, alphasort), i = 0; i < count; free(entries[i++])) {
    const char *each = entries[i]->d_name;
    const char *path = *each == '.' ? NULL : gs_arena_format(arena, "%s/%s", folder, each);
    gs_ms_numbers roots = gs_ms_list_numbered(path, "", "", arena);
    if (roots.error && roots.error != ENOTDIR)
      gs_ms_rank_pass_over(rank, "some folders of the dump", "%s: %s", path, strerror(roots.error));
    if (!roots.count) continue;
    const char *other = !found || !strcmp(each, name) ? found : path;
    if (other)
      gs_ms_rank_pass_over(rank, "the dump's other networks",
                           "the folder '%s' has the runs of another network, and is passed over",
                           gs_path_last_part(other));
    if (other != path) found = path;
  }
  free(entries);
  json_decref(settings);
  return found;
}

static const gs_ms_pb_graph *read_graph(gs_ms_rank *rank, const char *folder, int64_t id, gs_arena *arena) {
  const char *path = gs_arena_format(arena, "%s/" GRAPH_FILE "%" PRId64 ".pb", folder, id);
  gs_file *file = NULL;
  if (path) gs_file_map(path, &file, &(gs_error){0});
  const gs_ms_pb_graph_file *content =
      file && file->size <= GS_MS_MAX_GRAPH_BYTES
          ? gs_ms_unpack(file->bytes, file->size, GS_MS_TYPE(graph_file), arena)
          : NULL;
  gs_file_release(file);
  if (content && content->graph) return content->graph;
  gs_ms_rank_note(
      rank, "graphs/" GRAPH_FILE "%" PRId64 ".pb cannot be read: it is cut short, damaged or too large", id);
  return NULL;
}

static int compare_by_iteration(const void *a, const void *b) {
  const gs_ms_dumped_run *x = a, *y = b;
  return x->iteration != y->iteration ? compare_numbers(&x->iteration, &y->iteration)
                                      : compare_numbers(&x->time, &y->time);
}

static int compare_by_time(const void *a, const void *b) {
  const gs_ms_dumped_run *x = a, *y = b;
  return x->time != y->time ? compare_numbers(&x->time, &y->time) : compare_numbers(&x->run.run, &y->run.run);
}

// A step is its folder's number. With several roots, MindSpore 2.10's numbers repeat and go back: runs are
// then put in the order of their times, and a step is raised as far as it must be to keep that order.
static void order_runs(gs_ms_rank *rank, bool is_disorderly) {
  if (rank->runs.count)
    qsort(rank->runs.items, rank->runs.count, sizeof *rank->runs.items,
          is_disorderly ? compare_by_time : compare_by_iteration);
  gs_map latest = {0};  // each root's
  int64_t step = 0;
  size_t moved = 0;
  GS_EACH (each, rank->runs) {
    const gs_ms_run *before = gs_map_get_id(&latest, (uint64_t)each->run.root->id);
    step = GS_MAX(GS_MAX(step, each->iteration), before ? before->step + 1 : 0);
    each->run.step = step;
    each->run.ordinal = before ? before->ordinal + 1 : 0;
    moved += step != each->iteration;
    gs_map_put_id(&latest, (uint64_t)each->run.root->id, each);
  }
  gs_map_free(&latest);
  if (moved)
    gs_ms_rank_note(rank,
                    "MindSpore's numbers for its iterations repeat or go back, so runs are in the order of "
                    "their times, and %zu "
                    "have a later step than their folders; 'run' counts each root's own",
                    moved);
  rank->present = rank->runs.count ? rank->runs.count - 1 : 0;
}

// A graph with a folder of its own is a root. Any other is part of the root that it names.
static gs_status add_roots(gs_ms_rank *rank, const char *folder, gs_arena *scratch, gs_error *err) {
  const char *network = find_network(rank, folder, scratch),
             *graph_folder = gs_arena_format(scratch, "%s/graphs", folder);
  gs_ms_numbers folders = gs_ms_list_numbered(network, "", "", scratch),
                ids = gs_ms_list_numbered(graph_folder, GRAPH_FILE, ".pb", scratch);
  size_t most = ids.count + folders.count;
  if (GS_MAX(ids.count, folders.count) > MAX_ROOTS)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "it has more than %d graphs", MAX_ROOTS);
  const gs_ms_pb_graph **graphs = GS_ARENA_NEW(scratch, const gs_ms_pb_graph *, ids.count),
                       **parts = GS_ARENA_NEW(scratch, const gs_ms_pb_graph *, ids.count);
  int64_t *owners = GS_ARENA_NEW(scratch, int64_t, ids.count), *roots = GS_ARENA_NEW(scratch, int64_t, most);
  if (scratch->failed) return gs_out_of_memory(err);
  size_t root_count = 0;
  GS_EACH (id, folders) roots[root_count++] = *id;
  for (size_t i = 0; i < ids.count; i++) {
    if (!(graphs[i] = read_graph(rank, graph_folder, ids.items[i], scratch))) continue;
    int64_t named = gs_ms_final_number(graphs[i]->root);
    roots[root_count++] = owners[i] = named < 0 || has_number(folders, ids.items[i]) ? ids.items[i] : named;
  }
  qsort(roots, root_count, sizeof *roots, compare_numbers);
  bool is_disorderly = false;
  for (size_t at = 0; at < root_count; at++) {
    int64_t id = roots[at];
    if (at && id == roots[at - 1]) continue;
    size_t count = 0;
    for (size_t i = 0; i < ids.count; i++)
      if (graphs[i] && owners[i] == id) parts[count++] = graphs[i];
    const char *runs =
        has_number(folders, id) ? gs_arena_format(&rank->arena, "%s/%" PRId64, network, id) : NULL;
    GS_TRY(gs_ms_rank_add_root(rank, folder, id, runs, parts, count, &is_disorderly, err));
  }
  order_runs(rank, is_disorderly);
  return GS_OK;
}

static gs_status add_rank(gs_ms_dump *dump, const char *folder, int64_t number, bool is_one_of_many,
                          gs_error *err) {
  gs_ms_rank *rank = calloc(1, sizeof *rank);
  if (!folder || !rank || !gs_vector_push(dump, rank)) return free(rank), gs_out_of_memory(err);
  rank->number = number;
  rank->source = gs_ms_rank_source(rank);
  gs_ms_rank_refuse(rank, "iteration", "a dump keeps one iteration of a loop");
  gs_ms_rank_refuse(rank, "spike", GS_MS_NO_HEALTH);
  gs_ms_rank_refuse(rank, "mistake", GS_MS_NO_HEALTH);
  gs_arena scratch = {0};
  gs_status status = add_roots(rank, folder, &scratch, err);
  gs_arena_free(&scratch);
  if (status != GS_OK) gs_error_prefix(err, "%s", folder);
  if (!rank->runs.count)
    gs_ms_rank_pass_over(rank, is_one_of_many ? "some ranks" : "everything", "no run has been written yet");
  GS_EACH (root, rank->roots)
    (*root)->graph->has_rank = is_one_of_many, (*root)->graph->rank = (uint32_t)number;
  return status;
}

static gs_status add_ranks(gs_ms_dump *dump, const char *path, gs_arena *arena, gs_error *err) {
  const char *inner = gs_arena_format(arena, "%s/debug_dump", path);
  if (gs_ms_list_numbered(inner, "rank_", "", arena).count) path = inner;
  gs_ms_numbers ranks = gs_ms_list_numbered(path, "rank_", "", arena);
  if (!ranks.count) return add_rank(dump, path, 0, false, err);
  if (ranks.count > MAX_RANKS)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "%s has more than %d ranks; open one rank's folder", path,
                   MAX_RANKS);
  GS_EACH (number, ranks)
    GS_TRY(add_rank(dump, gs_arena_format(arena, "%s/rank_%" PRId64, path, *number), *number, ranks.count > 1,
                    err));
  int64_t all = ranks.items[ranks.count - 1] + 1;
  if (ranks.count > 1 && (size_t)all > ranks.count)
    gs_ms_rank_note(dump->items[0], "only %zu of the ranks from 0 to %" PRId64 " are here", ranks.count,
                    all - 1);
  return GS_OK;
}

gs_status gs_ms_dump_open(const char *path, gs_ms_dump *dump, gs_error *err) {
  DIR *directory = opendir(path);
  if (!directory)
    return gs_fail(err, GS_NOT_FOUND, "%s: %s", path,
                   errno == ENOTDIR ? "is a file, and a dump is a folder" : strerror(errno));
  closedir(directory);
  gs_arena arena = {0};
  gs_status status = add_ranks(dump, path, &arena, err);
  gs_arena_free(&arena);
  GS_TRY(status);
  GS_EACH (rank, *dump) {
    GS_EACH (root, (*rank)->roots) {
      if ((*root)->graph->values.count || (*rank)->runs.count) return GS_OK;
    }
  }
  return gs_fail(err, GS_NOT_FOUND,
                 "%s has no MindSpore dump in it, or none yet: give the 'path' of the dump's settings, which "
                 "holds rank_0",
                 path);
}

void gs_ms_dump_free(gs_ms_dump *dump) {
  GS_EACH (each, *dump) {
    gs_ms_rank *rank = *each;
    gs_ms_rank_forget_listings(rank);
    gs_tensor_release(rank->loaded);
    GS_EACH (dump_root, rank->dump_roots)
      gs_map_free(&(*dump_root)->owners), gs_ms_records_free(&(*dump_root)->constants);
    GS_EACH (root, rank->roots) gs_ms_root_destroy(*root);
    gs_vector_free(&rank->roots);
    gs_vector_free(&rank->dump_roots);
    gs_vector_free(&rank->runs);
    gs_vector_free(&rank->notes);
    gs_vector_free(&rank->refusals);
    gs_map_free(&rank->unreadable);
    gs_arena_free(&rank->arena);
    free(rank);
  }
  gs_vector_free(dump);
}
