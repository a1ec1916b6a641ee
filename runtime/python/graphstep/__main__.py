"""python -m graphstep: runs a script, unedited, under the debugger."""

import argparse
import builtins
import os
import signal
import sys
from pathlib import Path
from types import ModuleType

from . import Halted, _native, attach

EXIT_ERROR, EXIT_HIT, EXIT_UNCHECKED = 1, 3, 4


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m graphstep",
        description="Runs a PyTorch script, and says where it goes wrong and why.",
        epilog="example: python -m graphstep --save-on-hit saved train.py --epochs 3",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--watch", action="append", help="a watchpoint; may be repeated (default: fault; '' for none)")
    add("--why", action="store_true", help="explain each hit")
    add("--strict", action="store_true", help="exit with 4 if something went unchecked, and nothing hit")
    add("--json", action="store_true", help="print JSON Lines")
    add("--level", choices=["module", "op"], default="op", help="what a node is (default: op)")
    add("--on-hit", choices=["stop", "continue", "exit"], help="default: stop with a server, else exit")
    add(
        "--stop-timeout",
        metavar="DURATION",
        type=_native.duration,
        help="go on after a stop has lasted this long, such as 30s or 10m",
    )
    add("--save-on-hit", metavar="DIR", help="at the first hit, save what it takes to run that step again")
    add("--server", metavar="HOST:PORT", help="attach to a server, and wait before the first node")
    add("--no-wait", action="store_true", help="with --server, start at once")
    add("--name", help="the target's name (default: the script's)")
    add("script", type=Path)
    add("arguments", nargs=argparse.REMAINDER, help="the script's own")
    return parser


def _run(script: Path, content: bytes, arguments: list[str]) -> None:
    """runpy would take __main__ away at the end, from under the script's threads and exit handlers."""
    main = ModuleType("__main__")
    vars(main).update(__file__=str(script.absolute()), __cached__=None, __builtins__=builtins)
    sys.modules["graphstep.__main__"], sys.modules["__main__"] = sys.modules["__main__"], main
    sys.argv, sys.path[0] = [str(script), *arguments], str(script.resolve().parent)
    exec(compile(content, str(script.absolute()), "exec", dont_inherit=True), vars(main))


def _show(error: BaseException) -> None:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename == __file__:
        trace = trace.tb_next
    sys.excepthook(type(error), error.with_traceback(trace), trace)


def main() -> int:
    parser = _parser()
    given = parser.parse_args()
    try:
        content = given.script.read_bytes()
        session = attach(
            given.server,
            watch=[text for text in given.watch or ["fault"] if text],
            level=given.level,
            why=given.why,
            json=given.json,
            on_hit=given.on_hit,
            stop_timeout=given.stop_timeout or None,
            save_on_hit=given.save_on_hit,
            wait=not given.no_wait,
            name=given.name or given.script.stem,
        )
    except ValueError as error:
        parser.error(str(error))
    except (OSError, ImportError) as error:
        _native.note("graphstep", str(error))
        return EXIT_ERROR
    process = os.getpid()
    try:
        with session:
            _run(given.script, content, given.arguments)
    except Halted:
        pass
    except SystemExit as leaving:
        if leaving.code:
            raise
    except BaseException as error:
        _show(error)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else EXIT_ERROR
    if os.getpid() != process:
        return 0
    if session.hit_count or session.is_killed:
        return EXIT_HIT if session.hit_count else EXIT_ERROR
    return EXIT_UNCHECKED if given.strict and session.unchecked_count else 0


if __name__ == "__main__":
    sys.exit(main())
