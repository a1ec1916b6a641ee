#include <errno.h>

#include "base/text.h"
#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"
#include "tensor/npy.h"

// A whole number goes as an integer, since a double may not hold it.
static gs_status read_value(const char *text, gs_tensor **out_tensor, gs_error *err) {
  char *end;
  int64_t whole;
  double number = strtod(text, &end);
  if (end == text || *end) return gs_npy_load(text, out_tensor, err);
  if (number != 0 && gs_parse_integer(text, &whole))
    return gs_tensor_from(GS_INT64, &(gs_shape){0}, &whole, out_tensor, err);
  errno = 0;
  uint64_t large = strtoull(text, &end, 10);
  if (number > 0 && !*end && !errno)
    return gs_tensor_from(GS_UINT64, &(gs_shape){0}, &large, out_tensor, err);
  return gs_tensor_from(GS_FLOAT64, &(gs_shape){0}, &number, out_tensor, err);
}

static gs_status send_value(gs_invocation *call, gs_tensor *tensor, gs_error *err) {
  if (gs_tensor_bytes(tensor) > GS_MAX_WRITE_BYTES)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "%s is too large: at most %d MiB can be set",
                   call->operands.items[1], GS_MAX_WRITE_BYTES >> 20);
  gs_pb_tensor_data data =
      GS_PB(tensor_data, .dtype = (char *)gs_dtype_name(tensor->dtype), .n_shape = tensor->shape.rank,
            .shape = tensor->shape.dims, .data = {gs_tensor_bytes(tensor), tensor->data});
  gs_pb_write_request request =
      GS_PB(write_request, .target = gs_target_flag(call), .name = (char *)call->operands.items[0],
            .value_case = GS_WRITE(TENSOR), .tensor = &data);
  return gs_ask_to_move(call, "Write", &request, err);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_tensor *tensor;
  GS_TRY(read_value(call->operands.items[1], &tensor, err));
  gs_status status = send_value(call, tensor, err);
  gs_tensor_release(tensor);
  return status;
}

const gs_command gs_command_set = {
    .name = "set",
    .operands = "TENSOR FILE.npy|NUMBER",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "change a tensor or parameter of the stopped target, to see what follows",
    .example = "set train:learning_rate 0.001",
    .flags = {gs_target_flags},
    .run = run,
};
