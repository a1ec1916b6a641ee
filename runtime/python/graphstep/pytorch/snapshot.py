"""What a call depends on, taken before it runs, and put in place of the job's own state for a replay.

A snapshot is shallow, so that it costs little, and holds no part of autograd's graph. All deeper copying is
left to the replay. That swaps each module's `__dict__` for a copy, so a forward that has been bound to the
module, as by Accelerate, sees the copy too, and whatever it changes goes when the job's own is put back.
"""

from __future__ import annotations

import copy
import enum
import random
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from . import private, source
from .private import version_of

LARGEST_CLONED_ARGUMENT = 16 << 20  # in bytes
LARGEST_CLONED_BUFFER = 1 << 16  # in elements
LONGEST_CONTAINER = 1024  # whose members are copied too
DEEPEST = 6
CALLS_PER_SURVEY = 64

_CONTAINERS = list, dict, set, deque
_ATOMS = frozenset(
    {type(None), bool, int, float, complex, str, bytes, slice, range, torch.dtype, torch.device, torch.Size}
)
_STANDARD_KEYS = frozenset(vars(Module())) - {"_parameters", "_buffers"}


def random_state() -> dict[str, Any]:
    state: dict[str, Any] = {"torch": torch.get_rng_state(), "python": random.getstate()}
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        state["cuda"] = torch.cuda.get_rng_state()
    if "numpy.random" in sys.modules:
        state["numpy"] = sys.modules["numpy.random"].get_state()
    return state


def set_random_state(state: dict[str, Any]) -> None:
    torch.set_rng_state(state["torch"])
    random.setstate(state["python"])
    if "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"])
    if "numpy" in state:
        sys.modules["numpy.random"].set_state(state["numpy"])


@dataclass(slots=True)
class Frozen:
    """A tensor among the arguments."""

    data: Tensor
    version: int
    requires_grad: bool
    tag: int
    identity: int  # of the job's own


class Copier:
    """Copies containers and plain objects, and has `convert` deal with their tensors."""

    def __init__(self, convert: Callable[[Any, int], Any]) -> None:
        self._convert = convert
        self._copies: dict[int, tuple[Any, Any]] = {}
        self.shared: type | None = None  # of something that may change, and could not be copied

    def __call__(self, thing: Any, depth: int = 0) -> Any:
        if type(thing) in _ATOMS:
            return thing
        if id(thing) not in self._copies:
            self._copies[id(thing)] = thing, thing  # for a circle
            try:
                self._copies[id(thing)] = thing, self._copy(thing, depth + 1)
            except (TypeError, ReferenceError):  # it cannot be made anew, as a weak proxy cannot
                self.shared = type(thing)
        return self._copies[id(thing)][1]

    def _copy(self, thing: Any, depth: int) -> Any:
        kind: Any = type(thing)
        if isinstance(thing, Tensor | Frozen):
            return self._convert(thing, depth)
        if isinstance(thing, torch.Generator):
            return torch.Generator(thing.device).set_state(thing.get_state())
        if kind.__name__ == "ndarray" and thing.nbytes <= LARGEST_CLONED_ARGUMENT:
            return thing.copy()
        if isinstance(thing, (tuple, *_CONTAINERS)):
            return self._copy_container(thing, depth)
        if (
            callable(thing)
            or isinstance(thing, enum.Enum | ModuleType)
            or kind.__module__.startswith(("torch", "numpy"))
        ):
            return thing
        is_plain = (
            kind.__new__ is object.__new__ and hasattr(thing, "__dict__") and not hasattr(kind, "__del__")
        )
        if depth > DEEPEST or not is_plain or getattr(kind, "__slots__", None):
            self.shared = kind
            return thing
        twin = object.__new__(kind)
        vars(twin).update({key: self(value, depth) for key, value in vars(thing).items()})
        return twin

    def _copy_container(self, thing: Any, depth: int) -> Any:
        kind = type(thing)
        if depth > DEEPEST or len(thing) > LONGEST_CONTAINER or isinstance(thing, set):
            return copy.copy(thing)
        if isinstance(thing, tuple):
            members = [self(member, depth) for member in thing]
            return kind._make(members) if hasattr(kind, "_make") else kind(members)
        if kind is dict:
            return {key: self(value, depth) for key, value in thing.items()}
        twin = copy.copy(thing)
        for key, value in thing.items() if isinstance(thing, dict) else enumerate(thing):
            twin[key] = self(value, depth)
        return twin


class Tree:
    """Where some modules and their parts keep state. It does not keep them alive."""

    def __init__(self, tops: list[Module]) -> None:
        modules = [
            each for top in tops for each in top.modules() if not isinstance(each, torch.jit.ScriptModule)
        ]
        self.calls_left = CALLS_PER_SURVEY
        self.is_compiled = any(
            private.is_optimized(each) or private.has_compiled_call(each)
            for top in tops
            for each in top.modules()
        )
        self.ranks = frozenset(rank for top in tops for rank in private.ranks_of(top))
        self.parts = [
            (
                weakref.ref(each),
                [
                    key
                    for key, value in vars(each).items()
                    if key not in _STANDARD_KEYS and _may_change(key, value)
                ],
            )
            for each in modules
        ]


def _may_change(key: str, value: object) -> bool:
    if key in ("_parameters", "_buffers"):
        return bool(value)
    return value is None or isinstance(value, (Tensor, torch.Generator, *_CONTAINERS))


class Snapshot:
    def __init__(self, tree: Tree, args: Any, kwargs: Any, tags: dict[int, int]) -> None:
        self.has_grad, self.is_inference = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        self.autocast = {
            device: torch.get_autocast_dtype(device)
            for device in ("cpu", "cuda")
            if torch.is_autocast_enabled(device)
        }
        self.bytes = self.cached_bytes = 0  # of all arguments; of those that the call might otherwise free
        self.states: list[tuple[weakref.ref[Module], dict[str, Any]]] = []
        self.clones: dict[int, Tensor] = {}  # of small buffers and attributes, by the id of the job's own
        self.uncloned: list[Frozen] = []
        self._tags = tags
        with private.unobserved():
            self.random = random_state()
            self._take_states(tree)
            freeze = Copier(self._freeze)
            self.arguments = (
                [freeze(each) for each in args],
                {key: freeze(each) for key, each in kwargs.items()},
            )
        self.unknown_argument = freeze.shared

    def _freeze(self, tensor: Tensor, depth: int) -> Frozen:
        """What lies deep in an argument, as in a cache, is replaced or added to, and seldom written over."""
        size = tensor.numel() * tensor.element_size()
        self.bytes += size
        self.cached_bytes += size * (depth > 2)
        data = tensor.clone() if depth <= 2 and size <= LARGEST_CLONED_ARGUMENT else tensor.detach()
        frozen = Frozen(
            data, version_of(data), tensor.requires_grad, self._tags.get(id(tensor), 0), id(tensor)
        )
        if depth <= 2 and size > LARGEST_CLONED_ARGUMENT:
            self.uncloned.append(frozen)
        return frozen

    def _take_states(self, tree: Tree) -> None:
        small: dict[tuple[torch.device, torch.dtype], list[Tensor]] = defaultdict(list)
        for reference, keys in tree.parts:
            if (module := reference()) is None:
                continue
            self.states.append((reference, state := module.__dict__.copy()))
            for key in keys:
                value = state.get(key)
                if isinstance(value, _CONTAINERS) and len(value) <= LONGEST_CONTAINER:
                    state[key] = copy.copy(value) if type(value) is not dict else value.copy()
                elif type(value) is torch.Generator:
                    state[key] = torch.Generator(value.device).set_state(value.get_state())
                for each in value.values() if key == "_buffers" and value else (value,):
                    if type(each) is Tensor and each.numel() <= LARGEST_CLONED_BUFFER and _can_multiply(each):
                        small[each.device, each.dtype].append(each)
        for tensors in small.values():
            self.clones.update(zip(map(id, tensors), private.foreach_clone(tensors), strict=True))


def _can_multiply(tensor: Tensor) -> bool:
    return tensor.dtype.itemsize > 1 and tensor.layout is torch.strided and not tensor.is_nested


def _is_pytorchs(hook: Any) -> bool:
    name = getattr(getattr(hook, "func", hook), "__module__", None) or ""
    return name.startswith("torch.") and not name.startswith("torch.utils")


def has_hooks(module: Module) -> bool:
    return any(
        not _is_pytorchs(hook) for key in private.MODULE_HOOKS for hook in vars(module).get(key, {}).values()
    )


class Stage:
    """Stand-ins for the job's state, for as long as `undo` is open."""

    def __init__(self, undo: ExitStack, *, keeps_hooks: bool, keeps_parameters: bool) -> None:
        self._undo, self._keeps_hooks, self._keeps_parameters = undo, keeps_hooks, keeps_parameters
        self._clones: dict[int, Tensor] = {}
        self._thaw = Copier(self._stand_in)
        self._swapped: set[int] = set()
        self._guarded_functions: set[object] = set()
        self.parameters: dict[int, Tensor] = {}  # by the id of the job's own; these last from call to call
        self.inputs: dict[int, Tensor] = {}  # likewise, the leaves under arguments that need a gradient
        self.tagged: list[tuple[Tensor, int]] = []  # arguments, with the tags that the job's had
        self.has_dropped_hooks = False

    def set_up(self, snapshot: Snapshot) -> tuple[Any, Any]:
        """Gives the arguments."""
        self._clones, self._thaw = snapshot.clones, Copier(self._stand_in)
        self.inputs, self.tagged = {}, []
        for reference, state in snapshot.states:
            if (module := reference()) is not None:
                self._swap(module, state)
        arguments: tuple[Any, Any] = self._thaw(snapshot.arguments)
        return arguments

    def admit(self, module: Module) -> None:
        """One that is called, though it is no part of what the snapshot has."""
        self.has_dropped_hooks |= isinstance(module, torch.jit.ScriptModule)  # nor has it stand-ins
        if id(module) not in self._swapped:
            with private.unobserved():
                for each in module.modules():
                    if id(each) not in self._swapped and not isinstance(each, torch.jit.ScriptModule):
                        self._swap(each, vars(each))

    def _swap(self, module: Module, state: dict[str, Any]) -> None:
        own = vars(module)
        if id(module) not in self._swapped:
            self._swapped.add(id(module))
            self._undo.callback(object.__setattr__, module, "__dict__", own)
            for function in (each for kind in type(module).__mro__ for each in vars(kind).values()):
                self.keep_globals_of(function)
        twin = {key: self._thaw(value) for key, value in state.items()}
        if self._keeps_parameters:
            twin["_parameters"] = own["_parameters"]  # in which FSDP exchanges them
            self._thaw(list(own["_parameters"].values()))
        self.has_dropped_hooks |= not self._keeps_hooks and has_hooks(module)
        for hooks in () if self._keeps_hooks else (twin[key] for key in private.MODULE_HOOKS):
            for key in [key for key, hook in hooks.items() if not _is_pytorchs(hook)]:
                del hooks[key]
        object.__setattr__(module, "__dict__", twin)

    def _stand_in(self, tensor: Tensor | Frozen, depth: int) -> Tensor:
        if isinstance(tensor, Frozen):
            return self._thaw_argument(tensor)
        if not tensor.is_leaf:  # as a weight that functional_call was given
            return self._thaw_argument(Frozen(tensor.detach(), 0, True, 0, id(tensor)))
        if id(tensor) in self._clones:
            return self._clones[id(tensor)].clone()
        if not isinstance(tensor, torch.nn.Parameter) and not (tensor.is_leaf and tensor.requires_grad):
            return tensor.data  # with a count of versions of its own
        if id(tensor) not in self.parameters:
            self.parameters[id(tensor)] = (
                tensor if self._keeps_parameters else private.like_parameter(tensor, tensor.data)
            )
            self.keep_gradient_of(tensor)
        return self.parameters[id(tensor)]

    def _thaw_argument(self, frozen: Frozen) -> Tensor:
        if frozen.requires_grad:
            self.inputs[frozen.identity] = leaf = frozen.data.detach().requires_grad_()
            with torch.enable_grad():
                tensor = leaf.clone()
        else:
            tensor = frozen.data.clone()
        self.tagged.append((tensor, frozen.tag))
        return tensor

    def keep_gradient_of(self, parameter: Tensor) -> None:
        self._undo.callback(setattr, parameter, "grad", parameter.grad)
        parameter.grad = None

    def keep_globals_of(self, function: object) -> None:
        """The variables that a function of the user's names, such as a counter or a list of losses."""
        if not isinstance(function, FunctionType) or function in self._guarded_functions:
            return
        self._guarded_functions.add(function)
        if source.ORIGINS[function.__code__.co_filename] != source.USER:
            return
        self.keep_globals_of(getattr(function, "__wrapped__", None))
        values = []
        for name in function.__globals__.keys() & function.__code__.co_names:
            values.append(value := function.__globals__[name])
            self._undo.callback(function.__globals__.__setitem__, name, value)
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is empty
                values.append(value := cell.cell_contents)
                self._undo.callback(setattr, cell, "cell_contents", value)
        for value in values:
            self.keep_globals_of(value)
            if isinstance(value, _CONTAINERS):
                self._undo.callback(_refill, value, copy.copy(value))


def _refill(container: Any, content: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list | deque) else container.update)(content)
