// An .npy or .npz file. What is read must come back the same after being saved.
#include <assert.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "tensor/npy.h"
#include "tensor/summary.h"

static void check(gs_tensor *tensor) {
  assert(gs_tensor_summary(tensor, NULL).count == tensor->count);
  gs_npy_header header = gs_npy_header_for(tensor->dtype, &tensor->shape);
  size_t bytes = gs_tensor_bytes(tensor);
  uint8_t *saved = malloc(header.size + bytes);
  memcpy(mempcpy(saved, header.bytes, header.size), tensor->data, bytes);
  gs_tensor *again;
  gs_status status = gs_npy_load(fuzz_write("again.npy", saved, header.size + bytes), &again, &(gs_error){0});
  assert(status == GS_OK && again->dtype == tensor->dtype && gs_shape_equal(&again->shape, &tensor->shape));
  assert(!memcmp(again->data, tensor->data, bytes));
  gs_tensor_release(again);
  free(saved);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const char *path = fuzz_write("input", data, size);
  gs_error err;
  gs_tensor *tensor;
  if (gs_npy_load(path, &tensor, &err) == GS_OK) {
    check(tensor);
    gs_tensor_release(tensor);
  }
  gs_named_tensors members;
  if (gs_npz_load(path, &members, &err) == GS_OK) {
    GS_EACH (member, members) check(member->tensor);
    gs_named_tensors_free(&members);
  }
  return 0;
}
