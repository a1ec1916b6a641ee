"""Issuing, listing and withdrawing tokens, and keeping the server's own out of logs."""

import signal
import subprocess

import grpc
import programs
import pytest
from clients import Api, Socket
from harness import GRAPHSTEP, TOKEN, eventually, free_port, only
from screen import Screen

UNAUTHENTICATED = 16
FREE_PORTS = ("--listen", "127.0.0.1:0", "--web", "127.0.0.1:0")


def issue(rig, *what):
    token = only(rig.json("token", *what), "token")
    return token, rig.with_token(token["token"])


def restart(served, *flags):
    served.server.signal(signal.SIGKILL)
    served.server.finish(-signal.SIGKILL)
    served.serve(*flags, listen=served.grpc)


def test_any_token_is_withdrawn_alone_and_for_good(served, ann, bob):
    spare, anns_laptop = issue(served, "user", "ann")
    link, onlooker = issue(ann, "onlooker")
    nowhere = ("--server", f"127.0.0.1:{free_port()}")
    (used, early_user), (unused, _) = (issue(served, "onlooker", *nowhere) for _ in range(2))
    early_user.json("targets")
    assert [(each["role"], each["user"]) for each in served.json("token", "list")] == [
        *[("user", "ann"), ("user", "bob"), ("user", "ann")],
        *[("onlooker", "ann"), ("onlooker", "admin")],
    ]
    assert len(ann.json("token", "list")) == 3 and "token" not in ann.json("token", "list")[0]
    assert "no token that you can withdraw" in bob.error("token", "withdraw", link["id"])
    assert "starting it with another" in served.error("token", "withdraw", TOKEN)

    for which in spare["id"], used["id"], unused["token"]:
        only(served.json("token", "withdraw", which), "withdrawn")
    for _ in range(2):
        for token in spare, used, unused:
            assert "has been withdrawn" in served.error("targets", GRAPHSTEP_TOKEN=token["token"])
        for user in ann, bob, onlooker:
            user.json("targets")
        restart(served)
    assert "has been withdrawn" in anns_laptop.error("targets")
    assert len(served.json("token", "withdraw", "ann")) == 2
    assert "refused" in ann.error("targets") and "refused" in onlooker.error("targets")
    assert only(served.json("token", "list"), "token")["user"] == "bob"


def test_withdrawing_ends_open_calls_and_lets_a_stopped_job_go(served, api, ann, bob):
    token = ann.environment["GRAPHSTEP_TOKEN"]
    program = programs.counter(served.folder)
    run = ann.attach(program, "--name", "hers")
    bob.attach(program, "--name", "his")
    waiting = ann.start("continue", "--target", "to-come")
    hers = Api(served.grpc, token)
    events = hers.Subscribe()
    next(events)
    with Socket(api, served.web, token) as socket:
        served.json("token", "withdraw", "ann")
        assert socket.call(1, "ListTargets")[1].code == UNAUTHENTICATED
    with pytest.raises(grpc.RpcError, match="withdrawn"):
        list(events)
    hers.anonymous.close()
    assert "withdrawn" in waiting.finish(1).err
    assert only(run.finish().events, "end")["steps"] == 10
    assert only(served.json("where", "--target", "hers"), "end")["detached"]
    assert only(bob.json("continue"), "end")["steps"] == 10


def test_a_server_that_has_lost_its_state_lets_no_user_in(served, ann):
    restart(served, "--state", "another")
    assert "not in this server's state" in ann.error("targets")


def test_a_users_other_tokens_act_for_that_user(served, ann, bob):
    ann.json("watch", "add", "max == 3 on next")
    _, cluster = issue(ann, "target")
    _, onlooker = issue(ann, "onlooker")
    bob.attach(programs.counter(served.folder), "--name", "his")
    cluster.launch(programs.counter(served.folder), "--name", "hers")
    assert only(ann.json("continue"), "hit")["target"] == "hers"
    assert only(onlooker.json("where"), "stop")["target"] == "hers"
    assert "only the server's own token" in ann.error("token", "user", "eve")
    role, _, rest = ann.environment["GRAPHSTEP_TOKEN"].split("-", 2)
    for forged in f"{role}-bob-{rest}", f"{role}-{rest}", f"{role}-admin-{rest}":
        assert "the token is wrong" in served.error("targets", GRAPHSTEP_TOKEN=forged)


@pytest.mark.parametrize("name", ["admin", "", "a b", "a:b", "é", "x" * 33])
def test_a_name_that_will_not_do_is_refused(served, name):
    assert "name" in served.error("token", "user", name)


def test_a_name_may_have_dashes(served):
    name = "mary-jo.o-0123abcd@lab"
    assert only(served.user(name).json("watch", "add", "nan"), "watch")["owner"] == name


def test_the_token_is_printed_only_where_others_cannot_read_it(rig):
    token = "secret0123456789"
    rig.environment["GRAPHSTEP_TOKEN"] = token
    logged = rig.start("serve", *FREE_PORTS)
    eventually(lambda: "State:" in logged.out)
    assert token not in logged.out + logged.err and "$GRAPHSTEP_TOKEN" in logged.out

    with subprocess.Popen(
        [GRAPHSTEP, "serve", *FREE_PORTS], env=rig.environment, stdout=subprocess.PIPE
    ) as piped:
        lines = [piped.stdout.readline() for _ in range(3)]
        piped.terminate()
    assert lines[1].startswith(b"Browser:") and token.encode() not in b"".join(lines)

    for_a_program = rig.serve()
    assert rig.url.endswith(token) and not for_a_program.out_path.stat().st_mode & 0o077
    with Screen(rig, [GRAPHSTEP, "serve", *FREE_PORTS]) as screen:
        screen.expect(f"#token={token}").type("\x03").finish()
