"""kill -9 of the server, again and again, while targets hit and a client changes the watches."""

import itertools
import random
import signal
import threading
import time
from pathlib import Path

import grpc
import numpy as np
from clients import Api
from harness import GRAPHSTEP, eventually, node, only, save_model, value

# Under the sanitizers a restart is so slow that the hits to be read at the next pile up.
KILLS = 16 if "address" in Path(GRAPHSTEP).parent.name else 100
WATCH = "min > 0 on next"


def walker(folder):
    """A random walk that counts its steps in `next`."""
    nodes = [
        node("Add", ["n", "one"], "next"),
        node("MatMul", ["x", "x"], "square"),
        node("Tanh", ["square"], "bounded"),
        node("Add", ["walk", "bounded"], "walked"),
    ]
    shape = [16, 16]
    parameters = {
        "n": np.zeros(1, np.float32),
        "one": np.ones(1, np.float32),
        "walk": np.zeros(shape, np.float32),
    }
    save_model(
        folder / "walk.onnx",
        nodes,
        [value("x", shape)],
        [value("next", [1]), value("walked", shape)],
        parameters,
    )
    (folder / "walk.json").write_text(
        '{"roots": [{"name": "walk", "model": "walk.onnx", "inputs": {"x": {"generate": "normal"}},'
        ' "updates": {"n": "next", "walk": "walked"}}]}'
    )
    return folder / "walk.json"


class Editor(threading.Thread):
    """Adds and removes watches until the server dies, and remembers what it was promised."""

    def __init__(self, api, promised, chance):
        super().__init__()
        self.api, self.promised, self.chance, self.in_doubt = api, promised, chance, None
        self.start()

    def run(self):
        try:
            while True:
                if len(self.promised) > 10:
                    self.in_doubt = self.chance.choice(sorted(set(self.promised) - {WATCH}))
                    self.api.RemoveWatch(id=self.promised.pop(self.in_doubt))
                else:
                    self.in_doubt = f"max < -{self.chance.randrange(10**6)} on next"
                    self.promised[self.in_doubt] = self.api.AddWatch(text=self.in_doubt).id
        except grpc.RpcError:
            pass


def all_hits(api, target):
    page = api.ListHits(target=target)
    hits = list(page.hits)
    while page.more:
        page = api.ListHits(target=target, after_id=hits[-1].id)
        hits += page.hits
    return hits, page.dropped


def test_nothing_is_lost_or_doubled(rig):
    chance = random.Random(7)
    program = walker(rig.folder)
    rig.serve("--state", "state")
    api = Api(rig.grpc)
    promised = {WATCH: api.AddWatch(text=WATCH).id}
    api.AddBreakpoint(text="make_square")  # it paces them, and its stops are more for the server to lose
    flags = ("--steps", 10**9, "--threads", 1, "--stop-timeout", "2ms", "--no-wait")
    runs = {
        name: rig.launch(program, *flags, "--on-hit", name, "--name", name, "--output", f"{name}.npz")
        for name in ("stop", "continue")
    }
    eventually(lambda: len(api.ListTargets().targets) == len(runs))

    met = 0
    for _ in range(KILLS):
        editor = Editor(api, promised, random.Random(chance.random()))
        if chance.random() < 0.5:  # or else it may die before the targets are back
            eventually(
                lambda api=api: all(target.state != target.LOST for target in api.ListTargets().targets)
            )
            met += 1
        time.sleep(chance.uniform(0, 0.12))
        rig.server.signal(signal.SIGKILL)
        rig.server.finish(-signal.SIGKILL)
        editor.join()
        api.anonymous.close()
        rig.serve("--state", "state", listen=rig.grpc)
        api = Api(rig.grpc)

        found = [(watch.text, watch.id) for watch in api.ListWatches().watches]
        promised |= {text: number for text, number in found if text == editor.in_doubt}
        assert sorted(found) == sorted(promised.items())
    assert met > KILLS // 4

    for name, run in runs.items():
        eventually(lambda name=name: (target := api.GetTarget(target=name)).state != target.LOST)
        steps = api.Kill(target=name).target.end.steps
        run.popen.wait()
        hits, dropped = all_hits(api, name)
        had = [event["step"] for event in run.events if event["event"] == "hit"]  # by its own account
        assert len(had) >= steps > KILLS and had == list(range(len(had)))
        assert sum(hit.count for hit in hits) + dropped == len(had)
        for hit, later in itertools.pairwise(hits):
            assert hit.summary.min == hit.position.step + 1
            assert later.position.step >= hit.position.step + hit.count
        only(rig.json("run", program, "--steps", steps, "--output", "alone.npz"), "end")
        watched, alone = np.load(rig.folder / f"{name}.npz"), np.load(rig.folder / "alone.npz")
        assert watched["walked"].tobytes() == alone["walked"].tobytes()
