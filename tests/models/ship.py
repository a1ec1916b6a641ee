"""Puts exported models through onnxruntime's optimisers and quantisers: ship.py FOLDER [NAME...].

A name is an exported model's, and then the tools in order, as in minilm.fused.int8. What is there is kept.
"""

import logging
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_model
from runtimes import image, sentence


def sample(name):
    """Inputs for the model, with padding where it has a mask."""
    if name.startswith("resnet18"):
        return image()
    if name.startswith("minilm"):
        inputs = sentence(2, 16)
        inputs["attention_mask"][1, 9:] = 0
        return inputs
    random = np.random.default_rng(0)
    return {
        "tokens": random.integers(0, 50000, (1, 5)),
        "past": random.standard_normal((6, 2, 1, 12, 3, 64), np.float32),
    }


def optimise(source, path, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(path)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(source, options)


def fuse(source, path):
    kind = "gpt2" if "gpt2" in source.name else "bert"
    optimize_model(str(source), kind).save_model_to_file(str(path))


def float16(source, path):
    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(path))


# Shape inference does not know the types that com.microsoft's operators give.
FLOATS = {"DefaultTensorType": onnx.TensorProto.FLOAT}


def int8(source, path):
    quantization.quantize_dynamic(
        source, path, weight_type=quantization.QuantType.QUInt8, extra_options=FLOATS
    )


def qoperator(source, path):
    class Samples(quantization.CalibrationDataReader):
        left = iter([sample(source.name)])

        def get_next(self):
            return next(self.left, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source,
        path,
        Samples(),
        quantization.QuantFormat.QOperator,
        activation_type=unsigned,
        weight_type=unsigned,
        extra_options=FLOATS,
    )


def int4(source, path):
    """The quantiser raises the opset to that of int4, and does not convert the nodes."""
    model = onnx.version_converter.convert_version(onnx.load(source), 21)
    quantiser = MatMulNBitsQuantizer(model, block_size=32, op_types_to_quantize=("MatMul", "Gather"))
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


TOOLS = {
    "extended": lambda source, path: optimise(source, path, "ORT_ENABLE_EXTENDED"),
    "all": lambda source, path: optimise(source, path, "ORT_ENABLE_ALL"),
    "fused": fuse,
    "float16": float16,
    "int8": int8,
    "qoperator": qoperator,
    "int4": int4,
}


def ship(folder, name):
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    unfinished = folder / "unfinished" / path.name
    if name == "kokoro_quantized":
        published = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")
        shutil.copyfile(published, unfinished)
    else:
        before, tool = name.rsplit(".", 1)
        TOOLS[tool](ship(folder, before), unfinished)
    return unfinished.rename(path)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for wanted in sys.argv[2:]:
        ship(Path(sys.argv[1]), wanted)
