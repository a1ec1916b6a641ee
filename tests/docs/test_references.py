"""What the manual names exists, and what exists is in the manual."""

import re
import shlex
import subprocess
from itertools import takewhile

import pytest
from harness import GRAPHSTEP

from docs.pages import CHECKOUT, PAGES, Page

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
LAUNCHER = (CHECKOUT / "runtime/python/graphstep/__main__.py").read_text()
LAUNCHER_FLAGS = dict.fromkeys(re.findall(r'add\(\s*"(--[a-z-]+)"', LAUNCHER))


def output_of(*command):
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def flags():
    """For each command, whether each of its flags takes a value."""
    names = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", output_of(GRAPHSTEP, "--help"), re.M)
    helps = {name: output_of(GRAPHSTEP, *name.split(), "--help") for name in names}
    assert {"run", "watch add"} <= helps.keys()
    return {name: dict(re.findall(r"^  (--[a-z-]+)( \S)?", text, re.M)) for name, text in helps.items()}


def calls_of(program, lines):
    """The arguments of each call."""
    for line in lines:
        if found := re.match(rf"(?:\w+=\S+ )*{program} (.*)", line):
            yield list(takewhile(lambda word: word not in ("&", "|", "&&", ">"), shlex.split(found[1])))


@each_page
def test_commands_parse(page, flags):
    lines = [command.line for command in page.commands()] + "".join(page.blocks("text")).splitlines()
    shown = list(calls_of("graphstep", lines))
    for words in shown + list(calls_of("graphstep", page.spans())):
        if words[0] in ("COMMAND", "--help", "--version"):
            continue
        known = flags.get(" ".join(words[:2])) or flags[words[0]]
        if any(word.endswith(".py") for word in words):
            known = known | LAUNCHER_FLAGS
        for word, following in zip(words, [*words[1:], "--"], strict=True):
            if word.startswith("--"):
                assert word.partition("=")[0] in known, words
                assert not (words in shown and known.get(word) and following.startswith("--")), words


def test_every_command_and_flag_is_described(flags):
    manual = "".join(page.text for page in PAGES.values())
    for name, known in flags.items():
        assert re.search(rf"(`|graphstep )({name}|{name.split()[-1]})\b", PAGES["cli"].text), name
        assert not [flag for flag in known if not re.search(rf"{flag}(?![\w-])", manual)], name


def test_make_has_the_targets():
    database = output_of("make", "--dry-run", "--print-data-base", "clean")
    rules = re.findall(r"^([\w/%.-]+):", database, re.M)
    for page in PAGES.values():
        for words in calls_of("make", [command.line for command in page.commands()] + page.spans()):
            goals = {word for word in words if "=" not in word and not word.startswith("-")}
            assert goals <= {"setup", *rules}, page.name


@each_page
def test_links_resolve(page):
    for link in page.links():
        if not re.match("https?:", link):
            file, _, anchor = link.partition("#")
            path = page.path.parent / file if file else page.path
            assert path.exists(), link
            assert not anchor or anchor in Page(path).anchors(), link


@each_page
def test_the_files_that_are_named_exist(page):
    for span in page.spans():
        if re.fullmatch(
            r"(runtime|server|tests|proto|examples|client-web|make|packaging)/[a-z0-9_./-]+", span
        ):
            assert (CHECKOUT / span).exists(), span


def test_the_readme_links_every_page():
    assert {page.path for page in PAGES.values() if page.name != "README"} <= {
        CHECKOUT / link for link in PAGES["README"].links()
    }
