"""Mistakes on the way from a model's output to the loss."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from ..graph import Family
from ..source import Lines, caller_key, lines_from
from .ops import VIEWS, Op, beneath, walk
from .rule import Rule


@dataclass
class Finding:
    lines: Lines  # empty if they are not known
    reason: str
    remedy: str


class LossRule(Rule):
    """It reads the first two losses of each spell that come from each place.

    Autograd knows no lines. So after a finding that has none, the next forward pass runs in anomaly mode,
    which only notes them.
    """

    _is_noting = False

    def reset(self) -> None:
        self._looks: Counter[tuple[int, int]] = Counter()
        self._wants_lines = False
        self.before_autograd()

    def find(self, loss: Op) -> Finding | None:
        raise NotImplementedError

    def on_call(self, family: Family, module: Module, arguments: Any, frame: FrameType) -> None:
        if self._wants_lines and torch.is_grad_enabled() and not torch.is_anomaly_enabled():
            self._is_noting, self._checked_nan = True, torch.is_anomaly_check_nan_enabled()
            torch.set_anomaly_enabled(True, False)

    def before_autograd(self) -> None:
        if self._is_noting:
            self._is_noting = False
            torch.set_anomaly_enabled(False, self._checked_nan)

    def on_loss(self, losses: list[Tensor], frame: FrameType) -> None:
        place = caller_key(frame)
        self._looks[place] += 1
        for loss in losses if self._looks[place] <= 2 else ():
            op = self.job.programs.op_of(loss, self.observer)
            finding = self.find(op) if op else None
            if finding and (finding.lines or self._looks[place] == 2):
                self._wants_lines, self._looks[place] = False, 2
                self.report(loss, finding.lines or lines_from(frame), finding.reason, finding.remedy)
            elif finding:
                self._wants_lines = True


_LAYERS = frozenset(
    [
        "addmm",
        "mm",
        "bmm",
        "matmul",
        "linear",
        "convolution",
        "conv1d",
        "conv2d",
        "conv3d",
        "einsum",
        "embedding",
    ]
)
_WANTS_LOGITS = {
    "logsoftmax": "log_softmax, the first half of cross entropy",
    "crossentropy": "cross entropy",
    "crossentropyloss": "cross entropy",
    "binarycrossentropywithlogits": "binary cross entropy with logits",
    "bcewithlogitsloss": "binary cross entropy with logits",
    "logsigmoid": "logsigmoid",
    "sigmoid": "another sigmoid",
}


class SquashedTwice(LossRule):
    def find(self, loss: Op) -> Finding | None:
        for op in walk(loss, lambda op: op.name not in _LAYERS):
            given = beneath(op.inputs[0]) if op.name in _WANTS_LOGITS and op.inputs else None
            if (
                given
                and given.name in ("softmax", "sigmoid")
                and (op.name != "sigmoid" or given.name == "sigmoid")
            ):
                return Finding(
                    given.lines,
                    f"The result of this {given.name} goes on to {_WANTS_LOGITS[op.name]}, which expects "
                    "logits. Numbers between 0 and 1 are squashed a second time, so the model can never be "
                    "sure of an answer, and its gradients are small.",
                    f"Give the loss the logits, and apply {given.name} only where you need probabilities.",
                )
        return None


_REDUCTIONS = frozenset(
    ["mean", "sum", "pow", "square", "abs", "sqrt", "neg", "tocopy", "float", "norm", "linalgvectornorm"]
)
_DISTANCES = frozenset({"mseloss", "l1loss", "smoothl1loss", "huberloss"})
_ARITHMETIC = frozenset({"sub", "rsub", "add", "mul", "div", "truediv", "iadd", "isub", "imul", "itruediv"})
_PAIRING = frozenset({"unsqueeze", "t", "transpose", "permute", "getitem", "getattr", "accumulategrad"})
_EXPANSION = frozenset({"expand"})


def _is_square(shape: tuple[str, ...] | None) -> bool:
    return shape is not None and len(shape) == 2 and shape[0] == shape[1] != "1"


class OuterBroadcast(LossRule):
    """The loss is a plain mean or sum over all N x N pairs.

    A loss that is meant to be pairwise turns an operand for that, or does more with the matrix: it masks it,
    or takes a minimum or a softmax.
    """

    def find(self, loss: Op) -> Finding | None:
        def is_plain(op: Op) -> bool:
            is_squaring = op.name == "mul" and len(set(op.inputs)) == 1 and None not in op.inputs
            return op.name in _REDUCTIONS or (
                op.name in _ARITHMETIC and (not _is_square(op.shape) or is_squaring)
            )

        found = [(op, size) for op in walk(loss, is_plain) if (size := self._pairs(op)) is not None]
        if not found or not all(size for _, size in found):
            return None
        op, size = found[0]
        n = size if size.isdigit() else "N"
        return Finding(
            op.lines,
            f"A tensor of the shape [{n}, 1] meets one of [{n}] here, and they broadcast to [{n}, {n}]. The "
            "loss compares every prediction with every target, so the best that the model can learn is "
            "their mean.",
            "Give both the same shape, with squeeze(-1) on the one or unsqueeze(-1) on the other.",
        )

    @staticmethod
    def _pairs(op: Op) -> str | None:
        """N if it pairs a column with a vector by accident, and "" if it makes pairs on purpose."""
        if op.name not in _DISTANCES and not (op.name in _ARITHMETIC and _is_square(op.shape)):
            return None
        expanded = [each for each in op.inputs if each and each.name == "expand" and _is_square(each.shape)]
        operands = [found for each in op.inputs if (found := beneath(each, _EXPANSION)) and found.shape]
        thin = [each for each in operands if each.shape and each.shape[1:] in ((), ("1",))]
        if not thin or len(thin) < len([each for each in operands if each.requires_grad]):
            return None
        assert thin[0].shape
        n = thin[0].shape[0]
        if op.operand_shapes and not expanded:
            is_outer = n != "1" and sorted(op.operand_shapes) == [(n,), (n, "1")]
            if not is_outer:
                return "" if _is_square(op.shape) else None
        elif not expanded and op.name not in ("sub", "rsub"):
            return None
        sources = {beneath(each, VIEWS) for each in thin}
        is_meant = len(sources) < len(thin) or any(
            each.requires_grad and each.name in _PAIRING for each in thin
        )
        return "" if is_meant else n
