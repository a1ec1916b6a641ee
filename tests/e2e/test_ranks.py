"""How the CLI shows a job. Its ranks are scripted; tests/server/hub/job_test.c plays out their control."""

import queue
import subprocess
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from harness import eventually, only

PROTO = Path(__file__).parents[2] / "proto"
GRAPH = {
    "root": "net",
    "values": [{"name": "loss", "kind": "input", "update": -1}],
    "blocks": [{"owner": -1}],
    "last": True,
}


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
        reports.put(report(graph=GRAPH))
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


def test_a_job_is_not_clean_if_any_rank_left_something_unchecked(served, attach):
    def ending(*whats):
        bodies = [{"unchecked": {"what": what, "reason": "why"}} for what in whats]
        bodies.append({"end": {"coverage": {"unchecked": len(whats)}}})
        return [body | {"number": number} for number, body in enumerate(bodies, 1)]

    ranks = attach(0), attach(1)
    ranks[0](events=ending("both"))
    ranks[1](events=ending("both", "one"))
    eventually(lambda: [t["state"] for t in served.json("targets")] == ["ended", "ended"])
    answers = {command: served.json(command) for command in ("where", "pause", "hits")}
    for events in answers.values():
        assert sorted(event["what"] for event in events if event["event"] == "unchecked") == ["both", "one"]
    assert only(answers["where"], "end")["unchecked"] == only(answers["pause"], "end")["unchecked"] == 2


@pytest.mark.parametrize("links", [0, 1])
def test_an_unsure_cause_gives_no_advice(served, attach, links):
    event = hit(1, 4, "logged")
    link = {"role": "origin", "position": {"node": "log"}, "element": {"tensor": "logged"}}
    event["hit"]["cause"] = {"path": [link] * links, "reason": "Lost.", "remedy": "Guess.", "unsure": True}
    attach(0)(events=[event])
    eventually(lambda: served.json("targets"))
    cause = only(served.json("why"), "cause")
    assert cause["unsure"] and "remedy" not in cause
    assert (text := served.text("why")).startswith("Unsure: Lost.") and "Guess" not in text


def test_one_cause_is_one_row_whichever_rank_tells_first(served, attach):
    def caused(number, tensor, is_echo):
        event = hit(number, 4, tensor)
        event["hit"] |= {"group": number, "cause": {"reason": tensor, "from_other_rank": is_echo}}
        return event

    attach(0)(events=[caused(number, f"gradient{number}", True) for number in range(1, 22)])
    eventually(lambda: served.json("targets"))
    attach(1)(events=[caused(1, "batch", False)])
    eventually(lambda: len(served.json("targets")) == 2 and len(served.json("hits")) == 22)
    text = served.text("hits")
    assert text.count("Hit ") == 1 and "batch" in text
    assert "21 more hits with the same cause, which reached other ranks" in text
    assert served.text("hits", "--all").count("Hit ") == 22


def test_a_pin_covers_every_rank(served, api, attach):
    attach(0)()
    eventually(lambda: served.json("targets"))
    served.json("history", "loss")
    late = attach(1)
    late()
    eventually(lambda: len(served.json("targets")) == 2)
    [pin] = api.ListPins(target="train/1").pins
    late(
        events=[
            {"number": 1, "sample": {"pin": pin.id, "point": {"samples": 1, "mean": {"low": 7, "high": 7}}}}
        ]
    )
    eventually(lambda: api.GetHistory(pin=pin.id).points)
    assert only(served.json("history", "loss", "--target", "train/1"), "history")["mean"] == [7, 7]
    served.json("history", "loss", "--unpin")
    assert not api.ListPins(target="train/1").pins
    served.json("history", "loss")
    assert api.ListPins(target="train/1").pins
    served.json("history", "loss", "--unpin", "--target", "train/1")
    served.json("history", "loss", "--target", "train/1")
    assert not api.ListPins(target="train/0").pins


def test_the_state_opens_after_a_pin_on_a_rank_that_was_still_attaching(served, attach):
    attach(1)
    attach(0)()
    eventually(lambda: served.json("targets"))
    served.json("history", "loss")
    served.server.popen.kill()
    served.server.popen.wait()
    served.serve()
    assert [each["name"] for each in served.json("targets")] == ["train/0"]
    assert only(served.json("history"), "pin")["tensor"] == "loss"
