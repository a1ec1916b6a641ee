"""Time travel and edits, through the CLI and gRPC. In `counter`, n is the step as that begins."""

import time

import numpy as np
import programs
from clients import failure
from harness import eventually, only


def read(served, *arguments):
    return only(served.json("print", *arguments), "tensor")["values"]


def move(served, *arguments):
    stop = only(served.json(*arguments), "stop")
    return stop["step"], stop["root"], stop["node"]


def test_goto_and_back(served):
    served.launch(programs.counter(served.folder))
    assert move(served, "goto", "--step", 8) == (8, "count", "add")
    assert read(served, "next", "--step", 2) == [3] and read(served, "count:n", "--step", 2) == [2]
    assert move(served, "goto", "--step", 4) == (4, "count", "add")
    assert read(served, "count:n") == [4]
    assert move(served, "back") == (3, "report", "double")
    assert move(served, "back", "--steps", 1) == (2, "count", "add")
    assert move(served, "back", "--write", "count:n") == (1, "count", "add")
    assert "99" in served.error("goto", "--step", 99)
    assert "99" in served.error("print", "next", "--step", 99)
    assert "no hit" in served.error("back", "--hit")
    assert "--step" in served.error("goto", status=2)
    assert only(served.json("continue"), "end")["steps"] == 10
    assert "has ended" in served.error("back")


def test_back_to_a_hit_and_when(served):
    served.attach(
        programs.counter(served.folder), "--watch", "max > 2 and max < 4 on next", "--on-hit", "continue"
    )
    move(served, "goto", "--step", 9)
    hit = only(served.json("when", "max > 10 on doubled"), "hit")
    assert (hit["step"], hit["node"], hit["summary"]["max"]) == (6, "double", 14)
    assert only(served.json("when", "nan"), "never")["watch"] == "nan"
    assert "doubled" in served.error("when", "nan on dubled")
    assert move(served, "back", "--hit") == (2, "count", "add")


def test_set_changes_what_follows_and_is_replayed(served, api):
    served.attach(programs.counter(served.folder))
    move(served, "goto", "--step", 2)
    assert only(served.json("set", "count:n", "-100"), "stop")["reason"] == "edit"
    move(served, "goto", "--step", 4)
    np.save(served.folder / "ten.npy", np.array([10.0]))
    move(served, "set", "one", "ten.npy")
    move(served, "goto", "--step", 6)
    assert [read(served, "next", "--step", step) for step in (1, 2, 5)] == [[2], [-99], [-78]]
    assert api.Write(name="count:n", number=0.5).target.stop.position.step == 6
    assert read(served, "count:n") == [0.5]
    short = {"dtype": "float32", "shape": [1], "data": b"ab"}
    assert failure(api.Write, name="one", tensor=short) == "INVALID_ARGUMENT"
    assert failure(api.Write, name="one") == "INVALID_ARGUMENT"
    assert "missing.npy" in served.error("set", "one", "missing.npy")


def test_only_an_edit_trims_the_timeline_and_histories(served, api):
    served.attach(programs.counter(served.folder), "--watch", "max > 6 on next", "--on-hit", "continue")
    pin = api.AddPin(tensor="next")
    api.Travel(step=9)
    timeline = api.GetTimeline()
    assert timeline.marks
    assert api.Travel(step=5).target.stop.reason == "travel"
    api.Travel(step=7)
    assert [point.max.high for point in api.GetHistory(pin=pin.id).points] == list(range(1, 10))
    assert api.GetTimeline() == timeline
    api.Travel(step=3)
    events = api.Subscribe()
    next(events)
    api.Write(name="one", number=10)
    assert next(event.rewound.step for event in events if event.HasField("rewound")) == 3
    events.cancel()
    timeline = api.GetTimeline()
    assert {span.root: span.last for span in timeline.spans} == {"count": 3, "report": 3}
    assert not timeline.marks
    api.Travel(step=5)
    assert [point.max.high for point in api.GetHistory(pin=pin.id).points] == [1, 2, 3, 13, 23]


def test_history_has_a_budget(served):
    program = programs.counter(served.folder)
    assert "256M" in served.error("run", program, "--history", "lots", status=2)
    served.attach(program, "--history", "1.5MiB")
    move(served, "goto", "--step", 5)
    assert read(served, "next", "--step", 0) == [1]


def test_long_work_shows_progress_and_can_be_cancelled(served, api):
    served.launch(programs.counter(served.folder), *programs.FOREVER)
    api.Resume(attach_timeout_s=30, no_wait=True)
    assert failure(api.Travel, step=0) == "FAILED_PRECONDITION"
    time.sleep(2)  # so that there is a long past
    reached = api.Pause().target.position.step
    search = served.start("when", "max < 0 on next")
    work = eventually(lambda: (target := api.GetTarget()).HasField("work") and target.work)
    assert work.what and work.done < reached
    search.popen.terminate()
    eventually(lambda: not api.GetTarget().HasField("work"))
    assert search.out == "" and read(served, "one") == [1]

    seek = served.start("goto", "--step", 10**11)
    eventually(lambda: api.GetTarget().position.step > reached)
    seek.popen.terminate()
    assert eventually(lambda: api.GetTarget().stop.reason) == "pause"
