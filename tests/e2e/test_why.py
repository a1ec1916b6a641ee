"""Causes, and the studies of a program, through the CLI and gRPC."""

import numpy as np
import onnx
import onnxruntime
import programs
from clients import failure
from harness import node, only, save_model, value
from onnx import numpy_helper

PRODUCT = programs.X @ programs.W
[BAD] = np.argwhere(PRODUCT < 0).tolist()


def stop_at_fault(served):
    target = served.attach(*programs.logarithm(served.folder), "--watch", "fault")
    assert only(served.json("continue"), "hit")["node"] == "/layer/log"
    return target


def test_run_why_watches_for_faults_and_explains_them(rig):
    events = rig.json("run", *programs.logarithm(rig.folder), "--why", status=3)
    assert [event["event"] for event in events] == ["hit", "cause", "end"]
    hit, cause, _ = events
    assert hit["watch"] == "fault"
    assert (cause["step"], cause["node"], cause["op"], cause["element"]) == (0, "/layer/log", "Log", BAD)
    assert cause["source"][0]["line"] == 12
    assert [operand["value"] for operand in cause["operands"]] == [PRODUCT[tuple(BAD)]]
    path = [(link["node"], link["role"]) for link in cause["path"]]
    assert path[:2] == [("/head/neg", "carried"), ("/layer/log", "origin")]


def test_people_are_always_shown_the_cause_of_a_fault(rig):
    arguments = ("run", *programs.logarithm(rig.folder), "--watch")
    text = rig.text(*arguments, "fault", status=3)
    assert "negative" in text.splitlines()[1]
    assert "net.py:12" in text and "> /layer/log" in text and "Try: " in text
    assert "Try: " not in rig.text(*arguments, "nan", status=3)
    assert "Try: " in rig.text(*arguments, "nan", "--why", status=3)


def test_a_bad_input_is_its_own_origin(rig):
    arguments = programs.logarithm(rig.folder)
    np.save(rig.folder / "x.npy", np.array([[0, 2, 3], [4, np.nan, 6]], np.float32))
    cause = only(rig.json("run", *arguments, "--why", status=3), "cause")
    assert (cause["op"], cause["node"], cause["element"]) == ("Input", "x", [1, 1])


def test_why_asks_of_a_tensor_an_element_or_a_hit(served):
    stop_at_fault(served)
    offset = np.ravel_multi_index(BAD, PRODUCT.shape)
    elements = [("y", "--element", element) for element in (offset, BAD, f"{BAD[0]},{BAD[1]}")]
    for arguments in (), ("--hit", 1), ("y",), ("y", "--step", 0), *elements:
        cause = only(served.json("why", *arguments), "cause")
        assert (cause["node"], cause["element"]) == ("/layer/log", BAD)
    assert "finite" in only(served.json("why", "product"), "healthy")["reason"]
    assert "finite" in served.text("why", "y", "--element", 0)
    assert "outside axis 1" in served.error("why", "y", "--element", "0,2")
    assert "no hit 9" in served.error("why", "--hit", 9)
    assert "--element" in served.error("why", "y", "--element", "first", status=2)


def test_causes_outlive_their_target(served, api):
    served.launch(*programs.logarithm(served.folder), "--watch", "nan", "--on-hit", "continue")
    assert only(served.json("continue"), "end")
    first, second = api.ListHits().hits
    assert api.Why(hit=first.id) == first.cause
    assert second.tensor == "y" and only(served.json("why"), "cause")["node"] == "/layer/log"
    assert failure(api.Why, tensor={"name": "y"}) == "FAILED_PRECONDITION"


def test_a_very_long_path_keeps_its_ends(served, api):
    nodes = [node("Log", ["x"], "v0", "log")] + [node("Neg", [f"v{i}"], f"v{i + 1}") for i in range(1000)]
    model = save_model(served.folder / "long.onnx", nodes, [value("x", [1])], [value("v1000", [1])])
    served.attach(model, "--input", "x=zeros", "--watch", "fault")
    cause = api.Resume().hits[0].cause
    assert len(cause.path) <= 256
    assert (cause.path[0].element.tensor, cause.path[cause.origin].position.node) == ("v1000", "log")
    assert sum(1 + link.omitted for link in cause.path[: cause.origin]) == 1000
    text = served.text("why")
    assert len(text.splitlines()) < 30 and "(988 more)" in text


def run_case(folder):
    """What onnxruntime computes for the last output of an extracted case, and what the case expects."""
    data = {path.stem: onnx.load_tensor(path) for path in (folder / "test_data_set_0").iterdir()}
    inputs = {t.name: numpy_helper.to_array(t) for stem, t in data.items() if stem.startswith("input")}
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    last = len(session.get_outputs()) - 1
    return session.run(None, inputs)[last], numpy_helper.to_array(data[f"output_{last}"])


def test_extract_writes_cases_that_onnxruntime_runs(served):
    stop_at_fault(served)
    event = only(served.json("extract", "--node", "/layer/matmul", "--output", "node"), "extract")
    assert (event["inputs"], event["outputs"]) == (["x"], ["product"])
    for result in run_case(served.folder / "node"):
        np.testing.assert_array_equal(result, PRODUCT)
    served.text("extract", "--output", "path")
    computed, expected = run_case(served.folder / "path")
    assert np.argwhere(np.isnan(computed)).tolist() == [BAD]
    np.testing.assert_allclose(computed, expected, rtol=1e-6)
    assert "already holds" in served.error("extract", "y", "--output", "path")
    assert "finite" in served.error("extract", "product", "--output", "none")
    assert not (served.folder / "none").exists()


def test_precision_over_grpc(served, api):
    nodes = [node("Mul", ["x", "x"], "square", "square"), node("Sqrt", ["square"], "y", "root")]
    model = save_model(served.folder / "norm.onnx", nodes, [value("x", [1])], [value("y", [1])])
    np.save(served.folder / "x.npy", np.array([300], np.float32))
    served.attach(model, "--input", "x=x.npy", "--watch", "max > 0 on y")
    assert "precision" in api.Resume().target.abilities
    [root] = api.Precision(dtype="float16").roots
    assert (root.nodes[0].position.node, root.nodes[0].absmax, root.nodes[0].kept) == ("square", 90000, True)
    assert root.error == np.inf and root.error_with_kept < 1e-3
    assert failure(api.Precision, dtype="int4") == "INVALID_ARGUMENT"


def test_diff_over_grpc_needs_a_reference(served, api):
    def model(name, scale):
        nodes = [node("Mul", ["x", "scale"], "scaled", "mul"), node("Neg", ["scaled"], "y", "neg")]
        ends = [value("x", [2])], [value("y", [2])]
        return save_model(served.folder / name, nodes, *ends, {"scale": np.float32(scale)})

    arguments = (model("ours.onnx", 3), "--input", "x=ones", "--watch", "min < 0 on y")
    served.attach(*arguments)
    assert "diff" not in api.Resume().target.abilities
    assert failure(api.Diff) == "FAILED_PRECONDITION"
    api.Kill()
    served.attach(*arguments, "--reference", model("theirs.onnx", 2))
    assert "diff" in api.Resume().target.abilities
    [found] = api.Diff(all=True).divergences
    assert (found.position.node, found.other_node, found.total_error) == ("mul", "mul", 0.5)
    assert not api.Diff(tolerances=["60%"]).divergences
