// Calls operators one by one: w = w * w at each step, which soon overflows.
//
//   build/examples/c/eager [HOST:PORT]
#include "example.h"

int main(int argc, char **argv) {
  gs_session *session = open_session(argc > 1 ? argv[1] : NULL);
  check(gs_session_watch(session, "overflow"));
  gs_array *w =
      gs_array_create("w", "parameter", (gs_view){"float32", 1, (int64_t[]){2}, (float[]){0.5f, 100}});

  for (int step = 0; step < 5; step++) {
    gs_array *square, *total;
    check(gs_session_call(session, &(gs_operation){"Mul", "grow/square", GS_HERE}, (const gs_array *[]){w, w},
                          2, &square));
    gs_setting scalar = {"keepdims", .ints = &(int64_t){0}};
    gs_operation sum = {"ReduceSum", .attributes = &scalar, .attribute_count = 1, GS_HERE};
    check(gs_session_call(session, &sum, (const gs_array *[]){square}, 1, &total));
    printf("sum %g\n", *(const float *)gs_array_view(total).data);

    check(gs_session_update(session, &w, square));
    gs_array_free(square);
    gs_array_free(total);
    check(gs_session_next_step(session));
  }
  gs_array_free(w);
  gs_session_close(session);
}
