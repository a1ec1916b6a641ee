"""Real models against onnxruntime."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from runtimes import (
    GRAPHSTEP,
    MODELS,
    command,
    image,
    peak_memory_mib,
    run,
    sentence,
    server,
    session,
    sparse_lookup,
    start,
    tokenizer,
)

NO_FAULT = ("--watch", "fault")  # a hit would fail the command


def padded_sentences():
    words = tokenizer("Xenova/all-MiniLM-L6-v2")
    words.enable_padding()
    batch = words.encode_batch(
        ["The loss went to NaN at step 48,000, and nobody knows why.", "Set a watchpoint."]
    )
    tokens = np.array([item.ids for item in batch])
    return {
        "input_ids": tokens,
        "attention_mask": np.array([item.attention_mask for item in batch]),
        "token_type_ids": 0 * tokens,
    }


def both(name, folder, inputs):
    """The first output in graphstep, the same bits watched on three threads, and in onnxruntime."""
    path = MODELS / f"{name}.onnx"
    reference = session(path)
    output = reference.get_outputs()[0].name
    ours = run(path, folder, inputs, "--threads", 1)[output]
    assert ours.tobytes() == run(path, folder, inputs, "--threads", 3, *NO_FAULT)[output].tobytes()
    return ours, reference.run([output], inputs)[0]


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("minilm", sentence),
        ("minilm", padded_sentences),
        ("resnet18_legacy", image),
        ("resnet18_dynamo", image),
        ("vit_legacy", image),
        ("vit_dynamo", image),
    ],
)
def test_float32(tmp_path, name, inputs):
    assert_allclose(*both(name, tmp_path, inputs()), rtol=0, atol=1e-4, strict=True)


@pytest.mark.filterwarnings("ignore:overflow")
def test_float16(tmp_path):
    """onnxruntime keeps float32 between most nodes. ONNX's evaluator rounds at each, so it sets the scale."""
    inputs = padded_sentences()
    ours, theirs = both("minilm_float16", tmp_path, inputs)
    (rounded,) = ReferenceEvaluator(str(MODELS / "minilm_float16.onnx")).run(None, inputs)
    assert norm(ours - theirs) < 1.25 * norm(rounded - theirs) < 0.01 * norm(theirs)


def test_int8(tmp_path):
    """A last bit before a quantisation can move a value by a whole step."""
    ours, theirs = both("minilm_int8", tmp_path, padded_sentences())
    assert norm(ours - theirs) < 0.03 * norm(theirs)


def test_distilgpt2_grows_its_cache(tmp_path):
    model, steps = MODELS / "distilgpt2.onnx", 6
    tokens = np.array([tokenizer("distilbert/distilgpt2").encode("The capital of France is").ids])
    past = np.zeros((6, 2, 1, 12, 0, 64), np.float32)
    np.save(tmp_path / "prompt.npy", tokens)
    np.save(tmp_path / "empty.npy", past)
    (tmp_path / "gpt.onnx").symlink_to(model)
    feeds = {
        "tokens": {"from": "gpt:next", "first": {"file": "prompt.npy"}},
        "past": {"from": "gpt:present", "first": {"file": "empty.npy"}},
    }
    program = {"steps": steps, "roots": [{"name": "gpt", "model": "gpt.onnx", "inputs": feeds}]}
    (tmp_path / "generate.json").write_text(json.dumps(program))
    ours = run(tmp_path / "generate.json", tmp_path, None, *NO_FAULT)

    reference = session(model)
    for _ in range(steps):
        logits, tokens, past = reference.run(None, {"tokens": tokens, "past": past})
    assert past.shape[4] == 10
    assert_array_equal(ours["next"], tokens)
    assert_allclose(ours["present"], past, rtol=0, atol=1e-4)
    assert_allclose(ours["logits"], logits, rtol=1e-5, atol=1e-4)


def test_t5_translates_as_two_roots(tmp_path):
    words = tokenizer("google-t5/t5-small")
    source, tokens = (
        np.array([words.encode("translate English to German: The house is wonderful.").ids]),
        np.array([[0]]),
    )
    np.save(tmp_path / "source.npy", source)
    np.save(tmp_path / "start.npy", tokens)
    for half in ("encoder", "decoder"):
        (tmp_path / f"{half}.onnx").symlink_to(MODELS / f"t5_{half}.onnx")
    feeds = {
        "tokens": {"from": "decoder:longer", "first": {"file": "start.npy"}},
        "encoded": {"from": "encoder:encoded"},
    }
    roots = [
        {
            "name": "encoder",
            "model": "encoder.onnx",
            "once": True,
            "inputs": {"tokens": {"file": "source.npy"}},
        },
        {"name": "decoder", "model": "decoder.onnx", "inputs": feeds},
    ]
    (tmp_path / "translate.json").write_text(json.dumps({"steps": 6, "roots": roots}))
    ours = run(tmp_path / "translate.json", tmp_path, None, *NO_FAULT)
    assert words.decode(ours["decoder:longer"][0].tolist()) == "Das Haus ist wunderbar."

    (encoded,) = session(MODELS / "t5_encoder.onnx").run(None, {"tokens": source})
    logits, _ = session(MODELS / "t5_decoder.onnx").run(
        None, {"tokens": ours["decoder:longer"][:, :-1], "encoded": encoded}
    )
    assert_allclose(ours["encoder:encoded"], encoded, rtol=0, atol=1e-4)
    assert_allclose(ours["decoder:logits"], logits, rtol=0, atol=1e-4)


def test_weights_that_are_not_touched_are_not_loaded(tmp_path):
    picked = np.array([5, 799_999])
    model, expected = sparse_lookup(tmp_path, picked)
    assert (tmp_path / "table.data").stat().st_size > 3e9
    assert_array_equal(run(model, tmp_path, {"rows": picked})["y"], expected)
    assert peak_memory_mib([GRAPHSTEP, "run", model, "--input", tmp_path / "inputs.npz"], tmp_path) < 100


def test_a_remote_watch_stops_where_a_planted_nan_is_first_used(tmp_path):
    model = onnx.load(MODELS / "minilm.onnx")
    node = next(
        node for node in model.graph.node if node.name == "/encoder/layer.3/intermediate/dense/MatMul"
    )
    weight = next(tensor for tensor in model.graph.initializer if tensor.name == node.input[1])
    values = numpy_helper.to_array(weight).copy()
    values[17, 42] = np.nan
    weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    onnx.save(model, tmp_path / "planted.onnx")
    model.graph.output.append(helper.make_empty_tensor_value_info(node.output[0]))
    (expected,) = session(model.SerializeToString()).run(node.output, sentence())
    np.savez(tmp_path / "inputs.npz", **sentence())

    with server(tmp_path) as address:
        remote = ("--server", address)
        with start(
            "run",
            tmp_path / "planted.onnx",
            "--input",
            tmp_path / "inputs.npz",
            *remote,
            stdout=subprocess.DEVNULL,
        ) as target:
            try:
                command("watch", "add", "nan", *remote)
                stops = [event for event in command("continue", *remote) if event["event"] == "stop"]
                hits = command("hits", *remote)
                command("print", node.output[0], "--output", tmp_path / "fetched.npy", *remote)
            finally:
                target.terminate()
    assert [stop["node"] for stop in stops] == [node.name]
    assert {hit["tensor"]: hit["summary"]["nan"] for hit in hits} == {weight.name: 1, node.output[0]: 128}
    assert_allclose(
        np.load(tmp_path / "fetched.npy"), expected, rtol=0, atol=1e-4, equal_nan=True, strict=True
    )
