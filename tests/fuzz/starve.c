// Loads and runs each program again and again, with its first allocation failing, then its second, and so on;
// and again with every allocation failing from that one on. Each try must say that memory ran out, or give
// the usual outputs. A fault's cause may be lost, but one that shows in the outputs must still hit. Prints
// the number of tries for each program. One that fails with all the memory that it asks for is a failure too.
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "fuzz/trial.h"

static size_t allocations, first_failure, last_failure;  // counted from 1

static bool fails(void) {
  allocations++;
  bool now = allocations >= first_failure && allocations <= last_failure;
  if (now) errno = ENOMEM;
  return now;
}

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's --wrap chooses the
// names.
#define WRAP(type, name, failure, parameters, arguments) \
  type __real_##name parameters;                         \
  type __wrap_##name parameters;                         \
  type __wrap_##name parameters { return fails() ? failure : __real_##name arguments; }

WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(int, vasprintf, -1, (char **out, const char *format, va_list args), (out, format, args))
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)

static gs_status try(const char *path, size_t first, size_t last, trial *out_trial, gs_error *err) {
  allocations = 0, first_failure = first, last_failure = last;
  *out_trial = (trial){.watch = "fault", .patience_ns = 60 * GS_NS_PER_S};
  return trial_load_and_run(out_trial, path, err);
}

static bool is_sound(const char *path, size_t first, size_t last, const trial *expected) {
  trial t;
  gs_error err;
  gs_status status = try(path, first, last, &t, &err);
  bool missed = expected->hits && t.nonfinite && !t.hits;
  if (status == GS_OK ? t.digest == expected->digest && !missed
                      : status == GS_RESOURCE_EXHAUSTED && strstr(err.message, "out of memory"))
    return true;
  fprintf(stderr, "%s, failing %s allocation %zu: %s\n", path, first == last ? "at" : "from", first,
          status != GS_OK ? err.message
          : missed        ? "the fault was missed"
                          : "other outputs");
  return false;
}

int main(int count, char **paths) {
  bool sound = true;
  for (int i = 1; i < count; i++) {
    trial expected;
    gs_error err;
    if (try(paths[i], 0, 0, &expected, &err) != GS_OK) {
      fprintf(stderr, "%s, with no allocation failing: %s\n", paths[i], err.message);
      sound = false;
      continue;
    }
    size_t total = allocations;
    for (size_t n = 1; n <= total; n++) {
      sound &= is_sound(paths[i], n, n, &expected);
      sound &= is_sound(paths[i], n, SIZE_MAX, &expected);
    }
    printf("%zu\n", 2 * total);
  }
  return !sound;
}
