"""A command on a terminal of its own."""

import contextlib
import os
import select
import subprocess
import termios
import time

from harness import PATIENCE_S


class Screen:
    def __init__(self, rig, command, **variables):
        self.terminal, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        self.popen = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            env=rig.environment | {"TERM": "xterm", "NO_COLOR": ""} | variables,
            cwd=rig.folder,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self.shown = b""
        self.seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.terminal)  # which hangs up
        self.popen.wait(PATIENCE_S)
        assert "Sanitizer" not in self.text and "runtime error" not in self.text, self.text

    @property
    def text(self):
        return self.shown.decode(errors="replace")

    def type(self, keys):
        os.write(self.terminal, keys.encode())
        return self

    def read(self, deadline):
        """False once the command has let go of the terminal."""
        assert select.select([self.terminal], [], [], max(deadline - time.monotonic(), 0))[0], self.text
        with contextlib.suppress(OSError):
            self.shown += os.read(self.terminal, 65536)
            return True
        return False

    def expect(self, *texts):
        """Waits for each in turn, after whatever was expected before."""
        deadline = time.monotonic() + PATIENCE_S
        for text in map(str.encode, texts):
            while (found := self.shown.find(text, self.seen)) < 0:
                assert self.read(deadline), self.text
            self.seen = found + len(text)
        return self

    def finish(self, status=0):
        deadline = time.monotonic() + PATIENCE_S
        while self.read(deadline):
            continue
        assert self.popen.wait(PATIENCE_S) == status, self.text
        return self.text
