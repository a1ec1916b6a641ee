"""Where the server listens, and its token."""

import signal
from pathlib import Path
from urllib.parse import unquote

import programs
import pytest
from harness import TOKEN, only


def listening_hosts(port):
    """As the kernel has them: hexadecimal, with each four bytes reversed."""
    rows = [
        line.split()
        for name in ("tcp", "tcp6")
        if (table := Path("/proc/net", name)).exists()
        for line in table.read_text().splitlines()
    ]
    return [row[1].split(":")[0] for row in rows if row[1].endswith(f":{int(port):04X}") and row[3] == "0A"]


def test_it_listens_on_loopback_alone(served):
    for address in served.grpc, served.web:
        assert listening_hosts(address.split(":")[1]) in (["0100007F"], ["0000000000000000FFFF00000100007F"])


def test_a_port_in_use(served):
    free = "127.0.0.1:0"
    for listen, web, busy in (served.grpc, free, served.grpc), (free, served.web, served.web):
        assert f"{busy}: the port is already in use" in served.error(
            "serve", "--listen", listen, "--web", web
        )
    assert "HOST:PORT" in served.error("serve", "--listen", "7410", status=2)


def test_a_given_token(served):
    assert unquote(served.url) == f"http://{served.web}/#token={TOKEN}"
    assert served.json("targets", GRAPHSTEP_TOKEN=f"{TOKEN}\n") == []
    for wrong in TOKEN[:-1], TOKEN + "x":
        assert "refused the token" in served.error("targets", GRAPHSTEP_TOKEN=wrong)
    assert "needs a token" in served.error("targets", GRAPHSTEP_TOKEN="")
    target = ("run", programs.loop(served.folder), "--server", served.grpc)
    assert "refused the token" in served.error(*target, GRAPHSTEP_TOKEN="wrong")


@pytest.mark.parametrize(
    ("flags", "file"), [([], ".local/state/graphstep/token"), (["--state", "a/b"], "a/b/token")]
)
def test_a_made_token_is_private_found_and_kept(rig, flags, file):
    del rig.environment["GRAPHSTEP_TOKEN"]
    rig.serve(*flags)
    token = (rig.folder / file).read_text().strip()
    assert (
        (rig.folder / file).stat().st_mode & 0o777 == 0o600
        and rig.url.endswith(f"/#token={token}")
        and len(token) >= 32
    )
    rig.launch(programs.loop(rig.folder))
    assert only(rig.json("continue"), "end")["steps"] == 1
    rig.server.signal(signal.SIGINT)
    rig.server.finish()
    rig.serve(*flags)
    assert rig.url.endswith(token)


def test_a_proxy_in_the_environment_is_not_used(served):
    assert served.json("targets", http_proxy=f"http://{served.web}", no_proxy="") == []
