#include "hub/mistakes.h"

#include "hub/unchecked.h"

enum { MOST_BYTES = 16 << 10 };

void gs_mistakes_take(gs_target *target, const gs_pb_mistake *mistake) {
  gs_pb_target *shown = &target->shown;
  bool fits = shown->n_mistakes < GS_COUNT(target->mistakes) &&
              protobuf_c_message_get_packed_size(&mistake->base) <= MOST_BYTES;
  gs_pb_mistake *copy = fits ? gs_message_clone(mistake, NULL) : NULL;
  if (!copy) {
    gs_unchecked_note(target, "some mistakes", "there was no room for them; the job's own output has them");
    return;
  }
  shown->mistakes = target->mistakes;
  shown->mistakes[shown->n_mistakes++] = copy;
  target->needs_publish = target->records.changed = true;
}

void gs_mistakes_free(gs_target *target) {
  while (target->shown.n_mistakes) gs_message_free(target->mistakes[--target->shown.n_mistakes]);
}

gs_pb_mistake **gs_mistakes_describe(gs_target_span targets, size_t *out_count) {
  size_t most = 0;
  GS_EACH (target, targets) most += (*target)->shown.n_mistakes;
  gs_pb_mistake **list = GS_ARENA_NEW(&targets.items[0]->hub->scratch, gs_pb_mistake *, most);
  *out_count = 0;
  GS_EACH (target, targets)
    for (size_t i = 0; list && i < (*target)->shown.n_mistakes; i++)
      list[(*out_count)++] = (*target)->mistakes[i];
  return list;
}
