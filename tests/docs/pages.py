"""Reads the manual. A fenced block with no language, or `sh`, is commands; in a `console` block they follow
`$ `, and the other lines are their output. A command's comment gives any exit status but 0: "exits with 3".
A block with `title=NAME` is a file of that name. A diagram or a bare listing is marked `text`."""

import re
from dataclasses import dataclass, field
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
FENCE = re.compile(r"^( *)```(\w*)(?: title=(\S+))?\n(.*?)^\1```$", re.M | re.S)


@dataclass
class Command:
    line: str
    status: int
    shown: list = field(default_factory=list)


class Page:
    def __init__(self, path):
        self.path, self.name, self.text = path, path.stem, path.read_text()
        self.prose = FENCE.sub("", self.text)

    def blocks(self, *languages):
        return [body for _, language, _, body in FENCE.findall(self.text) if language in languages]

    def files(self):
        return {title: body for _, _, title, body in FENCE.findall(self.text) if title}

    def commands(self):
        found = []
        for body in self.blocks("", "sh", "console"):
            lines = re.sub(r"\\\n *", "", body).splitlines()
            prompt = "$ " if lines[0].startswith("$ ") else ""
            for line in lines:
                if not line.startswith(prompt):
                    found[-1].shown.append(line)
                elif typed := re.sub(r"(^|\s)# .*", "", line.removeprefix(prompt)).strip():
                    status = re.search(r"# .*exits with (\d+)", line)
                    found.append(Command(typed, int(status[1]) if status else 0))
        return found

    def spans(self):
        return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", self.prose)]

    def links(self):
        return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", self.prose))

    def anchors(self):
        titles = re.findall(r"^#+ (.*)", self.prose, re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


# tests/python runs these.
NEED_PYTORCH = ["nan-loss", "loss-spikes", "multi-gpu", "export", "low-precision", "team-server"]
PAGES = {path.stem: Page(path) for path in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]}
