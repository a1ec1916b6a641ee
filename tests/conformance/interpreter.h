// The least that can run a graph: one node after another, with nothing cached. It tests operators and
// backends apart from the executor.
#ifndef GS_TESTS_INTERPRETER_H
#define GS_TESTS_INTERPRETER_H

#include "backends/backend.h"

typedef struct interpreter {
  const gs_graph *graph;
  const gs_backend *backends[3];  // the first that accepts a call gets it

  void (*before_node)(const gs_call *call);      // may be NULL
  gs_status (*after_node)(const gs_call *call);  // may be NULL
  gs_tensor **values;                            // its own
} interpreter;

// Borrows `inputs`, and gives new references in `outputs`.
gs_status interpret(interpreter *self, gs_tensor *const *inputs, gs_tensor **outputs, gs_error *err);

// Makes seeded, mostly senseless variations of a call. Any status will do; a crash or a sanitizer's report
// will not.
void abuse(const gs_call *call);

// For a few elements of each output: NaN in every element that is not listed as a source leaves it as it was,
// NaN in one that is listed does not, and a copy equals its source.
gs_status check_sources(const gs_call *done);

#endif
