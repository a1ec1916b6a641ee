"""The faults that people hunt in PyTorch, each with its right answer, and training that only looks faulty."""

import math

import graphstep
import pytest
import torch
from jobs import debug, line_of, marked, mlp, origin_of, train
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.usefixtures("memory")


def test_a_clean_forward_with_a_bad_gradient_names_the_backward_and_its_forward_line(fine_level):
    def job():
        x = torch.zeros(3, requires_grad=True)
        squares = (x * x).sum()
        length = squares.sqrt()  # root
        length.backward()

    [hit] = debug(job, level=fine_level)
    assert (hit["op"], hit["phase"], line_of(hit)) == ("SqrtBackward0", "backward", marked("root"))
    assert (hit["tensor"], hit["summary"]["nan"]) == ("x.grad", 3)
    assert "slope of a root is infinite at zero" in hit["cause"]["reason"]
    assert "element" not in hit["cause"] and hit["cause"]["summary"]["posinf"] == 1


@pytest.mark.parametrize("unselected", [0.0, -1.0])
def test_the_unselected_branch_is_silent_in_forward_and_a_fault_in_backward(unselected, fine_level):
    def forward():
        x = torch.tensor([unselected, 2.0], requires_grad=True)
        logs = x.log()  # log
        products = x * logs  # product
        return torch.where(x > 0, products, 0).sum()

    assert not debug(forward, level=fine_level)
    [hit] = debug(lambda: forward().backward(), on_hit="continue", level=fine_level)
    assert (hit["op"], line_of(hit)) == ("MulBackward0", marked("product"))
    source = hit["cause"]["path"][-1]
    assert (source["role"], source["op"], source["phase"], line_of(source)) == (
        "operand",
        "log",
        "forward",
        marked("log"),
    )
    assert f"log at {__file__}:{marked('log')} in the forward pass" in hit["cause"]["background"]


def scaled_training(model, steps, scaler, batch=lambda step: torch.randn(16, 4), take_step=None, fused=False):
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=fused)
    for step in range(steps):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = model(batch(step)).float().square().mean()
        scaler.scale(loss).backward()
        if take_step:
            scaler.unscale_(optimizer)
        (take_step or scaler.step)(optimizer)
        scaler.update()


@pytest.mark.parametrize("fused", [False, True])
def test_steps_that_the_scaler_skips_are_silent_and_counted(level, fused):
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)
    hits = debug(
        lambda: scaled_training(mlp(), 12, scaler, fused=fused),
        "fault",
        "step == 11 on loss",
        level=level,
        on_hit="continue",
    )
    assert scaler.get_scale() <= 2.0**20, "it was to skip some steps"
    assert [hit["watch"] for hit in hits] == ["step == 11 on loss"]


def test_a_loss_that_overflows_before_it_is_scaled_is_a_fault_at_once(level):
    scaler = torch.amp.GradScaler("cpu", init_scale=8)
    [hit] = debug(lambda: scaled_training(mlp(), 10, scaler, lambda _: torch.full((2, 4), 1e6)), level=level)
    assert (hit["step"], hit["phase"], scaler.get_scale()) == (0, "forward", 8)
    op, words = ("Linear", "none of its operands") if level == "module" else ("_to_copy", "65,504")
    assert hit["cause"]["op"] == op and words in hit["cause"]["reason"]


def test_a_scale_that_collapses_is_a_fault(level):
    model, scaler = (
        nn.Sequential(nn.Linear(4, 4).apply(zero), Root()),
        torch.amp.GradScaler("cpu", init_scale=8),
    )
    [hit] = debug(lambda: scaled_training(model, 10, scaler), level=level)
    assert (hit["step"], scaler.get_scale()) == (3, 1)  # 8, 4, 2, and at 1 it would go below
    assert hit["op"] == ("RootBackward" if level == "module" else "SqrtBackward0")


def test_overflowed_gradients_are_a_fault_if_they_are_applied(level):
    model, scaler = mlp(), torch.amp.GradScaler("cpu", init_scale=2.0**30)
    [hit] = debug(
        lambda: scaled_training(model, 3, scaler, take_step=lambda optimizer: optimizer.step()), level=level
    )
    assert (hit["step"], hit["phase"]) == (0, "backward")
    assert all(each.isfinite().all() for each in model.parameters()), "it is caught before the update"


def test_statistics_that_overflow_hit_at_the_write_though_the_loss_is_finite(level):
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 1))

    def job():
        train(model, 5, lambda step: torch.randn(16, 4) * (1e25 if step == 2 else 1))
        model.eval()(torch.randn(2, 4))

    [hit] = debug(job, level=level, on_hit="continue")
    assert (hit["step"], hit["root"], hit["phase"], hit["tensor"]) == (2, "model", "forward", "1.running_var")
    assert hit["op"] == ("BatchNorm1d" if level == "module" else "native_batch_norm")


@pytest.mark.parametrize("foreach", [False, True])
def test_an_epsilon_that_float16_cannot_hold_is_found_in_the_optimizers_division(level, foreach):
    def job():
        model = nn.Linear(2, 1).half()
        optimizer = torch.optim.Adam(model.parameters(), foreach=foreach)
        model(torch.tensor([[0.0, 1.0]]).half()).sum().backward()
        optimizer.step()  # update

    [hit] = debug(job, level=level)
    division = "_foreach_addcdiv_" if foreach else "addcdiv_"
    assert (hit["op"], hit["phase"], line_of(hit)) == (
        "Adam" if level == "module" else division,
        "optimizer",
        marked("update"),
    )
    assert (hit["tensor"], hit["summary"]["nan"]) == ("weight", 1)
    reason, remedy = (
        ("none of its operands", "--level op") if level == "module" else ("zero over zero", "raise eps")
    )
    assert reason in hit["cause"]["reason"] and remedy in hit["cause"]["remedy"]


class Neglected(nn.Module):
    def __init__(self):
        super().__init__()
        names = "detached checkpointed silenced forgotten frozen healthy"
        for name in names.split():
            self.add_module(name, nn.Linear(4, 4, bias=False))
        self.frozen.requires_grad_(False)

    def forward(self, x):
        cut = self.detached(x).detach() + checkpoint(self.checkpointed, x, use_reentrant=True)
        return cut + 0 * self.silenced(x) + self.forgotten(x) + self.frozen(x) + self.healthy(x)


@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_weights_that_never_train_are_told_apart(level):
    model = Neglected()
    optimizer = torch.optim.SGD(
        [p for name, p in model.named_parameters() if "forgotten" not in name], lr=0.1
    )
    hits = debug(lambda: train(model, 2, optimizer=optimizer), "change == 0", level=level, on_hit="continue")
    reasons = {hit["tensor"]: hit["cause"]["reason"] for hit in hits if hit["step"] == 0}
    assert sorted(reasons) == [
        "checkpointed.weight",
        "detached.weight",
        "forgotten.weight",
        "silenced.weight",
    ]
    assert "absent" in reasons["detached.weight"] and "absent" in reasons["checkpointed.weight"]
    assert "zero in every element" in reasons["silenced.weight"]
    assert "never applied" in reasons["forgotten.weight"]


def test_a_bad_batch_is_an_input_even_as_a_view_of_the_data_set(level):
    data = torch.randn(8, 16, 4)
    data[5, 3, 2] = math.nan
    [hit] = debug(lambda: train(mlp(), 8, lambda step: data[step]), level=level, on_hit="continue")
    assert (hit["step"], hit["tensor"], hit["cause"]["op"], hit["cause"]["node"]) == (
        5,
        "loss",
        "Input",
        "input",
    )


def test_a_bad_checkpoint_is_a_parameter(level):
    model = mlp()
    model[2].weight.data[0, 1] = math.inf
    [hit] = debug(lambda: train(model, 2), level=level)
    assert (hit["step"], hit["cause"]["op"], hit["cause"]["node"]) == (0, "Parameter", "2.weight")


def test_the_run_up_shows_an_operand_growing(fine_level):
    def job():
        w = torch.ones(1, requires_grad=True)
        optimizer = torch.optim.SGD([w], lr=1)
        for _ in range(20):
            w.exp().backward(torch.zeros(1))  # exp
            w.grad.fill_(-10)
            optimizer.step()

    [hit] = debug(job, level=fine_level)
    assert (hit["step"], hit["op"], line_of(hit)) == (9, "exp", marked("exp"))  # e^91 is beyond float32
    [run_up] = hit["cause"]["run_up"]
    assert [point["summary"]["max"] for point in run_up["points"]] == [1 + 10 * step for step in range(10)]


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 4)
        self.register_buffer("causal", torch.full((4, 4), -math.inf).triu(1))

    def forward(self, x, keep=None):
        keep = torch.arange(4) < 3 if keep is None else keep
        q = self.project(x)
        scores = (q @ q.mT + self.causal).masked_fill(~keep, -math.inf)
        lowest = torch.where(keep, 0.0, torch.finfo(torch.float32).min)
        weights = (scores + (lowest + lowest)).softmax(-1)  # softmax
        return weights @ x + functional.scaled_dot_product_attention(q, q, x, attn_mask=self.causal)


def test_masks_are_silent(level):
    assert not debug(lambda: train(Attention(), 3, lambda _: torch.randn(2, 4, 4) / 4), level=level)


def test_a_fully_masked_row_is_the_softmaxs_fault(fine_level):
    model = Attention()
    [hit] = debug(lambda: model(torch.randn(1, 4, 4), torch.arange(4) > 0).sum().backward(), level=fine_level)
    assert (hit["op"], line_of(hit)) == ("_softmax", marked("softmax"))
    assert "fully masked" in hit["cause"]["reason"]


def test_noise_that_is_discarded_is_not_taken_for_the_origin(fine_level):
    def job():
        x = torch.tensor([-1.0, 4.0, 9.0], requires_grad=True)
        kept = x.log()[1:]
        (kept - 2).sqrt().sum().backward()  # real

    [hit] = debug(job, level=fine_level)
    assert (hit["op"], line_of(hit)) == ("sqrt", marked("real"))


def test_a_fault_survives_a_write_to_another_part_of_its_tensor(fine_level):
    def job():
        x = torch.tensor([-1.0, 4.0], requires_grad=True)
        y = x.sqrt().clone()  # first
        y[1] = 0
        y.sum().backward()

    [hit] = debug(job, level=fine_level)
    assert (hit["op"], line_of(hit)) == ("sqrt", marked("first"))


@pytest.mark.parametrize("memory", ["at hand"], indirect=True)  # on a device, operands are not read again
def test_a_write_from_outside_pytorch_is_said_to_be_that(fine_level):
    def job():
        y = torch.ones(2, requires_grad=True) * 2
        y.detach().numpy()[0] = math.nan
        y.sum().backward()

    [hit] = debug(job, level=fine_level)
    assert "mul holds NaN at [0], written by something that is not an operator" in hit["cause"]["reason"]


class Wrong(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x + 0  # made

    @staticmethod
    def backward(context, gradient):
        return gradient / 0  # wrong


def test_a_backward_written_by_hand_has_its_own_line_and_then_the_forwards(fine_level):
    [hit] = debug(lambda: Wrong.apply(torch.ones(2, requires_grad=True)).sum().backward(), level=fine_level)
    assert hit["op"] == "WrongBackward"
    assert [each["line"] for each in hit["source"][:2]] == [marked("wrong"), marked("made")]


class Root(nn.Module):
    def forward(self, x):
        return x.abs().sqrt()  # slope


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_fault_inside_a_checkpoint(is_reentrant, fine_level):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.root = nn.Linear(4, 4).apply(zero), Root()

        def forward(self, x):
            return checkpoint(self.root, self.first(x), use_reentrant=is_reentrant)

    [hit] = debug(lambda: train(Model(), 1), level=fine_level)
    assert (hit["op"], line_of(hit)) == ("SqrtBackward0", marked("slope"))
    assert hit["node"].startswith("root/")


def test_the_module_level_names_the_module_in_forward_and_in_backward():
    class Log(nn.Module):
        def forward(self, x):
            return x.log()

    [hit] = debug(lambda: train(nn.Sequential(nn.Linear(4, 4), Log(), nn.Linear(4, 1)), 1), level="module")
    assert (hit["node"], hit["op"], hit["phase"]) == ("1", "Log", "forward")
    [hit] = debug(
        lambda: train(nn.Sequential(nn.Linear(4, 4), Root(), nn.Linear(4, 1)).apply(zero), 1), level="module"
    )
    assert (hit["op"], hit["phase"]) == ("RootBackward", "backward")


def zero(module):
    for parameter in module.parameters():
        nn.init.zeros_(parameter)


@pytest.mark.parametrize("is_within", [True, False])
def test_an_output_that_another_is_computed_from(fine_level, memory, is_within):
    """As a VAE gives its code beside the reconstruction."""

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder, self.decoder = nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x):
            code = self.encoder(x)
            return self.decoder((code * 0).sqrt() if is_within else code), code  # decoding

    def job():
        model = Model()
        out, code = model(torch.randn(3, 4))
        penalty = code.square() if is_within else (code * 0).sqrt()  # penalty
        (out.square().mean() + penalty.mean()).backward()
        model.zero_grad()

    [hit] = debug(job, level=fine_level)
    assert origin_of(hit) == ("SqrtBackward0", marked("decoding" if is_within else "penalty"))


def test_a_minus_infinity_in_an_evaluation_is_unchecked_unless_it_is_seen_to_be_a_mask(level):
    class Logits(nn.Linear):
        def forward(self, x, is_masked):
            y = super().forward(x)
            return y.masked_fill(y < y.max(), -math.inf) if is_masked else (y * 0).log()

    def unchecked(is_masked):
        with graphstep.attach(level=level) as session, torch.no_grad():
            Logits(4, 4)(torch.ones(4), is_masked)
        assert not session.hits
        return session.unchecked_count

    assert (unchecked(False), unchecked(True)) == (1, level != "op")


def test_a_divisor_that_is_computed_from_the_data_in_a_script_named_as_its_model():
    def job():
        vae, mask = nn.Linear(2, 1), torch.tensor([[1.0, 1.0], [0.0, 0.0]])
        ((vae(mask) * mask).sum(1) / mask.sum(1)).mean().backward()

    [hit] = debug(job, name="vae")
    assert (hit["root"], hit["op"]) == ("vae", "div")
    assert hit["cause"]["background"].endswith("loaded or computed outside the model.")
