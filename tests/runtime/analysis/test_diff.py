"""`graphstep diff`. Expected errors come from numpy or onnxruntime."""

import json

import numpy as np
import onnx
import pytest
from graphs import f32, given, write, write_program
from harness import node, only, reference, save_model, value
from onnx import TensorProto, helper
from onnxruntime.quantization import quantize_dynamic
from pytest import approx


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def renamed(path, prefix):
    """The same model, with no name in common."""

    def rename(graph):
        for named in [*graph.input, *graph.output, *graph.initializer, *graph.node]:
            named.name = prefix + named.name
        for each in graph.node:
            for names in (each.input, each.output):
                names[:] = [name and prefix + name for name in names]
            for attribute in each.attribute:
                rename(attribute.g)

    model = onnx.load(path)
    rename(model.graph)
    onnx.save(model, path)
    return path


class Bench:
    def __init__(self, rig):
        self.rig, self.count = rig, 0

    def model(self, nodes, x, parameters=None, outputs=("y",), dtype=np.float32):
        self.count += 1
        self.x = x
        results = [value(name, None, dtype) for name in outputs]
        path = self.rig.folder / f"model{self.count}.onnx"
        return save_model(path, nodes, [value("x", x.shape, x.dtype)], results, parameters)

    def diff(self, ours, theirs, *flags, status=3):
        np.save(self.rig.folder / "x.npy", self.x)
        self.events = self.rig.json("diff", ours, theirs, "--input", "x=x.npy", *flags, status=status)
        return [event for event in self.events if event["event"] == "divergence"]

    def agree(self, ours, theirs, *flags):
        assert self.diff(ours, theirs, "--all", "--strict", *flags, status=0) == []
        return only(self.events, "pairing")


@pytest.fixture
def bench(rig):
    return Bench(rig)


def error_of(ours, theirs):
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


# ---- Wrong exports


def convolutions(bench, biases=(1, 2, 3), slope=0.1):
    nodes = [
        node("Conv", ["x", "w1", "b1"], "left", pads=[1] * 4),
        node("Conv", ["x", "w2", "b2"], "right", pads=[1] * 4),
        node("Add", ["left", "right"], "sum"),
        node("LeakyRelu", ["sum"], "active", alpha=slope),
        node("Conv", ["active", "w3", "b3"], "last"),
        node("Tanh", ["last"], "y"),
    ]
    weights = {f"w{i}": normal(10 + i, 4, 4, 3, 3) / 6 for i in (1, 2, 3)}
    weights |= {f"b{i + 1}": normal(seed, 4) for i, seed in enumerate(biases)}
    return bench.model(nodes, normal(0, 1, 4, 6, 6), weights)


@pytest.mark.parametrize("prefix", ["", "other_"])
def test_two_convolutions_given_one_bias(bench, prefix):
    right, wrong = convolutions(bench), convolutions(bench, biases=(1, 1, 3))
    expected = error_of(*(reference(path, "right", {"x": bench.x}) for path in (wrong, right)))
    [found] = bench.diff(wrong, renamed(right, prefix), "--all")
    assert (found["node"], found["op"], found["tensor"]) == ("make_right", "Conv", "right")
    assert (found["other_node"], found["other_tensor"]) == (f"{prefix}make_right", f"{prefix}right")
    assert (found["weight"], found["other_weight"]) == ("b2", f"{prefix}b2")
    assert found["local_error"] == found["total_error"] == approx(expected, rel=1e-4)
    pairing = only(bench.events, "pairing")
    assert pairing["by_structure" if prefix else "by_name"] == pairing["nodes"] == 6
    assert pairing["paired_weights"] == pairing["weights"] == 6


@pytest.mark.parametrize("prefix", ["", "other_"])
def test_all_lists_independent_faults_and_splits_their_errors(bench, prefix):
    right, wrong = convolutions(bench), convolutions(bench, biases=(2, 2, 1), slope=0.3)
    expected = {name: reference(right, name, {"x": bench.x}) for name in ("sum", "active")}
    inherited = reference(wrong, "active", {"x": bench.x})
    renamed(right, prefix)
    assert [found["node"] for found in bench.diff(wrong, right)] == ["make_left"]
    found = {each["tensor"]: each for each in bench.diff(wrong, right, "--all")}
    assert set(found) == {"left", "active", "last"}
    own = np.where(expected["sum"] > 0, expected["sum"], 0.3 * expected["sum"])
    assert found["active"]["local_error"] == approx(error_of(own, expected["active"]), rel=1e-4)
    assert found["active"]["total_error"] == approx(error_of(inherited, expected["active"]), rel=1e-4)


CHAIN = ["MatMul", "Tanh", "Add", "Softmax", "Mul", "Sigmoid", "Sub", "Erf", "MatMul", "Relu"]


@pytest.mark.parametrize("prefix", ["", "other_"])
@pytest.mark.parametrize("place", range(len(CHAIN)))
def test_a_fault_anywhere_in_a_chain(bench, place, prefix):
    def chain(fault):
        nodes, weights = [], {}
        for i, op in enumerate(CHAIN):
            inputs = [f"t{i - 1}" if i else "x"]
            if op in ("MatMul", "Add", "Mul", "Sub"):
                inputs.append(f"w{i}")
                weights[f"w{i}"] = normal(i + 100 * (i == fault), 8, 8)
            elif i == fault:
                op = "Softsign"
            nodes.append(node(op, inputs, f"t{i}"))
        return bench.model(nodes, normal(50, 8, 8), weights, outputs=[f"t{i}"])

    found = bench.diff(chain(place), renamed(chain(None), prefix), "--all")
    assert [(each["tensor"], each["other_tensor"]) for each in found] == [(f"t{place}", f"{prefix}t{place}")]


def test_names_that_mean_different_things(bench):
    def chain(ops, first):
        names = ["x"] + [f"val_{first + i}" for i in range(len(ops) - 1)] + ["y"]
        return bench.model([node(op, [names[i]], names[i + 1]) for i, op in enumerate(ops)], normal(0, 16))

    ops = ["Sin", "Exp", "Cos", "Tanh", "Exp", "Neg", "Sin"]
    bench.agree(chain(ops, 0), chain(ops, 1))
    [found] = bench.diff(chain([*ops[:4], "Erf", *ops[5:]], 0), chain(ops, 1), "--all")
    assert (found["op"], found["other_tensor"]) == ("Erf", "val_5")


@pytest.mark.parametrize("prefix", ["", "other_"])
def test_a_weight_that_this_input_does_not_use(bench, prefix):
    table = normal(0, 9, 4)
    spoilt = table.copy()
    spoilt[7, 2] += 1
    ours, theirs = (
        bench.model([node("Gather", ["table", "x"], "y")], np.array([0, 3]), {"table": weights})
        for weights in (spoilt, table)
    )
    [found] = bench.diff(ours, renamed(theirs, prefix))
    assert (found["kind"], found["node"], found["tensor"]) == ("weight", "make_y", "table")
    assert found["element"] == [7, 2]


def test_shapes_and_nans(bench):
    def pool(size):
        nodes = [node("MaxPool", ["x"], "p", kernel_shape=[size]), node("Exp", ["p"], "y")]
        return bench.model(nodes, normal(0, 1, 2, 9))

    [found] = bench.diff(pool(2), pool(3), "--all")
    assert (found["kind"], found["tensor"], found["local_error"]) == ("shape", "p", "Infinity")
    root, size = (bench.model([node(op, ["x"], "y")], np.float32([1, -1])) for op in ("Sqrt", "Abs"))
    [found] = bench.diff(root, size)
    assert (found["element"], found["value"], found["other_value"]) == ([1], "NaN", 1)
    bench.agree(root, root)


# ---- Regions


def head(bench, middle):
    nodes = [node("Relu", ["x"], "r"), *middle, node("Gemm", ["flat", "w"], "g"), node("Tanh", ["g"], "y")]
    return bench.model(nodes, normal(0, 1, 4, 4, 4), {"w": normal(1, 4, 3), "shape": np.array([1, -1])})


def test_stretches_that_are_built_differently(bench):
    def by_mean(axes):
        return head(
            bench, [node("ReduceMean", ["r"], "m", axes=axes), node("Reshape", ["m", "shape"], "flat")]
        )

    pooled = head(bench, [node("GlobalAveragePool", ["r"], "p"), node("Flatten", ["p"], "flat")])
    renamed(pooled, "other_")
    pairing = bench.agree(by_mean([2, 3]), pooled)
    assert (pairing["by_structure"], pairing["by_value"]) == (3, 2)
    [found] = bench.diff(by_mean([1, 3]), pooled, "--all")
    assert found["region"] == ["make_m", "make_flat"]
    assert found["other_region"] == ["other_make_p", "other_make_flat"]


def test_a_folded_batch_normalisation(bench):
    w, scale, shift, mean = normal(1, 3, 2, 1, 1), normal(2, 3), normal(3, 3), normal(4, 3)
    variance, x = np.float32([1, 2, 3]), normal(0, 1, 2, 5, 5)
    factor = scale / np.sqrt(variance + np.float32(1e-5))
    whole = [node("Conv", ["x", "w"], "c"), node("BatchNormalization", ["c", "s", "b", "m", "v"], "n")]
    apart = bench.model(
        [*whole, node("Relu", ["n"], "y")], x, {"w": w, "s": scale, "b": shift, "m": mean, "v": variance}
    )
    weights = {"w": w * factor[:, None, None, None], "b": shift - mean * factor}
    folded = bench.model([node("Conv", ["x", "w", "b"], "c"), node("Relu", ["c"], "y")], x, weights)
    assert bench.agree(apart, folded)["in_regions"] == 1
    bench.agree(folded, apart)


# ---- Rounding and types


@pytest.mark.parametrize("x", [normal(0, 1, 200_000), np.full((1, 200_000), 0.1, np.float32)])
def test_one_long_sum_in_several_orders(bench, x):
    parameters = {"ones": np.ones((x.size, 1), np.float32), "axis": np.array(1), "last": np.array([-1])}
    orders = [
        [node("ReduceSum", ["x"], "y")],
        [node("MatMul", ["x", "ones"], "y")],
        [node("CumSum", ["x", "axis"], "t"), node("Gather", ["t", "last"], "y", axis=1)],
    ]
    models = [bench.model(nodes, x, parameters) for nodes in orders]
    np.savez(bench.rig.folder / "sum.npz", y=np.cumsum(x, axis=1)[:, -1:])
    for ours in models:
        for theirs in [*models, "sum.npz"]:
            bench.agree(ours, theirs)
    np.savez(bench.rig.folder / "sum.npz", y=1.01 * x.sum(keepdims=True))
    assert bench.diff(models[0], "sum.npz")


def test_cancellation_in_two_orders(bench):
    weights = {"big": np.float32(1e4), "less": np.float32(-1e4)}
    x = normal(0, 32)
    late = bench.model([node("Add", ["x", "big"], "t"), node("Add", ["t", "less"], "y")], x, weights)
    early = bench.model([node("Add", ["big", "less"], "t"), node("Add", ["t", "x"], "y")], x, weights)
    assert bench.agree(late, early)["output_error"] > 1e-4
    bench.agree(early, late)


def in_half(bench, x, scale=1):
    nodes = [
        node("Cast", ["x"], "h", to=TensorProto.FLOAT16),
        node("MatMul", ["h", "w"], "p"),
        node("Tanh", ["p"], "t"),
        node("Cast", ["t"], "y", to=TensorProto.FLOAT),
    ]
    w = scale * normal(1, 16, 16) / 4
    full = bench.model([node("MatMul", ["x", "w"], "p"), node("Tanh", ["p"], "y")], x, {"w": w})
    return bench.model(nodes, x, {"w": w.astype(np.float16)}), full


def test_tolerances_follow_the_type_and_can_be_set(bench):
    half, full = in_half(bench, normal(0, 4, 16))
    assert bench.agree(half, full)["output_error"] > 1e-4
    bench.agree(full, half)
    assert bench.diff(half, full, "--tolerance", "float16=1e-6")[0]["tolerance"] == 1e-6
    assert bench.diff(half, full, "--tolerance", "0")
    bench.agree(half, full, "--tolerance", "float32=1e-6")
    bench.agree(convolutions(bench, slope=0.101), convolutions(bench), "--tolerance", "1%")
    assert bench.diff(convolutions(bench, slope=0.101), convolutions(bench))[0]["op"] == "LeakyRelu"


def test_an_overflow_in_half_precision(bench):
    [found] = bench.diff(*in_half(bench, 300 * normal(0, 4, 16), scale=300), "--all")
    assert (found["op"], found["local_error"]) == ("MatMul", "Infinity")


def quantised(bench, x, scale, axis, tail):
    """Two halves are joined, and in the first model go through uint8."""
    start = [node("Split", ["x"], "a", axis=axis), node("Concat", ["a", "b"], "c", axis=axis)]
    start[0].output.append("b")
    pair = [node("QuantizeLinear", ["c", "s", "z"], "q"), node("DequantizeLinear", ["q", "s", "z"], "d")]
    weights = {"s": np.float32(scale), "z": np.uint8(0)}
    if not tail:
        return bench.model(start + pair, x, weights, outputs=["d"]), bench.model(start, x, outputs=["c"])
    return (
        bench.model([*start, *pair, node(tail, ["d"], "y")], x, weights),
        bench.model([*start, node(tail, ["c"], "y")], x),
    )


BOXES = np.abs(normal(0, 1, 6, 40)) * np.float32([150] * 5 + [0.3])[:, None]


@pytest.mark.parametrize("tail", [None, "Neg"])
@pytest.mark.parametrize(
    ("x", "axis", "channel"),
    [
        (np.float32([640, 0.9]), 0, 1),
        (np.float32([[0.9, 640]]), 1, 0),
        (BOXES, 1, 5),
        (BOXES.swapaxes(1, 2), 2, 5),
    ],
)
def test_quantisation_erases_a_channel(bench, x, axis, channel, tail):
    [found] = bench.diff(*quantised(bench, x, 2.51, axis, tail), "--all")
    assert (found["kind"], found["axis"], found["channel"]) == ("channel", axis, channel)
    assert (found["region"], found["other_tensor"]) == (["make_q", "make_d"], "c")
    assert found["local_error"] == found["total_error"] == 1


@pytest.mark.parametrize("tail", [None, "Neg"])
def test_sound_quantisation_is_rounding(bench, tail):
    x = np.abs(normal(0, 1, 6, 40))
    bench.agree(*quantised(bench, x, x.max() / 255, 1, tail))
    assert bench.diff(*quantised(bench, x, x.max() / 500, 1, tail))[0]["op"] == "DequantizeLinear"


def test_a_lost_channel_is_seen_further_on(bench):
    ours, theirs = quantised(bench, np.float32([640, 0.9]), 2.51, 0, "Neg")
    np.savez(bench.rig.folder / "last.npz", y=-bench.x)
    assert [found["channel"] for found in bench.diff(ours, "last.npz") + bench.diff(theirs, ours)] == [1, 1]


def test_a_small_channel_beside_a_large_one_in_float32(bench):
    x = np.abs(normal(0, 20, 2)) * np.float32([1e3, -2e-3])
    [found] = bench.diff(*(bench.model([node(op, ["x"], "y")], x) for op in ("Relu", "Abs")))
    assert (found["kind"], found["axis"], found["channel"]) == ("channel", 1, 1)


# ---- Control flow


def loop(bench, trips, op="Sin"):
    nodes = [
        node("Identity", ["go"], "again"),
        node("Mul", ["a", "k"], "scaled"),
        node(op, ["scaled"], "next"),
    ]
    inputs = [value("i", [], np.int64), value("go", [], bool), value("a", [3])]
    body = helper.make_graph(nodes, "body", inputs, [value("again", [], bool), value("next", [3])])
    nodes = [node("Loop", ["trips", "", "x"], "l", body=body), node("Exp", ["l"], "y")]
    return bench.model(nodes, normal(0, 3), {"trips": np.array(trips), "k": np.float32(1.5)})


@pytest.mark.parametrize("prefix", ["", "other_"])
def test_loops(bench, prefix):
    theirs = renamed(loop(bench, 4), prefix)
    bench.agree(loop(bench, 4), theirs)
    for trips in (0, 3, 6):
        [found] = bench.diff(loop(bench, trips), theirs, "--all")
        assert (found["kind"], found["op"], found["value"], found["other_value"]) == (
            "trips",
            "Loop",
            trips,
            4,
        )
    [found] = bench.diff(loop(bench, 4, "Cos"), theirs, "--all")
    assert (found["op"], found["frames"]) == ("Cos", [{"node": "make_l", "iteration": 0}])


def branching(bench, offset):
    def branch(op):
        return helper.make_graph([node(op, ["x"], op)], op, [], [value(op, [1])])

    nodes = [
        node("Add", ["x", "offset"], "moved"),
        node("Greater", ["moved", "one"], "large"),
        node("If", ["large"], "y", then_branch=branch("Sin"), else_branch=branch("Cos")),
    ]
    return bench.model(nodes, np.float32([0.5]), {"offset": np.float32(offset), "one": np.float32(1)})


def test_a_branch_that_rounding_turns(bench):
    [found] = bench.diff(branching(bench, 0.5), branching(bench, 0.500001), "--all")
    assert (found["kind"], found["op"], found["local_error"]) == ("branch", "If", 0)
    assert found["reason"] == "it takes the 'else' branch, and the reference takes 'then'"
    assert found["total_error"] == approx(np.cos(0.5) / np.sin(0.5) - 1)


# ---- Steps and roots


def test_a_fault_that_shows_only_in_a_later_step(bench):
    def program(name, limit):
        nodes = [node("Add", ["w", "x"], "grown"), node("Min", ["grown", "cap"], "y")]
        nodes = nodes if limit else [nodes[0], node("Identity", ["grown"], "y")]
        train = bench.model(nodes, np.float32([1, 2]), {"w": np.float32([0, 0]), "cap": np.float32(limit)})
        use = bench.model([node("Mul", ["w", "x"], "y")], bench.x, {"w": np.float32([0, 0])})
        roots = [
            {"name": "train", "model": train.name, "updates": {"w": "y"}},
            {"name": "eval", "model": use.name, "every": 2},
        ]
        (bench.rig.folder / name).write_text(json.dumps({"steps": 9, "shared": ["w"], "roots": roots}))
        return name

    ours, theirs = program("ours.json", 7), program("theirs.json", 0)
    assert bench.diff(ours, theirs, "--steps", 3, status=0) == []
    [found] = bench.diff(ours, theirs, "--all")
    assert (found["root"], found["step"], found["op"]) == ("train", 3, "Min")
    assert [event["runs"] for event in bench.events if event["event"] == "pairing"] == [9, 5]


def test_both_get_the_same_generated_inputs_and_random_numbers(bench):
    nodes = [node("RandomNormalLike", ["x"], "noise"), node("Add", ["x", "noise"], "y")]
    ours, theirs = bench.model(nodes, normal(0, 5)), bench.model(nodes, normal(0, 5))
    events = bench.rig.json("diff", ours, theirs, "--input", "x=normal", "--seed", 5, "--steps", 3)
    assert only(events, "pairing")["output_error"] == 0


# ---- An .npz as the reference


def test_against_the_tensors_of_another_runtime(bench):
    right, wrong = convolutions(bench), convolutions(bench, biases=(1, 1, 3))
    names = ["left", "right", "sum", "active", "last", "y"]
    tensors = {name: reference(right, name, {"x": bench.x}) for name in names}
    np.savez(bench.rig.folder / "all.npz", x=bench.x, **tensors)
    assert bench.agree(right, "all.npz")["by_name"] == 6
    [found] = bench.diff(wrong, "all.npz", "--all")
    assert (found["node"], found["other_node"], found["other_tensor"]) == ("make_right", "", "right")
    assert "No divergence" in bench.rig.text("diff", right, "all.npz")

    np.savez(bench.rig.folder / "few.npz", left=tensors["left"], active=tensors["active"], y=tensors["y"])
    [found] = bench.diff(wrong, "few.npz", "--all")
    assert found["region"] == ["make_right", "make_sum", "make_active"]
    failure = bench.rig.start("diff", right, "all.npz", "--input", "x=ones").finish(1)
    assert "all.npz was made from another 'x'" in failure.err


def test_what_people_are_shown(bench):
    right, wrong = convolutions(bench), convolutions(bench, biases=(1, 1, 3))
    text = bench.rig.text("diff", wrong, right, "--input", "x=normal", status=3)
    for words in ("make_right", "b2 differs from the reference's b2", "6 of 6 nodes paired"):
        assert words in text


def test_refusals(bench):
    rig, model = bench.rig, convolutions(bench)
    np.save(rig.folder / "x.npy", bench.x)
    np.savez(rig.folder / "strange.npz", what=np.arange(3.0))
    nodes = [node("Add", ["x", "z"], "y")]
    wider = save_model(
        rig.folder / "wider.onnx", nodes, [value("x", None), value("z", [1])], [value("y", None)]
    )
    given = ("--input", "x=x.npy")
    assert "missing.onnx" in rig.error("diff", model, "missing.onnx", *given)
    assert "nothing in strange.npz could be paired" in rig.error("diff", model, "strange.npz", *given)
    assert "its input 'z'" in rig.error("diff", model, wider, *given)
    assert "nothing has run" in rig.error("diff", model, model, "--steps", 0, *given)
    for text in ("-1", "much", "half=1", "float16="):
        assert "--tolerance" in rig.error("diff", model, model, "--tolerance", text, status=2)


# ---- Nothing passes unchecked


def model(rig, name, body, inputs="float[64] x", outputs="float[64] y", **weights):
    return write(rig, f"{name}.onnx", f"g ({inputs}) => ({outputs}) {{ {body} }}", **weights)


def unchecked(rig, *arguments):
    """What a comparison that finds nothing leaves out, as lines. It checks the exit statuses on the way."""
    rig.text("diff", *arguments)
    events = rig.json("diff", *arguments, "--strict", status=4)
    return [f"{event['what']}: {event['reason']}" for event in events if event["event"] == "unchecked"]


def divergence(rig, *arguments):
    return only(rig.json("diff", *arguments, "--strict", status=3), "divergence")


def test_a_small_error_that_is_amplified(rig):
    body = "r = Neg(x) h = Mul(r, k) p = Mul(h, w) s = Sin(p) y = Abs(s)"
    ours, theirs = (
        model(rig, name, body, k=f32(k), w=f32(1e5)) for name, k in (("ours", 1.00001), ("theirs", 1))
    )
    x = normal(0, 64)
    expected, right = (reference(rig.folder / path, "y", {"x": x}) for path in (ours, theirs))
    np.savez(rig.folder / "all.npz", x=x, h=-x, p=-x * f32(1e5), s=np.sin(-x * f32(1e5)), y=right)
    for other in (theirs, "all.npz"):
        found = divergence(rig, ours, other, *given(rig, x=x))
        assert (found["kind"], found["node"], found["amplifier"], found["output"]) == (
            "output",
            "H",
            "S",
            "y",
        )
        assert found["local_error"] == approx(1e-5, rel=0.05)
        assert found["total_error"] == approx(error_of(expected, right), rel=1e-3)
    text = rig.text("diff", ours, theirs, *given(rig, x=x), status=3)
    assert "starts at H (Mul), and is amplified at S (Sin)" in text


def test_a_choice_that_rounding_turns(rig):
    body = "h = Mul(x, k) y = ArgMax(h)"
    ours, theirs = (
        model(rig, name, body, "float[2] x", "int64[1] y", k=f32(1, k))
        for name, k in (("ours", 1.00001), ("theirs", 1))
    )
    found = divergence(rig, ours, theirs, "--input", "x=ones")
    assert (found["node"], found["amplifier"]) == ("H", "Y")


def test_an_error_that_builds_up_over_steps(rig):
    for name, k in ("ours", 1.000006), ("theirs", 1):
        path = model(rig, name, "y = Mul(w, k)", inputs="", k=f32(k), w=np.ones(64, "f"))
        program = write_program(rig, steps=9, roots=[{"model": path, "updates": {"w": "y"}}])
        (rig.folder / program).rename(rig.folder / f"{name}.json")
    found = divergence(rig, "ours.json", "theirs.json")
    assert found["step"] == 3 and "built up in 'w'" in found["reason"]


def test_sums_that_cancel_excuse_no_large_error(rig):
    plain = model(rig, "plain", "y = Identity(x)")
    body = "h = Cast<to={}>(x) t = Add(h, big) u = Sub(t, big) y = Cast<to=1>(u)"
    half = model(rig, "half", body.format(10), big=np.float16(4096))
    assert divergence(rig, half, plain, "--input", "x=normal")["total_error"] > 0.3
    single = model(rig, "single", body.format(1), big=f32(2**24))
    [line] = unchecked(rig, single, plain, "--input", "x=normal")
    assert line.startswith("ill-conditioned outputs of root 'single'")


def test_an_output_that_is_a_weight(rig):
    ours, theirs = (
        model(rig, f"m{i}", "y = Neg(x)", outputs="float[64] y, float w", w=f32(i)) for i in (1, 2)
    )
    assert divergence(rig, ours, theirs, "--input", "x=normal")["output"] == "w"


def test_outputs_without_a_partner(rig):
    one = model(rig, "one", "y = Neg(x)")
    two = model(rig, "two", "y = Neg(x) z = Exp(y)", outputs="float[64] y, float[64] z")
    flags = "--input", "x=normal"
    [outputs, nodes] = unchecked(rig, two, one, *flags)
    assert outputs.startswith("outputs of root 'two'") and outputs.endswith(": z") and nodes.endswith(": Z")
    assert "No divergence" not in rig.text("diff", two, one, *flags)
    [line] = unchecked(rig, one, two, *flags)
    assert line.startswith("the reference's outputs") and line.endswith(": z")


def test_a_renamed_output_among_more_outputs_is_still_judged(rig):
    ours = model(rig, "ours", "h = Neg(x) y = LeakyRelu<alpha=0.5>(h)")
    theirs = model(rig, "theirs", "h = Neg(x) out = LeakyRelu(h)", outputs="float[64] out, float[64] h")
    assert divergence(rig, ours, theirs, "--input", "x=normal")["node"] == "Y"


def test_roots_without_a_partner(rig):
    path = model(rig, "m", "y = Neg(x)")
    for name, other in ("ours", "eval"), ("theirs", "test"):
        roots = [{"name": each, "model": path} for each in ("train", other)]
        (rig.folder / f"{name}.json").write_text(json.dumps({"roots": roots}))
    assert unchecked(rig, "ours.json", "theirs.json", "--input", "x=normal") == [
        "root 'eval': the reference has no root of this name",
        "the reference's root 'test': the program has no root of this name",
    ]


def test_weights_that_do_not_line_up(rig):
    def lookup(rows):
        return model(
            rig, f"rows{rows}", "y = Gather(t, x)", "int64[2] x", "float[2] y", t=np.arange(rows, dtype="f")
        )

    [line] = unchecked(rig, lookup(9), lookup(10), "--input", "x=int:0:9")
    assert line.startswith("weights of root 'rows9'") and line.endswith(": Y")
    bounded = model(rig, "bounded", "y = Clip(x, low, high)", low=f32(0), high=f32(60))
    unbounded = model(rig, "unbounded", "y = Clip(x, low)", low=f32(0))
    assert unchecked(rig, bounded, unbounded, "--input", "x=normal")
    assert unchecked(rig, unbounded, bounded, "--input", "x=normal")
    zero_bias, no_bias = (
        model(rig, name, f"y = Gemm({operands})", "float[2, 2] x", "float[2, 2] y", b=f32(0, 0))
        for name, operands in (("zero", "x, x, b"), ("none", "x, x"))
    )
    rig.text("diff", zero_bias, no_bias, "--input", "x=normal", "--strict")


def test_a_reference_of_a_newer_opset(rig):
    theirs = write(rig, "theirs.onnx", "g (float[64] x) => (float[64] y) { y = Neg(x) }", opset=99)
    [line] = unchecked(rig, model(rig, "ours", "y = Neg(x)"), theirs, "--input", "x=ones")
    assert line.startswith("the reference: what operators mean in opset 99")


def test_every_array_of_an_npz_is_accounted_for(rig):
    path, x = model(rig, "m", "c = Cast<to=1>(x) h = Neg(c) y = Exp(h)"), normal(0, 64)

    def archive(**arrays):
        np.savez(rig.folder / "theirs.npz", x=x, **arrays)
        return path, "theirs.npz"

    line = rig.error("diff", *archive(output=2 * x))
    assert "theirs.npz has 'output', which no value is named or equals; the outputs are y" in line
    assert "'hh'" in rig.error("diff", *archive(y=np.exp(-x), hh=2 * x))
    rig.text("diff", *archive(output=np.exp(-x), **{"folded(0)": 2 * x}), "--strict")
    assert unchecked(rig, *archive(h=-x))[0].startswith("outputs of root 'm'")
    assert "No divergence" not in rig.text("diff", *archive(h=-x))
    [line] = unchecked(rig, *archive(y=np.exp(-x)), "--steps", 2)
    assert line.startswith("the earlier runs of root 'm'")
    assert divergence(rig, *archive(y=np.exp(-x).reshape(8, 8)))["kind"] == "shape"
    events = rig.json("diff", *archive(h=x, output=2 * x), status=3)
    assert "'output'" in only(events, "unchecked")["reason"]


def test_an_output_that_equals_an_input_is_not_compared_by_that(rig):
    np.savez(rig.folder / "theirs.npz", x=np.ones(64, "f"))
    assert unchecked(rig, model(rig, "m", "y = Relu(x)"), "theirs.npz")[0].startswith("outputs of root 'm'")


def test_bodies_against_an_npz(bench):
    rig, model = bench.rig, branching(bench, 0.5)
    np.savez(rig.folder / "branch.npz", x=bench.x, Cos=np.cos(bench.x) + 0.1, y=np.cos(bench.x))
    assert divergence(rig, model, "branch.npz")["tensor"] == "Cos"
    model = loop(bench, 2)
    np.savez(rig.folder / "loop.npz", x=bench.x, scaled=bench.x, y=reference(model, "y", {"x": bench.x}))
    [line] = unchecked(rig, model, "loop.npz")
    assert line.startswith("arrays of loop.npz") and line.endswith("'scaled'")


def test_both_sides_get_a_value_that_overrides_a_default(rig):
    ours, theirs = (
        model(rig, name, "y = Add(x, a)", "float[2] x, float[2] a", "float[2] y", a=f32(a, a))
        for name, a in (("ours", 1), ("theirs", 2))
    )
    assert divergence(rig, ours, theirs, "--input", "x=ones")["weight"] == "a"
    rig.text("diff", ours, theirs, *given(rig, x=f32(1, 2), a=f32(5, 5)), "--strict")
    np.savez(rig.folder / "theirs.npz", x=f32(1, 2), a=f32(5, 5), y=f32(6, 7))
    rig.text("diff", ours, "theirs.npz", "--strict")


# ---- Saying where


@pytest.mark.parametrize("other", ["same", "values renamed", "all renamed"])
def test_a_concat_with_its_inputs_swapped(rig, other):
    """Shuffling and splitting afterwards once drew the blame."""

    def shuffle(name, operands, scale):
        body = f"""a = Sin(x) b = Cos(x) c = Concat<axis=0>({operands}) r = Reshape(c, pairs) t = Transpose(r)
            f = Reshape(t, flat) l, m = Split<num_outputs=2>(f) d = Sub(l, m) e = Mul(d, k) y = Add(e, x)"""
        return rig.folder / model(rig, name, body, pairs=[2, 64], flat=[128], k=f32(scale))

    # With names to go by, it is found even where it hardly reaches the output.
    scale = 1 if other == "all renamed" else 1e-9
    ours, theirs = shuffle("ours", "b, a", scale), shuffle("theirs", "a, b", scale)
    if other != "same":
        changed = onnx.load(renamed(theirs, "other_"))
        for each in changed.graph.node if other == "values renamed" else []:
            each.name = each.name.removeprefix("other_")
        onnx.save(changed, theirs)
    found = divergence(rig, ours, theirs, "--input", "x=normal", "--all")
    assert found["region"] == ["C"] and found["reason"].startswith("its inputs are in another order")


def test_a_long_region_is_listed_whole_with_what_one_side_lacks(rig):
    moves = " ".join(f"t{i + 1} = Reshape(t{i}, shape)" for i in range(9))
    ours = model(rig, "ours", f"t0 = Softmax(x) {moves} y = Mul(t9, t9)", shape=[64])
    theirs = model(rig, "theirs", "y = Pow(x, two)", two=f32(2))
    found = divergence(rig, ours, theirs, "--input", "x=normal")
    assert (found["surplus"], found["other_surplus"]) == (["T0 (Softmax)", "Y (Mul)"], ["Y (Pow)"])
    text = rig.text("diff", ours, theirs, "--input", "x=normal", status=3)
    assert "T0 (Softmax)" in text and ", ".join(f"T{i}" for i in range(10)) in text


def test_a_mean_near_zero_is_no_amplifier(rig):
    """The mean's error is thousands of times its operand's, but subtracting it takes that away again."""
    body = "h = Mul(x, k) m = ReduceMean(h) c = Sub(h, m) p = Mul(c, w) y = Sin(p)"
    x = normal(0, 64)
    x += f32(1e-6) - x.mean()
    ours = model(rig, "ours", body, k=1 + f32(1e-5) * (x > 0), w=f32(300))
    theirs = model(rig, "theirs", body, k=np.ones(64, "f"), w=f32(300))
    found = divergence(rig, ours, theirs, *given(rig, x=x))
    assert (found["kind"], found["node"], found["amplifier"]) == ("output", "H", "Y")


# ---- No false alarms


@pytest.mark.parametrize("body", ["y = Sigmoid(x)", "s = Sigmoid(x) y = Mul(x, s)", "y = Softplus(x)"])
def test_a_tail_is_rounding(rig, body):
    path, x = model(rig, "m", body), normal(0, 64) - 18
    y = reference(rig.folder / path, "y", {"x": x})
    np.savez(rig.folder / "ort.npz", x=x, y=y)
    rig.text("diff", path, "ort.npz", "--strict")
    np.savez(rig.folder / "ort.npz", x=x, y=y + 1e-4)
    assert divergence(rig, path, "ort.npz")["node"] == "Y"


@pytest.mark.parametrize("prefix", ["", "other_"])
def test_a_dynamically_quantised_gemm(rig, prefix):
    def dense(name, b):
        shapes = "float[4, 64] x", "float[4, 64] y"
        return rig.folder / model(
            rig, name, "g = Gemm(x, w, b) y = Relu(g)", *shapes, w=normal(0, 64, 64), b=b
        )

    bias, small = normal(1, 64) / 10, rig.folder / "int8.onnx"
    quantize_dynamic(dense("dense", bias), small)
    right = renamed(dense("right", bias), prefix)
    for pair in (small, right), (right, small):
        rig.text("diff", *pair, "--input", "*x=normal", "--strict")
    wrong = renamed(dense("wrong", 100 * bias), prefix)
    assert divergence(rig, small, wrong, "--input", "x=normal")["other_tensor"] == f"{prefix}g"


def test_the_mean_of_a_quantised_tensor_is_not_blamed(rig):
    x = normal(0, 64)
    x -= x.mean()
    body = "h = Neg(x) {} m = ReduceMean({}) y = Sub(h, m)"
    pair = "q = QuantizeLinear(h, s, z) d = DequantizeLinear(q, s, z)"
    ours = model(rig, "ours", body.format(pair, "d"), s=f32(0.025), z=np.int8(0))
    rig.text("diff", ours, model(rig, "theirs", body.format("", "h")), *given(rig, x=x), "--strict")


def test_a_node_that_now_moves_integers_is_not_compared_with_floats(rig):
    body = "q = QuantizeLinear(x, s, z) [T] tq = Transpose(q) d = DequantizeLinear(tq, s, z) y = Tanh(d)"
    theirs = model(rig, "theirs", "t = Transpose(x) y = Tanh(t)")
    rig.text(
        "diff", model(rig, "ours", body, s=f32(0.03), z=np.int8(0)), theirs, "--input", "x=normal", "--strict"
    )
    found = divergence(
        rig, model(rig, "ours", body, s=f32(0.003), z=np.int8(0)), theirs, "--input", "x=normal", "--all"
    )
    assert found["region"][:3] == ["Q", "T", "D"] and found["quantised"]["clipped"] > 0.5


NOISY = "n = RandomNormalLike<scale={}>(x) u = RandomUniformLike(x) s = Add(x, n) y = Mul(s, u)"


@pytest.mark.parametrize("prefix", ["", "other_"])
def test_random_nodes_in_other_places_get_the_same_draws(rig, prefix):
    theirs = renamed(rig.folder / model(rig, "theirs", NOISY.format(1.0)), prefix)
    flags = "--input", "x=normal", "--steps", 2, "--strict"
    shifted = "i = Identity(x) d = Dropout(i) " + NOISY.replace("(x", "(d")
    rig.text("diff", model(rig, "ours", shifted.format(1.0)), theirs, *flags)
    assert divergence(rig, model(rig, "wider", shifted.format(2.0)), theirs, *flags)["node"] == "N"


def test_random_nodes_in_a_loop_get_the_same_draws(rig):
    loop = """y = Loop<body = b (int64 i, bool go, float[64] a) => (bool again, float[64] next) {
        again = Identity(go) n = RandomNormalLike(a) next = Add(a, n) }>(trips, yes, x)"""
    unused = """z = If<then_branch = t () => (float[64] p) { p = Neg(x) },
        else_branch = e () => (float[64] q) { q = Abs(x) }>(yes) """
    ours = model(rig, "ours", loop, trips=np.int64(3), yes=True)
    theirs = model(rig, "theirs", unused + loop, trips=np.int64(3), yes=True)
    assert only(rig.json("diff", ours, theirs, "--input", "x=normal"), "pairing")["output_error"] == 0


def test_another_runtimes_draws_are_taken_as_given(rig):
    path, (x, n, u) = model(rig, "m", NOISY.format(1.0)), normal(0, 3, 64)
    np.savez(rig.folder / "all.npz", x=x, n=n, u=u, y=(x + n) * u)
    rig.text("diff", path, "all.npz", "--strict")
    np.savez(rig.folder / "wrong.npz", x=x, n=n, u=u, y=(x - n) * u)
    assert divergence(rig, path, "wrong.npz")["node"] == "Y"
    np.savez(rig.folder / "few.npz", x=x, y=(x + n) * u)
    [line] = unchecked(rig, path, "few.npz")
    assert "N draws random numbers, and few.npz does not hold its output 'n'" in line


# ---- How much it matters


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("other", ["theirs.onnx", "theirs.npz"])
def test_divergences_are_ranked_by_their_effect(rig, other):
    """The first has the largest error of its own, and the least effect."""
    body = "a = Mul(x, p) s = Mul(a, small) b = Mul(x, q) c = Sin(x) d = Mul(c, r) y = Sum(s, b, d)"
    ours = model(rig, "ours", body, p=f32(3), q=f32(1.1), r=f32(1.5), small=f32(1e-3))
    model(rig, "theirs", body, p=f32(1), q=f32(1), r=f32(1), small=f32(1e-3))
    x = normal(0, 64)
    np.savez(rig.folder / "theirs.npz", a=x, b=x, d=np.sin(x), y=(y := 1.001 * x + np.sin(x)))
    *found, pairing = rig.json("diff", ours, other, *given(rig, x=x), "--all", status=3)
    assert [each["node"] for each in found] == ["D", "B", "A"]
    assert found[1]["sqnr"] == approx(20, abs=1e-3) and found[1]["cosine"] == approx(1)
    wrong = y + 0.102 * x + 0.5 * np.sin(x)
    assert pairing["output_cosine"] == approx(cosine(wrong, y), abs=1e-6)
    usual = y if other == "theirs.onnx" else wrong - 0.5 * np.sin(x)
    assert found[0]["effect"] == approx(np.linalg.norm(0.5 * np.sin(x)) / np.linalg.norm(usual), rel=1e-4)
    assert found[0]["effect_cosine"] == approx(cosine(usual + 0.5 * np.sin(x), usual), abs=1e-6)


def test_a_mask_that_ruins_a_scale_comes_before_a_slight_clipping(rig):
    x, mask = np.linspace(-1, 1.15, 64, dtype="f"), np.where(np.arange(64) < 8, -1e38, 0).astype("f")
    pair = "{0}q = QuantizeLinear({0}, {0}s, {0}z) {0}d = DequantizeLinear({0}q, {0}s, {0}z)"
    body = f"h = Mul(x, four) {pair.format('h')} m = Add(hd, mask) {pair.format('m')} y = Softmax(md)"
    scales = {"hs": f32(4 / 127), "hz": np.int8(0), "ms": f32(1e38 / 255), "mz": np.int8(127)}
    ours = model(rig, "ours", body, four=f32(4), mask=mask, **scales)
    theirs = model(rig, "theirs", "h = Mul(x, four) m = Add(h, mask) y = Softmax(m)", four=f32(4), mask=mask)
    for flags in [], ["--all"]:
        worst, first, _ = rig.json("diff", ours, theirs, *given(rig, x=x), *flags, status=3)
        assert (worst["node"], first["node"]) == ("MD", "HD")
    assert worst["quantised"] == {
        "tensor": "mq",
        "dtype": "int8",
        "scale": approx(1e38 / 255),
        "clipped": 0,
        "zeroed": 1,
    }
    assert first["quantised"]["clipped"] == np.mean(np.round(x * 127) > 127)
    text = rig.text("diff", ours, theirs, *given(rig, x=x), status=3)
    assert "to int8 with a scale of 3.92e+35: 0% is clipped, and 100% rounded to zero" in text
