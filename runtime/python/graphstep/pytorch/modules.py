"""The level `module`: a node for each module that calls no other, and for the code between such calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from types import FrameType
from typing import Any

from torch import Tensor
from torch.nn import Module

from .. import _native
from .._native import storage_of
from . import private, source
from .dense import dense, tensors_in
from .graph import Node, Scope, Variable
from .observer import Observer
from .private import version_of
from .recorder import Tensors

MOST_RECENT = 8


@dataclass(slots=True, eq=False)
class Link:
    """A tensor of the forward pass, as far as its gradient needs to know it."""

    tag: int
    node: Node | None = None  # None for an input or a variable
    run: int = 0
    operand_tags: list[int] = field(default_factory=list)
    consumers: list[Link] = field(default_factory=list)
    gradient_tag: int = 0
    version: int = 0


@dataclass(slots=True, eq=False)
class Visit:
    """A call in progress."""

    scope: Scope | None
    op: str
    arguments: list[Link]
    operands: Tensors
    recent: list[Link]  # what its own code may be computing with
    node: Node | None = None  # of a module that has no parts
    has_called: bool = False


class Modules:
    def __init__(self, observer: Observer) -> None:
        self._observer, self._recorder = observer, observer.recorder
        self._visits = [Visit(None, "Script", [], [], [])]
        self.uses: dict[Variable, list[Link]] = {}  # since the last backward pass
        self.unscaled: Callable[[Tensor], Tensor] = lambda gradient: gradient

    def begin_run(self) -> None:
        del self._visits[1:]

    def _link_of(self, tensor: Tensor) -> Link | None:
        """None if it has been made, or changed, since a node was last seen to."""
        storage, recorder = storage_of(tensor), self._recorder
        tag = recorder.tag_of(tensor)
        link: Link | None = getattr(storage, "_graphstep_link", None)
        if link and link.tag == tag:
            return link if link.version == version_of(tensor) else None
        tag = tag or recorder.input_tag(tensor, storage, self._observer.run_serial)
        return Link(tag) if tag or storage is None else None

    def _node(self, scope: Scope, op: str, frame: FrameType, leaf: str | None = None) -> Node:
        """Without a leaf, it is named after its scope."""
        site = scope.sites[leaf, self._observer.caller or source.caller_key(frame)]
        node = site.next(self._observer.serial)
        if node is None:
            name = scope.name(leaf) if leaf else scope.root.claim(scope.path or op)
            site.nodes.append(node := scope.add(name, op, source.lines_from(frame)))
        return node

    def _record(
        self, node: Node, sources: list[Link], operands: Tensors, tensor: Tensor, flags: int = 0
    ) -> Link:
        run, tags = node.scope.root.run, [each.tag for each in sources]
        link = Link(self._recorder.next_tag, node, run, tags)
        for each in sources:
            each.consumers.append(link)
            del each.consumers[:-MOST_RECENT]  # a tensor that lasts would keep those of every step
        storage = storage_of(tensor)
        self._recorder.after(node, run, tags, operands, [tensor], flags)
        if storage is not None:
            link.version = version_of(tensor)
            storage._graphstep_link = link
        if (grad_fn := tensor.grad_fn) is not None:
            grad_fn.register_prehook(partial(self.on_gradient, link, tensor.output_nr))
        return link

    def _own_work(self, visit: Visit, tensor: Tensor, frame: FrameType, leaf: str | None) -> Link:
        scope = visit.scope or self._observer.current().root.top
        link = self._record(self._node(scope, visit.op, frame, leaf), visit.recent, [], tensor)
        visit.recent = [*visit.recent[1 - MOST_RECENT :], link]
        return link

    def enter(self, scope: Scope, module: Module, arguments: list[Tensor], frame: FrameType) -> Visit | None:
        outer, links = self._visits[-1], []
        if scope.is_open and not any(each.requires_grad or self._link_of(each) for each in arguments):
            return None  # it prepares data
        for tensor in arguments:
            link = self._link_of(tensor)
            if link is None and (tensor.requires_grad or (outer.scope and tensor.is_floating_point())):
                link = self._own_work(outer, tensor, frame, "code")
            links.append(link or Link(0))
        outer.has_called = True
        operands: Tensors = [
            dense(each) if link.tag else None for each, link in zip(arguments, links, strict=True)
        ]
        visit = Visit(scope, type(module).__name__, links, operands, links[-MOST_RECENT:])
        self._visits.append(visit)
        if not module._modules and self._recorder.wants & _native.WANTS_STOPS:
            visit.node = self._node(scope, visit.op, frame)
            tags = [each.tag for each in links] + [tag for _, _, tag in self._variables_of(module, visit)]
            self._recorder.before(visit.node, scope.root.run, tags, operands)
        return visit

    def _variables_of(self, module: Module, visit: Visit) -> list[tuple[Variable, Tensor, int]]:
        if not (module._parameters or module._buffers or (module._modules and not visit.has_called)):
            return []
        is_whole = module._modules and not visit.has_called  # as attention is, which never calls its parts
        tensors = (
            [*module.parameters(), *module.buffers()]
            if is_whole
            else [*module._parameters.values(), *module._buffers.values()]
        )
        found = ((each, self._observer.variable_of(each)) for each in tensors if each is not None)
        return [(variable, tensor, variable.tag) for tensor, variable in found if variable]

    def leave(self, visit: Visit, module: Module, out: Any, frame: FrameType) -> None:
        self._visits.pop()
        assert visit.scope
        variables = self._variables_of(module, visit)
        made: list[Link] = []
        for tensor in tensors_in(out):
            link = self._link_of(tensor)
            if link is None:
                sources = (visit.recent if visit.has_called else visit.arguments) + [
                    Link(tag) for _, _, tag in variables
                ]
                node, visit.node = visit.node or self._node(visit.scope, visit.op, frame), None
                link = self._record(node, sources, [] if visit.has_called else visit.operands, tensor)
                for variable, _, _ in variables if tensor.requires_grad else ():
                    variable.lines = variable.lines or node.lines
                    self.uses[variable] = [*self.uses.get(variable, ())[1 - MOST_RECENT :], link]
            if link:
                made.append(link)
        outer = self._visits[-1]
        outer.recent = (outer.recent + made)[-MOST_RECENT:]
        if module._buffers and module.training and out is not None:
            self._record_buffers(visit, module, variables, frame)

    def _record_buffers(
        self, visit: Visit, module: Module, variables: list[tuple[Variable, Tensor, int]], frame: FrameType
    ) -> None:
        is_norm = isinstance(module, private.Norm)  # whose writes leave no mark
        for variable, tensor, tag in variables:
            if (
                variable.is_buffer
                and tensor.is_floating_point()
                and (is_norm or version_of(tensor) != variable.version)
            ):
                assert visit.scope
                node = self._node(visit.scope, visit.op, frame, variable.key)
                tags = [each.tag for each in visit.arguments] + [tag]
                variable.version = version_of(tensor)
                variable.tag = self._recorder.after(
                    node, visit.scope.root.run, tags, visit.operands, [tensor]
                )

    def record_loss(self, node: Node, loss: Tensor, flags: int) -> int:
        link = self._link_of(loss)
        tag = self._record(node, [link] if link else self._visits[0].recent, [], loss, flags).tag
        self._visits[0].recent = []
        return tag

    @private.hidden
    def on_gradient(self, link: Link, index: int, gradients: tuple[Tensor | None, ...]) -> None:
        """What is wrong with it was made by the backward of whatever consumed the tensor."""
        gradient, forward = gradients[index], link.node
        if gradient is None or forward is None or not self._observer.is_active:
            return
        try:
            consumers = [each for each in link.consumers if each.gradient_tag]
            if forward.gradient is None:
                maker = consumers[0].node if consumers and consumers[0].node else forward
                scope = forward.scope.root.scope(forward.scope.path, _native.BACKWARD)
                forward.gradient = scope.add(
                    scope.root.claim(f"{forward.name}.grad"), f"{maker.op}Backward", maker.lines
                )
            tags = [each.gradient_tag for each in consumers] + [
                tag for each in consumers for tag in each.operand_tags
            ]
            link.gradient_tag = self._recorder.mark(
                forward.gradient, link.run, tags, [], self.unscaled(gradient)
            )
        except BaseException as error:
            self._observer.give_up(error)
