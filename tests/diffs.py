"""What the tests of `graphstep diff` share."""

import numpy as np
import onnx
from harness import node, only, save_model, value
from onnx import helper


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def renamed(path, prefix):
    """The same model, with no name in common."""

    def rename(graph):
        for named in [*graph.input, *graph.output, *graph.initializer, *graph.node]:
            named.name = prefix + named.name
        for each in graph.node:
            for names in (each.input, each.output):
                names[:] = [name and prefix + name for name in names]
            for attribute in each.attribute:
                rename(attribute.g)

    model = onnx.load(path)
    rename(model.graph)
    onnx.save(model, path)
    return path


class Bench:
    def __init__(self, rig):
        self.rig, self.count = rig, 0

    def model(self, nodes, x, parameters=None, outputs=("y",), dtype=np.float32):
        self.count += 1
        self.x = x
        results = [value(name, None, dtype) for name in outputs]
        path = self.rig.folder / f"model{self.count}.onnx"
        return save_model(path, nodes, [value("x", x.shape, x.dtype)], results, parameters)

    def diff(self, ours, theirs, *flags, status=3):
        np.save(self.rig.folder / "x.npy", self.x)
        self.events = self.rig.json("diff", ours, theirs, "--input", "x=x.npy", *flags, status=status)
        return [event for event in self.events if event["event"] == "divergence"]

    def agree(self, ours, theirs, *flags):
        assert self.diff(ours, theirs, "--all", "--strict", *flags, status=0) == []
        return only(self.events, "pairing")


def error_of(ours, theirs):
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


def branching(bench, offset):
    def branch(op):
        return helper.make_graph([node(op, ["x"], op)], op, [], [value(op, [1])])

    nodes = [
        node("Add", ["x", "offset"], "moved"),
        node("Greater", ["moved", "one"], "large"),
        node("If", ["large"], "y", then_branch=branch("Sin"), else_branch=branch("Cos")),
    ]
    return bench.model(nodes, np.float32([0.5]), {"offset": np.float32(offset), "one": np.float32(1)})


def loop(bench, trips, op="Sin"):
    nodes = [
        node("Identity", ["go"], "again"),
        node("Mul", ["a", "k"], "scaled"),
        node(op, ["scaled"], "next"),
    ]
    inputs = [value("i", [], np.int64), value("go", [], bool), value("a", [3])]
    body = helper.make_graph(nodes, "body", inputs, [value("again", [], bool), value("next", [3])])
    nodes = [node("Loop", ["trips", "", "x"], "l", body=body), node("Exp", ["l"], "y")]
    return bench.model(nodes, normal(0, 3), {"trips": np.array(trips), "k": np.float32(1.5)})
