"""The round of a training step: backward, unscaling, clipping and the update."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import wraps
from numbers import Real
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from .. import _native
from .._native import Halted, storage_of
from .dense import is_finite, tensors_in
from .gradients import Gradients
from .graph import Scope, Variable, parameters_of
from .guard import Guard
from .observer import Observer
from .private import hidden, uncompiled, unobserved
from .replay import ReachedBackward, UnreproducedError
from .steps import Steps
from .verdicts import EXIT_HIT, Verdicts
from .weights import Weights

Function = Callable[..., Any]

LARGE_NORM = {torch.float16: 200.0}  # from about here on, a gradient's square overflows; otherwise 1e18


class Training:
    def __init__(
        self, observer: Observer, guard: Guard, gradients: Gradients, weights: Weights, verdicts: Verdicts
    ) -> None:
        self._observer, self._recorder, self._guard = observer, observer.recorder, guard
        self._gradients, self._weights, self._verdicts = gradients, weights, verdicts
        self.steps = Steps(observer, guard, gradients, weights, verdicts)
        self._stepping: Optimizer | None = None
        self._step_frame = 0  # the id of the frame that called its hook
        self._outer: tuple[Scope | None, bool] = (
            None,
            False,
        )  # the scope to go back to; whether the mode was on
        self._has_stepped_in_backward = False
        self._is_scaling = False
        self.updates = 0
        self._is_unapplied = False  # there has been a backward pass since the last update
        self._is_skipped = False  # by the scaler, since it was last updated

    @hidden
    def _is_ours(self) -> bool:
        return not self._observer.is_replaying and self._observer.is_ours()

    @hidden
    def _enter_phase(
        self, name: str, variables: list[Variable], is_framework: bool
    ) -> tuple[Scope | None, bool]:
        """Gives what `_leave_phase` takes."""
        observer, outer = self._observer, self._observer.scope
        with observer.guarded():
            if observer.is_active and variables:
                observer.serial += 1
                observer.scope = observer.root_of(variables[0].family).scope(
                    name, _native.OPTIMIZER, is_open=True
                )
                observer.scope.is_framework = is_framework
        return outer, observer.mode.switch(observer.wants_mode and not observer.is_guarding)

    @hidden
    def _leave_phase(self, outer: tuple[Scope | None, bool]) -> None:
        self._observer.scope = outer[0]
        self._observer.mode.switch(outer[1])

    # ---- Backward

    def wrap_backward(self, original: Function, *, accumulates: bool = True) -> Function:
        @wraps(original)
        @uncompiled
        def backward(*args: Any, **kwargs: Any) -> Any:
            state = (
                None
                if torch.compiler.is_compiling()
                else self._before_backward(args, kwargs, accumulates, sys._getframe())
            )
            if state is None:
                return original(*args, **kwargs)
            try:
                result = original(*args, **kwargs)
            except BaseException:
                self._leave_backward(state)
                raise
            self._after_backward(state, None if accumulates else result)
            return result

        return backward

    @hidden
    def _before_backward(self, args: Any, kwargs: Any, accumulates: bool, frame: FrameType) -> Any:
        observer, gradients = self._observer, self._gradients
        losses = tensors_in(args[0] if args else kwargs.get("tensors", kwargs.get("outputs")))
        is_nested = bool(observer.backward_depth)
        if observer.is_replaying and accumulates and not is_nested:
            raise ReachedBackward(losses)
        observer.listeners.before_autograd()
        is_inner = observer.is_muted and not (accumulates and self._guard.running and not is_nested)
        if is_inner or not observer.is_ours():
            return None
        was_muted, was_on, passing = observer.is_muted, None, observer.backward_pass(frame)
        with observer.guarded():
            observer.is_muted = False
            if self._guard.running:  # as a compiled training step does
                self._guard.end(self._guard.running, losses, frame)
            if observer.is_active and not is_nested and not observer.is_replaying:
                if accumulates and not gradients.scaler:
                    gradients.mark_losses(losses, frame)
                if accumulates:
                    observer.listeners.before_backward(losses, frame)
                gradients.begin(losses)
                if gradients.current:
                    observer.is_muted, was_on = True, observer.mode.switch(False)
        passing.__enter__()
        return passing, was_muted, was_on, is_nested

    @hidden
    def _leave_backward(self, state: Any) -> None:
        passing, was_muted, was_on, is_nested = state
        observer = self._observer
        passing.__exit__(None, None, None)
        observer.is_muted = was_muted or observer.has_ended
        if was_on is not None:
            observer.mode.switch(was_on)
        if not is_nested and not observer.is_replaying and self._gradients.current:
            self._gradients.current.close()
            self._gradients.current = None

    @hidden
    def _after_backward(self, state: Any, results: Any) -> None:
        observer, gradients, made_by = self._observer, self._gradients, self._gradients.current
        self._leave_backward(state)
        if state[3] or observer.is_replaying:
            return
        with observer.guarded():
            if observer.is_active and results is not None:
                gradients.take_results(made_by, tensors_in(results))
            elif observer.is_active:
                self._is_unapplied = True
                gradients.end(made_by)
                if made_by:
                    self._weights.check_buffers()
            if self._has_stepped_in_backward:
                self._has_stepped_in_backward = False
                self._recorder.flush()
                if not self.steps.is_chosen:
                    self.steps.end()

    def wrap_clip(self, original: Function) -> Function:
        @wraps(original)
        @uncompiled
        def clip(parameters: Any, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or not self._is_ours() or not self._observer.is_active:
                return original(parameters, *args, **kwargs)
            parameters = [parameters] if isinstance(parameters, Tensor) else list(parameters)
            outer = self._before_clip(original.__name__.lstrip("_"), parameters)
            try:
                norm = original(parameters, *args, **kwargs)
            finally:
                self._leave_phase(outer)
            limit = args[0] if args else kwargs.get("max_norm", kwargs.get("clip_value"))
            given = args[1] if len(args) > 1 and isinstance(args[1], Tensor) else kwargs.get("total_norm")
            self._after_clip(parameters, limit, given if norm is None else norm, sys._getframe())
            return norm

        return clip

    @hidden
    def _after_clip(self, parameters: list[Tensor], limit: Any, norm: Any, frame: FrameType) -> None:
        with self._observer.guarded():
            self._observer.listeners.after_clipping(
                self._observer.variables_of(parameters), limit, norm, frame
            )

    def wrap_clear(self, original: Function) -> Function:
        @wraps(original)
        @uncompiled
        def zero_grad(owner: Any, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return original(owner, *args, **kwargs)
            is_ours = self._before_clear()
            result = original(owner, *args, **kwargs)
            if is_ours:
                self._after_clear(sys._getframe())
            return result

        return zero_grad

    @hidden
    def _before_clear(self) -> bool:
        """A script that skips a bad step makes no update, at which the device would have been waited for."""
        observer = self._observer
        if not observer.is_active or observer.is_muted or observer.backward_depth or not self._is_ours():
            return False
        if self._is_unapplied and self._recorder.is_waiting:
            with observer.guarded():
                self._recorder.flush()
        return True

    @hidden
    def _after_clear(self, frame: FrameType) -> None:
        with self._observer.guarded():
            self._observer.listeners.after_clearing(frame)

    @hidden
    def _before_clip(self, name: str, parameters: list[Tensor]) -> tuple[Scope | None, bool]:
        variables = self._observer.variables_of(parameters)
        with self._observer.guarded():
            self._gradients.settle(variables)
        return self._enter_phase(name, variables, True)

    def before_write(self, tensor: Tensor) -> None:
        """Clipping or updating by hand also says that the gradients are complete."""
        if self._gradients.unsettled and not self._gradients.scaler and not self._stepping:
            storage = storage_of(tensor)
            for variable in self._gradients.unsettled:
                parameter = variable.tensor()
                if parameter is not None and storage in (storage_of(parameter), storage_of(parameter.grad)):
                    self._gradients.settle(list(self._gradients.unsettled))
                    # What becomes of the job after it has clipped is not known yet.
                    return (
                        self._before_update([])
                        if storage is storage_of(parameter)
                        else self._recorder.flush()
                    )

    # ---- The scaler. A subclass's methods may call those of GradScaler.

    def wrap_scale(self, original: Function) -> Function:
        @wraps(original)
        @uncompiled
        def scale(scaler: Any, outputs: Any, *args: Any, **kwargs: Any) -> Any:
            if (
                torch.compiler.is_compiling()
                or self._is_scaling
                or not scaler.is_enabled()
                or not self._is_ours()
            ):
                return original(scaler, outputs, *args, **kwargs)
            self._before_scale(scaler, outputs, sys._getframe())
            self._is_scaling = True
            try:
                return original(scaler, outputs, *args, **kwargs)
            finally:
                self._is_scaling = False

        return scale

    @hidden
    def _before_scale(self, scaler: Any, outputs: Any, frame: FrameType) -> None:
        """No scale can make a loss overflow that has yet to be scaled."""
        with self._observer.guarded():
            self._gradients.scaler = scaler
            if self._guard.running:
                self._observer.is_muted = False
                self._guard.end(self._guard.running, outputs, frame)
            if self._observer.is_active:
                self._gradients.mark_losses(tensors_in(outputs), frame)

    def wrap_unscale(self, original: Function) -> Function:
        @wraps(original)
        def unscale(scaler: Any, optimizer: Optimizer) -> None:
            if (
                torch.compiler.is_compiling()
                or not self._is_ours()
                or not self._observer.is_active
                or not scaler.is_enabled()
            ):
                return original(scaler, optimizer)  # type: ignore[no-any-return]
            variables = self._observer.variables_of(parameters_of(optimizer))
            outer = self._enter_phase("GradScaler", variables, True)
            try:
                original(scaler, optimizer)
            finally:
                self._leave_phase(outer)
            with self._observer.guarded():
                self._gradients.settle(variables)

        return uncompiled(unscale)

    def wrap_scaled_step(self, original: Function) -> Function:
        @wraps(original)
        def step(scaler: Any, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
            updates = self.updates
            result = original(scaler, optimizer, *args, **kwargs)
            if (
                not torch.compiler.is_compiling()
                and updates == self.updates
                and scaler.is_enabled()
                and self._is_ours()
            ):
                self._skip(scaler, optimizer)
            return result

        return uncompiled(step)

    @hidden
    def _skip(self, scaler: Any, optimizer: Optimizer) -> None:
        with self._observer.guarded():
            self.updates += 1
            self._recorder.flush()
            # The next update halves it. Below 1, no scale has caused the overflow.
            self._gradients.judge_scaled(
                counts=self._observer.is_active and scaler.get_scale() * scaler.get_backoff_factor() < 1
            )
            self._verdicts.settle(is_ending=False)
            if self._observer.is_active:
                self._observer.listeners.on_skip(
                    optimizer, self._observer.variables_of(parameters_of(optimizer))
                )
            self.steps.finish_update()
            self.steps.take_turn(optimizer)

    def wrap_scaler_update(self, original: Function) -> Function:
        @wraps(original)
        def update(scaler: Any, *args: Any, **kwargs: Any) -> None:
            original(scaler, *args, **kwargs)
            if not torch.compiler.is_compiling() and self._gradients.scaler is scaler:
                self._gradients.scaler = None

        return uncompiled(update)

    # ---- The optimizer

    @uncompiled
    def before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        return (
            None
            if torch.compiler.is_compiling()
            else self._before_step(optimizer, args, kwargs, sys._getframe(1))
        )

    @uncompiled
    def after_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if not torch.compiler.is_compiling():
            self.end_update(optimizer, sys._getframe(1))

    def _is_within_step(self, frame: FrameType | None) -> bool:
        """One optimizer may wrap another. A step that raised has not told us of its end."""
        while self._stepping and frame and (frame := frame.f_back):
            if id(frame) == self._step_frame and frame.f_code.co_name == "wrapper":
                return True
        return False

    @hidden
    def _before_step(
        self, optimizer: Optimizer, args: Any, kwargs: Any, frame: FrameType
    ) -> tuple[Any, Any] | None:
        if (
            self._observer.is_replaying
            and self._observer.scope
            and self._observer.scope.phase != _native.OPTIMIZER
        ):
            raise UnreproducedError("it would step an optimizer")
        if not self._is_ours() or self._is_within_step(frame):
            return None
        closure = kwargs.get("closure", args[1] if len(args) > 1 else None)
        self.begin_update(optimizer, frame, not callable(closure))
        if not callable(closure):
            return None

        @uncompiled
        def closure_then_apply() -> Any:
            self._leave_phase(self._outer)
            result = closure()
            self._apply(optimizer)
            return result

        if "closure" in kwargs:
            return args, kwargs | {"closure": closure_then_apply}
        return (args[0], closure_then_apply, *args[2:]), kwargs

    @hidden
    def begin_update(self, optimizer: Optimizer, frame: FrameType, has_gradients: bool) -> None:
        self.updates += 1
        self._stepping, self._step_frame, self._is_skipped = optimizer, id(frame), False
        if has_gradients:
            self._apply(optimizer)
        else:
            self._outer = self._enter_phase(type(optimizer).__name__, [], True)

    @hidden
    def _apply(self, optimizer: Optimizer) -> None:
        observer, gradients = self._observer, self._gradients
        parameters, variables = parameters_of(optimizer), []
        with observer.guarded():
            for parameter in parameters if observer.is_active else ():
                variable = observer.variable_of(parameter)
                if variable is None and parameter.grad is not None:
                    gradients.check(
                        [variable := observer.adopt(parameter, sys._getframe())], gradients.current
                    )
                if variable:
                    variables.append(variable)
            if observer.backward_depth:
                gradients.check(variables, gradients.current)
            if getattr(optimizer, "grad_scale", None) is None:  # a fused optimizer unscales by itself
                gradients.settle(variables)
            if observer.is_active:
                self._before_update(parameters, getattr(optimizer, "found_inf", None))
                if not self._is_skipped:
                    observer.listeners.before_update(optimizer, variables, sys._getframe())
        kind = type(optimizer)
        self._outer = self._enter_phase(kind.__name__, variables, kind.__module__.startswith("torch."))

    def _before_update(self, parameters: list[Tensor], found_infinity: Tensor | None = None) -> None:
        """This is where a device is waited for, and where a job ends whose weights would be spoilt."""
        gradients, verdicts = self._gradients, self._verdicts
        self._is_unapplied = False
        if not self._observer.backward_depth:
            self._recorder.flush()
        is_spoilt = False
        if gradients.largest_norm == math.inf:
            with unobserved():  # a fused optimizer is always called, and skips by itself
                self._is_skipped = found_infinity is not None and bool(found_infinity)
            gradients.judge_scaled(counts=not self._is_skipped or gradients.scaler.get_scale() <= 1)
            is_spoilt = not self._is_skipped and not all(
                is_finite(each.grad) for each in parameters if each.grad is not None
            )
        is_ending = (
            is_spoilt and verdicts.survives_faults and bool(self._recorder.wants & _native.WANTS_FAULTS)
        )
        verdicts.settle(is_ending=is_ending)
        if is_ending:
            raise Halted(EXIT_HIT)

    @hidden
    def end_update(self, optimizer: Optimizer, frame: FrameType) -> None:
        if self._stepping is not optimizer or id(frame) != self._step_frame:
            return
        observer, gradients = self._observer, self._gradients
        self._stepping = None
        self._leave_phase(self._outer)
        with observer.guarded():
            self._guard.updates += 1
            parameters = parameters_of(optimizer)
            if observer.is_active and not self._is_skipped:
                groups = [(each, observer.variables_of(each["params"])) for each in optimizer.param_groups]
                variables = [variable for _, members in groups for variable in members]
                if gradients.unsettled:
                    gradients.settle(variables)
                for group, members in groups:
                    self._note_rate(group, members)
                self._weights.check_update(
                    optimizer,
                    [
                        each
                        for each in variables
                        if each.gradient_step >= 0 or self._recorder.wants & _native.WANTS_CHANGE
                    ],
                )
                if parameters and gradients.largest_norm > LARGE_NORM.get(parameters[0].dtype, 1e18):
                    self._weights.check_state(optimizer)
                observer.listeners.after_update(optimizer, variables, frame)
            elif observer.is_active:
                observer.listeners.on_skip(optimizer, self._observer.variables_of(parameters))
            if observer.backward_depth:
                self._has_stepped_in_backward = True
                self.steps.join(optimizer)
                return
            self.steps.take_turn(optimizer)

    def _note_rate(self, group: dict[str, Any], variables: list[Variable]) -> None:
        plans = (group.get("initial_lr"), group.get("max_lr"))
        planned = max((each for each in plans if isinstance(each, int | float)), default=0)

        def note(rates: list[float]) -> None:
            for variable in variables:
                variable.rate, variable.planned_rate = rates[0], planned

        if isinstance(rate := group.get("lr"), Tensor):
            self._recorder.numbers(rate, note)
        elif isinstance(rate, Real):
            note([float(rate)])

    def before_compiled_update(self, optimizers: list[Optimizer], makes_gradients: bool) -> None:
        observer = self._observer
        if not observer.is_active or observer.is_replaying:
            return
        if not makes_gradients:
            self._before_update([each for optimizer in optimizers for each in parameters_of(optimizer)])
        for optimizer in optimizers:
            observer.listeners.before_update(
                optimizer, observer.variables_of(parameters_of(optimizer)), sys._getframe()
            )

    def after_compiled_update(self, optimizer: Optimizer, frame: FrameType) -> None:
        self.begin_update(optimizer, frame, False)
        self.end_update(optimizer, frame)
