// A rank of a dump as a source of tensors. A run's folder is listed, and a file read, only when it is asked
// for.
//
// A kernel's inputs are written after it has run, and parameters when the run ends.
#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "mindspore/dump.h"
#include "tensor/npy.h"

// One run's records.
typedef struct gs_ms_listing {
  const gs_ms_dumped_run *run;
  const char *folder;
  gs_ms_records records;
  gs_map by_place;
  gs_error failure;  // empty unless the folder could not be read in full
} listing;

const gs_ms_record *gs_ms_next_tensor(const gs_ms_records *records, size_t *at, size_t part, size_t parts) {
  const gs_ms_record *first = &records->list.items[*at];
  size_t count = 0;
  while (*at < records->list.count && gs_ms_records_match(first, &records->list.items[*at])) ++*at, count++;
  size_t chosen = (count > parts ? count - parts : 0) + part;  // the newest, where a job has been run again
  return chosen < count ? first + chosen : NULL;
}

// An input is known by its node's first output.
static uint64_t place_of(gs_id value, int64_t input) { return (uint64_t)(input + 1) << 32 | value; }

static gs_id value_of(const gs_ms_dump_root *dump_root, const gs_ms_record *record) {
  const char *owner = gs_map_get(&dump_root->owners, record->key);
  return owner ? gs_ms_root_find(dump_root->root, owner, record->is_input ? 0 : record->slot) : GS_NONE;
}

static void free_listing(listing *l) {
  if (!l) return;
  gs_ms_records_free(&l->records);
  gs_map_free(&l->by_place);
  free(l);
}

void gs_ms_rank_forget_listings(gs_ms_rank *rank) {
  for (size_t i = 0; i < GS_COUNT(rank->listings); i++)
    free_listing(rank->listings[i]), rank->listings[i] = NULL;
}

static listing *read_listing(const gs_ms_dumped_run *run) {
  listing *l = calloc(1, sizeof *l);
  if (!l) return NULL;
  l->run = run;
  l->folder = gs_arena_format(&l->records.arena, "%s/%" PRId64, run->dump_root->folder, run->iteration);
  if (!l->folder)
    gs_error_set(&l->failure, "out of memory");
  else
    gs_ms_records_read(l->folder, &l->records, &l->failure);
  for (size_t at = 0; at < l->records.list.count;) {  // a file comes after its row, and replaces it
    const gs_ms_record *record = gs_ms_next_tensor(&l->records, &at, run->part, run->parts);
    gs_id value = record ? value_of(run->dump_root, record) : GS_NONE;
    if (value != GS_NONE)
      gs_map_put_id(&l->by_place, place_of(value, record->is_input ? record->slot : -1), (void *)record);
  }
  return l;
}

// It lasts until two others have been asked for. NULL when memory runs out.
static const listing *listing_of(gs_ms_rank *rank, const gs_ms_run *run) {
  listing **kept = rank->listings, *wanted = kept[1];
  if (kept[0] && &kept[0]->run->run == run) return kept[0];
  if (!wanted || &wanted->run->run != run)
    free_listing(wanted), wanted = read_listing((const gs_ms_dumped_run *)run);
  kept[1] = kept[0];
  return kept[0] = wanted;
}

static gs_status load(gs_ms_rank *rank, const char *folder, const char *below, const gs_ms_record *record,
                      gs_ms_sight *out, gs_error *err) {
  if (!record->file) return *out = *record->sight, GS_OK;
  char path[PATH_MAX];
  gs_tensor *tensor;
  if (snprintf(path, sizeof path, "%s/%s%s", folder, below, record->file) >= (int)sizeof path)
    return gs_fail(err, GS_INVALID_ARGUMENT, "the path of %s is too long", record->file);
  uint64_t hash = gs_hash(path, strlen(path));
  gs_status status = GS_OK;
  if ((!rank->loaded || rank->loaded_hash != hash) && (status = gs_npy_load(path, &tensor, err)) == GS_OK)
    gs_tensor_replace(&rank->loaded, tensor), rank->loaded_hash = hash;
  if (status == GS_OK) return *out = gs_ms_sight_of(gs_tensor_retain(rank->loaded)), GS_OK;
  if (!rank->unreadable.count) rank->first_failure = *err;
  gs_map_put_id(&rank->unreadable, hash, rank);
  return status;
}

// As an input of one of the nodes numbered from `first` to before `end`.
static const gs_ms_record *find_as_input(const listing *l, gs_id value, gs_id first, gs_id end) {
  const gs_graph *graph = l->run->run.root->graph;
  GS_EACH (user, graph->values.items[value].consumers) {
    const gs_node *node = &graph->nodes.items[*user];
    for (size_t slot = 0; *user >= first && *user < end && slot < node->inputs.count; slot++) {
      const gs_ms_record *record =
          node->inputs.items[slot] == value
              ? gs_map_get_id(&l->by_place, place_of(node->outputs.items[0], (int64_t)slot))
              : NULL;
      if (record) return record;
    }
  }
  return NULL;
}

static const gs_ms_run *run_before(void *context, const gs_ms_run *run) {
  const gs_ms_dumped_run *own = (const gs_ms_dumped_run *)run;
  return own == ((gs_ms_rank *)context)->runs.items ? NULL : &own[-1].run;
}

static gs_status look(void *context, const gs_ms_run *run, gs_id id, gs_ms_depth depth, gs_ms_sight *out,
                      gs_error *err);

// As the last run to update it left it, unless runs are missing in between.
static gs_status look_earlier(gs_ms_rank *rank, const gs_ms_run *run, const gs_value *value, gs_ms_sight *out,
                              gs_error *err) {
  for (const gs_ms_dumped_run *each = (const gs_ms_dumped_run *)run; each > rank->runs.items;) {
    const gs_ms_run *earlier = &(--each)->run;
    const gs_graph *graph = earlier->root->graph;
    gs_id same = gs_graph_find_value(graph, value->name);
    if (same == GS_NONE || graph->values.items[same].update == GS_NONE) continue;
    if (earlier->root == run->root && earlier->run + 1 != run->run) break;
    return look(rank, earlier, same, GS_MS_ELEMENTS, out, err);
  }
  return gs_fail(err, GS_NOT_FOUND, "the dump does not have %s from before step %" PRId64, value->name,
                 run->step);
}

static gs_status look(void *context, const gs_ms_run *run, gs_id id, gs_ms_depth depth, gs_ms_sight *out,
                      gs_error *err) {
  gs_ms_rank *rank = context;
  const gs_value *value = &run->root->graph->values.items[id];
  const listing *l = listing_of(rank, run);
  if (!l) return gs_out_of_memory(err);
  gs_id updater = gs_ms_updater(run->root->graph, id);
  bool before = depth & GS_MS_AS_USED && updater != GS_NONE;
  const gs_ms_record *record =
      before ? find_as_input(l, id, 0, updater) : gs_map_get_id(&l->by_place, place_of(id, -1));
  if (!record && before) return look_earlier(rank, run, value, out, err);
  if (!record) record = find_as_input(l, id, updater == GS_NONE ? 0 : updater, GS_NONE);
  if (record) return load(rank, l->folder, "", record, out, err);
  const gs_ms_dump_root *dump_root = l->run->dump_root;
  for (size_t i = 0; run->root->addresses.items[id].is_constant && i < dump_root->constants.list.count; i++)
    if (value_of(dump_root, record = &dump_root->constants.list.items[i]) == id)
      return load(rank, dump_root->folder, "constants/", record, out, err);
  if (*l->failure.message) return gs_fail(err, GS_NOT_FOUND, "%s", l->failure.message);
  return gs_fail(err, GS_NOT_FOUND, "the dump does not have %s in step %" PRId64, value->name, run->step);
}

static void survey(void *context, const gs_ms_run *run, struct gs_profileed_value *values) {
  for (gs_id id = 0; id < run->root->graph->values.count; id++) {
    gs_ms_sight sight = gs_ms_try_read_tensor(&((gs_ms_rank *)context)->source, run, id, GS_MS_STATISTICS);
    values[id] = (struct gs_profileed_value){sight.dtype, sight.shape, sight.summary, .step = run->step};
    gs_tensor_release(sight.tensor);
  }
}

// In the present, a root that has yet to run is shown by its first run.
static gs_status find_run(void *context, const gs_ms_root *root, int64_t step, const gs_ms_run **out_run,
                          gs_error *err) {
  const gs_ms_rank *rank = context;
  if (step >= gs_ms_rank_steps(rank))
    return gs_fail(err, GS_OUT_OF_RANGE, "the dump ends before step %" PRId64, step);
  *out_run = NULL;
  for (size_t i = 0; i < rank->runs.count; i++) {
    const gs_ms_run *run = &rank->runs.items[i].run;
    if ((!root || run->root == root) && (step < 0 ? i <= rank->present || !*out_run : run->step <= step))
      *out_run = run;
  }
  if (*out_run) return GS_OK;
  if (step < 0)
    return gs_fail(err, GS_NOT_FOUND, "the dump has no run of %s", root ? root->graph->name : "any root");
  return gs_fail(err, GS_NOT_FOUND, "the dump has no run of %s up to step %" PRId64,
                 root ? root->graph->name : "any root", step);
}

gs_ms_source gs_ms_rank_source(gs_ms_rank *rank) {
  return (gs_ms_source){look, survey, find_run,     run_before,
                        NULL, rank,   &rank->roots, "the dump has statistics only"};
}
