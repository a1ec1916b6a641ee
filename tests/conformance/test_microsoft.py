"""The operators of com.microsoft against onnxruntime, over their attributes and optional inputs.

The harness also checks their sources by planting NaN, and tries senseless variations of each case.
"""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from cases import MICROSOFT, Batch, in_onnxruntime, make_model, one_node, write_graph
from onnx import helper

f16, f32, i32, u8, i8 = np.float16, np.float32, np.int32, np.uint8, np.int8
BOTH = (False, True)


class Cases(Batch):
    def add(self, op, *arrays, **options):
        super().add(op, *arrays, **{"domain": MICROSOFT} | options)

    def check(self, **tolerances):
        super().check(abuse=True, **tolerances)

    def bytes(self, dtype, *shape):
        """Signed weights have seven bits, as onnxruntime's products saturate beyond that without VNNI."""
        return self.integers(*((0, 256) if dtype == u8 else (-64, 64)), *shape, dtype=dtype)

    def scale(self, *shape):
        return self.random.uniform(0.01, 0.03, shape).astype(f32)

    def quantised(self, dtype, *shape, has_zero=True):
        return self.bytes(dtype, *shape), self.scale(), self.bytes(dtype) if has_zero else None


@pytest.fixture
def batch(tmp_path):
    return Cases(tmp_path)


def theirs(op, *arrays, **options):
    *graph, weights = one_node(op, *arrays, **{"domain": MICROSOFT} | options)
    return in_onnxruntime(make_model(*graph, weights=weights), graph[1])


def either(is_given, array):
    return array if is_given else None


# ---- Optimised


def test_fused_matmul(batch):
    for a, b, batch_a, batch_b in product((0, 1), repeat=4):
        left, right = batch.normal(2, 3, 4, 5), batch.normal(2, 3, 5, 6)
        left, right = (x.swapaxes(2, 3) if turned else x for x, turned in ((left, a), (right, b)))
        left, right = (np.moveaxis(x, 2, 0) if on else x for x, on in ((left, batch_a), (right, batch_b)))
        flags = {"transA": a, "transB": b, "transBatchA": batch_a, "transBatchB": batch_b}
        batch.add("FusedMatMul", left.copy(), right.copy(), alpha=0.25, **flags)
    batch.add("FusedMatMul", batch.normal(5), batch.normal(2, 6, 5), transA=1, transB=1)
    batch.add("FusedMatMul", batch.normal(2, 4, 5), batch.normal(5), transB=1)
    batch.add("TransposeMatMul", batch.normal(2, 5, 4), batch.normal(5, 3), transA=1, alpha=2.0)
    batch.check()


def test_fused_gemm(batch):
    activations = {name: {} for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")}
    activations |= {name: {"alpha": 0.3} for name in ("LeakyRelu", "Elu", "ThresholdedRelu")}
    activations |= {"HardSigmoid": {"alpha": 0.1, "beta": 0.4}, "Selu": {"alpha": 1.5, "gamma": 1.1}}
    for i, (name, parameters) in enumerate(activations.items()):
        a, b, c = batch.normal(4, 4), batch.normal(4, 4), either(i % 3, batch.normal(4))
        given = {f"activation_{key}": value for key, value in parameters.items()}
        batch.add(
            "FusedGemm",
            a,
            b,
            c,
            activation=name,
            transA=i % 2,
            transB=i // 2 % 2,
            alpha=0.5,
            beta=2.0,
            **given,
        )
    batch.check()


def test_fused_conv(batch):
    activations = {"": None, "Relu": None, "Tanh": None, "Sigmoid": None, "LeakyRelu": [0.2]}
    activations |= {"Clip": [-0.5, 1.5], "HardSigmoid": [0.1, 0.4]}
    for (name, parameters), has_bias, has_sum in product(activations.items(), BOTH, BOTH):
        x, w = batch.normal(2, 4, 7, 6), batch.normal(18, 2 + 2 * has_sum, 3, 3)
        more = either(has_bias, batch.normal(18)), either(has_sum, batch.normal(2, 18, 4, 6))
        window = {"group": 2 - has_sum, "pads": [1] * 4, "strides": [2, 1]}
        batch.add("FusedConv", x, w, *more, activation=name or None, activation_params=parameters, **window)
    batch.add("FusedConv", batch.normal(1, 3, 20), batch.normal(4, 3, 3), activation="Relu", dilations=[2])
    batch.check()


def test_gelus(batch):
    x, bias = 3 * batch.normal(2, 5, 16), batch.normal(16)
    batch.add("Gelu", x)
    batch.add("BiasGelu", x, bias)
    batch.add("FastGelu", x)
    batch.add("FastGelu", x, bias)
    batch.add("QuickGelu", x)
    batch.add("QuickGelu", x, alpha=1.0)
    batch.check()


def test_skip_normalisations(batch):
    for skip, has_beta, has_bias in product([(2, 3, 8), (1, 3, 8), (3, 8)], BOTH, BOTH):
        given = batch.normal(2, 3, 8), batch.normal(*skip), batch.normal(8)
        beta, bias = either(has_beta, batch.normal(8)), either(has_bias, batch.normal(8))
        batch.add("SkipLayerNormalization", *given, beta, bias, outputs=(0, 3), epsilon=0.1)
        batch.add("SkipSimplifiedLayerNormalization", *given, bias, outputs=(0, 3), epsilon=0.1)
    small = 1e-4 * batch.normal(3, 8), 1e-4 * batch.normal(3, 8), batch.normal(8)  # so that epsilon shows
    batch.add("SkipLayerNormalization", *small)
    batch.add("SkipSimplifiedLayerNormalization", *small)
    batch.add("SkipLayerNormalization", *given, outputs=4, epsilon=0.1)
    batch.add("SkipSimplifiedLayerNormalization", *given, outputs=4, epsilon=0.1)
    for axis, outputs in product((-1, 1), (1, 2)):
        x = batch.normal(2, 3, 8)
        scale = batch.normal(*x.shape[axis:])
        batch.add(
            "SimplifiedLayerNormalization", x, scale, axis=axis, outputs=outputs, epsilon=0.1, domain=""
        )
    batch.check()


def test_embeddings(batch):
    ids, mask = batch.integers(0, 9, 2, 5, dtype=i32), i32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
    places = [None, batch.integers(0, 7, 2, 5, dtype=i32), batch.integers(0, 7, 1, 5, dtype=i32)]
    shapes = [(9, 8), (7, 8), (2, 8), (8,), (8,)]
    for has_segments, has_mask, positions in product(BOTH, BOTH, places):
        present = [True, True, has_segments, True, True]
        weights = [either(on, batch.normal(*shape)) for on, shape in zip(present, shapes, strict=True)]
        first, masked = (ids, either(has_segments, ids % 2)), either(has_mask, mask)
        batch.add("EmbedLayerNormalization", *first, *weights, masked, positions, outputs=3, epsilon=0.01)
        dtype = u8 if positions is None else i8
        parts = [
            batch.quantised(dtype, *s) if on else [None] * 3 for on, s in zip(present, shapes, strict=True)
        ]
        values, scales, zeros = zip(*parts, strict=True)
        batch.add("QEmbedLayerNormalization", *first, *values, masked, *scales, *zeros, outputs=2)
    batch.check()


def masks(batch, queries, keys):
    """For a batch of two."""
    raw = [batch.integers(0, 2, *shape, dtype=i32) for shape in ((2, keys), (2, queries, keys))]
    return [None, i32([keys, 2]), i32([keys, 3, 1, 2]), i32([0, 2]), *raw]


def test_attention(batch):
    for past, causal, has_bias in product((0, 3), (0, 1), BOTH):
        for i, mask in enumerate(masks(batch, 4, 4 + past)):
            given = batch.normal(2, 4, 6), batch.normal(6, 24), batch.normal(24), mask
            score_bias = batch.normal(*[(2, 2), (1, 2), (2, 1), (1, 1)][i % 4], 4, 4 + past)
            more = either(past, batch.normal(2, 2, 2, past, 4)), either(has_bias and not past, score_bias)
            options = {"scale": 0.3, "mask_filter_value": -50.0} if has_bias else {"mask_filter_value": -90.0}
            batch.add(
                "Attention",
                *given,
                *more,
                num_heads=2,
                unidirectional=causal,
                outputs=1 + bool(past),
                **options,
            )
    given = batch.normal(2, 4, 6), batch.normal(6, 28), batch.normal(28)
    batch.add("Attention", *given, i32([4, 2]), num_heads=2, qkv_hidden_sizes=[8, 8, 12])
    batch.add(
        "Attention", batch.normal(2, 1, 6), batch.normal(6, 24), batch.normal(24), num_heads=2, outputs=2
    )
    batch.check()


def test_quantised_attention(batch):
    for dtype, columns, past, has_zeros in product((u8, i8), ((), (24,)), (0, 3), BOTH):
        x, w = batch.bytes(u8, 2, 4, 6), batch.bytes(dtype, 6, 24)
        given = x, w, batch.normal(24), batch.scale() / 4, batch.scale(*columns) / 4
        mask = masks(batch, 4, 4 + past)[len(batch.cases) % 3 * 2]
        zeros = either(has_zeros, u8(120)), either(has_zeros, batch.bytes(dtype, *columns))
        cache = either(past, batch.normal(2, 2, 2, past, 4))
        options = {"unidirectional": int(past > 0), "outputs": 1 + bool(past), "scale": 0.3 * has_zeros}
        batch.add("QAttention", *given, mask, *zeros, cache, num_heads=2, **options)
    batch.check()


def test_multi_head_attention(batch):
    for past, keys, has_bias in product((0, 3), (4, 5), BOTH):
        if past and keys != 4:
            continue
        for i, mask in enumerate(masks(batch, 4, keys + past)):
            if mask is not None and mask.shape == (4,):
                continue
            width = 8 if past else 12
            qkv = batch.normal(2, 4, 8), batch.normal(2, keys, 8), batch.normal(2, keys, width)
            biases = (
                either(has_bias, batch.normal(16 + width)),
                either(i % 2, batch.normal(1, 2, 4, keys + past)),
            )
            cache = [either(past, batch.normal(2, 2, past, 4)) for _ in "kv"]
            options = {"unidirectional": int(keys == 4 and has_bias), "scale": 0.3 * (i % 2)}
            batch.add(
                "MultiHeadAttention",
                *qkv,
                biases[0],
                mask,
                biases[1],
                *cache,
                num_heads=2,
                mask_filter_value=-50.0,
                outputs=4 if past else 1,
                **options,
            )
    q, heads = batch.normal(2, 3, 8), [batch.normal(2, 2, 5, 4) for _ in "kv"]
    batch.add("MultiHeadAttention", q, *heads, num_heads=2)
    batch.add("MultiHeadAttention", q, *heads, batch.normal(24), num_heads=2)
    # Only its GPU kernels take packed inputs.
    packed = batch.normal(2, 3, 2, 3, 4)
    apart = [packed[:, :, :, i].reshape(2, 3, 8) for i in range(3)]
    expected = theirs("MultiHeadAttention", *apart, num_heads=2)
    batch.add("MultiHeadAttention", packed, num_heads=2, expected=expected)
    batch.add("MultiHeadAttention", apart[0], packed[:, :, :, 1:].copy(), num_heads=2, expected=expected)
    batch.check()


def test_a_fully_masked_row_is_what_it_is_in_onnxruntime(batch):
    given = batch.normal(2, 3, 4), batch.normal(4, 12), batch.normal(12), i32([[1, 1, 0], [0, 0, 0]])
    for value, causal in product((None, -3.4028235e38, -np.inf), (0, 1)):
        batch.add("Attention", *given, num_heads=2, mask_filter_value=value, unidirectional=causal)
    batch.check(atol=5e-3)  # beside -10,000 a score keeps three decimals


# ---- Quantised


def test_quantise_and_dequantise(batch):
    x = 3 * batch.normal(2, 3, 4)
    for dtype, axis in product((u8, i8, np.uint16, np.int16), (None, 1, -1)):
        shape = () if axis is None else (x.shape[axis],)
        parameters = batch.scale(*shape), batch.integers(0, 99, *shape, dtype=dtype)
        batch.add("QuantizeLinear", x, *parameters, axis=axis)
        batch.add("DequantizeLinear", batch.integers(0, 127, 2, 3, 4, dtype=dtype), *parameters, axis=axis)
    batch.add("QuantizeLinear", x, batch.scale())
    batch.add("DequantizeLinear", batch.integers(-(10**6), 10**6, 5, dtype=i32), batch.scale())
    batch.check()


def test_products_that_give_floats(batch):
    for dtype, columns, has_zero, has_bias in product((u8, i8), ((), (5,)), BOTH, BOTH):
        b, scale = batch.bytes(dtype, 300, 5), batch.scale(*columns) / 30
        zero, bias = either(has_zero, batch.bytes(dtype, *columns)), either(has_bias, batch.normal(5))
        batch.add("DynamicQuantizeMatMul", batch.normal(2, 3, 300), b, scale, zero, bias)
        a, a_scale, a_zero = batch.quantised(u8, 2, 3, 300, has_zero=has_zero)
        batch.add("MatMulIntegerToFloat", a, b, a_scale, scale, a_zero, zero, bias)
    batch.add("DynamicQuantizeMatMul", np.zeros((2, 300), f32), b, scale, zero, bias)
    b, zero = batch.bytes(u8, 2, 300, 5), batch.bytes(u8, 2, 1, 5)
    batch.add("MatMulIntegerToFloat", a, b, a_scale, batch.scale(2, 1, 5), a_zero, zero)
    batch.check()


def test_quantised_gemm(batch):
    for (left, right), columns, has_c, to_bytes in product(
        [(u8, u8), (u8, i8), (i8, i8)], ((), (6,)), BOTH, BOTH
    ):
        b = batch.bytes(right, 6, 6), batch.scale(*columns), batch.bytes(right, *columns)
        c = either(has_c, batch.integers(-5000, 5000, 6, dtype=i32))
        y = (9 * batch.scale(), batch.bytes(left)) if to_bytes else ()
        turns = {"transA": len(batch.cases) % 3 % 2, "transB": len(batch.cases) % 5 % 2}
        batch.add("QGemm", *batch.quantised(left, 6, 6), *b, c, *y, alpha=0.5, **turns)
    batch.check()


def test_the_qlinear_family(batch):
    for dtype, has_zero in [(u8, False), (u8, True), (i8, True)]:

        def operand(*shape, dtype=dtype, has_zero=has_zero):
            return batch.quantised(dtype, *shape, has_zero=has_zero)

        batch.add("QLinearSigmoid", *operand(3, 40), f32(1 / 256), operand()[2])
        for alpha in (None, 0.3):
            batch.add("QLinearLeakyRelu", *operand(3, 40), *operand()[1:], alpha=alpha)
        if not has_zero:
            continue  # onnxruntime needs them for the rest
        for last, counts, ceiling in product((0, 1), repeat=3):
            window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "ceil_mode": ceiling}
            given = *operand(2, 5, 7, 4), *operand()[1:]
            batch.add("QLinearAveragePool", *given, channels_last=last, count_include_pad=counts, **window)
        batch.add(
            "QLinearAveragePool", *operand(1, 2, 7), *operand()[1:], kernel_shape=[3], auto_pad="SAME_UPPER"
        )
        for op, shape in product(("QLinearAdd", "QLinearMul"), [(3, 8), (8,), ()]):
            batch.add(op, *operand(2, 3, 8), *operand(*shape), *operand()[1:])
        for last in (0, 1):
            batch.add("QLinearGlobalAveragePool", *operand(2, 3, 5, 4), *operand()[1:], channels_last=last)
        for opset, axis, scale in product((11, 13), (-1, 1), (1 / 256, 1 / 255, 0.0031)):
            lowest = dtype(np.iinfo(dtype).min)
            batch.add("QLinearSoftmax", *operand(2, 3, 4), f32(scale), lowest, opset_=opset, axis=axis)
        parts = [*operand(2, 1, 3), *operand(2, 4, 3), *operand(2, 2, 3)]
        batch.add("QLinearConcat", *parts[1:3], *parts, axis=-2)
        batch.add("QLinearWhere", batch.normal(2, 3) > 0, *operand(2, 3), *operand(3), *operand()[1:])
        batch.add(
            "NhwcMaxPool", operand(2, 6, 5, 3)[0], kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0]
        )
        for last in (0, 1):
            w = batch.bytes(dtype, 6, 2, 3, 3), batch.scale(6), dtype(0)
            y, bias = (30 * batch.scale(), batch.bytes(dtype)), batch.integers(-999, 999, 6, dtype=i32)
            batch.add(
                "QLinearConv", *operand(1, 4, 5, 4), *w, *y, bias, group=2, pads=[1] * 4, channels_last=last
            )
    batch.check()


def test_sums_that_fall_halfway_between_two_steps(batch):
    every = np.arange(256, dtype=u8)
    for zero, top in product((0, 127, 128, 131), (1, 3, 0.37)):
        x, constant = (every, f32(2 * top / 255), u8(zero)), (u8(255), f32(top / 255), u8(0))
        batch.add("QLinearAdd", *x, *constant, x[1], u8(0))
        batch.add("QLinearAdd", *constant, *x, x[1], u8(3))
        batch.add("QLinearAdd", *x, every[::-1].copy(), constant[1], u8(zero // 2 + 9), x[1], u8(100))
    batch.check()


def test_quantised_lstm(batch):
    ways = {"forward": 1, "reverse": 1, "bidirectional": 2}
    for (direction, count), dtype, is_full in product(ways.items(), (u8, i8), BOTH):
        columns = (count, 16) if is_full else (count,)
        weights = batch.bytes(dtype, count, 3, 16), batch.bytes(dtype, count, 4, 16)
        states = batch.normal(count, 2, 4), batch.normal(count, 2, 4)
        more = batch.normal(count, 32), i32([5, 5]), *states, batch.normal(count, 12)
        zero = np.full(columns, 128 if dtype == u8 else 0, dtype)
        scales = batch.scale(*columns) / 3, zero, batch.scale(*columns) / 3, zero
        options = {"clip": 1.5, "activations": ["HardSigmoid", "Tanh", "Softsign"] * count} if is_full else {}
        batch.add(
            "DynamicQuantizeLSTM",
            batch.normal(5, 2, 3),
            *weights,
            *(either(is_full, x) for x in more),
            *scales,
            hidden_size=4,
            direction=direction,
            input_forget=int(dtype == i8),
            outputs=3,
            **options,
        )
    batch.check()
    # A range is found over the batch, and onnxruntime has other rows beside a sequence that has ended.
    batch.cases.clear()
    batch.folder /= "ragged"
    given = batch.normal(5, 2, 3), *weights, None, i32([5, 3]), None, None, None, *scales
    batch.add("DynamicQuantizeLSTM", *given, hidden_size=4, direction=direction, outputs=3)
    batch.check(atol=1e-3)


# ---- Language models


def test_products_with_weights_of_few_bits(batch):
    for bits, (k, block), zeros in product((2, 4, 8), [(64, 16), (75, 32)], (None, u8, f32)):
        if (bits, zeros) == (8, f32):
            continue  # which onnxruntime lacks
        blocks = -(-k // block)
        b, scales = batch.bytes(u8, 5, blocks, block * bits // 8), batch.scale(5, blocks)
        zero = {u8: batch.bytes(u8, 5, -(-blocks * bits // 8)), f32: batch.normal(5, blocks) + bits}.get(
            zeros
        )
        bias = either(len(batch.cases) % 2, batch.normal(5))
        shape = {"K": k, "N": 5, "bits": bits, "block_size": block}
        batch.add(
            "MatMulNBits", batch.normal(2, 3, k), b, scales, zero, None, bias, constants=(1, 2, 3), **shape
        )
    a, b, scales, zeros = batch.normal(64), batch.bytes(u8, 6, 4, 8), batch.scale(6, 4), batch.bytes(u8, 6, 2)
    groups, shape = batch.random.permutation(64).astype(i32) // 16, {"K": 64, "N": 6, "block_size": 16}
    batch.add("MatMulNBits", a, b, scales.ravel(), None, groups, **shape)
    # With g_idx, onnxruntime passes over the zero points that its specification subtracts.
    codes, zero = (np.stack([x & 15, x >> 4], -1).reshape(6, -1).astype(f32) for x in (b, zeros))
    expected = [((codes - zero[:, groups]) * scales[:, groups]) @ a]
    batch.add("MatMulNBits", a, b, scales, zeros.ravel(), groups, expected=expected, **shape)
    given = batch.normal(3, 1024), batch.bytes(u8, 1100, 8, 64), batch.scale(1100, 8) / 9  # three slabs
    batch.add("MatMulNBits", *given, K=1024, N=1100, block_size=128, accuracy_level=1)
    for kind, k in product((0, 1), (32, 41)):
        given = batch.normal(2, k), batch.bytes(u8, (7 * k + 1) // 2), 30 * batch.scale(-(-7 * k // 16))
        batch.add("MatMulBnb4", *given, K=k, N=7, block_size=16, quant_type=kind)
    batch.check()


def test_gathering_blocks(batch):
    indices = np.array([[0, 4, -1], [2, 2, -5]])
    for dtype, axis, along, has_zeros, width in product(
        (ml_dtypes.int4, ml_dtypes.uint4), (0, 1), (0, 1), BOTH, (40, 33)
    ):
        low = -8 * (dtype == ml_dtypes.int4)
        blocks = (-(-20 // 16), width) if along == 0 else (20, -(-width // 16))
        data, zeros = (batch.integers(low, low + 16, *shape, dtype=dtype) for shape in ((20, width), blocks))
        given = data, indices, batch.scale(*blocks), either(has_zeros, zeros)
        batch.add(
            "GatherBlockQuantized",
            *given,
            gather_axis=axis,
            quantize_axis=along,
            block_size=16,
            constants=(0, 2, 3),
        )
    for bits, has_zeros in product((2, 4, 8), BOTH):
        data, zeros = batch.bytes(u8, 6, 48 * bits // 8), batch.bytes(u8, 6, -(-3 * bits // 8))
        given = data, indices.astype(i32), batch.scale(6, 3), either(has_zeros, zeros)
        batch.add("GatherBlockQuantized", *given, bits=bits, block_size=16, constants=(0, 2, 3))
    batch.add("GatherBlockQuantized", data, np.array([1, 6, -7]), batch.scale(6, 1).astype(f16), bits=8)
    data = batch.normal(6, 32).astype(ml_dtypes.float8_e4m3fn)
    for scales, block in [((6, 2), 16), ((1, 1), 0)]:
        batch.add(
            "GatherBlockQuantized",
            data,
            np.array(3),
            batch.scale(*scales),
            block_size=block,
            constants=(0, 2),
        )
    batch.check()


def test_rotary_embedding(batch):
    places = np.array([2]), batch.integers(0, 9, 2, 3)
    for shape, positions, interleaved, part in product([(2, 3, 16), (2, 2, 3, 8)], places, (0, 1), BOTH):
        tables = [batch.normal(9, 2 if part else 4) for _ in "cs"]
        options = {"rotary_embedding_dim": 4, "num_heads": 2} if part else {"scale": 2.0}
        batch.add(
            "RotaryEmbedding", batch.normal(*shape), positions, *tables, interleaved=interleaved, **options
        )
    batch.check()


def grouped(batch, new, ends, cached, packed=False):
    """The first seven inputs, for four heads that share two, of 16 features each."""
    qkv = [batch.normal(len(ends), new, 16 * heads) for heads in (4, 2, 2)]
    cache = [either(cached is not None, batch.normal(len(ends), 2, cached or 0, 16)) for _ in "kv"]
    return *([np.concatenate(qkv, 2), None, None] if packed else qkv), *cache, i32(ends) - 1, i32(max(ends))


GROUPS = {"num_heads": 4, "kv_num_heads": 2}
# A prompt, alone or into a cache with room; tokens, after pasts that may differ; and a second prompt.
TURNS = [
    (4, [4, 4], None),
    (4, [4], 0),
    (3, [3, 3], 8),
    (1, [6, 6], 5),
    (1, [6, 3], 5),
    (1, [4, 2], 8),
    (3, [7], 4),
]


def test_group_query_attention(batch):
    options = [
        {},
        {"scale": 0.2, "softcap": 1.5},
        {"local_window_size": 2},
        {"smooth_softmax": 1},
        {"causal": 0},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
    ]
    for turn, chosen in product(TURNS, options):
        tables = [batch.normal(9, 8) for _ in "cs" if "do_rotary" in chosen]
        given = grouped(batch, *turn, packed=len(batch.cases) % 2)
        batch.add("GroupQueryAttention", *given, *tables, outputs=3, **GROUPS, **chosen)
    batch.check()


def test_group_query_attention_with_its_further_inputs(batch):
    for new, ends, cached in TURNS:
        given, tables = grouped(batch, new, ends, cached), [batch.normal(9, 8) for _ in "cs"]
        positions, bias = batch.integers(0, 5, len(ends), new), batch.normal(1, 4, new, max(ends))
        batch.add("GroupQueryAttention", *given, *tables, positions, do_rotary=1, outputs=3, **GROUPS)
        batch.add("GroupQueryAttention", *given, None, None, None, bias, softcap=2.0, outputs=3, **GROUPS)
        for stage in (1, 2):
            more = None, None, None, bias, batch.normal(4)
            batch.add("GroupQueryAttention", *given, *more, qk_output=stage, outputs=4, **GROUPS)
    # Its processor kernel does not normalise, so that is done before it.
    q, k, *rest = given
    weights = batch.normal(16), batch.normal(16)
    normal = [
        theirs("SimplifiedLayerNormalization", x.reshape(-1, 16), w, epsilon=epsilon, domain="")[0].reshape(
            x.shape
        )
        for x, w, epsilon in zip((q, k), weights, (0.5, 0.1), strict=True)
    ]
    expected = theirs("GroupQueryAttention", *normal, *rest, *tables, do_rotary=1, outputs=3, **GROUPS)
    options = {
        "qk_norm_epsilon": 0.5,
        "k_norm_epsilon": 0.1,
        "do_rotary": 1,
        "outputs": 3,
        "expected": expected,
    }
    batch.add("GroupQueryAttention", *given, *tables, *[None] * 5, *weights, **options, **GROUPS)
    batch.check()


def test_group_query_attention_with_padded_prompts(batch):
    """What it gives for the padding is not defined."""
    for ends, cached, lengths, window in [
        ([4, 1], None, [4, 1], -1),
        ([4, 1], None, [4, 1], 2),
        ([7, 4], 8, [4, 2], 3),
    ]:
        given = *grouped(batch, 4, ends, cached), *[None] * 9, either(cached, i32(lengths))
        nodes, inputs, _, _ = one_node(
            "GroupQueryAttention", *given, outputs=3, local_window_size=window, domain=MICROSOFT, **GROUPS
        )
        inputs |= {"real": np.arange(4)[:, None] < i32(lengths)[:, None, None], "zero": np.array(0, f32)}
        nodes.append(helper.make_node("Where", ["real", "y0", "zero"], ["kept"]))
        write_graph(batch.place(f"{ends} {lengths} {window}"), nodes, inputs, ["kept"])
    batch.check()


def test_float16(batch):
    def half(*shape):
        return batch.normal(*shape).astype(f16)

    x, row = half(2, 3, 8), half(8)
    batch.add("Attention", x, half(8, 24) / 3, half(24), i32([3, 1]), num_heads=2, mask_filter_value=-3e38)
    batch.add("MultiHeadAttention", x, half(2, 5, 8), half(2, 5, 8), half(24), num_heads=2, unidirectional=0)
    batch.add("SkipLayerNormalization", x, half(2, 3, 8), row, half(8), half(8), outputs=(0, 3))
    batch.add("SkipSimplifiedLayerNormalization", x, half(2, 3, 8), row, outputs=(0, 3))
    batch.add("SimplifiedLayerNormalization", x, row, domain="")
    batch.add(
        "EmbedLayerNormalization", i32([[1, 0]]), None, half(2, 8), half(2, 8), None, row, half(8), outputs=2
    )
    batch.add("FastGelu", x, row)
    batch.add("FusedMatMul", x, half(5, 8), transB=1, alpha=0.5)
    batch.add("RotaryEmbedding", x, np.array([1]), half(5, 2), half(5, 2))
    batch.add("MatMulNBits", half(2, 32), batch.bytes(u8, 3, 2, 8), half(3, 2) / 9, K=32, N=3, block_size=16)
    given = [x.astype(f16) if x.dtype == f32 else x for x in grouped(batch, 1, [6, 3], 5)]
    batch.add("GroupQueryAttention", *given, outputs=3, **GROUPS)
    batch.check(atol=5e-3)
