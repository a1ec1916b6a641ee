// A target of load.py, which sleeps between steps as if a device were doing its work.
//
//   pacer HOST:PORT MODEL STEPS_PER_SECOND    runs until it is killed; the model takes 1,024 floats
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/graphstep.h"

int main(int count, char **arguments) {
  double steps_per_s = count == 4 ? strtod(arguments[3], NULL) : 0;
  if (!(steps_per_s > 1)) errx(2, "usage: pacer HOST:PORT MODEL STEPS_PER_SECOND");
  static const float zeros[1024];
  const gs_array *input = gs_array_create(NULL, NULL, (gs_view){"float32", 1, (int64_t[]){1024}, zeros});
  gs_session_options options = {
      .server = arguments[1], .no_wait = true, .on_hit = "continue", .threads = 1, .history_bytes = 1 << 20};
  gs_session *session;
  gs_root *root;
  if (input && gs_session_open(&options, &session) == GS_DONE &&
      gs_session_load(session, arguments[2], NULL, &root) == GS_DONE)
    while (gs_root_run(root, &input, 1) == GS_DONE && gs_session_next_step(session) == GS_DONE)
      usleep((useconds_t)(1e6 / steps_per_s));
  errx(1, "%s", gs_last_error());
}
