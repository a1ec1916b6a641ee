"""What it takes to run a step again, kept from its start and written at the first hit."""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from . import _native
from .graph import Root
from .observer import Observer
from .recorder import unobserved


def _copied(thing: Any) -> Any:
    with unobserved():
        return tree_map(lambda each: each.detach().clone() if isinstance(each, Tensor) else each, thing)


def _random_state() -> dict[str, Any]:
    with unobserved():
        state: dict[str, Any] = {"torch": torch.get_rng_state(), "python": random.getstate()}
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            state["cuda"] = torch.cuda.get_rng_state()
    if "numpy.random" in sys.modules:
        name, keys, *rest = sys.modules["numpy.random"].get_state()
        state["numpy"] = name, keys.tolist(), *rest
    return state


class Saver:
    def __init__(
        self, folder: Path, observer: Observer, optimizers: Iterable[torch.optim.Optimizer], rank: int | None
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._observer, self._optimizers, self._rank = folder, observer, optimizers, rank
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
        path = self._folder / f"step-{kept['step']}{'' if self._rank is None else f'-rank-{self._rank}'}.pt"
        draft = path.with_suffix(".part")
        try:
            with unobserved():
                torch.save(kept, draft)
            os.replace(draft, path)
        except Exception as error:
            draft.unlink(missing_ok=True)
            raise OSError(f"cannot save {path}: {error}") from None
        _native.note("note", f"the batch, random state and weights of step {kept['step']} are in {path}")
