import json

from fixtures import PROGRAM, write_program


def seeds(folder):
    write_program(folder)
    yield json.dumps(PROGRAM).encode()
    for feed in ({"value": 1.5, "shape": [4, 2]}, {"generate": "ones"}, {"file": "x.npz", "key": "rows"}):
        root = {"model": "eval.onnx", "once": True, "inputs": {"x": feed}, "_comment": None}
        yield b"\xef\xbb\xbf" + json.dumps({"roots": [root]}).encode()
    follower = {"model": "eval.onnx", "inputs": {"x": {"from": "train:y"}, "at": {"value": True}}}
    yield json.dumps({"steps": 3, "shared": ["w"], "roots": [{"model": "train.onnx"}, follower]}).encode()
