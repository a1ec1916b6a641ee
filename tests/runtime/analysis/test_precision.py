"""`graphstep precision`. Expected numbers are worked by hand."""

import json

import numpy as np
import pytest
from graphs import given, write, write_program
from harness import node, only, save_model, value
from onnx import helper, numpy_helper

f32 = np.float32


def study(rig, model, x, *flags, to="float16"):
    np.save(rig.folder / "x.npy", f32(x))
    return rig.json("precision", model, "--input", "x=x.npy", "--to", to, *flags)


def kept(events):
    return [event["node"] for event in events if event["event"] == "keep"]


@pytest.fixture
def normalisations(rig):
    """Three in a row, whose inputs are scaled by 1, 300 and 1."""
    nodes, x = [], "x"
    for name in ("first", "middle", "last"):
        nodes += [
            node("Mul", [x, "large" if name == "middle" else "one"], f"{name}/scaled", f"{name}/Scale"),
            node("Mul", [f"{name}/scaled"] * 2, f"{name}/squares", f"{name}/Square"),
            node("ReduceMean", [f"{name}/squares"], f"{name}/mean", f"{name}/Mean"),
            node("Sqrt", [f"{name}/mean"], f"{name}/rms", f"{name}/Sqrt"),
            node("Div", [f"{name}/scaled", f"{name}/rms"], x := f"{name}/y", f"{name}/Div"),
        ]
    scales = {"one": f32(1), "large": f32(300)}
    return save_model(rig.folder / "norms.onnx", nodes, [value("x", [4])], [value(x, [4])], scales)


def test_only_the_middle_normalisation_is_kept(rig, normalisations):
    events = study(rig, normalisations, [1, -1, 1, 1])
    assert kept(events) == ["middle/Square", "middle/Mean", "middle/Sqrt"]
    headroom = {event["node"]: event for event in events if event["event"] == "headroom"}
    assert len(headroom) == 15
    assert headroom["middle/Square"]["absmax"] == 90000
    assert headroom["middle/Square"]["headroom"] == pytest.approx(65504 / 90000)
    verdict = only(events, "precision")
    assert (verdict["error"], verdict["error_with_kept"], verdict["kept"]) == ("Infinity", 0, 3)
    assert "Keep 3 nodes in float32" in rig.text(
        "precision", normalisations, "--input", "x=x.npy", "--to", "float16"
    )


def test_bfloat16_has_the_range(rig, normalisations):
    events = study(rig, normalisations, [1, -2, 3, 1], to="bfloat16")
    assert kept(events) == []
    assert 0 < only(events, "precision")["error"] < 2**-6


def test_the_list_can_be_written(rig, normalisations):
    """tests/models gives such a list to onnxruntime's converter."""
    events = study(rig, normalisations, [1, -1, 1, 1], "--keep-list", "keep.json")
    assert json.loads((rig.folder / "keep.json").read_text()) == kept(events) != []


def test_lost_constants_are_listed_and_can_be_clamped(rig):
    nodes = [
        helper.make_node("Constant", [], ["epsilon"], "Epsilon", value=numpy_helper.from_array(f32(1e-8))),
        node("Add", ["x", "epsilon"], "safe", "Add"),
        node("Div", ["x", "safe"], "y", "Div"),
        node("Add", ["x", "mask"], "masked"),
        node("Softmax", ["masked"], "p"),
    ]
    outputs = [value("y", [2]), value("p", [2])]
    model = save_model(rig.folder / "m.onnx", nodes, [value("x", [2])], outputs, {"mask": f32([0, -1e9])})
    events = study(rig, model, [0, 1])
    lost = {
        e["tensor"]: (e["overflowing"], e["vanishing"], e["example"])
        for e in events
        if e["event"] == "constant"
    }
    assert lost == {"mask": (1, 0, -1e9), "epsilon": (0, 1, pytest.approx(1e-8))}
    assert kept(events) == ["Epsilon", "Add", "Div"]
    assert kept(study(rig, model, [0, 1], "--constants", "clamp")) == []


def test_cancellation_is_found_though_everything_fits(rig):
    nodes = [
        node("Relu", ["x"], "a"),
        node("Add", ["a", "big"], "b"),
        node("Sub", ["b", "big"], "c"),
        node("Neg", ["c"], "y"),
    ]
    model = save_model(rig.folder / "m.onnx", nodes, [value("x", [2])], [value("y", [2])], {"big": f32(4096)})
    events = study(rig, model, [0.5, 1])
    assert only(events, "precision")["error"] == 1
    assert kept(events) == ["make_b", "make_c"]
    assert kept(study(rig, model, [0.5, 1], "--tolerance", "150%")) == []


def test_bad_usage(rig, normalisations):
    assert "--to float16" in rig.error("precision", normalisations, status=2)
    assert "'lots'" in rig.error(
        "precision", normalisations, "--to", "float16", "--tolerance", "lots", status=2
    )
    assert "'0.5'" in rig.error("precision", normalisations, "--to", "float16", "--margin", 0.5, status=2)
    assert "--margin" in rig.error("precision", normalisations, "--to", "int8", "--margin", 2, status=2)
    flags = ("--to", "float16", "--input", "x=ones")
    assert "no root has run" in rig.start("precision", normalisations, *flags, "--steps", 0).finish(1).err
    assert (
        "cannot write"
        in rig.start("precision", normalisations, *flags, "--keep-list", "no/k.json").finish(1).err
    )


def model(rig, body, outputs="float y", **weights):
    return write(rig, "m.onnx", f"g (float[n] x) => ({outputs}) {{ {body} }}", **weights)


def test_every_step_counts(rig):
    """Two steps of 500 overflow, each in a branch of its own."""
    rows = np.ones((500, 1), f32)
    rows[337], rows[12] = 400, -400
    np.save(rig.folder / "rows.npy", rows.ravel())
    body = "p = Relu(x) a = Mul(p, p) y = Sqrt(a) m = Neg(x) n = Relu(m) b = Mul(n, n) z = Sqrt(b)"
    root = {"model": model(rig, body, "float y, float z"), "inputs": {"x": {"file": "rows.npy", "batch": 1}}}
    flags = write_program(rig, steps=500, roots=[root]), "--to", "float16", "--strict"
    events = rig.json("precision", *flags)
    assert kept(events) == ["A", "Y", "B", "Z"]
    headroom = {e["node"]: (e["absmax"], e["step"]) for e in events if e["event"] == "headroom"}
    assert (headroom["A"], headroom["B"]) == ((160000, 337), (160000, 12))
    verdict = only(events, "precision")
    assert [verdict[key] for key in ("error", "error_with_kept", "runs", "worst_step")] == [
        "Infinity",
        0,
        500,
        12,
    ]
    assert "Of 500 runs, the worst is that of step 12" in rig.text("precision", *flags)


def test_a_parameter_that_overflows_only_early(rig):
    root = {"model": model(rig, "y = Mul(w, x)", w=f32([1e5])), "updates": {"w": "y"}}
    events = study(rig, write_program(rig, steps=3, roots=[root]), [0.5])
    assert (only(events, "constant")["example"], kept(events)) == (1e5, ["Y"])


def test_a_sequence_output_counts(rig):
    path = model(rig, "s = Mul(x, x) r = Sqrt(s) y = SequenceConstruct(r, x)", "seq(float) y")
    events = study(rig, path, [300])
    assert (only(events, "precision")["error"], kept(events)) == ("Infinity", ["S", "R"])


def test_an_integer_output_counts_beside_a_float(rig):
    """float16 has no 2049."""
    events = study(rig, model(rig, "y = Neg(x) i = Cast<to=7>(x)", "float y, int64 i"), [2049])
    assert (only(events, "precision")["error"], kept(events)) == (1, ["I"])


def test_a_part_in_another_type_is_left_alone(rig):
    path = model(rig, "d = Cast<to=11>(x) s = Mul(d, k) y = Cast<to=1>(s)", k=np.float64(2))
    assert only(study(rig, path, [3]), "precision")["error"] == 0


def test_it_fails_if_every_check_finds_another_fault(rig):
    """Each of twelve elements has a square of its own, and every rotation brings the large one to another."""
    parts = ", ".join(f"p{i}" for i in range(12))
    body = " ".join(f"s{i} = Mul(p{i}, p{i}) r{i} = Sqrt(s{i})" for i in range(12))
    path = model(
        rig, f"{parts} = Split<num_outputs=12>(x) {body} y = Concat<axis=0>({parts.replace('p', 'r')})"
    )
    flags = (
        *given(rig, x=f32([300] + [1] * 11)),
        "--to",
        "float16",
        "--keep-list",
        "keep.json",
        "--output",
        "half.onnx",
    )
    verdict = only(rig.json("precision", path, *flags, status=3), "precision")
    assert (verdict["error_with_kept"], verdict["held_out_error"], verdict["kept"]) == (
        "Infinity",
        "Infinity",
        8,
    )
    assert "No list of nodes to keep brings the error within 5%" in rig.text(
        "precision", path, *flags, status=3
    )
    assert not list(rig.folder.glob("*keep.json")) + list(rig.folder.glob("*half*"))


def test_what_was_not_studied_is_named(rig):
    def unchecked(program, x="normal"):
        flags = "precision", program, "--to", "float16", "--input", f"x={x}", "--dim", "n=8", "--steps", 3
        rig.text(*flags)
        return only(rig.json(*flags, "--strict", status=4), "unchecked")["what"]

    assert unchecked(model(rig, "y = Sqrt(x)")) == "outputs that are NaN in root 'm'"
    assert (
        unchecked(write(rig, "h.onnx", "g (float16[n] x) => (float16[n] y) { y = Neg(x) }")) == "every node"
    )
    silent = write(rig, "silent.onnx", "g (float[1] x) => () { y = Neg(x) }")
    assert (
        unchecked(write_program(rig, roots=[{"model": model(rig, "y = Neg(x)")}, {"model": silent}]))
        == "root 'silent'"
    )
    assert unchecked(model(rig, "y = Neg(x)"), "ones") == "other inputs of root 'm'"


def test_a_constant_that_is_an_output_is_converted_too(rig):
    path = model(rig, "y = Neg(x) mask = Constant<value_float=-1e9>()", "float y, float mask")
    assert kept(study(rig, path, [1])) == ["MASK"]


# ---- Inputs that it has not seen


def reasons(events):
    return {event["node"]: event["for"] for event in events if event["event"] == "keep"}


def test_what_nearly_overflows_is_kept(rig):
    """20,000 fits, but not four times over; the square of 100 fits, but not that of 400."""
    path = model(rig, "a = Mul(x, k) y = Tanh(a) s = Mul(x, x) z = Sqrt(s)", "float y, float z", k=f32(200))
    events = study(rig, path, [100, 1])
    assert only(events, "precision")["error"] == 0
    assert reasons(events) == dict.fromkeys("AYSZ", "range")
    assert kept(study(rig, path, [100, 1], "--margin", 3)) == ["S", "Z"]
    assert kept(study(rig, path, [100, 1], "--margin", 1)) == []


def test_a_residual_stream_is_kept_whole(rig):
    """Only the last term is large on this input."""
    body = """t = Tanh(x) a = Mul(t, one) s = Add(t, a) c = Cast<to=1>(s) u = Sin(c) b = Mul(u, large)
        r = Add(c, b)
        q = Tanh(r) y = Neg(q)"""
    assert kept(study(rig, model(rig, body, one=f32(1), large=f32(6e4)), [1, 2])) == list("TASCUBRQ")


def test_what_counts_or_feeds_an_integer_is_kept(rig):
    """As T5's relative positions, which are right in float16 for a short input."""
    body = """n = Size(x) p = Range(zero, n, one) f = Cast<to=1>(p) d = Div(f, three) i = Cast<to=7>(d)
        e = Gather(table, i)
        h = Tanh(x) y = Add(h, e) m = MatMul(y, w) b = Neg(m) z = ArgMax(b)"""
    weights = {
        "zero": np.int64(0),
        "one": np.int64(1),
        "three": f32(3),
        "table": f32([5, 6]),
        "w": np.eye(2, dtype=f32),
    }
    events = study(rig, model(rig, body, "float y, int64 z", **weights), [1, 2])
    assert only(events, "precision")["error"] < 1e-3
    assert reasons(events) == dict.fromkeys("FDIBZ", "integer")


def test_all_that_a_size_or_a_phase_comes_from_is_kept(rig):
    body = """h = MatMul(x, w) s = ReduceSum<keepdims=0>(h) c = Ceil(s) r = Range(zero, c, one) y = Neg(x)
        g = MatMul(x, w) a = Mul(g, rate) z = Sin(a)"""
    weights = {"zero": f32(0), "one": f32(1), "w": np.eye(2, dtype=f32), "rate": f32(1024)}
    events = study(rig, model(rig, body, "float r, float y, float z", **weights), [1, 2])
    assert reasons(events) == dict.fromkeys("HSC", "size") | dict.fromkeys("GAZ", "phase")


def test_a_list_grows_from_a_run_that_was_held_out(rig):
    """Only the last run has anything for the cancellation to lose."""
    np.save(rig.folder / "rows.npy", f32([4, 8, 8, 12, 12, 16, 0.5, 1]))
    path = model(rig, "b = Add(x, big) c = Sub(b, big) y = Neg(c)", big=f32(4096))
    root = {"model": path, "inputs": {"x": {"file": "rows.npy", "batch": 2}}}
    flags = write_program(rig, steps=4, roots=[root]), "--to", "float16", "--strict"
    verdict = only(events := rig.json("precision", *flags), "precision")
    assert (kept(events), verdict["held_out"], verdict["held_out_are_rotated"]) == (["B", "C"], 4, True)
    verdict = only(events := rig.json("precision", *flags, "--steps", 3), "precision")
    assert (kept(events), verdict["held_out"], verdict["held_out_are_rotated"]) == ([], 1, False)


def test_steps_with_the_same_input_are_no_check(rig):
    verdict = only(study(rig, model(rig, "y = Neg(x)"), [1, 2], "--steps", 8), "precision")
    assert (verdict["runs"], verdict["held_out"], verdict["held_out_are_rotated"]) == (8, 1, True)


# ---- The search


def test_errors_that_only_show_together(rig):
    """Either product gives the second element a lead, so the choice changes only if both lose it."""
    body = "a = MatMul(x, w) b = MatMul(x, w) c = Add(a, b) y = ArgMax(c)"
    events = study(rig, model(rig, body, "int64 y", w=np.diag(f32([1, 1.0004]))), [1, 1])
    assert reasons(events) == {"B": "error", "C": "integer", "Y": "integer"}
    assert (only(events, "precision")["error"], only(events, "precision")["error_with_kept"]) == (1, 0)


def test_with_no_time_the_list_is_longer_and_still_right(rig):
    path = model(rig, "a = Relu(x) b = Add(a, big) c = Sub(b, big) y = Neg(c)", big=f32(4096))
    verdict = only(events := study(rig, path, [0.5, 1], "--search-time", "0.000001ms"), "precision")
    assert verdict["ran_out_of_time"] and verdict["error_with_kept"] == 0
    assert {"B", "C"} < set(kept(events))


def test_a_loop_that_would_never_end_is_cut_short(rig):
    """In float16, adding 1 to 2,048 changes nothing."""
    body = """y = Loop<body = l (int64 i, bool go, float s) => (bool again, float next) {
        next = MatMul(s, step) a = ReduceMax<keepdims=0>(next) again = Less(a, end) }>("", yes, x)"""
    path = model(rig, body, step=f32([[1, 0], [1, 1]]), end=f32(2055), yes=True)
    events = study(rig, path, [2040, 1])
    assert (only(events, "precision")["error"], only(events, "precision")["error_with_kept"]) == (
        "Infinity",
        0,
    )


def test_runs_beyond_the_memory_budget_are_fetched_again(rig):
    """Each has 96 MiB of outputs, and only the first, which is measured last, cancels."""
    np.save(rig.folder / "rows.npy", f32([0.5, *range(4, 28, 4)]))
    body = "b = Add(x, big) y = Sub(b, big) n = Cast<to=7>(x) z = Expand(n, many)"
    path = model(rig, body, "float y, int64 z", big=f32(4096), many=[12 << 20])
    root = {"model": path, "inputs": {"x": {"file": "rows.npy", "batch": 1}}}
    events = rig.json("precision", write_program(rig, steps=7, roots=[root]), "--to", "float16")
    assert (kept(events), only(events, "precision")["worst_step"]) == (["B", "Y", "N"], 0)
