"""Models as they are shipped: put through onnxruntime's optimisers and quantisers, or published that way.

A name is a model's, and then the tools in order, as in minilm.fused.int8. What is there is kept.
"""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import torch
import torchvision
from huggingface_hub import hf_hub_download
from onnx import numpy_helper, parser
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_model
from runtimes import MODELS, image, sentence
from safetensors.torch import load_file

LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"


def sample(name):
    """Inputs for the model, with padding where it has a mask."""
    if name.startswith("resnet18"):
        return image()
    if name.startswith("minilm"):
        inputs = sentence(2, 16)
        inputs["attention_mask"][1, 9:] = 0
        return inputs
    random = np.random.default_rng(0)
    if name.startswith("kokoro"):
        phonemes = np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 0]])  # "Hello world"
        style = 0.15 * random.standard_normal((1, 256), np.float32)
        return {"input_ids": phonemes, "style": style, "speed": np.ones(1, np.float32)}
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
    model = onnx.load(source)
    if model.opset_import[0].version < 21:
        model = onnx.version_converter.convert_version(model, 21)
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


def kokoro_quantized(path):
    shutil.copyfile(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"), path)


def torchvision_resnet18(path):
    """With random weights, since it is only timed."""
    torch.manual_seed(0)
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(
        torchvision.models.resnet18().eval(), example, path, input_names=["image"], dynamo=False
    )


def llama_layer(i, heads, shared):
    """Odd layers turn their queries and keys beforehand, as older exports do."""
    turned = "".join(
        f"{x}{i}_turned = com.microsoft.RotaryEmbedding({x}{i}, past_length, cos, sin) " for x in "qk"
    )
    turn, query, key = (turned, f"q{i}_turned", f"k{i}_turned") if i % 2 else ("", f"q{i}", f"k{i}")
    skip = "com.microsoft.SkipSimplifiedLayerNormalization<epsilon=1e-5>"
    return f"""
        q{i} = MatMul(x{i}, q_proj{i})  k{i} = MatMul(x{i}, k_proj{i})  v{i} = MatMul(x{i}, v_proj{i})  {turn}
        heads{i}, present_key{i}, present_value{i} = com.microsoft.GroupQueryAttention
            <num_heads={heads}, kv_num_heads={shared}, do_rotary={1 - i % 2}>
            ({query}, {key}, v{i}, past_key{i}, past_value{i}, last, total, cos, sin)
        attended{i} = MatMul(heads{i}, o_proj{i})
        y{i}, "", "", between{i} = {skip}(sum{i}, attended{i}, post_attention_layernorm{i})
        gate{i} = MatMul(y{i}, gate_proj{i})  up{i} = MatMul(y{i}, up_proj{i})
        sigmoid{i} = Sigmoid(gate{i})  silu{i} = Mul(gate{i}, sigmoid{i})  wide{i} = Mul(silu{i}, up{i})
        down{i} = MatMul(wide{i}, down_proj{i})
        x{i + 1}, "", "", sum{i + 1} = {skip}(between{i}, down{i}, input_layernorm{i + 1})
    """


def llama(path):
    """SmolLM2, in the operators that onnxruntime's model builder uses."""
    with open(hf_hub_download(LLAMA, "config.json")) as file:
        config = json.load(file)
    layers, heads, shared = (
        config[f"num_{x}"] for x in ("hidden_layers", "attention_heads", "key_value_heads")
    )
    size = config["hidden_size"] // heads
    weights = {}
    for name, tensor in load_file(hf_hub_download(LLAMA, "model.safetensors")).items():
        parts = name.split(".")
        weights[parts[-2] + (parts[2] if parts[1] == "layers" else "")] = tensor.float().numpy().T
    angles = np.arange(64)[:, None] * config["rope_theta"] ** (-np.arange(0, size, 2) / size)
    weights |= {"cos": np.cos(angles), "sin": np.sin(angles), "table": weights["embed_tokens"].T}
    weights[f"input_layernorm{layers}"] = weights.pop("norm")

    def caches(when):
        return ", ".join(
            f"float[1, {shared}, {when}, {size}] {when}_{x}{i}"
            for i in range(layers)
            for x in ("key", "value")
        )

    model = parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        llama (int64[1, new] tokens, {caches("past")})
            => (float[1, 1, words] logits, int64[1, 1] next, {caches("present")})
        <int64[1] one = {{1}}, int64[1] back = {{-1}}, int64[1] end = {{1000}}> {{
            past_length = Shape<start=2, end=3>(past_key0)  new_length = Shape<start=1>(tokens)
            length = Add(past_length, new_length)  total = Cast<to=6>(length)
            last_place = Sub(length, one)  last = Cast<to=6>(last_place)
            sum0 = Gather(table, tokens)
            x0 = SimplifiedLayerNormalization<epsilon=1e-5>(sum0, input_layernorm0)
            {"".join(llama_layer(i, heads, shared) for i in range(layers))}
            final = Slice(x{layers}, back, end, one)
            logits = MatMul(final, embed_tokens)
            next = ArgMax<axis=-1, keepdims=0>(logits)
        }}""")
    for node in model.graph.node:
        node.name = f"/{node.output[0]}"
    model.graph.initializer.extend(
        numpy_helper.from_array(x.astype(np.float32), name) for name, x in weights.items()
    )
    onnx.save(model, path)


def ship(name):
    path = MODELS / f"{name}.onnx"
    if path.exists():
        return path
    unfinished = MODELS / "unfinished" / path.name
    if "." in name:
        before, tool = name.rsplit(".", 1)
        TOOLS[tool](ship(before), unfinished)
    else:
        {make.__name__: make for make in (kokoro_quantized, llama, torchvision_resnet18)}[name](unfinished)
    return unfinished.rename(path)
