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


PADDED = {
    "chosen": "a = Where(keep, s, low)",
    "added": "m = Where(keep, zero, low) a = Add(s, m)",
    "multiplied": "c = Cast<to=10>(keep) i = Sub(one, c) m = Mul(i, low) a = Add(s, m)",
    "clamped": "m = Where(keep, zero, low) b = Add(s, m) a = Max(b, low)",
}


def padded_attention(rig, masking, low, keys):
    nodes = f"s = MatMul(x, k) {PADDED[masking]} p = Softmax(a) y = MatMul(p, v)"
    constants = {"keep": np.array([True, True, False]), "zero": f16(0), "one": f16(1), "low": f16(low)}
    return model(rig, nodes, f16([[300]]), k=f16([keys]), v=f16([[2], [4], [60]]), **constants)


@pytest.mark.parametrize(
    "masking, low", [("chosen", -65504), ("added", -1e4), ("multiplied", -65504), ("clamped", -65504)]
)
def test_a_row_that_overflows_downward_attends_to_its_padding(rig, masking, low):
    found = cause(rig, *padded_attention(rig, masking, low, [-300, -310, 0]))
    wrong = (2 + 4 + 60) // 3 if masking == "clamped" else 60
    assert found["node"] == "S" and f"y is {wrong} where float64 gives 2." in found["reason"]
    assert (
        causes(rig, *padded_attention(rig, masking, low, [-300, 1, 0])) == []
    )  # that score had no weight anyway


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


# ---- Where a check could give up


OVERFLOW = "s = Mul(x, x) n = Sqrt(s) d = Div(x, n)"


def checked(rig, *flags):
    """The causes and the unchecked events of one run."""
    found = causes(rig, *flags)
    return found, [event for event in rig.processes[-1].events if event["event"] == "unchecked"]


@pytest.mark.parametrize(
    "rest",
    [
        "f = Cast<to=1>(x) q, scale, z = DynamicQuantizeLinear(f) y = Cast<to=1>(d)",  # beside it
        "f = Cast<to=1>(d) q, scale, z = DynamicQuantizeLinear(f) y = DequantizeLinear(q, scale, z)",
        "l = SequenceConstruct(x) m = SequenceInsert(l, d) e = SequenceAt(m, one) y = Cast<to=1>(e)",
        "k = ArgMax(d) y = Cast<to=1>(k)",
        "k = NonZero(d) y = Cast<to=1>(k)",
        "f = Cast<to=1>(d) y = Add(f, mask)",  # whose size must not set the scale
    ],
)
def test_an_overflow_is_found_whatever_follows_it(rig, rest):
    flags = model(rig, f"{OVERFLOW} {rest}", f16(-2, -300, -3), out="float", one=1, mask=f32(0, 0, LOWEST))
    [found], unchecked = checked(rig, *flags)
    assert (found["node"], found["unsure"], unchecked) == ("S", False, [])


def test_rounding_beside_a_harmless_overflow_is_no_fault(rig):
    nodes = "e = Exp(x) i = Reciprocal(e) a = Add(i, big) b = Add(a, small) y = Sub(b, big)"
    assert checked(rig, *model(rig, nodes, f16(20), big=f16(4096), small=f16(1))) == ([], [])


def test_an_overflow_of_float64_is_harmless_or_unchecked(rig):
    sigmoid = model(rig, "e = Exp(x) s = Add(one, e) y = Div(one, s)", f32(1000), one=f32(1))
    assert checked(rig, *sigmoid) == ([], [])
    flags = model(rig, f"{OVERFLOW} y = Identity(d)", np.float64([1e155]))
    found, [unchecked] = checked(rig, *flags)
    assert not found and unchecked["what"] == "overflows in root 'm'" and "'S'" in unchecked["reason"]
    assert "1 thing unchecked" in rig.text("run", *flags, "--why", "--strict", status=4)


def test_an_underflow_before_a_division_that_is_clipped(rig):
    nodes = "s = Mul(x, x) q = Div(tiny, s) y = Min(q, top)"
    found = cause(rig, *model(rig, nodes, f16(1e-4), tiny=f16(1e-6), top=f16(1000)))
    assert found["node"] == "Q" and "float64 gives 101" in found["reason"]


def test_the_one_decider_that_counts_among_many(rig):
    harmless = " ".join(f"g{i} = Greater(l, zero) o{i} = Gather(g{i}, first)" for i in range(40))
    kept = "".join(f"bool o{i}, " for i in range(40))
    text = f"g (float[3] x) => ({kept}int64[1] a) {{ l = Log(x) {harmless} a = ArgMax(l) }}"
    flags = write(rig, "m.onnx", text, zero=f32(0), first=0), *given(rig, x=f32(1, -1, 5))
    [found], unchecked = checked(rig, *flags)
    assert (found["node"], path(found)[0], unchecked) == ("L", "A", [])


def test_decisions_that_would_cancel(rig):
    nodes = (
        "l = Log(x) a = Greater(l, zero) b = Less(l, zero) p = Cast<to=1>(a) n = Cast<to=1>(b) y = Sub(p, n)"
    )
    assert cause(rig, *model(rig, nodes, f32(2, -1), zero=f32(0)))["node"] == "L"


def test_the_decision_that_counts_is_the_one_followed(rig):
    nodes = """a = Sqrt(x) b = Log(x) c = Concat<axis=0>(a, b) g = Greater(c, zero) k = Gather(g, last)
        y = Cast<to=1>(k)"""
    found = cause(rig, *model(rig, nodes, -np.ones(70000, "f"), zero=f32(0), last=-1))
    assert (found["node"], found["element"]) == ("B", [69999])


def test_a_decision_that_cannot_be_tried_is_unchecked(rig):
    flags = model(rig, "l = Log(x) k = ArgMax<axis=0>(l) y = Gather(table, k)", f32([-1]), table=f32([5]))
    found, [unchecked] = checked(rig, *flags)
    assert not found and unchecked["what"] == "decisions made on NaNs in root 'm'"


@pytest.mark.parametrize("decider", ["y = Hardmax(r)", "q = QuantizeLinear(r, one) y = Cast<to=1>(q)"])
def test_other_nodes_that_hide_a_nan(rig, decider):
    assert cause(rig, *model(rig, f"r = Sqrt(x) {decider}", f32(4, -1, 9), one=f32(1)))["node"] == "R"


def test_a_nan_that_keeps_a_loop_from_going_on(rig):
    body = """b (int64 i, bool c, float n) => (bool d, float m)
        { m = Add(n, one) d = Greater(r, one) }"""
    nodes = f'r = Sqrt(x) y = Loop("", yes, one) <body = {body}>'
    assert cause(rig, *model(rig, nodes, f32(-1), one=f32(1), yes=True))["node"] == "R"


@pytest.mark.parametrize(
    "nodes, origin",
    [
        ("l = Log(x) y = Add(l, mask)", "L"),
        ("m = Add(x, mask) l = Sub(m, one) y = Mul(l, factor)", "Y"),
        ("a = Unsqueeze(factor, first) b = Unsqueeze(big, second) y = Gemm(b, a, mask)", "Y"),
    ],
)
def test_one_new_infinity_among_many_masks(rig, nodes, origin):
    x, mask, factor = np.ones(100, "f") / 2, np.full(100, -INF, "f"), np.ones(100, "f")
    x[37], mask[37], factor[37] = 0, 0, 3e38
    if "Mul" in nodes:
        x[37] = -5
    flags = model(rig, nodes, x, mask=mask, factor=factor, one=f32(1), big=f32([-4]), first=[0], second=[1])
    [found], unchecked = checked(rig, *flags)
    assert (found["node"], found["element"][-1], found["intended"], unchecked) == (origin, 37, False, [])


def test_a_large_activation_is_no_mask(rig):
    found = cause(rig, *model(rig, "h = Mul(x, two) y = Add(h, x)", f16(32600, 1), two=f16(2)))
    assert found["node"] == "Y" and "65,504" in found["reason"]


def test_a_fault_in_a_row_of_masks_is_told_from_them(rig):
    x, mask = np.ones(9, "f"), np.full(9, -INF, "f")
    x[4] = mask[4] = 0
    assert cause(rig, *model(rig, "l = Log(x) s = Add(l, mask) y = Softmax(s)", x, mask=mask))["node"] == "L"


def test_a_fault_that_another_covers(rig):
    found = causes(rig, *model(rig, "a = Sqrt(x) b = Log(x) y = Add(a, b)", f32(-1, 1)))
    assert sorted(each["node"] for each in found) == ["A", "B"]


def test_a_hidden_fault_in_a_poisoned_run(rig):
    text = f"g (float16[1] x) => (float16[1] next, float16[1] d) {{ next = Sqrt(w) {OVERFLOW} }}"
    write(rig, "m.onnx", text, w=f16([-1]))
    np.save(rig.folder / "x.npy", f16(1, 1, 1, 300))
    root = {"model": "m.onnx", "inputs": {"x": {"file": "x.npy", "batch": 1}}, "updates": {"w": "next"}}
    found = causes(rig, write_program(rig, steps=4, roots=[root]))
    assert [(each["node"], each["step"]) for each in found] == [("NEXT", 0), ("S", 3)]


def test_a_sequence_as_an_output(rig):
    text = "g (float[2, 2] x) => (seq(float[1, 2]) y) { l = Log(x) y = SplitToSequence(l) }"
    flags = write(rig, "m.onnx", text), *given(rig, x=f32([[1, 2], [3, -4]]))
    assert [cause(rig, *flags)[key] for key in ("node", "element")] == ["L", [1, 1]]
    assert events(rig, "hit", *flags, "--watch", "absmean > 0.1 on y")


def test_a_run_that_fails_is_judged(rig):
    flags = model(rig, "r = Sqrt(x) k = Cast<to=7>(r) y = Gather(x, k)", f32(1, -1))
    found = only(rig.json("run", *flags, "--why", status=1), "cause")
    assert (found["node"], found["element"]) == ("R", [1])


def test_an_edit_is_its_own_cause(served):
    served.attach(*model(served, "h = Relu(x) y = Neg(h)", f32(1, 2)), "--why")
    served.text("step")
    served.text("set", "h", "nan")
    found = only(served.json("why", "--hit", only(served.json("continue"), "hit")["id"]), "cause")
    assert (found["node"], found["remedy"]) == ("H", "") and "graphstep set" in found["reason"]


@pytest.mark.parametrize(
    "nodes, says, remedy",
    [
        ("r = Relu(x) y = Log(r)", "logarithm of zero", "inside the logarithm"),
        ("p = Sigmoid(x) y = Log(p)", "logarithm of zero", "from the logits"),
        ("s = ReduceSum(keep, columns) y = Div(x, s)", "Row 1 of keep is empty", "nothing to count"),
        ("y = Mul(x, big)", "lowest float32", "Scale its operands down"),
    ],
)
def test_advice_fits_the_evidence(rig, nodes, says, remedy):
    flags = model(
        rig, nodes, f32([[1, 1], [1, -200]]), keep=f32([[1, 0], [0, 0]]), columns=[1], big=f32(1e37)
    )
    found = cause(rig, *flags)
    assert says in found["reason"] + found["background"] and remedy in found["remedy"]
