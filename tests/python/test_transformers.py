"""distilgpt2, fine-tuned by the transformers library's own Trainer."""

import os

import pytest
from harness import only
from huggingface_hub import constants
from jobs import HERE, events_of, launch, line_of, marked

SCRIPT = HERE / "scripts" / "finetune.py"


def finetune(rig, fault, status):
    job = launch(
        rig, SCRIPT, "--json", "--why", arguments=[fault], HF_HOME=constants.HF_HOME, HOME=os.environ["HOME"]
    )
    job.popen.wait(600)  # the first downloads the model
    assert "graphstep has failed" not in job.finish(status).err
    return events_of(job)


def test_there_is_no_alarm_when_it_is_healthy(rig):
    assert [(event["event"], event["steps"]) for event in finetune(rig, "healthy", 0)] == [("end", 2)]


@pytest.mark.parametrize(
    ("phase", "op", "node"),
    [
        ("forward", "log", "transformer/h.3/mlp/act/log"),
        ("backward", "SqrtBackward0", "transformer/h.3/mlp/act/SqrtBackward0/div"),
        ("optimizer", "addcdiv_", "AdamW/addcdiv_"),
    ],
)
def test_a_planted_fault_gets_its_operator_and_line(rig, phase, op, node):
    cause = only(finetune(rig, phase, 3), "cause")
    assert (cause["step"], cause["root"], cause["phase"], cause["op"], cause["node"]) == (
        1,
        "model",
        phase,
        op,
        node,
    )
    assert (cause["source"][0]["file"], line_of(cause)) == (str(SCRIPT), marked(phase, SCRIPT))
