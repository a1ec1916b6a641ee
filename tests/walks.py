"""Seeded random walks through a program, with what every tensor must be at each stop.

The program has a loop, a branch in that, two roots and a shared parameter that is updated. What it
computes, and where each move must stop, are worked out in numpy and from the manual, never by graphstep.

walks.py FOLDER SEED MOVES writes the program, and prints the walk as JSON.
"""

import json
import random
import sys
from pathlib import Path

import numpy as np
import onnx
from graphs import f32, parse

STEPS = 40
WATCH = "change > 0 and (step == 2 or step == 5) on w"
BODY = ["F", "ODD", "T", "R", "GO"]

TRAIN = """g (float[3] x) => (float[3] acc, float[3] next) {
    h = Mul(w, x)
    acc = Loop(trips, yes, h) <body = b (int64 i, bool c, float[3] a) => (bool go, float[3] r) {
        f = Cast<to=1>(i)
        odd = Equal(f, one)
        t = If(odd) <then_branch = u () => (float[3] up) { up = Add(a, f) },
                     else_branch = d () => (float[3] down) { down = Sub(a, w) }>
        r = Add(t, t)
        go = Identity(c)
    }>
    next = Add(w, one)
}"""
LOOK = "g (float[3] e) => (float[3] z) { s = Sub(e, w) z = Neg(s) }"
OPERANDS = {
    "H": "w x h",
    "ACC": "h acc",
    "F": "i f",
    "ODD": "f odd",
    "T": "odd t",
    "UP": "a f up",
    "DOWN": "a w down",
    "R": "t r",
    "GO": "",
    "NEXT": "w next",
    "S": "e w s",
    "Z": "s z",
}
TENSORS = {
    "train": ["w", "x", "h", "a", "i", "f", "odd", "t", "up", "down", "r", "acc", "next"],
    "look": ["w", "e", "s", "z"],
}


def write(folder, trips, every):
    w = f32(0, 1, 2)
    onnx.save(parse(TRAIN, w=w, trips=trips, yes=True, one=f32(1)), folder / "train.onnx")
    onnx.save(parse(LOOK, w=w), folder / "look.onnx")
    train = {"model": "train.onnx", "inputs": {"x": {"value": 3}}, "updates": {"w": "next"}}
    look = {"model": "look.onnx", "every": every, "inputs": {"e": {"from": "train:acc"}}}
    (folder / "walk.json").write_text(json.dumps({"steps": STEPS, "shared": ["w"], "roots": [train, look]}))
    return str(folder / "walk.json")


class Evaluation:
    """The whole program, as a list of every place at which it could stop. `edits` gives the number that
    fills a tensor, by step, root, name and iteration."""

    def __init__(self, trips, every, edits):
        self.edits, self.places, self.runs, self.taken = edits, [], {}, {}
        self.latest, self.earlier = {"train": {}, "look": {}}, {}
        self.w, self.updated = f32(0, 1, 2), False
        for self.step in range(STEPS):
            self.updated = False
            acc = self.train(trips)
            if self.step % every == 0:
                self.begin("look")
                e = self.store("e", acc)
                s = self.node("S", e - self.w)
                self.node("Z", -s)

    def begin(self, root):
        self.root, self.frames, self.iteration = root, [], None
        self.earlier[root], self.latest[root] = self.latest[root], {}
        self.runs[self.step, root] = self.latest[root]
        if (edit := self.edits.get((self.step, root, "w", None))) is not None:
            self.w, self.updated = np.full_like(self.w, edit), False
        self.taken[self.step, root] = self.w.tolist()

    def store(self, name, array):
        edit = self.edits.get((self.step, self.root, name, self.iteration))
        array = np.asarray(array) if edit is None else np.full_like(array, edit)
        self.latest[self.root][name] = {"values": array.tolist(), "step": self.step, "stale": False}
        if self.iteration is not None:
            self.latest[self.root][name]["iteration"] = self.iteration
        return array

    def mark(self, node, after, updated=False):
        tensors = {}
        for root, latest in self.latest.items():
            older = {name: each | {"stale": True} for name, each in self.earlier.get(root, {}).items()}
            w = {"values": self.w.tolist(), "step": self.step, "stale": False, "updated": self.updated}
            tensors[root] = older | {name: dict(each) for name, each in latest.items()} | {"w": w}
        at = {"step": self.step, "root": self.root, "node": node, "frames": list(self.frames)}
        self.places.append(
            at | {"after": after, "updated": updated, "iteration": self.iteration, "tensors": tensors}
        )

    def node(self, name, array):
        self.mark(name, False)
        return self.store(name.lower(), array)

    def train(self, trips):
        self.begin("train")
        a = self.node("H", self.w * self.store("x", f32(3, 3, 3)))
        self.mark("ACC", False)
        for i in range(trips):
            for each in self.latest["train"].values():
                each["stale"] = "iteration" in each
            self.iteration, self.frames = i, [{"node": "ACC", "iteration": i}]
            a = self.store("a", a)
            f = self.node("F", np.float32(self.store("i", i)))
            odd = self.node("ODD", f == 1)
            self.mark("T", False)
            self.frames.append({"node": "T", "branch": "then" if odd else "else"})
            t = self.node("UP", a + f) if odd else self.node("DOWN", a - self.w)
            self.frames.pop()
            t = self.store("t", t)
            a = self.node("R", t + t)
            self.mark("GO", False)
        self.iteration, self.frames = None, []
        acc = self.store("acc", a)
        self.w, self.updated = self.node("NEXT", self.w + 1), True
        if self.step in (2, 5):
            self.mark("NEXT", True, updated=True)
        return acc


class Walker:
    """Keeps track of where the target must be. Each move gives its command."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.trips, self.every = self.random.choice([3, 4]), self.random.choice([2, 3])
        self.edits, self.at, self.furthest, self.known_hits, self.breakpoint = {}, 0, 0, set(), None
        self.evaluate()

    def evaluate(self):
        self.evaluation = Evaluation(self.trips, self.every, self.edits)
        self.places = self.evaluation.places

    @property
    def here(self):
        return self.places[self.at]

    def run_until(self, has_arrived, by_nodes=False):
        while True:
            self.at += 1
            here = self.here
            self.furthest = max(self.furthest, here["step"])
            if here["updated"]:
                was_known = here["step"] in self.known_hits
                self.known_hits.add(here["step"])
                if not (was_known and by_nodes):
                    return
            elif (here["node"], here["iteration"]) == self.breakpoint or has_arrived(here):
                return

    def step(self):
        depth = len(self.here["frames"])
        self.run_until(lambda there: len(there["frames"]) <= depth, by_nodes=True)
        return ["step"]

    def into(self):
        self.run_until(lambda _: True, by_nodes=True)
        return ["step", "--into"]

    def out(self):
        start = self.here
        run = start["step"], start["root"]
        self.run_until(lambda at: len(at["frames"]) < len(start["frames"]) or (at["step"], at["root"]) != run)
        return ["step", "--out"]

    def resume(self):
        self.run_until(lambda _: False)
        return ["continue"]

    def back(self):
        if not self.at:
            return self.step()
        depth = len(self.here["frames"])
        self.at -= 1
        while self.here["after"] or len(self.here["frames"]) > depth:
            self.at -= 1
        return ["back"]

    def start_of(self, step):
        return next(i for i, place in enumerate(self.places) if place["step"] == step)

    def back_steps(self):
        count = self.random.randint(1, 3)
        self.at = self.start_of(max(self.here["step"] - count, 0))
        return ["back", "--steps", count]

    def goto(self):
        step = self.random.randint(0, min(self.furthest + 3, 8))
        if step <= self.furthest:
            self.at = self.start_of(step)
        else:
            self.run_until(lambda there: there["step"] >= step)
        return ["goto", "--step", step]

    def set(self):
        """Only what this iteration has computed, so that every edit so far is behind it or forgotten."""
        here, number = self.here, self.random.randint(-9, 9)
        own = here["tensors"][here["root"]]
        names = [
            name for name in ("w", "x", "h", "a", "t", "r", "s") if not own.get(name, {"stale": 1})["stale"]
        ]
        if here["updated"]:
            return self.back()
        name = self.random.choice(names)
        run = here["step"], here["root"] == "look"

        def is_behind(step, root, name, iteration):
            made = own.get(name, {"stale": True})
            is_made = not made["stale"] or (made.get("step") == step and "iteration" in made)
            in_this_run = is_made and (iteration is None or iteration <= made["iteration"])
            return (step, root == "look") < run or ((step, root == "look") == run and in_this_run)

        self.edits = {place: number for place, number in self.edits.items() if is_behind(*place)}
        self.edits[here["step"], here["root"], name, own[name].get("iteration")] = number
        self.furthest = here["step"]
        self.known_hits = {step for step in self.known_hits if (step, False) < run}
        self.evaluate()
        return ["set", f"{here['root']}:{name}", number]

    def choose_breakpoint(self):
        self.breakpoint = self.random.choice(BODY), self.random.randrange(self.trips)
        return self.breakpoint

    def as_whole(self, step, root):
        """What `--step` must give."""
        run = self.evaluation.runs[step, root]
        return run | {"w": {"values": self.evaluation.taken[step, root], "step": step}}


def walk(folder, seed, count):
    """Gives the program's path, and for each move what is to be done and seen."""
    walker = Walker(seed)
    ways = [walker.step, walker.into, walker.back, walker.resume, walker.set] * 2
    ways += [walker.into, walker.out, walker.back_steps, walker.goto, walker.goto]
    moves = []
    for i in range(count):
        move = {"breakpoint": walker.choose_breakpoint()} if i % 8 == 0 else {}
        move["command"] = [str(word) for word in walker.random.choice(ways)()]
        move["stop"] = here = walker.here
        move["operands"] = OPERANDS[here["node"]].split()
        move["plot"] = [walker.evaluation.taken[step, "train"] for step in range(walker.furthest + 2)]
        if here["step"]:
            step = walker.random.randrange(here["step"])
            root = walker.random.choice(["train", "look"]) if step % walker.every == 0 else "train"
            move["past"] = {"step": step, "root": root, "tensors": walker.as_whole(step, root)}
        moves.append(move)
    return {"program": write(folder, walker.trips, walker.every), "watch": WATCH, "moves": moves}


if __name__ == "__main__":
    print(json.dumps(walk(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))))
