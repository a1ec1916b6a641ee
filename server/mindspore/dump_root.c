// One root of a dump: its runs, its graph in the order of execution, and what it lacks.
#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "mindspore/dump.h"
#include "tensor/npy.h"

// A kernel or parameter that some run has a record of.
typedef struct sighting {
  char *op, *name;
  int64_t time;  // the first
  size_t slots;
} sighting;

typedef struct census {
  gs_ms_rank *rank;
  gs_ms_dump_root *dump_root;
  char name[32];
  gs_map sightings;  // by key
  GS_VECTOR(sighting *) in_order;
  GS_VECTOR(int64_t) history;  // the iteration of each of its runs, dumped or not
  gs_map turns;                // by iteration: which runs those were
  GS_VECTOR(size_t) tensors;   // that each of its dumped runs has
  size_t files, rows, foreign_files, bad_rows, repeating_runs;
  bool lacks_zeros, lacks_mean, lacks_counts;
  gs_arena arena;
} census;

typedef struct turn {
  int64_t run;
  struct turn *next;
} turn;

static void read_history(census *c, const char *folder, int64_t id, bool *is_disorderly) {
  gs_csv csv;
  const char *name = gs_arena_format(&c->arena, "ms_global_execution_order_graph_%" PRId64 ".csv", id);
  int64_t iteration;
  for (gs_csv_open(&csv, folder, name ? name : "", &c->arena, &(gs_error){0}); gs_csv_next(&csv);) {
    if (!gs_parse_integer(csv.fields[0], &iteration)) continue;
    *is_disorderly |= c->history.count && iteration <= c->history.items[c->history.count - 1];
    (void)gs_vector_push(&c->history, iteration);
  }
  for (size_t run = c->history.count; run--;) {
    uint64_t key = (uint64_t)c->history.items[run];
    turn *first =
        gs_arena_copy(&c->arena, &(turn){(int64_t)run, gs_map_get_id(&c->turns, key)}, 1, sizeof *first);
    if (first) gs_map_put_id(&c->turns, key, first);
  }
}

static void note_sighting(census *c, const gs_ms_record *record) {
  sighting *s = gs_map_get(&c->sightings, record->key);
  if (!s) {
    const char *key = gs_arena_string(&c->arena, record->key);
    s = gs_arena_copy(&c->arena,
                      &(sighting){gs_arena_string(&c->arena, record->op),
                                  gs_arena_string(&c->arena, record->name), record->time, 1},
                      1, sizeof *s);
    if (c->arena.failed || !gs_map_put(&c->sightings, key, s) || !gs_vector_push(&c->in_order, s)) return;
  }
  s->time = GS_MIN(s->time, record->time);
  if (!record->is_input) s->slots = GS_MAX(s->slots, GS_MIN((size_t)record->slot + 1, 1024));
}

// Only the latest files can be half written, so only those are tried now.
static void try_files(census *c, const char *folder, const gs_ms_records *records) {
  const gs_ms_record *newest = NULL;
  GS_EACH (record, records->list) {
    if (record->file && (!newest || record->time > newest->time)) newest = record;
  }
  const char *path = newest ? gs_arena_format(&c->arena, "%s/%s", folder, newest->file) : NULL;
  gs_tensor *tensor = NULL;
  if (path && gs_npy_load(path, &tensor, &(gs_error){0}) != GS_OK)
    gs_ms_rank_note(c->rank, "the newest file of %s cannot be read, and may still be being written: %s",
                    c->name, newest->file);
  gs_tensor_release(tensor);
}

static gs_status add_runs_of_folder(census *c, int64_t iteration, bool is_last, gs_error *err) {
  gs_ms_records records = {0};
  const char *folder = gs_arena_format(&c->arena, "%s/%" PRId64, c->dump_root->folder, iteration);
  gs_status status = folder ? gs_ms_records_read(folder, &records, err) : gs_out_of_memory(err);
  if (status == GS_NOT_FOUND)
    gs_ms_rank_pass_over(c->rank, "some folders of the dump", "%s", err->message), status = GS_OK;
  size_t parts = 0, most = 0;
  const turn *next = gs_map_get_id(&c->turns, (uint64_t)iteration);
  for (const turn *t = next; t; t = t->next) parts++;
  for (size_t at = 0, start = 0; at < records.list.count; start = at) {
    const gs_ms_record *first = &records.list.items[at];
    note_sighting(c, first);
    gs_ms_next_tensor(&records, &at, 0, 1);
    most = GS_MAX(most, at - start);
    *(first->file ? &c->files : &c->rows) += 1;
  }
  parts = GS_MAX(GS_MIN(parts, most), 1);
  c->repeating_runs += most > parts;
  for (size_t part = 0; status == GS_OK && part < parts; part++, next = next ? next->next : NULL) {
    gs_ms_dumped_run run = {
        {.run = next ? next->run : (int64_t)GS_MAX(c->tensors.count, c->history.count), .is_over = true},
        c->dump_root,
        iteration,
        INT64_MAX,
        part,
        parts};
    size_t count = 0;
    for (size_t at = 0; at < records.list.count;) {
      const gs_ms_record *record = gs_ms_next_tensor(&records, &at, part, parts);
      if (record) count++, run.time = GS_MIN(run.time, record->time);
    }
    if (!gs_vector_push(&c->rank->runs, run) || !gs_vector_push(&c->tensors, count))
      status = gs_out_of_memory(err);
  }
  if (is_last) try_files(c, folder, &records);
  c->foreign_files += records.foreign_files, c->bad_rows += records.bad_rows;
  c->lacks_counts |= records.lacks_counts, c->lacks_zeros |= records.lacks_zeros,
      c->lacks_mean |= records.lacks_mean;
  gs_ms_records_free(&records);
  return status;
}

// ---- The graph

static sighting *sighting_of(census *c, const char *full_name) {
  const char *key = gs_ms_flatten(&c->arena, full_name),
             *short_key = gs_ms_flatten(&c->arena, gs_path_last_part(full_name));
  sighting *found = key ? gs_map_get(&c->sightings, key) : NULL;
  return found || !short_key ? found : gs_map_get(&c->sightings, short_key);
}

// From the dump's own list, which also has the names that files have lost. Else from the times of the files.
static void read_order(census *c, const char *folder, int64_t id, const gs_ms_pb_graph *const *parts,
                       size_t part_count, gs_map *order) {
  for (size_t i = 0; i < GS_MAX(part_count, 1); i++) {
    gs_csv csv;
    int64_t graph = part_count > 1 ? gs_ms_final_number(parts[i]->name) : id;
    const char *name = gs_arena_format(&c->arena, "ms_execution_order_graph_%" PRId64 ".csv", graph);
    for (gs_csv_open(&csv, folder, name ? name : "", &c->arena, &(gs_error){0}), gs_csv_next(&csv);
         gs_csv_next(&csv);) {
      if (!gs_map_get(order, csv.fields[0])) gs_map_put(order, csv.fields[0], (void *)(order->count + 1));
      sighting *s = part_count ? NULL : sighting_of(c, csv.fields[0]);
      if (s) s->name = csv.fields[0];
    }
  }
  if (order->count || !c->in_order.count) return;
  gs_ms_rank_note(c->rank, "the order of %s's kernels is missing, and is taken from the times of their files",
                  c->name);
  GS_EACH (s, c->in_order) gs_map_put(order, (*s)->name, (void *)((uintptr_t)(*s)->time | !(*s)->time));
  for (size_t i = 0; i < part_count; i++)
    for (size_t k = 0; k < parts[i]->n_nodes; k++) {
      const sighting *s = sighting_of(c, parts[i]->nodes[k]->full_name);
      if (s && s->time) gs_map_put(order, parts[i]->nodes[k]->full_name, (void *)(uintptr_t)s->time);
    }
}

// A node for each kernel that left a record, and no edges. NULL when memory runs out.
static const gs_ms_pb_graph *invent_graph(census *c) {
  size_t count = c->in_order.count;
  gs_ms_pb_graph graph = GS_MS_PB(graph, .nodes = gs_message_list(GS_MS_TYPE(node), count, &c->arena),
                                  .parameters = gs_message_list(GS_MS_TYPE(declaration), count, &c->arena));
  GS_EACH (each, c->in_order) {
    const sighting *s = *each;
    if (c->arena.failed) return NULL;
    if (!strcmp(s->op, "Parameter")) {
      graph.parameters[graph.n_parameters++]->name = s->name;
      continue;
    }
    gs_ms_pb_node *node = graph.nodes[graph.n_nodes++];
    node->op = s->op, node->key = node->full_name = s->name;
    if (s->slots == 1) continue;
    gs_ms_pb_tuple_type tuple =
        GS_MS_PB(tuple_type, .n_items = s->slots,
                 .items = gs_message_list(GS_MS_TYPE(tuple_type__item), s->slots, &c->arena));
    gs_ms_pb_type type = GS_MS_PB(type, .form_case = MINDSPORE__TYPE__FORM_TUPLE,
                                  .tuple = gs_arena_copy(&c->arena, &tuple, 1, sizeof tuple));
    node->type = gs_arena_copy(&c->arena, &type, 1, sizeof type);
  }
  return c->arena.failed ? NULL : gs_arena_copy(&c->arena, &graph, 1, sizeof graph);
}

// A record has an owner's whole name, or only its last part, which serves if no other owner shares it.
static gs_status index_owners(census *c, gs_error *err) {
  static char ambiguous[] = "";
  gs_map *owners = &c->dump_root->owners;
  for (int whole = 0; whole < 2; whole++)
    GS_EACH (address, c->dump_root->root->addresses) {
      const char *name = whole ? address->owner : gs_path_last_part(address->owner);
      const char *data = address->is_constant && !whole ? strstr(name, "data-") : NULL;
      const char *key = gs_ms_flatten(&c->rank->arena, data ? data : name),
                 *other = key ? gs_map_get(owners, key) : NULL;
      bool clashes = !whole && other && strcmp(other, address->owner) != 0;
      if (!key || !gs_map_put(owners, key, clashes ? ambiguous : (char *)address->owner))
        return gs_out_of_memory(err);
    }
  return GS_OK;
}

typedef struct numbered {
  const char *key;
  size_t stem;  // the length of all but its number
  int64_t number;
  const char *owner;  // NULL for a record's name
} numbered;

static int compare_stems(const numbered *a, const numbered *b) {
  int common = memcmp(a->key, b->key, GS_MIN(a->stem, b->stem));
  return common ? common : (a->stem > b->stem) - (a->stem < b->stem);
}

static int compare_numbered(const void *a, const void *b) {
  const numbered *x = a, *y = b;
  int stems = compare_stems(x, y), sorts = !x->owner - !y->owner;
  return stems ? stems : sorts ? sorts : (x->number > y->number) - (x->number < y->number);
}

static void add_numbered(census *c, const char *name, const char *owner, numbered *list, size_t *count) {
  const char *key = gs_ms_flatten(&c->rank->arena, name), *dash = key ? strrchr(key, '-') : NULL;
  if (dash) list[(*count)++] = (numbered){key, (size_t)(dash - key), gs_ms_final_number(key), owner};
}

// MindSpore 2.10 numbers a later root's kernels anew after it has written their graph: "Log-op0" there is
// "Log-op1" in the files. Those of one scope and operator keep their order, and are paired by it.
static void pair_renumbered(census *c) {
  const gs_ms_root *root = c->dump_root->root;
  numbered *list = GS_ARENA_NEW(&c->arena, numbered, root->graph->nodes.count + c->in_order.count);
  if (!list) return;
  size_t count = 0;
  GS_EACH (node, root->graph->nodes) {
    const char *owner = root->addresses.items[node->outputs.items[0]].owner;
    add_numbered(c, owner, owner, list, &count);
  }
  GS_EACH (s, c->in_order) add_numbered(c, (*s)->name, NULL, list, &count);
  qsort(list, count, sizeof *list, compare_numbered);
  for (size_t first = 0, end; first < count; first = end) {
    size_t kernels = 0;
    for (end = first; end < count && !compare_stems(&list[first], &list[end]); end++)
      kernels += list[end].owner != NULL;
    for (size_t i = first; end - first == 2 * kernels && i < first + kernels; i++)
      gs_map_put(&c->dump_root->owners, list[i + kernels].key, (char *)list[i].owner);
  }
}

// ---- What is missing

static void note_statistics(const census *c) {
  static const char *const need_elements[] = {"std", "rms", "absmean", "within", "change"};
  gs_ms_rank_note(
      c->rank, "the dump has statistics only, and no elements%s",
      c->lacks_counts ? "; they have no counts, so any number of NaN or infinities shows as 1" : "");
  for (size_t i = 0; i < GS_COUNT(need_elements); i++)
    gs_ms_rank_refuse(c->rank, need_elements[i], "the dump has statistics only");
  if (c->lacks_zeros) gs_ms_rank_refuse(c->rank, "zeros", "the dump's statistics have no count of zeros");
  if (c->lacks_mean) gs_ms_rank_refuse(c->rank, "mean", "the dump's statistics have no mean");
}

static void note_gaps(census *c) {
  gs_ms_rank *rank = c->rank;
  size_t runs = c->tensors.count, most = 0, short_runs = 0, unseen = 0, unknown = 0;
  const gs_graph *graph = c->dump_root->root->graph;
  const gs_ms_dumped_run *first_short = NULL;
  GS_EACH (count, c->tensors) most = GS_MAX(most, *count);
  for (size_t i = 0; i < runs; i++)
    if ((c->tensors.items[i] < most || !most) && !short_runs++)
      first_short = &rank->runs.items[rank->runs.count - runs + i];
  gs_map seen = {0};
  GS_EACH (s, c->in_order) {
    const char *key = gs_ms_flatten(&c->arena, (*s)->name),
               *owner = key ? gs_map_get(&c->dump_root->owners, key) : NULL;
    unknown += !owner || !*owner;
    if (owner) gs_map_put(&seen, owner, c);
  }
  GS_EACH (node, graph->nodes)
    unseen += !gs_map_get(&seen, c->dump_root->root->addresses.items[node->outputs.items[0]].owner);
  gs_map_free(&seen);
  if (!runs) gs_ms_rank_note(rank, "no run of %s is in the dump", c->name);
  if (runs && runs < c->history.count)
    gs_ms_rank_note(rank, "only %zu of the %zu runs of %s are in the dump", runs, c->history.count, c->name);
  if (short_runs)
    gs_ms_rank_note(
        rank, "tensors are missing from %zu of the %zu runs of %s, first in folder %" PRId64 "%s", short_runs,
        runs, c->name, first_short->iteration,
        first_short == &rank->runs.items[rank->runs.count - 1] ? ", which may still be being written" : "");
  if (runs && unseen)
    gs_ms_rank_note(rank, "%zu of the %zu kernels of %s were not dumped", unseen, graph->nodes.count,
                    c->name);
  if (unknown)
    gs_ms_rank_pass_over(rank, "tensors that are in no graph",
                         "%zu of the names in %s's folders are not in its graph, and are passed over",
                         unknown, c->name);
  if (c->foreign_files)
    gs_ms_rank_pass_over(
        rank, "files in a device's own format",
        "%zu of %s's files are not .npy, and are passed over; dump with \"file_format\": \"npy\"",
        c->foreign_files, c->name);
  if (c->bad_rows)
    gs_ms_rank_pass_over(rank, "some rows of statistics",
                         "%zu rows of %s's statistics are cut short or cannot be read", c->bad_rows, c->name);
  if (c->repeating_runs)
    gs_ms_rank_pass_over(rank, "all but the newest record of a tensor in a run",
                         "%zu of the runs of %s have several, from a loop or from a job that was run again",
                         c->repeating_runs, c->name);
  if (c->rows && !c->files) note_statistics(c);
}

static gs_status add_root(census *c, const char *rank_folder, int64_t id, const gs_ms_pb_graph *const *parts,
                          size_t part_count, gs_map *order, bool *is_disorderly, gs_error *err) {
  gs_ms_rank *rank = c->rank;
  gs_ms_dump_root *dump_root = c->dump_root;
  const char *lists = gs_arena_format(&c->arena, "%s/execution_order", rank_folder);
  if (!lists || !gs_vector_reserve(&rank->roots, 1)) return gs_out_of_memory(err);
  read_history(c, lists, id, is_disorderly);
  gs_ms_numbers iterations = gs_ms_list_numbered(dump_root->folder, "", "", &c->arena);
  if (iterations.error)
    gs_ms_rank_pass_over(rank, "some folders of the dump", "%s: %s", dump_root->folder,
                         strerror(iterations.error));
  for (size_t i = 0; i < iterations.count; i++)
    GS_TRY(add_runs_of_folder(c, iterations.items[i], i + 1 == iterations.count, err));
  read_order(c, lists, id, parts, part_count, order);
  const gs_ms_pb_graph *invented = part_count ? NULL : invent_graph(c);
  if (!part_count && !invented) return gs_out_of_memory(err);
  if (invented)
    gs_ms_rank_note(rank, "the graph of %s is missing, so its nodes have no edges or source lines", c->name);
  GS_TRY(gs_ms_root_build(id, invented ? &invented : parts, invented ? 1 : part_count, order,
                          &dump_root->root, err));
  rank->roots.items[rank->roots.count++] = dump_root->root;
  for (size_t i = 1; i <= c->tensors.count; i++)
    rank->runs.items[rank->runs.count - i].run.root = dump_root->root;
  const char *constants =
      dump_root->folder ? gs_arena_format(&c->arena, "%s/constants", dump_root->folder) : NULL;
  if (constants) gs_ms_records_read(constants, &dump_root->constants, err);
  GS_TRY(index_owners(c, err));
  pair_renumbered(c);
  note_gaps(c);
  return GS_OK;
}

gs_status gs_ms_rank_add_root(gs_ms_rank *rank, const char *rank_folder, int64_t id, const char *folder,
                              const gs_ms_pb_graph *const *parts, size_t part_count, bool *is_disorderly,
                              gs_error *err) {
  census c = {rank, .dump_root = GS_ARENA_NEW(&rank->arena, gs_ms_dump_root, 1)};
  if (!c.dump_root || !gs_vector_push(&rank->dump_roots, c.dump_root)) return gs_out_of_memory(err);
  c.dump_root->folder = folder;
  gs_append(c.name, sizeof c.name, "graph_%" PRId64, id);
  gs_map order = {0};
  gs_status status = add_root(&c, rank_folder, id, parts, part_count, &order, is_disorderly, err);
  gs_map_free(&order);
  gs_map_free(&c.sightings);
  gs_map_free(&c.turns);
  gs_vector_free(&c.in_order);
  gs_vector_free(&c.history);
  gs_vector_free(&c.tensors);
  gs_arena_free(&c.arena);
  return status;
}
