"""Backward passes: the loss that each starts from, and the gradients that it leaves."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from functools import partial
from types import FrameType
from typing import Any

from torch import Tensor

from . import _native, source
from ._native import storage_of
from .graph import Node, Root, Variable
from .modules import Modules
from .observer import Observer
from .recorder import SHARED, Tensors, unobserved, version_of

_WANTS_GRADIENTS = _native.WANTS_TENSORS | _native.WANTS_STOPS


class Gradients:
    def __init__(
        self, observer: Observer, modules: Modules, has_ranks: bool, give_up: Callable[[BaseException], None]
    ) -> None:
        self._observer, self._recorder, self._modules, self._give_up = (
            observer,
            observer.recorder,
            modules,
            give_up,
        )
        self._losses: dict[tuple[Root, int], Node] = {}
        self._hooks: dict[Variable, tuple[int, Any]] = {}
        self._local: set[Variable] = set()  # recorded in this pass, before they could be averaged
        self.unsettled: dict[Variable, None] = {}  # their gradients have yet to be shown to watches
        self.scaler: Any = None  # from when it scales a loss until it is updated
        self.held_losses: list[int] = []  # which count only if their step is taken
        modules.unscaled = self._unscaled
        if has_ranks:
            observer.on_parameter.append(self._hook)

    def close(self) -> None:
        for _, handle in self._hooks.values():
            handle.remove()

    @property
    def _judgement(self) -> int:
        return 0 if self.scaler else _native.IS_JUDGED

    def _unscaled(self, gradient: Tensor) -> Tensor:
        """So that a threshold means the same whatever the scale."""
        if (
            not self.scaler
            or not self._recorder.wants & _native.WANTS_TENSORS
            or storage_of(gradient) is None
        ):
            return gradient
        with unobserved():
            unscaled: Tensor = gradient.float() / self.scaler._scale.to(gradient.device, non_blocking=True)
        return unscaled

    # ---- Before a pass

    def begin(self, losses: list[Tensor], frame: FrameType) -> None:
        observer, recorder = self._observer, self._recorder
        root = observer.current().root
        if observer.by_module:
            for leaf in _leaves(losses) if root.family is observer.script else ():
                observer.adopt(leaf, frame)
        for index, loss in enumerate(losses):
            node = self._losses.get((root, index))
            if node is None:
                name = root.claim("loss") if index else "loss"
                node = self._losses[root, index] = root.top.add(name, "Loss", source.lines_from(frame))
            flags, storage = _native.IS_LOSS | self._judgement, storage_of(loss)
            if observer.by_module:
                tag = self._modules.record_loss(node, loss, flags)
            else:
                operands: Tensors = [None if storage is None else loss]
                tag = recorder.mark(node, root.run, [recorder.tag_of(loss)], operands, loss, flags)
            if self.scaler:
                self.held_losses.append(tag)
        recorder.flush()
        if not observer.by_module and recorder.wants & _WANTS_GRADIENTS:
            self._name_gradients(losses)

    def _name_gradients(self, losses: list[Tensor]) -> None:
        """NAME.grad for each activation, which costs too much to have when only `fault` is watched."""
        for autograd_node in _nodes(losses):
            made = self._observer.maker_of(autograd_node._sequence_nr())
            if made and made[0].slot and not autograd_node.metadata.get("graphstep"):
                autograd_node.metadata["graphstep"] = True
                autograd_node.register_prehook(partial(self.on_gradient, *made))

    def on_gradient(self, forward: Node, run: int, gradients: tuple[Tensor | None, ...]) -> None:
        gradient = gradients[0]
        if gradient is None or not self._observer.is_active or storage_of(gradient) is None:
            return
        try:
            if forward.gradient is None:
                scope = forward.scope.root.scope(forward.scope.path, _native.BACKWARD)
                forward.gradient = scope.add(
                    scope.root.claim(f"{forward.name}.grad"), forward.op, forward.lines
                )
            tags = [self._recorder.tag_of(gradient)]
            self._recorder.mark(forward.gradient, run, tags, [gradient], self._unscaled(gradient))
        except BaseException as error:
            self._give_up(error)

    # ---- Parameters' gradients

    def _hook(self, variable: Variable, parameter: Tensor) -> None:
        if (
            parameter.requires_grad
            and parameter.is_leaf
            and self._hooks.get(variable, (0,))[0] != id(parameter)
        ):
            handle = parameter.register_post_accumulate_grad_hook(partial(self.on_accumulated, variable))  # type: ignore[no-untyped-call]
            self._hooks[variable] = id(parameter), handle

    def on_accumulated(self, variable: Variable, parameter: Tensor) -> None:
        """With several ranks, a gradient is looked at before they share it."""
        try:
            if self._observer.is_active and parameter.grad is not None:
                self._record(
                    variable,
                    parameter.grad,
                    *self._provenance(variable, parameter.grad),
                    _native.IS_UNWATCHED | self._judgement,
                )
                self._local.add(variable)
        except BaseException as error:
            self._give_up(error)

    def _provenance(self, variable: Variable, gradient: Tensor) -> tuple[list[int], Tensors]:
        uses = self._modules.uses.pop(variable, None)
        if variable in self._local or not self._observer.by_module:
            tag = (
                variable.gradient_tag | SHARED if variable in self._local else self._recorder.tag_of(gradient)
            )
            return [tag], [None if storage_of(gradient) is None else gradient]
        tags = [tag for use in uses or () for tag in (use.gradient_tag, *use.operand_tags)]
        return [*tags, variable.gradient_tag if variable in self.unsettled else 0], []

    def _record(
        self, variable: Variable, gradient: Tensor, tags: list[int], operands: Tensors, flags: int
    ) -> None:
        node = variable.gradient_node
        if node is None:
            scope = self._observer.root_of(variable.family).scope(variable.path, _native.BACKWARD)
            name = f"{variable.name}.grad"
            node = variable.gradient_node = scope.add(
                scope.name(f"{variable.key}.grad"), "AccumulateGrad", variable.lines, outputs=name
            )
        variable.gradient_tag = self._recorder.mark(
            node, node.scope.root.run, tags, operands, gradient, flags
        )

    def end(self) -> None:
        observer, flags = self._observer, _native.IS_UNWATCHED | self._judgement
        for family in observer.families:
            for variable in family.variables.values():
                parameter = variable.tensor()
                gradient = parameter.grad if parameter is not None and parameter.is_leaf else None
                mark = variable.gradient_mark
                if gradient is None or (mark and mark[1] == version_of(gradient) and mark[0]() is gradient):
                    continue
                variable.gradient_mark = weakref.ref(gradient), version_of(gradient)
                variable.gradient_step = family.backward_step = observer.step
                self._record(variable, gradient, *self._provenance(variable, gradient), flags)
                self.unsettled[variable] = None
        observer.current().root.family.backward_step = observer.step
        self._local.clear()
        self._recorder.flush()

    def settle(self, variables: Iterable[Variable]) -> None:
        """These gradients are summed and unscaled, and have yet to be clipped."""
        settled = [each for each in variables if each in self.unsettled]
        for variable in settled:
            del self.unsettled[variable]
            parameter = variable.tensor() if self._recorder.wants & _WANTS_GRADIENTS else None
            if parameter is not None and parameter.grad is not None:
                self._record(variable, parameter.grad, [variable.gradient_tag], [], 0)
        if settled:
            self._recorder.flush()


def _nodes(losses: list[Tensor]) -> set[Any]:
    found = {loss.grad_fn for loss in losses if loss.grad_fn is not None}
    front = list(found)
    while front:
        for earlier, _ in front.pop().next_functions:
            if earlier is not None and earlier not in found:
                found.add(earlier)
                front.append(earlier)
    return found


def _leaves(losses: list[Tensor]) -> list[Tensor]:
    return [node.variable for node in _nodes(losses) if hasattr(node, "variable")]
