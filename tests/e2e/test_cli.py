"""What every command shares: help, the manual page, completion, colour, pipes and progress."""

import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from harness import GRAPHSTEP, eventually, node, save_model, value
from screen import Screen

GAN = Path("examples/gan/gan.json").resolve()
FOREVER = ("--input", "x=ones", "--steps", str(10**12))


@pytest.fixture
def net(rig):
    return save_model(
        rig.folder / "net.onnx", [node("Neg", ["x"], "y")], [value("x", [2])], [value("y", [2])]
    )


def helps(rig):
    names = re.findall(r"^  ([a-z]+(?: [a-z]+)?)\b", rig.text("--help"), re.M)
    assert len(names) > 35
    return {name: rig.text(*name.split(), "--help") for name in names}


def flags_in(text):
    return re.findall(r"^  (--[a-z-]+)", text, re.M)


def completions(rig, line):
    return rig.text("complete", "--", line).splitlines()


def test_the_help_the_manual_page_and_completion_agree_and_every_example_is_understood(rig):
    page = subprocess.run(
        ["groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=300n"],
        input=rig.text("manual"),
        capture_output=True,
        text=True,
        check=True,
    )
    assert not page.stderr
    for name, text in helps(rig).items():
        [example] = re.findall(r"^Example: graphstep (.*)", text, re.M)
        assert example.startswith(name)
        section = page.stdout.partition(f"\n   {name}")[2].partition(f"Example: graphstep {example}\n")
        assert section[1] and all(f in section[0] + "--json --help --version" for f in flags_in(text)), name
        assert completions(rig, f"{name} -") == sorted(flags_in(text))
        # With no server and no files, only those that serve get far. No usual port is touched.
        arguments = shlex.split(re.sub(r"(127.0.0.1):\d+", r"\1:0", example))
        if "--web" in flags_in(text) and "--server" not in arguments:
            arguments += ["--listen=127.0.0.1:0", "--web=127.0.0.1:0"]
        process = rig.start(*arguments)
        eventually(lambda p=process: p.popen.poll() is not None or "http" in p.out)
        assert process.popen.poll() in (None, 0, 1), process.err


def test_the_watches_in_the_examples_are_accepted(served):
    for name in ("watch add", "watch edit", "break add"):
        served.text(*shlex.split(served.text("help", *name.split()).partition("Example: graphstep")[2]))
    assert len(served.json("watch", "list")) == len(served.json("break", "list")) == 1


def test_version(rig):
    [event] = rig.json("--version")
    assert re.fullmatch(r"\d+\.\d+\.\d+", event["version"])
    assert rig.text("run", "--version") == f"graphstep {event['version']}\n"


def test_completion(served):
    assert completions(served, "print ") == []
    served.attach(GAN)
    for line, expected in {
        "wh": ["when", "where", "why"],
        "help watch r": ["recheck", "rm"],
        "--target gan wher": ["where"],
        "run a.onnx --on-hit ": ["continue", "exit", "stop"],
        "where --target ": ["gan"],
        "graph --root ": ["discriminator", "generator", "sample"],
        "graph --op Sig": ["Sigmoid"],
        "print --step 3 discriminator:p_f": ["discriminator:p_fake"],
        "print --target=nobody p_f": [],
        "set p_fake p_f": [],
        "break add 'loss/Log#": ["loss/Log#2"],
        "watch add absm": ["absmax", "absmean"],
        "watch edit 1 nan kind p": ["parameter"],
        "when nan on log_p_f": ["log_p_fake"],
    }.items():
        assert completions(served, line) == expected, line


def test_completion_gives_up_on_a_silent_server(served):
    served.server.signal(signal.SIGSTOP)
    assert served.text("complete", "print ", status=1) == ""


@pytest.mark.parametrize(
    ("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour(rig, net, variables, coloured):
    for arguments, status in ((["info", net], 0), (["nonsense"], 2)):
        with Screen(rig, [GRAPHSTEP, *arguments], **variables) as screen:
            assert ("\x1b" in screen.finish(status)) == coloured
    assert "\x1b" not in rig.text("info", net)


@pytest.mark.parametrize("inherited", [signal.SIG_DFL, signal.SIG_IGN])
def test_a_closed_pipe_ends_a_run_quietly(rig, net, inherited):
    with subprocess.Popen(
        [GRAPHSTEP, "run", net, *FOREVER, "--watch", "max > 0", "--on-hit", "continue", "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGPIPE, inherited),
    ) as process:
        assert b'"hit"' in process.stdout.readline()
        process.stdout.close()
        assert process.wait(60) == -signal.SIGPIPE
        assert all(line.startswith(b"note:") for line in process.stderr)


def test_a_full_disk_is_told_of():
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [GRAPHSTEP, "--help"], stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert done.returncode == 1 and "No space left" in done.stderr


@pytest.mark.parametrize(
    "command", ["run net.onnx", "diff net.onnx net.onnx", "precision net.onnx --to float16"]
)
def test_long_runs_show_progress_and_can_be_cancelled(rig, net, command):
    with Screen(rig, [GRAPHSTEP, *command.split(), *FOREVER]) as screen:
        screen.expect("\rstep: ", " of 1,000,000,000,000", "\rstep: ").type("\x03").expect("\r\x1b[K").finish(
            130
        )
