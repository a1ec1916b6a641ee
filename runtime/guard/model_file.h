// A model as another runtime was given it, held so that it can be read later, should a run go wrong.
// Holding it reads nothing. It never changes, and any thread may use it.
#ifndef GS_GUARD_MODEL_FILE_H
#define GS_GUARD_MODEL_FILE_H

#include "graph/graph.h"

typedef struct gs_model_source {
  const char *path;   // absolute; or NULL
  const void *bytes;  // if there is no path; borrowed for as long as the model file lasts
  size_t size;
  const char *obstacle;  // NULL, or why the model that runs is not this one alone
  const char *const *outputs;
  size_t output_count;
} gs_model_source;

typedef struct gs_model_file {
  gs_model_source source;
  const char *key;   // the same for two that are one model
  const char *name;  // for its root
  gs_file *mapping;  // so that the file may be deleted
  gs_file_mark mark;
  int64_t held_ns;  // since 1970
  gs_arena arena;
} gs_model_file;

// Copies the strings. A file that cannot be opened becomes the obstacle.
gs_status gs_model_file_hold(const gs_model_source *source, gs_model_file **out_file, gs_error *err);
void gs_model_file_destroy(gs_model_file *file);

// The graph has a copy of the file, so that nothing which the job then does to that can crash it.
gs_status gs_model_file_load(const gs_model_file *file, const char *name, gs_graph **out_graph,
                             gs_error *err);

// For a model that cannot be run here: a graph of one node, which gives its outputs.
gs_status gs_model_file_outline(const gs_model_file *file, const char *name, gs_graph **out_graph,
                                gs_error *err);

#endif
