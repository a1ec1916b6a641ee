// An ONNX file, from loading through to running and explaining its faults.
#include "base/clock.h"
#include "fuzz/fuzz.h"
#include "fuzz/trial.h"
#include "onnx/model.pb-c.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  return fuzz_mutate_message(&onnx__model__descriptor, data, size, max_size, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  trial t = {.watch = size % 2 ? "fault" : "nonfinite", .patience_ns = GS_NS_PER_S / 10};
  trial_load_and_run(&t, fuzz_write("input.onnx", data, size), &(gs_error){0});
  return 0;
}
