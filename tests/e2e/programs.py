"""Small programs whose values are known."""

import json

import numpy as np
from harness import node, save_model, value
from onnx import helper

X = np.array([[1, 2, 3], [-4, 5, -6]], np.float32)
W = np.array([[0.5, -1], [2, 0.25], [1, 0.125]], np.float32)
FOREVER = ("--steps", 10**12)


def logarithm(folder):
    """log(x @ w), which is NaN in one place. Gives the arguments for `run`."""
    nodes = [
        node("MatMul", ["x", "w"], "product", "/layer/matmul"),
        node("Log", ["product"], "logged", "/layer/log"),
        node("Neg", ["logged"], "y", "/head/neg"),
    ]
    trace = '  File "net.py", line 12, in forward\n    return torch.log(product)\n'
    nodes[1].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    np.save(folder / "x.npy", X)
    model = save_model(folder / "logarithm.onnx", nodes, [value("x", [2, 3])], [value("y", [2, 2])], {"w": W})
    return model, "--input", "x=x.npy"


def counter(folder):
    """Root `count` adds 1 to the shared `n` each step, and root `report` doubles it every third."""
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)
    nodes = [node("Add", ["n", "one"], "next", "add"), node("Neg", ["next"], "negated", "neg")]
    outputs = [value("next", [1]), value("negated", [1])]
    save_model(folder / "count.onnx", nodes, [], outputs, {"n": zero, "one": one})
    nodes = [node("Add", ["n", "n"], "doubled", "double")]
    save_model(folder / "report.onnx", nodes, [], [value("doubled", [1])], {"n": zero})
    roots = [
        {"name": "count", "model": "count.onnx", "updates": {"n": "next"}},
        {"name": "report", "model": "report.onnx", "every": 3},
    ]
    (folder / "counter.json").write_text(json.dumps({"steps": 10, "shared": ["n"], "roots": roots}))
    return folder / "counter.json"


def loop(folder):
    """Doubles 1 three times, in a Loop."""
    body = helper.make_graph(
        [node("Add", ["carried", "carried"], "twice", "double"), node("Identity", ["go"], "again", "keep")],
        "body",
        [value("i", [], np.int64), value("go", [], bool), value("carried", [1])],
        [value("again", [], bool), value("twice", [1])],
    )
    nodes = [
        node("Loop", ["trips", "yes", "one"], "eight", "loop", body=body),
        node("Neg", ["eight"], "y", "after"),
    ]
    parameters = {"trips": np.int64(3), "yes": True, "one": np.ones(1, np.float32)}
    return save_model(folder / "loop.onnx", nodes, [], [value("y", [1])], parameters)


def holding(folder, array, name="t"):
    """A model with one parameter, to be read while it waits at the start."""
    nodes = [node("Shape", [name], "y", f"shape of {name}")]
    return save_model(folder / "holding.onnx", nodes, [], [value("y", None, np.int64)], {name: array})


def ramp(folder, count):
    """`ramp` is 0, 1, ... count - 1 as int32, after one step."""
    nodes = [node("Range", ["zero", "count", "one"], "ramp"), node("Shape", ["ramp"], "y")]
    parameters = {"zero": np.int32(0), "count": np.int32(count), "one": np.int32(1)}
    return save_model(folder / "ramp.onnx", nodes, [], [value("y", [1], np.int64)], parameters)
