"""torchvision's ResNet-18 and MiniLM beside onnxruntime: time unwatched and watched, and peak memory.

A shared machine's speed drifts, so the variants take turns step by step, and a figure is the median over
rounds of the ratio within a round. Usage: models.py STEPPER.
"""

import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from runtimes import ENVIRONMENT, GRAPHSTEP, MODELS, image, peak_memory_mib, sentence, server, session
from ship import ship

ROUNDS, WARM_UP = 60, 3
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


def start_stepper(path, folder, threads, *more):
    arguments = [sys.argv[1], path, folder / "inputs.npz", str(threads), *more]
    return subprocess.Popen(
        arguments, env=ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    )


def graphstep_step(stepper, request=b"."):
    stepper.stdin.write(request)
    return float(stepper.stdout.readline())


def onnxruntime_step(reference, inputs):
    start = time.perf_counter()
    reference.run(None, inputs)
    return time.perf_counter() - start


def take_turns(path, inputs, threads, folder, address):
    """Gives the seconds of each variant, for each round."""
    watches = {"nonfinite": "nonfinite", "summary": SUMMARY, "fault": "fault"}
    variants = {"unwatched": []} | {name: [address, watch] for name, watch in watches.items()}
    steps = {"onnxruntime": partial(onnxruntime_step, session(path, threads, optimised=True), inputs)}
    with ExitStack() as stack:
        for name, more in variants.items():
            stepper = stack.enter_context(start_stepper(path, folder, threads, *more))
            steps[name] = partial(graphstep_step, stepper)
        shuffler = random.Random(0)
        rounds = [
            {name: steps[name]() for name in shuffler.sample(list(steps), len(steps))}
            for _ in range(WARM_UP + ROUNDS)
        ]
    return rounds[WARM_UP:]


def report(what, ratio, limit):
    print(f"  {what:<58}{ratio:5.2f}x  {'within' if ratio <= limit else 'MISSES'} {limit}x", flush=True)


def compare(path, inputs, threads, folder, address):
    plain = ("run", path, "--input", folder / "inputs.npz", "--threads", threads)
    rounds = take_turns(path, inputs, threads, folder, address)
    times = ", ".join(f"{name} {1000 * median(r[name] for r in rounds):.1f} ms" for name in sorted(rounds[0]))
    print(f"{path.stem}, threads {threads}: {times}")
    plain_limit, summary_limit = (1.1, 1.2) if "resnet" in path.stem else (1.2, 1.3)
    for what, ours, base, limit in [
        ("unwatched, to onnxruntime", "unwatched", "onnxruntime", plain_limit),
        ("attached and summarising everything, to onnxruntime", "summary", "onnxruntime", summary_limit),
        ("attached and watching for nonfinite, to unwatched", "nonfinite", "unwatched", 1.05),
        ("attached and summarising everything, to unwatched", "summary", "unwatched", 1.12),
        ("attached and watching for a fault, to unwatched", "fault", "unwatched", 1.05),
    ]:
        report(what, median(r[ours] / r[base] for r in rounds), limit)
    ours = peak_memory_mib([GRAPHSTEP, *plain, "--watch", SUMMARY, "--steps", WARM_UP], folder)
    theirs = peak_memory_mib(
        [sys.executable, "-c", EXPOSE_ALL, folder / "exposed.onnx", folder / "inputs.npz", threads], folder
    )
    report(f"peak memory, {ours:.0f} MiB, to exposing all outputs, {theirs:.0f} MiB", ours / theirs, 1)


def time_why(path, folder):
    """With a NaN in the first layer, so that the way back is as long as it gets."""
    model = onnx.load(path)
    name = next(node for node in model.graph.node if node.op_type == "MatMul").input[1]
    weight = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    weight.raw_data = np.float32(np.nan).tobytes() + weight.raw_data[4:]
    onnx.save(model, folder / "planted.onnx")
    with start_stepper(folder / "planted.onnx", folder, 1) as stepper:
        rounds = [(graphstep_step(stepper), graphstep_step(stepper, b"?")) for _ in range(15)]
    report("why, to a plain run, on one thread", median(why / plain for plain, why in rounds), 5)


def expose_all(path, exposed):
    model = onnx.load(path)
    names = {name for node in model.graph.node for name in node.output} - {
        value.name for value in model.graph.output
    }
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in sorted(names))
    onnx.save(model, exposed)


def main():
    with tempfile.TemporaryDirectory() as name, server(folder := Path(name)) as address:
        for model, inputs in (("torchvision_resnet18", image()), ("minilm", sentence())):
            path = ship(model)
            np.savez(folder / "inputs.npz", **inputs)
            expose_all(path, folder / "exposed.onnx")
            for threads in (1, 2):
                compare(path, inputs, threads, folder, address)
        time_why(MODELS / "minilm.onnx", folder)


if __name__ == "__main__":
    main()
