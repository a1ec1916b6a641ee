"""A replay finds the origin, and the job goes on as it would have. Each test is a way to get that wrong."""

import random
import weakref
from dataclasses import dataclass, field
from types import MethodType

import numpy as np
import pytest
import torch
from jobs import BACKWARD, FORWARD, Root, batch, debug, origin_of, planted, state_of, step_if_finite, survive
from torch import nn
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.usefixtures("memory")
each_fault = pytest.mark.parametrize("fault", [FORWARD, BACKWARD], ids=["forward", "backward"])


def training(make, fault, call=lambda model, x: model(x), extras=lambda model: ()):
    def job():
        model = make()
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(5):
            call(model, batch(step, fault)).square().mean().backward()
            step_if_finite(model, optimizer)
        return state_of(model, optimizer, *extras(model))

    return job


def wrapping(forward, **attributes):
    def make():
        model = type("Model", (nn.Module,), {"forward": forward})()
        model.body = planted()
        for name, value in attributes.items():
            setattr(model, name, value())
        return model

    return make


@each_fault
def test_random_streams(fault):
    def forward(self, x):
        noise = torch.rand(8, generator=self.generator) + torch.rand(8, generator=shared[0]) * 0
        return self.body(x) * noise.mean() * random.random() * np.random.rand()

    def make():
        shared[:] = [torch.Generator().manual_seed(2)]
        return wrapping(forward, generator=lambda: torch.Generator().manual_seed(1))()

    shared = []
    job = training(make, fault, extras=lambda model: [model.generator.get_state(), shared[0].get_state()])
    assert list(map(origin_of, survive(job))) == [fault]


def test_a_dropout_that_decides_the_fault_draws_the_same_numbers():
    def forward(self, x):
        return self.body(x) + self.root(nn.functional.dropout(self.body[0](x) + 9, 0.02)).sum()

    assert {origin_of(hit) for hit in survive(training(wrapping(forward, root=Root), None))} == {BACKWARD}


def test_a_cache_among_the_arguments():
    @dataclass
    class Cache:
        layers: list = field(default_factory=lambda: [{"keys": torch.zeros(0, 4)}])
        seen: int = 0

    def forward(self, x, cache):
        layer = cache.layers[0]
        layer["keys"] = torch.cat([layer["keys"], x])
        cache.seen += len(x)
        return self.body(layer["keys"][-len(x) :]) + cache.seen

    def job():
        model, cache = wrapping(forward)().eval(), Cache()
        with torch.no_grad():
            return [model(batch(step, FORWARD), cache) for step in range(5)], vars(cache)

    [hit] = survive(job)
    assert (origin_of(hit), hit["root"], hit["run"]) == (FORWARD, "model.eval", 2)


@each_fault
def test_buffers_and_a_backward_pass_that_is_still_to_come(fault):
    def forward(self, x):
        self.queue[self.place] = x[0]
        self.place += 1
        self.calls += 1
        self.log.append(len(self.log))
        return self.body(x) + self.norm(x).sum() + self.queue[:8].sum()

    def make():
        model = wrapping(
            forward, norm=lambda: nn.BatchNorm1d(4), place=lambda: torch.tensor(0), calls=int, log=list
        )()
        model.register_buffer("queue", torch.zeros(1 << 15, 4))  # too large to be cloned
        return model

    job = training(make, fault, extras=lambda model: [model.place, model.calls, model.log])
    assert list(map(origin_of, survive(job))) == [fault]


@each_fault
def test_a_counter_that_decides_the_fault(fault):
    def forward(self, x):
        self.calls += 1
        return self.body(batch(self.calls, fault, at=3))

    assert list(map(origin_of, survive(training(wrapping(forward, calls=int), None)))) == [fault]


auxiliary, forward_calls = [], 0


@each_fault
def test_global_variables(fault):
    def forward(self, x):
        global forward_calls
        forward_calls += 1
        auxiliary.append(self.body[0](x).square().mean())
        return self.body(x)

    def make():
        global forward_calls
        forward_calls = 0
        return wrapping(forward)()

    job = training(
        make, fault, lambda model, x: model(x) + auxiliary.pop(), lambda _: [forward_calls, len(auxiliary)]
    )
    assert list(map(origin_of, survive(job))) == [fault]


@each_fault
def test_a_hook_that_collects_an_auxiliary_loss(fault):
    def make():
        model = planted()
        model[0].register_forward_hook(lambda _, inputs, out: collected.append(out.square().mean()))
        return model

    collected = []
    job = training(make, fault, lambda model, x: model(x) + collected.pop(), lambda _: [len(collected)])
    assert list(map(origin_of, survive(job))) == [fault]


def test_a_fault_in_a_hook_is_replayed_only_in_a_job_that_is_ending():
    def make():
        model = planted()
        model[0].register_forward_hook(lambda _, inputs, out: Root()(out) if out.max() > 100 else None)
        model[1] = nn.Identity()
        return model

    [hit] = survive(training(make, FORWARD))
    assert hit["cause"]["unsure"] and "remedy" not in hit["cause"]
    assert "could not reproduce" in hit["cause"]["reason"] and "hooks" in hit["cause"]["reason"]
    assert list(map(origin_of, debug(training(make, FORWARD)))) == [FORWARD]


def test_a_fault_that_does_not_repeat_is_unsure_and_the_next_is_caught_as_it_happens():
    def forward(self, x):
        return self.body(x * next(factors))

    def job():
        nonlocal factors
        factors, model = iter([1, 1e5, 1, 1, 1, 1, 1e5, 1]), wrapping(forward)()
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for _ in range(7):
            model(batch(0)).mean().backward()
            step_if_finite(model, optimizer)

    factors = None
    first, second = debug(job, on_hit="continue")
    assert first["cause"]["unsure"] and "its replay was clean" in first["cause"]["reason"]
    assert origin_of(second) == FORWARD


@each_fault
@pytest.mark.parametrize("around", ["eval", "flag", "functional_call", "bound"])
def test_what_is_set_around_the_call(around, fault):
    def forward(self, x):
        return self.body(x if self.is_on and not self.training else x.sign() + 0.5)

    def call(model, x):
        model.is_on = True
        model.eval()
        if around == "functional_call":
            out = torch.func.functional_call(model, {"body.0.weight": model.body[0].weight * 2}, x)
        else:
            out = model(x)
        if around == "eval":
            model.train()
        model.is_on = around != "flag"
        return out

    def make():
        model = wrapping(forward)()
        if around == "bound":  # as Accelerate does
            model.forward = MethodType(torch.autocast("cpu", enabled=False)(forward), model)
        return model

    assert list(map(origin_of, survive(training(make, fault, call)))) == [fault]


@each_fault
@pytest.mark.parametrize("change", ["in the call", "afterwards", "by numpy"])
def test_an_argument_that_is_changed(change, fault):
    def forward(self, x):
        out = self.body(x * 1)
        if change == "in the call":
            x.fill_(1)
        return out

    def call(model, x):
        reused[:] = x.numpy()
        out = model(x := torch.from_numpy(reused))
        if change == "afterwards":
            x.fill_(1)
        reused[:] = 1
        return out

    reused = np.zeros((6, 4), np.float32)
    assert list(map(origin_of, survive(training(wrapping(forward), fault, call)))) == [fault]


def test_an_argument_that_cannot_be_copied_is_replayed_only_in_a_job_that_is_ending():
    def call(model, x):
        return model(x, stream)

    def make():
        nonlocal stream
        stream = iter(range(100))
        return wrapping(lambda self, x, numbers: self.body(x) + next(numbers))()

    stream = None
    [hit] = survive(training(make, FORWARD, call))
    assert "a replay might change its argument of the type range_iterator" in hit["cause"]["reason"]
    assert list(map(origin_of, debug(training(make, FORWARD, call)))) == [FORWARD]


def test_an_optimizer_that_steps_in_a_backward_hook(memory):
    def job():
        model = planted()
        optimizers = {each: torch.optim.Adam([each]) for each in model.parameters()}

        def step(parameter):
            optimizers[parameter].step()
            optimizers[parameter].zero_grad()

        for parameter in model.parameters():
            parameter.register_post_accumulate_grad_hook(step)
        for number in range(3):
            model(batch(number, BACKWARD)).square().mean().backward()
        return state_of(model, *optimizers.values())

    hit, *_ = survive(job)
    assert hit["step"] == 2
    if memory == "at hand":
        assert origin_of(hit) == BACKWARD
    else:  # a device is not waited for in each hook
        assert "its weights have since been spoilt" in hit["cause"]["reason"]


@each_fault
def test_one_bad_micro_batch(fault):
    def job():
        model = planted()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(3):
            for part in range(3):
                model(batch(3 * step + part, fault, at=4)).square().mean().backward()
            step_if_finite(model, optimizer)
        return state_of(model)

    [hit] = survive(job)
    assert (origin_of(hit), hit["step"], hit["run"]) == (fault, 1, 4)


def test_gradients_that_overflow_only_in_their_sum(memory):
    def job():
        model = nn.Linear(1, 1, bias=False).half()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(2):
            model(torch.full((1, 1), 40_000.0).half()).sum().backward()
        step_if_finite(model, optimizer)
        optimizer.step()
        return state_of(model)

    [hit] = survive(job)
    assert (origin_of(hit)[0], hit["tensor"]) == ("AccumulateGrad", "weight.grad")
    assert "above 65,504" in hit["cause"]["reason"]


def test_gradients_whose_norm_overflows_are_no_fault():
    def job():
        model = nn.Linear(4, 4, bias=False)
        optimizer = torch.optim.SGD(model.parameters(), 1e-30)
        model(torch.full((1, 4), 1e30)).sum().backward()
        optimizer.step()
        return state_of(model)

    assert not survive(job)


@each_fault
@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("where", ["inside", "around"])
def test_checkpointing(where, is_reentrant, fault):
    def forward(self, x):
        return checkpoint(self.body[1:], self.body[0](x), use_reentrant=is_reentrant)

    def around(model, x):
        return checkpoint(model, x.requires_grad_(), use_reentrant=is_reentrant)

    job = training(wrapping(forward), fault) if where == "inside" else training(planted, fault, around)
    assert list(map(origin_of, survive(job))) == [fault]


@each_fault
def test_a_gan_whose_generator_is_at_fault(fault):
    def job():
        generator, critic = planted(), nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))
        forging, judging = (torch.optim.Adam(each.parameters()) for each in (generator, critic))
        for step in range(5):
            fake = generator(batch(step, fault))
            (critic(fake.detach()).mean() - critic(torch.randn(6, 1)).mean()).backward()
            step_if_finite(critic, judging)
            (-critic(fake * 2)).mean().backward()
            critic.zero_grad()
            step_if_finite(generator, forging)
        return state_of(generator, critic, forging, judging)

    [hit] = survive(job)
    assert (origin_of(hit), hit["root"]) == (fault, "generator")


def test_a_fault_in_the_backward_of_a_later_model_that_is_frozen():
    def job():
        first, frozen = nn.Linear(4, 4, bias=False), planted().requires_grad_(False)
        optimizer = torch.optim.SGD(first.parameters(), 0.1)
        for step in range(4):
            frozen(first(batch(step, BACKWARD))).sum().backward()
            step_if_finite(first, optimizer)
        return state_of(first)

    [hit] = survive(job)
    assert (origin_of(hit), hit["root"]) == (BACKWARD, "frozen")


def test_a_model_that_puts_up_with_missing_values_is_not_blamed_on_its_input():
    def call(model, x):
        x[0, 0] = torch.nan
        return model(x)

    make = wrapping(lambda self, x: self.body(x.nan_to_num(1)))
    assert list(map(origin_of, survive(training(make, FORWARD, call)))) == [FORWARD]


def test_a_tensor_that_a_call_leaves_in_an_attribute():
    def forward(self, x):
        self.penalty = self.body(x).mean()
        return self.body[0](x).tanh()

    job = training(wrapping(forward), FORWARD, lambda model, x: model(x).mean() + model.penalty)
    assert list(map(origin_of, survive(job))) == [FORWARD]


def test_a_fault_that_goes_on_is_one_hit_and_is_seldom_replayed():
    model, calls = planted(), iter(range(1000))
    model.forward = MethodType(lambda self, x: (next(calls), nn.Sequential.forward(self, x))[1], model)
    with torch.no_grad():
        hits = debug(lambda: [model(batch(0, FORWARD, at=0)) for _ in range(100)], on_hit="continue")
    assert list(map(origin_of, hits)) == [FORWARD] and next(calls) < 110


def test_a_healthy_job_is_never_run_twice_and_holds_nothing():
    model, calls, kept = planted(), iter(range(1000)), []
    model.forward = MethodType(lambda self, x: (next(calls), nn.Sequential.forward(self, x))[1], model)

    def job():
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(3):
            upstream = (batch(step).requires_grad_() * 2).exp()
            out = model(upstream)
            out.register_hook(lambda gradient: kept.append(gradient.untyped_storage()._weak_ref()))
            kept.append(upstream.untyped_storage()._weak_ref())
            out.square().mean().backward()
            optimizer.step()
        del upstream, out
        assert all(map(torch.UntypedStorage._expired, kept))

    assert not debug(job) and next(calls) == 3


def test_an_attribute_that_cannot_be_copied():
    """A LightningModule's trainer has such."""

    class Trainer:
        pass

    def job():
        model, trainer = planted(), Trainer()
        model.trainer = weakref.proxy(trainer)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(4):
            model(batch(step, BACKWARD)).mean().backward()
            step_if_finite(model, optimizer)
        return state_of(model)

    [hit] = survive(job)
    assert origin_of(hit) == BACKWARD
