"""A training step under the debugger, beside the plain step and the usual ways of hunting a NaN."""

import contextlib
import io
import os
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import graphstep
import torch
from harness import Rig
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

ROUNDS, WARM_UP, SAMPLES = 7, 2, 4


def transformer():
    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    body = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(1000, 128), body, nn.Linear(128, 1000))
    return model, torch.randint(1000, (8, 64)), torch.randint(1000, (8 * 64,))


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
    return model, torch.randn(16, 3, 32, 32), torch.randint(10, (16,))


class Nothing(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **kwargs or {})


@contextlib.contextmanager
def hooks(model):
    def look(tensors):
        for tensor in tensors:
            if isinstance(tensor, torch.Tensor) and tensor.is_floating_point():
                x = tensor.detach()
                bool(x.isfinite().all()), float(x.min()), float(x.max()), float(x.mean())

    with contextlib.ExitStack() as stack:
        for module in model.modules():
            stack.enter_context(module.register_forward_hook(lambda _, inputs, out: look([out])))
            stack.enter_context(module.register_full_backward_hook(lambda _, inputs, outs: look(outs)))
        yield


def measure(make, server):
    """The variants take turns, and a ratio is the median over rounds of one taken within a round."""
    torch.manual_seed(0)
    model, x, y = make()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    variants = {
        "plain": contextlib.nullcontext,
        "module": lambda: graphstep.attach(level="module"),
        "idle": lambda: graphstep.attach(server, watch=[], wait=False),
        "nothing": Nothing,
        "op": graphstep.attach,
        "anomaly": lambda: torch.autograd.set_detect_anomaly(True),
        "hooks": lambda: hooks(model),
    }

    def step_ms():
        start = time.perf_counter()
        optimizer.zero_grad()
        functional.cross_entropy(model(x).flatten(0, -2), y).backward()
        optimizer.step()
        return 1e3 * (time.perf_counter() - start)

    rounds = []
    for _ in range(ROUNDS):
        rounds.append(times := {})
        for name, variant in variants.items():
            with contextlib.redirect_stdout(io.StringIO()), variant():
                times[name] = statistics.median([step_ms() for _ in range(WARM_UP + SAMPLES)][WARM_UP:])

    def ratio(a, b):
        return statistics.median(times[a] / times[b] for times in rounds)

    plain_ms = statistics.median(each["plain"] for each in rounds)
    print(f"{make.__name__}, {torch.get_num_threads()} threads: a plain step takes {plain_ms:.1f} ms")
    for title, a, b in (
        ("attached with no watch, to plain", "idle", "plain"),
        ("--level module, to plain (target 1.10)", "module", "plain"),
        ("hooks on every module, to plain", "hooks", "plain"),
        ("--level op, to plain", "op", "plain"),
        ("--level op, to a mode that does nothing (target 1.25)", "op", "nothing"),
        ("--level op, to detect_anomaly", "op", "anomaly"),
    ):
        print(f"  {ratio(a, b):.2f}  {title}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        rig.serve()
        os.environ["GRAPHSTEP_TOKEN"] = rig.environment["GRAPHSTEP_TOKEN"]
        warnings.filterwarnings("ignore", "Full backward hook")
        try:
            for make in transformer, cnn:
                for threads in 1, 2:
                    torch.set_num_threads(threads)
                    measure(make, rig.grpc)
        finally:
            rig.close()


if __name__ == "__main__":
    main()
