"""One process of a job that has several.

The ranks talk through the job's own store, and seldom unless something has gone wrong or the job has ended.
So they add no collective to it, and a rank that is not being debugged holds nobody up for long.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import torch.distributed as dist

from ..session import Member
from . import private

POLL_S = 0.02
LONGEST_MEETING_S = 10.0
LONGEST_CLAIM_S = 30.0
LONGEST_FAREWELL_S = 3600.0

_sessions = count()  # of this process, that have had ranks


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


def membership() -> Member | None:
    """From the process group if there is one already, or from what torchrun sets."""
    if is_distributed():
        rank, ranks = dist.get_rank(), dist.get_world_size()
    else:
        rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    return Member(rank, ranks) if ranks > 1 else None


def _wait(condition: Callable[[], object], patience_s: float) -> bool:
    deadline = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_S)
    return True


class Ranks:
    def __init__(self) -> None:
        self.store: Any = None  # which outlasts the process group
        self.rank, self.count = 0, 1
        self.timeout_s = LONGEST_FAREWELL_S  # the shortest that the script has set
        self.on_joining: Callable[[], None] = lambda: None

    def join(self) -> bool:
        if self.store is None and is_distributed():
            restart = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") * (
                os.environ.get("GROUP_WORLD_SIZE") == "1"
            )
            self.store = private.default_store(f"graphstep/{restart}/{next(_sessions)}")
            self.rank, self.count = dist.get_rank(), dist.get_world_size()
            for key in "left", "waiting":
                self.store.set(f"{key}/{self.rank}", "")
            self.on_joining()
        return self.store is not None

    def read(self, key: str) -> str | None:
        return str(self.store.get(key).decode()) if self.store.check([key]) else None

    def first_word(self, key: str, word: str) -> str:
        """What the first rank to come has said."""
        with suppress(RuntimeError):  # the store has gone with its rank
            if self.join():
                return str(self.store.compare_set(key, "", word).decode())
        return word

    def count_in(self, key: str) -> int:
        """How many ranks have come, with this one."""
        with suppress(RuntimeError):
            if self.join():
                return int(self.store.add(key, 1))
        return 1

    def _patience(self, longest_s: float) -> float:
        """Another rank may be waiting for this one in a collective."""
        return min(longest_s, self.timeout_s / 4)

    def claim(self, step: int, origin: str, may_be_anothers: bool) -> bool:
        """Whether this rank is to report a fault. One that it has not found itself, another may have."""
        if not self.join():
            return True
        try:
            if may_be_anothers:
                self.store.add(f"puzzled/{step}", 1)
                _wait(
                    lambda: (
                        self.store.add(f"found/{step}", 0)
                        or self.store.add(f"puzzled/{step}", 0) >= self.count
                    ),
                    self._patience(LONGEST_CLAIM_S),
                )
                return bool(self.store.add(f"found/{step}", 1) == 1)
            self.store.add(f"found/{step}", 1)
            return bool(self.store.add(f"origin/{step}/{origin}", 1) == 1)
        except RuntimeError:  # the store has gone with its rank
            return True

    def meet(self, occasion: str, ranks: set[int]) -> bool:
        """True for all of those ranks if all come in time, and otherwise for none."""
        if not is_distributed() or not self.join():
            return len(ranks) == 1
        key = f"meeting/{min(ranks)}/{occasion}"
        try:
            self.store.add(key, 1)
            are_here = _wait(lambda: self.store.add(key, 0) >= len(ranks), self._patience(LONGEST_MEETING_S))
            return bool(self.store.compare_set(f"{key}/decision", "", "yes" if are_here else "no") == b"yes")
        except RuntimeError:
            return False

    def leave(self, *, waits: bool) -> None:
        """torchrun kills all ranks once one fails, so a status of ours waits for those that are at work."""
        if self.store is None:
            return
        with suppress(RuntimeError):
            self.store.set(f"left/{self.rank}", "yes")
            for rank in range(self.count) if waits else ():
                _wait(partial(self._is_done, rank), LONGEST_FAREWELL_S)

    def _is_done(self, rank: int) -> bool:
        return self.read(f"left/{rank}") != "" or bool(self.read(f"waiting/{rank}"))
