"""What a target could not check reaches whoever looks at it, through any server."""

import signal
import subprocess

import programs
import pytest
from harness import GRAPHSTEP, eventually, only, parse_lines

IDLE = "nan on nowhere"
WHAT = f"the watch '{IDLE}'"


def unchecked(events):
    return [event["what"] for event in events if event["event"] == "unchecked"]


def kill_server(rig):
    rig.server.signal(signal.SIGKILL)
    rig.server.finish(-signal.SIGKILL)


def test_a_clean_run_says_what_it_checked(served):
    run = served.attach(programs.counter(served.folder), "--watch", "nan on next", "--strict")
    process = served.start("continue").finish()
    assert (
        process.out.splitlines()[-1] == "Checked 10 tensors in 10 full steps with 1 watch; nothing unchecked"
    )
    assert process.err == "target: counter\n" and served.json("targets")[0]["unchecked"] == []
    run.finish(0)


def test_each_command_shows_it_and_stepping_does_not_repeat_it(served):
    run = served.attach(programs.counter(served.folder), "--watch", IDLE, "--strict")
    first = served.start("step", "--json").finish()
    assert unchecked(first.events) == [WHAT] and "warning: unchecked:" in first.err
    assert served.start("step").finish().err == "target: counter\n"
    for command in "where", "hits":
        assert "matches nothing" in only(served.json(command), "unchecked")["reason"]
    assert served.text("hits") == "No hits in what was checked.\n"
    assert f"unchecked: {WHAT}" in served.text("targets")
    assert [each["what"] for each in only(served.json("targets"), "target")["unchecked"]] == [WHAT]
    script = subprocess.run(
        [GRAPHSTEP, "attach", "--json"],
        input="step\nstep\ncontinue\n",
        env=served.environment,
        capture_output=True,
        text=True,
        check=True,
    )
    events = parse_lines(script.stdout)
    assert [event["event"] for event in events] == ["stop", "stop", "unchecked", "end"]
    assert events[-1]["unchecked"] == 1
    run.finish(4)


@pytest.mark.parametrize("state", ["same", "new"])
def test_it_and_the_count_of_hits_reach_the_next_server(rig, state):
    rig.serve("--state", "same")
    rig.attach(programs.counter(rig.folder), "--watch", IDLE, "--watch", "max == 3 on next")
    only(rig.json("continue"), "hit")
    for _ in range(2):  # each is answered once all before it is on disk, and acknowledged
        rig.json("watch", "add", "inf")
    kill_server(rig)
    rig.serve("--state", state, listen=rig.grpc)
    [target] = eventually(lambda: [t for t in rig.json("targets") if t["state"] == "stopped"])
    lost = ["the details of some hits"] if state == "new" else []
    assert unchecked(rig.json("hits")) == [WHAT, *lost]
    assert (target["hits"], target["dropped_hits"]) == (1, len(lost))


def test_it_outlasts_the_target_and_the_server(rig):
    rig.serve("--state", "state")
    rig.launch(programs.counter(rig.folder), "--watch", IDLE, "--watch", "nan on next", "--no-wait").finish()
    before = rig.json("where")
    kill_server(rig)
    rig.serve("--state", "state")
    assert rig.json("where") == before and unchecked(before) == [WHAT]
    assert (before[-1]["tensors"], before[-1]["watches"], before[-1]["unchecked"]) == (10, 2, 1)


def test_a_servers_watch_that_matched_in_no_target_is_unchecked_at_the_end(served):
    for watch in IDLE, "nan on product":
        served.json("watch", "add", watch)
    served.attach(*programs.logarithm(served.folder), "--name", "other")
    served.attach(programs.counter(served.folder))
    events = served.json("continue", "--target", "counter")
    assert unchecked(events) == [WHAT] and only(events, "end")["unchecked"] == 1


def test_a_detached_target_says_what_it_had_checked(served):
    served.attach(programs.counter(served.folder), "--watch", "nan on next")
    served.json("step", "--steps", 4)
    assert served.text("detach").endswith(
        "Checked 4 tensors in 4 full steps with 1 watch; nothing unchecked\n"
    )


def test_debug_counts_a_watch_that_matches_nothing(rig):
    flags = "--listen", "127.0.0.1:0", "--web", "127.0.0.1:0", "--no-browser", "--json", "--strict"
    debug = rig.start("debug", programs.counter(rig.folder), "--watch", IDLE, *flags)
    rig.connect(debug)
    eventually(lambda: [t for t in rig.json("targets") if t["state"] == "stopped"])
    assert unchecked(rig.json("continue")) == [WHAT]
    eventually(lambda: "until Ctrl+C" in debug.err)
    debug.signal(signal.SIGINT)
    assert unchecked(debug.finish(4).events) == [WHAT] and only(debug.events, "end")["unchecked"] == 1
