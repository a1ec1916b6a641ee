"""`graphstep diff`. Expected errors come from numpy or onnxruntime."""

import json

import numpy as np
import pytest
from diffs import Bench, branching, error_of, loop, normal, renamed
from harness import node, only, reference, save_model, value
from onnx import TensorProto
from pytest import approx


@pytest.fixture
def bench(rig):
    return Bench(rig)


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
