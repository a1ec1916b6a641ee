"""--record: each process that trains gets a file of its own."""

import signal

import records
from jobs import launch

TRAIN = """
import os, sys, graphstep, torch
torch.nn.Linear(1, 1)(torch.ones(1))
health = graphstep.session.current.health
health.record(7, [health.series("loss", "own")], [float(os.environ.get("RANK") or sys.argv[1])])
if sys.argv[2:]:
    os.kill(os.getpid(), 9)
"""


def own_losses(rig):
    return {path.name: records.read(path)["loss", "own"] for path in rig.folder.glob("*.health")}


def script(rig):
    (rig.folder / "train.py").write_text(TRAIN)
    return rig.folder / "train.py"


def test_a_killed_job_has_all_in_its_file_and_replaces_an_earlier_one(rig):
    records.write(rig.folder / "run.health", {"loss": (["own"], [[1], [2]])}).chmod(0o644)
    launch(rig, script(rig), "--record", "run.health", arguments=[5, "kill"]).finish(-signal.SIGKILL)
    assert own_losses(rig) == {"run.health": {7: 5}}
    assert (rig.folder / "run.health").stat().st_mode & 0o777 == 0o600


def test_ranks_have_a_file_each(rig):
    launch(rig, script(rig), "--record", "run.health", ranks=2).finish()
    assert own_losses(rig) == {"run.rank0.health": {7: 0}, "run.rank1.health": {7: 1}}


def test_a_sweep_loses_no_run(rig):
    sweep = f"import subprocess, sys\nfor n in '34': subprocess.run([sys.executable, '{script(rig)}', n])"
    (rig.folder / "sweep.py").write_text(sweep)
    job = launch(rig, rig.folder / "sweep.py", "--record", "run.health").finish()
    assert own_losses(rig) == {"run.health": {7: 3}, "run.2.health": {7: 4}}
    assert "run.2.health" in job.err
