"""Where the job is: its step, its roots and their runs, and the scope that is running."""

from __future__ import annotations

import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.optim import Optimizer

from .. import _native
from .._native import storage_of
from . import private, source
from .graph import Family, Node, Root, Scope, Variable, path_of
from .listener import Listeners
from .private import version_of
from .recorder import Recorder

# A script that makes modules as it goes would otherwise make roots without end.
MOST_FAMILIES = 256
# Forward nodes are remembered for their backward, in two generations of this size.
GENERATION = 1 << 16
GENERATION_OF_STEPS = 1 << 11  # between two steps, a smaller one will do

# A thread that has done nothing that we saw for this long no longer has the job to itself.
IDLE_S = 1.0
_WAITING = ("threading.py", "queue.py", "selectors.py")

Made = tuple[Node, int, list[int]]  # its run, and the tags of what its backward reads


class Observer:
    def __init__(self, job: _native.Job, script_name: str, level: str) -> None:
        self.job = job
        self.recorder = Recorder(job)
        self.level = level
        self.by_module = level == "module"
        self.mode: private.DispatchMode  # that of `operators`
        self.is_active = False  # something is asked of the job
        self.is_guarding = level == "auto"  # and not raised to `op`
        self.raised_until = 0  # a number of runs
        self.has_ended = self.is_halted = False
        self.has_stepped = False  # some optimizer has
        self.is_muted = False  # within a call that is not looked into
        self.is_replaying = False
        self.thread = threading.get_ident()
        self.step = self.runs = 0
        self.serial = 0  # rises with each run, backward pass and update, in which sites count from the start
        self.run_serial = 0  # as of the latest run's start
        self.first_tag = self.recorder.next_tag  # of this step
        self.scope: Scope | None = None  # None until something has run
        self.caller: tuple[int, int] | None = None  # of a module of PyTorch's, while it runs
        self.depth = 0  # of module calls
        self.backward_depth = 0  # of backward passes, which checkpoints nest
        self.boundary: FrameType | None = (
            None  # of a backward pass or a replay: outer frames are not a node's
        )
        self.outer_lines: source.Lines = ()  # of a call that is replayed
        self.outer_node: Any = None  # autograd's, within which a replay runs
        self.has_backward = False  # the latest run has had one
        self.script = Family(script_name, None)
        self.families = [self.script]
        self.given_names: dict[int, str] = {}
        self.on_first_root: Callable[[], None] | None = None
        self.on_run: list[Callable[[Root], object]] = []
        self.on_input: list[Callable[[Root, str, torch.Tensor], None]] = []
        self.on_parameter: list[Callable[[Variable, torch.Tensor], None]] = []
        self.listeners = Listeners()
        self.on_output: Callable[[torch.nn.Module, Any], None] | None = (
            None  # of any module, even in a guarded call
        )
        self.before_run: Callable[[], None] = lambda: None  # of a module's root
        self.keeps_health = False  # so it is active with nothing to watch
        self.loss: torch.Tensor | None = None  # while watches are being shown it
        self._optimizers: list[weakref.ref[Optimizer]] = []
        self._census_step = -1
        self._last_seen = 0.0
        self._has_said_cost = False
        self._homes: dict[int, Family] = {}  # by the id of each module
        self._variables: dict[int, Variable] = {}  # by the id of the tensor that each last was
        self._made: dict[int, Made] = {}  # by autograd's sequence number
        self._made_earlier: dict[int, Made] = {}
        self._made_elsewhere: dict[
            int, Made
        ] = {}  # in a device's backward thread, which has numbers of its own

    # ---- How closely it looks

    def follow_wants(self) -> None:
        """Called between runs, the only place where observing can begin or end."""
        recorder = self.recorder
        if (bool(recorder.wants) or self.keeps_health) != self.is_active:
            recorder.forget()
            self.is_active = not self.is_active
        if self.level == "auto":
            # A pause or the first stop can be made at a call, and only a step from there needs its operators.
            needs_operators = _native.WANTS_INNER | _native.WANTS_STOPS * (not self.is_guarding)
            self.set_guarding(not recorder.wants & needs_operators and self.runs >= self.raised_until)
        self.mode.switch(self.wants_mode)

    @property
    def wants_mode(self) -> bool:
        return self.is_active and not self.by_module and not self.is_muted

    def set_guarding(self, is_guarding: bool) -> None:
        if self.is_guarding and not is_guarding:
            for family in self.families:
                for variable in family.variables.values():
                    variable.version = -1
            if not self._has_said_cost:
                self._has_said_cost = True
                _native.note(
                    "note",
                    "every operator is observed for as long as that is needed: a step takes about twice as "
                    "long, and compiled code runs eagerly",
                )
        self.is_guarding = is_guarding
        self.recorder.flags = _native.IS_BRIEF * is_guarding

    def stand_aside(self) -> None:
        self.has_ended = self.is_muted = True
        self.is_active = False

    def give_up(self, error: BaseException) -> None:
        """The job comes first, so a fault of ours only ends the debugging."""
        if not isinstance(error, Exception):
            if isinstance(error, _native.Halted):
                self.is_halted = True
                self.stand_aside()  # so that the script's `finally` can still save its work
            raise error
        if not self.has_ended:
            self.stand_aside()
            where = traceback.extract_tb(error.__traceback__)[-1]
            what = f"{type(error).__name__}: {error} ({Path(where.filename).name}:{where.lineno})"
            self.job.unchecked("the rest of the job", f"graphstep has failed, with {what!a}")

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.give_up(error)

    # ---- Threads

    def autograd_node(self) -> Any:
        node = private.autograd_node()
        return None if node is self.outer_node else node

    def is_ours(self) -> bool:
        """Whether this thread is the one that is observed. It becomes that if the other has made way."""
        if self.has_ended or private.is_tracing():
            return False
        if threading.get_ident() != self.thread and not (self.backward_depth and self.autograd_node()):
            frame = sys._current_frames().get(self.thread)
            is_idle = (
                frame is None
                or frame.f_code.co_filename.endswith(_WAITING)
                or time.monotonic() > self._last_seen + IDLE_S
            )
            if not is_idle or self.depth or self.backward_depth or self.is_muted:
                self.recorder.unchecked(
                    "what other threads ran at the same time", "one thread is observed at a time"
                )
                return False
            self.thread = threading.get_ident()
            self.follow_wants()
        if private.is_capturing():
            self.recorder.unchecked(
                "work in CUDA graphs", "nothing can be looked at while one is captured or replayed"
            )
            return False
        self._last_seen = time.monotonic()
        return True

    def is_in_forward(self) -> bool:
        """Of the job's own, with real tensors."""
        return (
            self.is_active
            and not (self.is_replaying or self.backward_depth)
            and threading.get_ident() == self.thread
            and not (private.is_tracing() or private.is_capturing())
        )

    def optimizers_alive(self) -> list[Optimizer]:
        """Also those that have yet to step. They are looked for once in a step at most."""
        if self._census_step != self.step:
            self._census_step = self.step
            self._optimizers = [
                weakref.ref(each) for each in source.living(Optimizer) if "param_groups" in vars(each)
            ]
        return [each for reference in self._optimizers if (each := reference()) is not None]

    # ---- Families

    def home_of(self, module: torch.nn.Module) -> Family | None:
        return self._homes.get(id(module))

    def found_family(self, module: torch.nn.Module, frame: FrameType | None, alias: object) -> Family | None:
        if len(self.families) > MOST_FAMILIES:
            self.recorder.unchecked(
                f"outputs and weights of models after the {MOST_FAMILIES}th", "they are not taken as roots"
            )
            return None
        wanted = self.given_names.get(id(module)) or source.name_of(alias, frame) or type(module).__name__
        if wanted == self.script.name and not self.script.roots:
            self.script.name += ".py"
        taken = {family.name for family in self.families}
        name = next(each for i in count() if (each := f"{wanted}_{i}" if i else wanted) not in taken)
        self.families.append(family := Family(name, module))
        self.survey(family)
        return family

    def survey(self, family: Family, stray: torch.nn.Module | None = None, prefix: str = "") -> None:
        """Takes in the modules and variables that it has now, or one that it calls and does not hold."""
        top = family.module() if stray is None else stray
        for dotted, module in () if top is None else top.named_modules(prefix=prefix):
            if id(module) not in self._homes:
                self._homes[id(module)] = family
                weakref.finalize(module, self._lose, id(module)).atexit = False
            path = family.paths.setdefault(id(module), path_of(dotted))
            for key, tensor in (*module._parameters.items(), *module._buffers.items()):
                name = f"{dotted}.{key}" if dotted else key
                known = None if tensor is None else self.variable_of(tensor)
                if tensor is not None and not known:
                    self._add_variable(Variable(family, name, module, key, path), tensor)
                elif known and known.family is not family and known not in family.borrowed:
                    family.borrowed.append(known)

    def _lose(self, module_id: int) -> None:
        self._homes.pop(module_id, None)
        for family in self.families:
            family.paths.pop(module_id, None)

    def _add_variable(self, variable: Variable, tensor: torch.Tensor) -> None:
        others = (family for family in self.families if family is not variable.family)
        variable.is_shared = not any(variable.name in family.variables for family in others)
        variable.family.variables[variable.name] = self._variables[id(tensor)] = variable
        variable.family.noted_at = -1
        if variable.is_buffer:
            variable.family.buffers.append(variable)

    def variable_of(self, tensor: torch.Tensor) -> Variable | None:
        variable = self._variables.get(id(tensor))
        return variable if variable and variable.tensor() is tensor else None

    def variables_of(self, tensors: list[torch.Tensor]) -> list[Variable]:
        return [variable for variable in map(self.variable_of, tensors) if variable]

    def adopt(self, leaf: torch.Tensor, frame: FrameType | None) -> Variable:
        """For a tensor that needs a gradient and is in no module that has been called."""
        family = self.current().root.family
        variable = self.variable_of(leaf) or next(
            (each for each in family.variables.values() if each.tensor() is leaf), None
        )
        if not variable:
            name = source.name_of(leaf, frame) or f"leaf_{len(family.variables)}"
            variable = family.variables.get(name)
            if variable and (
                not variable.is_loose or (variable.tensor() is not None and variable.tag >= self.first_tag)
            ):
                name, variable = f"{name}_{len(family.variables)}", None
            if variable:  # made anew in every step
                variable.rebind(leaf)
            self._add_variable(variable := variable or Variable(family, name, leaf), leaf)
        self.note(variable, leaf)
        return variable

    def note(self, variable: Variable, tensor: torch.Tensor) -> None:
        root = self.current().root
        if len(self._variables) > GENERATION:
            self._variables = {key: each for key, each in self._variables.items() if id(each.tensor()) == key}
        self._variables[id(tensor)] = variable
        self.recorder.note_variable(
            root if root.family is variable.family else self.root_of(variable.family), variable, tensor
        )
        for listener in self.on_parameter if not variable.is_buffer and not self.is_replaying else ():
            listener(variable, tensor)

    def gradient_node(self, variable: Variable) -> Node:
        if variable.gradient_node is None:
            scope = self.root_of(variable.family).scope(variable.path, _native.BACKWARD)
            name, output = scope.name(f"{variable.key}.grad"), f"{variable.name}.grad"
            variable.gradient_node = scope.add(name, "AccumulateGrad", variable.lines, outputs=output)
        return variable.gradient_node

    def refresh(self, variables: list[Variable]) -> None:
        """Looks again at those that have changed unobserved."""
        recorder = self.recorder
        for variable in variables:
            tensor = variable.tensor()
            if tensor is None or isinstance(tensor, private.LAZY):
                continue
            tag = recorder.tag_of(tensor) or (variable.tag if storage_of(tensor) is None else 0)
            is_known = tag and self._variables.get(id(tensor)) is variable and variable.tag > recorder.floor
            if not is_known or (tag == variable.tag and version_of(tensor) != variable.version):
                self.note(variable, tensor)
            elif tag != variable.tag:  # an operator has been seen to write it
                variable.tag, variable.version = tag, version_of(tensor)

    # ---- Runs and steps

    def root_of(self, family: Family, is_evaluation: bool = False) -> Root:
        if is_evaluation not in family.roots:
            announce, self.on_first_root = self.on_first_root, None
            if announce:
                announce()
            family.roots[is_evaluation] = Root(self.job, family.name + ".eval" * is_evaluation, family)
        return family.roots[is_evaluation]

    def end_phase(self) -> None:
        """The guard waits for a device only around an update."""
        if not self.is_guarding:
            self.recorder.flush()

    def begin_run(self, family: Family, is_evaluation: bool = False) -> Root:
        root, recorder = self.root_of(family, is_evaluation), self.recorder
        self.end_phase()
        root.run += 1
        self.runs += 1
        recorder.tell(partial(self.job.begin_run, root.handle, root.run))
        self.run_serial = self.serial = self.serial + 1
        self.scope, self.has_backward = root.top, False
        family.last_called = self.step
        if recorder.is_waiting:
            recorder.take(self.job.poll())
        self.follow_wants()
        if self.is_active:
            for listener in self.on_run:
                listener(root)
            if not self.is_guarding:
                self.refresh([*family.variables.values(), *family.borrowed])
        return root

    def current(self) -> Scope:
        """The running scope. A script that has called no module is a root itself."""
        if self.scope is None:
            self.begin_run(self.script)
        assert self.scope
        return self.scope

    def end_step(self) -> None:
        self.end_phase()
        self.recorder.origins.clear()
        if len(self._made) > GENERATION_OF_STEPS:
            self._made_earlier, self._made = self._made, {}
        self.step += 1
        self.serial += 1
        self.first_tag = self.recorder.next_tag
        self.recorder.tell(partial(self.job.set_step, self.step))
        self.end_script_run()
        self.follow_wants()

    def end_script_run(self) -> None:
        if self.scope and self.scope.root.family is self.script:
            self.scope = None

    def note_input(self, wanted: str, tensor: torch.Tensor, storage: Any) -> int:
        root = self.current().root
        name = root.input_name(wanted)
        for listener in self.on_input if not self.is_replaying else ():
            listener(root, name, tensor)
        return self.recorder.note_input(root, name, tensor, storage, self.run_serial)

    # ---- From a backward node to its forward one

    def remember(self, first: int, end: int, made: Made) -> None:
        if len(self._made) > GENERATION:
            self._made_earlier, self._made = self._made, {}
        known = self._made if threading.get_ident() == self.thread else self._made_elsewhere
        for number in range(max(first, end - 4), end):
            known[number] = made

    def maker_of(self, node: Any) -> Made | None:
        number = private.number_of(node)
        if self.backward_depth > 1 and number in self._made_elsewhere:
            return self._made_elsewhere[number]
        return self._made.get(number) or self._made_earlier.get(number)

    @contextmanager
    def backward_pass(self, frame: FrameType) -> Iterator[None]:
        outer = self.scope, self.depth, self.boundary
        self.backward_depth += 1
        if self.backward_depth == 1:  # a checkpoint has one of its own within
            self.serial += 1
            self.scope = self.scope and self.scope.root.scope("", _native.BACKWARD)
            self.depth, self.boundary = 0, frame
        try:
            yield
        finally:
            self.backward_depth -= 1
            self.scope, self.depth, self.boundary = outer
            if not self.backward_depth:
                self._made_elsewhere.clear()
                self.has_backward = True

    def release(self) -> None:
        """Lets go of all that concerns tensors, once the job has ended."""
        self.recorder.origins.clear()
        self.recorder.batch.clear()
        for family in self.families:
            for variable in family.variables.values():
                variable.previous = None
            for root in family.roots.values():
                for value in root.values.values():
                    value.remember(None, 0)
