"""Shared by the makers that run torch. Works with torch 1.13 and later."""

import os
import tempfile

import cases
import torch
import torch.distributed as dist
from torch.distributed._shard.sharded_tensor import Shard, ShardedTensor, ShardMetadata

torch.set_num_threads(1)

TORCH = "torch " + torch.__version__.split("+")[0].split(".post")[0]
RELEASE = ".".join(torch.__version__.split(".")[:2])
CURRENT = torch.__version__ >= "2.9"


def main():
    cases.main(lambda: torch.manual_seed(cases.seed()))


@cases.stored.register
def _(tensor: torch.Tensor):
    name, t = str(tensor.dtype).removeprefix("torch."), tensor.detach()
    t = t.int_repr() if t.is_quantized else t.resolve_conj().resolve_neg()
    if t.element_size() == 1:
        t = t.view(torch.uint8)
    flat = torch.empty(t.numel(), dtype=t.dtype)
    flat.view(t.shape).copy_(t)
    return name, flat.view(torch.uint8).numpy().tobytes() if t.numel() else b""


def rand(*shape, dtype=torch.float32):
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if dtype in (torch.float64, torch.complex64, torch.complex128):
        return torch.randn(shape, dtype=dtype)
    if dtype.is_floating_point and "float4" not in str(dtype):
        x = torch.randn(shape)
        return ((x * 50).abs() if "e8m0" in str(dtype) else x).to(dtype)
    if dtype.is_complex:
        return torch.randn(shape + (2,)).half().view(dtype).squeeze(-1)
    width = torch.empty(0, dtype=dtype).element_size()
    return torch.randint(0, 256, shape + (width,), dtype=torch.uint8).view(dtype).reshape(shape).clone()


def module_tensors(m, prefix=""):
    """Parameters, all buffers and plain tensor attributes, by attribute path."""
    found = {}
    for table in (m._parameters, m._buffers, vars(m)):
        found.update({prefix + k: v for k, v in table.items() if torch.is_tensor(v)})
    for k, child in m._modules.items():
        found.update(module_tensors(child, prefix + k + "."))
    return found


def reload(path):
    return torch.load(path, map_location="cpu", weights_only=False)


def _rank_main(rank, world, store, seed, fn):
    dist.init_process_group("gloo", init_method="file://" + store, rank=rank, world_size=world)
    torch.manual_seed(seed)
    fn(rank)
    dist.barrier()
    dist.destroy_process_group()


def ranks(world, fn):
    """Run fn(rank) in `world` processes that share a gloo group and a seed."""
    seed = int(torch.randint(1 << 30, ()))
    with tempfile.TemporaryDirectory() as tmp:
        torch.multiprocessing.start_processes(
            _rank_main, (world, os.path.join(tmp, "store"), seed, fn), nprocs=world, start_method="fork"
        )


def sharded(full, rank, boxes):
    """A ShardedTensor of `full` from (owner, offsets, sizes) boxes."""
    mine = [
        Shard(
            full[tuple(slice(o, o + n) for o, n in zip(offsets, sizes))].contiguous(),
            ShardMetadata(list(offsets), list(sizes), f"rank:{rank}/cpu"),
        )
        for owner, offsets, sizes in boxes
        if owner == rank
    ]
    return ShardedTensor._init_from_local_shards(mine, *full.shape)
