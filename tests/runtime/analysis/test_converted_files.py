"""The files that `precision --output` writes, as onnx.checker and onnxruntime take them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import f32, given, write, write_program
from harness import only
from onnx import TensorProto, helper, numpy_helper

CASES = [Path("/usr/share/libonnx-testdata/data/node"), Path(onnx.__file__).parent / "backend/test/data/node"]
TYPES = {"float16": TensorProto.FLOAT16, "bfloat16": TensorProto.BFLOAT16, "int8": TensorProto.INT8}
onnxruntime.set_default_logger_severity(4)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def outputs(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


def convert(rig, path, to, *flags):
    events = rig.json("precision", path, "--to", to, "--output", "out.onnx", *flags)
    onnx.checker.check_model(rig.folder / "out.onnx", full_check=True)
    assert only(events, "precision")["file"] == "out.onnx"
    return events, onnx.load(rig.folder / "out.onnx")


def error_in_onnxruntime(rig, path, **inputs):
    pairs = zip(*(outputs(rig.folder / each, inputs) for each in ("out.onnx", path)), strict=True)
    return max(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) for ours, theirs in pairs)


def kept(events):
    return [event["node"] for event in events if event["event"] == "keep"]


def weight_types(model):
    return {each.data_type for each in model.graph.initializer if len(each.dims) > 1}


# ---- Every operator


def float32_cases(every=False):
    """The first of ONNX's cases for each operator and opset that onnx.checker accepts, with its inputs."""
    seen = set()
    for folder in sorted(each for cases in CASES for each in cases.iterdir()):
        model = onnx.load(folder / "model.onnx")
        key = (*sorted({node.op_type for node in model.graph.node})[:2], model.opset_import[0].version)
        types = [each.type.tensor_type.elem_type for each in [*model.graph.input, *model.graph.output]]
        plain = {TensorProto.FLOAT, TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL}
        if TensorProto.FLOAT not in types or not set(types) <= plain:
            continue
        if not every and (key in seen or "expanded" in folder.name):
            continue
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            continue
        seen.add(key)
        files = (folder / f"test_data_set_0/input_{i}.pb" for i in range(len(model.graph.input)))
        arrays = (numpy_helper.to_array(onnx.load_tensor(file)) for file in files)
        yield folder / "model.onnx", dict(zip((each.name for each in model.graph.input), arrays, strict=True))


def loads(path):
    try:
        onnxruntime.InferenceSession(path)
    except Exception:  # its exceptions have no base of their own
        return False
    return True


@pytest.mark.parametrize("to", ["float16", "bfloat16"])
def test_every_operator_converts_to_a_valid_file(rig, to):
    converted = 0
    for path, inputs in float32_cases():
        flags = given(rig, **inputs) if inputs else ()
        process = rig.start("precision", path, *flags, "--to", to, "--output", "out.onnx", "--json")
        if process.popen.wait() == 1 and "not supported" in process.finish(1).err:
            continue
        converted += only(process.finish().events, "precision")["converted"] > 0
        onnx.checker.check_model(rig.folder / "out.onnx", full_check=True)
        # onnxruntime has few kernels for bfloat16.
        assert to == "bfloat16" or loads(rig.folder / "out.onnx") or not loads(path), path
    assert converted > 100


# ---- float16

LAYERS = """g (float[n, 64] x) => (float[n, 64] y) {
    h = MatMul(x, w) p = Mul(h, h) m = ReduceMean<axes=[1]>(p) s = Sqrt(m) d = Div(h, s) y = MatMul(d, v) }"""


def test_a_mixed_model_keeps_its_interface_and_works(rig):
    path = write(rig, "m.onnx", LAYERS, opset=17, w=100 * normal(0, 64, 64), v=normal(1, 64, 64))
    original = onnx.load(rig.folder / path)
    helper.set_model_props(original, {"sample_rate": "22050"})
    onnx.save(original, rig.folder / path)
    events, model = convert(rig, path, "float16", *given(rig, x=normal(2, 3, 64)), "--strict")
    assert kept(events) == ["P", "M", "S"]
    assert (model.graph.input, model.graph.output) == (original.graph.input, original.graph.output)
    assert model.metadata_props == original.metadata_props
    assert weight_types(model) == {TensorProto.FLOAT16}
    assert [node.op_type for node in model.graph.node].count("Cast") == 4
    assert error_in_onnxruntime(rig, path, x=normal(3, 9, 64)) < 2e-3
    rig.text("diff", "out.onnx", path, "--input", "x=normal", "--strict")
    assert sorted(each.name for each in rig.folder.glob("*out.onnx*")) == ["out.onnx"]


def test_bodies_and_functions(rig):
    text = """g (float[4] x, bool c) => (float[4] y, float[4] z) {
        h = Tanh(x)
        z = If<then_branch = t () => (float[4] a) { a = Mul(h, k) },
               else_branch = e () => (float[4] b) { k2 = Constant<value_float=0.3>() b = Add(h, k2) }>(c)
        f = own.Twice(z)
        y = Loop<body = l (int64 i, bool go, float[4] s) => (bool again, float[4] next) {
            again = Identity(go) u = Mul(s, k) next = Add(u, h) }>(trips, yes, f)
    }
    <domain: "own", opset_import: ["": 18]> Twice (p) => (q) { two = Constant<value_float=2.1>()
        q = Mul(p, two) }"""
    path = write(rig, "m.onnx", text, k=f32(0.7), trips=np.int64(3), yes=True)
    events, _ = convert(rig, path, "float16", *given(rig, x=normal(0, 4), c=np.array(True)))
    assert only(events, "precision")["converted"] == 5
    for c in True, False:
        assert 0 < error_in_onnxruntime(rig, path, x=normal(1, 4), c=np.array(c)) < 2e-3


def test_a_sequence_first_product_loads_in_onnxruntime(rig):
    """With a Cast between the Transpose and the MatMul, it crashes, and would take this process along."""
    text = """g (float[n, 1, 8] x, float[n, m] z) => (float[1, 16, m] y) {
        c = Concat<axis=2>(x, x) t = Transpose<perm=[1, 2, 0]>(c) y = MatMul(t, z) }"""
    inputs = {"x": normal(0, 3, 1, 8), "z": normal(1, 3, 5)}
    events, _ = convert(rig, path := write(rig, "m.onnx", text), "float16", *given(rig, **inputs))
    assert only(events, "precision")["converted"] == 1
    assert error_in_onnxruntime(rig, path, **inputs) < 2e-3


def test_a_small_default_can_still_be_overridden(rig):
    text = """g (float[2, 2] x, float[2, 2] w, float gain) => (float[2, 2] y) { h = MatMul(x, w)
        y = Mul(h, gain) }"""
    path = write(rig, "m.onnx", text, w=normal(0, 2, 2), gain=f32(1))
    _, model = convert(rig, path, "float16", "--input", "x=normal")
    assert [each.name for each in model.graph.input] == ["x", "gain"]
    assert error_in_onnxruntime(rig, path, x=normal(1, 2, 2), gain=f32(3)) < 2e-3


def test_each_root_gets_a_file_and_the_program_still_runs(rig):
    train = write(
        rig,
        "train.onnx",
        "g (float[4] x) => (float[4] next) { d = Mul(x, rate) next = Add(w, d) }",
        w=normal(0, 4),
        rate=f32(0.1),
    )
    use = write(rig, "use.onnx", "g (float[4] x) => (float[4] y) { y = Mul(w, x) }", w=np.zeros(4, "f"))

    def program(train, use):
        roots = [{"name": "train", "model": train, "updates": {"w": "next"}}, {"name": "a/b", "model": use}]
        return write_program(rig, steps=5, shared=["w"], roots=roots)

    rig.text(
        "precision", program(train, use), "--to", "float16", "--input", "x=normal", "--output", "half.onnx"
    )
    (rig.folder / "program.json").rename(rig.folder / "full.json")
    rig.text(
        "diff", program("half.train.onnx", "half.a_b.onnx"), "full.json", "--input", "x=normal", "--strict"
    )


def test_random_nodes_draw_the_same_in_the_file(rig):
    text = "g (float[32] x) => (float[32] y) { h = Tanh(x) n = RandomNormalLike(h) y = Add(h, n) }"
    events, _ = convert(rig, write(rig, "m.onnx", text), "float16", "--input", "x=normal", "--steps", 3)
    assert kept(events) == [] and 0 < only(events, "precision")["error_with_kept"] < 2e-3


def test_the_model_is_never_overwritten(rig):
    path = write(rig, "m.onnx", "g (float[4] x) => (float[4] y) { y = Neg(x) }")
    before = (rig.folder / path).read_bytes()
    (rig.folder / "link.onnx").symlink_to(path)
    (rig.folder / "folder.onnx").mkdir()
    flags = "precision", path, "--to", "float16", "--input", "x=normal", "--output"
    for name, words in (
        (path, "being converted"),
        ("link.onnx", "being converted"),
        ("folder.onnx", "not a plain file"),
        ("no/m.onnx", "cannot write"),
    ):
        assert words in rig.start(*flags, name).finish(1).err
    assert (rig.folder / path).read_bytes() == before


# ---- int8


def steps_of(rig, path, rows, batch):
    np.save(rig.folder / "rows.npy", rows)
    root = {"model": path, "inputs": {"x": {"file": "rows.npy", "batch": batch}}}
    return write_program(rig, steps=len(rows) // batch, roots=[root])


def test_the_layer_that_reads_an_outlier_stays_in_float(rig):
    """One feature of `b` is a thousand times the others, which a scale for the whole tensor wipes out."""
    gain, w = np.ones(32, "f"), {f"w{i}": normal(i, 32, 32) / 6 for i in range(4)}
    gain[5], w["w2"][5] = 1000, w["w2"][5] / 1000
    text = """g (float[n, 32] x) => (float[n, 32] y) { a = MatMul(x, w0) t = Tanh(a)
        h = Gemm<transB=1>(t, w1, bias)
        b = Mul(h, gain) c = MatMul(b, w2) r = Relu(c) y = MatMul(r, w3) }"""
    path = write(rig, "m.onnx", text, gain=gain, bias=normal(9, 32), **w)
    events, model = convert(rig, steps_of(rig, path, normal(5, 128, 32), 16), "int8", "--strict")
    verdict = only(events, "precision")
    assert kept(events) == ["C"] and verdict["error"] > 0.5
    assert (verdict["converted"], verdict["held_out"], verdict["held_out_are_rotated"]) == (3, 2, False)
    assert [
        each.name for each in model.graph.initializer if each.dims == [32, 32] and each.data_type == 1
    ] == ["w2"]
    assert error_in_onnxruntime(rig, path, x=normal(6, 64, 32)) < 0.05
    assert "3 of 4 layers converted" in rig.text("precision", "program.json", "--to", "int8")


def test_a_held_out_run_that_is_clipped_widens_the_scales(rig):
    path = write(
        rig, "m.onnx", "g (float[n, 32] x) => (float[n, 32] y) { y = MatMul(x, w) }", w=normal(0, 32, 32)
    )
    rows = normal(1, 32, 32)
    rows[-8:] *= 4
    events, model = convert(rig, steps_of(rig, path, rows, 8), "int8")
    [scale] = [numpy_helper.to_array(each) for each in model.graph.initializer if each.name == "x_scale"]
    assert scale == pytest.approx(np.ptp(rows) / 255)
    assert kept(events) == [] and only(events, "precision")["held_out_are_rotated"]


def test_convolutions_run_as_integers_in_onnxruntime(rig):
    text = """g (float[n, 3, 8, 8] x) => (float[n, 4, 10, 10] y) { a = Conv<pads=[1, 1, 1, 1]>(x, w0, b0)
        r = Relu(a)
        c = Conv<group=8, pads=[1, 1, 1, 1]>(r, w1, b0) s = Add(c, r) y = ConvTranspose(s, w2) }"""
    weights = {
        "w0": normal(0, 8, 3, 3, 3),
        "w1": normal(1, 8, 1, 3, 3),
        "w2": normal(2, 8, 4, 3, 3),
        "b0": normal(3, 8),
    }
    weights["w0"][2] *= 1e-12  # a dead channel, which its bias alone fills
    path = write(rig, "m.onnx", text, **weights)
    events, model = convert(rig, steps_of(rig, path, normal(4, 64, 3, 8, 8), 8), "int8")
    assert kept(events) == [] and weight_types(model) == {TensorProto.INT8}
    assert error_in_onnxruntime(rig, path, x=normal(5, 4, 3, 8, 8)) < 0.05
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(rig.folder / "fused.onnx")
    onnxruntime.InferenceSession(rig.folder / "out.onnx", options)
    assert [node.op_type for node in onnx.load(rig.folder / "fused.onnx").graph.node].count(
        "QLinearConv"
    ) == 2


@pytest.mark.parametrize("opset", [11, 12])
def test_an_older_opset_is_upgraded_and_tied_weights_are_quantised(rig, opset):
    dropout = "Dropout<ratio=0.3>" if opset == 11 else "Dropout"
    text = f"""g (int64[n, 6] x) => (float[n, 2, 50] y) {{ e = Gather(table, x) u = Unsqueeze<axes=[1]>(e)
        p = Softmax<axis=2>(u) q = Squeeze<axes=[1]>(p) l, m = Split<axis=1, split=[2, 4]>(q)
        s = ReduceSum<axes=[1]>(m)
        a = Add(l, s) d = {dropout}(a) o = LogSoftmax<axis=2>(d) c = Sub(o, d) f = Mul(c, d)
        t = Transpose(table) y = MatMul(f, t) }}"""
    path = write(rig, "m.onnx", text, opset=opset, table=normal(0, 50, 16))
    tokens = np.random.default_rng(0).integers(0, 50, (72, 6))
    events, model = convert(rig, steps_of(rig, path, tokens[:64], 16), "int8")
    assert kept(events) == [] and weight_types(model) == {TensorProto.INT8}
    assert [each.version for each in model.opset_import] == [13]
    assert error_in_onnxruntime(rig, path, x=tokens[64:]) < 0.05


def test_an_opset_that_is_too_old_has_a_way_out(rig):
    path = write(
        rig, "m.onnx", "g (float[2, 2] x) => (float[2, 2] y) { y = MatMul(x, w) }", opset=9, w=normal(0, 2, 2)
    )
    assert (
        "version_converter"
        in rig.start("precision", path, "--to", "int8", "--input", "x=normal").finish(1).err
    )
