#include "hub/pins.h"

#include <inttypes.h>
#include <string.h>

#include "debug/match.h"
#include "hub/commands.h"
#include "hub/events.h"
#include "hub/history.h"
#include "hub/names.h"
#include "hub/persistence.h"
#include "hub/target.h"
#include "hub/unchecked.h"
#include "rpc/rule.h"

enum { MAX_PINS_PER_TARGET = 64, DEFAULT_POINTS = 1000 };

typedef struct gs_pin {
  gs_target *target;
  gs_pb_pin *shown;
  gs_history history;
  bool is_saved;
} gs_pin;

static gs_pin *find(const gs_hub *hub, uint64_t id) {
  GS_EACH (pin, hub->pins) {
    if ((*pin)->shown->id == id) return *pin;
  }
  return NULL;
}

static gs_status require(const gs_hub *hub, uint64_t id, gs_pin **out_pin, gs_error *err) {
  return (*out_pin = find(hub, id)) ? GS_OK : gs_fail(err, GS_NOT_FOUND, "there is no pin %" PRIu64, id);
}

static gs_pb_rule rule_of(const gs_pin *pin, bool removed) {
  return GS_PB(rule, .sort_case = GS_RULE(PIN), .pin = pin->shown, .removed = removed);
}

static void tell_target(const gs_pin *pin, bool removed) {
  gs_pb_rule rule = rule_of(pin, removed);
  gs_target_command(pin->target, GS_PB(command, .body_case = GS_COMMAND(RULE), .rule = &rule));
}

static gs_status add(gs_target *target, const gs_pb_pin *given, gs_pin **out_pin, gs_error *err) {
  gs_pin *pin = malloc(sizeof *pin);
  gs_pb_pin *shown = gs_message_clone(given, NULL);
  if (!pin || !shown || !gs_vector_push(&target->hub->pins, pin)) {
    gs_message_free(shown);
    free(pin);
    return gs_out_of_memory(err);
  }
  *pin = (gs_pin){.target = target, .shown = shown};
  *out_pin = pin;
  return GS_OK;
}

// An empty root, as a shared parameter may have, is any.
static gs_pin *find_like(const gs_target *target, const gs_pb_pin *wanted) {
  GS_EACH (place, target->hub->pins) {
    const gs_pb_pin *shown = (*place)->shown;
    bool same_root = !strcmp(shown->root, wanted->root) || !*wanted->root;
    if ((*place)->target == target && same_root && !strcmp(shown->tensor, wanted->tensor)) return *place;
  }
  return NULL;
}

// Pinning a tensor again gives the pin that it has.
static gs_status put(gs_target *target, const gs_pb_pin *wanted, gs_pin **out_pin, gs_error *err) {
  gs_hub *hub = target->hub;
  if ((*out_pin = find_like(target, wanted))) return GS_OK;
  size_t count = 0;
  GS_EACH (pin, hub->pins) count += (*pin)->target == target;
  if (count >= MAX_PINS_PER_TARGET)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "a target has at most %d pins", MAX_PINS_PER_TARGET);
  GS_TRY(add(target,
             &GS_PB(pin, .id = ++hub->last_pin, .target = target->shown.id, .root = wanted->root,
                    .tensor = wanted->tensor, .whole_job = wanted->whole_job),
             out_pin, err));
  tell_target(*out_pin, false);
  GS_PUBLISH(hub, PIN, .pin = (*out_pin)->shown);
  return GS_OK;
}

static void erase_pages(const gs_pin *pin, size_t first) {
  uint64_t base = pin->shown->id * GS_PAGES_APART;
  gs_persistence_erase(pin->target->hub, pin->target, GS_RECORD_HISTORY, base + first,
                       base + GS_PAGES_APART - 1);
}

static void destroy(gs_pin *pin) {
  gs_hub *hub = pin->target->hub;
  GS_REMOVE_ITEM(&hub->pins, pin);
  GS_PUBLISH(hub, PIN_REMOVED, .pin_removed = pin->shown->id);
  gs_message_free(pin->shown);
  gs_history_free(&pin->history);
  free(pin);
}

gs_pb_pin **gs_pins_describe(gs_hub *hub, const gs_target *only, size_t *out_count) {
  gs_pb_pin **list = GS_ARENA_NEW(&hub->scratch, gs_pb_pin *, hub->pins.count);
  *out_count = 0;
  GS_EACH (pin, hub->pins) {
    if (list && (!only || (*pin)->target == only)) list[(*out_count)++] = (*pin)->shown;
  }
  return list;
}

void gs_pins_take_sample(gs_target *target, const gs_pb_sample *sample) {
  gs_pin *pin = find(target->hub, sample->pin);
  if (!pin || pin->target != target || !sample->point) return;
  gs_trend trend = gs_trend_decode(sample->point);
  gs_history_add(&pin->history, &trend);
}

static void put_or_note(gs_target *target, gs_pb_pin *wanted) {
  gs_error err;
  if (put(target, wanted, &(gs_pin *){0}, &err) != GS_OK)
    gs_unchecked_note(target, gs_rule_name_of(&GS_PB(rule, .sort_case = GS_RULE(PIN), .pin = wanted)).text,
                      err.message);
}

// They get ids that the target has never used, so that samples still on their way are not misfiled.
void gs_pins_adopt(gs_target *target, const gs_pb_hello *hello) {
  for (size_t i = 0; i < hello->n_rules; i++)
    if (hello->rules[i]->sort_case == GS_RULE(PIN) &&
        hello->rules[i]->pin->id < INT64_MAX / GS_PAGES_APART / 2)
      target->hub->last_pin = GS_MAX(target->hub->last_pin, hello->rules[i]->pin->id);
  for (size_t i = 0; i < hello->n_rules; i++) {
    if (hello->rules[i]->sort_case == GS_RULE(PIN)) put_or_note(target, hello->rules[i]->pin);
  }
  for (size_t i = 0, count = target->hub->pins.count; target->job && i < count; i++) {
    const gs_pin *pin = target->hub->pins.items[i];
    if (pin->shown->whole_job && pin->target->job == target->job) put_or_note(target, pin->shown);
  }
}

void gs_pins_add_to_welcome(gs_target *target, gs_pb_welcome *welcome) {
  GS_EACH (pin, target->hub->pins) {
    if ((*pin)->target == target) *welcome->rules[welcome->n_rules++] = rule_of(*pin, false);
  }
}

void gs_pins_rewind(gs_target *target, int64_t step, size_t kept_roots) {
  GS_EACH (pin, target->hub->pins) {
    if ((*pin)->target != target) continue;
    bool keeps_step = false;
    for (size_t i = 0; i < GS_MIN(kept_roots, target->roots.count); i++)
      keeps_step |= !strcmp(target->roots.items[i].graph->name, (*pin)->shown->root);
    gs_history_rewind(&(*pin)->history, step + (keeps_step && step < INT64_MAX));
  }
}

void gs_pins_forget(gs_target *target) {
  for (size_t i = target->hub->pins.count; i--;)
    if (target->hub->pins.items[i]->target == target) destroy(target->hub->pins.items[i]);
}

static void collect(gs_pin *pin) {
  gs_hub *hub = pin->target->hub;
  gs_history *history = &pin->history;
  size_t page;
  bool changed = gs_dirty_pages_take(&history->pages, history->points.count, &page);
  if (!changed && pin->is_saved) return;
  pin->is_saved = true;
  gs_persistence_put(hub, pin->target, GS_RECORD_PIN, pin->shown->id,
                     &GS_PB(stored_pin, .pin = pin->shown, .halvings = history->halvings));
  erase_pages(pin, page);
  for (size_t at = page * GS_PAGE_ITEMS; at < history->points.count; page++) {
    gs_trend_message rooms[GS_PAGE_ITEMS];
    gs_pb_history part = GS_PB(history, .points = (gs_pb_history_point *[GS_PAGE_ITEMS]){0});
    for (; part.n_points < GS_PAGE_ITEMS && at < history->points.count; part.n_points++)
      part.points[part.n_points] = gs_trend_encode(&history->points.items[at++], &rooms[part.n_points]);
    gs_persistence_put(hub, pin->target, GS_RECORD_HISTORY, pin->shown->id * GS_PAGES_APART + page, &part);
  }
}

// A target that is still attaching has no record, and one of its pins alone would make the state unreadable.
void gs_pins_collect(gs_hub *hub) {
  GS_EACH (pin, hub->pins) {
    if (!gs_target_is_hidden((*pin)->target)) collect(*pin);
  }
}

gs_status gs_pins_restore(gs_target *target, const gs_pb_stored_pin *stored, gs_error *err) {
  if (!stored->pin) return gs_fail(err, GS_INVALID_ARGUMENT, "a pin is incomplete");
  gs_pin *pin;
  GS_TRY(add(target, stored->pin, &pin, err));
  pin->is_saved = true;
  pin->history.halvings = GS_MIN(stored->halvings, 63);
  return GS_OK;
}

gs_status gs_pins_restore_page(gs_target *target, uint64_t id, const gs_pb_history *page, gs_error *err) {
  gs_pin *pin = find(target->hub, id);
  if (!pin) return gs_fail(err, GS_INVALID_ARGUMENT, "a history belongs to no pin");
  gs_history *history = &pin->history;
  for (size_t i = 0; i < page->n_points; i++)
    if (!gs_vector_push(&history->points, gs_trend_decode(page->points[i]))) return gs_out_of_memory(err);
  history->pages = (gs_dirty_pages){history->points.count, history->points.count};
  return GS_OK;
}

// Anyone may ask for a pin that is there already, since that is how its history is found.
gs_status gs_add_pin(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_pin *request = message;
  gs_selection chosen;
  GS_TRY(gs_target_select(hub, call, request->target, &chosen, err));
  gs_target *target = chosen.target;
  size_t graph_count, at;
  const gs_graph **graphs = gs_target_graphs(target, &graph_count);
  gs_id id;
  GS_TRY(gs_find_tensor(graphs, graph_count, request->root, request->tensor, &at, &id, err));
  const gs_value *value = &graphs[at]->values.items[id];
  gs_pb_pin wanted = GS_PB(pin, .root = value->shared && !*request->root ? "" : (char *)graphs[at]->name,
                           .tensor = (char *)value->name, .whole_job = chosen.job != NULL);
  gs_pin *pin = find_like(target, &wanted);
  gs_status control = gs_selection_require_control(&chosen, &call->caller, err);
  if (pin && (control != GS_OK || !chosen.job || pin->shown->whole_job))
    return gs_rpc_call_reply(call, pin->shown);
  GS_TRY(control);
  if (!pin && !gs_target_answers(target)) {
    gs_target_require_live(target, err);
    gs_error_prefix(err, "%s was not pinned in time", value->name);
    return GS_FAILED_PRECONDITION;
  }
  GS_TRY(put(target, &wanted, &pin, err));
  gs_target_span ranks = gs_selection_targets(&chosen);
  GS_EACH (rank, ranks) {
    if (!(*rank)->shown.end || (*rank)->is_archive) put_or_note(*rank, &wanted);
  }
  return gs_persistence_reply(hub, call, pin->shown, err);
}

static void remove_pin(gs_pin *pin) {
  tell_target(pin, true);
  if (pin->is_saved) {
    gs_persistence_erase(pin->target->hub, pin->target, GS_RECORD_PIN, pin->shown->id, pin->shown->id);
    erase_pages(pin, 0);
  }
  destroy(pin);
}

gs_status gs_remove_pin(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_id_request *request = message;
  gs_pin *pin;
  GS_TRY(require(hub, request->id, &pin, err));
  gs_target *target = pin->target;
  GS_TRY(gs_selection_require_control(&(gs_selection){target, .is_explicit = true}, &call->caller, err));
  gs_target_span ranks = gs_ranks_of(pin->shown->whole_job ? target->job : NULL, &target);
  GS_EACH (rank, ranks) {
    gs_pin *twin = *rank == target ? NULL : find_like(*rank, pin->shown);
    if (twin) remove_pin(twin);
  }
  remove_pin(pin);
  return gs_persistence_reply(hub, call, &GS_PB(empty, ), err);
}

gs_status gs_list_pins(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_target_request *request = message;
  gs_selection chosen;
  GS_TRY(gs_target_select(hub, call, request->target, &chosen, err));
  gs_pb_pin_list list = GS_PB(pin_list, );
  list.pins = gs_pins_describe(hub, chosen.target, &list.n_pins);
  return gs_hub_reply(hub, call, &list, err);
}

gs_status gs_get_history(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_history_request *request = message;
  gs_pin *pin;
  GS_TRY(require(hub, request->pin, &pin, err));
  gs_pb_history history = GS_PB(history, .pin = pin->shown);
  history.points =
      gs_history_describe(&pin->history, request->max_points ? request->max_points : DEFAULT_POINTS,
                          &hub->scratch, &history.n_points);
  return gs_hub_reply(hub, call, &history, err);
}
