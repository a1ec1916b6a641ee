"""What the tests of the Python package share."""

import contextlib
import inspect
import random
import sys
from pathlib import Path

import graphstep
import numpy as np
import torch
from harness import parse_lines
from torch import nn

HERE = Path(__file__).parent
TORCHRUN = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
LOOPBACK = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}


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
    command = [*(TORCHRUN if ranks else ()), "-m", "graphstep", *flags, HERE / "scripts" / script, *arguments]
    # A shell's background jobs ignore Ctrl+C, and Python leaves it so.
    python = "--default-signal=INT", sys.executable
    return rig.start(*python, *command, program="env", **LOOPBACK, **variables)


def state_of(*things):
    """All that a job has to show: its modules' and optimizers' state, gradients, and the random streams."""
    states = [each.state_dict() if hasattr(each, "state_dict") else each for each in things]
    gradients = [each.grad for thing in things if isinstance(thing, nn.Module) for each in thing.parameters()]
    return states, gradients, torch.get_rng_state(), random.getstate(), np.random.get_state()[1].tolist()


def is_same(a, b):
    if isinstance(a, torch.Tensor):
        a, b = a.detach().to_dense(), b.detach().to_dense()
        return a.shape == b.shape and bool(((a == b) | (a.isnan() & b.isnan())).all())
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(is_same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    return a == b or (a != a and b != b)


def survive(job, unchecked=0, **options):
    """Runs a job alone, and then watched. It gives its state, which must be the same. Gives the hits."""

    def run():
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        return job()

    alone = run()
    with graphstep.attach(on_hit="continue", **options) as session:
        watched = run()
    assert is_same(alone, watched), "the job did not go on as it would have"
    assert session.unchecked_count == unchecked
    return session.hits


def origin_of(hit):
    assert not hit["cause"]["unsure"], hit["cause"]["reason"]
    return hit["op"], line_of(hit)


class Root(nn.Module):
    """Its forward is NaN below -100, and its backward at zero."""

    def forward(self, x):
        return (x.abs() * (1 - 2 * (x < -100))).sqrt()  # planted


FORWARD = "sqrt", marked("planted", __file__)
BACKWARD = "SqrtBackward0", marked("planted", __file__)


def planted():
    """A batch of zeros spoils its backward, and a large one its forward."""
    return nn.Sequential(nn.Linear(4, 8, bias=False), Root(), nn.Dropout(0.1), nn.Linear(8, 1))


def batch(step, fault=None, at=2):
    x = torch.randn(6, 4)
    if fault and step == at:
        x[3] = 0 if fault == BACKWARD else torch.tensor([1e4, -2e4, 3e4, -1e4])
    return x


def step_if_finite(model, optimizer):
    if all(each.grad is None or each.grad.to_dense().isfinite().all() for each in model.parameters()):
        optimizer.step()
    optimizer.zero_grad()
