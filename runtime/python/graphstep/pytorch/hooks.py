"""What is hooked into PyTorch for a session, and taken out again."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .._native import Halted
from . import private, ranks
from .calls import Calls
from .compiled import Compiler
from .errors import Errors
from .gradients import Gradients
from .guard import Guard
from .health import Health
from .host import Tensors
from .mistakes import Mistakes
from .modules import Modules
from .observer import Observer
from .operators import Operators
from .replay import Replays
from .saving import Saver
from .steps import HandUpdates
from .training import Training
from .verdicts import Verdicts
from .watchdog import Watchdog
from .weights import Weights

if TYPE_CHECKING:
    from ..session import Session

Function = Callable[..., Any]


class Hooks:
    def __init__(self, session: Session) -> None:
        self._session, options = session, session.options
        self.observer = observer = Observer(session.job, options.name, options.level)
        observer.mode = operators = Operators(observer)
        self.tensors = Tensors(observer)
        self._ranks = ranks.Ranks()
        self._guard = guard = Guard(observer, operators)
        modules, replays = Modules(observer), Replays(observer, operators, guard)
        self._verdicts = verdicts = Verdicts(observer, guard, replays, self._ranks, session.on_hit)
        self._gradients, self._weights = Gradients(observer, modules, guard), Weights(observer, guard)
        self._training = Training(observer, guard, self._gradients, self._weights, verdicts)
        self._calls = Calls(observer, modules, guard, replays, verdicts)
        self._errors = Errors(observer, operators, guard, replays)
        observer.keeps_health = bool(options.server or options.record)
        measurers = [
            HandUpdates(observer, self._training.steps),
            Health(observer, self._gradients, session.health),
        ]
        self._mistakes = Mistakes(observer, self._gradients, self._ranks, measurers)
        operators.before_write = self._training.before_write
        self._undo = ExitStack()
        self._watchdog: Watchdog | None = None
        self._saver: Saver | None = None
        observer.on_first_root = self.connect
        observer.on_run.append(lambda root: self._ranks.store or self._ranks.join())
        self._ranks.on_joining = self._watch_collectives
        if options.save_on_hit is not None:
            self._saver = saver = Saver(options.save_on_hit, observer, self._training.steps.optimizers)
            observer.on_run.append(saver.on_run)
            observer.on_input.append(saver.on_input)
            self._calls.on_call.append(saver.on_call)
            verdicts.on_fault_elsewhere = saver.on_hit
        with observer.guarded():
            self._hook()
            observer.follow_wants()

    def connect(self) -> None:
        """By now a process that was spawned knows its rank."""
        observer, member = self.observer, ranks.membership()
        observer.on_first_root = None
        observer.recorder.has_readers = self._session.connect(f"PyTorch {torch.__version__}", member)
        observer.recorder.take(observer.job.poll())
        self._gradients.has_ranks = bool(member)
        if self._saver and member:
            self._saver.rank = member.rank
        self._ranks.join()

    def _watch_collectives(self) -> None:
        recorder = self.observer.recorder
        may_hold = recorder.has_readers or self._session.options.stop_timeout is not None
        self._watchdog = Watchdog(
            self.observer, self._ranks, lambda: self._verdicts.is_busy, may_hold=may_hold
        )
        self._watchdog.follow_groups()
        recorder.before_stop = self._watchdog.follow_groups

    def on_hit(self) -> None:
        if self._saver:
            self._saver.on_hit()

    # ---- What users call

    def name_root(self, module: torch.nn.Module, name: str) -> None:
        module = private.unwrapped(module)
        if self.observer.home_of(module):
            raise ValueError(f"name the root {name!r} before it is first called")
        self.observer.given_names[id(module)] = name

    def step(self) -> None:
        self._training.steps.designate(None)
        with self.observer.guarded():
            if self.observer.is_ours():
                self._training.steps.end()

    def step_with(self, optimizer: torch.optim.Optimizer) -> None:
        self._training.steps.designate(optimizer)

    # ---- Patches

    def _patch(self, wrap: Callable[[Any], Any], name: str, *owners: object) -> None:
        original = getattr(owners[0], name)
        wrapper = wrap(original)
        for owner in owners:
            self._undo.callback(
                *((setattr, owner, name, original) if name in vars(owner) else (delattr, owner, name))
            )
            setattr(owner, name, wrapper)

    def _patch_scaler(self, kind: Any) -> None:
        training = self._training
        wraps_by_name = {
            "scale": training.wrap_scale,
            "unscale_": training.wrap_unscale,
            "step": training.wrap_scaled_step,
            "update": training.wrap_scaler_update,
        }
        for name in wraps_by_name.keys() & vars(kind).keys():
            self._patch(wraps_by_name[name], name, kind)
        for subclass in kind.__subclasses__():
            self._patch_scaler(subclass)

    def _unobserved(self, original: Function) -> Function:
        """At the level `auto`, where a data set's own operators would each cost a call into Python."""
        observer = self.observer

        @wraps(original)
        @private.uncompiled
        def run(*args: Any) -> Any:
            was_on = observer.is_guarding and observer.mode.switch(False)
            try:
                return original(*args)
            finally:
                if was_on:
                    observer.mode.switch(True)

        return run

    def _wrap_export(self, original: Function) -> Function:
        observer = self.observer

        @wraps(original)
        def export(*args: Any, **kwargs: Any) -> Any:
            was_muted, was_on = observer.is_muted, observer.mode.switch(False)
            observer.is_muted = True
            try:
                return original(*args, **kwargs)
            finally:
                observer.is_muted = was_muted
                observer.mode.switch(was_on)

        return export

    def _wrap_save(self, original: Function) -> Function:
        @wraps(original)
        def save(obj: object, *args: Any, **kwargs: Any) -> Any:
            result = original(obj, *args, **kwargs)
            with self.observer.guarded():
                if (
                    self.observer.is_active
                    and self.observer.scope
                    and not self.observer.is_muted
                    and self.observer.is_ours()
                ):
                    self._weights.check_saved(obj)
            return result

        return save

    @staticmethod
    def _wrap_thread_errors(original: Function) -> Function:
        return lambda failure: None if isinstance(failure.exc_value, Halted) else original(failure)

    def _hook_compiler(self, compiler: Compiler) -> None:
        self._patch(compiler.wrap_context, "__call__", private.compiling_context())
        read_graphs = partial(self._mistakes.programs.wrap_backend, self.observer)
        self._patch(read_graphs, "call_user_compiler", private.graph_builder())

    def _hook(self) -> None:
        training, utils, scaler = self._training, torch.nn.utils, torch.amp.grad_scaler.GradScaler
        compiler = Compiler(self.observer, self._calls, training, torch.nn.Module._call_impl)
        compiler.on_first_use = partial(self._hook_compiler, compiler)
        compiler.adopt_earlier(self._undo)
        self._patch(self._calls.wrap, "_call_impl", torch.nn.Module)
        self._patch(compiler.wrap_compile, "compile", torch)
        self._patch(training.wrap_backward, "backward", torch.autograd)
        self._patch(partial(training.wrap_backward, accumulates=False), "grad", torch.autograd)
        for name in {"clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_"} & vars(utils).keys():
            owners = [each for each in (utils, utils.clip_grad) if name in vars(each)]
            self._patch(training.wrap_clip, name, *owners)
        self._patch(training.wrap_clear, "zero_grad", torch.optim.Optimizer)
        self._patch(training.wrap_clear, "zero_grad", torch.nn.Module)
        self._patch(self._unobserved, "__next__", private.LoaderIterator)
        self._patch(self._wrap_save, "save", torch)
        self._patch(self._wrap_export, "export", torch.export)
        self._patch(self._wrap_thread_errors, "excepthook", threading)
        self._patch_scaler(scaler)
        self._patch(lambda original: classmethod(self._patch_scaler), "__init_subclass__", scaler)
        self._undo.enter_context(register_optimizer_step_pre_hook(training.before_step))
        self._undo.enter_context(register_optimizer_step_post_hook(training.after_step))
        self._undo.callback(self._gradients.close)
        self._undo.callback(self._mistakes.close)

    # ---- The end

    def finish(self, error: BaseException | None, notes: list[str]) -> None:
        """Judges all that is waiting. Fills in what there is to add to the error's traceback."""
        observer, recorder = self.observer, self.observer.recorder
        observer.thread, observer.depth, observer.backward_depth = threading.get_ident(), 0, 0
        if observer.is_active and observer.runs:
            observer.is_muted = False
            was_on = observer.mode.switch(False)
            with observer.guarded():
                self._verdicts.is_final = True
                if isinstance(error, Exception):
                    self._errors.explain(error, notes)
                self._gradients.settle(list(self._gradients.unsettled) if not self._gradients.scaler else ())
                recorder.tell(observer.job.judge_unused)
                if not error:
                    self._weights.sweep(self._training.steps.optimizers, is_last=True)
                observer.listeners.before_autograd()
                observer.listeners.finish(isinstance(error, Exception))
                recorder.flush()
                self._verdicts.settle(is_ending=True)
            observer.mode.switch(was_on)

    def revive(self) -> None:
        """In a notebook, where the next cell is debugged as the last was."""
        observer = self.observer
        self._verdicts.is_final = False
        self._guard.running = None
        self._guard.drop(self._guard.calls)
        observer.has_ended = observer.is_muted = False
        observer.scope = observer.scope and observer.scope.root.top
        observer.recorder.take(observer.job.revive())
        observer.follow_wants()

    def unhook(self) -> None:
        self.observer.stand_aside()
        self.observer.mode.switch(False)
        self._undo.close()

    def close(self) -> None:
        self.unhook()
        if self._watchdog:
            self._watchdog.close()
        self._guard.drop(self._guard.calls)
        self._guard.leads.clear()
        self.observer.release()

    def leave(self, *, waits: bool) -> None:
        self._ranks.leave(waits=waits)
