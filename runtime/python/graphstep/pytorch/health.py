"""Measures a job for its health record. Most of the numbers are the guard's own, and the rest are sampled."""

from __future__ import annotations

import math
import time
import weakref
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import count
from types import FrameType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .. import _native
from . import private, source
from .dense import floats_of, tensors_in
from .gradients import Gradients
from .graph import Family, Variable
from .listener import Listener
from .losses import divisors_of
from .observer import Observer
from .private import unobserved

if TYPE_CHECKING:
    from .._native import HealthKind

STEPS_PER_UPDATE_RATIO = 10
STEPS_PER_OUTPUT = 100
MOST_COPIED = 1 << 18  # elements of one weight; of a larger one, evenly spaced rows stand for all
MOST_LOSSES = MOST_OPTIMIZERS = 16
SATURATED = 0.99  # of the way from the middle to an end
_PLUMBING = nn.Sequential, nn.Identity, nn.Flatten, private.Dropout


@dataclass(slots=True)
class _Loss:
    """Of one backward pass."""

    name: str  # of its place in the script
    divisor: float
    divided_by: Tensor | None
    value: float = math.nan

    def take(self, numbers: list[float]) -> None:
        self.value = numbers[0]


def _rows(weight: Tensor) -> Tensor:
    return weight if weight.numel() <= MOST_COPIED else weight[:: -(-weight.numel() // MOST_COPIED)]


class Health(Listener):
    def __init__(self, observer: Observer, gradients: Gradients, record: _native.Health) -> None:
        self._observer, self._recorder, self._gradients, self._record = (
            observer,
            observer.recorder,
            gradients,
            record,
        )
        self._series: dict[HealthKind, dict[Variable, int]] = defaultdict(dict)
        self._loss_names: dict[object, str] = {}  # by the place
        self._divisor_names: dict[float, str] = {}  # of the losses that are divided for accumulation
        self._optimizer_names: weakref.WeakKeyDictionary[Optimizer, str] = weakref.WeakKeyDictionary()
        self._losses: list[_Loss] = []
        self._scale = 1.0
        self._copies: dict[Variable, Tensor] = {}  # before this step's update
        self._unheld: dict[
            Variable, None
        ] = {}  # they have had a gradient in this step, and have no optimizer
        self._idle_norms: dict[Variable, float] = {}
        self._sampled: set[int] = set()  # the modules, in this step
        self._began: float | None = None
        observer.on_output = self._sample_output

    def _put(self, step: int, kind: HealthKind, name: str, value: float) -> None:
        self._record.record(step, [self._record.series(kind, name)], [value])

    def _put_each(self, step: int, kind: HealthKind, variables: list[Variable], values: list[float]) -> None:
        known = self._series[kind]
        for each in [each for each in variables if each not in known]:
            known[each] = self._record.series(
                kind, each.name if each.is_shared else f"{each.family.name}:{each.name}"
            )
        self._record.record(step, [known[each] for each in variables], values)

    # ---- Losses

    def on_call(self, family: Family, module: nn.Module, arguments: Any, frame: FrameType) -> None:
        self._began = self._began or time.perf_counter()

    def on_loss(self, losses: list[Tensor], frame: FrameType) -> None:
        own = source.users_frame(frame)
        for index, loss in enumerate(losses):
            place = source.caller_key(own), index
            if (elements := floats_of(loss)) is None or elements.numel() != 1:
                continue
            if place not in self._loss_names and len(self._loss_names) < MOST_LOSSES:
                wanted, taken = (own and source.name_of(loss, own)) or "loss", self._loss_names.values()
                self._loss_names[place] = next(
                    each for i in count(1) if (each := f"{wanted}_{i}".removesuffix("_1")) not in taken
                )
            if place in self._loss_names:
                self._losses.append(entry := _Loss(self._loss_names[place], *divisors_of(loss)))
                self._recorder.numbers(elements, entry.take)
                del self._losses[: -(1 << 16)]  # in a script that never ends a step
        scaler = self._gradients.scaler
        scale = scaler and private.loss_scale(scaler)
        if isinstance(scale, Tensor):
            self._recorder.numbers(scale, partial(self._take_scale, self._observer.step))
        else:  # it is made as the first loss is scaled
            self._recorder.tell(
                partial(self._take_scale, self._observer.step, [scaler.get_scale() if scaler else 0.0])
            )

    def _take_scale(self, step: int, scale: list[float]) -> None:
        self._scale = scale[0] or 1.0
        if scale[0]:
            self._put(step, "loss_scale", "", scale[0])

    def _put_losses(self, step: int, losses: list[_Loss]) -> None:
        """Dividing N micro-batches by N, or all by one count of tokens, is no part of the loss."""
        alike: dict[float, list[_Loss]] = defaultdict(list)
        for loss in losses:
            alike[round(loss.divisor, 6)].append(loss)
        named: dict[str, list[float]] = defaultdict(list)
        for divisor, group in alike.items():
            first = group[0]
            if divisor == len(group) > 1:
                self._divisor_names.setdefault(divisor, first.name)
            if divisor in self._divisor_names and len(group) <= divisor:
                named[self._divisor_names[divisor]] += [each.value * divisor for each in group]
            elif len(group) > 1 and all(_is_same(each.divided_by, first.divided_by) for each in group):
                named[first.name].append(sum(each.value for each in group))
            else:
                for each in group:
                    named[each.name].append(each.value)
        for name, values in named.items():
            self._put(step, "loss", name, sum(values) / len(values))

    # ---- Parameters

    def _samples_updates(self) -> bool:
        return not self._observer.step % STEPS_PER_UPDATE_RATIO or bool(
            self._recorder.wants & _native.WANTS_SPIKES
        )

    def _weights(self, variables: list[Variable]) -> dict[Variable, Tensor]:
        return {
            each: elements
            for each in variables
            if (elements := floats_of(each.tensor())) is not None
            if elements.untyped_storage().nbytes()
        }  # FSDP frees some

    def _copy(self, variables: list[Variable]) -> None:
        weights = self._weights([each for each in variables if each not in self._copies])
        with unobserved():
            self._copies.update(
                zip(weights, private.foreach_clone(list(map(_rows, weights.values()))), strict=True)
            )

    def after_backward(self, variables: list[Variable]) -> None:
        unheld = [each for each in variables if not each.has_optimizer and each.is_weight]
        self._unheld |= dict.fromkeys(unheld)
        if self._samples_updates():  # these may be updated by hand
            self._copy(unheld)

    def before_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        if self._samples_updates():
            self._copy(variables)

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        self._recorder.tell(partial(self._put_update, self._observer.step, optimizer, variables))

    def _put_gradients(self, step: int, variables: list[Variable]) -> None:
        trained = [each for each in variables if each.gradient_step >= step]
        self._put_each(step, "gradient_norm", trained, [each.gradient_norm / self._scale for each in trained])

    def _put_update(self, step: int, optimizer: Optimizer, variables: list[Variable]) -> None:
        trained = [each for each in variables if each.gradient_step >= step]
        self._put_gradients(step, trained)
        self._put_each(step, "weight_norm", trained, [each.weight_norm for each in trained])
        names = self._optimizer_names
        if optimizer not in names and len(names) < MOST_OPTIMIZERS:
            kind = type(optimizer).__name__
            names[optimizer] = f"{kind}_{len(names) + 1}" if kind in names.values() else kind
        groups = optimizer.param_groups if optimizer in names else []
        for index, group in enumerate(groups):
            variable = next(filter(None, map(self._observer.variable_of, group["params"])), None)
            if variable and not math.isnan(variable.rate):
                self._put(
                    step, "learning_rate", names[optimizer] + f"[{index}]" * (len(groups) > 1), variable.rate
                )

    def _sample_weights(self, step: int) -> None:
        copies, self._copies = self._copies, {}
        now = {
            each: rows
            for each, weight in self._weights(list(copies)).items()
            if (rows := _rows(weight)).shape == copies[each].shape
        }
        if now:
            before = [copies[each] for each in now]
            sizes: list[float] = []
            self._recorder.norms(before, sizes.extend)
            with unobserved():
                private.foreach_subtract(before, list(now.values()))
            self._recorder.norms(before, partial(self._put_ratios, step, list(now), sizes))
        if step % STEPS_PER_UPDATE_RATIO:
            return
        others = self._weights(
            [
                each
                for family in self._observer.families
                for each in family.variables.values()
                if not each.is_buffer
                and each.is_weight
                and not (each.has_optimizer and each.gradient_step >= step)
            ]
        )
        if others:
            self._recorder.norms(
                list(others.values()), partial(self._put_others, step, list(others), set(now))
            )

    def _put_ratios(
        self, step: int, variables: list[Variable], sizes: list[float], changes: list[float]
    ) -> None:
        ratios = {
            variable: change and change / size
            for variable, size, change in zip(variables, sizes, changes, strict=True)
            if size or not change
        }
        self._put_each(step, "update_ratio", list(ratios), list(ratios.values()))

    def _put_others(
        self, step: int, variables: list[Variable], measured: set[Variable], norms: list[float]
    ) -> None:
        """Those that no optimizer has updated."""
        self._put_each(step, "weight_norm", variables, norms)
        latest = dict(zip(variables, norms, strict=True))
        still = [
            each for each in variables if each not in measured and self._idle_norms.get(each) == latest[each]
        ]
        self._put_each(step, "update_ratio", still, [0.0] * len(still))
        self._idle_norms = latest

    # ---- Modules

    @private.hidden
    def _sample_output(self, module: nn.Module, out: Any) -> None:
        observer = self._observer
        family = observer.home_of(module)
        if (
            not family
            or id(module) in self._sampled
            or isinstance(module, _PLUMBING)
            or not observer.is_in_forward()
        ):
            return
        with observer.guarded():
            x = next(
                (each for each in map(floats_of, tensors_in(out)[:4]) if each is not None and each.ndim), None
            )
            if x is None or not x.numel() or not torch.is_grad_enabled():
                return
            self._sampled.add(id(module))
            path = family.paths[id(module)]
            name = (
                path if path and family is observer.families[1] else f"{family.name}:{path}".removesuffix(":")
            )
            put = partial(self._put_output, observer.step, name)
            self._recorder.norms([x], partial(put, "output_rms", math.sqrt(x.numel())))
            with unobserved():
                if isinstance(
                    module, nn.ReLU | nn.ReLU6
                ):  # a unit is a channel of images, or a place on the last axis
                    unit = 1 if x.ndim > 3 else x.ndim - 1
                    largest = x.amax([axis for axis in range(x.ndim) if axis != unit]) if x.ndim > 1 else x
                    self._recorder.numbers((largest == 0).sum(), partial(put, "dead_share", len(largest)))
                elif isinstance(module, nn.Tanh | nn.Sigmoid):
                    centred = x if isinstance(module, nn.Tanh) else 2 * x - 1
                    self._recorder.numbers(
                        (centred.abs() > SATURATED).sum(), partial(put, "saturated_share", x.numel())
                    )

    def _put_output(
        self, step: int, name: str, kind: HealthKind, divisor: float, numbers: list[float]
    ) -> None:
        self._put(step, kind, name, numbers[0] / divisor)

    # ---- Steps

    def end_step(self) -> None:
        observer, step, now = self._observer, self._observer.step, time.perf_counter()
        losses, self._losses = self._losses, []
        self._recorder.tell(partial(self._put_losses, step, losses))
        if self._began and not self._recorder.wants & _native.WANTS_STOPS:
            self._put(step, "step_time", "", now - self._began)
        self._began = now
        unheld, self._unheld = [each for each in self._unheld if not each.has_optimizer], {}
        if unheld:
            self._recorder.tell(partial(self._put_gradients, step, unheld))
        if self._samples_updates() or self._copies:
            self._sample_weights(step)
        self._sampled.clear()
        is_due = (step + 1) % STEPS_PER_OUTPUT == 0 or step + 1 in (10, 20, 50)
        observer.on_output = self._sample_output if is_due else None

    def finish(self, has_failed: bool) -> None:
        """The step that ended the job is the one to look at."""
        losses, self._losses, self._copies = self._losses, [], {}
        self._recorder.tell(partial(self._put_losses, self._observer.step, losses))


def _is_same(a: Tensor | None, b: Tensor | None) -> bool:
    return a is not None and b is not None and _native.storage_of(a) is _native.storage_of(b)
