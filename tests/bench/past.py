"""What the demo's past costs to keep and to reach."""

import random
import tempfile
from pathlib import Path

from harness import Rig
from turns import report, take_turns, timed

GAN = Path("examples/gan/gan.json").resolve()
STEPS = 50000


def time_keeping(rig):
    def run(history):
        return lambda: timed(lambda: rig.start("run", GAN, "--threads", 1, "--history", history).popen.wait())

    ratio = take_turns(21, kept=run("256M"), none=run("1"))
    report("3,000 steps with history, time against none", ratio("kept", "none"), most=1.03)


def time_reaching(rig):
    rig.serve()
    target = rig.attach(GAN, "--steps", STEPS)
    before = target.resident_mib()
    rig.start("goto", "--step", STEPS - 1).popen.wait()
    steps = random.Random(0).sample(range(STEPS), 40)
    slowest = max(timed(lambda step=step: rig.text("goto", "--step", step)) for step in steps)
    report(f"slowest of {len(steps)} jumps among {STEPS:,} steps", slowest, most=1, unit=" s")
    report("growth of the target's memory", target.resident_mib() - before, most=256, unit=" MiB")


print("the past of the GAN")
with tempfile.TemporaryDirectory() as name:
    made = Rig(Path(name))
    try:
        time_keeping(made)
        time_reaching(made)
    finally:
        made.close()
