"""torch.compile: the same graphs and bits when healthy, and the operator from an eager replay when not."""

import graphstep
import pytest
import torch
from jobs import (
    BACKWARD,
    FORWARD,
    batch,
    debug,
    mlp,
    origin_of,
    planted,
    state_of,
    step_if_finite,
    survive,
    train,
)
from torch._dynamo.backends.common import aot_autograd

pytestmark = pytest.mark.filterwarnings("ignore")

WAYS = "module", "in place", "blocks", "forward", "function", "step", "optimizer"


def compiled_job(way, fault, graphs):
    def keep(graph, inputs):
        graphs.append(graph.code)
        return graph

    def job():
        torch.compiler.reset()
        options = {
            "backend": aot_autograd(fw_compiler=keep, bw_compiler=keep),
            "fullgraph": way not in ("step", "optimizer"),
        }
        model = run = planted()
        optimizer = torch.optim.Adam(model.parameters())

        def loss_of(x):
            return run(x).square().mean()

        def take_step(x):
            loss_of(x).backward()

        if way == "module":
            run = torch.compile(model, **options)
        elif way == "in place":
            model.compile(**options)
        elif way == "blocks":
            model[1] = torch.compile(model[1], **options)
        elif way == "forward":
            model[1].forward = torch.compile(model[1].forward, **options)
        elif way == "function":
            loss_of = torch.compile(loss_of, **options)
        elif way == "step":
            take_step = torch.compile(lambda x: model(x).square().mean().backward(), **options)
        else:
            optimizer.step = torch.compile(optimizer.step, **options)
        for step in range(4):
            take_step(batch(step, fault))
            step_if_finite(model, optimizer)
        return state_of(model, optimizer)

    return job


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("fault", [FORWARD, BACKWARD], ids=["forward", "backward"])
def test_it_compiles_the_same_graphs_and_a_fault_gets_its_operator(way, fault):
    graphs = []
    [hit] = survive(compiled_job(way, fault, graphs))
    assert graphs and graphs[: len(graphs) // 2] == graphs[len(graphs) // 2 :]
    assert (origin_of(hit), hit["step"]) == (fault, 2)


@pytest.mark.parametrize("way", ["module", "in place", "function", "optimizer"])
def test_at_the_other_levels(way):
    graphs = []
    [hit] = debug(compiled_job(way, FORWARD, graphs), level="op")
    assert (origin_of(hit), hit["step"], graphs) == (FORWARD, 2, [])
    [hit] = debug(compiled_job(way, FORWARD, graphs), level="module")
    assert graphs and hit["tensor"] == "loss"


def test_a_function_that_was_compiled_before_attaching(level):
    torch.compiler.reset()
    model, graphs = planted(), []
    run = torch.compile(
        lambda x: model(x), backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    [hit] = debug(lambda: train(run, 4, lambda step: batch(step, FORWARD), optimizer), level=level)
    assert (len(graphs), hit["step"]) == (1, 2) and (level == "module" or origin_of(hit) == FORWARD)


def test_compiled_code_is_blamed_only_if_it_repeats_what_eager_code_does_not():
    def miscompile(graph, inputs):
        return lambda *args: [each / 0 for each in graph(*args)]

    torch.compiler.reset()
    [hit] = debug(lambda: train(torch.compile(mlp(), backend=miscompile), 1))
    assert not hit["cause"]["unsure"] and "The compiled code does that again" in hit["cause"]["reason"]
    [hit] = debug(lambda: train(torch.compile(planted(), backend=miscompile), 1))  # which has dropout
    assert hit["cause"]["unsure"]


def test_flex_attention(level):
    flex = pytest.importorskip("torch.nn.attention.flex_attention").flex_attention

    class Attention(torch.nn.Linear):
        def forward(self, x):
            query = super().forward(x).view(1, 1, 6, 16)
            return flex(query, query, query)

    def job():
        with torch.no_grad():
            query = Attention(4, 16)(batch(0))
            return flex(query, query, query)

    assert not survive(job, level=level)


def test_what_was_compiled_in_a_session_runs_after_it():
    with graphstep.attach():
        double = torch.compile(lambda x: x * 2, backend="eager")
    assert double(torch.ones(1)) == 2
