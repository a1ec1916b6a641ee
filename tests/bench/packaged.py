"""The wheel beside the build from source, each timed as a whole process. Usage: packaged.py WHEEL."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from runtimes import GRAPHSTEP, image, sentence
from ship import ship
from turns import report, take_turns, timed

# The smallest of steps, so that graphstep's own share is as large as it gets.
TRAIN = """
import sys, time
sys.path.insert(0, sys.argv[1])
import graphstep, torch
torch.set_num_threads(1)
model, x = torch.nn.Linear(8, 4), torch.randn(16, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
with graphstep.attach(json=True):
    for _ in sys.stdin:
        start = time.perf_counter()
        for _ in range(100):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
        print(time.perf_counter() - start, flush=True)
"""


def compare(what, scripts, *arguments, most=1.05):
    def run(command):
        return lambda: timed(
            lambda: subprocess.run([command, *map(str, arguments)], capture_output=True, check=True)
        )

    ratio = take_turns(9, wheel=run(scripts / "graphstep"), source=run(GRAPHSTEP))
    report(what, ratio("wheel", "source"), most=most)


def compare_training(packages):
    def start(folder):
        command = [sys.executable, "-c", TRAIN, folder]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def turn(job):
        return lambda: job.stdin.write(b"\n") and float(job.stdout.readline())

    with start(packages) as wheel, start(Path(GRAPHSTEP).parent / "python") as source:
        ratio = take_turns(40, wheel=turn(wheel), source=turn(source))
        wheel.communicate(), source.communicate()
    report("a watched PyTorch step of one Linear", ratio("wheel", "source"), most=1.05)


print("the wheel's time, to that of the build from source")
with tempfile.TemporaryDirectory() as name:
    scripts, inputs = Path(name, "bin"), Path(name, "inputs.npz")
    subprocess.run([sys.executable, "-m", "venv", name], check=True)
    subprocess.run([scripts / "pip", "install", "--quiet", "--no-index", sys.argv[1]], check=True)
    for model, given in (("torchvision_resnet18", image()), ("minilm", sentence())):
        np.savez(inputs, **given)
        for threads in 1, 2:
            flags = "--input", inputs, "--threads", threads, "--steps", 60 * threads, "--watch", "fault"
            compare(f"{model}, {60 * threads} runs, threads {threads}", scripts, "run", ship(model), *flags)
    compare("the demo, 20,000 steps", scripts, "run", "examples/gan/gan.json", "--steps", 20000)
    compare("a command that only starts", scripts, "--version", most=None)
    compare_training(next(Path(name).glob("lib/*/site-packages")))
