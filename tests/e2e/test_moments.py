"""Every value belongs to one stated moment, and a stop is where it says."""

import shutil

import numpy as np
import pytest
from clients import failure
from graphs import f32, write, write_program
from harness import eventually, only

COUNT = """g (float[4] x) => (float loss, float[4] next) {
    h = Mul(w, x)
    d = Add(h, h)
    loss = ReduceSum<keepdims=0>(d)
    next = Add(w, one)
}"""
FALL = "g () => (float[2] loss, float[2] next) { logs = Log(w) loss = Mul(logs, w) next = Sub(w, one) }"
LOOP = """g () => (float acc, float[N] qs) {
    acc, qs = Loop(trips, yes, one) <body = b (int64 i, bool c, float a) => (bool go, float r, float q) {
        f = Cast<to=1>(i)
        t = Add(a, a)
        r = Add(t, f)
        d = Sub(f, three)
        q = Div(r, d)
        go = Identity(c)
    }>
}"""
ACC = [1, 2, 5, 12, 27, 58, 121]  # as each iteration takes it


def count(rig, steps=1000):
    """`w` starts as [0, 1, 2, 3] and gains 1 in each step, and loss = sum(2 * w * x) with x = 1."""
    model = write(rig, "count.onnx", COUNT, w=f32(0, 1, 2, 3), one=f32(1))
    root = {"model": model, "inputs": {"x": {"value": 1}}, "updates": {"w": "next"}}
    return write_program(rig, steps=steps, roots=[root])


def fall(rig):
    """`w` falls by 1 in each step, so it has no logarithm in step 30."""
    model = write(rig, "fall.onnx", FALL, w=f32(99, 30), one=f32(1))
    return write_program(rig, steps=99, roots=[{"model": model, "updates": {"w": "next"}}])


def loop(rig):
    return write(rig, "loop.onnx", LOOP, trips=6, yes=True, one=f32(1), three=f32(3))


def debug(rig, program, *flags):
    ports = "--listen", "127.0.0.1:0", "--web", "127.0.0.1:0"
    process = rig.start("debug", program, *ports, "--no-browser", "--json", *flags)
    rig.connect(process)
    eventually(lambda: any(target.get("reason") in ("hit", "end") for target in rig.json("targets")))
    return process


def tensor(rig, *arguments):
    return only(rig.json("print", *arguments), "tensor")


def read(rig, *arguments):
    return tensor(rig, *arguments)["values"]


def move(rig, *arguments):
    stop = only(rig.json(*arguments), "stop")
    return stop["step"], "after" if stop["after"] else "before", stop["node"]


def details(rig, node):
    shown = only(rig.json("graph", "--node", node), "node")["tensors"]
    return {name: (each["summary"]["max"], each.get("iteration")) for name, each in shown.items()}


# ---- Stops


def test_a_faults_stop_is_at_its_origin(rig):
    debug(rig, fall(rig))
    assert move(rig, "where") == (30, "after", "LOGS")
    assert move(rig, "step") == (30, "before", "LOSS")
    assert read(rig, "w") == [69, 0]
    assert move(rig, "back") == (30, "before", "LOGS")
    assert move(rig, "continue") == (30, "after", "LOGS")
    assert move(rig, "step", "--to", "NEXT") == (30, "before", "NEXT")
    assert read(rig, "w") == [69, 0]


def test_coming_by_a_fault_again_is_no_new_hit(rig):
    debug(rig, fall(rig))
    [hit] = rig.json("hits", "--all")
    assert move(rig, "back", "--steps", 20) == (10, "before", "LOGS")
    again = rig.json("continue")
    assert (only(again, "stop")["step"], only(again, "hit")["id"]) == (30, hit["id"])
    assert [move(rig, way) for way in ("back", "step", "step")] == [
        (30, "before", node) for node in ("LOGS", "LOSS", "NEXT")
    ]
    assert rig.json("hits", "--all") == [hit]
    assert move(rig, "continue")[0] > 30
    assert [each["step"] for each in rig.json("hits", "--all")].count(30) == 1


def test_going_back_past_the_start_goes_to_the_start(rig):
    debug(rig, count(rig, steps=1))
    assert move(rig, "back", "--steps", 5) == (0, "before", "H")


# ---- Loops


def test_a_breakpoint_in_a_loop_shows_one_iteration(served):
    served.attach(loop(served))
    served.text("break", "add", "T", "--if", "iteration == 3")
    assert only(served.json("continue"), "stop")["frames"] == [{"node": "ACC", "iteration": 3}]
    assert details(served, "F") == {"i": (3, 3), "f": (3, 3)}
    assert details(served, "T") == {"a": (ACC[3], 3)}
    assert details(served, "R") == {"f": (3, 3)}
    old = tensor(served, "r")
    assert (old["values"], old["iteration"], old["stale"]) == (ACC[3], 2, True)
    assert "iteration 2" in (text := served.text("print", "r")) and "earlier run or iteration" in text


def test_a_fault_in_a_loop_shows_its_own_iteration(rig):
    debug(rig, loop(rig))
    assert only(rig.json("where"), "stop")["frames"] == [{"node": "ACC", "iteration": 3}]
    assert [read(rig, name) for name in ("i", "r", "d", "q")] == [3, ACC[4], 0, "Infinity"]
    assert details(rig, "D")["d"] == (0, 3)


# ---- Parameters


def test_a_plot_and_a_read_agree_on_each_step(served, api):
    served.attach(count(served))
    pin = api.AddPin(tensor="w").id
    served.text("step", "--steps", 200)
    points = [(point.first_step, point.samples, point.mean.high) for point in api.GetHistory(pin=pin).points]
    assert points == [(step, 1, step + 1.5) for step in range(200)]
    assert tensor(served, "w", "--step", 50)["summary"]["mean"] == 51.5


def test_a_hit_on_an_update_is_read_as_it_was(served):
    served.attach(count(served), "--watch", "max > 10 on w", "--on-hit", "continue")
    served.text("step", "--steps", 30)
    hit = served.json("hits")[0]
    then = tensor(served, "w", "--hit", hit["id"])
    assert (then["values"], then["step"], then["updated"]) == ([8, 9, 10, 11], 7, True)
    served.text("print", "w", "--hit", hit["id"], "--output", "w.npy")
    assert np.load(served.folder / "w.npy").tolist() == [8, 9, 10, 11]
    assert read(served, "w", "--step", 7) == [7, 8, 9, 10]
    assert "no hit 999" in served.error("print", "w", "--hit", 999)


@pytest.mark.parametrize("node", ["H", "NEXT"])
def test_the_past_has_a_parameter_as_it_was_set(served, node):
    served.attach(count(served))
    served.text("goto", "--step", 100)
    if node != "H":
        served.text("step", "--to", node)
    served.text("set", "w", 1)
    served.text("step", "--steps", 50)
    assert [read(served, "w", "--step", step)[0] for step in (99, 100, 101)] == [99, 1, 2]
    assert read(served, "loss", "--step", 100) == 8


def test_an_edit_forgets_one_of_the_node_that_is_about_to_run(served):
    served.attach(count(served))
    for command in ["step"], ["set", "h", -9], ["back"], ["set", "w", 2], ["step"]:
        served.text(*command)
    assert read(served, "h") == [2] * 4


def test_a_read_is_refused_once_its_stop_is_over(served, api):
    served.attach(count(served))
    stop = api.GetTarget().stop.number
    assert next(api.ReadTensor(tensor={"name": "w", "stop": stop})).info.summary.max == 3
    served.text("step")
    assert failure(api.ReadTensor, tensor={"name": "w", "stop": stop}) == "ABORTED"
    assert failure(api.Survey, stop=stop) == "ABORTED"


# ---- At the end


def test_an_edit_at_the_end_computes_the_run_again(rig):
    program = count(rig, steps=1)
    debug(rig, program)
    assert read(rig, "loss") == 12
    assert move(rig, "set", "w", 5) == (0, "after", "NEXT")
    assert read(rig, "loss") == 40
    move(rig, "set", "x", 3)
    assert (read(rig, "loss"), read(rig, "next")) == (120, [6] * 4)


def test_a_step_at_the_end_does_not_end_the_target(rig):
    debug(rig, count(rig, steps=3))
    for flags in [], ["--into"], ["--out"], ["--root"], ["--steps", 1]:
        assert "to step 0 to run it again" in rig.error("step", *flags)
    assert move(rig, "step", "--to", "LOSS") == (2, "before", "LOSS")
    assert read(rig, "d") == [4, 6, 8, 10]
    assert move(rig, "goto", "--step", 0) == (0, "before", "H")


# ---- Digits


def test_numbers_that_differ_look_different(served):
    near = f32(1 + np.arange(12) / 1e5)
    model = write(served, "near.onnx", "g () => (float[12] y) { y = Identity(w) }", w=near)
    served.attach(model, "--watch", "max > 1.0001 on y")
    assert "max is 1.00011  (> 1.0001)" in served.text("continue")
    text = served.text("print", "y")
    assert "min 1  max 1.0001" in text
    assert (
        f32(text[text.rindex("[") + 1 : text.rindex("]")].replace(",", " ").split()).tolist() == near.tolist()
    )


def test_wide_numbers_are_kept_whole(served, api):
    wide = {"d": np.array([[1e300, 1e-300]]), "i": np.int64([0]), "u": np.uint64([0])}
    text = "g () => (double[1, 2] x, int64[1] y, uint64[1] z) { x = Neg(d) y = Neg(i) z = Identity(u) }"
    served.attach(write(served, "wide.onnx", text, **wide))
    tile = api.ReadTile(tensor={"name": "d"}, wide=True, max_rows=1, max_columns=2)
    assert tile.wide_min == tile.wide_max == [1e300, 1e-300]
    for name, number in ("i", 2**53 + 1), ("u", 2**64 - 1):
        served.text("set", name, number)
        assert str(number) in served.text("print", name).splitlines()[-1]


# ---- A model that is overwritten


def overwrite(served, size, other_size):
    """Stops a target in step 2 of a model whose weights are ones, and copies one with twos over it."""
    text = "g () => (float y) { y = ReduceMax<keepdims=0>(w) }"
    target = served.attach(write(served, "model.onnx", text, w=np.ones(size, np.float32)), "--steps", 5)
    served.text("goto", "--step", 2)
    write(served, "other.onnx", text, w=np.full(other_size, 2, np.float32))
    shutil.copyfile(served.folder / "other.onnx", served.folder / "model.onnx")
    return target


@pytest.mark.parametrize("other_size", [10**5, 1])
def test_a_small_model_keeps_the_weights_that_were_loaded(served, other_size):
    target = overwrite(served, 10**5, other_size)
    assert tensor(served, "w", "--step", 0, "--summary")["summary"]["max"] == 1
    served.text("continue")
    assert only(target.finish().events, "output")["summary"]["max"] == 1


@pytest.mark.parametrize("other_size", [5 * 10**6, 1])
def test_a_large_model_is_refused_once_it_is_written_to(served, other_size):
    target = overwrite(served, 5 * 10**6, other_size)
    for command in ["print", "w"], ["print", "y", "--step", 0], ["back"], ["set", "w", 0]:
        assert "model.onnx has been written to" in served.error(*command)
    served.start("continue").popen.wait()
    assert "model.onnx has been written to" in target.finish(1).err
    assert not [event for event in target.events if event["event"] == "output"]
