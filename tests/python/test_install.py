"""pip installs the package, outside the checkout, where it lives beside grpcio and onnxruntime."""

import shutil
import site
import subprocess
import sys
import venv

import pytest
from jobs import HERE

REPOSITORY = HERE.parents[1]

BESIDE_OTHERS = """
import sys, grpc, onnxruntime, torch, graphstep
assert graphstep.__file__.startswith(sys.prefix), graphstep.__file__
with grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)]) as channel:
    ask = channel.unary_unary("/grpc.health.v1.Health/Check")
    ask(b"", metadata=[("authorization", f"Bearer {sys.argv[2]}")])
    torch.zeros(1, requires_grad=True).sqrt().backward()
    ask(b"", metadata=[("authorization", f"Bearer {sys.argv[2]}")])
"""


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def wheel(folder):
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--quiet",
        "--no-deps",
        "--wheel-dir",
        folder,
        REPOSITORY / "runtime/python",
    )
    [file] = folder.glob("graphstep-*-abi3-*.whl")
    return file


def git_url(folder):
    """Of the files as they are now, committed or not."""
    copy = folder / "repository"
    for name in "Makefile", "make", "proto", "runtime", "server":
        (shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy)(
            REPOSITORY / name, copy.mkdir(exist_ok=True) or copy / name
        )
    shutil.copy(REPOSITORY / ".gitignore", copy)
    for arguments in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "All"],
    ):
        run("git", *arguments, cwd=copy)
    return f"git+{copy.as_uri()}#subdirectory=runtime/python"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_pip_installs_it(rig, source, monkeypatch):
    for name in "MAKEFLAGS", "MAKELEVEL", "PYTHONPATH":
        monkeypatch.delenv(name, raising=False)
    environment = rig.folder / "environment"
    venv.create(environment, with_pip=True)
    python = environment / "bin/python"
    run(python, "-m", "pip", "install", "--quiet", source(rig.folder), cwd=rig.folder)
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "others.pth").write_text(site.getsitepackages()[0])  # in place of downloading PyTorch again

    rig.serve()
    (rig.folder / "job.py").write_text(BESIDE_OTHERS)
    flags = "--server", rig.grpc, "--no-wait", "--on-hit", "continue"
    arguments = "job.py", rig.grpc, rig.environment["GRAPHSTEP_TOKEN"]
    rig.start("-m", "graphstep", *flags, *arguments, program=python, PYTHONPATH="").finish(3)
    assert [hit["op"] for hit in rig.json("hits")] == ["SqrtBackward0"]
