// How far a number has left its own recent range, upward. Not thread-safe.
//
// The score is the distance from the recent mean in standard deviations, taken of logarithms while all is
// positive, so that it does not depend on the scale and a noisy loss has a wide range. It is also held down
// until the number is clearly above all that the range had. There are two ranges: the latest, for a jump, and
// a slightly older one, for a climb that would drag the latest along.
#ifndef GS_DEBUG_SPIKE_SCORE_H
#define GS_DEBUG_SPIKE_SCORE_H

#include "debug/condition.h"
#include "health/trail.h"

// Zero it to start.
typedef struct gs_spike_history {
  gs_trail trail;          // without the spikes that passed
  double lowest, highest;  // ever
  double rows;             // the most that a batch has had of late
  unsigned spiking;        // for so many numbers in a row
  unsigned quiet;          // for so many more, as it is the same spike
} gs_spike_history;

typedef struct gs_spike {
  double score;      // NaN while there is too little to go by
  double number;     // a scalar itself, and otherwise the tensor's root mean square
  double low, high;  // of the range
} gs_spike;

// `rows` is the size of the batch, or 0: a short one, as at the end of an epoch, is noisier.
gs_spike gs_spike_score(gs_spike_history *history, int64_t step, double number, double rows);

#endif
