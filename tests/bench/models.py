"""ResNet-18 and MiniLM beside onnxruntime: time unwatched and watched, and peak memory.

Variants take turns in each round, and a figure is the median over rounds of the ratio within a round. graphstep's
time for a step is the difference between a long and a short `graphstep run`, which leaves out starting up.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from runtimes import GRAPHSTEP, MODELS, command, image, peak_memory_mib, sentence, server, session

ROUNDS, WARM_UP, STEPS = 7, 3, 25
SUMMARY = "std > 1e30"  # needs a full summary of every tensor, and holds for none

# What users do today, given a model in which every tensor is an output.
EXPOSE_ALL = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[3])
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
for x in onnxruntime.InferenceSession(sys.argv[1], options).run(None, dict(numpy.load(sys.argv[2]))):
    x.size and (numpy.isfinite(x).all(), x.min(), x.max(), x.mean())
"""


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def graphstep_step(*arguments):
    short = seconds(lambda: command(*arguments, "--steps", WARM_UP))
    return (seconds(lambda: command(*arguments, "--steps", WARM_UP + STEPS)) - short) / STEPS


def onnxruntime_step(reference, inputs):
    times = [seconds(lambda: reference.run(None, inputs)) for _ in range(WARM_UP + STEPS)]
    time.sleep(0.2)  # its threads spin for a while
    return sum(times[WARM_UP:]) / STEPS


def report(what, ratio, limit):
    print(f"  {what:<58}{ratio:5.2f}x  {'within' if ratio <= limit else 'MISSES'} {limit}x", flush=True)


def compare(path, inputs, threads, folder, address):
    plain = ("run", path, "--input", folder / "inputs.npz", "--threads", threads)
    attached = (*plain, "--server", address, "--no-wait")
    reference = session(path, threads, optimised=True)
    variants = {
        "unwatched": plain,
        "nonfinite": (*attached, "--watch", "nonfinite"),
        "summary": (*attached, "--watch", SUMMARY),
    }
    rounds = [
        {"onnxruntime": onnxruntime_step(reference, inputs)}
        | {name: graphstep_step(*flags) for name, flags in variants.items()}
        for _ in range(ROUNDS)
    ]
    times = ", ".join(f"{name} {1000 * median(r[name] for r in rounds):.1f} ms" for name in rounds[0])
    print(f"{path.stem}, threads {threads}: {times}")
    for what, ours, base, limit in [
        ("unwatched, to onnxruntime", "unwatched", "onnxruntime", 1.2),
        ("attached and summarising everything, to onnxruntime", "summary", "onnxruntime", 1.3),
        ("attached and watching for nonfinite, to unwatched", "nonfinite", "unwatched", 1.05),
        ("attached and summarising everything, to unwatched", "summary", "unwatched", 1.12),
    ]:
        report(what, median(r[ours] / r[base] for r in rounds), limit)
    ours = peak_memory_mib([GRAPHSTEP, *plain, "--watch", SUMMARY, "--steps", WARM_UP], folder)
    theirs = peak_memory_mib(
        [sys.executable, "-c", EXPOSE_ALL, folder / "exposed.onnx", folder / "inputs.npz", threads], folder
    )
    report(f"peak memory, {ours:.0f} MiB, to exposing all outputs, {theirs:.0f} MiB", ours / theirs, 1)


def expose_all(path, exposed):
    model = onnx.load(path)
    names = {name for node in model.graph.node for name in node.output} - {
        value.name for value in model.graph.output
    }
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in sorted(names))
    onnx.save(model, exposed)


def main():
    with tempfile.TemporaryDirectory() as name, server(folder := Path(name)) as address:
        for model, inputs in (("resnet18_legacy", image()), ("minilm", sentence())):
            path = MODELS / f"{model}.onnx"
            np.savez(folder / "inputs.npz", **inputs)
            expose_all(path, folder / "exposed.onnx")
            for threads in (1, 2):
                compare(path, inputs, threads, folder, address)


if __name__ == "__main__":
    main()
