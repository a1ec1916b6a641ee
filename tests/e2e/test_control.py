"""Run control, watches and breakpoints through the CLI."""

import signal
from pathlib import Path

import numpy as np
import programs
from harness import eventually, only


def position(events):
    stop = only(events, "stop")
    return stop["step"], stop["root"], stop["node"]


def test_a_watch_set_from_another_terminal_stops_the_run(served):
    run = served.attach(*programs.logarithm(served.folder))
    assert only(served.json("where"), "stop")["reason"] == "start"
    assert served.json("watch", "add", "nan")[0].items() >= {"event": "watch", "id": 1, "text": "nan"}.items()
    hit, stop = served.json("continue")
    assert (hit["tensor"], stop["node"], stop["reason"]) == ("logged", "/layer/log", "hit")
    assert "net.py:12" in served.text("where")
    served.json("watch", "rm", 1)
    assert only(served.json("continue"), "end")["steps"] == 1
    run.finish(3)
    assert served.json("hits") == [hit]
    assert (
        only(served.json("targets"), "target").items() >= {"state": "ended", "roots": ["logarithm"]}.items()
    )


def test_earlier_watches_are_in_place_before_the_first_node(served):
    served.json("watch", "add", "min", "<", "0", "kind", "input")
    served.launch(*programs.logarithm(served.folder), "--no-wait", "--on-hit", "exit").finish(3)
    assert only(served.json("hits"), "hit")["node"] == "/layer/matmul"


def test_continue_waits_for_the_next_target_and_not_the_last(served):
    program = programs.counter(served.folder)
    for steps in range(1, 6):
        run = served.launch(program, "--steps", steps)
        assert only(served.json("continue"), "end")["steps"] == steps
        run.finish()


def test_pause_answers_a_waiting_continue(served):
    served.attach(programs.counter(served.folder), *programs.FOREVER)
    waiting = served.start("continue", "--json")
    eventually(lambda: served.json("targets")[0]["step"] > 0)
    stop = only(served.json("pause"), "stop")
    assert stop["reason"] == "pause" and waiting.finish().events == [stop]


def test_stepping_across_roots(served):
    served.attach(programs.counter(served.folder))
    assert position(served.json("step")) == (0, "count", "neg")
    assert position(served.json("step", "--root")) == (0, "report", "double")
    assert position(served.json("step", "--steps", 4)) == (4, "count", "add")
    assert position(served.json("step", "--to", "report:double")) == (6, "report", "double")
    assert only(served.json("where"), "stop")["run"] == 2
    assert "nowhere" in served.error("step", "--to", "nowhere")
    assert "only one of" in served.error("step", "--into", "--out", status=2)


def test_stepping_into_and_out_of_a_loop(served):
    served.attach(programs.loop(served.folder))
    frames = [only(served.json("step", "--into"), "stop")["frames"] for _ in range(3)]
    assert frames == [[{"node": "loop", "iteration": i}] for i in (0, 0, 1)]
    assert only(served.json("print", "carried"), "tensor")["values"] == [2]
    assert position(served.json("step", "--out")) == (0, "loop", "after")


def test_breakpoints_with_a_condition_and_an_ignore_count(served):
    run = served.attach(programs.counter(served.folder))
    added = served.json("break", "add", "ne*", "--if", "max > 4", "--ignore", 2, "--root", "count")
    assert served.json("break", "list") == added and added[0]["matches"] == 1
    stop = only(served.json("continue"), "stop")
    assert (stop["step"], stop["node"], stop["reason"], stop["breakpoint"]) == (6, "neg", "breakpoint", 1)
    served.json("break", "rm", 1)
    assert "no breakpoint 1" in served.error("break", "rm", 1)
    served.json("continue")
    run.finish()


def test_watches_are_edited_disabled_and_enabled(served):
    served.attach(programs.counter(served.folder))
    served.json("watch", "add", "max > 2 on next")
    assert position(served.json("continue")) == (2, "count", "add")
    eventually(lambda: served.json("watch", "list")[0]["hits"] == 1)
    assert not served.json("watch", "disable", 1)[0]["enabled"]
    assert only(served.json("step", "--steps", 3), "stop")["reason"] == "step"
    served.json("watch", "edit", 1, "max > 8 on next")
    served.json("watch", "enable", 1)
    assert position(served.json("continue")) == (8, "count", "add")
    assert "absmax" in served.error("watch", "edit", 1, "absmx > 1")
    assert served.json("watch", "list")[0]["text"] == "max > 8 on next"


def test_a_new_watch_is_checked_at_once(served):
    served.attach(*programs.logarithm(served.folder))
    served.json("step", "--to", "/head/neg")
    assert only(served.json("watch", "add", "nan", "--now"), "hit")["tensor"] == "logged"
    assert served.json("watch", "recheck") == []
    assert "did you mean 'logged'" in served.start("watch", "add", "inf on loged").finish().err


def test_presets(served):
    presets = served.json("watch", "presets")
    added = served.json("watch", "add", "--preset", "recommended")
    assert [w["text"] for w in added] == [p["text"] for p in presets if p["recommended"]] != []
    narrowed = only(served.json("watch", "add", "--preset", presets[0]["name"], "root train"), "watch")
    assert narrowed["text"] == presets[0]["text"] + " root train"
    assert "did you mean 'recommended'" in served.error("watch", "add", "--preset", "recomended")


def test_a_watch_added_while_it_runs(served):
    served.launch(programs.counter(served.folder), *programs.FOREVER, "--no-wait")
    eventually(lambda: [t for t in served.json("targets") if t.get("step", 0) > 0])
    served.json("watch", "add", "max > 0 root report kind activation")
    eventually(lambda: served.json("targets")[0]["state"] == "stopped")
    assert only(served.json("hits"), "hit")["tensor"] == "doubled"


def test_several_targets(served):
    program = programs.counter(served.folder)
    first, second = served.attach(program), served.attach(program, "--output", "o.npz")
    assert [target["name"] for target in served.json("targets")] == ["counter", "counter-2"]
    assert "counter, counter-2" in served.error("where")
    assert "did you mean 'counter'" in served.error("where", "--target", "conter")
    served.json("watch", "add", "max > 3")
    assert only(served.json("kill", "--target", "counter"), "end")["killed"]
    first.finish(1)
    assert only(served.json("detach"), "end")["detached"]
    second.finish()
    assert np.load(served.folder / "o.npz")["count:next"] == 10


def test_a_stop_ends_by_itself_after_the_timeout(served):
    flags = ("--no-wait", "--watch", "max == 4 on next", "--stop-timeout", "50ms")
    run = served.launch(programs.counter(served.folder), *flags).finish(3)
    assert position(run.events) == (3, "count", "add") and only(run.events, "end")["steps"] == 10
    assert "the stop has timed out" in run.err


def test_ctrl_c_while_stopped(served):
    run = served.attach(programs.counter(served.folder))
    run.signal(signal.SIGINT)
    run.finish(130)
    assert only(served.json("where"), "end")["killed"]


def test_debug_serves_runs_and_opens_the_browser(rig):
    browser = rig.folder / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > opening && mv opening opened\n')
    browser.chmod(0o700)
    ports = ("--listen", "127.0.0.1:0", "--web", "127.0.0.1:0")
    debug = rig.start("debug", *programs.logarithm(rig.folder), *ports, "--json", BROWSER=str(browser))
    rig.connect(debug)
    eventually((rig.folder / "opened").exists)
    redirect = Path((rig.folder / "opened").read_text().strip())
    assert redirect.stat().st_mode & 0o777 == 0o600 and f'"0; url={rig.url}"' in redirect.read_text()
    eventually(lambda: [t for t in rig.json("targets") if t["state"] == "stopped"])
    assert only(rig.json("hits"), "hit")["watch"] == "fault"
    rig.json("watch", "rm", 1)
    assert only(rig.json("continue"), "stop")["reason"] == "end"
    assert only(rig.json("print", "y"), "tensor")["summary"]["nan"] == 1
    assert only(rig.json("continue"), "end")["steps"] == 1
    eventually(lambda: "until Ctrl+C" in debug.err)
    assert only(rig.json("targets"), "target")["state"] == "ended"
    debug.signal(signal.SIGINT)
    debug.finish()
    assert not redirect.exists()
