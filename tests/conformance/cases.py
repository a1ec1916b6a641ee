"""Writing test cases in ONNX's layout, and running them through the C harness."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

TOOLS = Path(os.environ.get("CONFORMANCE", "build/tests/conformance"))
MICROSOFT = "com.microsoft"


def run_cases(folders, rtol=1e-3, atol=1e-7, abuse=False):
    """Gives each case's outcome and reason, by name."""
    command = [TOOLS / "run_cases", *["--abuse"] * abuse, str(rtol), str(atol), *folders]
    # A senseless size must fail as it does without the sanitizer.
    variables = {"ASAN_OPTIONS": "allocator_may_return_null=1"} | dict(os.environ)
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stdout[-200:] + done.stderr
    rows = [line.split("\t") for line in done.stdout.splitlines()]
    assert len(rows) == len(folders)
    return {name: (outcome, reason) for name, outcome, reason in rows}


def declare(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def in_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def make_model(nodes, inputs, outputs, opset=21, functions=(), weights=()):
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    if nodes[0].op_type == "MultiHeadAttention" and len(results) == 4:  # onnxruntime cannot infer its type
        results[3] = helper.make_tensor_value_info(outputs[3], onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "case", [declare(*item) for item in inputs.items()], results, weights)
    opsets = [
        helper.make_opsetid("", opset),
        helper.make_opsetid("local", 1),
        helper.make_opsetid(MICROSOFT, 1),
    ]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)


def write_graph(folder, nodes, inputs, outputs, expected=None, opset=21, functions=(), weights=()):
    """Without `expected`, onnxruntime says what the outputs should be."""
    model = make_model(nodes, inputs, outputs, opset, functions, weights)
    if expected is None:
        expected = in_onnxruntime(model, inputs)
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for kind, arrays in (("input", inputs.values()), ("output", expected)):
        for i, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(np.asarray(array)), data / f"{kind}_{i}.pb")
    return folder


def one_node(op, *arrays, outputs=1, constants=(), **attributes):
    """Its nodes, inputs, outputs and weights. An input that is None is left out, and those that are placed
    in `constants` are weights. `outputs` is their number, or the places of those that are wanted."""
    names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
    inputs = {name: np.asarray(array) for name, array in zip(names, arrays, strict=True) if name}
    weights = [numpy_helper.from_array(inputs.pop(names[i]), names[i]) for i in constants if names[i]]
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    results = [f"y{i}" if i in wanted else "" for i in range(max(wanted) + 1)]
    attributes = {name.rstrip("_"): value for name, value in attributes.items()}  # for one called "opset"
    node = helper.make_node(op, names, results, **attributes)
    return [node], inputs, list(filter(None, results)), weights


def write_node(folder, op, *arrays, expected=None, opset=21, **options):
    *graph, weights = one_node(op, *arrays, **options)
    return write_graph(folder, *graph, expected, opset, weights=weights)


class Batch:
    """Collects cases, and runs them together."""

    def __init__(self, folder):
        self.folder, self.cases, self.random = folder, {}, np.random.default_rng(0)

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def integers(self, low, high, *shape, dtype=np.int64):
        return self.random.integers(low, high, shape).astype(dtype)

    def place(self, description):
        folder = self.folder / str(len(self.cases))
        self.cases[folder] = description
        return folder

    def add(self, op, *arrays, **options):
        shapes = [None if array is None else np.shape(array) for array in arrays]
        attributes = {name: value for name, value in options.items() if name != "expected"}
        write_node(self.place(f"{op} {shapes} {attributes}"), op, *arrays, **options)

    def check(self, rtol=1e-4, atol=1e-5, abuse=False):
        results = run_cases(list(self.cases), rtol, atol, abuse)
        wrong = [
            f"{what}: {results[f.name][1]}"
            for f, what in self.cases.items()
            if results[f.name][0] != "passed"
        ]
        assert results
        assert not wrong, "\n".join(wrong)
