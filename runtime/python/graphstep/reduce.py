"""Summaries of tensors that are not in the CPU's memory, worked out where they are and fetched together."""

import math
from collections import defaultdict

import torch

Ranges = list[tuple[float, float]]
Reduced = tuple[torch.dtype, tuple[int, ...], tuple[int, ...], int, list[float]]


def _finite_mean_magnitude(x: torch.Tensor) -> torch.Tensor:
    return x.abs().nan_to_num_(0, 0).sum(dtype=torch.float64) / x.isfinite().sum()


def _numbers(tensor: torch.Tensor, previous: torch.Tensor | None, ranges: Ranges) -> torch.Tensor:
    """NaN, +Inf, -Inf and zeros; min, max, mean, std, absmean and change; and the share in each range."""
    x = tensor.detach().to(
        torch.float32 if tensor.itemsize <= 4 and tensor.is_floating_point() else torch.float64
    )
    finite = x.isfinite()
    count = finite.sum()
    low, high = x.where(finite, math.inf).amin(), x.where(finite, -math.inf).amax()
    unit = torch.maximum(-low, high).clamp_min(torch.finfo(x.dtype).tiny)  # so that no square overflows
    scaled = x.where(finite, 0) / unit
    mean = scaled.sum(dtype=torch.float64) / count
    variance = (scaled - mean).where(finite, 0).square_().sum(dtype=torch.float64) / count
    absmean = scaled.abs_().sum(dtype=torch.float64) / count * unit
    change = torch.full_like(mean, math.nan)
    if previous is not None and previous.shape == x.shape:
        before = previous.to(x.dtype)
        moved = _finite_mean_magnitude(x - before)
        change = (moved / _finite_mean_magnitude(before)).where(moved != 0, 0)
    counts = [x.isnan().sum(), x.isposinf().sum(), x.isneginf().sum(), (x == 0).sum()]
    shares = [((x >= a) & (x <= b)).sum(dtype=torch.float64) / x.numel() for a, b in ranges]
    numbers = [*counts, low, high, mean * unit, variance.sqrt() * unit, absmean, change, *shares]
    return torch.stack([number.double() for number in numbers])


class Reductions:
    """Nothing here waits for a device but `fetch`, which fills in the numbers that `add` has promised."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._pending: dict[torch.device, list[tuple[torch.Tensor, list[float]]]] = defaultdict(list)

    def add(self, tensor: torch.Tensor, previous: torch.Tensor | None = None) -> Reduced:
        numbers = [0.0] * 4 + [math.nan] * 6
        if tensor.numel():
            self._pending[tensor.device].append((_numbers(tensor, previous, self._ranges), numbers))
        return tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.data_ptr(), numbers

    def fetch(self) -> None:
        for device, pending in self._pending.items():
            if device.type == "cuda":
                torch.cuda.synchronize(device)  # they may have been made on several streams
            for row, (_, numbers) in zip(
                torch.stack([row for row, _ in pending]).tolist(), pending, strict=True
            ):
                numbers[:] = row[:10]
                if row[4] > row[5]:  # no element is finite
                    numbers[4:6] = math.nan, math.nan
                for (low, high), share in zip(self._ranges, row[10:], strict=True):
                    numbers += low, high, share
