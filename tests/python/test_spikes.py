"""Was it the batch, or the update?"""

import pytest
import torch
from jobs import debug, events_of, launch
from torch import nn
from torch.nn import functional

AT = 60


def training(upset=lambda **_: None, *, regresses=False, rows=lambda step: 32, steps=AT + 4, rate=3e-3):
    """`upset` is given what it may spoil, before each step."""

    def job():
        model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4))
        optimizer, truth = torch.optim.Adam(model.parameters(), rate), torch.randn(8, 4)
        for step in range(steps):
            x = torch.randn(rows(step), 8)
            labels = x @ truth if regresses else (x @ truth).argmax(1)
            upset(step=step, x=x, labels=labels, optimizer=optimizer, model=model)
            optimizer.zero_grad()
            (functional.mse_loss if regresses else functional.cross_entropy)(model(x), labels).backward()
            optimizer.step()

    return job


def cause_of(job, **options):
    hit = debug(job, "spike", **options)[0]
    assert hit["tensor"] == "loss"
    return hit["step"], hit["cause"]


def test_a_row_of_the_input(level, memory):
    def upset(step, x, **_):
        x[7] *= -1000 if step == AT else 1

    step, cause = cause_of(training(upset), level=level)
    assert (step, cause["step"], cause["op"], cause["element"][0]) == (AT, AT, "Input", 7)
    assert cause["reason"].startswith("It was the batch.")


def test_a_row_of_the_targets(fine_level, memory):
    def upset(step, labels, **_):
        labels[5] *= 25 if step == AT else 1

    step, cause = cause_of(training(upset, regresses=True), level=fine_level)
    assert (step, cause["tensor"], cause["element"][0]) == (AT, "labels", 5)


def test_a_wrong_label_of_a_model_that_is_sure(memory):
    def job():
        model, optimizer = nn.Linear(4, 4), None
        with torch.no_grad():
            model.weight.copy_(60 * torch.eye(4))
        optimizer = torch.optim.SGD(model.parameters(), 1e-3)
        for step in range(AT + 1):
            labels = torch.randint(4, (32,))
            x = functional.one_hot(labels, 4).float()
            labels[9] = (labels[9] + (step == AT)) % 4
            optimizer.zero_grad()
            (functional.cross_entropy(model(x), labels) + 0.1).backward()
            optimizer.step()

    step, cause = cause_of(job)
    assert (step, cause["op"], cause["tensor"], cause["element"]) == (AT, "Input", "labels", [9])


def test_a_whole_batch_that_was_not_normalised():
    def upset(step, x, **_):
        x *= -255 if step == AT else 1

    _, cause = cause_of(training(upset))
    assert cause["op"] == "Input" and "All of input is large" in cause["reason"]


def test_an_update_with_a_large_learning_rate(level, memory):
    def upset(step, optimizer, **_):
        optimizer.param_groups[0]["lr"] = 3 if step == AT else 3e-3

    step, cause = cause_of(training(upset), level=level)
    assert (step, cause["step"], cause["op"]) == (AT + 1, AT, "Parameter")
    assert f"jumped at step {AT}." in cause["reason"]
    assert "The learning rate went from about 0.003 to 3." in cause["reason"]


def test_an_update_from_spoilt_optimizer_state():
    def upset(step, optimizer, model, **_):
        if step == AT:
            optimizer.state[model[2].weight]["exp_avg"] += 50

    _, cause = cause_of(training(upset))
    assert (cause["step"], cause["tensor"]) == (AT, "2.weight")
    assert "optimizer's state" in cause["reason"]


def test_updates_that_grow_with_the_learning_rate():
    def upset(step, optimizer, **_):
        optimizer.param_groups[0]["lr"] = 3e-3 * 1.3 ** max(step - AT, 0)

    _, cause = cause_of(training(upset, steps=2 * AT))
    assert AT < cause["step"] < AT + 12
    assert "have grown since" in cause["reason"] and "learning rate went" in cause["reason"]


def test_with_no_evidence_the_cause_is_unsure():
    def upset(step, labels, **_):
        labels *= -1 if step == 200 else 1

    _, cause = cause_of(training(upset, regresses=True, steps=201, rate=0.01))
    assert cause["unsure"] and "remedy" not in cause


def warm_up(step, optimizer, **_):
    optimizer.param_groups[0]["lr"] = 0.02 * min(step / 200, 1)


def evaluate(step, model, x, **_):
    with torch.no_grad():
        model(1000 * x).square().mean()


def layer_by_layer():
    for layer in nn.Linear(8, 8), nn.Linear(8, 8):
        optimizer = torch.optim.SGD(layer.parameters(), lr=0.3)
        for _ in range(70):
            optimizer.zero_grad()
            (layer.forward(torch.randn(32, 8)).square().mean() + 0.01).backward()
            optimizer.step()


@pytest.mark.parametrize(
    "job",
    [
        training(warm_up, steps=300),
        training(rows=lambda step: 1, steps=600),
        training(rows=lambda step: 64 if step % 25 else 1, steps=300, regresses=True),
        training(evaluate),
        layer_by_layer,
    ],
    ids=["warm-up", "batches of one", "a short batch ends each epoch", "evaluation", "the next layer"],
)
def test_what_is_no_spike(job):
    assert not debug(job, "spike")


def test_a_nan_after_a_climb_says_where_that_began(fine_level):
    def upset(step, model, **_):
        model[2].weight.data *= 10 if step >= 30 else 1

    [hit] = debug(training(upset, steps=100), level=fine_level)
    assert "It began at about step 30 in 2.weight, whose norm" in hit["cause"]["background"]


def test_the_batch_outlasts_the_job(rig):
    rig.serve()
    job = launch(
        rig,
        "spike.py",
        "--json",
        "--watch",
        "spike",
        "--on-hit",
        "continue",
        "--server",
        rig.grpc,
        "--no-wait",
    )
    job.finish(3)
    [hit] = [each for each in events_of(job) if each["event"] == "hit"]
    [tensor] = rig.json("print", "input", "--slice", "7", "--step", str(hit["step"]))
    assert tensor["values"] == [1000] * 4
