"""What the server keeps in its state folder, and what it does when that goes wrong."""

import os
import resource
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import programs
import pytest
from clients import Api
from harness import GRAPHSTEP, eventually, node, only, save_model, value

FREE_PORTS = ("--listen", "127.0.0.1:0", "--web", "127.0.0.1:0")
MIB = 2**20


@pytest.fixture
def kept(rig):
    """A rig with a server whose state is in `state`."""
    rig.serve("--state", "state")
    return rig


def stop(rig, number=signal.SIGKILL):
    rig.server.signal(number)
    rig.server.finish(-number if number == signal.SIGKILL else 0)


def restart(rig, *flags):
    stop(rig)
    rig.serve("--state", "state", *flags, listen=rig.grpc)


def settle(rig):
    """An answer about a rule comes only when all before it is on disk."""
    rig.json("break", "rm", only(rig.json("break", "add", "nothing"), "break")["id"])


def names(rig):
    return [target["name"] for target in rig.json("targets")]


def noisy(folder, elements):
    """Makes a new `y` of that size at each step. Gives the arguments for `run`."""
    inputs, outputs = [value("x", [elements])], [value("y", [elements])]
    model = save_model(folder / "noisy.onnx", [node("Neg", ["x"], "y")], inputs, outputs)
    return model, "--input", "x=normal", "--watch", "max > 0 on y", "--on-hit", "continue", "--no-wait"


def test_a_crashed_target_is_opened_the_next_morning(kept):
    kept.json("watch", "add", "fault")
    run = kept.attach(*programs.logarithm(kept.folder))
    kept.json("continue")
    questions = [("hits",), ("why",), ("graph",), ("print", "logged"), ("print", "product", "--slice", "1")]
    answers = [kept.json(*question) for question in questions]
    api = Api(kept.grpc)
    tile = {"tensor": {"name": "logged"}, "max_rows": 2, "max_columns": 2}
    pictures = api.ReadTile(**tile), api.ReadHistogram(tensor={"name": "product"})
    settle(kept)
    run.signal(signal.SIGKILL)
    restart(kept)

    assert only(kept.json("targets"), "target")["state"] == "lost"
    assert [kept.json(*question) for question in questions] == answers
    np.testing.assert_array_equal(kept.json("print", "product")[0]["values"], programs.X @ programs.W)
    api = Api(kept.grpc)
    again = api.ReadTile(**tile), api.ReadHistogram(tensor={"name": "product"})
    assert list(map(str, again)) == list(map(str, pictures))
    assert list(api.FindNonfinite(tensor={"name": "logged"}).index) == [0, 1]
    assert list(api.ListHits().hits[0].kept) == ["logged", "product"]
    assert next(api.ReadTensor(tensor={"name": "logged"})).info.kept
    assert "only the tensors of its hits were kept: 'product', 'logged'" in kept.error("print", "y")
    assert "kept only at step 0" in kept.error("print", "logged", "--step", "3")
    assert "/layer/log" in kept.start("where").finish(1).out
    assert (kept.folder / "state/state.db").stat().st_mode & 0o777 == 0o600


def test_an_ended_target_keeps_its_timeline_and_histories(kept):
    kept.json("watch", "add", "max > 0 on doubled")
    kept.json("break", "add", "add", "--if", "step == 5000")
    run = kept.attach(programs.counter(kept.folder), "--steps", 10000, "--on-hit", "continue")
    kept.json("history", "next")
    kept.json("continue")
    settle(kept)  # so that what is on disk has to be revised, as both grow coarser
    kept.json("continue")
    run.finish(3)

    def everything():
        api = Api(kept.grpc)
        history = api.GetHistory(pin=1, max_points=10000)
        return api.GetTimeline(), history, api.ListTargets(), api.ListWatches(), api.ListHits(limit=10000)

    before = everything()
    assert sum(point.samples for point in before[1].points) == 10000
    assert sum(mark.hits for mark in before[0].marks) == before[3].watches[0].hits == 3334
    restart(kept)
    assert list(map(str, everything())) == list(map(str, before))
    assert kept.json("print", "doubled", "--step", 3)[0]["values"] == [8]


def test_rules_come_back_with_notice_and_are_not_doubled(kept):
    for text in "nan", "inf", "max > 1":
        kept.json("watch", "add", text)
    kept.json("watch", "rm", 3)
    kept.json("break", "add", "a*", "--if", "step > 3")
    before = kept.json("watch", "list"), kept.json("break", "list")
    restart(kept)
    assert "2 watches and 1 breakpoint" in kept.server.err
    assert (kept.json("watch", "list"), kept.json("break", "list")) == before
    assert [only(kept.json("watch", "add", text), "watch")["id"] for text in ("inf", "min < 0")] == [2, 4]


def test_debug_keeps_its_targets_but_has_watches_of_its_own(served):
    served.json("watch", "add", "max > 0")
    stop(served, signal.SIGINT)
    debugs = []
    for _ in range(2):
        debugs.append(
            served.start("debug", *programs.logarithm(served.folder), *FREE_PORTS, "--no-browser", "--json")
        )
        served.connect(debugs[-1])
        assert [(watch["id"], watch["text"]) for watch in served.json("watch", "list")] == [(1, "fault")]
        eventually(lambda: [target for target in served.json("targets") if target.get("reason") == "hit"])
    spare = debugs[1].first_event()["state"]
    assert spare.endswith("/server-2") and f"--state {spare}" in debugs[1].err
    for debug in debugs:
        debug.signal(signal.SIGINT)
        debug.popen.wait()
    served.serve()
    assert [watch["text"] for watch in served.json("watch", "list")] == ["max > 0"]
    assert only(served.json("why"), "cause")["node"] == "/layer/log"


def test_two_servers_cannot_share_a_folder(kept):
    said = kept.error("serve", "--state", "state", *FREE_PORTS)
    assert f"state is in use by another server (process {kept.server.popen.pid})" in said


def execute(sql):
    def spoil(path):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(sql)

    return spoil


def overwrite(offset):
    def spoil(path):
        with path.open("r+b") as file:
            file.seek(offset if isinstance(offset, int) else path.read_bytes().index(offset))
            file.write(b"\xff" * 8)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (execute("PRAGMA user_version = 99"), "is from a newer graphstep (format 99"),
        (execute("PRAGMA application_id = 7"), "is some other program's database"),
        (execute("DROP TABLE records"), "is damaged"),
        (overwrite(0), "is damaged"),
        (overwrite(2 * 4096), "is damaged"),
        (overwrite(b"absmax > 65504"), "is damaged (a record fails its checksum)"),
        (lambda path: os.truncate(path, 8192), "is damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_and_left_alone(kept, spoil, words):
    kept.json("watch", "add", "absmax > 65504")
    stop(kept, signal.SIGTERM)
    path = kept.folder / "state/state.db"
    spoil(path)
    before = path.read_bytes()
    assert f"{path} {words}" in kept.error("serve", "--state", "state", *FREE_PORTS)
    assert path.read_bytes() == before


def write_first_format(rig):
    (rig.folder / "state").mkdir()
    with closing(sqlite3.connect(rig.folder / "state/state.db")) as database:
        database.executescript((Path(__file__).parent / "state_1.sql").read_text())
    return rig.folder / "state/state.db"


def test_what_the_first_format_holds_becomes_the_servers_own_users(rig):
    path = write_first_format(rig)
    rig.serve("--state", "state")
    ann = rig.user("ann")
    for _ in range(2):
        stored = rig.json("targets") + rig.json("watch", "list") + rig.json("break", "list")
        assert [each["owner"] for each in stored] == ["admin"] * 3 and "started" not in stored[0]
        assert only(rig.json("watch", "list", "--target", "logarithm"), "watch")["hits"] == 1
        assert ann.json("watch", "list") == [] and "no target of yours" in ann.error("why")
        restart(rig)
    flags = (*programs.logarithm(rig.folder), "--no-wait", "--on-hit", "exit")
    assert [event["event"] for event in ann.launch(*flags).finish(0).events] == ["output", "end"]
    assert only(rig.launch(*flags).finish(0).events, "hit")["advisory"]
    stop(rig, signal.SIGTERM)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


def test_migrating_does_not_make_a_damaged_record_pass(rig):
    path = write_first_format(rig)
    execute("UPDATE records SET body = CAST(replace(body, 'fault', 'faulx') AS BLOB) WHERE sort = 2")(path)
    before = path.read_bytes()
    assert "a record fails its checksum" in rig.error("serve", "--state", "state", *FREE_PORTS)
    assert path.read_bytes() == before


def test_a_file_of_the_first_format_opens_whole(rig):
    write_first_format(rig)
    rig.serve("--state", "state")
    assert [(watch["text"], watch["hits"]) for watch in rig.json("watch", "list")] == [("fault", 1)]
    assert only(rig.json("break", "list"), "break")["text"] == "never"
    [end] = rig.json("where")
    assert end["steps"] == 1 and "unchecked" not in end, "its target never said what it had checked"
    assert only(rig.json("why"), "cause")["node"] == "/layer/log"
    assert only(rig.json("history", "product"), "history")["samples"] == 1
    np.testing.assert_array_equal(rig.json("print", "product")[0]["values"], programs.X @ programs.W)
    assert Api(rig.grpc).GetTimeline().marks[0].hits == 1


def test_the_oldest_ended_targets_go_first_and_the_user_is_told(rig):
    rig.serve("--state", "state", "--disk-budget", "4M")
    for number in range(8):
        rig.launch(*noisy(rig.folder, 2**15), "--steps", 3, "--name", f"run{number}").finish(3)
    settle(rig)
    left = names(rig)
    assert 3 <= len(left) <= 5 and left == [f"run{number}" for number in range(8 - len(left), 8)]
    assert "warning: forgot run0" in rig.server.err
    restart(rig, "--disk-budget", "4M")
    assert names(rig) == left and "forgot run0" in rig.start("targets").finish().err
    assert len(rig.json("print", "y", "--target", left[0])[0]["values"]) == 2**15
    stop(rig, signal.SIGTERM)
    assert sum(path.stat().st_size for path in (rig.folder / "state").iterdir()) <= 4 * MIB
    assert "at least 1M" in rig.error("serve", "--disk-budget", "10K", *FREE_PORTS, status=2)


def test_a_run_with_a_hit_outlives_clean_runs_and_the_runs_of_a_busier_user(rig):
    rig.serve("--state", "state", "--disk-budget", "2M")
    ann, bob = rig.user("ann"), rig.user("bob")
    ann.launch(*noisy(rig.folder, 2**15), "--name", "overnight").finish(3)
    ann.launch(programs.loop(rig.folder), "--no-wait", "--name", "clean").finish()
    for number in range(6):
        bob.launch(*noisy(rig.folder, 2**15), "--steps", 2, "--name", f"run{number}").finish(3)
    settle(rig)
    left = names(rig)
    assert left[0] == "overnight" and left[-1] == "run5" and not {"clean", "run0"} & set(left)


def test_a_live_target_is_trimmed_to_the_budget(rig):
    rig.serve("--state", "state", "--disk-budget", "1M")
    rig.launch(*noisy(rig.folder, 64), "--steps", 15000).finish(3)
    settle(rig)
    assert "target 'noisy' loses some" in rig.server.err
    (*hits, unchecked), target = rig.json("hits"), only(rig.json("targets"), "target")
    assert unchecked["what"] == "the details of some hits"
    assert hits[0]["step"] == 0 and sum(hit["count"] for hit in hits) + target["dropped_hits"] == 15000
    stop(rig, signal.SIGTERM)
    assert (rig.folder / "state/state.db").stat().st_size <= MIB
    rig.serve("--state", "state")
    assert rig.json("hits")[:10] == hits[:10] and only(rig.json("targets"), "target")["hits"] == 15000


def test_a_tensor_past_the_limit_is_not_kept(kept):
    kept.launch(*noisy(kept.folder, 4 * MIB + 1), "--name", "large").finish(3)
    assert "tensors stay in the target" in kept.error("print", "y")
    kept.launch(*noisy(kept.folder, 4 * MIB), "--name", "largest", "--output", "y.npz").finish(3)
    restart(kept)
    kept.json("print", "y", "--output", "y.npy")
    np.testing.assert_array_equal(np.load(kept.folder / "y.npy"), np.load(kept.folder / "y.npz")["y"])


@pytest.fixture
def small_disk(rig):
    """Gives a function that leaves the server so many free bytes: on a tmpfs, or else by a limit on files."""
    folder = rig.folder / "state"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "none", folder]
    is_mounted = shutil.which("mount") and subprocess.run(mount, capture_output=True).returncode == 0

    def leave(free):
        if is_mounted:
            (folder / "filler").write_bytes(b"")
            (folder / "filler").write_bytes(bytes(max(shutil.disk_usage(folder).free - free, 0)))
        else:
            resource.prlimit(
                rig.server.popen.pid, resource.RLIMIT_FSIZE, (free + 4096, resource.RLIM_INFINITY)
            )

    yield leave
    if is_mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_costs_history_and_not_the_debugging(rig, small_disk):
    rig.serve("--state", "state")
    rig.json("watch", "add", "fault")
    small_disk(0)
    assert "cannot save it" in only(rig.json("watch", "add", "max > 1e9"), "watch")["warning"]
    assert "debugging goes on, but nothing is being saved" in rig.server.err
    run = rig.attach(*programs.logarithm(rig.folder))
    assert only(rig.json("continue"), "hit")["node"] == "/layer/log"
    rig.json("continue")
    run.finish(3)
    assert "nothing is being saved" in rig.start("targets").finish().err

    small_disk(MIB // 2)
    eventually(lambda: "being saved again" in rig.server.err)
    rig.launch(*noisy(rig.folder, MIB // 4)).finish(3)
    assert "the tensors of hits are not being kept" in rig.server.err
    restart(rig)
    assert [watch["text"] for watch in rig.json("watch", "list")] == ["fault", "max > 1e9"]
    assert only(rig.json("why", "--target", "logarithm"), "cause")["node"] == "/layer/log"
    assert only(rig.json("hits", "--target", "noisy"), "hit")["tensor"] == "y"


def test_a_removal_that_cannot_be_saved_says_so(rig, small_disk):
    rig.serve("--state", "state")
    ann, _ = rig.user("ann"), rig.user("bob")
    ann.json("watch", "add", "nan")
    ann.launch(programs.loop(rig.folder), "--no-wait").finish()
    small_disk(0)
    for user, command in (
        (ann, ("watch", "rm", 1)),
        (ann, ("delete", "loop")),
        (rig, ("token", "withdraw", "bob")),
    ):
        assert "cannot save it, and a restart undoes it" in user.error(*command)
    assert ann.json("watch", "list") == []
    small_disk(MIB)
    eventually(lambda: "being saved again" in rig.server.err)
    settle(rig)
    restart(rig)
    assert ann.json("watch", "list") == names(rig) == [] and len(rig.json("token", "list")) == 1


def test_a_download_that_does_not_fit_leaves_the_earlier_file(served, ann):
    ann.attach(programs.holding(served.folder, np.arange(100000, dtype=np.float32)))
    (served.folder / "out").mkdir()
    path = served.folder / "out/t.npy"
    ann.json("print", "t", "--slice", ":3", "--output", path)
    path.chmod(0o600)
    limited = ann.start("--fsize=10000", GRAPHSTEP, "print", "t", "--output", path, program="prlimit")
    assert f"cannot write {path}: File too large" in limited.finish(1).err
    assert np.load(path).tolist() == [0, 1, 2] and os.listdir(path.parent) == ["t.npy"]
    (served.folder / "link.npy").symlink_to(path)
    ann.json("print", "t", "--output", "link.npy")
    assert np.load(path).size == 100000 and path.stat().st_mode & 0o777 == 0o600


def test_a_folder_that_cannot_be_made_costs_only_a_warning(rig):
    (rig.folder / ".local").write_text("not a folder")
    rig.serve()
    assert "this server will save nothing" in rig.server.err
    rig.launch(programs.loop(rig.folder))
    assert only(rig.json("continue"), "end")["steps"] == 1
