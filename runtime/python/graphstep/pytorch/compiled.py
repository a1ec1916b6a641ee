"""What torch.compile gives. It is guarded at `auto`, and runs eagerly where operators are observed."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial, wraps
from types import FrameType, FunctionType, MethodType
from typing import Any

import torch
from torch.nn import Module
from torch.optim import Optimizer

from . import private, source
from .calls import Calls, has_state
from .graph import parameters_of
from .observer import Observer
from .private import hidden, uncompiled, version_of
from .training import Training


@dataclass(slots=True)
class Compiled:
    """One call of a compiled function."""

    original: Any
    compiled: Callable[..., Any]
    is_pytorchs: bool  # as flex_attention is, which cannot run without the compiler
    stays_compiled: bool
    modules: list[Module] = field(default_factory=list)  # that it can be seen to use
    optimizers: list[Optimizer] = field(default_factory=list)
    versions: list[int] = field(default_factory=list)  # of their parameters
    updates: int = 0

    @property
    def name(self) -> str:
        return str(getattr(self.original, "__name__", "compiled")).strip("_<>")


def _reached_by(function: Any) -> list[object]:
    if isinstance(function, partial):
        return [*function.args, *function.keywords.values(), *_reached_by(function.func)]
    if isinstance(function, MethodType):
        owner = function.__self__
        parts = () if isinstance(owner, Module | Optimizer) else getattr(owner, "__dict__", {}).values()
        return [owner, *parts, *_reached_by(function.__func__)]
    if not isinstance(function, FunctionType):
        return [function]
    if hasattr(function, "__wrapped__"):
        return _reached_by(function.__wrapped__) + list(getattr(function, "__defaults__", None) or ())
    cells = [cell.cell_contents for cell in function.__closure__ or () if cell != type(cell)()]
    return cells + [function.__globals__.get(name) for name in function.__code__.co_names]


def _versions(optimizer: Optimizer) -> int:
    return sum(map(version_of, parameters_of(optimizer)))


class Compiler:
    def __init__(
        self, observer: Observer, calls: Calls, training: Training, plain_call: Callable[..., Any]
    ) -> None:
        self._observer, self._calls, self._training, self._plain_call = observer, calls, training, plain_call
        self.on_first_use: Callable[[], None] | None = None

    def wrap_compile(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(original)
        def compile_(model: Any = None, **options: Any) -> Any:
            if model is None or torch.compiler.is_compiling():
                return original(model, **options)
            if (
                isinstance(model, MethodType)
                and getattr(model.__func__, "__wrapped__", None) is self._plain_call
            ):
                plain = MethodType(self._plain_call, model.__self__)  # from Module.compile
                return self._wrap_module(model.__self__, original(plain, **options))
            result = original(model, **options)
            announce, self.on_first_use = self.on_first_use, None
            if announce:
                announce()
            caller = sys._getframe(1)
            return self._wrap_function(
                model, result, source.is_in_pytorch(caller) and caller.f_code.co_name != "fn"
            )

        return compile_

    def wrap_context(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """Lightning compiles `training_step` with the context of the model that it was given."""

        @wraps(original)
        def call(context: Any, function: Any) -> Any:
            result = original(context, function)
            return (
                result
                if source.is_in_pytorch(sys._getframe(1))
                else self._wrap_function(function, result, False)
            )

        return call

    def _wrap_module(self, module: Any, compiled: Callable[..., Any]) -> Callable[..., Any]:
        observer, calls, plain = self._observer, self._calls, MethodType(self._plain_call, module)

        @wraps(compiled)
        @uncompiled
        def call(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or observer.is_muted:
                return compiled(*args, **kwargs)
            entry = calls.enter(module, None, args, kwargs, sys._getframe())
            run = plain if entry and observer.wants_mode else compiled
            return calls.run(entry, module, run, args, kwargs)

        return call

    def adopt_earlier(self, undo: ExitStack) -> None:
        """Functions that were compiled before we attached, which are wrapped from within."""
        for compiled, cell in private.compiled_functions():
            original = cell.cell_contents
            undo.callback(setattr, cell, "cell_contents", original)
            cell.cell_contents = self._wrap(
                original, compiled, original, is_pytorchs=False, stays_compiled=True
            )

    def _wrap_function(self, original: Any, compiled: Any, is_pytorchs: bool) -> Any:
        if not isinstance(compiled, FunctionType) or compiled is original:
            return compiled
        return self._wrap(original, compiled, compiled, is_pytorchs=is_pytorchs, stays_compiled=is_pytorchs)

    def _wrap(
        self, original: Any, compiled: Any, body: Any, *, is_pytorchs: bool, stays_compiled: bool
    ) -> Any:
        observer, calls = self._observer, self._calls

        @wraps(body)
        @uncompiled
        def call(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or observer.is_muted or observer.by_module:
                return body(*args, **kwargs)
            function = self._begin(Compiled(original, compiled, is_pytorchs, stays_compiled), args, kwargs)
            module = function.modules[0] if function.modules else None
            entry = calls.enter(module, function, args, kwargs, sys._getframe())
            out = calls.run(
                entry,
                module,
                original if entry and not entry.call and observer.wants_mode else body,
                args,
                kwargs,
            )
            self._end(function, sys._getframe())
            return out

        return call

    @hidden
    def _begin(self, function: Compiled, args: Any, kwargs: Any) -> Compiled:
        with self._observer.guarded():
            reached = (
                [*args, *kwargs.values(), *_reached_by(function.original)] if not function.is_pytorchs else []
            )
            unique = {id(each): each for each in reached}.values()
            function.modules = [each for each in unique if isinstance(each, Module) and has_state(each)]
            function.optimizers = [each for each in unique if isinstance(each, Optimizer)]
            function.versions, function.updates = (
                list(map(_versions, function.optimizers)),
                self._training.updates,
            )
            if function.optimizers and self._observer.is_ours():
                self._training.before_compiled_update(function.optimizers, bool(function.modules))
        return function

    @hidden
    def _end(self, function: Compiled, frame: FrameType) -> None:
        """The compiler leaves an optimizer's hooks out."""
        for optimizer, version in zip(function.optimizers, function.versions, strict=True):
            if (
                function.updates == self._training.updates
                and version != _versions(optimizer)
                and self._observer.is_ours()
            ):
                self._training.after_compiled_update(optimizer, frame)
                function.updates = self._training.updates
