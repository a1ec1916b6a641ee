#include "program/feed.h"

#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "exec/fit.h"
#include "tensor/convert.h"
#include "tensor/npy.h"

gs_status gs_feed_set_generator(gs_feed *feed, const char *text, gs_error *err) {
  feed->generator = text;
  feed->constant = !strcmp(text, "ones");
  feed->source = !strcmp(text, "normal") ? GS_FEED_NORMAL : GS_FEED_CONSTANT;
  if (feed->source == GS_FEED_NORMAL || feed->constant || !strcmp(text, "zeros")) return GS_OK;
  if (!strncmp(text, "int:", 4)) {
    char *colon;
    feed->source = GS_FEED_INTEGERS;
    feed->low = strtoll(text + 4, &colon, 10);
    if (colon > text + 4 && *colon == ':' && gs_parse_integer(colon + 1, &feed->high) &&
        feed->low < feed->high)
      return GS_OK;
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "cannot read '%s': int:LO:HI gives LO up to, and not including, HI", text);
  }
  gs_nearest nearest = {.wanted = text};
  static const char *const names[] = {"zeros", "ones", "normal"};
  for (size_t i = 0; i < GS_COUNT(names); i++) gs_nearest_offer(&nearest, names[i]);
  return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' is not zeros, ones, normal or int:LO:HI%s", text,
                 gs_nearest_hint(&nearest));
}

gs_shape gs_feed_shape(const gs_feed *feed) {
  gs_shape shape = feed->source == GS_FEED_FILE ? feed->tensor->shape : feed->shape;
  if (feed->source == GS_FEED_FILE && feed->batch) shape.dims[0] = feed->batch;
  return shape;
}

static gs_status load_member(gs_feed *feed, const char *key, gs_error *err) {
  gs_named_tensors members;
  GS_TRY(gs_npz_load(feed->path, &members, err));
  char names[400] = "";
  GS_EACH (member, members) {
    gs_append_item(names, sizeof names, member->name);
    if (!strcmp(member->name, key) || (members.count == 1 && !feed->key))
      gs_tensor_replace(&feed->tensor, gs_tensor_retain(member->tensor));
  }
  gs_named_tensors_free(&members);
  return feed->tensor ? GS_OK
                      : gs_fail(err, GS_NOT_FOUND, "%s: has no array named '%s'; it has %s", feed->path, key,
                                *names ? names : "none");
}

static gs_status fit_file(gs_feed *feed, const gs_value *input, gs_error *out_note, gs_error *err) {
  if (feed->batch && (!feed->tensor->shape.rank || !feed->tensor->shape.dims[0]))
    return gs_fail(err, GS_INVALID_ARGUMENT, "has no rows to take batches of");
  gs_dtype stored = feed->tensor->dtype;
  gs_shape shape = gs_feed_shape(feed);
  GS_TRY(gs_shape_count(&shape, &(size_t){0}, err));
  // A wrong shape is reported with the type that the file has.
  if (gs_input_check(input, input->type.dtype ? input->type.dtype : stored, &shape, err) != GS_OK)
    return gs_input_check(input, stored, &shape, err);
  GS_TRY(gs_input_convert(input, &feed->tensor, err));
  if (feed->tensor->dtype != stored)
    gs_error_set(out_note, "converted from %s in %s to %s", gs_dtype_name(stored), feed->path,
                 gs_dtype_name(feed->tensor->dtype));
  return GS_OK;
}

gs_status gs_feed_load(gs_feed *feed, const gs_value *input, gs_error *out_note, gs_error *err) {
  if (!feed->tensor && gs_ends_with(feed->path, ".npz"))
    GS_TRY(load_member(feed, feed->key ? feed->key : input->name, err));
  if (!feed->tensor) GS_TRY(gs_npy_load(feed->path, &feed->tensor, err));
  feed->mark = gs_file_mark_of(feed->path);
  gs_status status = fit_file(feed, input, out_note, err);
  if (status != GS_OK) gs_error_prefix(err, "%s", feed->path);
  return status;
}

static gs_status choose_shape(gs_feed *feed, const gs_value *input, const gs_map *dims, char *guesses,
                              size_t size, gs_error *err) {
  const gs_type *type = &input->type;
  if (feed->has_shape) return GS_OK;
  if (!type->has_shape)
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "the model gives no shape for input '%s', so it cannot be generated", input->name);
  GS_TRY(gs_shape_init(&feed->shape, type->dims, type->rank, err));
  for (size_t axis = 0; axis < type->rank; axis++) {
    if (type->dims[axis] >= 0) continue;
    const char *name = type->dim_names ? type->dim_names[axis] : "";
    const int64_t *given = gs_map_get(dims, name);
    feed->shape.dims[axis] = given ? *given : 1;
    if (!given && *name) gs_append_item(guesses, size, name);
  }
  return GS_OK;
}

static gs_status check_generator(const gs_feed *feed, const gs_value *input, gs_error *err) {
  const gs_dtype_traits *type = &gs_dtype_table[feed->dtype];
  bool is_float = gs_dtype_is_float(feed->dtype);
  if (feed->source == GS_FEED_NORMAL && !is_float)
    return gs_fail(err, GS_INVALID_ARGUMENT, "input '%s' is %s, so it cannot be 'normal'; use int:LO:HI",
                   input->name, type->name);
  double low = feed->source == GS_FEED_INTEGERS ? (double)feed->low : feed->constant;
  double high = feed->source == GS_FEED_INTEGERS ? (double)(feed->high - 1) : feed->constant;
  if (feed->source != GS_FEED_NORMAL &&
      (low < type->lowest || high > type->highest || (!is_float && low != floor(low))))
    return gs_fail(err, GS_INVALID_ARGUMENT, "input '%s' is %s, which cannot hold %s", input->name,
                   type->name, feed->generator);
  return gs_input_check(input, feed->dtype, &feed->shape, err);
}

static gs_status generate(const gs_feed *feed, uint64_t key, gs_tensor **out_tensor, gs_error *err) {
  enum { BLOCK = 512 };
  GS_TRY(gs_tensor_create(NULL, feed->dtype, &feed->shape, out_tensor, err));
  gs_tensor *tensor = *out_tensor;
  union {
    double reals[BLOCK];
    uint64_t integers[BLOCK];
  } block;
  for (size_t start = 0; start < tensor->count; start += BLOCK) {
    size_t count = GS_MIN(tensor->count - start, BLOCK);
    for (size_t i = 0; i < count; i++) {
      if (feed->source == GS_FEED_INTEGERS)
        block.integers[i] = (uint64_t)feed->low +
                            gs_random_bits(key, start + i) % ((uint64_t)feed->high - (uint64_t)feed->low);
      else
        block.reals[i] = feed->source == GS_FEED_NORMAL ? gs_random_normal(key, start + i) : feed->constant;
    }
    gs_convert(feed->dtype, (char *)tensor->data + start * gs_dtype_size(feed->dtype),
               feed->source == GS_FEED_INTEGERS ? GS_INT64 : GS_FLOAT64, &block, count);
  }
  return GS_OK;
}

gs_status gs_feed_plan(gs_feed *feed, const gs_value *input, const gs_map *dims, gs_error *out_note,
                       gs_error *err) {
  char guesses[256] = "";
  feed->dtype = input->type.dtype ? input->type.dtype : GS_FLOAT32;
  GS_TRY(choose_shape(feed, input, dims, guesses, sizeof guesses, err));
  GS_TRY(gs_shape_count(&feed->shape, &(size_t){0}, err));
  GS_TRY(check_generator(feed, input, err));
  gs_error_set(out_note, "generated (%s) as %s%s", feed->generator, gs_dtype_name(feed->dtype),
               gs_shape_format(&feed->shape).text);
  if (*guesses)
    gs_append(out_note->message, sizeof out_note->message,
              "; %s taken as 1, unless --dim NAME=N says otherwise", guesses);
  return feed->source == GS_FEED_CONSTANT ? generate(feed, 0, &feed->tensor, err) : GS_OK;
}

static gs_status take_batch(const gs_feed *feed, int64_t run, gs_tensor **out_tensor, gs_error *err) {
  gs_tensor *all = feed->tensor;
  gs_shape shape = gs_feed_shape(feed);
  size_t rows = (size_t)all->shape.dims[0], batch = (size_t)feed->batch, row_count = all->count / rows;
  size_t first = (size_t)(__extension__(unsigned __int128) run * batch % rows);
  if (first + batch <= rows) return gs_tensor_view(all, first * row_count, &shape, out_tensor, err);
  GS_TRY(gs_tensor_create(NULL, all->dtype, &shape, out_tensor, err));
  size_t row_bytes = row_count * gs_dtype_size(all->dtype);
  for (size_t done = 0, piece; done < batch; done += piece, first = 0) {
    piece = GS_MIN(batch - done, rows - first);
    memcpy((char *)(*out_tensor)->data + done * row_bytes, (char *)all->data + first * row_bytes,
           piece * row_bytes);
  }
  return GS_OK;
}

gs_status gs_feed_next(const gs_feed *feed, uint64_t random_key, int64_t run, gs_tensor **out_tensor,
                       gs_error *err) {
  if (!feed->tensor) return generate(feed, gs_random_bits(random_key, (uint64_t)run), out_tensor, err);
  if (feed->source == GS_FEED_FILE && feed->batch) return take_batch(feed, run, out_tensor, err);
  *out_tensor = gs_tensor_retain(feed->tensor);
  return GS_OK;
}
