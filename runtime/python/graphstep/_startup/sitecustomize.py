"""Python imports this as it starts. The rest of graphstep is loaded only if there is a model to watch."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable
from types import ModuleType

LAUNCH = "GRAPHSTEP_LAUNCH"  # the variable that holds the launcher's options


class _Finder:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action
        self._is_looking = False

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != self._name or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_looking = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                if self in sys.meta_path:
                    self.cancel()
                    self._action()

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec

    def cancel(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)


def when_imported(name: str, action: Callable[[], None]) -> Callable[[], None]:
    """Calls `action` once the module has been imported, or now. Gives a function that cancels that."""
    finder = _Finder(name, action)
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, finder)
    return finder.cancel


def _load(name: str, spec: importlib.machinery.ModuleSpec | None) -> None:
    if spec and spec.loader:
        spec.loader.exec_module(sys.modules.setdefault(name, importlib.util.module_from_spec(spec)))


def _watch_this_process() -> None:
    """It may be another environment's Python, in which graphstep is not installed."""
    package = os.path.dirname(os.path.dirname(__file__))
    if "graphstep" not in sys.modules:
        _load(
            "graphstep",
            importlib.util.spec_from_file_location("graphstep", os.path.join(package, "__init__.py")),
        )
    importlib.import_module("graphstep.children").watch_this_process()


if __name__ == "sitecustomize":
    sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
    if LAUNCH in os.environ and sys.version_info[:2] >= (3, 10):  # noqa: UP036
        when_imported("torch", _watch_this_process)
        when_imported("onnxruntime", _watch_this_process)
    _ours = sys.modules.pop(__name__)  # it has taken the place of any that the user has
    _load(__name__, importlib.machinery.PathFinder.find_spec(__name__))
    sys.modules.setdefault(__name__, _ours)
