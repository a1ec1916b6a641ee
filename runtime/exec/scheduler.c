// A node is WAITING until `missing` falls to 0. Whoever brings it there either takes it at once or sets its
// bit in `ready`, and whoever clears that bit computes it. A node computed ahead ends DONE or FAILED, and
// is WAITING again after its turn. A failure is dropped, and met again in the node's turn.
#include "exec/scheduler.h"

#include "base/clock.h"

enum {
  WINDOW_WORDS = 64,                 // nodes further ahead than 64 times this are not looked for
  MOST_BYTES_AHEAD = 16 << 20,       // outputs wait for their turn to be freed, so this bounds the cost
  QUICKEST_WORTH_SHARING_NS = 1500,  // handing a node over costs a few cache misses
};

enum { WAITING, DONE, FAILED };

typedef struct actor {
  atomic_uint missing;
  atomic_int state;
  float seconds;
  size_t bytes;
} actor;

struct gs_scheduler {  // NOLINT(clang-analyzer-optin.performance.Padding): what changes often has its own
                       // cache
                       // line
  gs_plan *plan;
  gs_run *run;
  actor *actors;
  _Atomic(uint64_t) *ready;
  size_t ready_words;
  bool *too_quick;  // by block, judged from the last time
  gs_offer offer;
  bool offered;
  gs_id kept;  // ready, and left out of `ready`, as its turn is next
  _Alignas(64) atomic_uint turn;
  _Alignas(64) atomic_bool halted;
  atomic_size_t bytes_ahead;
};

static bool work(void *context);

gs_scheduler *gs_scheduler_create(gs_plan *plan) {
  // The arena aligns to less than a cache line.
  char *memory = GS_ARENA_NEW(&plan->arena, char, sizeof(gs_scheduler) + _Alignof(gs_scheduler));
  if (!memory) return NULL;
  gs_scheduler *scheduler = (gs_scheduler *)(memory + -(uintptr_t)memory % _Alignof(gs_scheduler));
  scheduler->plan = plan;
  scheduler->ready_words = plan->graph->nodes.count / 64 + 1;
  scheduler->ready = GS_ARENA_NEW(&plan->arena, _Atomic(uint64_t), scheduler->ready_words);
  scheduler->actors = GS_ARENA_NEW(&plan->arena, actor, plan->graph->nodes.count);
  scheduler->too_quick = GS_ARENA_NEW(&plan->arena, bool, plan->graph->blocks.count);
  scheduler->offer = (gs_offer){.work = work, .context = scheduler};
  return plan->arena.failed ? NULL : scheduler;
}

static void publish(gs_scheduler *scheduler, gs_id node) {
  atomic_fetch_or(&scheduler->ready[node / 64], UINT64_C(1) << node % 64);
}

static bool claim(gs_scheduler *scheduler, gs_id node) {
  uint64_t bit = UINT64_C(1) << node % 64;
  return atomic_load(&scheduler->ready[node / 64]) & bit &&
         atomic_fetch_and(&scheduler->ready[node / 64], ~bit) & bit;
}

static bool may_run_ahead(const gs_scheduler *scheduler) {
  return !atomic_load(&scheduler->halted) && atomic_load(&scheduler->bytes_ahead) < MOST_BYTES_AHEAD;
}

// The earliest comes first, as it will be needed soonest.
static gs_id first_ready(const gs_scheduler *scheduler) {
  size_t first = atomic_load_explicit(&scheduler->turn, memory_order_relaxed) / 64;
  for (size_t word = first; word < GS_MIN(first + WINDOW_WORDS, scheduler->ready_words); word++) {
    uint64_t bits = atomic_load(&scheduler->ready[word]);
    if (bits) return (gs_id)(64 * word) + (gs_id)__builtin_ctzll(bits);
  }
  return GS_NONE;
}

static gs_id claim_any(gs_scheduler *scheduler) {
  gs_id node;
  while (may_run_ahead(scheduler) && (node = first_ready(scheduler)) != GS_NONE)
    if (claim(scheduler, node)) return node;
  return GS_NONE;
}

// Tells the node's dependants. The first that becomes ready and is not above `last_kept` is given back, not
// published: its input is in this thread's cache.
static gs_id pass_on(gs_scheduler *scheduler, gs_id node, gs_id last_kept, bool *out_published) {
  gs_id kept = GS_NONE;
  GS_EACH (dependant, scheduler->plan->nodes[node].dependants) {
    if (atomic_fetch_sub(&scheduler->actors[*dependant].missing, 1) > 1 ||
        scheduler->plan->nodes[*dependant].waits_for_turn)
      continue;
    if (kept == GS_NONE && *dependant <= last_kept) {
      kept = *dependant;
    } else {
      publish(scheduler, *dependant);
      *out_published = true;
    }
  }
  return kept;
}

static gs_id run_ahead(gs_scheduler *scheduler, gs_id id, gs_id last_kept) {
  const gs_node *node = &scheduler->plan->graph->nodes.items[id];
  actor *self = &scheduler->actors[id];
  gs_error dropped;
  bool ok = gs_run_compute(scheduler->run, node, &self->seconds, &dropped) == GS_OK, published;
  self->bytes = 0;
  for (size_t i = 0; ok && i < node->outputs.count; i++) {
    const gs_tensor *output =
        node->outputs.items[i] == GS_NONE ? NULL : scheduler->run->values[node->outputs.items[i]];
    self->bytes += output ? output->block_bytes : 0;
  }
  atomic_fetch_add(&scheduler->bytes_ahead, self->bytes);
  gs_id next = ok ? pass_on(scheduler, id, last_kept, &published) : GS_NONE;
  atomic_store(&self->state, ok ? DONE : FAILED);
  gs_pool_notify(scheduler->plan->engine->pool);
  return next;
}

static bool work(void *context) {
  gs_scheduler *scheduler = context;
  gs_id node = claim_any(scheduler);
  if (node == GS_NONE) return false;
  do node = run_ahead(scheduler, node, GS_NONE);
  while (node != GS_NONE && may_run_ahead(scheduler));
  if (node != GS_NONE) {
    publish(scheduler, node);
    gs_pool_notify(scheduler->plan->engine->pool);
  }
  return true;
}

void gs_scheduler_begin_run(gs_scheduler *scheduler, gs_run *run) {
  // A run that ended early leaves these as they were.
  for (size_t word = 0; word < scheduler->ready_words; word++)
    atomic_store_explicit(&scheduler->ready[word], 0, memory_order_relaxed);
  for (size_t node = 0; node < scheduler->plan->graph->nodes.count; node++)
    atomic_store_explicit(&scheduler->actors[node].state, WAITING, memory_order_relaxed);
  atomic_store(&scheduler->bytes_ahead, 0);
  atomic_store(&scheduler->halted, true);
  scheduler->kept = GS_NONE;
  scheduler->run = run;
}

bool gs_scheduler_enter(gs_scheduler *scheduler, gs_id block, int64_t *out_start_ns) {
  *out_start_ns = gs_monotonic_ns();
  gs_ids nodes = scheduler->plan->graph->blocks.items[block].nodes;
  if (scheduler->too_quick[block] || nodes.count < 2) return false;
  const gs_planned_node *planned = scheduler->plan->nodes;
  GS_EACH (node, nodes)
    atomic_store_explicit(&scheduler->actors[*node].missing, planned[*node].dependencies,
                          memory_order_relaxed);
  scheduler->kept = nodes.items[0];
  atomic_store_explicit(&scheduler->turn, scheduler->kept, memory_order_relaxed);
  GS_EACH (node, nodes)
    if (*node != scheduler->kept && !planned[*node].dependencies && !planned[*node].waits_for_turn)
      publish(scheduler, *node);
  if (scheduler->offered) gs_pool_notify(scheduler->plan->engine->pool);
  return true;
}

void gs_scheduler_leave(gs_scheduler *scheduler, gs_id block, int64_t start_ns) {
  int64_t nodes = (int64_t)scheduler->plan->graph->blocks.items[block].nodes.count;
  scheduler->too_quick[block] = gs_monotonic_ns() - start_ns < nodes * QUICKEST_WORTH_SHARING_NS;
}

static bool has_something_to_do(void *context) {
  const gs_scheduler *scheduler = context;
  gs_id turn = atomic_load_explicit(&scheduler->turn, memory_order_relaxed), ready = first_ready(scheduler);
  return atomic_load(&scheduler->actors[turn].state) != WAITING || ready == turn ||
         (ready != GS_NONE && may_run_ahead(scheduler));
}

// True if it was computed ahead; false if it is this thread's to compute.
static bool await(gs_scheduler *scheduler, gs_id id) {
  actor *self = &scheduler->actors[id];
  while (atomic_load(&self->state) == WAITING) {
    if (claim(scheduler, id)) return false;
    gs_id other = claim_any(scheduler);
    if (other == id) return false;
    if (other != GS_NONE)
      run_ahead(scheduler, other, 0);
    else
      gs_pool_wait(scheduler->plan->engine->pool, has_something_to_do, scheduler);
  }
  bool was_full = atomic_fetch_sub(&scheduler->bytes_ahead, self->bytes) >= MOST_BYTES_AHEAD;
  if (was_full) gs_pool_notify(scheduler->plan->engine->pool);
  return atomic_exchange(&self->state, WAITING) == DONE;
}

gs_status gs_scheduler_complete(gs_scheduler *scheduler, const gs_node *node, float *out_seconds) {
  atomic_store_explicit(&scheduler->turn, node->id, memory_order_relaxed);
  bool is_mine = scheduler->kept == node->id || scheduler->plan->nodes[node->id].waits_for_turn,
       published = false;
  scheduler->kept = GS_NONE;
  if (!is_mine && await(scheduler, node->id)) {
    *out_seconds = scheduler->actors[node->id].seconds;
    return GS_OK;
  }
  GS_TRY(gs_run_compute(scheduler->run, node, out_seconds, scheduler->run->err));
  scheduler->kept = pass_on(scheduler, node->id, node->id + 1, &published);
  if (published && scheduler->offered) gs_pool_notify(scheduler->plan->engine->pool);
  return GS_OK;
}

void gs_scheduler_resume(gs_scheduler *scheduler) {
  if (scheduler->offered) return;
  scheduler->offered = true;
  atomic_store(&scheduler->halted, false);
  gs_pool_offer(scheduler->plan->engine->pool, &scheduler->offer);
}

void gs_scheduler_halt(gs_scheduler *scheduler) {
  if (!scheduler->offered) return;
  scheduler->offered = false;
  atomic_store(&scheduler->halted, true);
  gs_pool_withdraw(scheduler->plan->engine->pool, &scheduler->offer);
}

bool gs_scheduler_is_ahead(const gs_scheduler *scheduler, gs_id node) {
  return atomic_load(&scheduler->actors[node].state) == DONE;
}
