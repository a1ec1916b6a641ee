"""Training steps under the debugger, beside the plain job and the usual ways of hunting a NaN.

Each variant is a process of its own, which lasts, and they take turns at ten steps each, or one of a slow
model. A ratio is the median over rounds of one that is taken within a round, after four to warm up. The
watched jobs have a server, so they also send their health record.
"""

import contextlib
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import graphstep
import torch
from harness import Rig
from torch import nn
from torch.nn import functional

STEPS_PER_TURN, WARM_UP_TURNS = 10, 4


def classifying(model, x, y):
    return model, lambda model: functional.cross_entropy(model(x).flatten(0, -2), y)


def transformer():
    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    body = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(1000, 128), body, nn.Linear(128, 1000))
    return classifying(model, torch.randint(1000, (8, 64)), torch.randint(1000, (8 * 64,)))


def cnn():
    widths = 3, 32, 64, 128, 128
    blocks = [
        nn.Sequential(
            nn.Conv2d(before, after, 3, padding=1),
            nn.BatchNorm2d(after),
            nn.ReLU(),
            nn.MaxPool2d(2) if i % 2 else nn.Identity(),
        )
        for i, (before, after) in enumerate(zip(widths, widths[1:], strict=False))
    ]
    model = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))
    return classifying(model, torch.randn(16, 3, 32, 32), torch.randint(10, (16,)))


def distilgpt2():
    from transformers import AutoModelForCausalLM

    tokens = torch.randint(50000, (2, 128))
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").train()
    return model, lambda model: model(tokens, labels=tokens).loss


def tiny():
    return classifying(nn.Linear(8, 4), torch.randn(16, 8), torch.randint(4, (16,)))


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def work(make, variant, is_compiled, server, pipe):
    """Takes a number of steps, and answers with their time, its peak memory and its memory now."""
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    torch.manual_seed(0)
    context = {"plain": contextlib.nullcontext, "detect_anomaly": torch.autograd.detect_anomaly}.get(variant)
    with context() if context else graphstep.attach(server, level=variant, wait=False) as session:
        model, loss_of = make()
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
        model = torch.compile(model) if is_compiled else model
        while steps := pipe.recv():
            start = time.perf_counter()
            for _ in range(steps):
                optimizer.zero_grad()
                loss_of(model).backward()
                optimizer.step()
            seconds = time.perf_counter() - start
            pipe.send((seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, resident_mib()))
    assert context or (session.has_server and not session.hits and not session.unchecked_count)


def take_turns(make, variants, is_compiled, server, turns):
    """Gives each variant's answers."""
    spawning, pipes, workers = multiprocessing.get_context("spawn"), {}, []
    for variant in variants:
        pipes[variant], other_end = spawning.Pipe()
        workers.append(spawning.Process(target=work, args=(make, variant, is_compiled, server, other_end)))
        workers[-1].start()
        other_end.close()
    answers = {variant: [] for variant in variants}
    for number, steps in enumerate(turns):
        for variant in variants[:: 1 if number % 2 else -1]:
            pipes[variant].send(steps)
            answers[variant].append(pipes[variant].recv())
    for pipe, worker in zip(pipes.values(), workers, strict=True):
        pipe.send(0)
        worker.join()
        assert not worker.exitcode
    return answers


def compare(server, make, variants=("auto",), *, is_compiled=False, rounds=20, steps=STEPS_PER_TURN):
    warm_up = [steps * WARM_UP_TURNS]
    answers = take_turns(make, ["plain", *variants], is_compiled, server, warm_up + [steps] * rounds)
    plain = answers.pop("plain")[1:]
    step_ms = 1e3 * statistics.median(each[0] for each in plain) / steps
    print(f"{make.__name__}{', compiled' * is_compiled}: a plain step takes {step_ms:.0f} ms")
    for variant, (_, *own) in answers.items():
        low, middle, high = statistics.quantiles(a[0] / b[0] for a, b in zip(own, plain, strict=True))
        goal = " (targets 1.03 and 1.05)" * (variant == "auto")
        memory = own[-1][1] / plain[-1][1]
        print(
            f"  {variant}: time {middle:.3f} (quartiles {low:.3f}, {high:.3f}), peak memory "
            f"{memory:.3f}{goal}",
            flush=True,
        )


def endure(server):
    answers = take_turns(tiny, ["auto"], False, server, [10_000] * 10)["auto"]
    print("100,000 steps of one Linear, by ten thousands:")
    print("  MiB:", *(f"{each[2]:.0f}" for each in answers))
    print("  ms a step:", *(f"{each[0] / 10:.2f}" for each in answers))


SCENES = {
    "transformer": lambda server: compare(server, transformer),
    "cnn": lambda server: compare(server, cnn),
    "transformer-compiled": lambda server: compare(server, transformer, is_compiled=True),
    "cnn-compiled": lambda server: compare(server, cnn, is_compiled=True),
    "distilgpt2": lambda server: compare(server, distilgpt2, rounds=10, steps=1),
    "levels": lambda server: compare(server, transformer, ["module", "op", "detect_anomaly"], rounds=4),
    "long": endure,
}


def main():
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        rig.serve()
        os.environ["GRAPHSTEP_TOKEN"] = rig.environment["GRAPHSTEP_TOKEN"]
        try:
            for name in sys.argv[1:] or SCENES:
                SCENES[name](rig.grpc)
        finally:
            rig.close()


if __name__ == "__main__":
    main()
