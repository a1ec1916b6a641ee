"""python -m graphstep, alone and with a server."""

import signal
import textwrap

import numpy as np
import pytest
import torch
from harness import eventually, free_port, only
from jobs import HERE, launch, line_of, marked
from torch import nn

MLP = HERE / "scripts" / "mlp.py"


def script(rig, text):
    path = rig.folder / "my script.py"
    path.write_text(textwrap.dedent(text))
    return path


def test_a_fault_ends_the_script_with_the_events_and_status_of_run(rig):
    job = launch(rig, MLP, "--json", "--why", "--save-on-hit", "saved", arguments=[5, 3]).finish(3)
    hit, cause, end = job.events
    assert (hit["event"], hit["step"], hit["root"], hit["watch"], hit["tensor"]) == (
        "hit",
        3,
        "model",
        "fault",
        "loss",
    )
    assert (cause["event"], cause["op"], line_of(cause)) == ("cause", "log", marked("fault", MLP))
    assert (end["event"], end["steps"]) == ("end", 3)
    assert "trained" not in job.err and (rig.folder / "saved" / "step-3.pt").exists()


def test_the_script_runs_as_it_would_alone_with_forked_loaders_and_an_exception(rig):
    (rig.folder / "neighbour.py").write_text("WORKERS = 2")
    path = script(
        rig,
        """
        import sys, torch, neighbour
        model = torch.nn.Linear(4, 1)

        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 8
            def __getitem__(self, index):
                return model(torch.full([4], float("nan"))).detach().nan_to_num().expand(4) + index

        model(torch.ones(4))
        for _ in range(2):
            for batch in torch.utils.data.DataLoader(Rows(), 4, num_workers=neighbour.WORKERS):
                print(__name__, sys.argv[1:], batch.sum().item(), file=sys.stderr)
                model(batch).sum().backward()
        raise KeyError("of the script")
        """,
    )
    rig.serve()
    job = launch(
        rig, path, "--json", "--watch", "nan", "--server", rig.grpc, "--no-wait", arguments=["--why", "x"]
    ).finish(1)
    assert job.err.splitlines()[:5] == [f"__main__ ['--why', 'x'] {total}" for total in (24.0, 88.0) * 2] + [
        "Traceback (most recent call last):"
    ]
    assert "graphstep" not in job.err.replace(str(rig.folder), "")
    assert [(event["event"], event["error"]) for event in job.events] == [
        ("end", "KeyError: 'of the script'")
    ]
    assert only(rig.json("targets"), "target")["state"] == "ended"


def test_an_absent_server_costs_a_warning_and_the_scripts_status_stands(rig):
    path = script(
        rig, "import torch\ntorch.ones(1, requires_grad=True).log().log().backward()\nraise SystemExit(7)"
    )
    job = launch(rig, path, "--server", f"127.0.0.1:{free_port()}").finish(7)
    assert "the job goes on without it" in job.err and "the logarithm of zero" in job.out


@pytest.mark.parametrize(
    ("flags", "status", "message"), [(["--watch", "nun"], 2, "did you mean 'nan'"), ([], 1, "No such file")]
)
def test_mistakes_are_named(rig, flags, status, message):
    assert message in launch(rig, MLP if flags else "absent.py", *flags).finish(status).err


def tensor(rig, name):
    rig.text("print", name, "--output", "read.npy")
    return np.load(rig.folder / "read.npy")


def test_stopping_stepping_printing_and_setting(rig):
    rig.serve()
    job = launch(rig, MLP, "--json", "--server", rig.grpc, arguments=[5, 3])
    assert job.first_event()["reason"] == "start"
    torch.manual_seed(0)
    hidden, out = nn.Linear(4, 8), nn.Linear(8, 1)
    x = torch.arange(8.0).reshape(2, 4)

    stop = only(rig.json("step"), "stop")
    assert (stop["node"], stop["phase"], line_of(stop)) == ("relu", "forward", marked("layers", MLP))
    assert np.array_equal(tensor(rig, "hidden/addmm"), hidden(x).detach())
    assert np.array_equal(tensor(rig, "x"), x) and np.array_equal(
        tensor(rig, "hidden.weight"), hidden.weight.detach()
    )
    assert "its output is 'hidden/addmm'" in rig.error("print", "hidden")
    rig.text("set", "hidden/addmm", "2")
    np.save(rig.folder / "bias.npy", np.array([0.5]))
    rig.text("set", "out.bias", "bias.npy")
    assert "has the shape [8], not [8, 4]" in rig.error("set", "hidden.bias", "read.npy")

    rig.text("break", "add", "SGD/**")
    assert only(rig.json("continue"), "stop")["phase"] == "optimizer"
    result = 2 * out.weight.sum().item() + 0.5
    assert tensor(rig, "loss") == pytest.approx(result**2)
    assert tensor(rig, "out.weight.grad") == pytest.approx(np.full((1, 8), 2 * result * 2))
    assert "PyTorch has freed 'relu'" in rig.error("print", "relu")
    assert "cannot go back" in rig.error("back")
    rig.text("break", "rm", "1")

    hit = only(rig.json("continue"), "hit")
    assert (hit["step"], hit["op"]) == (3, "log")
    assert "cannot go back in time" in rig.error("print", "loss", "--step", "1")
    for asked in [], ["loss"]:
        assert line_of(only(rig.json("why", *asked), "cause")) == marked("fault", MLP)
    job.signal(signal.SIGINT)
    assert "KeyboardInterrupt" in job.finish(130).err
    assert only(rig.json("why"), "cause")["op"] == "log"
    assert tensor(rig, "loss") == -np.inf


def test_a_watch_reaches_a_running_job_which_outlives_its_server(rig, level):
    rig.serve()
    job = launch(
        rig,
        MLP,
        "--json",
        "--level",
        level,
        "--watch",
        "",
        "--server",
        rig.grpc,
        "--no-wait",
        arguments=[1500, 1490],
    )
    eventually(lambda: any(target.get("step", 0) > 5 for target in rig.json("targets")))
    rig.text("watch", "add", "max == 7 kind input")
    eventually(lambda: rig.json("hits"))
    assert only(rig.json("where"), "stop")["step"] > 5
    rig.text("watch", "rm", "1")
    rig.text("watch", "add", "fault")
    rig.text("continue", "--no-wait")
    rig.server.signal(signal.SIGKILL)
    assert [event["watch"] for event in job.finish(3).events if event["event"] == "hit"] == [
        "max == 7 kind input",
        "fault",
    ]
    assert "trained nan" in job.err


def test_half_types_and_strided_tensors_are_printed_and_set_in_place(rig, level):
    path = script(
        rig,
        """
        import sys, torch
        model = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Tanh()).bfloat16().eval()
        whole = torch.arange(12.0).reshape(2, 6).bfloat16()
        out = model(whole[:, ::2].t())
        print(whole.tolist(), out[:, 0].tolist(), file=sys.stderr)
        """,
    )
    rig.serve()
    job = launch(rig, path, "--json", "--level", level, "--server", rig.grpc)
    job.first_event()
    assert only(rig.json("print", "input"), "tensor")["values"] == [[0, 6], [2, 8], [4, 10]]
    rig.text("set", "input", "7")
    rig.text("set", "0.running_mean", "7")
    assert only(rig.json("step"), "stop")["op"].lower() == "tanh"
    rig.text("continue")
    whole = [[7.0, 1.0, 7.0, 3.0, 7.0, 5.0], [7.0, 7.0, 7.0, 9.0, 7.0, 11.0]]
    assert f"{whole} [0.0, 0.0, 0.0]" in job.finish().err
