"""Small training jobs: with each mistake in several forms, and healthy ones that look like them.

A mistaken one has `# NAME` at the end of the line that is to be named.
"""

import copy

import torch
from torch import nn
from torch.nn import functional
from torch.optim import SGD, Adam
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.checkpoint import checkpoint

MISTAKEN, HEALTHY = {}, {}
STEPS = 20


def mistake(rule):
    return lambda job: MISTAKEN.setdefault(job.__name__, (rule, job))


def healthy(job):
    return HEALTHY.setdefault(job.__name__, job)


def net(outputs=4, *middle):
    return nn.Sequential(nn.Linear(6, 8), *middle, nn.Tanh(), nn.Linear(8, outputs))


def moody():
    return net(4, nn.BatchNorm1d(8), nn.Dropout(0.1))


def batches(steps=STEPS):
    for _ in range(steps):
        x = torch.randn(16, 6)
        yield x, x[:, :4].argmax(1)


def error(model, x, y):
    return functional.cross_entropy(model(x), y)


def fit(model, optimizer=None, loss_of=error, steps=STEPS, after=lambda: None, clip=lambda: None):
    optimizer = optimizer or Adam(model.parameters())
    for x, y in batches(steps):
        optimizer.zero_grad()
        loss_of(model, x, y).backward()  # fit backward
        clip()
        optimizer.step()  # fit step
        after()


class Pair(nn.Module):
    def __init__(self, join):
        super().__init__()
        self.body, self.head, self.extra, self.join = nn.Linear(6, 8), nn.Linear(8, 4), nn.Linear(8, 2), join

    def forward(self, x):
        return self.join(self, x)


# ---- Clearing


@mistake("gradients-not-cleared")
def never_cleared(run):
    model = run(net())
    optimizer = Adam(model.parameters())
    for x, y in batches():
        error(model, x, y).backward()
        optimizer.step()  # never_cleared


@mistake("gradients-not-cleared")
def wrong_optimizer_cleared(run):
    first, second = run(net(6)), net()
    optimizers = Adam(first.parameters()), Adam(second.parameters())
    for x, y in batches():
        optimizers[0].zero_grad()
        error(second, first(x), y).backward()
        optimizers[0].step()
        optimizers[1].step()  # wrong_optimizer_cleared


@mistake("gradients-not-cleared")
def temperature_not_cleared(run):
    model, temperature = run(net()), nn.Parameter(torch.ones(()))
    optimizer = SGD([*model.parameters(), temperature], lr=0.01)
    for x, y in batches():
        model.zero_grad()
        functional.cross_entropy(model(x) / temperature, y).backward()
        optimizer.step()  # temperature_not_cleared


@mistake("gradients-cleared-early")
def cleared_within_accumulation(run):
    model = run(net())
    optimizer = Adam(model.parameters())
    for index, (x, y) in enumerate(batches(24)):
        optimizer.zero_grad()  # cleared_within_accumulation
        error(model, x, y).backward()
        if index % 3 == 2:
            optimizer.step()


@mistake("gradients-cleared-early")
def cleared_before_the_step(run):
    model = run(net())
    optimizer = Adam(model.parameters())
    for x, y in batches():
        error(model, x, y).backward()
        model.zero_grad(set_to_none=False)  # cleared_before_the_step
        optimizer.step()


@mistake("gradients-cleared-early")
def never_stepped(run):
    model = run(net())
    optimizer = Adam(model.parameters())
    for x, y in batches(60):
        optimizer.zero_grad()  # never_stepped
        error(model, x, y).backward()


@healthy
def accumulation(run):
    model = run(net())
    optimizer = Adam(model.parameters())
    for index, (x, y) in enumerate(batches(30)):
        (error(model, x, y) / 3).backward()
        if index % 3 == 2:
            nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)


@healthy
def cleared_through_data(run):
    model = run(net())
    optimizer = Adam(model.parameters())
    for x, y in batches():
        error(model, x, y).backward()
        optimizer.step()
        for each in model.parameters():
            each.grad.data.zero_()


@healthy
def gan(run):
    generator, critic = run(net(6, nn.BatchNorm1d(8))), net(1, nn.Dropout(0.1))
    optimizers = Adam(generator.parameters()), Adam(critic.parameters())
    for step, (x, _) in enumerate(batches(32)):
        critic.zero_grad(set_to_none=False)
        functional.softplus(-critic(x)).mean().backward()
        functional.softplus(critic(generator(x).detach())).mean().backward()
        optimizers[1].step()
        generator.zero_grad()
        functional.softplus(-critic(generator(x))).mean().backward()
        optimizers[0].step()
        if step % 12 == 5:
            with torch.no_grad():
                generator(torch.randn(4, 6))


@healthy
def skipping_scaler(run):
    model, scaler = run(net()), torch.amp.GradScaler("cpu", init_scale=2.0**127, growth_interval=1)
    optimizer = Adam(model.parameters())
    for x, y in batches():
        optimizer.zero_grad()
        scaler.scale(error(model, 100 * x, y) / 2).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimizer)
        scaler.update()


@healthy
def skipping_guard(run):
    model = run(net())
    optimizer = Adam(model.parameters())
    for index, (x, y) in enumerate(batches(30)):
        optimizer.zero_grad()
        error(model, x, y).backward()
        if index % 4:
            optimizer.step()


@healthy
def adversarial_examples(run):
    model = run(net())
    optimizer = Adam(model.parameters())
    for x, y in batches():
        for is_attack in True, False:
            optimizer.zero_grad()
            error(model, x.requires_grad_(is_attack), y).backward()
            x = (x + 0.01 * x.grad.sign()).detach() if is_attack else x
        optimizer.step()


# ---- Reach


@mistake("not-in-optimizer")
def new_head(run, line="fit step"):
    model = net()
    optimizer = Adam(model.parameters())
    model[-1] = nn.Linear(8, 5)
    fit(run(model), optimizer)


@mistake("not-in-optimizer")
def copied_model(run, line="fit step"):
    model = net()
    fit(run(copy.deepcopy(model)), Adam(model.parameters()))


@mistake("not-in-optimizer")
def loose_temperature(run, line="fit step"):
    temperature = nn.Parameter(torch.ones(()))
    fit(run(net()), loss_of=lambda model, x, y: functional.cross_entropy(model(x) / temperature, y))


@healthy
def frozen_layers(run):
    model = net()
    model[0].requires_grad_(False)
    fit(run(model))


@healthy
def only_the_head_is_given(run):
    model = net()
    fit(run(model), Adam(model[-1].parameters()))


@healthy
def teacher_and_average(run):
    student, teacher, average = run(moody()), moody(), moody()

    def distil(model, x, y):
        with torch.no_grad():
            soft = average(x).softmax(1)
        return functional.cross_entropy(model(x), soft) + functional.mse_loss(model(x), teacher(x))

    fit(student, loss_of=distil)


@healthy
def head_updated_by_hand(run):
    model = net()

    def update():
        for each in model[-1].parameters():
            each.data -= 0.1 * each.grad
            each.grad = None

    fit(run(model), Adam(model[0].parameters()), after=update)


@mistake("no-gradient")
def detached(run):
    fit(run(Pair(lambda self, x: self.head(self.body(x).tanh().detach()))))  # detached


@mistake("no-gradient")
def under_no_grad(run):
    def join(self, x):
        with torch.no_grad():
            features = self.body(x)  # under_no_grad
        return self.head(features)

    fit(run(Pair(join)))


@mistake("no-gradient")
def reentrant_checkpoint(run):
    fit(Pair(lambda self, x: self.head(checkpoint(self.body, x, use_reentrant=True))))  # reentrant_checkpoint


@healthy
def unused_head(run):
    def join(self, x):
        features = self.body(x)
        return self.head(features), self.extra(features)

    fit(run(Pair(join)), loss_of=lambda model, x, y: functional.cross_entropy(model(x)[0], y))


@healthy
def expert_that_is_not_chosen(run):
    def join(self, x):
        features = self.body(x)
        return self.head(features) * (self.extra(features).amax(1, keepdim=True) > -1e9)

    fit(run(Pair(join)))


# ---- Updates


@mistake("update-lost-to-rounding")
def bfloat16_norm(run, line="fit step"):
    model = net(4, nn.LayerNorm(8)).bfloat16()
    fit(run(model), Adam(model.parameters(), 1e-3), lambda model, x, y: error(model, x.bfloat16(), y))


@mistake("update-lost-to-rounding")
def float16_sgd(run, line="fit step"):
    model = net().half()
    fit(run(model), SGD(model.parameters(), 1e-6), lambda model, x, y: error(model, x.half(), y))


@mistake("update-lost-to-rounding")
def float32_tiny_rate(run, line="fit step"):
    model = net()
    fit(run(model), SGD(model.parameters(), 1e-12))


@healthy
def bfloat16_warm_up(run):
    model = net(4, nn.LayerNorm(8)).bfloat16()
    schedule = LambdaLR(optimizer := Adam(model.parameters(), 0.02), lambda step: step / 1000)
    fit(run(model), optimizer, lambda model, x, y: error(model, x.bfloat16(), y), 30, schedule.step)


@healthy
def master_weights(run):
    model = net(4, nn.LayerNorm(8)).bfloat16()
    pairs = [(each, each.detach().float().requires_grad_()) for each in model.parameters()]
    optimizer, model = Adam([master for _, master in pairs], 1e-4), run(model)
    for x, y in batches():
        error(model, x.bfloat16(), y).backward()
        for weight, master in pairs:
            master.grad, weight.grad = weight.grad.float(), None
        optimizer.step()
        for weight, master in pairs:
            weight.data.copy_(master)


@healthy
def bias_before_batch_norm(run):
    model = moody()
    fit(run(model), SGD(model.parameters(), 0.01))


@mistake("zero-learning-rate")
def rate_of_zero(run, line="fit step"):
    model = net()
    fit(run(model), Adam(model.parameters(), 0))


@mistake("zero-learning-rate")
def warm_up_that_never_steps(run, line="fit step"):
    model = net()
    LambdaLR(optimizer := Adam(model.parameters()), lambda step: step / 10)
    fit(run(model), optimizer)


@mistake("zero-learning-rate")
def decay_that_is_too_short(run, line="fit step"):
    model = net()
    schedule = LambdaLR(optimizer := Adam(model.parameters()), lambda step: max(1 - step / 5, 0))
    fit(run(model), optimizer, steps=30, after=schedule.step)


@healthy
def warm_up_and_decay(run):
    model = net()
    schedule = LambdaLR(
        optimizer := Adam(model.parameters()), lambda step: max(min(step - 2, 25 - step), 0) / 10
    )
    fit(run(model), optimizer, steps=30, after=schedule.step)


@healthy
def group_frozen_by_its_rate(run):
    model = net()
    fit(run(model), Adam([{"params": model[0].parameters(), "lr": 0}, {"params": model[-1].parameters()}]))


@mistake("clipped-away")
def limit_of_zero(run):
    model = run(net())
    fit(model, clip=lambda: nn.utils.clip_grad_norm_(model.parameters(), 0))  # limit_of_zero


@mistake("clipped-away")
def negative_value(run):
    model = run(net())
    fit(model, clip=lambda: nn.utils.clip_grad_value_(model.parameters(), clip_value=-1))  # negative_value


@mistake("clipped-away")
def norm_that_overflows(run):
    model = run(net())
    fit(
        model,
        loss_of=lambda model, x, y: error(model, x, y) * 1e25,
        clip=lambda: nn.utils.clip_grad_norm_(model.parameters(), 1),  # norm_that_overflows
    )


# ---- Losses


@mistake("squashed-twice")
def softmax_outside(run):
    def loss_of(model, x, y):
        return functional.cross_entropy(model(x).softmax(1), y)  # softmax_outside

    fit(run(net()), loss_of=loss_of)


@mistake("squashed-twice")
def softmax_in_forward(run):
    def join(self, x):
        return functional.softmax(self.head(self.body(x)), -1).view(-1, 4)  # softmax_in_forward

    fit(run(Pair(join)))


@mistake("squashed-twice")
def sigmoid_and_loss_in_forward(run):
    def join(self, x):
        scores = self.head(self.body(x)).sigmoid()  # sigmoid_and_loss_in_forward
        return functional.binary_cross_entropy_with_logits(scores[:, 0], (x[:, 0] > 0).float())

    fit(run(Pair(join)), loss_of=lambda model, x, y: model(x))


@healthy
def soft_targets(run):
    def loss_of(model, x, y):
        return functional.cross_entropy(model(x), model(-x).softmax(1))

    fit(run(net()), loss_of=loss_of)


@healthy
def log_softmax_twice(run):
    fit(run(nn.Sequential(net(), nn.LogSoftmax(1))))


@healthy
def sigmoid_and_its_own_loss(run):
    model = run(nn.Sequential(net(), nn.Sigmoid()))
    fit(model, loss_of=lambda model, x, y: functional.binary_cross_entropy(model(x), (x[:, :4] > 0).float()))


@mistake("outer-broadcast")
def column_less_vector(run):
    fit(run(net(1)), loss_of=lambda model, x, y: ((model(x) - x[:, 0]) ** 2).mean())  # column_less_vector


@mistake("outer-broadcast")
def vector_and_column_in_mse(run):
    def loss_of(model, x, y):
        return functional.mse_loss(model(x).squeeze(), x[:, :1])  # vector_and_column_in_mse

    fit(run(net(1)), loss_of=loss_of)


@mistake("outer-broadcast")
def broadcast_in_forward(run):
    def join(self, x):
        return (x[:, 0] - self.head(self.body(x)).sum(1, keepdim=True)).abs().mean()  # broadcast_in_forward

    fit(run(Pair(join)), loss_of=lambda model, x, y: model(x))


@healthy
def pairwise_distances(run):
    def loss_of(model, x, y):
        out, target = model(x), x[:, :1]
        flat = out.squeeze(1)
        ranking = functional.relu(1 - (out - flat) * (target - target.T).sign()).mean()
        return ranking + (flat[:, None] - x[:, 0]).abs().mean() - (out - out.T).abs().mean() / 2

    fit(run(net(1)), loss_of=loss_of)


@healthy
def contrastive(run):
    def loss_of(model, x, y):
        similarity = model(x) @ model(x + 0.1).T
        logits = similarity - similarity.amax(1, keepdim=True).detach()
        return -(logits - logits.exp().sum(1, keepdim=True).log()).diagonal().mean()

    fit(run(net()), loss_of=loss_of)


# ---- Modes


def validate(model):
    with torch.no_grad():
        for x, _ in batches(2):
            model(x)  # validate


@mistake("wrong-mode")
def left_in_eval(run):
    model = run(moody())
    optimizer = Adam(model.parameters())
    for _ in range(2):
        for x, y in batches(5):
            optimizer.zero_grad()
            functional.cross_entropy(model(x), y).backward()  # left_in_eval
            optimizer.step()
        validate(model.eval())


@mistake("wrong-mode")
def tested_with_dropout(run, line="validate"):
    fit(model := run(net(4, nn.Dropout(0.5))), steps=4)
    validate(model)


@mistake("wrong-mode")
def validated_with_batch_statistics(run, line="validate"):
    model = run(net(4, nn.BatchNorm1d(8)))
    optimizer = Adam(model.parameters())
    for _ in range(2):
        fit(model, optimizer, steps=10)
        validate(model)


@healthy
def frozen_batch_norm(run):
    model = moody()
    optimizer, called = Adam(model.parameters()), run(model)
    for _ in range(2):
        model.train()[1].eval()
        fit(called, optimizer, steps=6)
        validate(called.eval())


@healthy
def validation_that_has_no_mode(run):
    fit(model := run(net()), steps=4)
    validate(model)


@healthy
def monte_carlo_dropout(run):
    fit(model := run(moody()), steps=4)
    x = torch.randn(16, 6)
    with torch.no_grad():
        torch.stack([model(x) for _ in range(4)])


@mistake("stale-autocast")
def autocast_around_the_loop(run, line="fit backward"):
    with torch.autocast("cpu"):
        fit(run(net()))


@mistake("stale-autocast")
def autocast_as_a_decorator(run, line="fit backward"):
    torch.autocast("cpu", torch.float16)(fit)(run(net()))


@mistake("stale-autocast")
def autocast_within_a_disabled_one(run, line="fit backward"):
    with torch.autocast("cpu", enabled=False):
        fit(run(net()), loss_of=torch.autocast("cpu")(error))


@healthy
def autocast_with_no_cache(run):
    with torch.autocast("cpu", cache_enabled=False):
        fit(run(net()))


@healthy
def autocast_around_each_whole_step(run):
    model = run(net())
    optimizer = Adam(model.parameters())
    for _ in range(6):
        with torch.autocast("cpu"):
            fit(model, optimizer, steps=1)
