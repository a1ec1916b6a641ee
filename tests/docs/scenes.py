"""What a page takes its reader to have already. A function named after a page sets that up."""

import shutil
from pathlib import Path

import numpy as np
from harness import GRAPHSTEP, node, save_model, value
from mindspore.dumps import write_dump
from mindspore.network import put

from docs.pages import CHECKOUT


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


def programs(terminal):
    folder = terminal.rig.folder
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


def mindspore_job(terminal):
    write_dump(terminal.rig.folder / "data/dump", [0, 0, 1] * 2, put(3, -1))
