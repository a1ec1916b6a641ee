"""`graphstep diff` between two exports of one model."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from runtimes import MODELS, command, image, sentence, session


def diff(folder, ours, theirs, inputs, status):
    """The divergences, and how much was paired."""
    np.savez(folder / "inputs.npz", **inputs)
    *found, pairing = command(
        "diff", ours, theirs, "--input", folder / "inputs.npz", "--all", "--strict", status=status
    )
    return found, pairing


def path(name):
    return MODELS / f"{name}.onnx"


@pytest.mark.parametrize(
    ("ours", "theirs", "inputs"),
    [
        ("resnet18_legacy", "resnet18_dynamo", image),
        ("resnet18_dynamo", "resnet18_legacy", image),
        ("vit_dynamo", "vit_legacy", image),
        ("minilm_float16", "minilm", sentence),
    ],
)
def test_sound_exports_do_not_diverge(tmp_path, ours, theirs, inputs):
    found, pairing = diff(tmp_path, path(ours), path(theirs), inputs(), status=0)
    paired = pairing["by_name"] + pairing["by_structure"] + pairing["by_value"]
    assert found == []
    assert paired > 0.9 * pairing["nodes"]
    assert paired + pairing["in_regions"] == pairing["nodes"]


@pytest.mark.parametrize("blocks", [[0], [2], [0, 1, 2]])
def test_a_convolution_given_its_siblings_bias(tmp_path, blocks):
    model = onnx.load(path("resnet18_dynamo"))
    readers = {}
    for node in model.graph.node:
        if node.op_type == "Conv":
            readers.setdefault(node.input[0], []).append(node)
    siblings = [nodes for nodes in readers.values() if len(nodes) == 2]
    for block in blocks:
        first, second = siblings[block]
        second.input[2] = first.input[2]
    onnx.save(model, tmp_path / "wrong.onnx")
    found, _ = diff(tmp_path, tmp_path / "wrong.onnx", path("resnet18_legacy"), image(), status=3)
    assert [(each["node"], each["weight"]) for each in found] == [
        (siblings[block][1].name, siblings[block][1].input[2]) for block in blocks
    ]
    for each, block in zip(found, blocks, strict=True):
        assert each["other_node"].startswith(f"/layer{block + 2}/layer{block + 2}.0/downsample")


def test_weights_spoilt_at_random_in_a_transformer(tmp_path):
    model = onnx.load(path("vit_dynamo"))
    weights = {each.name: each for each in model.graph.initializer}
    readers = [
        node
        for node in model.graph.node
        if node.op_type in ("MatMul", "Add", "LayerNormalization") and node.input[1] in weights
    ]
    random = np.random.default_rng(0)
    spoilt = [readers[i] for i in sorted(random.choice(len(readers), 4, replace=False))]
    for node in spoilt:
        weight = weights[node.input[1]]
        weight.CopyFrom(numpy_helper.from_array(np.roll(numpy_helper.to_array(weight), 1), weight.name))
    onnx.save(model, tmp_path / "wrong.onnx")
    found, _ = diff(tmp_path, tmp_path / "wrong.onnx", path("vit_legacy"), image(), status=3)
    assert [each["node"] for each in found] == [node.name for node in spoilt]


def test_against_every_tensor_of_onnxruntime(tmp_path):
    model = onnx.load(path("minilm"))
    names = [name for node in model.graph.node for name in node.output]
    model.graph.ClearField("output")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    tensors = session(model.SerializeToString()).run(names, sentence())
    np.savez(tmp_path / "theirs.npz", **dict(zip(names, tensors, strict=True)))
    found, pairing = diff(tmp_path, path("minilm"), tmp_path / "theirs.npz", sentence(), status=0)
    assert (found, pairing["by_name"]) == ([], pairing["nodes"])
