"""A shared machine drifts, so variants take turns, and a figure is the median of ratios within a round."""

import time
from statistics import median


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def take_turns(rounds, **variants):
    """Each variant gives its seconds. The result gives the ratio of two variants' times."""
    samples = [{name: variant() for name, variant in variants.items()} for _ in range(rounds + 1)][1:]
    return lambda a, b: median(sample[a] / sample[b] for sample in samples)


def report(what, figure, least=None, most=None, unit="x"):
    missed = (least is not None and figure < least) or (most is not None and figure > most)
    verdict = f"{'MISSES' if missed else 'meets'} {least or most}{unit}" if least or most else ""
    print(f"  {what:<58}{figure:5.2f}{unit}  {verdict}", flush=True)
