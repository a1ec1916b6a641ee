"""Scripts that use onnxruntime, under the launcher. They need no PyTorch."""

import itertools
import json
import re
import signal
import sys
import textwrap

import numpy as np
import onnx
import pytest
from docs.pages import PAGES
from docs.terminal import matches
from graphs import parse, write
from harness import eventually, only

# 0 / 0 for a row of zeros.
RARE = "g (float[1,n] x) => (float[1,n] y) { p = Mul(x, x) m = ReduceMean(p) s = Sqrt(m) y = Div(x, s) }"
LOOKUP = "g (int64[n] ids) => (float[n,2] y) { y = Gather(table, ids) }"
PRELUDE = """
import os, numpy as np, onnxruntime as ort
def row(value): return np.full((1, 4), value, "f")
"""
FIFTY_RUNS = """
session = ort.InferenceSession("rare.onnx")
for run in range(50):
    session.run(None, {"x": row(run != 37)})
"""


@pytest.fixture(autouse=True)
def models(rig):
    write(rig, "rare.onnx", RARE)
    write(rig, "lookup.onnx", LOOKUP, table=np.ones((4, 2), "f"))
    rig.environment |= {"TMPDIR": str(rig.folder), "GRAPHSTEP_PYTHON": sys.executable}


def start(rig, script, *flags):
    (rig.folder / "app.py").write_text(PRELUDE + textwrap.dedent(script))
    return rig.start("-m", "graphstep", "--json", "--why", *flags, "app.py", program=sys.executable)


def run(rig, script, *flags, status=3):
    return start(rig, script, *flags).finish(status).events


def each(events, kind, *fields):
    return [tuple(event[field] for field in fields) for event in events if event["event"] == kind]


def origins(events):
    return each(events, "cause", "root", "run", "node")


def unchecked(events):
    return dict(each(events, "unchecked", "what", "reason"))


def test_a_bad_run_gets_its_element_and_the_script_goes_on(rig):
    events = run(rig, FIFTY_RUNS)
    cause = only(events, "cause")
    assert (cause["root"], cause["run"], cause["op"], cause["element"]) == ("rare", 37, "Div", [0, 0])
    assert [link["node"] for link in cause["path"]] == ["Y", "S", "M", "P", "x"]
    assert each(events, "end", "steps", "unchecked") == [(50, 0)]


def test_the_manuals_script_under_the_command(rig):
    page = PAGES["onnxruntime"]
    [script], [command] = page.blocks("python"), page.commands()
    (rig.folder / "app.py").write_text(script)
    write(rig, "model.onnx", "g (float[1,4] x) => (float[1,4] logits) { logits = Exp(x) }")
    assert matches(
        "\n".join(command.shown).replace("head/Exp", "LOGITS"), rig.text("run", "app.py", status=3)
    )


def test_a_healthy_script_gets_the_same_and_loads_nothing_more(rig):
    script = """
    import sys
    session = ort.InferenceSession("rare.onnx")
    [y] = session.run(output_names=["y"], input_feed={"x": [[3, 4]]})
    np.testing.assert_allclose(y, np.array([[3, 4]]) / np.sqrt(12.5), rtol=1e-6)
    assert type(session) is ort.InferenceSession and "torch" not in sys.modules
    assert not any(name in open("/proc/self/maps").read() for name in ("libdnnl", "libgomp", "/dev/zero"))
    for bad in {}, {"x": np.ones(3, "f")}:
        try:
            session.run(None, bad)
        except Exception as error:
            assert "x" in str(error)
    """
    assert [event["event"] for event in run(rig, script, "--strict", status=0)] == ["end"]


@pytest.mark.parametrize("order", list(itertools.permutations(["graphstep", "grpc", "onnxruntime"]))[::2])
def test_attach_works_in_any_order_of_imports(served, order):
    script = f"import {', '.join(order)}\n{PRELUDE}" + textwrap.dedent(f"""
        with graphstep.attach({served.grpc!r}, wait=False, on_hit="continue") as attached:
            ort.InferenceSession("rare.onnx").run(None, {{"x": row(0)}})
        assert [hit["cause"]["op"] for hit in attached.hits] == ["Div"]
        assert not hasattr(ort.InferenceSession.run, "__wrapped__")
        with grpc.insecure_channel({served.grpc!r}, [("grpc.enable_http_proxy", 0)]) as channel:
            grpc.channel_ready_future(channel).result(30)
    """)
    served.text("-c", script, program=sys.executable)
    assert [hit["op"] for hit in served.json("hits")] == ["Div"]


def test_every_way_to_run_is_watched(rig):
    script = """
    session, bad = ort.InferenceSession("rare.onnx"), row(0)
    def heal(): session.run(None, {"x": row(1)})
    session.run(["y"], {"x": np.zeros((1, 8), "f")[:, ::2]}); heal()
    session.run(None, {"x": ort.OrtValue.ortvalue_from_numpy(bad)}); heal()
    session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(bad)}); heal()
    binding = session.io_binding()
    binding.bind_cpu_input("x", bad)
    binding.bind_output("y")
    session.run_with_iobinding(binding); heal()
    out = row(1)
    binding.bind_input("x", "cpu", 0, np.float32, bad.shape, bad.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, out.shape, out.ctypes.data)
    session.run_with_iobinding(binding); heal()
    assert np.isnan(out).all()
    binding.clear_binding_inputs()
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(bad))
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(out))
    session.run_with_iobinding(binding)
    """
    events = run(rig, script)
    assert origins(events) == [("rare", number, "Y") for number in range(0, 12, 2)] and not unchecked(events)


def test_sessions_are_roots_named_after_their_files(rig):
    (rig.folder / "other").mkdir()
    write(rig, "other/rare.onnx", "g (float[1,n] x) => (float[1,n] y) { l = Log(x) y = Mul(l, x) }")
    script = """
    for value in 1, 0:
        ort.InferenceSession("rare.onnx").run(None, {"x": row(value)})
    ort.InferenceSession(open("rare.onnx", "rb").read()).run(None, {"x": row(0)})
    os.chdir("other")
    session = ort.InferenceSession("rare.onnx")
    os.remove("rare.onnx")
    os.chdir("..")
    session.run(None, {"x": row(-1)})
    """
    assert each(run(rig, script), "cause", "step", "root", "run", "op") == [
        (1, "rare", 1, "Div"),
        (2, "model", 0, "Div"),
        (3, "rare_2", 0, "Log"),
    ]


def test_a_nan_in_a_kv_cache_is_reported_once_where_it_was_made(rig):
    text = """g (float[1,1] x, float[1,p] past) => (float[1,1] logit, float[1,t] present) {
        key = Sqrt(x) present = Concat<axis=1>(past, key) logit = ReduceSum(present) }"""
    write(rig, "decoder.onnx", text)
    script = """
    decoder, past = ort.InferenceSession("decoder.onnx"), np.zeros((1, 0), "f")
    for token in range(40):
        _, past = decoder.run(None, {"x": np.float32([[-1 if token == 5 else 1]]), "past": past})
    """
    events = run(rig, script)
    assert origins(events) == [("decoder", 5, "KEY")] and not unchecked(events)


def test_a_default_that_is_fed_is_replayed(rig):
    write(
        rig, "scale.onnx", "g (float[1,4] x, float by) => (float[1,4] y) { y = Div(x, by) }", by=np.float32(1)
    )
    script = 'ort.InferenceSession("scale.onnx").run(None, {"x": row(1), "by": np.zeros((), "f")})'
    assert "1 / 0" in only(run(rig, script), "cause")["reason"]


def test_masks_are_no_fault_and_the_logarithm_of_zero_is(rig):
    text = "g (float[1,4] x, bool[4] keep) => (float[1,4] y) { l = Log(x) y = Where(keep, l, low) }"
    write(rig, "masked.onnx", text, low=np.float32(-np.inf))
    script = """
    session = ort.InferenceSession("masked.onnx")
    for run in range(30):
        session.run(None, {"x": np.float32([[2, 3, 4, run != 20]]) * 2, "keep": np.array([1, 0, 1, 1], bool)})
    """
    events = run(rig, script)
    assert origins(events) == [("masked", 20, "L")] and not unchecked(events)
    assert only(events, "end")["tensors"] == 30 + 2 * 2  # the outputs, and two replays of two nodes


def test_a_failing_run_gets_its_cause_and_keeps_its_error(rig):
    job = start(rig, 'ort.InferenceSession("lookup.onnx").run(None, {"ids": np.int64([0, 9])})').finish(1)
    assert only(job.events, "cause")["reason"].endswith("The index 9 is element [1] of the input ids.")
    assert "INVALID_ARGUMENT" in job.err.splitlines()[-1] and "inference.py" not in job.err
    assert not each(job.events, "hit")


def test_errors_that_the_script_handles_do_not_use_up_the_replays(rig):
    text = "g (float[1,n] x, int64 at) => (float[1] y) { l = Log(x) y = Gather<axis=1>(l, at) }"
    write(rig, "both.onnx", text)
    script = """
    ort.set_default_logger_severity(4)
    session = ort.InferenceSession("both.onnx")
    for run in range(21):
        try:
            session.run(None, {"x": row(-1 if run == 20 else 1), "at": np.array(0 if run == 20 else 9)})
        except Exception:
            pass
    """
    events = run(rig, script)
    assert each(events, "hit", "run", "node") == [(20, "L")] and len(origins(events)) == 16 + 1
    assert list(unchecked(events)) == ["the causes of later bad runs of root 'both'"]


def test_a_value_that_only_the_provider_makes_is_its_own(rig):
    script = """
    class Faulty:  # in the place of the compiled session, as a provider with a bug
        def __init__(self, real): self.real = real
        def __getattr__(self, name): return getattr(self.real, name)
        def run(self, *arguments):
            [y] = self.real.run(*arguments)
            y[0, 2] = np.nan
            return [y]
    session = ort.InferenceSession("rare.onnx")
    session._sess = Faulty(session._sess)
    for _ in range(3):
        session.run(None, {"x": row(5)})
    """
    cause = only(run(rig, script), "cause")
    assert cause["reason"].startswith("CPUExecutionProvider gave NaN in y, where graphstep's replay")
    assert "the provider made the value" in cause["reason"]
    assert (cause["element"], cause["unsure"]) == ([0, 2], False)
    saved = re.search(r"saved in (\S+npz)", cause["background"])[1]
    assert np.load(saved)["x"].tolist() == [[5] * 4]
    rig.text("diff", "rare.onnx", saved, status=3)


def test_other_draws_do_not_blame_the_provider(rig):
    text = """g (float[1,4] x) => (float[1,4000] y) {
        r = RandomUniform<shape=[1,4000]>() g = Greater(r, half) y = Where(g, low, r) }"""
    write(rig, "noisy.onnx", text, half=np.float32(0.5), low=np.float32(-np.inf))
    events = run(rig, 'ort.InferenceSession("noisy.onnx").run(None, {"x": row(1)})', status=0)
    assert "random" in unchecked(events)["whether -inf is a mask in the outputs of root 'noisy'"]


def test_a_fault_that_cannot_be_replayed_is_a_hit_that_is_unsure(rig):
    foreign = parse(
        "g (float[1,4] x) => (float[1,4] y) {l = Log(x) y = ai.onnx.ml.Scaler<scale=[1.0], offset=[0.0]>(l) }"
    )
    foreign.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    onnx.save(foreign, rig.folder / "foreign.onnx")
    write(rig, "weights.onnx", "g (float[1,4] x) => (float[1,4] y) { y = Div(x, w) }", w=np.ones((1, 4), "f"))
    write(rig, "changed.onnx", RARE)
    script = """
    ort.InferenceSession("foreign.onnx").run(None, {"x": row(-1)})

    options, zeros = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(row(0))
    options.add_initializer("w", zeros)
    ort.InferenceSession("weights.onnx", options).run(None, {"x": row(0)})

    session = ort.InferenceSession("changed.onnx")
    open("changed.onnx", "w").close()
    session.run(None, {"x": row(0)})
    """
    events = run(rig, script)
    assert each(events, "cause", "root", "unsure") == [
        ("foreign", True),
        ("weights", True),
        ("changed", True),
    ]
    for reason, word in zip(
        unchecked(events).values(), ["Scaler", "SessionOptions", "written to"], strict=True
    ):
        assert word in reason


def test_weights_beside_the_model_count_only_as_they_were(rig):
    for name in "kept", "changed":
        model = parse("g (float[1,4] x) => (float[1,4] y) { y = Div(x, w) }", w=np.zeros((1, 4), "f"))
        onnx.save(
            model, rig.folder / f"{name}.onnx", save_as_external_data=True, location=name, size_threshold=0
        )
    script = """
    import time
    kept, changed = ort.InferenceSession("kept.onnx"), ort.InferenceSession("changed.onnx")
    time.sleep(0.02)  # a file's time is coarse
    os.remove("changed"), row(1).tofile("changed")
    kept.run(None, {"x": row(0)}), changed.run(None, {"x": row(0)})
    """
    events = run(rig, script)
    assert each(events, "cause", "root", "unsure") == [("kept", False), ("changed", True)]
    assert "changed has been written to" in only(events, "unchecked")["reason"]


def test_what_cannot_be_judged_is_unchecked(rig):
    write(rig, "choice.onnx", "g (float[1,4] x) => (int64[1,1] y) { l = Log(x) y = ArgMax<axis=1>(l) }")
    script = """
    ort.InferenceSession("choice.onnx").run(None, {"x": np.float32([[1, -1, 5, 2]])})

    session, both = ort.InferenceSession("rare.onnx"), ort.OrtValue.ortvalue_from_numpy(row(1))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", both)
    binding.bind_ortvalue_output("y", both)
    session.run_with_iobinding(binding)
    """
    assert list(unchecked(run(rig, script, "--strict", status=4))) == [
        "NaNs in root 'choice'",
        "some outputs of root 'rare'",
    ]
    assert origins(run(rig, script, "--level", "op")) == [("choice", 0, "L")]


def test_another_watch_sees_inner_tensors_and_ends_the_script(rig):
    script = """
    session = ort.InferenceSession("rare.onnx")
    for value in range(1, 50):
        session.run(None, {"x": row(value)})
    raise AssertionError
    """
    assert each(run(rig, script, "--watch", "absmax > 100 on p"), "hit", "run", "tensor") == [(10, "p")]


def test_threads_and_child_processes_are_watched(rig):
    script = """
    import concurrent.futures, multiprocessing, subprocess, sys
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession("rare.onnx", options)
    def ask(value): session.run(None, {"x": row(value)})
    if sys.argv[1:]:
        ask(0)
    else:
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(ask, range(400)))
        child = multiprocessing.get_context("fork").Process(target=ask, args=(0,))
        child.start(), child.join()
        subprocess.run([sys.executable, __file__, "child"], check=True)
    """
    events = run(rig, script)
    assert each(events, "cause", "op") == [("Div",)] * 3
    assert sorted(each(events, "end", "steps")) == [(1,), (1,), (400,)]


def test_a_bad_run_can_be_read_stepped_and_left(served):
    job = start(served, FIFTY_RUNS + "assert run == 49", "--server", served.grpc)
    eventually(lambda: any(target["state"] == "stopped" for target in served.json("targets")))
    assert only(served.json("step"), "stop")["node"] == "M"
    stop = only(served.json("continue"), "stop")
    assert (stop["root"], stop["run"], stop["node"]) == ("rare", 37, "Y")
    served.text("print", "s", "--output", "s.npy")
    assert np.load(served.folder / "s.npy").tolist() == [[0]]
    assert only(served.json("why", "y"), "cause")["op"] == "Div"
    assert only(served.json("step"), "stop")["run"] == 38
    served.text("continue")
    job.finish(3)


def test_an_edit_lasts_for_its_replay_and_never_blames_the_provider(served):
    write(served, "scale.onnx", "g (float[1,4] x) => (float[1,4] y) { y = Div(x, by) }", by=np.float32(0))
    script = """
    scale, rare = ort.InferenceSession("scale.onnx"), ort.InferenceSession("rare.onnx")
    for _ in range(2):
        rare.run(None, {"x": row(1)})
        scale.run(None, {"x": row(0)})
    """
    job = start(served, script, "--server", served.grpc, "--no-wait")
    eventually(lambda: any(target["state"] == "stopped" for target in served.json("targets")))
    assert "not replayed" in served.error("print", "rare:y")
    served.text("set", "by", "1")
    assert only(served.json("continue"), "stop")["run"] == 1
    served.text("continue")
    assert each(job.finish(3).events, "cause", "run", "reason") == [
        (run, "0 / 0 gives NaN: zero over zero has no value.") for run in (0, 1)
    ]


def test_an_error_stops_with_its_cause_and_ctrl_c_ends_the_stop(served):
    script = 'ort.InferenceSession("lookup.onnx").run(None, {"ids": np.int64([0, 9])})'
    job = start(served, script, "--server", served.grpc, "--no-wait")
    eventually(lambda: any(target["state"] == "stopped" for target in served.json("targets")))
    assert "The index 9 is element [1] of the input ids." in json.dumps(served.json("where"))
    job.signal(signal.SIGINT)
    job.finish(128 + signal.SIGINT)
