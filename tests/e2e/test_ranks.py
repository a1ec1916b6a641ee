"""How the CLI shows a job. Its ranks are scripted; tests/server/hub/job_test.c plays out their control."""

import queue
import subprocess
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from harness import eventually, only

PROTO = Path(__file__).parents[2] / "proto"


@pytest.fixture
def attach(api, tmp_path):
    """Gives a function that attaches a rank, which in turn gives one that sends its progress."""
    schema = tmp_path / "link.bin"
    subprocess.run(
        ["protoc", "-I", PROTO, "--include_imports", "-o", schema, "graphstep/v1/link.proto"], check=True
    )
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(schema.read_bytes()).file:
        pool.Add(file)
    report = message_factory.GetMessageClass(pool.FindMessageTypeByName("graphstep.v1.Report"))
    links = []

    def attach_rank(rank):
        reports = queue.Queue()
        member = {"job": "job", "rank": rank, "ranks": 2}
        reports.put(report(hello={"id": f"id{rank}", "name": "train", "member": member}))
        dial = api.channel.stream_stream("/graphstep.v1.Link/Attach", report.SerializeToString)
        links.append((reports, dial(iter(reports.get, None))))
        return lambda **progress: reports.put(report(progress=progress))

    yield attach_rank
    for reports, call in links:
        call.cancel()
        reports.put(None)


def hit(number, step, tensor):
    fields = {"position": {"step": step, "root": "net"}, "summary": {}, "count": 1, "group": 1}
    return {"number": number, "hit": fields | {"watch": "nan", "tensor": tensor}}


def test_ranks_and_who_waits(served, attach):
    at = {"step": 4, "root": "net", "node": "log", "op": "Log"}
    stop = {"number": 2, "stop": {"number": 1, "reason": "hit", "position": at}}
    attach(1)(events=[hit(1, 4, "logged"), stop], collectives=8)
    eventually(lambda: served.json("targets"))
    attach(0)(events=[hit(1, 4, "reduced")], position={"step": 4, "root": "net"}, collectives=9)
    eventually(lambda: served.json("targets")[0].get("waiting"))

    ranks = served.json("targets")
    assert [(t["name"], t["rank"], t["ranks"], t["state"], t["waiting"]) for t in ranks] == [
        ("train/0", 0, 2, "running", True),
        ("train/1", 1, 2, "stopped", False),
    ]
    where = served.json("where")
    assert only(where, "stop")["rank"] == 1 and where[1:] == ranks
    assert served.json("where", "--target", "train/0") == ranks
    for text in served.text("targets"), served.text("where", "--target", "train"):
        assert "train/0  waiting" in text and "in a collective" in text and "train/1  stopped" in text

    assert [(each["rank"], each["tensor"]) for each in served.json("hits")] == [(1, "logged"), (0, "reduced")]
    assert "logged" in (text := served.text("hits")) and "reduced" in text
    assert only(served.json("hits", "--target", "train/0"), "hit")["tensor"] == "reduced"
