"""The real client of MindSpore 2.0, on a CPU that pretend_gpu.cc has it take for a GPU.

Expected values are those that the script itself gets from MindSpore, and numpy's.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import eventually, only
from train import BAD_STEP, EVALUATE_EVERY, STEPS

SCRIPT = Path(__file__).with_name("train.py")
BAD_RUN = BAD_STEP + BAD_STEP // EVALUATE_EVERY  # counting the evaluations, as the job's steps do
FIRST_BATCH = np.random.default_rng(0).normal(size=(4, 8)).astype(np.float32)


class RealJob:
    def __init__(self, rig, dumps):
        self.rig, self.dumps = rig, dumps
        host, port = rig.serve("--mindspore", "127.0.0.1:0").first_event()["mindspore"].split(":")
        self.process = rig.start(
            SCRIPT,
            *(["dump"] if dumps else []),
            program=Path(os.environ["MINDSPORE_JOB_PYTHON"]).absolute(),
            LD_PRELOAD=str(Path(os.environ["PRETEND_GPU"]).absolute()),
            ENABLE_MS_DEBUGGER="1",
            MS_DEBUGGER_HOST=host,
            MS_DEBUGGER_PORT=port,
            no_proxy=host,
        )
        eventually(lambda: any(t["state"] == "stopped" for t in rig.json("targets")))
        self.nodes = [event for event in rig.json("graph") if event["event"] == "node"]

    def first(self, op):
        return next(node["node"] for node in self.nodes if node["op"] == op)

    def read(self, *arguments):
        return np.float32(only(self.rig.json("print", *arguments), "tensor")["values"])

    def hits(self):
        return [event for event in self.rig.json("hits") if event["event"] == "hit"]

    def finish(self):
        """What the script saw."""
        while not any(event["event"] == "end" for event in self.rig.json("continue")):
            pass
        self.process.finish()
        assert "[ERROR]" not in self.process.err and "LoadMemToHost failed" not in self.process.err
        return np.load(self.rig.folder / "steps.npz")


@pytest.fixture(params=[False, True], ids=["plain", "dumping"])
def job(rig, request):
    return RealJob(rig, request.param)


def test_steps_kernels_and_weights(rig, job):
    assert only(rig.json("targets"), "target")["notes"] == ["MindSpore 2.0.0 on GPU, device 0"]
    assert [only(rig.json("step"), "stop")["node"] for _ in range(2)] == [job.first("Add"), job.first("Log")]
    assert np.array_equal(job.read(job.first("Add")), FIRST_BATCH + 10)

    assert only(rig.json("step", "--steps", 1), "stop")["step"] == 0
    if job.dumps:
        first = job.read("fc1.weight")
    else:
        assert "from before the update" in rig.error("print", "fc1.weight")
    assert only(rig.json("step", "--steps", 1), "stop")["step"] == 1
    second = {name: job.read(name) for name in ("fc1.weight", "moments.fc2.bias", "norm.moving_mean")}
    previous = job.read("fc1.weight", "--previous")

    assert only(rig.json("step", "--root"), "stop")["root"] == "graph_1"
    stop = only(rig.json("step", "--to", job.first("ReLU")), "stop")
    assert (stop["step"], stop["run"], stop["node"]) == (3, 2, job.first("ReLU"))
    normalised = job.read(f"{job.first('BatchNorm')}:0")  # which came through a TupleGetItem
    assert np.array_equal(job.read(job.first("ReLU")), np.maximum(normalised, 0))
    loaded = job.read("fc1.weight")  # and this through a Load

    seen = job.finish()
    assert only(rig.json("where"), "end")["steps"] == STEPS + STEPS // EVALUATE_EVERY
    for name, value in second.items():
        assert np.array_equal(value, seen[f"{name} 1"]), name
    assert np.array_equal(previous, seen["fc1.weight 0"]) and np.array_equal(loaded, seen["fc1.weight 1"])
    assert not job.dumps or np.array_equal(first, seen["fc1.weight 0"])


def test_a_planted_nan_is_found_once_at_its_node_and_step(rig, job):
    rig.json("watch", "add", "fault")
    events = rig.json("continue")
    for event in only(events, "hit"), only(events, "stop"):
        assert (event["step"], event["run"], event["node"]) == (BAD_RUN, BAD_STEP, job.first("Log"))
    cause = only(rig.json("why"), "cause")
    assert cause["element"] == [2, 5] and "Log(-1)" in cause["reason"] and not cause["unsure"]
    assert "ops.log" in SCRIPT.read_text().splitlines()[cause["source"][0]["line"] - 1]
    job.finish()
    assert len(job.hits()) == 1
    if job.dumps:  # in a GPU's layout
        assert only(rig.json("open", "dump", status=3), "hit")["node"] == job.first("Log")


def test_the_changes_of_a_weight(rig, job):
    rig.json("watch", "add", "change == 0 on fc2.weight")
    rig.json("watch", "add", f"change > 0 and run > 0 and run < {BAD_STEP} on fc2.weight")
    seen = job.finish()
    weights = [seen[f"fc2.weight {run}"] for run in range(BAD_STEP)]
    hits = job.hits()
    assert [(hit["watch_id"], hit["run"]) for hit in hits] == [(2, run) for run in range(1, BAD_STEP)]
    assert [hit["readings"][0]["actual"] for hit in hits] == pytest.approx(
        [abs(b - a).mean() / abs(a).mean() for a, b in zip(weights, weights[1:], strict=False)], rel=1e-4
    )


def test_a_job_is_killed(rig, job):
    assert only(rig.json("kill"), "end")["killed"]
    job.process.finish()
    assert not (rig.folder / "steps.npz").exists()
