"""Dumps written here, whole and broken. Expected values are numpy's."""

import shutil

import numpy as np
import pytest
from certificates import issue
from harness import eventually, free_port, only

from mindspore.dumps import write_dump, write_nodes
from mindspore.network import GRADIENT, LOG, LOSS, MATMUL, SCORES, TANH, UPDATE, expected, put

TURNS = [0, 0, 1] * 3
NAN = put(3, -1)  # in step 4
UNREADABLE = "some tensors of the dump"


@pytest.fixture
def path(rig):
    return rig.folder / "my dump"


def place(event):
    return event["step"], event["root"], event["run"], event["node"]


def notes(events):
    return " | ".join(only(events, "target")["notes"])


def hits(events):
    return [event for event in events if event["event"] == "hit"]


def unchecked(events):
    return {event["what"]: event["reason"] for event in events if event["event"] == "unchecked"}


def show(rig, path, *flags):
    process = rig.start("open", path, "--json", *flags)
    eventually(lambda: any(e["event"] == "end" for e in process.events) or process.popen.poll() is not None)
    assert process.popen.poll() is None, process.err
    return process


@pytest.mark.parametrize("layout", [{}, {"short_names": True}, {"inputs": False}])
def test_the_first_bad_node_is_found(rig, path, layout):
    events = rig.json("open", write_dump(path, TURNS, NAN, **layout), "--why", status=3)
    assert only(events, "target")["roots"] == ["graph_0", "graph_1"] and not notes(events)
    assert place(only(events, "hit")) == place(cause := only(events, "cause")) == (4, "graph_0", 3, LOG)
    assert cause["element"] == [2, 1] and ("Log(-1)" in cause["reason"]) == layout.get("inputs", True)
    assert only(events, "end")["steps"] == 9


def test_a_healthy_dump_and_one_ranks_folder(rig, path):
    assert (
        rig.text("open", write_dump(path, TURNS) / "rank_0", "--why").splitlines()[0]
        == "No hit in 9 runs of 2 roots, in 9 steps."
    )
    end = only(rig.json("open", path, "--strict", "--watch", "nan op Log"), "end")
    assert (end["tensors"], end["watches"], end["unchecked"]) == (
        2 * TURNS.count(0),
        1,
        0,
    )  # input and output


def test_what_a_dump_leaves_unchecked_is_named(served, path):
    write_dump(path, TURNS)
    idle = "--watch", "nan op Conv2D"
    process = served.start("open", path, *idle).finish()
    assert "matches nothing" in process.err and process.out.endswith("; 1 thing unchecked\n")
    events = served.json("open", path, *idle, "--strict", status=4)
    assert only(events, "unchecked")["what"] == "the watch 'nan op Conv2D'"
    served.json("open", path, *idle, "--watch", "max > 0", "--strict", status=3)

    next(path.rglob("Log*output*.npy")).write_bytes(b"junk")
    assert "could not be read" in unchecked(served.json("open", path, "--strict", status=4))[UNREADABLE]
    show(served, path, "--server", served.grpc, "--watch", "nan op Log")
    events = served.json("where")
    assert "could not be read" in unchecked(events)[UNREADABLE]
    end = only(events, "end")
    assert (end["tensors"], end["watches"], end["unchecked"]) == (2 * TURNS.count(0) - 1, 1, 2)
    served.json("watch", "add", "inf op Tanh")
    eventually(lambda: only(served.json("where"), "end")["watches"] == 2)


def replace_with_file(folder):
    shutil.rmtree(folder)
    folder.touch()


def repeat(file):
    shutil.copy(file, file.with_name(file.name.replace(".1700", ".1600")))


GAPS = {
    "a run's folder": ("some folders of the dump", lambda net: replace_with_file(net / "0/1")),
    "a root's folder": ("some folders of the dump", lambda net: replace_with_file(net / "1")),
    "statistics": ("some folders of the dump", lambda net: (net / "0/1/statistic.csv").mkdir()),
    "a network": ("the dump's other networks", lambda net: shutil.copytree(net, net.with_name("Another"))),
    "a format": ("files in a device's own format", lambda net: (net / "0/1/Log.Log-op0.1.2.17").touch()),
    "a name": (
        "tensors that are in no graph",
        lambda net: np.save(net / "0/1/Exp.Exp-op9.0.0.1.output.0.DefaultFormat.npy", np.float32(1)),
    ),
    "a loop": (
        "all but the newest record of a tensor in a run",
        lambda net: repeat(next(net.glob("0/1/Log*"))),
    ),
    "all runs": ("everything", shutil.rmtree),
}


@pytest.mark.parametrize(("what", "spoil"), GAPS.values(), ids=GAPS)
def test_a_part_of_a_dump_that_is_passed_over_is_named(rig, path, what, spoil):
    spoil(write_dump(path, TURNS) / "rank_0/Net")
    assert what in unchecked(rig.json("open", path, "--strict", status=4))
    assert ("No hit" in rig.text("open", path, "--why")) == (what != "everything")


def test_a_tensor_that_the_dump_lacks_is_unchecked(rig, path):
    write_dump(path, TURNS, inputs=False)
    rig.json("open", path, "--strict")  # an input's fault would show in what is made from it
    next(path.glob("rank_0/Net/0/3/Tanh.*")).unlink()
    assert unchecked(rig.json("open", path, "--strict", status=4)) == {
        "some tensors, for the watch 'fault'": f"the dump does not have {TANH} in step 3"
    }
    events = rig.json("open", path, "--strict", "--watch", "change > 9", status=4)
    assert list(unchecked(events)) == ["'change' of some tensors, in 'change > 9'"]


@pytest.mark.parametrize("quantity", ["spike", "mistake"])
def test_what_needs_a_health_record_is_refused(served, path, quantity):
    assert f"'{quantity}' cannot be checked" in served.error(
        "open", write_dump(path, [0]), "--watch", quantity
    )
    show(served, path, "--server", served.grpc)
    served.json("watch", "add", quantity)
    assert "no record" in unchecked(served.json("where"))[f"the watch '{quantity}'"]


def test_a_fault_that_comes_back_hits_again(rig, path):
    write_dump(path, [0] * 5)
    for step in 0, 1, 3:
        np.save(next(path.glob(f"rank_0/Net/0/{step}/ReduceMean.*output*")), np.float32(np.nan))
    events = rig.json("open", path, "--on-hit", "continue", status=3)
    assert [(hit["step"], hit["node"]) for hit in hits(events)] == [(0, LOSS), (3, LOSS)]


def test_a_long_way_leads_to_its_true_origin(rig, path):
    names = ["Log-op0", *(f"Neg-op{i}" for i in range(1, 4200)), "Abs-op4200"]
    nodes = [(name, name[:3], [used]) for name, used in zip(names, ["x", *names], strict=False)]
    write_nodes(path, nodes, dict.fromkeys(names, np.float32([np.nan])) | {"x": np.float32([-1])})
    cause = only(rig.json("open", path, "--watch", "nan op Abs", "--why", status=3), "cause")
    assert cause["node"] == "Default/Log-op0" and not cause["unsure"]


def test_watches_are_checked_in_every_step(rig, path):
    steps = expected(TURNS)
    write_dump(path, TURNS)
    found = hits(
        rig.json(
            "open", path, "--watch", "std > 0.45 kind activation,gradient", "--on-hit", "continue", status=3
        )
    )
    assert [(h["step"], h["tensor"]) for h in found] == [
        (i, name)
        for i, step in enumerate(steps)
        for name, x in step.items()
        if "/" in name and np.std(x) > 0.45
    ]
    weights = [
        np.float32([[0.5, -0.25], [0.125, 0.75], [1, -0.5]]),
        *(s["fc.weight"] for s in steps if LOG in s),
    ]
    found = hits(
        rig.json("open", path, "--watch", "change > 0 on fc.weight", "--on-hit", "continue", status=3)
    )
    assert [h["step"] for h in found] == [0, 1, 3, 4, 6, 7]
    assert [h["readings"][0]["actual"] for h in found] == pytest.approx(
        [abs(b - a).mean() / abs(a).mean() for a, b in zip(weights, weights[1:], strict=False)], rel=1e-4
    )
    assert (
        only(rig.json("open", path, "--watch", "max > 0 for 4 steps op Tanh", status=3), "hit")["step"] == 3
    )


def test_a_dump_is_an_ended_target_that_answers(served, path):
    steps = expected(TURNS, NAN)
    process = show(served, write_dump(path, TURNS, NAN), "--server", served.grpc)
    target = only(served.json("targets"), "target")
    assert (target["name"], target["state"], *place(target)) == ("my dump", "ended", 4, "graph_0", 3, LOG)
    for name, step in ((TANH, 1), (SCORES, 2), ("fc.weight", 3), (LOG, 4)):
        assert np.array_equal(
            np.float32(only(served.json("print", name, "--step", step), "tensor")["values"]),
            steps[step][name],
            equal_nan=True,
        )
    assert (
        np.float32(only(served.json("print", "fc.weight", "--previous"), "tensor")["values"]).tolist()
        == steps[3]["fc.weight"].tolist()
    )
    assert "ends before step 9" in served.error("print", LOG, "--step", 9)

    cause = only(served.json("why", SCORES, "--step", 8), "cause")  # through a weight, into another root
    assert place(cause) == (4, "graph_0", 3, LOG)
    assert [link["node"] for link in cause["path"]] == [SCORES, "fc.weight", UPDATE, GRADIENT, LOG, "inputs0"]
    assert place(only(served.json("when", "nan kind gradient"), "hit")) == (4, "graph_0", 3, GRADIENT)
    served.json("watch", "add", "nan op ReduceMean")
    served.json("watch", "recheck")
    assert [(h["step"], h["node"]) for h in served.json("hits")] == [
        (4, LOG),
        (4, LOSS),
        (6, LOSS),
        (7, LOSS),
    ]
    served.json("history", LOSS)
    served.json("goto", "--step", 1)
    assert only(served.json("print", LOSS), "tensor")["values"] == pytest.approx(steps[1][LOSS])
    assert len([e for e in served.json("history", LOSS) if e["event"] == "history"]) == 6

    process.signal(2)
    process.finish()
    assert place(only(served.json("why", "--hit", 1), "cause")) == (4, "graph_0", 3, LOG)


def test_a_served_dumps_own_watch_is_listed_and_can_be_turned_off(served, path):
    show(served, write_dump(path, TURNS, NAN), "--server", served.grpc)
    [watch] = eventually(lambda: [each for each in served.json("watch", "list") if each["hits"]])
    assert (watch["text"], watch["hits"], watch["from_target"]) == ("fault", 1, True)
    served.json("watch", "disable", watch["id"])
    eventually(lambda: "the target's own watch 'fault'" in unchecked(served.json("where")))


def test_it_has_a_server_of_its_own_and_finds_another_again(rig, path):
    write_dump(path, TURNS, NAN)
    rig.connect(
        show(
            rig,
            path,
            "--listen",
            "127.0.0.1:0",
            "--web",
            "127.0.0.1:0",
            "--no-browser",
            "--state",
            rig.folder / "own",
        )
    )
    assert only(rig.json("hits"), "hit")["node"] == LOG
    rig.serve(listen=f"127.0.0.1:{free_port()}")
    show(rig, path, "--server", rig.grpc)
    rig.server.signal(2)
    rig.server.finish()
    rig.serve(listen=rig.grpc)
    eventually(lambda: rig.start("print", LOG).popen.wait() == 0)
    assert len(rig.json("hits")) == 1 and only(rig.json("targets"), "target")["state"] == "ended"


def test_the_rank_that_went_bad_first(served, path):
    for rank, spoil in ((0, put(4, -1)), (1, None), (3, NAN)):
        write_dump(path, TURNS, spoil, rank=rank, seed=rank)
    events = served.json("open", path, "--why", status=3)
    assert (only(events, "hit")["rank"], only(events, "hit")["step"]) == (3, 4)
    assert "only 3 of the ranks" in events[0]["notes"][0]
    show(served, path, "--server", served.grpc)
    assert sorted(t["rank"] for t in served.json("targets") if "rank" in t) == [0, 1, 3]
    assert only(served.json("why"), "cause")["rank"] == 3


@pytest.mark.parametrize("saved", ["statistic", "extremes"])
def test_statistics_only(served, path, saved):
    events = served.json("open", write_dump(path, TURNS, NAN, saved=saved), "--why", status=3)
    assert "statistics only" in notes(events) and ("no counts" in notes(events)) == (saved == "extremes")
    assert place(cause := only(events, "cause")) == (4, "graph_0", 3, LOG)
    assert "a negative number has no logarithm" in cause["reason"] and "min -1 " in cause["background"]
    assert "'std' cannot be checked: the dump has statistics only" in served.error(
        "open", path, "--watch", "std > 1"
    )
    show(served, path, "--server", served.grpc)
    assert only(served.json("print", TANH, "--step", 1, "--summary"), "tensor")["summary"][
        "max"
    ] == pytest.approx(expected(TURNS)[1][TANH].max())
    assert "statistics only" in served.error("print", TANH)
    assert "refuses 'absmean'" in only(served.json("watch", "add", "absmean > 1"), "watch")["warning"]


def test_statistics_that_a_spreadsheet_saved_or_that_are_cut_short(rig, path):
    write_dump(path, TURNS, NAN, saved="statistic")
    for file in path.glob("**/*.csv"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    last = path / "rank_0/Net/1/8/statistic.csv"
    last.write_bytes(last.read_bytes()[:-30])
    events = rig.json("open", path, status=3)
    assert place(only(events, "hit")) == (
        4,
        "graph_0",
        3,
        LOG,
    ) and "1 rows of graph_1's statistics are cut short" in notes(events)


def test_steps_and_kernels_that_were_left_out(rig, path):
    write_dump(path, TURNS, NAN, skip=(0, 1, 2, 3), inputs=False)
    for file in [*path.glob("**/Log.*"), *path.glob("**/Tanh.*")]:
        file.unlink()
    events = rig.json("open", path, "--why", "--watch", "nan op ReLUV2 kind activation", status=3)
    assert "only 3 of the 6 runs of graph_0" in notes(events) and "2 of the 7 kernels of graph_0" in notes(
        events
    )
    cause = only(events, "cause")
    assert place(cause) == (4, "graph_0", 3, MATMUL) and cause["unsure"]
    assert "Not all of its operands can be had" in cause["reason"]
    assert cause["path"][0]["approximate"]


def test_a_weight_that_was_bad_before_the_dump_began(rig, path):
    cause = only(rig.json("open", write_dump(path, TURNS, NAN, skip=range(6)), "--why", status=3), "cause")
    assert (cause["op"], cause["node"], cause["step"]) == ("Parameter", "fc.weight", 6)


def test_a_dump_that_is_still_being_written(rig, path):
    write_dump(path, TURNS[:5], NAN)
    files = sorted((path / "rank_0/Net/0/4").iterdir(), key=lambda file: file.name.split(".")[4])
    for file in files[5:]:
        file.unlink()
    files[4].write_bytes(files[4].read_bytes()[:-5])
    (path / "rank_0/Net/0/4/Conv2D.Conv2D-op9.1.2.1700000000000000").touch()
    process = rig.start("open", path, "--json", "--watch", "nan", "--on-hit", "continue").finish(3)
    assert place(only(process.events, "hit")) == (4, "graph_0", 3, LOG)
    assert "1 file could not be read" in process.err and "cut short" in process.err
    for phrase in ("first in folder 4, which may still be being written", "newest file", "are not .npy"):
        assert phrase in notes(process.events)


@pytest.mark.parametrize(
    "lost", [["graphs"], ["execution_order"], ["graphs", "execution_order", ".dump_metadata"]]
)
def test_a_dump_without_its_graph_or_order(rig, path, lost):
    write_dump(path, TURNS, NAN)
    for part in lost:
        shutil.rmtree(path / "rank_0" / part)
    events = rig.json("open", path, "--why", "--on-hit", "continue", status=3)
    assert place(hits(events)[0])[:3] == (4, "graph_0", 3) and hits(events)[0]["node"].endswith("Log-op0")
    assert "missing" in notes(events)


def test_a_damaged_graph_and_a_name_that_was_too_long(rig, path):
    write_dump(path, TURNS, NAN, inputs=False)
    graph = path / "rank_0/graphs/ms_output_trace_code_graph_0.pb"
    graph.write_bytes(graph.read_bytes()[:100])
    [file] = path.glob("rank_0/Net/0/4/Log.*")
    (file.parent / "mapping.csv").write_text(f"12345.npy,{file.name}\n")
    file.rename(file.parent / "12345.npy")
    events = rig.json("open", path, status=3)
    assert place(only(events, "hit")) == (4, "graph_0", 3, LOG) and "graph_0.pb cannot be read" in notes(
        events
    )


def test_the_habits_of_mindspore_2_10(rig, path):
    """Its folders' numbers repeat and go back, and a second root's kernels are numbered anew in its files."""
    write_dump(path, TURNS, put(4, -1), iterations=[0, 1, 2, 1, 3, 4, 2, 5, 6])
    for file in path.glob("rank_0/Net/1/*/MatMul.*"):
        file.rename(file.with_name(file.name.replace("-op7.", "-op9.")))
    events = rig.json("open", path, "--watch", "nan kind activation", "--on-hit", "continue", status=3)
    assert place(hits(events)[0]) == (4, "graph_0", 4, LOG) and (6, "graph_1", 2, SCORES) in map(
        place, hits(events)
    )
    assert "repeat or go back" in notes(events) and "|" not in notes(events)


def test_what_is_no_dump_is_refused(rig, path):
    assert "No such file" in rig.error("open", path, "--why")
    path.mkdir()
    assert "no MindSpore dump" in rig.error("open", path, "--why")
    (path / "file").touch()
    assert "a dump, which is a folder" in rig.error("open", path / "file", "--why", status=2)


def test_fault_passes_over_a_spare_output_and_an_infinity_that_goes_nowhere(rig, path):
    write_dump(path, [0])
    for pattern, number in (
        ("ReLUV2.*output.1.*", np.nan),
        ("Log.*input.0.*", -np.inf),
        ("Log.*output.0.*", -np.inf),
    ):
        [file] = path.glob(f"rank_0/Net/0/0/{pattern}")
        np.save(file, np.float32([number]))
    assert not hits(rig.json("open", path))
    [loss] = path.glob("rank_0/Net/0/0/ReduceMean.*output*")
    np.save(loss, np.float32(np.inf))
    assert only(rig.json("open", path, status=3), "hit")["node"] == LOSS


def test_ranks_whose_numbers_are_far_apart(served, path):
    write_dump(path, [0], rank=0)
    write_dump(path, [0], put(0, 0), rank=2_000_000_000)
    show(served, path, "--server", served.grpc)
    assert only(served.json("why"), "cause")["rank"] == 2_000_000_000


def test_a_dump_is_served_with_tls(rig, path):
    flags = ("--listen", "127.0.0.1:0", "--web", "127.0.0.1:0", *issue(rig.folder, "server", "IP:127.0.0.1"))
    rig.connect(show(rig, write_dump(path, TURNS, NAN), "--no-browser", *flags))
    assert rig.grpc.startswith("tls://")
    assert only(rig.json("why", GRAPHSTEP_CA="server.pem"), "cause")["node"] == LOG
