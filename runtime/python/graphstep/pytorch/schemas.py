"""What an operator does with its arguments, from its schema."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import torch

from .. import _native
from . import private


class Sort(Enum):
    COMPUTES = auto()
    VIEWS = auto()
    MAY_VIEW = auto()  # or else copies, as reshape does
    ALLOCATES = auto()
    COMMUNICATES = auto()
    HAS_BODY = auto()  # a higher-order operator, such as flex_attention
    IS_IGNORED = auto()


_ALLOCATORS = {
    "all_gather_copy_in",
    "empty",
    "empty_like",
    "empty_strided",
    "empty_permuted",
    "new_empty",
    "new_empty_strided",
}
_UNMARKED_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "unsafe_chunk"}
_IGNORED = {"set_", "resize_", "resize_as_", "record_stream", "_pin_memory"}
_COLLECTIVES = {"c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor"}
# These pay no heed to the elements of their first argument.
_OVERWRITERS = {
    "copy_",
    "fill_",
    "zero_",
    "normal_",
    "uniform_",
    "bernoulli_",
    "random_",
    "exponential_",
    "_foreach_zero_",
    "_foreach_copy_",
}
# Their schemas do not say that they write the running statistics.
_BATCH_NORMS = {"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"}


@dataclass(slots=True)
class Plan:
    name: str
    sort: Sort
    argument_names: tuple[str, ...] = ()
    written: tuple[int, ...] = ()
    unread: tuple[int, ...] = ()
    fresh: tuple[int, ...] = ()  # the results that are new tensors
    returns_several: bool = False
    has_lists: bool = False  # among what it makes or writes
    training_flag: int = -1  # the argument that says whether it writes
    is_simple: bool = field(init=False)  # it only makes tensors, or only changes its first argument
    is_view: bool = field(init=False)
    is_risky: bool = field(init=False)  # ordinary numbers can make it give a NaN or an infinity

    def __post_init__(self) -> None:
        is_in_place = self.written == (0,) and not self.fresh and not self.returns_several
        is_plain = self.sort is Sort.COMPUTES and not self.unread and not self.has_lists
        self.is_simple = is_plain and (is_in_place or not self.written)
        self.is_view = self.sort is Sort.VIEWS
        self.is_risky = self.is_simple and _native.is_risky(self.name)

    @property
    def is_each(self) -> bool:
        """It does the same for each member of its lists."""
        return self.name.startswith(("_foreach_", "_fused_", "_amp_foreach_"))


def plan_for(func: Any) -> Plan:
    schema = private.schema_of(func)
    if schema is None:
        return Plan(func.__name__, Sort.HAS_BODY)
    namespace, _, name = schema.name.partition("::")
    if namespace in _COLLECTIVES:
        return Plan(name, Sort.COMMUNICATES)
    if namespace in ("prim", "profiler") or name in _IGNORED:
        return Plan(name, Sort.IS_IGNORED)
    if name in _ALLOCATORS:
        return Plan(name, Sort.ALLOCATES)
    may_copy = func.is_view and private.may_decompose(func)
    if (func.is_view and not may_copy) or name in _UNMARKED_VIEWS or torch.Tag.inplace_view in func.tags:
        return Plan(name, Sort.VIEWS)

    names = tuple(argument.name for argument in schema.arguments)
    written = [i for i, each in enumerate(schema.arguments) if each.alias_info and each.alias_info.is_write]
    unread = [i for i in written if schema.arguments[i].is_out]
    if name in _OVERWRITERS or name.endswith("_like") or name.startswith("new_"):
        unread.append(0)
    training_flag = -1
    if name in _BATCH_NORMS:
        written += names.index("running_mean"), names.index("running_var")
        training_flag = names.index("training")
    returned = [
        (i, str(each.type)) for i, each in enumerate(schema.returns) if may_copy or not each.alias_info
    ]
    fresh = tuple(i for i, kind in returned if "Tensor" in kind)
    if not fresh and not written:
        return Plan(name, Sort.IS_IGNORED)
    lists = [kind for _, kind in returned] + [str(schema.arguments[i].type) for i in written]
    has_lists = any(kind == "List[Tensor]" for kind in lists)
    sort = Sort.MAY_VIEW if may_copy else Sort.COMPUTES
    return Plan(
        name,
        sort,
        names,
        tuple(written),
        tuple(unread),
        fresh,
        len(schema.returns) > 1,
        has_lists,
        training_flag,
    )
