// recorder SERVER STEPS PARAMETERS: a target that records health as fast as the server takes it. It prints
// the microseconds that recording a step took.
#include <stdio.h>

#include "base/clock.h"
#include "base/random.h"
#include "debug/executor.h"
#include "link/link.h"

enum { MOST_PARAMETERS = 1000, SAMPLE_EVERY = 50 };

static const gs_health_kind kinds[] = {GS_HEALTH_GRADIENT_NORM, GS_HEALTH_WEIGHT_NORM,
                                       GS_HEALTH_UPDATE_RATIO};

int main(int count, char **arguments) {
  gs_error err = {"usage: recorder SERVER STEPS PARAMETERS"};
  gs_debugger *debugger;
  gs_link *link;
  if (count != 4 || gs_debugger_create(&(gs_debugger_options){0}, &debugger, &err) != GS_OK ||
      gs_link_open(&(gs_link_options){.server = arguments[1], .name = "long"}, debugger, &link, &err) !=
          GS_OK)
    return fprintf(stderr, "%s\n", err.message), 1;
  int64_t steps = strtoll(arguments[2], NULL, 10), spent_ns = 0;
  size_t parameters = GS_MIN(strtoul(arguments[3], NULL, 10), MOST_PARAMETERS), total = 1;
  gs_health *health = gs_debugger_health(debugger);
  static gs_series series[1 + GS_COUNT(kinds) * MOST_PARAMETERS];
  static double values[GS_COUNT(series)];
  series[0] = gs_health_series(health, GS_HEALTH_LOSS, "loss");
  for (char name[32]; total <= GS_COUNT(kinds) * parameters; total++) {
    snprintf(name, sizeof name, "blocks.%zu.weight", (total - 1) % parameters);
    series[total] = gs_health_series(health, kinds[(total - 1) / parameters], name);
  }
  for (int64_t step = 0; step < steps; step++) {
    size_t due = step % SAMPLE_EVERY ? 1 + parameters : total;
    for (size_t i = 0; i < due; i++)
      values[i] = 1 + (double)(gs_random_bits((uint64_t)step, i) % 1000) / 1000;
    int64_t began_ns = gs_monotonic_ns();
    gs_health_record(health, step, series, values, due);
    spent_ns += gs_monotonic_ns() - began_ns;
    while (gs_health_waiting(health) > GS_HEALTH_MAX_WAITING / 2)
      nanosleep(&(struct timespec){.tv_nsec = GS_NS_PER_S / 500}, NULL);
  }
  gs_link_close(link);
  gs_debugger_destroy(debugger);
  printf("%f\n", (double)spent_ns / (double)GS_MAX(steps, 1) / 1000);
  return 0;
}
