"""Optimised and quantised files against onnxruntime, with `fault` silent and nothing unchecked."""

import json

import numpy as np
import onnx
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper
from runtimes import GRAPHSTEP, command, peak_memory_mib, run, session, tokenizer
from ship import LLAMA, sample, ship

CHECKED = ("--watch", "fault", "--strict")  # a hit, or anything unchecked, would fail the command
SUBJECTS = ["resnet18_legacy", "minilm", "distilgpt2"]


def in_onnxruntime(path, inputs):
    reference = session(path)
    return dict(
        zip((output.name for output in reference.get_outputs()), reference.run(None, inputs), strict=True)
    )


def both(name, folder):
    """Pairs of outputs, ours and onnxruntime's. Ours are the same bits unwatched on one thread."""
    path, inputs = ship(name), sample(name)
    command("info", path, "--strict")
    ours, plain = (
        run(path, folder, inputs, "--threads", 3, *CHECKED),
        run(path, folder, inputs, "--threads", 1),
    )
    assert all(ours[key].tobytes() == plain[key].tobytes() for key in plain)
    return [(ours[key], theirs) for key, theirs in in_onnxruntime(path, inputs).items()]


@pytest.mark.parametrize("tool", ["extended", "fused", "int4"])
@pytest.mark.parametrize("model", SUBJECTS)
def test_float_arithmetic(tmp_path, model, tool):
    for ours, theirs in both(f"{model}.{tool}", tmp_path):
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-4, strict=True)


def test_fused_float16(tmp_path):
    """onnxruntime's processor kernels keep float32 between most nodes."""
    [(ours, theirs)] = both("minilm.fused.float16", tmp_path)
    assert norm(ours - theirs) < 0.005 * norm(theirs)


def run_on_their_operands(path, inputs, folder, is_given=lambda node: True):
    """Every tensor, ours and onnxruntime's, where we are given theirs from the nodes that are chosen."""
    model = onnx.load(path)
    made = {name: node for node in model.graph.node for name in node.output if name}
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, made))
    theirs, given = in_onnxruntime(model.SerializeToString(), inputs), {}
    for node in model.graph.node:
        for i, name in enumerate(node.input):
            if name in made and is_given(made[name]):
                node.input[i] = f"{name}_given"
                given[node.input[i]] = theirs[name]
    for name, x in given.items():
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, kind, x.shape))
    onnx.save(model, folder / "apart.onnx")
    return made, run(folder / "apart.onnx", folder, inputs | given), theirs


def compare_node_by_node(path, inputs, folder):
    """A last bit before a quantisation can move a value by a whole step, and later layers spread that.
    A node that is given onnxruntime's operands may differ only by rounding, unless it quantises in a loop."""
    (made, ours, theirs), wrong = run_on_their_operands(path, inputs, folder), []
    for name, node in made.items():
        assert (ours[name].dtype, ours[name].shape) == (theirs[name].dtype, theirs[name].shape), name
        a, b = ours[name].astype(np.float64), theirs[name].astype(np.float64)
        if ours[name].dtype in (np.uint8, np.int8):
            is_close = np.abs(a - b).max() <= 1 and np.mean(a != b) <= 1e-3
        else:
            tolerance = {"DynamicQuantizeLSTM": 5e-3}.get(node.op_type, 2e-5 * (ours[name].dtype.kind == "f"))
            is_close = np.array_equal(a, b, equal_nan=True) or norm(a - b) <= tolerance * norm(b)
        if not is_close:
            wrong.append((node.op_type, name, norm(a - b) / norm(b)))
    assert wrong == []


@pytest.mark.parametrize("tools", ["int8", "int8.extended", "fused.int8", "qoperator", "qoperator.all"])
@pytest.mark.parametrize("model", SUBJECTS)
def test_eight_bits(tmp_path, model, tools):
    """As a whole, it must be nearer to onnxruntime than that is to the model in floats."""
    name = f"{model}.{tools}"
    (ours, theirs), *_ = both(name, tmp_path)
    exact, *_ = session(ship(model)).run(None, sample(name))
    assert norm(ours - theirs) < norm(exact - theirs)
    compare_node_by_node(ship(name), sample(name), tmp_path)


def spectrum(sound):
    return np.sqrt(np.mean(np.abs(np.fft.rfft(sound.reshape(-1, 600))) ** 2, 0))


def test_kokoro_as_it_is_published(tmp_path):
    """Two things in it hang on rounding. Changing the last bits of one weight changes the sound's length by
    4.5% in onnxruntime itself. And it takes the phase of STFT bins whose imaginary part is exactly zero here,
    and rounding noise there. So the sounds are compared with those two given."""
    path, inputs = ship("kokoro_quantized"), sample("kokoro")
    [(ours, theirs)] = both("kokoro_quantized", tmp_path)
    assert ours.size == pytest.approx(theirs.size, rel=0.1)
    compare_node_by_node(path, inputs, tmp_path)
    _, ours, theirs = run_on_their_operands(
        path, inputs, tmp_path, lambda node: node.op_type in ("Round", "STFT")
    )
    ours, theirs = spectrum(ours["waveform"]), spectrum(theirs["waveform"])
    assert norm(ours - theirs) < 0.1 * norm(theirs)


def test_an_int4_llama_writes_eight_tokens_from_packed_weights(tmp_path):
    model, words = ship("llama.int4"), tokenizer(LLAMA)
    reference = session(model)
    empty = np.zeros((1, 3, 0, 64), np.float32)
    inputs = {each.name: empty for each in reference.get_inputs()}
    inputs["tokens"] = np.array([words.encode("The capital of France is").ids])
    np.savez(tmp_path / "first.npz", **inputs)
    (tmp_path / "llama.onnx").symlink_to(model)
    sources = {name: "next" if name == "tokens" else name.replace("past", "present") for name in inputs}
    feeds = {
        name: {"from": f"llama:{source}", "first": {"file": "first.npz"}} for name, source in sources.items()
    }
    program = tmp_path / "generate.json"
    program.write_text(json.dumps({"steps": 8, "roots": [{"model": "llama.onnx", "inputs": feeds}]}))
    ours = run(program, tmp_path, None, *CHECKED)

    written = []
    for _ in range(8):
        theirs = dict(
            zip((each.name for each in reference.get_outputs()), reference.run(None, inputs), strict=True)
        )
        inputs = {name: theirs[source] for name, source in sources.items()}
        written.append(theirs["next"].item())
    assert "Paris" in words.decode(written)
    assert_array_equal(ours["next"], theirs["next"])
    for name, expected in theirs.items():
        assert_allclose(ours[name], expected, rtol=0, atol=1e-3, err_msg=name, strict=True)
    assert (
        peak_memory_mib([GRAPHSTEP, "run", program, *CHECKED], tmp_path) < 1.5 * model.stat().st_size / 2**20
    )


def test_a_layout_for_one_processor_is_refused_with_the_way_out():
    path = ship("resnet18_legacy.all")
    if not any("nchwc" in node.domain for node in onnx.load(path).graph.node):
        pytest.skip("onnxruntime has no such layout for this processor")
    [root] = [event for event in command("info", path, "--strict", status=1) if event["event"] == "root"]
    [refusal] = root["unsupported"]
    assert "NCHWc" in refusal and "ORT_ENABLE_EXTENDED" in refusal


@pytest.mark.parametrize(
    "name", ["minilm.fused", "minilm.fused.int8", "minilm.int4", "distilgpt2.int8.extended"]
)
def test_why_follows_a_nan_through_fused_nodes_to_its_weight(tmp_path, name):
    model, random = onnx.load(ship(name)), np.random.default_rng(0)
    fused = [
        node
        for node in model.graph.node
        if node.domain and "Embed" not in node.op_type and "Gather" not in node.op_type
    ]
    read = {name for node in fused for name in node.input}
    weights = [t for t in model.graph.initializer if t.name in read and t.data_type == onnx.TensorProto.FLOAT]
    np.savez(tmp_path / "inputs.npz", **sample(name))
    for index in random.choice(len(weights), 6, replace=False):
        weight, values = weights[index], numpy_helper.to_array(weights[index])
        spoilt, element = values.copy(), [int(random.integers(size)) for size in values.shape]
        spoilt[tuple(element)] = np.nan
        weight.CopyFrom(numpy_helper.from_array(spoilt, weight.name))
        onnx.save(model, tmp_path / "planted.onnx")
        weight.CopyFrom(numpy_helper.from_array(values, weight.name))
        events = command(
            "run", tmp_path / "planted.onnx", "--input", tmp_path / "inputs.npz", "--why", status=3
        )
        [cause] = [event for event in events if event["event"] == "cause"]
        assert (cause["node"], cause["element"], cause["unsure"]) == (weight.name, element, False)
        assert not any(link["approximate"] for link in cause["path"])
