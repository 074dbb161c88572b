"""Cases that need an old torch. Run once under torch 1.13 and once under 2.1; each makes its own cases."""

import os
import sys
import types

import numpy as np
import torch
from cases import case, expect, flatten, same, scratch
from torch import nn
from torch_common import RELEASE, TORCH, main, rand, ranks, reload, sharded

if RELEASE == "1.13":
    import torch.distributed._shard.checkpoint as dcp
else:
    import torch.distributed.checkpoint as dcp


def check(full, folder):
    back = {k: torch.empty(v.shape, dtype=v.dtype) for k, v in flatten(full).items()}
    dcp.load_state_dict(back, dcp.FileSystemReader(folder), no_dist=True)
    same(full, back)


@case("torch-1.13-training", when=RELEASE == "1.13")
def _():
    net = nn.Sequential(nn.Conv2d(3, 5, 3), nn.BatchNorm2d(5), nn.Flatten(), nn.Linear(20, 7))
    opt = torch.optim.Adam(net.parameters())
    net(rand(2, 3, 4, 4)).square().sum().backward()
    opt.step()
    obj = {
        "epoch": 4,
        "model": net.state_dict(),
        "optimizer": opt.state_dict(),
        "rng": torch.get_rng_state(),
        "history": rand(3, 4).numpy(),
        "best": np.float32(0.5),
        "bf16": rand(5, 3, dtype=torch.bfloat16).t(),
    }
    torch.serialization.register_package(0, lambda storage: "cuda:0", lambda storage, location: None)
    torch.save(obj, "model_best.pth.tar")
    torch.serialization._package_registry.pop(0)
    same(obj, reload("model_best.pth.tar"))
    expect(
        "model_best.pth.tar",
        "A zip despite its name, with no byteorder record, storages tagged cuda:0 and NumPy 1 module names.",
        TORCH + " torch.save (device tag set by script), numpy " + np.__version__,
        obj,
        {"epoch": 4, "best": 0.5},
    )


@case("torch-1.13-legacy-module", when=RELEASE == "1.13")
def _():
    source = "import torch\n\nclass Block(torch.nn.Module):\n    pass\n\nclass Net(torch.nn.Module):\n    pass\n"
    with scratch() as home:
        with open("acme_net.py", "w") as f:
            f.write(source)
        lib = sys.modules["acme_net"] = types.ModuleType("acme_net")
        lib.__file__ = "acme_net.py"
        exec(compile(source, "acme_net.py", "exec"), vars(lib))
        net = lib.Net()
        net.first, net.second = lib.Block(), lib.Block()
        net.first.weight, net.second.weight = (
            nn.Parameter(rand(5, 3)),
            nn.Parameter(rand(7, 5, dtype=torch.float16).t()),
        )
        net.second.register_buffer("count", torch.tensor(17))
        torch.save(net, os.path.join(home, "net.pkl"), _use_new_zipfile_serialization=False)
    expect(
        "net.pkl",
        "A whole module in the non-zip format: classes arrive through ('module', class, file, source) persistent ids.",
        TORCH + " torch.save(_use_new_zipfile_serialization=False)",
        dict(net.state_dict()),
    )


@case("dcp-torch-1.13", when=RELEASE == "1.13")
def _():
    def work(rank):
        full = {
            "rows": rand(7, 5),
            "tiles": rand(5, 6, dtype=torch.bfloat16),
            "plain": rand(4, 3).t(),
            "scalar": rand(),
        }
        state = dict(
            full,
            step=3,
            nested={"inner": rand(2)},
            rows=sharded(full["rows"], rank, [(0, (0, 0), (4, 5)), (1, (4, 0), (3, 5))]),
            tiles=sharded(full["tiles"], rank, [(1, (0, 0), (2, 6)), (0, (2, 0), (3, 1)), (1, (2, 1), (3, 5))]),
        )
        dcp.save_state_dict(state, dcp.FileSystemWriter("ckpt"))
        if rank == 0:
            check(full, "ckpt")
            expect(
                "ckpt",
                "Classes under torch.distributed._shard.checkpoint, one file per item, no planner_data, chunks "
                "that form no grid. The dict 'nested' is one byte entry.",
                TORCH + " torch.distributed._shard.checkpoint, ShardedTensor, 2 processes",
                full,
                {"step": 3},
            )

    ranks(2, work)


@case("dcp-torch-2.1", when=RELEASE == "2.1")
def _():
    def work(rank):
        w, v = rand(9, 4), rand(3, 7, dtype=torch.float16)
        full = {"model": {"w": w, "v": v, "norm": rand(5)}, "moments": [rand(2, 3), rand(3)]}
        state = dict(
            full,
            step=5,
            config={"lr": 0.5, "name": "x"},
            model=dict(
                full["model"],
                w=sharded(w, rank, [(0, (0, 0), (2, 4)), (1, (2, 0), (6, 4)), (2, (8, 0), (1, 4))]),
                v=sharded(v, rank, [(2, (0, 0), (3, 3)), (0, (0, 3), (3, 4))]),
            ),
        )
        dcp.save_state_dict(state, dcp.FileSystemWriter("ckpt"))
        if rank == 0:
            check(full, "ckpt")
            expect(
                "ckpt",
                "No storage_meta, TensorProperties from the sharded_tensor package, chunks not in offset order, "
                "and a tensor-free dict kept as one byte entry.",
                TORCH + " torch.distributed.checkpoint, ShardedTensor, 3 processes",
                full,
                {"step": 5, "config": {"lr": 0.5, "name": "x"}},
            )

    ranks(3, work)


if __name__ == "__main__":
    main()
