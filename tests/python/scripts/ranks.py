"""Two ranks. Arguments: how the model is spread, what goes wrong at step 7, and the timeout."""

import math
import os
import sys
import tempfile
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh

kind, case, timeout = sys.argv[1:]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(4, 8, bias=False), nn.Linear(8, 4, bias=False)

    def forward(self, x):
        hidden = self.up(x).tanh()
        if case == "forward":
            hidden = hidden / hidden.abs().sum(-1, keepdim=True)  # forward
        if case == "backward":
            hidden = hidden * hidden.square().sum(-1, keepdim=True).sqrt()  # backward
        return self.down(hidden)


def spread(model):
    if kind == "tp":
        from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

        mesh = init_device_mesh("cpu", (2,))
        for block in model[:2]:
            parallelize_module(block, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    elif kind.startswith("fsdp"):
        from torch.distributed._composable.fsdp import fully_shard

        mesh = init_device_mesh("cpu", (2,))
        if kind == "fsdp-compiled":
            model[0], model[1] = (
                torch.compile(each, backend="aot_eager", fullgraph=True) for each in model[:2]
            )
        for part in model[0], model[1], model:
            fully_shard(part, mesh=mesh)
    else:
        model = nn.parallel.DistributedDataParallel(model)
    return model


def make_scaler():
    if case != "scaler":
        return torch.amp.GradScaler("cpu", enabled=False)
    from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

    return ShardedGradScaler("cpu", 2.0**24)


def train(rank=-1, meeting=None):
    dist.init_process_group("gloo", meeting, timedelta(seconds=float(timeout)), 2 if meeting else -1, rank)
    rank = dist.get_rank()
    torch.manual_seed(0)
    model = spread(nn.Sequential(Block(), Block(), nn.Linear(4, 1)))
    optimizer, scaler = torch.optim.SGD(model.parameters(), lr=0.01, foreach=False), make_scaler()
    row = init_device_mesh("cpu", (1, 2)).get_group(1) if case == "mesh" else None
    torch.manual_seed(0 if kind == "tp" else rank)
    for step in range(10):
        is_bad = step == 7 and (rank == 1 or kind == "tp")
        x = torch.randn(6, 4)
        if is_bad and case in ("forward", "backward", "input"):
            x[3] = math.nan if case == "input" else 0
        if is_bad and case == "hang":
            dist.barrier()  # barrier
        with torch.autocast("cpu", torch.float16, enabled=case == "scaler"):
            loss = model(x).float().square().mean()
        if is_bad and case == "mesh":  # by then the other rank is in its all-reduce
            time.sleep(0.5)
            loss.cos()
        if row:
            dist.all_reduce(torch.ones(1), group=row)
        optimizer.zero_grad()
        scaler.scale(loss).backward()  # reduce
        gradients = [getattr(each.grad, "full_tensor", each.grad.clone)() for each in model.parameters()]
        if "SKIPS" not in os.environ or all(each.isfinite().all() for each in gradients):
            scaler.step(optimizer)
        scaler.update()
    weights = [getattr(each, "full_tensor", each.clone)().sum().item() for each in model.parameters()]
    dist.destroy_process_group()
    if rank == 0:
        time.sleep(float(os.environ.get("SAVING_S", 0)))
        print("saved", weights, torch.rand(1).item(), scaler.get_scale(), file=sys.stderr)


if __name__ == "__main__" and kind == "spawn":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, (f"file://{folder}/meeting",), nprocs=2)
elif __name__ == "__main__":
    train()
