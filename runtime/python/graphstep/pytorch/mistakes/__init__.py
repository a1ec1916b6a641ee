"""Mistakes that make no NaN. A false alarm costs more than a miss, so a rule in doubt stays silent.

To add a rule, write its class and give it an entry in RULES.
"""

from __future__ import annotations

from functools import partial
from types import FrameType

import torch
from torch import Tensor

from ..._native import IS_UNWATCHED
from ..gradients import Gradients
from ..graph import Variable
from ..listener import Listener
from ..observer import Observer
from ..ranks import Ranks
from ..source import Lines
from .clearing import ClearedEarly, NotCleared
from .losses import OuterBroadcast, SquashedTwice
from .modes import StaleAutocast, WrongMode
from .ops import Programs
from .reach import NoGradient, NotInOptimizer
from .replicas import ReplicasDiffer, SameBatch
from .rule import Job, Rule
from .updates import ClippedAway, LostToRounding, ZeroLearningRate

RULES: dict[str, type[Rule]] = {
    "gradients-not-cleared": NotCleared,
    "gradients-cleared-early": ClearedEarly,
    "not-in-optimizer": NotInOptimizer,
    "no-gradient": NoGradient,
    "update-lost-to-rounding": LostToRounding,
    "zero-learning-rate": ZeroLearningRate,
    "clipped-away": ClippedAway,
    "squashed-twice": SquashedTwice,
    "outer-broadcast": OuterBroadcast,
    "wrong-mode": WrongMode,
    "stale-autocast": StaleAutocast,
    "replicas-differ": ReplicasDiffer,
    "same-batch-on-ranks": SameBatch,
}

# The rules that look at every parameter do so in spells: one at the start, and then a short one now and then.
FIRST_SPELL, LATER_SPELL, STEPS_PER_SPELL = 32, 20, 500
MOST_PASSES_PER_STEP = 512


class Mistakes(Listener):
    def __init__(
        self,
        observer: Observer,
        gradients: Gradients,
        ranks: Ranks,
        others: list[Listener],
    ) -> None:
        self._observer, self._ranks, self._others = observer, ranks, others
        self.programs = Programs()
        job = Job(observer, gradients, ranks, self.programs)
        self._rules = [kind(job, partial(self._report, name)) for name, kind in RULES.items()]
        self._causes: set[tuple[str, Lines]] = set()
        self._is_in_spell = False
        self._passes = 0
        self._set_spell(True)

    def _set_spell(self, is_on: bool) -> None:
        if is_on != self._is_in_spell:
            self._is_in_spell = is_on
            for rule in self._rules:
                if rule.is_sampled:
                    rule.reset()
            awake = [rule for rule in self._rules if is_on or not rule.is_sampled]
            self._observer.listeners.set([*self._others, *awake, self])

    def before_backward(self, losses: list[Tensor], frame: FrameType) -> None:
        self._passes += 1
        if self._passes == MOST_PASSES_PER_STEP:
            self._set_spell(False)

    def end_step(self) -> None:
        step, self._passes = self._observer.step + 1, 0
        self._set_spell(step < FIRST_SPELL or step % STEPS_PER_SPELL < LATER_SPELL)

    def close(self) -> None:
        self._set_spell(False)

    def _report(self, rule: str, subject: Variable | Tensor, lines: Lines, reason: str, remedy: str) -> None:
        """It becomes a node that takes the tensor, so that it is in the graph and a job can stop at it."""
        observer, recorder = self._observer, self._observer.recorder
        tensor = subject.tensor() if isinstance(subject, Variable) else subject
        tensor = torch.empty(0) if tensor is None else tensor  # the script has ended, and its model has gone
        if (cause := (rule, lines[:1])) in self._causes:
            return
        self._causes.add(cause)
        if self._ranks.count_in(f"mistake/{rule}/{[each[1:3] for each in lines[:1]]}") > 1:
            return
        root = observer.current().root
        node = root.top.add(root.claim(rule), "Mistake", lines)
        flags, recorder.flags = recorder.flags, 0  # so that it is summarised, however large
        try:
            recorder.mark(node, root.run, [recorder.tag_of(tensor)], [tensor], tensor, IS_UNWATCHED)
        finally:
            recorder.flags = flags
        name = subject.name if isinstance(subject, Variable) else "loss"
        recorder.tell(partial(observer.job.mistake, node.slot, rule, name, reason, remedy))
