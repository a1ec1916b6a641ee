"""An error that ends the job gets its operator, its operands, and the bad row or the new shape."""

import graphstep
import pytest
import torch
from jobs import FORWARD, batch, marked, mlp, origin_of, planted, train
from torch import nn
from torch.nn import functional


@pytest.fixture
def fail(fine_level, capfd):
    def run(job):
        with pytest.raises(Exception) as raised, graphstep.attach(level=fine_level) as session:  # noqa: B017
            job()
        return "\n".join(getattr(raised.value, "__notes__", [capfd.readouterr().err])), session.hits

    return run


def test_a_label_that_is_out_of_range(fail):
    labels = torch.tensor([0, 1, -100, 3, 0, 0])
    notes, hits = fail(lambda: functional.cross_entropy(nn.Linear(4, 3)(batch(0)), labels))  # label
    assert "nll_loss_forward failed. Its target [3] is 3, in row 3, which is not from 0 to 2." in notes
    assert "int64[6] from the input labels" in notes and f"{__file__}:{marked('label')}" in notes and not hits


def test_a_token_that_is_out_of_range_within_the_model(fail):
    class Model(nn.Embedding):
        def forward(self, tokens):
            return super().forward(tokens + 1)  # token

    notes, _ = fail(lambda: Model(10, 4)(torch.tensor([[1, 2], [3, 9]])))
    assert "embedding failed. Its indices [1, 1] is 10, in row 1" in notes
    assert f"int64[2, 2] from add at {__file__}:{marked('token')}" in notes


def test_a_shape_that_has_changed(fail):
    model = nn.Sequential(nn.Tanh(), mlp())
    notes, _ = fail(lambda: train(model, 3, lambda step: torch.ones(6, 3 if step == 2 else 4)))
    assert "addmm failed" in notes and "float32[6, 3] from tanh" in notes
    assert "input has the shape [6, 3], and had [6, 4] the time before." in notes


def test_an_error_that_pytorch_raises_before_it_dispatches(fail):
    labels = torch.zeros(5, dtype=torch.long)
    notes, _ = fail(lambda: functional.cross_entropy(nn.Linear(4, 3)(batch(0)), labels))
    assert "cross_entropy failed. It took float32[6, 3] from " in notes and "int64[5] from the input" in notes


def test_the_scripts_own_error_about_its_loss(fail):
    def job():
        if not planted()(batch(2, FORWARD)).mean().isfinite():
            raise RuntimeError("the loss is not finite")

    notes, [hit] = fail(job)
    assert origin_of(hit) == FORWARD and "a negative number has no square root" in notes


def test_sampling_from_rows_that_are_all_masked(fail):
    def job():
        with torch.no_grad():
            logits = nn.Linear(4, 3)(batch(0))
            masked = logits.masked_fill(logits < 99, -torch.inf)  # masker
            torch.multinomial(masked.softmax(-1), 1)

    notes, [hit] = fail(job)
    assert "multinomial failed" in notes and "fully masked" in notes
    assert f"a mask, from masked_fill at {__file__}:{marked('masker')}" in hit["cause"]["background"]


def test_an_error_that_the_script_catches_leaves_no_mark(fail):
    def job():
        model = mlp()
        with pytest.raises(RuntimeError):
            model(torch.ones(2, 3))
        train(model, 1)
        raise KeyError

    assert fail(job) == ("", [])
