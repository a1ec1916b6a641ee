"""Summaries of 256 MiB on one thread, beside numpy and a plain read. Usage: summary.py SHARED_OBJECT"""

import ctypes
import sys
from functools import partial

import numpy as np
from turns import report, take_turns, timed

library = ctypes.CDLL(sys.argv[1])
library.bench_summary.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_bool]
library.bench_read.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_bool]

OF_A_READ = {"float32": 0.65, "float16": 0.7}


def numpy_summary(x):
    counts = [np.count_nonzero(test) for test in (np.isnan(x), x == np.inf, x == -np.inf, x == 0)]
    return counts, x.min(), x.max(), x.mean(), x.std()


def compare(x, has_targets):
    name = x.dtype.name
    variants = {
        "avx2": lambda: timed(lambda: library.bench_summary(name.encode(), x.ctypes.data, x.size, True)),
        "portable": lambda: timed(lambda: library.bench_summary(name.encode(), x.ctypes.data, x.size, False)),
        "read": lambda: min(
            timed(partial(library.bench_read, x.ctypes.data, x.nbytes // 8, ahead)) for ahead in (False, True)
        ),
    }
    if has_targets:
        variants["numpy"] = lambda: timed(lambda: numpy_summary(x))
    ratio = take_turns(7, **variants)
    if has_targets:
        report(f"{name}, against numpy", ratio("numpy", "avx2"), least=5)
    report(f"{name}, against a plain read", ratio("read", "avx2"), least=OF_A_READ.get(name))
    report(f"{name} without AVX2, against a plain read", ratio("read", "portable"))


print("summaries of 256 MiB, speed")
normal = np.random.default_rng(0).standard_normal(2**20) * 30
for dtype in map(np.dtype, ["float32", "float64", "float16", "int32"]):
    compare(np.tile(normal.astype(dtype), 256 // dtype.itemsize), dtype == "float32")
