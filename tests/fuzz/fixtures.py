"""A small program that uses most of what a program can: bodies, sharing, updates, batches and a fault."""

import json

import numpy as np
import onnx
from graphs import f32, parse

TRAIN = """
train (float[N, 2] x, float[2] noise) => (float[N, 2] y, float[2, 2] w_next, float[N, 2] bad) {
    h = MatMul(x, w)
    y, each = Loop(two, , h) <body = body (int64 i, bool go, float[N, 2] s)
            => (bool on, float[N, 2] t, float[N, 2] u) {
        on = Identity(go)
        t = If(go) <then_branch = a () => (float[N, 2] p) { p = Add(s, noise) },
                    else_branch = b () => (float[N, 2] q) { q = Neg(s) }>
        u = Relu(t)
    }>
    w_next = Mul(w, w)
    zero = Sub(y, y)
    bad = Log(zero)
}"""
EVAL = """
eval (float[N, 2] x, int64[K] at) => (float[M, 2] y) {
    h = MatMul(x, w)
    rows = Gather(w, at)
    y = Concat<axis = 0>(h, rows)
}"""

PROGRAM = {
    "version": 1,
    "steps": 2,
    "shared": ["w*"],
    "dims": {"K": 3},
    "until": "absmax > 1e9 on y root eval",
    "roots": [
        {
            "name": "train",
            "model": "train.onnx",
            "inputs": {"x": {"file": "x.npy", "batch": 2}, "noise": {"generate": "normal"}},
            "updates": {"w": "w_next"},
        },
        {
            "model": "eval.onnx",
            "every": 2,
            "inputs": {
                "x": {"from": "eval:y", "first": {"file": "x.npz", "key": "rows"}},
                "at": {"generate": "int:0:2"},
            },
        },
    ],
}


def write_program(folder):
    w, x = f32([1, 2], [3, 4]), np.arange(10, dtype=np.float32).reshape(5, 2)
    train = parse(TRAIN, w=w, two=np.int64(2))
    train.graph.node[0].name = "encoder/layer0/MatMul"
    onnx.save(train, folder / "train.onnx")
    onnx.save(parse(EVAL, w=w), folder / "eval.onnx")
    np.save(folder / "x.npy", x)
    np.savez(folder / "x.npz", rows=x.astype(np.float64))
    (folder / "program.json").write_text(json.dumps(PROGRAM))
    return folder / "program.json"
