"""A dump written by the real MindSpore, whose interpreter $MINDSPORE_PYTHON names."""

import os
import subprocess
from pathlib import Path

import numpy as np
from harness import eventually, only
from train import BAD_STEP, EVALUATE_EVERY, STEPS

SCRIPT = Path(__file__).with_name("train.py")


def test_a_planted_nan_is_found_at_its_node_and_step(served):
    dump = served.folder / "dump"
    python = Path(os.environ["MINDSPORE_PYTHON"]).absolute()
    subprocess.run([python, SCRIPT, dump], cwd=served.folder, check=True, capture_output=True)

    events = served.json("open", dump, "--why", status=3)
    target, cause = only(events, "target"), only(events, "cause")
    assert target["roots"] == ["graph_0", "graph_1"] and target["runs"] == STEPS + STEPS // EVALUATE_EVERY
    assert not [note for note in target["notes"] if "repeat or go back" not in note]
    assert (cause["root"], cause["step"], cause["run"], cause["op"]) == ("graph_0", BAD_STEP, BAD_STEP, "Log")
    assert cause["node"].endswith("squash-Squash/Log-op0") and cause["element"] == [2, 5]
    assert "ops.log" in SCRIPT.read_text().splitlines()[cause["source"][0]["line"] - 1]

    process = served.start("open", dump, "--server", served.grpc, "--json")
    eventually(lambda: any(event["event"] == "end" for event in process.events))
    first_batch = np.random.default_rng(0).normal(size=(4, 8)).astype(np.float32)
    logs = only(served.json("print", "graph_0:Log-op0", "--step", 0), "tensor")["values"]
    assert np.allclose(logs, np.log(first_batch + 10), rtol=1e-6)
    # The evaluation after it is spoilt through a weight.
    spoilt = only(served.json("when", "nan kind activation root graph_1"), "hit")
    origin = only(served.json("why", f"graph_1:{spoilt['tensor']}", "--step", spoilt["step"]), "cause")
    assert (origin["node"], origin["root"], origin["run"]) == (cause["node"], "graph_0", BAD_STEP)
