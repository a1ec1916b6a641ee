"""Every call of PyTorch's private functions, and all that differs between its releases."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from functools import lru_cache, wraps
from operator import attrgetter
from types import CellType, FunctionType
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

__all__ = ["tree_map"]

Function = TypeVar("Function", bound=Callable[..., Any])

_torch: Any = torch
_C: Any = torch._C

# ---- Autograd

autograd_node: Callable[[], Any] = _C._current_autograd_node
sequence_number: Callable[[], int] = _C._autograd._get_sequence_nr  # of this thread
LoaderIterator: Any = torch.utils.data.dataloader._BaseDataLoaderIter
Loss = torch.nn.modules.loss._Loss
LAZY = torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer
Dropout = torch.nn.modules.dropout._DropoutNd
Norm = torch.nn.modules.batchnorm._NormBase


def number_of(node: Any) -> int:
    number: int = node._sequence_nr()
    return number


def result_shape(node: Any, output: int) -> list[int] | None:
    """Of the forward operator."""
    try:
        return list(node._input_metadata[output].shape)
    except (
        AttributeError,
        IndexError,
        RuntimeError,
    ):  # it is a function of the user's, or the tensor is nested
        return None


def operand_shapes(node: Any, observed: Sequence[Any]) -> list[Any]:
    """One for each edge, or None. Older releases do not tell the shape of a node's own result."""
    edges = len(node.next_functions)
    first = getattr(node, "_saved_self_sym_sizes", None)
    return list(observed) if len(observed) == edges else [first, *[None] * edges][:edges]


def saved(node: Any, name: str) -> Any:
    """What it keeps for its backward, unless fetching that would run a hook, as under a checkpoint."""
    raw = getattr(node, f"_raw_saved_{name}", None)
    try:
        return None if raw is None or getattr(raw, "unpack_hook", None) else getattr(node, f"_saved_{name}")
    except RuntimeError:  # it has been freed, or changed in place
        return None


def is_within_autocast() -> bool:
    """Also one that is disabled, since the cache lasts until the outermost ends."""
    _torch.autocast_increment_nesting()
    return bool(_torch.autocast_decrement_nesting())


def version_of(tensor: Tensor) -> int:
    try:
        return tensor._version
    except RuntimeError:  # it was made in inference mode
        return 0


def base_of(tensor: Tensor) -> Tensor:
    base = tensor._base
    return tensor if base is None else base


def preserved_version(tensor: Tensor) -> AbstractContextManager[object]:
    keeper: AbstractContextManager[object] = _torch.autograd._unsafe_preserve_version_counter(tensor)
    return keeper


def is_tracing() -> bool:
    """Whether tensors are only stand-ins now, as under torch.export, torch.jit.trace or torch.func."""
    return is_faking() or _C._is_tracing() or is_functional()


def is_functional() -> bool:
    return _C._functorch.peek_interpreter_stack() is not None


def is_faking() -> bool:
    return _C._get_dispatch_mode(_C._TorchDispatchModeKey.FAKE) is not None


def is_capturing() -> bool:
    """Into a CUDA graph, when nothing may wait for the device."""
    return bool(_torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


# ---- Tensors and operators


def foreach_norm(tensors: list[Tensor], order: float, dtype: torch.dtype | None) -> list[Tensor]:
    return list(torch._foreach_norm(tensors, order, dtype=dtype))


def foreach_clone(tensors: list[Tensor]) -> list[Tensor]:
    return list(torch._foreach_mul(tensors, 1)) if tensors else []


def foreach_subtract(tensors: list[Tensor], others: list[Tensor]) -> None:
    torch._foreach_sub_(tensors, others)


def like_parameter(parameter: Tensor, data: Tensor) -> Tensor:
    alias: Tensor = _torch.Tensor._make_subclass(type(parameter), data, parameter.requires_grad)
    vars(alias).update(vars(parameter))
    return alias


def inner_tensor(tensor: Any) -> Tensor | None:
    """What holds the elements of a shard, of a collective's result, or of a sparse tensor."""
    name = type(tensor).__name__
    inner: Tensor | None = (
        tensor._local_tensor
        if name == "DTensor"
        else tensor.wait()
        if name == "AsyncCollectiveTensor"
        else tensor._values()
        if tensor.is_sparse
        else None
    )
    return inner


def revive(tensor: Any) -> None:
    """For one that a weak reference gave. Later releases see to that themselves."""
    if hasattr(tensor, "_fix_weakref"):
        tensor._fix_weakref()


def may_decompose(func: Any) -> bool:
    return bool(func.has_kernel_for_dispatch_key(_C.DispatchKey.CompositeImplicitAutograd))


def schema_of(func: Any) -> Any:
    return getattr(func, "_schema", None)


class WeakStorage:
    """It does not keep the tensor alive."""

    __slots__ = ("_pointer",)

    def __init__(self, storage: Any) -> None:
        self._pointer = storage._weak_ref()

    def __call__(self) -> torch.UntypedStorage | None:
        return torch.UntypedStorage._new_with_weak_ptr(self._pointer)

    def __del__(self, free: Any = torch.UntypedStorage._free_weak_ref) -> None:
        free(self._pointer)


# ---- Dispatch modes. Ours stays at the bottom of a thread's stack, so that others can come and go above it.


class DispatchMode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # `hidden` does that, without importing it

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile would give up wherever this is on

    def switch(self, is_on: bool) -> bool:
        """Gives whether it was on."""
        modes = _pop_modes()
        was_on = any(mode is self for mode in modes)
        _push_modes([mode for mode in modes if mode is not self] + [self] * is_on)
        return was_on


def _pop_modes() -> list[object]:
    return [_C._pop_torch_dispatch_stack(None) for _ in range(_C._len_torch_dispatch_stack())]


def _push_modes(modes: list[object]) -> None:
    for mode in reversed(modes):
        _C._push_on_torch_dispatch_stack(mode)


class without_modes:  # noqa: N801 (as torch.no_grad is named)
    __slots__ = ("_modes",)

    def __enter__(self) -> None:
        self._modes = _pop_modes()

    def __exit__(self, *error: object) -> None:
        _pop_modes()
        _push_modes(self._modes)


class unobserved:  # noqa: N801
    """For our own work on tensors, which no mode, subclass or autograd is to see."""

    __slots__ = ("_functions", "_had_grad", "_modes")

    def __enter__(self) -> None:
        self._modes, self._had_grad = _pop_modes(), torch.is_grad_enabled()
        self._functions = _C.DisableTorchFunction()
        self._functions.__enter__()
        _C._set_grad_enabled(False)

    def __exit__(self, *error: object) -> None:
        _C._set_grad_enabled(self._had_grad)
        self._functions.__exit__(None, None, None)
        _push_modes(self._modes)


# ---- torch.compile

_frames = _C._dynamo.eval_frame


def uncompiled(function: Function) -> Function:
    """torch.compile passes over its frames, but not over those that it calls."""
    if hasattr(_frames, "skip_code"):
        _frames.skip_code(function.__code__)
    else:
        actions = _frames._FrameAction
        _frames.set_code_exec_strategy(
            function.__code__, _frames._FrameExecStrategy(actions.SKIP, actions.DEFAULT)
        )
    return function


def hidden(function: Function) -> Function:
    """torch.compile would otherwise try to compile the debugger along with the model."""
    set_compiler = _frames.set_eval_frame

    @wraps(function)
    @uncompiled
    def run(*args: Any) -> Any:
        compiler = set_compiler(None)
        try:
            return function(*args)
        finally:
            set_compiler(compiler)

    return run  # type: ignore[return-value]


_WRAPPERS = {"DistributedDataParallel": "module", "DataParallel": "module", "OptimizedModule": "_orig_mod"}


@lru_cache(maxsize=1024)
def _key_in_class(kind: Any) -> str | None:
    """FSDP gives a module a subclass of its class."""
    return next(filter(None, (_WRAPPERS.get(each.__name__) for each in kind.__mro__)), None)


def _inner_key(module: Any) -> str | None:
    return _key_in_class(module.__class__)


def is_optimized(module: object) -> bool:
    return _inner_key(module) == "_orig_mod"


def unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    while key := _inner_key(module):
        module = module._modules[key]  # type: ignore[assignment]
    return module


def call_of(module: Any, *, is_compiled: bool) -> Callable[..., Any]:
    """The call that a hook on `_call_impl` sees, with no wrapper that would need other ranks."""
    while key := _inner_key(module):
        if is_optimized(module) and (is_compiled or not _inner_key(module._orig_mod)):
            break
        module = module._modules[key]
    call: Callable[..., Any] = (is_compiled and module._compiled_call_impl) or module._call_impl
    return call


def has_compiled_call(module: torch.nn.Module) -> bool:
    return vars(module).get("_compiled_call_impl") is not None or hasattr(
        vars(module).get("forward"), "_torchdynamo_orig_callable"
    )


@contextmanager
def eager_forward(module: Any) -> Iterator[None]:
    """Of one that torch.compile gave. Its own hooks, such as FSDP's, still run."""
    attributes = vars(module)
    compiled, attributes["forward"] = attributes["forward"], module._orig_mod
    try:
        yield
    finally:
        attributes["forward"] = compiled


def compiled_functions() -> list[tuple[FunctionType, CellType]]:
    """All that torch.compile has made of the user's functions, each with the cell that holds the original."""
    found = []
    for each in gc.get_objects() if "torch._dynamo" in sys.modules else ():
        if type(each) is FunctionType and each.__globals__.get("__name__") == "torch._dynamo.eval_frame":
            cells = dict(zip(each.__code__.co_freevars, each.__closure__ or (), strict=True))
            if (
                "fn" in cells
                and "self" in cells
                and hasattr(each, "_torchdynamo_orig_callable")
                and isinstance(cells["self"].cell_contents, compiling_context())
            ):
                original = cells["fn"].cell_contents
                if not (getattr(original, "__module__", None) or "").startswith("torch."):
                    found.append((each, cells["fn"]))
    return found


def has_compiled() -> bool:
    return "torch._dynamo" in sys.modules and bool(_torch._dynamo.convert_frame.FRAME_COUNTER)


def graph_builder() -> type:
    """Its `call_user_compiler` gives each graph to the backend. It is there after torch.compile."""
    builder: type = _torch._dynamo.output_graph.OutputGraph
    return builder


def held_by(module: Any, node: Any) -> Any:
    """The job's own tensor or module that a node of such a graph stands for, or None."""
    if node.op in ("call_module", "get_attr"):
        return attrgetter(node.target)(module)
    argument = node.meta.get("grapharg")
    return argument and argument.example


def compiling_context() -> type:
    """Its instances compile what they are called on. It is there once torch.compile has been used."""
    context: type = _torch._dynamo.eval_frame.OptimizeContext
    return context


# ---- Hooks

MODULE_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"


@contextmanager
def without_global_hooks() -> Iterator[None]:
    with ExitStack() as stack:
        for key in MODULE_HOOKS:
            hooks = getattr(torch.nn.modules.module, f"_global{key}")
            stack.callback(hooks.update, hooks.copy())
            hooks.clear()
        yield


def step_without_hooks(optimizer: Any) -> None:
    step = type(optimizer).step
    (step.__wrapped__ if getattr(step, "hooked", False) else step)(optimizer)


def loss_scale(scaler: Any) -> Any:
    """A tensor, or None before the first loss."""
    return scaler._scale


# ---- Ranks


def ranks_of(module: torch.nn.Module) -> set[int]:
    """Those over which it is sharded, by FSDP2 or by tensor parallelism."""
    parameters: list[Any] = list(module.parameters())
    meshes = {
        id(each.device_mesh): each.device_mesh for each in parameters if type(each).__name__ == "DTensor"
    }
    return {rank for mesh in meshes.values() for rank in mesh.mesh.flatten().tolist()}


def ranks_in(group: Any) -> tuple[int, ...]:
    return tuple(dist.get_process_group_ranks(group))


def replicas_of(tensor: Any) -> tuple[int, ...]:
    """The ranks that have the same DTensor whole, if several do."""
    is_whole = type(tensor).__name__ == "DTensor" and all(each.is_replicate() for each in tensor.placements)
    return (
        tuple(tensor.device_mesh.mesh.flatten().tolist())
        if is_whole and tensor.device_mesh.size() > 1
        else ()
    )


def data_parallel_ranks(module: Any) -> tuple[int, ...]:
    """Those over which FSDP2 shards it, if there are several."""
    for part in module.modules() if module is not None else ():
        group = hasattr(part, "_get_fsdp_state") and part._get_fsdp_state()._fsdp_param_group
        shards = group and getattr(group.mesh_info, "shard_process_group", None)
        if shards and shards.size() > 1:
            return ranks_in(shards)
    return ()


def averages_now_and_then() -> bool:
    """As local SGD does, whose replicas are meant to differ in between."""
    kinds = {type(each) for each in gc.get_objects()}
    return any(base.__name__ in ("ModelAverager", "LocalSGD") for kind in kinds for base in kind.__mro__)


def default_store(prefix: str) -> Any:
    store = dist.distributed_c10d._get_default_store()
    own = store.clone() if hasattr(store, "clone") else store  # or we would wait while the job does
    return _torch.distributed.PrefixStore(prefix, own)


def process_groups() -> list[Any]:
    return list(dist.distributed_c10d._world.pg_map) if dist.is_available() else []


def collectives_begun(group: Any) -> int:
    try:
        count: int = group._get_sequence_number_for_group()
    except RuntimeError:  # its backend does not count, or it is being destroyed
        return 0
    return count


def _backends(group: Any) -> list[Any]:
    backends = [group._get_backend(device) for device in group._device_types]
    return [backend for backend in backends if hasattr(backend, "options")]


def timeout_of(group: Any) -> timedelta | None:
    return min((backend.options._timeout for backend in _backends(group)), default=None)


def set_timeout(group: Any, timeout: timedelta) -> None:
    if hasattr(group, "set_timeout"):
        group.set_timeout(timeout)
        return
    for backend in _backends(group):
        backend._set_default_timeout(timeout)


def time_out(group: Any) -> None:
    """Makes the collectives that are under way fail."""
    for backend in _backends(group):
        if backend.name() != "gloo":
            backend.abort()
            continue
        # gloo closes a group's connections when anything on it times out.
        try:
            backend.recv([torch.empty(1)], (group.rank() + 1) % group.size(), 0x6773).wait(
                timedelta(milliseconds=1)
            )
        except RuntimeError:
            continue
