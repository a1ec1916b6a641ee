"""Whatever the schedule and the number of threads, a user sees the same."""

import os
import random
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from graphs import events, given, outputs, write
from harness import only

SCHEDULES = [
    ("--threads", 1),
    ("--threads", 3, "--schedule", "kernel-by-kernel"),
    ("--threads", 2),
    ("--threads", 5),
]
T = "float[48, 48]"


def random_nodes(rng, known, count, prefix, with_noise):
    lines = []
    for index in range(count):
        a, b, name = rng.choice(known), rng.choice(known), f"{prefix}{index}"
        choices = [
            f"Tanh({a})",
            f"MatMul({a}, w)",
            f"Mean({a}, {b})",
            f"Transpose({a})",
            f"Softmax({a})",
            f"Sin({b})",
        ]
        line = rng.choice(choices + [f"RandomNormalLike({a})"] * with_noise)
        if len(prefix) < 6 and rng.random() < 0.12:
            inner = f"{name}_"
            if rng.random() < 0.5:
                nodes = random_nodes(rng, [*known[-2:], f"{inner}s"], 6, inner, with_noise)
                line = f"""Loop(three, yes, {a}) <body = b (int64 {inner}i, bool {inner}c, {T}
                    {inner}s) => (bool {inner}d, {T} {inner}5)"""
                line += f" {{ {inner}d = Identity({inner}c) {nodes} }}>"
            else:
                then, other = (
                    f"""b () => ({T} {inner}{p}3) {{
                        {random_nodes(rng, known[-3:], 4, inner + p, with_noise)} }}"""
                    for p in "te"
                )
                line = f"If({rng.choice(['yes', 'no'])}) <then_branch = {then}, else_branch = {other}>"
        lines.append(f"{name} = {line}")
        known = [*known, name]
    return "\n".join(lines)


def random_model(rig, seed, with_noise=False):
    nodes = random_nodes(random.Random(seed), ["x"], 40, "v", with_noise)
    text = f"g ({T} x) => ({T} y) {{ {nodes} y = Sum({', '.join(f'v{i}' for i in range(20, 40))}) }}"
    x, w = np.random.default_rng(seed).normal(size=(2, 48, 48)).astype("f")
    return (write(rig, "m.onnx", text, w=w / 7, three=3, yes=True, no=False), *given(rig, x=x)), x


@pytest.mark.parametrize("seed", range(4))
def test_outputs_are_the_same_bits_and_right(rig, seed):
    flags, x = random_model(rig, seed)
    results = [outputs(rig, *flags, *schedule, "--steps", 3)["y"] for schedule in SCHEDULES]
    results.append(outputs(rig, *flags, "--threads", 3, "--watch", "std > 1e30", "--watch", "fault")["y"])
    assert len({result.tobytes() for result in results}) == 1
    [expected] = onnxruntime.InferenceSession(rig.folder / "m.onnx").run(None, {"x": x})
    np.testing.assert_allclose(results[0], expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(4, 7))
def test_hits_come_in_the_same_order(rig, seed):
    flags, _ = random_model(rig, seed, with_noise=True)
    runs = [
        events(rig, "hit", *flags, *schedule, "--steps", 2, "--watch", "absmax > 0.5")
        for schedule in SCHEDULES
    ]
    runs = [[hit | {"time": 0} for hit in hits] for hits in runs]
    assert len(runs[0]) > 40 and any(hit["frames"] for hit in runs[0])
    assert all(hits == runs[0] for hits in runs)


def test_stops_steps_and_recomputed_values_are_the_same(served):
    flags, _ = random_model(served, 5, with_noise=True)
    expected = outputs(served, *flags, "--threads", 1)["y"]
    served.text("break", "add", "V2?")
    seen = []
    for schedule in SCHEDULES[1::2]:
        target = served.attach(*flags, *schedule, "--output", "stepped.npz")
        stops = [
            only(served.json(*command), "stop")
            for command in [["continue"], ["step", "--into"], ["step"]] * 3
        ]
        assert "not been computed" in served.error("print", "v39")
        seen.append(
            (
                [(stop["node"], stop["frames"]) for stop in stops],
                only(served.json("print", "v3"), "tensor")["values"],
            )
        )
        served.text("detach")
        target.finish()
        assert np.load(served.folder / "stepped.npz")["y"].tobytes() == expected.tobytes()
    assert seen[0] == seen[1]


def test_a_stop_leaves_no_thread_working(served):
    chain = " ".join(f"b{i + 1} = MatMul(b{i}, b0)" for i in range(400))
    model = write(
        served,
        "m.onnx",
        f"""g (float[96, 96] b0) => (float[96, 96] b400, float[96, 96] bad)
            {{ slow = Erf(b0) bad = Log(slow) {chain} }}""",
    )
    target = served.attach(model, "--input", "b0=zeros", "--threads", 3, "--watch", "inf")
    assert only(served.json("continue"), "stop")["node"] == "BAD"
    time.sleep(0.1)
    states = [
        Path(f"/proc/{target.popen.pid}/task/{task}/stat").read_text()
        for task in os.listdir(f"/proc/{target.popen.pid}/task")
    ]
    assert not any(state.rpartition(") ")[2].startswith("R") for state in states)
    served.text("continue")
    target.finish(3)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_the_earlier_of_two_failures_is_reported(rig, schedule):
    nodes = "a = Erf(x) b = MatMul(a, a) y = Reshape(b, odd) z = Reshape(x, odd)"
    model = write(rig, "m.onnx", f"g (float[200, 200] x) => (float[7] y, float[7] z) {{ {nodes} }}", odd=[7])
    np.save(rig.folder / "x.npy", np.ones((200, 200), "f"))
    assert "node 'Y' (Reshape)" in rig.error("run", model, "--input", "x=x.npy", *schedule)
