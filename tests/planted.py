"""Planted faults and healthy look-alikes, as data. Every kind of target must give each the same answer.

A case is a list of nodes, each `NAME = OP OPERAND...`, whose last is the result.
"""

from dataclasses import dataclass

import numpy as np

INF = np.inf


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


# ONNX's name, with its attributes; MindSpore's; PyTorch's expression; and numpy's function.
OPS = {
    "add": ("Add", {}, "Add", "{} + {}", np.add),
    "sub": ("Sub", {}, "Sub", "{} - {}", np.subtract),
    "mul": ("Mul", {}, "Mul", "{} * {}", np.multiply),
    "div": ("Div", {}, "RealDiv", "{} / {}", np.divide),
    "log": ("Log", {}, "Log", "{}.log()", np.log),
    "exp": ("Exp", {}, "Exp", "{}.exp()", np.exp),
    "sqrt": ("Sqrt", {}, "Sqrt", "{}.sqrt()", np.sqrt),
    "acos": ("Acos", {}, "ACos", "{}.acos()", np.arccos),
    "tanh": ("Tanh", {}, "Tanh", "{}.tanh()", np.tanh),
    "relu": ("Relu", {}, "ReLU", "{}.relu()", lambda x: np.maximum(x, 0)),
    "half": ("Cast", {"to": 10}, "Cast", "{}.half()", np.float16),
    "matmul": ("MatMul", {}, "MatMul", "{} @ {}", np.matmul),
    "softmax": ("Softmax", {}, "Softmax", "{}.softmax(-1)", softmax),
    "greater": ("Greater", {}, "Greater", "{} > {}", np.greater),
    "where": ("Where", {}, "Select", "torch.where({}, {}, {})", np.where),
    "rows": (
        "ReduceSum",
        {"axes": [-1]},
        "ReduceSum",
        "{}.sum(-1, True)",
        lambda x: x.sum(-1, keepdims=True),
    ),
}
OPSET = 11  # in which axes are attributes


@dataclass
class Case:
    text: str
    inputs: dict
    origin: str = ""  # the node or input; none if it is healthy
    says: str = ""  # the end of the reason
    remedy: str = ""

    def __post_init__(self):
        self.nodes = [(name, op, operands) for name, _, op, *operands in map(str.split, self.text.split(";"))]
        self.inputs = {name: np.float32(numbers) for name, numbers in self.inputs.items()}

    def values(self):
        values = dict(self.inputs)
        with np.errstate(all="ignore"):
            for name, op, operands in self.nodes:
                values[name] = OPS[op][-1](*(values[each] for each in operands))
        return values

    def check(self, answers):
        """Each answer is the origin, the reason and the remedy of a hit."""
        assert [(origin, reason[-len(self.says) :], remedy) for origin, reason, remedy in answers] == (
            [(self.origin, self.says, self.remedy)] if self.origin else []
        )


CAUSAL = [[0, -INF], [0, 0]]
EPSILON = "Add an epsilon that this type can hold to the divisor, or clamp it away from zero."
AT_ZERO = (
    "Clamp the operand at zero if it is negative only by rounding; otherwise look at where it came from."
)
SCALE = "Scale its operands down, or normalise them."

CASES = {
    "log of a negative": Case(
        "a = log x; b = tanh a; y = matmul b x",
        {"x": [[1, 2], [-3, 4]]},
        "a",
        "(-3) gives NaN: a negative number has no logarithm.",
        AT_ZERO,
    ),
    "log of a zero": Case(
        "a = relu x; b = log a; y = add b x",
        {"x": [[1, -2]]},
        "b",
        "(0) gives -inf: the logarithm of zero is -inf.",
        "Add an epsilon inside the logarithm, or clamp its operand above zero.",
    ),
    "log of a probability": Case(
        "p = softmax x; a = log p; y = mul a p",
        {"x": [[0, -200]]},
        "a",
        "(0) gives -inf: the logarithm of zero is -inf.",
        "Compute the loss from the logits (LogSoftmax, or Softplus for a sigmoid), or clamp the probability "
        "above zero.",
    ),
    "root of a negative": Case(
        "a = sub x z; b = sqrt a; y = exp b",
        {"x": [[1, 2]], "z": [[0, 3]]},
        "b",
        "(-1) gives NaN: a negative number has no square root.",
        AT_ZERO,
    ),
    "outside a domain": Case(
        "a = add x x; y = acos a",
        {"x": [[0.25, 0.75]]},
        "y",
        "(1.5) gives NaN: the operand is outside the function's domain.",
        "Clamp the operand to just inside the function's domain.",
    ),
    "division by zero": Case(
        "a = sub x z; b = div x a; y = add b z",
        {"x": [[1, 2]], "z": [[0, 2]]},
        "b",
        "2 / 0 gives inf: it divides by zero.",
        EPSILON,
    ),
    "an empty row": Case(
        "a = mul x m; s = rows a; n = rows m; y = div s n",
        {"x": [[1, 2], [3, 4]], "m": [[1, 0], [0, 0]]},
        "y",
        "0 / 0 gives NaN: zero over zero has no value.",
        "Skip rows that have nothing to count, or clamp the count at 1.",
    ),
    "exp overflows": Case(
        "a = exp x; s = rows a; y = div a s",
        {"x": [[1, 100]]},
        "a",
        "(100) is 2.688e+43, which is above 3.403e+38, the largest float32.",
        "Subtract the maximum before Exp, or clamp its input; Softmax, Sigmoid and Softplus do that for you.",
    ),
    "a cast overflows": Case(
        "a = mul x x; y = half a",
        {"x": [[1, 300]]},
        "y",
        "(90,000) is 90,000, which is above 65,504, the largest float16.",
        "Compute this in float32, or scale its operands down. For an ONNX model, 'graphstep precision' lists "
        "the nodes that need it.",
    ),
    "a bad input": Case(
        "a = tanh x; y = matmul a z",
        {"x": [[1, 2], [np.nan, 4]], "z": [[1], [1]]},
        "x",
        "The input x holds NaN at [1, 0].",
        "Look at this batch, and at the code that prepares it.",
    ),
    "a fully masked row": Case(
        "a = add x m; p = softmax a; y = matmul p x",
        {"x": [[1, 2], [3, 4]], "m": [[0, 0], [-INF, -INF]]},
        "p",
        ": every operand is -inf, so the row is fully masked and there is nothing to normalise.",
        "Leave one place in each row unmasked, mask with a large finite value, or replace such rows with "
        "Where.",
    ),
    "a mask times zero": Case(
        "a = add x m; y = mul a z",
        {"x": [[1, 2], [3, 4]], "m": CAUSAL, "z": [[1, 0], [1, 1]]},
        "y",
        "-inf * 0 gives NaN: zero times infinity has no value.",
        "Apply the mask with Where, not by multiplying, or use a large finite value in place of infinity.",
    ),
    "an overflow beside a mask": Case(
        "a = add x m; b = mul a z; y = softmax b",
        {"x": [[1, 2], [1e30, 4]], "m": CAUSAL, "z": [[1e20]]},
        "b",
        "1e+30 * 1e+20 is 1e+50, which is above 3.403e+38, the largest float32.",
        SCALE,
    ),
    "a fault beside noise that is discarded": Case(
        "c = greater x z; a = log x; b = where c a z; d = sub b x; y = sqrt d",
        {"x": [[-1, 1]], "z": [[0, 0]]},
        "y",
        "(-1) gives NaN: a negative number has no square root.",
        AT_ZERO,
    ),
    "a causal mask": Case("a = add x m; p = softmax a; y = matmul p x", {"x": [[1, 2], [3, 4]], "m": CAUSAL}),
    "two masks, scaled": Case(
        "a = add x m; b = add a m; c = mul b z; y = softmax c",
        {"x": [[1, 2], [3, 4]], "m": CAUSAL, "z": [[0.5]]},
    ),
    "a mask that is cast": Case(
        "a = half m; b = half x; c = add a b; y = softmax c",
        {"x": [[1, 2]], "m": [[0, np.finfo(np.float32).min]]},
    ),
    "the branch that is not taken": Case(
        "c = greater x z; a = log x; y = where c a z", {"x": [[-1, 0, 2]], "z": [[0, 0, 0]]}
    ),
    "an overflow that saturates": Case("a = exp x; y = tanh a", {"x": [[1, 100]]}),
}
