"""Runs what the manual shows."""

import json
import re

import pytest

from docs import scenes
from docs.pages import NEED_PYTORCH, PAGES
from docs.terminal import Terminal, matches

# The page, how the command starts, and why it is not run here. test_references.py still parses it.
# So it does the `text` blocks of team-server.md, which need other machines; tests/network has the like.
NOT_RUN = [
    ("*", "make ", "CI runs these; they install, or take minutes"),
    *((name, "", "tests/python runs this page") for name in NEED_PYTORCH),
    ("onnxruntime", "", "it needs the package; tests/inference runs this page"),
    ("README", "pip install|.*train.py", "tests/wheel does the same"),
    ("install", "pip install", "tests/wheel and tests/python do the same"),
    ("api", "auth=|grpcurl ", "Debian has no grpcurl; tests/e2e/test_grpc.py uses reflection as it does"),
    (
        "mindspore-job",
        "ENABLE_MS_DEBUGGER|graphstep continue",
        "it needs a job; tests/mindspore simulates one",
    ),
]
# The demo really trains, so its numbers depend on the processor.
SHOW_THE_DEMO = {"demo", "cli"}


def excuses(page, command):
    return [each for each in NOT_RUN if each[0] in ("*", page.name) and re.match(each[1], command.line)]


def to_run(page):
    return [command for command in page.commands() if not excuses(page, command)]


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if to_run(page)])
def test_a_pages_commands_work_in_order(rig, name):
    page, terminal = PAGES[name], Terminal(rig)
    scenes.everywhere(terminal)
    terminal.save_files(page)
    if scene := getattr(scenes, name.replace("-", "_"), None):
        scene(terminal)
    for command in to_run(page):
        terminal.type(command, exact=name not in SHOW_THE_DEMO)


def test_every_excuse_is_needed():
    used = {each for page in PAGES.values() for command in page.commands() for each in excuses(page, command)}
    assert used == set(NOT_RUN)


def test_the_watches_are_accepted(served):
    watches = [line for page in PAGES.values() for body in page.blocks("watch") for line in body.splitlines()]
    for watch in watches:
        served.text("watch", "add", watch)
    assert len(served.json("watch", "list")) == len(watches) > 0


def test_the_json_is_json():
    assert all(json.loads(body) for page in PAGES.values() for body in page.blocks("json"))


def test_output_that_differs_is_noticed():
    assert matches("Log(0) at step 6\n...\nEnd", "Log(0)  at step 6\nmore\nEnd\n")
    assert matches("step 6", "step 70", exact=False)
    assert not matches("step 6", "step 70")
    assert not matches("step 6", "run 6", exact=False)
    assert not matches("step 6", "step 6\nmore")
