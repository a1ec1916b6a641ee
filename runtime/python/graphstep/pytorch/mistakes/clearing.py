"""Gradients that are cleared too seldom, or too soon."""

from __future__ import annotations

import math
import weakref
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from types import FrameType

from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer

from ..dense import dense
from ..gradients import leaves_of
from ..graph import Variable
from ..private import version_of
from ..source import Lines, lines_from
from .rule import Rule, Stillness, has_gradient, names_of

Mark = tuple[weakref.ref[Tensor], int]


def _is_as_marked(variable: Variable, mark: Mark | None) -> bool:
    gradient = variable.gradient()
    return (
        gradient is not None
        and mark is not None
        and mark[0]() is gradient
        and mark[1] == version_of(gradient)
    )


def _is_from_backward(variable: Variable) -> bool:
    """It may have been scaled since, but no other tensor has taken its place."""
    gradient, mark = variable.gradient(), variable.gradient_mark
    return gradient is not None and mark is not None and mark[0]() is gradient


class NotCleared(Rule):
    """A gradient that an update has used is still there when the next backward pass adds to it."""

    UPDATES = 3

    def reset(self) -> None:
        self._used: dict[Variable, Mark] = {}
        self._stale: dict[Variable, bool] = {}  # whether it has been added to
        self._streaks: Counter[int] = Counter()  # by the optimizer's id

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        for variable in variables:
            self._stale.pop(variable, None)
            if (gradient := variable.gradient()) is not None:
                self._used[variable] = weakref.ref(gradient), version_of(gradient)

    def before_backward(self, losses: list[Tensor], frame: FrameType) -> None:
        stale = {
            each: is_added
            for each, is_added in self._stale.items()
            if _is_as_marked(each, each.gradient_mark)
        }
        stale |= {each: False for each, mark in self._used.items() if _is_as_marked(each, mark)}
        self._stale, self._used = stale, {}
        # Clearing through `.data` leaves no mark, so the elements have the last word.
        elements = {each: dense(gradient) for each in stale if (gradient := each.gradient()) is not None}
        readable = {
            each: tensor for each, tensor in elements.items() if tensor is not None and not tensor.is_meta
        }
        self._forget([each for each in stale if each not in readable], [0.0] * len(stale))
        if readable:
            self.observer.recorder.norms(list(readable.values()), partial(self._forget, list(readable)))

    def _forget(self, variables: list[Variable], norms: list[float]) -> None:
        for variable, norm in zip(variables, norms, strict=False):
            if not norm:
                self._stale.pop(variable, None)

    def after_backward(self, variables: list[Variable]) -> None:
        self._stale |= {each: True for each in variables if each in self._stale}

    def before_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        stale = [each for each in variables if self._stale.get(each) and _is_from_backward(each)]
        self._streaks[id(optimizer)] = self._streaks[id(optimizer)] + 1 if stale else 0
        if self._streaks[id(optimizer)] == self.UPDATES:
            self.report(
                stale[0],
                lines_from(frame),
                f"The gradients of {names_of(stale)} are not cleared between updates. In each of the last "
                f"{self.UPDATES} updates, {type(optimizer).__name__} applied the new gradient added to "
                "those that it had applied before.",
                "Call this optimizer's zero_grad() after each step(), or before the first backward() of "
                "each step.",
            )


@dataclass(eq=False)
class _Pass:
    lines: Lines
    variables: list[Variable] = field(default_factory=list)
    versions: int = 0  # of their weights
    cleared_at: Lines = ()
    reaches_input: bool = False


def _versions(variables: list[Variable]) -> int:
    return sum(version_of(tensor) for each in variables if (tensor := each.tensor()) is not None)


class ClearedEarly(Rule):
    """All that a backward pass gave is thrown away, though passes from the same place do train.

    That sets it apart from a GAN, where some of each pass is used; and from an adversarial attack or SAM,
    whose extra passes come from another place, reach the input, or move the weights by hand.
    """

    UPDATES = 5
    PASSES_WITH_NO_UPDATE = 50

    def reset(self) -> None:
        self._latest = _Pass(())
        self._pending: list[_Pass] = []
        self._discarded: list[_Pass] = []
        self._has_discarded = False
        self._counts: list[int] = []  # of discarded passes, before each of the latest updates
        self._stillness: Stillness | None = None

    def _look(self, frame: FrameType | None, *, reads_elements: bool) -> None:
        def is_cleared(variable: Variable) -> bool:
            if not reads_elements or _is_as_marked(variable, variable.gradient_mark):
                return variable.gradient() is None
            return not has_gradient(variable)

        for each in [each for each in self._pending if all(map(is_cleared, each.variables))]:
            self._pending.remove(each)
            each.cleared_at = lines_from(frame) or each.lines
            if each.versions == _versions(each.variables) and not each.reaches_input:
                self._has_discarded = True
                self._discarded.append(each)

    def before_backward(self, losses: list[Tensor], frame: FrameType) -> None:
        self._look(None, reads_elements=True)
        self._latest = _Pass(lines_from(frame))
        if self._has_discarded:
            self._latest.reaches_input = not all(isinstance(each, Parameter) for each in leaves_of(losses))

    def after_backward(self, variables: list[Variable]) -> None:
        if variables:
            self._latest.variables, self._latest.versions = variables, _versions(variables)
            self._pending.append(self._latest)

    def after_clearing(self, frame: FrameType) -> None:
        self._look(frame, reads_elements=True)
        if self.observer.step or not self._discarded or not self.observer.optimizers_alive():
            return
        last = self._discarded[-1]
        self._stillness = self._stillness or Stillness(last.variables)
        is_due = (
            len(self._discarded) == self.PASSES_WITH_NO_UPDATE and self.job.gradients.largest_norm < math.inf
        )
        if is_due and len(self._stillness.unchanged()) == len(last.variables):
            self.report(
                last.variables[0],
                last.cleared_at,
                f"The gradients of {len(self._discarded)} backward passes have been cleared, and no "
                "optimizer has stepped. The weights are as they were at the start.",
                "Call optimizer.step() between backward() and zero_grad().",
            )

    def before_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        self._look(None, reads_elements=False)
        latest = self._latest
        if not set(variables) & set(latest.variables):
            return
        lost = [each for each in self._discarded if each.lines == latest.lines]
        # As when each sample's gradient is clipped, and their sum is put in its place.
        is_by_hand = any(
            each.gradient() is not None and not _is_from_backward(each) for each in latest.variables
        )
        is_sound = self.job.gradients.largest_norm < math.inf and not is_by_hand
        self._counts = [*self._counts[1 - self.UPDATES :], len(lost) * is_sound]
        self._discarded = []
        if self._counts[-1] and self._counts == [len(lost)] * self.UPDATES:
            passes = len(lost) + len(self._pending)
            which = f"{len(lost)} of the {passes} backward passes" if self._pending else "every backward pass"
            self.report(
                latest.variables[0],
                lost[0].cleared_at,
                f"In each of the last {self.UPDATES} steps, the gradients of {which} were cleared before any "
                "update had used them.",
                "Clear the gradients only right after optimizer.step(), or before the first backward() of "
                "a step.",
            )

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        self.on_skip(optimizer, variables)

    def on_skip(self, optimizer: Optimizer, variables: list[Variable]) -> None:
        used = set(variables)
        self._pending = [each for each in self._pending if used.isdisjoint(each.variables)]
        self._discarded = [each for each in self._discarded if used.isdisjoint(each.variables)]

    def end_step(self) -> None:
        self._pending, self._discarded = [], []
