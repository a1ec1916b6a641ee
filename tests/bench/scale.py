"""Time and memory of `graphstep run`, at a usual size and ten times that, both net of an empty run's."""

import json
import resource
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from harness import GRAPHSTEP, node, save_model, value
from turns import report

ROUNDS = 5


def chain(folder, length, size=4):
    nodes = [node("Neg", [f"v{i}"], f"v{i + 1}", f"layer{i // 10}/neg{i}") for i in range(length)]
    return save_model(
        folder / f"chain{length}x{size}.onnx", nodes, [value("v0", [size])], [value(f"v{length}", [size])]
    )


def nodes(folder, count):
    return chain(folder, count), "--input", "v0=ones"


def roots(folder, count):
    """Each reads the one before it."""
    model = chain(folder, 20).name
    feeds = [{"value": 1}, *({"from": f"r{i}:v20"} for i in range(count - 1))]
    listed = [{"name": f"r{i}", "model": model, "inputs": {"v0": feed}} for i, feed in enumerate(feeds)]
    (folder / f"{count}.json").write_text(json.dumps({"steps": 100, "roots": listed}))
    return (folder / f"{count}.json",)


def watches(folder, count):
    given = [f"--watch=absmax > {i + 2} on layer{i % 100}/**" for i in range(count)]
    return *nodes(folder, 1000), "--steps", "100", *given


def elements(folder, count):
    np.save(folder / f"{count}.npy", np.ones(count, "f"))
    return chain(folder, 10, count), "--input", folder / f"{count}.npy"


def measure(arguments):
    """Seconds of CPU, and peak resident MiB. A child of ours would start with our peak, so `time` asks."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = ["time", "-f", "%M", GRAPHSTEP, "run", "--threads=1", "--watch=fault", *arguments]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), int(done.stderr.split()[-1]) / 1024


def compare(folder, make, usual):
    variants = [nodes(folder, 1), make(folder, usual), make(folder, 10 * usual)]
    rounds = [[measure(arguments) for arguments in variants] for _ in range(ROUNDS)]
    print(f"{10 * usual:,} {make.__name__}, to {usual:,}")
    for index, (what, unit) in enumerate((("time", "s"), ("memory", "MiB"))):
        empty, small, large = (median(each[variant][index] for each in rounds) for variant in range(3))
        small, large = small - empty, large - empty
        report(f"{what}: {large:.3g} {unit}, to {small:.3g} {unit}", large / small, most=15)


with tempfile.TemporaryDirectory() as scratch:
    for make, usual in ((nodes, 20_000), (roots, 100), (watches, 200), (elements, 10_000_000)):
        compare(Path(scratch), make, usual)
