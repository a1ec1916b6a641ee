"""The wheel's `graphstep` command. The executable, its libraries and the demo lie in this package."""

import os
import sys


def main() -> None:
    # Scripts run in the Python that the wheel was installed in, even if that is not on the PATH.
    os.environ.setdefault("GRAPHSTEP_PYTHON", sys.executable)
    # For the prompt. The bundled ncurses knows only the last of these.
    os.environ.setdefault("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo")
    os.execv(os.path.join(os.path.dirname(__file__), "bin", "graphstep"), sys.argv)
