"""A target, a server and a client on hosts of their own: network namespaces that reach only each other."""

import os
import shutil
import socket
import subprocess
import time

import numpy as np
import pytest
from certificates import issue
from harness import GRAPHSTEP, PATIENCE_S, TOKEN, Rig, eventually, node, only, save_model, value
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

IP = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
HOSTS = {"server": "10.7.0.1", "target": "10.7.0.2", "client": "10.7.0.3"}
EVERYWHERE = ("--listen", "0.0.0.0:0", "--web", "0.0.0.0:0")


def namespace(host):
    return f"graphstep-{os.getpid()}-{host}"


def ip(host, command):
    subprocess.run([IP, "-n", namespace(host), *command.split()], check=True)


class Network(Rig):
    """Commands run on the client's host, unless `on` names another. The server's has the switch."""

    def start(self, *arguments, on="client", **variables):
        return super().start("netns", "exec", namespace(on), GRAPHSTEP, *arguments, program=IP, **variables)

    def wire(self):
        ip("server", "link add name eth0 type bridge")
        for host, address in HOSTS.items():
            if host != "server":
                ip("server", f"link add name {host} type veth peer name eth0 netns {namespace(host)}")
                self.heal(host)
                ip("server", f"link set dev {host} up")
            ip(host, f"address add {address}/24 dev eth0")
            ip(host, "link set dev eth0 up")
            ip(host, "link set dev lo up")

    def cut(self, host):
        """Its cable stays in, so packets vanish and nobody is told."""
        ip("server", f"link set dev {host} nomaster")

    def heal(self, host):
        ip("server", f"link set dev {host} master eth0")

    def states(self):
        return {target["name"]: target["state"] for target in self.json("targets")}


@pytest.fixture
def network(tmp_path):
    made, added = Network(tmp_path), []
    try:
        for host in HOSTS:
            adding = subprocess.run(
                [IP, "netns", "add", namespace(host)], capture_output=True, text=True, check=False
            )
            if adding.returncode:  # a run that CI passes must have run these
                give_up = pytest.fail if os.environ.get("CI") else pytest.skip
                give_up(f"network namespaces are not permitted here: {adding.stderr.strip()}")
            added.append(host)
        made.wire()
        yield made
    finally:
        try:
            made.close()
        finally:
            for host in added:
                subprocess.run([IP, "netns", "delete", namespace(host)], check=True)


def test_listening_beyond_loopback_needs_tls_or_the_flag(network):
    tls = issue(network.folder, "server", f"IP:{HOSTS['server']}")
    local = ("--listen", "127.0.0.1:0", "--web", "127.0.0.1:0")
    for flags in [
        ("--listen", "0.0.0.0:0"),
        ("--web", f"{HOSTS['server']}:0"),
        ("--mindspore", "0.0.0.0:0"),
        ("--mindspore", "0.0.0.0:0", *tls),
    ]:
        refusal = network.error("serve", *local, *flags, status=2, on="server")
        assert f"{flags[0]} {flags[1]}" in refusal and "--insecure" in refusal
    server = network.start("serve", *EVERYWHERE, "--insecure", "--json", on="server")
    port = server.first_event()["grpc"].split(":")[1]
    assert "nothing on it is encrypted" in server.err
    assert network.json("targets", "--server", f"{HOSTS['server']}:{port}") == []


def test_a_cut_and_a_heal(network):
    one = np.ones(1, np.float32)
    nodes = [node("Neg", ["one"], "y", "neg")]
    save_model(network.folder / "net.onnx", nodes, [], [value("y", [1])], {"one": one})
    tls = issue(network.folder, "server", f"IP:{HOSTS['server']}")
    network.environment["GRAPHSTEP_CA"] = "server.pem"
    network.connect(network.start("serve", *EVERYWHERE, *tls, "--json", on="server"))
    assert network.grpc.startswith(f"tls://{HOSTS['server']}:")
    network.json("watch", "add", "min < 0 and step < 40 on y")

    def launch(name, on, *flags):
        token = network.text("token", "target").strip()
        flags = ("--server", network.grpc, "--name", name, "--steps", 10**12, "--json", *flags)
        return network.start("run", "net.onnx", *flags, on=on, GRAPHSTEP_TOKEN=token)

    launch("parked", "target")
    launch("resting", "client")
    launch("running", "client", "--no-wait", "--on-hit", "continue")
    eventually(lambda: len(network.states()) == 3)
    patient = network.start("continue", "--target", "running")
    stranded = network.start("continue", "--target", "running", on="target")
    # Each stop times out, so this one has a hit every half second: before the cut, and during it.
    busy = launch("busy", "target", "--stop-timeout", "500ms")
    eventually(
        lambda: "busy" in network.states() and len(network.json("hits", "--all", "--target", "busy")) >= 4
    )

    network.cut("target")
    cut_at = time.monotonic()
    eventually(lambda: network.states()["busy"] == network.states()["parked"] == "lost")
    assert time.monotonic() - cut_at < 60
    assert len(network.json("hits", "--all", "--target", "busy")) < 40
    assert "lost the server" in stranded.finish(1).err
    eventually(lambda: sum(event["event"] == "hit" for event in busy.events) == 40)
    time.sleep(max(0, cut_at + 40 - time.monotonic()))  # past every timeout, and gRPC's patience with pings

    network.heal("target")
    expected = {"busy": "running", "parked": "stopped", "resting": "stopped", "running": "running"}
    eventually(lambda: network.states() == expected)
    hits = network.json("hits", "--all", "--target", "busy")
    assert [(hit["step"], hit["count"]) for hit in hits] == [(step, 1) for step in range(40)]
    for name in "parked", "resting":
        assert only(network.json("continue", "--target", name), "stop")["step"] == 0
    network.json("pause", "--target", "running")
    assert "Paused" in patient.finish().out


def test_a_quiet_websocket_is_pinged_before_a_proxy_would_close_it(served):
    host, port = served.web.split(":")
    client = ClientProtocol(parse_uri(f"ws://{served.web}/ws"))
    with socket.create_connection((host, port), PATIENCE_S) as connection:

        def exchange():
            connection.sendall(b"".join(client.data_to_send()))
            client.receive_data(connection.recv(4096))
            return [event.opcode for event in client.events_received() if isinstance(event, Frame)]

        client.send_request(client.connect())
        exchange()
        client.send_binary(bytes([0x0A, len(TOKEN)]) + TOKEN.encode())  # a ClientFrame with the token
        assert exchange() == [Opcode.BINARY]
        assert exchange() == [Opcode.PING]
