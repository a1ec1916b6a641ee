"""Going back and editing, against the same arithmetic in numpy."""

import numpy as np
import pytest
from graphs import f32, outputs, write, write_program
from harness import only


def growing(rig, steps):
    nodes = "next = Mul(w, rate) e = Exp(next) n = RandomNormalLike(e) y = Add(n, x)"
    write(
        rig,
        "grow.onnx",
        f"g (float x) => (float next, float e, float y) {{ {nodes} }}",
        w=f32(1),
        rate=f32(1.002),
    )
    write(rig, "look.onnx", "g (float e) => (float z) { z = Neg(e) }")
    np.save(rig.folder / "x.npy", f32(3))
    grow = {"model": "grow.onnx", "inputs": {"x": {"file": "x.npy"}}, "updates": {"w": "next"}}
    return write_program(
        rig,
        steps=steps,
        roots=[grow, {"model": "look.onnx", "every": 10, "inputs": {"e": {"from": "grow:e"}}}],
    )


def w_after(steps, w=1):
    for _ in range(steps):
        w = np.float32(w) * np.float32(1.002)
    return w


def place(served, *command):
    stop = only(served.json(*command), "stop")
    return stop["step"], stop["root"], stop["node"]


def number(served, *arguments):
    return np.float32(only(served.json("print", *arguments), "tensor")["values"])


@pytest.mark.parametrize("history", ["256M", "1"])
def test_slow_growth_can_be_revisited(served, history):
    served.text("watch", "add", "fault")
    served.attach(growing(served, 3000), "--history", history)
    last = next(step for step in range(2240, 2250) if w_after(step + 1) > np.log(np.finfo("f").max))
    assert place(served, "continue") == (last, "grow", "E")
    assert only(served.json("when", "fault"), "hit")["step"] == last
    assert number(served, "w", "--step", 1000) == w_after(1000) and number(
        served, "next", "--step", 7
    ) == w_after(8)
    noise = number(served, "y", "--step", 1234)
    first = only(served.json("when", "max > 2 on next"), "hit")
    assert w_after(first["step"]) <= 2 < w_after(first["step"] + 1)
    assert not any(event["event"] == "hit" for event in served.json("when", "min < 0 on next"))

    assert place(served, "goto", "--step", 1234) == (1234, "grow", "NEXT") and number(served, "w") == w_after(
        1234
    )
    assert place(served, "step", "--steps", 1)[0] == 1235 and number(served, "y") == noise
    assert place(served, "goto", "--step", 2000)[0] == 2000 and number(served, "w") == w_after(2000)
    assert "outside the run" in served.error("goto", "--step", 3000)
    assert place(served, "continue") == (last, "grow", "E")


def test_going_back_by_nodes_hits_and_writes(served):
    served.text("watch", "add", "step == 3 or step == 12 on e kind activation")
    served.attach(growing(served, 30))
    assert "first node" in served.error("back")
    assert [place(served, "continue")[0] for _ in range(2)] == [3, 12]
    assert [place(served, "back") for _ in range(3)] == [
        (12, "grow", "E"),
        (12, "grow", "NEXT"),
        (11, "grow", "Y"),
    ]
    assert place(served, "back", "--write", "w") == (10, "grow", "NEXT")
    assert place(served, "goto", "--step", 11)[0] == 11 and place(served, "back") == (10, "look", "Z")
    assert place(served, "back", "--hit") == (3, "grow", "E")
    assert place(served, "goto", "--step", 8)[0] == 8 and place(served, "continue")[0] == 12


def test_edits_are_replayed_and_one_in_the_past_discards_the_future(served):
    target = served.attach(growing(served, 20), "--output", "edited.npz")
    served.text("goto", "--step", 5)
    served.text("set", "w", 10)
    served.text("goto", "--step", 9)
    assert number(served, "w", "--step", 4) == w_after(4) and number(served, "w", "--step", 7) == w_after(
        2, 10
    )
    served.text("set", "w", 50)
    served.text("goto", "--step", 2)
    assert place(served, "goto", "--step", 9)[0] == 9 and number(served, "w") == 50
    served.text("goto", "--step", 7)
    served.text("step", "--to", "Y")
    served.text("set", "next", 2)  # already used by E, which is computed again
    assert number(served, "grow:e") == pytest.approx(np.exp(2))
    served.text("continue")
    target.finish()
    assert np.load(served.folder / "edited.npz")["grow:next"] == w_after(12, 2)


def test_an_edit_mends_one_iteration(served):
    body = """b (int64 i, bool c, float a) => (bool d, float r)
        { d = Identity(c) less = Sub(a, one) r = Sqrt(less) }"""
    model = write(
        served,
        "m.onnx",
        f"g () => (float y) {{ y = Loop(three, yes, ten) <body = {body}> }}",
        three=3,
        yes=True,
        one=f32(1),
        ten=f32(2),
    )
    served.text("watch", "add", "nan")
    target = served.attach(model, "--output", "edited.npz")
    assert only(served.json("continue"), "stop")["frames"][0]["iteration"] == 2
    np.save(served.folder / "two.npy", f32(1, 2))
    assert "has the shape [], not [2]" in served.error("set", "less", "two.npy")
    served.text("set", "less", 49)
    served.text("continue")
    target.finish(3)
    assert np.load(served.folder / "edited.npz")["y"] == 7 and np.isnan(outputs(served, model)["y"])


def test_files_that_change_underneath(served):
    served.attach(growing(served, 20))
    served.text("goto", "--step", 5)
    np.save(served.folder / "x.npy", f32(4, 5))
    assert "x.npy has changed" in only(served.json("goto", "--step", 2), "stop")["message"]
    assert number(served, "x") == 3
    with open(served.folder / "grow.onnx", "ab") as file:
        file.write(b"\0")
    assert only(served.json("goto", "--step", 1), "stop")["step"] == 1  # so small a model has been copied
