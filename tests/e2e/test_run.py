"""`run` and `info` with no server, and the command line itself."""

import signal

import numpy as np
import programs
import pytest
from harness import eventually, node, only, reference, save_model, value


def test_outputs_match_onnxruntime(rig):
    model, *inputs = programs.logarithm(rig.folder)
    events = rig.json("run", model, *inputs, "--output", "out.npz")
    expected = reference(model, "y", {"x": programs.X})
    np.testing.assert_allclose(np.load(rig.folder / "out.npz")["y"], expected, rtol=1e-6)
    assert only(events, "output")["summary"]["nan"] == np.isnan(expected).sum() == 1
    assert only(events, "end")["steps"] == 1


def test_alone_it_exits_at_the_first_hit(rig):
    hit = only(rig.json("run", *programs.logarithm(rig.folder), "--watch", "nan", status=3), "hit")
    expected = {
        "id": 1,
        "step": 0,
        "root": "logarithm",
        "run": 0,
        "node": "/layer/log",
        "op": "Log",
        "frames": [],
    }
    assert hit.items() >= (expected | {"watch": "nan", "tensor": "logged"}).items()
    assert (hit["source"][0]["file"], hit["source"][0]["line"]) == ("net.py", 12)
    finite = np.log((programs.X @ programs.W)[programs.X @ programs.W > 0])
    assert hit["summary"] == pytest.approx(
        {"count": 4, "nan": 1, "posinf": 0, "neginf": 0, "zeros": 0}
        | {"min": finite.min(), "max": finite.max(), "mean": finite.mean(), "std": finite.std()}
    )


def test_people_see_the_threshold_beside_the_value(rig):
    text = rig.text(
        "run", *programs.logarithm(rig.folder), "--watch", "absmax > 7 op MatMul kind activation", status=3
    )
    assert f"absmax is {abs(programs.X @ programs.W).max():g}  (> 7)" in text


def test_on_hit_continue_reports_every_hit_and_finishes(rig):
    watch = "max >= 8 on next"
    program = programs.counter(rig.folder)
    events = rig.json("run", program, "--watch", watch, "--on-hit", "continue", "--output", "o.npz", status=3)
    assert [event["step"] for event in events if event["event"] == "hit"] == [7, 8, 9]
    assert np.load(rig.folder / "o.npz")["report:doubled"] == 20


def test_notes_and_warnings_go_to_stderr(rig):
    model, *_ = programs.logarithm(rig.folder)
    done = rig.start("run", model, "--input", "x=ones", "--watch", "nan on loged", "--json").finish()
    assert "ones" in done.err and "did you mean 'logged'" in done.err
    assert done.events[-1]["event"] == "end"


@pytest.mark.parametrize("flags", [["--schedule", "kernel-by-kernel"], ["--place", "portable=op:MatMul"]])
def test_engine_flags_keep_the_result(rig, flags):
    summary = only(rig.json("run", *programs.logarithm(rig.folder), *flags), "output")["summary"]
    assert summary["min"] == pytest.approx(-np.log((programs.X @ programs.W).max()))


def test_info_lists_what_is_unsupported(rig):
    model = save_model(
        rig.folder / "odd.onnx", [node("Frobnicate", ["x"], "y")], [value("x", ["n", 3])], [value("y", None)]
    )
    root = only(rig.json("info", model), "root")
    assert root["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["n", 3]}]
    assert root["unsupported"] and "Frobnicate" in root["unsupported"][0]
    assert "float32[n, 3]" in rig.text("info", model)
    assert "Frobnicate" in rig.error("run", model, "--input", "x=zeros", "--dim", "n=1")


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--watch", "absmx > 1"], 1, "absmax"),
        (["--output", "missing/out.npz"], 1, "missing/out.npz"),
        (["--steps", "many"], 2, "--steps takes a whole number"),
        (["--steps"], 2, "--steps needs a value"),
        (["--stpes", "3"], 2, "did you mean '--steps'"),
        (["--on-hit", "panic"], 2, "stop|continue|exit"),
        (["--on-hit", "stop"], 2, "needs --server"),
        (["--stop-timeout", "soon"], 2, "duration"),
        (["--input", "x=noise"], 2, "noise"),
        (["extra"], 2, "did not expect 'extra'"),
    ],
)
def test_bad_arguments(rig, flags, status, words):
    assert words in rig.error("run", *programs.logarithm(rig.folder), *flags, status=status)


def test_bad_commands(rig):
    assert "did you mean 'continue'" in rig.error("contineu", status=2)
    assert "add, list, rm" in rig.error("watch", "ad", status=2)
    assert "needs PROGRAM" in rig.error("run", status=2)
    assert "absent.onnx" in rig.error("run", "absent.onnx")
    assert "no server at 127.0.0.1:" in rig.error("targets")
    server = rig.environment["GRAPHSTEP_SERVER"]
    assert f"no server at {server}" in rig.error("run", programs.loop(rig.folder), "--server", server)


def test_every_command_has_help(rig):
    rows = [line.split("  ")[1].split() for line in rig.text("--help").splitlines() if line.startswith("  ")]
    commands = [[word for word in row if word.islower() and word.isalpha()] for row in rows]
    assert ["watch", "add"] in commands and ["serve"] in commands
    for command in commands:
        assert f"Example: graphstep {' '.join(command)}" in rig.text(*command, "--help")
    assert rig.text("print", "--version").split() == ["graphstep", rig.json("--version")[0]["version"]]


def test_ctrl_c_keeps_the_outputs_so_far(rig):
    watch = ("--watch", "step == 5 on next", "--on-hit", "continue")
    run = rig.start(
        "run", programs.counter(rig.folder), *programs.FOREVER, *watch, "--output", "o.npz", "--json"
    )
    run.first_event()
    run.signal(signal.SIGINT)
    end = only(run.finish(130).events, "end")
    assert end["killed"] and np.load(rig.folder / "o.npz")["count:next"] in (end["steps"], end["steps"] + 1)


def test_ctrl_c_works_in_a_long_kernel(served):
    nodes = [node("MatMul", ["x", "x"], "y")]
    square = [value(name, [6000, 6000], np.int32) for name in "xy"]
    model = save_model(served.folder / "slow.onnx", nodes, square[:1], square[1:])
    run = served.attach(model, "--input", "x=ones", "--threads", 1)
    served.json("continue", "--no-wait")
    eventually(lambda: run.resident_mib() > 140)
    run.signal(signal.SIGINT)
    run.finish(130)
    assert only(served.json("where"), "end")["killed"]
