// The inputs of the step in progress, and which of their rows stands out. For whoever holds the debugger.
#ifndef GS_DEBUG_SPIKE_BATCH_H
#define GS_DEBUG_SPIKE_BATCH_H

#include "debug/debugger.h"

// Those of the running root come first.
typedef struct gs_batch {
  gs_observation items[16];
  size_t count;
} gs_batch;

// It has those that can still be read, and at least one axis.
void gs_batch_read(gs_debugger *debugger, gs_batch *out_batch);
void gs_batch_release(gs_batch *batch);

typedef struct gs_outlier {
  size_t row, offset;  // of its largest element
  double size;         // the row's mean magnitude
  double median;       // of all rows'
  double share;        // of the sum of those, that the few largest have
  size_t few;          // the rows that are at least a tenth as large, if they are few; otherwise 1
} gs_outlier;

// The largest of so many rows. False if the tensor has not got them, or memory runs out.
bool gs_find_outlier(const gs_tensor *tensor, size_t rows, gs_outlier *out_outlier);

#endif
