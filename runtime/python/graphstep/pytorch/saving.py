"""What it takes to run a step again, kept from its start and written at the first hit."""

from __future__ import annotations

import os
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .graph import Root
from .observer import Observer
from .private import tree_map, unobserved
from .snapshot import random_state


def _copied(thing: Any) -> Any:
    with unobserved():
        return tree_map(lambda each: each.detach().clone() if isinstance(each, Tensor) else each, thing)


def _random_state() -> dict[str, Any]:
    with unobserved():
        state = random_state()
    if "numpy" in state:  # torch.load takes no arrays
        name, keys, *rest = state["numpy"]
        state["numpy"] = name, keys.tolist(), *rest
    return state


class Saver:
    def __init__(self, folder: Path, observer: Observer, optimizers: Iterable[torch.optim.Optimizer]) -> None:
        self._folder, self._observer, self._optimizers = folder, observer, optimizers
        self.rank: int | None = None
        self._kept: dict[str, Any] = {}
        self._is_done = False

    def on_run(self, root: Root) -> None:
        if self._is_done:
            return
        family = root.family
        if self._kept.get("step") != self._observer.step:
            self._kept = {"step": self._observer.step, "runs": [], "weights": {}}
            self._kept["optimizers"] = [_copied(optimizer.state_dict()) for optimizer in self._optimizers]
        if family.name not in self._kept["weights"]:
            module = family.module()
            with unobserved():
                weights = {name: each.tensor() for name, each in family.variables.items() if each.is_loose}
                self._kept["weights"][family.name] = _copied(
                    weights | dict({} if module is None else module.state_dict())
                )
        runs = self._kept["runs"]
        if runs and runs[-1]["root"].endswith(".eval"):
            runs.pop()  # an evaluation changes nothing, and may be long
        runs.append(
            {
                "root": root.name,
                "run": root.run,
                "random": _random_state(),
                "args": (),
                "kwargs": {},
                "inputs": {},
            }
        )

    def on_call(self, root: Root, args: Any, kwargs: Any) -> None:
        if not self._is_done:
            self._kept["runs"][-1].update(args=_copied(args), kwargs=_copied(kwargs))

    def on_input(self, root: Root, name: str, tensor: Tensor) -> None:
        if not self._is_done and self._kept:
            self._kept["runs"][-1]["inputs"][name] = _copied(tensor)

    def on_hit(self) -> None:
        if self._is_done or not self._kept:
            return
        kept, self._kept, self._is_done = self._kept, {}, True
        stem = f"step-{kept['step']}{'' if self.rank is None else f'-rank-{self.rank}'}"
        draft = self._folder / f".{stem}-{os.getpid()}.part"
        try:
            with (
                unobserved(),
                open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
            ):
                torch.serialization.save(kept, file)
            # What an earlier run saved stays.
            names = (self._folder / f"{stem}{f'-{number}' * (number > 1)}.pt" for number in count(1))
            os.replace(draft, path := next(each for each in names if not each.exists()))
        except Exception as error:
            draft.unlink(missing_ok=True)
            _native.note("warning", f"cannot save step {kept['step']} in {self._folder}: {error}")
            return
        _native.note(
            "note",
            f"the batch, weights, and optimizer and random states of step {kept['step']} are in {path}",
        )
