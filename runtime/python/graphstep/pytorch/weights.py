"""What must stay finite from step to step: parameters, buffers, optimizers' state, and whatever is saved."""

from __future__ import annotations

import math
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from types import FrameType
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from .. import _native
from .._native import IS_UNWATCHED, IS_UPDATE, OPTIMIZER
from . import source
from .dense import dense, floats_of, is_finite, tensors_in
from .graph import Node, Variable
from .guard import Guard, Lead, Sought, Visit
from .observer import Observer
from .private import unobserved, version_of
from .recorder import Tensors
from .snapshot import LARGEST_CLONED_BUFFER

MOST_FOLLOWED = 4
STEPS_PER_SWEEP = 100
# Looking for modules that are never called takes a pass over all of Python's objects.
STEPS_PER_CENSUS = 10_000


class Weights:
    def __init__(self, observer: Observer, guard: Guard) -> None:
        self._observer, self._recorder, self._guard = observer, observer.recorder, guard
        self._nodes: dict[tuple[Variable, str], Node] = {}
        self._spoilt_states: set[tuple[Variable, str]] = set()
        self._state_spoilt_at = -1
        self._averages: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()
        observer.on_parameter.append(self._keep_previous)

    def _node(self, variable: Variable, key: str, op: str, frame: FrameType) -> Node:
        if (variable, key) not in self._nodes:
            scope = self._observer.root_of(variable.family).scope(variable.path, OPTIMIZER)
            name = scope.name(f"{variable.key}.{key}")
            self._nodes[variable, key] = scope.add(name, op, source.lines_from(frame), is_temporary=True)
        return self._nodes[variable, key]

    def _check(
        self, tensors: list[Tensor | None], keys: list[Any], accuse: Callable[[Any, float], object]
    ) -> None:
        """`accuse` is told the key and the norm of each that may not be finite."""
        elements = [floats_of(each) for each in tensors]
        kept = [key for each, key in zip(elements, keys, strict=True) if each is not None]

        def judge(norms: list[float]) -> None:
            for variable, norm in zip(kept, norms, strict=True) if isinstance(kept[0], Variable) else ():
                variable.weight_norm = norm
            for key, norm in zip(kept, norms, strict=True) if not math.isfinite(sum(norms)) else ():
                if not math.isfinite(norm):
                    accuse(key, norm)

        if kept:
            self._recorder.check([each for each in elements if each is not None], judge)

    @staticmethod
    def _has_worsened(variable: Variable, norm: float) -> bool:
        tensor, badness = variable.tensor(), 1 + math.isnan(norm)
        if badness <= variable.badness or tensor is None or is_finite(tensor):
            return False
        variable.badness = badness
        return True

    # ---- Updates

    def _keep_previous(self, variable: Variable, parameter: Tensor) -> None:
        elements = dense(parameter) if self._recorder.wants & _native.WANTS_CHANGE else None
        if elements is None:
            variable.previous = None
        elif variable.previous is None or variable.updated_step == self._observer.step:
            with unobserved():
                variable.previous = elements.detach().clone()

    def record_update(self, variable: Variable, op: str, optimizer: Optimizer | None = None) -> None:
        observer, recorder, parameter = self._observer, self._recorder, variable.tensor()
        if parameter is None or variable.home is None or not parameter.requires_grad:
            return
        node = variable.update_node = self._node(variable, "update", op, sys._getframe())
        is_opaque = observer.by_module or observer.is_guarding
        gradient_tag = (
            variable.gradient_tag if is_opaque and variable.gradient_step >= observer.step - 1 else 0
        )
        tags = [gradient_tag, recorder.tag_of(parameter) or variable.tag]
        operands: Tensors = [None, variable.previous]
        variable.version, variable.updated_step = version_of(parameter), observer.step
        variable.tag, run = recorder.next_tag, node.scope.root.run
        if observer.is_guarding and optimizer:
            lead = Lead(Sought.UPDATE, (optimizer, parameter, None), [])
            self._guard.record(node, run, tags, operands, parameter, lead, IS_UPDATE)
        else:
            recorder.after(node, run, tags, operands, [parameter], IS_UPDATE)
        self._keep_previous(variable, parameter)

    def check_update(self, optimizer: Optimizer, variables: list[Variable]) -> None:
        op = type(optimizer).__name__
        if not self._observer.is_guarding or self._recorder.wants & _native.WANTS_TENSORS:
            for variable in variables:
                self.record_update(variable, op, optimizer)
            return self._check([each.tensor() for each in variables], variables, lambda variable, norm: None)
        for variable in variables if variables and not variables[-1].update_node else ():
            variable.update_node = self._node(
                variable, "update", op, sys._getframe()
            )  # while its line is known
        # These are operands of nodes, which want their run-up.
        for variable in [each for each in variables if each.is_used_outside][:MOST_FOLLOWED]:
            self.record_update(variable, op, optimizer)

        def accuse(variable: Variable, norm: float) -> None:
            if self._has_worsened(variable, norm):
                self.record_update(variable, op, optimizer)

        self._check([each.tensor() for each in variables], variables, accuse)

    def check_state(self, optimizer: Optimizer) -> None:
        """Adam's second moment overflows long before a gradient does, and those weights then stand still."""
        found = [
            (variable, parameter, key, value)
            for parameter, state in optimizer.state.items()
            if isinstance(parameter, Tensor)
            and isinstance(state, dict)
            and (variable := self._observer.variable_of(parameter))
            for key, value in state.items()
            if isinstance(value, Tensor) and key != "step" and (variable, key) not in self._spoilt_states
        ]
        self._check(
            [each[3] for each in found], found, partial(self._accuse_state, optimizer, sys._getframe())
        )

    def _accuse_state(
        self, optimizer: Optimizer, frame: FrameType, found: tuple[Variable, Tensor, str, Tensor], norm: float
    ) -> None:
        variable, parameter, key, state = found
        if is_finite(state):
            return
        self._spoilt_states.add((variable, key))
        if self._state_spoilt_at == self._observer.step:  # one stands for all
            return
        self._state_spoilt_at = self._observer.step
        observer, recorder, op = self._observer, self._recorder, type(optimizer).__name__
        node = self._node(variable, key, op, frame)
        tags, run = (
            [variable.gradient_tag if observer.is_guarding or observer.by_module else recorder.tag_of(state)],
            node.scope.root.run,
        )
        lead = Lead(Sought.UPDATE, (optimizer, parameter, key), []) if observer.is_guarding else None
        if lead:
            tags = [
                self._guard.record(
                    self._node(variable, f"{key}.update", op, frame),
                    run,
                    tags,
                    [],
                    state,
                    lead,
                    IS_UNWATCHED,
                    True,
                )
            ]
        tag = recorder.mark(node, run, tags, [], state, IS_UNWATCHED)
        effect = ", so those weights no longer move" * (math.isinf(norm) and is_finite(parameter))
        recorder.tell(
            partial(
                observer.job.remark, tag, f"That has spoilt {op}'s {key} for {variable.name}{effect}.", False
            )
        )
        recorder.judge([tag])

    # ---- Buffers

    def check_buffers(self) -> None:
        """The small ones, which are those that calls write to. At other levels each write is seen."""
        buffers = [
            each
            for family in self._observer.families
            for each in family.buffers
            if family.last_called >= self._observer.step
        ]
        tensors = [each.tensor() for each in buffers]
        small = [
            each if each is not None and each.numel() <= LARGEST_CLONED_BUFFER else None for each in tensors
        ]
        self._check(small, buffers, self._accuse_variable)

    def _accuse_variable(self, variable: Variable, norm: float) -> None:
        tensor = variable.tensor()
        if tensor is None or not self._has_worsened(variable, norm):
            return
        if not variable.home:
            return
        calls = self._guard.calls_of(variable.family) if variable.is_buffer else []
        scope = self._observer.root_of(variable.family).scope(variable.path, OPTIMIZER)
        node = calls[0].node if calls else None
        node = scope.add(
            scope.name(f"{variable.key}.write"), variable.holder_type(), node.lines if node else ()
        )
        lead = Lead(Sought.BUFFER, variable, [Visit(each) for each in calls]) if calls else None
        tags = [self._recorder.tag_of(tensor) or variable.tag]
        _native.label([tensor], tags[0], 0)  # it may be a new tensor, and yet it is that variable
        variable.tag = self._recorder.next_tag
        self._guard.record(node, scope.root.run, tags, [], tensor, lead, IS_UNWATCHED)

    # ---- Now and then

    def sweep(self, optimizers: Iterable[Optimizer], *, is_last: bool = False) -> None:
        observer, step = self._observer, self._observer.step
        if not is_last and (step in (0, 10, STEPS_PER_SWEEP) or not step % STEPS_PER_CENSUS):
            self._find_averages()
        if is_last or not (step + 1) % STEPS_PER_SWEEP:
            variables = [
                each for family in observer.families for each in family.variables.values() if each.home
            ]
            self._check([each.tensor() for each in variables], variables, self._accuse_variable)
            for optimizer in optimizers:
                self.check_state(optimizer)
            self._check_averages()

    def _check_averages(self) -> None:
        named = {
            (key, name): each
            for key, module in self._averages.items()
            for name, each in module.named_parameters()
        }
        self._check([*named.values()], list(named), self._accuse_average)

    def _find_averages(self) -> None:
        """Modules that are never called, have the shapes of one that is trained, and are finite so far."""
        observer = self._observer
        trained = [
            Counter(
                tensor.shape
                for each in family.variables.values()
                if each.has_optimizer and (tensor := each.tensor()) is not None
            )
            for family in observer.families
        ]
        modules = [each for each in source.living(Module) if "_modules" in vars(each)]
        parts = {id(part) for each in modules for part in each.children()}
        for module in modules:
            tensors = [] if id(module) in parts or id(module) in self._averages else list(module.parameters())
            if not tensors or any(floats_of(each) is None or observer.variable_of(each) for each in tensors):
                continue
            shapes = Counter(each.shape for each in tensors)
            if any(each and each <= shapes for each in trained):
                self._averages[id(module)] = module
                self._check(
                    [*tensors], [id(module)] * len(tensors), lambda key, norm: self._averages.pop(key, None)
                )

    def _accuse_average(self, key: tuple[int, str], norm: float) -> None:
        observer, module = self._observer, self._averages.pop(key[0], None)
        if module is None or observer.home_of(module) or is_finite(tensor := module.get_parameter(key[1])):
            return
        family = observer.found_family(module, sys._getframe(), module)
        if family and (variable := family.variables.get(key[1])):
            observer.note(variable, tensor)
            self._recorder.judge([variable.tag], allows_masks=True)

    def check_saved(self, thing: object) -> None:
        """Those that were seen being spoilt. The models that are known are swept, whatever saves them."""
        self._check_averages()
        tags = [
            self._recorder.tag_of(each)
            for each in tensors_in(thing.state_dict() if isinstance(thing, Module) else thing)
        ]
        self._recorder.judge([tag for tag in tags if tag], allows_masks=True)
