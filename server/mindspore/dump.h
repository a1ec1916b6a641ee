// A dump's folder, as it was when it was opened. One thread at a time uses each rank.
#ifndef GS_MINDSPORE_DUMP_H
#define GS_MINDSPORE_DUMP_H

#include "mindspore/coverage.h"
#include "mindspore/records.h"

// What is known of a root beside its graph.
typedef struct gs_ms_dump_root {
  gs_ms_root *root;
  const char *folder;
  gs_map owners;  // by the keys of records
  gs_ms_records constants;
} gs_ms_dump_root;

typedef struct gs_ms_dumped_run {
  gs_ms_run run;  // first, so that one pointer serves for both
  gs_ms_dump_root *dump_root;
  int64_t iteration, time;
  size_t part, parts;  // where MindSpore has put several runs in one folder
} gs_ms_dumped_run;

typedef struct gs_ms_rank {
  int64_t number;
  gs_ms_roots roots;
  GS_VECTOR(gs_ms_dump_root *) dump_roots;
  GS_VECTOR(gs_ms_dumped_run) runs;  // in the order in which they ran
  GS_VECTOR(char *) notes;           // on what is missing
  GS_VECTOR(gs_pb_refusal *) refusals;
  gs_arena arena;

  gs_ms_source source;
  gs_ms_coverage coverage;
  size_t present;  // the run that a query means when it names no step
  struct gs_ms_listing *listings[2];
  gs_tensor *loaded;     // the latest, since a browser asks tile after tile
  uint64_t loaded_hash;  // of its path
  gs_map unreadable;     // the hashes of the paths of files that have failed to load
  gs_error first_failure;
} gs_ms_rank;

typedef GS_VECTOR(gs_ms_rank *) gs_ms_dump;

// `path` is the dump's folder, or one rank's. The caller frees the dump, even after a failure.
gs_status gs_ms_dump_open(const char *path, gs_ms_dump *dump, gs_error *err);
void gs_ms_dump_free(gs_ms_dump *dump);

// One more than the last that has a run.
static inline int64_t gs_ms_rank_steps(const gs_ms_rank *rank) {
  return rank->runs.count ? rank->runs.items[rank->runs.count - 1].run.step + 1 : 0;
}

// ---- Between the dump*.c files

// dump_root.c: adds the root whose runs lie in `folder`, which may be NULL, with those runs and its notes.
// Sets `*is_disorderly` if the numbers of its iterations do not rise.
gs_status gs_ms_rank_add_root(gs_ms_rank *rank, const char *rank_folder, int64_t id, const char *folder,
                              const gs_ms_pb_graph *const *parts, size_t part_count, bool *is_disorderly,
                              gs_error *err);

// dump.c
void gs_ms_rank_note(gs_ms_rank *rank, const char *format, ...) GS_PRINTF(2, 3);
// A note on something that is in the dump, and so goes unchecked.
void gs_ms_rank_pass_over(gs_ms_rank *rank, const char *what, const char *format, ...) GS_PRINTF(3, 4);
void gs_ms_rank_refuse(gs_ms_rank *rank, const char *quantity, const char *reason);

// The numbers that follow `prefix` in the names of what a folder holds, in rising order. They lie in the
// arena.
typedef struct gs_ms_numbers {
  int64_t *items;
  size_t count;
  int error;  // as in errno, if the folder is there and cannot be listed
} gs_ms_numbers;
gs_ms_numbers gs_ms_list_numbered(const char *folder, const char *prefix, const char *suffix,
                                  gs_arena *arena);

// dump_view.c
gs_ms_source gs_ms_rank_source(gs_ms_rank *rank);
void gs_ms_rank_forget_listings(gs_ms_rank *rank);
// The record of a folder's `part`th run, among those of one tensor that begin at `*at`, or NULL. Moves past
// them.
const gs_ms_record *gs_ms_next_tensor(const gs_ms_records *records, size_t *at, size_t part, size_t parts);

#endif
