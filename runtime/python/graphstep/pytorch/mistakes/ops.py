"""What computed a loss, read without running anything: from autograd's graph, and from torch.compile's."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any

import torch
from torch import Tensor

from .. import private
from ..dense import tensors_in
from ..observer import Observer
from ..source import Lines, lines_of_traceback

Shape = tuple[
    str, ...
]  # a size that torch.compile has left open is a symbol, and comparing those adds guards

MOST_PROGRAMS = 64
VIEWS = frozenset(
    [
        "view",
        "unsafeview",
        "viewas",
        "reshape",
        "reshapealias",
        "flatten",
        "squeeze",
        "unsqueeze",
        "t",
        "transpose",
        "permute",
        "slice",
        "select",
        "getitem",
        "alias",
        "clone",
        "contiguous",
        "tocopy",
        "to",
        "float",
        "double",
        "half",
        "bfloat16",
        "typeas",
    ]
)


@dataclass(eq=False)
class Op:
    name: str  # in lower case and with no underscores, which makes autograd's names those of the functions
    shape: Shape | None  # of its result
    get_inputs: Callable[[], list[Op | None]]  # None for one that is not known, as it needs no gradient
    lines: Lines = ()
    operand_shapes: list[Shape] = field(default_factory=list)  # where they are all known
    requires_grad: bool = True
    is_float: bool = True
    parameters: list[int] = field(default_factory=list)  # the ids of those that it is or holds

    @cached_property
    def inputs(self) -> list[Op | None]:
        return self.get_inputs()


def beneath(op: Op | None, names: frozenset[str] = VIEWS) -> Op | None:
    while op and op.name in names and op.inputs:
        op = op.inputs[0]
    return op


def walk(start: Op, enters: Callable[[Op], bool], most: int | None = 256) -> Iterator[Op]:
    """Nearest first."""
    ops, seen = [start], {start}
    for op in ops:
        yield op
        if enters(op) and (most is None or len(ops) < most):
            ops += [each for each in dict.fromkeys(op.inputs) if each and each not in seen]
            seen.update(each for each in op.inputs if each)


def _plain(name: str) -> str:
    return re.sub(r"Backward\d*$|_", "", name.rpartition("::")[2]).lower()


def _shape_of(sizes: Any) -> Shape:
    return tuple(map(str, sizes))


class Programs:
    """The graphs that torch.compile has been given, each as its outputs. They hold nothing of the job's."""

    def __init__(self) -> None:
        self.outputs: deque[list[Op]] = deque(maxlen=MOST_PROGRAMS)

    def wrap_backend(self, observer: Observer, original: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(original)
        def call_backend(graph: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
            with observer.guarded():
                self.outputs.append(_outputs_of(module))
            return original(graph, module, *args, **kwargs)

        return call_backend

    def find(self, shape: Shape | None) -> Op | None:
        """The output that has that shape, if there is no doubt which it is."""

        def fits(own: Shape) -> bool:
            pairs = zip(own, shape or (), strict=False)
            return shape is None or (
                len(own) == len(shape) and all(a == b or not a.isdigit() for a, b in pairs)
            )

        found = [
            op
            for each in self.outputs
            for op in each
            if op.requires_grad and op.shape is not None and fits(op.shape)
        ]
        return found[-1] if len({(op.name, op.lines) for op in found}) == 1 else None

    def op_of(self, loss: Tensor, observer: Observer) -> Op | None:
        known: dict[tuple[Any, int], Op] = {}

        def convert(node: Any, output: int, given_shape: Sequence[int] | None) -> Op | None:
            if node is None:
                return None
            if (node, output) not in known:
                told, made = private.result_shape(node, output), observer.maker_of(node)
                sizes = given_shape if told is None else told
                operand_shapes = made[0].operand_shapes if made else ()
                shapes = private.operand_shapes(node, operand_shapes)
                op = Op(
                    _plain(node.name()),
                    None if sizes is None else _shape_of(sizes),
                    lambda: [
                        convert(edge[0], edge[1], shape)
                        for edge, shape in zip(node.next_functions, shapes, strict=True)
                    ],
                    made[0].lines
                    if made
                    else lines_of_traceback("".join(node.metadata.get("traceback_", ()))),
                    list(map(_shape_of, operand_shapes)),
                )
                known[node, output] = (op.name == "compiledfunction" and self.find(op.shape)) or op
            return known[node, output]

        return convert(loss.grad_fn, loss.output_nr, loss.shape)


def _outputs_of(module: Any) -> list[Op]:
    ops: dict[Any, Op] = {}
    for node in module.graph.nodes:
        inputs: list[Op | None] = [ops[each] for each in node.all_input_nodes]
        if node.op == "output":
            return [each for each in inputs if each]
        held = private.held_by(module, node)
        is_module = isinstance(held, torch.nn.Module)
        name = type(held).__name__ if is_module else getattr(node.target, "__name__", str(node.target))
        values = tensors_in(node.meta.get("example_value"))
        ops[node] = Op(
            _plain(name) if node.op.startswith("call") else "input",
            _shape_of(values[0].shape) if len(values) == 1 else None,
            inputs.copy,
            lines_of_traceback(node.meta.get("stack_trace") or ""),
            [each.shape for each in inputs if each and each.shape is not None],
            any(each.requires_grad for each in values),
            any(each.is_floating_point() for each in values),
            [id(each) for each in (held.parameters() if is_module else [held]) if each is not None],
        )
    return []
