"""One server, saving its state, under 256 targets and 32 clients, a flood of hits, and a million steps.

load.py CROWD PACER
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import programs
from clients import Api
from harness import GRAPHSTEP, Rig, eventually, node, save_model, value
from turns import report

TARGETS, CLIENTS, NODES, STEPS_PER_S, STEPS = 256, 32, 20, 10, 10**6
EVERY_NODE = "absmax >= 0 kind activation root chain"


def chain(folder):
    nodes = [node("Neg", [f"t{i}"], f"t{i + 1}") for i in range(NODES)]
    return save_model(folder / "chain.onnx", nodes, [value("t0", [1024])], [value(f"t{NODES}", [1024])])


@contextmanager
def targets(rig, count, *command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": rig.environment}
    started = [subprocess.Popen(list(map(str, command)), **quiet) for _ in range(count)]
    try:
        yield started
    finally:
        for process in started:
            process.kill()
        for process in started:
            process.wait()


def sync_seconds(folder):
    """What the disk itself takes to make a page durable."""
    with (folder / "page").open("wb", buffering=0) as file:
        file.write(bytes(4096))
        start = time.perf_counter()
        os.fdatasync(file.fileno())
        return time.perf_counter() - start


def peak_mib(process):
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(rig, api, title, goes_on):
    """Runs the clients for as long as `goes_on`, which is given the seconds so far."""
    with (rig.folder / "calls").open("w+") as calls:
        crowd = subprocess.Popen(
            [sys.argv[1], rig.grpc, str(CLIENTS)], env=rig.environment, stdin=subprocess.PIPE, stdout=calls
        )
        memory, syncs, start = [], [], time.monotonic()
        while goes_on(time.monotonic() - start):
            time.sleep(0.2)
            memory.append(rig.server.resident_mib())
            syncs.append(sync_seconds(rig.folder))
        crowd.communicate()
        assert crowd.returncode == 0
        calls.seek(0)
        times = defaultdict(list)
        for method, seconds in map(str.split, calls):
            times["adding or removing a watch" if "Watch" in method else "step, pause or where"].append(
                float(seconds) * 1e3
            )
    print(f"{title}, for {time.monotonic() - start:.0f} s")
    for name, each in sorted(times.items(), reverse=True):
        report(
            f"{name}: median {np.median(each):.1f} ms, p99",
            np.percentile(each, 99),
            most=20,
            unit=" ms",
        )
    median, p99 = np.percentile(syncs, [50, 99]) * 1e3
    print(f"  a bare fdatasync meanwhile: median {median:.1f} ms, p99 {p99:.1f} ms")
    thirds = ", ".join(f"{max(third):.0f}" for third in np.array_split(memory, 3))
    report(
        f"memory by thirds {thirds} MiB, peak",
        peak_mib(rig.server),
        most=256,
        unit=" MiB",
    )
    listed = api.ListTargets()
    hits, coalesced, dropped = (
        sum(getattr(target, field) for target in listed.targets)
        for field in ("hits", "coalesced_hits", "dropped_hits")
    )
    skipped = listed.skipped_events
    print(f"  {hits:,} hits, {coalesced:,} coalesced, {dropped:,} not kept; {skipped:,} events skipped")
    for notice in listed.notices:
        print(f"  the server warned: {notice.text}")
    return listed.targets


def many_targets(rig, api):
    api.AddWatch(text="fault")
    # They yield to the server and its clients, since on a cluster they would have machines of their own.
    pacer = ("chrt", "--idle", 0, sys.argv[2])
    with targets(rig, TARGETS, *pacer, rig.grpc, chain(rig.folder), STEPS_PER_S) as started:
        eventually(lambda: sum(len(target.roots) > 0 for target in api.ListTargets().targets) > TARGETS)
        measure(rig, api, f"{TARGETS} targets, {CLIENTS} clients and one that never reads", lambda s: s < 20)
        api.AddWatch(text=EVERY_NODE)
        listed = measure(
            rig, api, f"the same, with a hit on each of {NODES} nodes in every step", lambda s: s < 60
        )
        assert all(target.state == target.RUNNING and target.hits for target in listed[1:])
        assert all(process.poll() is None for process in started)


def long_run(rig, api):
    nodes = [node("Add", ["n", "n"], "t1")]
    model = save_model(rig.folder / "long.onnx", nodes, [value("n", [4])], [value("t1", [4])])
    api.AddWatch(text="max > 0 on t1 root long")
    flags = ("--input", "n=ones", "--steps", STEPS, "--on-hit", "continue", "--server", rig.grpc)
    with targets(rig, 1, GRAPHSTEP, "run", model, *flags) as [process]:
        eventually(lambda: len(api.ListTargets().targets) == 2)
        pin = api.AddPin(target="long", tensor="t1")
        api.Resume(target="long", no_wait=True)
        listed = measure(
            rig, api, f"{STEPS:,} steps, each with a hit and a sample", lambda _: process.poll() is None
        )
        assert listed[1].hits == sum(point.samples for point in api.GetHistory(pin=pin.id).points) == STEPS


def main():
    for scene in many_targets, long_run:
        with tempfile.TemporaryDirectory() as folder:
            rig = Rig(Path(folder))
            try:
                rig.serve("--state", "state")
                rig.attach(programs.counter(rig.folder), *programs.FOREVER, "--name", "probe")
                scene(rig, Api(rig.grpc))
                size = sum(path.stat().st_size for path in (rig.folder / "state").iterdir())
                print(f"  the state folder: {size / 2**20:.0f} MiB")
            finally:
                rig.close()


if __name__ == "__main__":
    main()
