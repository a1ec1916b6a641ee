// A host for test_hosts.py: makes right and wrong eager calls, or runs a model whose input `a` has a default.
// It prints each result or error on a line. Usage: calls [MODEL]
#include <graphstep.h>
#include <stdio.h>

static gs_session *session;

static void print(gs_array *array) {
  if (!array) {
    puts(gs_last_error());
    return;
  }
  gs_view view = gs_array_view(array);
  for (int64_t i = 0; i < view.shape[0]; i++) printf("%s%g", i ? " " : "", ((const float *)view.data)[i]);
  puts("");
  gs_array_free(array);
}

static void call(const char *op, int opset, const gs_setting *setting, const gs_array *x,
                 const gs_array *second) {
  gs_array *y;
  gs_operation operation = {op, .opset = opset, .attributes = setting, .attribute_count = setting != NULL};
  gs_session_call(session, &operation, (const gs_array *[]){x, second}, second ? 2 : 1, &y);
  print(y);
}

static void call_eagerly(const gs_array *x, const gs_array *axes) {
  const float half = 0.5f;
  const int64_t zero = 0;
  call("LeakyRelu", 0, &(gs_setting){"alpha", .floats = &half}, x, NULL);
  call("LeakyRelu", 0, &(gs_setting){"alhpa", .floats = &half}, x, NULL);
  call("LeakyRelu", 0, &(gs_setting){"alpha", .ints = &zero}, x, NULL);
  call("ReduceSum", 0, &(gs_setting){"axes", .ints = &zero}, x, NULL);
  call("ReduceSum", 11, &(gs_setting){"axes", .ints = &zero}, x, NULL);
  call("ReduceSum", 11, NULL, x, axes);
  call("Cast", 0, NULL, x, NULL);
  call("Relu", 99, NULL, x, NULL);
}

static void run(gs_root *root, size_t count, const gs_array *first, const gs_array *second) {
  print(gs_root_run(root, (const gs_array *[]){first, second}, count) ? NULL : gs_root_output(root, "y"));
}

static void run_model(const char *path, const gs_array *x, const gs_array *mistyped) {
  gs_root *root;
  if (gs_session_watch(session, "max > 4 on a") || gs_session_load(session, path, NULL, &root)) return;
  gs_array *a = gs_array_create("a", NULL, (gs_view){"float32", 1, (int64_t[]){1}, (float[]){5}});
  run(root, 1, x, NULL);
  run(root, 2, a, x);
  run(root, 1, x, NULL);
  run(root, 2, x, mistyped);
  run(root, 1, a, NULL);
  gs_array_free(a);
}

static void print_hit(void *context, const gs_hit_report *hit) {
  (void)context, printf("hit: %s\n", hit->tensor);
}

static void print_unchecked(void *context, const char *what, const char *reason) {
  (void)context, (void)reason, printf("unchecked: %s\n", what);
}

int main(int argc, char **argv) {
  gs_session_options options = {.on_hit = "continue", .hit = print_hit, .unchecked = print_unchecked};
  if (gs_session_open(&options, &session)) return 2;
  gs_array *x = gs_array_create("x", NULL, (gs_view){"float32", 1, (int64_t[]){2}, (float[]){-1, 2}});
  gs_array *integers = gs_array_create("a", NULL, (gs_view){"int64", 1, (int64_t[]){1}, (int64_t[]){0}});
  if (argc > 1)
    run_model(argv[1], x, integers);
  else
    call_eagerly(x, integers);
  gs_array_free(x);
  gs_array_free(integers);
  gs_session_close(session);
}
