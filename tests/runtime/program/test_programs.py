import json
import runpy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import events, f32, outputs, write, write_program
from harness import only

GAN = Path("examples/gan").resolve()
TRAIN = {"model": "train.onnx", "inputs": {"x": {"file": "rows.npy", "batch": 2}}, "updates": {"w": "w_next"}}
EVAL = {"model": "eval.onnx", "every": 2, "inputs": {"h": {"from": "train:total"}}}


@pytest.fixture
def rig(rig):
    text = """g (float[2] x) => (float w_next, float total)
        { total = ReduceSum<keepdims=0>(x) w_next = Add(w, total) }"""
    write(rig, "train.onnx", text, w=f32(100))
    write(
        rig,
        "eval.onnx",
        "g (float h) => (float[2] y) { a = Mul(w, pick) b = Mul(h, other) y = Add(a, b) }",
        w=f32(-1),
        pick=f32(1, 0),
        other=f32(0, 1),
    )
    np.save(rig.folder / "rows.npy", f32(1, 2, 4))
    return rig


def test_sharing_updates_batches_and_schedules(rig):
    # The batches sum to 3, 5, 6 and 3. eval last runs at step 2.
    result = outputs(rig, write_program(rig, steps=4, shared=["w"], roots=[TRAIN, EVAL]))
    assert result["train:w_next"] == 117 and result["eval:y"].tolist() == [114, 6]
    assert outputs(rig, write_program(rig, steps=4, roots=[TRAIN, EVAL]))["eval:y"].tolist() == [-1, 6]
    once = {**EVAL, "every": None, "once": True}
    assert outputs(rig, write_program(rig, steps=4, shared=["*"], roots=[TRAIN, once]))[
        "eval:y"
    ].tolist() == [103, 3]


def test_a_growing_cache_and_until(rig):
    write(
        rig,
        "grow.onnx",
        "g (float[n] past, float[1] new) => (float[m] present) { present = Concat<axis=0>(past, new) }",
    )
    inputs = {
        "past": {"from": "grow:present", "first": {"generate": "zeros", "shape": [0]}},
        "new": {"file": "rows.npy", "batch": 1},
    }
    program = write_program(
        rig, steps=50, until="max > 3 on present", roots=[{"model": "grow.onnx", "inputs": inputs}]
    )
    assert outputs(rig, program)["present"].tolist() == [1, 2, 4]
    assert only(rig.json("run", program), "end")["steps"] == 3


def test_generated_inputs(rig):
    model = write(
        rig,
        "m.onnx",
        "g (float[n] x, int32[n] k) => (float[n] y, int32[n] j) { y = Identity(x) j = Identity(k) }",
    )
    flags = model, "--input", "x=normal", "--input", "k=int:-2:3", "--dim", "n=20000"
    first = outputs(rig, *flags)
    assert "x is generated (normal) as float32[20000]" in rig.processes[-1].err
    assert (
        abs(first["y"].mean()) < 0.03
        and abs(first["y"].std() - 1) < 0.03
        and set(first["j"]) == {-2, -1, 0, 1, 2}
    )
    assert np.array_equal(outputs(rig, *flags)["y"], first["y"])
    for other in (["--seed", 1], ["--steps", 2]):
        assert abs(np.corrcoef(outputs(rig, *flags, *other)["y"], first["y"])[0, 1]) < 0.03
    assert "missing input 'x' (float32[n]), 'k' (int32[n])" in rig.error("run", model)


def test_a_file_saved_on_windows(rig):
    text = json.dumps({"steps": 2.0, "roots": [TRAIN]}, indent=1).replace("\n", "\r\n")
    (rig.folder / "P.JSON").write_bytes(text.encode("utf-8-sig"))
    assert outputs(rig, "P.JSON")["w_next"] == 108


@pytest.mark.parametrize(
    "change, says",
    [
        ({"stpes": 3}, "unknown key 'stpes'; did you mean 'steps'?"),
        ({"steps": "3"}, "steps: expected a whole number"),
        ({"version": 2}, "newer"),
        ({"shared": ["ww"]}, "shared[0]: no root has an initializer 'ww'; did you mean 'w'?"),
        ({"until": "mx > 1"}, "did you mean 'max'?"),
        ({"roots": [TRAIN, TRAIN]}, "roots[1]: two roots are named 'train'"),
        ({"roots": [EVAL, TRAIN]}, "'eval:h' needs a \"first\""),
        ({"roots": [{**TRAIN, "model": "gone.onnx"}]}, "gone.onnx: No such file"),
        ({"roots": [{**TRAIN, "updates": {"w": "w_nxt"}}]}, "did you mean 'w_next'?"),
        (
            {"roots": [{**TRAIN, "inputs": {"x": {"file": "rows.npy"}}}]},
            "is float32[3], but the model expects float32[2]",
        ),
        (
            {"roots": [{**TRAIN, "inputs": {"x": {"file": "rows.npy", "bacth": 2}}}]},
            "roots[0]: inputs: x: unknown key",
        ),
        ({"roots": [TRAIN, {**EVAL, "inputs": {"h": {"from": "trian:total"}}}]}, "did you mean 'train'?"),
        (
            {"roots": [TRAIN, {**EVAL, "updates": {"w": "y"}}]},
            "cannot update 'w', which is float32[], from 'y'",
        ),
    ],
)
def test_mistakes_are_pointed_at(rig, change, says):
    line = rig.error("run", write_program(rig, **{"roots": [TRAIN, EVAL], **change}))
    assert "program.json" in line and says in line


def test_bad_json_gives_the_line(rig):
    (rig.folder / "p.json").write_text('{\n"roots": [],\n}')
    assert "p.json:3:" in rig.error("run", "p.json")


def test_the_demo_is_what_its_script_writes(tmp_path):
    runpy.run_path(str(GAN / "write.py"))["main"](tmp_path)
    for name in ("gan.json", "generator.onnx", "discriminator.onnx", "sample.onnx"):
        assert (tmp_path / name).read_bytes() == (GAN / name).read_bytes(), name
    np.testing.assert_allclose(np.load(tmp_path / "rings.npy"), np.load(GAN / "rings.npy"), atol=1e-6)


def test_the_demo_trains_as_onnxruntime_does(rig):
    noise, real = np.random.default_rng(0).normal(size=(32, 8)).astype("f"), np.load(GAN / "rings.npy")
    np.save(rig.folder / "noise.npy", noise)
    roots, state, latest = json.loads((GAN / "gan.json").read_text())["roots"][:2], {}, {}
    for step in range(5):
        for root in roots:
            model = onnx.load(GAN / root["model"])
            for tensor in model.graph.initializer:
                if tensor.name in state:
                    tensor.CopyFrom(onnx.numpy_helper.from_array(state[tensor.name], tensor.name))
            feeds = (
                {"real": real[32 * step :][:32], "fake": latest.get("fake")}
                if root is roots[1]
                else {"noise": noise}
            )
            results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
            latest |= dict(zip([output.name for output in model.graph.output], results, strict=True))
            state |= {name: latest[output] for name, output in root["updates"].items()}
    ours = outputs(rig, GAN / "gan.json", "--steps", 5, "--input", "generator:noise=noise.npy")
    for name in ("generator.w2", "discriminator.w1"):
        np.testing.assert_allclose(ours[f"{name.split('.')[0]}:{name}.next"], state[name], atol=1e-4)


def test_the_demo_learns_and_then_fails_through_its_loss(rig):
    def distance(steps):
        images = outputs(rig, GAN / "gan.json", "--steps", steps)["sample:images"].reshape(16, 1, -1)
        return (
            ((images - np.load(GAN / "rings.npy").clip(-1, 1).reshape(1, 256, -1)) ** 2)
            .mean(-1)
            .min(1)
            .mean()
        )

    assert distance(301) < distance(1) / 2
    hit = only(rig.json("run", GAN / "gan.json", "--watch", "nonfinite", status=3), "hit")
    assert hit["op"] == "Log" and 300 < hit["step"] < 2000
    faults = events(rig, "hit", GAN / "gan.json", "--watch", "fault", "--steps", hit["step"] + 30)
    assert {(fault["step"], fault["group"]) for fault in faults} == {(hit["step"], 1)}
