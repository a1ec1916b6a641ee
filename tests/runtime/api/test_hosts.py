import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
from graphs import write
from harness import GRAPHSTEP, only, parse_lines

BUILD = Path(GRAPHSTEP).parent
CHAIN = "a = LeakyRelu<alpha=0.5>(x) b = LeakyRelu<alpha=0.5>(a) c = Add(b, b) y = LeakyRelu<alpha=0.25>(c)"


def example(name):
    return subprocess.run(
        [BUILD / "examples/c" / name], capture_output=True, text=True, check=True
    ).stdout.splitlines()


@contextmanager
def attached(served, name):
    with subprocess.Popen(
        [BUILD / "examples/c" / name, served.grpc], env=served.environment, stdout=subprocess.DEVNULL
    ) as process:
        try:
            yield
            served.text("detach")
            assert process.wait(60) == 0
        finally:
            process.kill()


def host(rig, nodes, threads=1, steps=1, watch="nan on nothing", rule=None):
    model = rig.folder / write(rig, "m.onnx", f"g (float[n] x) => (float[n] y) {{ {nodes} }}", yes=True)
    arguments = [
        BUILD / "tests/runtime/api/host",
        model,
        str(threads),
        str(steps),
        watch,
        *([rule] if rule else []),
    ]
    lines = parse_lines(subprocess.run(arguments, capture_output=True, text=True, check=True).stdout)
    assert lines[-1]["left"] == 0
    return {"hits": [(line["hit"], line["min"]) for line in lines if "hit" in line]} | lines[-2] | lines[-1]


def values(served, name):
    return only(served.json("print", name), "tensor")["values"]


def test_copies_are_made_only_at_the_boundaries_and_kernels_are_shared(rig):
    seen = host(rig, CHAIN)
    assert (seen["y"], seen["runs"], seen["builds"], seen["uploads"], seen["downloads"]) == (
        -0.125,
        3,
        2,
        2,
        2,
    )


def test_tensors_on_a_device_are_watched_like_the_rest(rig):
    assert host(rig, CHAIN, threads=3, watch="min < 0")["hits"] == [
        ("x", -1),
        ("a", -0.5),
        ("b", -0.25),
        ("c", -0.5),
        ("y", -0.125),
    ]


def test_rules_place_nodes(rig):
    assert [
        host(rig, CHAIN, rule=rule)["runs"] for rule in ("portable=B", "portable=op:Add,Leaky*", "apart=*")
    ] == [2, 0, 3]
    assert "the backends are portable, onednn, avx2, apart" in host(rig, CHAIN, rule="gpu=*")["error"]


def test_a_branch_not_taken_builds_nothing(rig):
    branches = [
        f"b () => (float[n] {name}) {{ {name} = LeakyRelu<alpha={alpha}>(x) }}"
        for name, alpha in (("t", 0.5), ("e", 0.1))
    ]
    assert (
        host(rig, f"y = If(yes) <then_branch = {branches[0]}, else_branch = {branches[1]}>", threads=3)[
            "builds"
        ]
        == 1
    )


def test_kernels_are_built_ahead_of_their_turn(rig):
    # Await holds up the run until another thread has built the kernel.
    seen = host(rig, "w = own.Await(x) a = LeakyRelu<alpha=0.5>(x) y = Add(a, w)", threads=2)
    assert (seen["builds"], seen["elsewhere"]) == (1, 1)


def test_the_cache_is_bounded(rig):
    seen = host(rig, "y = LeakyRelu<alpha=0.5>(x)", steps=1500)
    assert seen["builds"] == 1500 and 1024 <= seen["most_kernels"] <= 1026


def test_a_build_error_names_its_node(rig):
    error = host(rig, "y = LeakyRelu<alpha=-1.0>(x)", threads=2)["error"]
    assert "node 'Y' (LeakyRelu): building its apart kernel: alpha is negative" in error


def test_the_examples_alone():
    noise = (np.arange(256) * 7 % 13 / 6 - 1).reshape(32, 8).astype("f")
    [loss] = onnxruntime.InferenceSession("examples/gan/generator.onnx").run(["loss"], {"noise": noise})
    lines = [line.split() for line in example("roots")]
    assert [word for word, _ in lines] == ["loss"] * 3 + ["pixel", "loss", "pixel"]
    assert abs(float(lines[0][1]) - loss) < 1e-5 and lines[3] != lines[5]
    assert example("eager")[3:] == [
        "sum 1e+32",
        "step 4, root eager, node grow/square: 'overflow' holds on grow/square.out",
        "sum inf",
    ]
    assert example("executor") == ["step 2, root mine, node model/root: 'nan' holds on y"]
    assert example("device") == ["0 20 30, with 2 copies"]


def test_a_watch_reaches_a_root_that_is_added_later(served):
    served.text("watch", "add", "max > 0 on images")
    with attached(served, "roots"):
        stop = only(served.json("continue"), "stop")
        assert (stop["root"], stop["step"], stop["run"]) == ("sample", 2, 0)


def test_eager_calls_are_debugged(served):
    served.text("watch", "add", "change > 1e6")
    served.text("break", "add", "ReduceSum_1", "--if", "step == 1")
    with attached(served, "eager"):
        stop = only(served.json("continue"), "stop")
        assert (stop["reason"], stop["step"], stop["source"][0]["file"]) == (
            "breakpoint",
            1,
            "examples/c/eager.c",
        )
        assert values(served, "grow/square.out") == [0.0625, 1e8]
        assert only(served.json("continue"), "hit")["step"] == 2 and values(served, "w")[0] == 0.5**8
        assert only(served.json("step"), "stop")["node"] == "grow/square"


def test_a_hosts_executor_is_debugged(served):
    served.text("watch", "add", "fault")
    with attached(served, "executor"):
        assert only(served.json("step"), "stop")["node"] == "model/root"
        np.testing.assert_allclose(values(served, "logs"), np.log([4, 2.5, 8]), rtol=1e-6)
        assert "not at hand" in served.error("print", "x")
        assert only(served.json("continue"), "stop")["step"] == 2 and values(served, "y")[1] == "NaN"
        assert only(served.json("continue"), "hit")["watch"] == "fault"


def test_a_tensor_on_a_device_is_printed(served):
    served.text("break", "add", "second")
    with attached(served, "device"):
        served.text("continue")
        assert values(served, "first.out") == [0, 2, 3]


def calls(*arguments):
    command = [BUILD / "tests/runtime/api/calls", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def test_eager_calls_are_held_to_their_signatures():
    assert calls() == [
        "-0.5 2",
        "LeakyRelu: attribute 'alhpa' is unknown; did you mean 'alpha'?",
        "LeakyRelu: attribute 'alpha' is given as int, and must be float",
        "ReduceSum: attribute 'axes' is gone since opset 13, and this is opset 27, where it is input 1",
        "1",
        "ReduceSum: input 1, 'axes', is new in opset 13, and this is opset 11, where it is an attribute",
        "Cast: attribute 'to' is missing",
        "unchecked: what operators mean in opset 99",
        "0 2",
    ]


def test_a_host_overrides_a_default_for_one_run(rig):
    text = "g (float[2] x, float[n] a) => (float[2] y) { y = Add(x, a) }"
    assert calls(rig.folder / write(rig, "m.onnx", text, a=np.float32([1, 1]))) == [
        "0 3",
        "hit: a",
        "4 7",
        "0 3",
        "input 'a' is int64[1], but the model expects float32[n]",
        "root 'm' takes 1 inputs, not 0",
    ]
