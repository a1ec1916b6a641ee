"""Each kind of fault, with the answer worked out by hand."""

import numpy as np
import pytest
from graphs import events, f16, f32, given, write, write_program
from harness import only

INF, NAN = np.inf, np.nan
TYPES = {"float16": "float16", "float32": "float", "float64": "double", "int64": "int64"}


def model(rig, nodes, x, out=None, **parameters):
    """The flags that run `nodes` from x to y."""
    kind = TYPES[x.dtype.name]
    text = f"g ({kind}{list(x.shape) if x.ndim else ''} x) => ({out or kind}[] y) {{ {nodes} }}"
    return write(rig, "m.onnx", text, **parameters), *given(rig, x=x)


def causes(rig, *flags):
    found = events(rig, "cause", *flags, "--watch", "fault", "--why")
    assert len(found) == sum(event["event"] == "hit" for event in rig.processes[-1].events)
    return found


def cause(rig, *flags):
    [found] = causes(rig, *flags)
    return found


def path(found):
    return [link["node"] for link in found["path"]]


def test_float16_overflow(rig):
    found = cause(rig, *model(rig, "p = MatMul(x, w) y = Relu(p)", f16([[200, 200]]), w=f16([[200], [200]])))
    assert (found["op"], found["element"]) == ("MatMul", [0, 0])
    assert "80,000" in found["reason"] and "65,504" in found["reason"]


def test_an_overflow_that_ends_as_zeros(rig):
    nodes = (
        "h = Exp(x) i = Reciprocal(h) s = Mul(x, x) m = ReduceMean(s) r = Sqrt(m) d = Div(x, r) y = Add(d, i)"
    )
    found = cause(rig, *model(rig, nodes, f16(300, 1)))
    assert (found["node"], found["element"]) == ("S", [0]) and "float64 gives 1.414" in found["reason"]


def test_a_harmless_overflow(rig):
    flags = model(rig, "e = Exp(x) s = Add(one, e) y = Div(one, s)", f32(200), one=f32(1))
    assert causes(rig, *flags) == [] and len(events(rig, "hit", *flags, "--watch", "overflow")) == 1


def test_an_epsilon_lost_in_a_cast(rig):
    nodes = "s = Mul(x, x) r = Sqrt(s) e = Cast<to=10>(eps) d = Add(r, e) y = Div(x, d)"
    found = cause(rig, *model(rig, nodes, f16(1, 0), eps=f32(1e-8)))
    assert (found["op"], found["element"]) == ("Div", [1]) and "0 / 0" in found["reason"]
    assert path(found) == ["Y", "D", "E"] and "rounds to 0 in float16" in found["background"]


MASKED = "s = Add(x, mask) p = Softmax(s)"


def test_a_fully_masked_row(rig):
    found = cause(
        rig,
        *model(rig, f"{MASKED} y = MatMul(p, x)", f32([[1, 2], [3, 4]]), mask=f32([[0, -INF], [-INF, -INF]])),
    )
    assert (found["op"], found["element"][0]) == ("Softmax", 1) and "every operand is -inf" in found["reason"]


LOWEST = np.finfo("f").min


@pytest.mark.parametrize(
    "nodes, mask",
    [
        (f"{MASKED} n = IsNaN(p) y = Where(n, zero, p)", [[0, -INF], [-INF, -INF]]),
        (f"{MASKED} n = Equal(p, p) y = Where(n, p, zero)", [[0, -INF], [-INF, -INF]]),
        ("s = Add(x, mask) y = LogSoftmax(s)", [[0, -INF], [0, 0]]),
        ("m = Add(mask, mask) y = Add(x, m)", [[0, LOWEST], [0, 0]]),
        ("h = Cast<to=10>(mask) m = Cast<to=1>(h) s = Add(x, m) y = Softmax(s)", [[0, LOWEST], [0, 0]]),
        ("l = Log(mask) y = Gather(l, first)", [[1, 1], [-1, 0]]),
        ("l = Log(mask) k = ArgMax<axis=1>(l) g = Gather(k, first) y = Cast<to=1>(g)", [[1, 2], [-1, 1]]),
    ],
)
def test_masks_guards_and_discarded_values_are_silent(rig, nodes, mask):
    flags = model(rig, nodes, f32([[1, 2], [3, 4]]), mask=f32(mask), zero=f32(0), first=0)
    assert events(rig, "hit", *flags, "--watch", "nonfinite") and causes(rig, *flags) == []


def test_the_log_of_an_underflow(rig):
    found = cause(rig, *model(rig, "p = Softmax(x) l = Log(p) y = Mul(t, l)", f32(0, 200), t=f32(0, 1)))
    assert (found["op"], found["element"], path(found)) == ("Log", [0], ["Y", "L", "P"])
    assert found["path"][0]["text"] == "0 * -inf is NaN" and "Softmax" in found["background"]


def test_noise_before_the_real_fault(rig):
    nodes = f"""{MASKED} c = Clip(p, zero, top) n = Neg(c) l = Log(n) g = Greater(n, zero) w = Where(g, l, c)
        d = Sub(w, one) r = Sqrt(d) t = Transpose(r) y = MatMul(t, x)"""
    flags = model(
        rig,
        nodes,
        f32([[1, 2], [3, 4]]),
        mask=f32([[0, -INF], [0, 0]]),
        zero=f32(0),
        one=f32(1),
        top=f32(INF),
    )
    assert cause(rig, *flags)["node"] == "R"


@pytest.mark.parametrize("result", ["y, all", "last, y"])
def test_inside_a_loop(rig, result):
    body = """b (int64 i, bool c, float a) => (bool d, float total, float r)
        { d = Identity(c) less = Sub(a, one) r = Sqrt(less) z = Mul(r, zero) total = Add(less, z) }"""
    found = cause(
        rig,
        *model(
            rig,
            f"{result} = Loop(five, yes, x) <body = {body}>",
            f32(3.5),
            five=5,
            yes=True,
            one=f32(1),
            zero=f32(0),
        ),
    )
    assert found["op"] == "Sqrt" and found["frames"][0]["iteration"] == 3 and "-0.5" in found["reason"]


@pytest.mark.parametrize(
    "decider", ["y = ArgMax(r)", "y = Cast<to=7>(r)", "g = Greater(r, x) y = Cast<to=7>(g)"]
)
def test_a_nan_that_decides_without_showing(rig, decider):
    found = cause(rig, *model(rig, f"r = Sqrt(x) {decider}", f32(4, -1, 9), out="int64"))
    assert (found["op"], found["element"]) == ("Sqrt", [1]) and "decides" in found["reason"]


@pytest.mark.parametrize("bad", [NAN, INF, -INF])
def test_a_bad_weight_or_input_through_moves_and_products(rig, bad):
    nodes = (
        "t = Transpose(x) f = Reshape(t, shape) p = MatMul(f, w) c = Concat<axis=0>(f, p) y = ReduceSum(c)"
    )
    x, w = np.arange(1, 13, dtype="f").reshape(2, 6), np.arange(1, 17, dtype="f").reshape(4, 4)
    w[2, 1] = bad
    found = cause(rig, *model(rig, nodes, x, w=w, shape=[3, 4]))
    assert (found["op"], found["node"], found["element"]) == ("Parameter", "w", [2, 1])
    x[1, 4], w[2, 1] = bad, 1
    found = cause(rig, *model(rig, nodes, x, w=w, shape=[3, 4]))
    assert (found["op"], found["node"], found["element"]) == ("Input", "x", [1, 4])


def test_two_origins_are_two_hits_and_only_once(rig):
    flags = model(rig, "a = Sqrt(x) n = Neg(x) b = Log(n) y = Add(a, b)", f32(-1, 1))
    assert sorted(found["node"] for found in causes(rig, *flags, "--steps", 5)) == ["A", "B"]
    assert [hit["node"] for hit in events(rig, "hit", *flags, "--watch", "fault op Log")] == ["B"]


def poisoned(rig, every):
    text = """g (float[2, 3] x) => (float[3] next)
        { m = ReduceMean<keepdims=0>(x, rows) a = Mul(mean, keep) next = Add(a, m) }"""
    write(rig, "train.onnx", text, mean=f32(0, 0, 0), keep=f32(0.9), rows=[0])
    write(rig, "eval.onnx", "g () => (float[3] y) { y = Sub(mean, mean) }", mean=f32(0, 0, 0))
    data = np.ones((2 * every + 2, 3), "f")
    data[101, 2] = INF
    np.save(rig.folder / "data.npy", data)
    train = {
        "model": "train.onnx",
        "inputs": {"x": {"file": "data.npy", "batch": 2}},
        "updates": {"mean": "next"},
    }
    return write_program(
        rig, steps=every + 1, shared=["mean"], roots=[train, {"model": "eval.onnx", "every": every}]
    )


@pytest.mark.parametrize("every, history", [(100, "256M"), (100, "1"), (30000, "256M")])
def test_poisoned_state_is_followed_across_roots_and_steps(served, every, history):
    program = poisoned(served, every)
    served.text("watch", "add", "nan root eval")
    served.attach(program, "--history", history)
    assert only(served.json("continue"), "stop")["step"] == every
    found = only(served.json("why", "eval:y"), "cause")
    assert [found[key] for key in ("op", "node", "root", "step", "element")] == [
        "Input",
        "x",
        "train",
        50,
        [1, 2],
    ]
    assert len(found["path"]) < 10


def test_poisoned_state_is_one_hit(rig):
    assert cause(rig, poisoned(rig, 100))["step"] == 50


def test_a_mask_that_is_carried_from_step_to_step(rig):
    text = "g (float[2] x) => (float[2] next, float[2] y) { next = Max(best, x) y = Softmax(next) }"
    write(rig, "m.onnx", text, best=f32(-INF, -INF))
    np.save(rig.folder / "x.npy", f32([0, -INF]))
    root = {"model": "m.onnx", "inputs": {"x": {"file": "x.npy"}}, "updates": {"best": "next"}}
    assert causes(rig, write_program(rig, steps=3000, roots=[root])) == []
