"""A simulated job, debugged from the command line. Expected values are numpy's."""

import itertools
import socket
import time

import grpc
import numpy as np
import pytest
from certificates import issue
from harness import eventually, only

from mindspore.job import Job
from mindspore.network import (
    GRADIENT,
    LOG,
    LOSS,
    MATMUL,
    RELU,
    SCORES,
    SIGMOID,
    TANH,
    UPDATE,
    Network,
    expected,
    graph,
    node,
    put,
)
from mindspore.wire import pack

TURNS = [0, 1] * 4
GPUS = {
    "gpu": {},
    "gpu that dumps": {"dumps": True},
    "gpu that counts first": {"counts_first": True},
    "older gpu": {"dumps": True, "counts_first": True},
}
DEVICES = GPUS | {"ascend": {"backend": "Ascend"}}
each_gpu = pytest.mark.parametrize("device", GPUS.values(), ids=GPUS)
each_device = pytest.mark.parametrize("device", DEVICES.values(), ids=DEVICES)


@pytest.fixture
def start(rig):
    """Starts a job, and waits until it is a target."""
    rig.address, jobs = rig.serve("--mindspore", "127.0.0.1:0").first_event()["mindspore"], []

    def start(schedule=TURNS, prepare=lambda job: None, **settings):
        jobs.append(job := Job(rig.address, schedule, **settings))
        prepare(job)
        job.start()
        eventually(
            lambda: sum(t["state"] != "running" or not job.greets for t in rig.json("targets")) == len(jobs)
        )
        return job

    yield start
    for job in jobs:
        job.channel.close()
        assert job.finish() in ("done", "exit", "cut off")


def place(event):
    return event["step"], event["root"], event["run"], event["node"]


def values(rig, *arguments):
    return np.float32(only(rig.json("print", *arguments), "tensor")["values"])


def run_to_the_end(rig):
    while not any(event["event"] == "end" for event in rig.json("continue")):
        pass
    return [event for event in rig.json("hits") if event["event"] == "hit"]


def unchecked(rig):
    return {e["what"]: e["reason"] for e in rig.json("where") if e["event"] == "unchecked"}


@each_device
def test_a_nan_is_found_and_explained_while_two_roots_take_turns(rig, start, device):
    job, steps = start(spoil=put(2, -1), **device), expected(TURNS, put(2, -1))
    assert only(rig.json("where"), "stop")["reason"] == "start"
    assert only(rig.json("targets"), "target")["notes"] == [f"MindSpore 2.0.0 on {job.backend}, device 0"]
    rig.json("watch", "add", "fault")

    assert place(only(rig.json("step", "--steps", 2), "stop")) == (1, "graph_1", 0, SIGMOID)
    assert only(rig.json("targets"), "target")["roots"] == ["graph_0", "graph_1"]
    assert np.array_equal(values(rig, SCORES), steps[1][SCORES])
    assert "running root alone" in rig.error("print", LOG)
    if job.reloads:  # another root's
        assert np.array_equal(values(rig, "moments.fc.weight"), steps[0]["moments.fc.weight"])
    assert place(only(rig.json("step", "--root"), "stop")) == (2, "graph_0", 1, UPDATE)
    assert np.array_equal(values(rig, "fc.weight"), steps[2]["fc.weight"])
    assert np.array_equal(values(rig, "fc.weight", "--previous"), steps[0]["fc.weight"])

    hit = only(rig.json("continue"), "hit")
    assert place(hit) == (4, "graph_0", 2, LOG)
    assert hit["summary"]["nan"] == 1 and hit["summary"]["std"] == pytest.approx(np.nanstd(steps[4][LOG]))
    assert [(line["file"], line["line"]) for line in hit["source"]] == [
        ("/home/my work/net (new).py", 12),
        ("/home/my work/train.py", 40),
    ]
    assert np.array_equal(values(rig, "Log-op0:0", "--slice", "2"), steps[4][LOG][2], equal_nan=True)

    assert list(map(place, run_to_the_end(rig))) == [place(hit)]  # all that followed had this one cause
    assert job.finish() == "done" and only(rig.json("where"), "end")["steps"] == len(TURNS)
    cause = only(rig.json("why"), "cause")
    assert (cause["node"], cause["element"]) == (LOG, [2, 1])
    assert ("Log(-1)" in cause["reason"]) == (job.backend == "GPU")  # Ascend keeps no inputs


@each_gpu
def test_steps_are_counted_alike_in_either_order(rig, start, device):
    job = start([0] * 4, spoil=put(2, -1), **device)
    assert place(only(rig.json("step", "--steps", 1), "stop")) == (0, "graph_0", 0, UPDATE)
    assert job.network.runs == 1
    rig.json("watch", "add", "nan kind activation")
    events = rig.json("continue")
    assert place(only(events, "hit")) == place(only(events, "stop")) == (2, "graph_0", 2, LOG)
    assert place(only(rig.json("step", "--to", UPDATE), "stop")) == (2, "graph_0", 2, MATMUL)  # the next hit
    rig.json("watch", "rm", 1)
    rig.json("watch", "add", "nan op ApplyMomentum kind activation")  # both pauses name that kernel
    assert place(only(rig.json("continue"), "hit")) == (2, "graph_0", 2, UPDATE)
    assert place(only(rig.json("continue"), "hit")) == (3, "graph_0", 3, UPDATE)
    assert only(rig.json("continue"), "end")["steps"] == 4


@each_gpu
def test_a_weight_is_current_or_else_refused(rig, start, device):
    job, steps = start([0] * 5, **device), expected([0] * 5)
    assert np.array_equal(values(rig, "fc.weight"), Network().weights["fc.weight"])
    rig.json("step", "--root")
    if job.reloads:
        assert np.array_equal(values(rig, "fc.weight"), steps[0]["fc.weight"])
    else:
        assert "from before the update" in rig.error("print", "fc.weight")
    rig.json("step", "--steps", 2)
    for name in ("fc.weight", "moments.fc.weight", "learning_rate"):
        assert np.array_equal(values(rig, name), steps[2][name])
    assert np.array_equal(values(rig, "fc.weight", "--previous"), steps[1]["fc.weight"])

    rig.json("step", "--to", LOSS)
    assert np.array_equal(values(rig, "fc.weight"), steps[2]["fc.weight"])
    rig.json("step", "--to", UPDATE)
    if job.reloads:
        assert "only when the run ends" in rig.error("print", "fc.weight")
    else:
        assert np.array_equal(values(rig, "fc.weight"), steps[3]["fc.weight"])


@each_device
def test_a_weight_that_learns_is_never_taken_for_frozen(rig, start, device):
    start([0] * 3, **device)
    rig.json("watch", "add", "change == 0 on fc.weight")
    assert run_to_the_end(rig) == []


@each_gpu
def test_an_operand_is_found_under_the_node_that_it_came_through(rig, start, device):
    def prepare(job):
        job.between_runs = lambda: job.network.weights.update(
            {"fc.weight": np.full((3, 2), 3e38, np.float32)}
        )

    job, steps = start([0, 0], prepare=prepare, **device), expected([0])
    rig.json("break", "add", LOSS)
    rig.json("continue")
    assert f"{RELU}:0" not in job.store.names()
    assert np.array_equal(values(rig, f"{RELU}:0"), steps[0][f"{RELU}:0"])  # through TupleGetItem

    rig.json("break", "rm", 1)
    rig.json("watch", "add", "inf op MatMul kind activation")
    rig.json("continue")
    cause = only(rig.json("why", MATMUL), "cause")  # through Load, as the script has set it
    assert (
        cause["node"] == MATMUL and not cause["unsure"] and "3e+38" in cause["reason"] + cause["background"]
    )


def test_bookkeeping_nodes_are_folded_away(rig, start):
    start()
    nodes = [event for event in rig.json("graph") if event["event"] == "node"]
    assert [n["node"] for n in nodes] == [LOG, MATMUL, TANH, RELU, LOSS, GRADIENT, UPDATE]
    assert nodes[1]["inputs"] == [LOG, "fc.weight"] and nodes[4]["inputs"] == [f"{RELU}:0"]


@pytest.mark.parametrize("counts_first", [False, True])
def test_a_gpu_job_goes_node_by_node_across_runs_and_roots(rig, start, counts_first):
    start(dumps=True, counts_first=counts_first)
    steps = expected(TURNS)
    rig.json("watch", "add", "change > 0 on fc.weight")
    for name in (LOG, MATMUL):
        assert place(only(rig.json("step"), "stop")) == (0, "graph_0", 0, name)
        assert np.array_equal(values(rig, name), steps[0][name])
    assert "a GPU keeps only" in rig.error("print", TANH)
    assert place(only(rig.json("step", "--to", UPDATE), "stop")) == (0, "graph_0", 0, UPDATE)
    assert place(only(rig.json("step"), "hit")) == (0, "graph_0", 0, UPDATE)
    assert [place(only(rig.json("step"), "stop")) for _ in range(4)] == [
        (1, "graph_1", 0, SCORES),
        (1, "graph_1", 0, SIGMOID),
        (2, "graph_0", 1, LOG),
        (2, "graph_0", 1, MATMUL),
    ]
    rig.json("watch", "rm", 1)
    rig.json("break", "add", "**/Tanh-*", "--ignore", 1)
    stop = only(rig.json("continue"), "stop")
    assert (*place(stop), stop["reason"], stop["after"]) == (4, "graph_0", 2, TANH, "breakpoint", True)


def ratio(steps, step, name):
    before = next(s[name] for s in [*reversed(steps[:step]), {name: None}] if name in s)
    return None if before is None else abs(steps[step][name] - before).mean() / abs(before).mean()


# MindInsight's checks but three, which have tests of their own, and the rest of the language.
WATCHES = {
    "nonfinite": ({13}, lambda x: not np.isfinite(x).all()),
    "nan or inf": ({0, 1}, lambda x: not np.isfinite(x).all()),
    "absmax > 1.5": ({15, 16}, lambda x: abs(finite(x)).max() > 1.5),
    "absmean < 0.55": ({16}, lambda x: abs(finite(x)).mean() < 0.55),
    "mean >= 0.7 or min <= -0.3": ({15, 16}, lambda x: finite(x).mean() >= 0.7 or finite(x).min() <= -0.3),
    "zeros >= 12.5%": ({17}, lambda x: (x == 0).mean() >= 0.125),
    "not zeros > 0": ({21}, lambda x: (x != 0).all()),
    "within(0, 0.9) < 60%": ({21}, lambda x: ((x >= 0) & (x <= 0.9)).mean() < 0.6),
    "range > 1 and max < 1": ({21}, lambda x: np.ptp(finite(x)) > 1 and finite(x).max() < 1),
    "std > 0.45": ({11}, lambda x: finite(x).std() > 0.45),
    "std < 0.3": ({12}, lambda x: finite(x).std() < 0.3),
    "rms > 0.8": ({15, 16}, lambda x: np.sqrt((finite(x) ** 2).mean()) > 0.8),
    "max != 1": ({17}, lambda x: finite(x).max() != 1),
}


def finite(x):
    x = np.asarray(x, np.float64)
    return x[np.isfinite(x)] if np.isfinite(x).any() else np.full(1, np.nan)


@pytest.mark.parametrize(("backend", "old"), [("GPU", False), ("Ascend", False), ("Ascend", True)])
def test_watches_hit_exactly_where_numpy_says(rig, start, backend, old):
    schedule, clause = [0, 1, 0, 0], " kind activation,gradient"
    job = start(schedule, backend=backend, spoil=put(2, 0), old=old)
    for text in WATCHES:
        rig.json("watch", "add", text + clause)
    hits = run_to_the_end(rig)
    for text, (_, holds) in WATCHES.items():
        wanted = [
            (step, name)
            for step, tensors in enumerate(expected(schedule, put(2, 0)))
            for name, x in tensors.items()
            if "/" in name and holds(x) and not (text == "max != 1" and np.isnan(finite(x)).all())
        ]
        assert wanted and [(h["step"], h["tensor"]) for h in hits if h["watch"] == text + clause] == wanted, (
            text
        )
    assert job.conditions - {14} == set().union(*(conditions for conditions, _ in WATCHES.values()))


@pytest.mark.parametrize("schedule", [[0] * 5, TURNS, [0, 0, 1, 0, 0, 1, 1, 0]])
@pytest.mark.parametrize("dumps", [False, True])
def test_weight_changes_are_watched_whether_or_not_roots_take_turns(rig, start, schedule, dumps):
    job, steps = start(schedule, dumps=dumps), expected(schedule)
    trained = [step for step, root in enumerate(schedule) if not root]
    ratios = {step: ratio(steps, step, "fc.weight") for step in trained[1:]}
    limit = float(np.median(list(ratios.values()))) * 1.01
    for text in (f"change > {limit}", f"change < {limit}", "change == 0"):
        rig.json("watch", "add", f"{text} and step > 0 on fc.weight")
    hits = run_to_the_end(rig)
    assert [(h["step"], h["watch_id"], h["node"]) for h in hits] == [
        (step, 1 if r > limit else 2, UPDATE) for step, r in ratios.items()
    ]
    assert [h["readings"][0]["actual"] for h in hits] == pytest.approx(list(ratios.values()), rel=1e-4)
    assert {18, 19, 20} <= job.conditions


def test_a_frozen_weight_and_the_initial_weights(rig, start):
    start(rate=0, dumps=True)
    rig.json("watch", "add", "change == 0 for 3 steps on fc.weight")
    rig.json("watch", "add", "step == 0 and zeros == 100% kind parameter")
    first = [e for e in rig.json("continue") if e["event"] == "hit"]
    assert sorted(h["tensor"] for h in first) == ["learning_rate", "moments.fc.weight"]
    assert [h["step"] for h in run_to_the_end(rig) if h["watch_id"] == 1] == [2, 4, 6]


def test_an_overflow_that_only_the_hardware_knows_of(rig, start):
    job = start([0], backend="Ascend", prepare=lambda job: job.network.weights["fc.weight"].fill(0))
    job.network.run = lambda root: iter([(MATMUL, {}, [np.float32([[65504, 1]])])])  # it saturates
    rig.json("watch", "add", "overflow")
    assert only(rig.json("continue"), "hit")["tensor"] == MATMUL


def test_a_recheck_and_a_pin(rig, start):
    start(backend="Ascend")
    rig.json("history", LOSS)
    rig.json("step", "--steps", 5)
    rig.json("watch", "add", "max > 0 op Relu kind activation")
    assert [(h["step"], h["tensor"]) for h in rig.json("watch", "recheck")] == [
        (4, f"{RELU}:0"),
        (4, f"{RELU}:1"),
    ]
    assert rig.json("watch", "recheck") == []
    means = [e["mean"][0] for e in rig.json("history", LOSS) if e["event"] == "history"]
    assert means == pytest.approx([step[LOSS] for step in expected(TURNS)[:5:2]])


def test_what_a_job_cannot_do_is_refused_by_name(rig, start):
    job = start(backend="Ascend")
    for command, name in (
        (("watch", "add", "nan and iteration > 3"), "iteration"),
        (("watch", "add", "spike"), "spike"),
        (("watch", "add", "mistake"), "mistake"),
        (("break", "add", "**"), "breakpoint"),
    ):
        process = rig.start(*command).finish()
        assert f"refuses '{name}'" in process.out + process.err
    *unchecked, stop = rig.json("step")
    assert [each["what"] for each in unchecked] == [
        "the watch 'nan and iteration > 3'",
        "the watch 'spike'",
        "the watch 'mistake'",
        "the breakpoint '**'",
    ]
    assert "only between runs" in stop["message"]
    assert "cannot go back" in rig.error("back")
    assert not job.watchpoints


def test_a_job_has_a_host_and_a_start(rig, start):
    before = time.time()
    start()
    target = only(rig.json("targets"), "target")
    assert target["host"] == socket.gethostname() and before - 1 < target["started"] < time.time() + 1


def test_a_job_ends_with_what_it_checked(rig, start):
    start()
    for watch in "nan op Log", "inf op Log":
        rig.json("watch", "add", watch)
    end = only(rig.json("continue"), "end")
    assert (end["tensors"], end["watches"], end["unchecked"]) == (
        2 * TURNS.count(0),
        2,
        0,
    )  # input and output


def test_a_tensor_too_large_to_send_gives_its_statistics(rig, start):
    start(backend="Ascend", prepare=lambda job: job.claimed_bytes.update({f"{LOG}:0": 3 << 30}))
    rig.json("step")
    assert "1 GiB" in rig.error("print", LOG)
    assert (
        only(rig.json("print", LOG, "--summary"), "tensor")["summary"]["max"] == expected([0])[0][LOG].max()
    )


def test_a_test_that_needs_the_elements_of_such_a_tensor_is_unchecked(rig, start):
    start([0], backend="Ascend", prepare=lambda job: job.claimed_bytes.update({f"{LOG}:0": 3 << 30}))
    rig.json("watch", "add", watch := "std > 0 op Log kind activation")
    assert run_to_the_end(rig) == []
    assert "1 GiB" in unchecked(rig)[f"'std' of some tensors, in '{watch}'"]


@pytest.mark.parametrize("watch", ["fault", "nan op Tanh"])
def test_a_tensor_that_the_job_does_not_capture_is_unchecked(rig, start, watch):
    start([0, 0], dumps=True, prepare=lambda job: job.never_captured.add(f"{TANH}:0"))
    rig.json("watch", "add", watch)
    assert run_to_the_end(rig) == []
    [(what, reason)] = unchecked(rig).items()
    assert what == f"some tensors, for the watch '{watch}'" and TANH in reason


def test_an_update_that_the_job_keeps_stale_is_unchecked(rig, start):
    start([0])
    rig.json("watch", "add", "nan on fc.weight")
    assert run_to_the_end(rig) == []
    assert "from before the update" in unchecked(rig)["some tensors, for the watch 'nan on fc.weight'"]


@pytest.mark.parametrize("backend", ["GPU", "Ascend"])
def test_an_operand_that_cannot_be_had_is_not_taken_for_finite(rig, start, backend):
    start([0], backend=backend, spoil=put(0, 0))
    rig.json("watch", "add", "overflow op Log kind activation")
    has_inputs = backend == "GPU"
    assert len(run_to_the_end(rig)) == has_inputs
    assert ("whether some infinities are an overflow" in unchecked(rig)) != has_inputs


def test_a_report_of_a_tensor_that_is_in_no_graph_is_unchecked(rig, start):
    job = start([0, 0], backend="Ascend")
    job.between_runs = lambda: job.call(
        "SendWatchpointHits", [{1: {1: LOG, 2: "7"}, 3: min(job.watchpoints)}]
    )
    rig.json("watch", "add", "nan op Log kind activation")
    assert run_to_the_end(rig) == []
    assert unchecked(rig) == {"a tensor that the job reported": f"{LOG}:7 is in none of its graphs"}


def test_several_jobs_are_paused_killed_and_let_go_apart(rig, start):
    first, second = start(itertools.cycle([0, 1])), start([0] * 20, spoil=put(0, -1))
    rig.json("continue", "--no-wait", "--target", "mindspore")
    eventually(lambda: first.step > 5)
    stop = only(rig.json("pause", "--target", "mindspore"), "stop")
    assert stop["reason"] == "pause" and stop["step"] == first.step and second.step == 0
    rig.json("watch", "add", "nan")
    assert only(rig.json("continue", "--target", "mindspore-2"), "hit")["node"] == LOG
    assert only(rig.json("detach", "--target", "mindspore-2"), "end")["detached"]
    assert second.finish() == "done" and not second.watchpoints
    assert only(rig.json("kill"), "end")["killed"] and first.finish() == "exit"


@pytest.mark.parametrize("is_running", [False, True])
def test_a_job_that_crashes_is_lost(rig, start, is_running):
    job = start()
    job.between_runs = job.channel.close
    rig.json("continue", "--no-wait") if is_running else job.channel.close()
    eventually(lambda: only(rig.json("targets"), "target")["state"] == "lost")


def test_a_job_of_an_earlier_server_runs_on_and_loses_its_old_watchpoints(rig, start):
    job = start(
        greets=False, prepare=lambda job: job.watchpoints.update({7: (17, {"zero_percentage_ge": 0}, [LOG])})
    )
    assert job.finish() == "done" and not job.watchpoints
    assert "cannot send its graphs again" in only(rig.json("targets"), "target")["notes"][1]


def test_a_watch_on_more_names_than_fit_in_one_reply(rig, start):
    names = [f"Default/{'block/' * 160}Neg-op{i}" for i in range(5000)]
    data = pack(
        graph(
            0,
            [node(str(i + 1), "Neg", name, ["inputs0"]) for i, name in enumerate(names)],
            {"inputs0": (4, 3)},
        )
    )
    chunks = [{1: data[at : at + (3 << 20)]} for at in range(0, len(data), 3 << 20)]

    def prepare(job):
        job.send_graphs, job.network.run = lambda _: job.call("SendGraph", chunks), lambda _: []

    job = start([0], prepare=prepare)
    rig.json("watch", "add", "nan op Neg kind activation")
    rig.json("step", "--root")
    assert (
        len(job.watchpoints) > 1 and [n for *_, listed in job.watchpoints.values() for n in listed] == names
    )


def test_a_damaged_graph_is_reported_and_the_job_lives(rig, start):
    def prepare(job):
        job.send_graphs = lambda _: job.call("SendGraph", [{1: b"\x0a\xff"}])

    job = start([0, 0], prepare=prepare)
    assert "damaged" in only(rig.json("where"), "stop")["message"]
    rig.json("watch", "add", "nan")
    rig.json("continue")
    assert job.finish() == "done" and "damaged" in unchecked(rig)["some runs"]


def test_the_listener_is_off_unless_asked_for_and_takes_no_clients(rig, start):
    assert "for MindSpore jobs" in rig.error("targets", "--server", rig.address)
    with (
        grpc.insecure_channel(rig.grpc, [("grpc.enable_http_proxy", 0)]) as channel,
        pytest.raises(grpc.RpcError) as caught,
    ):
        channel.unary_unary("/debugger.EventListener/SendMetadata")(b"")
    assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert "mindspore" not in rig.serve("--state", rig.folder / "other").first_event()


def test_a_job_reaches_a_server_that_has_tls(rig):
    tls = issue(rig.folder, "server", "IP:127.0.0.1")
    job = Job(rig.serve("--mindspore", "127.0.0.1:0", *tls).first_event()["mindspore"], TURNS)
    job.start()
    assert only(rig.json("continue", GRAPHSTEP_CA="server.pem"), "end")["steps"] == len(TURNS)
    job.channel.close()
    assert job.finish() in ("done", "exit", "cut off")
