"""Extracted test cases must pass ONNX's checker, and give their recorded outputs in onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import node, only, save_model, value
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

X = np.float32([[1, -2, 3], [4, 5, -6]])


def stop_at(rig, model, x, *flags):
    np.save(rig.folder / "x.npy", x)
    rig.attach(model, "--input", "x=x.npy", *flags)
    assert only(rig.json("continue"), "stop")


def extract(rig, *arguments):
    """The model, its inputs and its outputs."""
    folder = rig.folder / f"case{len(rig.processes)}"
    rig.json("extract", *arguments, "--output", folder)
    model = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    inputs, outputs = (
        {
            each.name: numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{side}_{i}.pb"))
            for i, each in enumerate(getattr(model.graph, side))
        }
        for side in ("input", "output")
    )
    computed = onnxruntime.InferenceSession(model.SerializeToString()).run(list(outputs), inputs)
    for theirs, ours in zip(computed, outputs.values(), strict=True):
        assert_allclose(ours, theirs, rtol=1e-5, strict=True)
    return model, inputs, outputs


def ops(model):
    return [each.op_type for each in model.graph.node]


def test_a_node_with_its_inputs_weights_and_attributes(served):
    w = np.float32([[1, 0, 2], [0, 3, 1]])
    nodes = [
        node("Neg", ["x"], "n"),
        node("Gemm", ["n", "w"], "g", alpha=0.5, transA=0, transB=1),
        node("Constant", [], "pads", value=numpy_helper.from_array(np.array([0, 1, 0, 1]))),
        node("Pad", ["g", "pads", ""], "p", mode="edge"),
        node("Transpose", ["p"], "t", perm=[1, 0]),
        node("Mul", ["t", "t"], "y"),
    ]
    model = save_model(served.folder / "m.onnx", nodes, [value("x", [2, 3])], [value("y", None)], {"w": w})
    stop_at(served, model, X, "--watch", "max > 0 on y")
    case, inputs, outputs = extract(served, "--node", "make_g")
    assert (ops(case), [each.name for each in case.graph.initializer]) == (["Gemm"], ["w"])
    assert_array_equal(inputs["n"], -X)
    assert_array_equal(outputs["g"], -0.5 * X @ w.T)
    for name, operands in (("make_p", ["g"]), ("make_t", ["p"]), ("make_y", ["t"])):
        assert list(extract(served, "--node", name)[1]) == operands
    assert "did you mean 'make_" in served.error("extract", "--node", "make_q", "--output", "nothing")


def test_the_path_of_a_cause(served):
    nodes = [
        node("Abs", ["x"], "bystander"),
        node("Sqrt", ["x"], "root"),
        node("Transpose", ["root"], "turned"),
        node("MatMul", ["bystander", "turned"], "y"),
    ]
    model = save_model(served.folder / "m.onnx", nodes, [value("x", [2, 3])], [value("y", None)])
    stop_at(served, model, X, "--watch", "nan on y")
    case, inputs, outputs = extract(served, "y")
    assert ops(case) == ["Sqrt", "Transpose", "MatMul"]
    assert list(inputs) == ["x", "bystander"]
    assert np.isnan(outputs["y"]).all()
    assert "is finite" in served.error("extract", "bystander", "--output", "nothing")


@pytest.fixture
def looping(served):
    """Five times a = Sqrt(a) - |x|, from 9."""
    nodes = [
        node("Identity", ["go"], "again"),
        node("Sqrt", ["a"], "root"),
        node("Sub", ["root", "step"], "next"),
    ]
    inputs = [value("i", [], np.int64), value("go", [], bool), value("a", [1])]
    body = helper.make_graph(nodes, "body", inputs, [value("again", [], bool), value("next", [1])])
    nodes = [
        node("Abs", ["x"], "step"),
        node("Loop", ["trips", "", "first"], "l", body=body),
        node("Neg", ["l"], "y"),
    ]
    parameters = {"trips": np.array(5), "first": np.float32([9])}
    model = save_model(served.folder / "m.onnx", nodes, [value("x", [1])], [value("y", [1])], parameters)
    stop_at(served, model, np.float32([2]), "--watch", "nan on y")
    return served


def test_a_loop_takes_its_body_and_what_that_captures(looping):
    case, inputs, _ = extract(looping, "--node", "make_l")
    assert (ops(case), inputs) == (["Loop"], {"step": 2})


def test_a_path_through_iterations_is_laid_out_flat(looping):
    case, _, outputs = extract(looping, "y")
    assert ops(case)[-7:] == ["Sqrt", "Sub"] * 3 + ["Neg"]
    assert np.isnan(outputs["y"])


def test_a_function_is_written_out_in_place(served):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("mine", 1)]
    body = [node("Mul", ["a", "a"], "square"), node("Add", ["square", "a"], "b")]
    function = helper.make_function("mine", "Grow", ["a"], ["b"], body, opsets[:1])
    graph = helper.make_graph(
        [node("Grow", ["x"], "y", domain="mine")], "g", [value("x", [2, 3])], [value("y", [2, 3])]
    )
    onnx.save(helper.make_model(graph, opset_imports=opsets, functions=[function]), served.folder / "m.onnx")
    stop_at(served, "m.onnx", X, "--watch", "max > 0 on y")
    assert_array_equal(extract(served, "--node", "make_y")[2]["y"], X * X + X)


def test_an_earlier_step_and_packed_weights(served):
    weights = helper.make_tensor("w", TensorProto.INT4, [3], [-8, 7, -1])
    nodes = [node("DequantizeLinear", ["w", "x"], "y")]
    graph = helper.make_graph(nodes, "g", [value("x", [])], [value("y", [3])], [weights])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), served.folder / "m.onnx")
    served.attach("m.onnx", "--input", "x=normal", "--steps", 4, "--watch", "step > 2 on y")
    served.json("continue")
    _, inputs, outputs = extract(served, "--node", "make_y", "--step", 1)
    assert_array_equal(outputs["y"], np.float32([-8, 7, -1]) * inputs["x"])
    assert inputs["x"] != extract(served, "--node", "make_y")[1]["x"]
