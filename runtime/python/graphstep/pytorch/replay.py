"""Running guarded calls again, eagerly and under the dispatch mode, to find where a bad value began.

The job must go on as it would have. So a replay has stand-ins for all that a call may change (snapshot.py),
takes back any write to other tensors, and leaves out the user's hooks, unless the job is ending anyway.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from .._native import BLANK, IS_UNWATCHED, OPTIMIZER, WANTS_FAULTS, label, storage_of
from . import private
from .dense import dense, is_finite, is_float, tensors_in
from .graph import Variable
from .guard import Call, Guard, Lead, Sought, Visit, owners_in
from .observer import Observer
from .operators import Operators
from .recorder import ALL_WANTS, MOST_COPIES
from .schemas import Plan, Sort
from .snapshot import Copier, Snapshot, Stage, random_state, set_random_state


class UnreproducedError(BaseException):
    """With the reason. The model's own `except Exception` is not to catch it."""


class ReachedBackward(BaseException):
    """A call goes on to a backward pass of its own, from these losses."""


@dataclass
class Outcome:
    """What the replay of one call gave."""

    first: int = 0  # of the tags that it made
    last: int = 0
    outputs: list[Tensor] = field(default_factory=list)
    inputs: list[Tensor | None] = field(default_factory=list)  # their gradients
    gradients: dict[int, Tensor | None] = field(default_factory=dict)  # by the id of a tensor or its stand-in
    buffers: dict[Variable, Tensor | None] = field(default_factory=dict)

    def candidates(self, lead: Lead) -> list[Tensor | None]:
        if lead.sought is Sought.OUTPUT:
            return [*self.outputs[lead.key :][:1]] if lead.key is not None else []
        if lead.sought is Sought.BUFFER:
            return [self.buffers.get(lead.key)]
        return [self.gradients.get(id(lead.key and lead.key.tensor())), *self.inputs]


class Replays:
    def __init__(self, observer: Observer, operators: Operators, guard: Guard) -> None:
        self._observer, self._recorder = observer, observer.recorder
        self._operators, self._guard = operators, guard
        self._run_backward = torch.autograd.backward  # before it is patched
        self.stage: Stage | None = None
        self.on_error: Callable[[BaseException], None] | None = None
        self.outcomes: dict[Call, list[Outcome]] = {}  # of the sharded calls that all ranks have replayed
        self._foreign: dict[int, Any] = {}  # storages that were there before, and have been written
        self._own: list[Any] = []  # storages of stand-ins, which have no tags
        self._first_tag = 0
        self.has_dropped_hooks = self.has_drawn = False  # the latest replay; random numbers

    # ---- The surroundings

    @contextmanager
    def _replaying(self, *, may_stop: bool = False, is_sharded: bool = False) -> Iterator[ExitStack]:
        observer, recorder, operators = self._observer, self._recorder, self._operators
        with ExitStack() as undo:

            def change(owner: object, **values: Any) -> None:
                for key, value in values.items():
                    undo.callback(setattr, owner, key, getattr(owner, key))
                    setattr(owner, key, value)

            if operators.is_dispatching:
                undo.enter_context(torch.overrides.enable_reentrant_dispatch())
            undo.enter_context(private.without_modes())
            undo.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore")
            undo.callback(set_random_state, random_state())
            undo.callback(operators.skip_sequence)
            undo.callback(lambda: recorder.take(observer.job.poll()))
            kept = {key: getattr(observer, key) for key in ("scope", "caller", "outer_lines", "has_backward")}
            change(observer, is_replaying=True, is_guarding=False, depth=0, backward_depth=0, **kept)
            change(observer, outer_node=private.autograd_node(), boundary=None)
            undo.callback(
                lambda was_muted: setattr(observer, "is_muted", was_muted or observer.has_ended),
                observer.is_muted,
            )
            change(recorder, heeded=ALL_WANTS if may_stop else WANTS_FAULTS, flags=0, copies_left=MOST_COPIES)
            change(operators, is_dispatching=False, vet=None if is_sharded else partial(self._vet, undo))
            change(self, stage=None, _foreign={}, _own=[])
            recorder.wants &= recorder.heeded
            observer.is_muted = False
            yield undo

    def _vet(self, undo: ExitStack, plan: Plan, args: Any, kwargs: Any) -> None:
        if plan.sort is Sort.COMMUNICATES:
            raise UnreproducedError("it needs collectives, which the other ranks are not in")
        if isinstance(generator := kwargs.get("generator"), torch.Generator):
            undo.callback(generator.set_state, generator.get_state())
        for place in plan.written:
            for tensor in tensors_in(
                args[place] if place < len(args) else kwargs.get(plan.argument_names[place])
            ):
                storage, tag = storage_of(tensor), self._recorder.tag_of(tensor)
                if (
                    storage is None
                    or storage in self._own
                    or (self._first_tag <= tag < BLANK and id(storage) not in self._foreign)
                ):
                    continue
                self._foreign[id(storage)] = storage
                with private.unobserved():
                    undo.callback(_put_back, tensor.data, tensor.clone(), tag)
                if not tensor.is_inference() and not tensor.requires_grad:
                    undo.enter_context(private.preserved_version(tensor))

    def _note_variables(self, call: Call, *, buffers_only: bool) -> dict[Variable, Tensor | None]:
        """They may have changed unobserved. Buffers have stand-ins by now, which carry on their record."""
        observer, family = self._observer, call.scope.root.family
        buffers: dict[Variable, Tensor | None] = {}
        for variable in [*family.variables.values(), *family.borrowed]:
            tensor = variable.tensor()
            if (
                tensor is None
                or isinstance(tensor, private.LAZY)
                or (buffers_only and not variable.is_buffer)
            ):
                continue
            if variable.is_buffer:
                buffers[variable] = tensor
                if not self._recorder.tag_of(tensor) and not is_finite(tensor):
                    label([tensor], variable.tag, 0)
            elif call.updates != self._guard.updates and not variable.badness and not is_finite(tensor):
                raise UnreproducedError("its weights have since been spoilt")
            kept = variable.tag
            observer.note(variable, tensor)
            if variable.is_buffer:
                variable.tag = kept
        return buffers

    # ---- Calls

    def _run(self, visit: Visit, stage: Stage, *, is_first: bool, is_compiled: bool) -> Outcome:
        observer, recorder, call = self._observer, self._recorder, visit.call
        snapshot, target, root = call.snapshot, call.target(), call.scope.root
        if snapshot is None or target is None:
            raise UnreproducedError(call.lack or "the model has since been deleted")
        if any(each.version != private.version_of(each.data) for each in snapshot.uncloned):
            raise UnreproducedError("an argument that was too large to copy has since been changed")
        with ExitStack() as undo:
            undo.callback(setattr, root, "run", root.run)
            root.run, observer.scope, observer.caller = call.run, call.scope, call.caller
            observer.serial += 1
            observer.boundary, observer.outer_lines = sys._getframe(), call.node.lines if call.node else ()
            undo.enter_context(torch.inference_mode(snapshot.is_inference))
            with private.unobserved():
                args, kwargs = stage.set_up(snapshot)
                stage.keep_globals_of(getattr(target, "__func__", target))
            for tensor, tag in stage.tagged:
                label([tensor], tag, 0)
            outcome = Outcome(buffers=self._note_variables(call, buffers_only=not is_first))
            outcome.first = self._first_tag = recorder.next_tag
            self._operators.skip_sequence()
            set_random_state(snapshot.random)
            undo.callback(observer.mode.switch, False)
            observer.is_muted = is_compiled
            observer.mode.switch(not is_compiled)
            out = self._forward(call, snapshot, target, args, kwargs, is_compiled)
            self.has_drawn |= any(
                not torch.equal(state, snapshot.random[key])
                for key, state in random_state().items()
                if isinstance(state, Tensor)
            )
            outputs = owners_in(out)
            outcome.outputs = [owner for owner, _ in outputs]
            if visit.has_backward:
                self._backward(visit, [tensor for _, tensor in outputs], stage, call.is_sharded)
        outcome.last = recorder.next_tag - 2
        outcome.buffers = {variable: variable.tensor() for variable in outcome.buffers}
        outcome.inputs = [leaf.grad for leaf in stage.inputs.values()]
        outcome.gradients = {key: each.grad for key, each in (stage.parameters | stage.inputs).items()}
        outcome.gradients |= {id(each): each.grad for each in stage.parameters.values()}
        return outcome

    def _forward(
        self, call: Call, snapshot: Snapshot, target: Any, args: Any, kwargs: Any, is_compiled: bool
    ) -> Any:
        if isinstance(target, Module):
            target = private.call_of(target, is_compiled=is_compiled)
        with ExitStack() as modes:
            modes.enter_context(torch.set_grad_enabled(snapshot.has_grad))
            for device in "cpu", "cuda":
                dtype = snapshot.autocast.get(device)
                modes.enter_context(
                    torch.autocast(device, dtype, enabled=dtype is not None, cache_enabled=False)
                )
            try:
                return (call.compiled if is_compiled and call.compiled else target)(*args, **kwargs)
            except ReachedBackward as reached:
                return reached.args[0]

    def _backward(self, visit: Visit, outputs: list[Tensor], stage: Stage, is_sharded: bool) -> None:
        """Random numbers stand in for gradients that were never seen."""
        places = [
            index
            for index in visit.gradients or range(len(outputs))
            if index < len(outputs) and outputs[index].requires_grad
        ]
        gradients = []
        for index in places:
            with private.unobserved():
                kept = visit.gradients.get(index)
                gradient, tag = (
                    torch.randn_like(outputs[index]) if kept is None else kept.clone(),
                    visit.tags.get(index, 0),
                )
                # If another output is computed from it, it had a share from within, which comes again.
                others = [
                    outputs[each] for each in places if outputs[each].grad_fn is not outputs[index].grad_fn
                ]
                if not is_finite(gradient) and outputs[index].grad_fn in autograd_nodes(others):
                    gradient, tag = gradient.nan_to_num(0, 0, 0), 0
            gradients.append(gradient)
            label([gradient], tag, 0)
        leaves = [each for each in (stage.parameters | stage.inputs).values() if each.requires_grad]
        if not places or not leaves:
            return
        losses = [outputs[index] for index in places]
        # Reentrant checkpointing and FSDP do not let a pass be kept to some leaves.
        is_whole = is_sharded or any("Checkpoint" in node.name() for node in autograd_nodes(losses))
        with self._observer.backward_pass(sys._getframe()):
            self._run_backward(losses, gradients, inputs=None if is_whole else leaves)

    def outcomes_of(
        self, visits: list[Visit], *, is_ending: bool, may_stop: bool = False, is_compiled: bool = False
    ) -> Generator[Outcome, None, None]:
        """Gradients add up from each to the next. It is to be closed, which puts the job's state back."""
        is_sharded = any(visit.call.is_sharded for visit in visits)
        with self._replaying(may_stop=may_stop, is_sharded=is_sharded) as undo:
            if not is_ending:
                undo.enter_context(private.without_global_hooks())
            stage = self.stage = Stage(undo, keeps_hooks=is_ending, keeps_parameters=is_ending or is_sharded)
            self.has_dropped_hooks = self.has_drawn = False
            for family in self._observer.families:
                for variable in family.variables.values():
                    if (
                        (tensor := variable.tensor()) is not None
                        and tensor.is_leaf
                        and tensor.grad is not None
                    ):
                        stage.keep_gradient_of(tensor)  # a compiled function may clear them
            for index, visit in enumerate(visits):
                try:
                    outcome = self._run(visit, stage, is_first=not index, is_compiled=is_compiled)
                except Exception as error:
                    if self.on_error:
                        self.on_error(error)
                    raise UnreproducedError(f"its replay raised {type(error).__name__}") from error
                finally:
                    self.has_dropped_hooks |= stage.has_dropped_hooks
                yield outcome

    # ---- Updates

    def update(
        self, optimizer: Any, parameter: Tensor, key: str | None, *, may_stop: bool = False
    ) -> Tensor | None:
        """The state before is gone. A step from the state after, cleared of what is bad, stands in."""
        observer, variable = self._observer, self._observer.variable_of(parameter)
        if variable is None or parameter.grad is None:
            raise UnreproducedError("its gradient has since been cleared")

        def cleared(tensor: Tensor, depth: int = 0) -> Tensor:
            elements = dense(tensor)
            tensor = tensor if elements is None or tensor.is_complex() or tensor.is_sparse else elements
            twin = tensor.nan_to_num(0, 0, 0) if is_float(tensor) and not tensor.is_sparse else tensor.clone()
            self._own.append(storage_of(twin))
            return twin

        with self._replaying(may_stop=may_stop) as undo:
            with private.unobserved():
                twin: Any = object.__new__(type(optimizer))
                vars(twin).update(
                    Copier(lambda tensor, depth: tensor.data)(
                        {
                            k: v
                            for k, v in vars(optimizer).items()
                            if k not in ("step", "state", "param_groups")
                        }
                    )
                )
                weight = torch.nn.Parameter(cleared(parameter))
                weight.grad = cleared(parameter.grad)
                group = next(
                    each for each in optimizer.param_groups if any(p is parameter for p in each["params"])
                )
                twin.param_groups = [{**group, "params": [weight]}]
                twin.state = (
                    type(optimizer.state)(dict) if hasattr(optimizer.state, "default_factory") else {}
                )
                twin.state[weight] = Copier(cleared)(optimizer.state.get(parameter, {}))
            root = observer.root_of(variable.family)
            self._recorder.after(
                observer.gradient_node(variable), root.run, [], [], [weight.grad], IS_UNWATCHED
            )
            observer.serial += 1
            observer.boundary, observer.outer_lines = (
                sys._getframe(),
                variable.update_node.lines if variable.update_node else (),
            )
            observer.scope = root.scope(type(optimizer).__name__, OPTIMIZER)
            observer.scope.is_framework = type(optimizer).__module__.startswith("torch.")
            self._first_tag = self._recorder.next_tag
            undo.callback(observer.mode.switch, False)
            observer.mode.switch(True)
            try:
                private.step_without_hooks(twin)
            except Exception as error:
                raise UnreproducedError(f"its replay raised {type(error).__name__}") from error
        return weight if key is None else twin.state[weight].get(key)


def _put_back(tensor: Tensor, content: Tensor, tag: int) -> None:
    with private.unobserved(), torch.inference_mode():
        tensor.copy_(content)
    storage_of(tensor)._graphstep = tag


def autograd_nodes(losses: list[Tensor]) -> set[Any]:
    found = {loss.grad_fn for loss in losses if loss.grad_fn is not None}
    front = list(found)
    while front:
        for earlier, _ in front.pop().next_functions:
            if earlier is not None and earlier not in found:
                found.add(earlier)
                front.append(earlier)
    return found
