"""A model whose every name is hostile to a terminal, a shell, SQL, JSON and printf."""

import json
import signal

import numpy as np
import onnx
import pytest
from harness import GRAPHSTEP, eventually, node, only, parse_lines, save_model, value
from screen import Screen

CONTROLS = "\x1b\x07\r\x08\x9b\u202e"
TAIL = "\x1b]0;owned\x07\x1b[2J\x08\x9b\u202e\r\n'); DROP TABLE records;--\"}\\ %s%n $(touch owned)"
X, W, ZERO, LOGGED, Y, LOG, ROOT, TARGET = (
    f"{name}{TAIL}" for name in ("x", "w", "zero", "logged", "y", "log", "root", "target")
)


@pytest.fixture
def program(rig):
    nodes = [
        node("Sub", [X, W], ZERO, f"scope{TAIL}/sub"),
        node("Log", [ZERO], LOGGED, LOG),
        node("Mul", [LOGGED, ZERO], Y, f"mul{TAIL}"),
    ]
    line = TAIL.replace("\n", "")
    trace = f'  File "net\x1b[2J\x9b.py", line 12, in f\x1b[2J\n    {line}\n'
    nodes[1].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    ones = np.ones(2, np.float32)
    save_model(rig.folder / "net.onnx", nodes, [value(X, [f"n{TAIL}"])], [value(Y, [2])], {W: ones})
    np.save(rig.folder / "x.npy", ones)
    roots = [{"name": ROOT, "model": "net.onnx", "inputs": {X: {"file": "x.npy"}}}]
    (rig.folder / "net.json").write_text(json.dumps({"steps": 3, "roots": roots}))
    return "net.json"


def assert_is_text(process):
    shown = process.out_path.read_bytes().decode() + process.err_path.read_bytes().decode()
    assert not set(shown) & set(CONTROLS) and "\n');" not in shown, (process.popen.args, shown)
    return shown


def show(rig, *command, status=0):
    """Runs it for people, who must be shown a hostile name, and harmlessly."""
    shown = assert_is_text(rig.start(*command).finish(status))
    assert r"\x1b]0;owned\x07" in shown, (command, shown)


def show_both(rig, *command, status=0):
    show(rig, *command, status=status)
    text = rig.text(*command, "--json", status=status)
    assert text.isascii() and "\x1b" not in text
    return parse_lines(text)


def test_alone(rig, program):
    show_both(rig, "info", program)
    show_both(rig, "run", program)
    assert only(show_both(rig, "run", program, "--why", "--watch", "inf", status=3), "hit")["node"] == LOG
    other = onnx.load(rig.folder / "net.onnx")
    other.graph.node[0].op_type = "Add"
    onnx.save(other, rig.folder / "other.onnx")
    (rig.folder / "other.json").write_text(
        (rig.folder / program).read_text().replace("net.onnx", "other.onnx")
    )
    show_both(rig, "diff", program, "other.json", status=3)
    assert_is_text(rig.start("precision", program, "--to", "float16").finish())
    show(rig, "run", "net.onnx", status=1)
    model = onnx.load(rig.folder / "net.onnx")
    model.graph.node[0].op_type = f"Op{TAIL}"
    onnx.save(model, rig.folder / "net.onnx")
    show(rig, "run", program, status=1)


def test_attached_and_after_a_restart(served, program):
    served.json("watch", "add", "nonfinite")
    run = served.start("run", program, "--server", served.grpc, "--name", TARGET)
    show(served, "step")
    show(served, "break", "add", LOG)
    show(served, "continue")
    lasting = [("targets",), ("hits", "--all"), ("hits",), ("why",), ("graph",), ("graph", "--node", LOG)]
    for command in [*lasting, ("where",), ("print", LOGGED), ("when", "inf"), ("break", "list")]:
        show_both(served, *command)
    show(served, "history", LOGGED)
    show(served, "watch", "add", "zeros == 100%", "--now")
    show(served, "print", LOGGED + "x", status=1)
    show(served, "where", "--target", TARGET + "x", status=1)
    assert_is_text(served.start("extract", "--node", LOG, "--output", "case").finish())
    assert {path.name for path in (served.folder / "case").rglob("*.*")} == {
        "model.onnx",
        "input_0.pb",
        "output_0.pb",
    }

    with Screen(served, [GRAPHSTEP, "attach"], NO_COLOR="1") as screen:
        screen.expect("(graphstep) ").type("print \t").expect("zero", "(graphstep) ")
        screen.type("logg\t\n").expect("^[]0;owned", "did you mean", "(graphstep) ")
        screen.type("where --target t\t\n").expect("^[]0;owned", "no target is named", "(graphstep) ")
        shown = screen.type("\x04").finish()
    assert not any(part in shown for part in ("\x1b]0", "\x1b[2J", "\x9b", "\u202e")), shown

    for command in ("back",), ("set", W, 1), ("goto", "--step", 0), ("pause",):
        show(served, *command)
    assert_is_text(served.start("kill").finish())
    eventually(lambda: run.popen.poll() is not None)
    assert "owned" in assert_is_text(run)

    lasting = [("targets",), ("hits", "--all"), ("graph",), ("break", "list")]
    before = [served.json(*command) for command in lasting]
    first_server = served.server
    first_server.signal(signal.SIGINT)
    assert_is_text(first_server.finish())
    served.serve()
    assert [show_both(served, *command) for command in lasting] == before
    [target], [hit, *_] = before[:2]
    assert (target["name"], target["roots"], hit["node"], hit["tensor"]) == (TARGET, [ROOT], LOG, LOGGED)
    assert not (served.folder / "owned").exists()
