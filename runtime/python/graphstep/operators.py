"""The level `op`: every operator that PyTorch dispatches is a node."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from . import source
from ._native import BACKWARD, BLANK, FORWARD, OPTIMIZER, WANTS_STOPS, gather, label, storage_of
from .graph import Node, Scope, Site
from .observer import Observer
from .recorder import SHARED, Tensors
from .schemas import Plan, Sort, plan_for

_autograd_node = torch._C._current_autograd_node
_sequence_number = torch._C._autograd._get_sequence_nr

# A node that is about to run, its run, its operands' tags, its operands, what it writes, and its literal.
Call = tuple[Node, int, list[int], Tensors, Sequence[Any], tuple[int, float] | None]


class Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(
        self,
        observer: Observer,
        give_up: Callable[[BaseException], None],
        before_write: Callable[[Tensor], None],
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._observer, self._recorder = observer, observer.recorder
        self._give_up, self._before_write = give_up, before_write
        self._plans: dict[int, Plan] = {}
        self._functions: list[object] = []
        self._sequence = _sequence_number()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        try:
            plan = self._plans.get(id(func)) or self._learn(func)
            call: Any = None
            if self._observer.is_muted:
                pass
            elif plan.is_simple:
                arguments = (*args, *kwargs.values()) if kwargs else args
                call = self._begin(plan, arguments, plan.written and args[:1], sys._getframe())
            elif plan.is_view:
                if _sequence_number() != self._sequence:
                    self._pass_view(plan, sys._getframe())
            else:
                call = self._begin_any(plan, args, kwargs, sys._getframe())
        except BaseException as error:
            self._give_up(error)
            return func(*args, **kwargs)
        out = func(*args, **kwargs)
        if call is None:
            return out
        try:
            if plan.is_simple:
                node, run, tags, operands, written, literal = call
                results = (
                    [out[i] for i in plan.fresh] if plan.returns_several else [written[0] if written else out]
                )
                self._recorder.after(node, run, tags, operands, results, literal=literal)
            else:
                self._finish_any(plan, call, out, sys._getframe())
        except BaseException as error:
            self._give_up(error)
        return out

    def _learn(self, func: Any) -> Plan:
        plan = self._plans[id(func)] = plan_for(func)
        self._functions.append(func)  # which keeps its id from being used again
        return plan

    # ---- Where an operator is

    def _backward_scope(self, autograd_node: Any) -> tuple[Scope, int]:
        observer = self._observer
        made = observer.maker_of(autograd_node._sequence_nr())
        if made:
            forward, run = made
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

    def _place(self, plan: Plan, scope: Scope, frame: FrameType, outputs: int) -> tuple[Node, Site]:
        caller = scope.is_framework or self._observer.caller or source.caller_key(frame)
        site = scope.sites[plan.name, outputs, caller]
        node = site.next(self._observer.serial)
        if node is None:
            lines = source.lines_from(frame, self._observer.backward_frame) + scope.lines
            name, op = scope.name(plan.name), scope.op or plan.name
            is_temporary = scope.phase != FORWARD
            node = (
                scope.add(name, op, lines, kernel=plan.name, outputs=outputs, is_temporary=is_temporary)
                if outputs
                else Node(scope, name, op, lines)
            )
            site.nodes.append(node)
        return node, site

    def _remember(self, node: Node, run: int) -> None:
        """Autograd has made its node by now, if it makes one."""
        first, self._sequence = self._sequence, _sequence_number()
        self._observer.remember(first, self._sequence, (node, run))

    def _pass_view(self, plan: Plan, frame: FrameType) -> None:
        scope = self._observer.current()
        self._remember(self._place(plan, scope, frame, 0)[0], scope.root.run)

    # ---- Before it runs

    def _begin(
        self,
        plan: Plan,
        arguments: Sequence[Any],
        written: Sequence[Any],
        frame: FrameType,
        unread: Sequence[Any] = (),
        fresh: int | None = None,
    ) -> Call | None:
        observer, recorder = self._observer, self._recorder
        tags, operands, literal, is_any_known = gather(arguments, recorder.floor)
        autograd_node = _autograd_node()
        if autograd_node is not None and not observer.depth:
            scope, run = self._backward_scope(autograd_node)
        else:
            if not is_any_known and not self._is_of_interest(operands, unread):
                return None
            scope = observer.scope or observer.current()
            if scope.is_open and not scope.is_framework:
                if scope is scope.root.top and observer.has_backward and not torch.is_grad_enabled():
                    scope = scope.root.scope("", OPTIMIZER, is_open=True)
                for each in written:
                    self._before_write(each)
            run = scope.root.run

        node, site = self._place(
            plan, scope, frame, (len(plan.fresh) if fresh is None else fresh) + len(written)
        )
        if _sequence_number() != self._sequence:
            self._remember(node, run)
        if 0 in tags:
            self._meet(node, site, tags, operands, frame)
        if recorder.wants & WANTS_STOPS:
            recorder.before(node, run, tags, operands)
        return node, run, tags, operands, written, literal

    def _is_of_interest(self, operands: Tensors, unread: Sequence[Any]) -> bool:
        """Between modules, preparing data and making weights are left alone."""
        scope = self._observer.scope
        if (scope and not scope.is_open) or (unread and gather(unread, self._recorder.floor)[3]):
            return True
        return _sequence_number() != self._sequence and any(
            each is not None and each.requires_grad for each in operands
        )

    def _meet(self, node: Node, site: Site, tags: list[int], operands: Tensors, frame: FrameType) -> None:
        """Operands that no node made are inputs, or parameters that are in no module."""
        observer = self._observer
        is_forward = node.scope.phase == FORWARD
        for index, operand in enumerate(operands):
            if tags[index] or operand is None:
                continue
            storage, base = storage_of(operand), operand if operand._base is None else operand._base
            tag = self._recorder.tag_of(operand) or self._recorder.input_tag(
                operand, storage, observer.run_serial if is_forward else None
            )
            if (
                not tag
                and is_forward
                and ((base.requires_grad and base.is_leaf) or observer.variable_of(base))
            ):
                tag = observer.adopt(base, frame).tag
            elif not tag and is_forward:
                if index not in site.input_names:
                    name, path = source.name_of(operand, frame), node.scope.path if observer.depth else ""
                    site.input_names[index] = (
                        f"{path}/{name}".lstrip("/") if name else f"{node.name}.in{index}"
                    )
                tag = observer.note_input(site.input_names[index], operand, storage)
            tags[index] = tag

    def _begin_any(self, plan: Plan, args: Any, kwargs: Any, frame: FrameType) -> Any:
        if plan.sort is Sort.MAY_VIEW:
            return args
        if plan.sort is Sort.COMMUNICATES:
            self._share(args)
        if plan.sort is not Sort.COMPUTES:
            return () if plan.sort is Sort.ALLOCATES else None
        given = dict(enumerate(args)) | {
            plan.argument_names.index(key): value for key, value in kwargs.items()
        }
        writes = plan.training_flag < 0 or given[plan.training_flag]
        written = [given[i] for i in plan.written if writes and given.get(i) is not None]
        unread = [given.pop(i) for i in plan.unread if i in given]
        if not plan.has_lists:
            return [self._begin(plan, list(given.values()), written, frame, unread)]
        if not plan.is_each:
            return list(given.values())  # how many results it has is known only afterwards
        lists = [each for each in written if type(each) is list and each]
        return [
            self._begin(plan, _members(given.values(), i), _members(lists, i), frame, _members(unread, i))
            for i in range(len(args[0]))
        ]

    def _share(self, arguments: Sequence[Any]) -> None:
        tags, operands, _, _ = gather(arguments, self._recorder.floor)
        for tag, operand in zip(tags, operands, strict=True):
            label([operand], (tag or BLANK) | SHARED, 0)

    # ---- After

    def _finish_any(self, plan: Plan, calls: Any, out: Any, frame: FrameType) -> None:
        if plan.sort is Sort.ALLOCATES:
            label([out], BLANK, 0)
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
            node, run, tags, operands, written, literal = call
            self._recorder.after(node, run, tags, operands, [*fresh, *written], literal=literal)


def _members(arguments: Any, index: int) -> list[Any]:
    return [
        each[index] if type(each) is list else each for each in arguments if type(each) is not list or each
    ]
