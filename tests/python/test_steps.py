"""Roots, runs and steps, and when gradients are shown to watches."""

import graphstep
import pytest
import torch
from jobs import debug, line_of, marked, mlp, train
from torch import nn


def places(hits):
    return [(hit["root"], hit["step"], hit["run"]) for hit in hits]


def test_a_gan_is_two_roots_and_one_step_for_each_round(level):
    def job():
        generator, critic = nn.Linear(2, 4), mlp()
        forging, judging = (torch.optim.SGD(each.parameters(), lr=0.1) for each in (generator, critic))
        for _ in range(3):
            fake = generator(torch.randn(8, 2))
            (critic(fake.detach()).mean() - critic(torch.randn(8, 4)).mean()).backward()
            judging.step()
            (-critic(fake)).mean().backward()
            forging.step()

    hits = debug(
        job,
        "step >= 0 on loss kind activation",
        "step >= 0 on weight.grad root generator",
        level=level,
        on_hit="continue",
    )
    expected = [
        place
        for step in range(3)
        for place in [
            ("critic", step, 3 * step + 1),
            ("critic", step, 3 * step + 2),
            ("generator", step, step),
        ]
    ]
    assert places(hits) == expected


def test_an_optimizer_that_is_never_used_holds_no_step_back():
    def job():
        model = mlp()
        spare = torch.optim.Adam(model.parameters())  # noqa: F841
        train(model, 3)

    assert [hit["step"] for hit in debug(job, "step >= 0 on loss", on_hit="continue")] == [0, 1, 2]


def test_accumulation_is_runs_of_one_step_and_evaluation_a_root_of_its_own(level):
    def job():
        model, criterion = mlp(), nn.MSELoss()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(2):
            for _ in range(2):
                criterion(model(torch.randn(3, 4)), torch.zeros(3, 1)).backward()
            optimizer.step()
        with torch.no_grad():
            model(torch.randn(3, 4))

    hits = debug(job, "step >= 0 on input", level=level, on_hit="continue")
    assert places(hits) == [
        ("model", 0, 0),
        ("model", 0, 1),
        ("model", 1, 2),
        ("model", 1, 3),
        ("model.eval", 2, 0),
    ]


def test_parts_that_a_method_calls_belong_to_their_owners_root():
    class Coder(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder, self.decoder = nn.Linear(4, 2), nn.Linear(2, 4)

        def round_trip(self, x):
            return self.decoder(self.encoder(x))

    coder = Coder()
    hits = debug(
        lambda: [coder.round_trip(torch.randn(1, 4)) for _ in range(2)],
        "step >= 0 op addmm kind activation",
        on_hit="continue",
    )
    assert [(hit["root"], hit["run"], hit["node"]) for hit in hits] == [
        ("coder", run, f"{part}/addmm") for run in (0, 1) for part in ("encoder", "decoder")
    ]


def test_naming_a_root_and_marking_steps_by_hand():
    def job():
        model = mlp()
        graphstep.name_root(model, "student")
        for _ in range(2):
            graphstep.step()
            train(model, 2)
        with pytest.raises(ValueError, match="before it is first called"):
            graphstep.name_root(model, "late")

    assert places(debug(job, "step >= 0 on loss", on_hit="continue")) == [
        ("student", 1, 0),
        ("student", 1, 1),
        ("student", 2, 2),
        ("student", 2, 3),
    ]
    graphstep.step()  # which does nothing outside


def test_a_designated_optimizer_ends_the_step():
    def job():
        first, second = mlp(), mlp()
        optimizer = torch.optim.SGD(first.parameters(), lr=0.1)
        graphstep.step_with(optimizer)
        train(second, 2)
        train(first, 2, optimizer=optimizer)

    assert [hit["step"] for hit in debug(job, "step >= 0 on loss", on_hit="continue")] == [0, 0, 0, 1]


@pytest.mark.usefixtures("memory")
@pytest.mark.parametrize("clip", ["norm", "value", "closure", "fused"])
def test_thresholds_see_gradients_summed_and_unscaled_but_not_clipped(level, clip):
    def job():
        model = nn.Linear(1, 1, bias=False)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, fused=clip == "fused")
        scaler = torch.amp.GradScaler("cpu", 1024, enabled=clip != "closure")

        def accumulate():
            for x in 30.0, 40.0:
                scaler.scale(model(torch.tensor([x])).sum()).backward()

        if clip == "closure":
            return optimizer.step(accumulate)
        accumulate()
        if clip != "fused":
            scaler.unscale_(optimizer)
            getattr(nn.utils, f"clip_grad_{clip}_")(model.parameters(), 1)
        scaler.step(optimizer)

    hits = debug(job, "absmax > 2 kind gradient", level=level, on_hit="continue")
    assert [(hit["tensor"], hit["summary"]["max"]) for hit in hits] == [("weight.grad", 70)]


def test_clipping_by_hand_comes_after_the_thresholds_too():
    def job():
        w = torch.ones(1, requires_grad=True)
        (w * 50).sum().backward()
        w.grad.clamp_(-1, 1)

    assert [hit["summary"]["max"] for hit in debug(job, "max > 0 on w.grad", on_hit="continue")] == [50]


def test_an_activations_gradient_is_named_after_it(level):
    def job():
        model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
        (model(torch.ones(1, 2)) * torch.tensor([3.0, 5.0])).sum().backward()

    name = "1.grad" if level == "module" else "1/tanh.grad"
    [hit] = debug(job, f"step == 0 on {name}", level=level, on_hit="continue")
    assert (hit["kind"], hit["phase"], hit["summary"]["min"], hit["summary"]["max"]) == (
        "gradient",
        "backward",
        3,
        5,
    )


def test_the_graph_may_change_and_each_node_keeps_its_own_line():
    class Branching(nn.Linear):
        def forward(self, x):
            if x.sum() > 0:
                return x * self.bias  # one
            return x * self.weight  # other

    model = Branching(1, 1)
    hits = debug(
        lambda: [model(torch.tensor([sign])) for sign in (1.0, -1.0, 1.0)],
        "run >= 0 op Mul kind activation",
        on_hit="continue",
    )
    assert [(hit["node"], line_of(hit)) for hit in hits] == [
        ("mul", marked("one")),
        ("mul_1", marked("other")),
        ("mul", marked("one")),
    ]
    assert all("/torch/" not in each["file"] for hit in hits for each in hit["source"])


def test_a_module_that_is_called_but_not_held_joins_its_caller(level):
    class Borrower(nn.Linear):
        def forward(self, x):
            return teachers[0](x)

    teachers = [nn.Sequential(nn.Linear(4, 4))]
    teachers[0][0].bias.data[0] = torch.nan
    [hit] = debug(lambda: train(Borrower(1, 1), 1), level=level)
    assert (hit["root"], hit["cause"]["node"]) == ("model", "Sequential.0.bias")
