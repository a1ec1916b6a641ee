"""A target and a server that lose each other."""

import signal

import numpy as np
import programs
from harness import eventually, only


def restart(rig):
    rig.server.signal(signal.SIGKILL)
    rig.server.finish(-signal.SIGKILL)
    return lambda: rig.serve(listen=rig.grpc)


def test_a_stopped_target_stays_stopped_and_brings_its_watches_to_a_new_server(served):
    run = served.attach(programs.counter(served.folder))
    served.json("watch", "add", "max == 3 or max == 6 on next")
    stop = only(served.json("continue"), "stop")
    [before] = served.json("targets")
    restart(served)()
    assert eventually(lambda: [t for t in served.json("targets") if t["state"] == "stopped"]) == [before]
    assert served.json("where") == [stop]
    assert [watch["text"] for watch in served.json("watch", "list")] == ["max == 3 or max == 6 on next"]
    assert only(served.json("continue"), "stop")["step"] == 5
    served.json("continue")
    run.finish(3)


def test_a_target_keeps_checking_without_a_server_and_reports_later(served):
    served.json("watch", "add", "max == 3 on next")
    run = served.launch(programs.counter(served.folder), *programs.FOREVER, "--stop-timeout", "1s")
    run.first_event()
    come_back = restart(served)
    eventually(lambda: any(event["event"] == "hit" for event in run.events))
    come_back()
    eventually(lambda: served.json("targets"))
    assert only(eventually(lambda: served.json("hits")), "hit")["step"] == 2


def test_losing_the_server_does_not_end_the_run(served):
    run = served.launch(programs.counter(served.folder), "--stop-timeout", "1s", "--output", "o.npz")
    run.first_event()
    restart(served)
    run.finish()
    assert np.load(served.folder / "o.npz")["count:next"] == 10


def test_a_target_warns_of_hits_that_it_could_not_deliver(served):
    served.json("watch", "add", "max == 3 on next")
    run = served.launch(programs.counter(served.folder), "--stop-timeout", "1s")
    run.first_event()
    restart(served)
    assert "may lack the last hits" in run.finish(3).err


def test_a_frozen_server_does_not_hold_up_the_target_and_repeats_are_counted(served):
    steps = 50_000
    served.json("watch", "add", f"max > 0 and step < {steps} on next")
    served.json("break", "add", "add", "--if", f"step == {steps}")
    run = served.start(
        "run",
        programs.counter(served.folder),
        "--server",
        served.grpc,
        *programs.FOREVER,
        "--on-hit",
        "continue",
        "--stop-timeout",
        "1s",
    )
    eventually(lambda: run.out)
    served.server.signal(signal.SIGSTOP)
    eventually(lambda: "Stopped at breakpoint" in run.out)
    served.server.signal(signal.SIGCONT)
    served.json("kill")
    hits = served.json("hits")
    assert sum(hit["count"] for hit in hits) == steps > 2 * len(hits)


def test_a_crashed_target_is_lost(served):
    run = served.attach(programs.counter(served.folder), *programs.FOREVER)
    waiting = served.start("continue")
    eventually(lambda: served.json("targets")[0]["state"] == "running")
    run.signal(signal.SIGKILL)
    assert "'counter' is lost" in waiting.finish(1).err
    assert only(served.json("targets"), "target")["state"] == "lost"


def test_a_client_says_when_the_server_goes(served):
    served.attach(programs.counter(served.folder), *programs.FOREVER)
    waiting = served.start("continue")
    eventually(lambda: served.json("targets")[0]["state"] == "running")
    served.server.signal(signal.SIGTERM)
    served.server.finish()
    assert f"lost the server at {served.grpc}" in waiting.finish(1).err
