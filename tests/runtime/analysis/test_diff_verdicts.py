"""`graphstep diff` passes nothing unchecked, says where, raises no false alarm, and ranks by effect."""

import json

import numpy as np
import onnx
import pytest
from diffs import Bench, branching, error_of, loop, normal, renamed
from graphs import f32, given, write, write_program
from harness import only, reference
from onnxruntime.quantization import quantize_dynamic
from pytest import approx


@pytest.fixture
def bench(rig):
    return Bench(rig)


# ---- Nothing passes unchecked


def model(rig, name, body, inputs="float[64] x", outputs="float[64] y", **weights):
    return write(rig, f"{name}.onnx", f"g ({inputs}) => ({outputs}) {{ {body} }}", **weights)


def unchecked(rig, *arguments):
    """What a comparison that finds nothing leaves out, as lines. It checks the exit statuses on the way."""
    rig.text("diff", *arguments)
    events = rig.json("diff", *arguments, "--strict", status=4)
    return [f"{event['what']}: {event['reason']}" for event in events if event["event"] == "unchecked"]


def divergence(rig, *arguments):
    return only(rig.json("diff", *arguments, "--strict", status=3), "divergence")


def test_a_small_error_that_is_amplified(rig):
    body = "r = Neg(x) h = Mul(r, k) p = Mul(h, w) s = Sin(p) y = Abs(s)"
    ours, theirs = (
        model(rig, name, body, k=f32(k), w=f32(1e5)) for name, k in (("ours", 1.00001), ("theirs", 1))
    )
    x = normal(0, 64)
    expected, right = (reference(rig.folder / path, "y", {"x": x}) for path in (ours, theirs))
    np.savez(rig.folder / "all.npz", x=x, h=-x, p=-x * f32(1e5), s=np.sin(-x * f32(1e5)), y=right)
    for other in (theirs, "all.npz"):
        found = divergence(rig, ours, other, *given(rig, x=x))
        assert (found["kind"], found["node"], found["amplifier"], found["output"]) == (
            "output",
            "H",
            "S",
            "y",
        )
        assert found["local_error"] == approx(1e-5, rel=0.05)
        assert found["total_error"] == approx(error_of(expected, right), rel=1e-3)
    text = rig.text("diff", ours, theirs, *given(rig, x=x), status=3)
    assert "starts at H (Mul), and is amplified at S (Sin)" in text


def test_a_choice_that_rounding_turns(rig):
    body = "h = Mul(x, k) y = ArgMax(h)"
    ours, theirs = (
        model(rig, name, body, "float[2] x", "int64[1] y", k=f32(1, k))
        for name, k in (("ours", 1.00001), ("theirs", 1))
    )
    found = divergence(rig, ours, theirs, "--input", "x=ones")
    assert (found["node"], found["amplifier"]) == ("H", "Y")


def test_an_error_that_builds_up_over_steps(rig):
    for name, k in ("ours", 1.000006), ("theirs", 1):
        path = model(rig, name, "y = Mul(w, k)", inputs="", k=f32(k), w=np.ones(64, "f"))
        program = write_program(rig, steps=9, roots=[{"model": path, "updates": {"w": "y"}}])
        (rig.folder / program).rename(rig.folder / f"{name}.json")
    found = divergence(rig, "ours.json", "theirs.json")
    assert found["step"] == 3 and "built up in 'w'" in found["reason"]


def test_sums_that_cancel_excuse_no_large_error(rig):
    plain = model(rig, "plain", "y = Identity(x)")
    body = "h = Cast<to={}>(x) t = Add(h, big) u = Sub(t, big) y = Cast<to=1>(u)"
    half = model(rig, "half", body.format(10), big=np.float16(4096))
    assert divergence(rig, half, plain, "--input", "x=normal")["total_error"] > 0.3
    single = model(rig, "single", body.format(1), big=f32(2**24))
    [line] = unchecked(rig, single, plain, "--input", "x=normal")
    assert line.startswith("ill-conditioned outputs of root 'single'")


def test_an_output_that_is_a_weight(rig):
    ours, theirs = (
        model(rig, f"m{i}", "y = Neg(x)", outputs="float[64] y, float w", w=f32(i)) for i in (1, 2)
    )
    assert divergence(rig, ours, theirs, "--input", "x=normal")["output"] == "w"


def test_outputs_without_a_partner(rig):
    one = model(rig, "one", "y = Neg(x)")
    two = model(rig, "two", "y = Neg(x) z = Exp(y)", outputs="float[64] y, float[64] z")
    flags = "--input", "x=normal"
    [outputs, nodes] = unchecked(rig, two, one, *flags)
    assert outputs.startswith("outputs of root 'two'") and outputs.endswith(": z") and nodes.endswith(": Z")
    assert "No divergence" not in rig.text("diff", two, one, *flags)
    [line] = unchecked(rig, one, two, *flags)
    assert line.startswith("the reference's outputs") and line.endswith(": z")


def test_a_renamed_output_among_more_outputs_is_still_judged(rig):
    ours = model(rig, "ours", "h = Neg(x) y = LeakyRelu<alpha=0.5>(h)")
    theirs = model(rig, "theirs", "h = Neg(x) out = LeakyRelu(h)", outputs="float[64] out, float[64] h")
    assert divergence(rig, ours, theirs, "--input", "x=normal")["node"] == "Y"


def test_roots_without_a_partner(rig):
    path = model(rig, "m", "y = Neg(x)")
    for name, other in ("ours", "eval"), ("theirs", "test"):
        roots = [{"name": each, "model": path} for each in ("train", other)]
        (rig.folder / f"{name}.json").write_text(json.dumps({"roots": roots}))
    assert unchecked(rig, "ours.json", "theirs.json", "--input", "x=normal") == [
        "root 'eval': the reference has no root of this name",
        "the reference's root 'test': the program has no root of this name",
    ]


def test_weights_that_do_not_line_up(rig):
    def lookup(rows):
        return model(
            rig, f"rows{rows}", "y = Gather(t, x)", "int64[2] x", "float[2] y", t=np.arange(rows, dtype="f")
        )

    [line] = unchecked(rig, lookup(9), lookup(10), "--input", "x=int:0:9")
    assert line.startswith("weights of root 'rows9'") and line.endswith(": Y")
    bounded = model(rig, "bounded", "y = Clip(x, low, high)", low=f32(0), high=f32(60))
    unbounded = model(rig, "unbounded", "y = Clip(x, low)", low=f32(0))
    assert unchecked(rig, bounded, unbounded, "--input", "x=normal")
    assert unchecked(rig, unbounded, bounded, "--input", "x=normal")
    zero_bias, no_bias = (
        model(rig, name, f"y = Gemm({operands})", "float[2, 2] x", "float[2, 2] y", b=f32(0, 0))
        for name, operands in (("zero", "x, x, b"), ("none", "x, x"))
    )
    rig.text("diff", zero_bias, no_bias, "--input", "x=normal", "--strict")


def test_a_reference_of_a_newer_opset(rig):
    theirs = write(rig, "theirs.onnx", "g (float[64] x) => (float[64] y) { y = Neg(x) }", opset=99)
    [line] = unchecked(rig, model(rig, "ours", "y = Neg(x)"), theirs, "--input", "x=ones")
    assert line.startswith("the reference: what operators mean in opset 99")


def test_every_array_of_an_npz_is_accounted_for(rig):
    path, x = model(rig, "m", "c = Cast<to=1>(x) h = Neg(c) y = Exp(h)"), normal(0, 64)

    def archive(**arrays):
        np.savez(rig.folder / "theirs.npz", x=x, **arrays)
        return path, "theirs.npz"

    line = rig.error("diff", *archive(output=2 * x))
    assert "theirs.npz has 'output', which no value is named or equals; the outputs are y" in line
    assert "'hh'" in rig.error("diff", *archive(y=np.exp(-x), hh=2 * x))
    rig.text("diff", *archive(output=np.exp(-x), **{"folded(0)": 2 * x}), "--strict")
    assert unchecked(rig, *archive(h=-x))[0].startswith("outputs of root 'm'")
    assert "No divergence" not in rig.text("diff", *archive(h=-x))
    [line] = unchecked(rig, *archive(y=np.exp(-x)), "--steps", 2)
    assert line.startswith("the earlier runs of root 'm'")
    assert divergence(rig, *archive(y=np.exp(-x).reshape(8, 8)))["kind"] == "shape"
    events = rig.json("diff", *archive(h=x, output=2 * x), status=3)
    assert "'output'" in only(events, "unchecked")["reason"]


def test_an_output_that_equals_an_input_is_not_compared_by_that(rig):
    np.savez(rig.folder / "theirs.npz", x=np.ones(64, "f"))
    assert unchecked(rig, model(rig, "m", "y = Relu(x)"), "theirs.npz")[0].startswith("outputs of root 'm'")


def test_bodies_against_an_npz(bench):
    rig, model = bench.rig, branching(bench, 0.5)
    np.savez(rig.folder / "branch.npz", x=bench.x, Cos=np.cos(bench.x) + 0.1, y=np.cos(bench.x))
    assert divergence(rig, model, "branch.npz")["tensor"] == "Cos"
    model = loop(bench, 2)
    np.savez(rig.folder / "loop.npz", x=bench.x, scaled=bench.x, y=reference(model, "y", {"x": bench.x}))
    [line] = unchecked(rig, model, "loop.npz")
    assert line.startswith("arrays of loop.npz") and line.endswith("'scaled'")


def test_both_sides_get_a_value_that_overrides_a_default(rig):
    ours, theirs = (
        model(rig, name, "y = Add(x, a)", "float[2] x, float[2] a", "float[2] y", a=f32(a, a))
        for name, a in (("ours", 1), ("theirs", 2))
    )
    assert divergence(rig, ours, theirs, "--input", "x=ones")["weight"] == "a"
    rig.text("diff", ours, theirs, *given(rig, x=f32(1, 2), a=f32(5, 5)), "--strict")
    np.savez(rig.folder / "theirs.npz", x=f32(1, 2), a=f32(5, 5), y=f32(6, 7))
    rig.text("diff", ours, "theirs.npz", "--strict")


# ---- Saying where


@pytest.mark.parametrize("other", ["same", "values renamed", "all renamed"])
def test_a_concat_with_its_inputs_swapped(rig, other):
    """Shuffling and splitting afterwards once drew the blame."""

    def shuffle(name, operands, scale):
        body = f"""a = Sin(x) b = Cos(x) c = Concat<axis=0>({operands}) r = Reshape(c, pairs) t = Transpose(r)
            f = Reshape(t, flat) l, m = Split<num_outputs=2>(f) d = Sub(l, m) e = Mul(d, k) y = Add(e, x)"""
        return rig.folder / model(rig, name, body, pairs=[2, 64], flat=[128], k=f32(scale))

    # With names to go by, it is found even where it hardly reaches the output.
    scale = 1 if other == "all renamed" else 1e-9
    ours, theirs = shuffle("ours", "b, a", scale), shuffle("theirs", "a, b", scale)
    if other != "same":
        changed = onnx.load(renamed(theirs, "other_"))
        for each in changed.graph.node if other == "values renamed" else []:
            each.name = each.name.removeprefix("other_")
        onnx.save(changed, theirs)
    found = divergence(rig, ours, theirs, "--input", "x=normal", "--all")
    assert found["region"] == ["C"] and found["reason"].startswith("its inputs are in another order")


def test_a_long_region_is_listed_whole_with_what_one_side_lacks(rig):
    moves = " ".join(f"t{i + 1} = Reshape(t{i}, shape)" for i in range(9))
    ours = model(rig, "ours", f"t0 = Softmax(x) {moves} y = Mul(t9, t9)", shape=[64])
    theirs = model(rig, "theirs", "y = Pow(x, two)", two=f32(2))
    found = divergence(rig, ours, theirs, "--input", "x=normal")
    assert (found["surplus"], found["other_surplus"]) == (["T0 (Softmax)", "Y (Mul)"], ["Y (Pow)"])
    text = rig.text("diff", ours, theirs, "--input", "x=normal", status=3)
    assert "T0 (Softmax)" in text and ", ".join(f"T{i}" for i in range(10)) in text


def test_a_mean_near_zero_is_no_amplifier(rig):
    """The mean's error is thousands of times its operand's, but subtracting it takes that away again."""
    body = "h = Mul(x, k) m = ReduceMean(h) c = Sub(h, m) p = Mul(c, w) y = Sin(p)"
    x = normal(0, 64)
    x += f32(1e-6) - x.mean()
    ours = model(rig, "ours", body, k=1 + f32(1e-5) * (x > 0), w=f32(300))
    theirs = model(rig, "theirs", body, k=np.ones(64, "f"), w=f32(300))
    found = divergence(rig, ours, theirs, *given(rig, x=x))
    assert (found["kind"], found["node"], found["amplifier"]) == ("output", "H", "Y")


# ---- No false alarms


@pytest.mark.parametrize("body", ["y = Sigmoid(x)", "s = Sigmoid(x) y = Mul(x, s)", "y = Softplus(x)"])
def test_a_tail_is_rounding(rig, body):
    path, x = model(rig, "m", body), normal(0, 64) - 18
    y = reference(rig.folder / path, "y", {"x": x})
    np.savez(rig.folder / "ort.npz", x=x, y=y)
    rig.text("diff", path, "ort.npz", "--strict")
    np.savez(rig.folder / "ort.npz", x=x, y=y + 1e-4)
    assert divergence(rig, path, "ort.npz")["node"] == "Y"


@pytest.mark.parametrize("prefix", ["", "other_"])
def test_a_dynamically_quantised_gemm(rig, prefix):
    def dense(name, b):
        shapes = "float[4, 64] x", "float[4, 64] y"
        return rig.folder / model(
            rig, name, "g = Gemm(x, w, b) y = Relu(g)", *shapes, w=normal(0, 64, 64), b=b
        )

    bias, small = normal(1, 64) / 10, rig.folder / "int8.onnx"
    quantize_dynamic(dense("dense", bias), small)
    right = renamed(dense("right", bias), prefix)
    for pair in (small, right), (right, small):
        rig.text("diff", *pair, "--input", "*x=normal", "--strict")
    wrong = renamed(dense("wrong", 100 * bias), prefix)
    assert divergence(rig, small, wrong, "--input", "x=normal")["other_tensor"] == f"{prefix}g"


def test_the_mean_of_a_quantised_tensor_is_not_blamed(rig):
    x = normal(0, 64)
    x -= x.mean()
    body = "h = Neg(x) {} m = ReduceMean({}) y = Sub(h, m)"
    pair = "q = QuantizeLinear(h, s, z) d = DequantizeLinear(q, s, z)"
    ours = model(rig, "ours", body.format(pair, "d"), s=f32(0.025), z=np.int8(0))
    rig.text("diff", ours, model(rig, "theirs", body.format("", "h")), *given(rig, x=x), "--strict")


def test_a_node_that_now_moves_integers_is_not_compared_with_floats(rig):
    body = "q = QuantizeLinear(x, s, z) [T] tq = Transpose(q) d = DequantizeLinear(tq, s, z) y = Tanh(d)"
    theirs = model(rig, "theirs", "t = Transpose(x) y = Tanh(t)")
    rig.text(
        "diff", model(rig, "ours", body, s=f32(0.03), z=np.int8(0)), theirs, "--input", "x=normal", "--strict"
    )
    found = divergence(
        rig, model(rig, "ours", body, s=f32(0.003), z=np.int8(0)), theirs, "--input", "x=normal", "--all"
    )
    assert found["region"][:3] == ["Q", "T", "D"] and found["quantised"]["clipped"] > 0.5


NOISY = "n = RandomNormalLike<scale={}>(x) u = RandomUniformLike(x) s = Add(x, n) y = Mul(s, u)"


@pytest.mark.parametrize("prefix", ["", "other_"])
def test_random_nodes_in_other_places_get_the_same_draws(rig, prefix):
    theirs = renamed(rig.folder / model(rig, "theirs", NOISY.format(1.0)), prefix)
    flags = "--input", "x=normal", "--steps", 2, "--strict"
    shifted = "i = Identity(x) d = Dropout(i) " + NOISY.replace("(x", "(d")
    rig.text("diff", model(rig, "ours", shifted.format(1.0)), theirs, *flags)
    assert divergence(rig, model(rig, "wider", shifted.format(2.0)), theirs, *flags)["node"] == "N"


def test_random_nodes_in_a_loop_get_the_same_draws(rig):
    loop = """y = Loop<body = b (int64 i, bool go, float[64] a) => (bool again, float[64] next) {
        again = Identity(go) n = RandomNormalLike(a) next = Add(a, n) }>(trips, yes, x)"""
    unused = """z = If<then_branch = t () => (float[64] p) { p = Neg(x) },
        else_branch = e () => (float[64] q) { q = Abs(x) }>(yes) """
    ours = model(rig, "ours", loop, trips=np.int64(3), yes=True)
    theirs = model(rig, "theirs", unused + loop, trips=np.int64(3), yes=True)
    assert only(rig.json("diff", ours, theirs, "--input", "x=normal"), "pairing")["output_error"] == 0


def test_another_runtimes_draws_are_taken_as_given(rig):
    path, (x, n, u) = model(rig, "m", NOISY.format(1.0)), normal(0, 3, 64)
    np.savez(rig.folder / "all.npz", x=x, n=n, u=u, y=(x + n) * u)
    rig.text("diff", path, "all.npz", "--strict")
    np.savez(rig.folder / "wrong.npz", x=x, n=n, u=u, y=(x - n) * u)
    assert divergence(rig, path, "wrong.npz")["node"] == "Y"
    np.savez(rig.folder / "few.npz", x=x, y=(x + n) * u)
    [line] = unchecked(rig, path, "few.npz")
    assert "N draws random numbers, and few.npz does not hold its output 'n'" in line


# ---- How much it matters


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("other", ["theirs.onnx", "theirs.npz"])
def test_divergences_are_ranked_by_their_effect(rig, other):
    """The first has the largest error of its own, and the least effect."""
    body = "a = Mul(x, p) s = Mul(a, small) b = Mul(x, q) c = Sin(x) d = Mul(c, r) y = Sum(s, b, d)"
    ours = model(rig, "ours", body, p=f32(3), q=f32(1.1), r=f32(1.5), small=f32(1e-3))
    model(rig, "theirs", body, p=f32(1), q=f32(1), r=f32(1), small=f32(1e-3))
    x = normal(0, 64)
    np.savez(rig.folder / "theirs.npz", a=x, b=x, d=np.sin(x), y=(y := 1.001 * x + np.sin(x)))
    *found, pairing = rig.json("diff", ours, other, *given(rig, x=x), "--all", status=3)
    assert [each["node"] for each in found] == ["D", "B", "A"]
    assert found[1]["sqnr"] == approx(20, abs=1e-3) and found[1]["cosine"] == approx(1)
    wrong = y + 0.102 * x + 0.5 * np.sin(x)
    assert pairing["output_cosine"] == approx(cosine(wrong, y), abs=1e-6)
    usual = y if other == "theirs.onnx" else wrong - 0.5 * np.sin(x)
    assert found[0]["effect"] == approx(np.linalg.norm(0.5 * np.sin(x)) / np.linalg.norm(usual), rel=1e-4)
    assert found[0]["effect_cosine"] == approx(cosine(usual + 0.5 * np.sin(x), usual), abs=1e-6)


def test_a_mask_that_ruins_a_scale_comes_before_a_slight_clipping(rig):
    x, mask = np.linspace(-1, 1.15, 64, dtype="f"), np.where(np.arange(64) < 8, -1e38, 0).astype("f")
    pair = "{0}q = QuantizeLinear({0}, {0}s, {0}z) {0}d = DequantizeLinear({0}q, {0}s, {0}z)"
    body = f"h = Mul(x, four) {pair.format('h')} m = Add(hd, mask) {pair.format('m')} y = Softmax(md)"
    scales = {"hs": f32(4 / 127), "hz": np.int8(0), "ms": f32(1e38 / 255), "mz": np.int8(127)}
    ours = model(rig, "ours", body, four=f32(4), mask=mask, **scales)
    theirs = model(rig, "theirs", "h = Mul(x, four) m = Add(h, mask) y = Softmax(m)", four=f32(4), mask=mask)
    for flags in [], ["--all"]:
        worst, first, _ = rig.json("diff", ours, theirs, *given(rig, x=x), *flags, status=3)
        assert (worst["node"], first["node"]) == ("MD", "HD")
    assert worst["quantised"] == {
        "tensor": "mq",
        "dtype": "int8",
        "scale": approx(1e38 / 255),
        "clipped": 0,
        "zeroed": 1,
    }
    assert first["quantised"]["clipped"] == np.mean(np.round(x * 127) > 127)
    text = rig.text("diff", ours, theirs, *given(rig, x=x), status=3)
    assert "to int8 with a scale of 3.92e+35: 0% is clipped, and 100% rounded to zero" in text
