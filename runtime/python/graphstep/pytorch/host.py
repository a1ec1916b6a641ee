"""What the C side asks of Python, often on a thread of the link's: tensors to read and to set."""

from __future__ import annotations

import torch
from torch import Tensor

from .._native import SAMPLE_LOSSES, storage_of
from .dense import dense
from .graph import Root
from .losses import sample_losses
from .observer import Observer
from .private import unobserved
from .recorder import SHARED


class Tensors:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def _root(self, name: str) -> Root:
        return next(
            root for family in self._observer.families for root in family.roots.values() if root.name == name
        )

    def _find(self, root_name: str, name: str) -> Tensor:
        root = self._root(root_name)
        variables = root.family.variables
        if name in variables or name.removesuffix(".grad") in variables:
            tensor = variables[name if name in variables else name.removesuffix(".grad")].tensor()
            tensor = tensor if name in variables or tensor is None else tensor.grad
            tensor = None if tensor is None else dense(tensor)
            if tensor is None or (tensor.numel() and not storage_of(tensor).nbytes()):
                raise LookupError(f"'{name}' is None now, or its elements cannot be read")
            return tensor.data  # through which a write leaves autograd's count of versions alone
        value = root.value(name)
        storage = value.storage() if value.storage else None
        if storage is None or value.layout is None or not storage.nbytes():
            raise LookupError(
                f"PyTorch has freed '{name}'; stop at the node that makes it, or at one that uses it"
            )
        dtype, shape, strides, offset = value.layout
        tensor = (
            torch.empty(0, dtype=dtype, device=storage.device)
            .set_(storage)
            .as_strided(shape, strides, offset)
        )
        if value.tag and self._observer.recorder.tag_of(tensor) | SHARED != value.tag | SHARED:
            raise LookupError(f"'{name}' has since been overwritten in place")
        return tensor

    def read(self, root: str, name: str, may_lend: bool) -> Tensor:
        with unobserved():
            loss = self._observer.loss
            tensor = (
                sample_losses(loss) if name == SAMPLE_LOSSES and loss is not None else self._find(root, name)
            )
            return tensor.to("cpu", memory_format=torch.contiguous_format, copy=not may_lend).contiguous()

    def write(self, root: str, name: str, dtype: str, content: bytearray) -> None:
        with unobserved(), torch.inference_mode():
            tensor = self._find(root, name)
            if tensor.numel():
                given = torch.frombuffer(content, dtype=getattr(torch, dtype))
                tensor.copy_(given.reshape(tensor.shape if given.numel() > 1 else ()))

    def training(self, root: str, parameter: str) -> tuple[bool, ...]:
        """The fields of gs_training."""
        observer, family = self._observer, self._root(root).family
        variable = family.variables[parameter]
        tensor = variable.tensor()
        return (
            tensor is not None and not tensor.requires_grad,
            variable.has_optimizer or (observer.step == 0 and not observer.has_stepped),
            family.backward_step >= 0,
            variable.gradient_step >= max(min(family.backward_step, observer.step - 1), 0),
            variable.gradient_norm == 0,
            variable.clipped_away_at >= max(observer.step - 1, 0),
            variable.rate == 0,
        )
