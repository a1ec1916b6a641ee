"""What each token allows, and what none does. tests/server/hub/access_test.c has targets that lie."""

import ctypes
import os
import signal
from contextlib import suppress

import grpc
import numpy as np
import programs
import pytest
from clients import Api, Socket, failure
from harness import eventually, free_port, only

PERMISSION_DENIED, UNAUTHENTICATED = 7, 16
LOOKING = {
    *("Subscribe", "CheckWatch", "Survey", "FindNonfinite", "Why", "Extract"),
    *("ListTargets", "ListWatches", "ListPresets", "ListBreakpoints", "ListHits", "ListPins"),
    *(
        "ListRules",
        "GetHealth",
        "GetCaller",
        "GetTarget",
        "GetGraph",
        "GetTimeline",
        "GetHistory",
        "ReadTensor",
        "ReadTile",
        "ReadHistogram",
    ),
}


def refused_methods(api, served, token):
    with Socket(api, served.web, token) as socket:
        for call, method in enumerate(api.methods, 1):
            socket.open(call, method)
        codes = {}
        while len(codes) < len(api.methods):
            frame = socket.receive()
            codes.setdefault(frame.call, frame.code)
    return {method for call, method in enumerate(api.methods, 1) if codes[call] == PERMISSION_DENIED}


def test_an_onlooker_sees_everything_and_changes_nothing(served, api):
    served.json("watch", "add", "nan")
    served.attach(*programs.logarithm(served.folder))
    served.json("continue")
    token = served.text("token", "onlooker").strip()
    looks = [("targets",), ("where",), ("hits",), ("why",), ("print", "product"), ("watch", "list")]
    seen = [served.json(*command) for command in looks]

    assert refused_methods(api, served, token) == set(api.methods) - LOOKING
    onlooker = Api(served.grpc, token)
    for method in set(api.methods) - LOOKING:
        assert failure(getattr(onlooker, method)) == "PERMISSION_DENIED", method
    assert "read-only" in served.error("kill", GRAPHSTEP_TOKEN=token)
    target = ("run", programs.loop(served.folder), "--server", served.grpc)
    assert "read-only" in served.error(*target, GRAPHSTEP_TOKEN=token)
    assert [served.json(*command, GRAPHSTEP_TOKEN=token) for command in looks] == seen

    streams = [client.Subscribe() for client in (api, onlooker, api)]
    assert [next(stream).snapshot.read_only for stream in streams] == [False, True, False]
    onlooker.anonymous.close()


def test_a_target_with_its_own_token_is_debugged_across_a_restart(served, api):
    token = only(served.json("token", "target"), "token")["token"]
    assert refused_methods(api, served, token) == set(api.methods)
    assert "for targets" in served.error("targets", GRAPHSTEP_TOKEN=token)
    served.json("watch", "add", "max == 3 on next")
    run = served.start("run", programs.counter(served.folder), "--server", served.grpc, GRAPHSTEP_TOKEN=token)
    assert only(served.json("continue"), "stop")["step"] == 2
    before = served.json("targets")
    served.server.signal(signal.SIGINT)
    served.server.finish()
    served.serve(listen=served.grpc)
    eventually(lambda: served.json("targets") == before)
    assert only(served.json("print", "count:next"), "tensor")["values"] == [3]
    served.json("continue")
    run.finish(3)


def test_tokens_cannot_be_altered_or_bred(served, api):
    token = served.text("token", "onlooker").strip()
    role, nonce, seal = token.split("-")
    nowhere = ("--server", f"127.0.0.1:{free_port()}")
    foreign = served.text("token", "onlooker", *nowhere, GRAPHSTEP_TOKEN="another server's").strip()
    for wrong in f"target-{nonce}-{seal}", f"{role}-{'x' * len(nonce)}-{seal}", token[:-1], seal, foreign:
        assert "refused the token" in served.error("targets", GRAPHSTEP_TOKEN=wrong)
        with Socket(api, served.web, wrong) as socket:
            assert socket.greeting.code == UNAUTHENTICATED
    assert "read-only" in served.error("token", "target", GRAPHSTEP_TOKEN=token)
    for other in token, "":
        assert "no server at" in served.error("token", "target", *nowhere, GRAPHSTEP_TOKEN=other)
    assert "user, onlooker, target" in served.error("token", "owner", status=2)


def texts_of(descriptor):
    """The path to each string in a request."""
    for field in descriptor.fields:
        if field.type == field.TYPE_STRING:
            yield [field]
        elif field.message_type:
            yield from ([field, *rest] for rest in texts_of(field.message_type))


def test_no_request_names_a_file(served, api):
    """Each string of each request is given a path in turn, while the kernel watches that folder."""
    private = served.folder / "private"
    private.mkdir()
    np.save(private / "x.npy", programs.X)
    program = programs.logarithm(served.folder)
    served.json("watch", "add", "nan")
    served.attach(*program, "--reference", program[0], *programs.FOREVER)
    served.json("continue")
    libc = ctypes.CDLL(None)
    watcher = libc.inotify_init1(os.O_NONBLOCK)
    assert libc.inotify_add_watch(watcher, bytes(private), 0xFFF) > 0

    tried = 0
    for method in api.methods:
        request = api.types(method)[0]
        for fields in texts_of(request.DESCRIPTOR):
            for path in str(private / "x.npy"), "private/new.npy":
                given = path
                for field in reversed(fields):
                    given = {field.name: [given] if field.is_repeated else given}
                if method == "Resume":
                    given["no_wait"] = True
                with suppress(grpc.RpcError):
                    answer = getattr(api, method)(**given)
                    list(answer) if api.methods[method].server_streaming else None
                tried += 1
    assert tried > 100 and api.GetTarget().state in (1, 2)  # it is still live
    with pytest.raises(BlockingIOError):
        os.read(watcher, 4096)
    np.load(private / "x.npy")
    assert os.read(watcher, 4096)
    os.close(watcher)
