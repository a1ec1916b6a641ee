"""Parameters that training does not reach: no optimizer has them, or their gradient does not arrive."""

from __future__ import annotations

import sys
from collections import Counter
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from ..._native import storage_of
from .. import private
from ..dense import dense, is_float, tensors_in
from ..gradients import leaves_of
from ..graph import Family, Variable, parameters_of
from ..ranks import is_distributed
from ..source import Lines, lines_from
from .ops import Op, walk
from .rule import Rule, Stillness, names_of, size_of


class NotInOptimizer(Rule):
    """Leaving parameters out is also a way to freeze early layers, most of a model, or a teacher."""

    SUSPECT_AFTER, REPORT_AFTER = 4, 16

    def start(self) -> None:
        self._known: set[Variable] = set()

    def reset(self) -> None:
        self._steps = 0
        self._left_out: list[Variable] | None = None
        self._stillness = Stillness([])
        self._strays = 0  # tensors of optimizers' that are in no model that runs
        self._has_gradients = False  # some optimizer has
        self._lines: Lines = ()

    def on_loss(self, losses: list[Tensor], frame: FrameType) -> None:
        """At the level `module`, nothing else sees a parameter that is in no module."""
        observer = self.observer
        for leaf in leaves_of(losses) if observer.by_module and not (self._steps or is_distributed()) else ():
            if isinstance(leaf, torch.nn.Parameter) and not observer.variable_of(leaf):
                observer.adopt(leaf, frame)

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        self._has_gradients |= any(each.gradient_step >= 0 for each in variables)
        self._lines = self._lines or lines_from(frame)
        if self._steps == self.SUSPECT_AFTER - 1:
            self._strays += len(parameters_of(optimizer)) - len(variables)

    def end_step(self) -> None:
        self._steps += 1
        step, left_out = self.observer.step, self.parameters() if self._left_out is None else self._left_out
        self._left_out = left_out = [
            each
            for each in left_out
            if each.gradient_step == step
            and not each.has_optimizer
            and each.is_weight
            and each not in self._known
        ]
        if not left_out or not self._lines:
            return
        if self._steps == self.SUSPECT_AFTER:
            held = {id(each) for other in self.observer.optimizers_alive() for each in parameters_of(other)}
            self._left_out = self._unintended([each for each in left_out if id(each.tensor()) not in held])
            self._known.update(set(left_out) - set(self._left_out))
            self._stillness = Stillness(self._left_out)
        elif self._steps == self.REPORT_AFTER:
            self._known.update(left_out)
            if still := [
                each for each in self._stillness.unchanged() if each in left_out and each.gradient_norm
            ]:
                strays = f" The optimizer holds {self._strays} tensors that are in no model that runs."
                self.report(
                    still[0],
                    self._lines,
                    f"No optimizer has {names_of(still)}. There were gradients in each of the last "
                    f"{self.REPORT_AFTER} steps, and nothing has been updated.{strays * bool(self._strays)}",
                    "Make the optimizer after the model is complete, or add the parameters with "
                    "add_param_group(). If they are to stay as they are, set requires_grad to False, which "
                    "also saves time.",
                )

    def _unintended(self, left_out: list[Variable]) -> list[Variable]:
        if not self._has_gradients:
            return left_out
        found = [each for each in left_out if each.is_loose]
        for family in dict.fromkeys(each.family for each in left_out):
            own = [each for each in left_out if each.family is family and not each.is_loose]
            members = [each for each in family.variables.values() if each in own or each.has_optimizer]
            trained = [each for each in members if each.has_optimizer]
            is_small_and_late = own != members[: len(own)] and sum(map(size_of, own)) <= sum(
                map(size_of, trained)
            )
            if trained and (self._strays or is_small_and_late):
                found += own
        return found


@dataclass(frozen=True, slots=True)
class _Taint:
    tracer: object
    variables: frozenset[Variable]  # that the tensor was computed from
    cut: Lines = ()  # where autograd lost sight of them
    detached_at: Lines = ()


class _Tracer(private.DispatchMode):
    """Follows the values of some parameters through one forward pass, whatever autograd does."""

    def __init__(self, variables: list[Variable]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._key = object()
        for variable in variables:
            if (storage := storage_of(variable.tensor())) is not None:
                storage._graphstep_taint = _Taint(self._key, frozenset([variable]))

    def taint_of(self, tensor: Tensor) -> _Taint | None:
        taint: _Taint | None = getattr(storage_of(tensor), "_graphstep_taint", None)
        return taint if taint and taint.tracer is self._key else None

    @private.hidden
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out = func(*args, **kwargs or {})
        name = getattr(func, "__name__", "").partition(".")[0]
        tainted = [(each, taint) for each in tensors_in(args) if (taint := self.taint_of(each))]
        if not tainted or name.endswith("_like") or name.startswith("new_"):
            return out
        cut: Lines = ()
        for tensor, taint in tainted:
            # A function of the user's own computes without gradients, and then brings its own.
            is_mended = isinstance(tensor.grad_fn, torch.autograd.function.BackwardCFunction)
            is_cut = name != "detach" and not (tensor.requires_grad and torch.is_grad_enabled())
            here = (taint.detached_at or lines_from(sys._getframe())) if is_cut and not taint.cut else ()
            cut = cut or (() if is_mended else taint.cut) or here
        variables = frozenset().union(*(taint.variables for _, taint in tainted))
        result = _Taint(self._key, variables, cut, lines_from(sys._getframe()) if name == "detach" else ())
        for tensor in tensors_in(out):
            if is_float(tensor) and (storage := storage_of(tensor)) is not None:
                storage._graphstep_taint = result
        return out


def _cut_in(outputs: list[Op], parameter: int) -> Lines | None:
    """Where a compiled graph cuts the parameter off, if its value still reaches each output that trains."""
    cut, trained = None, [each for each in outputs if each.requires_grad]
    for output in trained:
        if any(parameter in op.parameters and op.requires_grad for op in walk(output, _trains, None)):
            return None
        ends = [op for op in walk(output, _trains, None) if op.is_float and not op.requires_grad]
        taken = [op for end in ends for op in walk(end, _carries, None)]
        if not any(parameter in op.parameters for op in taken):
            return None
        cuts = [op for op in taken if not op.requires_grad and _carries(op)]
        cut = next(
            (op.lines for op in cuts if op.parameters or any(x and x.requires_grad for x in op.inputs)), ()
        )
    return cut


def _trains(op: Op) -> bool:
    return op.requires_grad


def _carries(op: Op) -> bool:
    return op.is_float and not op.name.endswith("like") and not op.name.startswith("new")


def _shapes(variables: list[Variable]) -> Counter[torch.Size]:
    return Counter(tensor.shape for each in variables if (tensor := each.tensor()) is not None)


class NoGradient(Rule):
    """An unused head has no gradient either, but its value does not reach the loss."""

    UPDATES, MOST_CALLS = 8, 64
    _tracer: _Tracer | None = None

    def start(self) -> None:
        self._known: set[Variable] = set()

    def reset(self) -> None:
        self._first_step = self.observer.step
        self._updates: Counter[int] = Counter()  # by the optimizer's id
        self._stop()

    def _stop(self) -> None:
        self.before_autograd()
        self._tracer, self._optimizer, self._calls = None, 0, 0
        self._stillness = Stillness([])
        self._suspects: list[Variable] = []
        self._cuts: dict[Variable, Lines] = {}

    def on_call(self, family: Family, module: Module, arguments: Any, frame: FrameType) -> None:
        self._calls += 1
        if self._tracer:
            self._tracer.switch(self._calls <= self.MOST_CALLS)

    def before_autograd(self) -> None:
        if self._tracer:
            self._tracer.switch(False)

    def on_loss(self, losses: list[Tensor], frame: FrameType) -> None:
        for loss in losses if self._tracer else ():
            if (
                self._tracer
                and (elements := dense(loss)) is not None
                and (taint := self._tracer.taint_of(elements))
            ):
                self._cuts |= dict.fromkeys(taint.variables, taint.cut or lines_from(frame))

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        self._updates[id(optimizer)] += 1
        if id(optimizer) == self._optimizer:
            self._conclude(variables, frame)
        elif not self._optimizer and self._updates[id(optimizer)] >= self.UPDATES:
            self._begin(optimizer, variables)

    def _begin(self, optimizer: Optimizer, variables: list[Variable]) -> None:
        self._suspects = [
            each
            for each in variables
            if each.gradient_step < self._first_step and each not in self._known
            if (tensor := each.tensor()) is not None and tensor.requires_grad and tensor.grad is None
        ]
        if not self._suspects:
            return
        self._known.update(self._suspects)
        self._optimizer, self._stillness, self._calls = id(optimizer), Stillness(self._suspects), 0
        if not private.has_compiled():  # a mode would change what is compiled
            self._tracer = _Tracer(self._suspects)
            return
        for variable in self._suspects[: self.MOST_CALLS]:
            cuts = (_cut_in(outputs, id(variable.tensor())) for outputs in self.job.programs.outputs)
            if (cut := next((each for each in cuts if each is not None), None)) is not None:
                self._cuts[variable] = cut

    def _conclude(self, variables: list[Variable], frame: FrameType) -> None:
        cuts, stillness = self._cuts, self._stillness
        self._stop()
        cut_off = [each for each in (stillness.unchanged() if cuts else ()) if each in cuts]
        cut_off = [each for each in cut_off if each.gradient_step < self._first_step]
        trained = [each for each in variables if each.gradient_step >= self._first_step]
        is_twin = len(cut_off) > 2 and _shapes(cut_off) == _shapes(trained)  # a target network, or a teacher
        if cut_off and not is_twin:
            self.report(
                cut_off[0],
                cuts[cut_off[0]] or lines_from(frame),
                f"The loss is computed from {names_of(cut_off)}, which the optimizer has, but no gradient "
                f"has come back in {self.UPDATES} steps. Autograd's path is cut here.",
                "Look for detach(), .data, no_grad(), or a reentrant checkpoint whose inputs need no "
                "gradient (give it use_reentrant=False). If the layers are to stay frozen, set "
                "requires_grad to False.",
            )
