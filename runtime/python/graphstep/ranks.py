"""One process of a job that has several."""

from __future__ import annotations

import inspect
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import wraps
from typing import Any

import torch.distributed as dist

from . import _native

TIMEOUT = timedelta(days=7)
POLL_S = 0.05


@dataclass(frozen=True)
class Member:
    job: str
    rank: int
    ranks: int


def membership() -> Member | None:
    """From what torchrun sets, or from the process group if there is one already."""
    variables = os.environ
    if dist.is_available() and dist.is_initialized():
        rank, ranks = dist.get_rank(), dist.get_world_size()
    else:
        rank, ranks = int(variables.get("RANK", 0)), int(variables.get("WORLD_SIZE", 1))
    if ranks < 2:
        return None
    keys = "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"
    return Member("/".join(variables.get(key, "") for key in keys), rank, ranks)


def with_long_timeout(original: Callable[..., Any]) -> Callable[..., Any]:
    """A rank waits in a collective for as long as another is stopped."""
    signature = inspect.signature(original)

    @wraps(original)
    def make_group(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.arguments["timeout"] = max(bound.arguments.get("timeout") or TIMEOUT, TIMEOUT)
        return original(*bound.args, **bound.kwargs)

    return make_group


def lengthen_timeouts() -> None:
    if dist.is_initialized():
        for group in dist.distributed_c10d._world.pg_map:
            dist.distributed_c10d._set_pg_timeout(TIMEOUT, group)


class Collectives:
    """Counts those that this rank has begun. A thread does it, as the rank may be waiting in one."""

    def __init__(self, job: _native.Job) -> None:
        self._job = job
        self._count = 0
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._poll, name="graphstep-collectives", daemon=True)
        self._thread.start()

    def report(self) -> None:
        group = dist.group.WORLD
        try:
            count = group._get_sequence_number_for_group() if group else 0  # type: ignore[attr-defined]
        except RuntimeError:  # its backend does not count, or it is being destroyed
            return
        if count > self._count:
            self._job.count_collectives(count)
            self._count = count

    def _poll(self) -> None:
        while not self._is_closed.wait(POLL_S):
            self.report()

    def close(self) -> None:
        self._is_closed.set()
        self._thread.join()
