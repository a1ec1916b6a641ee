"""A live debugger for PyTorch training. See also `python -m graphstep`, which needs no edits."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from . import session as _session
from ._native import Halted
from .capturing import capture
from .session import Level, OnHit, Session

if TYPE_CHECKING:
    import torch

__all__ = ["Halted", "attach", "capture", "name_root", "step", "step_with"]


def attach(
    server: str | None = None,
    *,
    watch: str | Iterable[str] = "fault",
    level: Level = "auto",
    why: bool = False,
    json: bool = False,
    on_hit: OnHit | None = None,
    stop_timeout: float | None = None,
    save_on_hit: str | os.PathLike[str] | None = None,
    record: str | os.PathLike[str] | None = None,
    wait: bool = True,
    name: str | None = None,
) -> Session:
    """Debugs what follows: to the end of a `with` block, or else until it is closed or called again.

    The arguments are the launcher's flags. With `on_hit="exit"`, the default where there is no server, a hit
    raises `Halted`.
    """
    name = name or Path(getattr(sys.modules["__main__"], "__file__", "python")).stem
    watches = [watch] if isinstance(watch, str) else list(watch)
    folder = None if save_on_hit is None else Path(save_on_hit).absolute()
    file = None if record is None else os.path.abspath(record)
    session = Session(
        _session.Options(
            name, watches, level, why, json, on_hit, stop_timeout, folder, server, wait, record=file
        )
    )
    session.start()
    _follow_cells()
    return session


def _end_cell(result: object) -> None:
    if _session.current:
        _session.current.end_cell(getattr(result, "error_in_exec", None))


def _follow_cells() -> None:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell and _end_cell not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", _end_cell)


@atexit.register
def _close() -> None:
    if _session.current and not _session.current.options.launch:
        _session.current.close(getattr(sys, "last_value", None))


# These three do nothing unless the job is being debugged, so they can stay in a script.


def name_root(module: torch.nn.Module, name: str) -> None:
    """Makes the module a root of that name, before it is first called."""
    if session := _session.current:
        session.name_root(module, name)


def step() -> None:
    """Ends a step. From then on, optimizers do not."""
    if session := _session.current:
        session.step()


def step_with(optimizer: torch.optim.Optimizer) -> None:
    """Has a step end whenever this optimizer steps, or is skipped by a GradScaler."""
    if session := _session.current:
        session.step_with(optimizer)
