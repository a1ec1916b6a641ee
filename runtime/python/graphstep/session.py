"""A job under the debugger: what is hooked into PyTorch for it, and taken out again."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Any, Literal

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from . import _native, ranks
from ._native import Halted
from .calls import Calls, unwrapped
from .gradients import Gradients
from .host import Host
from .modules import Modules
from .observer import Observer
from .operators import Operators
from .recorder import DTYPES
from .saving import Saver
from .training import Training

Level = Literal["module", "op"]
OnHit = Literal["stop", "continue", "exit"]

_ACTIONS = {"stop": _native.ON_HIT_STOP, "continue": _native.ON_HIT_CONTINUE, "exit": _native.ON_HIT_EXIT}
_LONGEST_TIMEOUT_S = 1e9

current: Session | None = None


def _hide_from_compiler(*functions: Any, with_callees: bool = True) -> None:
    """torch.compile would otherwise try to compile the debugger along with the model."""
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    strategy = frames._FrameExecStrategy(skip, skip if with_callees else frames._FrameAction.DEFAULT)
    for function in functions:
        frames.set_code_exec_strategy(function.__code__, strategy)


class Session:
    """See `graphstep.attach`."""

    def __init__(
        self,
        *,
        watch: Iterable[str],
        level: Level,
        why: bool,
        json: bool,
        on_hit: OnHit | None,
        stop_timeout: float | None,
        save_on_hit: str | os.PathLike[str] | None,
        server: str | None,
        wait: bool,
        name: str,
    ) -> None:
        on_hit = on_hit or ("stop" if server else "exit")
        if level not in ("module", "op"):
            raise ValueError(f"the level is module or op, not {level!r}")
        if on_hit not in _ACTIONS:
            raise ValueError(f"on_hit is stop, continue or exit, not {on_hit!r}")
        if stop_timeout is not None and not 0 < stop_timeout < _LONGEST_TIMEOUT_S:
            raise ValueError(f"a stop cannot time out after {stop_timeout} seconds")
        if on_hit == "stop" and not server and not stop_timeout:
            raise ValueError("stopping on a hit needs a server or a timeout, or nothing could make it go on")
        self._member = ranks.membership()
        self._host = Host()
        self._job = _native.Job(
            host=self._host,
            tensor_type=torch.Tensor,
            dtypes=DTYPES,
            on_hit=_ACTIONS[on_hit],
            waits=bool(server) and wait,
            stop_timeout=stop_timeout or 0,
            json=json,
            why=why,
            rank=self._member.rank if self._member else -1,
        )
        for text in watch:
            self._job.watch(text)
        self._server, self._name, self._level = server, name, level
        self._observer = self._host.observer = observer = Observer(self._job, name, level == "module")
        modules = Modules(observer, self._give_up)
        self._calls = Calls(observer, modules, self._give_up)
        self._gradients = Gradients(observer, modules, bool(self._member), self._give_up)
        self._training = Training(observer, self._gradients, self._give_up)
        self._operators = Operators(observer, self._give_up, self._training.before_write)
        self._is_dispatching = False
        self._mode_depth = 0
        self._hooks = ExitStack()
        self._is_entered = self._is_closed = self._is_forked = False
        self.hit_count = self.unchecked_count = 0
        self.is_killed = False
        observer.on_activity = self._follow_activity
        if save_on_hit is not None:
            saver = Saver(
                Path(save_on_hit).absolute(),
                observer,
                self._training.optimizers,
                self._member.rank if self._member else None,
            )
            observer.on_run.append(saver.on_run)
            observer.on_input.append(saver.on_input)
            self._calls.on_call.append(saver.on_call)
            self._host.on_hit = saver.on_hit

    # ---- What users call

    @property
    def hits(self) -> list[dict[str, Any]]:
        """The first thousand, as `--json` prints them, each with its `cause` if it has one."""
        return self._host.hits

    def name_root(self, module: torch.nn.Module, name: str) -> None:
        module = unwrapped(module)
        if not name or ":" in name or any(each.isspace() for each in name):
            raise ValueError(f"a root's name has no spaces or colons, and so cannot be {name!r}")
        if self._observer.home_of(module):
            raise ValueError(f"name the root {name!r} before it is first called")
        self._observer.given_names[id(module)] = name

    def step(self) -> None:
        self._training.designate(None)
        try:
            if not self._observer.has_ended:
                self._training.end_step()
        except BaseException as error:
            self._give_up(error)

    def step_with(self, optimizer: torch.optim.Optimizer) -> None:
        self._training.designate(optimizer)

    def __enter__(self) -> Session:
        global current
        if current or self._is_entered:
            raise RuntimeError(
                "graphstep is attached already" if current else "a session can be entered only once"
            )
        current, self._is_entered = self, True
        self._mode_depth = torch._C._len_torch_dispatch_stack()
        try:
            if self._server:
                self._attach(self._server)
            self._hook()
            self._observer.recorder.wants = self._job.poll()
            self._observer.follow_wants()
        except BaseException as error:
            self.close(error)
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close(error)

    # ---- Hooks

    def _attach(self, server: str) -> None:
        member = self._member
        note = f"PyTorch {torch.__version__} at the level {self._level}: it cannot go back in time"
        try:
            self._job.attach(
                server,
                self._name,
                note,
                member.job if member else None,
                member.rank if member else 0,
                member.ranks if member else 0,
            )
        except (RuntimeError, ValueError) as error:
            _native.note("warning", f"{error}; the job goes on without it, and reports here")
            return
        self._observer.recorder.has_readers = True
        if member:
            for name in "init_process_group", "new_group":
                self._patch(
                    ranks.with_long_timeout, name, torch.distributed, torch.distributed.distributed_c10d
                )
            ranks.lengthen_timeouts()
            if not member.rank:
                _native.note(
                    "note",
                    f"collectives time out after {ranks.TIMEOUT.days} days, so that a rank can stay stopped",
                )
            collectives = ranks.Collectives(self._job)
            self._observer.recorder.before_stop = collectives.report
            self._hooks.callback(collectives.close)

    def _patch(self, wrap: Callable[[Any], Any], name: str, *owners: object) -> None:
        original = getattr(owners[0], name)
        wrapper = wrap(original)
        _hide_from_compiler(wrapper, with_callees=False)
        for owner in owners:
            setattr(owner, name, wrapper)
            self._hooks.callback(setattr, owner, name, original)

    def _hook(self) -> None:
        training, utils, scaler = self._training, torch.nn.utils, torch.amp.grad_scaler.GradScaler
        self._patch(self._calls.wrap, "_call_impl", torch.nn.Module)
        self._patch(training.wrap_backward, "backward", torch.autograd)
        self._patch(training.wrap_clip, "clip_grad_norm_", utils, utils.clip_grad)
        self._patch(training.wrap_clip, "clip_grad_value_", utils, utils.clip_grad)
        self._patch(training.wrap_scale, "scale", scaler)
        self._patch(training.wrap_unscale, "unscale_", scaler)
        self._patch(training.wrap_scaled_step, "step", scaler)
        self._patch(training.wrap_scaler_update, "update", scaler)
        self._hooks.enter_context(register_optimizer_step_pre_hook(training.before_step))
        self._hooks.enter_context(register_optimizer_step_post_hook(training.after_step))
        self._hooks.callback(self._gradients.close)
        _hide_from_compiler(
            Operators.__torch_dispatch__,
            Calls.enter,
            Calls.leave,
            Training.before_step,
            Training.after_step,
            Modules.on_gradient,
            Gradients.begin,
            Gradients.end,
        )

    def _follow_activity(self, is_wanted: bool) -> bool:
        """Gives whether the job is observed now. Our mode moves only while no other is above it."""
        if self._level == "module" or is_wanted == self._is_dispatching:
            return is_wanted
        if torch._C._len_torch_dispatch_stack() == self._mode_depth + self._is_dispatching:
            self._is_dispatching = is_wanted
            if is_wanted:
                self._operators.__enter__()  # type: ignore[no-untyped-call]
            else:
                self._operators.__exit__(None, None, None)  # type: ignore[no-untyped-call]
                if "torch._dynamo" in sys.modules and not self._is_forked:
                    torch._dynamo.reset_code_caches()  # or what ran eagerly under the mode would stay so
        return self._is_dispatching

    def _stand_aside(self) -> None:
        observer = self._observer
        observer.has_ended = observer.is_muted = True
        observer.is_active = False

    def _give_up(self, error: BaseException) -> None:
        """The job comes first, so a fault of ours only ends the debugging."""
        if not isinstance(error, Exception):
            if isinstance(error, Halted):
                self._stand_aside()  # so that the script's `finally` can still save its work
            raise error
        if not self._observer.has_ended:
            self._stand_aside()
            where = traceback.extract_tb(error.__traceback__)[-1]
            what = f"{type(error).__name__}: {error} ({Path(where.filename).name}:{where.lineno})"
            _native.note("warning", f"graphstep has failed, and the job goes on unwatched: {what}")

    def after_fork(self) -> None:
        self._stand_aside()
        self._is_closed = self._is_forked = True
        self._follow_activity(False)

    def close(self, error: BaseException | None = None) -> None:
        global current
        if self._is_closed:
            return
        self._is_closed = True
        try:
            if self._observer.is_active and error is None:
                self._gradients.settle(list(self._gradients.unsettled) if not self._gradients.scaler else ())
                self._observer.recorder.flush()
        except Halted:
            pass  # it is ending anyway
        finally:
            current = None
            self._stand_aside()
            self._follow_activity(False)
            self._hooks.close()
            self._observer.release()
            is_normal = (
                error is None
                or isinstance(error, Halted)
                or (isinstance(error, SystemExit) and not error.code)
            )
            text = (
                None
                if is_normal
                else f"{type(error).__name__}: {error}".removesuffix(": ").encode(errors="replace").decode()
            )
            outcome = self._job.end(text and text.replace("\0", "?"))
            self.hit_count, self.unchecked_count, self.is_killed = outcome


def _after_fork() -> None:
    if current:
        current.after_fork()


os.register_at_fork(after_in_child=_after_fork)
