"""Writes the models that the browser's tests and timings run: models.py FOLDER NAME..."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MARKUP = '<img src=x onerror="document.title=1"> a*b, c'


def node(op, inputs, output, name=None, **attributes):
    return helper.make_node(op, inputs, [output], name=name or output, **attributes)


def typed(name, dtype=TensorProto.FLOAT, shape=None):
    return helper.make_tensor_value_info(name, dtype, shape)


def save(path, nodes, outputs, weights, inputs=()):
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, path.stem, inputs, [typed(name) for name in outputs], initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)


def views(path):
    """One of each thing to look at. `grid[i, j, k]` is 100 i + 10 j + k, but for three bad elements."""
    grid = np.fromfunction(lambda i, j, k: 100 * i + 10 * j + k, (3, 4, 5), dtype=np.float32)
    grid[0, 1, 2], grid[1, 0, 4], grid[2, 3, 0] = np.nan, np.inf, -np.inf
    y, x = np.mgrid[-1:1:32j, -1:1:32j]
    pictures = [[np.cos((n + 1) * np.hypot(x, y) + c) for c in range(3)] for n in range(18)]
    body = helper.make_graph(
        [node("Add", ["sum", "one"], "grown"), node("Identity", ["again"], "still")],
        "body",
        [typed("i", TensorProto.INT64, []), typed("again", TensorProto.BOOL, []), typed("sum")],
        [typed("still", TensorProto.BOOL, []), typed("grown")],
    )
    nodes = [
        node("Identity", ["stored"], "grid", "block/copy/Identity"),
        node("Cast", ["grid"], "half", "block/copy/Cast", to=TensorProto.FLOAT16),
        node("Cast", ["grid"], "brain", "block/Cast", to=TensorProto.BFLOAT16),
        node("LeakyRelu", ["photos"], "pictures", alpha=0.5),
        node("Loop", ["trips", "yes", "one"], "total", "repeat", body=body),
        node("Neg", ["total"], MARKUP),
    ]
    frames = (
        'File "train.py", line 7, in main\n    net(x)\nFile "net.py", line 42, in forward\n    y = leaky(x)'
    )
    nodes[3].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=frames)
    weights = {"stored": grid, "photos": np.float32(pictures), "trips": 3, "yes": True, "one": np.float32(1)}
    save(path, nodes, ["half", "brain", "pictures", MARKUP], weights)


def counter(path):
    """A parameter that gains [1, 2, 3, 400] at each step."""
    nodes = [node("Add", ["w", "gain"], "next"), node("ReduceMin", ["next"], "least", keepdims=0)]
    save(path, nodes, ["next", "least"], {"w": np.zeros(4, np.float32), "gain": np.float32([1, 2, 3, 400])})
    program = {"steps": 10**9, "roots": [{"name": "count", "model": path.name, "updates": {"w": "next"}}]}
    path.with_suffix(".json").write_text(json.dumps(program))


def faulty(path):
    """`w` falls by [0, 1] at each step, so its second element is 0 at step 5, and has no logarithm."""
    nodes = [
        node("Sub", ["w", "fall"], "next"),
        node("Log", ["w"], "logs", "loss/Log"),
        node("Transpose", ["logs"], "copied", "loss/Transpose"),
        node("Mul", ["copied", "w"], "entropy", "loss/Mul"),
        node("Exp", ["fall"], "aside"),
    ]
    nodes[1].metadata_props.add(
        key="pkg.torch.onnx.stack_trace", value='File "loss.py", line 9, in entropy\n    w * log(w)'
    )
    save(path, nodes, ["next", "entropy", "aside"], {"w": np.float32([9, 5]), "fall": np.float32([0, 1])})
    program = {"steps": 10, "roots": [{"name": "train", "model": path.name, "updates": {"w": "next"}}]}
    path.with_suffix(".json").write_text(json.dumps(program))


def count(path):
    """`w` starts as [0, 1, 2, 3] and gains 1 at each step, and loss = sum(2 * w * x)."""
    nodes = [
        node("Mul", ["w", "x"], "product"),
        node("Add", ["product", "product"], "doubled"),
        node("ReduceSum", ["doubled"], "loss", keepdims=0),
        node("Add", ["w", "one"], "next"),
    ]
    weights = {"w": np.float32([0, 1, 2, 3]), "one": np.float32(1)}
    save(path, nodes, ["loss", "next"], weights, [typed("x", shape=[4])])
    root = {"model": path.name, "inputs": {"x": {"value": 1}}, "updates": {"w": "next"}}
    path.with_suffix(".json").write_text(json.dumps({"steps": 1000, "roots": [root]}))


def pole(path):
    """A loop of acc = 2 * acc + i, whose q = acc / (i - 3) is infinite in iteration 3."""
    nodes = [
        node("Cast", ["i"], "f", to=TensorProto.FLOAT),
        node("Add", ["before", "before"], "twice"),
        node("Add", ["twice", "f"], "acc"),
        node("Sub", ["f", "three"], "d"),
        node("Div", ["acc", "d"], "q"),
        node("Identity", ["again"], "still"),
    ]
    inputs = [typed("i", TensorProto.INT64, []), typed("again", TensorProto.BOOL, []), typed("before")]
    body = helper.make_graph(
        nodes, "body", inputs, [typed("still", TensorProto.BOOL, []), *map(typed, ["acc", "q"])]
    )
    loop = helper.make_node("Loop", ["trips", "yes", "one"], ["last", "quotients"], name="loop", body=body)
    weights = {"trips": 6, "yes": True, "one": np.float32(1), "three": np.float32(3)}
    save(path, [loop], ["last", "quotients"], weights)


def digits(path):
    """Tensors that are hard to show truly."""
    spotted = np.ones((1, 3, 200, 200), np.float32)
    spotted[0, 0, 50, 50] = spotted[0, 0, 150, 150] = np.nan
    weights = {
        "near": np.float32(1 + np.arange(12) / 1e5).reshape(4, 3),
        "wide": np.array([[1e300, 1e-300]]),
        "whole": np.int64([0, 0]),
        "spotted": spotted,
    }
    copies = [node("Identity", [name], f"{name}_copy") for name in weights]
    save(path, copies, [copy.name for copy in copies], weights)


def squares(path, shift=1):
    """The root of a square, which overflows float16 on the way."""
    nodes = [
        node("Mul", ["x", "x"], "square"),
        node("Sqrt", ["square"], "size"),
        node("Add", ["size", "shift"], "shifted"),
    ]
    weights = {"x": np.float32([3, 400]), "shift": np.float32([1e-9, shift])}
    save(path, nodes, ["shifted"], weights)


def other_squares(path):
    squares(path, shift=101)


def negative(path):
    save(path, [node("Neg", ["x"], "y")], ["y"], {}, [typed("x", shape=[2])])


def chain(path, length=100_000):
    """Names with no hierarchy, and a skip connection every ten nodes."""
    nodes = [node("Relu", ["x"], "n0")]
    for i in range(1, length):
        op, inputs = ("Max", [i - 1, i - 10]) if i % 10 == 0 else ("Relu", [i - 1])
        nodes.append(node(op, [f"n{j}" for j in inputs], f"n{i}"))
    save(path, nodes, [f"n{length - 1}"], {}, [typed("x", shape=[4, 8])])


def short_chain(path):
    chain(path, 350)


def plane(path, side=2048):
    """Finite, but for one NaN at [side - 300, 1234], where a sum under a root is negative."""
    wave = np.sin(np.linspace(0, 20, side, dtype=np.float32)) + 3
    rows, columns = wave.copy(), wave.copy()
    rows[side - 300] = columns[1234] = -1
    nodes = [node("Add", ["rows", "columns"], "sums"), node("Sqrt", ["sums"], "plane")]
    save(path, nodes, ["plane"], {"rows": rows[:, None], "columns": columns[None, :]})


def slow(path):
    """Healthy steps that take long enough to be interrupted."""
    ones = np.ones(1024, np.float32)
    nodes = [node("Add", ["rows", "columns"], "sums"), node("Sqrt", ["sums"], "plane")]
    save(path, nodes, ["plane"], {"rows": ones[:, None], "columns": ones[None, :]})
    program = {"steps": 10**9, "roots": [{"name": "slow", "model": path.name}]}
    path.with_suffix(".json").write_text(json.dumps(program))


def gibibyte(path):
    plane(path, 16384)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:]:
        globals()[name](folder / f"{name}.onnx")
