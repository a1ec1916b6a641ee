"""What ONNX's cases miss, against onnxruntime or numpy.  The harness also compares thread counts."""

import math
import os

import ml_dtypes
import numpy as np
import pytest
from cases import Batch, run_cases, write_graph, write_node
from onnx import TensorProto, helper, parser

f32 = np.float32
INT64 = np.iinfo(np.int64)


@pytest.fixture
def batch(tmp_path):
    return Batch(tmp_path)


def ints(*numbers):
    return np.array(numbers, np.int64)


def test_products_of_every_tiling(batch):
    for a, b in [
        ((130, 384), (384, 1000)),
        ((2, 70, 300), (300, 515)),
        ((3000, 100), (100, 60)),
        ((1, 700), (700, 3001)),
        ((2, 1, 65, 33), (3, 33, 129)),
        ((40, 50), (2, 50, 60)),
        ((300,), (2, 300, 90)),
        ((2, 90, 300), (300,)),
        ((4, 0), (0, 5)),
    ]:
        left, right = batch.normal(*a), batch.normal(*b) / 16
        batch.add("MatMul", left, right, expected=[left @ right])
    for flip_a in (0, 1):
        for flip_b in (0, 1):
            for rows, columns in ((150, 520), (1100, 70)):
                a, b = batch.normal(rows, 260), batch.normal(260, columns) / 16
                a, b = a.T.copy() if flip_a else a, b.T.copy() if flip_b else b
                batch.add(
                    "Gemm", a, b, batch.normal(columns), transA=flip_a, transB=flip_b, alpha=0.5, beta=2.0
                )
    for dtype in (np.int32, np.int64, np.uint32, np.float64):
        a, b = batch.integers(0, 99, 70, 45, dtype=dtype), batch.integers(0, 99, 45, 300, dtype=dtype)
        batch.add("MatMul", a, b, expected=[a @ b])
    a, b = np.full((70, 300), 255, np.uint8), np.full((300, 40), -128, np.int8)
    batch.add("MatMulInteger", a, b, np.uint8(3), expected=[np.full((70, 40), 252 * -128 * 300, np.int32)])
    a, b, zeros = (
        batch.integers(0, 256, *shape, dtype=np.uint8) for shape in ((2, 9, 777), (777, 40), (40,))
    )
    batch.add(
        "MatMulInteger", a, b, None, zeros, expected=[a.astype(np.int32) @ (b.astype(np.int32) - zeros)]
    )
    batch.check()


def test_convolutions_of_every_tiling(batch):
    for x, w, options in [
        ((1, 3, 131, 120), (64, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
        ((2, 32, 45, 40), (48, 32, 3, 3), {"pads": [1, 0, 2, 1], "dilations": [2, 1]}),
        ((1, 128, 7, 7), (512, 128, 3, 3), {"pads": [1] * 4}),
        ((1, 64, 57, 56), (256, 64, 1, 1), {"strides": [2, 2]}),
        ((1, 96, 100, 100), (96, 1, 3, 3), {"group": 96, "auto_pad": "SAME_UPPER"}),
        ((1, 3, 128, 128), (256, 3, 16, 16), {"strides": [16, 16]}),
        ((1, 40, 3001), (50, 20, 5), {"group": 2, "strides": [3], "pads": [4, 1]}),
        ((1, 8, 20, 20, 20), (24, 8, 3, 3, 3), {"pads": [1] * 6}),
    ]:
        weights = batch.normal(*w) / f32(math.sqrt(math.prod(w[1:])))
        batch.add("Conv", batch.normal(*x), weights, batch.normal(w[0]), **options)
    batch.check()


def test_random_convolutions_large_enough_to_be_cut(batch):
    for _ in range(int(os.environ.get("CONVOLUTIONS", "12"))):
        kernel, strides, dilations = batch.integers(1, [[6], [4], [3]], 3, 2)
        reach = (kernel - 1) * dilations + 1
        channels, outputs = batch.random.choice([3, 24, 64, 130, 256], 2)
        x = batch.normal(1, channels, *(reach + batch.integers(0, 20 if channels > 64 else 80, 2)))
        w = batch.normal(outputs, channels, *kernel) / f32(math.sqrt(channels * kernel.prod()))
        pads = batch.integers(0, np.tile(reach, 2), 4)
        batch.add("Conv", x, w, strides=strides.tolist(), dilations=dilations.tolist(), pads=pads.tolist())
    batch.check()


def test_random_convolutions_of_every_rank_with_partial_panels(batch):
    for _ in range(40):
        rank, outputs = batch.integers([1, 16], [4, 50], 2).tolist()
        kernel, strides, dilations = batch.integers(1, 4, 3, rank).tolist()
        x, w = batch.normal(2, 3, *batch.integers(7, 12, rank)), batch.normal(outputs, 3, *kernel)
        window = {"strides": strides, "dilations": dilations, "pads": batch.integers(0, 3, 2 * rank).tolist()}
        batch.add("Conv", x, w, batch.normal(outputs), **window)
    batch.check(abuse=True)


def test_random_windows(batch):
    for _ in range(60):
        rank, groups = batch.integers(1, 4, 2).tolist()
        kernel, strides, dilations = batch.integers(1, 4, 3, rank).tolist()
        x = batch.normal(2, 2 * groups, *batch.integers(7, 12, rank))
        window = {"strides": strides, "dilations": dilations, "pads": batch.integers(0, 4, 2 * rank).tolist()}
        batch.add("Conv", x, batch.normal(3 * groups, 2, *kernel), group=groups, **window)
        batch.add(
            "ConvTranspose",
            x,
            batch.normal(2 * groups, 3, *kernel),
            batch.normal(3 * groups),
            group=groups,
            **window,
        )
        window |= {
            "kernel_shape": kernel,
            "pads": [min(pad, size - 1) for pad, size in zip(window["pads"], kernel * 2, strict=True)],
        }
        batch.add("MaxPool", x, outputs=2, ceil_mode=groups % 2, **window)
        batch.add("AveragePool", x, count_include_pad=groups % 2, **window)
        batch.add("LpPool", x, p=3, **window)
    batch.check()


def test_random_broadcasts_reductions_and_layouts(batch):
    for i in range(40):
        shape = batch.random.choice([1, 2, 3, 17, 40], 1 + i % 4)
        shape[-1] *= 1 + 30 * (i % 5 == 0)
        x, y, z = (
            batch.normal(*np.where(batch.integers(0, 3, len(shape)), shape, 1)[k:]) for k in (0, i % 2, 0)
        )
        axis = int(batch.integers(0, x.ndim))
        axes = batch.random.permutation(x.ndim)
        batch.add(["Sub", "Div", "Max", "Less"][i // 4 % 4], y, x)
        batch.add("Where", z > 0, x, y)
        wide = x.astype(np.float64)
        batch.add(
            ["ReduceSum", "ReduceMin", "ReduceL2", "ReduceLogSumExp"][i // 4 % 4],
            wide,
            axes[: 1 + i % 2],
            keepdims=i % 2,
        )
        batch.add("Softmax", x, axis=axis, opset=11 if i % 3 else 13)
        batch.add("ArgMin", x, axis=axis)
        batch.add("TopK", x, ints(min(2, x.shape[axis])), axis=axis, outputs=2)
        batch.add("Transpose", x, perm=axes.tolist())
        batch.add(
            "Slice", x, *batch.integers(-20, 20, 2, x.ndim), axes, batch.random.choice([-2, -1, 1, 3], x.ndim)
        )
        batch.add("Pad", x, batch.integers(0, 2, 2 * x.ndim), mode=["constant", "edge", "wrap"][i % 3])
    x = batch.normal(3, 100, 389)
    batch.add("LayerNormalization", x + 3, batch.normal(389), batch.normal(389), outputs=3)
    batch.add("Slice", x, ints(INT64.max), ints(INT64.min), ints(1), ints(INT64.min), expected=[x[:, -1:]])
    batch.check()


def test_vectorised_functions_are_within_a_few_units_in_the_last_place(batch):
    tiny = np.geomspace(1e-36, 1, 2000)
    x = np.concatenate([np.linspace(-87, 88.7, 50001), np.linspace(-5, 5, 50001), tiny, -tiny]).astype(f32)
    x = np.append(x, f32([np.nan, np.inf, -np.inf, 88.8, -200, 3e38, -3e38]))
    with np.errstate(over="ignore"):
        for op, exact in {
            "Exp": np.exp,
            "Tanh": np.tanh,
            "Erf": np.vectorize(math.erf),
            "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        }.items():
            batch.add(op, x, expected=[exact(x.astype(np.float64)).astype(f32)])
    batch.check(rtol=5e-7, atol=0)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_types_widen_then_round(batch, half):
    a, b = batch.normal(60, 700).astype(half), batch.normal(700).astype(half)
    wide_a, wide_b = a.astype(f32), b.astype(f32)
    batch.add("Mul", a, b, expected=[(wide_a * wide_b).astype(half)])
    batch.add("MatMul", a, b, expected=[(wide_a @ wide_b).astype(half)])
    batch.add("ReduceSum", np.ones(5120, half), keepdims=0, expected=[half(5120)])
    largest = np.full((2, 2), ml_dtypes.finfo(half).max, half)
    batch.add("Add", largest, largest, expected=[np.full((2, 2), np.inf, half)])
    batch.add("MatMul", largest, np.ones((2, 2), half), expected=[np.full((2, 2), np.inf, half)])
    batch.check()


def test_nan_propagates(batch):
    x = batch.normal(1, 16, 40, 40)
    x[0, 3, 20, 21] = np.nan
    for op in [
        "Relu",
        "LeakyRelu",
        "ThresholdedRelu",
        "Elu",
        "Selu",
        "Celu",
        "HardSigmoid",
        "HardSwish",
        "Gelu",
        "Softplus",
        "Sign",
        "Shrink",
    ]:
        nodes = [helper.make_node(op, ["x"], ["y"]), helper.make_node("IsNaN", ["y"], ["nan"])]
        write_graph(batch.place(op), nodes, {"x": x}, ["nan"], [np.isnan(x)])
    batch.add("Clip", x, f32(0), f32(1), expected=[np.clip(x, 0, 1)])
    for op, function in {"Max": np.maximum, "Min": np.minimum}.items():
        batch.add(op, x, f32(0), expected=[function(x, 0)])
        batch.add(op, f32(0), x, expected=[function(x, 0)])
        batch.add(f"Reduce{op}", x, ints(3), keepdims=0, expected=[function.reduce(x, 3)])
    batch.add(
        "MaxPool",
        x,
        kernel_shape=[2, 2],
        strides=[2, 2],
        expected=[x.reshape(1, 16, 20, 2, 20, 2).max((3, 5))],
    )
    batch.add("GlobalMaxPool", x, expected=[x.max((2, 3), keepdims=True)])
    batch.add("Softmax", x, expected=[np.exp(x) / np.exp(x).sum(-1, keepdims=True)])
    batch.add("Conv", x, np.zeros((32, 16, 3, 3), f32), pads=[1] * 4)
    batch.add("MatMul", x, np.zeros((40, 50), f32), expected=[x @ np.zeros((40, 50), f32)])
    batch.check()


def test_integers_wrap(batch):
    for dtype in (np.int8, np.int32, np.int64, np.uint16, np.uint64):
        limits = np.iinfo(dtype)
        x = np.array([limits.min, limits.max, 3], dtype)
        for op, function in {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}.items():
            batch.add(op, x, x[::-1], expected=[function(x, x[::-1])])
        batch.add("Abs", x, expected=[np.abs(x)])
    batch.add("Div", ints(INT64.min, -7), ints(-1, 2), expected=[ints(INT64.min, -3)])
    batch.add("Mod", ints(INT64.min, -7), ints(-1, 2), expected=[ints(0, 1)])
    batch.add("Pow", ints(3, 2, -1, 2), ints(39, 64, -3, -1), expected=[ints(3**39, 0, -1, 0)])
    batch.add(
        "BitShift", np.uint64([1, 1]), np.uint64([63, 64]), direction="LEFT", expected=[np.uint64([2**63, 0])]
    )
    batch.check()


def test_recurrent_options(batch):
    for op, gates, options in [
        (
            "RNN",
            1,
            {
                "activations": ["LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.1, 0.5],
                "activation_beta": [2.0],
            },
        ),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.5}),
        ("LSTM", 4, {"clip": 2.0}),
        ("LSTM", 4, {"input_forget": 1}),
    ]:
        weights = (
            batch.normal(2, gates * 6, 4),
            batch.normal(2, gates * 6, 6) / 2,
            batch.normal(2, gates * 12),
        )
        states = [batch.normal(2, 3, 6), batch.normal(2, 3, 6), batch.normal(2, 18)][
            : 3 if op == "LSTM" else 1
        ]
        batch.add(
            op,
            batch.normal(5, 3, 4),
            *weights,
            np.int32([5, 2, 4]),
            *states,
            outputs=2 + (op == "LSTM"),
            hidden_size=6,
            direction="bidirectional",
            **options,
        )
    batch.check()


def test_operators_with_few_cases_or_none(batch):
    x = batch.normal(2, 3, 9, 11)
    batch.add("GlobalLpPool", x, p=3)
    places = batch.random.permutation(x.size)[:120].reshape(2, 3, 4, 5)
    batch.add("MaxUnpool", x[..., :4, :5], places, ints(*x.shape), kernel_shape=[2, 2], strides=[2, 2])
    batch.add("LRN", x, size=3, alpha=0.5)
    batch.add(
        "MaxRoiPool", x, f32([[1, 0, 1, 7, 6], [0, 2, 2, 30, 4]]), pooled_shape=[2, 3], spatial_scale=0.8
    )
    for mode in ("nearest", "linear", "cubic"):
        for coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"):
            batch.add(
                "Resize",
                x,
                None,
                f32([1, 1, 0.7, 2.5]),
                mode=mode,
                coordinate_transformation_mode=coordinates,
            )
        for padding in ("zeros", "border", "reflection"):
            batch.add("GridSample", x, batch.normal(2, 4, 5, 2).clip(-1, 1), mode=mode, padding_mode=padding)
    for equation, shapes in {
        "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
        "ij,jk,kl": [(2, 3), (3, 4), (4, 5)],
        "...ii,a...j->a...": [(2, 3, 3), (4, 2, 5)],
    }.items():
        arrays = [batch.normal(*shape) for shape in shapes]
        batch.add("Einsum", *arrays, equation=equation, expected=[np.einsum(equation, *arrays)])
    signal = batch.normal(2, 420, 1)
    spectrum = np.fft.fft(signal[..., 0].astype(np.float64))
    batch.add("DFT", signal, expected=[np.stack([spectrum.real, spectrum.imag], -1).astype(f32)])
    batch.check()


def test_bodies_and_sequences(batch):
    model = parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "local" : 1]>
        main (float[3, 4] x, int64 limit) => (sum, sums, last, scanned, joined, item) {
            zero = Constant <value = float[1] {0}> ()
            start = local.Scaled <factor = 2.0> (zero)
            sum, sums = Loop (limit, , start) <
                    body = step (int64 i, bool on, float[1] a) => (bool go, float[1] b, float[1] c) {
                three = Constant <value_int = 3> ()
                go = Less (i, three)
                count = Cast <to = 1> (i)
                b = Add (a, count)
                c = local.Scaled <factor = 0.5> (b)
            }>
            state = ReduceSum <keepdims = 0> (x)
            last, scanned = Scan (state, x) <num_scan_inputs = 1, scan_input_axes = [1],
                    scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
                    body = fold (float s, float[3] column) => (float t, float[3] y) {
                y = Mul (s, column)
                t = ReduceMean <keepdims = 0> (y)
            }>
            rows = SplitToSequence <keepdims = 0> (x)
            first = Constant <value_int = -3> ()
            item = SequenceAt (rows, first)
            fewer = SequenceErase (rows, first)
            moved = SequenceInsert (fewer, item)
            joined = ConcatFromSequence <axis = -1, new_axis = 1> (moved)
        }
        <domain: "local", opset_import: ["" : 21]>
        Scaled <factor> (x) => (y) {
            k = Constant <value_float: float = @factor> ()
            y = Mul (x, k)
        }
    """)
    outputs = [value.name for value in model.graph.output]
    for limit in (0, 2, 100):
        inputs = {"x": batch.normal(3, 4), "limit": np.array(limit)}
        write_graph(batch.place(limit), model.graph.node, inputs, outputs, functions=model.functions)
    batch.check()


def test_random_operators_have_the_right_moments(batch):
    count = 200000
    for op, inputs, options, mean, square in [
        ("RandomNormal", {}, {"shape": [count], "mean": 1.0, "scale": 0.5}, 1, 1.25),
        ("RandomUniform", {}, {"shape": [count], "low": 1.0, "high": 2.0}, 1.5, 7 / 3),
        ("RandomNormalLike", {"x": np.zeros(count, f32)}, {}, 0, 1),
        ("Bernoulli", {"x": np.full(count, 0.3, f32)}, {}, 0.3, 0.3),
        ("Multinomial", {"x": np.log(f32([[5, 3, 2]]))}, {"sample_size": count}, 0.7, 1.1),
        (
            "Dropout",
            {"x": np.ones(count, f32), "ratio": np.array(0.2, f32), "on": np.array(True)},
            {},
            1,
            1.25,
        ),
    ]:
        nodes = [
            helper.make_node(op, list(inputs), ["drawn"], **options),
            helper.make_node("Cast", ["drawn"], ["y"], to=TensorProto.FLOAT),
            helper.make_node("Mul", ["y", "y"], ["squares"]),
            helper.make_node("ReduceMean", ["y"], ["mean"], keepdims=0),
            helper.make_node("ReduceMean", ["squares"], ["square"], keepdims=0),
        ]
        write_graph(batch.place(op), nodes, inputs, ["mean", "square"], [f32(mean), f32(square)])
    batch.check(rtol=0, atol=0.015)


ONES = np.ones((2, 3), f32)
IMAGE = np.ones((1, 2, 3, 3), f32)


@pytest.mark.parametrize(
    ("op", "arrays", "attributes", "message"),
    [
        ("Add", [ONES, ONES.T], {}, "shapes [2, 3] and [3, 2] do not broadcast"),
        ("Add", [ONES, ONES.astype(np.float16)], {}, "inputs differ in type: float32 and float16"),
        ("Add", [ONES], {}, "it has 1 inputs, and takes at least 2"),
        ("Sqrt", [ints(4)], {}, "input 0 cannot be int64"),
        ("Div", [ints(1, 2), ints(1, 0)], {}, "integer division by zero, at element 1 of the divisor"),
        ("MatMul", [ONES, ONES], {}, "cannot multiply [2, 3] by [2, 3]"),
        ("Gather", [ONES, ints(2)], {}, "index 2 is out of range for size 2"),
        ("Softmax", [ONES], {"axis": 2}, "axis 2 is out of range for rank 2"),
        ("Reshape", [ONES, ints(4, -1)], {}, "cannot reshape [2, 3] to [4, -1]"),
        ("Transpose", [ONES], {"perm": [0, 0]}, "axis 0 is given twice"),
        ("Conv", [IMAGE, IMAGE], {"strides": [0, 1]}, "strides cannot hold 0"),
        ("MaxPool", [IMAGE], {"kernel_shape": [4, 1]}, "a window of 4 does not fit an axis of 3"),
        ("Gelu", [ONES], {"approximate": "fast"}, "attribute 'approximate' cannot be 'fast'"),
    ],
)
def test_bad_calls_say_why(tmp_path, op, arrays, attributes, message):
    folder = write_node(tmp_path / "case", op, *arrays, expected=[], **attributes)
    assert run_cases([folder]) == {"case": ("failed", f"{op}: {message}")}


def test_the_harness_notices_a_wrong_value(tmp_path):
    folder = write_node(tmp_path / "case", "Neg", ONES, expected=[ONES])
    assert run_cases([folder]) == {"case": ("failed", "element 0 is -1, expected 1")}


# ---- Attributes that onnxruntime cannot judge here. Expected values are worked from the specification.


def test_attributes_that_change_how_a_result_is_worked(tmp_path):
    def case(name, op, *arrays, expected, **more):
        return write_node(tmp_path / name, op, *arrays, expected=[expected], **more)

    x = np.float32([[[1, 2]], [[3, 8]]])
    one, zero = np.ones(1, "f"), np.zeros(1, "f")
    ones, zeros = np.ones((1, 2), "f"), np.zeros((1, 2), "f")
    old = {"opset": 6, "epsilon": 0.0, "is_test": 0}
    # 2.5009 is 2.5 in float16, which then rounds to the even number.
    steps = np.float32([2.5009])
    folders = [
        case(
            "batch", "BatchNormalization", x, one, zero, zero, one, expected=(x - x.mean()) / x.std(), **old
        ),
        case(
            "apart",
            "BatchNormalization",
            x,
            ones,
            zeros,
            zeros,
            ones,
            expected=(x - x.mean(0)) / x.std(0),
            spatial=0,
            **old,
        ),
        case("plain", "QuantizeLinear", steps, np.float32(1), expected=np.uint8([3]), opset=23),
        case("half", "QuantizeLinear", steps, np.float32(1), expected=np.uint8([2]), opset=23, precision=10),
        # The squares overflow float32.
        case(
            "stash",
            "RMSNormalization",
            np.float32([3e30, -3e30]),
            np.ones(2, "f"),
            expected=np.float32([1, -1]),
            opset=23,
            stash_type=11,
        ),
    ]
    assert set(run_cases(folders).values()) == {("passed", "")}
