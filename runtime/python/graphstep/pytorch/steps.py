"""Where one step ends: when the last of a job's optimizers has had its turn, or where the user says."""

from __future__ import annotations

import weakref

import torch
from torch import Tensor
from torch.optim import Optimizer

from .. import _native
from .dense import floats_of
from .gradients import Gradients
from .graph import Variable, parameters_of
from .guard import Guard
from .listener import Listener
from .observer import Observer
from .private import unobserved
from .verdicts import Verdicts
from .weights import Weights


class Steps:
    def __init__(
        self, observer: Observer, guard: Guard, gradients: Gradients, weights: Weights, verdicts: Verdicts
    ) -> None:
        self._observer, self._recorder, self._guard = observer, observer.recorder, guard
        self._gradients, self._weights, self._verdicts = gradients, weights, verdicts
        self.optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()  # that have stepped
        self._designated: weakref.ref[Optimizer] | None = None
        self.is_chosen = False  # by the user, who may also have chosen to mark steps by hand
        self._is_held = False  # the designated one has stepped, and the step waits for others to

    def finish_update(self) -> None:
        self._gradients.largest_norm = 0.0
        if not self._verdicts.is_parked:
            self._guard.drop_finished()

    def designate(self, optimizer: Optimizer | None) -> None:
        self.is_chosen, self._is_held = True, False
        self._designated = None if optimizer is None else weakref.ref(optimizer)

    def _others_in_use(self, optimizer: Optimizer) -> list[Optimizer]:
        """Those that have yet to step, and train other weights that this step has used: the rest of a GAN."""
        own = set(map(id, parameters_of(optimizer)))
        tensors = (each.tensor() for family in self._observer.families for each in family.variables.values())
        if all(id(each) in own for each in tensors if each is not None and each.requires_grad):
            return []
        found = [each for each in self._observer.optimizers_alive() if each not in self.optimizers]
        return [
            other
            for other in found
            if own.isdisjoint(map(id, parameters := parameters_of(other)))
            and any(each.requires_grad for each in parameters)
            and any(
                each.family.last_called == self._observer.step
                for each in self._observer.variables_of(parameters)
            )
        ]

    def join(self, optimizer: Optimizer) -> bool:
        """Gives whether it is new."""
        if optimizer in self.optimizers:
            return False
        self.optimizers.add(optimizer)
        self._observer.has_stepped = True
        for variable in self._observer.variables_of(parameters_of(optimizer)):
            variable.has_optimizer = True
        return True

    def take_turn(self, optimizer: Optimizer) -> None:
        if self.join(optimizer) and not self.is_chosen:
            self._designated, self._is_held = weakref.ref(optimizer), bool(self._others_in_use(optimizer))
            if self._is_held:
                return
        if self._designated and self._designated() is optimizer:
            if self._is_held:  # the others did not follow, so that was a step after all
                self._is_held = False
                self.end()
            self.end()
        elif not self._recorder.is_waiting:
            self._guard.drop_finished()

    def end(self) -> None:
        observer = self._observer
        if observer.is_active:
            self._gradients.settle(list(self._gradients.unsettled) if not self._gradients.scaler else ())
            for family in observer.families if self._recorder.wants & _native.WANTS_CHANGE else ():
                for variable in (
                    list(family.variables.values()) if family.backward_step == observer.step else ()
                ):
                    if not variable.has_optimizer and not variable.is_buffer:
                        self._weights.record_update(variable, "Update")
            self._weights.sweep(self.optimizers)
            observer.listeners.end_step()
            if len(self.optimizers) < 2:  # with several, each has waited for the device once already
                self._recorder.flush()
        self.finish_update()
        observer.end_step()


class HandUpdates(Listener):
    """With no optimizer, a step has ended if a weight has changed by the time that a model next runs."""

    def __init__(self, observer: Observer, steps: Steps) -> None:
        self._observer, self._steps = observer, steps
        self._may_apply = True
        self._probe: tuple[Tensor, Tensor] | None = None  # a weight, and its copy
        observer.before_run = self._look

    def after_backward(self, variables: list[Variable]) -> None:
        observer = self._observer
        if not self._may_apply or self._probe:
            return
        self._may_apply = not (observer.has_stepped or self._steps.is_chosen) and (
            bool(observer.step) or not observer.optimizers_alive()
        )
        weights = [
            floats_of(each.tensor()) for each in variables if not each.is_loose and each.gradient_norm != 0
        ]
        weight = min((each for each in weights if each is not None), key=Tensor.numel, default=None)
        if self._may_apply and weight is not None:
            with unobserved():
                self._probe = weight, weight.clone()

    def _look(self) -> None:
        probe, self._probe = self._probe, None
        if probe and not (self._observer.has_stepped or self._steps.is_chosen):
            with unobserved():
                has_changed = not torch.equal(*probe)
            if has_changed:
                self._steps.end()

    def finish(self, has_failed: bool) -> None:
        self._look()
