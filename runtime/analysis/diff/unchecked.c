// What a comparison did not look at. With no divergence and nothing named here, every output of both sides
// has been compared in every run, and so has every array of an .npz.
#include <string.h>

#include "analysis/diff/state.h"
#include "base/text.h"

// Reports a list of names, unless it is empty.
static void report(gs_comparison *c, const char *what, const gs_error *names, const char *why) {
  if (!*names->message) return;
  gs_error kind, reason;
  gs_error_set(&kind, "%s root '%s'", what, c->ours->name);
  gs_error_set(&reason, "%s: %s", why, names->message);
  gs_unchecked_add(
      c->unchecked,
      &(gs_unchecked){
          kind.message, reason.message, {.step = c->run->step, .run = c->run->run, .root = c->ours}});
}

static void add_name(gs_error *names, const char *name) { gs_append_item(names->message, 300, name); }

static void report_outputs(gs_comparison *c) {
  gs_error unpaired = {""}, unreached = {""}, noisy = {""}, theirs = {""};
  GS_EACH (id, c->ours->blocks.items[0].outputs) {
    const gs_pair *pair = &c->pairs[*id];
    const char *name = c->ours->values.items[*id].name;
    if (!pair->is_compared && pair->draws != GS_DRAWS_UNKNOWN)
      add_name(pair->is_seen ? &unpaired : &unreached, name);
    if (pair->is_all_noise) add_name(&noisy, name);
  }
  report(c, "outputs of", &unpaired, "the reference has nothing that pairs with these");
  report(c, "the rest of a run of", &unreached, "it has not got as far as these outputs");
  report(c, "ill-conditioned outputs of", &noisy,
         "these differ by over 1%, but their sums cancel so far that rounding could do that too");
  if (c->is_npz || !c->run->complete) return;
  GS_EACH (id, c->theirs->blocks.items[0].outputs) {
    bool is_compared = false;
    for (gs_id ours = 0; !is_compared && ours < c->ours->values.count; ours++)
      is_compared = c->pairs[ours].is_compared && c->pairs[ours].partner == *id;
    if (!is_compared) add_name(&theirs, c->theirs->values.items[*id].name);
  }
  report(c, "the reference's outputs for", &theirs, "nothing pairs with these");
}

void gs_diff_report_unchecked(gs_comparison *c) {
  report_outputs(c);
  gs_error nodes = {""}, weights = {""};
  GS_EACH (node, c->ours->nodes) {
    bool has_run = false, is_covered = false, has_unlike_weights = false;
    GS_EACH (id, node->outputs) {
      if (*id == GS_NONE || c->constants[*id]) continue;
      has_run |= c->pairs[*id].is_seen;
      is_covered |= gs_pair_is_matched(&c->pairs[*id]) || c->pairs[*id].mark == c->walk;
      has_unlike_weights |= c->pairs[*id].has_unlike_weights;
    }
    if (has_run && !is_covered) add_name(&nodes, node->name);
    if (has_unlike_weights) add_name(&weights, node->name);
  }
  report(c, "nodes of", &nodes, "these have no partner, and lead to no value that has");
  report(c, "weights of", &weights,
         "these nodes agree on this input, but a weight has another shape or is missing on one side");
}

// ---- The arrays of an .npz

// graphstep.capture gives a name such as "encoder.relu(0)" to a module's output that has none in the export,
// in case some value equals it.
static bool is_optional(const char *key) {
  const char *count = strrchr(key, '(');
  size_t digits = count ? strspn(count + 1, "0123456789") : 0;
  return digits && !strcmp(count + 1 + digits, ")");
}

static void mark_named(const gs_graph *npz, const gs_graph *root, gs_key_use *uses) {
  for (gs_id id = 0; id < root->values.count; id++) {
    gs_id key = gs_value_of_same_name(npz, root, id);
    if (key != GS_NONE && uses[key] == GS_KEY_UNUSED) uses[key] = GS_KEY_NAMED;
  }
}

static gs_error list_keys(const gs_graph *npz, const gs_key_use *uses, gs_key_use use,
                          const char **out_first) {
  gs_error list = {""};
  for (gs_id id = 0; id < npz->values.count; id++) {
    const char *key = npz->values.items[id].name;
    if (uses[id] != use || (use == GS_KEY_UNUSED && is_optional(key))) continue;
    if (!*list.message) *out_first = key;
    gs_append(list.message, 300, "%s'%s'", *list.message ? ", " : "", key);
  }
  return list;
}

gs_status gs_account_for_keys(gs_debugger *debugger, const gs_graph *npz, gs_key_use *uses, bool is_whole,
                              gs_unchecked_list *unchecked, gs_error *err) {
  size_t count;
  const gs_graph *const *roots = gs_debugger_roots(debugger, &count);
  for (size_t i = 0; i < count; i++) mark_named(npz, roots[i], uses);
  gs_nearest nearest = {0};
  gs_error reason, named = list_keys(npz, uses, GS_KEY_NAMED, &nearest.wanted);

  gs_error_set(&reason,
               "the values of these names are in a loop, were not made in this run, or are weights "
               "of another form: %s",
               named.message);
  if (is_whole && *named.message) gs_unchecked_addf(unchecked, reason.message, "arrays of %s", npz->name);

  gs_error unused = list_keys(npz, uses, GS_KEY_UNUSED, &nearest.wanted);
  if (!*unused.message) return GS_OK;
  char outputs[300] = "";
  for (size_t i = 0; i < count; i++) {
    GS_EACH (value, roots[i]->values) gs_nearest_offer(&nearest, value->name);
    GS_EACH (id, roots[i]->blocks.items[0].outputs)
      gs_append_item(outputs, sizeof outputs, roots[i]->values.items[*id].name);
  }
  return gs_fail(err, GS_INVALID_ARGUMENT,
                 "%s has %s, which no value is named or equals; the outputs are %s%s", npz->name,
                 unused.message, outputs, gs_nearest_hint(&nearest));
}
