"""DistributedDataParallel over gloo, on loopback."""

import time

import pytest
from harness import eventually, only
from jobs import HERE, events_of, launch, line_of, marked

DDP = HERE / "scripts" / "ddp.py"


def states(rig):
    return {
        target["rank"]: "waiting" if target.get("waiting") else target["state"]
        for target in rig.json("targets")
    }


def test_one_bad_rank_is_named_and_stops_the_job(rig):
    rig.serve()
    job = launch(rig, DDP, "--server", rig.grpc, arguments=["input", 2], ranks=2)
    eventually(lambda: states(rig) == {0: "stopped", 1: "stopped"})
    assert "collectives time out after 7 days" in job.err

    # One rank is stepped through an all-reduce, which takes the other along just so far.
    rig.text("step", "--root", "--target", "ddp/1")
    eventually(lambda: states(rig) == {0: "stopped", 1: "stopped"})
    assert [(each["rank"], each["step"]) for each in rig.json("targets")] in (
        [(0, 0), (1, 1)],
        [(1, 1), (0, 0)],
    )

    hit = only(rig.json("continue"), "hit")
    assert (hit["rank"], hit["step"], hit["tensor"]) == (1, 7, "loss")
    eventually(lambda: states(rig) in ({0: "stopped", 1: "stopped"}, {0: "waiting", 1: "stopped"}))
    cause = only(rig.json("why"), "cause")
    assert (cause["rank"], cause["op"], cause["step"]) == (1, "Input", 7)

    only(rig.json("continue", "--target", "ddp"), "end")  # what reaches rank 0 does not stop the job again
    assert {hit["rank"] for hit in rig.json("hits")} == {0, 1} and rig.text("hits").count("Hit ") == 1
    assert only(rig.json("why"), "cause")["rank"] == 1
    job.finish(1)  # torchrun's status for any rank's failure


def test_a_rank_waits_in_a_collective_for_longer_than_the_scripts_timeout(rig):
    rig.serve()
    rig.text("break", "add", "sqrt")
    job = launch(rig, DDP, "--server", rig.grpc, "--no-wait", "--watch", "", arguments=["late", 1], ranks=2)
    eventually(lambda: states(rig) == {0: "waiting", 1: "stopped"})
    time.sleep(1.5)
    rig.text("continue")
    job.finish(0)


@pytest.mark.parametrize("level", ["op", "module"])
def test_a_bad_gradient_is_traced_on_its_own_rank_and_the_other_says_where_it_came_from(rig, level):
    rig.serve()
    flags = "--json", "--why", "--level", level, "--on-hit", "continue", "--server", rig.grpc, "--no-wait"
    job = launch(rig, DDP, *flags, arguments=["gradient", 60], ranks=2).finish(1)
    causes = {event["rank"]: event for event in reversed(events_of(job)) if event["event"] == "cause"}
    assert causes[0]["from_other_rank"] and "from_other_rank" not in causes[1]
    op, mark = {"op": ("SqrtBackward0", "root"), "module": ("LossBackward", "backward")}[level]
    assert (causes[1]["op"], line_of(causes[1])) == (op, marked(mark, DDP))
    cause = only(rig.json("why"), "cause")
    assert (cause["rank"], cause["step"], cause["phase"]) == (1, 7, "backward")
