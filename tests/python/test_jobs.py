"""Kinds of job, and things that real scripts do."""

import copy
import io
import math
import threading

import graphstep
import pytest
import torch
from jobs import (
    BACKWARD,
    FORWARD,
    batch,
    debug,
    marked,
    mlp,
    origin_of,
    planted,
    state_of,
    step_if_finite,
    survive,
    train,
)
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

each_fault = pytest.mark.parametrize("fault", [FORWARD, BACKWARD], ids=["forward", "backward"])


@each_fault
def test_lbfgs(fine_level, fault):
    def job():
        model = planted()
        optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)
        for step in range(3):
            x = batch(step, fault)

            def closure(x=x):
                optimizer.zero_grad()
                (loss := model(x).square().mean()).backward()
                return loss

            optimizer.step(closure)

    [hit] = debug(job, level=fine_level)
    assert (origin_of(hit), hit["step"]) == (fault, 2)


@each_fault
def test_training_in_a_thread(fine_level, fault):
    def job():
        model = planted()
        model(batch(0))
        thread = threading.Thread(target=train, args=(model, 4, lambda step: batch(step, fault)))
        thread.start()
        thread.join()

    [hit] = debug(job, level=fine_level)
    assert (origin_of(hit), hit["step"]) == (fault, 2)


def test_a_thread_that_runs_beside_the_training_is_unchecked(capfd):
    class Waiting(nn.Linear):
        def forward(self, x):
            thread = threading.Thread(target=mlp(), args=(x,))
            thread.start()
            thread.join()
            return super().forward(x)

    debug(lambda: train(Waiting(4, 1), 1), level="op")
    assert "unchecked: what other threads ran at the same time" in capfd.readouterr().err


def test_complex_numbers(fine_level, memory):
    class Spectral(nn.Linear):
        def forward(self, x):
            spectrum = torch.fft.rfft(super().forward(x))
            unit = spectrum / spectrum.abs()  # unit
            return torch.fft.irfft(unit)

    [hit] = debug(
        lambda: train(Spectral(4, 4, bias=False), 4, lambda step: batch(step, BACKWARD)), level=fine_level
    )
    assert (origin_of(hit), hit["step"]) == (("div", marked("unit")), 2)


def test_sparse_gradients(fine_level, memory):
    def job():
        model = nn.Sequential(nn.Embedding(5, 4, sparse=True), planted())
        model[0].weight.data[4] = 0
        model[1].requires_grad_(False)
        train(model, 4, lambda step: torch.tensor([1, 4 if step == 2 else 2]))

    [hit] = debug(job, level=fine_level)
    assert (origin_of(hit), hit["step"], hit["tensor"]) == (BACKWARD, 2, "0.weight.grad")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_an_evaluation(fine_level, memory, mode):
    def job():
        with mode():
            return [model(batch(run, FORWARD)).detach() for run in range(4)]

    model = planted().eval()
    [hit] = survive(job, level=fine_level)
    assert (origin_of(hit), hit["run"]) == (FORWARD, 2)
    if (fine_level, memory) != ("op", "reduced"):  # where only a replay has the elements
        assert hit["cause"]["element"][0] == 3 and "in row 3 of the batch" in hit["cause"]["background"]


def test_a_step_that_the_script_skips(fine_level, memory):
    def job():
        model = planted()
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(5):
            if (loss := model(batch(step, FORWARD)).mean()).isfinite():
                loss.backward()
                step_if_finite(model, optimizer)
        return state_of(model)

    assert list(map(origin_of, survive(job, level=fine_level))) == [FORWARD]


def test_gradients_that_the_script_scrubs(fine_level, memory):
    def job():
        model = planted()
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(5):
            model(batch(step, BACKWARD)).mean().backward()
            for each in model.parameters():
                each.grad.nan_to_num_(0, 0, 0)
            step_if_finite(model, optimizer)
        return state_of(model)

    assert list(map(origin_of, survive(job, level=fine_level))) == [BACKWARD]


def classify(model, labels):
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(3):
        functional.cross_entropy(model(batch(step)), labels).backward()
        step_if_finite(model, optimizer)
    with torch.no_grad():
        return model(batch(0))


def test_a_class_that_is_forbidden_by_its_bias(level, memory):
    def job(label):
        model = nn.Linear(4, 3)
        model.bias.data[2] = -math.inf
        return classify(model, torch.full((6,), label))

    # Only an operator shows that the -inf in the evaluation's output is the mask.
    assert not survive(lambda: job(1), unchecked=int(level != "op"), level=level)
    if level != "module":
        [hit] = debug(lambda: job(2), level=level)
        assert "because a mask from the parameter bias has reached it" in hit["cause"]["reason"]


def test_a_division_by_a_python_zero(fine_level, memory):
    [hit] = debug(lambda: (mlp()(batch(0)) / 0.0).sum().backward(), level=fine_level)  # temperature
    assert origin_of(hit) == ("div", marked("temperature"))
    assert "a Python number that is zero" in hit["cause"]["reason"]


def test_a_batch_that_is_spoilt_as_it_is_prepared(fine_level):
    def prepared(step):
        x = batch(step, BACKWARD)
        return x / x.std(-1, keepdim=True)  # normalise

    [hit] = debug(lambda: train(mlp(), 4, prepared), level=fine_level)
    assert (origin_of(hit), hit["step"], hit["cause"]["element"]) == (("div", marked("normalise")), 2, [3, 0])


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (lambda out: functional.cross_entropy(out, torch.full((6,), -100)), "every label is ignore_index"),
        (lambda out: out[:1].std(0).sum(), "the deviation of one element"),
        (
            lambda out: functional.ctc_loss(
                out.view(3, 2, 4).log_softmax(-1), torch.tensor([[1, 2], [1, 2]]), (3, 1), (2, 2)
            ),
            "Sample 1 has an input of length 1, and a target of length 2.",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:std")
def test_losses_that_have_their_own_words(fine_level, loss, words):
    [hit] = debug(lambda: loss(nn.Linear(4, 4)(batch(0))).backward(), level=fine_level)
    assert words in hit["cause"]["reason"]


def test_an_optimizers_moment_that_overflows(level, memory):
    def job():
        model = mlp()
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(4):
            (model(batch(step)).mean() * (1e24 if step == 2 else 1)).backward()
            step_if_finite(model, optimizer)
        return state_of(model, optimizer)

    [hit] = survive(job, level=level)
    assert "Adam's exp_avg_sq for 0.weight, so those weights no longer move" in hit["cause"]["reason"]
    assert (hit["phase"], hit["op"]) == ("optimizer", "Adam" if level == "module" else "addcmul_")


@pytest.mark.parametrize("is_saved", [False, True])
def test_an_average_that_is_never_called(fine_level, is_saved):
    def job():
        model = mlp()
        average, optimizer = copy.deepcopy(model), torch.optim.SGD(model.parameters(), 0.1)
        for step in range(4):
            train(model, 1, optimizer=optimizer)
            for mean, weight in zip(average.state_dict().values(), model.state_dict().values(), strict=True):
                mean.lerp_(weight, 0.1).div_(step - 2.0)  # average
        if is_saved:
            torch.save(average.state_dict(), io.BytesIO())
            raise KeyboardInterrupt  # so that nothing is swept at the end
        return average

    with (
        pytest.raises(KeyboardInterrupt) if is_saved else torch.enable_grad(),
        graphstep.attach(on_hit="continue", level=fine_level) as session,
    ):
        kept = job()  # noqa: F841
    assert {origin_of(hit) for hit in session.hits} == {("div_", marked("average"))}


def test_an_update_by_hand(fine_level, memory):
    def job():
        model = mlp()
        for step in range(3):
            model(batch(step)).mean().backward()
            with torch.no_grad():
                for each in model.parameters():
                    each -= each.grad / (2 - step)  # by hand
            graphstep.step()

    [hit] = debug(job, level=fine_level)
    assert (origin_of(hit), hit["step"]) == (("div", marked("by hand")), 2)


def test_a_gradient_penalty(fine_level):
    def job(scale):
        critic = mlp()
        optimizer = torch.optim.SGD(critic.parameters(), 0.1)
        x = batch(0).requires_grad_()
        [slope] = torch.autograd.grad(critic(x).sum(), x, create_graph=True)
        (scale * slope).square().sum(-1).sqrt().mean().backward()  # penalty
        step_if_finite(critic, optimizer)
        return state_of(critic)

    assert not survive(lambda: job(1), level=fine_level)
    [hit] = survive(lambda: job(0), level=fine_level)
    assert origin_of(hit) == ("SqrtBackward0", marked("penalty"))


def test_the_gradients_of_autograd_grad_are_judged(fine_level):
    model = planted()
    x = batch(2, BACKWARD).requires_grad_()
    [hit] = debug(lambda: torch.autograd.grad(model(x).sum(), x), level=fine_level)
    assert origin_of(hit) == BACKWARD


def test_formulas_that_give_way_to_a_dispatch_mode_keep_their_bits():
    class Products(nn.Linear):
        def forward(self, x):
            return super().forward(x).cumprod(-1)

    def job():
        model = Products(4, 16)
        model(batch(0)).add(1).prod(-1).sum().backward()
        return state_of(model)

    assert not survive(job)


def test_another_dispatch_mode(fine_level):
    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **kwargs or {})

    def job():
        model = planted()
        seen.clear()
        with Counting():
            model(batch(2, FORWARD)).sum().backward()
        return len(seen)

    seen = []
    assert list(map(origin_of, survive(job, level=fine_level))) == [FORWARD]


@pytest.mark.filterwarnings("ignore")
def test_exporting_and_tracing_are_left_alone(level):
    def job():
        model, x = mlp(), batch(0)
        train(model, 1)
        exported = torch.export.export(model, (x,))
        traced = torch.jit.trace(model, x) if hasattr(torch.jit, "trace") else exported.module()
        return [str(node.target) for node in exported.graph.nodes], traced(x), copy.deepcopy(model)(x)

    assert not survive(job, level=level)


def test_attaching_without_a_block_lasts_and_can_be_done_again():
    first = graphstep.attach(on_hit="continue")
    model = planted()
    model(batch(2, FORWARD)).sum().backward()
    second = graphstep.attach(on_hit="continue")
    try:
        model.zero_grad()
        model(batch(2, BACKWARD)).sum().backward()
    finally:
        second.close()
    assert [list(map(origin_of, each.hits)) for each in (first, second)] == [[FORWARD], [BACKWARD]]


def test_a_watch_on_inner_tensors_raises_the_level_and_says_so(capfd):
    assert [hit["tensor"] for hit in debug(lambda: train(mlp(), 1), "max > -9 on loss")] == ["loss"]
    assert [hit["tensor"] for hit in debug(lambda: train(mlp(), 1), "max > -9 kind parameter")][:1] == [
        "0.weight"
    ]
    assert "every operator" not in capfd.readouterr().err
    [hit] = debug(lambda: train(mlp(), 1), "max > -9 op relu")
    assert hit["node"] == "1/relu" and "every operator is observed" in capfd.readouterr().err
