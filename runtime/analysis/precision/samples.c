// The inputs on which graphs are tried. A sample's tensors are held while they fit a budget, and are
// otherwise fetched by replaying its run.
#include <math.h>
#include <string.h>

#include "analysis/draws.h"
#include "analysis/precision/state.h"
#include "base/random.h"
#include "debug/travel.h"
#include "tensor/summary.h"

enum { BUDGET_BYTES = 512 << 20, HELD_OUT_EVERY = 4, MOST_ROTATED = 4 };

static gs_ids outputs_of(const gs_graph *graph) { return graph->blocks.items[0].outputs; }

static bool is_source(const gs_root_study *s, gs_id id) {
  const gs_value *value = &s->graph->values.items[id];
  return s->values[id].is_variable || (value->kind == GS_INPUT && !value->block);
}

static void release_all(gs_tensor **tensors, size_t count) {
  for (size_t i = 0; tensors && i < count; i++) gs_tensor_release(tensors[i]);
  free(tensors);
}

static void drop_tensors(gs_root_study *s, gs_study_sample *sample) {
  release_all(sample->tensors, s->graph->values.count);
  sample->tensors = NULL;
}

// ---- Running

typedef struct running {
  gs_root_study *s;
  gs_study_sample *sample;
  bool measures;
  const gs_graph *graph;
  gs_tensor **outputs;  // a stand-in's, in order
} running;

static gs_status show_progress(void *context, const gs_position *at, const gs_node_report *report,
                               gs_error *err) {
  (void)at, (void)report;
  const gs_root_study *s = ((running *)context)->s;
  return gs_debugger_progress(s->debugger, s->activity, s->done, s->total, err);
}

static gs_status take_value(void *context, const gs_position *at, gs_id id, gs_tensor **tensor,
                            gs_error *err) {
  (void)err;
  const running *r = context;
  if (!*tensor) return GS_OK;
  r->sample->events = at->event;
  r->sample->is_edited |= (*tensor)->is_edit && gs_producer_of(r->s->graph, id);
  if (r->measures) GS_TRY(gs_measure_value(r->s, at, id, *tensor, !r->sample->is_rotated));
  if (is_source(r->s, id) || r->s->values[id].is_output)
    gs_tensor_replace(&r->sample->tensors[id], gs_tensor_retain(*tensor));
  return GS_OK;
}

// Fills in the sample's tensors. One that is not rotated becomes the root's latest run at or before its step.
static gs_status run_in_float32(gs_root_study *s, gs_study_sample *sample, bool measures,
                                bool *out_is_complete) {
  if (!sample->tensors && !(sample->tensors = calloc(s->graph->values.count + 1, sizeof(gs_tensor *))))
    return gs_out_of_memory(s->err);
  for (size_t i = 0; measures && i < s->graph->values.count; i++) s->values[i].latest_range = (gs_range){0};
  running r = {.s = s, .sample = sample, .measures = measures};
  gs_stand_in stand_in = {.graph = s->graph, .sources = sample->tensors};
  gs_replay replay = {s->graph,
                      sample->step,
                      sample->run,
                      .last_event = sample->is_rotated ? 16 * sample->events + 1024 : 0,
                      .observer = &(gs_observer){.node = show_progress, .context = &r},
                      .variation = &(gs_variation){.alter = take_value, .context = &r},
                      .stand_in = sample->is_rotated ? &stand_in : NULL};
  GS_TRY(gs_debugger_replay(s->debugger, &replay, s->err));
  sample->step = replay.step;
  sample->run = replay.run;
  // A target may be stopped just after its last output.
  *out_is_complete = true;
  GS_EACH (id, outputs_of(s->graph)) *out_is_complete &= replay.complete || sample->tensors[*id];
  return GS_OK;
}

static gs_status fetch(gs_root_study *s, gs_study_sample *sample) {
  if (sample->tensors) return GS_OK;
  if (s->fetched) drop_tensors(s, s->fetched);
  return run_in_float32(s, s->fetched = sample, false, &(bool){false});
}

static gs_status take_outputs(void *context, const gs_position *at, gs_tensor *const *values, gs_error *err) {
  (void)at, (void)err;
  const running *r = context;
  gs_ids outputs = outputs_of(r->graph);
  for (size_t i = 0; i < outputs.count; i++) r->outputs[i] = gs_tensor_retain(values[outputs.items[i]]);
  return GS_OK;
}

// An index or a token is right or wrong, however near its number.
static double largest_error(gs_tensor *actual, gs_tensor *expected) {
  gs_members ours = gs_tensor_members(&actual), theirs = gs_tensor_members(&expected);
  double worst = ours.count == theirs.count ? 0 : INFINITY;
  for (size_t i = 0; i < theirs.count && !isinf(worst); i++) {
    if (!gs_shape_equal(&ours.items[i]->shape, &theirs.items[i]->shape)) return INFINITY;
    double error = gs_compare_tensors(ours.items[i], theirs.items[i], (gs_tolerance){0}).error;
    worst = fmax(worst, gs_dtype_is_float(theirs.items[i]->dtype) ? error : error > 0);
  }
  return worst;
}

// In int8 a few elements are far off in any model, so the error is that of an output as a whole.
static void judge(const running *r, double *out_error, gs_similarity *out_similarity) {
  gs_ids outputs = outputs_of(r->s->graph);
  *out_error = 0;
  *out_similarity = GS_IDENTICAL;
  for (size_t i = 0; i < outputs.count; i++) {
    gs_tensor *expected = r->sample->tensors[outputs.items[i]];
    double largest = largest_error(r->outputs[i], expected);
    gs_similarity similarity = isinf(largest) ? GS_UNRELATED : gs_similarity_of(r->outputs[i], expected);
    *out_error = fmax(*out_error, r->s->options->dtype == GS_INT8 ? similarity.rms_error : largest);
    *out_similarity = gs_less_similar(*out_similarity, similarity);
  }
}

gs_status gs_try_graph(gs_root_study *s, const gs_graph *graph, gs_study_sample *sample, double *out_error,
                       gs_similarity *out_similarity) {
  GS_TRY(fetch(s, sample));
  gs_arena arena = {0};
  running r = {s, sample, .graph = graph,
               .outputs = GS_ARENA_NEW(&arena, gs_tensor *, outputs_of(graph).count)};
  gs_tensor **sources = GS_ARENA_NEW(&arena, gs_tensor *, graph->values.count);
  for (gs_id id = 0; sources && id < s->graph->values.count; id++) {
    gs_id same_named =
        is_source(s, id) ? gs_graph_find_value(graph, s->graph->values.items[id].name) : GS_NONE;
    if (same_named != GS_NONE) sources[same_named] = sample->tensors[id];
  }
  // A loop that runs until something converges may never end in a narrow type.
  gs_replay replay = {s->graph,
                      sample->step,
                      sample->run,
                      .last_event = 16 * sample->events + 1024,
                      .observer = &(gs_observer){.node = show_progress, .ended = take_outputs, .context = &r},
                      .stand_in = &(gs_stand_in){graph, sources, gs_pair_draws(graph, s->graph, &arena)}};
  gs_status status =
      arena.failed ? gs_out_of_memory(s->err) : gs_debugger_replay(s->debugger, &replay, s->err);
  *out_error = INFINITY;
  *out_similarity = GS_UNRELATED;
  if (status == GS_OK && replay.complete) judge(&r, out_error, out_similarity);
  // A wrong number may well become an index or a size.
  if (status != GS_OK) s->failure = *s->err;
  if (status != GS_CANCELLED && !arena.failed) status = GS_OK;
  for (size_t i = 0; r.outputs && i < outputs_of(graph).count; i++) gs_tensor_release(r.outputs[i]);
  gs_arena_free(&arena);
  return status;
}

// ---- Collecting

static uint64_t hash_inputs(const gs_root_study *s, const gs_study_sample *sample) {
  uint64_t hash = 0;
  GS_EACH (node, s->graph->nodes)
    if (gs_node_draws(s->graph, node)) hash = (uint64_t)sample->run;
  for (gs_id id = 0; id < s->graph->values.count; id++) {
    gs_members members = gs_tensor_members(&sample->tensors[id]);
    if (!is_source(s, id)) continue;
    GS_EACH (member, members)
      hash = gs_mix(hash + gs_hash((*member)->shape.dims, (*member)->shape.rank * sizeof(int64_t))) +
             gs_hash((*member)->data, gs_tensor_bytes(*member));
  }
  return hash;
}

// Takes the sample's tensors. Of runs with the same inputs, the earliest stands for all.
static gs_status add_sample(gs_root_study *s, gs_study_sample *sample) {
  uint64_t hash = hash_inputs(s, sample);
  gs_study_sample *same = gs_map_get_id(&s->sample_hashes, hash);
  if (same) {
    if (!sample->is_rotated) same->step = sample->step, same->run = sample->run;
    return GS_OK;
  }
  sample->is_held_out = sample->is_rotated || s->samples.count % HELD_OUT_EVERY == 0;
  gs_merge_ranges(s, sample->is_held_out);
  for (gs_id id = 0; id < s->graph->values.count; id++) {
    gs_members members = gs_tensor_members(&sample->tensors[id]);
    s->sample_bytes += sizeof(gs_tensor *);
    GS_EACH (member, members) s->sample_bytes += sizeof **member + gs_tensor_bytes(*member);
  }
  if (s->sample_bytes > BUDGET_BYTES && s->samples.count && !sample->is_rotated) drop_tensors(s, sample);
  gs_study_sample *added = gs_arena_copy(s->arena, sample, 1, sizeof *sample);
  if (!added || !gs_map_put_id(&s->sample_hashes, hash, added) || !gs_vector_push(&s->samples, added))
    return gs_out_of_memory(s->err);
  sample->tensors = NULL;
  return GS_OK;
}

// It goes backwards, since finding one step of the past leaves those before it at hand.
gs_status gs_collect_samples(gs_root_study *s) {
  s->activity = "measuring runs";
  for (int64_t step = gs_debugger_position(s->debugger)->step; step >= 0; s->done++) {
    gs_study_sample sample = {.step = step, .run = -1};
    bool is_complete = false;
    gs_status status = run_in_float32(s, &sample, true, &is_complete);
    if (status == GS_OK && is_complete && !sample.is_edited) status = add_sample(s, &sample);
    drop_tensors(s, &sample);
    if (s->done && (status == GS_NOT_FOUND || status == GS_OUT_OF_RANGE)) break;
    GS_TRY(status);
    if (!is_complete)
      gs_unchecked_addf(s->unchecked, "it has not got to its end", "the rest of a run of root '%s'",
                        s->graph->name);
    if (sample.is_edited)
      gs_unchecked_addf(s->unchecked, "their outputs do not follow from their inputs",
                        "edited runs of root '%s'", s->graph->name);
    s->result->runs += is_complete && !sample.is_edited;
    s->total = GS_MAX(s->total, sample.run + 1);
    step = sample.run ? sample.step - 1 : -1;
  }
  if (s->done < s->total)
    gs_unchecked_addf(s->unchecked,
                      "only the last run of each step is studied, and only while it is in the history",
                      "earlier runs of root '%s'", s->graph->name);
  if (!s->samples.count || !outputs_of(s->graph).count)
    return gs_fail(s->err, GS_NOT_FOUND, "it has not run as far as an output");
  if (s->samples.count > 1) return GS_OK;
  s->samples.items[0]->is_held_out = false;
  gs_adopt_held_out_ranges(s);
  return GS_OK;
}

void gs_free_samples(gs_root_study *s) {
  GS_EACH (sample, s->samples) drop_tensors(s, *sample);
  gs_vector_free(&s->samples);
  gs_map_free(&s->sample_hashes);
}

// ---- Rotating
//
// Rotating an input along its last axis gives another that is about as likely: an image is shifted, and
// tokens and their mask change places together. Beside tokens, floats are settings or a cache, and are left
// alone.

static size_t row_length(const gs_tensor *tensor) {
  size_t axis = tensor && gs_tensor_has_elements(tensor) ? tensor->shape.rank : 0;
  while (axis && tensor->shape.dims[axis - 1] == 1) axis--;
  return axis && tensor->count ? (size_t)tensor->shape.dims[axis - 1] : 1;
}

static gs_status rotate(gs_tensor **tensor, int64_t turn, gs_error *err) {
  size_t length = row_length(*tensor), size = gs_dtype_size((*tensor)->dtype), row = length * size;
  if (length < 2) return GS_OK;
  size_t shift = (1 + (length / 3 + (size_t)turn) % (length - 1)) * size;
  gs_tensor *rotated;
  GS_TRY(gs_tensor_create(NULL, (*tensor)->dtype, &(*tensor)->shape, &rotated, err));
  for (size_t at = 0; at < gs_tensor_bytes(rotated); at += row) {
    memcpy((char *)rotated->data + at, (char *)(*tensor)->data + at + shift, row - shift);
    memcpy((char *)rotated->data + at + row - shift, (char *)(*tensor)->data + at, shift);
  }
  gs_tensor_replace(tensor, rotated);
  return GS_OK;
}

static gs_status rotate_inputs(gs_root_study *s, const gs_study_sample *from, gs_study_sample *to) {
  if (!(to->tensors = calloc(s->graph->values.count + 1, sizeof(gs_tensor *))))
    return gs_out_of_memory(s->err);
  for (gs_id id = 0; id < s->graph->values.count; id++)
    if (is_source(s, id)) to->tensors[id] = gs_tensor_retain(from->tensors[id]);
  gs_ids inputs = s->graph->blocks.items[0].inputs;
  size_t longest[2] = {1, 1};  // among integers, and floats
  GS_EACH (id, inputs) {
    size_t *length = &longest[gs_dtype_is_float(s->values[*id].dtype)];
    *length = GS_MAX(*length, row_length(to->tensors[*id]));
  }
  // A few integers are rather a size or a label.
  bool takes_floats = longest[0] <= 4 && longest[1] > 1;
  GS_EACH (id, inputs)
    if (gs_dtype_is_float(s->values[*id].dtype) == takes_floats && to->tensors[*id])
      GS_TRY(rotate(&to->tensors[*id], s->rotations, s->err));
  s->rotations++;
  return GS_OK;
}

// One on which float32 fails too says nothing of a narrower type.
static gs_status try_rotating(gs_root_study *s, const gs_study_sample *from, gs_study_sample *to) {
  GS_TRY(rotate_inputs(s, from, to));
  if (gs_map_get_id(&s->sample_hashes, hash_inputs(s, to))) return GS_OK;
  bool is_usable = false;
  gs_status status = run_in_float32(s, to, true, &is_usable);
  if (status == GS_CANCELLED) return status;
  GS_EACH (id, outputs_of(s->graph))
    is_usable = is_usable && to->tensors[*id] && !gs_tensor_summary(to->tensors[*id], NULL).nan;
  return is_usable ? add_sample(s, to) : GS_OK;
}

gs_status gs_add_rotated_samples(gs_root_study *s) {
  size_t originals = 0;
  GS_EACH (sample, s->samples) originals += !(*sample)->is_rotated;
  s->activity = "making inputs to check on";
  s->total = (int64_t)GS_MIN(originals, MOST_ROTATED);
  for (s->done = 0; s->done < s->total; s->done++) {
    gs_study_sample *from = s->samples.items[(size_t)s->done * originals / (size_t)s->total];
    GS_TRY(fetch(s, from));
    gs_study_sample rotated = {
        .step = from->step, .run = from->run, .events = from->events, .is_rotated = true};
    gs_status status = try_rotating(s, from, &rotated);
    drop_tensors(s, &rotated);
    GS_TRY(status);
  }
  return GS_OK;
}
