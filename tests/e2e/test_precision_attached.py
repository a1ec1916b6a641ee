import numpy as np
from harness import node, save_model, value


def test_a_run_under_way_is_left_out(served, api):
    nodes = [node("Mul", ["x", "x"], "square", "square"), node("Sqrt", ["square"], "y", "root")]
    model = save_model(served.folder / "norm.onnx", nodes, [value("x", [1])], [value("y", [1])])
    np.save(served.folder / "x.npy", np.array([300], np.float32))
    served.attach(model, "--input", "x=x.npy", "--steps", 3, "--watch", "step > 0 on square")
    served.json("continue")
    report = api.Precision(dtype="float16")
    [root], [unchecked, _] = report.roots, report.unchecked
    assert (root.runs, unchecked.what) == (1, "the rest of a run of root 'norm'")
    assert [(n.position.node, n.position.step, n.kept) for n in root.nodes] == [
        ("square", 0, True),
        ("root", 0, True),
    ]
