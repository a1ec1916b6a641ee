"""Tells the C side of each tensor, and tags its storage so that it is known again as an operand.

Views share their storage, and so need no attention. What is on a device is queued until its phase ends.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from . import _native
from ._native import label, storage_of
from .graph import Node, Root, Variable
from .reduce import Reduced, Reductions

Tensors = list[torch.Tensor | None]

SHARED = 1  # added to a tag once a collective has had the tensor
LONGEST_QUEUE = 20_000

_DTYPE_NAMES = "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 int32 int16 int8 uint8 bool"
DTYPES: dict[torch.dtype, str] = {getattr(torch, name): name for name in _DTYPE_NAMES.split()}


@contextmanager
def unobserved() -> Iterator[None]:
    """For our own work on tensors."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():  # type: ignore[no-untyped-call]
        yield


class Recorder:
    def __init__(self, job: _native.Job) -> None:
        self.job = job
        self.wants = job.poll()
        self.floor = 0  # tags up to here are from before a time in which nothing was observed
        self.next_tag = 2
        self.has_readers = False  # a client may ask for tensors
        self.before_stop: Callable[[], object] | None = None
        self._takes_cpu_as_device = bool(os.environ.get("GRAPHSTEP_CPU_AS_DEVICE"))
        self._queue: list[Callable[[], int]] = []
        self._reductions: Reductions | None = None

    def tag_of(self, tensor: object) -> int:
        return _native.tag_of(tensor, self.floor)

    def forget(self) -> None:
        self.floor = self.next_tag - 1

    # ---- Tensors

    def _specimen(self, tensor: torch.Tensor | None, previous: torch.Tensor | None = None) -> Reduced | None:
        if tensor is None or tensor.is_meta or tensor.dtype not in DTYPES:
            return None
        self._reductions = self._reductions or Reductions(self.job.ranges())
        with unobserved():
            return self._reductions.add(tensor, previous)

    def _is_at_hand(self, tensor: torch.Tensor | None) -> bool:
        return tensor is None or (tensor.is_cpu and not self._takes_cpu_as_device) or tensor.is_meta

    def _enqueue(self, call: Callable[[], int]) -> None:
        self._queue.append(call)
        if self.wants & _native.WANTS_STOPS or len(self._queue) >= LONGEST_QUEUE:
            self.flush()

    def flush(self) -> None:
        if not self._queue:
            return
        queue, self._queue = self._queue, []
        reductions, self._reductions = self._reductions, None
        if reductions:
            with unobserved():
                reductions.fetch()
        for call in queue:
            self.wants = call()

    def _note(
        self,
        root: Root,
        name: str,
        sort: int,
        is_shared: bool,
        tag: int,
        known_as: int,
        tensor: torch.Tensor | None,
    ) -> None:
        note = partial(self.job.note, root.handle, name, sort, is_shared, tag, known_as)
        if self._is_at_hand(tensor) and not self._queue:
            self.wants = note(tensor)
        else:
            self._enqueue(partial(note, self._specimen(tensor)))

    def note_input(self, root: Root, name: str, tensor: torch.Tensor, storage: Any, serial: int) -> int:
        """Its tag is kept apart, since a batch is often a view of the whole data set."""
        tag, known_as = self.next_tag, self.tag_of(tensor)
        self.next_tag += 2
        storage._graphstep = 0
        if getattr(storage, "_graphstep_input", (None,))[0] != serial:
            storage._graphstep_input = serial, {}
        storage._graphstep_input[1][tensor.storage_offset()] = tag
        root.value(name).remember(storage, 0)
        self._note(root, name, _native.FROM_INPUT, False, tag, known_as, tensor)
        return tag

    @staticmethod
    def input_tag(tensor: torch.Tensor, storage: Any, serial: int | None) -> int:
        """As of that run, or with None of the latest in which it was an input."""
        noted_in, tags = getattr(storage, "_graphstep_input", (0, None))
        if tags is None or serial not in (noted_in, None):
            return 0
        tag: int = tags.get(tensor.storage_offset()) or next(iter(tags.values())) * (serial is None)
        return tag

    def note_variable(self, root: Root, variable: Variable, tensor: torch.Tensor) -> None:
        storage = storage_of(tensor)
        tag, known_as = self.next_tag, self.tag_of(tensor)
        self.next_tag += 2
        variable.home = variable.home or root
        variable.tag, variable.version = tag, version_of(tensor)
        if storage is not None:
            if storage.nbytes() > tensor.nbytes and type(getattr(storage, "_graphstep", None)) is not dict:
                storage._graphstep = {}  # several variables may lie in one block
            label([tensor], tag, self.floor)
        sort = _native.FROM_BUFFER if variable.is_buffer else _native.FROM_PARAMETER
        self._note(
            root, variable.name, sort, variable.is_shared, tag, known_as, None if storage is None else tensor
        )

    # ---- Nodes

    def before(self, node: Node, run: int, tags: list[int], operands: Tensors) -> None:
        self.flush()
        if self.before_stop:
            self.before_stop()
        self.wants = self.job.before(
            node.slot, run, tags, [each if self._is_at_hand(each) else None for each in operands]
        )

    def after(
        self,
        node: Node,
        run: int,
        tags: list[int],
        operands: Tensors,
        results: list[Any],
        flags: int = 0,
        is_alias: bool = False,
        literal: tuple[int, float] | None = None,
    ) -> int:
        """Gives the first result's tag. An alias names a tensor that keeps the tag it has."""
        first = self.next_tag
        overwritten, is_on_cpu = label(results, 0 if is_alias else first, self.floor)
        if self.has_readers:
            for value, result in zip(node.values, results, strict=True):
                value.remember(storage_of(result), self.tag_of(result))
        if is_alias:
            overwritten = []
        self.next_tag += 2 * len(results)
        if is_on_cpu and not self._queue and not self._takes_cpu_as_device:
            self.wants = self.job.after(
                node.slot, run, tags, operands, results, overwritten, first, flags, literal
            )
        else:
            previous = operands[-1] if flags & _native.IS_UPDATE else None
            specimens: list[Any] = [self._specimen(result, previous) for result in results]
            self._enqueue(
                partial(
                    self.job.after, node.slot, run, tags, [], specimens, overwritten, first, flags, literal
                )
            )
        return first

    def mark(
        self, node: Node, run: int, tags: list[int], operands: Tensors, tensor: torch.Tensor, flags: int = 0
    ) -> int:
        """A node that computes nothing, but gives a tensor a name."""
        tag = self.after(node, run, tags, operands, [tensor], flags, is_alias=True)
        if self.wants & _native.WANTS_STOPS and not flags & _native.IS_UNWATCHED:
            self.before(node, run, tags, operands)  # so that it can be read at that stop
        return tag

    def judge(self, tags: list[int]) -> None:
        self.flush()
        self.wants = self.job.judge(tags)


def version_of(tensor: torch.Tensor) -> int:
    try:
        return tensor._version
    except RuntimeError:  # it was made in inference mode
        return 0
