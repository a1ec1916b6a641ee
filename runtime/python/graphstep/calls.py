"""Calls of modules: those at the top begin runs of roots, and the others are scopes."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from . import _native, source
from ._native import BLANK, storage_of
from .graph import Family, Root, Scope
from .modules import Modules, Visit, tensors_in
from .observer import Observer

_autograd_node = torch._C._current_autograd_node
_WRAPPERS = {"DistributedDataParallel": "module", "DataParallel": "module", "OptimizedModule": "_orig_mod"}

# What is put back when a call ends: the observer's scope, depth and caller; and the call's visit, if any.
Entry = tuple[Scope | None, int, tuple[int, int] | None, Visit | None]


def unwrapped(module: Module) -> Module:
    while key := _WRAPPERS.get(type(module).__name__):
        module = module._modules[key]  # type: ignore[assignment]
    return module


def _has_state(module: Module) -> bool:
    if isinstance(module, torch.nn.modules.loss._Loss):
        return False
    return next(module.parameters(), None) is not None or next(module.buffers(), None) is not None


def _named_arguments(names: list[str], args: Any, kwargs: Any) -> Iterator[tuple[str, Tensor]]:
    def walk(name: str, thing: object) -> Iterator[tuple[str, Tensor]]:
        if isinstance(thing, Tensor):
            yield name, thing
        elif isinstance(thing, Mapping | list | tuple) and len(thing) <= 64:
            for key, member in thing.items() if isinstance(thing, Mapping) else enumerate(thing):
                yield from walk(f"{name}.{key}", member)

    for index, argument in enumerate(args):
        yield from walk(names[index] if index < len(names) else f"input_{index}", argument)
    for name, argument in kwargs.items():
        yield from walk(name, argument)


class Calls:
    def __init__(
        self, observer: Observer, modules: Modules, give_up: Callable[[BaseException], None]
    ) -> None:
        self._observer, self._modules, self._give_up = observer, modules, give_up
        self._thread = threading.get_ident()
        self._argument_names: dict[type, list[str]] = {}
        self._parts_called: set[int] = (
            set()
        )  # in this run, by a method of the root's module other than forward
        self.on_call: list[Callable[[Root, Any, Any], None]] = []

    def wrap(self, original: Callable[..., Any]) -> Callable[..., Any]:
        observer = self._observer

        def call(module: Module, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or observer.is_muted:
                return original(module, *args, **kwargs)
            entry = self.enter(module, args, kwargs)
            out = None
            try:
                out = original(module, *args, **kwargs)
            finally:
                if entry:
                    self.leave(entry, module, out)
            return out

        return call

    def enter(self, module: Module, args: Any, kwargs: Any) -> Entry | None:
        if threading.get_ident() != self._thread and _autograd_node() is None:
            return None
        try:
            return self._enter(module, args, kwargs, sys._getframe(1))
        except BaseException as error:
            self._give_up(error)
            return None

    def leave(self, entry: Entry, module: Module, out: Any) -> None:
        observer = self._observer
        if observer.has_ended:
            return
        observer.scope, observer.depth, caller, visit = entry
        observer.is_muted = False
        try:
            if visit:
                self._modules.leave(visit, module, out, sys._getframe(1))
            observer.caller = caller
            if not observer.depth and observer.is_active and observer.scope and not observer.backward_frame:
                observer.refresh(observer.scope.root.family.buffers)  # those that were assigned to
        except BaseException as error:
            self._give_up(error)

    def _enter(self, module: Module, args: Any, kwargs: Any, frame: FrameType) -> Entry | None:
        observer = self._observer
        is_part = bool(observer.depth) or _autograd_node() is not None
        is_root = not is_part and self._begin_root(module, args, kwargs, frame)
        outer = observer.scope
        if outer is None:
            return None
        entry = outer, observer.depth, observer.caller
        if not observer.is_active:
            observer.is_muted = True
            return *entry, None
        scope = self._scope_of(module, outer, is_open=not (is_part or is_root) and not observer.depth)
        is_compiled = observer.by_module and type(module).__name__ == "OptimizedModule"
        is_pytorchs = type(module).__module__.startswith("torch.") and not (
            module._forward_hooks or module._forward_pre_hooks
        )
        observer.caller = (observer.caller or source.caller_key(frame)) if is_pytorchs else None
        visit = None
        if observer.by_module and scope.phase == _native.FORWARD:
            visit = self._modules.enter(scope, module, tensors_in((args, kwargs) if kwargs else args), frame)
        observer.scope, observer.is_muted = scope, is_compiled
        observer.depth += 1
        return *entry, visit

    def _scope_of(self, module: Module, outer: Scope, is_open: bool) -> Scope:
        observer = self._observer
        is_again = _autograd_node() is not None  # a checkpoint
        scope = None if is_again else outer.children.get(id(module))
        if scope and id(module) in outer.root.family.paths:
            return scope
        root, inner = outer.root, unwrapped(module)
        if is_again and not observer.depth and (home := observer.home_of(inner)):
            root = observer.root_of(home)
        if id(inner) not in root.family.paths and _has_state(inner):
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
        if family or not (_has_state(inner) or id(inner) in observer.given_names):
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
            root = observer.begin_run(family, is_evaluation)
            self._modules.begin_run()
            for listener in self.on_call if observer.is_active else ():
                listener(root, args, kwargs)
        self._parts_called.add(id(inner))
        if observer.is_active:
            self._note_arguments(inner, family.paths[id(inner)], args, kwargs)
        return True

    def _note_arguments(self, module: Module, path: str, args: Any, kwargs: Any) -> None:
        observer = self._observer
        names = self._argument_names.get(type(module))
        if names is None:
            code = getattr(inspect.unwrap(module.forward), "__code__", None)
            names = self._argument_names[type(module)] = (
                list(code.co_varnames[1 : code.co_argcount]) if code else []
            )
        for name, tensor in _named_arguments(names, args, kwargs):
            storage = storage_of(tensor)
            tag = observer.recorder.tag_of(tensor)
            is_known = observer.first_tag <= tag < BLANK
            if (
                storage is None
                or is_known
                or observer.variable_of(tensor if tensor._base is None else tensor._base)
            ):
                continue
            observer.note_input(f"{path}/{name}".lstrip("/"), tensor, storage)
