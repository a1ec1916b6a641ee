"""DDP, FSDP2 and tensor parallelism over gloo, on loopback."""

import os
import re
import sys
import time
from types import SimpleNamespace

import pytest
import torch
from graphstep import session
from harness import eventually, only
from jobs import HERE, LOOPBACK, TORCHRUN, events_of, launch, line_of, marked

SCRIPT = HERE / "scripts" / "ranks.py"
ORIGINS = {
    "forward": ("div", marked("forward", SCRIPT)),
    "backward": ("SqrtBackward0", marked("backward", SCRIPT)),
}
FAILED = 1  # torchrun's status for any rank's

needs_sharding = pytest.mark.skipif(torch.__version__ < "2.6", reason="FSDP2 ran only on GPUs")


def ranks(rig, kind, case, *flags, timeout=60, **variables):
    return launch(
        rig, SCRIPT, "--json", "--why", *flags, arguments=[kind, case, timeout], ranks=2, **variables
    )


def found(job, kind):
    return [event for event in events_of(job) if event["event"] == kind]


def states(rig):
    return {each["rank"]: "waiting" if each.get("waiting") else each["state"] for each in rig.json("targets")}


def saved_by(job):
    [line] = re.findall("saved .*", job.err)
    return line


@needs_sharding
@pytest.mark.parametrize(
    ("kind", "case", "level"),
    [
        ("ddp", "backward", "auto"),
        ("ddp", "backward", "op"),
        ("fsdp", "backward", "op"),
        ("fsdp-compiled", "forward", "auto"),
        ("tp", "forward", "auto"),
        ("tp", "backward", "op"),
    ],
)
def test_one_bad_batch_is_one_hit_on_its_rank(rig, kind, case, level):
    job = ranks(rig, kind, case, "--level", level).finish(FAILED)
    [cause] = found(job, "cause")
    assert (cause["op"], line_of(cause), cause["step"], cause["unsure"]) == (*ORIGINS[case], 7, False)
    assert cause["element"][0] == 3 and (cause["rank"] == 1 or kind == "tp")
    assert [event["steps"] for event in found(job, "end")] == [7, 7] and not found(job, "unchecked")


@needs_sharding
@pytest.mark.parametrize("kind", ["fsdp", "tp"])
def test_a_sharded_job_goes_on_as_it_would_have_and_no_rank_is_killed_while_it_saves(rig, kind):
    alone = rig.start(*TORCHRUN, SCRIPT, kind, "backward", 60, program=sys.executable, SKIPS="1", **LOOPBACK)
    job = ranks(rig, kind, "backward", "--save-on-hit", "saved", SKIPS="1", SAVING_S="2").finish(FAILED)
    [cause] = found(job, "cause")
    assert (cause["op"], line_of(cause)) == ORIGINS["backward"] and saved_by(job) == saved_by(alone.finish(0))
    shards = [
        torch.load(rig.folder / f"saved/step-7-rank-{rank}.pt", weights_only=False) for rank in range(2)
    ]
    assert [each["weights"]["model"]["0.up.weight"].to_local().shape for each in shards] == [(4, 4)] * 2


@needs_sharding
@pytest.mark.parametrize(
    ("kind", "case", "flags"), [("fsdp", "healthy", ["--watch", "nan"]), ("ddp", "scaler", [])]
)
def test_what_only_looks_faulty(rig, kind, case, flags):
    job = ranks(rig, kind, case, *flags).finish(0)
    assert [event["event"] for event in events_of(job)] == ["end"] * 2
    assert case != "scaler" or float(saved_by(job).split()[-1]) < 2**24, "it was to skip some steps"


@needs_sharding
def test_the_module_level_names_the_module(rig):
    [cause] = found(ranks(rig, "tp", "backward", "--level", "module").finish(FAILED), "cause")
    assert cause["op"] == "BlockBackward"


def test_processes_that_are_spawned(rig):
    job = launch(rig, SCRIPT, "--json", "--why", arguments=["spawn", "input", 60]).finish(3)
    [cause] = found(job, "cause")
    assert (cause["op"], cause["rank"], cause["element"]) == ("Input", 1, [3, 0])


def test_torchrun_as_a_command_and_a_hit_that_stops_the_job(rig):
    rig.serve()
    command = "-m", "graphstep", "--server", rig.grpc, sys.executable, *TORCHRUN, SCRIPT, "ddp", "input", 60
    job = rig.start(*command, program=sys.executable, **LOOPBACK)
    eventually(lambda: states(rig) == {0: "stopped", 1: "stopped"})

    # One rank is stepped through an all-reduce, which takes the other along just so far.
    rig.text("step", "--root", "--target", "ranks/1")
    eventually(lambda: states(rig) == {0: "stopped", 1: "stopped"})
    assert sorted((each["rank"], each["step"]) for each in rig.json("targets")) == [(0, 0), (1, 1)]

    hit = only(rig.json("continue"), "hit")
    assert (hit["rank"], hit["step"], hit["tensor"]) == (1, 7, "loss")
    eventually(lambda: states(rig) in ({0: "stopped", 1: "stopped"}, {0: "waiting", 1: "stopped"}))
    cause = only(rig.json("why"), "cause")
    assert (cause["rank"], cause["op"], cause["step"]) == (1, "Input", 7)
    rig.text("continue", "--no-wait", "--target", "ranks")
    assert "saved" in job.finish(3).err and len(rig.json("hits")) == 1


def test_the_time_for_which_a_rank_is_held_is_excused_in_a_meshs_groups_too(rig):
    rig.serve()
    rig.text("break", "add", "cos")
    job = ranks(rig, "ddp", "mesh", "--server", rig.grpc, "--no-wait", timeout=4)
    eventually(lambda: states(rig) == {0: "waiting", 1: "stopped"})
    time.sleep(5)
    rig.text("continue", "--no-wait")
    job.finish(0)


@pytest.mark.parametrize("has_server", [False, True])
def test_a_hang_times_out_as_it_would_alone_and_is_explained(rig, has_server):
    rig.serve()
    flags = ("--server", rig.grpc, "--no-wait") if has_server else ()
    job = ranks(rig, "ddp", "hang", *flags, timeout=6)
    if has_server:
        eventually(lambda: any(each.get("step") == 7 for each in rig.json("targets")))
        time.sleep(2)
        assert "rank 1: in barrier at" in only(rig.json("pause"), "stop")["message"]
        rig.text("continue", "--no-wait")
    err = job.finish(FAILED).err
    assert f"rank 0: in a collective of the backward pass at {SCRIPT}:{marked('reduce', SCRIPT)}" in err
    assert f"rank 1: in barrier at {SCRIPT}:{marked('barrier', SCRIPT)}" in err and "RuntimeError" in err


def test_launches_on_two_hosts_are_two_jobs_and_one_across_hosts_is_one(monkeypatch):
    def job_on(host, ranks, restarts=0):
        place = {"TORCHELASTIC_RUN_ID": "none", "MASTER_ADDR": "localhost" if ranks == 2 else "first"}
        place |= {"MASTER_PORT": 29500, "RANK": 0, "LOCAL_WORLD_SIZE": 2, "WORLD_SIZE": ranks}
        for name, value in (place | {"TORCHELASTIC_RESTART_COUNT": restarts}).items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(nodename=host))
        return session._job_id(None)

    assert job_on("first", ranks=2) == job_on("first", ranks=2) != job_on("second", ranks=2)
    assert job_on("first", ranks=4) == job_on("second", ranks=4, restarts=1)


def test_no_rank_is_killed_while_it_saves_after_a_detach(rig):
    rig.serve()
    job = ranks(rig, "ddp", "backward", "--server", rig.grpc, "--no-wait", SKIPS="1", SAVING_S="3")
    eventually(lambda: any(each["state"] == "stopped" for each in rig.json("targets")))
    rig.text("detach")
    assert saved_by(job.finish(FAILED))
