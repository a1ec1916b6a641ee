"""What the C side asks of Python, often on a thread of the link's: tensors to read and to set."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._native import storage_of
from .graph import Root
from .observer import Observer
from .recorder import SHARED, unobserved

Place = tuple[str, str, str, tuple[int, ...], tuple[int, ...], int]

MOST_HITS = 1000  # that a session keeps


class Host:
    observer: Observer

    def __init__(self) -> None:
        self.hits: list[dict[str, Any]] = []
        self.on_hit: Callable[[], None] | None = None

    def _root(self, name: str) -> Root:
        return next(
            root for family in self.observer.families for root in family.roots.values() if root.name == name
        )

    def _find(self, place: Place) -> Tensor:
        root_name, name, dtype, shape, strides, address = place
        root = self._root(root_name)
        variables = root.family.variables
        if name in variables or name.removesuffix(".grad") in variables:
            tensor = variables[name if name in variables else name.removesuffix(".grad")].tensor()
            tensor = tensor if name in variables or tensor is None else tensor.grad
            if tensor is None or storage_of(tensor) is None:
                raise LookupError(f"'{name}' is None now, or not a dense tensor")
            return tensor.data  # through which a write leaves autograd's count of versions alone
        value = root.values[name]
        storage = value.storage()
        if storage is None:
            raise LookupError(
                f"PyTorch has freed '{name}'; stop at the node that makes it, or at one that uses it"
            )
        whole = torch.empty(0, dtype=getattr(torch, dtype), device=storage.device).set_(storage)
        tensor = whole.as_strided(
            shape, strides, (address - storage.data_ptr()) // whole.itemsize if address else 0
        )
        if value.tag and self.observer.recorder.tag_of(tensor) | SHARED != value.tag | SHARED:
            raise LookupError(f"'{name}' has since been overwritten in place")
        return tensor

    def read(self, place: Place, may_lend: bool) -> Tensor:
        with unobserved():
            tensor = self._find(place)
            return tensor.to("cpu", memory_format=torch.contiguous_format, copy=not may_lend).contiguous()

    def write(self, place: Place, content: bytearray) -> None:
        with unobserved(), torch.inference_mode():
            tensor = self._find(place)
            if tensor.numel():
                given = torch.frombuffer(content, dtype=getattr(torch, place[2]))
                tensor.copy_(given.reshape(tensor.shape if given.numel() > 1 else ()))

    def training(self, root: str, parameter: str) -> tuple[bool, bool, int, bool]:
        family = self._root(root).family
        variable = family.variables[parameter]
        tensor = variable.tensor()
        is_frozen = tensor is not None and not tensor.requires_grad
        is_reached = (
            variable.gradient_step >= min(family.backward_step, self.observer.step - 1)
            and variable.gradient_step >= 0
        )
        has_optimizer = variable.has_optimizer or (self.observer.step == 0 and not self.observer.has_stepped)
        return is_frozen, has_optimizer, variable.gradient_tag if is_reached else 0, family.backward_step >= 0

    def hit(self, text: str) -> None:
        if len(self.hits) < MOST_HITS:
            self.hits.append(json.loads(text))
        if self.on_hit:
            self.on_hit()
