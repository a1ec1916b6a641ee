"""`graphstep precision`. Expected numbers are worked by hand."""

import json

import numpy as np
import pytest
from graphs import write, write_program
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


def test_it_fails_if_no_list_is_enough(rig):
    """The weight is an output, so it is clamped whatever is kept."""
    path = model(rig, "y = Neg(x)", "float y, float w", w=f32(131008))
    flags = "--to", "float16", "--constants", "clamp", "--input", "x=ones", "--keep-list", "keep.json"
    assert only(rig.json("precision", path, *flags, status=3), "precision")["error_with_kept"] == 0.5
    assert "No list of nodes to keep brings the error within 5%" in rig.text(
        "precision", path, *flags, status=3
    )
    assert not (rig.folder / "keep.json").exists()


def test_what_was_not_studied_is_named(rig):
    def unchecked(program):
        flags = "precision", program, "--to", "float16", "--input", "x=ones"
        rig.text(*flags)
        return only(rig.json(*flags, "--strict", status=4), "unchecked")["what"]

    assert unchecked(model(rig, "n = Neg(x) y = Sqrt(n)")) == "outputs that are NaN in root 'm'"
    assert (
        unchecked(write(rig, "h.onnx", "g (float16[1] x) => (float16[1] y) { y = Neg(x) }")) == "every node"
    )
    silent = write(rig, "silent.onnx", "g (float[1] x) => () { y = Neg(x) }")
    assert (
        unchecked(write_program(rig, roots=[{"model": model(rig, "y = Neg(x)")}, {"model": silent}]))
        == "root 'silent'"
    )


def test_a_constant_that_is_an_output_is_converted_too(rig):
    path = model(rig, "y = Neg(x) mask = Constant<value_float=-1e9>()", "float y, float mask")
    assert kept(study(rig, path, [1])) == ["MASK"]
