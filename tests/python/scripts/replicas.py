"""Two ranks go through several jobs, each under a session of its own, and print the name of each first."""

import contextlib

import graphstep
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed._composable.fsdp import fully_shard
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
rank, mesh = dist.get_rank(), init_device_mesh("cpu", (2,))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm, self.down = nn.Linear(4, 8), nn.BatchNorm1d(4), nn.Linear(8, 1)

    def forward(self, x, mask):
        return self.down(self.up(self.norm(x) * mask).tanh())


def train(name):
    torch.manual_seed(0)
    model = Net()
    if name == "tensor-parallel":
        parallelize_module(model, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    elif name.startswith("fsdp"):
        fully_shard(model, mesh=mesh)
    else:
        model = DistributedDataParallel(model, broadcast_buffers=False)
    rate = 0.1 * (1 + rank * (name == "own-rate"))
    optimizer = torch.optim.SGD(model.parameters(), lr=rate, foreach=False)
    torch.manual_seed(0 if name in ("same-seed", "fsdp-same-seed", "tensor-parallel") else rank)
    data = (
        torch.utils.data.DataLoader(torch.arange(320.0).view(80, 4).cos(), 8)
        if name == "no-sampler"
        else None
    )
    for x in data or torch.randn(10, 8, 4):
        optimizer.zero_grad()
        with model.no_sync() if name == "no-sync" else contextlib.nullcontext():
            (model.module if name == "bypass" else model)(x, torch.ones(4)).square().mean().backward()  # call
        optimizer.step()  # step


for name in [
    "ddp",
    "fsdp",
    "tensor-parallel",
    "bypass",
    "no-sync",
    "own-rate",
    "same-seed",
    "no-sampler",
    "fsdp-same-seed",
]:
    dist.barrier()
    if rank == 0:
        print(f'{{"event": "job", "name": "{name}"}}', flush=True)
    dist.barrier()
    with graphstep.attach(json=True):
        train(name)
dist.barrier()
dist.destroy_process_group()
