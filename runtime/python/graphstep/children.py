"""The Python processes that a launched job starts. They are watched too, and print through the launcher."""

from __future__ import annotations

import _thread
import atexit
import dataclasses
import json
import multiprocessing.util
import os
import shutil
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from types import TracebackType

from . import _native, session
from ._startup import sitecustomize
from .session import Options, Session

LONGEST_MESSAGE = 1 << 17
STDOUT, STDERR, OUTCOME, END = range(1, 5)  # the first byte of a message


@dataclasses.dataclass
class Tally:
    begun: int = 0
    hits: int = 0
    unchecked: int = 0
    killed: int = 0
    halted: int = 0

    @classmethod
    def of(cls, ended: Session) -> Tally:
        return cls(ended.has_begun, ended.hit_count, ended.unchecked_count, ended.is_killed, ended.is_halted)

    def add(self, other: Tally) -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


class Relay:
    """The launcher's side. A child's own output may be captured or redirected, and so may the script's."""

    def __init__(self) -> None:
        self.tally = Tally()
        self._folder = tempfile.mkdtemp(prefix="graphstep-")  # which only this user can enter
        self.address = os.path.join(self._folder, "relay")
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(self.address)
        self._files = {STDOUT: open(os.dup(1), "wb"), STDERR: open(os.dup(2), "wb")}  # noqa: SIM115
        self._has_ended = threading.Event()
        _thread.start_new_thread(self._listen, ())  # which the script's `threading.enumerate` does not show

    def export(self, options: Options) -> None:
        fields = dataclasses.asdict(options) | {
            "save_on_hit": options.save_on_hit and str(options.save_on_hit)
        }
        os.environ[sitecustomize.LAUNCH] = json.dumps(fields)
        paths = os.path.dirname(sitecustomize.__file__), os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def write(self, stream: str, content: bytes) -> None:
        with suppress(OSError, ValueError, AttributeError):
            getattr(sys, stream).flush()  # so that what the script has printed comes first
        self._write(STDOUT if stream == "stdout" else STDERR, content)

    def _write(self, kind: int, content: bytes) -> None:
        with suppress(OSError):
            self._files[kind].write(content)
            self._files[kind].flush()

    def _listen(self) -> None:
        while (message := self._socket.recv(LONGEST_MESSAGE))[0] != END:
            if message[0] == OUTCOME:
                self.tally.add(Tally(**json.loads(message[1:])))
            else:
                self._write(message[0], message[1:])
        self._has_ended.set()

    def close(self) -> None:
        if _send(self.address, END, b""):
            self._has_ended.wait()
        self._socket.close()
        shutil.rmtree(self._folder, ignore_errors=True)


def _send(address: str, kind: int, content: bytes) -> bool:
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(bytes([kind]) + content, address)
    except OSError:  # the launcher has gone, or is on another machine
        return False
    return True


# ---- A child's side


def watch_this_process() -> None:
    if session.current or sitecustomize.LAUNCH not in os.environ:
        return
    fields = json.loads(os.environ[sitecustomize.LAUNCH])
    script = Path(getattr(sys.modules["__main__"], "__file__", None) or sys.argv[0]).stem
    fields |= {
        "save_on_hit": fields["save_on_hit"] and Path(fields["save_on_hit"]),
        "name": fields["name"] or script,
    }
    options = Options(**fields)
    address = options.launch or ""

    def write(stream: str, content: bytes) -> None:
        if not _send(address, STDOUT if stream == "stdout" else STDERR, content):
            session.write_to_stream(stream, content)

    _native.print_through(write)
    child, process, show = Session(options), os.getpid(), sys.excepthook

    def end(error: BaseException | None = None) -> None:
        if os.getpid() == process and not child.is_closed:
            child.close(error, is_quiet=not child.has_begun)
            _send(address, OUTCOME, json.dumps(vars(Tally.of(child))).encode())
            child.leave(waits=child.is_halted)

    def end_and_show(kind: type[BaseException], error: BaseException, trace: object) -> None:
        end(error)
        show(kind, error, without_our_frames(error))

    sys.excepthook = end_and_show
    atexit.register(end)
    multiprocessing.util.Finalize(None, end, exitpriority=0)  # one that was forked exits without atexit
    child.start()
    follow_forks(child)


def follow_forks(parent: Session) -> None:
    """Those of multiprocessing, but for a DataLoader's workers. gRPC cannot be used after a fork."""

    def after_fork(parent: Session) -> None:
        target = getattr(multiprocessing.current_process(), "_target", None)
        if getattr(target, "__name__", "") != "_worker_loop":
            if parent.has_server:
                fields = json.loads(os.environ[sitecustomize.LAUNCH]) | {"server": None, "on_hit": None}
                os.environ[sitecustomize.LAUNCH] = json.dumps(fields)
            watch_this_process()

    multiprocessing.util.register_after_fork(parent, after_fork)


def without_our_frames(error: BaseException) -> TracebackType | None:
    traces, trace = [], error.__traceback__
    while trace:
        if not trace.tb_frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
            traces.append(trace)
        trace = trace.tb_next
    for each, following in zip(traces, [*traces[1:], None], strict=False):
        each.tb_next = following
    return error.with_traceback(traces[0] if traces else None).__traceback__
