"""Backward passes: the loss that each starts from, and the gradients that it leaves."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._native import IS_JUDGED, IS_UNWATCHED, storage_of
from . import private, source
from .dense import dense, is_finite
from .flows import Pass
from .graph import Node, Root, Variable
from .guard import Guard, Lead, Sought, Visit
from .modules import Modules
from .observer import Observer
from .private import unobserved, version_of
from .recorder import SHARED, Tensors
from .replay import autograd_nodes

_WANTS_GRADIENTS = _native.WANTS_TENSORS | _native.WANTS_STOPS


class Gradients:
    def __init__(self, observer: Observer, modules: Modules, guard: Guard) -> None:
        self._observer, self._recorder, self._modules, self._guard = (
            observer,
            observer.recorder,
            modules,
            guard,
        )
        self._losses: dict[tuple[Root, int], Node] = {}
        self._hooks: dict[Variable, tuple[int, Any]] = {}
        self._local: set[Variable] = set()  # recorded in this pass, before they could be averaged
        self._overflows: list[Callable[[], None]] = []  # which count only if they are applied
        self._trained: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self.current: Pass | None = None
        self.unsettled: dict[Variable, None] = {}  # their gradients have yet to be shown to watches
        self.scaler: Any = None  # from when it scales a loss until it is updated
        self.largest_norm = 0.0  # since the last update; a NaN counts as infinite
        self.has_ranks = False
        modules.unscaled = self._unscaled
        observer.on_parameter.append(self._hook)

    def close(self) -> None:
        for _, handle in self._hooks.values():
            handle.remove()

    @property
    def _judgement(self) -> int:
        return 0 if self.scaler or self._observer.is_guarding else IS_JUDGED

    def _unscaled(self, gradient: Tensor) -> Tensor:
        """So that a threshold means the same whatever the scale."""
        elements = dense(gradient) if self.scaler and self._recorder.wants & _native.WANTS_TENSORS else None
        if elements is None:
            return gradient
        with unobserved():
            scale: Tensor = private.loss_scale(self.scaler)
            return elements.float() / scale.to(elements.device, non_blocking=True)

    # ---- Before a pass

    def mark_losses(self, losses: list[Tensor], frame: FrameType) -> None:
        observer, recorder = self._observer, self._recorder
        root = observer.current().root
        observer.listeners.on_loss(losses, frame)
        if recorder.wants & _native.WANTS_SPIKES and not self._trains_as_before(losses):
            recorder.tell(observer.job.forget_spikes)
        for leaf in leaves_of(losses) if observer.by_module and root.family is observer.script else ():
            observer.adopt(leaf, frame)
        for index, loss in enumerate(losses):
            node = self._losses.get((root, index))
            if node is None:
                name = root.claim("loss") if index else "loss"
                node = self._losses[root, index] = root.top.add(name, "Loss", source.lines_from(frame))
            observer.loss = loss
            try:
                self._mark_loss(node, loss, frame)
                if recorder.wants & _native.WANTS_SPIKES:  # its cause needs what backward is about to free
                    recorder.flush()
            finally:
                observer.loss = None
        recorder.batch.clear()
        observer.end_phase()

    def _trains_as_before(self, losses: list[Tensor]) -> bool:
        """Not if the script has gone on to another model or layer, whose loss starts high again."""
        weights = {id(each): each for each in leaves_of(losses) if isinstance(each, torch.nn.Parameter)}
        is_known = not weights or any(key in self._trained for key in weights)
        self._trained.update(weights)
        return is_known

    def _mark_loss(self, node: Node, loss: Tensor, frame: FrameType) -> None:
        flags = _native.IS_LOSS | IS_JUDGED
        if self._observer.by_module:
            self._modules.record_loss(node, loss, flags)
            return
        tag = self._recorder.tag_of(loss)
        if not tag and loss.grad_fn is not None and storage_of(loss) is not None:
            tag = self._guard.made_out_of_sight(loss, frame)
        self._recorder.mark(node, node.scope.root.run, [tag], [loss], loss, flags)

    def begin(self, losses: list[Tensor]) -> None:
        observer = self._observer
        if observer.is_guarding:
            self.current, self._guard.calls_since_backward = Pass(observer, self._guard, losses), 0
        elif not observer.by_module and self._recorder.wants & _WANTS_GRADIENTS:
            self._name_gradients(losses)

    def _name_gradients(self, losses: list[Tensor]) -> None:
        """NAME.grad for each activation, which costs too much to have when only `fault` is watched."""
        for autograd_node in autograd_nodes(losses):
            made = self._observer.maker_of(autograd_node)
            if made and made[0].slot and not autograd_node.metadata.get("graphstep"):
                autograd_node.metadata["graphstep"] = True
                autograd_node.register_prehook(partial(self._on_gradient, *made[:2]))

    @private.hidden
    def _on_gradient(self, forward: Node, run: int, gradients: tuple[Tensor | None, ...]) -> None:
        gradient = gradients[0]
        if gradient is None or not self._observer.is_active or storage_of(gradient) is None:
            return
        with self._observer.guarded():
            if forward.gradient is None:
                scope = forward.scope.root.scope(forward.scope.path, _native.BACKWARD)
                forward.gradient = scope.add(
                    scope.root.claim(f"{forward.name}.grad"), forward.op, forward.lines
                )
            tags = [self._recorder.tag_of(gradient)]
            self._recorder.mark(forward.gradient, run, tags, [gradient], self._unscaled(gradient))

    # ---- Parameters' gradients, each as a node

    def _hook(self, variable: Variable, parameter: Tensor) -> None:
        is_new = self._hooks.get(variable, (0,))[0] != id(parameter)
        if (
            self.has_ranks
            and not self._observer.is_guarding
            and parameter.requires_grad
            and parameter.is_leaf
            and is_new
        ):
            handle = parameter.register_post_accumulate_grad_hook(partial(self._on_accumulated, variable))  # type: ignore[no-untyped-call]
            self._hooks[variable] = id(parameter), handle

    @private.hidden
    def _on_accumulated(self, variable: Variable, parameter: Tensor) -> None:
        """With several ranks, a gradient is looked at before they share it."""
        observer = self._observer
        with observer.guarded():
            if (
                observer.is_active
                and not (observer.is_guarding or observer.is_replaying)
                and parameter.grad is not None
            ):
                self._record_made(variable, parameter.grad)
                self._local.add(variable)

    def _record_made(self, variable: Variable, gradient: Tensor) -> None:
        uses, operands = self._modules.uses.pop(variable, None), [gradient]
        if variable in self._local:
            tags = [variable.gradient_tag | SHARED]
        elif self._observer.by_module:
            tags = [tag for use in uses or () for tag in (use.gradient_tag, *use.operand_tags)]
            tags, operands = [*tags, variable.gradient_tag if variable in self.unsettled else 0], []
        else:
            tags = [self._recorder.tag_of(gradient)]
        self._record(variable, gradient, tags, [*operands], IS_UNWATCHED | self._judgement)

    def _record(
        self, variable: Variable, gradient: Tensor, tags: list[int], operands: Tensors, flags: int
    ) -> None:
        node = self._observer.gradient_node(variable)
        variable.gradient_tag = self._recorder.mark(
            node, node.scope.root.run, tags, operands, gradient, flags
        )

    def settle(self, variables: Iterable[Variable]) -> None:
        """These gradients are summed and unscaled, and have yet to be clipped."""
        settled = [each for each in variables if each in self.unsettled]
        for variable in settled:
            del self.unsettled[variable]
            parameter = variable.tensor() if self._recorder.wants & _WANTS_GRADIENTS else None
            if parameter is not None and parameter.grad is not None:
                self._record(variable, parameter.grad, [variable.gradient_tag], [], 0)
        if settled:
            self._observer.end_phase()

    # ---- After a pass

    def check(self, variables: Iterable[Variable], made_by: Pass | None) -> list[Variable]:
        """Of those whose gradients have changed, which it gives."""
        observer, step = self._observer, self._observer.step
        changed, elements = [], []
        if not made_by and observer.is_guarding:  # of a pass that we did not see
            made_by = Pass(observer, self._guard, [])
        for variable in variables:
            parameter = variable.tensor()
            gradient = parameter.grad if parameter is not None and parameter.is_leaf else None
            if gradient is None:
                continue
            mark, version = variable.gradient_mark, version_of(gradient)
            if mark and mark[1] == version and mark[0]() is gradient:
                continue
            variable.gradient_mark = weakref.ref(gradient), version
            variable.gradient_step = variable.family.backward_step = step
            if made_by:
                variable.is_used_outside = made_by.take_leaf(variable, parameter)
            else:
                self._record_made(variable, gradient)
            self.unsettled[variable] = None
            if (plain := dense(gradient)) is None:
                self._recorder.cannot_read(gradient)
            elif not plain.is_meta:
                changed.append(variable)
                elements.append(plain)
        if changed:
            self._recorder.check(elements, partial(self._judge, made_by, changed, bool(self.scaler)))
        if not observer.backward_depth:
            observer.end_phase()
        return changed

    def take_results(self, made_by: Pass | None, results: list[Tensor]) -> None:
        """Of torch.autograd.grad. They go on as operands, as in a gradient penalty."""
        recorder, root = self._recorder, self._observer.current().root
        if made_by is None:
            return recorder.judge(
                [recorder.tag_of(each) for each in results if not self.scaler], allows_masks=True
            )
        tags = [tag for flow in made_by.flows for tag in flow.tags]
        visits = list(made_by.visits.values())
        tags += [tag for visit in visits for tag in visit.all_tags]
        for result in results:
            lead = Lead(Sought.GRADIENT, None, visits) if visits else None
            flags = IS_UNWATCHED | _native.IS_OUTPUT * (not self.scaler)
            self._guard.record(made_by.opaque_node(root), root.run, tags, [], result, lead, flags)

    def end(self, made_by: Pass | None) -> None:
        observer = self._observer
        observer.current().root.family.backward_step = observer.step
        changed = self.check(
            [
                each
                for family in observer.families
                for each in family.variables.values()
                if not each.is_buffer
            ],
            made_by,
        )
        self._local.clear()
        observer.listeners.after_backward(changed)

    def _judge(
        self, made_by: Pass | None, variables: list[Variable], is_scaled: bool, norms: list[float]
    ) -> None:
        for variable, norm in zip(variables, norms, strict=True):
            variable.gradient_norm = norm
        if math.isfinite(sum(norms)):
            self.largest_norm = max(self.largest_norm, *norms)
            return
        self.largest_norm = math.inf
        bad = [(each, norm) for each, norm in zip(variables, norms, strict=True) if not math.isfinite(norm)]
        if is_scaled:
            self._overflows.append(partial(self._accuse, made_by, bad))
        else:
            self._accuse(made_by, bad)

    def judge_scaled(self, *, counts: bool) -> None:
        """Gradients under a scaler count if they are applied, or once its scale has collapsed."""
        overflows, self._overflows = self._overflows, []
        for accuse in overflows if counts else ():
            accuse()

    def _accuse(self, made_by: Pass | None, bad: list[tuple[Variable, float]]) -> None:
        """One stands for all that a pass has spoilt."""
        if made_by is None:
            return self._recorder.judge([variable.gradient_tag for variable, _ in bad])
        tag = 0
        for variable, norm in bad:
            mark = variable.gradient_mark
            if variable.spoilt_gradient is not None and mark and variable.spoilt_gradient is mark[0]:
                continue  # it has only been added to
            gradient = mark[0]() if mark else None
            if gradient is not None and is_finite(gradient):
                gradient = None  # on a device, it may since have been cleared
            tag = variable.gradient_tag = tag or self._suspect(made_by, variable, gradient, norm)
            variable.spoilt_gradient = None if gradient is None or mark is None else mark[0]
            _native.label([gradient], tag, 0)

    def _suspect(self, made_by: Pass, variable: Variable, gradient: Tensor | None, norm: float) -> int:
        tags, visits = made_by.flows_to[variable].gather() if variable in made_by.flows_to else ([], [])
        calls = self._guard.calls_of(variable.family) or ([] if tags else self._guard.calls)
        earlier = [visit for call in calls for visit in call.visits if visit.number < made_by.number]
        visits += [visit for call, visit in made_by.visits.items() if call in calls and visit not in visits]
        tags += [tag for visit in visits for tag in visit.all_tags]
        if not visits:  # the pass came to them by a way that we did not follow
            visits = [Visit(call, has_backward=True) for call in calls if call.has_grad and not call.visits]
        lead = Lead(Sought.GRADIENT, variable, earlier + visits) if visits else None
        root = self._observer.root_of(variable.family)
        run = visits[0].call.run if visits and visits[0].call.scope.root is root else root.run
        with unobserved():
            shown = torch.tensor(norm) if gradient is None else gradient  # its norm is all that is left of it
        flags = IS_UNWATCHED | IS_JUDGED * (gradient is None)
        tag = self._recorder.next_tag
        self._guard.record(made_by.opaque_node(root), run, tags, [], shown, lead, flags, True)
        if gradient is not None:
            self._record(variable, gradient, [tag], [], IS_UNWATCHED | IS_JUDGED)
            tag = variable.gradient_tag
        self._recorder.flush()
        return tag


def leaves_of(losses: list[Tensor]) -> list[Tensor]:
    return [node.variable for node in autograd_nodes(losses) if hasattr(node, "variable")]
