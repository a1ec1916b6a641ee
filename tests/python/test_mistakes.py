"""Each rule speaks, at the right line, and is silent on what only looks like its mistake."""

import inspect
import json
import signal
import sys

import graphstep
import mistaken
import pytest
import torch
from graphstep.pytorch.mistakes import RULES
from jobs import HERE, LOOPBACK, TORCHRUN, debug, events_of, is_same, launch, line_of, marked

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WAYS = ["auto", "op", "module", "device", "compiled"]


def compiled(model):
    return torch.compile(model, backend="aot_eager")


@pytest.fixture
def mistakes_of(capfd, monkeypatch):
    def run(job, way):
        torch.compiler.reset()
        if way == "device":
            monkeypatch.setenv("GRAPHSTEP_CPU_AS_DEVICE", "1")
        level = way if way in ("op", "module") else "auto"
        assert not debug(
            lambda: job(compiled if way == "compiled" else lambda model: model), level=level, json=True
        )
        out, err = capfd.readouterr()
        assert "unchecked" not in err
        return [event for event in map(json.loads, out.splitlines()) if event["event"] == "mistake"]

    return run


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", mistaken.MISTAKEN)
def test_a_mistake_is_reported_once(mistakes_of, name, way):
    rule, job = mistaken.MISTAKEN[name]
    line = inspect.signature(job).parameters.get("line")
    if (rule, way) == ("stale-autocast", "compiled"):  # compiled code casts the weights anew in each call
        assert mistakes_of(job, way) == []
        return
    is_unobserved = way == "module" or (name == "broadcast_in_forward" and way in ("auto", "device"))
    if (
        rule == "outer-broadcast"
        and is_unobserved
        and not hasattr(torch.autograd.graph.Node, "_input_metadata")
    ):
        pytest.skip("this release's autograd does not tell shapes")
    [found] = mistakes_of(job, way)
    assert (found["rule"], line_of(found)) == (
        rule,
        marked(line.default if line else name, mistaken.__file__),
    )
    assert found["tensor"] and found["reason"] and found["remedy"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", mistaken.HEALTHY)
def test_a_look_alike_is_left_alone(mistakes_of, name, way):
    assert mistakes_of(mistaken.HEALTHY[name], way) == []


def test_each_rule_of_one_process_has_three_forms():
    rules = [rule for rule, _ in mistaken.MISTAKEN.values()]
    assert {rule for rule in RULES if rules.count(rule) < 3} == {"replicas-differ", "same-batch-on-ranks"}


@pytest.mark.parametrize("name", ["unused_head", "detached", "softmax_in_forward", "gan"])
def test_looking_for_mistakes_changes_no_bit(name):
    job = mistaken.HEALTHY.get(name) or mistaken.MISTAKEN[name][1]
    models = []
    torch.manual_seed(0)
    job(lambda model: models.append(model) or model)
    debug(lambda: job(lambda model: models.append(model) or model))
    assert is_same(*(each.state_dict() for each in models))
    assert not torch.is_anomaly_enabled()


def test_the_watch_makes_it_a_hit_that_ends_the_job(capfd):
    with graphstep.attach(watch="mistake") as session, pytest.raises(graphstep.Halted):
        mistaken.MISTAKEN["never_cleared"][1](lambda model: model)
    [hit] = session.hits
    assert (hit["node"], hit["step"]) == ("gradients-not-cleared", 3)
    assert line_of(hit) == marked("never_cleared", mistaken.__file__)
    assert capfd.readouterr().out.count("are not cleared") == 1


def test_the_server_keeps_mistakes_and_the_status_is_the_scripts(rig):
    rig.serve()
    job = launch(rig, "mistake.py", "--json", "--server", rig.grpc, "--no-wait")
    job.finish()
    [printed] = [each | {"target": "mistake"} for each in events_of(job) if each["event"] == "mistake"]
    assert rig.json("hits") == [printed]
    rig.server.signal(signal.SIGTERM)
    rig.server.finish()
    rig.serve()
    assert rig.json("hits") == [printed]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("detached", "absent"),
        ("limit_of_zero", "clipped away"),
        ("rate_of_zero", "learning rate is 0"),
        ("float32_tiny_rate", "too small to change it"),
        ("new_head", "never applied"),
    ],
)
def test_why_a_weight_does_not_change(fine_level, name, words):
    job = mistaken.MISTAKEN[name][1]
    watch = "change == 0 for 3 steps on body.weight,2.weight"
    [hit] = debug(lambda: job(lambda model: model), watch, level=fine_level)[:1]
    assert words in hit["cause"]["reason"]


@pytest.mark.skipif(torch.__version__ < "2.6", reason="FSDP2 ran only on GPUs")
def test_the_mistakes_of_ranks(rig):
    script, found = HERE / "scripts" / "replicas.py", {}
    for event in events_of(rig.start(*TORCHRUN, script, program=sys.executable, **LOOPBACK).finish()):
        if event["event"] == "job":
            found[event["name"]] = mistakes = []
        elif event["event"] != "end":
            mistakes.append((event.get("rule"), line_of(event)))
    differ, same = (
        [("replicas-differ", marked("step", script))],
        [("same-batch-on-ranks", marked("call", script))],
    )
    assert found == (
        dict.fromkeys(["ddp", "fsdp", "tensor-parallel"], [])
        | dict.fromkeys(["bypass", "no-sync", "own-rate"], differ)
        | dict.fromkeys(["same-seed", "no-sampler", "fsdp-same-seed"], same)
    )
