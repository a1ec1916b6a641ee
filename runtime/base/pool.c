// A thread reads `epoch`, looks for work, and if there is none waits for `epoch` to change. Whoever makes
// work raises `epoch` afterwards, so no wake-up is lost. Waiting spins first, since the gap between two
// nodes is far shorter than a trip through the kernel's scheduler.
#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

enum { SPIN_NS = 200000 };

typedef struct tile_job {
  void (*run)(void *context, size_t tile);
  void *context;
  size_t tiles;
  atomic_size_t claimed, helpers;
  atomic_size_t taken[2];  // from the front, and from the back
  struct tile_job *next;
} tile_job;

struct gs_pool {
  pthread_mutex_t lock;  // guards the two lists and `closing`
  pthread_cond_t woken, taker_left;
  tile_job *jobs;
  gs_offer *offers;
  bool closing;
  atomic_uint epoch, sleepers;
  size_t worker_count;
  pthread_t workers[];
};

static void relax(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

static void await_news(gs_pool *pool, unsigned epoch) {
  for (int64_t give_up = gs_monotonic_ns() + SPIN_NS; gs_monotonic_ns() < give_up;) {
    for (int spin = 0; spin < 128; spin++) {
      if (atomic_load(&pool->epoch) != epoch) return;
      relax();
    }
    sched_yield();  // in case there are more threads than CPUs
  }
  pthread_mutex_lock(&pool->lock);
  atomic_fetch_add(&pool->sleepers, 1);
  while (atomic_load(&pool->epoch) == epoch) pthread_cond_wait(&pool->woken, &pool->lock);
  atomic_fetch_sub(&pool->sleepers, 1);
  pthread_mutex_unlock(&pool->lock);
}

void gs_pool_notify(gs_pool *pool) {
  atomic_fetch_add(&pool->epoch, 1);
  if (!atomic_load(&pool->sleepers)) return;
  pthread_mutex_lock(&pool->lock);
  pthread_cond_broadcast(&pool->woken);
  pthread_mutex_unlock(&pool->lock);
}

static _Thread_local bool is_worker;

// Workers begin at the far end. So from one kernel to the next a thread tends to get the same part of a
// tensor, which is in its cache.
static void run_tiles(tile_job *job) {
  while (atomic_fetch_add(&job->claimed, 1) < job->tiles) {
    size_t taken = atomic_fetch_add(&job->taken[is_worker], 1);
    job->run(job->context, is_worker ? job->tiles - 1 - taken : taken);
  }
}

// This and take_offer are called with the lock held, and drop it while they work.
static bool help_with_tiles(gs_pool *pool) {
  tile_job *job = pool->jobs;
  while (job && atomic_load(&job->claimed) >= job->tiles) job = job->next;
  if (!job) return false;
  atomic_fetch_add(&job->helpers, 1);
  pthread_mutex_unlock(&pool->lock);
  run_tiles(job);
  if (atomic_fetch_sub(&job->helpers, 1) == 1) gs_pool_notify(pool);
  pthread_mutex_lock(&pool->lock);
  return true;
}

static bool take_offer(gs_pool *pool) {
  for (gs_offer *offer = pool->offers; offer; offer = offer->next) {
    if (offer->withdrawn) continue;
    offer->takers++;
    pthread_mutex_unlock(&pool->lock);
    bool worked = offer->work(offer->context);
    pthread_mutex_lock(&pool->lock);
    if (!--offer->takers && offer->withdrawn) pthread_cond_broadcast(&pool->taker_left);
    if (worked) return true;
  }
  return false;
}

static void *work(void *argument) {
  gs_pool *pool = argument;
  is_worker = true;
  for (;;) {
    unsigned epoch = atomic_load(&pool->epoch);
    pthread_mutex_lock(&pool->lock);
    bool closing = pool->closing, worked = help_with_tiles(pool) || take_offer(pool);
    pthread_mutex_unlock(&pool->lock);
    if (closing) return NULL;
    if (!worked) await_news(pool, epoch);
  }
}

void gs_pool_for(gs_pool *pool, size_t tiles, void (*run)(void *context, size_t tile), void *context) {
  if (tiles < 2 || !pool || !pool->worker_count) {
    for (size_t tile = 0; tile < tiles; tile++) run(context, tile);
    return;
  }
  tile_job job = {.run = run, .context = context, .tiles = tiles};
  pthread_mutex_lock(&pool->lock);
  job.next = pool->jobs;
  pool->jobs = &job;
  pthread_mutex_unlock(&pool->lock);
  gs_pool_notify(pool);
  run_tiles(&job);

  pthread_mutex_lock(&pool->lock);
  tile_job **place = &pool->jobs;
  while (*place != &job) place = &(*place)->next;
  *place = job.next;
  pthread_mutex_unlock(&pool->lock);
  for (unsigned epoch; epoch = atomic_load(&pool->epoch), atomic_load(&job.helpers);) await_news(pool, epoch);
}

void gs_pool_wait(gs_pool *pool, bool (*done)(void *context), void *context) {
  for (unsigned epoch; epoch = atomic_load(&pool->epoch), !done(context);) {
    pthread_mutex_lock(&pool->lock);
    bool worked = help_with_tiles(pool);
    pthread_mutex_unlock(&pool->lock);
    if (!worked) await_news(pool, epoch);
  }
}

static gs_offer **place_of(gs_pool *pool, const gs_offer *offer) {
  gs_offer **place = &pool->offers;
  while (*place != offer) place = &(*place)->next;
  return place;
}

void gs_pool_offer(gs_pool *pool, gs_offer *offer) {
  *offer = (gs_offer){.work = offer->work, .context = offer->context};
  pthread_mutex_lock(&pool->lock);
  *place_of(pool, NULL) = offer;
  pthread_mutex_unlock(&pool->lock);
  gs_pool_notify(pool);
}

void gs_pool_withdraw(gs_pool *pool, gs_offer *offer) {
  pthread_mutex_lock(&pool->lock);
  offer->withdrawn = true;
  while (offer->takers) pthread_cond_wait(&pool->taker_left, &pool->lock);
  *place_of(pool, offer) = offer->next;
  pthread_mutex_unlock(&pool->lock);
}

static size_t usable_cpus(void) {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : (size_t)CPU_COUNT(&cpus);
}

gs_status gs_pool_create(size_t threads, gs_pool **out_pool, gs_error *err) {
  if (threads > GS_MAX_THREADS)
    return gs_fail(err, GS_INVALID_ARGUMENT, "%zu threads are too many; the limit is %d", threads,
                   GS_MAX_THREADS);
  if (!threads) threads = usable_cpus();
  gs_pool *pool = calloc(1, sizeof *pool + threads * sizeof *pool->workers);
  if (!pool) return gs_out_of_memory(err);
  pool->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
  pool->woken = pool->taker_left = (pthread_cond_t)PTHREAD_COND_INITIALIZER;

  // Signals are for the host's threads.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int failure = 0;
  while (!failure && pool->worker_count + 1 < threads) {
    failure = pthread_create(&pool->workers[pool->worker_count], NULL, work, pool);
    pool->worker_count += !failure;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (failure) {
    gs_pool_destroy(pool);
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "cannot start %zu threads: %s", threads, strerror(failure));
  }
  *out_pool = pool;
  return GS_OK;
}

void gs_pool_destroy(gs_pool *pool) {
  if (!pool) return;
  pthread_mutex_lock(&pool->lock);
  pool->closing = true;
  pthread_mutex_unlock(&pool->lock);
  gs_pool_notify(pool);
  for (size_t i = 0; i < pool->worker_count; i++) pthread_join(pool->workers[i], NULL);
  free(pool);
}

size_t gs_pool_threads(const gs_pool *pool) { return pool ? pool->worker_count + 1 : 1; }
