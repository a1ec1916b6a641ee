"""Writes dumps of the network, in the layouts that MindSpore has used."""

import json
from itertools import count

import numpy as np

from mindspore.network import Network, evaluation_graphs, graph, node, tensor_type, training_graph
from mindspore.wire import pack

HEADINGS = (
    "Op Type,Op Name,Task ID,Stream ID,Timestamp,IO,Slot,Data Size,Data Type,Shape,Max Value,Min Value,"
    "Avg Value,Count,Negative Zero Count,Positive Zero Count,NaN Count,Negative Inf Count,"
    "Positive Inf Count,Zero Count"
)


def row(op, name, time, direction, slot, x, counts):
    cells = [op, name, 0, 0, time, direction, slot, x.nbytes, x.dtype, f'"({",".join(map(str, x.shape))})"']
    if not counts:
        return ",".join(map(str, [*cells, x.max(), x.min()])) + ",\n"
    finite = x[np.isfinite(x)]
    cells += [f(finite) if finite.size else 0 for f in (np.max, np.min, np.mean)]
    cells += [x.size, *map(np.sum, (x < 0, x > 0, np.isnan(x), x == -np.inf, x == np.inf, x == 0))]
    return ",".join(map(str, cells)) + "\n"


def write_graphs(folder, graphs):
    for part in (".dump_metadata", "graphs", "execution_order"):
        (folder / part).mkdir(parents=True)
    (folder / ".dump_metadata/data_dump.json").write_text(
        json.dumps({"common_dump_settings": {"net_name": "Net"}})
    )
    for each in graphs:
        number = each[2].rpartition("_")[2]
        (folder / f"graphs/ms_output_trace_code_graph_{number}.pb").write_bytes(pack({1: 1, 4: each}))
        kernels = [
            n[8]
            for n in each[1]
            if n and n[3] not in ("Load", "TupleGetItem", "UpdateState", "Depend", "MakeTuple")
        ]
        order = "\n".join(["NodeExecutionOrder-FullNameWithScope", *kernels, ""])
        (folder / f"execution_order/ms_execution_order_graph_{number}.csv").write_text(order)


def write_nodes(path, nodes, values):
    """One run of any graph. Each node is its name, operator and operands, and `values` has every tensor."""
    made = {name: tensor_type(*values[name].shape, dtype=values[name].dtype.name) for name, _, _ in nodes}
    kernels = [node(name, op, f"Default/{name}", used, made[name]) for name, op, used in nodes]
    inputs = {name: x.shape for name, x in values.items() if name not in made}
    write_graphs(folder := path / "rank_0", [graph(0, kernels, inputs)])
    (run := folder / "Net/0/0").mkdir(parents=True)
    clock = count(1_700_000_000_000_000)
    for name, op, used in nodes:
        for direction, names in ("input", used), ("output", [name]):
            for slot, each in enumerate(names):
                file = f"{op}.Default_{name}.0.0.{next(clock)}.{direction}.{slot}.DefaultFormat.npy"
                np.save(run / file, values[each])
    return path


def write_dump(
    path,
    schedule,
    spoil=None,
    rank=0,
    saved="tensor",
    inputs=True,
    short_names=False,
    iterations=None,
    skip=(),
    **settings,
):
    """`saved` is "tensor", "statistic", or "extremes" for statistics without counts. `iterations` numbers the
    runs' folders, and `skip` leaves steps out."""
    folder, network, clock = path / f"rank_{rank}", Network(spoil, **settings), count(1_700_000_000_000_000)
    write_graphs(folder, [training_graph(), *(evaluation_graphs(sunk=True) if 1 in schedule else [])])

    for step, root in enumerate(schedule):
        iteration, records = iterations[step] if iterations else step, []
        for kernel, used, made in network.run(root):
            last = kernel.rpartition("/")[2]
            name = (last.partition("-")[0], last if short_names else kernel.replace("/", "_"))
            records += [
                (*name, next(clock), "input", slot, x) for slot, x in enumerate(used.values()) if inputs
            ]
            records += [(*name, next(clock), "output", slot, x) for slot, x in enumerate(made)]
        for name, x in network.weights_of(root).items():
            records.append(
                ("Parameter", name if short_names else name.replace(".", "_"), next(clock), "output", 0, x)
            )
        with (folder / f"execution_order/ms_global_execution_order_graph_{root}.csv").open("a") as history:
            history.write(f"{iteration}\n")
        if step in skip:
            continue
        (run := folder / f"Net/{root}/{iteration}").mkdir(parents=True, exist_ok=True)
        if saved != "tensor":
            headings = HEADINGS if saved == "statistic" else HEADINGS.partition(",Avg")[0]
            rows = [row(*record[:-1], np.asarray(record[-1]), saved == "statistic") for record in records]
            (run / "statistic.csv").write_text("".join([headings, "\n", *rows]))
            continue
        for op, name, time, direction, slot, x in records:
            dtype = "" if short_names else f".{x.dtype.name.title()}"
            np.save(run / f"{op}.{name}.0.0.{time}.{direction}.{slot}.DefaultFormat{dtype}.npy", x)
    return path
