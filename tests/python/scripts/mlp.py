"""Trains a small network. Its arguments: the steps, and the step, if any, whose loss is the log of zero."""

import sys
import time

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(4, 8)
        self.out = nn.Linear(8, 1)

    def forward(self, x):
        return self.out(self.hidden(x).relu())  # layers


steps, bad_step = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else None
torch.manual_seed(0)
model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(steps):
    x = torch.arange(8.0).reshape(2, 4)
    loss = model(x).square().mean()
    if step == bad_step:
        loss = (loss * 0).log()  # fault
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(0.002)
print("trained", loss.item(), file=sys.stderr)
