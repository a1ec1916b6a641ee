// Reading a program file. Private to runtime/program.
#ifndef GS_PROGRAM_PROGRAM_FILE_H
#define GS_PROGRAM_PROGRAM_FILE_H

#include "program/program.h"

// Fills the empty program from its `path`. Messages name the file and the place in it.
gs_status gs_program_read_file(gs_program *program, gs_error *err);

// program.c lends these. The first takes the graph, even if it fails.
gs_status gs_program_add_root(gs_program *program, gs_graph *graph, const char *path, gs_error *err);
const char *gs_program_stem(gs_program *program, const char *path);
gs_status gs_program_size_dim(gs_program *program, const char *name, int64_t size, gs_error *err);

#endif
