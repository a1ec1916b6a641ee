"""Errors have causes too. Little is kept when an operator fails, since the script may well catch that."""

from __future__ import annotations

from contextlib import closing, suppress
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import Any

import torch
from torch import Tensor

from .. import _native
from . import private, source
from .dense import dense
from .graph import Node
from .guard import Guard, Visit
from .observer import Observer
from .operators import Operators
from .replay import Replays, UnreproducedError
from .schemas import Plan

# The argument that holds the indices, and the axis of the first argument that they are for: a number, or the
# argument that gives it.
_INDEXERS: dict[str, tuple[str, int | str]] = {
    "nll_loss_forward": ("target", -1),
    "nll_loss2d_forward": ("target", 1),
    "embedding": ("indices", 0),
    "_embedding_bag": ("indices", 0),
    "index": ("indices", 0),
    **dict.fromkeys(
        ("gather", "index_select", "scatter", "scatter_", "scatter_add", "scatter_add_", "index_add_"),
        ("index", "dim"),
    ),
}


@dataclass
class Failure:
    message: str
    node: Node
    run: int
    tags: list[int]
    detail: str


def _bad_index(plan: Plan, args: Any, kwargs: Any) -> str:
    given = dict(zip(plan.argument_names, args, strict=False)) | kwargs
    name, axis = _INDEXERS[plan.name]
    lists = given[name] if isinstance(given[name], list) else [given[name]]
    for place, indices in enumerate(lists):
        if indices is None or not indices.is_cpu or indices.dtype is torch.bool:  # a device is lost by now
            continue
        size = args[0].shape[(given[axis] if isinstance(axis, str) else axis) + place]
        is_bad = (indices >= size) | (indices < (-size if plan.name == "index" else 0))
        if "ignore_index" in given:
            is_bad &= indices != given["ignore_index"]
        if count := int(is_bad.sum()):
            at = is_bad.nonzero()[0].tolist()
            row = f", in row {at[0]}" if at else ""
            more = f" So are {count - 1} more." * (count > 1)
            return (
                f"Its {name} {at} is {int(indices[tuple(at)])}{row}, which is not from 0 to {size - 1}.{more}"
            )
    return ""


def _short_sample(args: Any, losses: Tensor) -> str:
    sample = int((~losses.isfinite()).nonzero()[0, 0])
    given, wanted = int(args[2][sample]), int(args[3][sample])
    return f"Sample {sample} has an input of length {given}, and a target of length {wanted}."


class Errors:
    def __init__(self, observer: Observer, operators: Operators, guard: Guard, replays: Replays) -> None:
        self._observer, self._recorder, self._operators = observer, observer.recorder, operators
        self._guard, self._replays = guard, replays
        self._failure: Failure | None = None
        operators.on_failure, operators.on_origin = self._on_failure, self._on_origin

    def _on_origin(self, plan: Plan, call: Any, tag: int) -> None:
        args, out = call
        if plan.name == "_ctc_loss" and not _native.is_finite(out[0]):
            with private.unobserved():
                self._observer.job.remark(tag, _short_sample(args, out[0]), False)

    def _describe(self, message: str, op: str, arguments: Any, frame: FrameType, detail: str = "") -> Failure:
        observer = self._observer
        tags, operands, _, _ = _native.gather(arguments, self._recorder.floor)
        scope = observer.current()
        node, site = self._operators.place(op, scope, frame, 1, is_opaque=True, variant="failed")
        self._operators.meet(node, site, tags, operands, frame)
        return Failure(message, node, scope.root.run, tags, detail)

    def _on_failure(self, error: Exception, plan: Plan, args: Any, kwargs: Any, frame: FrameType) -> None:
        if (
            isinstance(error, torch.cuda.OutOfMemoryError)
            or self._observer.scope is None
            or "CUDA error" in str(error)
        ):
            return
        with private.unobserved(), suppress(LookupError, RuntimeError):
            detail = _bad_index(plan, args, kwargs) if plan.name in _INDEXERS else ""
            self._failure = self._describe(str(error), plan.name, (*args, *kwargs.values()), frame, detail)

    def _from_traceback(self, error: BaseException) -> None:
        """PyTorch checks much before it dispatches. The function that it did so for has the operands."""
        trace: TracebackType | None = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        if not trace or not source.is_in_pytorch(trace.tb_frame) or self._observer.scope is None:
            return
        frame, variables = trace.tb_frame, source.variables_of(trace.tb_frame)
        arguments = [variables.get(name) for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]]
        if tensors := [each for each in arguments if isinstance(each, Tensor) and dense(each) is not None]:
            self._failure = self._describe(str(error), frame.f_code.co_name, tensors, frame)

    def _replay(self, message: str) -> None:
        call = next((each for each in reversed(self._guard.calls) if each.error == message), None)
        if call is None or call.is_sharded:
            return
        self._replays.on_error = self._from_traceback_if_unseen
        try:
            with closing(self._replays.outcomes_of([Visit(call)], is_ending=True)) as outcomes:
                next(outcomes)
        except UnreproducedError:
            # Compiled code words its errors otherwise.
            if self._failure and call.is_compiled:
                self._failure.message = message
        finally:
            self._replays.on_error = None

    def _from_traceback_if_unseen(self, error: BaseException) -> None:
        if not self._failure or self._failure.message != str(error):
            self._failure = None
            self._from_traceback(error)

    def explain(self, error: BaseException, notes: list[str]) -> None:
        """Adds lines for the traceback of a fatal error. Operands that are not finite become suspects."""
        message = str(error)
        if not self._failure or self._failure.message != message:
            self._failure = None
            self._replay(message)
            if not any(each.error == message for each in self._guard.calls):
                self._from_traceback(error)
        failure, self._failure = self._failure, None
        if not failure or failure.message != message:
            return
        self._recorder.flush()
        text = self._observer.job.explain_failure(
            failure.node.slot, failure.run, failure.tags, failure.detail
        )
        notes += [
            text,
            *(
                f"  {file}:{line} in {function}:  {code}"
                for file, line, function, code in failure.node.lines[:1]
            ),
        ]
        self._recorder.judge(failure.tags, allows_masks=True)
