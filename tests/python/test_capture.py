"""Tensors from PyTorch or onnxruntime, as the reference for `graphstep diff`."""

import warnings

import graphstep
import onnx
import pytest
import torch
from harness import only
from onnx import numpy_helper
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.relu = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU()
        nn.init.uniform_(self.norm.running_mean)

    def forward(self, x):
        return self.relu(self.relu(self.norm(self.conv(x))) - x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_the_first_wrong_layer_of_an_export_is_named(rig, dynamo):
    if dynamo:
        pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Sequential(Block(), Block()), Block()).eval(), torch.randn(1, 4, 8, 8)
    right, wrong = rig.folder / "right.onnx", rig.folder / "wrong.onnx"
    torch.onnx.export(model, (x,), right, dynamo=dynamo, verbose=False)
    export = onnx.load(right)
    second = [node for node in export.graph.node if node.op_type == "Conv"][1]
    [bias] = [each for each in export.graph.initializer if each.name == second.input[2]]
    bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) + 1, bias.name))
    onnx.save(export, wrong)

    graphstep.capture(rig.folder / "torch.npz", model, x, like=wrong)
    graphstep.capture(rig.folder / "onnxruntime.npz", right, x.numpy())
    for reference in "torch.npz", "onnxruntime.npz":
        assert not [event for event in rig.json("diff", right, reference) if event["event"] == "divergence"]
        assert only(rig.json("diff", wrong, reference, status=3), "divergence")["node"] == second.name


def test_a_module_in_training_mode_is_warned_of(rig):
    model, x, export = nn.Sequential(Block()).eval(), torch.randn(1, 4, 8, 8), rig.folder / "m.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, (x,), export, dynamo=False)
        warnings.simplefilter("error")
        graphstep.capture(rig.folder / "torch.npz", model, x, like=export)
    model[0].norm.train()
    with pytest.warns(UserWarning, match=r"0\.norm is in train\(\) mode") as caught:
        graphstep.capture(rig.folder / "torch.npz", model, x, like=export)
    assert caught[0].filename == __file__
