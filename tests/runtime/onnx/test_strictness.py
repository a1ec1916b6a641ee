"""A node that says what its operator would not hear is refused at load, by name."""

import onnx
import pytest
from graphs import f32, given, outputs, parse, write
from harness import only
from onnx import helper


def graph(nodes):
    return f"g (float[1, 2, 2, 2] x) => (float y) <int64[1] one = {{1}}, bool no = {{0}}> {{ {nodes} }}"


def refusal(rig, text, opset=18):
    return rig.error("run", write(rig, "m.onnx", text, opset=opset), "--input", "x=ones", "--steps", 0)


@pytest.mark.parametrize(
    ("opset", "node", "says"),
    [
        (18, "LeakyRelu<alhpa=0.5>(x)", "attribute 'alhpa' is unknown; did you mean 'alpha'?"),
        (18, "Relu<alpha=0.5>(x)", "attribute 'alpha' is unknown; the operator takes none"),
        (18, "LeakyRelu<alpha=2>(x)", "attribute 'alpha' is given as int, and must be float"),
        (18, "Softmax<axis=[1]>(x)", "attribute 'axis' is given as ints, and must be int"),
        (18, "Transpose<perm=0>(x)", "attribute 'perm' is given as int, and must be ints"),
        (18, "LeakyRelu<alpha=0.5, alpha=0.1>(x)", "attribute 'alpha' is given twice"),
        (18, "Concat(x, x)", "attribute 'axis' is missing"),
        (20, 'Gelu<approximate="tan">(x)', "attribute 'approximate' cannot be 'tan'; did you mean 'tanh'?"),
        (
            20,
            'Gelu<approximate="fast">(x)',
            "attribute 'approximate' cannot be 'fast'; it is one of none, tanh",
        ),
        (
            18,
            "ReduceMean<axes=[1]>(x)",
            "attribute 'axes' is gone since opset 18, and this is opset 18, where it is input 1",
        ),
        (
            17,
            "ReduceMean(x, one)",
            "input 1, 'axes', is new in opset 18, and this is opset 17, where it is an attribute",
        ),
        (14, "Shape<start=1>(x)", "attribute 'start' is new in opset 15, and this is opset 14"),
        (13, "Unsqueeze(x)", "input 1, 'axes', is missing"),
        (18, "Relu(x, x)", "it has 2 inputs, and takes at most 1"),
        (28, 'SpaceToDepth<blocksize=2, mode="CRD">(x)', "attribute 'mode' is unknown up to opset 27"),
    ],
)
def test_a_bad_node(rig, opset, node, says):
    line = refusal(rig, graph(f"y = {node}"), opset)
    assert "m.onnx: node 'Y' (" in line and says in line
    [listed] = only(rig.json("info", "m.onnx"), "root")["unsupported"]
    assert says in listed


@pytest.mark.parametrize(
    ("opset", "node", "says"),
    [
        (17, "Gelu(x)", "Gelu (opset 17), which begins with opset 20"),
        (11, "Upsample(x, x)", "Upsample (opset 11), which ends with opset 9"),
        (18, "Rleu(x)", "Rleu; did you mean 'Relu'?"),
    ],
)
def test_an_operator_that_the_opset_lacks(rig, opset, node, says):
    assert refusal(rig, graph(f"y = {node}"), opset).endswith(f"not supported: {says}")


def test_a_branch_that_is_not_taken_is_read_too(rig):
    then, otherwise = "a () => (float t) { t = Elu<aplha=2.0>(x) }", "b () => (float e) { e = Neg(x) }"
    text = graph(f"y = If<then_branch = {then}, else_branch = {otherwise}>(no)")
    assert "node 'T' (Elu): attribute 'aplha'" in refusal(rig, text)


@pytest.mark.parametrize(
    ("call", "inside", "says"),
    [
        (
            "slop=0.5",
            "alpha: float = @slope",
            "function 'Leak' has no attribute 'slop'; did you mean 'slope'?",
        ),
        (
            "slope=0.5",
            "alpha: float = @slop",
            "function 'Leak' has no attribute 'slop'; did you mean 'slope'?",
        ),
        ("slope=0.5, slope=0.1", "alpha: float = @slope", "attribute 'slope' is given twice"),
        ("slope=2", "alpha: float = @slope", "(LeakyRelu): attribute 'alpha' is given as int"),
        ("slope=0.5", "alhpa: float = @slope", "(LeakyRelu): attribute 'alhpa' is unknown"),
    ],
)
def test_functions(rig, call, inside, says):
    function = (
        f'<domain: "own", opset_import: ["": 18]> Leak <slope> (x) => (y) {{ y = LeakyRelu<{inside}>(x) }}'
    )
    assert says in refusal(rig, graph(f"y = own.Leak<{call}>(x)") + function)


def test_what_only_a_writer_of_its_own_gets_wrong(rig):
    def refused(change):
        model = parse(graph("y = LeakyRelu<alpha=0.5>(x)"))
        change(model, model.graph.node[0].attribute[0])
        onnx.save(model, rig.folder / "m.onnx")
        return rig.error("run", "m.onnx", "--input", "x=ones")

    def hold_an_int(_, alpha):
        alpha.ClearField("f")
        alpha.i = 2

    tensors = helper.make_attribute("alpha", [onnx.numpy_helper.from_array(f32(1))])
    assert "'alpha' holds another type than it declares" in refused(hold_an_int)
    assert "must be float" in refused(lambda _, alpha: alpha.CopyFrom(tensors))
    assert "outside any function" in refused(lambda _, alpha: setattr(alpha, "ref_attr_name", "slope"))
    assert "names no opset" in refused(lambda model, _: model.opset_import.pop(0))


@pytest.mark.parametrize(
    ("node", "says"),
    [
        ("y = Conv<kernel_shape=[1, 1]>(x, x)", "kernel_shape is not [2, 2]"),
        ("y, z = Split<axis=1, num_outputs=3>(x)", "num_outputs is not 2"),
        ("r = Constant<value=float[1, 1, 1] {1}>() y = RNN<hidden_size=2>(r, r, r)", "hidden_size is not 1"),
    ],
)
def test_an_attribute_that_the_operands_belie(rig, node, says):
    model = write(rig, "m.onnx", graph(node))
    assert says in rig.start("run", model, "--input", "x=ones").finish(1).err


def test_dropout_of_an_old_opset_obeys_is_test(rig):
    def values(is_test):
        text = f"g (float[200] x) => (float[200] y) {{ y = Dropout<is_test={is_test}>(x) }}"
        return set(outputs(rig, write(rig, "m.onnx", text, opset=6), "--input", "x=ones")["y"])

    assert (values(1), values(0)) == ({1}, {0, 2})


def test_a_newer_opset_runs_but_is_unchecked(rig):
    text = "g (float[2] x) => (float[2] y) { a = Relu(x) y = Neg(a) }"
    flags = write(rig, "m.onnx", text, opset=99), *given(rig, x=f32(-1, 2))
    assert outputs(rig, *flags)["y"].tolist() == [0, -2]
    for events in (rig.json("run", *flags, "--strict", status=4), rig.json("info", "m.onnx")):
        unchecked = only(events, "unchecked")
        assert "opset 99" in unchecked["what"] and "opset 27" in unchecked["reason"]
    write(rig, "m.onnx", text, opset=27)
    rig.text("run", *flags, "--strict")
