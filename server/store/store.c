#include "store/store.h"

#include <pthread.h>

#include "base/clock.h"

#define RETRY_AFTER_NS GS_NS_PER_S

typedef struct task_queue {
  gs_store_task *oldest, *newest;
} task_queue;

struct gs_store {
  gs_database *database;  // the worker's
  gs_batch batch;         // the worker's while the state is busy
  pthread_t worker;

  pthread_mutex_t lock;  // guards the rest
  pthread_cond_t changed;
  void (*wake)(void *context);
  void *context;
  gs_store_state state;
  int64_t attempt_due_ns;
  uint64_t attempts;
  task_queue to_run, to_collect;
  size_t unfinished_tasks;
  bool closing;
};

static void enqueue(task_queue *queue, gs_store_task *task) {
  task->next = NULL;
  *(queue->oldest ? &queue->newest->next : &queue->oldest) = task;
  queue->newest = task;
}

static gs_store_task *dequeue(task_queue *queue) {
  gs_store_task *task = queue->oldest;
  if (task) queue->oldest = task->next;
  return task;
}

static bool has_optional(const gs_batch *batch) {
  GS_EACH (change, batch->changes) {
    if (change->optional) return true;
  }
  return false;
}

// This and the next are called with the lock held, and let go of it meanwhile.
static void attempt(gs_store *store) {
  gs_store_state state = store->state;
  pthread_mutex_unlock(&store->lock);
  gs_status status = gs_database_write(store->database, &store->batch, !state.dropped_optional, &state.error);
  if (status != GS_OK && !state.dropped_optional && has_optional(&store->batch)) {
    state.dropped_optional = true;
    status = gs_database_write(store->database, &store->batch, false, &state.error);
  }
  if (!(state.busy = state.failing = status != GS_OK)) {
    gs_batch_free(&store->batch);
    state.size_bytes = gs_database_size(store->database);
  }
  pthread_mutex_lock(&store->lock);
  store->state = state;
  store->attempts++;
  store->attempt_due_ns = gs_monotonic_ns() + RETRY_AFTER_NS;
}

static void run_task(gs_store *store) {
  gs_store_task *task = dequeue(&store->to_run);
  pthread_mutex_unlock(&store->lock);
  task->run(task, store->database);
  pthread_mutex_lock(&store->lock);
  enqueue(&store->to_collect, task);
  store->unfinished_tasks--;
}

static void *work(void *context) {
  gs_store *store = context;
  // So that it does not take the core of the thread that wakes it, which has a client to answer.
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
  pthread_mutex_lock(&store->lock);
  while (!store->closing) {
    bool is_due = store->state.busy && gs_monotonic_ns() >= store->attempt_due_ns;
    if (is_due) attempt(store);
    bool has_task = store->to_run.oldest;
    if (has_task) run_task(store);
    if (is_due || has_task) {
      pthread_cond_broadcast(&store->changed);
      if (store->wake) store->wake(store->context);
    } else if (store->state.busy) {
      gs_cond_wait_until(&store->changed, &store->lock, store->attempt_due_ns);
    } else {
      pthread_cond_wait(&store->changed, &store->lock);
    }
  }
  pthread_mutex_unlock(&store->lock);
  return NULL;
}

gs_status gs_store_create(gs_database *database, void (*wake)(void *context), void *context,
                          gs_store **out_store, gs_error *err) {
  gs_store *store = malloc(sizeof *store);
  if (store) {
    *store =
        (gs_store){.database = database, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = wake, .context = context};
    gs_cond_init(&store->changed);
    if (!pthread_create(&store->worker, NULL, work, store)) return *out_store = store, GS_OK;
  }
  free(store);
  gs_database_close(database);
  return gs_fail(err, GS_RESOURCE_EXHAUSTED, "cannot start a thread");
}

static void tell_worker(gs_store *store) {
  pthread_cond_broadcast(&store->changed);
  pthread_mutex_unlock(&store->lock);
}

void gs_store_clear_wake_callback(gs_store *store) {
  pthread_mutex_lock(&store->lock);
  store->wake = NULL;
  pthread_mutex_unlock(&store->lock);
}

void gs_store_destroy(gs_store *store) {
  if (!store) return;
  pthread_mutex_lock(&store->lock);
  store->closing = true;
  tell_worker(store);
  pthread_join(store->worker, NULL);
  gs_batch_free(&store->batch);
  gs_database_close(store->database);
  free(store);
}

void gs_store_commit(gs_store *store, gs_batch *batch) {
  pthread_mutex_lock(&store->lock);
  store->batch = *batch;
  *batch = (gs_batch){0};
  store->state.busy = true;
  store->state.dropped_optional = false;
  store->attempt_due_ns = 0;
  tell_worker(store);
}

void gs_store_poll(gs_store *store, gs_store_state *out_state) {
  pthread_mutex_lock(&store->lock);
  *out_state = store->state;
  pthread_mutex_unlock(&store->lock);
}

void gs_store_finish(gs_store *store) {
  pthread_mutex_lock(&store->lock);
  store->attempt_due_ns = 0;
  pthread_cond_broadcast(&store->changed);
  for (uint64_t before = store->attempts;
       store->unfinished_tasks || (store->state.busy && store->attempts == before);)
    pthread_cond_wait(&store->changed, &store->lock);
  pthread_mutex_unlock(&store->lock);
}

void gs_store_submit(gs_store *store, gs_store_task *task) {
  pthread_mutex_lock(&store->lock);
  enqueue(&store->to_run, task);
  store->unfinished_tasks++;
  tell_worker(store);
}

gs_store_task *gs_store_collect(gs_store *store) {
  pthread_mutex_lock(&store->lock);
  gs_store_task *task = dequeue(&store->to_collect);
  pthread_mutex_unlock(&store->lock);
  return task;
}
