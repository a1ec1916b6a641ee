// Operators that run bodies: branches, loops and calls.
#include "ops/kernel.h"
#include "ops/table.h"

// A body and the references that go in and come out. Both arrays lie in temporary sequences, which release
// them.
typedef struct body {
  gs_id id;
  const gs_block *block;
  gs_tensor **inputs, **outputs;
} body;

static gs_status open_block(gs_call *call, gs_id id, body *out) {
  GS_REQUIRE(call, call->services && call->graph, "it has a body, and so runs only within a graph");
  const gs_block *block = &call->graph->blocks.items[id];
  *out = (body){id, block, gs_items(gs_new(call, GS_SEQUENCE, GS_SHAPE((int64_t)block->inputs.count))),
                gs_items(gs_new(call, GS_SEQUENCE, GS_SHAPE((int64_t)block->outputs.count)))};
  return call->failure;
}

static gs_status open_body(gs_call *call, const char *name, size_t inputs, size_t outputs, body *out) {
  const gs_attribute *attribute = gs_attribute_find(call->node, name, GS_ATTRIBUTE_BLOCK);
  GS_REQUIRE(call, attribute, "it has no %s", name);
  GS_TRY(open_block(call, attribute->block, out));
  GS_REQUIRE(call, out->block->inputs.count == inputs && out->block->outputs.count == outputs,
             "%s has %zu inputs and %zu outputs, and needs %zu and %zu", name, out->block->inputs.count,
             out->block->outputs.count, inputs, outputs);
  return GS_OK;
}

static gs_status run_body(gs_call *call, const body *b, int64_t iteration) {
  GS_TRY(call->failure);
  return call->services->run_body(call, b->id, iteration, b->inputs, b->outputs);
}

static void pass(const body *b, size_t input, gs_tensor *tensor) {
  gs_tensor_replace(&b->inputs[input], gs_tensor_retain(tensor));
}

static gs_status give_all(gs_call *call, gs_tensor *const *tensors, size_t count) {
  for (size_t i = 0; i < count; i++) GS_TRY(gs_give(call, i, tensors[i]));
  return GS_OK;
}

static gs_status read_condition(gs_call *call, const gs_tensor *tensor, bool *out) {
  GS_REQUIRE(call, tensor->dtype == GS_BOOL && tensor->count == 1,
             "the condition is %s%s, and must be one bool", gs_dtype_name(tensor->dtype),
             GS_SHAPE_OF(tensor));
  *out = *(const bool *)tensor->data;
  return GS_OK;
}

static gs_status require_inputs_from(gs_call *call, size_t first) {
  for (size_t i = first; i < call->input_count; i++)
    GS_REQUIRE(call, call->inputs[i], "input %zu is missing", i);
  return GS_OK;
}

static gs_status run_if(gs_call *call) {
  bool condition;
  body branch;
  GS_TRY(read_condition(call, call->inputs[0], &condition));
  GS_TRY(open_body(call, condition ? "then_branch" : "else_branch", 0, call->output_count, &branch));
  GS_TRY(run_body(call, &branch, -1));
  return give_all(call, branch.outputs, call->output_count);
}

static gs_status run_function(gs_call *call) {
  body function;
  GS_REQUIRE(call, call->node->bodies.count == 1, "it has no body");
  GS_TRY(open_block(call, call->node->bodies.items[0], &function));
  for (size_t i = 0; i < function.block->inputs.count; i++) pass(&function, i, gs_input(call, i));
  GS_TRY(run_body(call, &function, -1));
  return give_all(call, function.outputs, function.block->outputs.count);
}

// A loop's first outputs are carried into its next iteration. The others pile up among the call's
// temporaries, an iteration after another, so nothing else may make a temporary while it runs.
typedef struct loop {
  body body;
  size_t first_carried, carried;  // as inputs of the body
  size_t pile;                    // where it starts
  int64_t iterations;
} loop;

static gs_status iterate(gs_call *call, loop *l) {
  if (l->iterations == 0) l->pile = call->temporaries.count;
  GS_TRY(run_body(call, &l->body, l->iterations++));
  for (size_t i = 0; i < l->body.block->outputs.count; i++) {
    gs_tensor **output = &l->body.outputs[i];
    if (i < l->carried)
      gs_tensor_replace(&l->body.inputs[l->first_carried + i], *output);
    else
      gs_hold(call, GS_OK, output);
    *output = NULL;
  }
  return call->failure;
}

// A sequence of what an output of the body was in each iteration.
static gs_tensor *history(gs_call *call, const loop *l, size_t output, bool backwards) {
  gs_tensor *sequence = gs_new(call, GS_SEQUENCE, GS_SHAPE(l->iterations));
  size_t width = l->body.block->outputs.count - l->carried;
  for (size_t i = 0; i < sequence->count; i++) {
    gs_tensor *item = call->temporaries.items[l->pile + i * width + output - l->carried];
    if (!gs_tensor_has_elements(item))
      (void)gs_refuse(call, "output %zu of the body must be a tensor", output);
    gs_items(sequence)[backwards ? sequence->count - 1 - i : i] = gs_tensor_retain(item);
  }
  return sequence;
}

// With no iterations, the shape and type are what the body declares.
static gs_tensor *stacked(gs_call *call, const loop *l, size_t output, int64_t axis, bool backwards) {
  const gs_tensor *items = history(call, l, output, backwards);
  if (items->count) return gs_join(call, gs_items(items), items->count, axis, true);
  const gs_type *type = &call->graph->values.items[l->body.block->outputs.items[output]].type;
  gs_shape shape = {0};
  for (size_t i = 0; type->has_shape && i < type->rank; i++)
    gs_shape_append(call, &shape, &(int64_t){GS_MAX(type->dims[i], 0)}, 1);
  shape = gs_shape_with_axis(call, &shape, gs_axis(call, axis, shape.rank + 1), 0);
  return gs_new(call, gs_dtype_in(type->dtype, GS_ELEMENTS) ? type->dtype : GS_FLOAT32, &shape);
}

// The body takes the iteration, the condition and the state, and gives the condition, the state and the rest.
static gs_status run_loop(gs_call *call) {
  size_t state = GS_MAX(call->input_count, 2) - 2;
  int64_t limit = gs_argument_integer(call, 0, NULL, INT64_MAX);
  gs_tensor *condition = gs_input(call, 1);
  loop l = {.first_carried = 1, .carried = 1 + state};
  GS_REQUIRE(call, call->output_count >= state, "it carries %zu values and has %zu outputs", state,
             call->output_count);
  GS_TRY(require_inputs_from(call, 2));
  GS_TRY(open_body(call, "body", 2 + state, 1 + call->output_count, &l.body));
  gs_tensor *first_condition = condition ? condition : gs_scalar(call, GS_BOOL, 1);
  GS_TRY(call->failure);
  for (size_t i = 1; i < 2 + state; i++) pass(&l.body, i, i == 1 ? first_condition : call->inputs[i]);
  while (l.iterations < limit) {
    bool goes_on;
    gs_tensor *counter;
    GS_TRY(read_condition(call, l.body.inputs[1], &goes_on));
    if (!goes_on) break;
    GS_TRY(gs_tensor_from(GS_INT64, GS_SCALAR, &l.iterations, &counter, call->err));
    gs_tensor_replace(&l.body.inputs[0], counter);
    GS_TRY(iterate(call, &l));
  }
  for (size_t i = state; i < call->output_count; i++)
    GS_TRY(gs_give(call, i, stacked(call, &l, 1 + i, 0, false)));
  return give_all(call, l.body.inputs + 2, state);
}

static int64_t listed(gs_call *call, const char *name, size_t index) {
  gs_integers list = gs_argument_integers(call, GS_NO_INPUT, name);
  return index < list.count ? list.items[index] : 0;
}

// `results` is borrowed, and has a place for each output.
static gs_status scan(gs_call *call, gs_tensor *const *inputs, size_t count, gs_tensor **results) {
  const char *directions = call->node->opset < 9 ? "directions" : "scan_input_directions";
  size_t scanned = (size_t)gs_argument_size(call, GS_NO_INPUT, "num_scan_inputs", 0);
  GS_REQUIRE(call, scanned <= count && count - scanned <= call->output_count,
             "num_scan_inputs does not fit its inputs and outputs");
  loop l = {.carried = count - scanned};
  GS_TRY(open_body(call, "body", count, call->output_count, &l.body));
  gs_tensor **slices = gs_scratch(call, scanned, sizeof *slices);
  for (size_t i = 0; i < count; i++)
    GS_REQUIRE(call, gs_tensor_has_elements(inputs[i]), "its inputs must be tensors");
  for (size_t i = 0; i < scanned; i++) {
    gs_tensor *input = inputs[l.carried + i];
    slices[i] = gs_cut(call, input, gs_axis(call, listed(call, "scan_input_axes", i), input->shape.rank),
                       (gs_integers){0});
    GS_REQUIRE(call, slices[i]->count == slices[0]->count, "the scanned inputs differ in length");
  }
  for (size_t i = 0; i < l.carried; i++) pass(&l.body, i, inputs[i]);
  for (size_t step = 0, length = scanned ? slices[0]->count : 0; step < length; step++) {
    for (size_t i = 0; i < scanned; i++)
      pass(&l.body, l.carried + i,
           gs_items(slices[i])[listed(call, directions, i) ? length - 1 - step : step]);
    GS_TRY(iterate(call, &l));
  }
  for (size_t i = 0; i < call->output_count; i++)
    results[i] = i < l.carried ? l.body.inputs[i]
                               : stacked(call, &l, i, listed(call, "scan_output_axes", i - l.carried),
                                         listed(call, "scan_output_directions", i - l.carried));
  return call->failure;
}

static gs_status run_scan(gs_call *call) {
  gs_tensor **results = gs_scratch(call, call->output_count, sizeof *results);
  GS_TRY(require_inputs_from(call, 0));
  GS_TRY(scan(call, call->inputs, call->input_count, results));
  return give_all(call, results, call->output_count);
}

// In opset 8 every input and output has a batch axis first.
static gs_status run_batched_scan(gs_call *call) {
  if (gs_input(call, 0)) return gs_lack(call, "sequence_lens is not supported");
  GS_REQUIRE(call, gs_input(call, 1) && call->inputs[1]->shape.rank && call->inputs[1]->shape.dims[0],
             "it has no batch");
  GS_TRY(require_inputs_from(call, 1));
  size_t count = call->input_count - 1, batch = (size_t)call->inputs[1]->shape.dims[0],
         outputs = call->output_count;
  gs_tensor **inputs = gs_scratch(call, count, sizeof *inputs),
            **column = gs_scratch(call, batch, sizeof *column);
  gs_tensor **results = gs_scratch(call, batch, outputs * sizeof *results);
  for (size_t item = 0; item < batch; item++) {
    GS_TRY(call->failure);
    for (size_t i = 0; i < count; i++)
      inputs[i] = gs_do(call, "Gather", call->inputs[1 + i], gs_scalar(call, GS_INT64, (double)item));
    GS_TRY(scan(call, inputs, count, results + item * outputs));
  }
  for (size_t i = 0; i < outputs; i++) {
    for (size_t item = 0; item < batch; item++) column[item] = results[item * outputs + i];
    GS_TRY(gs_give(call, i, gs_join(call, column, batch, 0, true)));
  }
  return GS_OK;
}

static gs_status run_sequence_map(gs_call *call) {
  loop l = {0};
  GS_TRY(require_inputs_from(call, 0));
  GS_TRY(open_body(call, "body", call->input_count, call->output_count, &l.body));
  for (size_t step = 0, length = call->inputs[0]->count; step < length; step++) {
    for (size_t i = 0; i < call->input_count; i++) {
      gs_tensor *input = call->inputs[i];
      GS_REQUIRE(call, input->dtype != GS_SEQUENCE || input->count == length,
                 "the sequences differ in length");
      pass(&l.body, i, input->dtype == GS_SEQUENCE ? gs_items(input)[step] : input);
    }
    GS_TRY(iterate(call, &l));
  }
  for (size_t i = 0; i < call->output_count; i++) GS_TRY(gs_give(call, i, history(call, &l, i, false)));
  return GS_OK;
}

const gs_op gs_op_function_call =
    GS_OP("call", 1, 0, GS_VARIADIC, NULL, GS_ANYTHING, GS_OP_BODIES, run_function, NULL);

const gs_op gs_ops_control[] = {
    GS_OP("If", 1, 1, 1, "then_branch!:graph else_branch!:graph", GS_ONLY(GS_BOOL), GS_OP_BODIES, run_if,
          NULL),
    GS_OP("Loop", 1, 0, GS_VARIADIC, "body!:graph", GS_ANYTHING, GS_OP_BODIES, run_loop, NULL),
    GS_OP_IN(NULL, "Scan", 8, 8, 0, GS_VARIADIC, "body!:graph num_scan_inputs!:int directions:ints",
             GS_ELEMENTS, GS_OP_BODIES, run_batched_scan, NULL),
    GS_OP("Scan", 9, 1, GS_VARIADIC,
          "body!:graph num_scan_inputs!:int scan_input_axes:ints scan_input_directions:ints "
          "scan_output_axes:ints scan_output_directions:ints",
          GS_ELEMENTS, GS_OP_BODIES, run_scan, NULL),
    GS_OP("SequenceMap", 17, 1, GS_VARIADIC, "body!:graph", GS_ONLY(GS_SEQUENCE), GS_OP_BODIES,
          run_sequence_map, NULL),
    {0},
};
