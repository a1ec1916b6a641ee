"""Where the job is: its step, its roots and their runs, and the scope that is running."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from itertools import count
from types import FrameType
from typing import Any

import torch

from . import _native, source
from ._native import storage_of
from .graph import Family, Node, Root, Scope, Variable, path_of
from .recorder import Recorder, version_of

# A script that makes modules as it goes would otherwise make roots without end.
MOST_FAMILIES = 256
# Forward nodes are remembered for their backward, in two generations of this size.
GENERATION = 1 << 16

_LAZY = torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer

Made = tuple[Node, int]  # and its run


class Observer:
    def __init__(self, job: _native.Job, script_name: str, by_module: bool) -> None:
        self.job = job
        self.recorder = Recorder(job)
        self.by_module = by_module
        self.is_active = False  # something is asked of the job
        self.has_ended = False
        self.has_stepped = False  # some optimizer has
        self.is_muted = False  # within a call that is not looked into
        self.step = 0
        self.serial = 0  # rises with each run, backward pass and update, in which sites count from the start
        self.run_serial = 0  # as of the latest run's start
        self.first_tag = 1  # of this step
        self.scope: Scope | None = None  # None until something has run
        self.caller: tuple[int, int] | None = None  # of a module of PyTorch's, while it runs
        self.depth = 0  # of module calls
        self.backward_frame: FrameType | None = None  # of the outermost backward call in progress
        self.has_backward = False  # the latest run has had one
        self.script = Family(script_name, None)
        self.families = [self.script]
        self.given_names: dict[int, str] = {}
        self.on_activity: Callable[[bool], bool] = lambda wanted: wanted
        self.on_run: list[Callable[[Root], None]] = []
        self.on_input: list[Callable[[Root, str, torch.Tensor], None]] = []
        self.on_parameter: list[Callable[[Variable, torch.Tensor], None]] = []
        self._homes: dict[int, Family] = {}  # by the id of each module
        self._variables: dict[int, Variable] = {}  # by the id of the tensor that each last was
        self._made: dict[int, Made] = {}  # by autograd's sequence number
        self._made_earlier: dict[int, Made] = {}

    def follow_wants(self) -> None:
        """Called between runs, the only place where observing can begin or end."""
        wanted = bool(self.recorder.wants)
        if wanted != self.is_active:
            self.recorder.forget()
            self.is_active = self.on_activity(wanted)

    # ---- Families

    def home_of(self, module: torch.nn.Module) -> Family | None:
        return self._homes.get(id(module))

    def found_family(self, module: torch.nn.Module, frame: FrameType | None, alias: object) -> Family | None:
        if len(self.families) > MOST_FAMILIES:
            return None
        wanted = self.given_names.get(id(module)) or source.name_of(alias, frame) or type(module).__name__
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
        if variable.is_buffer:
            variable.family.buffers.append(variable)

    def variable_of(self, tensor: torch.Tensor) -> Variable | None:
        variable = self._variables.get(id(tensor))
        return variable if variable and variable.tensor() is tensor else None

    def adopt(self, leaf: torch.Tensor, frame: FrameType | None) -> Variable:
        """For a tensor that needs a gradient and is in no module that has been called."""
        variable = self.variable_of(leaf)
        if not variable:
            family = self.current().root.family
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
        for listener in self.on_parameter if not variable.is_buffer else ():
            listener(variable, tensor)

    def refresh(self, variables: list[Variable]) -> None:
        """Looks again at those that have changed unobserved."""
        recorder = self.recorder
        for variable in variables:
            tensor = variable.tensor()
            if tensor is None or isinstance(tensor, _LAZY):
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
            family.roots[is_evaluation] = Root(self.job, family.name + ".eval" * is_evaluation, family)
        return family.roots[is_evaluation]

    def begin_run(self, family: Family, is_evaluation: bool = False) -> Root:
        root = self.root_of(family, is_evaluation)
        root.run += 1
        self.run_serial = self.serial = self.serial + 1
        self.scope, self.has_backward = root.top, False
        family.last_called = self.step
        self.recorder.flush()
        self.recorder.wants = self.job.begin_run(root.handle, root.run)
        self.follow_wants()
        if self.is_active:
            for listener in self.on_run:
                listener(root)
            self.refresh([*family.variables.values(), *family.borrowed])
        return root

    def current(self) -> Scope:
        """The running scope. A script that has called no module is a root itself."""
        if self.scope is None:
            self.begin_run(self.script)
        assert self.scope
        return self.scope

    def end_step(self) -> None:
        self.recorder.flush()
        self.step += 1
        self.serial += 1
        self.first_tag = self.recorder.next_tag
        self.recorder.wants = self.job.set_step(self.step)
        self.end_script_run()
        self.follow_wants()

    def end_script_run(self) -> None:
        if self.scope and self.scope.root.family is self.script:
            self.scope = None

    def note_input(self, wanted: str, tensor: torch.Tensor, storage: Any) -> int:
        root = self.current().root
        name = root.input_name(wanted)
        for listener in self.on_input:
            listener(root, name, tensor)
        return self.recorder.note_input(root, name, tensor, storage, self.run_serial)

    # ---- From a backward node to its forward one

    def remember(self, first: int, end: int, made: Made) -> None:
        if len(self._made) > GENERATION:
            self._made_earlier, self._made = self._made, {}
        for number in range(max(first, end - 4), end):
            self._made[number] = made

    def maker_of(self, number: int) -> Made | None:
        return self._made.get(number) or self._made_earlier.get(number)

    def release(self) -> None:
        """Lets go of all that concerns tensors, once the job has ended."""
        for family in self.families:
            for variable in family.variables.values():
                variable.previous = None
            for root in family.roots.values():
                for value in root.values.values():
                    value.remember(None, 0)
