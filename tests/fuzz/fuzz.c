#include "fuzz/fuzz.h"

#include <assert.h>
#include <fcntl.h>
#include <unistd.h>

enum { LARGEST_TENSOR_BYTES = 256 << 10 };

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names.
void *__real_aligned_alloc(size_t alignment, size_t size);
void *__wrap_aligned_alloc(size_t alignment, size_t size);

// Larger tensors reach no more code, and would take most of the time.
void *__wrap_aligned_alloc(size_t alignment, size_t size) {
  return size > LARGEST_TENSOR_BYTES ? NULL : __real_aligned_alloc(alignment, size);
}
// NOLINTEND(bugprone-reserved-identifier)

// Without O_TRUNC, after which a file system writes the file to disk when it is closed.
const char *fuzz_write(const char *name, const uint8_t *data, size_t size) {
  int file = open(name, O_WRONLY | O_CREAT, 0600);
  int failed = write(file, data, size) != (ssize_t)size || ftruncate(file, (off_t)size) || close(file);
  assert(!failed);
  return name;
}
