"""The level `auto`: a root, or anything compiled, runs untouched and is one node.

Each such call is kept, with a snapshot, until it has been judged. A result that may need a replay to explain
it has a lead, which says what to replay and where to look.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from .._native import IS_GUARDED, IS_OUTPUT, IS_UNWATCHED, NEEDS_LOSS, WANTS_STOPS, WANTS_TENSORS, storage_of
from . import private, source
from .dense import dense, is_float, tensors_in
from .graph import Family, Node, Root, Scope, Variable
from .observer import Observer
from .operators import Operators
from .recorder import Tensors
from .snapshot import CALLS_PER_SURVEY, Snapshot, Tree

MOST_BYTES = 256 << 20  # of arguments and gradients that wait to be judged
MOST_CALLS = 256
MOST_LEADS = 4096
# A device is not waited for at so many calls after a backward pass, which may be a teacher's.
CALLS_WITHIN_TRAINING = 8


@dataclass(slots=True, eq=False)
class Call:
    op: str
    target: Callable[[], Any]  # gives the module or the function, or None once that has gone
    compiled: Callable[..., Any] | None  # the function's twin
    scope: Scope  # that it was called from
    run: int
    step: int
    caller: tuple[int, int] | None
    tags: list[int]  # of its arguments
    operands: Tensors
    node: Node | None = None  # of its first output
    snapshot: Snapshot | None = None
    lack: str = ""  # why it has none
    is_compiled: bool = False
    ranks: frozenset[int] = frozenset()  # over which its model is sharded
    is_operator: bool = False
    is_root: bool = False  # its outputs are a model's
    has_grad: bool = False
    updates: int = 0  # how many there had been
    first_number: int = 0  # of autograd's nodes within it
    end_number: int = 0
    outputs: dict[tuple[int, int], int] = field(default_factory=dict)  # by autograd's node, and its output
    visits: list[Visit] = field(default_factory=list)
    error: str | None = None
    model: object = None  # kept alive only if its output is not finite

    @property
    def is_sharded(self) -> bool:
        return bool(self.ranks)


@dataclass(slots=True, eq=False)
class Visit:
    """A backward pass through a call."""

    call: Call
    has_backward: bool = False  # otherwise it stands for the call alone
    number: int = 0  # of the pass
    gradients: dict[int, Tensor] = field(default_factory=dict)  # of its outputs
    tags: dict[int, int] = field(default_factory=dict)  # of those
    all_tags: list[int] = field(default_factory=list)  # with what came in by other ways


class Sought(Enum):
    OUTPUT = auto()  # `key` is its index, or None for a tensor that came out by another way
    GRADIENT = auto()  # of the variable `key`, or with None of any input
    BUFFER = auto()  # `key` is its variable
    UPDATE = auto()  # `key` is the optimizer, the parameter, and the name of a state or None


@dataclass(slots=True, eq=False)
class Lead:
    sought: Sought
    key: Any
    visits: list[Visit]
    failure: str | None = None  # of the replay that a job which goes on allows
    may_try_more: bool = False  # if it is ending
    is_thorough: bool = False  # its latest replay was of that kind


def owners_in(out: Any) -> list[tuple[Tensor, Tensor]]:
    """Each output that has floats, after the tensor that it is a part of."""
    found = []
    for tensor in tensors_in(out):
        if is_float(tensor):
            base = private.base_of(tensor)
            is_part = base.numel() > tensor.numel() and base.dtype == tensor.dtype
            found.append((base if is_part else tensor, tensor))
    return found


class Guard:
    def __init__(self, observer: Observer, operators: Operators) -> None:
        self._observer, self._recorder, self._operators = observer, observer.recorder, operators
        self.calls: list[Call] = []
        self.running: Call | None = None
        self.leads: dict[int, Lead] = {}  # by tag
        self.updates = 0
        self.has_compiled = False
        self._trees: dict[tuple[int, ...], Tree] = {}
        self.calls_since_backward = CALLS_WITHIN_TRAINING
        operators.made_out_of_sight = self.made_out_of_sight

    # ---- The graph has the modules, before any of their operators have been observed

    def outline(self, root: Root, frame: FrameType) -> None:
        """Their nodes take the variables, which is where those are first judged and watched."""
        observer, recorder, family = self._observer, self._recorder, root.family
        if root.outline and family.noted_at == recorder.floor and not recorder.wants & WANTS_TENSORS:
            return
        variables = [*family.variables.values(), *family.borrowed]
        observer.refresh(variables)
        family.noted_at = recorder.floor
        held: dict[str, list[Variable]] = {}
        for variable in variables:
            if not variable.is_loose and variable.tag:
                held.setdefault(variable.path, []).append(variable)
        for path, members in held.items():
            if path not in root.outline:
                scope, op = root.scope(path), members[0].holder_type()
                root.outline[path] = scope.add(
                    scope.name(op if path else "weights"), op, source.lines_from(frame), outputs=0
                )
            recorder.after(root.outline[path], root.run, [each.tag for each in members], [], [])

    # ---- Calls

    def _node(self, call: Call, frame: FrameType) -> Node:
        return self._operators.place(call.op, call.scope, frame, 1, is_opaque=True)[0]

    def arrive(
        self, op: str, target: Any, compiled: Any, arguments: dict[int, tuple[Tensor, int]], frame: FrameType
    ) -> Call:
        """The job may be stopped here, and go on at another level."""
        observer = self._observer
        scope = observer.current()
        call = Call(
            op,
            weakref.ref(target, self._lose) if isinstance(target, Module) else lambda: target,
            compiled,
            scope,
            scope.root.run,
            observer.step,
            observer.caller or source.caller_key(frame),
            [tag for _, tag in arguments.values()],
            [dense(tensor) for tensor, _ in arguments.values()],
        )
        call.node = self._node(call, frame)
        if observer.is_guarding and self._recorder.wants & WANTS_STOPS:
            self._recorder.before(call.node, call.run, call.tags, call.operands)
        return call

    def _tree_of(self, modules: list[Module]) -> Tree:
        key = tuple(map(id, modules))
        tree = self._trees.get(key)
        if tree is None or not tree.calls_left or (tree.parts and tree.parts[0][0]() is None):
            if len(self._trees) > MOST_CALLS:
                self._trees.clear()
            tree = self._trees[key] = Tree(modules)
            tree.calls_left = (
                1 if self._observer.runs < 3 else CALLS_PER_SURVEY
            )  # state often appears at first
        tree.calls_left -= 1
        return tree

    def begin(
        self, call: Call, modules: list[Module] | None, args: Any, kwargs: Any, tags: dict[int, int]
    ) -> None:
        """Without modules, it is PyTorch's own, such as flex_attention, and counts as one operator."""
        call.has_grad, call.updates = torch.is_grad_enabled(), self.updates
        self.running, call.first_number = call, private.sequence_number()
        if modules is None:
            call.is_operator = True
            return
        tree = self._tree_of(modules)
        call.is_compiled, call.ranks = tree.is_compiled or call.compiled is not None, tree.ranks
        self.has_compiled |= call.is_compiled
        try:
            call.snapshot = Snapshot(tree, args, kwargs, tags)
        except Exception as error:  # as from an argument of a strange type
            call.lack = f"its state could not be copied ({type(error).__name__})"
        if call.snapshot and call.snapshot.cached_bytes > MOST_BYTES:
            call.snapshot, call.lack = None, "its arguments were too large to keep"
        self.calls.append(call)

    def _flags_for(self, output: Tensor) -> int:
        return IS_OUTPUT | NEEDS_LOSS if output.requires_grad else IS_OUTPUT * (not torch.is_grad_enabled())

    def judge_outputs(self, out: Any, frame: FrameType) -> None:
        """Of a root that was looked into. Its nodes have recorded them."""
        scope = self._observer.current()
        for _, tensor in owners_in(out):
            if (flags := self._flags_for(tensor)) and (tag := self._recorder.tag_of(tensor)):
                node, _ = self._operators.place("Output", scope, frame, 1, is_opaque=True)
                self._recorder.mark(node, scope.root.run, [tag], [tensor], tensor, flags | IS_UNWATCHED)

    def end(self, call: Call, out: Any, frame: FrameType) -> None:
        observer, recorder = self._observer, self._recorder
        self.running, call.end_number = None, private.sequence_number()
        self._operators.skip_sequence()
        upstream = [each.grad_fn for each in call.operands if each is not None and each.grad_fn is not None]
        seen: dict[int, int] = {}  # tags, by storage
        operands, call.operands, is_bad = call.operands, [], False
        assert call.node
        for index, (owner, tensor) in enumerate(owners_in(out)):
            grad_fn: Any = tensor.grad_fn
            if grad_fn is not None and private.number_of(grad_fn) >= call.first_number:
                call.outputs[private.number_of(grad_fn), tensor.output_nr] = index
                # These last as long as the graph does, and no longer.
                grad_fn.metadata.update({"graphstep.upstream": upstream, "graphstep.model": call.target()})
            storage = storage_of(owner)
            if storage is None:
                recorder.cannot_read(tensor)
            if storage is None or observer.variable_of(private.base_of(owner)):
                continue
            if call.is_operator:
                recorder.after(
                    self._node(call, frame) if index else call.node, call.run, call.tags, operands, [tensor]
                )
                continue
            flags = self._flags_for(tensor) * call.is_root
            if id(storage) not in seen:
                node = self._node(call, frame) if seen else call.node
                lead = Lead(Sought.OUTPUT, index, [Visit(call)])
                seen[id(storage)] = self.record(
                    node, call.run, call.tags, operands, owner, lead, flags * (owner is tensor)
                )
                is_bad |= recorder.made_origin
            if owner is not tensor:
                recorder.mark(
                    self._node(call, frame),
                    call.run,
                    [seen[id(storage)]],
                    [tensor],
                    tensor,
                    flags | IS_UNWATCHED,
                )
        self.calls_since_backward += not call.has_grad
        # The ranks of a sharded model must find a fault at the same call.
        if not call.has_grad and (call.is_sharded or self.calls_since_backward > CALLS_WITHIN_TRAINING):
            recorder.flush()
        if is_bad := is_bad or recorder.made_origin:
            call.model = call.target()
        if not (call.has_grad or call.error or is_bad or recorder.is_waiting or self._writes_buffers(call)):
            self.drop([call])
        self._keep_within_bounds()

    @staticmethod
    def _writes_buffers(call: Call) -> bool:
        module = call.target()
        return isinstance(module, Module) and module.training and bool(call.snapshot and call.snapshot.clones)

    def record(
        self,
        node: Node,
        run: int,
        tags: list[int],
        operands: Tensors,
        tensor: Tensor,
        lead: Lead | None,
        flags: int = 0,
        is_alias: bool = False,
    ) -> int:
        if lead:
            if len(self.leads) >= MOST_LEADS:
                del self.leads[next(iter(self.leads))]
            self.leads[self._recorder.next_tag] = lead
        return self._recorder.after(node, run, tags, operands, [tensor], flags | IS_GUARDED, is_alias)

    def call_of(self, node: Any) -> Call | None:
        number = private.number_of(node)
        for call in reversed(self.calls):
            if call.first_number <= number < call.end_number:
                return call
        return None

    def made_out_of_sight(self, tensor: Tensor, frame: FrameType) -> int:
        """It has a history, but no node made it: a call left it in an attribute, or it was made unseen."""
        call, scope = self.call_of(tensor.grad_fn), self._observer.current()
        node, _ = self._operators.place(call.op if call else "Unobserved", scope, frame, 1, is_opaque=True)
        lead = Lead(Sought.OUTPUT, None, [Visit(call)]) if call else None
        return self.record(node, scope.root.run, call.tags if call else [], [], tensor, lead)

    def calls_of(self, family: Family) -> list[Call]:
        return [call for call in self.calls if call.scope.root.family is family]

    # ---- Letting go

    def drop(self, calls: list[Call], why: str = "it had been let go of") -> None:
        for call in calls:
            call.snapshot, call.model, call.lack = None, None, call.lack or why
            for visit in call.visits:
                visit.gradients.clear()
            call.visits = []
        self.calls = [call for call in self.calls if call not in calls]

    def _lose(self, target: Callable[[], Any]) -> None:
        self.drop([call for call in self.calls if call.target is target], "the model has since been deleted")

    def drop_finished(self) -> None:
        """After a verdict on an update. A GAN's generator may still be waiting for its backward pass."""
        step = self._observer.step
        self.drop([call for call in self.calls if call.visits or not call.has_grad or call.step < step])

    def _held_bytes(self) -> int:
        gradients = (
            each for call in self.calls for visit in call.visits for each in visit.gradients.values()
        )
        return sum(call.snapshot.bytes for call in self.calls[:-1] if call.snapshot) + sum(
            each.numel() * each.element_size() for each in gradients
        )

    def _keep_within_bounds(self) -> None:
        recorder = self._recorder
        if len(self.calls) <= MOST_CALLS and (len(self.calls) < 2 or self._held_bytes() <= MOST_BYTES):
            return
        older = self.calls[: len(self.calls) // 2]
        if len(self.calls) > MOST_CALLS and not any(call.visits for call in self.calls):
            recorder.tell(self._observer.job.judge_unused)  # an evaluation that did not turn gradients off
        recorder.flush()
        self.drop(older, "too many calls were waiting to be judged")
