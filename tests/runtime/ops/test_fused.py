"""onnxruntime's fused operators as a user meets them: causes inside them, their masks, and refusals."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import events, f16, f32, given, outputs, write
from harness import only

INF, NAN = np.inf, np.nan
MASKING = "mask_filter_value=-inf"


def model(rig, nodes, x, results="y", **parameters):
    """The flags that run `nodes` from x. `ms.` stands for the domain."""
    kind = {"float32": "float", "float16": "float16", "int32": "int32"}[x.dtype.name]
    text = f"g ({kind}{list(x.shape)} x) => ({results}) {{ {nodes.replace('ms.', 'com.microsoft.')} }}"
    return write(rig, "m.onnx", text, opset=21, **parameters), *given(rig, x=x)


def cause(rig, flags):
    [found] = events(rig, "cause", *flags, "--why")
    assert not found["unsure"] and not any(link["approximate"] for link in found["path"])
    return found


def is_silent(rig, flags):
    rig.text("run", *flags, "--watch", "fault", "--strict")
    return True


def attention(rig, x, gains=(1, 1, 1), options="", more="", **parameters):
    """One head of two features, whose queries, keys and values are multiples of x."""
    w = np.concatenate([gain * np.eye(2) for gain in gains], 1).astype(x.dtype)
    node = f"y = ms.Attention<num_heads=1, scale=1.0{options and ', '}{options}>(x, w, b{more})"
    return model(rig, node, x, w=w, b=np.zeros(6, x.dtype), **parameters)


TWO_ROWS = f32([[[1, 2], [3, 4]], [[5, 6], [7, 8]]])


@pytest.mark.parametrize("convert", [f32, f16])
def test_a_fully_masked_row(rig, convert):
    x = convert(TWO_ROWS)
    found = cause(rig, attention(rig, x, options=MASKING, more=", mask", mask=np.int32([[1, 0], [0, 0]])))
    assert (found["node"], found["op"], found["element"][0]) == ("Y", "Attention", 1)
    assert (
        "fully masked" in found["reason"] and "Softmax" in found["reason"] and "unmasked" in found["remedy"]
    )

    bias = convert([[[[0, -INF], [-INF, -INF]]]])
    found = cause(rig, attention(rig, x, more=', "", "", bias', bias=bias))
    assert found["element"][2] == 1 and "fully masked" in found["reason"] and "bias" in found["background"]


@pytest.mark.parametrize("convert", [f32, f16])
def test_masks_are_no_fault(rig, convert):
    x, mask, bias = convert(TWO_ROWS), np.int32([[1, 0], [1, 1]]), convert([[[[0, -INF], [0, 0]]]])
    assert is_silent(rig, attention(rig, x, options=f"{MASKING}, unidirectional=1", more=", mask", mask=mask))
    assert is_silent(rig, attention(rig, x, more=', "", "", bias', bias=bias))
    assert is_silent(
        rig, attention(rig, x, options="mask_filter_value=-3.4e38", more=", mask", mask=0 * mask)
    )
    for filler in ("-inf", "-3.4028235e38"):  # the scores that it gives out hold the mask
        op = f"ms.MultiHeadAttention<num_heads=1, mask_filter_value={filler}>"
        node = f'y, "", "", s = {op}(x, x, x, "", mask)'
        assert is_silent(rig, model(rig, node, x, "y, s", mask=mask))


@pytest.mark.parametrize(
    ("gains", "stage", "exact"),
    [((100, 100, 1), "attention scores", "90,000"), ((1, 1, 30000), "QKV projection", "90,000")],
)
@pytest.mark.parametrize("options", ["", MASKING])
def test_a_float16_overflow_in_attention(rig, gains, stage, exact, options):
    x, bias = f16([[[3, 0]]]), f16([[[[0]]]])
    found = cause(rig, attention(rig, x, gains, options, ', "", "", bias', bias=bias))
    assert (found["node"], found["tensor"]) == ("Y", stage)
    assert all(words in found["reason"] for words in (exact, "65,504", "MatMul", stage))


def test_a_score_that_overflows_downwards_does_not_let_a_query_see_the_future(rig):
    found = cause(rig, attention(rig, f16([[[3, 0], [0, 1]]]), (100, -100, 1), "unidirectional=1"))
    assert found["tensor"] == "attention scores" and "-90,000" in found["reason"]


def test_an_overflow_is_not_taken_for_the_mask_beside_it(rig):
    x, bias = f16([[[3, 0], [3, 0]]]), f16([[[[0, 0], [0, 0]]], [[[0, -INF], [0, 0]]]]).swapaxes(0, 1)
    w = np.concatenate([gain * np.eye(2) for gain in (0, 0, 30000)], 1).astype(np.float16)
    nodes = 'a = ms.Attention<num_heads=2>(x, w, b, "", "", bias) y = Relu(a)'
    assert cause(rig, model(rig, nodes, x, w=w, b=f16([0] * 6), bias=bias))["tensor"] == "QKV projection"


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_a_residual_sum_that_overflows(rig, op):
    node = f"y = ms.{op}(x, skip, gamma)"
    found = cause(rig, model(rig, node, f16([[[1, 40000]]]), skip=f16([[[1, 30000]]]), gamma=f16(1, 1)))
    assert (found["op"], found["tensor"], found["element"]) == (op, "residual sum", [0, 0, 1])
    assert "70,000" in found["reason"] and "65,504" in found["reason"]
    found = cause(rig, model(rig, node, f32([[[1, 1e20]]]), skip=f32([[[1, 1]]]), gamma=f32(1, 1)))
    assert found["op"] == op and "variance" in found["reason"]


def test_a_trail_passes_through_to_an_earlier_node(rig):
    nodes = """r = Sqrt(x) a = ms.Attention<num_heads=1>(r, w, b) g = ms.BiasGelu(a, c)
        y = ms.SkipLayerNormalization(g, x, c)"""
    x = f32([[[1, 2], [3, 4]], [[5, -6], [7, 8]]])
    found = cause(rig, model(rig, nodes, x, w=np.ones((2, 6), np.float32), b=f32([0] * 6), c=f32(1, 1)))
    assert (found["node"], found["element"]) == ("R", [1, 0, 1])


def test_a_nan_that_is_never_read_is_no_fault(rig):
    table = f32([[1, 2], [NAN, NAN], [3, 5]])
    nodes = 'y, n = ms.EmbedLayerNormalization(x, "", table, places, "", one, one, x)'
    parameters = {"table": table, "places": table[::2], "one": f32(1, 1)}
    assert is_silent(rig, model(rig, nodes, np.int32([[0, 2]]), "y, n", **parameters))
    found = cause(rig, model(rig, nodes, np.int32([[0, 1]]), "y, n", **parameters))
    assert (found["node"], found["element"][0]) == ("table", 1)

    cache = np.full((1, 1, 4, 2), NAN, np.float32)  # with room that nothing has written to
    cache[:, :, 0] = 1
    nodes = (
        "y, k, v = ms.GroupQueryAttention<num_heads=1, kv_num_heads=1>(x, x, x, cache, cache, last, total)"
    )
    lengths = {"last": np.int32([1]), "total": np.int32(2)}
    assert is_silent(rig, model(rig, nodes, f32([[[1, 2]]]), "y, k, v", cache=cache, **lengths))


def test_a_nan_that_a_quantiser_hides(rig):
    nodes = """r = Sqrt(x) q = ms.QuantizeLinear(r, s, z) a = ms.QLinearSigmoid(q, s, z, s, z)
        y = ms.DequantizeLinear(a, s, z)"""
    assert cause(rig, model(rig, nodes, f32(1, -1), s=f32(0.01), z=np.uint8(0)))["node"] == "R"


AFTER = {
    "ms.FastGelu(d, one)": {},
    "ms.SkipLayerNormalization(d, d, one)": {},
    "ms.Attention<num_heads=1>(d, w)": {"w": np.ones((16, 6), np.float16)},
    "ms.MultiHeadAttention<num_heads=2>(d, d, d)": {},
    'ms.GroupQueryAttention<num_heads=1, kv_num_heads=1>(d, d, d, "", "", last, total)': {
        "last": np.int32([0]),
        "total": np.int32(1),
    },
    "ms.MatMulNBits<K=16, N=1, block_size=16>(d, b, s)": {
        "b": np.full((1, 1, 8), 0x9A, np.uint8),
        "s": f16([1]),
    },
    "ms.DynamicQuantizeMatMul(d, b, s)": {"b": np.ones((16, 1), np.uint8), "s": f16(1)},
    "ms.FusedMatMul<transB=1>(d, d)": {},
}


@pytest.mark.parametrize("node", AFTER)
def test_a_float64_rerun_goes_through(rig, node):
    """The square overflows, and the quotient is then 0 where it should be 1 / 300."""
    nodes = f"sq = Mul(x, x) q = Div(x, sq) d = Mul(q, big) y = {node}"
    x = f16([[[300] * 8 + [-250] * 4 + [200] * 4]])
    found = cause(rig, model(rig, nodes, x, big=f16(300), one=f16([1] * 16), **AFTER[node]))
    assert found["node"] == "SQ" and "float64 gives" in found["reason"]


def test_a_recurrence_is_followed_back_through_time(rig):
    x = np.ones((50, 2, 1), np.float32)
    x[3, 1] = -1
    nodes = 'root = Sqrt(x) "", y = LSTM<hidden_size=1>(root, w, w)'
    found = cause(rig, model(rig, nodes, x, w=np.ones((1, 4, 1), np.float32)))
    assert (found["node"], found["element"]) == ("ROOT", [3, 1, 0])


# ---- Packed weights


def test_an_int4_table_stays_packed_and_is_written_as_it_was(rig):
    table = (np.arange(64).reshape(2, 32) % 16 - 8).astype(ml_dtypes.int4)
    node = "y = ms.GatherBlockQuantized<block_size=16>(table, x, scales) later = Relu(y)"
    flags = model(rig, node, np.int32([1]), table=table, scales=f32([[1, 1], [2, 3]]))
    expected = table[1:].astype(np.float32) * np.repeat([2, 3], 16)
    assert np.array_equal(outputs(rig, *flags)["y"], expected)
    assert only(rig.json("info", "m.onnx"), "root")["parameter_elements"] == 64 + 4
    rig.serve()
    rig.attach(*flags)
    held = only(rig.json("print", "table"), "tensor")
    assert (held["dtype"], held["shape"]) == ("uint8", [2, 16])
    rig.text("set", "table", str(0xF1))
    rig.text("step")
    rig.text("extract", "--node", "Y", "--output", "case")
    written = onnx.load(rig.folder / "case/model.onnx").SerializeToString()
    [y] = onnxruntime.InferenceSession(written).run(None, {"x": np.int32([1])})
    assert np.array_equal(y[0], np.tile([1, -1], 16) * np.repeat([2, 3], 16))


def test_an_int4_table_that_is_also_read_otherwise(rig):
    table = (np.arange(32).reshape(2, 16) % 16 - 8).astype(ml_dtypes.int4)
    nodes = "y = ms.GatherBlockQuantized<block_size=16>(table, x, scales) whole = Cast<to=1>(table)"
    found = outputs(rig, *model(rig, nodes, np.int32([1]), "y, whole", table=table, scales=f32([[1], [1]])))
    assert np.array_equal(found["whole"], table.astype(np.float32)) and np.array_equal(
        found["y"], found["whole"][1:]
    )


# ---- Refusals


@pytest.mark.parametrize(
    ("node", "says"),
    [
        ("ms.Attention(x, x)", "attribute 'num_heads' is missing"),
        ("ms.Attention<num_heads=1, do_rotary=1>(x, x)", "attribute 'do_rotary' is not supported"),
        ('ms.FusedConv<activation="Rleu">(x, x)', "did you mean 'Relu'?"),
        ('ms.EmbedLayerNormalization(x, "", x, x, "", x)', "input 6, 'beta', is missing"),
        (
            'ms.MultiHeadAttention<num_heads=1>(x, x, x, "", "", "", "", "", x)',
            "'past_sequence_length', is not supported",
        ),
        (
            'ms.GroupQueryAttention<num_heads=1, kv_num_heads=1, k_quant_type="PER_TENSOR">'
            "(x, x, x, x, x, x, x)",
            "'k_quant_type' is not supported",
        ),
        ("ms.MoE(x)", "not supported: com.microsoft.MoE"),
        ("ms.nchwc.Conv(x, x)", "ORT_ENABLE_EXTENDED"),
    ],
)
def test_what_cannot_run_fails_info_strict(rig, node, says):
    flags = model(rig, f"y = {node}", f32(1, 2))
    assert only(rig.json("info", "m.onnx"), "root")["unsupported"]
    assert says in rig.error("info", "m.onnx", "--strict") and says in rig.error("run", *flags)


def test_info_strict_passes_what_can_run(rig):
    model(rig, "y = ms.Attention<num_heads=1, do_rotary=0>(x, x)", f32(1, 2))
    rig.text("info", "m.onnx", "--strict")
    write(rig, "m.onnx", "g (float[2] x) => (y) { y = Relu(x) }", opset=99)
    rig.text("info", "m.onnx", "--strict", status=4)
