"""`graphstep attach`, through a terminal."""

import subprocess
import termios

import pytest
from harness import GRAPHSTEP, eventually, node, only, parse_lines, save_model, value
from screen import Screen

PROMPT = "(graphstep) "
ODD = "größe's \x1b]0;x\x07 name"


@pytest.fixture
def stopped(served):
    nodes = [
        node("Neg", ["x"], "hidden_a", name="encoder/first"),
        node("Abs", ["hidden_a"], "hidden_b", name="encoder/second"),
        node("Neg", ["hidden_b"], ODD),
    ]
    save_model(served.folder / "net.onnx", nodes, [value("x", [2])], [value(ODD, [2])])
    served.attach("net.onnx", "--input", "x=ones", "--steps", 10**12)
    return served


def attach(rig, *flags):
    return Screen(rig, [GRAPHSTEP, "attach", *flags]).expect(PROMPT)


def test_commands_are_run_and_mistakes_forgiven(stopped):
    with attach(stopped) as screen:
        screen.type("watch add absmax > 5 on 'encoder/*'\n").expect("Watch 1", PROMPT)
        screen.type("wheree\n").expect("did you mean 'where'?", PROMPT)
        screen.type("print 'x\n").expect("a quote is not closed", PROMPT)
        screen.type("help step\n").expect("Example: graphstep step", PROMPT)
        screen.type("graphstep step\n").expect("encoder/second", PROMPT)
        screen.type("quit\n").finish()
    assert only(stopped.json("watch", "list"), "watch")["text"] == "absmax > 5 on encoder/*"
    assert only(stopped.json("targets"), "target")["state"] == "stopped"


def test_completion(stopped):
    stopped.text("step", "--steps", 1)
    with attach(stopped) as screen:
        screen.type("pri\thid\t\t").expect("hidden_a  hidden_b", PROMPT)
        screen.type("b --js\t\n").expect('"values": [1.0, 1.0]', PROMPT)
        screen.type("step --to enc\ts\t--js\t\n").expect('"node": "encoder/second"', PROMPT)
        for start in ("gr", "'gr", '"gr'):
            screen.type(f"print --json {start}\t\n").expect('"values": [-1.0, -1.0]', PROMPT)
        screen.type("info net.on\t --json\n").expect('"event": "program"', PROMPT)
        screen.type("print \t").expect("hidden_b", PROMPT)
        assert "\x1b]0" not in screen.type("\x15\x04").finish()


def test_history_lasts_and_is_shared(stopped):
    with attach(stopped) as first, attach(stopped) as second:
        first.type("where --json\n").expect('"event": "stop"', PROMPT)
        second.type("watch presets --json\n").expect('"event": "preset"', PROMPT)
    with attach(stopped) as screen:
        screen.type("\x10\x10\n").expect('"event": "stop"', PROMPT)
        screen.type("\x12pres\x05\n").expect('"event": "preset"', PROMPT)


def test_ctrl_c_ends_the_command_or_the_line_but_not_the_prompt(stopped):
    with attach(stopped) as screen:
        assert termios.tcgetattr(screen.terminal)[-1][termios.VINTR] == b"\0", "a signal could be lost"
        screen.type("kill").expect("kill").type("\x03").expect(PROMPT)
        screen.type("continue --target net\n").expect("step: ", " of 1,000,000,000,000")
        screen.type("\x03").expect("Paused", PROMPT)
        screen.type("\x04").finish()
    assert only(stopped.json("where"), "stop")["reason"] == "pause"


def test_a_script_ends_at_its_first_failure(stopped):
    stopped.attach("net.onnx", "--input", "x=zeros", "--name", "other")
    script = "# a comment\r\n\r\nstep\r\nprint hidden_a\r\nprint nothing\r\nkill"
    done = subprocess.run(
        [GRAPHSTEP, "attach", "--json", "--target", "other", "--server", stopped.grpc],
        input=script.encode(),
        env=stopped.environment | {"GRAPHSTEP_SERVER": "unused"},
        capture_output=True,
        check=False,
    )
    assert done.returncode == 1 and b"'nothing'" in done.stderr
    assert only(parse_lines(done.stdout.decode()), "tensor")["values"] == [0, 0]
    assert eventually(lambda: [target["state"] for target in stopped.json("targets")] == ["stopped"] * 2)
