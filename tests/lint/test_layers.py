import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("source", "include", "complaint"),
    [
        ("runtime/exec/a.c", '"base/b.h"', ""),
        ("server/cmd/a.c", '"exec/b.h"', ""),
        ("server/web/a.c", "<grpc/grpc.h>", ""),
        ("runtime/base/a.h", '"exec/b.h"', "runtime/base/a.h:2: runtime/base may not use exec"),
        ("runtime/base/a.inc", '"../exec/b.h"', "may not use exec"),
        ("runtime/python/a.c", "<hub/b.h>", "may not use hub"),
        ("runtime/exec/a.c", '"support/b.h"', "may not use tests"),
        ("server/hub/a.c", '"exec/b.h"', "may not use exec"),
        ("server/store/a.c", '"hub/b.h"', "may not use hub"),
        ("server/mindspore/a.c", '"grpc/b.h"', "may not use grpc"),
        ("server/new/a.c", '"base/b.h"', "server/new has no place"),
    ],
)
def test_the_check(tmp_path, source, include, complaint):
    headers = ("runtime/base", "runtime/exec", "server/hub", "server/grpc", "tests/support")
    for name, text in {source: f"\n# include {include}\n", **{f"{h}/b.h": "" for h in headers}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    check = [sys.executable, Path(__file__).with_name("layers.py"), tmp_path]
    done = subprocess.run(check, capture_output=True, text=True, check=False)
    assert done.returncode == bool(complaint) and complaint in done.stderr
