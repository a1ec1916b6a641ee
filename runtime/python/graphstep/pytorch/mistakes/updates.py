"""Updates that are made, and move nothing."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ..graph import Variable
from ..private import unobserved
from ..source import Lines, lines_from
from .rule import Rule, Stillness, has_gradient, names_of, size_of


class LostToRounding(Rule):
    """Weights that have a real gradient and a steady learning rate, and keep every bit."""

    SUSPECT_AFTER, REPORT_AFTER = 4, 16

    def start(self) -> None:
        self._largest_gradients: dict[Variable, float] = {}
        self._largest_rates: dict[Variable, float] = {}
        self._known: set[Variable] = set()

    def reset(self) -> None:
        self._last: dict[Variable, tuple[float, float]] = {}  # the weight's norm, and the learning rate
        self._streaks: Counter[Variable] = Counter()
        self._stillness: dict[Variable, Stillness] = {}

    def _should_move(self, variable: Variable, rate: float, usual_gradient: float) -> bool:
        """Not in a warm-up, late in a decay, at a minimum, or with a gradient that is only noise."""
        gradient, (norm, last_rate) = variable.gradient_norm, self._last.get(variable, (math.nan, 0))
        largest = self._largest_gradients[variable] = max(self._largest_gradients.get(variable, 0), gradient)
        largest_rate = self._largest_rates[variable] = max(self._largest_rates.get(variable, 0), rate)
        self._last[variable] = variable.weight_norm, rate
        return (
            norm == variable.weight_norm
            and variable.clipped_away_at < self.observer.step
            and 0 < max(largest_rate, variable.planned_rate) / 2 <= rate <= last_rate
            and gradient > max(largest / 1000, usual_gradient / 10 * math.sqrt(size_of(variable)))
        )

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        """Other optimizers may keep what is lost, or round at random."""
        variables = [each for each in variables if each.gradient_step == self.observer.step and size_of(each)]
        if not variables or not type(optimizer).__module__.startswith("torch.optim"):
            return
        usual = statistics.median(each.gradient_norm / math.sqrt(size_of(each)) for each in variables)
        due = []
        for variable in variables:
            is_still = self._should_move(variable, variable.rate, usual) and variable not in self._known
            streak = self._streaks[variable] = self._streaks[variable] + 1 if is_still else 0
            if streak == self.SUSPECT_AFTER:
                self._stillness[variable] = Stillness([variable])
            elif streak == self.REPORT_AFTER and has_gradient(variable):
                due += self._stillness[variable].unchanged()
        if due and (tensor := due[0].tensor()) is not None:
            self._known.update(variables)
            size = due[0].weight_norm / math.sqrt(tensor.numel())
            kind = str(tensor.dtype).removeprefix("torch.")
            self.report(
                due[0],
                lines_from(frame),
                f"{self.REPORT_AFTER - self.SUSPECT_AFTER} updates in a row have not changed one bit of "
                f"{names_of(due)}, though there were gradients. Near {size:.2g}, {kind} numbers are about "
                f"{size * torch.finfo(tensor.dtype).eps:.1g} apart, and the learning rate is "
                f"{due[0].rate:.3g}.",
                "Keep the weights in float32 and use autocast, or use an optimizer that has float32 master "
                "weights."
                if tensor.itemsize < 4
                else "Raise the learning rate, or scale the problem so that these weights are smaller.",
            )


class ZeroLearningRate(Rule):
    """No group has a learning rate, for longer than a warm-up or the end of a decay would last."""

    is_sampled = False
    STEPS, SCHEDULED_STEPS, STEPS_AT_THE_END = 100, 1000, 20

    def start(self) -> None:
        self._steps_with_rate = self._streak = 0
        self._has_rate = self._is_scheduled = False
        self._idle: Variable | None = None  # in this step
        self._latest: tuple[Variable, Lines] | None = None

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        if any(each.rate != 0 for each in variables):
            self._has_rate = True
        elif idle := next((each for each in variables if each.gradient_norm > 0), None):
            self._idle, self._is_scheduled = idle, "initial_lr" in optimizer.param_groups[0]
            self._latest = self._latest or (idle, lines_from(frame))

    def end_step(self) -> None:
        self._steps_with_rate += self._has_rate
        self._streak = 0 if self._has_rate else self._streak + bool(self._idle)
        self._has_rate, self._idle = False, None
        is_warming_up = self._is_scheduled and not self._steps_with_rate
        if self._streak == max(self.SCHEDULED_STEPS if is_warming_up else self.STEPS, self._steps_with_rate):
            self._conclude()

    def finish(self, has_failed: bool) -> None:
        if not has_failed and self._streak >= max(self.STEPS_AT_THE_END, self._steps_with_rate):
            self._conclude()

    def _conclude(self) -> None:
        assert self._latest
        since = (
            f"the last {self._streak} steps" if self._steps_with_rate else f"all {self._streak} steps so far"
        )
        self.report(
            *self._latest,
            f"The learning rate has been 0 for {since}, while gradients flow. No weight can move.",
            "See that the scheduler's step() is called as often as its length assumes: after each update, or "
            "after each epoch."
            if self._is_scheduled
            else "Give the optimizer a learning rate above 0. An integer division or a setting that was not "
            "read may have made it 0.",
        )


class ClippedAway(Rule):
    is_sampled = False
    STEPS = 3  # of a norm that overflows; one such batch is only a skipped step

    def start(self) -> None:
        self._streak = 0

    def after_clipping(self, variables: list[Variable], limit: Any, norm: Any, frame: FrameType) -> None:
        if not variables:
            return
        if isinstance(limit, int | float) and limit <= 0:
            effect = "sets every gradient to zero" if not limit else "reverses every gradient"
            self._conclude(
                variables,
                lines_from(frame),
                f"The limit for clipping is {limit:g}, which "
                f"{effect if norm is not None or not limit else 'gives every element that same value'}.",
                "Give a limit above 0. To turn clipping off, leave out the call.",
            )
        elif isinstance(norm, Tensor):
            recorder = self.observer.recorder
            if recorder.is_waiting or self.job.gradients.largest_norm > 100:
                recorder.tell(partial(self._judge_norm, variables, norm, lines_from(frame)))
            else:
                self._streak = 0

    def _judge_norm(self, variables: list[Variable], norm: Tensor, lines: Lines) -> None:
        """The device is waited for only if the gradients are large enough."""
        largest, limit = self.job.gradients.largest_norm, torch.finfo(norm.dtype).max
        with unobserved():
            may_overflow = norm.dtype is torch.float16 or largest > 1e15
            overflows = (
                may_overflow and 100 < largest < math.inf and type(norm) is Tensor and bool(norm.isinf())
            )
        self._streak = self._streak + 1 if overflows else 0
        if overflows:
            self._mark(variables)
        if self._streak == self.STEPS:
            kind = str(norm.dtype).removeprefix("torch.")
            self._conclude(
                variables,
                lines,
                f"The gradients are finite, but their total norm has overflowed {kind}, whose largest "
                f"number is {limit:.3g}, in {self.STEPS} steps in a row. Clipping then multiplies every "
                "gradient by zero.",
                "Keep the weights and gradients in float32, or scale the loss down. With a GradScaler, call "
                "unscale_() before clipping.",
            )

    def _mark(self, variables: list[Variable]) -> None:
        for variable in variables:
            variable.clipped_away_at = self.observer.step

    def _conclude(self, variables: list[Variable], lines: Lines, reason: str, remedy: str) -> None:
        self._mark(variables)
        self.report(variables[0], lines, reason, remedy)
