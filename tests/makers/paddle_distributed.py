"""paddle-ranks-* cases, from paddle.distributed on CPU ranks. Run under the environments paddle and paddle26."""

import paddle.distributed as dist
from cases import case, expect, main
from paddle.distributed import Replicate, Shard
from paddle_common import FLEX, PADDLE, RELEASE, as_tensor, rand

WORLD = 4


def ranks_case(name, when=True):
    """Register a case that every rank runs. All ranks draw the same random arrays."""

    def register(function):
        case(name, when)(lambda: dist.spawn(join, (function,), nprocs=WORLD, backend="gloo"))
        return function

    return register


def join(function):
    dist.init_parallel_env()
    function(dist.get_rank())


def spread(ranks, table):
    """{key: (array, placement...)} -> the whole arrays and the state dict to save."""
    mesh = dist.ProcessMesh(ranks)
    whole, state = {}, {}
    for key, (array, *placements) in table.items():
        whole[key] = array
        if not placements:
            state[key] = as_tensor(array)
        else:  # the CPU kernels cannot split 16-bit floats, but they can cast the pieces
            state[key] = dist.shard_tensor(as_tensor(array.astype("float32")), mesh, placements).astype(
                array.dtype.name
            )
    return whole, state


def finish(whole, about, options=""):
    dist.barrier()
    if dist.get_rank() == 0:
        expect("ckpt", about, f"{PADDLE} paddle.distributed.save_state_dict{options}, {WORLD} processes", whole)


@ranks_case(f"paddle-ranks-{RELEASE}-mesh")
def mesh_saved_twice(rank):
    for number in range(2):
        whole, state = spread(
            [[0, 1], [2, 3]],
            {
                "grid": (rand("float32", 6, 10), Shard(0), Shard(1)),
                "columns": (rand("bfloat16", 5, 14), Replicate(), Shard(1)),
                "rows": (rand("int64", 8, 3), Shard(0), Replicate()),
                "norm": (rand("float16", 7), Replicate(), Replicate()),
                "mask": (rand("bool", 3, 2),),
                "step": (rand("int64"),),
            },
        )
        dist.save_state_dict(state, "ckpt", **({"unique_id": number} if FLEX else {}))
        dist.barrier()
    finish(whole, "A 2x2 mesh with tiles, replicas and a scalar. The folder holds saves 0 and 1; 1 is the one to show.")


@ranks_case("paddle-ranks-uneven", when=FLEX)
def uneven(rank):
    model, model_state = spread(
        [0, 1, 2, 3],
        {
            "columns": (rand("float32", 5, 10), Shard(1)),
            "three_rows": (rand("float32", 3, 7), Shard(0)),
            "fp8": (rand("float8_e4m3fn", 9, 5),),
            "fp8_e5m2": (rand("float8_e5m2", 4),),
            "zero_point": (rand("int8", 9),),
        },
    )
    stage, stage_state = spread([2, 3], {"head": (rand("float32", 7, 3), Shard(0))})
    dist.save_state_dict({"model": model_state, "last": {"stage": stage_state}}, "ckpt")
    finish(
        {"model": model, "last": {"stage": stage}},
        "Nested keys, uneven blocks, a rank left without a block, float8, and a tensor that only two ranks hold.",
    )


def flattened(rank):
    """Column blocks, with optimizer state in flat ranges of them, as sharded data parallelism saves it."""
    half, column = divmod(rank, 2)
    whole = {
        "w": rand("bfloat16", 7, 10),
        "w.moment1_0": rand("float32", 7, 10),
        "norm": rand("bfloat16", 13),
        "norm.moment1_0": rand("float32", 13),
        "step": rand("int64"),
    }

    def block(key, offset, shape, flat=None):
        part = whole[key][tuple(slice(start, start + size) for start, size in zip(offset, shape))]
        local = as_tensor((part.reshape(-1)[flat] if flat else part).copy())
        return dist.ShardedWeight(key, local, shape, whole[key].shape, offset, bool(flat), flat)

    blocks = [
        block("w", (0, 5 * column), (7, 5)),
        block("w.moment1_0", (0, 5 * column), (7, 5), [slice(13, 35), slice(0, 13)][half]),
        block("norm", (0,), (13,)),
        block("norm.moment1_0", (0,), (13,), [slice(0, 4), slice(4, 13)][half]),
    ]
    return whole, {**{block.key: block for block in blocks}, "step": as_tensor(whole["step"])}


@ranks_case("paddle-ranks-flattened-replicas", when=FLEX)
def flattened_replicas(rank):
    whole, state = flattened(rank)
    dist.save_state_dict(state, "ckpt", save_replicas=True)
    finish(
        whole,
        "Flat ranges that begin mid-row and share one global_offset; every replica is listed.",
        "(save_replicas=True)",
    )


@ranks_case("paddle-ranks-safetensors", when=FLEX)
def safetensors(rank):
    whole, state = flattened(rank)
    dist.save_state_dict(state, "ckpt", safetensors=True)
    finish(whole, "The data files are named RANK_ID.safetensors, and there is no .distcp.", "(safetensors=True)")


if __name__ == "__main__":
    main()
