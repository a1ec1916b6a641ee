"""The C side of a job: see native/job.h and observe/tracer.h. An int result has WANTS_* and alerts."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias

import torch

# A tensor on the CPU; dtype, shape, strides, address and numbers of one that was reduced; or neither.
_Elements: TypeAlias = (
    torch.Tensor | tuple[torch.dtype, tuple[int, ...], tuple[int, ...], int, list[float]] | None
)
# A number among the arguments, and how many tensors come before it.
_Literal: TypeAlias = tuple[int, float] | None

WANTS_FAULTS: int
WANTS_TENSORS: int
WANTS_CHANGE: int
WANTS_STOPS: int
WANTS_INNER: int
WANTS_SPIKES: int
HAS_SUSPECTS: int
MADE_ORIGIN: int
SPOILT_WEIGHTS: int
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
IS_OUTPUT: int
NEEDS_LOSS: int
IS_GUARDED: int
IS_BRIEF: int
ON_HIT_STOP: int
ON_HIT_CONTINUE: int
ON_HIT_EXIT: int
BLANK: int
SAMPLE_LOSSES: str

class Halted(SystemExit): ...

class Host(Protocol):
    def read(self, root: str, name: str, may_lend: bool, /) -> torch.Tensor: ...
    def write(self, root: str, name: str, dtype: str, content: bytearray, /) -> None: ...
    def training(self, root: str, parameter: str, /) -> tuple[bool, ...]: ...
    def hit(self, json: str, /) -> None: ...

HealthKind: TypeAlias = Literal[
    "loss",
    "learning_rate",
    "loss_scale",
    "step_time",
    "gradient_norm",
    "weight_norm",
    "update_ratio",
    "output_rms",
    "dead_share",
    "saturated_share",
]

class Health:
    """As health/record.h describes it. Any thread may call it, even during a stop."""

    def series(self, kind: HealthKind, name: str, /) -> int: ...
    def record(self, step: int, series: list[int], values: list[float], /) -> None: ...
    def save_to(self, path: bytes, launch: str, rank: int, ranks: int, /) -> bool:
        """False if the file is another process's."""

# An array that is contiguous; ONNX's type, a shape and an address; or the reason why it cannot be had.
_Array: TypeAlias = Any | tuple[int, list[int], int] | str

class Model:
    """guard/model_file.h. `read_inputs` is given a run's `feed`, if that is to be replayed."""

    def __new__(
        cls,
        source: bytes,
        is_path: bool,
        outputs: list[str],
        obstacle: str | None,
        read_inputs: Callable[[Any], dict[str, _Array]],
    ) -> Model: ...
    def judge(
        self, job: Job, provider: str, feed: Any, names: list[str], outputs: list[_Array], has_failed: bool, /
    ) -> None: ...

def start_guard(job: Job, replays_all: bool, has_readers: bool, save_folder: bytes, /) -> None: ...

class Job:
    def __new__(
        cls,
        *,
        host: Host,
        on_hit: int,
        survives_faults: bool,
        waits: bool,
        stop_timeout: float,
        json: bool,
        why: bool,
        records: int,
    ) -> Job: ...
    def watch(self, text: str, /) -> None: ...
    def attach(
        self, server: str, name: str, note: str, job: str | None, rank: int, ranks: int, /
    ) -> None: ...
    def end(self, error: str | None, /) -> tuple[int, int, bool]: ...
    def revive(self) -> int: ...
    def health(self) -> Health: ...
    def set_rank(self, rank: int, /) -> int: ...
    def add_root(self, name: str, family: str, /) -> int:
        """Gives its handle."""
    def add_slot(
        self,
        root: int,
        name: str,
        op: str,
        scope: str,
        kernel: str | None,
        phase: int,
        is_temporary: bool,
        outputs: tuple[str, ...],
        lines: tuple[tuple[str, int, str, str], ...],
        /,
    ) -> int:
        """Gives its handle."""
    def poll(self) -> int: ...
    def is_stopped(self) -> bool: ...
    def ranges(self) -> list[tuple[float, float]]: ...
    def count_collectives(self, count: int, /) -> None: ...
    def set_step(self, step: int, /) -> int: ...
    def begin_run(self, root: int, run: int, /) -> int: ...
    def note(
        self,
        root: int,
        name: str,
        provenance: int,
        is_shared: bool,
        is_brief: bool,
        tag: int,
        known_as: int,
        tensor: _Elements,
        /,
    ) -> int: ...
    def before(self, slot: int, run: int, tags: list[int], operands: list[torch.Tensor | None], /) -> int: ...
    def after(
        self,
        slot: int,
        run: int,
        tags: list[int],
        operands: list[torch.Tensor | None],
        results: list[_Elements],
        overwritten: list[int],
        first_tag: int,
        flags: int,
        literal: _Literal,
        /,
    ) -> int: ...
    def pause_here(self, warning: str, /) -> int: ...
    def count_checked(self, tensors: int, /) -> int: ...
    def unchecked(self, what: str, reason: str, /) -> int: ...
    def judge(self, tags: list[int], allows_masks: bool, /) -> int: ...
    def judge_unused(self) -> int: ...
    def forget_spikes(self) -> int: ...
    def next_suspect(self) -> tuple[int, str, bool, bool] | None: ...
    def prove(self, guarded: int, first: int, last: int, is_exact: bool, /) -> bool: ...
    def remark(self, tag: int, sentence: str, is_doubt: bool, /) -> int: ...
    def dismiss(self) -> int: ...
    def accept(self) -> int: ...
    def report(self) -> int: ...
    def mistake(self, slot: int, rule: str, tensor: str, reason: str, remedy: str, /) -> int: ...
    def explain_failure(self, slot: int, run: int, tags: list[int], detail: str, /) -> str: ...

def print_through(write: Callable[[str, bytes], None], /) -> None:
    """It takes "stdout" or "stderr"."""

def note(label: str, text: str, /) -> None: ...
def duration(text: str, /) -> float: ...
def is_risky(op: str, /) -> bool:
    """Whether ordinary numbers can make it give a NaN or an infinity."""

def start(tensor_type: type, dtypes: dict[torch.dtype, str], dense: Callable[[Any], Any], /) -> None:
    """Before the rest, which see any tensor as `dense` gives it. Tags up to `floor` count as none, 0."""

def storage_of(tensor: object, /) -> Any:
    """None unless it is a tensor whose elements are in memory."""

def is_finite(tensor: object, /) -> bool:
    """True for all but floats on the CPU that are not."""

def tag_of(tensor: object, floor: int, /) -> int: ...
def gather(arguments: object, floor: int, /) -> tuple[list[int], list[torch.Tensor | None], _Literal, int]:
    """An operator's operands: their tags, themselves or None, its literal, and whether any is known."""

def label(results: list[Any], first_tag: int, floor: int, /) -> tuple[list[int], int]:
    """Tags them, unless with 0, and puts each one's dense tensor or None in its place.

    Gives their old tags, and whether all are on the CPU.
    """
