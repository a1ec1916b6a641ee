"""A backward pass at the level `auto`. It has no dispatch mode, as PyTorch has other formulas under one.

Autograd's graph is walked from the loss as far as the guarded calls, and on from their arguments. Each node
on the way gets a hook that records its results. The engine adds gradients up unseen, so their tags go from
node to node by the graph's edges and not by their storage.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._native import BACKWARD, IS_UNWATCHED, is_finite, label
from . import private
from .dense import is_float
from .graph import Node, Root, Variable
from .guard import Call, Guard, Lead, Sought, Visit
from .observer import Made, Observer

Gradients = Sequence[Tensor | None]


@dataclass(slots=True, eq=False)
class Flow:
    """What reaches one of autograd's nodes."""

    tags: list[int] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)  # from within those calls
    sources: list[Flow] = field(
        default_factory=list
    )  # through nodes that only move elements, or are not known

    def gather(self) -> tuple[list[int], list[Visit]]:
        flows, seen = [self], {self}
        for flow in flows:
            flows += [each for each in flow.sources if each not in seen]
            seen.update(flow.sources)
        return [tag for flow in flows for tag in flow.tags], [
            visit for flow in flows for visit in flow.visits
        ]


class Pass:
    def __init__(self, observer: Observer, guard: Guard, losses: list[Tensor]) -> None:
        self._observer, self._recorder, self._guard = observer, observer.recorder, guard
        self.visits: dict[Call, Visit] = {}
        self.leaves: dict[int, Flow] = {}  # by id: those that are used outside the calls
        self.flows_to: dict[Variable, Flow] = {}  # the same, by their variables
        self.number = self._recorder.next_tag - 1  # which tells the order of passes
        self._loose: list[Tensor] = []  # that nothing else may hold until their gradients are judged
        self._has_opened = False  # some node, whose operators were then observed
        self._handles: list[Any] = []
        flows: dict[Any, Flow] = {loss.grad_fn: Flow() for loss in losses if loss.grad_fn is not None}
        front = list(flows)

        def flow_into(node: Any) -> Flow:
            if node not in flows:
                flows[node] = Flow()
                front.append(node)
            return flows[node]

        while front:
            node = front.pop()
            if hasattr(node, "variable"):
                self.leaves[id(node.variable)] = flows[node]
            elif call := guard.call_of(node):
                visit = self._enter(call, node, flows[node])
                for each in node.metadata.get("graphstep.upstream", ()):
                    flow_into(each).visits.append(visit)
            else:
                self._hook(node, flows[node], [each and flow_into(each) for each, _ in node.next_functions])
        self.flows = list(flows.values())

    def take_leaf(self, variable: Variable, parameter: Any) -> bool:
        """Gives whether it is used outside the calls."""
        if variable.is_loose:
            self._loose.append(parameter)
        if flow := self.leaves.get(id(parameter)):
            self.flows_to[variable] = flow
        if self._has_opened and (tag := self._recorder.tag_of(parameter.grad)) > self.number:
            self.flows_to[variable] = Flow([tag], sources=[flow] if flow else [])
        return bool(flow)

    def close(self) -> None:
        for handle in self._handles:
            handle.remove()

    def _enter(self, call: Call, node: Any, flow: Flow) -> Visit:
        if call not in self.visits:
            self.visits[call] = Visit(call, has_backward=True, number=self.number)
            call.visits.append(self.visits[call])
        hook = partial(self._on_call, self.visits[call], private.number_of(node), flow)
        self._handles.append(node.register_prehook(hook))
        return self.visits[call]

    def _hook(self, node: Any, flow: Flow, children: list[Flow | None]) -> None:
        made, op = self._observer.maker_of(node), node.name().rpartition("::")[2]
        is_python = isinstance(node, torch.autograd.function.BackwardCFunction)
        # Code that was written by hand has no other formula, but what it calls may be compiled.
        if is_python and "Compiled" not in op and not ("Checkpoint" in op and self._guard.has_compiled):
            self._handles += (
                node.register_prehook(partial(self._open, flow)),
                node.register_hook(partial(self._shut, children)),
            )
        elif made and made[0].slot:
            self._handles.append(node.register_hook(partial(self._on_node, made, op, flow, children)))
        else:
            for child in filter(None, children):
                child.sources.append(flow)

    # ---- Hooks

    def opaque_node(self, root: Root) -> Node:
        scope = root.scope("", BACKWARD)
        site = scope.sites["Backward"]
        node = site.next(self._observer.serial)
        if node is None:
            lines = next(
                (call.node.lines for call in self.visits if call.node and call.scope.root is root), ()
            )
            site.nodes.append(node := scope.add(scope.name("Backward"), "Backward", lines, is_temporary=True))
        return node

    def _arrive(self, flow: Flow, gradient: Tensor | None) -> list[int]:
        tags, visits = flow.gather()
        if not visits or gradient is None:
            return tags
        call = visits[0].call
        tags += [tag for visit in visits for tag in visit.all_tags]
        lead = Lead(Sought.GRADIENT, None, visits)
        return [
            self._guard.record(
                self.opaque_node(call.scope.root), call.run, tags, [], gradient, lead, IS_UNWATCHED, True
            )
        ]

    @private.hidden
    def _on_call(self, visit: Visit, number: int, flow: Flow, received: Gradients) -> None:
        with self._observer.guarded():
            for place, gradient in enumerate(received):
                if gradient is None or self._observer.has_ended:
                    continue
                tags = self._arrive(flow, gradient)
                visit.all_tags += tags
                if (index := visit.call.outputs.get((number, place))) is not None:
                    with private.unobserved():
                        visit.gradients[index], visit.tags[index] = gradient.detach(), tags[-1] if tags else 0

    @private.hidden
    def _on_node(
        self,
        made: Made,
        op: str,
        flow: Flow,
        children: list[Flow | None],
        produced: Gradients,
        received: Gradients,
    ) -> None:
        if self._observer.has_ended:
            return
        try:
            forward, run, forward_tags = made
            arrived = self._arrive(flow, received[0])
            again = self._run_again(arrived, produced, received)
            for place, (child, gradient) in enumerate(zip(children, produced, strict=True)):
                if child is None or gradient is None or not is_float(gradient):
                    continue
                if (node := forward.unopened.get((op, place))) is None:
                    scope = forward.scope.root.scope(forward.scope.path, BACKWARD)
                    node = scope.add(scope.name(op), op, forward.lines, kernel=None, is_temporary=True)
                    forward.unopened[op, place] = node
                tags = [again[place]] if again else arrived + forward_tags
                child.tags.append(self._recorder.after(node, run, tags, [], [gradient], IS_UNWATCHED, True))
        except BaseException as error:
            self._observer.give_up(error)

    def _run_again(self, arrived: list[int], produced: Gradients, received: Gradients) -> list[int]:
        """A node that has made finite gradients bad, under the mode. Gives the tags of what it makes then."""
        observer = self._observer
        if (
            not self._recorder.is_at_hand(received[0])
            or all(map(is_finite, produced))
            or not all(map(is_finite, received))
        ):
            return []
        label([received[0]], arrived[-1] if arrived else 0, 0)
        observer.is_muted = False
        try:
            with private.without_modes(), torch.no_grad():
                observer.mode.switch(True)
                results = private.autograd_node()(*received)
        except RuntimeError:  # a checkpoint gives what it has saved only once
            return []
        finally:
            observer.is_muted = True
        return [
            self._recorder.tag_of(each) for each in (results if isinstance(results, tuple) else [results])
        ]

    @private.hidden
    def _open(self, flow: Flow, received: Gradients) -> None:
        observer = self._observer
        with observer.guarded():
            if observer.has_ended:
                return
            for gradient in received:
                if tags := self._arrive(flow, gradient):
                    label([gradient], tags[-1], 0)
            self._has_opened, observer.is_muted = True, False
            observer.mode.switch(True)

    @private.hidden
    def _shut(self, children: list[Flow | None], produced: Gradients, received: Gradients) -> None:
        self._observer.is_muted = True
        self._observer.mode.switch(False)
        for child, gradient in zip(children, produced, strict=False):
            if child:
                child.tags.append(self._recorder.tag_of(gradient))
