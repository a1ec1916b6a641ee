"""The level `op`: every operator that PyTorch dispatches is a node."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from .._native import (
    BACKWARD,
    BLANK,
    FORWARD,
    NEEDS_LOSS,
    OPTIMIZER,
    WANTS_STOPS,
    gather,
    is_finite,
    label,
    storage_of,
)
from . import private, source
from .dense import tensors_in
from .graph import Node, Scope, Site
from .observer import Observer
from .recorder import SHARED, Tensors
from .schemas import Plan, Sort, plan_for

# A node about to run, its run, its operands' tags, its operands, what it writes, its literal, and flags.
Call = tuple[Node, int, list[int], Tensors, Sequence[Any], tuple[int, float] | None, int]

# These run operators on plain tensors, which then come here.
_UNWRAPPED = frozenset({"DTensor", "AsyncCollectiveTensor"})


class _Sequence(threading.local):
    def __init__(self) -> None:
        self.number = private.sequence_number()


class Operators(private.DispatchMode):
    def __init__(self, observer: Observer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._observer, self._recorder = observer, observer.recorder
        self._plans: dict[int, Plan] = {}
        self._functions: list[object] = []
        self._sequence = _Sequence()
        self.is_dispatching = False
        self.before_write: Callable[[Tensor], None]
        self.made_out_of_sight: Callable[[Tensor, FrameType], int]
        self.on_failure: Callable[[Exception, Plan, Any, Any, FrameType], None]
        self.on_origin: Callable[[Plan, Any, int], None]
        self.vet: Callable[[Plan, Any, Any], None] | None = None  # a replay's

    @private.hidden
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        observer = self._observer
        is_elsewhere = threading.get_ident() != observer.thread and not (
            observer.backward_depth and observer.autograd_node()
        )
        if observer.is_muted or is_elsewhere or private.is_faking():
            return func(*args, **kwargs)
        if types and any(each.__name__ in _UNWRAPPED for each in types):
            return NotImplemented
        was_dispatching, self.is_dispatching = self.is_dispatching, True
        try:
            return self._run(func, args, kwargs, sys._getframe())
        finally:
            self.is_dispatching = was_dispatching

    def _run(self, func: Any, args: Any, kwargs: Any, frame: FrameType) -> Any:
        try:
            plan = self._plans.get(id(func)) or self._learn(func)
            if self.vet:
                self.vet(plan, args, kwargs)
            call: Any = None
            is_checked = False
            if plan.is_simple:
                arguments = (*args, *kwargs.values()) if kwargs else args
                call = self._begin(plan, arguments, plan.written and args[:1], frame)
                is_checked = call is None and plan.is_risky and (not plan.written or is_finite(args[0]))
            elif not plan.is_view:
                call = self._begin_any(plan, args, kwargs, frame)
            elif private.sequence_number() != self._sequence.number:
                self._pass_view(plan, frame)
        except BaseException as error:
            self._observer.give_up(error)
            return func(*args, **kwargs)
        try:
            out = func(*args, **kwargs)
        except Exception as error:
            with self._observer.guarded():
                self.on_failure(error, plan, args, kwargs, frame)
            raise
        try:
            if is_checked and not is_finite(out):  # as in preparing a batch, which is otherwise left alone
                call = self._begin(plan, arguments, plan.written and args[:1], frame, has_run=True)
            if call is None:
                pass
            elif plan.is_simple:
                node, run, tags, operands, written, literal, flags = call
                results = (
                    [out[i] for i in plan.fresh] if plan.returns_several else [written[0] if written else out]
                )
                tag = self._recorder.after(node, run, tags, operands, results, flags, literal=literal)
                if self._recorder.made_origin:
                    self.on_origin(plan, (args, out), tag)
            else:
                self._finish_any(plan, call, out, frame)
        except BaseException as error:
            self._observer.give_up(error)
        return out

    def _learn(self, func: Any) -> Plan:
        plan = self._plans[id(func)] = plan_for(func)
        self._functions.append(func)  # which keeps its id from being used again
        return plan

    # ---- Where an operator is

    def _backward_scope(self, autograd_node: Any) -> tuple[Scope, int]:
        observer = self._observer
        made = observer.maker_of(autograd_node)
        if made:
            forward, run, _ = made
            scope = forward.backward.get(type(autograd_node))
            if scope is None:
                op = autograd_node.name().rpartition("::")[2]
                scope = Scope(
                    forward.scope.root,
                    forward.scope.name(op),
                    BACKWARD,
                    op=op,
                    lines=forward.lines,
                    is_framework=True,
                )
                forward.backward[type(autograd_node)] = scope
            return scope, run
        leaf = getattr(autograd_node, "variable", None)
        variable = None if leaf is None else observer.variable_of(leaf)
        if variable:
            if variable.accumulation is None:
                root = observer.root_of(variable.family)
                path = root.scope(variable.path).name(f"{variable.key}/AccumulateGrad")
                variable.accumulation = Scope(
                    root, path, BACKWARD, op="AccumulateGrad", lines=variable.lines, is_framework=True
                )
            return variable.accumulation, variable.accumulation.root.run
        root = observer.current().root
        return root.scope("", BACKWARD), root.run

    def place(
        self,
        name: str,
        scope: Scope,
        frame: FrameType,
        outputs: int,
        is_opaque: bool = False,
        variant: str = "",
    ) -> tuple[Node, Site]:
        observer = self._observer
        caller = scope.is_framework or observer.caller or source.caller_key(frame)
        site = scope.sites[name, outputs, caller, variant]
        node = site.next(observer.serial)
        if node is None:
            lines = source.lines_from(frame, observer.boundary) + (scope.lines or observer.outer_lines)
            full_name, op, kernel = scope.name(name), scope.op or name, "" if is_opaque else name
            is_temporary = scope.phase != FORWARD
            node = (
                scope.add(full_name, op, lines, kernel=kernel, outputs=outputs, is_temporary=is_temporary)
                if outputs
                else Node(scope, full_name, op, lines)
            )
            site.nodes.append(node)
        return node, site

    def skip_sequence(self) -> None:
        """Autograd's nodes so far are not those of the next operator."""
        self._sequence.number = private.sequence_number()

    def _remember(self, node: Node, run: int, tags: list[int]) -> None:
        """Autograd has made its node by now, if it makes one."""
        first, self._sequence.number = self._sequence.number, private.sequence_number()
        self._observer.remember(first, self._sequence.number, (node, run, tags))

    def _pass_view(self, plan: Plan, frame: FrameType) -> None:
        scope = self._observer.current()
        self._remember(self.place(plan.name, scope, frame, 0)[0], scope.root.run, [])

    # ---- Before it runs

    def _begin(
        self,
        plan: Plan,
        arguments: Sequence[Any],
        written: Sequence[Any],
        frame: FrameType,
        unread: Sequence[Any] = (),
        fresh: int | None = None,
        has_run: bool = False,
    ) -> Call | None:
        observer, recorder = self._observer, self._recorder
        tags, operands, literal, is_any_known = gather(arguments, recorder.floor)
        autograd_node = observer.autograd_node()
        if autograd_node is not None and not observer.depth:
            scope, run = self._backward_scope(autograd_node)
        else:
            if not is_any_known and not has_run and not self._is_of_interest(operands, unread):
                return None
            scope = observer.scope or observer.current()
            if scope.is_open and not scope.is_framework:
                if scope is scope.root.top and observer.has_backward and not torch.is_grad_enabled():
                    scope = scope.root.scope("", OPTIMIZER, is_open=True)
                for each in written:
                    self.before_write(each)
            run = scope.root.run

        outputs = (len(plan.fresh) if fresh is None else fresh) + len(written)
        node, site = self.place(plan.name, scope, frame, outputs, plan.sort is Sort.HAS_BODY)
        if not node.operand_shapes:
            node.operand_shapes = [each.shape for each in operands if each is not None and not each.is_nested]
        if has_run and written:
            operands[0] = None  # it is no longer what it was
        if 0 in tags:
            self.meet(node, site, tags, operands, frame)
        flags = 0
        if private.sequence_number() != self._sequence.number:
            self._remember(node, run, [recorder.next_tag, *tags] if plan.name == "exp" else tags)
            flags = NEEDS_LOSS * (not observer.depth and scope.phase == FORWARD and not observer.is_replaying)
        if recorder.wants & WANTS_STOPS and not has_run:
            recorder.before(node, run, tags, operands)
        return node, run, tags, operands, written, literal, flags

    def _is_of_interest(self, operands: Tensors, unread: Sequence[Any]) -> bool:
        """Between modules, preparing data and making weights are left alone."""
        scope = self._observer.scope
        if (scope and not scope.is_open) or (unread and gather(unread, self._recorder.floor)[3]):
            return True
        return private.sequence_number() != self._sequence.number and any(
            each is not None and each.requires_grad for each in operands
        )

    def meet(self, node: Node, site: Site, tags: list[int], operands: Tensors, frame: FrameType) -> None:
        """Operands that no node made are inputs, or parameters that are in no module."""
        observer = self._observer
        is_forward = node.scope.phase == FORWARD
        for index, operand in enumerate(operands):
            if tags[index] or operand is None:
                continue
            storage, base = storage_of(operand), private.base_of(operand)
            tag = self._recorder.tag_of(operand) or self._recorder.input_tag(
                operand, storage, observer.run_serial if is_forward else None
            )
            if (
                not tag
                and is_forward
                and ((base.requires_grad and base.is_leaf) or observer.variable_of(base))
            ):
                tag = observer.adopt(base, frame).tag
            elif not tag and is_forward and base.grad_fn is not None and not observer.is_replaying:
                tag = self.made_out_of_sight(base, frame)
            elif not tag and is_forward:
                if index not in site.input_names:
                    name, path = source.name_of(operand, frame), node.scope.path if observer.depth else ""
                    site.input_names[index] = (
                        f"{path}/{name}".lstrip("/") if name else f"{node.name}.in{index}"
                    )
                tag = observer.note_input(site.input_names[index], operand, storage)
            tags[index] = tag

    def _begin_any(self, plan: Plan, args: Any, kwargs: Any, frame: FrameType) -> Any:
        if plan.sort in (Sort.MAY_VIEW, Sort.HAS_BODY):
            return args
        if plan.sort is Sort.COMMUNICATES:
            return self._share(args)
        if plan.sort is not Sort.COMPUTES:
            return () if plan.sort is Sort.ALLOCATES else None
        given = dict(enumerate(args)) | {
            plan.argument_names.index(key): value for key, value in kwargs.items()
        }
        writes = plan.training_flag < 0 or given[plan.training_flag]
        written = [given[i] for i in plan.written if writes and given.get(i) is not None]
        unread = [given.pop(i) for i in plan.unread if i in given]
        if (
            plan.name == "copy_"
            and self._recorder.tag_of(args[0]) & SHARED
            and not self._recorder.tag_of(args[1])
        ):
            return None  # gloo ends some collectives so
        if not plan.has_lists:
            return [self._begin(plan, list(given.values()), written, frame, unread)]
        if not plan.is_each:
            return list(given.values())  # how many results it has is known only afterwards
        lists = [each for each in written if type(each) is list and each]
        return [
            self._begin(plan, _members(given.values(), i), _members(lists, i), frame, _members(unread, i))
            for i in range(len(args[0]))
        ]

    def _share(self, arguments: Sequence[Any]) -> int:
        """What a collective gives is to be blamed on what it took, if that was bad. Gives the tag of that."""
        tags, operands, _, _ = gather(arguments, self._recorder.floor)
        taken = next((tag for tag in reversed(tags) if 0 < tag < BLANK), BLANK) | SHARED
        for tag, operand in zip(tags, operands, strict=True):
            label([operand], tag | SHARED if 0 < tag < BLANK else taken, 0)
        return taken

    # ---- After

    def _finish_any(self, plan: Plan, calls: Any, out: Any, frame: FrameType) -> None:
        if plan.sort is Sort.ALLOCATES:
            for each in tensors_in(out):
                label([each], BLANK, 0)
        elif plan.sort is Sort.COMMUNICATES:
            for each in tensors_in(out):
                label([each], self._recorder.tag_of(each) or calls, 0)
        elif plan.sort is Sort.HAS_BODY:
            results: list[Any] = tensors_in(out)
            self._finish(
                self._begin(plan, calls, (), frame, fresh=len(results)) if results else None, results
            )
        elif (
            plan.sort is Sort.MAY_VIEW and not plan.has_lists and storage_of(out) is not storage_of(calls[0])
        ):
            self._finish(self._begin(plan, calls, (), frame), [out])
        elif plan.sort is Sort.COMPUTES:
            fresh = [out[i] for i in plan.fresh] if plan.returns_several else [out] if plan.fresh else []
            if not plan.has_lists:
                self._finish(calls[0], fresh)
            elif plan.is_each:
                for index, call in enumerate(calls):
                    self._finish(call, _members(fresh, index))
            else:
                results = [
                    each for result in fresh for each in (result if type(result) is list else [result])
                ]
                self._finish(
                    self._begin(plan, calls, (), frame, fresh=len(results)) if results else None, results
                )

    def _finish(self, call: Call | None, fresh: list[Any]) -> None:
        if call:
            node, run, tags, operands, written, literal, flags = call
            self._recorder.after(node, run, tags, operands, [*fresh, *written], flags, literal=literal)


def _members(arguments: Any, index: int) -> list[Any]:
    return [
        each[index] if type(each) is list else each for each in arguments if type(each) is not list or each
    ]
