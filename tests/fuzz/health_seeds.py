import numpy as np
from records import ABSENT, chunk, cut, header, names, numbers, row


def seeds(folder):
    start = header() + names("loss", ["loss"]) + names("gradient_norm", ["a", "b", "c"])
    yield header(launch=5, rank=1, ranks=2)
    yield start + b"".join(row("loss", 7**power, [power]) for power in range(12))
    yield start + row("gradient_norm", 9, [np.nan, ABSENT, np.inf]) + cut(3) + row("gradient_norm", 3, [1], 2)
    yield start + chunk("loss", 1, 8, 15, numbers(8, 7, 0, 1) + np.float32([1, 2]).tobytes() + b"\1")
