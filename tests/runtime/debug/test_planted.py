"""The cases of planted.py as an ONNX program, as eager calls and as a MindSpore dump."""

import subprocess
from pathlib import Path

import onnx
import pytest
from graphs import given
from harness import GRAPHSTEP
from mindspore.dumps import write_nodes
from onnx import helper
from planted import CASES, OPS, OPSET, Case

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def answers_in(found):
    assert not [event for event in found if event["event"] == "unchecked" or event.get("unsure")]
    return [
        (event["tensor"].rpartition("/")[2], event["reason"], event["remedy"])
        for event in found
        if event["event"] == "cause"
    ]


@each_case
def test_as_an_onnx_program(rig, case):
    values = case.values()

    def declared(name):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(values[name].dtype), values[name].shape
        )

    nodes = [helper.make_node(OPS[op][0], used, [name], name, **OPS[op][1]) for name, op, used in case.nodes]
    graph = helper.make_graph(nodes, "g", list(map(declared, case.inputs)), [declared("y")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)]), rig.folder / "m.onnx")
    arguments = "run", "m.onnx", *given(rig, **case.inputs), "--why", "--on-hit", "continue"
    case.check(answers_in(rig.json(*arguments, status=3 * bool(case.origin))))


def eager(case):
    lines = [
        f"input {name} {len(x)} {len(x.T)} {' '.join(map(str, x.flat))}" for name, x in case.inputs.items()
    ]
    for name, op, used in case.nodes:
        [(attribute, integer)] = OPS[op][1].items() or [("-", 0)]
        setting = f"{attribute} {str(integer).strip('[]')}"
        lines.append(f"call {name} {OPS[op][0]} {OPSET} {setting} {len(used)} {' '.join(used)}")
    host = Path(GRAPHSTEP).parent / "tests/runtime/api/script"
    done = subprocess.run([host], input="\n".join(lines), capture_output=True, text=True, check=True)
    return [tuple(line.split("\t")) for line in done.stdout.splitlines()], done.stderr


@each_case
def test_as_eager_calls(case):
    answers, warnings = eager(case)
    case.check(answers)
    assert not warnings


def dump(rig, case, status):
    nodes = [(name, OPS[op][2], used) for name, op, used in case.nodes]
    return rig.json("open", write_nodes(rig.folder / "dump", nodes, case.values()), "--why", status=status)


@each_case
def test_as_a_mindspore_dump(rig, case):
    case.check(answers_in(dump(rig, case, 3 * bool(case.origin))))


def test_an_overflow_that_only_a_rerun_could_judge_is_unchecked(rig):
    case = Case("a = mul x x; s = rows a; n = sqrt s; y = div x n", {"x": [[1e30, 1e30]]})
    assert case.values()["y"].tolist() == [[0, 0]]  # and should be 0.71
    answers, warnings = eager(case)
    assert not answers and "unchecked: whether 'a' in root 'eager' did harm" in warnings
    [unchecked] = [event for event in dump(rig, case, 0) if event["event"] == "unchecked"]
    assert unchecked["what"] == "whether 'Default/a' in root 'graph_0' did harm"


def test_a_nan_that_decides_is_a_fault(rig):
    case = Case("a = log x; c = greater a z; y = where c x z", {"x": [[-1, 2]], "z": [[0, 0]]})
    assert [origin for origin, *_ in eager(case)[0]] == ["a"]
    assert [origin for origin, *_ in answers_in(dump(rig, case, 3))] == ["a"]
