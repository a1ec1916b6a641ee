"""Names for what a job does, which stay the same from run to run."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import torch

from .. import _native
from .dense import dense
from .private import WeakStorage, revive
from .source import Lines

# From here on, further passes through one line of code in a run share a node.
MOST_REPEATS = 1024


class Value:
    """Where a tensor was last made. It does not keep the tensor alive."""

    __slots__ = ("layout", "storage", "tag")

    def __init__(self) -> None:
        self.storage: WeakStorage | None = None
        self.layout: tuple[torch.dtype, torch.Size, tuple[int, ...], int] | None = None
        self.tag = 0  # what its storage was tagged with then

    def remember(self, tensor: torch.Tensor | None, tag: int) -> None:
        elements = None if tensor is None else dense(tensor)
        storage = _native.storage_of(elements)
        self.tag, self.storage = tag, None if storage is None else WeakStorage(storage)
        if elements is not None:
            self.layout = elements.dtype, elements.shape, elements.stride(), int(elements.storage_offset())


class Site:
    """One place in the code, which has a node for each time that a run passes it."""

    __slots__ = ("input_names", "nodes", "passes", "serial")

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.input_names: dict[int, str] = {}
        self.serial = self.passes = 0

    def next(self, serial: int) -> Node | None:
        """None if that node has yet to be added."""
        if self.serial != serial:
            self.serial, self.passes = serial, 0
        index = self.passes
        if index < MOST_REPEATS - 1:
            self.passes = index + 1
        return self.nodes[index] if index < len(self.nodes) else None


class Sites(dict[object, Site]):
    def __missing__(self, key: object) -> Site:
        site = self[key] = Site()
        return site


@dataclass(slots=True, eq=False)
class Node:
    scope: Scope
    name: str
    op: str
    lines: Lines
    slot: int = 0  # 0 for a view, which is known only for the sake of its backward
    values: tuple[Value, ...] = ()
    backward: dict[type, Scope] = field(default_factory=dict)  # by the type of autograd's node
    gradient: Node | None = None
    operand_shapes: Sequence[torch.Size] = ()  # when it was first met
    unopened: dict[tuple[str, int], Node] = field(default_factory=dict)  # backward nodes at the level `auto`


@dataclass(slots=True, eq=False)
class Scope:
    root: Root
    path: str
    phase: int = _native.FORWARD
    is_open: bool = False  # an operator here counts only if it has an operand that is known
    is_framework: bool = False  # no code of the user's runs here, so no operator has a line of its own
    op: str = ""  # of all its nodes: autograd's name for them
    lines: Lines = ()  # of the forward operator
    sites: Sites = field(default_factory=Sites)
    children: dict[int, Scope] = field(default_factory=dict)  # by the id of the module

    def name(self, leaf: str) -> str:
        return self.root.claim(f"{self.path}/{leaf}" if self.path else leaf)

    def add(
        self,
        name: str,
        op: str,
        lines: Lines,
        *,
        kernel: str | None = "",
        outputs: int | str = 1,
        is_temporary: bool = False,
    ) -> Node:
        """`outputs` is their number, or the name of the only one."""
        names = (
            (outputs,)
            if isinstance(outputs, str)
            else tuple(f"{name}.{i}" if i else name for i in range(outputs))
        )
        node = Node(self, name, op, lines, values=tuple(self.root.value(each) for each in names))
        # The phases are drawn apart, or every module would be on a circle.
        group = {_native.BACKWARD: "backward", _native.OPTIMIZER: "optimizer"}.get(self.phase, "")
        drawn = f"{group}/{self.path}".strip("/")
        node.slot = self.root.job.add_slot(
            self.root.handle, name, op, drawn, kernel, self.phase, is_temporary, names, lines
        )
        return node


class Root:
    def __init__(self, job: _native.Job, name: str, family: Family) -> None:
        self.job, self.name, self.family = job, name, family
        self.handle = job.add_root(name, family.name)
        self.run = -1
        self.outline: dict[str, Node] = {}  # a node for each module with variables, by its path
        self.values: dict[str, Value] = {}
        self._scopes: dict[tuple[str, int, bool], Scope] = {}
        self._claims = {"loss": 0}
        self._inputs: dict[str, str] = {}
        self.top = self.scope("", is_open=True)

    def scope(self, path: str, phase: int = _native.FORWARD, *, is_open: bool = False) -> Scope:
        key = path, phase, is_open
        if key not in self._scopes:
            self._scopes[key] = Scope(self, path, phase, is_open)
        return self._scopes[key]

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._claims or name in self.family.variables:
            self._claims[wanted] = self._claims.get(wanted, 0) + 1
            name = f"{wanted}_{self._claims[wanted]}"
        self._claims[name] = 0
        return name

    def input_name(self, wanted: str) -> str:
        if wanted not in self._inputs:
            self._inputs[wanted] = self.claim(wanted)
        return self._inputs[wanted]

    def value(self, name: str) -> Value:
        return self.values.setdefault(name, Value())


class Variable:
    """A parameter or a buffer. It is looked up anew each time, as modules replace theirs."""

    def __init__(
        self, family: Family, name: str, holder: torch.nn.Module | torch.Tensor, key: str = "", path: str = ""
    ) -> None:
        self.family, self.name, self.key, self.path = family, name, key or name, path
        self.is_buffer = isinstance(holder, torch.nn.Module) and key in holder._buffers
        self.is_loose = not isinstance(holder, torch.nn.Module)
        self.is_shared = False
        self.home: Root | None = None  # where it was first noted
        self._holder = weakref.ref(holder)
        self.version = -1  # when it was last looked at
        self.tag = 0  # of the last time that it was noted or updated
        self.lines: Lines = ()  # of its first use
        self.gradient_tag = 0
        self.gradient_step = -1
        self.gradient_norm = math.nan  # as of that step
        self.weight_norm = math.nan  # after its latest update
        self.rate = math.nan  # the learning rate of that update
        self.planned_rate = 0.0  # that a scheduler starts from or aims at
        self.clipped_away_at = -1  # a step
        self.spoilt_gradient: weakref.ref[torch.Tensor] | None = None  # that has been a suspect
        self.badness = 0  # as of its latest check: 0 if it was finite, 1 with infinities, 2 with NaNs
        self.gradient_mark: tuple[weakref.ref[torch.Tensor], int] | None = None  # with its version
        self.gradient_node: Node | None = None
        self.update_node: Node | None = None
        self.accumulation: Scope | None = None
        self.has_optimizer = False
        self.is_used_outside = False  # of any guarded call, as a learnt temperature is
        self.updated_step = -1
        self.previous: torch.Tensor | None = None  # kept only while `change` is asked

    @property
    def is_weight(self) -> bool:
        """And no input that needs a gradient."""
        return not self.is_loose or self.has_optimizer or isinstance(self._holder(), torch.nn.Parameter)

    def gradient(self) -> torch.Tensor | None:
        tensor = self.tensor()
        return tensor.grad if tensor is not None and tensor.is_leaf else None

    def holder_type(self) -> str:
        return type(self._holder()).__name__

    def rebind(self, tensor: torch.Tensor) -> None:
        self._holder = weakref.ref(tensor)

    def tensor(self) -> torch.Tensor | None:
        holder: Any = self._holder()
        if holder is None:
            return None
        if self.is_loose:
            revive(holder)
            return cast(torch.Tensor, holder)
        table = holder._buffers if self.is_buffer else holder._parameters
        return table[self.key] if self.key in table else None  # noqa: SIM401 (TorchScript's has no get)


class Family:
    """A top-level module, or the script itself: variables, and the roots that share them."""

    def __init__(self, name: str, module: torch.nn.Module | None) -> None:
        self.name = name
        self.module: Callable[[], torch.nn.Module | None] = (
            (lambda: None) if module is None else weakref.ref(module)
        )
        self.variables: dict[str, Variable] = {}
        self.buffers: list[Variable] = []  # among those
        self.borrowed: list[Variable] = []  # that it has in common with an earlier family
        self.paths: dict[int, str] = {}  # of its modules, by id
        self.roots: dict[bool, Root] = {}  # by whether it is evaluation
        self.has_been_training = False
        self.noted_at = -1  # the recorder's floor when all of its variables were last looked at
        self.last_called = -1  # the step
        self.backward_step = -1  # the last that had a backward pass through it


def parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def path_of(dotted: str) -> str:
    """'h.0.attn' is 'h.0/attn', as in the exports of ONNX."""
    parts: list[str] = []
    for part in dotted.split("."):
        if parts and part.isdigit():
            parts[-1] += f".{part}"
        else:
            parts.append(part)
    return "/".join(parts)
