"""What the rules share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..dense import dense
from ..gradients import Gradients
from ..graph import Variable
from ..listener import Listener
from ..observer import Observer
from ..private import unobserved
from ..ranks import Ranks
from ..reduce import norms_of
from ..source import Lines
from .ops import Programs

_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@dataclass(frozen=True)
class Job:
    observer: Observer
    gradients: Gradients
    ranks: Ranks
    programs: Programs


class Rule(Listener):
    is_sampled = True  # it is told only of the steps of a spell, and is reset before and after each

    def __init__(self, job: Job, report: Callable[[Variable | Tensor, Lines, str, str], None]) -> None:
        """`report` takes the parameter or the loss, the user's lines, the evidence and the remedy."""
        self.job, self.observer, self.report = job, job.observer, report
        self.start()
        self.reset()

    def start(self) -> None:
        """Sets up what lasts from spell to spell."""

    def reset(self) -> None: ...

    def parameters(self) -> list[Variable]:
        families = self.observer.families
        return [each for family in families for each in family.variables.values() if not each.is_buffer]


def names_of(variables: list[Variable]) -> str:
    """As the object of a sentence."""
    first, others = variables[0].name, len(variables) - 1
    if others < 2:
        return " and ".join(each.name for each in variables)
    return f"{first} and {others} other parameters"


def has_gradient(variable: Variable) -> bool:
    """Now, and not all zero. It waits for the device."""
    gradient = variable.gradient()
    with unobserved():
        return gradient is not None and ((elements := dense(gradient)) is None or bool(elements.any()))


def size_of(variable: Variable) -> int:
    tensor = variable.tensor()
    return 0 if tensor is None else tensor.numel()


class Stillness:
    """Which weights stay as they are now. It waits for the device, so it is for confirming a suspicion."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self._before = {each: self._checksum(each) for each in variables}

    @staticmethod
    def _checksum(variable: Variable) -> Tensor | None:
        tensor = variable.tensor()
        elements = None if tensor is None else dense(tensor)
        if elements is None or elements.is_meta or not elements.untyped_storage().nbytes():
            return None
        with unobserved():
            bits = elements.detach().view(_BITS[elements.itemsize])
            return torch.stack([bits.sum(dtype=bits.dtype).double(), norms_of([elements], 2)[0].double()])

    def unchanged(self) -> list[Variable]:
        with unobserved():
            return [
                variable
                for variable, before in self._before.items()
                if before is not None
                and (now := self._checksum(variable)) is not None
                and torch.equal(before, now)
            ]
