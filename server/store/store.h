// A database behind a worker thread, so that its owner never waits for the disk. The owner's thread calls
// everything here.
#ifndef GS_STORE_STORE_H
#define GS_STORE_STORE_H

#include "store/database.h"

typedef struct gs_store gs_store;

// Takes the database, even if it fails. The worker calls `wake` whenever there is news for the owner.
gs_status gs_store_create(gs_database *database, void (*wake)(void *context), void *context,
                          gs_store **out_store, gs_error *err);

// After this, `wake` is not called again.
void gs_store_clear_wake_callback(gs_store *store);

// Every task has been collected by then. Accepts NULL.
void gs_store_destroy(gs_store *store);

// Takes the batch's changes. Only while the store is not busy. A batch that fails is tried without what is
// optional, and then again and again until the disk takes it.
void gs_store_commit(gs_store *store, gs_batch *batch);

typedef struct gs_store_state {
  bool busy;              // with a batch
  bool failing;           // that batch has failed at least once
  bool dropped_optional;  // the latest batch lost what was optional
  size_t size_bytes;      // on disk, after the latest batch that was written
  gs_error error;         // with `failing` or `dropped_optional`
} gs_store_state;

void gs_store_poll(gs_store *store, gs_store_state *out_state);

// Waits until the tasks have been run, and the batch has been written or has failed once more.
void gs_store_finish(gs_store *store);

// Work for the worker. The store borrows it until it is collected.
typedef struct gs_store_task {
  void (*run)(struct gs_store_task *task, gs_database *database);
  void (*finish)(struct gs_store_task *task);  // for the owner to call
  struct gs_store_task *next;
} gs_store_task;

void gs_store_submit(gs_store *store, gs_store_task *task);

// A task that has been run, or NULL.
gs_store_task *gs_store_collect(gs_store *store);

#endif
