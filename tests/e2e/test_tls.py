"""TLS on both listeners."""

import http.client
import ssl

import grpc
import numpy as np
import programs
import pytest
from certificates import issue, openssl
from clients import UPGRADE, Socket
from harness import PATIENCE_S, TOKEN, Rig, eventually, only

PORTS = ("--listen", "127.0.0.1:0", "--web", "127.0.0.1:0")


@pytest.fixture
def secure(tmp_path):
    """A rig whose server has a chain of two, of which clients know only the root."""
    rig = Rig(tmp_path / "secure")
    rig.folder.mkdir()
    issue(rig.folder, "root")
    issue(rig.folder, "middle", issuer="root")
    flags = issue(rig.folder, "server", "IP:127.0.0.1", issuer="middle")
    with (rig.folder / "server.pem").open("a") as chain:
        chain.write((rig.folder / "middle.pem").read_text())
    rig.environment["GRAPHSTEP_CA"] = "root.pem"
    rig.serve(*flags)
    yield rig
    rig.close()


def test_targets_and_clients(secure):
    assert secure.grpc.startswith("tls://127.0.0.1:")
    values = np.arange(1 << 20, dtype=np.float32)
    secure.attach(programs.holding(secure.folder, values))
    secure.text("print", "t", "--output", "t.npy")
    np.testing.assert_array_equal(np.load(secure.folder / "t.npy"), values)

    credentials = grpc.ssl_channel_credentials((secure.folder / "root.pem").read_bytes())
    address = secure.grpc.removeprefix("tls://")
    with grpc.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
        ask = channel.unary_unary("/graphstep.v1.Debugger/ListTargets")
        assert b"holding" in ask(b"", metadata=[("authorization", f"Bearer {TOKEN}")], timeout=PATIENCE_S)


def test_browsers(secure, api):
    assert secure.url.startswith(f"https://{secure.web}/#token=")
    trust = ssl.create_default_context(cafile=secure.folder / "root.pem")
    trust.set_alpn_protocols(["h2", "http/1.1"])
    connection = http.client.HTTPSConnection(secure.web, context=trust, timeout=PATIENCE_S)
    connection.request("GET", "/")
    assert connection.sock.selected_alpn_protocol() == "http/1.1"
    assert b"<title>graphstep" in connection.getresponse().read()
    connection.close()

    values = np.arange(1 << 20, dtype=np.float32)
    secure.attach(programs.holding(secure.folder, values))
    with Socket(api, secure.web, ssl=trust, origin=f"https://{secure.web}") as socket:
        chunks, _ = socket.call(1, "ReadTensor", tensor={"name": "t"})
        assert b"".join(chunk.data for chunk in chunks) == values.tobytes()
        socket.open(2, "CheckWatch", text="nan on " + "x" * 500_000)  # many TLS records
        assert socket.receive().call == 2


def test_nothing_is_served_without_tls(secure):
    plain = http.client.HTTPConnection(secure.web, timeout=PATIENCE_S)
    for path, headers in ("/", {}), ("/ws", UPGRADE):
        plain.request("GET", path, headers=headers)
        with pytest.raises(ConnectionError):
            plain.getresponse()
        plain.close()


def test_a_clients_mistakes_are_named(secure, served):
    issue(secure.folder, "stranger")
    bare = secure.grpc.removeprefix("tls://")
    for cause, variables in [
        (f"its address is {secure.grpc}", {"GRAPHSTEP_SERVER": bare}),
        ("has no TLS", {"GRAPHSTEP_SERVER": f"tls://{served.grpc}"}),
        ("unknown issuer", {"GRAPHSTEP_CA": ""}),
        ("unknown issuer", {"GRAPHSTEP_CA": "stranger.pem"}),
        ("$GRAPHSTEP_CA: cannot read absent.pem", {"GRAPHSTEP_CA": "absent.pem"}),
        ("root.key holds no certificate", {"GRAPHSTEP_CA": "root.key"}),
    ]:
        assert cause in secure.error("targets", **variables)
    assert "its address is tls://" in secure.error("run", programs.loop(secure.folder), "--server", bare)


def test_a_certificate_for_another_host_serves_debug_but_no_client(rig):
    flags = issue(rig.folder, "server", "DNS:box.example")
    debug = rig.start("debug", *programs.logarithm(rig.folder), *PORTS, *flags, "--no-browser", "--json")
    rig.connect(debug)
    eventually(lambda: any(event["event"] == "hit" for event in debug.events))
    assert only(debug.events, "hit")["watch"] == "fault"
    assert "is not for '127.0.0.1'" in rig.error("targets", GRAPHSTEP_CA="server.pem")


def test_a_servers_mistakes_are_named(rig):
    issue(rig.folder, "a")
    issue(rig.folder, "b")
    openssl(rig.folder, "genrsa -out rsa.key 2048")
    openssl(rig.folder, "pkey -in a.key -aes128 -passout pass:word -out locked.key")
    openssl(rig.folder, "x509 -in a.pem -outform der -out a.der")
    openssl(rig.folder, "x509 -in a.pem -key a.key -days 0 -out old.pem")
    for certificate, key, cause in [
        ("a.pem", "b.key", "the key in b.key does not match"),
        ("a.pem", "rsa.key", "the key in rsa.key does not match"),
        ("a.pem", "absent.key", "--tls-key: cannot read absent.key"),
        ("a.pem", "locked.key", "has a passphrase"),
        ("a.pem", "a.pem", "holds no private key"),
        ("a.key", "a.key", "holds no usable certificate"),
        ("a.der", "a.key", "a.der is not in PEM form"),
        ("old.pem", "a.key", "has expired"),
    ]:
        assert cause in rig.error("serve", *PORTS, "--tls-cert", certificate, "--tls-key", key)
    assert "--tls-key" in rig.error("serve", *PORTS, "--tls-cert", "a.pem", status=2)


def test_one_file_from_windows_may_hold_both(rig):
    issue(rig.folder, "a", "IP:127.0.0.1")
    both = (rig.folder / "a.key").read_bytes() + (rig.folder / "a.pem").read_bytes()
    (rig.folder / "both.pem").write_bytes(b"\xef\xbb\xbf" + both.replace(b"\n", b"\r\n"))
    rig.serve("--tls-cert", "both.pem", "--tls-key", "both.pem")
    assert rig.json("targets", GRAPHSTEP_CA="both.pem") == []
