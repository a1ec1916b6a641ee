"""Faults planted at random in real models."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from runtimes import MODELS, command, image, sentence, session

GAN = Path(__file__).parents[2] / "examples/gan"
PRODUCTS = {"MatMul", "Gemm", "Conv"}
ARITHMETIC = PRODUCTS | {
    "Add",
    "Mul",
    "Div",
    "Relu",
    "Tanh",
    "Erf",
    "Softmax",
    "LayerNormalization",
    "MaxPool",
}
FAULTS_IN_EACH = 50


def prompt():
    random = np.random.default_rng(0)
    return {
        "tokens": random.integers(0, 50000, (1, 5)),
        "past": random.standard_normal((6, 2, 1, 12, 3, 64), np.float32),
    }


def pictures():
    return {"real": np.ones((32, 1, 12, 12), np.float32), "fake": np.ones((32, 144), np.float32)}


class Subject:
    """A model whose weights lie in a file of their own, so that variants of it are quick to write."""

    def __init__(self, source, inputs, folder):
        self.path, self.inputs, self.folder = folder / source.name, inputs, folder
        model = onnx.load(source)
        self.weights = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
        onnx.save(model, self.path, save_as_external_data=True, location="weights.data")
        self.model = onnx.load(self.path, load_external_data=False)

        nodes = [node for node in self.model.graph.node if node.op_type in ARITHMETIC]
        exposed = self.copy()
        exposed.graph.output.extend(helper.make_empty_tensor_value_info(node.output[0]) for node in nodes)
        onnx.save(exposed, self.path)
        values = session(self.path).run([node.output[0] for node in nodes], inputs)
        self.activations = [
            (n, x.shape) for n, x in zip(nodes, values, strict=True) if x.dtype == np.float32 and x.ndim > 1
        ]
        # Most of an embedding table is never read, so a NaN there is rightly no fault.
        read = {name for node in nodes for name in node.input}
        self.read_weights = [
            name
            for name, x in self.weights.items()
            if name in read and x.dtype == np.float32 and x.size < 3e6
        ]

    def copy(self):
        return onnx.ModelProto.FromString(self.model.SerializeToString())

    def spoil_weight(self, random):
        model, name = self.copy(), str(random.choice(self.read_weights))
        values = self.weights[name].copy()
        element = [int(random.integers(size)) for size in values.shape]
        values[tuple(element)] = np.nan
        next(t for t in model.graph.initializer if t.name == name).CopyFrom(
            numpy_helper.from_array(values, name)
        )
        return model, {"op": "Parameter", "node": name, "element": element}

    def spoil_activation(self, random, op):
        """Adds `op` of a constant to a node's result. That is 0, or nearly, in all columns but one."""
        places = [(n, shape) for n, shape in self.activations if op != "Exp" or n.op_type in PRODUCTS]
        chosen, shape = places[random.integers(len(places))]
        harmless, fatal = {"Sqrt": (0, -1), "Log": (1, -1), "Acos": (1, 2), "Exp": (-80, 100)}[op]
        operand = np.full(shape[-1], harmless, np.float32)
        operand[column := int(random.integers(shape[-1]))] = fatal
        model, result = self.copy(), chosen.output[0]
        index = list(self.model.graph.node).index(chosen)
        model.graph.node[index].output[0] = "unspoilt"
        model.graph.initializer.append(numpy_helper.from_array(operand, "operand"))
        model.graph.node.insert(index + 1, helper.make_node(op, ["operand"], ["term"], "planted"))
        model.graph.node.insert(index + 2, helper.make_node("Add", ["unspoilt", "term"], [result]))
        return model, {"op": op, "node": "planted", "element": [column]}


@pytest.mark.parametrize(
    ("source", "inputs"),
    [
        (MODELS / "minilm.onnx", lambda: sentence(length=16)),
        (MODELS / "distilgpt2.onnx", prompt),
        (MODELS / "resnet18_legacy.onnx", image),
        (GAN / "discriminator.onnx", pictures),
    ],
    ids=["minilm", "distilgpt2", "resnet18", "gan"],
)
def test_why_names_each_planted_fault(tmp_path, source, inputs):
    in_gan = source.parent == GAN
    if in_gan:
        shutil.copytree(GAN, tmp_path, dirs_exist_ok=True)
    subject, random = Subject(source, inputs(), tmp_path), np.random.default_rng(0)
    np.savez(tmp_path / "inputs.npz", **subject.inputs)
    program = (
        (tmp_path / "gan.json", "--steps", 3)
        if in_gan
        else (subject.path, "--input", tmp_path / "inputs.npz")
    )
    if in_gan:  # its shared weights are first set by the other root, and a sigmoid can absorb an infinity
        subject.read_weights = [
            name for name in subject.read_weights if not name.startswith("discriminator.")
        ]
    kinds = ["weight", "Sqrt", "Log", "weight", "Acos"] + ["Exp"] * (not in_gan)
    wrong = []
    for fault in range(FAULTS_IN_EACH):
        kind = kinds[fault % len(kinds)]
        model, planted = (
            subject.spoil_weight(random) if kind == "weight" else subject.spoil_activation(random, kind)
        )
        onnx.save(model, subject.path)
        events = command("run", *program, "--watch", "fault", "--why", status=3)
        causes = [{key: event[key] for key in planted} for event in events if event["event"] == "cause"]
        if causes != [planted]:
            wrong.append((fault, planted, causes))
    assert wrong == []
