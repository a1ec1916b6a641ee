import shutil

from mindspore.dumps import write_dump
from mindspore.network import put

PARTS = [
    "graphs/ms_output_trace_code_graph_0.pb",
    "execution_order/ms_execution_order_graph_0.csv",
    "execution_order/ms_global_execution_order_graph_0.csv",
    ".dump_metadata/data_dump.json",
    "Net/0/0/statistic.csv",
    "Net/0/1/mapping.csv",
    "Net/0/1/12345.npy",
]


def seeds(folder):
    """The dump has a run of statistics, and then one of files."""
    for name in ("dump", "statistics"):
        shutil.rmtree(folder / name, ignore_errors=True)
    rank = write_dump(folder / "dump", [0, 0], put(1, 0), skip=[0]) / "rank_0"
    (write_dump(folder / "statistics", [0], saved="statistic") / "rank_0/Net/0/0").rename(rank / "Net/0/0")
    [log] = rank.glob("Net/0/1/Log.*output*")
    (rank / PARTS[5]).write_text(f"12345.npy,{log.name}\n")
    log.rename(rank / PARTS[6])
    for number, part in enumerate(PARTS):
        yield bytes([number]) + (rank / part).read_bytes()
    yield bytes([0])
    yield bytes([2]) + b"0\n1\n1\n0\n"
    yield bytes([7]) + f"{log.name}\nParameter.fc.weight.0.0.5.output.0.ND.npy\nA.B-op1.1.2.3".encode()
