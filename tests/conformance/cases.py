"""Writing test cases in ONNX's layout, and running them through the C harness."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

TOOLS = Path(os.environ.get("CONFORMANCE", "build/tests/conformance"))


def run_cases(folders, rtol=1e-3, atol=1e-7, abuse=False):
    """Gives each case's outcome and reason, by name."""
    command = [TOOLS / "run_cases", *["--abuse"] * abuse, str(rtol), str(atol), *folders]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stdout[-200:] + done.stderr
    rows = [line.split("\t") for line in done.stdout.splitlines()]
    assert len(rows) == len(folders)
    return {name: (outcome, reason) for name, outcome, reason in rows}


def declare(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def write_graph(folder, nodes, inputs, outputs, expected=None, opset=21, functions=()):
    """Without `expected`, onnxruntime says what the outputs should be."""
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "case", [declare(*item) for item in inputs.items()], results)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)
    if expected is None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for kind, arrays in (("input", inputs.values()), ("output", expected)):
        for i, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(np.asarray(array)), data / f"{kind}_{i}.pb")
    return folder


def write_node(folder, op, *arrays, outputs=1, expected=None, opset=21, **attributes):
    """An input that is None is left out."""
    names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
    inputs = {name: np.asarray(array) for name, array in zip(names, arrays, strict=True) if name}
    results = [f"y{i}" for i in range(outputs)]
    return write_graph(
        folder, [helper.make_node(op, names, results, **attributes)], inputs, results, expected, opset
    )
