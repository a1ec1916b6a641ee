"""`print`, `history` and `graph`."""

import ml_dtypes
import numpy as np
import programs
import pytest
from harness import only, reference

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 7


def test_a_value_that_is_gone_equals_onnxruntimes(served):
    model, *inputs = programs.logarithm(served.folder)
    served.attach(model, *inputs, "--watch", "nan on y")
    served.json("continue")
    for name in "product", "logged":
        tensor = only(served.json("print", name), "tensor")
        assert (tensor["name"], tensor["dtype"], tensor["shape"]) == (name, "float32", [2, 2])
        expected = reference(model, name, {"x": programs.X})
        np.testing.assert_allclose(np.array(tensor["values"], dtype=float), expected, rtol=1e-6)
    assert "NaN" in tensor["values"][0]
    assert "did you mean 'product'" in served.error("print", "prodcut")
    served.json("kill")
    assert "has ended" in served.error("print", "product")


def test_slices_are_numpys(served):
    served.attach(programs.holding(served.folder, CUBE))
    for text, expected in [
        ("0,:2", CUBE[0, :2]),
        ("...,-1", CUBE[..., -1]),
        ("-1,1,::-2", CUBE[-1, 1, ::-2]),
        ("1,2,3", CUBE[1, 2, 3]),
        (":,3:", CUBE[:, 3:]),
    ]:
        tensor = only(served.json("print", "t", "--slice", text), "tensor")
        assert (tensor["shape"], tensor["values"]) == (list(expected.shape), expected.tolist())
    assert "t: " in served.error("print", "t", "--slice", "5")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.int64, np.uint8, bool])
def test_types_survive_the_trip(served, dtype):
    array = np.array([[0, 1], [2.5, 100]]).astype(dtype)
    served.attach(programs.holding(served.folder, array))
    assert only(served.json("print", "t"), "tensor")["values"] == array.tolist()
    served.json("print", "t", "--output", "t.npy")
    saved = np.load(served.folder / "t.npy")
    assert (
        saved.dtype == (np.float32 if dtype == ml_dtypes.bfloat16 else dtype)
        and saved.tolist() == array.tolist()
    )


@pytest.mark.parametrize("shape", [(2, 3, 4), (9, 8), (200, 100), (8, 2, 500)])
def test_values_are_laid_out_as_numpy_does(served, shape):
    array = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    served.attach(programs.holding(served.folder, array))
    heading, summary, values = served.text("print", "t").split("\n", 2)
    assert f"int32{list(shape)}" in heading and summary.startswith("min 0  max")
    assert values == np.array2string(array, max_line_width=100) + "\n"


def test_a_large_tensor_is_streamed_to_disk(served):
    count = 5_000_001
    served.attach(programs.ramp(served.folder, count))
    served.json("step")
    assert only(served.json("print", "ramp", "--output", "ramp.npy"), "tensor")["summary"]["max"] == count - 1
    np.testing.assert_array_equal(np.load(served.folder / "ramp.npy"), np.arange(count, dtype=np.int32))
    assert "No space left" in served.error("print", "ramp", "--output", "/dev/full")


def test_previous_value_and_difference(served):
    served.attach(programs.counter(served.folder))
    assert "no previous value" in served.error("print", "n", "--previous")
    served.json("step", "--steps", 5)
    values = [
        only(served.json("print", "n", *flag), "tensor")["values"]
        for flag in ([], ["--previous"], ["--difference"])
    ]
    assert values == [[5], [4], [1]]


def test_history_outlives_the_target(served):
    run = served.attach(programs.counter(served.folder), "--steps", 30_000)
    assert "Pinned" in served.text("history", "next")
    served.json("continue")
    run.finish()
    pin, *points = served.json("history", "count:next")
    assert served.json("history") == [pin]
    assert sum(point["samples"] for point in points) == 30_000 and len(points) <= 1000
    assert all(point["mean"] == [point["first_step"] + 1, point["last_step"] + 1] for point in points)
    plot = served.text("history", "next").splitlines()
    assert (
        plot[1] == "mean over 30,000 samples"
        and plot[2].split()[0] == "30000"
        and plot[-1].split()[-1] == "29999"
    )
    assert "not pinned" in served.error("history", "negated")
    served.json("history", "next", "--unpin")
    assert served.json("history") == []


def test_searching_the_graph(served):
    served.attach(*programs.logarithm(served.folder), "--place", "portable=**")

    def found(*arguments):
        return [event["node"] for event in served.json("graph", *arguments)]

    assert found() == ["/layer/matmul", "/layer/log", "/head/neg"]
    assert found("LAYER") == found("layer/*") == ["/layer/matmul", "/layer/log"]
    assert found("--op", "Log") == found("net.py:12") == found("--source", "torch.log") == ["/layer/log"]
    assert found("net.py:1") == []
    served.json("step")
    details = only(served.json("graph", "--node", "/layer/matmul"), "node")
    assert (details["inputs"], details["backend"]) == (["x", "w"], "portable")
    assert details["tensors"]["product"]["summary"]["max"] == (programs.X @ programs.W).max()
    assert "did you mean '/layer/log'" in served.error("graph", "--node", "/layer/lgo")


def test_names_from_a_model_stay_text(served):
    name = "t\x1b[2J\n\x9b\u202e"
    model = programs.holding(served.folder, np.full(2, np.nan, np.float32), name)
    served.attach(model, "--watch", "nan")
    commands = [["continue"], ["where"], ["hits"], ["targets"], ["graph"], ["print", name], ["history", name]]
    for command in commands:
        text = served.text(*command)
        assert r"t\x1b[2J\x0a" in text and not set(text) & set("\x1b\x9b\u202e"), command
    assert only(served.json("hits"), "hit")["tensor"] == name
    assert "\x1b" not in served.error("print", name + "x")
