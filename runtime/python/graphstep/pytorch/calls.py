"""Calls of modules: those at the top begin runs of roots, and the others are scopes."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial, wraps
from types import FrameType, FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from .. import _native
from .._native import BLANK, storage_of
from . import private, source
from .dense import tensors_in
from .graph import Family, Root, Scope
from .guard import Call, Guard
from .modules import Modules, Visit
from .observer import Observer
from .private import hidden, uncompiled, unwrapped
from .replay import Replays
from .verdicts import Verdicts


@dataclass(slots=True)
class Entry:
    """What is put back when a call ends."""

    scope: Scope | None
    depth: int
    caller: tuple[int, int] | None
    is_root: bool = False
    visit: Visit | None = None  # at the level `module`
    call: Call | None = None  # at the level `auto`
    is_unseen: bool = False  # the mode has been switched off for it
    cleanup: ExitStack | None = None


def _is_redirected(module: Module) -> bool:
    """A closure has replaced its forward, as for Lightning's training_step. Its parts are guarded."""
    return type(vars(module).get("forward")) is FunctionType


def has_state(module: Module) -> bool:
    if isinstance(module, private.Loss):
        return False
    return next(module.parameters(), None) is not None or next(module.buffers(), None) is not None


def _named_arguments(names: list[str], args: Any, kwargs: Any) -> Iterator[tuple[str, Tensor]]:
    def walk(name: str, thing: object) -> Iterator[tuple[str, Tensor]]:
        if isinstance(thing, Tensor):
            yield name, thing
        elif isinstance(thing, Mapping | list | tuple) and len(thing) <= 1024:
            for key, member in thing.items() if isinstance(thing, Mapping) else enumerate(thing):
                yield from walk(f"{name}.{key}", member)

    for index, argument in enumerate(args):
        yield from walk(names[index] if index < len(names) else f"input_{index}", argument)
    for name, argument in kwargs.items():
        yield from walk(name, argument)


class Calls:
    def __init__(
        self, observer: Observer, modules: Modules, guard: Guard, replays: Replays, verdicts: Verdicts
    ) -> None:
        self._observer, self._modules, self._guard = observer, modules, guard
        self._replays, self._verdicts = replays, verdicts
        self._parts_called: set[int] = (
            set()
        )  # in this run, by a method of the root's module other than forward
        self.on_call: list[Callable[[Root, Any, Any], None]] = []

    def wrap(self, original: Callable[..., Any]) -> Callable[..., Any]:
        observer = self._observer

        @wraps(original)
        @uncompiled
        def call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or (observer.is_muted and not observer.on_output):
                return original(module, *args, **kwargs)
            entry = None if observer.is_muted else self.enter(module, None, args, kwargs, sys._getframe())
            out = self.run(entry, module, partial(original, module), args, kwargs)
            if observer.on_output:
                observer.on_output(module, out)
            return out

        return call

    @uncompiled
    def run(
        self, entry: Entry | None, module: Module | None, body: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        if entry is None:
            return body(*args, **kwargs)
        try:
            out = body(*args, **kwargs)
        except BaseException as error:
            self.leave(entry, module, None, error, sys._getframe())
            raise
        self.leave(entry, module, out, None, sys._getframe())
        return out

    @hidden
    def enter(self, module: Any, function: Any, args: Any, kwargs: Any, frame: FrameType) -> Entry | None:
        """`function` is None, or a compiled function's `Compiled`, with the first module that it uses."""
        observer = self._observer
        if not observer.is_ours():
            if private.is_functional() and module is not None and has_state(module):
                observer.recorder.unchecked("models under torch.func", "their tensors cannot be read")
            return None
        try:
            return self._enter(module, function, args, kwargs, frame)
        except BaseException as error:
            observer.give_up(error)
            return None

    @hidden
    def leave(
        self, entry: Entry, module: Module | None, out: Any, error: BaseException | None, frame: FrameType
    ) -> None:
        observer = self._observer
        if entry.cleanup:
            entry.cleanup.close()
        if observer.has_ended:
            return
        has_moved_on = entry.call and self._guard.running is not entry.call  # to a backward pass of its own
        observer.is_muted, observer.depth = False, entry.depth
        if not has_moved_on:
            observer.scope = entry.scope
        try:
            if entry.visit and module is not None:
                self._modules.leave(entry.visit, module, out, frame)
            observer.caller = entry.caller
            if entry.call and not has_moved_on:
                entry.call.error = None if error is None else str(error)
                self._guard.end(entry.call, out, frame)
                if entry.call.is_sharded and not entry.call.has_grad:
                    self._verdicts.settle(is_ending=False)
            elif entry.is_root and not (entry.call or error) and observer.is_active:
                self._guard.judge_outputs(out, frame)
            if (
                not observer.depth
                and observer.is_active
                and observer.scope
                and not (observer.backward_depth or observer.is_guarding)
            ):
                observer.refresh(observer.scope.root.family.buffers)  # those that were assigned to
        except BaseException as failure:
            observer.give_up(failure)
        finally:
            if entry.is_unseen:
                observer.mode.switch(observer.wants_mode)

    def _enter(self, module: Any, function: Any, args: Any, kwargs: Any, frame: FrameType) -> Entry | None:
        observer = self._observer
        if self._replays.stage and module is not None:
            self._replays.stage.admit(module)
        is_again = observer.autograd_node() is not None or observer.is_replaying
        is_part = bool(observer.depth) or is_again
        is_root = not is_part and module is not None and self._begin_root(module, args, kwargs, frame)
        if observer.scope is None and function and observer.is_active:
            observer.current()
        outer = observer.scope
        if outer is None:
            return None
        entry = Entry(outer, observer.depth, observer.caller, is_root=is_root)
        if not observer.is_active:
            observer.is_muted = True
            return entry
        is_compiled = bool(function) or private.is_optimized(module)
        has_parts_to_guard = (
            module is not None
            and (is_root or (observer.depth and has_state(module)))
            and not _is_redirected(unwrapped(module))
        )
        is_opaque = bool(function and function.stays_compiled)
        may_guard = observer.is_guarding and not is_again and (is_compiled or has_parts_to_guard)
        if is_root or may_guard or is_opaque:
            arguments = self._note_arguments(
                function.original if function else unwrapped(module), args, kwargs, frame
            )
            if (may_guard or is_opaque) and self._guard_call(
                entry, module, function, arguments, (args, kwargs), frame
            ):
                return entry
        if function:
            return entry
        scope = self._scope_of(module, outer, is_open=not (is_part or is_root) and not observer.depth)
        is_pytorchs = type(module).__module__.startswith("torch.") and not (
            module._forward_hooks or module._forward_pre_hooks
        )
        observer.caller = (observer.caller or source.caller_key(frame)) if is_pytorchs else None
        if observer.by_module and scope.phase == _native.FORWARD:
            entry.visit = self._modules.enter(
                scope, module, tensors_in((args, kwargs) if kwargs else args), frame
            )
        if is_compiled and not observer.by_module:
            entry.cleanup = ExitStack()
            entry.cleanup.enter_context(private.eager_forward(module))
        observer.scope, observer.is_muted = scope, is_compiled and observer.by_module
        observer.depth += 1
        return entry

    def _guard_call(
        self,
        entry: Entry,
        module: Any,
        function: Any,
        arguments: dict[int, tuple[Tensor, int]],
        given: tuple[Any, Any],
        frame: FrameType,
    ) -> bool:
        observer, guard, root = self._observer, self._guard, self._observer.current().root
        if observer.is_guarding:
            if module is not None and id(unwrapped(module)) not in root.family.paths and has_state(module):
                self._scope_of(module, root.top, is_open=False)  # which takes it in
            guard.outline(root, frame)
        op = function.name if function else type(unwrapped(module)).__name__
        call = guard.arrive(
            op, function.original if function else module, function and function.compiled, arguments, frame
        )
        if observer.is_guarding and observer.recorder.wants & (_native.WANTS_STOPS | _native.WANTS_INNER):
            observer.set_guarding(False)
            observer.refresh(list(root.family.variables.values()))
            if not (function and function.stays_compiled):
                return False
        observer.mode.switch(False)
        observer.is_muted = entry.is_unseen = True
        entry.call, call.is_root = call, module is not None
        modules = function.modules if function else [module]
        tags = {key: tag for key, (_, tag) in arguments.items()}
        is_operator = function and (function.is_pytorchs or observer.is_replaying)
        guard.begin(call, None if is_operator else modules, *given, tags)
        return True

    def _scope_of(self, module: Module, outer: Scope, is_open: bool) -> Scope:
        observer = self._observer
        is_again = observer.autograd_node() is not None  # a checkpoint
        scope = None if is_again else outer.children.get(id(module))
        if scope and id(module) in outer.root.family.paths:
            return scope
        root, inner = outer.root, unwrapped(module)
        if is_again and not observer.depth and (home := observer.home_of(inner)):
            root = observer.root_of(home)
        if id(inner) not in root.family.paths and has_state(inner):
            observer.survey(root.family)
            if id(inner) not in root.family.paths:
                observer.survey(root.family, inner, root.claim(type(inner).__name__))
            observer.refresh(list(root.family.variables.values()))
        path = root.family.paths.get(id(inner))
        if path is None:
            path = f"{outer.path}/{type(inner).__name__}".lstrip("/")
        if is_again:
            return root.scope(f"{path}/again".lstrip("/"), _native.BACKWARD)
        scope = root.scope(path, is_open=is_open or (outer.is_open and bool(observer.depth)))
        if id(module) in root.family.paths:
            outer.children[id(module)] = scope
        return scope

    # ---- Roots

    def _family_of(self, module: Module, frame: FrameType) -> Family | None:
        observer, inner = self._observer, unwrapped(module)
        family = observer.home_of(inner)
        if family or not (has_state(inner) or id(inner) in observer.given_names):
            return family
        # It may be a part, called from a method such as encode() or training_step().
        owners = [source.variables_of(caller).get("self") for caller in source.callers(frame)]
        for owner in reversed(owners):
            if (
                id(inner) not in observer.given_names
                and isinstance(owner, Module)
                and any(part is inner for part in owner.modules())
            ):
                if family := observer.home_of(owner):
                    observer.survey(family)
                return family or observer.found_family(owner, frame, owner)
        return observer.found_family(inner, frame, module)

    def _begin_root(self, module: Module, args: Any, kwargs: Any, frame: FrameType) -> bool:
        observer, inner = self._observer, unwrapped(module)
        family = self._family_of(module, frame)
        if family is None:
            return False
        family.has_been_training |= inner.training
        is_evaluation = not torch.is_grad_enabled() or (family.has_been_training and not inner.training)
        is_whole = not family.paths[id(inner)]
        goes_on = (
            observer.scope
            and observer.scope.root is family.roots.get(is_evaluation)
            and observer.serial == observer.run_serial
        )
        if is_whole or not goes_on or id(inner) in self._parts_called:
            self._parts_called.clear()
            if self._verdicts.is_parked:  # the job has gone on
                self._verdicts.conclude(is_ending=False, may_park=True)
            observer.before_run()
            root = observer.begin_run(family, is_evaluation)
            self._modules.begin_run()
            for listener in self.on_call if observer.is_active else ():
                listener(root, args, kwargs)
        self._parts_called.add(id(inner))
        if observer.is_active:
            observer.listeners.on_call(family, inner, (args, kwargs), frame)
        return True

    def _note_arguments(
        self, callee: Any, args: Any, kwargs: Any, frame: FrameType
    ) -> dict[int, tuple[Tensor, int]]:
        """Gives each tensor among them with its tag, by its id."""
        observer, recorder = self._observer, self._observer.recorder
        function = inspect.unwrap(callee.forward if isinstance(callee, Module) else callee)
        code = getattr(function, "__code__", None)
        skipped = isinstance(callee, Module) or inspect.ismethod(callee)
        names = list(code.co_varnames[skipped : code.co_argcount]) if code else []
        path = observer.current().root.family.paths.get(id(callee), "")
        found = {}
        for name, tensor in _named_arguments(names, args, kwargs):
            storage, base = storage_of(tensor), private.base_of(tensor)
            if storage is None or id(tensor) in found:
                continue
            tag = recorder.tag_of(tensor)
            if observer.first_tag <= tag < BLANK or observer.variable_of(base):
                pass
            elif not tag and base.grad_fn is not None and not observer.by_module:
                tag = self._guard.made_out_of_sight(base, frame)
            elif base.requires_grad and base.is_leaf and isinstance(base, torch.nn.Parameter):
                tag = observer.adopt(base, frame).tag
            else:
                tag = observer.note_input(f"{path}/{name}".lstrip("/"), tensor, storage)
            found[id(tensor)] = tensor, tag
        return found
