// Trains the demo's generator, and halfway through adds a root that samples from the same weights.
//
//   build/examples/c/roots [HOST:PORT]        from the top of the checkout
#include "example.h"

static gs_array *noise(int64_t rows) {
  float values[32 * 8];
  for (size_t i = 0; i < sizeof values / sizeof *values; i++) values[i] = (float)(i * 7 % 13) / 6 - 1;
  return gs_array_create("noise", NULL, (gs_view){"float32", 2, (int64_t[]){rows, 8}, values});
}

static float run(gs_root *root, int64_t rows, const char *output) {
  gs_array *input = noise(rows);
  check(gs_root_run(root, (const gs_array *[]){input}, 1));
  gs_array *result = gs_root_output(root, output);
  float first = *(const float *)gs_array_view(result).data;
  gs_array_free(result);
  gs_array_free(input);
  return first;
}

int main(int argc, char **argv) {
  gs_session *session = open_session(argc > 1 ? argv[1] : NULL);
  const char *shared[] = {"generator.*", NULL}, *updates[] = {"generator.b2", "generator.b2.next", NULL};
  gs_root *train, *sample = NULL;
  check(gs_session_load(session, "examples/gan/generator.onnx", &(gs_root_options){"train", shared, updates},
                        &train));

  for (int step = 0; step < 4; step++) {
    printf("loss %.6f\n", run(train, 32, "loss"));
    if (step == 2)
      check(gs_session_load(session, "examples/gan/sample.onnx", &(gs_root_options){.shared = shared},
                            &sample));
    if (sample) printf("pixel %.6f\n", run(sample, 16, "images"));
    check(gs_session_next_step(session));
  }
  gs_session_close(session);
}
