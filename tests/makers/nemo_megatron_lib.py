"""Shared parts of the NeMo and Megatron makers.

Distributed cases are written by megatron.core.dist_checkpointing.save, on CPU, in forked gloo
ranks, and read back with Megatron's own loader. Expected hashes come from the unsharded tensors.
NeMo itself is not imported: folders are laid out and packed with tarfile the way it does it.
"""

import argparse
import contextlib
import dataclasses
import io
import itertools
import json
import multiprocessing
import os
import pickle
import random
import shutil
import sys
import tarfile
import tempfile
import types
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from cases import same
from torch_common import TORCH

# ---------------------------------------------------------------- data


def rand(name, shape, dtype=torch.float32):
    """Random data that depends only on the name of the case and of the tensor."""
    gen = torch.Generator().manual_seed(zlib.crc32(f"{Path.cwd().name}:{name}".encode()))
    if dtype == torch.bool:
        return torch.randint(0, 2, shape, generator=gen).bool()
    if dtype.is_complex:
        return torch.randn(shape, generator=gen, dtype=dtype)
    if dtype.is_floating_point:
        return torch.randn(shape, generator=gen).to(dtype)
    info = torch.iinfo(dtype)
    return torch.randint(max(info.min, -(2**40)), min(info.max, 2**40), shape, generator=gen).to(dtype)


def save(value, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    torch.save(value, path, **options)


@contextlib.contextmanager
def storages_tagged(device):
    """Have torch.save label storages as it does on a GPU."""
    with mock.patch("torch.serialization.location_tag", lambda storage: device):
        yield


# ---------------------------------------------------------------- NeMo folders and tars


def nemo1_files(target, *artifacts):
    rng = random.Random(Path.cwd().name)
    files, lines = {}, [f"target: {target}", "tokenizer:"]
    for artifact in artifacts:
        name = f"{rng.getrandbits(128):032x}_{artifact}"
        files[name] = rng.randbytes(rng.randrange(200, 900))
        lines.append(f"  {artifact.replace('.', '_')}: nemo:{name}")
    return {"model_config.yaml": "\n".join([*lines, ""]).encode(), **files}


def nemo2_files():
    rng = random.Random(Path.cwd().name)
    target = "nemo.collections.llm.gpt.model.base.GPTModel"
    return {
        "context/io.json": json.dumps({"root": {"type": "ref", "key": "trainer_context_1"}}).encode(),
        "context/model.yaml": f"_target_: {target}\nconfig:\n  hidden_size: 5\n".encode(),
        "context/nemo_tokenizer/tokenizer.json": b'{"version": "1.0", "model": {"type": "BPE"}}',
        "context/5b1c9e0e-7a53-4f0b-9d6e-2c8f41a7d3b0": pickle.dumps(rng.random()),
    }


def pack(folder, name="model.nemo", mode="w:", arcname=".", flavour=tarfile.PAX_FORMAT):
    """Tar a folder and remove it. A fractional mtime gives each member a pax header, as in real files."""

    def settle(member):
        member.mtime = 1712345678.25
        member.uid = member.gid = 1000
        member.uname = member.gname = "user"
        return member

    with tarfile.open(name, mode, format=flavour) as tar:
        tar.add(folder, arcname=arcname, filter=settle)
    shutil.rmtree(folder)


# ---------------------------------------------------------------- Transformer Engine extra state


def _recipe():
    """Stand-ins that pickle under the names of Transformer Engine's recipe classes."""
    name = "transformer_engine.common.recipe"
    module = types.ModuleType(name)
    module.DelayedScaling = type("DelayedScaling", (), {"__module__": name})
    recipe = module.DelayedScaling()
    vars(recipe).update(margin=0, amax_history_len=4, amax_compute_algo="max", reduce_amax=True)
    return recipe, {"transformer_engine": module, name: module}


def extra_state(style, name):
    """What a module's get_extra_state returns. Styles: none, te1, te1-fp8, te2, te2-fp8, te2-empty."""
    if style == "none":
        return None
    if style == "te2-empty":
        return torch.empty(0, dtype=torch.uint8)
    state, modules = None, {}
    if style.endswith("fp8"):
        state = {}
        if style == "te2-fp8":
            state["recipe"], modules = _recipe()
        for side, count in (("fwd", 3), ("bwd", 2)):
            state[f"scale_{side}"] = rand(f"{name}.{side}", (count,)).abs() + 1
            if style == "te1-fp8":
                state[f"scale_inv_{side}"] = 1 / state[f"scale_{side}"]
            state[f"amax_history_{side}"] = rand(f"{name}.amax.{side}", (4, count)).abs()
        state["extra_fp8_variables"] = {"fp8_checkpoint": True, "num_gemms": 1, "fp8_max_fwd": 448}
    if style.startswith("te1"):
        stream = io.BytesIO()
        torch.save(state, stream)
        return stream
    with mock.patch.dict(sys.modules, modules):
        return torch.frombuffer(bytearray(pickle.dumps(state)), dtype=torch.uint8)


def training_args(**values):
    return argparse.Namespace(params_dtype=torch.bfloat16, lr=3e-4, seed=1234, data_path=["corpus"], **values)


# ---------------------------------------------------------------- Megatron distributed checkpoints


@dataclasses.dataclass
class Param:
    """A global tensor and how the ranks share it."""

    key: str
    shape: tuple
    dtype: torch.dtype = torch.bfloat16
    lead: int = 0  # prepended axes: 1 is layers, 2 is layers and experts
    split: int = None  # the tensor-parallel axis, counted after the prepended ones
    stage: int = 0  # the pipeline stage that holds it when lead is 0; -1 is the last
    gated: bool = False  # SwiGLU: each rank holds its part of the gate, then of the up projection
    padded: bool = False  # allow_shape_mismatch
    flat: bool = False  # data-parallel ranks hold uneven ranges of the flattened shard
    bucket: tuple = None  # a 1-D optimizer bucket cut at these offsets (Megatron 0.15 and later)
    grid: tuple = None  # zarr only: a fragmentation that does not divide the shape


@dataclasses.dataclass
class Extra:
    """A ShardedObject per layer (and expert)."""

    key: str
    shape: tuple
    style: str


def gpt(prefix, layers, tp, dtype=torch.bfloat16, hidden=5, style=None, vocab=7):
    layer = f"{prefix}decoder.layers."
    items = [
        Param(f"{prefix}embedding.word_embeddings.weight", (vocab * tp, hidden), dtype, split=0, padded=True),
        Param(f"{layer}self_attention.linear_qkv.layer_norm_weight", (layers, hidden), dtype, lead=1),
        Param(f"{layer}self_attention.linear_proj.weight", (layers, hidden, 3 * tp), dtype, lead=1, split=1),
        Param(f"{layer}mlp.linear_fc1.weight", (layers, 6 * tp, hidden), dtype, lead=1, split=0, gated=True),
        Param(f"{prefix}decoder.final_layernorm.weight", (hidden,), dtype, stage=-1),
        Param(f"{prefix}output_layer.weight", (vocab * tp, hidden), dtype, split=0, stage=-1, padded=True),
    ]
    if style:
        items.append(Extra(f"{layer}self_attention.linear_proj._extra_state", (layers,), style))
    return items


def optimizer_state(items, states, flat):
    return [
        dataclasses.replace(p, key=f"optimizer.state.{state}.{p.key}", dtype=torch.float32, flat=flat)
        for state in states
        for p in items
        if isinstance(p, Param)
    ]


def megatron_version():
    """Import Megatron Core and return its (major, minor, patch)."""
    os.environ["NO_VCS_VERSION"] = "1"
    # This module needs a GPU compiler and has no part in checkpointing.
    sys.modules.setdefault("megatron.core.transformer.moe.ops.paged_stash", mock.MagicMock())
    import megatron.core.dist_checkpointing  # noqa: F401
    from megatron.core import package_info

    return package_info.MAJOR, package_info.MINOR, package_info.PATCH


def megatron_writer(backend, tp=1, pp=1, dp=1):
    text = f"megatron-core {'.'.join(map(str, megatron_version()))} dist_checkpointing.save"
    text += f" ({backend}, TP{tp} x PP{pp} x DP{dp} on CPU) with {TORCH}"
    if backend == "zarr":
        import zarr

        text += f" and zarr {zarr.__version__}"
    return text


def _owned(shape, place, sizes):
    """The layer (and expert) indices that a rank holds: layers by pipeline stage, experts by DP rank."""
    axes = zip(shape, (place["pp"], place["dp"]), (sizes["pp"], sizes["dp"]))
    return itertools.product(*(range(n * i // parts, n * (i + 1) // parts) for n, i, parts in axes))


def _ranges(piece, p, index, dp, parts):
    """This rank's flattened ranges of a shard, cut at random places as the distributed optimizer would."""
    count = piece.data.numel()
    edges = [0, *sorted(random.Random(f"{p.key}{index}").sample(range(1, count), parts - 1)), count]
    spans = [slice(a, b) for a, b in zip(edges, edges[1:])]
    if len(p.shape) == 1 and megatron_version() < (0, 11):
        spans = spans if dp == 0 else []  # these versions need one rank to hold all of a 1-D shard
    else:
        spans = [spans[dp]]
    return [dataclasses.replace(piece, data=piece.data.flatten()[s].clone(), flattened_range=s) for s in spans]


def _shards(p, place, sizes):
    from megatron.core.dist_checkpointing import ShardedTensor

    full = rand(p.key, p.shape, p.dtype)
    tp, dp = place["tp"], place["dp"]
    if p.bucket:
        edges = list(zip((0, *p.bucket), (*p.bucket, len(full))))
        mine = [e for i, e in enumerate(edges) if i * sizes["dp"] // len(edges) == dp and tp == place["pp"] == 0]
        return [ShardedTensor(p.key, full[a:b].clone(), p.dtype, (b - a,), p.shape, (a,), None) for a, b in mine]
    if p.grid:
        whole = (p.key, full, p.dtype, p.shape, p.shape, (0,) * full.ndim, p.grid)
        return [] if any(place.values()) else [ShardedTensor(*whole, allow_shape_mismatch=True)]
    if not p.lead and place["pp"] != p.stage % sizes["pp"]:
        return []

    shards = []
    for index in _owned(p.shape[: p.lead], place, sizes):
        data = full[index]
        lead = [(axis, i, p.shape[axis]) for axis, i in enumerate(index)]
        replica = (0, tp if p.split is None else 0, 0 if p.flat or p.lead == 2 else dp)
        options = dict(replica_id=replica, prepend_axis_num=p.lead, allow_shape_mismatch=p.padded)

        def shard(part, *offsets, lead=lead, options=options):
            return ShardedTensor.from_rank_offsets(p.key, part.clone(), *lead, *offsets, **options)

        if p.split is None:
            pieces = [shard(data)]
        elif not p.gated:
            pieces = [shard(data.chunk(sizes["tp"], p.split)[tp], (p.lead + p.split, tp, sizes["tp"]))]
        else:
            parts = data.chunk(2 * sizes["tp"])
            halves = (tp, sizes["tp"] + tp)
            if megatron_version() < (0, 9):
                pieces = [shard(parts[i], (p.lead, i, len(parts))) for i in halves]
            else:
                from megatron.core.transformer.mlp import apply_swiglu_sharded_factory

                local = shard(torch.cat([parts[i] for i in halves]), (p.lead, tp, sizes["tp"]))
                pieces = [apply_swiglu_sharded_factory(local, tuple(lead))]

        for piece in pieces:
            shards += _ranges(piece, p, index, dp, sizes["dp"]) if p.flat else [piece]
    return shards


def _objects(e, place, sizes):
    from megatron.core.dist_checkpointing.mapping import ShardedObject

    replica = (0, place["tp"], 0 if len(e.shape) == 2 else place["dp"])
    return [
        ShardedObject(e.key, extra_state(e.style, f"{e.key}{index}"), e.shape, index, replica)
        for index in _owned(e.shape, place, sizes)
    ]


def _rank_main(rank, store, folder, items, backend, sizes, common, strategy_options, save_options):
    from megatron.core import dist_checkpointing, parallel_state

    torch.cuda.synchronize = lambda *args, **kwargs: None
    torch.cuda.current_device = lambda: "cpu"
    np.product = np.prod  # gone in NumPy 2, still called by Megatron 0.15
    world = sizes["tp"] * sizes["dp"] * sizes["pp"]
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=world)
    place = {"tp": rank % sizes["tp"], "dp": rank // sizes["tp"] % sizes["dp"], "pp": rank * sizes["pp"] // world}
    parallel_state.set_tensor_model_parallel_world_size(sizes["tp"])
    parallel_state.set_tensor_model_parallel_rank(place["tp"])

    state = dict(common)
    for item in items:
        build = _shards if isinstance(item, Param) else _objects
        for piece in build(item, place, sizes):
            state[f"piece{len(state)}"] = piece
    if backend == "zarr":
        from megatron.core.dist_checkpointing.strategies.zarr import ZarrSaveShardedStrategy as Strategy
    else:
        from megatron.core.dist_checkpointing.strategies.torch import TorchDistSaveShardedStrategy as Strategy
    dist_checkpointing.save(state, folder, Strategy(backend, 1, **strategy_options), **save_options)
    torch.distributed.barrier()

    originals = {p.key: rand(p.key, p.shape, p.dtype) for p in items if isinstance(p, Param)}
    if backend == "zarr":  # by name, because Megatron's own listing takes a KEY.sync folder for an array
        whole = dist_checkpointing.ShardedTensor.from_rank_offsets
        wanted = {key: whole(key, torch.zeros_like(tensor)) for key, tensor in originals.items()}
        loaded = dist_checkpointing.load(wanted, folder, validate_access_integrity=False)
    else:
        loaded = dist_checkpointing.load_plain_tensors(folder)
    same(originals, {key: loaded[key] for key in originals})
    torch.distributed.barrier()


def megatron_save(folder, items, backend, tp=1, pp=1, dp=1, common=None, strategy=None, **save_options):
    """Write one distributed checkpoint. Returns its global tensors and a description of the writer."""
    os.makedirs(folder)
    sizes = {"tp": tp, "pp": pp, "dp": dp}
    with tempfile.TemporaryDirectory() as scratch:
        shared = (f"{scratch}/store", folder, items, backend, sizes, common or {}, strategy or {}, save_options)
        context = multiprocessing.get_context("fork")
        ranks = [context.Process(target=_rank_main, args=(rank, *shared)) for rank in range(tp * pp * dp)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    if any(process.exitcode for process in ranks):
        raise RuntimeError(f"a rank failed while writing {folder}")
    writer = megatron_writer(backend, tp, pp, dp) + "; read back with Megatron's loader"
    if any(isinstance(item, Extra) for item in items):
        writer += "; extra states imitate Transformer Engine's"
    return {p.key: rand(p.key, p.shape, p.dtype) for p in items if isinstance(p, Param)}, writer
