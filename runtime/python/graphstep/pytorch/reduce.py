"""Summaries and norms of tensors, worked out where they are and fetched together."""

import math
from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor

from .private import foreach_norm

Ranges = list[tuple[float, float]]
Reduced = tuple[torch.dtype, tuple[int, ...], tuple[int, ...], int, list[float]]


def _finite_mean_magnitude(x: Tensor) -> Tensor:
    return x.abs().nan_to_num_(0, 0).sum(dtype=torch.float64) / x.isfinite().sum()


def _moments(x: Tensor) -> list[Tensor]:
    """Three norms of the finite elements, and three of a code for the others; then sum, min and max."""
    finite = x.nan_to_num(0, 0, 0)
    codes = (x - finite).nan_to_num_(1, 2, 3)
    norms = [each for order in range(3) for each in foreach_norm([finite, codes], order, torch.float64)]
    return [*norms, finite.sum(dtype=torch.float64), *finite.aminmax()]


def _summary(size: int, moments: list[float]) -> list[float]:
    """NaN, +Inf, -Inf and zeros; then min, max, mean, std and absmean, with NaN for what is not known."""
    nonzero, bad, magnitudes, code_sum, norm, code_norm, total, low, high = moments
    neginf = round((code_norm**2 - 3 * code_sum + 2 * bad) / 2)
    posinf = code_sum - bad - 2 * neginf
    count = size - bad
    counts = [bad - posinf - neginf, posinf, neginf, count - nonzero]
    if not count:
        return [*counts, *[math.nan] * 5]
    if bad and count == nonzero:  # an extreme of 0 is then one that was put in place of the others
        low, high = low or math.nan, high or math.nan
    mean, rms = total / count, norm / math.sqrt(count)
    std = 0 if low == high else math.sqrt(max(rms - abs(mean), 0) * (rms + abs(mean)))
    return [*counts, low, high, mean, std, magnitudes / count]


def grouped(tensors: list[Tensor]) -> list[list[int]]:
    """Their places, by device and type."""
    groups: dict[tuple[object, torch.dtype], list[int]] = defaultdict(list)
    for index, tensor in enumerate(tensors):
        groups[tensor.is_cpu or tensor.device, tensor.dtype].append(index)
    return list(groups.values())


def norms_of(tensors: list[Tensor], order: float) -> Tensor:
    """Of tensors that are alike, and not empty."""
    return torch.stack(foreach_norm(tensors, order, torch.float32 if tensors[0].itemsize < 4 else None))


class Reductions:
    """Nothing here waits for a device but `fetch`, which fills in the numbers that have been promised."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._pending: list[tuple[list[Tensor], Callable[[list[float]], None]]] = []
        self._streams: set[torch.cuda.Stream] = set()

    def promise(self, numbers: list[Tensor], deliver: Callable[[list[float]], None]) -> None:
        self._pending.append((numbers, deliver))
        if numbers[0].is_cuda:
            self._streams.add(torch.cuda.current_stream(numbers[0].device))

    def add(self, tensor: Tensor, previous: Tensor | None = None) -> Reduced:
        size, numbers = tensor.numel(), [0.0] * 4 + [math.nan] * 6
        if size:
            is_usual = tensor.is_floating_point() and tensor.itemsize > 1
            x = tensor if is_usual else tensor.double()
            parts = _moments(x)
            parts += [((x >= a) & (x <= b)).sum(dtype=torch.float64) for a, b in self._ranges]
            if previous is not None and previous.shape == x.shape:
                moved = _finite_mean_magnitude(x.double() - previous)
                parts.append((moved / _finite_mean_magnitude(previous)).where(moved != 0, 0))

            def deliver(row: list[float]) -> None:
                inside, change = row[9 : 9 + len(self._ranges)], row[9 + len(self._ranges) :]
                numbers[:] = *_summary(size, row[:9]), *(change or [math.nan])
                for (low, high), count in zip(self._ranges, inside, strict=True):
                    numbers.extend((low, high, count / size))

            self.promise(parts, deliver)
        return tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.data_ptr(), numbers

    def fetch(self) -> None:
        """One transfer from each device."""
        for stream in self._streams:
            torch.cuda.current_stream(stream.device).wait_stream(stream)
        alike: dict[torch.device, dict[tuple[torch.dtype, int], list[Tensor]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for parts, _ in self._pending:
            for part in parts:
                alike[part.device][part.dtype, part.ndim].append(part)
        fetched: dict[int, list[float]] = {}
        for groups in alike.values():
            joined = [
                (torch.cat if rank else torch.stack)(parts).double() for (_, rank), parts in groups.items()
            ]
            numbers = iter(torch.cat(joined).tolist())
            for parts in groups.values():
                fetched |= {id(part): [next(numbers) for _ in range(part.numel())] for part in parts}
        for parts, deliver in self._pending:
            deliver([number for part in parts for number in fetched[id(part)]])
