// A node is WAITING until `missing` falls to 0. Whoever brings it there either takes it at once or sets its
// bit in `ready`, and whoever clears that bit computes it. A node computed ahead ends DONE or FAILED, and
// is WAITING again after its turn. A failure is dropped, and met again in the node's turn.
#include "exec/flow.h"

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

struct gs_flow {  // NOLINT(clang-analyzer-optin.performance.Padding): what changes often has its own cache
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

gs_flow *gs_flow_create(gs_plan *plan) {
  // The arena aligns to less than a cache line.
  char *memory = GS_ARENA_NEW(&plan->arena, char, sizeof(gs_flow) + _Alignof(gs_flow));
  if (!memory) return NULL;
  gs_flow *flow = (gs_flow *)(memory + -(uintptr_t)memory % _Alignof(gs_flow));
  flow->plan = plan;
  flow->ready_words = plan->graph->nodes.count / 64 + 1;
  flow->ready = GS_ARENA_NEW(&plan->arena, _Atomic(uint64_t), flow->ready_words);
  flow->actors = GS_ARENA_NEW(&plan->arena, actor, plan->graph->nodes.count);
  flow->too_quick = GS_ARENA_NEW(&plan->arena, bool, plan->graph->blocks.count);
  flow->offer = (gs_offer){.work = work, .context = flow};
  return plan->arena.failed ? NULL : flow;
}

static void publish(gs_flow *flow, gs_id node) {
  atomic_fetch_or(&flow->ready[node / 64], UINT64_C(1) << node % 64);
}

static bool claim(gs_flow *flow, gs_id node) {
  uint64_t bit = UINT64_C(1) << node % 64;
  return atomic_load(&flow->ready[node / 64]) & bit && atomic_fetch_and(&flow->ready[node / 64], ~bit) & bit;
}

static bool may_run_ahead(const gs_flow *flow) {
  return !atomic_load(&flow->halted) && atomic_load(&flow->bytes_ahead) < MOST_BYTES_AHEAD;
}

// The earliest comes first, as it will be needed soonest.
static gs_id first_ready(const gs_flow *flow) {
  size_t first = atomic_load_explicit(&flow->turn, memory_order_relaxed) / 64;
  for (size_t word = first; word < GS_MIN(first + WINDOW_WORDS, flow->ready_words); word++) {
    uint64_t bits = atomic_load(&flow->ready[word]);
    if (bits) return (gs_id)(64 * word) + (gs_id)__builtin_ctzll(bits);
  }
  return GS_NONE;
}

static gs_id claim_any(gs_flow *flow) {
  gs_id node;
  while (may_run_ahead(flow) && (node = first_ready(flow)) != GS_NONE)
    if (claim(flow, node)) return node;
  return GS_NONE;
}

// Tells the node's dependants. The first that becomes ready and is not above `last_kept` is given back, not
// published: its input is in this thread's cache.
static gs_id pass_on(gs_flow *flow, gs_id node, gs_id last_kept, bool *out_published) {
  gs_id kept = GS_NONE;
  GS_EACH (dependant, flow->plan->nodes[node].dependants) {
    if (atomic_fetch_sub(&flow->actors[*dependant].missing, 1) > 1 ||
        flow->plan->nodes[*dependant].waits_for_turn)
      continue;
    if (kept == GS_NONE && *dependant <= last_kept) {
      kept = *dependant;
    } else {
      publish(flow, *dependant);
      *out_published = true;
    }
  }
  return kept;
}

static gs_id run_ahead(gs_flow *flow, gs_id id, gs_id last_kept) {
  const gs_node *node = &flow->plan->graph->nodes.items[id];
  actor *self = &flow->actors[id];
  gs_error dropped;
  bool ok = gs_run_compute(flow->run, node, &self->seconds, &dropped) == GS_OK, published;
  self->bytes = 0;
  for (size_t i = 0; ok && i < node->outputs.count; i++) {
    const gs_tensor *output =
        node->outputs.items[i] == GS_NONE ? NULL : flow->run->values[node->outputs.items[i]];
    self->bytes += output ? output->block_bytes : 0;
  }
  atomic_fetch_add(&flow->bytes_ahead, self->bytes);
  gs_id next = ok ? pass_on(flow, id, last_kept, &published) : GS_NONE;
  atomic_store(&self->state, ok ? DONE : FAILED);
  gs_pool_notify(flow->plan->engine->pool);
  return next;
}

static bool work(void *context) {
  gs_flow *flow = context;
  gs_id node = claim_any(flow);
  if (node == GS_NONE) return false;
  do node = run_ahead(flow, node, GS_NONE);
  while (node != GS_NONE && may_run_ahead(flow));
  if (node != GS_NONE) {
    publish(flow, node);
    gs_pool_notify(flow->plan->engine->pool);
  }
  return true;
}

void gs_flow_begin_run(gs_flow *flow, gs_run *run) {
  // A run that ended early leaves these as they were.
  for (size_t word = 0; word < flow->ready_words; word++)
    atomic_store_explicit(&flow->ready[word], 0, memory_order_relaxed);
  for (size_t node = 0; node < flow->plan->graph->nodes.count; node++)
    atomic_store_explicit(&flow->actors[node].state, WAITING, memory_order_relaxed);
  atomic_store(&flow->bytes_ahead, 0);
  atomic_store(&flow->halted, true);
  flow->kept = GS_NONE;
  flow->run = run;
}

bool gs_flow_enter(gs_flow *flow, gs_id block, int64_t *out_start_ns) {
  *out_start_ns = gs_monotonic_ns();
  gs_ids nodes = flow->plan->graph->blocks.items[block].nodes;
  if (flow->too_quick[block] || nodes.count < 2) return false;
  const gs_planned_node *planned = flow->plan->nodes;
  GS_EACH (node, nodes)
    atomic_store_explicit(&flow->actors[*node].missing, planned[*node].dependencies, memory_order_relaxed);
  flow->kept = nodes.items[0];
  atomic_store_explicit(&flow->turn, flow->kept, memory_order_relaxed);
  GS_EACH (node, nodes)
    if (*node != flow->kept && !planned[*node].dependencies && !planned[*node].waits_for_turn)
      publish(flow, *node);
  if (flow->offered) gs_pool_notify(flow->plan->engine->pool);
  return true;
}

void gs_flow_leave(gs_flow *flow, gs_id block, int64_t start_ns) {
  int64_t nodes = (int64_t)flow->plan->graph->blocks.items[block].nodes.count;
  flow->too_quick[block] = gs_monotonic_ns() - start_ns < nodes * QUICKEST_WORTH_SHARING_NS;
}

static bool has_something_to_do(void *context) {
  const gs_flow *flow = context;
  gs_id turn = atomic_load_explicit(&flow->turn, memory_order_relaxed), ready = first_ready(flow);
  return atomic_load(&flow->actors[turn].state) != WAITING || ready == turn ||
         (ready != GS_NONE && may_run_ahead(flow));
}

// True if it was computed ahead; false if it is this thread's to compute.
static bool await(gs_flow *flow, gs_id id) {
  actor *self = &flow->actors[id];
  while (atomic_load(&self->state) == WAITING) {
    if (claim(flow, id)) return false;
    gs_id other = claim_any(flow);
    if (other == id) return false;
    if (other != GS_NONE)
      run_ahead(flow, other, 0);
    else
      gs_pool_wait(flow->plan->engine->pool, has_something_to_do, flow);
  }
  bool was_full = atomic_fetch_sub(&flow->bytes_ahead, self->bytes) >= MOST_BYTES_AHEAD;
  if (was_full) gs_pool_notify(flow->plan->engine->pool);
  return atomic_exchange(&self->state, WAITING) == DONE;
}

gs_status gs_flow_complete(gs_flow *flow, const gs_node *node, float *out_seconds) {
  atomic_store_explicit(&flow->turn, node->id, memory_order_relaxed);
  bool is_mine = flow->kept == node->id || flow->plan->nodes[node->id].waits_for_turn, published = false;
  flow->kept = GS_NONE;
  if (!is_mine && await(flow, node->id)) {
    *out_seconds = flow->actors[node->id].seconds;
    return GS_OK;
  }
  GS_TRY(gs_run_compute(flow->run, node, out_seconds, flow->run->err));
  flow->kept = pass_on(flow, node->id, node->id + 1, &published);
  if (published && flow->offered) gs_pool_notify(flow->plan->engine->pool);
  return GS_OK;
}

void gs_flow_resume(gs_flow *flow) {
  if (flow->offered) return;
  flow->offered = true;
  atomic_store(&flow->halted, false);
  gs_pool_offer(flow->plan->engine->pool, &flow->offer);
}

void gs_flow_halt(gs_flow *flow) {
  if (!flow->offered) return;
  flow->offered = false;
  atomic_store(&flow->halted, true);
  gs_pool_withdraw(flow->plan->engine->pool, &flow->offer);
}

bool gs_flow_is_ahead(const gs_flow *flow, gs_id node) {
  return atomic_load(&flow->actors[node].state) == DONE;
}
