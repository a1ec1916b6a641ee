"""A small network as MindSpore would compile it, with numpy for its kernels: a root that trains, and one that
evaluates."""

import numpy as np

DTYPES = {"bool": 1, "int32": 4, "int64": 5, "uint8": 6, "float16": 10, "float32": 11}
LOG, MATMUL = "Default/net-Net/Log-op0", "Default/net-Net/fc-Dense/MatMul-op1"
TANH, RELU, LOSS = (
    "Default/net-Net/Tanh-op2",
    "Default/net-Net/ReLUV2-op3",
    "Default/loss-Loss/ReduceMean-op4",
)
GRADIENT = "Gradients/Default/net-Net/fc-Dense/gradMatMul/MatMul-op5"
UPDATE = "Default/optimizer-Momentum/ApplyMomentum-op6"
SCORES, SIGMOID = "Default/fc-Dense/MatMul-op7", "Default/Sigmoid-op8"
STACK = (
    "# In file /opt/lib/site-packages/mindspore/ops/math_func.py:10/    return log_op(x)/\n"
    "# In file /home/my work/net (new).py:12/        x = ops.log(x / scale)/\n"
    "# In file /home/my work/train.py(40)/    loss = net(x)/\n"
)


def tensor_type(*shape, dtype="float32"):
    return {1: 14, 2: {1: DTYPES[dtype]} | ({2: {1: [{1: size} for size in shape]}} if shape else {})}


def node(key, op, name, inputs, type=None, **more):
    fields = {1: [{1: each} for each in inputs], 2: key, 3: op, 4: name.rpartition("/")[0], 8: name}
    return fields | ({6: type} if type else {}) | ({9: more["stack"]} if more else {})


def graph(number, nodes, parameters, constants=(), root=None):
    return {
        1: nodes,
        2: f"kernel_graph_{number}",
        3: [{1: name, 2: tensor_type(*shape)} for name, shape in parameters.items()],
        4: [{1: nodes[-1][2]}],
        5: list(constants),
        6: str(number if root is None else root),
    }


def training_graph():
    pair = {1: 31, 3: {1: [tensor_type(), tensor_type(dtype="uint8")]}}
    weights = ["fc.weight", "moments.fc.weight", "learning_rate", "8", "momentum", "9"]
    nodes = [
        node("1", "Log", LOG, ["inputs0"], tensor_type(4, 3), stack=STACK),
        node("2", "Load", "Default/Load-op20", ["fc.weight", "cst1"], tensor_type(3, 2)),
        node("3", "MatMul", MATMUL, ["1", "2"], tensor_type(4, 2))
        | {5: {1: "transpose_a", 2: {1: 1, 2: False}}},
        node("4", "Tanh", TANH, ["3"], tensor_type(4, 2)),
        node("5", "ReLUV2", RELU, ["4"], pair),
        node("6", "TupleGetItem", "Default/TupleGetItem-op21", ["5", "cst2"], tensor_type(4, 2)),
        node("7", "ReduceMean", LOSS, ["6"], tensor_type()),
        node("8", "MatMul", GRADIENT, ["1", "6"], tensor_type(3, 2)),
        node("9", "UpdateState", "Default/UpdateState-op22", ["cst1", "2"]),
        node("10", "ApplyMomentum", UPDATE, weights, tensor_type(3, 2)),
        {},  # a call to something that is no primitive
        node("11", "Depend", "Default/Depend-op23", ["7", "10"], tensor_type()),
        node("12", "MakeTuple", "Default/MakeTuple-op24", ["11"]),
    ]
    shapes = {
        "inputs0": (4, 3),
        "fc.weight": (3, 2),
        "moments.fc.weight": (3, 2),
        "learning_rate": (),
        "momentum": (),
    }
    return graph(0, nodes, shapes, [{1: "cst1", 3: "Default--data-0"}, {1: "cst2", 2: {1: 5, 3: 0}}])


def evaluation_graphs(sunk):
    """One root in two kernel graphs. Only a sunk graph knows its root."""
    first = [
        node("1", "Load", "Default/Load-op25", ["fc.weight", "cst1"], tensor_type(3, 2)),
        node("2", "MatMul", SCORES, ["batch", "1"], tensor_type(4, 2)),
    ]
    second = [node("1", "Sigmoid", SIGMOID, ["scores"], tensor_type(4, 2))]
    return [
        graph(1, first, {"batch": (4, 3), "fc.weight": (3, 2)}, [{1: "cst1"}]),
        graph(2, second, {"scores": (4, 2)}, root=1 if sunk else None),
    ]


def operand_names(graphs):
    """For each kernel, the names of the nodes and parameters that it takes its operands from directly."""
    names = {}
    for each in graphs:
        nodes = {n[2]: n for n in each[1] if n}
        for n in nodes.values():
            names[n[8]] = [nodes[i[1]][8] if i[1] in nodes else i[1] for i in n[1]]
    return names


class Network:
    """Its methods yield each kernel's name, inputs by name, and outputs. `spoil(run, x)` may edit a batch."""

    def __init__(self, spoil=None, seed=0, rate=0.01):
        self.random, self.spoil, self.runs = np.random.default_rng(seed), spoil, 0
        self.weights = {
            "fc.weight": np.float32([[0.5, -0.25], [0.125, 0.75], [1, -0.5]]),
            "moments.fc.weight": np.zeros((3, 2), np.float32),
            "learning_rate": np.float32(rate),
            "momentum": np.float32(0.5),
        }

    def batch(self):
        return self.random.uniform(1, 3, (4, 3)).astype(np.float32)

    def train(self):
        x, w = self.batch(), self.weights
        if self.spoil:
            self.spoil(self.runs, x)
        self.runs += 1
        with np.errstate(all="ignore"):
            logs = np.log(x)
            product = logs @ w["fc.weight"]
            tanh = np.tanh(product)
            relu = np.maximum(tanh, 0)
            gradient = logs.T @ relu
            moments = w["momentum"] * w["moments.fc.weight"] + gradient
            updated = w["fc.weight"] - w["learning_rate"] * moments
        yield LOG, {"inputs0:0": x}, [logs]
        yield MATMUL, {f"{LOG}:0": logs, "fc.weight:0": w["fc.weight"]}, [product]
        yield TANH, {f"{MATMUL}:0": product}, [tanh]
        yield RELU, {f"{TANH}:0": tanh}, [relu, (tanh > 0).astype(np.uint8)]
        yield LOSS, {f"{RELU}:0": relu}, [relu.mean()]
        yield GRADIENT, {f"{LOG}:0": logs, f"{RELU}:0": relu}, [gradient]
        w |= {"fc.weight": updated, "moments.fc.weight": moments}
        inputs = [(f"{name}:0", value) for name, value in w.items()]
        yield UPDATE, dict([*inputs[:3], (f"{GRADIENT}:0", gradient), inputs[3]]), [updated]

    def evaluate(self):
        x, weight = self.batch(), self.weights["fc.weight"]
        yield SCORES, {"batch:0": x, "fc.weight:0": weight}, [scores := x @ weight]
        yield SIGMOID, {"scores:0": scores}, [1 / (1 + np.exp(-scores))]

    def run(self, root):
        return self.evaluate() if root else self.train()

    def weights_of(self, root):
        return {name: value for name, value in self.weights.items() if not root or name == "fc.weight"}


def put(run, number):
    """Spoils one element of the batch of that training run."""

    def spoil(current, x):
        if current == run:
            x[2, 1] = number

    return spoil


def expected(schedule, spoil=None, **settings):
    """Every step's tensors by name, with the weights as the step left them."""
    network, steps = Network(spoil, **settings), []
    for root in schedule:
        tensors = {}
        for name, _, outputs in network.run(root):
            tensors |= {f"{name}:{slot}" if len(outputs) > 1 else name: o for slot, o in enumerate(outputs)}
        steps.append(tensors | network.weights_of(root))
    return steps
