#include "debug/spike/score.h"

#include <math.h>

#include "base/status.h"

enum { FEWEST_POINTS = 20, LATEST_POINTS = 32, LAG = 16, LONGEST_PASSING_SPIKE = 3 };

#define LEAST_DEVIATION 0.05  // of logarithms
#define CLEARLY_ABOVE 1.5     // a factor, to the highest of the range
#define NEGLIGIBLE 0.002      // of the highest ever
// Without logarithms, tails are heavier.
#define SIGNED_DISCOUNT 2.5

static gs_spike score_against(const gs_spike_history *history, size_t first_age, size_t end_age,
                              double number) {
  const gs_trail *trail = &history->trail;
  gs_spike spike = {NAN, number, INFINITY, -INFINITY};
  end_age = GS_MIN(end_age, trail->count);
  if (end_age < first_age + FEWEST_POINTS) return spike;
  for (size_t age = first_age; age < end_age; age++) {
    spike.low = fmin(spike.low, gs_trail_back(trail, age).value);
    spike.high = fmax(spike.high, gs_trail_back(trail, age).value);
  }
  spike.score = 0;
  if (number <= spike.high) return spike;

  bool is_positive = history->lowest > 0;
  double count = (double)(end_age - first_age), mean = 0, squares = 0;
  for (size_t age = first_age; age < end_age; age++) {
    double value = gs_trail_back(trail, age).value, y = is_positive ? log(value) : value, change = y - mean;
    mean += change / (double)(age - first_age + 1);
    squares += change * (y - mean);
  }
  double deviation = sqrt(squares / (count - 1));
  if (!is_positive)
    spike.score = fmin((number - mean) / deviation / SIGNED_DISCOUNT,
                       GS_SPIKE_SCORE * (number - history->highest) / (history->highest - history->lowest));
  else if (number > NEGLIGIBLE * history->highest)
    spike.score = fmin((log(number) - mean) / fmax(deviation, LEAST_DEVIATION),
                       GS_SPIKE_SCORE * log(number / spike.high) / log(CLEARLY_ABOVE));
  return spike;
}

gs_spike gs_spike_score(gs_spike_history *history, int64_t step, double number, double rows) {
  if (!isfinite(number)) return (gs_spike){NAN, number, NAN, NAN};
  if (history->trail.count && step < gs_trail_back(&history->trail, 0).step) {
    gs_trail_cut(&history->trail, step);
    history->spiking = history->quiet = 0;
  }
  gs_spike spike = score_against(history, 0, LATEST_POINTS, number),
           lagged = score_against(history, LAG, GS_TRAIL_POINTS, number);
  if (lagged.score > spike.score) spike = lagged;
  history->rows = fmax(0.999 * history->rows, rows);
  if (rows > 0) spike.score *= sqrt(rows / history->rows);

  bool is_spike = spike.score > GS_SPIKE_SCORE;
  history->spiking = is_spike ? history->spiking + 1 : 0;
  if (history->spiking > 1 || history->quiet) spike.score = 0;
  history->quiet = history->spiking > LONGEST_PASSING_SPIKE ? LAG : history->quiet - (history->quiet > 0);
  if (is_spike && !history->quiet) return spike;
  history->lowest = history->trail.count ? fmin(history->lowest, number) : number;
  history->highest = history->trail.count ? fmax(history->highest, number) : number;
  gs_trail_add(&history->trail, step, number);
  return spike;
}
