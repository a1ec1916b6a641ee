"""train.py [DUMP]: trains and evaluates a small network with the real MindSpore.

One batch makes the Log in `Squash` give NaN. The script's own view of each step goes to steps.npz.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

import numpy as np

STEPS, BAD_STEP, EVALUATE_EVERY = 6, 4, 2


def configure(folder):
    settings = {
        "common_dump_settings": {
            "op_debug_mode": 0,
            "dump_mode": 0,
            "path": str(folder),
            "net_name": "Net",
            "iteration": "all",
            "saved_data": "tensor",
            "input_output": 0,
            "kernels": [],
            "support_device": [0],
        },
        "e2e_dump_settings": {"enable": True, "trans_flag": True},
    }
    path = folder.with_suffix(".json")
    path.write_text(json.dumps(settings))
    os.environ["MINDSPORE_DUMP_CONFIG"] = str(path)


def train():
    import mindspore  # it reads the settings as it loads
    from mindspore import nn, ops

    class Squash(nn.Cell):
        def construct(self, x):
            return ops.log(x + 10)

    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.squash, self.fc1, self.relu, self.fc2 = Squash(), nn.Dense(8, 16), nn.ReLU(), nn.Dense(16, 3)
            self.norm = nn.BatchNorm1d(16)

        def construct(self, x):
            return self.fc2(self.relu(self.norm(self.fc1(self.squash(x)))))

    mindspore.set_context(mode=mindspore.GRAPH_MODE, device_target="CPU")
    mindspore.set_seed(1)
    net = Net()
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), nn.Momentum(net.trainable_params(), 0.01, 0.9))
    random, seen = np.random.default_rng(0), {}
    for index in range(STEPS):
        x = random.normal(size=(4, 8)).astype(np.float32)
        if index == BAD_STEP:
            x[2, 5] = -11
        labels = random.integers(0, 3, 4).astype(np.int32)
        net.set_train()
        seen[f"loss {index}"] = step(mindspore.Tensor(x), mindspore.Tensor(labels)).asnumpy().copy()
        seen |= {f"{each.name} {index}": each.asnumpy().copy() for each in step.get_parameters()}
        if index % EVALUATE_EVERY == EVALUATE_EVERY - 1:
            net.set_train(False)
            net(mindspore.Tensor(random.normal(size=(5, 8)).astype(np.float32))).asnumpy()
    np.savez("steps.npz", **seen)


if __name__ == "__main__":
    if sys.argv[1:]:
        configure(Path(sys.argv[1]).resolve())
    train()
    if farewell := getattr(ctypes.CDLL(None), "say_farewell", None):  # from pretend_gpu.cc
        farewell()
