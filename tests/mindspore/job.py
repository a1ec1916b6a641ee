"""A stand-in for a MindSpore job, with the real client's habits: it ignores `run_steps`, leaves `finished`
unset on a lone graph, sends statistics without names, and matches no scopes. What would crash or end a real
one is an AssertionError here."""

import threading

import grpc
import numpy as np

from mindspore.network import DTYPES, Network, evaluation_graphs, training_graph
from mindspore.wire import Float32, Message, pack

CHUNK_BYTES = 40  # for the real 3 MiB, so that small things come in pieces too
PARAMETERS = {
    **dict.fromkeys([0, 1, 2, 13], []),
    **dict.fromkeys([11, 12], ["param"]),
    15: ["abs_mean_gt", "max_gt", "min_gt", "mean_gt"],
    16: ["abs_mean_lt", "max_lt", "min_lt", "mean_lt"],
    17: ["zero_percentage_ge"],
    18: ["abs_mean_update_ratio_gt", "epsilon"],
    19: ["abs_mean_update_ratio_lt", "epsilon"],
    20: ["rtol", "atol", "equal_nan"],
    21: [
        "range_start_inclusive",
        "range_end_inclusive",
        "range_percentage_lt",
        "range_percentage_gt",
        "max_min_lt",
        "max_min_gt",
    ],
}


class Exit(Exception):
    pass


def judge(condition, enabled, x, previous):
    """Whether it hits, or else the code of an error, which is sent as a hit is."""
    x = np.asarray(x, np.float64)
    if condition in (0, 1, 2, 13):
        return bool({0: np.isnan(x), 1: np.isinf(x), 2: x == 65504, 13: ~np.isfinite(x)}[condition].any())
    if not np.isfinite(x).all():
        return 1 if np.isnan(x).any() else 2
    if condition in (18, 19, 20) and previous is None:
        return 4
    if condition == 20:
        return bool(np.allclose(x, previous, enabled.get("rtol", 1e-5), enabled.get("atol", 1e-8)))
    low, high = enabled.get("range_start_inclusive", -np.inf), enabled.get("range_end_inclusive", np.inf)
    statistics = {
        "max": x.max(),
        "min": x.min(),
        "mean": x.mean(),
        "max_min": np.ptp(x),
        "abs_mean": abs(x).mean(),
        "sd": x.std(ddof=1) if x.size > 1 else 0,
        "zero_percentage": 100 * (x == 0).mean(),
        "range_percentage": 100 * ((low <= x) & (x <= high)).mean(),
        "abs_mean_update_ratio": previous is not None
        and abs(x - previous).mean() / (abs(previous).mean() + 1e-9),
    }
    relations = {"gt": np.greater, "lt": np.less, "ge": np.greater_equal}
    named = {
        {"param": "sd_gt" if condition == 11 else "sd_lt"}.get(name, name): v for name, v in enabled.items()
    }
    return any(
        relations[n[-2:]](statistics[n[:-3]], value) for n, value in named.items() if n[-2:] in relations
    )


class Job(threading.Thread):
    """Runs the roots that `schedule` lists. `greets=False` is a job that greeted an earlier server;
    `old=True` answers every view with elements."""

    def __init__(self, address, schedule, backend="GPU", spoil=None, greets=True, old=False, **settings):
        super().__init__(daemon=True)
        self.channel = grpc.insecure_channel(
            address, [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        )
        self.schedule, self.backend, self.greets, self.old = schedule, backend, greets, old
        self.network = Network(spoil, **settings)
        self.watchpoints, self.conditions, self.views = {}, set(), []
        self.captured, self.previous, self.checked, self.claimed_bytes = {}, {}, set(), {}
        self.step, self.root, self.previous_root, self.kernel = 0, 0, None, ""
        self.level, self.has_run, self.outcome, self.between_runs = "step", False, None, lambda: None

    def call(self, method, fields):
        kind = self.channel.stream_unary if isinstance(fields, list) else self.channel.unary_unary
        request = iter([pack(each) for each in fields]) if isinstance(fields, list) else pack(fields)
        reply = Message(kind(f"/debugger.EventListener/{method}")(request))  # gRPC refuses more than 4 MiB
        assert reply.number(1) == 0, "a status other than OK"
        return reply

    def status(self):
        return {1: f"0:{self.root}", 2: self.step, 3: self.backend, 4: self.kernel}

    def send_graphs(self, graphs):
        pieces = []
        for data in map(pack, graphs):
            pieces += [{1: data[at : at + CHUNK_BYTES]} for at in range(0, len(data), CHUNK_BYTES)]
            if len(graphs) > 1:
                pieces[-1][2] = True
        self.call("SendMultiGraphs" if len(graphs) > 1 else "SendGraph", pieces)

    # ---- Watchpoints

    def set_watchpoint(self, order):
        assert order.number(4) < 2**31, "a negative id"
        if order.number(3):
            self.watchpoints.pop(order.number(4), None)
            return
        [condition] = order.messages(2)
        parameters = condition.messages(4)
        assert [p.text(1) for p in parameters] == PARAMETERS[condition.number(1)], (
            "a short or disordered list"
        )
        enabled = {p.text(1): p.number(3) for p in parameters if not p.number(2)}
        assert np.isfinite(list(enabled.values())).all() and not any(p.number(4) for p in parameters)
        self.watchpoints[order.number(4)] = (
            condition.number(1),
            enabled,
            [n.text(1) for n in order.messages(1)],
        )
        self.conditions.add(condition.number(1))

    def spelling(self, owner, names):
        return next((n for n in names if n == owner or ("/" in n and n.rpartition("/")[2] == owner)), None)

    def is_watched(self, kernel, inputs):
        names = [name for _, _, names in self.watchpoints.values() for name in names]
        return kernel in names or any(
            self.spelling(i[:-2], [n for n in names if "/" in n]) for i in inputs if "/" not in i
        )

    def check(self, tensors, at_end, again=False):
        hits = []
        for tensor in tensors:
            (x, root), (owner, _, slot) = self.captured[tensor], tensor.rpartition(":")
            previous = self.previous.get(tensor) if self.previous_root == self.root else None
            for id, (condition, enabled, names) in self.watchpoints.items():
                name = self.spelling(owner, names)
                is_due = self.has_run and root == self.root and (at_end or condition not in (18, 19, 20))
                if not name or not is_due or ((tensor, id) in self.checked and not again):
                    continue
                self.checked.add((tensor, id))
                if verdict := judge(condition, enabled, x, previous):
                    hits.append({1: {1: name, 2: slot, 6: True}, 3: id, 4: 0 if verdict is True else verdict})
        if hits:
            self.call("SendWatchpointHits", hits)
        return hits

    # ---- Views

    def find(self, request, any_root):
        name = f"{request.text(1)}:{request.text(2)}"
        x, root = self.captured.get(name, (None, None))
        if root != self.root and not any_root:
            return None, 0
        x = self.previous.get(name) if request.text(7) == "prev" else x
        return (None, 0) if x is None else (np.asarray(x), self.claimed_bytes.get(name, x.nbytes))

    def view(self, order):
        level, answers = 0 if self.old else order.number(2), []
        self.views += [(level, request.text(1)) for request in order.messages(1)]
        for request in order.messages(1):
            x, size = self.find(request, any_root=level == 0)
            layout = {2: [0]} if x is None else {1: DTYPES[x.dtype.name], 2: list(x.shape), 3: size}
            if level == 0:
                assert size < 2**31, "the elements of 2 GiB"
                name = {1: request.text(1), 2: request.text(2), 7: request.text(7)}
                data = b"" if x is None else x.tobytes()
                more = {} if x is None else {4: list(x.shape), 5: layout[1]}
                answers += [name | more | {3: data[at : at + 20]} for at in range(0, len(data) or 1, 20)]
                answers[-1][6] = True
            elif level == 2:
                answers.append(layout)
            elif x is None:
                answers.append({1: {}, 2: {2: Float32(-3e38), 3: Float32(3e38)}})
            else:  # as late releases do: NaN spreads to all three
                with np.errstate(all="ignore"):
                    extremes = [Float32(f(x.astype(np.float64))) for f in (np.max, np.min, np.mean)]
                counts = [
                    x.size,
                    *map(np.sum, (x < 0, x > 0, np.isnan(x), x == -np.inf, x == np.inf, x == 0)),
                ]
                answers.append({1: layout, 2: dict(enumerate(extremes + counts, 2))})
        self.call(["SendTensors", "SendTensorStats", "SendTensorBase"][level], answers)

    # ---- Running

    def pause(self):
        while True:
            reply = self.call("WaitCMD", self.status())
            assert 6 not in reply, "version_matched in answer to WaitCMD"
            if reply.number(2):
                raise Exit
            for order in reply.messages(4):
                self.set_watchpoint(order)
            for order in reply.messages(5):
                self.view(order)
            for order in reply.messages(3):
                if order.text(1) != "recheck":
                    self.level, self.has_run = order.text(1), True
                    return
                self.check(list(self.captured), at_end=True, again=True)

    def capture_weights(self):
        for name, value in self.network.weights_of(self.root).items():
            if f"{name}:0" in self.captured:
                self.previous[f"{name}:0"] = self.captured[f"{name}:0"][0]
            self.captured[f"{name}:0"] = (value, self.root)

    def run_root(self):
        on_gpu, has_stepped = self.backend == "GPU", False
        for kernel, inputs, outputs in self.network.run(self.root):
            self.kernel = kernel if on_gpu else ""
            if on_gpu and self.level != "node" and not self.is_watched(kernel, inputs):
                continue
            made = {f"{kernel}:{slot}": output for slot, output in enumerate(outputs)}
            for name, value in (inputs | made).items():
                if name[:-2] not in self.network.weights:
                    self.captured.setdefault(name, (value, self.root))
            fed = [name for name in inputs if "/" not in name and name[:-2] not in self.network.weights]
            if on_gpu and (self.check([*fed, *made], at_end=False) or self.level == "node"):
                has_stepped |= self.level == "node"
                self.pause()
        self.capture_weights()
        self.step += on_gpu
        self.check(list(self.captured), at_end=True)
        if not (has_stepped and self.level == "node"):
            self.pause()
        self.step += not on_gpu
        self.captured = {name: x for name, x in self.captured.items() if name[:-2] in self.network.weights}
        self.checked.clear()

    def train(self):
        self.call("SendHeartbeat", {1: "Debugger is alive", 2: 30})
        if self.greets:
            assert self.call("SendMetadata", self.status() | {6: 1, 7: "2.0.0"})[6] == [1]
        sent = set()
        for root in self.schedule:
            self.root = root
            if root not in sent and self.greets:
                sent.add(root)
                self.send_graphs(evaluation_graphs(self.backend != "GPU") if root else [training_graph()])
                self.capture_weights()
                self.pause()
            self.run_root()
            self.previous_root = root
            self.between_runs()
        assert 6 not in self.call("SendMetadata", self.status() | {5: True})

    def run(self):
        try:
            self.train()
            self.outcome = "done"
        except Exit:
            self.outcome = "exit"
        except (grpc.RpcError, ValueError):
            self.outcome = "cut off"
        except Exception as error:
            self.outcome = error
        self.channel.close()

    def finish(self):
        self.join(60)
        return self.outcome
