"""`graphstep precision` on real models. onnxruntime measures its files, on inputs that it never saw."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.linalg import norm
from onnx import TensorProto
from onnxruntime.transformers.onnx_model import OnnxModel
from runtimes import MODELS, command, image, run, session, sparse_lookup, start
from texts import SENTENCES, kokoro_inputs, minilm_inputs, minilm_program, piper_inputs, t5_inputs

T5 = MODELS / "flan_t5_encoder.onnx"
PROMPT = "Translate to German: The house is wonderful."


def given(folder, inputs):
    np.savez(folder / "given.npz", **inputs)
    return "--input", folder / "given.npz"


def convert(folder, *arguments):
    """The file, and a session on it with onnxruntime's defaults."""
    command("precision", *arguments, "--output", path := folder / "converted.onnx", "--strict")
    onnx.checker.check_model(path, full_check=True)
    return path, onnxruntime.InferenceSession(path)


def error(ours, theirs):
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


def test_flan_t5_in_float16_from_one_short_sentence(tmp_path):
    """Longer inputs overflow five layers earlier. onnxruntime computes in float32 here, so we run it too."""
    path, half = convert(tmp_path, T5, *given(tmp_path, t5_inputs(PROMPT)), "--to", "float16")
    assert path.stat().st_size < 0.6 * T5.stat().st_size
    full = session(T5)
    for text in *SENTENCES[:4], " ".join(SENTENCES[4:10]), " ".join(SENTENCES[10:]):
        (expected,) = full.run(None, inputs := t5_inputs(text))
        assert error(half.run(None, inputs)[0], expected) < 0.01
        assert error(run(path, tmp_path, inputs, "--watch", "fault")["encoded"], expected) < 0.01


def test_the_keep_list_serves_onnxruntimes_converter(tmp_path):
    inputs = t5_inputs(PROMPT)
    (expected,) = session(T5).run(None, inputs)
    flags = given(tmp_path, inputs)
    events = command(
        "precision", T5, *flags, "--to", "float16", "--strict", "--keep-list", tmp_path / "keep.json"
    )
    names = json.loads((tmp_path / "keep.json").read_text())
    headroom = {event["node"]: event["headroom"] for event in events if event["event"] == "headroom"}

    def converted(kept):
        model = OnnxModel(onnx.load(T5))
        model.convert_float_to_float16(use_symbolic_shape_infer=False, node_block_list=kept)
        model.remove_cascaded_cast_nodes()
        onnx.save(model.model, tmp_path / "half.onnx")
        return tmp_path / "half.onnx"

    broken = converted([])
    assert not error(run(broken, tmp_path, inputs)["encoded"], expected) < 0.05
    causes = [e for e in command("run", broken, *flags, "--why", status=3) if e["event"] == "cause"]
    assert causes and all(headroom[cause["node"]] < 1 for cause in causes)
    assert error(run(converted(names), tmp_path, inputs, "--watch", "fault")["encoded"], expected) < 0.01


def test_minilm_in_int8(tmp_path):
    path, small = convert(tmp_path, minilm_program(MODELS / "minilm.onnx", tmp_path), "--to", "int8")
    inputs = minilm_inputs(SENTENCES[32:])
    (ours,), (theirs,) = small.run(None, inputs), session(MODELS / "minilm.onnx").run(None, inputs)
    assert np.vdot(ours, theirs) / norm(ours) / norm(theirs) >= 0.98
    a, b = ((each * inputs["attention_mask"][..., None]).sum(1) for each in (ours, theirs))
    assert ((a * b).sum(1) / norm(a, axis=1) / norm(b, axis=1)).min() >= 0.98

    graph = onnx.load(path).graph
    weights = {each.name: each for each in graph.initializer}
    sources = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    read = [sources.get(node.input[1], node.input[1]) for node in graph.node if node.op_type == "MatMul"]
    sizes = [(weights[name].data_type, np.prod(weights[name].dims)) for name in read if name in weights]
    quantised = [size for dtype, size in sizes if dtype == TensorProto.INT8]
    assert len(sizes) == 36 and len(quantised) >= 27
    assert sum(quantised) >= 0.75 * sum(size for _, size in sizes)


@pytest.mark.parametrize(("to", "limit"), [("float16", 0.01), ("int8", 0.1)])
def test_resnet18(tmp_path, to, limit):
    model = MODELS / "resnet18_dynamo.onnx"
    _, small = convert(tmp_path, model, "--input", "image=normal", "--steps", 8, "--to", to)
    (ours,), (theirs,) = small.run(None, image()), session(model).run(None, image())
    assert norm(ours - theirs) < limit * norm(theirs)


def test_piper_keeps_its_durations(tmp_path):
    model = MODELS / "piper.onnx"
    _, half = convert(tmp_path, model, *given(tmp_path, piper_inputs()), "--to", "float16")
    without_noise = piper_inputs() | {"scales": np.float32([0, 1.1, 0])}
    assert error(half.run(None, without_noise)[0], session(model).run(None, without_noise)[0]) < 0.05


def test_kokoro_shows_progress_and_ends_in_a_file(tmp_path):
    model, path, inputs = MODELS / "kokoro.onnx", tmp_path / "half.onnx", kokoro_inputs()
    with open(tmp_path / "log", "w") as log:
        process = start(
            "precision",
            model,
            *given(tmp_path, inputs),
            "--to",
            "float16",
            "--output",
            path,
            stdout=log,
            stderr=log,
        )
    assert process.wait() == 0 and "progress: " in (tmp_path / "log").read_text()
    onnx.checker.check_model(path, full_check=True)
    inputs["input_ids"] = inputs["input_ids"][:, 20:]
    (ours,), (theirs,) = (onnxruntime.InferenceSession(each).run(None, inputs) for each in (path, model))
    assert error(ours, theirs) < 0.05


def test_weights_beyond_2_gb_go_into_a_file_of_their_own(tmp_path):
    model, expected = sparse_lookup(tmp_path, picked := np.array([5, 1_099_999]))
    _, half = convert(tmp_path, model, *given(tmp_path, {"rows": picked}), "--to", "float16")
    assert np.array_equal(half.run(None, {"rows": picked})[0], expected.astype(np.float16))
    (tmp_path / "converted.onnx.data").unlink()
