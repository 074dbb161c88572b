"""Writes one of the benchmark's inputs with the real writers: `writers.py NAME FOLDER`, in the torch environment.

Beside the checkpoints goes answers.json, which holds what a reader must find in them, as torch sees it.
"""

import gzip
import hashlib
import json
import mmap
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import safetensors.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard


def weights(*shape):
    return (torch.randn(shape) * 0.02).bfloat16()


def raw(tensor):
    return tensor.contiguous().view(-1).view(torch.uint8).numpy()


def describe(tensor):
    return {"nbytes": tensor.nbytes, "sha256": hashlib.sha256(raw(tensor)).hexdigest()}


def figures(tensor):
    exact = tensor.double()
    return {name: getattr(exact, name)().item() for name in ("min", "max", "mean", "norm")}


def save_nemo(state, stem):
    """Write STEM.pt, and pack it into STEM.nemo as NeMo 1 does. Returns where each tensor starts in the tar."""
    torch.save(state, f"{stem}.pt")
    Path("model_config.yaml").write_text("target: nemo.collections.nlp.models.MegatronGPTModel\n")
    with tarfile.open(f"{stem}.nemo", "w:") as tar:
        tar.add("model_config.yaml", "./model_config.yaml")
        tar.add(f"{stem}.pt", "./model_weights.ckpt")
    os.remove("model_config.yaml")
    offsets, offset = {}, 0
    with open(f"{stem}.nemo", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as packed:
        for key, tensor in state.items():
            offsets[key] = offset = packed.find(raw(tensor)[:64].tobytes(), offset)
    return offsets


def save_dcp(state, path, ranks, axis_of):
    """Save from forked gloo ranks, each with its part of every tensor. `axis_of(key)` is None for a replica."""

    def save(rank, rendezvous):
        dist.init_process_group("gloo", init_method=f"file://{rendezvous}/store", rank=rank, world_size=ranks)
        mesh = init_device_mesh("cpu", (ranks,))

        def part(tensor, axis):
            if axis is None:
                return DTensor.from_local(tensor, mesh, [Replicate()])
            return DTensor.from_local(tensor.chunk(ranks, axis)[rank].contiguous(), mesh, [Shard(axis)])

        dcp.save({key: part(tensor, axis_of(key)) for key, tensor in state.items()}, checkpoint_id=path)
        dist.destroy_process_group()

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as rendezvous:
        torch.multiprocessing.start_processes(save, (rendezvous,), ranks, start_method="fork")


def model():
    """TinyLlama's shapes, 2.2 GB: as torch.save, as a .nemo, and as a DCP of four tensor-parallel ranks."""
    hidden, inner, vocabulary = 2048, 5632, 32000
    layer = {
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (hidden, hidden),
        "self_attn.k_proj": (256, hidden),
        "self_attn.v_proj": (256, hidden),
        "self_attn.o_proj": (hidden, hidden),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    shapes = {
        "model.embed_tokens": (vocabulary, hidden),
        **{f"model.layers.{n}.{name}": shape for n in range(22) for name, shape in layer.items()},
        "model.norm": (hidden,),
        "lm_head": (vocabulary, hidden),
    }
    state = {f"{name}.weight": weights(*shape) for name, shape in shapes.items()}
    offsets = save_nemo(state, "model")
    save_dcp(state, "model.dcp", 4, lambda key: None if "norm" in key else int("o_proj" in key or "down_proj" in key))
    return {key: {**describe(t), "offset": offsets[key], "figures": figures(t)} for key, t in state.items()}


def gzipped():
    """The model's .nemo at gzip level 9, as NeMo wrote it up to 1.6."""
    with open("../model/model.nemo", "rb") as plain, gzip.open("model.nemo", "wb") as packed:
        shutil.copyfileobj(plain, packed, 1 << 20)
        return {"nbytes": plain.tell()}


def matrix():
    """One 8192 x 16384 tensor: plain, stored transposed, and reshaped so that 8 ranks hold runs of a given length."""
    weight = weights(8192, 16384)
    offsets = save_nemo({"weight": weight}, "plain")
    os.remove("plain.pt")
    torch.save({"weight": weight.T}, "transposed.pt")
    for run in (1024, 128):
        save_dcp({"weight": weight.view(-1, 8 * run // weight.itemsize)}, f"columns-{run}.dcp", 8, lambda key: 1)
    return {
        "plain": {**describe(weight), "offset": offsets["weight"]},
        "float32": describe(weight.float()),
        "transposed": describe(weight.T),
    }


def experts(count):
    """Small tensors under the keys of a mixture of experts."""
    parts = ("gate_proj", "up_proj", "down_proj")
    return {
        f"model.layers.{n // 768}.mlp.experts.{n // 3 % 256}.{parts[n % 3]}.weight": weights(8, 8) for n in range(count)
    }


def chunks():
    """100,000 chunks: 12,500 tensors from 8 ranks."""
    state = experts(12_500)
    save_dcp(state, "chunks.dcp", 8, lambda key: 0)
    return {key: describe(tensor) for key, tensor in state.items()}


def keys():
    """100,000 tensors as safetensors, and as a file each."""
    state = experts(100_000)
    safetensors.torch.save_file(state, "keys.safetensors")
    os.mkdir("tensors")
    for key, tensor in state.items():
        raw(tensor).tofile(f"tensors/{key}")
    return {key: describe(tensor) for key, tensor in state.items()}


if __name__ == "__main__":
    writer = {each.__name__: each for each in (model, gzipped, matrix, chunks, keys)}[sys.argv[1]]
    os.chdir(sys.argv[2])
    torch.manual_seed(0)
    torch.set_num_threads(1)  # OpenMP's threads do not survive the ranks' fork
    Path("answers.json").write_text(json.dumps(writer()))
