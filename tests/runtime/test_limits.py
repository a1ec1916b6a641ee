"""The limits of docs/reference/limits.md that need no server. What is at one works, and what is past it
is refused by a process that has little memory and time."""

import json
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import outputs, parse, write, write_program
from harness import GRAPHSTEP
from onnx import helper
from wire import field, varint

# A sanitizer reserves terabytes, and is slower.
SANITIZED = any(name in Path(GRAPHSTEP).read_bytes() for name in (b"__asan_init", b"__tsan_init"))
MEMORY_BYTES, SECONDS = 256 << 20, 120 if SANITIZED else 10
NEG = "g (float[1] x) => (float[1] y) { y = Neg(x) }"


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))


def refusal(rig, *arguments, status=1):
    done = subprocess.run(
        [GRAPHSTEP, "run", "--threads=1", *map(str, arguments)],
        cwd=rig.folder,
        env=rig.environment | {"ASAN_OPTIONS": "allocator_may_return_null=1"},
        preexec_fn=cap,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done.stderr.splitlines()[-1]


def raw_model(rig, graph):
    (rig.folder / "m.onnx").write_bytes(field(7, graph))
    return "m.onnx"


def calls(rig, depth, width):
    """Each function calls the next `width` times over, and the last negates."""
    model = parse("g (float[1] x) => (float[1] y) { y = own.F0(x) }")
    for level in range(depth):
        names = ["x", *(f"v{i}" for i in range(width))]
        op, domain = (f"F{level + 1}", "own") if level + 1 < depth else ("Neg", "")
        nodes = [
            helper.make_node(op, [a], [b], domain=domain) for a, b in zip(names, names[1:], strict=False)
        ]
        model.functions.append(
            helper.make_function("own", f"F{level}", ["x"], names[-1:], nodes, model.opset_import)
        )
    onnx.save(model, rig.folder / "m.onnx")
    return "m.onnx", "--input", "x=ones"


def test_nesting(rig):
    assert outputs(rig, *calls(rig, 32, 1))["y"] == -1
    assert "the limit is 32 levels" in refusal(rig, *calls(rig, 33, 1))
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    assert "m.onnx: is nested too deeply: the limit is 32" in refusal(rig, raw_model(rig, graph))


def test_nodes(rig):
    assert "too many nodes: the limit is 4000000" in refusal(rig, raw_model(rig, field(1, b"") * 4_000_001))
    assert outputs(rig, *calls(rig, 2, 101))["y"] == -1
    assert "each call: the limit is 4000000" in refusal(rig, *calls(rig, 30, 2))


def test_parts_of_a_model(rig):
    node = field(1, field(5, b"") * 64_000_000)
    assert "declarations: the limit is 64000000" in refusal(rig, raw_model(rig, node))


def test_size_of_a_model(rig):
    """The gigabytes are a hole in the file."""
    size = 1 << 31
    header = b""
    for number in (4, 5, 7):  # float_data, of an initializer, of the graph
        header = varint(number * 8 + 2) + varint(size + len(header)) + header
    with (rig.folder / "m.onnx").open("wb") as file:
        file.write(header)
        file.truncate(len(header) + size)
    assert "2 GiB besides its raw weights" in refusal(rig, "m.onnx")


def test_rank(rig):
    write(rig, "m.onnx", "g (float[] x) => (float[] y) { y = Neg(x) }")
    np.save(rig.folder / "x.npy", np.ones([1] * 12, "f"))
    assert outputs(rig, "m.onnx", "--input", "x=x.npy")["y"].shape == (1,) * 12
    grown = write(rig, "grown.onnx", "g (float[] x) => (float[] y) { y = Unsqueeze(x, a) }", a=[0])
    assert "limit of 12" in refusal(rig, grown, "--input", "x=x.npy")

    np.save(rig.folder / "x.npy", np.ones([1] * 13, "f"))
    assert "limit of 12" in refusal(rig, "m.onnx", "--input", "x=x.npy")
    stored = write(rig, "stored.onnx", "g () => (float[] y) { y = Neg(w) }", w=np.ones([1] * 13, "f"))
    assert "limit of 12" in refusal(rig, stored)
    declared = write(rig, "declared.onnx", NEG.replace("[1] x", f"{[1] * 1000} x"))
    assert "limit of 12" in refusal(rig, declared, "--input", "x=ones")
    root = {"model": "m.onnx", "inputs": {"x": {"value": 1, "shape": [1] * 13}}}
    assert "at most 12 sizes" in refusal(rig, write_program(rig, roots=[root]))


def test_size_of_a_tensor(rig):
    model = write(rig, "m.onnx", "g (float[N, N] x) => (float[N, N] y) { y = Neg(x) }")
    assert "the limit is 2^48 elements" in refusal(rig, model, "--input", "x=ones", "--dim", f"N={2**24 + 1}")
    assert "out of memory for a tensor of float32[1048576, 1048576]" in refusal(
        rig, model, "--input", "x=ones", "--dim", f"N={2**20}"
    )
    header = "{'descr': '<f4', 'fortran_order': False, 'shape': (99999, 99999)}"
    for padding, says in ((0, "is cut short"), (10_000, "the limit is 9999 bytes")):
        text = (header + " " * padding).encode()
        (rig.folder / "x.npy").write_bytes(b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text)
        assert says in refusal(rig, model, "--input", "x=x.npy")


@pytest.mark.parametrize(
    ("limit", "watch", "says"),
    [
        (4096, lambda n: "nan on y," + "z" * (n - 9), "at most 4096 bytes"),
        (32, lambda n: " or ".join(["nan"] * n), "at most 32 tests"),
        (64, lambda n: "(" * (n - 1) + "nan" + ")" * (n - 1), "at most 64 deep"),
        (256, lambda n: "nan on " + ",".join(["y"] * n), "at most 256 names"),
    ],
)
def test_watches(rig, limit, watch, says):
    run = write(rig, "m.onnx", NEG), "--input", "x=ones", "--watch"
    assert outputs(rig, *run, watch(limit))["y"] == -1
    assert says in refusal(rig, *run, watch(limit + 1))


def test_program_files(rig):
    root = {"model": write(rig, "m.onnx", NEG), "inputs": {"x": {"value": 1}}}
    (rig.folder / "deep.json").write_text("[" * 1_000_000)
    assert "maximum parsing depth" in refusal(rig, "deep.json")
    with (rig.folder / "data.json").open("w") as file:
        file.write(json.dumps([0] * 10_000_000))
    assert "the limit is 16 MiB" in refusal(rig, "data.json")
    roots = [root | {"name": f"r{i}"} for i in range(10_001)]
    assert "the limit is 10000" in refusal(rig, write_program(rig, roots=roots))
    assert len(rig.json("info", write_program(rig, roots=roots[:-1]))) == 10_000 + 1


def test_threads(rig):
    assert "from 1 to 1024" in refusal(rig, write(rig, "m.onnx", NEG), "--threads", 1025, status=2)


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
@pytest.mark.parametrize("watch", ["fault", "nonfinite"])
def test_a_cause_after_a_long_loop_keeps_to_the_budget(rig, watch):
    body = "b (int64 i, bool c, float[4] a) => (bool d, float[4] t) { d = Identity(c) u = Neg(a) t = Abs(u) }"
    text = f"g () => (float[4] y) {{ z = Loop(n, yes, x) <body = {body}> m = Neg(z) y = Sqrt(m) }}"
    model = write(rig, "m.onnx", text, n=800_000, yes=True, x=np.ones(4, "f"))
    done = subprocess.run(
        [GRAPHSTEP, "run", model, "--watch", watch, "--why", "--json"],
        cwd=rig.folder,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
        check=False,
    )
    _, cause, end = map(json.loads, done.stdout.splitlines())
    assert (cause["node"], cause["unsure"], end["unchecked"]) == ("Y", False, 0)
