// Where one input of a root comes from. A feed belongs to its program, and so do its strings. Once it is
// prepared it never changes, and what it gives is a pure function of the key and the run.
#ifndef GS_PROGRAM_FEED_H
#define GS_PROGRAM_FEED_H

#include "graph/graph.h"

typedef struct gs_feed {
  enum { GS_FEED_MISSING, GS_FEED_FILE, GS_FEED_CONSTANT, GS_FEED_NORMAL, GS_FEED_INTEGERS } source;
  const char *path, *key;  // of a file; the key, in an .npz, may be NULL for the input's name
  int64_t batch;           // rows for each run, or 0 for all
  const char *generator;   // as it was written
  double constant;
  int64_t low, high;  // of integers: `low` is included and `high` is not
  bool has_shape;
  gs_shape shape;  // of what is generated

  // Once it exists, a root's latest output takes the place of the above.
  bool follows;
  size_t from_root, from_output;

  gs_tensor *tensor;  // a file's or a constant's
  gs_dtype dtype;
  gs_file_mark mark;
} gs_feed;

// "zeros", "ones", "normal" or "int:LO:HI". Borrows the text.
gs_status gs_feed_set_generator(gs_feed *feed, const char *text, gs_error *err);

// Reads a file's tensor, unless the feed has it already, and fits it to the input. `out_note` is left empty
// unless the user should be told something.
gs_status gs_feed_load(gs_feed *feed, const gs_value *input, gs_error *out_note, gs_error *err);

// Settles what a generator makes. `dims` maps the names of dimensions to int64_t sizes.
gs_status gs_feed_plan(gs_feed *feed, const gs_value *input, const gs_map *dims, gs_error *out_note,
                       gs_error *err);

// The shape that each run gets.
gs_shape gs_feed_shape(const gs_feed *feed);

// Gives a new reference.
gs_status gs_feed_next(const gs_feed *feed, uint64_t random_key, int64_t run, gs_tensor **out_tensor,
                       gs_error *err);

#endif
