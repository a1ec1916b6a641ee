"""What a GPU would be asked to do, counted on the CPU."""

import sys
import threading
from collections import Counter

import pytest
import torch
from graphstep.pytorch import private, reduce
from jobs import BACKWARD, batch, debug, mlp, planted, train
from torch import nn
from torch.profiler import ProfilerActivity, profile
from torch.utils.checkpoint import checkpoint


@pytest.fixture(autouse=True)
def device(monkeypatch):
    monkeypatch.setenv("GRAPHSTEP_CPU_AS_DEVICE", "1")


@pytest.fixture
def waits(monkeypatch):
    """The names of the calls of ours that would wait for a device."""
    calls = []
    for name in "tolist", "item", "__bool__", "__float__", "__int__":

        def count(tensor, name=name, original=getattr(torch.Tensor, name)):  # noqa: B008
            calls.extend([name] * ("graphstep" in sys._getframe(1).f_code.co_filename))
            return original(tensor)

        monkeypatch.setattr(torch.Tensor, name, count)
    return calls


def operators(job):
    """The outermost, by name."""
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        job()
    events = [each for each in profiler.events() if each.name.startswith("aten::")]
    return Counter(
        each.name for each in events if not (each.cpu_parent and each.cpu_parent.name.startswith("aten::"))
    )


def test_the_guards_operators_do_not_grow_with_the_model():
    def added(depth):
        def steps(count):
            layers = [nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh()) for _ in range(depth)]
            return operators(lambda: debug(lambda: train(nn.Sequential(*layers), count))) - operators(
                lambda: train(nn.Sequential(*layers), count)
            )

        return (steps(5) - steps(4)).total()

    assert 0 < added(2) == added(12)


def test_a_summary_takes_eight_operators():
    x = torch.ones(3)
    assert operators(lambda: reduce.Reductions([]).add(x)).total() == 8


@pytest.mark.parametrize("kind", ["plain", "accumulation", "scaler", "teacher", "gan"])
def test_the_guard_waits_at_most_twice_in_a_step(waits, kind):
    def job():
        model, other = mlp(), mlp()
        optimizers = [torch.optim.Adam(each.parameters()) for each in (model, other)[: 1 + (kind == "gan")]]
        scaler = torch.amp.GradScaler("cpu", enabled=kind == "scaler")
        for step in range(8):
            if step == 3:
                waits.clear()
            for optimizer in optimizers:
                for _ in range(4 if kind == "accumulation" else 1):
                    with torch.set_grad_enabled(kind != "teacher"):
                        target = other(batch(step))
                    scaler.scale((model(batch(step)) - target).square().mean()).backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        assert 5 <= len(waits) <= 2 * 5

    assert not debug(job)


def test_nothing_waits_or_is_added_while_a_graph_is_captured(level, waits, monkeypatch, capfd):
    model = mlp()

    def job():
        train(model, 1)
        model(batch(0)).sum()  # which is waiting to be fetched
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_initialized", lambda: True)
            patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
            waits.clear()
            assert (
                operators(lambda: train(model, 1)).keys().isdisjoint({"aten::_foreach_norm", "aten::aminmax"})
            )
            assert not waits

    debug(job, level=level)
    assert "unchecked: work in CUDA graphs" in capfd.readouterr().err


def test_backward_on_a_thread_with_sequence_numbers_of_its_own(fine_level, monkeypatch):
    run = torch.autograd._engine_run_backward

    def run_elsewhere(*args, **kwargs):
        """As the engine does for a GPU, with the caller's dispatch modes."""
        if threading.current_thread() is not threading.main_thread():
            return run(*args, **kwargs)
        modes = private._pop_modes()
        private._push_modes(modes)
        thread = threading.Thread(
            target=lambda: (private._push_modes(modes), run(*args, **kwargs), private._pop_modes())
        )
        thread.start()
        thread.join()
        return None

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = planted(), nn.Sequential(*(nn.Tanh() for _ in range(40)))

        def forward(self, x):
            return checkpoint(self.head, self.body(x), use_reentrant=True)

    monkeypatch.setattr(torch.autograd, "_engine_run_backward", run_elsewhere)
    hits = []
    # In a new thread, the forward pass has the same numbers as the backward one.
    monkeypatch.setattr(threading, "main_thread", lambda: trainer)
    trainer = threading.Thread(
        target=lambda: hits.extend(
            debug(lambda: train(Model(), 1, lambda _: batch(2, BACKWARD)), level=fine_level)
        )
    )
    trainer.start()
    trainer.join()
    [hit] = hits  # a GPU's thread has no frames, as this one does
    assert (hit["op"], hit["node"]) == (BACKWARD[0], "body.1/SqrtBackward0/div")
    assert BACKWARD[1] in [each["line"] for each in hit["source"]]
