// A program file, over models and arrays that are sound, through to running.
#include <string.h>

#include "base/clock.h"
#include "fuzz/fuzz.h"
#include "fuzz/trial.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (memchr(data, '/', size) || memmem(data, size, "\\u002", 5)) return 0;  // paths stay in this folder
  trial t = {.watch = "nonfinite", .patience_ns = GS_NS_PER_S / 10};
  trial_load_and_run(&t, fuzz_write("input.json", data, size), &(gs_error){0});
  return 0;
}
