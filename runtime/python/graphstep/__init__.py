"""A live debugger for PyTorch training. See also `python -m graphstep`, which needs no edits."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ._native import Halted
from .capturing import capture

if TYPE_CHECKING:
    import torch

    from .session import Level, OnHit, Session

__all__ = ["Halted", "attach", "capture", "name_root", "step", "step_with"]


def attach(
    server: str | None = None,
    *,
    watch: str | Iterable[str] = "fault",
    level: Level = "op",
    why: bool = False,
    json: bool = False,
    on_hit: OnHit | None = None,
    stop_timeout: float | None = None,
    save_on_hit: str | os.PathLike[str] | None = None,
    wait: bool = True,
    name: str | None = None,
) -> Session:
    """Debugs what the thread does inside a `with` block. The arguments are the launcher's flags.

    With `on_hit="exit"`, the default where there is no server, a hit raises `Halted` out of the block.
    """
    from .session import Session

    script = Path(getattr(sys.modules["__main__"], "__file__", "python")).stem
    watches = [watch] if isinstance(watch, str) else watch
    return Session(
        watch=watches,
        level=level,
        why=why,
        json=json,
        on_hit=on_hit,
        stop_timeout=stop_timeout,
        save_on_hit=save_on_hit,
        server=server,
        wait=wait,
        name=name or script,
    )


def _current() -> Session | None:
    session: Session | None = getattr(sys.modules.get(f"{__name__}.session"), "current", None)
    return session


# These three do nothing unless the job is being debugged, so they can stay in a script.


def name_root(module: torch.nn.Module, name: str) -> None:
    """Makes the module a root of that name, before it is first called."""
    if session := _current():
        session.name_root(module, name)


def step() -> None:
    """Ends a step. From then on, optimizers do not."""
    if session := _current():
        session.step()


def step_with(optimizer: torch.optim.Optimizer) -> None:
    """Has a step end whenever this optimizer steps, or is skipped by a GradScaler."""
    if session := _current():
        session.step_with(optimizer)
