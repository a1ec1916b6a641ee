"""What a page takes its reader to have already. A function named after a page sets that up."""

import json
import shutil
from pathlib import Path

import numpy as np
from harness import GRAPHSTEP, node, save_model, value
from mindspore.dumps import write_dump
from mindspore.network import put

from docs.pages import CHECKOUT, PAGES


def everywhere(terminal):
    """A clone, and a model whose exponential overflows, with its input and a reference that differs."""
    folder = terminal.rig.folder
    for name in ("examples", "runtime"):
        (folder / name).symlink_to(CHECKOUT / name)
    (folder / "build").symlink_to(Path(GRAPHSTEP).parent)
    nodes = [node("MatMul", ["x", "w"], "h", "encoder/MatMul"), node("Exp", ["h"], "logits", "head/Exp")]
    for name, scale in (("model", 1), ("reference", 2)):
        weights = {"w": scale * np.eye(4, dtype="f")}
        save_model(folder / f"{name}.onnx", nodes, [value("x", [1, 4])], [value("logits", [1, 4])], weights)
    np.savez(folder / "batch.npz", x=np.array([[1, 2, 100, 3]], "f"))


def train_to_a_fault(terminal):
    """A target named train, stopped at Log(0) in step 48,000."""
    rig = terminal.rig
    nodes = [
        node("Sub", ["last", "w"], "logits"),
        node("Log", ["logits"], "loss"),
        node("Add", ["w", "one"], "w_next"),
    ]
    weights = {name: np.array([n], "f") for name, n in (("w", 0), ("one", 1), ("last", 48000))}
    save_model(rig.folder / "train.onnx", nodes, [], [value("loss", [1]), value("w_next", [1])], weights)
    program = {"steps": 50000, "roots": [{"model": "train.onnx", "updates": {"w": "w_next"}}]}
    (rig.folder / "train.json").write_text(json.dumps(program))
    rig.attach("train.json", "--watch", "fault")
    assert rig.json("continue")[-1]["step"] == 48000


def causes(terminal):
    terminal.serve("graphstep serve")
    train_to_a_fault(terminal)


def state(terminal):
    terminal.serve("graphstep serve --state ~/hunt")
    train_to_a_fault(terminal)
    terminal.rig.text("kill")


def precision(terminal):
    np.savez(terminal.rig.folder / "batch.npz", x=np.array([[1, 2, 20, 3]], "f"))
    np.save(terminal.rig.folder / "samples.npy", np.random.default_rng(0).random((16, 4), "f"))
    [program] = PAGES["precision"].blocks("json")
    (terminal.rig.folder / "calibration.json").write_text(program)


def programs(terminal):
    folder = terminal.rig.folder
    [program] = PAGES["programs"].blocks("json")
    (folder / "program.json").write_text(program)
    for name, rows in (("images", 256), ("test", 64)):
        np.save(folder / f"{name}.npy", np.ones((rows, 4), "f"))
    x, noise, hidden, h, y = (value(name, [64, 4]) for name in ("x", "noise", "hidden", "h", "y"))
    weights = {"w1": np.eye(4, dtype="f"), "running_mean": np.zeros(4, "f")}
    layer = node("MatMul", ["x", "w1"], "product")
    nodes = [layer, node("Add", ["product", "noise"], "hidden"), node("Neg", ["w1"], "w1_next")]
    save_model(folder / "train.onnx", nodes, [x, noise], [hidden, value("w1_next", [4, 4])], weights)
    save_model(folder / "eval.onnx", [layer, node("Add", ["product", "h"], "y")], [x, h], [y], weights)


def c_api(terminal):
    for source, name in (("eager.c", "host.c"), ("example.h", "example.h")):
        shutil.copy(CHECKOUT / "examples/c" / source, terminal.rig.folder / name)


def mindspore(terminal):
    write_dump(terminal.rig.folder / "data/dump", [0, 0, 1] * 2, put(3, -1))
    terminal.serve("graphstep serve")
