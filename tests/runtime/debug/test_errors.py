"""With --why, an index or size that does not fit is followed back. onnxruntime fails on each too."""

from dataclasses import dataclass, field

import numpy as np
import onnxruntime
import pytest
from graphs import given, write
from harness import only


def ones(*shape):
    return np.ones(shape, np.float32)


def i64(values):
    return np.array(values, np.int64)


@dataclass
class Case:
    model: str
    inputs: dict
    origin: str  # the node, or the source
    blamed: str  # how the reason ends
    against: str = ""
    through: tuple = ()  # in this order on the path
    constants: dict = field(default_factory=dict)


SIZE_OF_X = "s = Shape(x) n = Gather(s, one)"
NUMBERS = {"zero": i64(0), "one": i64(1), "first": i64([0]), "second": i64([1])}

CASES = {
    "positions": Case(
        "(int64[1,n] ids) => (float[1,n,4] y) {"
        "k = Greater(ids, one) c = Cast<to=7>(k) s = CumSum(c, one) p = Add(s, one) y = Gather(table, p) }",
        {"ids": np.full((1, 20), 5)},
        "P",
        "The index 16 is computed by Add (P), from the input ids.",
        "The size 16 is the size of axis 0 of the constant table.",
        ("Y", "P", "S", "C", "K", "ids", "table"),
        {"table": ones(16, 4)},
    ),
    "a token": Case(
        "(int32[b,n] ids) => (float[b,n,4] y) { c = Cast<to=7>(ids) t = Transpose(c) y = Gather(table, t) }",
        {"ids": np.int32([[1, 2, 3], [4, -17, 5]])},
        "ids",
        "The index -17 is element [1, 1] of the input ids.",
        constants={"table": ones(16, 4)},
    ),
    "a range": Case(
        f"(float[b,n] x) => (float[n,4] y) {{ {SIZE_OF_X} r = Range(zero, n, one) y = Gather(table, r) }}",
        {"x": ones(2, 9)},
        "R",
        "The index 8 is computed by Range (R), from the size of axis 1 (n) of the input x, which is 9.",
        constants={"table": ones(8, 4)},
    ),
    "a frozen index": Case(
        "(float[b,n] x) => (float[b] y) { last = Constant<value=int64{7}>() y = Gather<axis=1>(x, last) }",
        {"x": ones(8, 4)},
        "LAST",
        "The index 7 is the constant last.",
        "The size 4 is the size of axis 1 (n) of the input x.",
    ),
    "GatherElements": Case(
        "(float[b,n] x, int64[b,1] at) => (float[b,1] y) { y = GatherElements<axis=-1>(x, at) }",
        {"x": ones(5, 3), "at": i64([[0], [2], [1], [3], [4]])},
        "at",
        "The index 3 is element [3, 0] of the input at.",
        "The size 3 is the size of axis 1 (n) of the input x.",
    ),
    "GatherND": Case(
        "(float[b,n] x, int64[k,2] at) => (float[k] y) { y = GatherND(x, at) }",
        {"x": ones(5, 3), "at": i64([[4, 0], [3, 3]])},
        "at",
        "The index 3 is element [1, 1] of the input at.",
        "axis 1 (n)",
    ),
    "ScatterND": Case(
        "(float[b] x, int64[1,1] at, float[1] u) => (float[b] y) { y = ScatterND(x, at, u) }",
        {"x": ones(5), "at": i64([[5]]), "u": ones(1)},
        "at",
        "The index 5 is the input at.",
    ),
    "a frozen batch": Case(
        "(float[n,6] x) => (float[n,2,3] y) {"
        "h = Relu(x) shape = Concat<axis=0>(batch, rest) y = Reshape(h, shape) }",
        {"x": ones(2, 6)},
        "batch",
        "The 1 is the constant batch.",
        "The 2 is the size of axis 0 (n) of the input x.",
        ("Y", "SHAPE", "batch", "H", "x"),
        {"batch": i64([1]), "rest": i64([2, 3])},
    ),
    "a frozen length beside a batch that is passed on": Case(
        "(float[b,n,6] x) => (float[b,n,2,3] y) {"
        "b = Shape<end=1>(x) shape = Concat<axis=0>(b, rest) y = Reshape(x, shape) }",
        {"x": ones(4, 2, 6)},
        "rest",
        "The 4 is element [0] of the constant rest.",
        "The 2 is the size of axis 1 (n) of the input x.",
        constants={"rest": i64([4, 2, 3])},
    ),
    "a frozen length beside -1": Case(
        "(float[b,n,6] x) => (float[b,n,2,3] y) { y = Reshape(x, shape) }",
        {"x": ones(2, 5, 6)},
        "shape",
        "The 8 is element [1] of the constant shape.",
        "axis 1 (n)",
        constants={"shape": i64([-1, 8, 2, 3])},
    ),
    "a frozen batch and length": Case(
        "(float[b,n,6] x) => (float[b,n,2,3] y) { y = Reshape(x, shape) }",
        {"x": ones(2, 5, 6)},
        "shape",
        "The 1 is element [0] of the constant shape.",
        "axis 0 (b)",
        constants={"shape": i64([1, 8, 2, 3])},
    ),
    "nothing was selected": Case(
        "(float[n] x) => (int64[a,b] y) { at = NonZero(x) t = Transpose(at) y = Reshape(t, shape) }",
        {"x": 0 * ones(3)},
        "AT",
        "The 0 is the size of axis 1 of the result of NonZero (AT).",
        constants={"shape": i64([1, 3])},
    ),
    "a length that is taken from another input": Case(
        "(float[b,n,24] x, float[b,m] other) => (float[b,m,3,k] y) {"
        "s = Shape(other) shape = Concat<axis=0>(s, rest) y = Reshape(x, shape) }",
        {"x": ones(2, 8, 24), "other": ones(2, 6)},
        "other",
        "The 6 is the size of axis 1 (m) of the input other.",
        "The 8 is the size of axis 1 (n) of the input x.",
        constants={"rest": i64([3, -1])},
    ),
    "a frozen Expand": Case(
        "(float[b,1] x) => (float[b,3] y) { y = Expand(x, shape) }",
        {"x": ones(4, 1)},
        "shape",
        "The 2 is element [0] of the constant shape.",
        "axis 0 (b)",
        constants={"shape": i64([2, 3])},
    ),
    "a frozen mask": Case(
        "(float[b,n] x) => (float[b,n] y) {"
        "m = ConstantOfShape(shape) u = Unsqueeze(m, first) y = Add(x, u) }",
        {"x": ones(4, 5)},
        "shape",
        "The 4 is the constant shape.",
        "axis 1 (n)",
        constants={"shape": i64([4])},
    ),
    "a slice that ran out": Case(
        "(float[b,n,4] x) => (float[b,n,4] y) {"
        "n = Shape<start=1,end=2>(x) p = Slice(table, first, n, first) y = Add(p, x) }",
        {"x": ones(8, 9, 4)},
        "x",
        "The 9 is the size of axis 1 (n) of the input x.",
        "The 8 is the size of axis 0 of the constant table.",
        constants={"table": ones(8, 4)},
    ),
    "a cache and its mask": Case(
        "(float[1,p,4] past, float[1,n,4] x, float[1,t] mask) => (float[1,n,t] y) {"
        "k = Concat<axis=1>(past, x) kt = Transpose<perm=[0,2,1]>(k) s = MatMul(x, kt) y = Add(s, mask) }",
        {"past": ones(1, 4, 4), "x": ones(1, 1, 4), "mask": ones(1, 4)},
        "K",
        "The 5 is computed by Concat (K), from the size of axis 1 (p) of the input past, which is 4.",
        "The 4 is the size of axis 1 (t) of the input mask.",
        ("Y", "S", "KT", "K", "past", "mask"),
    ),
    "Where": Case(
        "(bool[a] c, float[b,n] x) => (float[b,n] y) { y = Where(c, x, x) }",
        {"c": np.ones(2, bool), "x": ones(2, 3)},
        "c",
        "The 2 is the size of axis 0 (a) of the input c.",
        "The 3 is the size of axis 1 (n) of the input x.",
    ),
    "MatMul": Case(
        "(float[b,n] x) => (float[b,3] y) { t = Transpose(x) y = MatMul(t, w) }",
        {"x": ones(3, 4)},
        "x",
        "The 3 is the size of axis 0 (b) of the input x.",
        "The 4 is the size of axis 0 of the constant w.",
        constants={"w": ones(4, 3)},
    ),
    "an image of another size": Case(
        "(float[1,1,h,w] x) => (float[1,2] y) { c = Conv(x, k) f = Flatten(c) y = Gemm<transB=1>(f, w) }",
        {"x": ones(1, 1, 8, 6)},
        "F",
        "The 48 is computed by Flatten (F), from the size of axis 2 (h) of the input x, which is 8.",
        "The 32 is the size of axis 1 of the constant w.",
        constants={"k": ones(2, 1, 3, 3), "w": ones(2, 32)},
    ),
    "channels last": Case(
        "(float[1,c,h,w] x) => (float[1,2,i,j] y) { y = Conv(x, k) }",
        {"x": ones(1, 8, 8, 3)},
        "x",
        "The 8 is the size of axis 1 (c) of the input x.",
        constants={"k": ones(2, 3, 1, 1)},
    ),
    "a skip connection": Case(
        "(float[1,1,n] x) => (float[1,2,n] y) { d = MaxPool<kernel_shape=[2], strides=[2]>(x)"
        "u = Tile(d, twice) y = Concat<axis=1>(u, x) }",
        {"x": ones(1, 1, 7)},
        "U",
        "The 6 is computed by Tile (U), from the size of axis 2 (n) of the input x, which is 7.",
        through=("U", "D"),
        constants={"twice": i64([1, 1, 2])},
    ),
    "Split": Case(
        "(float[n] x) => (float[a] y, float[b] z) { y, z = Split(x, sizes) }",
        {"x": ones(9)},
        "sizes",
        "The 7 is element [1] of the constant sizes.",
        constants={"sizes": i64([1, 7])},
    ),
    "Squeeze": Case(
        "(float[b,n] x) => (float[n] y) { y = Squeeze(x, first) }",
        {"x": ones(2, 3)},
        "x",
        "The 2 is the size of axis 0 (b) of the input x.",
    ),
    "TopK": Case(
        "(float[n] x) => (float[5] y, int64[5] i) { y, i = TopK(x, k) }",
        {"x": ones(3)},
        "k",
        "The 5 is the constant k.",
        constants={"k": i64([5])},
    ),
    "a negative size": Case(
        "(float[n] x) => (float[m] y) { n = Shape(x) left = Sub(room, n) y = ConstantOfShape(left) }",
        {"x": ones(9)},
        "LEFT",
        "The -1 is computed by Sub (LEFT), from the size of axis 0 (n) of the input x, which is 9.",
        constants={"room": i64([8])},
    ),
    "in a loop": Case(
        "(float[n] x, int64 start) => (int64 last, float[k] y) { last, y = Loop(trips, , start) <body = body"
        "(int64 i, bool go, int64 at) => (bool on, int64 next, float item) {"
        "on = Identity(go) next = Add(at, one) item = Gather(x, next) }> }",
        {"x": ones(4), "start": i64(1)},
        "NEXT",
        "The index 4 is computed by Add (NEXT), from the input start, which is 1.",
        constants={"trips": i64(9)},
    ),
}


def explain(rig, model, inputs, **constants):
    used = {name: array for name, array in NUMBERS.items() if f" {name}" in model or f"({name}" in model}
    path = write(rig, "model.onnx", f"g {model}", **used, **constants)
    return rig.json("run", path, *given(rig, **inputs), "--why", status=1)


@pytest.mark.parametrize("name", CASES)
def test_the_number_that_does_not_fit_is_followed_back(rig, name):
    case = CASES[name]
    events = explain(rig, case.model, case.inputs, **case.constants)
    assert [event["event"] for event in events] == ["cause", "end"]
    cause, path = events[0], [link["node"] for link in events[0]["path"]]
    assert cause["reason"].endswith(case.blamed) and case.against in cause["background"]
    assert (cause["node"], cause["unsure"]) == (case.origin, False)
    assert cause["path"][0]["text"] == "fails" and f"'{path[0]}'" in events[1]["error"]
    assert [node for node in path if node in case.through][: len(case.through)] == list(case.through)
    assert [link["role"] for link in cause["path"]].count("origin") == 1

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(rig.folder / "model.onnx", options)
    with pytest.raises(Exception, match="while running"):
        session.run(None, case.inputs)


def test_a_cache_of_another_batch_in_fused_attention(rig):
    model = """g (float[b,1,1,2] x, float[c,1,p,2] past)
        => (float[b,1,1,2] y, float[b,1,t,2] k, float[b,1,t,2] v)
        { y, k, v = Attention(x, x, x, , past, past) }"""
    flags = write(rig, "m.onnx", model, opset=23), *given(rig, x=ones(4, 1, 1, 2), past=ones(3, 1, 5, 2))
    cause = only(rig.json("run", *flags, "--why", status=1), "cause")
    assert (cause["node"], cause["remedy"]) == ("x", "Give x and past sizes that agree.")
    assert cause["background"] == "The 3 is the size of axis 0 (c) of the input past."


def test_an_error_that_no_number_explains_is_unsure(rig):
    model = "(float[n] x, int64[k] repeats) => (float[m] y) { y = Tile(x, repeats) }"
    cause = only(explain(rig, model, {"x": ones(3), "repeats": i64([1, 1])}), "cause")
    assert (cause["node"], cause["unsure"], "remedy" in cause) == ("Y", True, False)
    assert "repeats is int64[2]" in cause["background"]


def test_a_reshape_that_no_one_constant_would_mend_is_unsure(rig):
    model = "(float[n] x) => (float[a,b] y) { shape = Concat<axis=0>(rows, columns) y = Reshape(x, shape) }"
    cause = only(explain(rig, model, {"x": ones(7)}, rows=i64([2]), columns=i64([3])), "cause")
    assert cause["unsure"] and "remedy" not in cause


def test_a_nan_that_became_the_index_is_the_only_cause(rig):
    model = (
        "(float[1] x) => (float[1] y) { l = Log(x) i = Cast<to=7>(l) j = Add(i, far) y = Gather(table, j) }"
    )
    events = explain(rig, model, {"x": -ones(1)}, table=ones(4), far=i64(9))
    assert only(events, "hit")["node"] == only(events, "cause")["node"] == "L"


def test_without_why_there_is_only_the_error(rig):
    case = CASES["a frozen batch"]
    path = write(rig, "model.onnx", f"g {case.model}", **case.constants)
    assert [event["event"] for event in rig.json("run", path, *given(rig, **case.inputs), status=1)] == [
        "end"
    ]
