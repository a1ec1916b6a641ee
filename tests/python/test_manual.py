"""The pages of the manual that need PyTorch."""

import graphstep
import pytest
import torch
from docs.pages import NEED_PYTORCH, PAGES
from docs.terminal import Terminal
from jobs import debug, mlp, train

SNIPPETS = PAGES["pytorch"].blocks("python")


@pytest.mark.parametrize("name", NEED_PYTORCH)
def test_a_guide_gives_what_it_shows(rig, name):
    terminal = Terminal(rig)
    for page in PAGES["nan-loss"], PAGES[name]:
        terminal.save_files(page)
    for command in PAGES[name].commands():
        terminal.type(command, exact=False)  # the numbers depend on the processor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("index", range(len(SNIPPETS)))
def test_the_snippets_run(index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, x = mlp(), torch.ones(2, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    debug(lambda: train(model, 2, optimizer=optimizer), "step == 1", save_on_hit="saved")
    (tmp_path / "saved/step-1.pt").rename(tmp_path / "saved/step-48000.pt")
    torch.onnx.export(model, (x,), "model.onnx", dynamo=False)
    names = {"model": model, "optimizer": optimizer, "x": x, "train": lambda model: train(model, 1)}
    exec(SNIPPETS[index], names | {"torch": torch, "graphstep": graphstep})
