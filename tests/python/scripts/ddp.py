"""Two ranks, of which the second is bad at step 7, in its input or its gradient alone, or else late."""

import math
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo", timeout=timedelta(seconds=float(sys.argv[2])))
torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(10):
    is_bad = step == 7 and dist.get_rank() == 1
    x = torch.randn(16, 4)
    if is_bad and sys.argv[1] == "input":
        x[3, 0] = math.nan
    loss = model(x).square().mean()
    if is_bad and sys.argv[1] == "gradient":
        loss = loss + (loss * 0).sqrt()  # root
    if is_bad and sys.argv[1] == "late":  # by then the other rank is in its all-reduce
        time.sleep(1)
        loss = loss.sqrt()
    optimizer.zero_grad()
    loss.backward()  # backward
    optimizer.step()
dist.destroy_process_group()
