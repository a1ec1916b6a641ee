"""The wheel, installed in fresh environments outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.request import urlopen

import harness
import pytest
from screen import Screen

CHECKOUT = Path(__file__).parents[2]
WHEEL = Path(os.environ["WHEEL"])
FREE_PORTS = ["--listen", "127.0.0.1:0", "--web", "127.0.0.1:0", "--no-browser", "--json"]


def sh(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def install(python, folder):
    """With no index, so that it would fail if the wheel depended on anything."""
    sh(python, "-m", "venv", folder)
    sh(folder / "bin/pip", "install", "--no-index", WHEEL)
    return folder / "bin"


def packages_of(python):
    return Path(sh(python, "-c", "import sysconfig; print(sysconfig.get_path('platlib'))"))


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return install(os.environ["OLDEST_PYTHON"], tmp_path_factory.mktemp("bare") / "my env")


@pytest.fixture(scope="module")
def with_torch(tmp_path_factory):
    """It borrows the packages that `make test-python` installs, which would take minutes to install again."""
    python = os.environ["TORCH_PYTHON"]
    scripts = install(python, tmp_path_factory.mktemp("torch"))
    (packages_of(scripts / "python") / "borrowed.pth").write_text(str(packages_of(python)))
    return scripts


@pytest.fixture
def user(rig):
    rig.environment = {name: text for name, text in rig.environment.items() if not name.startswith("PYTHON")}
    shutil.copy(CHECKOUT / "examples/pytorch/train.py", rig.folder)
    return rig


def test_it_is_small_and_names_no_folder_of_the_build():
    assert WHEEL.stat().st_size < 60e6
    with zipfile.ZipFile(WHEEL) as wheel:
        assert not [name for name in wheel.namelist() if bytes(CHECKOUT / "build") in wheel.read(name)]


def test_auditwheel_finds_it_fit_for_glibc_2_28():
    report = " ".join(sh(sys.executable, "-m", "auditwheel", "show", WHEEL).split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_x86_64"', report)[1]) <= 28


def wait_for_a_stop(user, command):
    harness.eventually(lambda: any(each["state"] == "stopped" for each in user.json("targets", **command)))


def test_the_demo_opens_from_any_folder(bare, user):
    command = {"program": bare / "graphstep", "LD_BIND_NOW": "1"}
    user.connect(user.start("demo", *FREE_PORTS, **command))
    wait_for_a_stop(user, command)
    assert harness.only(user.json("why", "--hit", 1, **command), "cause")["op"] == "Log"
    with urlopen(f"http://{user.web}/app.js") as page:
        assert len(page.read()) > 50000
    with Screen(user, [bare / "graphstep", "attach"], TERM="xterm") as screen:
        screen.expect("(graphstep)").type("wher\t\n").expect("discriminator")
        assert "termcap" not in screen.text


def test_the_oldest_python_imports_it_without_pytorch(bare, user):
    (user.folder / "plain.py").write_text("import graphstep, sys; print(sys.version_info[:2])")
    assert user.text("run", "plain.py", program=bare / "graphstep").startswith("(3, 10)")


def is_the_log_of_zero(cause):
    return cause["op"] == "log" and "probabilities.log()" in json.dumps(cause["source"])


def test_a_training_script_gets_its_cause(with_torch, user):
    events = user.json("run", "--why", "--json", "train.py", program=with_torch / "graphstep", status=3)
    assert is_the_log_of_zero(harness.only(events, "cause"))


def test_a_training_script_stops_in_the_page(with_torch, user):
    command = {"program": with_torch / "graphstep"}
    user.connect(user.start("debug", *FREE_PORTS, "train.py", **command))
    wait_for_a_stop(user, command)
    assert is_the_log_of_zero(harness.only(user.json("why", "--hit", 1, **command), "cause"))
    user.text("kill", **command)


# With RTLD_GLOBAL, each library is offered the symbols of all that were loaded before it.
BESIDE_OTHERS = """
import importlib, os, sys
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
for name in sys.argv[1:]:
    importlib.import_module(name)
import graphstep, grpc, numpy, onnxruntime, torch

server = os.environ["GRAPHSTEP_SERVER"]
token = [("authorization", "Bearer " + os.environ["GRAPHSTEP_TOKEN"])]
with graphstep.attach(server, wait=False, on_hit="continue"), grpc.insecure_channel(server) as channel:
    check = channel.unary_unary("/grpc.health.v1.Health/Check")
    assert check(b"", metadata=token) == bytes([8, 1])  # SERVING
    assert torch.nn.Linear(256, 256)(torch.ones(256, 256)).isfinite().all()
    session = onnxruntime.InferenceSession("log.onnx")
    assert numpy.isnan(session.run(None, {"x": -numpy.ones(1, "f")})[0])
"""
OTHERS = ["torch", "onnxruntime", "grpc"]
ORDERS = [[*OTHERS[:at], "graphstep", *OTHERS[at:]] for at in range(4)]


@pytest.mark.parametrize("order", ORDERS + [order[::-1] for order in ORDERS[1:3]], ids="-".join)
def test_it_works_beside_other_copies_of_its_libraries(with_torch, user, order):
    user.connect(user.start("serve", *FREE_PORTS[:4], "--json", program=with_torch / "graphstep"))
    x, y = harness.value("x", [1]), harness.value("y", [1])
    harness.save_model(user.folder / "log.onnx", [harness.node("Log", ["x"], "y")], [x], [y])
    user.text("-c", BESIDE_OTHERS, *order, program=with_torch / "python")
    assert (
        harness.only(user.json("why", "--hit", 1, program=with_torch / "graphstep"), "cause")["op"] == "Log"
    )
