"""Running a model in graphstep, through its commands, and in onnxruntime."""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper
from tokenizers import Tokenizer

GRAPHSTEP = Path(os.environ.get("GRAPHSTEP", "build/graphstep")).resolve()
MODELS = Path(os.environ.get("MODELS", "build/models")).resolve()
ENVIRONMENT = os.environ | {"GRAPHSTEP_TOKEN": secrets.token_hex(16)}


def sentence(batch=1, length=128):
    tokens = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def image():
    return {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def sparse_lookup(folder, picked):
    """A model that looks up two rows of a huge table, whose other rows take no disk; and those two."""
    rows, width = int(picked.max()) + 1, 1024
    table = np.memmap(folder / "table.data", np.float32, "w+", shape=(rows, width))
    table[picked] = expected = np.random.default_rng(0).standard_normal((2, width), np.float32)
    table.flush()
    weights = TensorProto(
        name="table", data_type=TensorProto.FLOAT, dims=table.shape, data_location=TensorProto.EXTERNAL
    )
    weights.external_data.add(key="location", value="table.data")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "rows"], ["y"])],
        "lookup",
        [helper.make_tensor_value_info("rows", TensorProto.INT64, [2])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, width])],
        [weights],
    )
    model = folder / "lookup.onnx"
    model.write_bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()
    )
    return model, expected


def tokenizer(name):
    return Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


def session(model, threads=1, optimised=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Its threads spin within a run as usual, and not on into whatever is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def start(*arguments, **options):
    return subprocess.Popen([GRAPHSTEP, *map(str, arguments)], env=ENVIRONMENT, text=True, **options)


def command(*arguments, status=0):
    """Gives the events that it prints."""
    process = start(*arguments, "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    printed, complaints = process.communicate()
    assert process.returncode == status, printed + complaints
    return [json.loads(line) for line in printed.splitlines()]


def run(program, folder, inputs=None, *flags):
    if inputs:
        np.savez(folder / "inputs.npz", **inputs)
        flags = ("--input", folder / "inputs.npz", *flags)
    command("run", program, "--output", folder / "outputs.npz", *flags)
    return dict(np.load(folder / "outputs.npz"))


def peak_memory_mib(arguments, folder):
    """Through GNU time, since a child of this process would inherit its peak."""
    report = folder / "peak.txt"
    subprocess.run(
        ["time", "-f", "%M", "-o", report, *map(str, arguments)],
        env=ENVIRONMENT,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return int(report.read_text()) / 1024


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def server(folder):
    """Gives its address."""
    address = free_address()
    with start(
        "serve",
        "--listen",
        address,
        "--web",
        free_address(),
        "--state",
        folder / "state",
        stdout=subprocess.DEVNULL,
    ) as process:
        try:
            while start(
                "targets", "--server", address, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ).wait():
                assert process.poll() is None
                time.sleep(0.05)
            yield address
        finally:
            process.terminate()
