"""The API through grpcio."""

import numpy as np
import programs
from clients import failure
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2
from harness import eventually

RUNNING, STOPPED, ENDED = 1, 2, 3


def test_reflection_and_health(api):
    assert {"graphstep.v1.Debugger", "grpc.health.v1.Health"} <= set(api.reflection.get_services())
    request, response = reflection_pb2.ServerReflectionRequest, reflection_pb2.ServerReflectionResponse
    path = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    ask = api.channel.stream_stream(path, request.SerializeToString, response.FromString)
    symbols = ["graphstep.v1.Debugger.Resume", "graphstep.v1.Nothing"]
    answers = [
        a.WhichOneof("message_response") for a in ask(request(file_containing_symbol=s) for s in symbols)
    ]
    assert answers == ["file_descriptor_response", "error_response"]
    health = health_pb2_grpc.HealthStub(api.channel)
    assert health.Check(health_pb2.HealthCheckRequest()).status == health_pb2.HealthCheckResponse.SERVING
    assert failure(health.Check, request=health_pb2.HealthCheckRequest(service="other")) == "NOT_FOUND"


def test_every_method_is_served_and_needs_the_token(api):
    for method in api.methods:
        path = f"/graphstep.v1.Debugger/{method}"
        assert failure(api.anonymous.unary_stream(path), request=b"") == "UNAUTHENTICATED"
        assert failure(api.channel.unary_stream(path), request=b"\xff") == "INVALID_ARGUMENT"
    for path in "/grpc.health.v1.Health/Check", "/graphstep.v1.Link/Attach", "/graphstep.v1.Link/Answer":
        assert failure(api.anonymous.unary_stream(path), request=b"") == "UNAUTHENTICATED"
    assert failure(api.channel.unary_stream("/graphstep.v1.Debugger/Guess"), request=b"") == "UNIMPLEMENTED"


def test_every_client_sees_the_same_events(served, api):
    streams = [api.Subscribe(), api.Subscribe()]
    assert [next(stream).snapshot.grpc_address for stream in streams] == [served.grpc] * 2
    api.AddWatch(text="nan on logged")
    served.launch(*programs.logarithm(served.folder))
    outcome = api.Resume(attach_timeout_s=30)
    assert list(outcome.target.stop.hits) == [outcome.hits[0].id]
    assert api.Resume().target.state == ENDED
    seen = [[], []]
    for stream, events in zip(streams, seen, strict=True):
        while not events or events[-1].target.state != ENDED:
            events.append(next(stream))
    assert [e.SerializeToString() for e in seen[0]] == [e.SerializeToString() for e in seen[1]]
    assert [e.sequence for e in seen[0]] == list(range(1, len(seen[0]) + 1))
    assert [e.hit.tensor for e in seen[0] if e.HasField("hit")] == ["logged"]
    assert next(api.Subscribe()).snapshot.hits[0].id == outcome.hits[0].id


def test_resuming_a_target_that_has_ended_gives_its_end(served, api):
    assert failure(api.Resume, attach_timeout_s=0.2) == "NOT_FOUND"
    served.launch(programs.counter(served.folder), "--no-wait").finish()
    ended = api.Resume(attach_timeout_s=0.2).target
    assert ended.end.steps == 10
    assert api.Resume(target=ended.id, attach_timeout_s=1000).target == ended


def test_reductions_match_numpy(served, api):
    array = np.random.default_rng(1).normal(size=(64, 96)).astype(np.float32)
    array[40, 50] = np.nan
    served.attach(programs.holding(served.folder, array))
    tensor = {"name": "t"}
    tile = api.ReadTile(tensor=tensor, max_rows=8, max_columns=12)
    cells = array.reshape(8, 8, 12, 8)
    np.testing.assert_array_equal(tile.max, np.nanmax(cells, axis=(1, 3)).ravel())
    assert list(tile.nan) == list(np.isnan(cells).sum(axis=(1, 3)).ravel()) and not tile.posinf
    counts, _ = np.histogram(array[np.isfinite(array)].astype(float), bins=10)
    assert list(api.ReadHistogram(tensor=tensor, bins=10).counts) == list(counts)
    assert list(api.FindNonfinite(tensor=tensor, start=6000).index) == [40, 50]
    assert not api.FindNonfinite(tensor=tensor | {"slice": ":40"}).found
    assert b"".join(c.data for c in api.ReadTensor(tensor=tensor, max_elements=5)) == array[0, :5].tobytes()
    assert failure(api.ReadHistogram, tensor=tensor, bins=5000) == failure(api.ReadTile) == "INVALID_ARGUMENT"


def test_graph_survey_and_timeline(served, api):
    run = served.attach(programs.counter(served.folder), "--watch", "max == 8 on next")
    api.Resume()
    [graph] = api.GetGraph(root="count")
    names = [value.name for value in graph.values]
    assert [[names[i] for i in node.inputs] for node in graph.nodes] == [["n", "one"], ["next"]]
    [survey] = api.Survey(root="count")
    assert dict(zip(survey.values, survey.summaries, strict=True))[names.index("next")].max == 8
    api.Resume()
    run.finish(3)
    timeline = api.GetTimeline()
    assert {(s.root, s.first, s.last, s.stride) for s in timeline.spans} == {
        ("count", 0, 9, 1),
        ("report", 0, 9, 3),
    }
    assert [(m.root, m.first_step, m.hits) for m in timeline.marks] == [("count", 7, 1)]
    assert failure(api.GetGraph) == "INVALID_ARGUMENT"


def test_a_watch_is_checked_without_being_added(served, api):
    served.attach(*programs.logarithm(served.folder))
    assert api.CheckWatch(text="nan kind activation").matches == 3
    check = api.CheckWatch(text="nan or absmx > 1")
    assert (check.error_offset, check.error_length) == (7, 5)
    assert not api.ListWatches().watches


def test_a_stalled_read_holds_up_nothing_and_is_not_buffered(served, api):
    count = 48 << 20
    served.attach(programs.ramp(served.folder, count))
    api.Resume(mode="OVER")
    before = served.server.resident_mib()
    stalled = api.ReadTensor(tensor={"name": "ramp"})
    assert list(next(stalled).info.shape) == [count]
    for _ in range(20):
        assert api.FindNonfinite(tensor={"name": "ramp", "slice": ":1000000"}).found is False
    assert served.server.resident_mib() - before < 96
    assert b"".join(chunk.data for chunk in stalled) == np.arange(count, dtype=np.int32).tobytes()


def test_a_flood_of_hits_is_all_counted(served, api):
    deaf = api.Subscribe()
    next(deaf)
    api.AddWatch(text="max > 0 on next")
    steps = 60_000
    target = served.start(
        "run",
        programs.counter(served.folder),
        "--server",
        served.grpc,
        "--no-wait",
        "--on-hit",
        "continue",
        "--steps",
        steps,
    )
    target.finish(3)
    assert api.ListWatches().watches[0].hits == steps
    kept, page = [], api.ListHits()
    while page.hits:
        kept += page.hits
        page = api.ListHits(after_id=kept[-1].id)
    assert kept[0].position.step == 0 and sum(hit.count for hit in kept) + page.dropped == steps
    eventually(lambda: any(ENDED in (e.target.state, *(t.state for t in e.snapshot.targets)) for e in deaf))
