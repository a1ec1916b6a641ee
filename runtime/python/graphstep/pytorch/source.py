"""Which of the running frames are the user's, and what things are called there."""

import gc
import inspect
import linecache
import os
import re
import sysconfig
from collections.abc import Iterator
from types import FrameType
from typing import TypeVar

import torch

Line = tuple[str, int, str, str]  # file, number, function, text
Lines = tuple[Line, ...]
Kind = TypeVar("Kind")

MOST_LINES = 8
FRAMEWORK, LIBRARY, USER = range(3)

_FRAMEWORKS = tuple(os.path.dirname(path) + os.sep for path in (torch.__file__, os.path.dirname(__file__)))
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_PLUMBING = frozenset({"wrapper", "wrapped", "wrapped_forward", "__call__", "new_forward", "<lambda>"})


class _Origins(dict[str, int]):
    def __missing__(self, file: str) -> int:
        is_installed = "-packages" + os.sep in file
        is_framework = file.startswith(_FRAMEWORKS) or (file.startswith(_STANDARD) and not is_installed)
        origin = self[file] = FRAMEWORK if is_framework else LIBRARY if is_installed else USER
        return origin


ORIGINS = _Origins()


def _is_outside(frame: FrameType) -> bool:
    code = frame.f_code
    return bool(ORIGINS[code.co_filename]) and code.co_name != "__torch_dispatch__"  # which is another mode's


def outside_framework(frame: FrameType | None) -> FrameType | None:
    while frame is not None and not _is_outside(frame):
        frame = frame.f_back
    return frame


def caller_key(frame: FrameType | None) -> tuple[int, int]:
    """Tells one place in the user's code from another. Hashing the code itself would be slow."""
    frame = outside_framework(frame)
    return (id(frame.f_code), frame.f_lasti) if frame else (0, 0)


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame := outside_framework(frame):
        yield frame
        frame = frame.f_back


def users_frame(frame: FrameType | None) -> FrameType | None:
    """The nearest that is in no library, or else the nearest outside PyTorch."""
    own = (each for each in callers(frame) if ORIGINS[each.f_code.co_filename] == USER)
    return next(own, None) or outside_framework(frame)


def _line(frame: FrameType) -> Line:
    file, number = frame.f_code.co_filename, frame.f_lineno or 0
    text = linecache.getline(file, number).strip()
    return file.encode(errors="replace").decode(), number, frame.f_code.co_name, text


def lines_from(frame: FrameType | None, until: FrameType | None = None) -> Lines:
    """Innermost first. An installed library counts as far as it is the model: its trainer is framework."""
    frames: list[FrameType] = []
    model_frames = 0
    while frame is not None and frame is not until:
        if _is_outside(frame):
            frames.append(frame)
        elif frame.f_code.co_name == "_call_impl":
            model_frames = len(frames)
        frame = frame.f_back
    kept = [
        each
        for depth, each in enumerate(frames)
        if ORIGINS[each.f_code.co_filename] == USER
        or (depth < model_frames and each.f_code.co_name not in _PLUMBING)
    ]
    chosen = kept or frames
    if len(chosen) > MOST_LINES:  # the outermost is the script's own
        chosen[MOST_LINES - 1 :] = chosen[-1:]
    return tuple(map(_line, chosen))


def lines_of_traceback(text: str) -> Lines:
    places = reversed(re.findall(r'File "(.*)", line (\d+), in (.*)', text))
    return tuple(
        (file, int(number), function, linecache.getline(file, int(number)).strip())
        for file, number, function in places
        if ORIGINS[file]
    )[:MOST_LINES]


def living(kind: type[Kind]) -> list[Kind]:
    """It takes a pass over all of Python's objects."""
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]


def is_in_pytorch(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_FRAMEWORKS[0])


def variables_of(frame: FrameType) -> dict[str, object]:
    snapshot = frame.f_locals
    variables = dict(snapshot)
    if type(snapshot) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        snapshot.clear()  # or the frame would keep this step's tensors alive
    return variables


def name_of(thing: object, frame: FrameType | None) -> str | None:
    """The nearest variable that holds it, the user's before a library's."""
    for caller in sorted(callers(frame), key=lambda each: ORIGINS[each.f_code.co_filename] != USER):
        variables = variables_of(caller)
        for namespace in variables, getattr(variables.get("self"), "__dict__", {}), caller.f_globals:
            for name, value in list(namespace.items()):
                if value is thing and name != "self" and name.isidentifier() and not name.startswith("_"):
                    return str(name)
    return None
