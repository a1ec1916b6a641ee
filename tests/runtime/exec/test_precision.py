"""`graphstep precision`. Expected numbers are worked by hand."""

import json

import numpy as np
import pytest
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
