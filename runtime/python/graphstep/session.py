"""A process under the debugger. It waits for the script to import PyTorch or onnxruntime."""

from __future__ import annotations

import itertools
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._native import Halted
from ._startup.sitecustomize import when_imported

if TYPE_CHECKING:
    import torch

    from . import inference
    from .pytorch.hooks import Hooks

Level = Literal["auto", "module", "op"]
OnHit = Literal["stop", "continue", "exit"]

MOST_HITS = 1000  # that a session keeps
LONGEST_TIMEOUT_S = 1e9
_ACTIONS = {"stop": _native.ON_HIT_STOP, "continue": _native.ON_HIT_CONTINUE, "exit": _native.ON_HIT_EXIT}

current: Session | None = None


@dataclass(frozen=True)
class Options:
    """See `graphstep.attach`."""

    name: str
    watch: list[str]
    level: Level = "auto"
    why: bool = False
    json: bool = False
    on_hit: OnHit | None = None
    stop_timeout: float | None = None
    save_on_hit: Path | None = None
    server: str | None = None
    wait: bool = True
    launch: str | None = None  # tells one run of the launcher from another
    record: str | None = None  # an absolute path

    def __post_init__(self) -> None:
        if self.level not in ("auto", "module", "op"):
            raise ValueError(f"the level is auto, module or op, not {self.level!r}")
        if self.on_hit not in (None, *_ACTIONS):
            raise ValueError(f"on_hit is stop, continue or exit, not {self.on_hit!r}")
        if self.stop_timeout is not None and not 0 < self.stop_timeout < LONGEST_TIMEOUT_S:
            raise ValueError(f"a stop cannot time out after {self.stop_timeout} seconds")
        if self.on_hit == "stop" and not self.server and not self.stop_timeout:
            raise ValueError("stopping on a hit needs a server or a timeout, or nothing could make it go on")


@dataclass(frozen=True)
class Member:
    rank: int
    ranks: int


def _job_id(launch: str | None) -> str:
    """The same in all ranks of a job, and in no other that is running."""
    variables = os.environ
    place = [variables.get(key, "") for key in ("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT")]
    is_alone = variables.get("LOCAL_WORLD_SIZE") == variables.get("WORLD_SIZE")  # all are on this machine
    if is_alone and "TORCHELASTIC_RUN_ID" in variables:
        place += os.uname().nodename, str(os.getppid()), variables.get("TORCHELASTIC_RESTART_COUNT", "")
    elif "RANK" not in variables or variables.get("MASTER_ADDR") in ("localhost", "127.0.0.1", "::1"):
        place += [os.uname().nodename, launch or ""] if "RANK" not in variables else [os.uname().nodename]
    return "/".join(place)


def write_to_stream(stream: str, content: bytes) -> None:
    file = getattr(sys, stream)
    file.write(content.decode(errors="replace"))
    file.flush()


class _Host:
    """What the C side calls. The job refers to it, so it lets go of all else when the session ends."""

    def __init__(self) -> None:
        self.hits: list[dict[str, Any]] = []
        self.hooks: Hooks | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.hooks and self.hooks.tensors, name)

    def hit(self, text: str) -> None:
        hit = json.loads(text)
        if len(self.hits) < MOST_HITS:
            self.hits.append(hit)
        if self.hooks and not hit.get("advisory"):
            self.hooks.on_hit()


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        action = options.on_hit or ("stop" if options.server else "exit")
        survives_faults = bool(options.launch) and not options.on_hit and not options.server
        self.on_hit = "survive" if survives_faults else action
        if self.on_hit == "exit" and not any("fault" in text for text in options.watch):
            self.on_hit = "continue"  # somebody else's watch for faults does not end the job
        self._host = _Host()
        self.job = _native.Job(
            host=self._host,
            on_hit=_ACTIONS[action],
            survives_faults=survives_faults,
            waits=bool(options.server) and options.wait,
            stop_timeout=options.stop_timeout or 0,
            json=options.json,
            why=options.why,
            records=1 << (14 if options.level == "auto" else 16),
        )
        self.health = self.job.health()
        for text in options.watch:
            self.job.watch(text)
        if options.record and not os.access(os.path.dirname(options.record), os.W_OK):
            raise OSError(f"cannot write {options.record}, as its folder is missing or not writable")
        if options.save_on_hit is not None:
            options.save_on_hit.mkdir(parents=True, exist_ok=True)
        self._hooks: Hooks | None = None
        self._inference: inference.Hooks | None = None
        self._cancel: Callable[[], None] = lambda: None
        self._cancel_inference = self._cancel
        self._is_entered = self.is_closed = False
        self.has_begun = False  # a model has run
        self.hit_count = self.unchecked_count = 0
        self.is_killed = self.is_halted = self.has_server = False

    # ---- What users call

    @property
    def hits(self) -> list[dict[str, Any]]:
        """The first thousand, as `--json` prints them, each with its `cause` if it has one."""
        return self._host.hits

    def name_root(self, module: torch.nn.Module, name: str) -> None:
        if not name or ":" in name or any(each.isspace() for each in name):
            raise ValueError(f"a root's name has no spaces or colons, and so cannot be {name!r}")
        if self._hooks:
            self._hooks.name_root(module, name)

    def step(self) -> None:
        if self._hooks:
            self._hooks.step()

    def step_with(self, optimizer: torch.optim.Optimizer) -> None:
        if self._hooks:
            self._hooks.step_with(optimizer)

    def __enter__(self) -> Session:
        if self._is_entered or self.is_closed:
            raise RuntimeError("a session can be entered only once")
        self._is_entered = True
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close(error)

    # ---- Its life

    def start(self) -> None:
        """It replaces one that is not in a `with` block, so that a notebook's cell can be run again."""
        global current
        if current and current._is_entered:
            raise RuntimeError("graphstep is attached already")
        if current:
            current.close(is_quiet=not current.has_begun)
        current = self
        try:
            self._cancel = when_imported("torch", self._hook)
            self._cancel_inference = when_imported("onnxruntime", self._hook_inference)
        except BaseException:
            current = None
            raise

    def _hook(self) -> None:
        from .pytorch.hooks import Hooks

        self._host.hooks = self._hooks = Hooks(self)
        if not self.options.launch:
            self._hooks.connect()
            self._hooks.observer.follow_wants()

    def _hook_inference(self) -> None:
        from . import inference

        self._inference = inference.Hooks(self._start_inference)

    def _start_inference(self, framework: str) -> Session:
        options, inner = self.options, Session(self.options)
        inner._host.hits = self.hits
        folder = os.fsencode(options.save_on_hit or "")
        _native.start_guard(inner.job, options.level == "op", bool(options.server), folder)
        self.has_server |= inner.connect(framework, None)
        return inner

    def _unhook_inference(self) -> Session | None:
        """Gives the session of onnxruntime's runs, if there were any."""
        self._cancel_inference()
        if self._inference:
            self._inference.unhook()
        return self._inference.session if self._inference else None

    def connect(self, framework: str, member: Member | None) -> bool:
        """Gives whether there is a server."""
        options, self.has_begun = self.options, True
        if member:
            self.job.set_rank(member.rank)
        if options.record:
            self._save_record(Path(options.record), member)
        if not options.server:
            return False
        note = f"{framework} at the level {options.level}: it cannot go back in time"
        job = (_job_id(options.launch), member.rank, member.ranks) if member else (None, 0, 0)
        try:
            self.job.attach(options.server, options.name, note, *job)
        except (RuntimeError, ValueError) as error:
            _native.note("warning", f"{error}; the job goes on without it, and reports here")
            return False
        self.has_server = True
        return True

    def _save_record(self, path: Path, member: Member | None) -> None:
        """In run.health; a rank's in run.rank1.health; and that of a second process in run.2.health."""
        stem = f"{path.stem}.rank{member.rank}" if member else path.stem
        origin = (self.options.launch or "", *((member.rank, member.ranks) if member else (0, 0)))
        try:
            for number in itertools.count(1):
                own = path.with_stem(f"{stem}.{number}" if number > 1 else stem)
                if self.health.save_to(os.fsencode(own), *origin):
                    break
        except OSError as error:
            self.job.unchecked("the health record's file", str(error))
        else:
            if number > 1:
                _native.note("note", f"this process records in {own}, as another has {path.name}")

    def finish(self, error: BaseException | None) -> list[str]:
        """Judges what is waiting, and gives the lines that explain the error."""
        notes: list[str] = []
        known = len(self.hits)
        with suppress(Halted):  # it is ending anyway
            if self._hooks:
                self._hooks.finish(error, notes)
        if isinstance(error, Exception):
            for hit in [each for each in self.hits[known:] if "cause" in each][:1]:
                lines = (f"  {each['file']}:{each['line']}" for each in hit.get("source", ())[:1])
                notes += f"At step {hit['step']}, {hit['cause']['reason']}", *lines
        return [line if line.startswith(" ") else f"graphstep: {line}" for line in notes]

    def end_cell(self, error: BaseException | None) -> None:
        if self._inference and self._inference.session and not self.is_closed:
            self._inference.session.job.revive()
        if self._hooks and not self.is_closed:
            for line in self.finish(error):
                print(line, file=sys.stderr)
            self._hooks.revive()

    def close(self, error: BaseException | None = None, *, is_quiet: bool = False) -> None:
        global current
        if self.is_closed:
            return
        self.is_closed = True
        self._cancel()
        inner = self._unhook_inference()
        is_quiet |= bool(inner) and not self.has_begun
        self.is_halted |= bool(self._hooks and self._hooks.observer.is_halted)
        try:
            for line in self.finish(error):
                add_note = getattr(error, "add_note", None)  # which Python 3.10 lacks
                add_note(line) if add_note else print(line, file=sys.stderr)
        finally:
            current = None
            if self._hooks:
                self._hooks.close()
            is_normal = (
                error is None
                or isinstance(error, Halted)
                or (isinstance(error, SystemExit) and not error.code)
            )
            text = f"{type(error).__name__}: {error}".removesuffix(": ").encode(errors="replace").decode()
            if not is_quiet:
                outcome = self.job.end(None if is_normal else text.replace("\0", "?"))
                self.hit_count, self.unchecked_count, self.is_killed = outcome
            self._host.hooks = None
            if inner:
                inner.close(error)
                self.hit_count += inner.hit_count
                self.unchecked_count += inner.unchecked_count
                self.is_killed |= inner.is_killed
                self.is_halted |= inner.is_halted
                self.has_begun = True

    def leave(self, *, waits: bool) -> None:
        """The process is about to exit. With `waits`, its status is not the one that the script gave."""
        if self._hooks:
            self._hooks.leave(waits=waits)

    def abandon(self) -> None:
        """In a forked child, which has none of the job's threads."""
        global current
        current, self.is_closed = None, True
        self._cancel()
        self._unhook_inference()
        if self._hooks:
            self._hooks.unhook()


_native.print_through(write_to_stream)
os.register_at_fork(after_in_child=lambda: current.abandon() if current else None)
