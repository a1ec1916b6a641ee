// starve [--every N] PROGRAM...: loads and runs each program again and again, with its first allocation
// failing, then its second (or N later), and so on; with every allocation failing from that one on; and under
// tiny limits on finding causes. Each try must say that memory ran out, or give the usual outputs and no
// origin but the usual ones; and if it misses one of those, it must say that something went unchecked.
//
// For each program it prints the number of tries, how many things usually go unchecked, and the usual
// origins.
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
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

static const gs_analysis_limits tiny_limits[] = {
    {0},
    {.tape_bytes = 1},
    {.tape_bytes = 20000, .walk.links = 4},
    {.reruns = 1},
    {.reruns = 3, .walk.retreats = 1},
    {.tape_bytes = 1, .reruns = 6, .walk = {4, 1}},
};

static gs_status try(const char *path, size_t first, size_t last, size_t limits, trial *out_trial,
                     gs_error *err) {
  allocations = 0, first_failure = first, last_failure = last;
  *out_trial = (trial){.watch = "fault", .patience_ns = 60 * GS_NS_PER_S, .limits = tiny_limits[limits]};
  return trial_load_and_run(out_trial, path, err);
}

static bool has_all(const char *origins, const char *wanted) {
  for (const char *end; *wanted && (end = strchr(wanted + 1, ' ')); wanted = end + 1)
    if (!memmem(origins, strlen(origins), wanted, (size_t)(end + 1 - wanted))) return false;
  return true;
}

static const char *complaint_about(const trial *t, const trial *expected) {
  if (t->digest != expected->digest) return "other outputs";
  if (!has_all(expected->origins, t->origins)) return "a wrong origin";
  if (t->hits && !expected->hits) return "a false alarm";
  return t->unchecked || has_all(t->origins, expected->origins) ? NULL : "a fault was missed in silence";
}

static bool is_sound(const char *path, size_t first, size_t last, size_t limits, const trial *expected) {
  trial t;
  gs_error err;
  gs_status status = try(path, first, last, limits, &t, &err);
  bool ran_out = first && status == GS_RESOURCE_EXHAUSTED && strstr(err.message, "out of memory");
  const char *complaint = status == GS_OK ? complaint_about(&t, expected) : ran_out ? NULL : err.message;
  if (complaint)
    fprintf(stderr, "%s, under limits %zu, failing %s allocation %zu: %s (%s)\n", path, limits,
            first == last ? "at" : "from", first, complaint, t.origins);
  return !complaint;
}

int main(int count, char **arguments) {
  int64_t stride = 1;
  bool sound = true,
       has_stride = count > 2 && !strcmp(arguments[1], "--every") && gs_parse_integer(arguments[2], &stride);
  for (char **path = arguments + (has_stride ? 3 : 1); *path; path++) {
    trial expected;
    gs_error err;
    if (try(*path, 0, 0, 0, &expected, &err) != GS_OK) {
      fprintf(stderr, "%s, with no allocation failing: %s\n", *path, err.message);
      sound = false;
      continue;
    }
    size_t total = allocations, tries = 0;
    for (size_t limits = 1; limits < GS_COUNT(tiny_limits); limits++, tries++)
      sound &= is_sound(*path, 0, 0, limits, &expected);
    for (size_t n = 1; n <= total; n += (size_t)stride, tries += 2) {
      sound &= is_sound(*path, n, n, has_stride ? n % GS_COUNT(tiny_limits) : 0, &expected);
      sound &= is_sound(*path, n, SIZE_MAX, 0, &expected);
    }
    printf("%zu %" PRIu64 "%s\n", tries, expected.unchecked, expected.origins);
  }
  return !sound;
}
