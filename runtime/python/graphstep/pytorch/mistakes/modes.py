"""A forward pass in the wrong mode: of its modules, or of autocast."""

from __future__ import annotations

import weakref
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from .. import private, source
from ..dense import tensors_in
from ..graph import Family, Variable
from ..replay import autograd_nodes
from ..source import Lines, lines_from
from .rule import Rule, names_of


def _mode_dependent(module: Module, *, in_training: bool) -> str:
    """Names the first of its parts that is in that mode, and would compute otherwise in the other."""
    for name, part in module.named_modules():
        rate = vars(part).get("p" if isinstance(part, private.Dropout) else "dropout")
        drops = isinstance(rate, float) and rate > 0
        if part.training == in_training and (
            drops or (isinstance(part, private.Norm) and part.track_running_stats)
        ):
            return f"{type(part).__name__} '{name}'" if name else type(part).__name__
    return ""


def _trained(family: Family) -> Variable | None:
    return next((each for each in family.variables.values() if each.has_optimizer), None)


class WrongMode(Rule):
    """Training that goes on in eval(), and validation that never left train().

    A call without gradients in training mode is often meant: a generator's, a policy's, a pseudo-label's.
    Those come from the first step on or in step after step, repeat an input, or are in a script that does use
    eval().
    """

    is_sampled = False
    UPDATES, QUIET_STEPS = 3, 8

    def start(self) -> None:
        self._has_trained: set[Family] = set()  # in training mode
        self._validated: set[Family] = set()  # since
        self._modes: dict[
            Family, bool
        ] = {}  # whether some call of this step with gradients was in training mode
        self._in_eval: tuple[Family, Lines, str] | None = None
        self._streak = 0
        self._excused: set[Family] = set()
        self._suspects: dict[Family, tuple[int, Lines, str]] = {}  # with the step
        self._last_input: weakref.ref[Tensor] | None = None
        self._losses: set[tuple[int, int]] = set()
        self._optimizers: set[int] = set()

    def on_call(self, family: Family, module: Module, arguments: Any, frame: FrameType) -> None:
        is_repeat = self._last_input and any(each is self._last_input() for each in tensors_in(arguments))
        self._last_input = None
        if torch.is_grad_enabled():
            self._modes[family] = self._modes.get(family, False) or module.training
            if module.training:
                self._has_trained.add(family)
                self._validated.discard(family)
            elif family in self._validated and not self._in_eval:
                self._in_eval = family, lines_from(frame), _mode_dependent(module, in_training=False)
        elif not module.training and family in self._has_trained:
            self._validated.add(family)
        if not module.training or is_repeat:
            self._excuse(family)
        elif not torch.is_grad_enabled() and family not in self._excused:
            self._suspect(family, module, arguments, frame)

    def _excuse(self, family: Family) -> None:
        self._excused.add(family)
        self._suspects.pop(family, None)

    def _suspect(self, family: Family, module: Module, arguments: Any, frame: FrameType) -> None:
        step, earlier = self.observer.step, self._suspects.get(family)
        is_pytorchs = (
            frame.f_back and frame.f_back.f_back and frame.f_back.f_back.f_code.co_name == "update_bn"
        )
        if not _trained(family) or self._modes or is_pytorchs or (earlier and earlier[0] == step - 1):
            return self._excuse(family)
        self._last_input = next(map(weakref.ref, tensors_in(arguments)), None)
        if not earlier or earlier[0] != step or not earlier[2]:
            self._suspects[family] = step, lines_from(frame), _mode_dependent(module, in_training=True)

    def before_backward(self, losses: list[Tensor], frame: FrameType) -> None:
        if len(self._losses) < 2:
            self._losses.add(source.caller_key(frame))

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        if len(self._optimizers) < 2:
            self._optimizers.add(id(optimizer))

    def end_step(self) -> None:
        is_in_eval = self._in_eval and self._in_eval[0] in self._modes and not any(self._modes.values())
        self._streak = self._streak + 1 if is_in_eval else 0
        if self._in_eval and self._streak == self.UPDATES:
            family, lines, part = self._in_eval
            if part and (variable := _trained(family)) and variable.gradient_step == self.observer.step:
                self.report(
                    variable,
                    lines,
                    f"{family.name} is being trained in eval() mode. It was in train() mode until a "
                    f"validation, and has not gone back in the {self.UPDATES} steps since. So its {part} "
                    "acts as in inference.",
                    "Call train() after each validation, or at the start of each epoch.",
                )
        self._modes, self._in_eval = {}, self._in_eval if is_in_eval else None
        self._conclude(self.observer.step - self.QUIET_STEPS)

    def finish(self, has_failed: bool) -> None:
        if not has_failed:
            self._conclude(self.observer.step)

    def _conclude(self, until_step: int) -> None:
        is_adversarial = len(self._losses) > 1 and len(self._optimizers) > 1
        for family, (step, lines, part) in list(self._suspects.items()):
            if step <= until_step and part and not is_adversarial and (variable := _trained(family)):
                self._excuse(family)
                self.report(
                    variable,
                    lines,
                    f"After step {step - 1}, {family.name} ran without gradients, as for a validation, but "
                    f"was still in train() mode. So its {part} acted as in training, and the results are "
                    "off.",
                    "Call eval() before the validation, and train() after it.",
                )


class StaleAutocast(Rule):
    """Autograd's graph has a cast of a weight that was made before the weight's last update."""

    def reset(self) -> None:
        self._updated_at: int | None = (
            None  # autograd's sequence number, if autocast's cache outlived the update
        )

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        self._updated_at = private.sequence_number() if private.is_within_autocast() else None

    def before_backward(self, losses: list[Tensor], frame: FrameType) -> None:
        updated_at, self._updated_at = self._updated_at, None
        stale = [
            variable
            for node in (autograd_nodes(losses) if updated_at is not None else ())
            if node.name().startswith("ToCopy") and private.number_of(node) < (updated_at or 0)
            if (weight := getattr(node.next_functions[0][0], "variable", None)) is not None
            if (variable := self.observer.variable_of(weight)) and variable.has_optimizer
        ]
        if stale:
            self.report(
                stale[0],
                lines_from(frame),
                f"This loss was computed from copies of {names_of(stale)} that autocast had made before the "
                "last update. One autocast region spans several steps, and keeps its copies until it ends, "
                "so the forward pass never sees what has been learnt.",
                "Put only the forward pass and the loss inside `with torch.autocast(...)`, and enter it "
                "anew in each step.",
            )
