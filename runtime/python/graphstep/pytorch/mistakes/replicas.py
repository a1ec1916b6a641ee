"""Data-parallel ranks that differ where they should agree, or agree where they should differ.

They compare notes through the job's store: the first to come leaves its numbers, and nobody waits.
"""

from __future__ import annotations

import json
import math
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch.nn import Module
from torch.optim import Optimizer

from .. import private
from ..dense import dense, tensors_in
from ..graph import Family, Variable
from ..ranks import is_distributed
from ..source import Lines, lines_from, living
from .rule import Rule, names_of

SAMPLED_ELEMENTS = 4096


def _replicated() -> dict[int, tuple[int, ...]]:
    """For the id of each parameter under DistributedDataParallel, the ranks that have it."""
    return {
        id(parameter): ranks
        for wrapper in living(torch.nn.parallel.DistributedDataParallel)
        if len(ranks := private.ranks_in(wrapper.process_group)) > 1
        for name, parameter in wrapper.module.named_parameters()
        if name not in wrapper.parameters_to_ignore
    }


class ReplicasDiffer(Rule):
    is_sampled = False
    STEPS_APART = 512

    def start(self) -> None:
        self._ranks: dict[int, tuple[int, ...]] | None = None
        self._lines: Lines = ()

    def _is_due(self) -> bool:
        steps = self.observer.step + 1
        return (not steps & (steps - 1) or not steps % self.STEPS_APART) and is_distributed()

    def after_update(self, optimizer: Optimizer, variables: list[Variable], frame: FrameType) -> None:
        if self._is_due():
            self._lines = lines_from(frame)

    def end_step(self) -> None:
        if not self._is_due():
            return
        if self._ranks is None:
            self._ranks = {} if private.averages_now_and_then() else _replicated()
        groups: dict[tuple[int, ...], list[Variable]] = {}
        for variable in self.parameters():
            tensor = variable.tensor()
            if variable.has_optimizer and (
                ranks := self._ranks.get(id(tensor)) or private.replicas_of(tensor)
            ):
                groups.setdefault(ranks, []).append(variable)
        for ranks, variables in groups.items():
            self.observer.recorder.tell(partial(self._compare, self.observer.step, ranks, variables))

    def _compare(self, step: int, ranks: tuple[int, ...], variables: list[Variable]) -> None:
        store, key = self.job.ranks, f"replicas/{ranks[0]}/{ranks[-1]}/{len(ranks)}"
        norms = {f"{each.family.name}:{each.name}": each.weight_norm for each in variables}
        rank, theirs = json.loads(store.first_word(f"{key}/{step}", json.dumps([store.rank, norms])))
        gaps = {
            variable: (mine, theirs[name])
            for variable, (name, mine) in zip(variables, norms.items(), strict=True)
            if math.isfinite(mine + theirs.get(name, math.nan))
            and not math.isclose(mine, theirs[name], rel_tol=1e-5)
        }
        if gaps and (since := int(store.first_word(f"{key}/since", str(step)))) != step:
            variable, (mine, other) = next(iter(gaps.items()))
            self.report(
                variable,
                self._lines,
                f"Ranks {rank} and {store.rank} have had different values of {names_of(list(gaps))} since "
                f"step {since} at the latest. The norm of {variable.name} is {other:.7g} on the one and "
                f"{mine:.7g} on the other. Each rank is training a model of its own.",
                "Call the wrapper, and not the module within it; leave no_sync() before the last backward "
                "pass of a step; and give all ranks the same learning rate and the same clipping.",
            )


class SameBatch(Rule):
    """Every input that changes from step to step is the same on all the ranks."""

    STEPS = 6

    def start(self) -> None:
        self._prints: list[list[float]] = []  # of each step's first call, a number for each input
        self._call: tuple[Family, Lines] | None = None

    def on_call(self, family: Family, module: Module, arguments: Any, frame: FrameType) -> None:
        if len(self._prints) != self.observer.step or self.observer.step >= self.STEPS:
            return
        if (
            not torch.is_grad_enabled()
            or not is_distributed()
            or (self._call and self._call[0] is not family)
        ):
            return
        self._call = self._call or (family, lines_from(frame))
        with private.unobserved():
            inputs = [
                elements.flatten() for each in tensors_in(arguments) if (elements := dense(each)) is not None
            ]
            samples = [
                each[:: len(each) // SAMPLED_ELEMENTS + 1].float() for each in inputs if not each.is_meta
            ]
            weighted = [each * torch.arange(1, len(each) + 1, device=each.device) for each in samples]
        self._prints.append([])
        self.observer.recorder.norms(weighted, self._prints[-1].extend)

    def end_step(self) -> None:
        if self.observer.step == self.STEPS - 1 and self._call and len(self._prints) == self.STEPS:
            self.observer.recorder.tell(partial(self._compare, *self._call))

    def _compare(self, family: Family, lines: Lines) -> None:
        store, replicated = self.job.ranks, _replicated()
        variable = next((each for each in family.variables.values() if each.has_optimizer), None)
        ranks = variable and (
            replicated.get(id(variable.tensor())) or private.data_parallel_ranks(family.module())
        )
        varying = json.dumps([each for each in zip(*self._prints, strict=False) if len(set(each)) > 2])
        if not variable or not ranks or varying == "[]":
            return
        key = f"batches/{ranks[0]}/{ranks[-1]}/{len(ranks)}"
        if store.first_word(key, varying) == varying and store.count_in(f"{key}/same") == len(ranks):
            self.report(
                variable,
                lines,
                f"All {len(ranks)} data-parallel ranks have given {family.name} the same batch in each of "
                f"the first {self.STEPS} steps. Together they learn no more than one of them would.",
                "Give the DataLoader a DistributedSampler, or seed the data differently on each rank.",
            )
