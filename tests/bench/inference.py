"""An onnxruntime script that is watched, beside the plain one."""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import graphstep
import numpy as np
import onnxruntime
from graphs import parse

ROUNDS = int(os.environ.get("ROUNDS", 21))
MINILM = Path(os.environ["MODELS"], "minilm.onnx").resolve()
LAYERS, WIDTH, TOKENS = 6, 768, 64
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1

SCRIPT = f"""
import numpy as np, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session, ids = onnxruntime.InferenceSession({str(MINILM)!r}, options), np.ones((1, 64), np.int64)
for _ in range(500):
    session.run(None, dict(input_ids=ids, attention_mask=ids, token_type_ids=ids))
"""


def embedding():
    session, ids = onnxruntime.InferenceSession(MINILM, OPTIONS), np.ones((1, 16), np.int64)
    feed = {"input_ids": ids, "attention_mask": ids, "token_type_ids": ids}
    return lambda: [session.run(None, feed) for _ in range(20)]


def decoding():
    """As wide and deep as distilgpt2, with random weights. The whole of its cache comes out at each token."""
    random, nodes, weights = np.random.default_rng(0), [], {}
    caches = [f"{kind}{i}" for i in range(LAYERS) for kind in "kv"]
    for i in range(LAYERS):
        shapes = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | {"u": (WIDTH, 4 * WIDTH), "d": (4 * WIDTH, WIDTH)}
        weights |= {f"w{name}{i}": random.standard_normal(shape, "f") / 50 for name, shape in shapes.items()}
        nodes += [f"n{i} = LayerNormalization(h{i}, one)"]
        nodes += [f"{kind}{i} = MatMul(n{i}, w{kind}{i})" for kind in "qkv"]
        nodes += [f"new_{kind}{i} = Concat<axis=0>(past_{kind}{i}, {kind}{i})" for kind in "kv"]
        nodes += [
            f"s{i} = Gemm<transB=1>(q{i}, new_k{i}) p{i} = Softmax(s{i}) a{i} = MatMul(p{i}, new_v{i})",
            f"o{i} = MatMul(a{i}, wo{i}) u{i} = MatMul(o{i}, wu{i})",
            f"r{i} = Relu(u{i}) d{i} = MatMul(r{i}, wd{i})",
            f"h{i + 1} = Add(h{i}, d{i})",
        ]
    given, made = (
        ", ".join(f"float[{age},{WIDTH}] {age}_{each}" for each in caches) for age in ("past", "new")
    )
    text = f"g (float[1,{WIDTH}] h0, {given}) => (float[1,{WIDTH}] h{LAYERS}, {made}) {{ {' '.join(nodes)} }}"
    session = onnxruntime.InferenceSession(
        parse(text, one=np.ones(WIDTH, "f"), **weights).SerializeToString(), OPTIONS
    )
    names = ["h0", *(f"past_{each}" for each in caches)]

    def decode():
        state = [random.standard_normal((1, WIDTH), "f"), *[np.zeros((0, WIDTH), "f")] * len(caches)]
        for _ in range(TOKENS):
            state = session.run(None, dict(zip(names, state, strict=True)))

    return decode


def trivial():
    model = parse("g (float[8] x) => (float[8] y) { y = Relu(x) }")
    session, feed = onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS), {"x": np.ones(8, "f")}
    return lambda: [session.run(None, feed) for _ in range(1000)]


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def watched(work):
    with contextlib.redirect_stdout(io.StringIO()) as shown, graphstep.attach():
        work()
        taken = seconds(work)
    assert "nothing unchecked" in shown.getvalue(), shown.getvalue()
    return taken


def plain(work):
    work()
    return seconds(work)


def in_turns(ours, theirs, rounds):
    """Each goes first as often as the other."""
    return [(ours(), theirs()) if i % 2 else (theirs(), ours())[::-1] for i in range(rounds)]


def report(what, pairs):
    print(f"{what:58}{statistics.median(ours / theirs for ours, theirs in pairs):6.3f}   at most 1.03")


def main():
    print("An onnxruntime script: time watched, to plain")
    for what, make in (
        ("MiniLM on 16 tokens", embedding),
        (f"A decoder with a KV cache, over {TOKENS} tokens", decoding),
    ):
        work = make()
        report(what, in_turns(lambda work=work: watched(work), lambda work=work: plain(work), ROUNDS))
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        file.write(SCRIPT), file.flush()

        def launch(*flags):
            command = [sys.executable, *flags, file.name]
            return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))

        report(
            "A whole process, with 500 runs of MiniLM on 64 tokens",
            in_turns(lambda: launch("-m", "graphstep"), launch, ROUNDS // 4 + 1),
        )
    work = trivial()
    pairs = in_turns(lambda: watched(work), lambda: plain(work), ROUNDS)
    added = statistics.median(1e3 * (ours - theirs) for ours, theirs in pairs)
    print(f"{'Microseconds added to a run of one node':58}{added:6.1f}")


main()
