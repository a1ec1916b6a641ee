"""onnxruntime's sessions. Each run is handed to the C side when it has ended, as guard/guard.h describes."""

from __future__ import annotations

import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _native
from ._native import Halted

if TYPE_CHECKING:
    from .session import Session

STRING = 8  # ONNX's number for that type
ON_A_DEVICE = "it is on a device"
OVERWRITTEN = "an input and an output are bound to the same memory"


@dataclass
class _Model:
    native: _native.Model
    outputs: list[str]
    is_plain: bool  # all of those are tensors of numbers


@dataclass
class _Bound:
    """What an IOBinding has, which it does not tell."""

    inputs: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, int] = field(default_factory=dict)  # the address, if the script chose it


# By the ids of the script's objects, which are left as they are. A forked child goes on with these.
_models: dict[int, _Model] = {}
_bindings: dict[int, _Bound] = {}
_have_own_weights: dict[int, bool] = {}  # SessionOptions and RunOptions


def _remember(table: dict[int, Any], owner: object, entry: Any) -> Any:
    if id(owner) not in table:
        weakref.finalize(owner, table.pop, id(owner), None).atexit = False
    table[id(owner)] = entry
    return entry


def _bound(binding: object) -> _Bound:
    bound: _Bound = _bindings.get(id(binding)) or _remember(_bindings, binding, _Bound())
    return bound


def _hold(session: Any) -> _Model:
    path, outputs = session._model_path, session.get_outputs()
    source = (
        os.fsencode(os.path.realpath(os.path.dirname(path)) + os.sep + os.path.basename(path))
        if path
        else None
    )
    obstacle = None
    if not path and not session._model_bytes:
        obstacle = "the session was made from neither a path nor bytes"
    elif id(session._sess_options_initial) in _have_own_weights:
        obstacle = "some of its weights were given through SessionOptions"
    names = [each.name for each in outputs]
    sequences = {each.name for each in session.get_inputs() if "seq(" in each.type}
    read = functools.partial(_read_inputs, sequences)
    native = _native.Model(source or session._model_bytes or b"", bool(source), names, obstacle, read)
    is_plain = all(each.type.startswith("tensor(") and each.type != "tensor(string)" for each in outputs)
    model: _Model = _remember(_models, session, _Model(native, names, is_plain))
    return model


# ---- Values, as `_Array` in _native.pyi


def _read_inputs(sequences: set[str], feed: Any) -> dict[str, Any]:
    if isinstance(feed, str):
        raise ValueError(feed)
    return {
        name: "it is a sequence" if name in sequences else _read_input(value)
        for name, value in feed.items()
        if value is not None
    }


def _read_input(value: Any) -> Any:
    numpy = sys.modules["numpy"]
    if isinstance(value, _Memory):
        return value.elements()
    if hasattr(value, "device_name"):
        return _read_ort_value(value) if value.device_name() == "cpu" else value.numpy()
    return numpy.require(value, requirements="CA")


def _read_ort_value(value: Any) -> Any:
    if not value.is_tensor():
        return "it is an OrtValue that holds no tensor"
    if value.device_name() != "cpu":
        return ON_A_DEVICE
    if (element_type := value.element_type()) == STRING:
        return sys.modules["numpy"].empty(0, bool)
    shape = value.shape()
    return element_type, shape, 0 if 0 in shape else value.data_ptr()


@dataclass
class _Memory:
    """The arguments of `bind_input`."""

    device_type: str
    device_id: int
    element_type: Any
    shape: Any
    buffer_ptr: int

    def elements(self) -> Any:
        if self.device_type != "cpu":
            return ON_A_DEVICE
        if isinstance(self.element_type, int):
            return self.element_type, list(self.shape), self.buffer_ptr
        numpy = sys.modules["numpy"]
        interface = {
            "version": 3,
            "typestr": numpy.dtype(self.element_type).str,
            "shape": tuple(self.shape),
            "data": (self.buffer_ptr, True),
        }
        return numpy.asarray(type("Lent", (), {"__array_interface__": interface}))


def _address_of(value: Any) -> int:
    if isinstance(value, _Memory):
        return value.buffer_ptr
    if hasattr(value, "device_name"):
        return value.data_ptr() if value.is_tensor() and 0 not in value.shape() else 0
    return getattr(getattr(value, "ctypes", None), "data", 0)


def _arrays_in(value: Any) -> list[Any]:
    """Of a tensor, a sequence, or the maps that a classifier gives. Text cannot go wrong."""
    numpy = sys.modules["numpy"]
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [numpy.array([number for each in value for number in each.values()])]
    if isinstance(value, list):
        return [array for each in value for array in _arrays_in(each)]
    if value is None or (isinstance(value, numpy.ndarray) and value.dtype.kind in "OUS"):
        return [numpy.empty(0, bool)]
    return [value]


class Hooks:
    """Its runs are a target of their own, with its own job, which is made at the first of them."""

    def __init__(self, start: Callable[[str], Session]) -> None:
        self.session: Session | None = None
        self._start, self._lock = start, threading.Lock()
        self._originals: list[tuple[type, str, Any]] = []
        self._is_on = True
        ort = sys.modules["onnxruntime"]
        self._version = ort.__version__
        self._patch_sessions(ort.InferenceSession)
        self._patch_bindings(ort.IOBinding)
        for name in (
            "add_initializer",
            "add_external_initializers",
            "add_external_initializers_from_files_in_memory",
        ):
            self._after(
                ort.SessionOptions,
                name,
                lambda options, *_, **__: _remember(_have_own_weights, options, True),
            )
        self._after(
            ort.RunOptions,
            "add_active_adapter",
            lambda options, *_: _remember(_have_own_weights, options, True),
        )

    def unhook(self) -> None:
        """A method that the script has kept, or wrapped in turn, only passes its calls on from now."""
        self._is_on = False
        for owner, name, original in self._originals:
            setattr(owner, name, original)

    # ---- Judging

    def _job(self) -> _native.Job:
        if not self.session:
            with self._lock:
                self.session = self.session or self._start(f"onnxruntime {self._version}")
        return self.session.job

    def _judge(
        self, session: Any, read: Callable[..., Any] | None, names: Any, results: Any, feed: Any, options: Any
    ) -> None:
        """`results` may be what the run raised. Nothing that goes wrong here may reach the script."""
        if not self._is_on:
            return
        try:
            model = _models.get(id(session)) or _hold(session)
            names = list(names) if names else model.outputs
            has_failed = False
            if options is not None and id(options) in _have_own_weights:
                feed = "the run has an adapter's weights"
            if isinstance(results, Exception):
                # Any other error is about the call, and says all that there is to say.
                names, results, has_failed = [], [], "while running" in str(results)
            elif read:
                names, results, feed = read(names, results, feed)
            elif not model.is_plain:
                pairs = [
                    (name, each)
                    for name, value in zip(names, results, strict=True)
                    for each in _arrays_in(value)
                ]
                names, results = [name for name, _ in pairs], [each for _, each in pairs]
            model.native.judge(self._job(), session._providers[0], feed, names, results, has_failed)
        except Halted:
            if self.session:
                self.session.is_halted = True
            raise
        except Exception as error:
            self._leave_unchecked("some runs of onnxruntime", f"{type(error).__name__}: {error}")

    def _leave_unchecked(self, what: str, reason: str) -> None:
        with suppress(Exception):
            if self._is_on:
                self._job().unchecked(what, reason)

    # ---- Patches

    def _patch(self, owner: type, name: str, wrap: Callable[[Any], Any]) -> None:
        if original := getattr(owner, name, None):
            holder = next(each for each in owner.__mro__ if name in vars(each))
            self._originals.append((holder, name, vars(holder)[name]))
            setattr(holder, name, functools.wraps(original)(wrap(original)))

    def _after(self, owner: type, name: str, note: Callable[..., object]) -> None:
        def wrap(original: Any) -> Any:
            def method(*arguments: Any, **keywords: Any) -> Any:
                result = original(*arguments, **keywords)
                try:
                    note(*arguments, **keywords)
                except Exception as error:
                    self._leave_unchecked(f"a call of {name}", f"{type(error).__name__}: {error}")
                return result

            return method

        self._patch(owner, name, wrap)

    def _patch_sessions(self, owner: type) -> None:
        judge = self._judge

        def wrap_run(original: Any) -> Any:
            def run(self: Any, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
                try:
                    results = original(self, output_names, input_feed, run_options)
                except Exception as error:
                    judge(self, None, output_names, error, input_feed, run_options)
                    raise
                judge(self, None, output_names, results, input_feed, run_options)
                return results

            return run

        def read_ort_values(names: list[str], values: Any, feed: Any) -> Any:
            return names, [_read_ort_value(each) for each in values], feed

        def wrap_ort_values(original: Any) -> Any:
            def run(self: Any, output_names: Any, input_dict_ort_values: Any, *rest: Any, **more: Any) -> Any:
                options = rest[0] if rest else more.get("run_options")
                try:
                    results = original(self, output_names, input_dict_ort_values, *rest, **more)
                except Exception as error:
                    judge(self, None, output_names, error, input_dict_ort_values, options)
                    raise
                judge(self, read_ort_values, output_names, results, input_dict_ort_values, options)
                return results

            return run

        def read_binding(names: list[str], binding: Any, feed: Any) -> Any:
            bound = _bound(binding)
            chosen = set(filter(None, bound.outputs.values()))
            shared = chosen and chosen.intersection(map(_address_of, bound.inputs.values()))
            values = [
                OVERWRITTEN if address in shared else _read_ort_value(value)
                for address, value in zip(bound.outputs.values(), binding.get_outputs(), strict=True)
            ]
            return list(bound.outputs), values, OVERWRITTEN if shared else feed

        def wrap_binding(original: Any) -> Any:
            def run(self: Any, iobinding: Any, run_options: Any = None) -> Any:
                try:
                    result = original(self, iobinding, run_options)
                except Exception as error:
                    judge(self, None, None, error, _bindings.get(id(iobinding), _Bound()).inputs, run_options)
                    raise
                judge(self, read_binding, None, iobinding, _bound(iobinding).inputs, run_options)
                return result

            return run

        def pass_over(name: str) -> None:
            reason = "only run, run_with_ort_values and run_with_iobinding are watched"
            self._after(owner, name, lambda *_, **__: self._leave_unchecked(f"calls of {name}", reason))

        self._after(owner, "__init__", lambda session, *_, **__: _hold(session))
        self._patch(owner, "run", wrap_run)
        self._patch(owner, "run_with_ort_values", wrap_ort_values)
        self._patch(owner, "run_with_iobinding", wrap_binding)
        pass_over("run_async")
        pass_over("run_with_ortvaluevector")

    def _patch_bindings(self, owner: type) -> None:
        def bind_cpu_input(binding: object, name: str, arr_on_cpu: Any) -> None:
            _bound(binding).inputs[name] = arr_on_cpu

        def bind_ortvalue_input(binding: object, name: str, ortvalue: Any) -> None:
            _bound(binding).inputs[name] = ortvalue

        def bind_input(binding: object, name: str, *arguments: Any, **keywords: Any) -> None:
            _bound(binding).inputs[name] = _Memory(*arguments, **keywords)

        def bind_output(binding: object, name: str, *rest: Any, **more: Any) -> None:
            _bound(binding).outputs[name] = (rest[4] if len(rest) > 4 else more.get("buffer_ptr")) or 0

        def bind_ortvalue_output(binding: object, name: str, ortvalue: Any) -> None:
            _bound(binding).outputs[name] = _address_of(ortvalue)

        for note in bind_cpu_input, bind_ortvalue_input, bind_input, bind_output, bind_ortvalue_output:
            self._after(owner, note.__name__, note)
        self._after(owner, "clear_binding_inputs", lambda binding: _bound(binding).inputs.clear())
        self._after(owner, "clear_binding_outputs", lambda binding: _bound(binding).outputs.clear())
