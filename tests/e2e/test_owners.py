"""Two users on one server: a command, a prompt or a watch reaches only the job that its user meant."""

import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing

import programs
import pytest
from clients import Api, failure
from harness import GRAPHSTEP, eventually, only, parse_lines
from screen import Screen

PROMPT = "(graphstep) "
THIRD_STEP = "max == 3 on next"


def start(user, name, *flags):
    return user.attach(programs.counter(user.folder), "--name", name, *flags)


def states(rig):
    return {target["name"]: target["state"] for target in rig.json("targets")}


def run_through(user, *flags, status):
    run = user.launch(programs.counter(user.folder), "--no-wait", *flags).finish(status)
    return only(run.events, "end"), [event for event in run.events if event["event"] == "hit"]


def restart(served):
    served.server.signal(signal.SIGINT)
    served.server.finish()
    served.serve(listen=served.grpc)


# ---- Commands


@pytest.mark.parametrize("naming", [(), ("--target", "train")])
@pytest.mark.parametrize("is_admin", [False, True])
def test_continue_waits_for_the_job_of_its_own_user(served, ann, bob, naming, is_admin):
    second = served if is_admin else bob
    start(ann, "train")
    before = ann.json("where")
    waiting = second.start("continue", "--json", *naming)
    time.sleep(0.3)  # so that it finds only the other user's job
    run = second.launch(programs.counter(served.folder), "--name", "train")
    assert only(waiting.finish().events, "end")["target"] == "train-2"
    assert "as 'train-2'" in run.finish().err
    assert ann.json("where") == before


def test_a_user_looks_at_the_job_of_another_and_changes_nothing(served, ann, bob):
    start(ann, "train")
    ann.json("step")
    pin = only(ann.json("history", "next"), "pin")["id"]
    before = ann.json("where")
    for command in ("kill",), ("pause",), ("detach",), ("set", "n", "7"), ("back",), ("print", "n"):
        assert "no target of yours" in bob.error(*command)
    changes = [("kill",), ("pause",), ("detach",), ("set", "count:n", "7"), ("back",), ("step",), ("delete",)]
    changes += [("watch", "add", "nan"), ("break", "add", "neg"), ("watch", "recheck"), ("when", "nan")]
    changes += [("history", "negated"), ("history", "next", "--unpin")]
    for command in changes:
        said = bob.start(*command, "--target", "ann:train").finish(1).err
        assert "target 'train' belongs to ann" in said, command
    theirs = Api(served.grpc, bob.environment["GRAPHSTEP_TOKEN"])
    for method in theirs.Precision, theirs.Diff, theirs.Kill:
        assert failure(method, target=only(ann.json("targets"), "target")["id"]) == "PERMISSION_DENIED"
    theirs.anonymous.close()

    seen = only(bob.json("print", "next", "--target", "train"), "tensor")
    assert (seen["values"], seen["target"]) == ([1], "ann:train")
    assert only(bob.json("history", "next", "--target", "train"), "pin")["id"] == pin
    assert ann.json("where") == before and ann.json("watch", "list") == []


def test_the_servers_own_token_must_mean_it_and_leaves_a_trace(served, ann):
    run = start(ann, "train")
    assert "name it ann:train" in served.error("kill", "--target", "train")
    served.json("set", "count:n", "100", "--target", "ann:train")
    edit = only(run.events, "edit")
    assert (edit["tensor"], edit["user"], edit["step"]) == ("n", "admin", 0)
    assert "admin set the tensor 'n' of root count at step 0" in run.err
    served.json("kill", "--target", "ann:train")
    assert "killed by admin" in run.finish(1).err


def test_each_reply_names_its_target(ann, bob):
    start(bob, "other")
    ann.json("watch", "add", "nan")
    ann.attach(*programs.logarithm(ann.folder), "--name", "mine")
    commands = [("step",), ("continue",), ("where",), ("hits",), ("why",), ("why", "--hit", "1"), ("graph",)]
    commands += [("print", "product"), ("history", "y"), ("when", "nan"), ("back",), ("kill",)]
    for command in commands:
        events = ann.json(*command)
        assert events and {event["target"] for event in events} == {"mine"}, command
    assert ann.start("where").finish().err == "target: mine\n"
    assert bob.start("why", "--hit", "1").finish().err == "target: ann:mine\n"


def test_targets_shows_whose_each_is_and_since_when(served, ann, bob):
    began = time.time()
    start(ann, "first")
    start(bob, "second", *programs.FOREVER)
    bob.json("continue", "--no-wait")
    first, second = served.json("targets")
    assert (first["owner"], second["owner"]) == ("ann", "bob") and first["host"] == socket.gethostname()
    assert began <= first["started"] <= first["stopped_since"] <= second["started"] <= time.time()
    assert "stopped_since" not in second
    row = served.text("targets").splitlines()[1].split()
    assert row[:3] == ["first", "stopped", "for"] and row[4:7] == ["s", "ann", socket.gethostname()]
    assert " ".join(row[7:9]) == time.strftime("%F %R", time.localtime(first["started"]))
    restart(served)
    eventually(lambda: served.json("targets")[0]["state"] == "stopped")
    assert served.json("targets")[0] == first


# ---- The prompt


def test_a_prompt_stays_with_its_target(ann, bob):
    start(bob, "theirs")
    start(ann, "first")
    with Screen(ann, [GRAPHSTEP, "attach"]).expect("Commands go to first", PROMPT) as screen:
        screen.type("watch add nan\n").expect("Watch 1", PROMPT)
        screen.type("continue\n").expect("Ended after 10", PROMPT)
        start(ann, "next")
        screen.type("kill\n").expect("Ended after 10", "first", PROMPT)
        screen.type("continue\n").expect("Ended after 10", "first", PROMPT)
        assert states(ann) == {"theirs": "stopped", "first": "ended", "next": "stopped"}
        assert "target" not in only(ann.json("watch", "list"), "watch")
        screen.type("target theirs\n").expect("say 'target bob:theirs'", PROMPT)
        screen.type("target next\n").expect("Commands go to next", PROMPT)
        screen.type("kill\n").expect("Killed", PROMPT)


def test_a_prompt_that_began_with_several_targets_chooses_none(ann):
    start(ann, "one"), start(ann, "two")
    with Screen(ann, [GRAPHSTEP, "attach"]).expect(PROMPT) as screen:
        screen.type("continue --target one\n").expect("Ended", PROMPT)
        screen.type("kill\n").expect("choose one with 'target NAME'", PROMPT)
    assert states(ann)["two"] == "stopped"


def test_a_script_may_start_before_its_target(ann):
    run_through(ann, "--name", "earlier", status=0)
    command = [GRAPHSTEP, "attach", "--json"]
    with subprocess.Popen(
        command, env=ann.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as script:
        script.stdin.write(b"where\nstep\nkill\n")
        script.stdin.close()
        assert parse_lines(script.stdout.readline().decode())[0]["target"] == "earlier"
        run = ann.launch(programs.counter(ann.folder), "--name", "new")
        assert [event["target"] for event in parse_lines(script.stdout.read().decode())] == ["new", "new"]
    run.finish(1)


# ---- Watches and breakpoints


def test_a_rule_applies_to_its_authors_targets_or_to_the_one_it_names(served, ann, bob):
    start(ann, "one"), start(ann, "two"), start(bob, "theirs")
    assert "no target is named 'onr'" in ann.error("watch", "add", "nan", "--target", "onr")
    assert "no target is named 'onr'" in ann.error("break", "add", "add", "--target", "onr")
    watch = only(ann.json("watch", "add", THIRD_STEP, "--target", "one"), "watch")
    assert (watch["owner"], watch["target"], watch["matches"]) == ("ann", "one", 1)
    ann.json("break", "add", "neg", "--if", "step == 1", "--target", "one")
    ann.json("watch", "add", "max == 6 on next")
    start(ann, "later")
    restart(served)
    eventually(lambda: set(states(ann).values()) == {"stopped"})

    def stops(user, name):
        while (last := user.json("continue", "--target", name)[-1])["event"] == "stop":
            yield last["step"]

    assert bob.json("watch", "list") == bob.json("break", "list") == []
    assert [each["id"] for each in bob.json("watch", "list", "--target", "one")] == [1, 2]
    assert "watch 2 belongs to ann" in bob.error("watch", "rm", 2)
    assert "breakpoint 1 belongs to ann" in bob.error("break", "rm", 1)
    assert list(stops(ann, "one")) == [1, 2, 5]
    assert list(stops(ann, "two")) == list(stops(ann, "later")) == [5]
    assert list(stops(bob, "theirs")) == []
    assert [(each["id"], each["hits"]) for each in ann.json("watch", "list")] == [(2, 3)]
    assert [each["hits"] for each in ann.json("watch", "list", "--target", "one")] == [1, 1]
    assert "has ended" in ann.error("watch", "add", "nan", "--target", "one")


def test_a_stored_watch_never_ends_a_job_or_changes_its_status(served, ann, bob):
    ann.json("watch", "add", THIRD_STEP)
    end, hits = run_through(bob, "--on-hit", "exit", status=0)
    assert (end["steps"], hits) == (10, [])
    end, [hit] = run_through(ann, "--on-hit", "exit", status=3)
    assert (end["steps"], hit["advisory"]) == (2, False)

    restart(served)
    end, [hit] = run_through(ann, "--on-hit", "exit", status=0)
    assert (end["steps"], hit["advisory"]) == (10, True)
    run = start(ann, "stops")
    assert "advisory" in ann.text("continue")
    ann.json("continue")
    run.finish(0)

    assert only(ann.json("watch", "add", THIRD_STEP), "watch")["id"] == 1
    run_through(ann, "--on-hit", "exit", status=3)


def test_a_watch_of_another_user_is_advisory_and_the_owner_may_remove_it(served, ann):
    run = start(ann, "train", "--on-hit", "exit")
    for text in THIRD_STEP, "max == 5 on next":
        served.json("watch", "add", text, "--target", "ann:train")
    assert [each["owner"] for each in ann.json("watch", "list")] == ["admin", "admin"]
    ann.json("watch", "rm", 2)
    assert only(ann.json("continue"), "end")["steps"] == 10
    assert only(run.finish(0).events, "hit")["advisory"]


def test_a_restart_does_not_weaken_the_watch_of_a_running_job(served, ann):
    ann.json("watch", "add", THIRD_STEP)
    run = start(ann, "train", "--on-hit", "exit")
    ann.json("break", "add", "saved")
    restart(served)
    assert only(ann.json("continue"), "end")["steps"] == 2
    run.finish(3)


def test_a_jobs_own_watch_is_listed_and_can_be_switched_off(served, ann, bob):
    run = start(ann, "train", "--watch", "max > 0 on next", "--watch", "min < 0 on negated")
    first, second = ann.json("watch", "list")
    assert (first["text"], first["target"], first["from_target"]) == ("max > 0 on next", "train", True)
    assert bob.json("watch", "list") == [] and "belongs to ann" in bob.error("watch", "rm", first["id"])
    assert "cannot be edited" in ann.error("watch", "edit", first["id"], "nan")
    ann.json("watch", "rm", second["id"])
    assert only(ann.json("continue"), "hit")["step"] == 0
    assert only(ann.json("watch", "disable", first["id"]), "watch")["hits"] == 1
    restart(served)
    events = ann.json("step", "--steps", 4)
    assert (
        only(events, "stop")["reason"] == "step" and not only(ann.json("watch", "list"), "watch")["enabled"]
    )
    ann.json("step")
    ann.json("watch", "enable", first["id"])
    assert only(ann.json("watch", "recheck", first["id"]), "hit")["step"] == 4
    assert only(ann.json("continue"), "hit")["step"] == 5
    ann.json("kill")
    assert "own watch 'max > 0 on next': ann turned it off at step 0" in run.finish(3).err
    assert ann.json("watch", "list") == []


# ---- Deleting


def test_a_target_is_deleted_with_all_that_is_kept_of_it(served, ann, bob):
    run_through(bob, "--name", "theirs", status=0)
    run = ann.attach(*programs.logarithm(ann.folder), "--name", "secret", "--watch", "nan")
    ann.json("break", "add", "/head/neg", "--target", "secret")
    ann.json("history", "product")
    ann.json("continue")
    assert "kill or detach it first" in ann.error("delete", "secret")
    ann.json("kill")
    run.finish(3)
    assert "say which" in ann.error("delete", status=2)
    assert "belongs to ann" in bob.error("delete", "secret")
    assert "Deleted secret, with 1 hit and 2 kept tensors" in ann.text("delete", "secret")
    assert "no hit 1" in ann.error("why", "--hit", 1)
    served.server.signal(signal.SIGINT)
    served.server.finish()
    with closing(sqlite3.connect(served.folder / ".local/state/graphstep/state.db")) as database:
        bodies = b"".join(body for (body,) in database.execute("SELECT body FROM records"))
    assert b"theirs" in bodies and not any(word in bodies for word in (b"secret", b"product", b"/head/neg"))
