"""Models from ONNX's text syntax. A node with no name is named after its first output."""

import json

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper


def name_nodes(graph):
    for node in graph.node:
        node.name = node.name or node.output[0].upper()
        for attribute in node.attribute:
            name_nodes(attribute.g)


def parse(text, opset=18, **parameters):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "own": 1]>\n{text}')
    name_nodes(model.graph)
    for name, array in parameters.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def write(rig, name, text, **parameters):
    onnx.save(parse(text, **parameters), rig.folder / name)
    return name


def write_program(rig, **program):
    (rig.folder / "program.json").write_text(json.dumps(program))
    return "program.json"


def given(rig, **arrays):
    """The flags that feed these arrays."""
    np.savez(rig.folder / "inputs.npz", **arrays)
    return "--input", "inputs.npz"


def outputs(rig, *arguments, status=0):
    rig.text("run", *arguments, "--output", "outputs.npz", status=status)
    return dict(np.load(rig.folder / "outputs.npz"))


def events(rig, kind, *arguments):
    """The events of one kind from a run that goes on after hits."""
    process = rig.start("run", *arguments, "--on-hit", "continue", "--json")
    process.popen.wait(60)
    process.finish(3 if any(event["event"] == "hit" for event in process.events) else 0)
    return [event for event in process.events if event["event"] == kind]


def f32(*values):
    return np.array(values[0] if len(values) == 1 else values, np.float32)


def f16(*values):
    return f32(*values).astype(np.float16)
