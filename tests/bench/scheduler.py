"""What a node costs besides its kernel. Usage: scheduler.py STEPPER"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnxruntime
from harness import node, save_model, value
from onnx import helper
from turns import report, take_turns, timed

ROUNDS = 101


def stepper(stack, model, x, threads, **variables):
    np.savez(model.with_suffix(".npz"), x=x)
    arguments = [sys.argv[1], model, model.with_suffix(".npz"), str(threads)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = stack.enter_context(subprocess.Popen(arguments, env=os.environ | variables, **pipes))
    return lambda: process.stdin.write(b"\n") and float(process.stdout.readline())


def reference(model, x, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    return lambda: timed(lambda: session.run(None, {"x": x}))


def chain(prefix, ops, length):
    """Nodes from x to PREFIX/LENGTH."""
    names = ["x", *(f"{prefix}:{i}" for i in range(1, length + 1))]
    steps = zip(names, names[1:], ops * length, strict=False)
    return [node(op, [a, *rest], b, name=f"{prefix}/{i}") for i, (a, b, (op, *rest)) in enumerate(steps)]


def time_the_chain(folder, stack):
    x = np.ones(4, "f")
    nodes = chain("tiny", [("Add", "one"), ("Neg",), ("Relu",), ("Sub", "one")], 10000)
    model = save_model(
        folder / "chain.onnx", nodes, [value("x", [4])], [value("tiny:10000", [4])], {"one": x}
    )
    for threads in (1, 2):
        ratio = take_turns(
            ROUNDS, ours=stepper(stack, model, x, threads), theirs=reference(model, x, threads)
        )
        report(
            f"10,000 tiny nodes, threads {threads}, time against onnxruntime", ratio("ours", "theirs"), most=1
        )

    idle = helper.make_graph(chain("idle", [("Neg",)], 10000), "idle", [], [value("idle:10000", [4])])
    taken = helper.make_graph([node("Neg", ["tiny:10000"], "taken")], "taken", [], [value("taken", [4])])
    nodes.append(node("If", ["no"], "y", then_branch=idle, else_branch=taken))
    model = save_model(
        folder / "idle.onnx", nodes, [value("x", [4])], [value("y", [4])], {"one": x, "no": False}
    )
    ratio = take_turns(
        3 * ROUNDS, plain=stepper(stack, model, x, 1), probed=stepper(stack, model, x, 1, IDLE_PROBES="10000")
    )
    report("the same with 10,000 probes on other nodes, against none", ratio("probed", "plain"), most=1.02)


def time_the_wide_graph(folder, stack):
    x, w = np.random.default_rng(0).normal(size=(2, 64, 64)).astype("f")
    nodes = [step for branch in range(32) for step in chain(f"b{branch}", [("MatMul", "w"), ("Tanh",)], 32)]
    nodes.append(node("Sum", [f"b{branch}:32" for branch in range(32)], "y"))
    model = save_model(
        folder / "wide.onnx", nodes, [value("x", [64, 64])], [value("y", [64, 64])], {"w": w / 8}
    )
    ratio = take_turns(ROUNDS, one=stepper(stack, model, x, 1), two=stepper(stack, model, x, 2))
    report("32 branches of 64x64 nodes, speed of two threads to one", ratio("one", "two"), least=1.5)


print("the scheduler")
for bench in (time_the_chain, time_the_wide_graph):
    with tempfile.TemporaryDirectory() as name, ExitStack() as processes:
        bench(Path(name), processes)
