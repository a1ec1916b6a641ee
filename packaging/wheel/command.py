"""The wheel's `graphstep` command. The executable, its libraries and the demo lie in this package."""

import os
import sys


def main() -> None:
    here = os.path.dirname(__file__)
    # Scripts run in the Python that the wheel was installed in, even if that is not on the PATH.
    os.environ.setdefault("GRAPHSTEP_PYTHON", sys.executable)
    if "attach" in sys.argv:
        os.environ["TERMINFO"] = os.path.join(here, "share", "terminfo")
    os.execv(os.path.join(here, "bin", "graphstep"), sys.argv)
