import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import events, f32, given, outputs, parse, write, write_program
from harness import only
from onnx import helper, numpy_helper

SCALE = "g (float[3] x) => (float[3] y) { y = Mul(x, w) }"


def save(rig, model, name="m.onnx"):
    (rig.folder / name).write_bytes(model.SerializeToString())
    return name


def with_external_data(rig, location="m.data"):
    (rig.folder / "models").mkdir()
    (rig.folder / "models/m.data").write_bytes(b"\0" * 6 + f32(1, 2, 3).tobytes())
    model = parse(SCALE, w=f32(0, 0, 0))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, 6, 12)
    model.graph.initializer[0].ClearField("raw_data")
    return save(rig, model, "models/m.onnx")


def test_external_data(rig):
    assert outputs(rig, with_external_data(rig), "--input", "x=ones")["y"].tolist() == [1, 2, 3]
    (rig.folder / "snapshot").mkdir()  # as a Hugging Face cache lays it out
    for name in ("m.onnx", "m.data"):
        (rig.folder / "snapshot" / name).symlink_to(f"../models/{name}")
    assert outputs(rig, "snapshot/m.onnx", "--input", "x=ones")["y"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "location, says",
    [
        ("gone", "is missing"),
        ("short", "truncated"),
        ("../away", "outside"),
        ("link", "outside"),
        ("./../away", "outside"),
    ],
)
def test_bad_external_data(rig, location, says):
    model = with_external_data(rig, location)
    (rig.folder / "away").write_bytes(b"\0" * 18)
    (rig.folder / "models/short").write_bytes(b"\0" * 17)
    (rig.folder / "models/link").symlink_to("../away")
    line = rig.error("run", model, "--input", "x=ones")
    assert model in line and location in line and says in line


def test_a_truncated_model_is_refused_wherever_it_is_cut(rig):
    whole = parse(SCALE, w=f32(1, 2, 3)).SerializeToString()
    for length in range(0, len(whole) - 16, 9):
        (rig.folder / "m.onnx").write_bytes(whole[:length])
        line = rig.error("run", "m.onnx", "--input", "x=ones")
        assert "m.onnx" in line and ("truncated" if length else "empty") in line


@pytest.mark.parametrize(
    "nodes, says",
    [
        ("a = Add(x, y) y = Relu(a)", "cycle: 'Y' -> 'A'"),
        ("y = Add(x, nowhere)", "nothing defines the value 'nowhere'"),
        ("y = Relu(x) y = Neg(x)", "'y' is defined twice"),
        ("a = Foo(x) b = Foo(a) y = own.Bar(b)", "not supported: Foo, own.Bar"),
    ],
)
def test_bad_graphs(rig, nodes, says):
    line = rig.error(
        "run", write(rig, "m.onnx", f"g (float[1] x) => (float[1] y) {{ {nodes} }}"), "--input", "x=ones"
    )
    assert "m.onnx" in line and says in line


def test_a_node_without_an_operator(rig):
    model = parse(SCALE, w=f32(1, 2, 3))
    model.graph.node[0].ClearField("op_type")
    onnx.save(model, rig.folder / "m.onnx")
    assert "not supported: (no operator)" in rig.error("run", "m.onnx", "--input", "x=ones")


def test_nodes_are_sorted_and_named(rig):
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(b) a = Neg(x) b = Neg(a) }")
    for node, name in zip(model.graph.node, ["same", "same", ""], strict=True):
        node.name = name
    hits = events(rig, "hit", save(rig, model), "--input", "x=ones", "--watch", "step == 0 kind activation")
    assert [hit["node"] for hit in hits] == ["same", "Neg_2", "Neg_0"]


def test_source_lines_and_scopes(rig):
    model = parse("g (float[1] x) => (float[1] y) { a = Neg(x) y = Neg(a) }")
    trace = (
        'File "train.py", line 3, in main\n    net(x)\nFile "net.py", line 12, in forward\n    return -x\n'
        'File "/lib/site-packages/torch/nn/modules/linear.py", line 1, in forward\n    pass'
    )
    scopes = "['', 'encoder', 'encoder.layer.0', 'neg']"
    helper.set_metadata_props(
        model.graph.node[0], {"pkg.torch.onnx.stack_trace": trace, "pkg.torch.onnx.name_scopes": scopes}
    )
    model.graph.node[1].name, model.graph.node[1].doc_string = (
        "/encoder/layer.0/Neg",
        "net.py(20): forward\ntrain.py(3): main\n",
    )
    hits = events(
        rig,
        "hit",
        save(rig, model),
        "--input",
        "x=ones",
        "--watch",
        "run == 0 on encoder/layer.0 kind activation",
    )
    lines = [[(frame["file"], frame["line"]) for frame in hit["source"]] for hit in hits]
    assert lines == [[("net.py", 12), ("train.py", 3)], [("net.py", 20), ("train.py", 3)]]


def test_functions_are_frames_with_their_attributes(rig):
    text = """g (float[2] x) => (float[2] y) { a = own.Twice<slope=0.5>(x) y = own.Twice(a) }
        <domain: "own", opset_import: ["": 18, "own": 1]> Twice <slope: float = 0.1> (x) => (y)
            { t = own.Leak<k=@slope>(x) y = Add(t, t) }
        <domain: "own", opset_import: ["": 18]> Leak <k> (x) => (y) { y = LeakyRelu<alpha: float = @k>(x) }"""
    flags = write(rig, "m.onnx", text), *given(rig, x=f32(-10, 1))
    assert outputs(rig, *flags)["y"].tolist() == [-2, 4]
    hits = events(rig, "hit", *flags, "--watch", "min < 0 op LeakyRelu")
    assert [[frame["node"] for frame in hit["frames"]] for hit in hits] == [
        ["A", "A/Leak_0"],
        ["Y", "Y/Leak_0"],
    ]


def test_lists_sparse_tensors_and_initializers_among_the_inputs(rig):
    model = parse(
        "g (float[2, 2] x, float16[2] h) => (float[2, 2] y) { c = Cast<to=1>(h) a = Add(x, s) y = Mul(a, c) }"
    )
    model.graph.initializer.append(helper.make_tensor("h", onnx.TensorProto.FLOAT16, [2], [1.5, -2]))
    values, indices = (
        numpy_helper.from_array(f32(5, 7), "s"),
        numpy_helper.from_array(np.array([[0, 1], [1, 0]])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    [expected] = onnxruntime.InferenceSession(model.SerializeToString()).run(
        None, {"x": np.ones((2, 2), "f")}
    )
    assert np.array_equal(outputs(rig, save(rig, model), "--input", "x=ones")["y"], expected)


def test_training_info_is_a_program(rig):
    model = parse(SCALE, w=f32(0, 0, 0))
    start = parse("g () => (float[3] first) { first = Constant<value_floats=[1.0, 2.0, 3.0]>() }").graph
    step = parse("g () => (float[3] next) { next = Add(w, y) }").graph
    model.training_info.append(helper.make_training_info(step, [("w", "next")], start, [("w", "first")]))
    result = outputs(rig, save(rig, model), "--input", "x=ones", "--steps", 3)
    assert result["m:y"].tolist() == [8, 16, 24] and result["training:y"].tolist() == [4, 8, 12]


def test_external_data_of_length_zero(rig):
    """An empty tensor needs no file, and onnx reads any other as if no length were given."""
    text = "g (float[3] x) => (float[3] y) { a = Mul(x, w) y = Concat<axis=0>(none, a) }"
    model = parse(text, w=f32(0, 0, 0), none=f32([]))
    (rig.folder / "w.data").write_bytes(f32(1, 2, 3).tobytes())
    for tensor in model.graph.initializer:
        onnx.external_data_helper.set_external_data(tensor, f"{tensor.name}.data", 0, 0)
        tensor.ClearField("raw_data")
    assert outputs(rig, save(rig, model), "--input", "x=ones")["y"].tolist() == [1, 2, 3]


# ---- Inputs that have an initializer


@pytest.fixture
def with_default(rig):
    return write(rig, "m.onnx", "g (float[2] x, float[n] a) => (float[2] y) { y = Add(x, a) }", a=f32(1, 1))


def test_a_given_value_takes_the_place_of_a_default(rig, with_default):
    def y(*arguments):
        return outputs(rig, *arguments)["y"].tolist()

    np.save(rig.folder / "x.npy", f32(1, 2))
    np.save(rig.folder / "a.npy", f32([7]))
    assert y(with_default, "--input", "x.npy") == [2, 3]
    assert y(with_default, "--input", "*=zeros") == [1, 1]
    assert y(with_default, *given(rig, x=f32(1, 2), a=f32(5, 5))) == [6, 7]
    assert y(with_default, "--input", "x.npy", "--input", "m:a=a.npy") == [8, 9]
    root = {"model": with_default, "inputs": {"x": {"file": "x.npy"}, "a": {"value": 3}}}
    assert y(write_program(rig, roots=[root], dims={"n": 2})) == [4, 5]
    assert only(rig.json("info", with_default), "root")["defaults"] == ["a"]


def test_a_dimension_of_a_default_is_set_on_the_command_line(rig, with_default):
    run = rig.start("run", with_default, "--input", "x=ones", "--input", "a=zeros", "--dim", "n=2").finish()
    assert "input a is generated (zeros) as float32[2]" in run.err


def test_an_updated_parameter_cannot_be_given(rig, with_default):
    program = write_program(rig, roots=[{"model": with_default, "updates": {"a": "y"}}])
    assert "'a' is a parameter that is updated" in rig.error(
        "run", program, *given(rig, x=f32(1, 2), a=f32(5, 5))
    )
