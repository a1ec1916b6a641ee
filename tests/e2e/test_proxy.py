"""The page behind nginx, configured as the manual says."""

import http.client
import os
import re
import shutil
import socket
from pathlib import Path

import numpy as np
import programs
import pytest
from clients import Api, Socket
from harness import PATIENCE_S, eventually, free_port
from websockets.exceptions import InvalidStatus

MANUAL = Path(__file__).parents[2] / "docs/reference/security.md"
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""


@pytest.fixture
def port(rig):
    rig.serve("--allow-host", "proxy.example")
    [location] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert "127.0.0.1:7411" in location
    port = free_port()
    text = CONFIGURATION.format(port=port, location=location.replace("127.0.0.1:7411", rig.web))
    (rig.folder / "nginx.conf").write_text(text)
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert nginx, "nginx is missing; run 'make setup'"
    rig.start("-p", rig.folder, "-c", "nginx.conf", "-e", "stderr", program=nginx)
    eventually((rig.folder / "nginx.pid").exists)
    return port


def fetch(port, path, host="proxy.example"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    connection.request("GET", path, headers={"Host": f"{host}:{port}"})
    response = connection.getresponse()
    answer = response.status, response.read()
    connection.close()
    return answer


def test_the_page_and_its_files(rig, port):
    status, page = fetch(port, "/graphstep/")
    files = re.findall(r'(?:src|href)="([^"]+)"', page.decode())
    assert status == 200 and "app.js" in files
    for name in *files, "layout.js":
        direct = fetch(int(rig.web.split(":")[1]), f"/{name}")
        assert direct[0] == 200 and fetch(port, f"/graphstep/{name}") == direct
    assert fetch(port, "/graphstep")[0] == 301
    assert fetch(port, "/graphstep/", "other.example")[0] == 403


def test_the_websocket(rig, port):
    values = np.arange(1 << 20, dtype=np.float32)
    rig.attach(programs.holding(rig.folder, values))
    api = Api(rig.grpc)
    host = f"proxy.example:{port}"

    def dial(origin):
        return Socket(
            api, f"{host}/graphstep", sock=socket.create_connection(("127.0.0.1", port)), origin=origin
        )

    with dial(f"http://{host}") as websocket:
        chunks, _ = websocket.call(1, "ReadTensor", tensor={"name": "t"})
    assert b"".join(chunk.data for chunk in chunks) == values.tobytes()
    with pytest.raises(InvalidStatus, match="403"):
        dial("http://other.example")
    api.anonymous.close()
