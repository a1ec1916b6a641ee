"""layers.py [CHECKOUT]: checks that each folder includes only those above it."""

import re
import sys
from pathlib import Path

RUNTIME = [
    "base",
    "tensor",
    "graph",
    "health",
    "cause",
    "debug",
    "observe",
    "rpc",
    "link",
    "report",
    "onnx",
    "ops",
    "backends",
    "exec",
    "guard",
    "program",
    "analysis",
    "api",
    "python",
]
SHARED = RUNTIME[: RUNTIME.index("report") + 1]  # all that the server may use, but in cmd
TRANSPORTS = ["grpc", "web", "mindspore"]

ALLOWED = (
    {f"runtime/{name}": RUNTIME[: i + 1] for i, name in enumerate(RUNTIME)}
    | {"server/store": [*SHARED, "store"], "server/hub": [*SHARED, "store", "hub"]}
    | {f"server/{name}": [*SHARED, "store", "hub", name] for name in TRANSPORTS}
    | {"server/cmd": [*RUNTIME, "store", "hub", *TRANSPORTS, "cmd"]}
)
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')


def layer_of(checkout, source, included):
    """The folder that the compiler would find it in; None for a header that is not ours, or is generated."""
    for base in (source.parent, *(checkout / top for top in ("runtime", "server", "tests"))):
        if (found := (base / included).resolve()).is_file() and found.is_relative_to(checkout):
            top, layer, *_ = found.relative_to(checkout).parts
            return layer if top != "tests" else top
    return None


def complaints(checkout):
    for source in sorted(path for top in ("runtime", "server") for path in (checkout / top).rglob("*")):
        if source.suffix not in (".c", ".h", ".inc"):
            continue
        name = source.relative_to(checkout)
        folder = "/".join(name.parts[:2])
        if folder not in ALLOWED:
            yield f"{name}: {folder} has no place in the order of layers"
            continue
        for number, line in enumerate(source.read_text().splitlines(), 1):
            layer = (match := INCLUDE.match(line)) and layer_of(checkout, source, match[1])
            if layer and layer not in ALLOWED[folder]:
                yield f"{name}:{number}: {folder} may not use {layer}"


if __name__ == "__main__":
    sys.exit("\n".join(complaints(Path(*sys.argv[1:]).resolve())) or None)
