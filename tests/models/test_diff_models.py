"""`graphstep diff` between two exports of one model."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from onnxruntime.transformers.onnx_model import OnnxModel
from runtimes import MODELS, command, image, sentence, session
from texts import SENTENCES, minilm_inputs, piper_inputs, t5_inputs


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
    found.sort(key=lambda each: each["other_node"])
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
    assert sorted(each["node"] for each in found) == sorted(node.name for node in spoilt)


def every_tensor(file, inputs, folder):
    """An .npz of all that onnxruntime computes."""
    model = onnx.load(file)
    names = [name for node in model.graph.node for name in node.output]
    model.graph.ClearField("output")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    tensors = session(model.SerializeToString()).run(names, inputs)
    np.savez(folder / "theirs.npz", **dict(zip(names, tensors, strict=True)))
    return folder / "theirs.npz"


@pytest.mark.parametrize(("name", "inputs"), [("minilm", sentence), ("piper", piper_inputs)])
def test_against_every_tensor_of_onnxruntime(tmp_path, name, inputs):
    found, pairing = diff(
        tmp_path, path(name), every_tensor(path(name), inputs(), tmp_path), inputs(), status=0
    )
    assert (found, pairing["by_name"]) == ([], pairing["nodes"])


def test_piper_optimised_draws_the_same_noise(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "folded.onnx")
    onnxruntime.InferenceSession(path("piper"), options)
    found, pairing = diff(tmp_path, tmp_path / "folded.onnx", path("piper"), piper_inputs(), status=0)
    assert (found, pairing["compared_outputs"]) == ([], 1)


@pytest.mark.parametrize("theirs", ["shufflenet_legacy", "shufflenet_dynamo"])
@pytest.mark.parametrize("ours", ["shufflenet_legacy", "shufflenet_dynamo"])
@pytest.mark.parametrize("unit", [0, 5, 15])
def test_a_concat_with_its_inputs_swapped(tmp_path, ours, theirs, unit):
    model = onnx.load(path(ours))
    concat = [node for node in model.graph.node if node.op_type == "Concat"][unit]
    concat.input.reverse()
    onnx.save(model, tmp_path / "wrong.onnx")
    [found], _ = diff(tmp_path, tmp_path / "wrong.onnx", path(theirs), image(), status=3)
    assert found["region"] == [concat.name]


def test_a_softmax_planted_in_a_region(tmp_path):
    """The exporters split channels in different ways, so what follows it pairs only some nodes later."""
    model = onnx.load(path("shufflenet_legacy"))
    index, concat = [each for each in enumerate(model.graph.node) if each[1].op_type == "Concat"][5]
    model.graph.node.insert(index + 1, helper.make_node("Softmax", ["joined"], concat.output, "planted"))
    concat.output[0] = "joined"
    onnx.save(model, tmp_path / "wrong.onnx")
    found, _ = diff(tmp_path, tmp_path / "wrong.onnx", path("shufflenet_dynamo"), image(), status=3)
    assert found and all("planted (Softmax)" in each["surplus"] for each in found)


def test_t5_that_is_off_though_no_node_is(tmp_path):
    """In float16, onnxruntime puts some distances into other buckets of relative position than we do."""
    inputs = t5_inputs(" ".join(SENTENCES[:8]))
    np.savez(tmp_path / "inputs.npz", **inputs)
    events = command(
        "precision", path("flan_t5_encoder"), "--to", "float16", "--input", tmp_path / "inputs.npz"
    )
    kept = [each["node"] for each in events if each.get("for") == "range"]
    model = OnnxModel(onnx.load(path("flan_t5_encoder")))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, node_block_list=kept)
    model.remove_cascaded_cast_nodes()
    model.save_model_to_file(str(half := tmp_path / "half.onnx"))
    [found], _ = diff(tmp_path, half, every_tensor(half, inputs, tmp_path), inputs, status=3)
    assert (found["kind"], found["output"]) == ("output", "encoded") and found["total_error"] > 0.01
    assert "block.0/layer.0/SelfAttention" in found["node"]


def test_the_masks_scale_is_what_ruins_minilm_under_static_quantisation(tmp_path):
    class Batches(CalibrationDataReader):
        batches = iter([minilm_inputs(SENTENCES[:8]), minilm_inputs(SENTENCES[8:16])])

        def get_next(self):
            return next(self.batches, None)

    quantize_static(path("minilm"), tmp_path / "static.onnx", Batches())
    inputs = minilm_inputs(SENTENCES[16:20])
    found, pairing = diff(tmp_path, tmp_path / "static.onnx", path("minilm"), inputs, status=3)
    assert len(found) > 20 and pairing["output_cosine"] < 0.6
    for each in found[:3]:
        assert each["other_node"].endswith("attention/self/Add")
        assert each["quantised"]["scale"] > 1e36 and each["quantised"]["zeroed"] == 1
    worst, *_ = command(
        "diff", tmp_path / "static.onnx", path("minilm"), "--input", tmp_path / "inputs.npz", status=3
    )
    assert worst["node"] == found[0]["node"]
