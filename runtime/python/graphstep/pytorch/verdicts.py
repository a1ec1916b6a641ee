"""From a suspect (observe/suspect.c) to a hit: replaying it, and agreeing with the other ranks."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

from torch import Tensor

from .. import _native
from .._native import HAS_SUSPECTS, SPOILT_WEIGHTS, Halted
from .dense import is_finite
from .guard import Guard, Lead, Sought, Visit
from .observer import Observer
from .ranks import Ranks
from .replay import Outcome, Replays, UnreproducedError

RAISED_RUNS = 200
EXIT_HIT = 3


class Verdicts:
    def __init__(self, observer: Observer, guard: Guard, replays: Replays, ranks: Ranks, on_hit: str) -> None:
        self._observer, self._recorder, self._job = observer, observer.recorder, observer.job
        self._guard, self._replays, self._ranks, self._on_hit = guard, replays, ranks, on_hit
        self.is_busy = False
        self.is_final = False  # the job has ended by itself
        self.is_parked = (
            False  # the first suspect waits for the other ranks, or to learn whether the job is ending
        )
        self.on_fault_elsewhere: Callable[[], None] = lambda: None
        self._has_spoilt_weights = False
        self._recorder.on_alert = self._on_alert

    @property
    def survives_faults(self) -> bool:
        return self._on_hit == "survive"

    def _on_alert(self, alerts: int) -> None:
        if self.is_busy or self._observer.is_replaying or self._observer.has_ended:
            return
        self._has_spoilt_weights |= (
            bool(alerts & SPOILT_WEIGHTS) and self.survives_faults and not self.is_final
        )
        if self._has_spoilt_weights:
            self.conclude(is_ending=True)
            raise Halted(EXIT_HIT)
        if alerts & HAS_SUSPECTS and not self.is_parked:
            is_ending = self.is_final or {"exit": True, "survive": None}.get(self._on_hit, False)
            self.conclude(is_ending=is_ending, may_park=True)

    def conclude(self, *, is_ending: bool | None, may_park: bool = False) -> None:
        """Deals with every suspect. With `may_park`, one that needs the other ranks is left for `settle`."""
        if self.is_busy:
            return
        self.is_busy, self.is_parked, self._has_spoilt_weights = True, False, False
        proven: Lead | None = None
        is_shared = False  # the bad value may have come from another rank
        try:
            while suspect := self._job.next_suspect():
                guarded, origin, is_from_other_rank, is_doubted = suspect
                lead = self._guard.leads.get(guarded)
                if not guarded:
                    may_be_anothers = is_from_other_rank or (
                        is_doubted and (is_shared or not self._observer.is_guarding)
                    )
                    self._report(origin, may_be_anothers, is_doubted and not is_ending, proven)
                    proven, is_shared = None, False
                    continue
                is_shared = lead is not None and lead.sought is not Sought.OUTPUT
                if (
                    lead
                    and may_park
                    and any(each.call.is_sharded for each in lead.visits)
                    and not self._replays.outcomes
                ):
                    self.is_parked = True
                    return
                if lead and self._follow(lead, guarded, bool(is_ending)):
                    proven = lead
                elif lead and lead.may_try_more and is_ending is None:
                    self.is_parked = True
                    return
                elif not lead or not (is_ending and self._blame_compiled_code(lead, guarded)):
                    why = lead.failure if lead else "it was made where graphstep does not look"
                    self._job.remark(guarded, f"graphstep could not reproduce that, because {why}.", True)
                    proven = None
        finally:
            self.is_busy = False

    # ---- Replays

    def _proves(self, lead: Lead, guarded: int, outcome: Outcome) -> bool:
        self._recorder.flush()
        is_exact = lead.sought is Sought.OUTPUT and not lead.visits[0].call.is_compiled
        if lead.sought is Sought.OUTPUT and lead.key is None:
            return self._job.prove(guarded, outcome.first, outcome.last, True)
        return any(self._shows(guarded, each, is_exact) for each in outcome.candidates(lead))

    def _shows(self, guarded: int, tensor: Tensor | None, is_exact: bool) -> bool:
        tag = self._recorder.tag_of(tensor) & ~1
        return tensor is not None and not is_finite(tensor) and self._job.prove(guarded, tag, tag, is_exact)

    def _attempt(self, lead: Lead, guarded: int, is_ending: bool) -> bool:
        replays = self._replays
        if lead.sought is Sought.UPDATE:
            return self._shows(guarded, replays.update(*lead.key), False)
        if any(each.call.is_sharded for each in lead.visits):
            if not replays.outcomes:
                raise UnreproducedError(
                    "the model is sharded, and the other ranks could not join in a replay"
                )
            found = [outcome for each in lead.visits for outcome in replays.outcomes.get(each.call, ())]
            return any(self._proves(lead, guarded, outcome) for outcome in found)
        lead.may_try_more = not is_ending and any(each.call.is_compiled for each in lead.visits)
        for each in lead.visits:
            if not is_ending and each.call.snapshot and (kind := each.call.snapshot.unknown_argument):
                lead.may_try_more = True
                raise UnreproducedError(f"a replay might change its argument of the type {kind.__name__}")
        with closing(replays.outcomes_of(lead.visits, is_ending=is_ending)) as outcomes:
            try:
                return any(self._proves(lead, guarded, outcome) for outcome in outcomes)
            finally:
                lead.may_try_more |= replays.has_dropped_hooks and not is_ending

    def _follow(self, lead: Lead, guarded: int, is_ending: bool) -> bool:
        for is_thorough in False, True:
            if (is_ending and lead.may_try_more) if is_thorough else lead.failure is None:
                try:
                    lead.is_thorough = is_thorough
                    if self._attempt(lead, guarded, is_thorough):
                        return True
                    has_hooks = self._replays.has_dropped_hooks and lead.may_try_more
                    lead.failure = (
                        "its replay, without the model's hooks, was clean"
                        if has_hooks
                        else "its replay was clean"
                    )
                except UnreproducedError as error:
                    lead.failure = str(error)
        return False

    def _blame_compiled_code(self, lead: Lead, guarded: int) -> bool:
        """Only if it repeats what eager code does not. The two draw other random numbers."""
        calls = [each.call for each in lead.visits]
        if (
            lead.failure != "its replay was clean"
            or self._replays.has_drawn
            or not any(each.is_compiled and not each.is_sharded for each in calls)
        ):
            return False
        try:
            with closing(
                self._replays.outcomes_of(lead.visits, is_ending=True, is_compiled=True)
            ) as outcomes:
                repeats = any(
                    each is not None and not is_finite(each)
                    for outcome in outcomes
                    for each in outcome.candidates(lead)
                )
        except UnreproducedError:
            return False
        if repeats:
            words = "The compiled code does that again in a replay, and the same code run eagerly does not."
            self._job.remark(guarded, words, False)
        return repeats

    # ---- Hits

    def _report(self, origin: str, may_be_anothers: bool, looks_closer: bool, proven: Lead | None) -> None:
        observer, recorder = self._observer, self._recorder
        if not self._ranks.claim(observer.step, origin, may_be_anothers):
            self._job.dismiss()
            self.on_fault_elsewhere()
            if self._on_hit == "exit":
                raise Halted(EXIT_HIT)
            return
        if looks_closer and observer.is_guarding and not self._guard.has_compiled:
            observer.raised_until = observer.runs + RAISED_RUNS  # so that a repeat is caught as it happens
        self._job.accept()
        if proven and self._on_hit == "stop" and recorder.has_readers and not self._replays.outcomes:
            self._replay_to_stop(proven)
        recorder.take(self._job.report())

    def _replay_to_stop(self, lead: Lead) -> None:
        """Once more, so that the job stops at the origin with its tensors alive."""
        try:
            if lead.sought is Sought.UPDATE:
                self._replays.update(*lead.key, may_stop=True)
                return
            with closing(
                self._replays.outcomes_of(lead.visits, is_ending=lead.is_thorough, may_stop=True)
            ) as outcomes:
                any(
                    each is not None and not is_finite(each)
                    for outcome in outcomes
                    for each in outcome.candidates(lead)
                )
        except UnreproducedError:
            return

    # ---- Sharded models

    def settle(self, *, is_ending: bool) -> None:
        """Before an update, and at the end. A sharded model's replay needs collectives, so it waits for this.

        Its gradients are summed over the ranks, so by now a fault on one is a suspect on all. They need not
        talk in a healthy step, then: those that have one meet, and each replays all that is waiting.
        """
        calls = [each for each in self._guard.calls if each.is_sharded]
        visits = [visit for call in calls for visit in call.visits or [Visit(call)]]
        if self.is_parked and calls and all(each.snapshot for each in calls):
            occasion = f"{self._observer.step}/{calls[-1].run}/{len(visits)}"
            self.is_busy = True
            try:
                if self._ranks.meet(occasion, {rank for call in calls for rank in call.ranks}):
                    with closing(self._replays.outcomes_of(visits, is_ending=is_ending)) as outcomes:
                        for visit, outcome in zip(visits, outcomes, strict=True):
                            self._replays.outcomes.setdefault(visit.call, []).append(outcome)
            except UnreproducedError as error:
                _native.note("warning", f"the ranks could not replay their step, because {error}")
            finally:
                self.is_busy = False
        try:
            if self.is_parked:
                self.conclude(is_ending=is_ending or self._on_hit == "exit")
        finally:
            self._replays.outcomes.clear()
