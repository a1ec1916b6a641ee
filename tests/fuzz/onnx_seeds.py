"""ONNX's own small cases, with their inputs stored in the model so that mutation reaches the values too."""

from pathlib import Path

import numpy as np
import onnx
from fixtures import write_program
from onnx import helper, numpy_helper

LARGEST_SEED = 3000


def node_cases():
    """Pairs of a name and a model."""
    for case in sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir()):
        model = onnx.load(case / "model.onnx")
        for index, declared in enumerate(list(model.graph.input)):
            if declared.type.HasField("tensor_type"):
                given = onnx.load_tensor(case / f"test_data_set_0/input_{index}.pb")
                given.name = declared.name
                model.graph.initializer.append(given)
                model.graph.input.remove(declared)
        if model.ByteSize() <= LARGEST_SEED:
            yield case.name, model


def unusual_models(folder):
    write_program(folder)
    yield onnx.load(folder / "train.onnx")

    model = onnx.load(folder / "eval.onnx")
    update = helper.make_graph(
        [helper.make_node("Neg", ["w"], ["v"])], "step", [], [onnx.ValueInfoProto(name="v")]
    )
    model.training_info.append(helper.make_training_info(update, [("w", "v")], None, None))
    helper.set_metadata_props(
        model.graph.node[0],
        {"namespace": "a/b", "pkg.torch.onnx.stack_trace": 'File "a.py", line 3, in f\n  y = x'},
    )
    yield model

    model = onnx.load(folder / "eval.onnx")
    values, at = numpy_helper.from_array(np.float32([1, 2]), "w"), numpy_helper.from_array(np.int64([0, 3]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, at, [2, 2]))
    del model.graph.initializer[:]
    yield model

    model = onnx.load(folder / "eval.onnx")
    (folder / "weights").unlink(missing_ok=True)
    onnx.save(
        model, folder / "external.onnx", save_as_external_data=True, location="weights", size_threshold=0
    )
    yield model

    yield onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18, "own": 1]>
        g (float[2] x) => (float[2] y) { y = own.Twice<k = 2.0>(x) }
        <domain: "own", opset_import: ["": 18]>
        Twice <k> (a) => (b) { c = Constant<value_float: float = @k>() b = Mul(a, c) }""")


def seeds(folder):
    for model in [*unusual_models(folder), *(model for _, model in node_cases())]:
        yield model.SerializeToString()
