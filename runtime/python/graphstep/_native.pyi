"""The C side of a job, as native/job.h and observe/tracer.h describe it. An int result is WANTS_* bits."""

from typing import Any, Protocol, TypeAlias

import torch

# Root, name, dtype, shape, strides and address.
_Place: TypeAlias = tuple[str, str, str, tuple[int, ...], tuple[int, ...], int]
# A tensor on the CPU; dtype, shape, strides, address and numbers of one that was reduced; or neither.
_Specimen: TypeAlias = (
    torch.Tensor | tuple[torch.dtype, tuple[int, ...], tuple[int, ...], int, list[float]] | None
)

# A number among the arguments, and how many tensors come before it.
Literal: TypeAlias = tuple[int, float] | None

WANTS_FAULTS: int
WANTS_TENSORS: int
WANTS_CHANGE: int
WANTS_STOPS: int
FORWARD: int
BACKWARD: int
OPTIMIZER: int
FROM_INPUT: int
FROM_PARAMETER: int
FROM_BUFFER: int
IS_LOSS: int
IS_UNWATCHED: int
IS_UPDATE: int
IS_JUDGED: int
ON_HIT_STOP: int
ON_HIT_CONTINUE: int
ON_HIT_EXIT: int
BLANK: int

class Halted(BaseException): ...

class Host(Protocol):
    def read(self, place: _Place, may_lend: bool, /) -> torch.Tensor: ...
    def write(self, place: _Place, content: bytearray, /) -> None: ...
    def training(self, root: str, parameter: str, /) -> tuple[bool, bool, int, bool]: ...
    def hit(self, json: str, /) -> None: ...

class Job:
    def __new__(
        cls,
        *,
        host: Host,
        tensor_type: type,
        dtypes: dict[torch.dtype, str],
        on_hit: int,
        waits: bool,
        stop_timeout: float,
        json: bool,
        why: bool,
        rank: int,
    ) -> Job: ...
    def watch(self, text: str, /) -> int: ...
    def attach(self, server: str, name: str, note: str, job: str | None, rank: int, ranks: int, /) -> int: ...
    def end(self, error: str | None, /) -> tuple[int, int, bool]: ...
    def add_root(self, name: str, family: str, /) -> int: ...
    def add_slot(
        self,
        root: int,
        name: str,
        op: str,
        scope: str,
        kernel: str,
        phase: int,
        is_temporary: bool,
        outputs: tuple[str, ...],
        lines: tuple[tuple[str, int, str, str], ...],
        /,
    ) -> int: ...
    def poll(self) -> int: ...
    def ranges(self) -> list[tuple[float, float]]: ...
    def count_collectives(self, count: int, /) -> int: ...
    def set_step(self, step: int, /) -> int: ...
    def begin_run(self, root: int, run: int, /) -> int: ...
    def note(
        self, root: int, name: str, sort: int, is_shared: bool, tag: int, known_as: int, tensor: _Specimen, /
    ) -> int: ...
    def before(self, slot: int, run: int, tags: list[int], operands: list[torch.Tensor | None], /) -> int: ...
    def after(
        self,
        slot: int,
        run: int,
        tags: list[int],
        operands: list[torch.Tensor | None],
        results: list[_Specimen],
        overwritten: list[int],
        first_tag: int,
        flags: int,
        literal: Literal,
        /,
    ) -> int: ...
    def judge(self, tags: list[int], /) -> int: ...

def note(label: str, text: str, /) -> None: ...
def duration(text: str, /) -> float: ...

# These four work once there has been a job. Tags up to `floor` count as none, which is 0.

def storage_of(tensor: object, /) -> Any:
    """None unless it is a tensor whose elements are simply in memory."""

def tag_of(tensor: object, floor: int, /) -> int: ...
def gather(arguments: object, floor: int, /) -> tuple[list[int], list[torch.Tensor | None], Literal, int]:
    """An operator's operands: their tags, themselves or None, its literal, and whether any is known."""

def label(results: list[Any], first_tag: int, floor: int, /) -> tuple[list[int], int]:
    """Tags them, unless with 0, and puts None for those without storage.

    Gives their old tags, and whether all are on the CPU.
    """
