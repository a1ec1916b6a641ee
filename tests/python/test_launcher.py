"""python -m graphstep, alone and with a server."""

import os
import signal
import sys
import textwrap

import numpy as np
import pytest
import torch
from harness import eventually, free_port, only
from jobs import BACKWARD, FORWARD, HERE, events_of, launch, line_of, marked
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
        rig,
        path,
        "--json",
        "--watch",
        "nan kind input",
        "--server",
        rig.grpc,
        "--no-wait",
        arguments=["--why", "x"],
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
    assert (job.first_event()["reason"], job.first_event()["node"]) == ("start", "Net")
    assert only(rig.json("step"), "stop")["node"] == "hidden/addmm"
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
    for _ in range(1 + (level == "auto")):  # which stops first at the call
        stop = only(rig.json("step"), "stop")
    assert stop["op"].lower() == "tanh"
    rig.text("continue")
    whole = [[7.0, 1.0, 7.0, 3.0, 7.0, 5.0], [7.0, 7.0, 7.0, 9.0, 7.0, 11.0]]
    assert f"{whole} [0.0, 0.0, 0.0]" in job.finish().err


PLANTED = f"""
    import sys, torch
    sys.path += {[str(HERE), str(HERE.parent)]!r}
    from jobs import BACKWARD, FORWARD, batch, planted
    torch.manual_seed(0)
    model = planted()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def train(fault, scrubs=False):
        for step in range(5):
            optimizer.zero_grad()
            model(batch(step, fault)).square().mean().backward()
            for each in model.parameters() if scrubs else ():
                each.grad.nan_to_num_(0, 0, 0)
            optimizer.step()
"""


def planted_script(rig, text):
    return script(rig, textwrap.dedent(PLANTED) + textwrap.dedent(text))


def hits_of(job):
    return [(event["op"], line_of(event)) for event in events_of(job) if event["event"] == "hit"]


def has_hit(rig):
    return rig.json("targets") and rig.json("hits")


def test_the_default_fault_ends_a_job_only_before_it_reaches_the_weights(rig):
    text = """
        try:
            train(BACKWARD, scrubs=True)
            print("survived", file=sys.stderr)
            train(FORWARD)
            print("finished", file=sys.stderr)
        finally:
            print("finite:", all(each.isfinite().all() for each in model.parameters()), file=sys.stderr)
        """
    job = launch(rig, planted_script(rig, text), "--json", "--watch", "max > 1e30 on loss").finish(3)
    assert hits_of(job) == [BACKWARD, FORWARD] and job.err.split() == ["survived", "finite:", "True"]
    job = launch(rig, planted_script(rig, text), "--json", "--on-hit", "exit").finish(3)
    assert hits_of(job) == [BACKWARD] and "survived" not in job.err
    assert "finished" in launch(rig, planted_script(rig, text), "--watch", "").finish(0).err


def test_the_job_stops_at_the_origin_with_its_tensors_alive(rig):
    rig.serve()
    job = launch(rig, planted_script(rig, "train(FORWARD)"), "--server", rig.grpc, "--no-wait")
    eventually(lambda: has_hit(rig))
    stop = only(rig.json("where"), "stop")
    assert (stop["node"], stop["step"]) == ("1/sqrt", 2)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(tensor(rig, "1/sqrt"), np.sqrt(tensor(rig, "1/mul_1")), rtol=1e-6)
    assert np.isnan(tensor(rig, "1/sqrt")).any(1).tolist() == [False, False, False, True, False, False]
    assert only(rig.json("step"), "stop")["node"].startswith("2/")
    rig.text("continue", "--no-wait")
    job.finish(3)


def test_an_origin_outside_the_model_can_be_read_too(rig):
    path = planted_script(rig, "(model(batch(0)) * 0).log().exp().log().sum().backward()")
    rig.serve()
    launch(rig, path, "--server", rig.grpc, "--no-wait")
    eventually(lambda: has_hit(rig))
    assert (tensor(rig, "log_1") == -np.inf).all()


def test_the_graph_has_the_modules_from_the_start(rig):
    rig.serve()
    launch(rig, MLP, "--json", "--server", rig.grpc, arguments=[5]).first_event()
    assert all(name in rig.text("graph") for name in ("hidden", "out"))
    assert tensor(rig, "out.weight").shape == (1, 8)


def test_sigterm_ends_a_stop_so_that_the_script_can_save(rig):
    text = """
        import signal
        signal.signal(signal.SIGTERM, lambda *_: print("preempted", file=sys.stderr))
        train(FORWARD)
        print("saved", file=sys.stderr)
        """
    rig.serve()
    job = launch(rig, planted_script(rig, text), "--server", rig.grpc, "--no-wait")
    eventually(lambda: has_hit(rig) and only(rig.json("targets"), "target")["state"] == "stopped")
    job.signal(signal.SIGTERM)
    assert job.finish(3).err.split()[-2:] == ["preempted", "saved"]


def test_what_an_earlier_run_saved_stays(rig):
    for _ in range(2):
        launch(rig, MLP, "--save-on-hit", "saved", arguments=[5, 3]).finish(3)
    files = sorted((rig.folder / "saved").iterdir())
    assert [(each.name, each.stat().st_mode & 0o777) for each in files] == [
        ("step-3-2.pt", 0o600),
        ("step-3.pt", 0o600),
    ]


def test_a_module(rig):
    planted_script(rig, "print(__name__, sys.argv[1:], file=sys.stderr)\ntrain(FORWARD)").rename(
        rig.folder / "trainer.py"
    )
    job = rig.start("-m", "graphstep", "--json", "-m", "trainer", "--why", program=sys.executable).finish(3)
    assert hits_of(job) == [FORWARD] and "__main__ ['--why']" in job.err


def test_a_command_and_the_processes_that_it_starts(rig):
    """The innermost one's output is captured, and the user has a sitecustomize."""
    path = planted_script(rig, "assert sys.customised\ntrain(BACKWARD)")
    (rig.folder / "own").mkdir()
    (rig.folder / "own/sitecustomize.py").write_text("import sys\nsys.customised = True")
    start = (
        f"import subprocess, sys, torch; subprocess.run([sys.executable, {str(path)!r}], capture_output=True)"
    )
    paths = os.pathsep.join(
        [str(rig.folder / "own"), *map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep))]
    )
    job = rig.start(
        "-m", "graphstep", "--json", sys.executable, "-c", start, program=sys.executable, PYTHONPATH=paths
    )
    assert hits_of(job.finish(3)) == [BACKWARD] and [event["event"] for event in job.events] == ["hit", "end"]


def test_a_command_that_runs_no_model_is_unchecked_and_keeps_its_status(rig):
    job = rig.start("-m", "graphstep", "--strict", "true", program=sys.executable).finish(4)
    assert "unchecked: this process: no model was seen to run in it" in job.err
    rig.start("-m", "graphstep", "sh", "-c", "exit 7", program=sys.executable).finish(7)


def test_a_process_that_multiprocessing_forks(rig):
    text = """
        import multiprocessing
        child = multiprocessing.get_context("fork").Process(target=train, args=[FORWARD])
        child.start()
        child.join()
        """
    assert hits_of(launch(rig, planted_script(rig, text), "--json").finish(3)) == [FORWARD]


def test_pytorch_is_imported_by_the_script_and_other_releases_are_refused(rig):
    (rig.folder / "torch.py").write_text("__version__ = '2.1.0'")
    path = script(rig, "import sys\nprint('torch' in sys.modules, file=sys.stderr)\nimport torch")
    job = launch(rig, path).finish(1)
    assert job.err.startswith("False") and "works with PyTorch 2.4 to 2.16, and this is 2.1.0" in job.err


def test_a_notebook(rig):
    pytest.importorskip("IPython")
    text = f"""
        from IPython.core.interactiveshell import InteractiveShell
        for cell in [
            "import graphstep; session = graphstep.attach(json=True)",
            {textwrap.dedent(PLANTED)!r},
            "train(FORWARD)",
            "train(None); train(BACKWARD)",
            "session = graphstep.attach(json=True)",
            "model(torch.ones(2, 3))",
        ]:
            InteractiveShell.instance().run_cell(cell)
        """
    job = rig.start(script(rig, text), program=sys.executable).finish(0)
    assert hits_of(job) == [FORWARD, BACKWARD] and "graphstep: mm failed. It took float32[2, 3]" in job.err


def test_the_run_command_hands_a_script_to_the_launcher(rig):
    path = planted_script(rig, "print(sys.argv[1:], file=sys.stderr)\ntrain(FORWARD)")
    job = rig.start("run", "--json", "--level", "op", path, "--help", GRAPHSTEP_PYTHON=sys.executable)
    assert hits_of(job.finish(3)) == [FORWARD] and "['--help']" in job.err
    assert "<string>" not in job.out
    lacking = rig.start("run", path, GRAPHSTEP_PYTHON=sys._base_executable, PYTHONPATH="").finish(1)
    assert "lacks the package graphstep" in lacking.err


def test_the_debug_command_serves_a_script_and_goes_on_after_it(rig):
    flags = "--json", "--listen", "127.0.0.1:0", "--web=127.0.0.1:0", "--no-browser", "--name", "mine"
    job = rig.start("debug", *flags, planted_script(rig, "train(FORWARD)"), GRAPHSTEP_PYTHON=sys.executable)
    rig.environment["GRAPHSTEP_SERVER"] = job.first_event()["grpc"]
    eventually(lambda: has_hit(rig))
    assert only(rig.json("targets"), "target")["name"] == "mine"
    rig.text("continue")
    eventually(lambda: "the server goes on" in job.err)
    assert line_of(only(rig.json("why"), "cause")) == FORWARD[1]
    job.signal(signal.SIGTERM)
    job.finish(3)
