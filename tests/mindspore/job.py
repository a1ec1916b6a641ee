"""A stand-in for a MindSpore job, which follows the source of the real client in releases 1.10 to 2.2: its
debugger.cc, debugger_utils.cc, debug_services.cc, tensor_load.h and debug_actor.cc. What would crash or end a
real one is an AssertionError here. real/test_real_job.py holds the real client to the same answers."""

import threading

import grpc
import numpy as np

from mindspore.network import DTYPES, Network, evaluation_graphs, operand_names, training_graph
from mindspore.wire import Float32, Message, pack

CHUNK_BYTES = 40  # for the real 3 MiB, so that small things come in pieces too
PARAMETERS = {
    **dict.fromkeys([0, 1, 2, 13], []),
    **dict.fromkeys([11, 12], ["param"]),
    14: ["zero_percentage_ge", "max_gt", "min_lt"],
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


class Store:
    """The client's copies of tensors, as NAME:SLOT and NAME:SLOT:prev, each with its root."""

    def __init__(self):
        self.tensors = {}

    def capture(self, name, x, root):
        self.tensors.setdefault(name, (np.asarray(x), root))

    def reload(self, name, x, root):
        if name in self.tensors:
            self.tensors[f"{name}:prev"] = self.tensors[name]
        self.tensors[name] = np.asarray(x), root

    def end_run(self):
        """Only what has been loaded twice is taken for a weight, and kept."""
        self.tensors = {name: x for name, x in self.tensors.items() if f"{name}:prev" in self.tensors}

    def get(self, name):
        return self.tensors.get(name, (None, None))

    def names(self):
        return [name for name in self.tensors if not name.endswith(":prev")]


class Job(threading.Thread):
    """Runs the roots that `schedule` lists. On a GPU, `dumps` has it reload its weights after each run, and
    `counts_first` has it count a run before the pause at its end, as releases before 1.10 do. `greets=False`
    is a job that greeted an earlier server, and `old=True` answers every view with elements."""

    def __init__(
        self,
        address,
        schedule,
        backend="GPU",
        spoil=None,
        dumps=False,
        counts_first=False,
        greets=True,
        old=False,
        **settings,
    ):
        super().__init__(daemon=True)
        self.channel = grpc.insecure_channel(
            address, [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        )
        self.schedule, self.backend, self.greets, self.old = schedule, backend, greets, old
        self.reloads, self.counts_first = dumps or backend != "GPU", counts_first
        self.network, self.store = Network(spoil, **settings), Store()
        self.graphs = {0: [training_graph()], 1: evaluation_graphs(sunk=backend != "GPU")}
        self.operands = operand_names(self.graphs[0] + self.graphs[1])
        self.watchpoints, self.conditions, self.checked = {}, set(), set()
        self.claimed_bytes, self.never_captured, self.captures = {}, set(), 0
        self.step, self.root, self.previous_root, self.kernel = 0, 0, None, ""
        self.level, self.stop_at, self.has_run = "step", "", False
        self.outcome, self.between_runs = None, lambda: None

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

    def is_watched(self, kernel):
        names = [name for _, _, names in self.watchpoints.values() for name in names]
        endings = {name.rpartition("/")[2] for name in names if "/" in name}
        return kernel in names or any(operand in endings for operand in self.operands[kernel])

    def check(self, tensors, at_end, again=False):
        hits = []
        for tensor in tensors:
            (x, root), (owner, _, slot) = self.store.get(tensor), tensor.rpartition(":")
            previous = (
                self.store.get(f"{tensor}:prev")[0] if self.previous_root in (None, self.root) else None
            )
            for id, (condition, enabled, names) in self.watchpoints.items():
                name = self.spelling(owner, names)
                is_due = self.has_run != (condition == 14) and (at_end or condition not in (18, 19, 20))
                if (
                    not name
                    or not is_due
                    or root != self.root
                    or ((tensor, id) in self.checked and not again)
                ):
                    continue
                self.checked |= set() if again else {(tensor, id)}
                if verdict := judge(condition, enabled, x, previous):
                    hits.append({1: {1: name, 2: slot, 6: True}, 3: id, 4: 0 if verdict is True else verdict})
        if hits:
            self.call("SendWatchpointHits", hits)
        return hits

    # ---- Views

    def find(self, request, any_root):
        name = f"{request.text(1)}:{request.text(2)}"
        x, root = self.store.get(f"{name}:{request.text(7)}" if request.text(7) else name)
        if x is None or (root != self.root and not any_root):
            return None, 0
        return x, self.claimed_bytes.get(name, x.nbytes)

    def view(self, order):
        level, answers = 0 if self.old else order.number(2), []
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
                    self.level, self.stop_at, self.has_run = order.text(1), order.text(3), True
                    return
                self.check(self.store.names(), at_end=True, again=True)

    def load_weights(self):
        for name, value in self.network.weights_of(self.root).items():
            self.store.reload(f"{name}:0", value, self.root)

    def capture(self, tensors):
        for name, x in tensors.items():
            if name not in self.never_captured:
                self.store.capture(name, x, self.root)
                self.captures += 1

    def run_kernel_on_gpu(self, kernel, inputs, made):
        """Whether a run by kernels has stopped here. A hit at the same kernel takes the place of that."""
        self.kernel, is_watched = kernel, self.is_watched(kernel)
        is_stepped = self.level == "node" and self.stop_at in ("", kernel)
        if is_watched or is_stepped:
            self.capture(
                {f"{name}:0": x for name, x in zip(self.operands[kernel], inputs.values(), strict=False)}
            )
            self.capture(made)
        has_hits = is_watched and self.check(made, at_end=False)
        if has_hits or is_stepped:
            self.pause()
        return is_stepped and not has_hits

    def run_root(self):
        has_stepped = False
        for kernel, inputs, outputs in self.network.run(self.root):
            made = {f"{kernel}:{slot}": output for slot, output in enumerate(outputs)}
            if self.backend == "GPU":
                has_stepped |= self.run_kernel_on_gpu(kernel, inputs, made)
            else:  # a sunk graph gives all its outputs, and none of its inputs
                self.capture(made)
        if self.reloads:
            self.load_weights()
        self.step += self.counts_first
        self.check(self.store.names(), at_end=True)
        if not (has_stepped and self.level == "node"):
            self.pause()
        self.step += not self.counts_first
        self.store.end_run()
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
                self.load_weights()
                self.send_graphs(self.graphs[root])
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
