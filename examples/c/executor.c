// A host with an executor of its own, which takes turns with two buffers. It reports each node, and gets
// watchpoints and stepping.
//
//   build/examples/c/executor [HOST:PORT]
#include <math.h>

#include "example.h"

enum { WIDTH = 3 };

static const struct layer {
  const char *op, *name, *input, *output;
  float (*apply)(float);
} layers[] = {{"Log", "model/log", "x", "logs", logf}, {"Sqrt", "model/root", "logs", "y", sqrtf}};

static void run_layer(gs_session *session, const struct layer *layer, const float *in, float *out) {
  const int64_t shape[] = {WIDTH};
  gs_operation operation = {layer->op, layer->name, "mine", .output_names = &layer->output, GS_HERE};
  check(gs_session_before(session, &operation,
                          &(gs_tensor_report){layer->input, NULL, {"float32", 1, shape, in}}, 1));
  for (int i = 0; i < WIDTH; i++) out[i] = layer->apply(in[i]);
  check(gs_session_after(session, &(gs_view){"float32", 1, shape, out}, 1));
}

int main(int argc, char **argv) {
  gs_session *session = open_session(argc > 1 ? argv[1] : NULL);
  check(gs_session_watch(session, "nan"));
  for (int step = 0; step < 3; step++) {
    float buffers[2][WIDTH] = {{4, 2.5f - (float)step, 8}};
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++)
      run_layer(session, &layers[i], buffers[i % 2], buffers[1 - i % 2]);
    check(gs_session_next_step(session));
  }
  gs_session_close(session);
}
