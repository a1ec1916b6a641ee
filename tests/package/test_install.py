"""Each way of installing, tried from outside the checkout as a new user would."""

import os
import re
import shlex
import subprocess
from pathlib import Path
from urllib.request import urlopen

import harness
import pytest
from screen import Screen

CHECKOUT = Path(__file__).parents[2]
BUILD = os.environ.get("BUILD", "build")


def sh(*command, cwd=CHECKOUT, **variables):
    environment = os.environ | {"MAKEFLAGS": "", "MAKELEVEL": "0"} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout


def by_prefix(folder):
    sh("make", f"BUILD={BUILD}", "install", f"PREFIX={folder}/my tools")
    return "", folder / "my tools"


def by_destdir(folder):
    sh("make", f"BUILD={BUILD}", "install", f"DESTDIR={folder}", "PREFIX=/opt/gs")
    return str(folder), folder / "opt/gs"


def by_deb(folder):
    deb = CHECKOUT / re.search(r"in '(.*\.deb)'", sh("make", f"BUILD={BUILD}", "deb", LC_ALL="C"))[1]
    depends = sh("dpkg-deb", "--field", deb, "Depends")
    assert all(library in depends for library in ("libgrpc", "libdnnl", "libedit", "libc6"))
    assert {line.split()[1] for line in sh("dpkg-deb", "--contents", deb).splitlines()} == {"root/root"}
    sh("dpkg-deb", "--extract", deb, folder)
    return str(folder), folder / "usr"


def by_clone(folder):
    sh("git", "clone", "--quiet", CHECKOUT.as_uri(), folder / "clone")
    sh("make", "install", f"PREFIX={folder}/prefix", cwd=folder / "clone")
    sh("rm", "-rf", folder / "clone")
    return "", folder / "prefix"


@pytest.fixture(scope="module", params=[by_prefix, by_destdir, by_deb, by_clone])
def installed(request, tmp_path_factory):
    """What stands for the root folder, and the prefix under it."""
    return request.param(tmp_path_factory.mktemp("installed"))


@pytest.fixture
def prefix(installed, monkeypatch):
    monkeypatch.setattr(harness, "GRAPHSTEP", str(installed[1] / "bin/graphstep"))
    return installed[1]


def test_the_demo_runs_to_its_fault(prefix, rig):
    assert rig.text("demo", "--path") == f"{prefix}/share/graphstep/examples/gan/gan.json\n"
    rig.connect(
        rig.start("demo", "--listen", "127.0.0.1:0", "--web", "127.0.0.1:0", "--no-browser", "--json")
    )
    harness.eventually(lambda: any(target["state"] == "stopped" for target in rig.json("targets")))
    assert harness.only(rig.json("why", "--hit", 1), "cause")["op"] == "Log"
    with urlopen(f"http://{rig.web}/app.js") as page:
        assert len(page.read()) > 50000


def test_a_host_is_built_through_pkg_config(installed, prefix, rig):
    where = {"PKG_CONFIG_SYSROOT_DIR": installed[0], "PKG_CONFIG_LIBDIR": str(prefix / "lib/pkgconfig")}
    assert rig.text("--version") == "graphstep " + sh("pkg-config", "--modversion", "graphstep", **where)
    flags = shlex.split(sh("pkg-config", "--cflags", "--libs", "graphstep", **where))
    sh("cc", prefix / "share/graphstep/examples/c/eager.c", *flags, "-o", "host", cwd=rig.folder)
    assert "'overflow' holds on grow" in sh("./host", cwd=rig.folder)


def test_man_finds_the_page(prefix):
    assert "graphstep watch add 'absmax" in sh("man", "-M", prefix / "share/man", "graphstep")


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_shells_complete(prefix, served, shell):
    harness.save_model(
        served.folder / "net.onnx",
        [harness.node("Neg", ["x"], "onnx::y $(touch z)")],
        [harness.value("x", [1])],
        [harness.value("onnx::y $(touch z)", [1])],
    )
    served.attach("net.onnx", "--input", "x=ones")
    served.text("break", "add", "make_*")
    command, setup = {
        "bash": (["bash", "--norc"], f"source '{prefix}/share/bash-completion/completions/graphstep'"),
        "zsh": (["zsh", "-f"], f"fpath+=('{prefix}'/share/zsh/*); autoload compinit; compinit -uD"),
    }[shell]
    with Screen(served, command, PATH=f"{prefix}/bin:{os.environ['PATH']}") as screen:
        screen.type(f"{setup}; echo $((6 * 7))nd\n").expect("42nd")
        screen.type("graphstep inf\tnet.on\t --js\t\n").expect('"event": "program"')
        screen.type("graphstep brea\tli\t--js\t\n").expect('"event": "break"')
        screen.type("graphstep print onnx::\t; echo $((6 * 8))th\n").expect("48th")
        assert "has no tensor" not in screen.text and "touch" in screen.text
    assert not (served.folder / "z").exists()


def test_setup_names_what_is_missing_where_it_cannot_install(tmp_path):
    assert "Ready to build" in sh("make", "setup", "CAN_INSTALL=")
    (tmp_path / "jansson.h").write_text("#error it is not here")
    command = ["make", "setup", "CAN_INSTALL=", f"CFLAGS=-I{tmp_path}"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)
    assert done.returncode and re.findall(r"\((.*)\)", done.stdout) == ["libjansson-dev"]
