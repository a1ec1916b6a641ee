"""The moments of a training step, for those who measure it or look for mistakes in it."""

from __future__ import annotations

from types import FrameType
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from .graph import Family, Variable


class Listener:
    """It is told only of the job's own work, never of a replay. It changes nothing that the job can see."""

    def on_call(self, family: Family, module: Module, arguments: Any, frame: FrameType) -> None:
        """A root, or a part of one that the script calls itself, is about to run."""

    def before_autograd(self) -> None:
        """Any pass is about to begin, also one of torch.autograd.grad or within a call."""

    def on_loss(self, losses: list[Tensor], frame: FrameType) -> None:
        """They have yet to be scaled."""

    def before_backward(self, losses: list[Tensor], frame: FrameType) -> None: ...

    def after_backward(self, variables: list[Variable]) -> None:
        """Those whose gradients it has changed."""

    def after_clearing(self, frame: FrameType) -> None:
        """By some zero_grad()."""

    def after_clipping(self, variables: list[Variable], limit: Any, norm: Any, frame: FrameType) -> None:
        """`norm` is None if the elements were clipped one by one."""

    def before_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        """The gradients' norms are known by now. A compiled training step leaves this moment out."""

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None: ...

    def on_skip(self, optimizer: Optimizer, variables: list[Variable]) -> None:
        """In place of those two, when a scaler passes over the update."""

    def end_step(self) -> None: ...

    def finish(self, has_failed: bool) -> None:
        """The script or its cell has ended."""


class Listeners(Listener):
    """Passes each moment on to those that have a method for it."""

    def __init__(self) -> None:
        self.set([])

    def set(self, listeners: list[Listener]) -> None:
        for name, inherited in vars(Listener).items():
            if not name.startswith("_"):
                methods = [
                    getattr(each, name) for each in listeners if getattr(type(each), name) is not inherited
                ]
                setattr(self, name, _calling(methods))


def _calling(methods: list[Any]) -> Any:
    def call(*arguments: Any) -> None:
        for method in methods:
            method(*arguments)

    return call
