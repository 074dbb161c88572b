"""dcp-* cases written by a current torch (2.13) from several processes. dcp-zstd needs zstandard."""

import os

import torch
import torch.distributed.checkpoint as dcp
from cases import case, expect, flatten, same
from torch import nn
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor, init_device_mesh
from torch_common import TORCH, main, rand, ranks


def writer(n, extra=""):
    return f"{TORCH} torch.distributed.checkpoint.save, {n} processes{extra}"


def gather(state):
    return {k: v.full_tensor() if isinstance(v, DTensor) else v for k, v in flatten(state).items()}


def check(full, reader):
    """Read every tensor back with torch's own reader."""
    back = {k: torch.empty(v.shape, dtype=v.dtype) for k, v in full.items()}
    dcp.load(back, storage_reader=reader, no_dist=True)
    same(full, back)


def spread(mesh, table):
    """{key: (tensor, placement...)} -> the full tensors and the state dict to save."""
    full = {k: v[0] for k, v in table.items()}
    return full, {k: distribute_tensor(t, mesh, p, src_data_rank=None) if p else t for k, (t, *p) in table.items()}


def column_major(d):
    """The same DTensor with a local piece whose memory is in reversed dimension order."""
    order = list(reversed(range(d.ndim)))
    local = d.to_local().permute(order).contiguous().permute(order)
    return DTensor.from_local(local, d.device_mesh, d.placements, shape=d.shape, stride=d.stride())


def keys_in(folder, damaged):
    """Keys that have a non-empty chunk for which damaged(storage info) is true."""
    md = dcp.FileSystemReader(folder).read_metadata()
    return {
        i.fqn
        for i, s in md.storage_data.items()
        if i.offset is not None and damaged(s) and md.state_dict_metadata[i.fqn].chunks[i.index].sizes.numel()
    }


def mixed(mesh):
    return spread(
        mesh,
        {
            "rows": (rand(7, 5), Shard(0)),
            "columns": (rand(3, 11, dtype=torch.bfloat16), Shard(1)),
            "ids": (rand(9, dtype=torch.int64), Shard(0)),
            "bytes": (rand(5, 3, dtype=torch.uint8), Shard(0)),
            "replicated": (rand(4, 3, dtype=torch.float16), Replicate()),
            "scalar": (rand(),),
        },
    )


@case("dcp-fsdp2-optimizer")
def _():
    from torch.distributed.checkpoint.state_dict import get_state_dict
    from torch.distributed.fsdp import fully_shard

    def work(rank):
        net = nn.Sequential(nn.Linear(7, 13), nn.LayerNorm(13), nn.Linear(13, 5), nn.Linear(5, 2))
        fully_shard(net, mesh=init_device_mesh("cpu", (4,)))
        opt = torch.optim.AdamW(net.parameters(), lr=0.01)
        for _ in range(2):
            net(rand(3, 7)).square().sum().backward()
            opt.step()
        model, optim = get_state_dict(net, opt)
        state = {"model": model, "optim": optim, "step": 2}
        dcp.save(state, checkpoint_id="ckpt")
        full = gather(state)
        if rank == 0:
            check(full, dcp.FileSystemReader("ckpt"))
            expect(
                "ckpt",
                "FSDP2 model and AdamW state on 4 ranks: uneven row shards (13 = 4+4+4+1), empty shards "
                "(5 = 2+2+1+0, 2 = 1+1+0+0), 0-d steps, byte entries.",
                writer(4, ", fully_shard"),
                full,
                {"step": 2},
            )

    ranks(4, work)


@case("dcp-columns-strided")
def _():
    def work(rank):
        full, state = spread(
            init_device_mesh("cpu", (3,)),
            {
                "columns": (rand(5, 11), Shard(1)),
                "middle": (rand(3, 7, 4, dtype=torch.bfloat16), Shard(1)),
                "last": (rand(2, 3, 8, dtype=torch.float8_e4m3fn), Shard(2)),
                "mask": (rand(3, 2, dtype=torch.bool), Shard(1)),
                "column_major": (rand(8, 7, dtype=torch.float64), Shard(0)),
                "square_column_major": (rand(4, 12), Shard(1)),
                "transposed": (rand(5, 9).t(),),
                "expanded": (rand(1, 4).expand(3, 4),),
                "offset": (rand(9, 4)[3:6],),
                "repeated_row": (rand(12).as_strided((3, 4), (0, 1), 5),),
                "channels_last": (rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),),
                "conj": (rand(3, 2, dtype=torch.complex64).conj(),),
                "empty": (rand(0, 3),),
                "a/b c": (rand(2),),
            },
        )
        for k in ("column_major", "square_column_major"):
            state[k] = column_major(state[k])
        state.update(note="hello", sizes=[1, 2, 3], pair=(rand(2), 1))
        dcp.save(state, checkpoint_id="ckpt")
        if rank == 0:
            check(full, dcp.FileSystemReader("ckpt"))
            expect(
                "ckpt",
                "Shards along inner dimensions, and chunks whose own pickle has non-C strides, a storage offset "
                "or the conj bit although .metadata says contiguous. The tuple 'pair' is a byte entry.",
                writer(3),
                full,
                {"note": "hello", "sizes": [1, 2, 3]},
            )

    ranks(3, work)


@case("dcp-2d-mesh")
def _():
    def work(rank):
        full, state = spread(
            init_device_mesh("cpu", (2, 2)),
            {
                "grid": (rand(7, 9), Shard(0), Shard(1)),
                "grid_swapped": (rand(5, 7, dtype=torch.bfloat16), Shard(1), Shard(0)),
                "twice": (rand(11, 3), Shard(0), Shard(0)),
                "hybrid": (rand(9, 4, dtype=torch.float16), Replicate(), Shard(0)),
                "experts": (rand(3, 4, 5, dtype=torch.int32), Shard(0), Shard(2)),
                "one_row": (rand(1, 5), Shard(0), Shard(1)),
                "norm": (rand(6), Replicate(), Replicate()),
            },
        )
        dcp.save(state, storage_writer=dcp.FileSystemWriter("ckpt", thread_count=2))
        if rank == 0:
            check(full, dcp.FileSystemReader("ckpt"))
            expect(
                "ckpt",
                "A 2x2 mesh: tiles in two dimensions, one dimension split twice, deduplicated replicas, "
                "two files per rank.",
                writer(4, ", thread_count=2"),
                full,
            )

    ranks(4, work)


@case("dcp-zstd")
def _():
    from torch.distributed.checkpoint._extension import ZStandard

    def work(rank):
        mesh = init_device_mesh("cpu", (2,))
        full, state = mixed(mesh)
        full["large"] = torch.randint(0, 3, (301, 257)).float()
        state["large"] = distribute_tensor(full["large"], mesh, [Shard(1)])
        dcp.save({**state, "step": 9}, storage_writer=dcp.FileSystemWriter("ckpt", _extensions=[ZStandard()]))
        if rank == 0:
            check(full, dcp.FileSystemReader("ckpt"))
            expect(
                "ckpt",
                "Every chunk and byte entry is a zstd frame (transform 'stream.zstd/1'); those of 'large' "
                "span more than one zstd block.",
                writer(2, ", ZStandard extension"),
                full,
                {"step": 9},
            )

    ranks(2, work)


@case("dcp-safetensors-format")
def _():
    def work(rank):
        full, state = mixed(init_device_mesh("cpu", (2,)))
        dcp.save(
            {**state, "step": 9},
            storage_writer=dcp.FileSystemWriter("ckpt", serialization_format=SerializationFormat.SAFETENSORS),
        )
        if rank == 0:
            expect(
                "ckpt",
                "Each .distcp is its byte entries followed by one safetensors image. The offsets in .metadata "
                "point at that image, not at the tensors; torch's FileSystemReader cannot read this.",
                writer(2, ", SerializationFormat.SAFETENSORS"),
                full,
                {"step": 9},
            )

    ranks(2, work)


@case("dcp-hf-sharded-writer")
def _():
    def work(rank):
        full, state = mixed(init_device_mesh("cpu", (3,)))
        where = {k: 1 + i % 2 for i, k in enumerate(state)}
        dcp.save(state, storage_writer=dcp.HuggingFaceStorageWriter("ckpt", where, save_distributed=True))
        if rank == 0:
            check(full, dcp.HuggingFaceStorageReader("ckpt"))
            expect(
                "ckpt",
                "shard-*.safetensors with no .metadata and no index: the same key is in several files, placed "
                "by DCP_SHARDING_INFO in each header.",
                writer(3, ", HuggingFaceStorageWriter(save_distributed=True)"),
                full,
            )

    ranks(3, work)


@case("dcp-no-collectives")
def _():
    def work(rank):
        full, state = mixed(init_device_mesh("cpu", (3,)))
        dcp.save({**state, "step": 9}, checkpoint_id="ckpt", use_collectives=False)
        if rank == 0:
            expect(
                "ckpt",
                "No .metadata: one __N.metadata per rank, each with its own chunks; replicated values are "
                "stored by every rank.",
                writer(3, ", use_collectives=False"),
                full,
                {"step": 9},
            )

    ranks(3, work)


@case("dcp-missing-distcp")
def _():
    def work(rank):
        mesh = init_device_mesh("cpu", (3,))
        full, state = mixed(mesh)
        full["two_rows"] = rand(2, 5)
        state["two_rows"] = distribute_tensor(full["two_rows"], mesh, [Shard(0)])
        dcp.save(
            state,
            storage_writer=dcp.FileSystemWriter("ckpt"),
            planner=dcp.DefaultSavePlanner(dedup_save_to_lowest_rank=True),
        )
        if rank == 0:
            os.remove("ckpt/__2_0.distcp")
            expect(
                "ckpt",
                "__2_0.distcp is gone. 'two_rows' had only an empty chunk there and is still whole.",
                writer(3, ", then one file removed"),
                full,
                unreadable=keys_in("ckpt", lambda s: s.relative_path == "__2_0.distcp"),
            )

    ranks(3, work)


@case("dcp-no-metadata")
def _():
    def work(rank):
        dcp.save(mixed(init_device_mesh("cpu", (2,)))[1], checkpoint_id="ckpt")

    ranks(2, work)
    os.remove("ckpt/.metadata")
    expect(
        "ckpt",
        "As after an interrupted save or `cp ckpt/*`: the .distcp files without .metadata.",
        writer(2, ", then .metadata removed"),
        refuse=".metadata",
    )


if __name__ == "__main__":
    main()
