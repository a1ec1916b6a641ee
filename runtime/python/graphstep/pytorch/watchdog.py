"""A thread that watches a rank's collectives, since the rank itself may be waiting in one.

A rank that we may hold makes the others wait for as long. So their groups then get timeouts without end, and
this fails a collective as its own timeout would have, not counting the time for which some rank was held.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from types import FrameType
from typing import Any

from .. import _native
from . import private, source
from .observer import Observer
from .ranks import Ranks, is_distributed

ENDLESS = timedelta(days=365)
POLL_S = 0.05
STUCK_S = 1.0  # after this long in one place, a rank tells the others
LATEST_REPORT_S = 300.0


def _collective_at(frame: FrameType | None) -> str | None:
    """If that is where its innermost frames are."""
    name = None
    while frame and not source.ORIGINS[frame.f_code.co_filename]:
        file, function = frame.f_code.co_filename, frame.f_code.co_name
        if file.endswith("distributed_c10d.py") and not function.startswith("_"):
            return function
        if "/torch/distributed/" in file or file.endswith("parallel/distributed.py"):
            name = name or f"a collective of {function}"
        elif function == "_engine_run_backward":
            name = name or "a collective of the backward pass"
        frame = frame.f_back
    return name


class Watchdog:
    def __init__(
        self, observer: Observer, ranks: Ranks, is_busy: Callable[[], bool], *, may_hold: bool
    ) -> None:
        self._observer, self._job, self._ranks = observer, observer.job, ranks
        self._is_busy, self._may_hold = is_busy, may_hold
        self._timeouts: dict[Any, timedelta | None] = {}  # by group, as the script set them
        self._counts: dict[Any, int] = {}
        self._latest: list[Any] = []  # the groups that began a collective last
        self._place: object = None
        self._waited_s = self._holds = 0.0
        self._has_told = self._has_reported = False
        self._pause: threading.Thread | None = None
        self._lock = threading.Lock()
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._poll, name="graphstep-watchdog", daemon=True)
        self._thread.start()

    def follow_groups(self) -> None:
        with self._lock, suppress(RuntimeError):  # one may be destroyed meanwhile
            groups = private.process_groups() if is_distributed() else []
            self._timeouts = {group: self._timeouts.get(group) or self._adopt(group) for group in groups}
            counts = {group: private.collectives_begun(group) for group in groups}
            self._latest = [group for group in groups if counts[group] != self._counts.get(group, 0)] or [
                group for group in self._latest if group in counts
            ]
            self._counts = counts
            self._job.count_collectives(sum(counts.values()))

    def _adopt(self, group: Any) -> timedelta | None:
        timeout = private.timeout_of(group)
        if timeout:
            self._ranks.timeout_s = min(self._ranks.timeout_s, timeout.total_seconds())
            if self._may_hold:
                private.set_timeout(group, ENDLESS)
        return timeout

    def close(self) -> None:
        self._is_closed.set()
        self._thread.join()
        with suppress(RuntimeError):
            for group, timeout in self._timeouts.items():
                if timeout and self._may_hold:
                    private.set_timeout(group, timeout)
        self._timeouts, self._counts, self._latest = {}, {}, []

    def _poll(self) -> None:
        then = time.monotonic()
        while not self._is_closed.wait(POLL_S):
            now = time.monotonic()
            self.follow_groups()
            with suppress(RuntimeError):  # the store has gone
                self._look(now - then)
            then = now

    def _look(self, elapsed_s: float) -> None:
        store, rank = self._ranks.store, self._ranks.rank
        if self._is_busy() or self._job.is_stopped():
            store.add("holds", 1)
            return
        frame = sys._current_frames().get(self._observer.thread)
        collective = _collective_at(frame)
        place = frame and (id(frame), frame.f_lasti, sum(self._counts.values()), self._observer.serial)
        if place != self._place or not collective:
            if self._has_told:
                store.set(f"waiting/{rank}", "")
            self._place, self._waited_s, self._has_told, self._has_reported = place, 0.0, False, False
            return
        self._waited_s += elapsed_s
        timeouts = [
            timeout.total_seconds() for group in self._latest if (timeout := self._timeouts.get(group))
        ]
        timeout_s = max(timeouts, default=self._ranks.timeout_s)
        if self._waited_s < min(STUCK_S, timeout_s / 4):
            return
        if not self._has_told:
            file, line, _, text = (source.lines_from(frame) or [("", 0, "", "")])[0]
            store.set(f"waiting/{rank}", f"in {collective} at {file}:{line}: {text}")
            self._has_told = True
        if (holds := store.add("holds", 0)) != self._holds:
            self._holds, self._waited_s = holds, self._waited_s - min(self._waited_s, 3 * elapsed_s)
            return
        self._offer_pause()
        if self._waited_s > min(0.8 * timeout_s, LATEST_REPORT_S) and not self._has_reported:
            self._has_reported = True
            self._report()
        if self._waited_s > timeout_s and self._may_hold:
            _native.note(
                "graphstep",
                f"rank {rank} has waited for its timeout of {timeout_s:g} s, so its collective fails",
            )
            self._waited_s = 0.0
            for group in self._latest:
                private.time_out(group)

    def _whereabouts(self) -> list[str]:
        places = [
            "has left"
            if self._ranks.read(f"left/{rank}")
            else self._ranks.read(f"waiting/{rank}") or "in no collective"
            for rank in range(self._ranks.count)
        ]
        lines = []
        for place in dict.fromkeys(places):
            ranks = [str(rank) for rank, each in enumerate(places) if each == place]
            lines.append(f"rank{'s' * (len(ranks) > 1)} {', '.join(ranks)}: {place}")
        return lines

    def _report(self) -> None:
        lines = self._whereabouts()
        if self._ranks.store.add(f"hang/{self._observer.step}/{'|'.join(lines)}", 1) == 1:
            _native.note(
                "warning",
                f"the job has been waiting for {self._waited_s:.0f} s, at step {self._observer.step}",
            )
            for line in lines:
                _native.note("warning", line)

    def _offer_pause(self) -> None:
        """The rank cannot come to a node, so a thread of ours stops for it."""
        if self._job.poll() & _native.WANTS_STOPS and not (self._pause and self._pause.is_alive()):
            self._pause = threading.Thread(
                target=self._stop, args=["; ".join(self._whereabouts())], daemon=True
            )
            self._pause.start()

    def _stop(self, whereabouts: str) -> None:
        with suppress(_native.Halted):
            self._job.pause_here(whereabouts)
