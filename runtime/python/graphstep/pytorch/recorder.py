"""Tells the C side of each tensor, and tags its storage so that it is known again as an operand.

Views share their storage, and so need no attention. What is on a device is reduced there, and all that is to
be told from then on waits in a queue, in order, until `flush`.
"""

import math
import os
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from torch import Tensor

from .. import _native
from .._native import HAS_SUSPECTS, MADE_ORIGIN, label, storage_of
from .dense import DTYPES, dense, is_finite
from .graph import Node, Root, Variable
from .private import is_capturing, unobserved, version_of
from .reduce import Reduced, Reductions, grouped, norms_of

Tensors = list[Tensor | None]

SHARED = 1  # added to a tag once a collective has had the tensor
LONGEST_QUEUE = 20_000
ALL_WANTS = HAS_SUSPECTS - 1
MOST_COPIES = 64  # from a device, in one replay

_sessions = count()


class Recorder:
    def __init__(self, job: _native.Job) -> None:
        self.job = job
        self.wants = job.poll()
        self.heeded = ALL_WANTS
        self.floor = (
            next(_sessions) << 44
        )  # tags up to here are from before a time in which nothing was observed
        self.next_tag = self.floor + 2
        self.has_readers = False  # a client may ask for tensors
        self.flags = 0  # for every node
        self.copies_left = 0  # while there are some, a device is waited for at each node
        self.made_origin = False  # the latest node did
        self.origins: deque[list[Any]] = deque(maxlen=4)  # their storages, for readers
        self.batch: deque[Any] = deque(maxlen=16)  # those of the inputs since the last loss, for a spike
        self.before_stop: Callable[[], object] | None = None
        self.on_alert: Callable[[int], None] = lambda alerts: None
        self._takes_cpu_as_device = bool(os.environ.get("GRAPHSTEP_CPU_AS_DEVICE"))
        self._queue: list[Callable[[], int | None]] = []
        self._reductions: Reductions | None = None

    def tag_of(self, tensor: object) -> int:
        return _native.tag_of(tensor, self.floor)

    def forget(self) -> None:
        self.floor = self.next_tag - 1

    def take(self, state: int | None) -> None:
        """Of what a call into the job gives."""
        if state is not None:
            self.wants = state & self.heeded
            if state > ALL_WANTS:
                self.made_origin |= bool(state & MADE_ORIGIN)
                self.on_alert(state)

    def unchecked(self, what: str, reason: str) -> None:
        if self.wants:
            self.job.unchecked(what, reason)

    def cannot_read(self, tensor: Tensor) -> None:
        if not tensor.is_meta:
            self.unchecked(f"tensors of the type {type(tensor).__name__}", "their elements cannot be read")

    # ---- The queue

    @property
    def is_waiting(self) -> bool:
        return bool(self._queue)

    def tell(self, call: Callable[[], int | None], *, needs_numbers: bool = False) -> None:
        if not self._queue and not needs_numbers:
            return self.take(call())
        self._queue.append(call)
        if self.wants & _native.WANTS_STOPS or self.copies_left or len(self._queue) >= LONGEST_QUEUE:
            self.flush()

    def flush(self) -> None:
        while self._queue and not is_capturing():
            queue, self._queue = self._queue, []
            reductions, self._reductions = self._reductions, None
            if reductions:
                with unobserved():
                    reductions.fetch()
            for call in queue:
                self.take(call())

    def reductions(self) -> Reductions:
        self._reductions = self._reductions or Reductions(self.job.ranges())
        return self._reductions

    def is_at_hand(self, tensor: Tensor | None) -> bool:
        return tensor is None or (tensor.is_cpu and not self._takes_cpu_as_device) or tensor.is_meta

    def _reduced(self, tensor: Tensor | None, previous: Tensor | None = None) -> Reduced | None:
        if tensor is None or tensor.is_meta or tensor.dtype not in DTYPES or is_capturing():
            return None
        with unobserved():
            return self.reductions().add(tensor, previous)

    def check(self, tensors: list[Tensor], judge: Callable[[list[float]], None]) -> None:
        """By their norms."""
        self.tell(partial(self.job.count_checked, len(tensors)))
        self.norms(tensors, judge)

    def numbers(self, tensor: Tensor, deliver: Callable[[list[float]], None]) -> None:
        """The elements of a small one, as they are now."""
        numbers: list[float] = []
        with unobserved():
            if is_at_hand := self.is_at_hand(tensor):
                numbers = tensor.flatten().tolist()
            else:
                self.reductions().promise([tensor.flatten().clone()], numbers.extend)
        self.tell(partial(deliver, numbers), needs_numbers=not is_at_hand)

    def norms(self, tensors: list[Tensor], deliver: Callable[[list[float]], None]) -> None:
        """Of dense floats. Where a 2-norm overflows, the largest magnitude stands for it."""
        numbers = [0.0] * len(tensors)

        def fill(places: list[int], row: list[float]) -> None:
            for place, norm, largest in zip(places, row, row[-len(places) :], strict=False):
                numbers[place] = largest if norm == math.inf else norm

        with unobserved():
            is_remote = False
            for group in grouped(tensors):
                places = [place for place in group if tensors[place].numel()]
                if not (alike := [tensors[place] for place in places]):
                    continue
                if self.is_at_hand(alike[0]):
                    row = norms_of(alike, 2).tolist()
                    fill(places, row + norms_of(alike, math.inf).tolist() if math.inf in row else row)
                else:
                    self.reductions().promise(
                        [norms_of(alike, 2), norms_of(alike, math.inf)], partial(fill, places)
                    )
                    is_remote = True
        self.tell(partial(deliver, numbers), needs_numbers=is_remote)

    # ---- Sources

    def _note(
        self,
        root: Root,
        name: str,
        provenance: int,
        is_shared: bool,
        tag: int,
        known_as: int,
        tensor: Tensor | None,
    ) -> None:
        is_brief = bool(self.flags & _native.IS_BRIEF) and not self.wants & _native.WANTS_TENSORS
        is_brief &= not (self.wants & _native.WANTS_SPIKES and provenance == _native.FROM_INPUT)
        note = partial(self.job.note, root.handle, name, provenance, is_shared, is_brief, tag, known_as)
        tensor = None if tensor is None else dense(tensor)
        if self.is_at_hand(tensor) and not self._queue:
            self.take(note(tensor))
        elif tensor is not None and self.copies_left and not is_finite(tensor):
            self.tell(partial(note, self._copy_of(tensor)))
        else:
            self.tell(partial(note, self._reduced(tensor)), needs_numbers=True)

    def note_input(self, root: Root, name: str, tensor: Tensor, storage: Any, serial: int) -> int:
        """Its tag is kept apart, since a batch is often a view of the whole data set."""
        tag, known_as = self.next_tag, self.tag_of(tensor)
        self.next_tag += 2
        storage._graphstep = 0
        if getattr(storage, "_graphstep_input", (None,))[0] != serial:
            storage._graphstep_input = serial, {}
        storage._graphstep_input[1][tensor.storage_offset()] = tag
        if self.wants & _native.WANTS_SPIKES:
            self.batch.append(storage)
        if self.has_readers or self.batch:
            root.value(name).remember(tensor, 0)
        self._note(root, name, _native.FROM_INPUT, False, tag, known_as, tensor)
        return tag

    def input_tag(self, tensor: Tensor, storage: Any, serial: int | None) -> int:
        """As of that run, or with None of the latest in which it was an input."""
        noted_in, tags = getattr(storage, "_graphstep_input", (0, None))
        if tags is None or serial not in (noted_in, None):
            return 0
        tag: int = tags.get(tensor.storage_offset()) or next(iter(tags.values())) * (serial is None)
        return tag * (tag > self.floor)

    def note_variable(self, root: Root, variable: Variable, tensor: Tensor) -> None:
        elements = dense(tensor)
        storage: Any = storage_of(elements)
        if storage is not None and not storage.nbytes():  # as FSDP leaves it
            storage = None
        tag, known_as = self.next_tag, self.tag_of(tensor)
        self.next_tag += 2
        variable.home = variable.home or root
        variable.tag, variable.version = tag, version_of(tensor)
        if elements is not None and storage is not None:
            if storage.nbytes() > elements.nbytes and type(getattr(storage, "_graphstep", None)) is not dict:
                storage._graphstep = {}  # several variables may lie in one block
            label([elements], tag, self.floor)
        provenance = _native.FROM_BUFFER if variable.is_buffer else _native.FROM_PARAMETER
        self._note(root, variable.name, provenance, variable.is_shared, tag, known_as, storage and elements)

    # ---- Nodes

    def before(self, node: Node, run: int, tags: list[int], operands: Tensors) -> None:
        self.flush()
        if self.before_stop:
            self.before_stop()
        self.take(
            self.job.before(
                node.slot, run, tags, [each if self.is_at_hand(each) else None for each in operands]
            )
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
        """Gives the first result's tag, `next_tag`. An alias names a tensor that keeps the tag it has."""
        first = self.next_tag
        overwritten, is_on_cpu = label(results, 0 if is_alias else first, self.floor)
        if self.has_readers:
            for value, result in zip(node.values, results, strict=True):
                value.remember(result, self.tag_of(result))
        if is_alias:
            overwritten = []
        self.next_tag += 2 * len(results)
        self.made_origin = False
        flags |= self.flags
        if is_on_cpu and not self._queue and not self._takes_cpu_as_device:
            self.take(
                self.job.after(node.slot, run, tags, operands, results, overwritten, first, flags, literal)
            )
        else:
            taken, made = self._from_device(operands, results, flags)
            call = partial(
                self.job.after, node.slot, run, tags, taken, made, overwritten, first, flags, literal
            )
            self.tell(call, needs_numbers=True)
        if self.made_origin and self.has_readers:
            self.origins.append([storage_of(each) for each in (*operands, *results)])
        return first

    def _from_device(self, operands: Tensors, results: Tensors, flags: int) -> tuple[Tensors, list[Any]]:
        """A replay can afford to fetch the elements around an origin."""
        if self.copies_left and not all(each is None or is_finite(each) for each in results):
            self.copies_left = max(self.copies_left - 1, 1)
            if self.copies_left > 1:
                written = [storage_of(each) for each in results]
                taken = [None if storage_of(each) in written else self._copy_of(each) for each in operands]
                return taken, [self._copy_of(each) for each in results]
        previous = operands[-1] if flags & _native.IS_UPDATE else None
        return [], [self._reduced(each, previous) for each in results]

    @staticmethod
    def _copy_of(tensor: Tensor | None) -> Tensor | None:
        with unobserved():
            return None if tensor is None or tensor.is_meta else tensor.to("cpu", copy=True)

    def mark(
        self, node: Node, run: int, tags: list[int], operands: Tensors, tensor: Tensor, flags: int = 0
    ) -> int:
        """A node that computes nothing, but gives a tensor a name."""
        operands = [None if each is None else dense(each) for each in operands]
        if flags & (_native.IS_JUDGED | _native.IS_OUTPUT) and storage_of(tensor) is None:
            self.cannot_read(tensor)
        tag = self.after(node, run, tags, operands, [tensor], flags, is_alias=True)
        if self.wants & _native.WANTS_STOPS and not flags & _native.IS_UNWATCHED:
            self.before(node, run, tags, operands)  # so that it can be read at that stop
        return tag

    def judge(self, tags: list[int], *, allows_masks: bool = False) -> None:
        self.tell(partial(self.job.judge, tags, allows_masks))
