"""Where and when watches hit."""

import numpy as np
from graphs import events, f32, given, write, write_program


def hits(rig, watch, *flags):
    return [(hit["step"], hit["node"], hit["tensor"]) for hit in events(rig, "hit", *flags, "--watch", watch)]


def halving(rig):
    """`train` halves w at each step. `eval` uses it, and a constant that is NaN."""
    write(rig, "train.onnx", "g () => (float next) { next = Mul(w, half) }", w=f32(8), half=f32(0.5))
    write(
        rig,
        "eval.onnx",
        "g () => (float y, float z) { y = Neg(w) a = Neg(bad) z = Add(a, bad) }",
        w=f32(0),
        bad=f32(np.nan),
    )
    roots = [{"model": "train.onnx", "updates": {"w": "next"}}, {"model": "eval.onnx", "every": 2}]
    return write_program(rig, steps=5, shared=["w"], roots=roots)


def test_a_parameter_is_reported_at_its_first_consumer_and_again_only_when_it_changes(rig):
    program = halving(rig)
    assert hits(rig, "nan kind parameter", program) == [(0, "A", "bad")]
    assert hits(rig, "nan and step > 0 kind parameter", program) == [(2, "A", "bad")]
    assert hits(rig, "max < 1 on w", program) == [(3, "NEXT", "w"), (4, "NEXT", "w")]
    assert hits(rig, "max < 3 on w root eval", program) == [(2, "Y", "w"), (4, "Y", "w")]


def test_change_and_durations(rig):
    program = halving(rig)
    assert [step for step, _, _ in hits(rig, "change == 50%", program)] == [0, 1, 2, 3, 4]
    assert hits(rig, "change < 0.5", program) == []
    assert hits(rig, "max < 3 for 3 steps on next kind activation", program) == [
        (3, "NEXT", "next"),
        (4, "NEXT", "next"),
    ]
    assert hits(rig, "nan for 4 steps kind parameter", program) == [(4, "A", "bad")]


def test_hits_with_one_cause_share_a_group(rig):
    model = write(
        rig, "m.onnx", "g (float[2] x) => (float[2] y) { a = Sqrt(x) b = Neg(a) c = Log(x) y = Add(b, c) }"
    )
    found = events(rig, "hit", model, *given(rig, x=f32(-1, 1)), "--watch", "nan", "--steps", 2)
    assert [(hit["group"], hit["inherited"]) for hit in found] == [
        (1, False),
        (1, True),
        (2, False),
        (1, True),
    ] * 2


def test_overflow_is_an_infinity_from_finite_operands(rig):
    nodes = "m = Constant<value_float=-inf>() a = Add(x, m) e = Exp(x) y = Neg(e)"
    model = write(rig, "m.onnx", f"g (float x) => (float y, float a) {{ {nodes} }}")
    assert hits(rig, "overflow", model, *given(rig, x=f32(200))) == [(0, "E", "e")]


def test_dead_units(rig):
    model = write(
        rig,
        "m.onnx",
        "g (float[4, 4] x) => (float[4, 4] y) { h = Gemm(x, w, b) y = Relu(h) }",
        w=np.eye(4, dtype="f"),
        b=f32(-10),
    )
    assert hits(rig, "zeros >= 99%", model, "--input", "x=normal") == [(0, "Y", "y")]
