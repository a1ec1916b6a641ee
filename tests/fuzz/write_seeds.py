"""write_seeds.py NAME FOLDER: fills a fuzzer's folder from NAME_seeds.py.

That module's seeds(folder) yields each seed's bytes, and may write fixtures into the folder.
"""

import importlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

name, folder = sys.argv[1], Path(sys.argv[2])
for part in ("seeds", "corpus"):
    (folder / part).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(importlib.import_module(f"{name}_seeds").seeds(folder)):
    (folder / "seeds" / str(number)).write_bytes(seed)
