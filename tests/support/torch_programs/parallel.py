"""For torchrun: data, sharded and tensor parallelism, each with a variant of its own. Rank 0 prints JSON."""

import json
import os

import torch
from kernels import plus_one
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8)).cuda()


def gradient(network, first_layer, inputs, size):
    network(inputs).square().mean().backward()
    plus_one(torch.ones(size, device="cuda"))
    found = first_layer.weight.grad
    return getattr(found, "full_tensor", found.clone)().norm().item()


def batch_norm_error(batch, rank):
    """How far this rank's share of a synchronized norm is from the plain norm of the whole batch."""
    found = []
    for norm, rows in ((nn.BatchNorm1d(8), slice(None)), (nn.SyncBatchNorm(8), slice(2 * rank, 2 * rank + 2))):
        inputs = batch.clone().requires_grad_()
        outputs = norm.cuda()(inputs[rows])
        outputs.exp().sum().backward()
        found.append((outputs, inputs.grad, norm.running_var))
    (whole, whole_gradient, variance), (share, gradient, synchronized) = found
    errors = (whole[rows] - share, (whole_gradient - gradient)[rows], variance - synchronized)
    return max(error.abs().max().item() for error in errors)


if __name__ == "__main__":
    rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(rank)
    mesh = init_device_mesh("cuda", (2,))
    whole, copied, sharded, split = (model() for _ in range(4))
    batch = torch.randn(4, 8).cuda()
    share = batch.chunk(2)[rank]
    parallelize_module(split, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    gradients = [
        gradient(whole, whole[0], batch, 2),
        gradient(nn.parallel.DistributedDataParallel(copied), copied[0], share, 4),
        gradient(fully_shard(sharded, mesh=mesh), sharded[0], share, 8),
        gradient(split, split[0], batch, 16),
    ]
    wrapped = nn.parallel.DistributedDataParallel(model())
    torch.compile(lambda: wrapped(share).square().sum())().backward()
    error_of_norm = batch_norm_error(batch, rank)
    try:
        distributed.all_reduce(torch.ones(rank + 1, device="cuda"))
    except RuntimeError as error:
        if rank == 0:
            print(json.dumps({"gradients": gradients, "batch norm": error_of_norm, "unequal": str(error)}))
    distributed.destroy_process_group()
