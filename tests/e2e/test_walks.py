"""At every stop of a random walk, the CLI and the API show what numpy has then. WALKS tries more."""

import os
import random

import grpc
import numpy as np
import pytest
import walks
from harness import only

TYPES = {"float32": np.float32, "int64": np.int64, "bool": bool}


def read(api, **tensor):
    try:
        first, *rest = api.ReadTensor(tensor=tensor)
    except grpc.RpcError as error:
        assert "computed yet" in error.details()
        return None
    info = first.info
    values = np.frombuffer(b"".join(chunk.data for chunk in rest), TYPES[info.dtype]).reshape(info.shape)
    seen = {"values": values.tolist(), "step": info.step, "stale": info.stale}
    seen |= {"iteration": info.iteration} if info.HasField("iteration") else {}
    return seen | ({"updated": info.updated} if info.kind == "parameter" else {})


def check_printed(served, wanted, *arguments):
    printed = only(served.json("print", *arguments), "tensor")
    assert {"iteration": None} | wanted == {key: printed.get(key) for key in ["iteration", *wanted]}


def check_node(served, stop, operands):
    shown = only(served.json("graph", "--node", f"{stop['root']}:{stop['node']}"), "node")["tensors"]
    for name in operands:
        wanted = stop["tensors"][stop["root"]].get(name, {"stale": True})
        assert (name not in shown) == wanted["stale"], name
        if name in shown:
            summary, values = shown[name]["summary"], wanted["values"]
            assert (summary["min"], summary["max"]) == (np.min(values), np.max(values)), name
            assert (shown[name]["step"], shown[name].get("iteration")) == (
                wanted["step"],
                wanted.get("iteration"),
            )


def check_moment(api, target, tensors):
    """Whatever is not stale at a stop is there again when its moment is named, wherever the target is."""
    position = target.stop.position
    at = {"step": position.step, "event": position.event, "root": position.root, "updated": position.updated}
    for root, own in tensors.items():
        for name, wanted in own.items():
            assert wanted["stale"] or read(api, root=root, name=name, at=at) == wanted, (root, name, at)


@pytest.mark.parametrize("seed", range(int(os.environ.get("WALKS", 0))) or [1, 29, 37])
def test_every_stop_shows_its_own_moment(served, api, seed):
    walk, pick, previous = walks.walk(served.folder, seed, 40), random.Random(seed), None
    served.attach(walk["program"], "--watch", walk["watch"])
    pin = api.AddPin(root="train", tensor="w").id
    for number, move in enumerate(walk["moves"]):
        print(number, *move["command"])  # shown with a failure
        if "breakpoint" in move:
            for point in api.ListBreakpoints().breakpoints:
                api.RemoveBreakpoint(id=point.id)
            node, iteration = move["breakpoint"]
            served.text("break", "add", node, "--if", f"iteration == {iteration}")
        stop, arrived = move["stop"], {"updated": False} | only(served.json(*move["command"]), "stop")
        for key in "step", "root", "node", "frames", "after", "updated":
            assert arrived[key] == stop[key], key

        target = api.GetTarget()
        for root, names in walks.TENSORS.items():
            for name in names:
                seen = read(api, root=root, name=name, stop=target.stop.number)
                assert seen == stop["tensors"][root].get(name), (move["command"], root, name)
        name, wanted = pick.choice(list(stop["tensors"][stop["root"]].items()))
        check_printed(served, wanted, f"{stop['root']}:{name}")
        check_node(served, stop, move["operands"])
        if previous and move["command"][0] != "set":
            check_moment(api, *previous)
        previous = target, stop["tensors"]

        if past := move.get("past"):
            name, wanted = pick.choice(list(past["tensors"].items()))
            check_printed(served, wanted, f"{past['root']}:{name}", "--step", past["step"])
        points = [
            (point.first_step, point.mean.low, point.mean.high) for point in api.GetHistory(pin=pin).points
        ]
        means = [pytest.approx(np.mean(w)) for w in move["plot"]]
        assert points == [(step, mean, mean) for step, mean in enumerate(means[: len(points)])]
        assert len(points) >= stop["step"]
