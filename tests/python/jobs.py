"""What the tests of the Python package share."""

import contextlib
import inspect
import sys
from pathlib import Path

import graphstep
import torch
from harness import parse_lines
from torch import nn

HERE = Path(__file__).parent


def marked(mark, file=None):
    """The number of the line that ends in `# MARK`, in the caller's file."""
    lines = Path(file or inspect.stack()[1].filename).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}")]
    return number


def line_of(event):
    return event["source"][0]["line"]


def events_of(job):
    """Scripts, and gloo, print lines of their own."""
    return parse_lines("\n".join(line for line in job.out.splitlines() if line.startswith('{"event"')))


def debug(job, *watches, **options):
    """Runs a function under the debugger, and gives the hits."""
    torch.manual_seed(0)
    with (
        graphstep.attach(watch=watches or "fault", **options) as session,
        contextlib.suppress(graphstep.Halted),
    ):
        job()
    return session.hits


def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))


def train(model, steps, batch=lambda step: torch.randn(16, 4), optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(steps):
        optimizer.zero_grad()
        model(batch(step)).square().mean().backward()
        optimizer.step()


def launch(rig, script, *flags, arguments=(), ranks=0, **variables):
    """Starts `python -m graphstep` on one of tests/python/scripts, or on a path."""
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={ranks}",
    ]
    command = [*(torchrun if ranks else ()), "-m", "graphstep", *flags, HERE / "scripts" / script, *arguments]
    # A shell's background jobs ignore Ctrl+C, and Python leaves it so.
    python = "--default-signal=INT", sys.executable
    return rig.start(
        *python, *command, program="env", OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo", **variables
    )
