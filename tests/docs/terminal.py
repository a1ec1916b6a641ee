"""Types the manual's commands into a shell, with free ports for the usual ones and its own /data."""

import os
import re
import sys
from pathlib import Path

from harness import GRAPHSTEP, PATIENCE_S, eventually, free_port

NUMBER = r"-?\d+(?:\.\d*)?(?:e[-+]\d+)?"
PROMPT = "(graphstep) "


def pattern_of(shown, exact):
    """`...` stands for any text. Unless `exact`, a number stands for any other."""
    parts = re.split(rf"(\s*\.\.\.\s*|{NUMBER}|\s+)", shown.strip())
    for index, part in enumerate(parts):
        if part.strip() == "...":
            parts[index] = ".*?"
        elif part.isspace():
            parts[index] = r"\s+"
        elif index % 2 and not exact:
            parts[index] = rf"\s*(?:{NUMBER}|NaN)\s*"
        else:
            parts[index] = re.escape(part)
    return "".join(parts)


def matches(shown, printed, exact=True):
    if not exact:  # the marks and width of a plot come from its numbers
        shown, printed = (re.sub("[▀-█─]", " ", text) for text in (shown, printed))
    return re.fullmatch(pattern_of(shown, exact), printed.strip(), re.S) is not None


class Terminal:
    def __init__(self, rig):
        self.rig, self.server = rig, None
        self.choose_ports()
        path = f"{Path(GRAPHSTEP).parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        rig.environment |= {"PATH": path, "BROWSER": "true"}
        del rig.environment["GRAPHSTEP_TOKEN"]  # it is found as a new user's would be

    def choose_ports(self):
        self.ports = {usual: str(free_port()) for usual in ("7410", "7411", "50051")}
        self.rig.grpc = self.rig.environment["GRAPHSTEP_SERVER"] = f"127.0.0.1:{self.ports['7410']}"

    def start(self, line):
        line = re.sub(r"(?<=:)\d+\b", lambda port: self.ports.get(port[0], port[0]), line)
        return self.rig.start("-c", line.replace(" /data/", " data/"), program="bash")

    def serve(self, line):
        """It runs on, as in another terminal, until the next server replaces it and its targets."""
        self.rig.close()
        self.choose_ports()
        for flag, port in (("--listen", 7410), ("--web", 7411)):
            line = (
                line if flag in line else re.sub(r"^graphstep \w+", rf"\g<0> {flag} 127.0.0.1:{port}", line)
            )
        self.server = self.start(line)
        eventually(lambda: "Browser:" in self.server.out or self.server.popen.poll() is not None)
        assert self.server.popen.poll() is None, self.server.err

    def a_target_is_at_rest(self):
        return any(target["state"] != "running" for target in self.rig.json("targets"))

    def wait_for_target(self, process):
        eventually(lambda: process.popen.poll() is not None or self.a_target_is_at_rest())
        assert process.popen.poll() is None, process.err

    def type(self, command, exact=True):
        line, shown = command.line.removesuffix(" &"), command.shown
        serves = re.match(r"graphstep (serve|demo$|debug|open(?!.*--(why|watch|json|server)))\b", line)
        if serves:
            self.serve(line)
            if serves[1] != "serve":
                self.wait_for_target(self.server)
            return
        if line != command.line or re.match(r"graphstep open(?!.*\.health).*--server", line):
            self.wait_for_target(self.start(line))
            return
        if typed := [each.removeprefix(PROMPT) for each in shown if each.startswith(PROMPT)]:
            line = "\n".join([f"{line} <<'END'", *typed, "END"])
            shown = [each for each in shown if not each.startswith(PROMPT)]
        process = self.start(line)
        report = f"{command.line}\n"
        assert process.popen.wait(PATIENCE_S) == command.status, report + process.err
        shows_warning = any(each.startswith("warning:") for each in shown)
        assert shows_warning or "warning" not in process.err, report + process.err
        printed = process.err if shows_warning else process.out
        assert not shown or matches("\n".join(shown), printed, exact), report + printed

    def save_files(self, page):
        for name, text in page.files().items():
            (self.rig.folder / name).write_text(text)
