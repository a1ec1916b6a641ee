"""python -m graphstep: runs a script, a module or any command, unedited, under the debugger."""

import argparse
import builtins
import dataclasses
import os
import runpy
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType

from . import _native, children, session
from ._native import Halted
from .session import Options, Session

EXIT_ERROR, EXIT_HIT, EXIT_UNCHECKED = 1, 3, 4


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m graphstep",
        usage="%(prog)s [FLAGS] SCRIPT | -m MODULE | COMMAND [ARGUMENTS]",
        description="Runs a PyTorch or onnxruntime job, and says where it goes wrong and why. "
        "The Python processes that it starts are watched too.",
        epilog="examples: python -m graphstep train.py --epochs 3; "
        "python -m graphstep torchrun --nproc-per-node 2 train.py",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "--watch",
        action="append",
        default=[],
        help="a watchpoint beside 'fault'; may be repeated; '' turns 'fault' off",
    )
    add("--why", action="store_true", help="explain each hit")
    add("--strict", action="store_true", help="exit with 4 if something went unchecked, and nothing hit")
    add("--json", action="store_true", help="print JSON Lines")
    add(
        "--level",
        choices=["auto", "module", "op"],
        default="auto",
        help="how closely to look (default: auto)",
    )
    add(
        "--on-hit",
        choices=["stop", "continue", "exit"],
        help="default: stop with a server; else exit, but for a fault only once it would reach the weights",
    )
    add(
        "--stop-timeout",
        metavar="DURATION",
        type=_native.duration,
        help="go on after a stop has lasted this long, such as 30s or 10m",
    )
    add(
        "--save-on-hit",
        metavar="DIR",
        type=Path,
        help="at the first hit, save what it takes to run that step again",
    )
    add("--record", metavar="FILE", type=os.path.abspath, help="save the health record, for 'graphstep open'")
    add("--server", metavar="HOST:PORT", help="attach to a server, and wait before the first node")
    add("--no-wait", action="store_true", help="with --server, start at once")
    add("--name", help="the target's name (default: the script's)")
    add("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    add("target", metavar="SCRIPT", help="or the module, or a command such as torchrun, accelerate or pytest")
    add("arguments", nargs=argparse.REMAINDER, help="its own")
    return parser


# ---- The three kinds of job


def _run_script(script: Path, content: bytes, arguments: list[str]) -> None:
    """runpy would take __main__ away at the end, from under the script's threads and exit handlers."""
    main = ModuleType("__main__")
    vars(main).update(__file__=str(script.absolute()), __cached__=None, __builtins__=builtins)
    sys.modules["graphstep.__main__"], sys.modules["__main__"] = sys.modules["__main__"], main
    sys.argv, sys.path[0] = [str(script), *arguments], str(script.resolve().parent)
    exec(compile(content, str(script.absolute()), "exec", dont_inherit=True), vars(main))


def _run_module(name: str, arguments: list[str]) -> None:
    sys.argv = [name, *arguments]
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_command(command: list[str]) -> None:
    process = subprocess.Popen(command, close_fds=False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the command too
    for number in signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2:
        signal.signal(number, lambda number, frame: process.send_signal(number))
    status = process.wait()
    raise SystemExit(status if status >= 0 else 128 - status)


def _job(given: argparse.Namespace) -> tuple[Callable[[], None], str]:
    """And the name of its targets, or "" for each to take its script's."""
    script = Path(given.target)
    if given.is_module:
        return partial(_run_module, given.target, given.arguments), given.target.rpartition(".")[2]
    if script.suffix != ".py" and shutil.which(given.target):
        return partial(_run_command, [given.target, *given.arguments]), ""
    return partial(_run_script, script, script.read_bytes(), given.arguments), script.stem


def _run(job: Callable[[], None]) -> BaseException | None:
    try:
        job()
        # As Python does at exit. The training may be in one of them.
        while others := [
            each for each in threading.enumerate() if not each.daemon and each is not threading.main_thread()
        ]:
            threading._shutdown()  # type: ignore[attr-defined]
            for thread in others:
                thread.join()
    except BaseException as error:
        return error
    return None


def _status_of(error: BaseException | None) -> object:
    if error is None or isinstance(error, SystemExit):
        return 0 if error is None or isinstance(error, Halted) else error.code
    sys.excepthook(type(error), error, children.without_our_frames(error))
    return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else EXIT_ERROR


def main() -> object:
    parser = _parser()
    given = parser.parse_args()
    watches = [text for text in given.watch if text]
    process, relay = os.getpid(), children.Relay()
    try:
        job, name = _job(given)
        options = Options(
            given.name or "",
            watches if "" in given.watch or "fault" in watches else ["fault", *watches],
            given.level,
            given.why,
            given.json,
            given.on_hit,
            given.stop_timeout or None,
            given.save_on_hit and given.save_on_hit.absolute(),
            given.server,
            not given.no_wait,
            relay.address,
            given.record,
        )
        own = Session(dataclasses.replace(options, name=given.name or name or "python"))
    except (ValueError, OSError) as refusal:
        relay.close()
        if isinstance(refusal, ValueError):
            parser.error(str(refusal))
        _native.note("graphstep", str(refusal))
        return EXIT_ERROR
    relay.export(options)
    _native.print_through(relay.write)
    children.follow_forks(own)
    own.start()
    error = _run(job)
    if os.getpid() != process:
        return _status_of(error)
    relay.close()
    tally = relay.tally
    for each in dict.fromkeys(filter(None, [session.current, own])):  # the script may have attached by itself
        each.close(error, is_quiet=not each.has_begun and bool(tally.begun))
        tally.add(children.Tally.of(each))
    # A launcher such as torchrun fails when we end one of its processes.
    status = (
        0
        if tally.halted and not own.has_begun and not isinstance(error, KeyboardInterrupt)
        else _status_of(error)
    )
    ours = (
        EXIT_HIT
        if tally.hits
        else EXIT_ERROR
        if tally.killed
        else EXIT_UNCHECKED * (given.strict and tally.unchecked > 0)
    )
    with suppress(KeyboardInterrupt):
        own.leave(waits=not status and bool(ours or tally.halted))
    return status or ours or EXIT_HIT * bool(tally.halted)


if __name__ == "__main__":
    sys.exit(main())  # type: ignore[arg-type]
