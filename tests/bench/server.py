"""A node step over gRPC, and a large tensor from a target to the CLI beside raw loopback TCP."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import programs
from harness import GRAPHSTEP, Rig

MIB = 256
ROUNDS = 9
STEPS = 3000


def helper(rig, *arguments):
    output = subprocess.check_output([sys.argv[1], *map(str, arguments)], env=rig.environment, text=True)
    return np.array(output.split(), dtype=float)


def command_seconds(rig, *arguments):
    start = time.perf_counter()
    subprocess.run([GRAPHSTEP, *arguments], env=rig.environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def verdict(met):
    return "met" if met else "MISSED"


def stepping(rig):
    rig.attach(programs.counter(rig.folder), *programs.FOREVER)
    median, p99 = np.percentile(helper(rig, "steps", rig.grpc, STEPS), [50, 99]) * 1e3
    print(
        f"node step over gRPC: median {median:.3f} ms, p99 {p99:.3f} ms (under 1 ms: {verdict(median < 1)})"
    )
    rig.json("kill")


def streaming(rig):
    rig.attach(programs.ramp(rig.folder, (MIB << 20) // 4))
    rig.json("step")
    rounds = [
        (
            helper(rig, "tcp", MIB << 20)[0],
            command_seconds(rig, "print", "ramp", "--output", "/dev/null"),
            command_seconds(rig, "print", "ramp", "--summary"),
        )
        for _ in range(ROUNDS)
    ]
    raw, whole, start_up = np.median(rounds, axis=0)
    transfer = whole - start_up
    share = raw / transfer
    print(f"{MIB} MiB over raw loopback TCP: {MIB / raw:.0f} MiB/s")
    print(f"  target to CLI: {MIB / transfer:.0f} MiB/s, {share:.0%} (at least 40%: {verdict(share >= 0.4)})")
    print(f"  with the CLI's {start_up * 1e3:.0f} ms of start-up: {MIB / whole:.0f} MiB/s, {raw / whole:.0%}")
    print(f"  the server's memory afterwards: {rig.server.resident_mib():.0f} MiB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        try:
            rig.serve()
            stepping(rig)
            streaming(rig)
        finally:
            rig.close()


if __name__ == "__main__":
    main()
