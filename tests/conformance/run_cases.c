// run_cases [--abuse] RTOL ATOL FOLDER...: runs test cases in ONNX's layout, and prints a line for each:
// its name, then "passed", "refused" or "failed", then why.
//
// A case passes if the kernels of every backend give the expected outputs in a plain interpreter, and
// the executor on three threads gives the same bits as with the backends that it prefers.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "conformance/interpreter.h"
#include "exec/engine.h"
#include "onnx/onnx.h"
#include "tensor/convert.h"

enum { MOST_VALUES = 64 };

typedef struct tolerance {
  double relative, absolute;
} tolerance;

typedef struct test_case {
  gs_graph *graph;
  gs_tensor *inputs[MOST_VALUES], *expected[MOST_VALUES], *outputs[3][MOST_VALUES];
} test_case;

// Half types are allowed two units in the last place, since expected values were rounded at each step.
static bool is_close(gs_dtype dtype, double actual, double expected, const tolerance *allowed) {
  if (!isfinite(expected) || !isfinite(actual))
    return actual == expected || (isnan(actual) && isnan(expected));
  double relative = gs_dtype_in(dtype, GS_HALVES) ? fmax(allowed->relative, 2 * gs_dtype_table[dtype].epsilon)
                                                  : allowed->relative;
  return fabs(actual - expected) <= allowed->absolute + relative * fabs(expected);
}

// With NULL for `allowed`, the bits must be the same. Integers always must.
static gs_status compare(const gs_tensor *actual, const gs_tensor *expected, const tolerance *allowed,
                         gs_error *err) {
  gs_dtype dtype = expected->dtype;
  if (actual->dtype != dtype || (dtype != GS_ABSENT && !gs_shape_equal(&actual->shape, &expected->shape)))
    return gs_fail(err, GS_INTERNAL, "got %s%s, expected %s%s", gs_dtype_name(actual->dtype),
                   gs_shape_format(&actual->shape).text, gs_dtype_name(dtype),
                   gs_shape_format(&expected->shape).text);
  for (size_t i = 0, size = gs_dtype_size(dtype); dtype != GS_ABSENT && i < expected->count; i++) {
    if (dtype == GS_SEQUENCE) {
      GS_TRY(compare(((gs_tensor **)actual->data)[i], ((gs_tensor **)expected->data)[i], allowed, err));
      continue;
    }
    if (memcmp((char *)actual->data + i * size, (char *)expected->data + i * size, size) == 0) continue;
    double got = gs_element_get(dtype, actual->data, i), wanted = gs_element_get(dtype, expected->data, i);
    if (!allowed || !gs_dtype_is_float(dtype) || !is_close(dtype, got, wanted, allowed))
      return gs_fail(err, GS_INTERNAL, "element %zu is %.9g, expected %.9g%s", i, got, wanted,
                     allowed ? "" : " as interpreted");
  }
  return GS_OK;
}

static gs_status load_values(const char *folder, const char *kind, const gs_graph *graph, gs_ids ids,
                             gs_tensor **out, gs_error *err) {
  if (ids.count > MOST_VALUES) return gs_fail(err, GS_INTERNAL, "too many %ss", kind);
  for (size_t i = 0; i < ids.count; i++) {
    char path[4096];
    snprintf(path, sizeof path, "%s/test_data_set_0/%s_%zu.pb", folder, kind, i);
    GS_TRY(gs_onnx_load_value(path, &graph->values.items[ids.items[i]].type, &out[i], err));
  }
  return GS_OK;
}

static gs_status check_executor(const gs_graph *graph, gs_tensor *const *inputs, gs_tensor *const *expected,
                                const tolerance *allowed, gs_error *err) {
  gs_debugger *debugger;
  gs_engine *engine = NULL;
  gs_plan *plan;
  GS_TRY(gs_debugger_create(&(gs_debugger_options){0}, &debugger, err));
  gs_status status = gs_engine_create(&(gs_engine_options){.threads = 3}, false, debugger, &engine, err);
  gs_debugger_acquire(debugger);
  if (status == GS_OK) status = gs_engine_add_root(engine, graph, &plan, err);
  if (status == GS_OK) status = gs_engine_run(plan, 0, inputs, err);
  for (size_t i = 0; status == GS_OK && i < graph->blocks.items[0].outputs.count; i++)
    status = compare(gs_plan_outputs(plan)[i], expected[i], allowed, err);
  gs_debugger_release(debugger);
  gs_engine_destroy(engine);
  gs_debugger_destroy(debugger);
  return status;
}

static gs_status run_case(test_case *test, const char *folder, const tolerance *allowed, bool abusing,
                          gs_error *err) {
  char path[4096];
  snprintf(path, sizeof path, "%s/model.onnx", folder);
  GS_TRY(gs_onnx_load(path, basename(folder), &test->graph, err));
  const gs_graph *graph = test->graph;
  GS_EACH (node, graph->nodes)
    if (!gs_op_find(node)) return gs_fail(err, GS_UNIMPLEMENTED, "%s is not supported", node->op);
  const gs_block *root = graph->blocks.items;
  GS_TRY(load_values(folder, "input", graph, root->inputs, test->inputs, err));
  interpreter ways[] = {{.graph = graph, .backends = {&gs_backend_portable}, .after_node = check_sources},
                        {.graph = graph,
                         .backends = {&gs_backend_avx2, &gs_backend_onednn, &gs_backend_portable},
                         .before_node = abusing ? abuse : NULL},
                        {.graph = graph, .backends = {&gs_backend_onednn, &gs_backend_portable}}};
  for (size_t way = 0; way < GS_COUNT(ways); way++)
    GS_TRY(interpret(&ways[way], test->inputs, test->outputs[way], err));
  GS_TRY(load_values(folder, "output", graph, root->outputs, test->expected, err));
  for (size_t way = 0; way < GS_COUNT(ways); way++)
    for (size_t i = 0; i < root->outputs.count; i++)
      GS_TRY(compare(test->outputs[way][i], test->expected[i], allowed, err));
  // The executor has random keys of its own.
  GS_EACH (node, graph->nodes)
    if (gs_op_find(node)->flags & GS_OP_RANDOM)
      return check_executor(graph, test->inputs, test->expected, allowed, err);
  return check_executor(graph, test->inputs, test->outputs[1], NULL, err);
}

static void free_case(test_case *test) {
  for (size_t i = 0; i < MOST_VALUES; i++) {
    gs_tensor_release(test->inputs[i]);
    gs_tensor_release(test->expected[i]);
    for (size_t way = 0; way < GS_COUNT(test->outputs); way++) gs_tensor_release(test->outputs[way][i]);
  }
  gs_graph_destroy(test->graph);
}

int main(int argc, char **argv) {
  bool abusing = argc > 1 && strcmp(argv[1], "--abuse") == 0;
  gs_error err;
  if (argc < 3 + abusing) return 2;
  tolerance allowed = {strtod(argv[1 + abusing], NULL), strtod(argv[2 + abusing], NULL)};
  for (int i = 3 + abusing; i < argc; i++) {
    // The name goes first, so that a crash shows which case it was in.
    printf("%s\t", basename(argv[i]));
    fflush(stdout);
    test_case test = {0};
    gs_status status = run_case(&test, argv[i], &allowed, abusing, &err);
    printf("%s\t%s\n",
           status == GS_OK              ? "passed"
           : status == GS_UNIMPLEMENTED ? "refused"
                                        : "failed",
           status == GS_OK ? "" : err.message);
    free_case(&test);
  }

  return 0;
}
