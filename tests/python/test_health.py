"""The health record of a PyTorch job has the script's own numbers."""

import pytest
import records
import torch
from jobs import debug, mlp, train
from torch import nn


@pytest.fixture
def record_of(tmp_path):
    def run(job, **options):
        assert not debug(job, record=tmp_path / "run.health", **options)
        return records.read(tmp_path / "run.health")

    return run


def close(numbers):
    return pytest.approx(dict(enumerate(numbers)) if isinstance(numbers, list) else numbers, rel=1e-4)


@pytest.mark.parametrize("has_scaler", [False, True])
@pytest.mark.parametrize("division", ["none", "by count", "by tokens"])
def test_the_loss_and_the_gradients_are_unscaled(record_of, level, memory, has_scaler, division):
    losses, norms, rates, scales = [], [], [], []

    def job():
        model, scaler = mlp(), torch.amp.GradScaler("cpu", growth_interval=2, enabled=has_scaler)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        for count in 3, 3, 3, 2:  # the last, as at the end of an epoch
            sums, rows = [], torch.tensor(8 * count)
            for _ in range(count):
                squares = model(torch.randn(8, 4)).square()
                loss = squares.sum() / rows if division == "by tokens" else squares.mean()
                scaler.scale(loss / 3 if division == "by count" else loss).backward()
                sums.append(squares.sum().item())
            scaler.unscale_(optimizer)
            losses.append(sum(sums) / rows.item())
            norms.append(model[0].weight.grad.norm().item())
            rates.append(schedule.get_last_lr()[0]), scales.append(scaler.get_scale())
            nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
            scaler.step(optimizer), scaler.update(), optimizer.zero_grad(), schedule.step()

    record = record_of(job, level=level)
    assert [values for (kind, _), values in record.items() if kind == "loss"] == [close(losses)]
    assert record["gradient_norm", "0.weight"] == close(norms)
    assert record["learning_rate", "SGD"] == close(rates)
    assert record.get(("loss_scale", "")) == (close(scales) if has_scaler else None)
    assert len(record["step_time", ""]) == 4


def test_weights_updates_and_outputs(record_of, level, memory):
    norms, ratios, outputs = [], {}, []

    def job():
        model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4), nn.Tanh(), nn.Linear(4, 1))
        with torch.no_grad():
            model[0].bias[:2], model[0].bias[2:], model[2].bias[0] = -100, 3, 100
            model[2].weight /= 10
        model[4].requires_grad_(False)
        model[0].register_forward_hook(
            lambda _, inputs, out: outputs.append(out.square().mean().sqrt().item())
        )
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(11):
            before = model[0].weight.detach().clone()
            train(model, 1, optimizer=optimizer)
            norms.append(model[0].weight.norm().item())
            ratios[step] = ((model[0].weight - before).norm() / before.norm()).item()

    record = record_of(job, level=level)
    assert record["weight_norm", "0.weight"] == close(norms)
    assert record["update_ratio", "0.weight"] == close({step: ratios[step] for step in (0, 10)})
    assert record["update_ratio", "4.weight"] == {0: 0, 10: 0}
    assert record["output_rms", "0"] == close({step: outputs[step] for step in (0, 10)})
    assert record["dead_share", "1"] == record["saturated_share", "3"] == {0: 0.25, 10: 0.25}


def test_each_loss_of_a_gan_has_its_series_and_its_own_gradients(record_of):
    expected = {"real": [], "fake": [], "norm": []}

    def job():
        generator, critic = nn.Linear(4, 4), nn.Linear(4, 1)
        optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (generator, critic)]
        for _ in range(3):
            critic.zero_grad()
            real = (critic(torch.randn(8, 4)) - critic(generator(torch.randn(8, 4)).detach())).mean()
            real.backward()
            expected["norm"].append(critic.weight.grad.norm().item())
            optimizers[1].step()
            generator.zero_grad()
            fake = critic(generator(torch.randn(8, 4))).mean()
            fake.backward()
            optimizers[0].step()
            expected["real"].append(real.item()), expected["fake"].append(fake.item())

    record = record_of(job)
    assert record["loss", "real"] == close(expected["real"])
    assert record["loss", "fake"] == close(expected["fake"])
    assert record["gradient_norm", "weight"] == close(expected["norm"])


def test_updates_by_hand_make_steps(record_of, level):
    losses = []

    def job():
        model = mlp()
        for _ in range(4):
            model.zero_grad()
            (loss := model(torch.randn(8, 4)).square().mean()).backward()
            losses.append(loss.item())
            for each in model.parameters():
                each.data.add_(each.grad, alpha=-0.1)

    record = record_of(job, level=level)
    assert record["loss", "loss"] == close(losses)
    assert len(record["gradient_norm", "0.weight"]) == 4


def test_a_layer_that_no_optimizer_has_still_shows_its_gradient(record_of):
    def job():
        model = mlp()
        train(model, 3, optimizer=torch.optim.SGD(model[2].parameters(), lr=0.1))

    assert list(record_of(job)["gradient_norm", "0.weight"]) == [0, 1, 2]


def test_a_pinned_loss_is_not_scaled():
    losses = []

    def job():
        model, scaler = mlp(), torch.amp.GradScaler("cpu")
        losses.append(model(torch.randn(8, 4)).square().mean())
        scaler.scale(losses[0]).backward()

    [hit] = debug(job, "max > 0 on loss")
    assert hit["summary"]["max"] == pytest.approx(losses[0].item())
