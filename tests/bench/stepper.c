// stepper MODEL INPUTS.npz THREADS [SERVER WATCH]: for each character that it reads, runs the model once, or
// with '?' asks why its output is not finite, and prints the seconds that took. So a benchmark can let it
// take turns with others, step by step. The inputs are in the model's order.
// $IDLE_PROBES=N adds N watches and breakpoints in all, on the nodes idle/0, idle/1 and so on.
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "debug/fault/why.h"
#include "exec/engine.h"
#include "link/link.h"
#include "onnx/onnx.h"
#include "tensor/npy.h"

enum { MOST_INPUTS = 8 };

typedef struct stepper {
  gs_graph *graph;
  gs_named_tensors inputs;
  gs_debugger *debugger;
  gs_engine *engine;
  gs_plan *plan;
  gs_link *link;
} stepper;

static gs_status add_idle_probe(stepper *s, long number, gs_error *err) {
  char text[64];
  snprintf(text, sizeof text, "%sidle/%ld", number % 2 ? "" : "std > 0 on ", number);
  gs_probe probe = {number % 2 ? GS_BREAKPOINT : GS_WATCH, .id = (uint64_t)number};
  GS_TRY(number % 2 ? gs_breakpoint_parse(text, "", "", 0, &probe.breakpoint, err)
                    : gs_watch_parse(text, &probe.watch, NULL, err));
  return gs_probes_set(gs_debugger_probes(s->debugger), probe, err);
}

static gs_status add_root(stepper *s, const char *watch_text, gs_error *err) {
  GS_TRY(gs_engine_add_root(s->engine, s->graph, &s->plan, err));
  const char *idle = getenv("IDLE_PROBES");
  for (long number = idle ? strtol(idle, NULL, 10) : 0; number > 0; number--)
    GS_TRY(add_idle_probe(s, number - 1, err));
  if (!watch_text) return GS_OK;
  gs_watch *watch;
  GS_TRY(gs_watch_parse(watch_text, &watch, NULL, err));
  return gs_debugger_set_watch(s->debugger, GS_FIRST_LOCAL_ID, watch, err);
}

static gs_status ask_why(stepper *s, gs_error *err) {
  const char *output = s->graph->values.items[s->graph->blocks.items[0].outputs.items[0]].name;
  gs_cause *cause;
  GS_TRY(gs_debugger_why(s->debugger, "", output, GS_NOW, SIZE_MAX, &cause, err));
  bool found = cause->path.count;
  gs_cause_destroy(cause);
  return found ? GS_OK : gs_fail(err, GS_INTERNAL, "the output is healthy");
}

static gs_status run(stepper *s, char **argv, bool attached, gs_error *err) {
  GS_TRY(gs_onnx_load(argv[1], "model", &s->graph, err));
  GS_TRY(gs_npz_load(argv[2], &s->inputs, err));
  GS_TRY(gs_debugger_create(&(gs_debugger_options){.on_hit = GS_ON_HIT_EXIT}, &s->debugger, err));
  GS_TRY(gs_engine_create(&(gs_engine_options){.threads = strtoul(argv[3], NULL, 10)}, true, s->debugger,
                          &s->engine, err));
  gs_debugger_acquire(s->debugger);
  gs_status status = add_root(s, attached ? argv[5] : NULL, err);
  gs_debugger_release(s->debugger);
  GS_TRY(status);
  if (attached)
    GS_TRY(gs_link_open(&(gs_link_options){.server = argv[4], .name = "bench"}, s->debugger, &s->link, err));

  gs_tensor *inputs[MOST_INPUTS] = {0};
  for (size_t i = 0; i < GS_MIN(s->inputs.count, MOST_INPUTS); i++) inputs[i] = s->inputs.items[i].tensor;
  for (int request, step = 0; status == GS_OK && (request = getchar()) != EOF;) {
    int64_t start_ns = gs_monotonic_ns();
    gs_debugger_acquire(s->debugger);
    status = request == '?' ? ask_why(s, err) : gs_engine_run(s->plan, step++, inputs, err);
    gs_debugger_release(s->debugger);
    printf("%.9f\n", (double)(gs_monotonic_ns() - start_ns) * 1e-9);
    fflush(stdout);
  }
  return status;
}

int main(int argc, char **argv) {
  if (argc != 4 && argc != 6) return 2;
  stepper s = {0};
  gs_error err = {"the watch hit"};
  gs_status status = run(&s, argv, argc == 6, &err);
  if (status != GS_OK) fprintf(stderr, "%s\n", err.message);
  gs_link_close(s.link);
  gs_engine_destroy(s.engine);
  gs_debugger_destroy(s.debugger);
  gs_named_tensors_free(&s.inputs);
  gs_graph_destroy(s.graph);
  return status != GS_OK;
}
