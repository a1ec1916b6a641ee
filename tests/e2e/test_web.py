"""The HTTP listener and the websocket."""

import http.client
from pathlib import Path

import numpy as np
import programs
import pytest
from clients import UPGRADE, Socket
from websockets.exceptions import ConnectionClosed


def fetch(rig, path, method="GET", **headers):
    connection = http.client.HTTPConnection(rig.web, timeout=30)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def test_the_page_comes_with_strict_headers(served):
    page = fetch(served, "/")
    assert page.status == 200 and b"<title>graphstep" in page.body
    assert page.getheader("content-type").startswith("text/html")
    policy = page.getheader("content-security-policy")
    assert "default-src 'self';" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert page.getheader("x-content-type-options") == "nosniff"
    assert fetch(served, "/", "HEAD").getheader("content-length") == str(len(page.body))
    assert fetch(served, "/absent.js").status == 404
    assert fetch(served, "/", "POST").status == 405


def test_host_and_origin_are_checked(rig):
    rig.serve("--allow-host", "box.example")
    assert fetch(rig, "/", Host="other.example").status == 403
    assert fetch(rig, "/", Host="localhost:9").status == fetch(rig, "/", Host="box.example").status == 200
    assert fetch(rig, "/ws", **UPGRADE, Origin=f"http://{rig.web}").status == 101
    assert fetch(rig, "/other", **UPGRADE).status == 404
    assert fetch(rig, "/ws", **UPGRADE | {"Upgrade": "unknown"}).status == 403
    for origin in "http://other.example", "null", "http://127.0.0.1:9", "http://" + "a" * 400:
        assert fetch(rig, "/ws", **UPGRADE, Origin=origin).status == 403
    assert fetch(rig, "/ws", **UPGRADE, Host="other.example", Origin="http://other.example").status == 403
    assert (
        fetch(
            rig, "/", Connection="Upgrade, HTTP2-Settings", Upgrade="h2c", **{"HTTP2-Settings": "AAMAAABk"}
        ).status
        == 403
    )


@pytest.mark.skipif(not Path("/proc/net/if_inet6").exists(), reason="this machine has no IPv6")
def test_both_listeners_take_an_ipv6_address(rig):
    rig.connect(rig.start("serve", "--listen", "[::1]:0", "--web", "[::1]:0", "--json"))
    assert rig.web.startswith("[::1]:") and fetch(rig, "/").status == 200
    assert rig.json("targets") == []


@pytest.mark.parametrize("token", ["", "wrong"])
def test_the_socket_needs_the_token(served, api, token):
    with Socket(api, served.web, token) as socket:
        assert (socket.greeting.call, socket.greeting.done, socket.greeting.code) == (0, True, 16)
        with pytest.raises(ConnectionClosed):
            socket.call(1, "AddWatch", text="nan")
    assert not api.ListWatches().watches


def test_a_whole_session_over_the_socket(served, api):
    with Socket(api, served.web) as socket:
        assert (socket.greeting.done, socket.greeting.code) == (True, 0)
        assert socket.call(1, "AddWatch", text="nan")[0][0].id == 1
        served.launch(*programs.logarithm(served.folder))
        [outcome], _ = socket.call(2, "Resume", attach_timeout_s=30)
        assert outcome.target.stop.position.node == "/layer/log"
        chunks, _ = socket.call(3, "ReadTensor", tensor={"name": "product"})
        assert b"".join(chunk.data for chunk in chunks) == (programs.X @ programs.W).tobytes()
        _, last = socket.call(4, "ReadTensor", tensor={"name": "prodcut"})
        assert last.code == 5 and "product" in last.message
        socket.send(call=5, method="../graphstep.v1.Link/Attach")
        assert socket.receive().code == 12


def test_a_cancelled_subscription_goes_quiet(served, api):
    with Socket(api, served.web) as socket:
        socket.open(1, "Subscribe")
        assert api.message("Event").FromString(socket.receive().response).HasField("snapshot")
        api.AddWatch(text="inf")
        assert api.message("Event").FromString(socket.receive().response).watch.text == "inf"
        socket.send(call=1, cancel=True)
        socket.open(2, "AddWatch", text="nan")
        assert [socket.receive().call for _ in range(2)] == [2, 2]


def test_a_small_answer_overtakes_a_large_tensor(served, api):
    count = 16 << 20
    served.attach(programs.ramp(served.folder, count))
    served.json("step")
    with Socket(api, served.web, max_queue=1) as socket:
        socket.open(1, "ReadTensor", tensor={"name": "ramp"})
        frames = [socket.receive()]
        socket.open(2, "GetTarget")
        while not (frames[-1].done and frames[-1].call == 1):
            frames.append(socket.receive())
    assert [frame.call for frame in frames].index(2) < len(frames) / 2
    data = b"".join(api.message("TensorChunk").FromString(f.response).data for f in frames if f.call == 1)
    assert data == np.arange(count, dtype=np.int32).tobytes()


@pytest.mark.parametrize("frame", [b"\xff\xff", b"\0" * (2 << 20)], ids=["malformed", "too large"])
def test_a_bad_frame_closes_only_its_socket(served, api, frame):
    with Socket(api, served.web) as socket, pytest.raises(ConnectionClosed):
        socket.connection.send(frame)
        socket.receive()
    with Socket(api, served.web) as socket:
        assert socket.call(1, "ListTargets")[1].code == 0
