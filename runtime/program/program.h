// A program: roots, the parameters that they share, and where their inputs come from.
// One thread loads and prepares it; after that it never changes. Messages name the file.
#ifndef GS_PROGRAM_PROGRAM_H
#define GS_PROGRAM_PROGRAM_H

#include "exec/support.h"
#include "graph/graph.h"
#include "program/feed.h"

typedef struct gs_program_root {
  gs_graph *graph;   // its inputs and outputs are those of block 0
  const char *path;  // of the model
  int64_t every;     // it runs on the steps that this divides
  bool once;         // on step 0 only
  gs_feed *feeds;    // one for each input
} gs_program_root;

typedef struct gs_program {
  const char *path;
  const char *name;  // the file's, without folder or ending
  GS_VECTOR(gs_program_root) roots;
  int64_t steps;
  const char *until;              // a watch that ends it normally, or NULL
  GS_VECTOR(const char *) notes;  // for the user: which inputs are generated or were converted
  gs_map dims;                    // the sizes of named dimensions, as int64_t
  gs_arena arena;
} gs_program;

// Reads an .onnx or .json file. It does not read inputs, and does not mind unsupported operators.
gs_status gs_program_load(const char *path, gs_program **out_program, gs_error *err);
void gs_program_destroy(gs_program *program);

// The arguments of --dim and --input, which override the program file. A malformed one gives
// GS_OUT_OF_RANGE, so that a command can tell bad usage from a bad file.
gs_status gs_program_set_dim(gs_program *program, const char *argument, gs_error *err);
gs_status gs_program_set_input(gs_program *program, const char *argument, gs_error *err);

// Refuses unsupported operators, reads the inputs and checks them against the models.
gs_status gs_program_prepare(gs_program *program, gs_error *err);

#endif
