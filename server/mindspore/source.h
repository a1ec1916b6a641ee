// Where tensors come from: a paused job, or a dump. Watches, causes and queries work on either through this.
// One thread uses a source.
#ifndef GS_MINDSPORE_SOURCE_H
#define GS_MINDSPORE_SOURCE_H

#include "mindspore/root.h"
#include "rpc/responses.h"

typedef struct gs_ms_run {
  const gs_ms_root *root;
  int64_t step, run;
  int64_t ordinal;  // among its root's runs that the source has
  bool is_over;     // so its parameters have been updated
} gs_ms_run;

// Flags. With none, the statistics are wanted, of a parameter as the run's update left it.
typedef enum gs_ms_depth {
  GS_MS_STATISTICS,    // the elements come too, if they cost nothing more
  GS_MS_ELEMENTS = 1,  // or statistics, where there is nothing better
  GS_MS_AS_USED = 2,   // a parameter before the run's update
} gs_ms_depth;

// What is known of a tensor. Without elements, a statistic that is not known is NaN.
typedef struct gs_ms_sight {
  gs_dtype dtype;  // GS_UNTYPED if there is nothing
  gs_shape shape;
  gs_summary summary;
  gs_tensor *tensor;  // the caller releases it; may be NULL
} gs_ms_sight;

typedef struct gs_ms_source {
  // Fails, saying why, if there is nothing.
  gs_status (*look)(void *context, const gs_ms_run *run, gs_id value, gs_ms_depth depth,
                    gs_ms_sight *out_sight, gs_error *err);
  // Fills in what there is of all the run's values.
  void (*survey)(void *context, const gs_ms_run *run, struct gs_profileed_value *values);
  // The latest run at or before a step or, with -1, the present. A NULL root is any.
  gs_status (*find_run)(void *context, const gs_ms_root *root, int64_t step, const gs_ms_run **out_run,
                        gs_error *err);
  // The one before, of whichever root, or NULL. The function may be NULL too.
  const gs_ms_run *(*run_before)(void *context, const gs_ms_run *run);
  // Whether the run has updated the parameter yet. Fails if that cannot be told. NULL where all runs are
  // over.
  gs_status (*is_updated)(void *context, const gs_ms_run *run, gs_id parameter, bool *out_is_updated,
                          gs_error *err);
  void *context;
  const gs_ms_roots *roots;
  const char *lack;  // why a tensor may have no elements
} gs_ms_source;

// Takes the tensor.
gs_ms_sight gs_ms_sight_of(gs_tensor *tensor);

// The statistics that MindSpore works out itself, less those that some of its releases get wrong.
gs_summary gs_ms_trusted(gs_summary summary, gs_dtype dtype);

// Its dtype is GS_UNTYPED if there is nothing.
gs_ms_sight gs_ms_try_read_tensor(const gs_ms_source *source, const gs_ms_run *run, gs_id value,
                                  gs_ms_depth depth);

// An operand as the node had it.
gs_ms_sight gs_ms_try_read_operand(const gs_ms_source *source, const gs_ms_run *run, gs_id node, gs_id value,
                                   gs_ms_depth depth);

// Just after the node, or with GS_NONE at the end of the run.
gs_position gs_ms_position(const gs_ms_run *run, gs_id node);

// answer.c: any query but a search.
gs_status gs_ms_answer(const gs_ms_source *source, const gs_pb_query *query, gs_responses *responses,
                       gs_error *err);

#endif
