#include "rpc/kept.h"

#include "rpc/event_message.h"

gs_pb_kept_tensor *gs_kept_encode(const gs_position *position, const gs_value *value, const gs_tensor *tensor,
                                  gs_kept_message *room) {
  room->info = GS_PB(tensor_info, .name = (char *)value->name, .root = (char *)position->root->name,
                     .kind = (char *)gs_kind_names[value->kind],
                     .dtype = (char *)gs_dtype_name(tensor->dtype), .n_shape = tensor->shape.rank,
                     .shape = (int64_t *)tensor->shape.dims, .step = position->step, .run = position->run,
                     .event = position->event, .updated = position->updated && value->kind == GS_PARAMETER);
  gs_info_set_trip(&room->info, gs_position_trip(position, value->block));
  room->message = GS_PB(kept_tensor, .info = &room->info, .data = {gs_tensor_bytes(tensor), tensor->data});
  return &room->message;
}

gs_status gs_kept_decode(const gs_pb_kept_tensor *kept, gs_tensor **out_tensor, gs_error *err) {
  const gs_pb_tensor_info *info = kept->info;
  if (!info) return gs_fail(err, GS_INVALID_ARGUMENT, "the tensor has no type or shape");
  return gs_tensor_data_decode(&GS_PB(tensor_data, .dtype = info->dtype, .n_shape = info->n_shape,
                                      .shape = info->shape, .data = kept->data),
                               out_tensor, err);
}

gs_status gs_tensor_data_decode(const gs_pb_tensor_data *given, gs_tensor **out_tensor, gs_error *err) {
  gs_dtype dtype = gs_dtype_from_name(given->dtype);
  if (!gs_dtype_in(dtype, GS_ELEMENTS))
    return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' is not a type of element", given->dtype);
  gs_shape shape;
  size_t count, size = gs_dtype_size(dtype);
  GS_TRY(gs_shape_init(&shape, given->shape, given->n_shape, err));
  GS_TRY(gs_shape_count(&shape, &count, err));
  if (given->data.len % size || given->data.len / size != count)
    return gs_fail(err, GS_INVALID_ARGUMENT, "%zu bytes are not %zu elements of %s", given->data.len, count,
                   given->dtype);
  GS_TRY(gs_tensor_from(dtype, &shape, count ? (void *)given->data.data : "", out_tensor, err));
  uint8_t *bytes = (*out_tensor)->data;
  for (size_t i = 0; dtype == GS_BOOL && i < count; i++) bytes[i] = bytes[i] != 0;
  return GS_OK;
}
