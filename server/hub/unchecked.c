#include "hub/unchecked.h"

#include "base/map.h"

void gs_unchecked_show(gs_target *target) {
  gs_pb_target *shown = &target->shown;
  shown->unchecked = target->unchecked.items;
  shown->n_unchecked = target->unchecked.count;
  gs_pb_coverage *coverage = shown->end ? shown->end->coverage : NULL;
  if (coverage) coverage->unchecked = GS_MAX(coverage->unchecked, shown->n_unchecked);
}

void gs_unchecked_take(gs_target *target, const gs_pb_unchecked *unchecked) {
  if (!gs_unchecked_set_add(&target->unchecked, unchecked)) return;
  gs_unchecked_show(target);
  target->needs_publish = target->records.changed = true;
  target->hub->matches_are_stale = true;  // it may be about a rule, which then gets a warning
}

void gs_unchecked_note(gs_target *target, const char *what, const char *reason) {
  gs_unchecked_take(target, &GS_PB(unchecked, .what = (char *)what, .reason = (char *)reason,
                                   .position = target->shown.position));
}

gs_pb_unchecked **gs_unchecked_describe(gs_target *const *targets, size_t target_count, bool only_news,
                                        size_t *out_count) {
  size_t most = 0;
  for (size_t i = 0; i < target_count; i++) most += targets[i]->unchecked.count;
  gs_pb_unchecked **list = GS_ARENA_NEW(&targets[0]->hub->scratch, gs_pb_unchecked *, most);
  gs_map listed = {0};
  *out_count = 0;
  for (size_t i = 0; only_news && i < target_count; i++)
    for (size_t k = 0; k < targets[i]->unchecked_told; k++)
      gs_map_put(&listed, targets[i]->unchecked.items[k]->what, targets[i]);
  for (size_t i = 0; list && i < target_count; i++)
    GS_EACH (item, targets[i]->unchecked) {
      if (gs_map_get(&listed, (*item)->what)) continue;
      gs_map_put(&listed, (*item)->what, targets[i]);  // if that fails, it is only listed twice
      list[(*out_count)++] = *item;
    }
  gs_map_free(&listed);
  return list;
}
