"""What autograd's graph tells of a loss before its backward pass: its divisor, and its terms."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor
from torch.nn import functional

from .private import result_shape, saved, unobserved

LONGEST_CHAIN = 16


def _chain(loss: Tensor) -> Iterator[tuple[str, Any]]:
    """Back from it, for as long as each node has one operand that needs a gradient."""
    node: Any = loss.grad_fn
    for _ in range(LONGEST_CHAIN):
        earlier = [each for each, _ in node.next_functions if each is not None] if node else []
        if len(earlier) != 1:
            return
        yield node.name().partition("Backward")[0], node
        node = earlier[0]


def divisors_of(loss: Tensor) -> tuple[float, Tensor | None]:
    """The last divisor other than 1: as a number if that takes no waiting, and as a tensor."""
    for name, node in _chain(loss):
        other = saved(node, "other") if name in ("Div", "Mul") else None
        if other is None and name != "ToCopy":
            break
        if other is None:
            continue
        tensor = other if isinstance(other, Tensor) else None
        if tensor is not None and not (type(tensor) is Tensor and tensor.is_cpu and not tensor.ndim):
            return 1, tensor if name == "Div" else None
        with unobserved():
            number = float(other)
        if number not in (0, 1):
            return (number, tensor) if name == "Div" else (1 / number, None)
    return 1, None


_TERMS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "MseLoss": lambda output, target: (output - target).square(),
    "SmoothL1Loss": lambda output, target: (output - target).abs(),
    "HuberLoss": lambda output, target: (output - target).abs(),
    "BinaryCrossEntropy": lambda output, target: functional.binary_cross_entropy(
        output, target, reduction="none"
    ),
    "BinaryCrossEntropyWithLogits": lambda output, target: functional.binary_cross_entropy_with_logits(
        output, target, reduction="none"
    ),
}


def sample_losses(loss: Tensor) -> Tensor:
    """The terms of its mean or sum, for the usual kinds of loss."""
    for name, node in _chain(loss):
        is_scalar = not result_shape(node, 0)
        operand: Tensor | None = saved(node, "self")
        target: Tensor | None = saved(node, "target")
        with unobserved():
            if operand is not None and target is not None and name.startswith("NllLoss"):
                is_counted = (target >= 0) & (target < operand.shape[1])
                return -operand.gather(1, (target * is_counted).unsqueeze(1)).squeeze(1) * is_counted
            if operand is not None and target is not None and name in _TERMS:
                return _TERMS[name](operand.float(), target.float())
            if operand is not None and not is_scalar and name in ("Pow", "Abs"):
                return operand.float().abs() ** (1 + (name == "Pow"))
        if not is_scalar and name not in ("Mean", "Sum", "ToCopy"):
            break
    raise LookupError("the loss is of a kind whose terms are not known")
