"""What is seen of tensors, and that seeing changes nothing."""

import math

import graphstep
import numpy as np
import pytest
import torch
from jobs import debug, mlp, train
from torch import nn

VIEWS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.permute(2, 0, 1),
    "strided": lambda x: x[::2, 1:, ::3],
    "rows": lambda x: x[:, :, 5:],
    "expanded": lambda x: x[:, :1, :40].expand(-1, 7, -1),
}


@pytest.mark.usefixtures("memory")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("view", VIEWS)
def test_summaries_agree_with_numpy(dtype, view):
    whole = (torch.randn(5, 3, 3000, generator=torch.Generator().manual_seed(1)) * 3 + 1).to(dtype)
    whole[::2, :, 6:10] = 0
    whole[0, :, 12], whole[2, :, 15], whole[4, :, 18] = math.nan, math.inf, -math.inf
    x = VIEWS[view](whole)
    [hit] = debug(lambda: nn.PReLU().to(dtype)(x), "absmean > 0 and within(-1, 2) > 0 kind input")

    numbers = x.double().numpy()
    finite = numbers[np.isfinite(numbers)]
    counts = [
        numbers.size,
        *(test(numbers).sum() for test in (np.isnan, np.isposinf, np.isneginf)),
        (numbers == 0).sum(),
    ]
    summary = hit["summary"]
    assert [summary[key] for key in ("count", "nan", "posinf", "neginf", "zeros")] == counts
    assert (summary["min"], summary["max"], hit["shape"]) == (finite.min(), finite.max(), list(x.shape))
    expected = finite.mean(), finite.std(), np.abs(finite).mean(), ((numbers >= -1) & (numbers <= 2)).mean()
    assert [summary["mean"], summary["std"], *(each["actual"] for each in hit["readings"])] == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.usefixtures("memory")
def test_change_is_relative_to_the_weights_before_each_update(level):
    model = nn.Linear(2, 1, bias=False)
    nn.init.constant_(model.weight, 4)

    def job():
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        for _ in range(2):
            optimizer.zero_grad()
            model(torch.tensor([1.0, -3.0])).sum().backward()
            optimizer.step()

    hits = debug(job, "change > 0", level=level, on_hit="continue")
    assert [hit["readings"][0]["actual"] for hit in hits] == pytest.approx(
        [2 / 4, 2 / 5]
    )  # from [4, 4] and [3, 7]


def test_uninitialised_memory_and_views_are_not_looked_at():
    class Careless(nn.Linear):
        def forward(self, x):
            for _ in range(20):
                torch.full((64,), math.nan, dtype=torch.float64).untyped_storage()
            room = x.new_empty(64, dtype=torch.float64)
            return room.view(8, 8).t().copy_(x)

    hits = debug(lambda: Careless(1, 1)(torch.ones(8)), "step == 0 kind activation", on_hit="continue")
    assert [hit["op"] for hit in hits] == ["full"] * 20 + ["copy_"]
    assert hits[-1]["summary"]["nan"] == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_results_and_random_streams_are_the_same_bits(level, memory, dtype):
    def job():
        torch.manual_seed(3)
        convolution = nn.Sequential(nn.Conv1d(6, 6, 3, padding=1), nn.BatchNorm1d(6), nn.ReLU(inplace=True))
        model = nn.Sequential(
            convolution, nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Dropout()
        )
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(3):
            with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
                model(torch.randn(4, 6, 8)).square().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()
        return [*model.state_dict().values(), torch.get_rng_state()]

    plain = job()
    for watches in ["fault"], ["fault", "change < 0"], ["fault", "absmean < 0"]:
        with graphstep.attach(watch=watches, level=level):
            watched = job()
        assert all(torch.equal(a, b) for a, b in zip(plain, watched, strict=True))


@pytest.mark.filterwarnings("ignore")
def test_tensors_that_cannot_be_read_do_not_break_the_job(level, memory):
    def job():
        table = nn.Embedding(10, 4, sparse=True)
        train(table, 2, lambda _: torch.tensor([1, 2]))
        train(mlp().to("meta"), 2, lambda _: torch.empty(3, 4, device="meta"))
        linear = nn.Linear(4, 4)
        torch.sparse.mm(torch.eye(4).to_sparse(), linear(torch.ones(4, 4))).sum().backward()
        torch.fft.fft(linear(torch.ones(4))).abs().sum().backward()
        torch.vmap(torch.func.grad(lambda x: linear(x).sum()))(torch.ones(2, 4))
        for layout in torch.strided, torch.jagged:
            linear(torch.nested.nested_tensor([torch.ones(2, 4), torch.ones(3, 4)], layout=layout))
        linear(torch.ones([1] * 13 + [4])), linear(torch.ones(0, 4))
        train(nn.LazyLinear(2), 2)
        with torch.inference_mode():
            linear(torch.ones(4, 4).t()).t().reshape(-1).double()
        torch.ones(1, requires_grad=True).log().reciprocal().backward()

    [hit] = debug(job, "fault", "absmean > 1e9", "change > 1e9", level=level)
    assert hit["op"] == ("Loss" if level == "module" else "reciprocal")


def test_no_tensor_is_kept_alive(level):
    model, storages = mlp(), []
    model[1].register_forward_hook(lambda _, inputs, out: storages.append(out.untyped_storage()._weak_ref()))

    def job():
        train(model, 2)
        assert [torch.UntypedStorage._expired(each) for each in storages] == [True, True]

    debug(job, "fault", "nan", level=level)
    assert len(storages) == 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["recurrent", "scripted", "normalised", "tied"])
def test_less_usual_models_train_to_the_same_bits(level, kind):
    if kind == "scripted" and not hasattr(torch.jit, "script"):
        pytest.skip("this release has no TorchScript compiler")

    def job():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
        if kind == "recurrent":
            model = nn.LSTM(4, 4, 2)
            model.register_forward_hook(lambda _, inputs, out: out[0])
        elif kind == "scripted":
            model = torch.jit.script(model)
        elif kind == "normalised":
            nn.utils.parametrizations.spectral_norm(model[0])
        else:
            model[1].weight = model[0].weight
        train(model, 2)
        return model.state_dict().values()

    with graphstep.attach(level=level):
        watched = job()
    assert all(torch.equal(a, b) for a, b in zip(job(), watched, strict=True))


def test_everything_is_put_back_afterwards():
    def hooked():
        return (
            nn.Module._call_impl,
            torch.autograd.backward,
            torch.compile,
            nn.utils.clip_grad_norm_,
            torch._C._len_torch_dispatch_stack(),
        )

    before = hooked()
    with pytest.raises(KeyError), graphstep.attach():
        assert hooked() != before
        with pytest.raises(RuntimeError, match="attached already"), graphstep.attach():
            pass
        raise KeyError
    assert hooked() == before


def test_what_is_saved_at_a_hit_runs_the_step_again(tmp_path, level):
    def build():
        model = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
        return model, torch.optim.Adam(model.parameters(), lr=0.1)

    def one_step(model, optimizer, x):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    def job():
        for _ in range(4):
            one_step(model, optimizer, torch.randn(8, 2))

    model, optimizer = build()
    debug(
        job, "change > 0 and step == 2 on 3.bias", level=level, save_on_hit=tmp_path
    )  # the last to be updated
    saved = torch.load(tmp_path / "step-2.pt")
    again, its_optimizer = build()
    again.load_state_dict(saved["weights"]["model"])
    its_optimizer.load_state_dict(saved["optimizers"][0])
    [run] = saved["runs"]
    torch.set_rng_state(run["random"]["torch"])
    one_step(again, its_optimizer, *run["args"])
    assert all(torch.equal(again.state_dict()[name], tensor) for name, tensor in model.state_dict().items())
