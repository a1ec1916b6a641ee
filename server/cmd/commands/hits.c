#include <string.h>

#include "base/map.h"
#include "cmd/client/remote.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"

typedef struct group {
  const gs_pb_hit *first;
  uint64_t followers;
  bool has_other_ranks;
} group;

typedef struct listing {
  GS_VECTOR(group *) groups;
  gs_map by_key, by_incident;
  uint64_t dropped, coalesced;
  size_t unchecked;
} listing;

static bool is_echo(const gs_pb_hit *hit) { return hit->cause && hit->cause->from_other_rank; }

// The ranks' groups of one incident are one group here, which its origin stands for.
static gs_status add_to_group(gs_invocation *call, listing *list, const gs_pb_hit *hit, gs_error *err) {
  uint64_t key = gs_hash(hit->target, strlen(hit->target)) + hit->group;  // each rank numbers its own groups
  group *known = gs_map_get_id(&list->by_key, key);
  if (!known && hit->incident) known = gs_map_get_id(&list->by_incident, hit->incident);
  if (known && !gs_flag_given(call, "all")) {
    known->has_other_ranks |= strcmp(hit->target, known->first->target) != 0;
    const gs_pb_hit *follower = hit;
    if (hit->incident && is_echo(known->first) && !is_echo(hit)) follower = known->first, known->first = hit;
    known->followers += follower->count;
    return gs_map_put_id(&list->by_key, key, known) ? GS_OK : gs_out_of_memory(err);
  }
  group *added = gs_arena_copy(&call->arena, &(group){.first = hit}, 1, sizeof *added);
  bool stored = added && gs_vector_push(&list->groups, added) && gs_map_put_id(&list->by_key, key, added) &&
                gs_map_put_id(&list->by_incident, hit->incident, added);
  return stored ? GS_OK : gs_out_of_memory(err);
}

static gs_status fetch(gs_invocation *call, listing *list, gs_error *err) {
  gs_pb_list_hits_request request = GS_PB(list_hits_request, .target = gs_target_flag(call));
  for (bool more = true; more;) {
    gs_pb_hit_list *page;
    GS_TRY(gs_ask(call, "ListHits", &request, &page, err));
    for (size_t i = 0; !request.after_id && i < page->n_mistakes; i++)
      gs_show_mistake(gs_format_of(call), page->mistakes[i]);
    for (size_t i = 0; i < page->n_hits; i++) {
      request.after_id = page->hits[i]->id;
      if (call->json)
        gs_report_hit(call, page->hits[i]);
      else
        GS_TRY(add_to_group(call, list, page->hits[i], err));
    }
    request.target = *page->target ? page->target : request.target;
    list->dropped = page->dropped;
    list->coalesced = page->coalesced;
    more = page->more;
    if (!more) gs_report_unchecked(call, page->unchecked, list->unchecked = page->n_unchecked);
  }
  return GS_OK;
}

static gs_status run(gs_invocation *call, gs_error *err) {
  listing list = {0};
  gs_status status = fetch(call, &list, err);
  GS_EACH (place, list.groups) {
    if (place != list.groups.items) gs_newline();
    gs_report_hit(call, (*place)->first);
    if ((*place)->followers)
      gs_line(GS_FAINT, "  and %s with the same cause%s (--all shows them)",
              gs_amount((*place)->followers, "more hit").text,
              (*place)->has_other_ranks ? ", which reached other ranks" : "");
  }
  if (status == GS_OK && !call->json && !list.groups.count)
    gs_line(list.unchecked ? GS_WARNING : GS_FAINT, "%s",
            list.dropped     ? "No hit was kept."
            : list.unchecked ? "No hits in what was checked."
                             : "No hits.");
  if (list.coalesced)
    gs_note(GS_FAINT, "note", "%s coalesced into the counts of others",
            gs_amount(list.coalesced, "repeated hit").text);
  if (list.dropped)
    gs_note(GS_FAINT, "note", "%s counted but not kept", gs_amount(list.dropped, "more hit").text);
  gs_vector_free(&list.groups);
  gs_map_free(&list.by_key);
  gs_map_free(&list.by_incident);
  return status;
}

static const gs_flag flags[] = {{"all", NULL, "show every hit, as --json does, and not one for each cause"},
                                {0}};

const gs_command gs_command_hits = {
    .name = "hits",
    .summary = "list the mistakes and hits of the target, or of all its ranks, oldest first",
    .example = "hits --json",
    .flags = {flags, gs_target_flags},
    .run = run,
};
