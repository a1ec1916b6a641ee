"""Writes the demo: a small GAN that learns to draw rings, as three ONNX roots and a program file.

Its loss is cross-entropy as a textbook prints it, y log p + (1 - y) log(1 - p). Real images are
brighter than the generator's Tanh can draw, so the discriminator grows ever surer of them, until for one
of them p rounds to 1. The term that y should switch off is then 0 * -inf.

    python examples/gan/write.py [FOLDER]
"""

import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

SIDE, NOISE, HIDDEN, BATCH, IMAGES, SAMPLES = 12, 8, 32, 32, 256, 16
PIXELS = SIDE * SIDE
LAYERS = {"generator": [NOISE, HIDDEN, PIXELS], "discriminator": [PIXELS, HIDDEN, 1]}
LEARNING_RATES = {"generator": 0.002, "discriminator": 0.004}
LEAK = 0.2
TOP = ("<module>", "main")

Array = NDArray[np.float32]


class Root:
    """One ONNX graph under construction. Nodes are named by scope, and carry their lines in this file."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        self.graph = onnx.GraphProto(name="gan")
        self.scopes: list[str] = []
        self.updates: dict[str, str] = {}

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        self.scopes.append(name)
        yield
        self.scopes.pop()

    def input(self, name: str, *shape: int) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def output(self, name: str) -> str:
        self.graph.output.append(helper.make_empty_tensor_value_info(name))
        return name

    def parameter(self, name: str, value: NDArray[Any]) -> str:
        if all(known.name != name for known in self.graph.initializer):
            self.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def weight(self, name: str) -> str:
        return self.parameter(name, self.weights[name])

    def op(self, op: str, *operands: str | float, out: str = "", **attributes: Any) -> str:
        inputs = [
            x if isinstance(x, str) else self.parameter(f"{x:g}", np.array(x, np.float32)) for x in operands
        ]
        stem = "/".join([*self.scopes, op])
        count = sum(node.name.split("#")[0] == stem for node in self.graph.node)
        name = f"{stem}#{count + 1}" if count else stem
        node = helper.make_node(op, inputs, [out or f"{name}.out"], name, **attributes)
        frames = [f for f in traceback.extract_stack()[:-1] if f.filename == __file__ and f.name not in TOP]
        trace = "".join(
            f'File "examples/gan/write.py", line {f.lineno}, in {f.name}\n    {f.line}\n' for f in frames
        )
        helper.set_metadata_props(node, {"pkg.torch.onnx.stack_trace": trace})
        self.graph.node.append(node)
        return str(node.output[0])

    def save(self, path: Path) -> None:
        model = helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
        onnx.save(onnx.shape_inference.infer_shapes(model, strict_mode=True), path)


class Network:
    """Two layers with a leaky Relu between them, and their gradients."""

    def __init__(self, root: Root, name: str, x: str) -> None:
        self.root, self.name, self.x = root, name, x
        with root.scope(f"{name}/hidden"):
            self.before = root.op("Gemm", x, self.weight("w1"), self.weight("b1"))
            self.hidden = root.op("LeakyRelu", self.before, alpha=LEAK, out=f"{name}.hidden")
        with root.scope(f"{name}/output"):
            self.logits = root.op(
                "Gemm", self.hidden, self.weight("w2"), self.weight("b2"), out=f"{name}.logits"
            )

    def weight(self, name: str) -> str:
        return self.root.weight(f"{self.name}.{name}")

    def hidden_gradient(self, grad: str) -> str:
        op = self.root.op
        slope = op("Where", op("Greater", self.before, 0), 1, LEAK)
        return op("Mul", op("Gemm", grad, self.weight("w2"), transB=1), slope, out=f"{self.name}.hidden.grad")

    def input_gradient(self, grad: str) -> str:
        with self.root.scope(f"backward/{self.name}"):
            return self.root.op(
                "Gemm", self.hidden_gradient(grad), self.weight("w1"), transB=1, out=f"{self.x}.grad"
            )

    def train(self, grad: str) -> None:
        root = self.root
        with root.scope(f"backward/{self.name}"):
            rows = root.parameter("batch_axis", np.array([0]))
            for layer, x, y_grad in ((2, self.hidden, grad), (1, self.x, self.hidden_gradient(grad))):
                root.op("Gemm", x, y_grad, transA=1, out=f"{self.name}.w{layer}.grad")
                root.op("ReduceSum", y_grad, rows, keepdims=0, out=f"{self.name}.b{layer}.grad")
        for name in ("w1", "b1", "w2", "b2"):
            with root.scope(f"optimizer/{name}"):
                rmsprop(root, self.weight(name), LEARNING_RATES[self.name])


def rmsprop(root: Root, weight: str, rate: float) -> None:
    op, grad = root.op, f"{weight}.grad"
    power = root.parameter(f"rmsprop.{weight}", np.full_like(root.weights[weight], 1e-4))
    new_power = op("Add", op("Mul", power, 0.99), op("Mul", op("Mul", grad, grad), 0.01), out=f"{power}.next")
    step = op("Div", op("Mul", grad, rate), op("Add", op("Sqrt", new_power), 1e-8))
    root.updates[weight] = root.output(op("Sub", weight, step, out=f"{weight}.next"))
    root.updates[power] = root.output(new_power)


def naive_loss(root: Root, logits: str, labels: Array) -> str:
    """Adds the loss, and gives its gradient at the logits."""
    op = root.op
    y = root.parameter("labels", labels)
    with root.scope("loss"):
        p = op("Sigmoid", logits, out="p_real")
        q = op("Sub", 1, p, out="p_fake")
        not_y = op("Sub", 1, y)
        log_p = op("Log", p, out="log_p_real")
        log_q = op("Log", q, out="log_p_fake")
        likelihood = op("Add", op("Mul", y, log_p), op("Mul", not_y, log_q))
        root.output(op("Neg", op("ReduceMean", likelihood, keepdims=0), out="loss"))
    with root.scope("backward/loss"):
        p_grad = op("Div", op("Sub", op("Div", not_y, q), op("Div", y, p)), len(labels), out=f"{p}.grad")
        return op("Mul", p_grad, op("Mul", p, q), out=f"{logits}.grad")


def draw(root: Root, count: int) -> tuple[Network, str]:
    generator = Network(root, "generator", root.input("noise", count, NOISE))
    with root.scope("generator/output"):
        return generator, root.op("Tanh", generator.logits, out="fake")


def train_generator(root: Root) -> None:
    generator, fake = draw(root, BATCH)
    critic = Network(root, "discriminator", root.output(fake))
    fake_grad = critic.input_gradient(naive_loss(root, critic.logits, np.ones((BATCH, 1), np.float32)))
    with root.scope("backward/generator"):
        slope = root.op("Sub", 1, root.op("Mul", fake, fake))
        grad = root.op("Mul", fake_grad, slope, out=f"{generator.logits}.grad")
    generator.train(grad)


def train_discriminator(root: Root) -> None:
    with root.scope("batch"):
        real = root.op("Flatten", root.input("real", BATCH, 1, SIDE, SIDE))
        both = root.op("Concat", real, root.input("fake", BATCH, PIXELS), axis=0, out="real_and_fake")
    critic = Network(root, "discriminator", both)
    critic.train(naive_loss(root, critic.logits, np.repeat(np.array([[1], [0]], np.float32), BATCH, axis=0)))


def sample(root: Root) -> None:
    shape = root.parameter("image_shape", np.array([SAMPLES, 1, SIDE, SIDE]))
    root.output(root.op("Reshape", draw(root, SAMPLES)[1], shape, out="images"))


def rings(random: np.random.Generator) -> Array:
    """Rings of several sizes and places, standardised as images often are."""
    y, x = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2
    dx, dy, growth = random.uniform(-1, 1, (3, IMAGES, 1, 1, 1))
    off_ring = np.hypot(x - dx, y - dy) - (3.2 + 0.8 * growth)
    images = np.exp(-(off_ring**2))
    return np.asarray((images - images.mean()) / images.std(), np.float32)


def first_weights(random: np.random.Generator) -> dict[str, Array]:
    weights = {}
    for network, sizes in LAYERS.items():
        for layer in (1, 2):
            shape = sizes[layer - 1 : layer + 1]
            weights[f"{network}.w{layer}"] = random.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
            weights[f"{network}.b{layer}"] = np.zeros(shape[1], np.float32)
    return weights


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    np.save(folder / "rings.npy", rings(random))
    weights = first_weights(random)
    noise = {"noise": {"generate": "normal"}}
    batch = {"real": {"file": "rings.npy", "batch": BATCH}, "fake": {"from": "generator:fake"}}
    entries = []
    for name, build, settings in (
        ("generator", train_generator, {"inputs": noise}),
        ("discriminator", train_discriminator, {"inputs": batch}),
        ("sample", sample, {"inputs": noise, "every": 25}),
    ):
        root = Root(weights)
        build(root)
        root.save(folder / f"{name}.onnx")
        updates = {"updates": root.updates} if root.updates else {}
        entries.append({"name": name, "model": f"{name}.onnx", **settings, **updates})
    program = {"steps": 3000, "shared": ["generator.*", "discriminator.*"], "roots": entries}
    (folder / "gan.json").write_text(json.dumps(program, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
