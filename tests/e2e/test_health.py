"""The health record: what programs put in it, and what the server and `graphstep health` give back."""

import csv
import json
import signal
import sqlite3

import numpy as np
import pytest
import records
from clients import Api, failure
from harness import eventually, node, only, save_model, value
from programs import FOREVER

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(6, 4)).astype(np.float32)
W = RANDOM.normal(size=(4, 5)).astype(np.float32)
X[:, 0], W[0, 1] = 1, -50  # so one unit in five is dead


def training(folder):
    """Gradient descent on sum(relu(x @ w) ** 2) / 2, beside a Tanh. Gives the arguments for `run`."""
    nodes = [
        node("MatMul", ["x", "w"], "product", "/layer/matmul"),
        node("Relu", ["product"], "active", "/layer/relu"),
        node("Tanh", ["product"], "squashed", "/gate/tanh"),
        node("ReduceSumSquare", ["active"], "twice", "/head/sum", keepdims=0),
        node("Mul", ["twice", "half"], "loss", "/head/half"),
        node("Gemm", ["x", "active"], "w.grad", "/backward/gemm", transA=1),
        node("Mul", ["w.grad", "lr"], "change", "/optimizer/mul"),
        node("Sub", ["w", "change"], "next", "/optimizer/sub"),
    ]
    outputs = [value("next", [4, 5]), value("loss", []), value("squashed", [6, 5])]
    parameters = {"w": W, "x": X, "half": np.float32(0.5), "lr": np.float32(0.01)}
    save_model(folder / "train.onnx", nodes, [], outputs, parameters)
    program = {"steps": 40, "roots": [{"model": "train.onnx", "updates": {"w": "next"}}]}
    (folder / "train.json").write_text(json.dumps(program))
    return folder / "train.json"


def trained(edit_at=None):
    series, w = {}, W.astype(np.float64)
    for step in range(40):
        w = np.full_like(w, 0.25) if step == edit_at else w
        active = np.maximum(X @ w, 0)
        gradient = X.T @ active
        measures = {
            ("loss", "loss"): (active**2).sum() / 2,
            ("learning_rate", "lr"): 0.01,
            ("gradient_norm", "w"): np.linalg.norm(gradient),
        }
        if step < 16 or step % 16 == 0:
            measures |= {
                ("weight_norm", "w"): np.linalg.norm(w - 0.01 * gradient),
                ("update_ratio", "w"): np.linalg.norm(0.01 * gradient) / np.linalg.norm(w),
                ("output_rms", "layer"): np.sqrt((active**2).mean()),
                ("output_rms", "gate"): np.sqrt((np.tanh(X @ w) ** 2).mean()),
                ("dead_share", "layer"): (active == 0).all(0).mean(),
                ("saturated_share", "gate"): (abs(np.tanh(X @ w)) > 0.99).mean(),
            }
        for key, measure in measures.items():
            series.setdefault(key, {})[step] = measure
        w = w - 0.01 * gradient
    return {key: pytest.approx(values, rel=1e-3) for key, values in series.items()}


def exported(rig, *flags):
    rig.text("health", "--output", "out.csv", *flags)
    series = {}
    for row in csv.DictReader((rig.folder / "out.csv").open(newline="")):
        series.setdefault((row["kind"], row["name"]), {})[int(row["step"])] = float(np.float32(row["value"]))
    return series


def untimed(series):
    return {key: values for key, values in series.items() if key[0] != "step_time"}


def opened(rig, name, tables, **origin):
    rig.text("open", records.write(rig.folder / f"{name}.health", tables, **origin), "--server", rig.grpc)


def check_tile(tile, values):
    """Against the array of steps by series that was recorded."""
    shape = len(tile.names), tile.columns
    low, high = (np.frombuffer(part, "<f4").reshape(shape) for part in (tile.low, tile.high))
    saw = np.frombuffer(tile.saw, np.uint8).reshape(shape)
    padded = np.full((tile.columns * tile.stride, shape[0]), records.ABSENT)
    part = values[tile.first_step :][: len(padded)]
    padded[: len(part)] = part
    cells = padded.T.reshape(*shape, tile.stride)
    finite = np.isfinite(cells)
    sorts = finite, np.isnan(cells) & records.is_present(cells), cells == np.inf, cells == -np.inf
    np.testing.assert_array_equal(saw, sum(sort.any(-1) << bit for bit, sort in enumerate(sorts)))
    some = finite.any(-1)
    np.testing.assert_array_equal(low[some], np.where(finite, cells, np.inf).min(-1)[some])
    np.testing.assert_array_equal(high[some], np.where(finite, cells, -np.inf).max(-1)[some])


def noise(steps, series, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(steps, series)).astype(np.float32)
    for odd, share in (records.ABSENT, 0.3), (np.nan, 1e-4), (np.inf, 1e-4), (-np.inf, 1e-4):
        values[random.random(values.shape) < share] = odd
    values[-1] = 1
    return values


def test_a_program_records_what_numpy_computes(served):
    served.launch(training(served.folder), "--no-wait", "--record", "run.health").finish()
    saved = records.read(served.folder / "run.health")
    assert untimed(saved) == trained()
    assert all(0 < saved["step_time", ""][step] < 60 for step in range(16))
    assert exported(served) == saved
    assert (served.folder / "run.health").stat().st_mode & 0o777 == 0o600

    served.text("health", "--output", "out.npz")
    arrays = np.load(served.folder / "out.npz")
    assert dict(arrays["loss"]) == saved["loss", "loss"]
    assert dict(arrays["update_ratio/w"]) == saved["update_ratio", "w"]
    [loss] = served.json("health", "--of", "loss", "--from", 3, "--to", 5)
    assert (loss["first_step"], loss["stride"]) == (3, 1)
    assert loss["min"] == loss["max"] == [saved["loss", "loss"][step] for step in (3, 4, 5)]
    text = served.text("health")
    assert "┤" in text and "gradient_norm from step 0, 1 step a column" in text


def test_going_back_keeps_the_record_and_an_edit_rewrites_it(served):
    target = served.attach(training(served.folder), "--record", "run.health")
    served.json("step", "--steps", 35)
    before = exported(served)
    assert 0 not in before["step_time", ""], "it was stopped in that step"
    served.json("goto", "--step", 20)
    served.json("step", "--steps", 1)
    assert exported(served) == before
    served.json("set", "w", 0.25)
    assert max(exported(served)["loss", "loss"]) == 20
    served.json("continue")
    target.finish()
    assert untimed(exported(served)) == untimed(records.read(served.folder / "run.health")) == trained(21)


def test_a_killed_job_leaves_its_file_and_a_restarted_server_misses_no_step(served):
    target = served.launch(
        training(served.folder), "--no-wait", "--record", "run.health", "--threads", 1, *FOREVER
    )

    def last_step():
        extents = Api(served.grpc).GetHealth().extents if served.json("targets") else []
        return extents[0].last_step if extents else 0

    eventually(last_step)
    target.signal(signal.SIGSTOP)
    served.server.signal(signal.SIGKILL)
    served.server.finish(-signal.SIGKILL)
    served.serve(listen=served.grpc)
    before = last_step()
    target.signal(signal.SIGCONT)
    eventually(lambda: last_step() > before)
    target.signal(signal.SIGKILL)
    target.finish(-signal.SIGKILL)
    flags = "--of", "loss", "--to", last_step()
    losses = exported(served, "--target", "train", *flags)
    assert list(losses["loss", "loss"]) == list(range(flags[-1] + 1))
    served.text("open", "run.health", "--server", served.grpc)
    assert exported(served, "--target", "run", *flags) == losses


def test_tiles_keep_extremes_at_every_zoom_through_cuts_and_a_restart(served):
    values, void = noise(20_000, 5), noise(20_000, 5, seed=1)
    values[:700, 4] = records.ABSENT
    parts = [records.header(), records.names("output_rms", list("abcd"))]
    for step, row in enumerate(values):
        if step == 700:
            parts.append(records.names("output_rms", ["e"], first=4))
        if step in (4_099, 13_001):
            parts += [records.row("output_rms", s, void[s]) for s in range(step, step + 5_000)]
            parts.append(records.cut(step))
        parts += (
            records.row("output_rms", step, row[:2]),
            records.row("output_rms", step, row[2 : 4 + (step >= 700)], 2),
        )
    (served.folder / "run.health").write_bytes(b"".join(parts))
    served.text("open", "run.health", "--server", served.grpc)
    served.server.signal(signal.SIGINT)
    served.server.finish()
    served.serve()
    api, random = Api(served.grpc), np.random.default_rng(2)
    for _ in range(150):
        first, steps, columns = (int(2 ** random.uniform(0, top)) for top in (14.3, 14.5, 10))
        tile = api.GetHealth(kind="output_rms", first_step=first - 1, steps=steps, max_columns=columns)
        assert list(tile.names) == list("abcde") and tile.columns <= columns
        assert tile.first_step < first and tile.first_step + tile.columns * tile.stride >= first - 1 + steps
        assert tile.stride == 1 or tile.stride < 2 * steps / (columns - 1 or 1e-9)
        check_tile(tile, values)
    assert failure(api.GetHealth, kind="accuracy") == "INVALID_ARGUMENT"
    assert failure(api.GetHealth, kind="loss", first_step=2**40) == "OUT_OF_RANGE"


def test_past_the_budget_old_steps_keep_their_extremes_and_the_loss_stays_exact(rig):
    rig.serve("--disk-budget", "4M", "--state", "state")
    norms, losses = noise(30_000, 60), np.arange(30_000, dtype=np.float32)[:, None]
    tables = {"loss": (["loss"], losses), "gradient_norm": ([f"p{i}" for i in range(60)], norms)}
    opened(rig, "long", tables)
    api = Api(rig.grpc)
    assert exported(rig, "--of", "loss") == {("loss", "loss"): dict(enumerate(range(30_000)))}
    old, new = (api.GetHealth(kind="gradient_norm", first_step=first, steps=500) for first in (100, 29_500))
    assert old.stride > 1 == new.stride
    for tile in old, new, api.GetHealth(kind="gradient_norm"):
        check_tile(tile, norms)

    rig.text("health", "--output", "out.npz")
    arrays = np.load(rig.folder / "out.npz")
    exact, ranges = arrays["gradient_norm/p0"], arrays["extremes/gradient_norm/p0"]
    np.testing.assert_array_equal(exact[:, 1], norms[exact[:, 0].astype(int), 0])
    for first, steps, _, high, _ in ranges[np.isfinite(ranges[:, 3])]:
        part = norms[int(first) : int(first + steps), 0]
        assert high == part[np.isfinite(part)].max()
    assert ranges[0, 0] == 0 and ranges[-1, :2].sum() >= old.extents[1].exact_from

    def stored():
        rig.server.signal(signal.SIGINT)
        rig.server.finish()
        assert (rig.folder / "state/state.db").stat().st_size < 4 << 20
        database = sqlite3.connect(rig.folder / "state/state.db")
        [[count]] = database.execute("SELECT count(*) FROM records WHERE owner > 0")
        database.close()
        return count

    assert stored() > 100
    rig.serve("--state", "state")
    rig.text("delete", "long")
    assert stored() == 0


def test_two_runs_part_at_the_first_step_and_tensor_that_differ(served):
    names = ["first", "second", "third"]
    norms = RANDOM.uniform(1, 2, (300, 3)).astype(np.float32)

    def run(name, change=lambda tables: None):
        tables = {"loss": (["loss"], norms[:, :1].copy()), "gradient_norm": (names, norms.copy())}
        tables |= {"weight_norm": (names, norms.copy()), "step_time": ([""], RANDOM.random((300, 1)))}
        change({kind: values for kind, (_, values) in tables.items()})
        opened(served, name, tables)
        return "health", "--target", name, "--against", "base"

    def sampled_otherwise(tables):
        tables["weight_norm"][::2] = records.ABSENT

    def drifts(tables):
        tables["gradient_norm"][200:, :2] *= np.float32(1.001)
        tables["weight_norm"][200:] *= 2
        tables["loss"][201:] *= 2

    def freezes(tables):
        tables["gradient_norm"][50:, 0] = records.ABSENT

    run("base")
    assert only(served.json(*run("same", sampled_otherwise)), "agreement")["values"] == 300 * 4 + 150 * 3
    command = run("drifted", drifts)
    parting = only(served.json(*command, status=3), "parting")
    assert (parting["step"], parting["kind"], parting["tensor"]) == (200, "gradient_norm", "second")
    assert (parting["target"], parting["other_value"]) == ("drifted", norms[200, 1])
    assert "part at step 200, in the weight_norm of first" in served.text(*command, "--rtol", 0.01, status=3)
    parting = only(served.json(*run("frozen", freezes), status=3), "parting")
    assert (parting["step"], parting["tensor"], "value" in parting) == (50, "first", False)
    assert "both are 'base'" in served.error("health", "--target", "base", "--against", "base", status=2)

    opened(served, "lone", {"loss": (["loss"], norms[:, :1])})
    events = served.json("health", "--target", "lone", "--against", "base")
    assert [event.get("what", event["event"]) for event in events] == [
        "gradient_norm",
        "weight_norm",
        "agreement",
    ]


def test_the_terminal_picks_the_layers_that_stand_out(served):
    norms = RANDOM.uniform(1, 2, (96, 100)).astype(np.float32)
    norms[:, 17] *= np.logspace(0, 6, 96)
    norms[:, 40] *= 1e-9
    norms[30:, 71] = records.ABSENT
    norms[80, 99] = np.nan
    opened(served, "run", {"gradient_norm": ([f"layer{i}" for i in range(100)], norms)})
    rows = {line.split()[0]: line for line in served.text("health").splitlines()}
    assert "█" in rows["layer17"] and "▁" * 48 in rows["layer40"] and " " * 33 in rows["layer71"]
    assert "first not finite in steps 80 to 81" in rows["layer99"]
    assert len(rows) < 30 < len(served.text("health", "--all").splitlines())


def test_the_files_of_ranks_open_as_one_job(served):
    for rank in 0, 1:
        table = {"loss": (['=a,"b"'], [[rank]])}
        records.write(served.folder / f"run.rank{rank}.health", table, launch=rank, rank=rank, ranks=2)
    served.text("open", "run.rank0.health", "run.rank1.health", "--server", served.grpc)
    assert len({target["job"] for target in served.json("targets")}) == 1
    assert exported(served, "--target", "run/1") == {("loss", '\'=a,"b"'): {0: 1}}


def test_bad_files_are_named_and_lose_nothing(served):
    whole = records.write(served.folder / "run.health", {"loss": (["loss"], [[1], [2], [3]])}).read_bytes()
    for name, content, cause in (
        ("short", whole[:-2], "ends in the middle"),
        ("damaged", whole[:-12] + b"\xff" * 12, "is damaged"),
    ):
        (served.folder / name).write_bytes(content)
        assert cause in served.start("open", name, "--server", served.grpc).finish().err
        assert exported(served, "--target", name) == {("loss", "loss"): {0: 1, 1: 2}}
    (served.folder / "newer").write_bytes(records.header(version=2))
    assert "newer graphstep (format 2" in served.error("open", "newer")
    program = training(served.folder)
    assert "it is not a health record" in served.error("open", program)
    assert "is not replaced" in served.error("run", program, "--record", program)
    assert json.loads(program.read_text())
