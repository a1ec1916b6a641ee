"""The code in docs/pytorch.md runs. Its pip and torchrun commands are in test_install and test_ranks."""

import re
import shlex
import sys

import graphstep
import pytest
import torch
from jobs import HERE, debug, mlp, train

REPOSITORY = HERE.parents[1]
PAGE = (REPOSITORY / "docs/pytorch.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_example_gives_what_is_shown(rig):
    [command] = [line for line in "".join(blocks("sh")).splitlines() if line.startswith("python ")]
    _, *flags, script = shlex.split(command)
    out = rig.start(*flags, REPOSITORY / script, program=sys.executable).finish(3).out

    def wording(text):  # the numbers depend on the CPU
        return {
            re.sub(r"[-\d.e+]*\d|\s+|^\.\.\.$", "", line)
            for line in text.replace(f"{REPOSITORY}/", "").splitlines()
        }

    [shown] = blocks("text")
    assert wording(shown) <= wording(out)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("index", range(len(blocks("python"))))
def test_the_snippets_run(index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, x = mlp(), torch.ones(2, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    debug(lambda: train(model, 2, optimizer=optimizer), "step == 1", save_on_hit="saved")
    (tmp_path / "saved/step-1.pt").rename(tmp_path / "saved/step-48000.pt")
    torch.onnx.export(model, (x,), "model.onnx", dynamo=False)
    names = {"model": model, "optimizer": optimizer, "x": x, "train": lambda model: train(model, 1)}
    exec(blocks("python")[index], names | {"torch": torch, "graphstep": graphstep})
