"""The round of a training step: backward, unscaling, clipping, the update, and where one step ends."""

from __future__ import annotations

import gc
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from . import _native, source
from ._native import storage_of
from .gradients import Gradients
from .graph import Scope, Variable
from .observer import Observer
from .recorder import Tensors, unobserved, version_of

Function = Callable[..., Any]


def _parameters(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Training:
    def __init__(
        self, observer: Observer, gradients: Gradients, give_up: Callable[[BaseException], None]
    ) -> None:
        self._observer, self._recorder, self._gradients, self._give_up = (
            observer,
            observer.recorder,
            gradients,
            give_up,
        )
        self._thread = threading.get_ident()
        self.optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()  # that have stepped
        self._designated: weakref.ref[Optimizer] | None = None
        self._is_chosen = False  # by the user, who may also have chosen to mark steps by hand
        self._is_held = False  # the designated one has stepped, and the step waits for others to
        self._stepping: tuple[Optimizer, Scope | None] | None = None  # and the scope to go back to
        self._updates = 0
        self._is_skipped = False  # by the scaler, since it was last updated
        observer.on_parameter.append(self._keep_previous)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._give_up(error)

    @property
    def _is_ours(self) -> bool:
        return (
            not self._observer.has_ended
            and threading.get_ident() == self._thread
            and not torch.compiler.is_compiling()
        )

    def _variables(self, parameters: Iterable[Tensor]) -> list[Variable]:
        return [variable for variable in map(self._observer.variable_of, parameters) if variable]

    def _enter_phase(self, name: str, variables: list[Variable], is_framework: bool = True) -> None:
        observer = self._observer
        if observer.is_active and variables:
            observer.serial += 1
            observer.scope = observer.root_of(variables[0].family).scope(
                name, _native.OPTIMIZER, is_open=True
            )
            observer.scope.is_framework = is_framework

    @contextmanager
    def _phase(self, name: str, variables: list[Variable]) -> Iterator[None]:
        outer = self._observer.scope
        with self._guarded():
            self._enter_phase(name, variables)
        try:
            yield
        finally:
            self._observer.scope = outer

    # ---- Backward

    def wrap_backward(self, original: Function) -> Function:
        observer = self._observer

        @wraps(original)
        def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._is_ours or observer.backward_frame or observer.is_muted:  # a checkpoint has its own
                return original(tensors, *args, **kwargs)
            with self._guarded():
                if observer.is_active:
                    losses = [tensors] if isinstance(tensors, Tensor) else tensors
                    self._gradients.begin(
                        [each for each in losses if isinstance(each, Tensor)], sys._getframe()
                    )
            outer, depth = observer.scope, observer.depth
            observer.serial += 1
            observer.backward_frame, observer.depth = sys._getframe(), 0
            observer.scope = outer and outer.root.scope("", _native.BACKWARD)
            try:
                result = original(tensors, *args, **kwargs)
            finally:
                observer.backward_frame, observer.scope, observer.depth = None, outer, depth
            observer.has_backward = True
            with self._guarded():
                if observer.is_active:
                    self._gradients.end()
            return result

        return backward

    def wrap_clip(self, original: Function) -> Function:
        @wraps(original)
        def clip(parameters: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._is_ours or not self._observer.is_active:
                return original(parameters, *args, **kwargs)
            parameters = [parameters] if isinstance(parameters, Tensor) else list(parameters)
            variables = self._variables(parameters)
            with self._guarded():
                self._gradients.settle(variables)
            with self._phase(original.__name__, variables):
                return original(parameters, *args, **kwargs)

        return clip

    def before_write(self, tensor: Tensor) -> None:
        """Clipping or updating by hand also says that the gradients are complete."""
        if self._gradients.unsettled and not self._gradients.scaler and not self._stepping:
            storage = storage_of(tensor)
            for variable in self._gradients.unsettled:
                parameter = variable.tensor()
                if parameter is not None and storage in (storage_of(parameter), storage_of(parameter.grad)):
                    return self._gradients.settle(list(self._gradients.unsettled))

    # ---- The scaler

    def wrap_scale(self, original: Function) -> Function:
        @wraps(original)
        def scale(scaler: Any, *args: Any, **kwargs: Any) -> Any:
            if self._is_ours and scaler.is_enabled():
                self._gradients.scaler = scaler
            return original(scaler, *args, **kwargs)

        return scale

    def wrap_unscale(self, original: Function) -> Function:
        @wraps(original)
        def unscale(scaler: Any, optimizer: Optimizer) -> None:
            if not self._is_ours or not self._observer.is_active or not scaler.is_enabled():
                return original(scaler, optimizer)  # type: ignore[no-any-return]
            variables = self._variables(_parameters(optimizer))
            with self._phase("GradScaler", variables):
                original(scaler, optimizer)
            with self._guarded():
                self._gradients.settle(variables)

        return unscale

    def wrap_scaled_step(self, original: Function) -> Function:
        @wraps(original)
        def step(scaler: Any, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
            updates = self._updates
            result = original(scaler, optimizer, *args, **kwargs)
            if self._is_ours and updates == self._updates:
                self._is_skipped = True
                with self._guarded():
                    self._take_turn(optimizer)
            return result

        return step

    def wrap_scaler_update(self, original: Function) -> Function:
        gradients = self._gradients

        @wraps(original)
        def update(scaler: Any, *args: Any, **kwargs: Any) -> None:
            original(scaler, *args, **kwargs)
            if not self._is_ours or gradients.scaler is not scaler:
                return
            tags, was_skipped = gradients.held_losses, self._is_skipped
            gradients.scaler, gradients.held_losses, self._is_skipped = None, [], False
            with self._guarded():
                if not was_skipped:
                    self._recorder.judge(tags)
                elif self._observer.is_active and scaler.get_scale() < 1:
                    variables = (
                        each for family in self._observer.families for each in family.variables.values()
                    )
                    self._recorder.judge(tags + [variable.gradient_tag for variable in variables])

        return update

    # ---- The optimizer

    def before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        if not self._is_ours or (
            self._stepping and self._stepping[0] is not optimizer
        ):  # one may wrap another
            return None
        with self._guarded():
            observer = self._observer
            self._updates += 1
            self._stepping = self._stepping or (optimizer, observer.scope)
            if not observer.is_active:
                return None
            parameters = _parameters(optimizer)
            if optimizer not in self.optimizers:
                for parameter in parameters:
                    if parameter.grad is not None and not observer.variable_of(parameter):
                        observer.adopt(parameter, sys._getframe())
            variables = self._variables(parameters)
            closure = kwargs.get("closure", args[1] if len(args) > 1 else None)
            if not callable(closure):
                self._apply(optimizer, variables)
                return None

            def closure_then_apply() -> Any:
                observer.scope = self._stepping[1] if self._stepping else None
                result = closure()
                with self._guarded():
                    self._stepping = optimizer, observer.scope
                    self._apply(optimizer, self._variables(parameters))
                return result

            return (
                (args, kwargs | {"closure": closure_then_apply})
                if "closure" in kwargs
                else ((args[0], closure_then_apply, *args[2:]), kwargs)
            )
        return None

    def _apply(self, optimizer: Optimizer, variables: list[Variable]) -> None:
        # A fused optimizer is always called, and unscales or skips by itself.
        found_infinity = getattr(optimizer, "found_inf", None)
        with unobserved():
            is_skipped = found_infinity is not None and bool(found_infinity)
        self._is_skipped |= is_skipped
        if self._gradients.scaler and not is_skipped:
            self._recorder.judge(
                [
                    variable.gradient_tag
                    for variable in variables
                    if variable.gradient_step == self._observer.step
                ]
            )
        if getattr(optimizer, "grad_scale", None) is None:
            self._gradients.settle(variables)
        kind = type(optimizer)
        self._enter_phase(kind.__name__, variables, kind.__module__.startswith("torch."))

    def after_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if not self._is_ours or not self._stepping or self._stepping[0] is not optimizer:
            return
        with self._guarded():
            observer = self._observer
            observer.scope, self._stepping = self._stepping[1], None
            if observer.is_active:
                variables = self._variables(_parameters(optimizer))
                self._gradients.settle(variables)
                is_skipped = self._is_skipped and hasattr(optimizer, "found_inf")
                for variable in variables if not is_skipped else ():
                    variable.has_optimizer = True
                    self._record_update(variable, type(optimizer).__name__)
                self._recorder.flush()
            self._take_turn(optimizer)

    def _keep_previous(self, variable: Variable, parameter: Tensor) -> None:
        if not self._recorder.wants & _native.WANTS_CHANGE or storage_of(parameter) is None:
            variable.previous = None
        elif variable.previous is None or variable.updated_step == self._observer.step:
            with unobserved():
                variable.previous = parameter.detach().clone()

    def _record_update(self, variable: Variable, op: str) -> None:
        observer, recorder = self._observer, self._recorder
        parameter = variable.tensor()
        if parameter is None or variable.home is None or not parameter.requires_grad:
            return
        node = variable.update_node
        if node is None:
            scope = observer.root_of(variable.family).scope(variable.path, _native.OPTIMIZER)
            node = variable.update_node = scope.add(
                scope.name(f"{variable.key}.update"),
                op,
                source.lines_from(sys._getframe()),
                is_temporary=True,
            )
        tag = recorder.tag_of(parameter) or variable.tag
        gradient_tag = (
            variable.gradient_tag if observer.by_module and variable.gradient_step == observer.step else 0
        )
        operands: Tensors = [None, variable.previous]
        variable.version, variable.updated_step = version_of(parameter), observer.step
        variable.tag = recorder.after(
            node, node.scope.root.run, [gradient_tag, tag], operands, [parameter], _native.IS_UPDATE
        )
        self._keep_previous(variable, parameter)

    # ---- Steps

    def designate(self, optimizer: Optimizer | None) -> None:
        self._is_chosen, self._is_held = True, False
        self._designated = None if optimizer is None else weakref.ref(optimizer)

    def _others_in_use(self, optimizer: Optimizer) -> list[Optimizer]:
        """Those that have yet to step, and train other weights that this step has used: the rest of a GAN."""
        own = set(map(id, _parameters(optimizer)))
        if all(
            own >= {id(each.tensor()) for each in family.variables.values() if not each.is_buffer}
            for family in self._observer.families
        ):
            return []
        found = [
            each
            for each in gc.get_objects()
            if issubclass(type(each), Optimizer) and each not in self.optimizers
        ]
        return [
            other
            for other in found
            if own.isdisjoint(map(id, parameters := _parameters(other)))
            and any(each.requires_grad for each in parameters)
            and any(each.family.last_called == self._observer.step for each in self._variables(parameters))
        ]

    def _take_turn(self, optimizer: Optimizer) -> None:
        if optimizer not in self.optimizers:
            self.optimizers.add(optimizer)
            self._observer.has_stepped = True
            for variable in self._variables(_parameters(optimizer)):
                variable.has_optimizer = True
            if not self._is_chosen:
                self._designated, self._is_held = weakref.ref(optimizer), False
                if self._others_in_use(optimizer):
                    self._is_held = True
                    return
        if self._designated and self._designated() is optimizer:
            if self._is_held:  # the others did not follow, so that was a step after all
                self._is_held = False
                self.end_step()
            self.end_step()

    def end_step(self) -> None:
        observer = self._observer
        if observer.is_active:
            self._gradients.settle(list(self._gradients.unsettled) if not self._gradients.scaler else ())
            for family in observer.families if self._recorder.wants & _native.WANTS_CHANGE else ():
                for variable in (
                    list(family.variables.values()) if family.backward_step == observer.step else ()
                ):
                    if not variable.has_optimizer and not variable.is_buffer:
                        self._record_update(variable, "Update")
        observer.end_step()
