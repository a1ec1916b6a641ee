"""Tensors of every kind, as plain ones."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from .. import _native
from . import private

_NAMES = "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 int32 int16 int8 uint8 bool"
DTYPES: dict[torch.dtype, str] = {getattr(torch, name): name for name in _NAMES.split()}

_WITH_NORM = frozenset({torch.float64, torch.float32, torch.float16, torch.bfloat16})
_PLAIN = Tensor, torch.nn.Parameter


def dense(tensor: Tensor) -> Tensor | None:
    """What holds its elements on this rank, with a complex number as two real ones. None if nothing does."""
    if (
        type(tensor) in _PLAIN
        and tensor.dtype in DTYPES
        and tensor.layout is torch.strided
        and not tensor.is_nested
    ):
        return tensor
    with private.unobserved():
        try:
            inner = private.inner_tensor(tensor)
            if inner is not None:
                return dense(inner)
            if tensor.is_nested or tensor.layout is not torch.strided:
                return dense(tensor.values())
            if tensor.is_complex():
                return dense(torch.view_as_real(tensor.conj() if tensor.is_conj() else tensor))
        except RuntimeError:
            return None
    has_own_elements = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    return tensor if has_own_elements and tensor.dtype in DTYPES else None


def floats_of(tensor: Tensor | None) -> Tensor | None:
    """Its elements, if they have a norm."""
    elements = None if tensor is None or isinstance(tensor, private.LAZY) else dense(tensor)
    return (
        elements if elements is not None and elements.dtype in _WITH_NORM and not elements.is_meta else None
    )


def is_float(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex


def is_finite(tensor: Tensor) -> bool:
    """It waits for the device."""
    elements = dense(tensor)
    if elements is None or elements.is_cpu or elements.is_meta:
        return _native.is_finite(elements)
    with private.unobserved():
        return bool(elements.isfinite().all())


def tensors_in(thing: Any) -> list[Tensor]:
    """In it, or in its tuples, lists, dicts, dataclasses and distributions."""
    if isinstance(thing, Tensor):
        return [thing]
    if isinstance(thing, dict):
        thing = thing.values()
    elif isinstance(thing, torch.distributions.Distribution):
        thing = vars(thing).values()
    elif not isinstance(thing, tuple | list):
        is_record = dataclasses.is_dataclass(type(thing))
        thing = [getattr(thing, each.name, None) for each in dataclasses.fields(thing)] if is_record else ()
    return [tensor for member in thing if member is not None for tensor in tensors_in(member)]


_native.start(Tensor, DTYPES, dense)
