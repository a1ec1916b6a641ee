// Sequences and optionals.
#include "ops/kernel.h"
#include "ops/table.h"

// Gives input 0 with `removed` items at `place` replaced by `added`.
static gs_status give_spliced(gs_call *call, size_t place, size_t removed, gs_tensor *added) {
  const gs_tensor *before = call->inputs[0];
  GS_TRY(gs_output(call, GS_SEQUENCE, GS_SHAPE((int64_t)(before->count - removed + !!added))));
  gs_tensor **out = gs_items(call->outputs[0]);
  for (size_t i = 0; i < place; i++) *out++ = gs_tensor_retain(gs_items(before)[i]);
  if (added) *out++ = gs_tensor_retain(added);
  for (size_t i = place + removed; i < before->count; i++) *out++ = gs_tensor_retain(gs_items(before)[i]);
  return GS_OK;
}

static gs_status run_construct(gs_call *call) {
  GS_TRY(gs_output(call, GS_SEQUENCE, GS_SHAPE((int64_t)call->input_count)));
  for (size_t i = 0; i < call->input_count; i++)
    gs_items(call->outputs[0])[i] = gs_tensor_retain(call->inputs[i]);
  return GS_OK;
}

static gs_status run_insert(gs_call *call) {
  const gs_tensor *sequence = call->inputs[0];
  gs_tensor *added = call->inputs[1];
  int64_t length = (int64_t)sequence->count, place = gs_argument_integer(call, 2, NULL, length);
  GS_REQUIRE(call, gs_tensor_has_elements(added) && (!length || gs_items(sequence)[0]->dtype == added->dtype),
             "%s cannot go into this sequence", gs_dtype_name(added->dtype));
  return give_spliced(call, place == length ? sequence->count : gs_index(call, place, length), 0, added);
}

static size_t named_place(gs_call *call) {
  return gs_index(call, gs_argument_integer(call, 1, NULL, -1), (int64_t)call->inputs[0]->count);
}

static gs_status run_erase(gs_call *call) { return give_spliced(call, named_place(call), 1, NULL); }

static gs_status run_at(gs_call *call) {
  size_t place = named_place(call);
  GS_TRY(call->failure);
  return gs_give(call, 0, gs_items(call->inputs[0])[place]);
}

static gs_status run_length(gs_call *call) {
  return gs_give(call, 0, gs_scalar(call, GS_INT64, (double)call->inputs[0]->count));
}

static gs_status run_concat(gs_call *call) {
  const gs_tensor *sequence = call->inputs[0];
  GS_REQUIRE(call, sequence->count, "the sequence is empty");
  return gs_give(call, 0,
                 gs_join(call, gs_items(sequence), sequence->count, gs_attribute_int(call->node, "axis", 0),
                         gs_flag(call, "new_axis", false)));
}

static gs_status run_split(gs_call *call) {
  gs_tensor *x = call->inputs[0], *split = gs_input(call, 1);
  size_t axis = gs_argument_axis(call, 0, x->shape.rank);
  gs_integers sizes = gs_argument_integers(call, 1, NULL);
  if (split ? split->shape.rank == 0 : gs_flag(call, "keepdims", true)) {
    int64_t each = gs_argument_size(call, 1, "split", 1), left = x->shape.dims[axis];
    sizes.count = (size_t)((left + each - 1) / each);
    int64_t *even = gs_scratch(call, sizes.count, sizeof *even);
    GS_TRY(call->failure);
    for (size_t i = 0; i < sizes.count; left -= even[i++]) even[i] = GS_MIN(each, left);
    sizes.items = even;
  }
  return gs_give(call, 0, gs_cut(call, x, axis, sizes));
}

static gs_status run_optional(gs_call *call) {
  return gs_give(call, 0, gs_input(call, 0) ? call->inputs[0] : gs_new(call, GS_ABSENT, GS_SHAPE(0)));
}

static gs_status run_has_element(gs_call *call) {
  return gs_give(call, 0, gs_scalar(call, GS_BOOL, gs_input(call, 0) && call->inputs[0]->dtype != GS_ABSENT));
}

static gs_status run_get_element(gs_call *call) {
  GS_REQUIRE(call, call->inputs[0]->dtype != GS_ABSENT, "the optional is empty");
  return gs_give(call, 0, call->inputs[0]);
}

#define SEQUENCES GS_ONLY(GS_SEQUENCE)

const gs_op gs_ops_sequence[] = {
    GS_OP("SequenceEmpty", 11, 0, 0, "dtype:int", 0, 0, run_construct, NULL),
    GS_OP("SequenceConstruct", 11, 1, GS_VARIADIC, "", GS_ELEMENTS, GS_OP_ONE_TYPE, run_construct, NULL),
    GS_OP("SequenceInsert", 11, 2, 3, "", SEQUENCES, 0, run_insert, NULL),
    GS_OP("SequenceErase", 11, 1, 2, "", SEQUENCES, 0, run_erase, NULL),
    GS_OP("SequenceAt", 11, 2, 2, "", SEQUENCES, 0, run_at, NULL),
    GS_OP("SequenceLength", 11, 1, 1, "", SEQUENCES, 0, run_length, NULL),
    GS_OP("ConcatFromSequence", 11, 1, 1, "axis!:int new_axis:int", SEQUENCES, 0, run_concat, NULL),
    GS_OP("SplitToSequence", 11, 1, 2, "axis:int keepdims:int", GS_ELEMENTS, 0, run_split, NULL),
    GS_OP("Optional", 15, 0, 1, "type:type", GS_ANYTHING, 0, run_optional, NULL),
    GS_OP("OptionalHasElement", 15, 0, 1, "input<18!:in0 input@18:in0", GS_ANYTHING, 0, run_has_element,
          NULL),
    GS_OP("OptionalGetElement", 15, 1, 1, "", GS_ANYTHING, 0, run_get_element, NULL),
    {0},
};
