"""Dialogues in which every order is followed by an answer that may fit it."""

import numpy as np
from mindspore.network import GRADIENT, LOG, MATMUL, RELU, UPDATE, evaluation_graphs, training_graph
from mindspore.wire import Float32, pack

COMMAND, QUERY, STATUS, WAIT, GRAPH, TENSORS, LAYOUTS, DESCRIBED, HITS = range(9)
WATCHES = [
    "fault",
    "overflow",
    "nan or absmax > 1 for 2 steps",
    "change > 0 or not within(0, 1) < 5%",
    "std < 9",
]


def message(sort, *messages):
    return (
        bytes([sort]) + b"".join(len(data).to_bytes(2) + data for data in map(pack, messages)) + b"\xff\xff"
    )


def dialogue(backend, watch, sort):
    def wait(step, root=0, kernel=""):
        return message(WAIT, {1: f"0:{root}", 2: step, 3: backend, 4: kernel})

    def resume(mode, stops, **node):
        return message(COMMAND, {2: 1, 3: stops, 6: {2: mode, 3: 2, 5: node.get("to", "")}})

    layout = {1: 11, 2: [3, 2], 3: 24}
    elements = np.float32([1, np.nan, 0, np.inf, -1, 2]).tobytes()
    answer = {
        TENSORS: message(TENSORS, {3: elements[:9], 4: [3, 2], 5: 11}, {3: elements[9:], 6: True}),
        LAYOUTS: message(LAYOUTS, layout),
        DESCRIBED: message(DESCRIBED, {1: layout, 2: {2: Float32(2), 3: Float32(-1), 5: 6, 8: 1, 10: 1}}),
    }[sort]
    rules = [{1: {1: 1, 2: watch}}, {2: {1: 1, 2: "**", 3: "nan"}}, {3: {1: 1, 4: LOG}}]
    owners = ("Default/fc.weight", LOG, MATMUL, RELU, GRADIENT, UPDATE)
    hits = message(HITS, *({1: {1: owner, 2: "0"}, 3: 1 + i % 2} for i, owner in enumerate(owners)))
    queries = [
        {1: {2: {1: "fc.weight", 3: 2}}},
        {2: {2: {1: "Log-op0"}}},
        {5: {2: "graph_0"}},
        {6: {2: {1: GRADIENT}}},
    ]
    return b"".join([
        message(STATUS, {3: backend, 7: "2.0"}),
        message(GRAPH, training_graph()),
        wait(0),
        message(COMMAND, {4: {1: rules}}),
        resume(1, 1),
        (answer + wait(0)) * 12,
        hits,
        (answer + wait(0, kernel=MATMUL)) * 12,
        *(message(QUERY, {2: 2, 11: query}) for query in queries),
        message(COMMAND, {2: 3, 10: {}}),
        resume(6, 9, to=UPDATE),
        hits,
        (answer + wait(1, kernel=UPDATE)) * 12,
        resume(5, 9),
        message(GRAPH, *evaluation_graphs(backend != "GPU")),
        (hits + answer + wait(2, 1)) * 2,
        resume(0, 9) * 6,
        message(COMMAND, {9 if sort == LAYOUTS else 8: {}}),
        message(STATUS, {5: True}),
    ])  # fmt: skip


def seeds(folder):
    for backend in ("GPU", "Ascend"):
        for watch in WATCHES:
            for sort in (TENSORS, LAYOUTS, DESCRIBED):
                yield dialogue(backend, watch, sort)
