import numpy as np
from harness import node, save_model, value


def test_a_run_under_way_gives_place_to_the_one_before(served, api):
    nodes = [node("Mul", ["x", "x"], "square", "square"), node("Sqrt", ["square"], "y", "root")]
    model = save_model(served.folder / "norm.onnx", nodes, [value("x", [1])], [value("y", [1])])
    np.save(served.folder / "x.npy", np.array([300], np.float32))
    served.attach(model, "--input", "x=x.npy", "--steps", 3, "--watch", "step > 0 on square")
    served.json("continue")
    [root] = api.Precision(dtype="float16").roots
    assert [(n.position.node, n.position.step, n.kept) for n in root.nodes] == [
        ("square", 0, True),
        ("root", 0, True),
    ]
