"""Downloads and exports the real models into a folder: export.py FOLDER [NAME...]. What is there is kept."""

import shutil
import sys
from functools import partial
from pathlib import Path

import onnx
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.float16 import convert_float_to_float16


class Forward(torch.nn.Module):
    """A model, called in the way that `call` says."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def export(path, model, inputs, outputs, *, dynamo, axes=None):
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamo=dynamo,
        dynamic_axes=axes,
        verbose=False,
    )


def minilm(path, file):
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"), path)


def minilm_float16(path):
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    onnx.save(convert_float_to_float16(model, keep_io_types=True), path)


def resnet18(path, dynamo):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    export(path, model, {"image": torch.zeros(1, 3, 224, 224)}, ["logits"], dynamo=dynamo)


def shufflenet(path, dynamo):
    """Random weights, with normalisations fitted to them so that the input reaches the output."""
    torch.manual_seed(0)
    model = torchvision.models.shufflenet_v2_x0_5()
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], model)
    export(path, model, {"image": torch.zeros(1, 3, 224, 224)}, ["logits"], dynamo=dynamo)


def published(path, repository, file):
    shutil.copyfile(hf_hub_download(repository, file), path)


def vit(path, dynamo):
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    logits = Forward(model, lambda model, image: model(image).logits)
    export(path, logits, {"image": torch.zeros(1, 3, 224, 224)}, ["logits"], dynamo=dynamo)


def distilgpt2(path):
    """Takes new tokens and the cache, as [layer, key or value, batch, head, position, feature]."""

    def step(model, tokens, past):
        cache = transformers.DynamicCache([(layer[0], layer[1]) for layer in past.unbind()])
        places = torch.arange(past.shape[4] + tokens.shape[1])
        positions = places[past.shape[4] :]
        mask = torch.where(places <= positions[:, None], 0.0, torch.finfo(torch.float32).min)
        logits = model(
            tokens, past_key_values=cache, position_ids=positions[None], attention_mask=mask[None, None]
        ).logits
        present = torch.stack([torch.stack([layer.keys, layer.values]) for layer in cache.layers])
        return logits[:, -1], logits[:, -1:].argmax(-1), present

    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")
    inputs = {"tokens": torch.ones(1, 3, dtype=torch.int64), "past": torch.zeros(6, 2, 1, 12, 5, 64)}
    axes = {"tokens": {1: "new"}, "past": {4: "seen"}, "present": {4: "total"}}
    export(path, Forward(model, step), inputs, ["logits", "next", "present"], dynamo=False, axes=axes)


def t5(path, half):
    def encode(model, tokens):
        return model.encoder(tokens).last_hidden_state

    def decode(model, tokens, encoded):
        places = torch.arange(tokens.shape[1])
        mask = torch.where(places <= places[:, None], 0.0, torch.finfo(torch.float32).min)
        hidden = model.decoder(
            tokens, attention_mask=mask[None, None], encoder_hidden_states=encoded, use_cache=False
        ).last_hidden_state
        logits = model.lm_head(hidden[:, -1] * model.model_dim**-0.5)
        return logits, torch.cat([tokens, logits.argmax(-1, keepdim=True)], 1)

    model = transformers.T5ForConditionalGeneration.from_pretrained(
        "google-t5/t5-small", attn_implementation="eager"
    )
    tokens = torch.ones(1, 3, dtype=torch.int64)
    if half == "encoder":
        axes = {"tokens": {1: "source"}, "encoded": {1: "source"}}
        export(path, Forward(model, encode), {"tokens": tokens}, ["encoded"], dynamo=False, axes=axes)
    else:
        inputs = {"tokens": tokens, "encoded": torch.zeros(1, 5, 512)}
        axes = {"tokens": {1: "length"}, "encoded": {1: "source"}, "longer": {1: "next_length"}}
        export(path, Forward(model, decode), inputs, ["logits", "longer"], dynamo=False, axes=axes)


def flan_t5_encoder(path, size):
    model = transformers.T5EncoderModel.from_pretrained(f"google/flan-t5-{size}", attn_implementation="eager")
    encoder = Forward(model, lambda model, tokens: model(tokens).last_hidden_state)
    axes = {"tokens": {1: "source"}, "encoded": {1: "source"}}
    export(
        path, encoder, {"tokens": torch.ones(1, 3, dtype=torch.int64)}, ["encoded"], dynamo=False, axes=axes
    )


MODELS = {
    "minilm": partial(minilm, file="model"),
    "resnet18_legacy": partial(resnet18, dynamo=False),
    "minilm_float16": minilm_float16,
    "minilm_int8": partial(minilm, file="model_quantized"),
    "resnet18_dynamo": partial(resnet18, dynamo=True),
    "distilgpt2": distilgpt2,
    "t5_encoder": partial(t5, half="encoder"),
    "t5_decoder": partial(t5, half="decoder"),
    "flan_t5_encoder": partial(flan_t5_encoder, size="small"),
    "vit_dynamo": partial(vit, dynamo=True),
    "vit_legacy": partial(vit, dynamo=False),
    "shufflenet_legacy": partial(shufflenet, dynamo=False),
    "shufflenet_dynamo": partial(shufflenet, dynamo=True),
    "kokoro": partial(published, repository="onnx-community/Kokoro-82M-v1.0-ONNX", file="onnx/model.onnx"),
    "piper": partial(
        published,
        repository="rhasspy/piper-voices",
        file="en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    ),
}


def main():
    folder = Path(sys.argv[1])
    unfinished = folder / "unfinished"
    unfinished.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        path = folder / f"{name}.onnx"
        if path.exists():
            continue
        print(f"exporting {path}", flush=True)
        with torch.no_grad():
            MODELS[name](unfinished / path.name)
        # External weights move first, so a model that is there is whole.
        for file in sorted(unfinished.glob(f"{path.name}*"), reverse=True):
            file.rename(folder / file.name)


if __name__ == "__main__":
    main()
