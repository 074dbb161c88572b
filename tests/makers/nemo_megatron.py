"""nemo-* and megatron-* cases. Those that use Megatron Core each need the version that they name.

Pairs that work: no Megatron or 0.5, 0.7, 0.9, 0.12 with torch 2.3, numpy 1, zarr 2 and tensorstore;
0.15, 0.19 and 0.21 with torch 2.13.
"""

import importlib.util
import os
import random
import tarfile
from collections import OrderedDict

import numpy as np
import torch
from cases import case, expect, main, put
from nemo_megatron_lib import (
    Extra,
    Param,
    extra_state,
    gpt,
    megatron_save,
    megatron_version,
    nemo1_files,
    nemo2_files,
    optimizer_state,
    pack,
    rand,
    save,
    storages_tagged,
    training_args,
)
from torch import nn
from torch_common import TORCH

MEGATRON = megatron_version()[:2] if importlib.util.find_spec("megatron") else ()
PACKED = "; laid out and packed by script with Python tarfile, as NeMo's connector does"
BY_SCRIPT = "; folder layout and side files by script"
ASR = "nemo.collections.asr.models.rnnt_bpe_models.EncDecRNNTBPEModel"
GPT = "nemo.collections.nlp.models.language_modeling.megatron_gpt_model.MegatronGPTModel"


def filled(module):
    state = module.state_dict()
    for key, value in state.items():
        value.copy_(rand(key, value.shape, value.dtype))
    return state


def asr_state():
    featurizer = nn.Module()
    featurizer.register_buffer("window", torch.empty(25))
    featurizer.register_buffer("fb", torch.empty(1, 7, 17))
    model = nn.ModuleDict(
        {
            "preprocessor": nn.ModuleDict({"featurizer": featurizer}),
            "encoder": nn.Sequential(nn.Conv2d(1, 3, 3), nn.Conv1d(7, 9, 5), nn.BatchNorm1d(9)),
            "decoder": nn.ModuleDict({"embed": nn.Embedding(11, 5), "lstm": nn.LSTM(5, 3)}),
            "joint": nn.Linear(5, 11),
        }
    )
    model["joint"].weight = model["decoder"]["embed"].weight
    return filled(model)


def rank_state(folder, first, last, style):
    shapes = {"model.language_model.embedding.word_embeddings.weight": (7, 5)} if first else {}
    layer = "model.language_model.encoder.layers.0."
    shapes[f"{layer}self_attention.query_key_value.weight"] = (9, 5)
    shapes[f"{layer}self_attention.dense.weight"] = (5, 3)
    if last:
        shapes["model.language_model.encoder.final_layernorm.weight"] = (5,)
    state = OrderedDict((key, rand(folder + key, shape, torch.bfloat16)) for key, shape in shapes.items())
    state[f"{layer}self_attention.dense._extra_state"] = extra_state(style, folder)
    return state


# ---------------------------------------------------------------- torch.save inside a tar


@case("nemo-v1-asr")
def _():
    state = asr_state()
    with storages_tagged("cuda:0"):
        save(state, "root/model_weights.ckpt")
    files = put("root", nemo1_files(ASR, "tokenizer.model", "vocab.txt", "tokenizer.vocab"))
    pack("root")
    expect(
        "model.nemo",
        "The usual speech model: plain pax tar, './' prefixes, hashed artifact names. Storages are "
        "tagged cuda:0, two keys share one storage, and one tensor is a scalar.",
        f"{TORCH} torch.save{PACKED}",
        state,
        files=files,
    )


@case("nemo-v1-asr-gzip")
def _():
    state = asr_state()
    state["encoder.pos_enc.pe"] = rand("pe", (1, 301, 67))
    state["encoder.last.bias"] = rand("last", (13,), torch.float16)
    save(state, "root/model_weights.ckpt")
    files = put("root", {**nemo1_files(ASR, "tokenizer.model"), "vocab.txt": b"a\nb\nc\n"})
    pack("root", mode="w:gz")
    expect(
        "model.nemo",
        "Gzipped, as up to NeMo 1.6, with the same file extension. The weights are longer than one "
        "32 KiB deflate window.",
        f"{TORCH} torch.save{PACKED}",
        state,
        files=files,
    )


@case("nemo-v0-modules")
def _():
    states = {
        "JasperEncoder": filled(nn.Sequential(nn.Conv1d(7, 9, 3), nn.BatchNorm1d(9))),
        "JasperDecoderForCTC": filled(nn.ModuleDict({"decoder_layers": nn.Sequential(nn.Conv1d(9, 5, 1))})),
    }
    for name, state in states.items():
        save(state, f"root/{name}.pt", _use_new_zipfile_serialization=False)
    files = put("root", {"header.content": b"Main module configuration: module.yaml", "module.yaml": b"header: {}\n"})
    pack("root", mode="w:gz", arcname=".nemo_tmp", flavour=tarfile.GNU_FORMAT)
    expect(
        "model.nemo",
        "NeMo 0.11: gzipped GNU tar, everything under the hidden folder .nemo_tmp, one legacy "
        "torch.save file per module.",
        f"{TORCH} torch.save (legacy format){PACKED}",
        states,
        files=files,
    )


@case("nemo-v1-mp-rank")
def _():
    states = {name: rank_state(name, True, True, "te1-fp8") for name in ("mp_rank_00", "mp_rank_01")}
    for name, state in states.items():
        save(state, f"root/{name}/model_weights.ckpt")
    files = put("root", nemo1_files(GPT, "merges.txt", "vocab.json"))
    pack("root")
    expect(
        "model.nemo",
        "Two tensor-parallel ranks with the same keys and no sharding metadata, so they stay apart. "
        "Each holds a pickled BytesIO extra state, which is not a tensor.",
        f"{TORCH} torch.save{PACKED}",
        states,
        files=files,
    )


@case("nemo-v1-tp-pp-rank")
def _():
    states = {}
    for tp in range(2):
        for pp in range(2):
            name = f"tp_rank_{tp:02d}_pp_rank_{pp:03d}"
            states[name] = rank_state(name, pp == 0, pp == 1, "none")
            save(states[name], f"root/{name}/model_weights.ckpt")
    files = put("root", nemo1_files(GPT, "tokenizer.model"))
    pack("root")
    expect(
        "model.nemo",
        "Four rank folders. Both pipeline stages call their own first layer layers.0.",
        f"{TORCH} torch.save{PACKED}",
        states,
        files=files,
    )


@case("nemo-top-folder")
def _():
    state = asr_state()
    save(state, "root/model_weights.ckpt")
    files = put("root", nemo1_files(ASR, "tokenizer.model"))
    pack("root", arcname="stt_en small v2")
    expect(
        "model.nemo",
        "Repacked by hand: no './', and every member sits in one enclosing folder, whose name has "
        "spaces. That folder is the checkpoint's root.",
        f"{TORCH} torch.save; packed by script with Python tarfile",
        state,
        files=files,
    )


@case("nemo-truncated")
def _():
    save(asr_state(), "root/model_weights.ckpt")
    put("root", nemo1_files(ASR, "tokenizer.model"))
    pack("root")
    with tarfile.open("model.nemo") as tar:
        member = tar.getmember("./model_weights.ckpt")
    os.truncate("model.nemo", member.offset_data + member.size * 2 // 3)
    expect(
        "model.nemo",
        "An interrupted download: the tar ends inside the weights member.",
        f"{TORCH} torch.save{PACKED}; then cut short",
        refuse="model_weights.ckpt",
    )


@case("megatron-legacy-ranks")
def _():
    states = {}
    for name in ("mp_rank_00_000", "mp_rank_00_001"):
        weights = OrderedDict(
            (key, rand(name + key, shape, torch.float16))
            for key, shape in (("layers.0.input_norm.weight", (5,)), ("layers.0.mlp.dense_h_to_4h.weight", (14, 5)))
        )
        states[name] = {
            "args": training_args(pipeline_model_parallel_size=2),
            "checkpoint_version": 3.0,
            "iteration": 500,
            "model": {"language_model": {"encoder": weights}},
            "rng_state": [
                {
                    "random_rng_state": random.Random(name).getstate(),
                    "np_rng_state": np.random.RandomState(int(name[-1])).get_state(),
                    "rng_tracker_states": {"model-parallel-rng": rand(name, (16,), torch.uint8)},
                }
            ],
        }
        save(states[name], f"checkpoints/iter_0000500/{name}/model_optim_rng.pt")
    put("checkpoints", {"latest_checkpointed_iteration.txt": b"500"})
    expect(
        "checkpoints",
        "Megatron-LM's older per-rank format behind a tracker file, with an argparse.Namespace and "
        "a NumPy uint32 array in the generator state.",
        f"{TORCH} torch.save{BY_SCRIPT}",
        states,
    )


# ---------------------------------------------------------------- zarr


@case("nemo-zarr-tp2-pp2", when=MEGATRON == (0, 9))
def _():
    tensors, writer = megatron_save("root/model_weights", gpt("model.", 4, 2, style="te1-fp8"), "zarr", tp=2, pp=2)
    files = put("root", nemo1_files(GPT, "tokenizer.model"))
    pack("root")
    expect(
        "model.nemo",
        "bfloat16 zarr arrays in a plain tar: column and row splits, stacked layers, a SwiGLU weight "
        "and FP8 extra states in shard_*.pt files.",
        writer + PACKED,
        tensors,
        files=files,
    )


@case("nemo-zarr-gnu-long-names", when=MEGATRON == (0, 7))
def _():
    key = "model.decoder.layers.self_attention.adapter_layer.lora_unfused_kqv_adapter.q_adapter."
    items = [
        Param(key + "linear_in.weight", (3, 4, 7), torch.float32, lead=1, split=0),
        Param(key + "linear_out.weight", (3, 10, 4), torch.float16, lead=1, split=0),
        Param(key + "linear_out.bias", (3, 10), torch.bfloat16, lead=1, split=0),
    ]
    tensors, writer = megatron_save("root/model_weights", items, "zarr", tp=2)
    files = put("root", nemo1_files(GPT, "mt_nlg_plus_multilingual_ja_zh_the_stack_frac_015_256k_extended_v2.model"))
    pack("root", flavour=tarfile.GNU_FORMAT)
    expect(
        "model.nemo",
        "A GNU-format tar. Member names pass 100 bytes, and are identical in their first 100.",
        writer + PACKED,
        tensors,
        files=files,
    )


@case("megatron-zarr-experts", when=MEGATRON == (0, 5))
def _():
    experts = "decoder.layers.mlp.experts.experts."
    items = [
        Param(experts + "linear_fc2.weight", (2, 4, 5, 6), lead=2, split=1),
        Param("decoder.layers.mlp.router.weight", (12, 4, 5), torch.float32, lead=1),
        Extra(experts + "linear_fc2._extra_state", (2, 4), "te1"),
        Param("ragged", (11, 7), torch.float32, grid=(2, 3)),
    ]
    for dtype in ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float64", "complex64", "complex128"):
        items.append(Param(f"buffers.{dtype}", (3, 10), getattr(torch, dtype), split=1))
    tensors, writer = megatron_save("ckpt", items, "zarr", tp=2, dp=2, validate_access_integrity=False)
    expect(
        "ckpt",
        "A bare zarr folder: layer and expert axes, chunk indices past 9, every dtype the backend writes, "
        "the old object file names, and one array (ragged) with padded edge chunks.",
        writer,
        tensors,
    )


@case("megatron-zarr-flattened", when=MEGATRON == (0, 9))
def _():
    model = gpt("", 2, 2)[1:4]
    items = model + optimizer_state(model, ["exp_avg"], flat=True)
    common = {"iteration": 40, "args": training_args(num_layers=2)}
    tensors, writer = megatron_save("ckpt", items, "zarr", tp=2, dp=2, common=common)
    expect(
        "ckpt",
        "Optimizer state written from flattened ranges. The arrays have their natural shape; KEY.sync "
        "folders of empty lock files, named .zarray and like chunks, lie beside them.",
        writer,
        tensors,
        objects={"iteration": 40},
    )


@case("megatron-zarr-missing-chunk", when=MEGATRON == (0, 9))
def _():
    tensors, writer = megatron_save("ckpt", gpt("", 2, 2), "zarr", tp=2)
    lost = "decoder.layers.self_attention.linear_proj.weight"
    os.remove(f"ckpt/{lost}/1.0.1")
    del tensors[lost]
    expect(
        "ckpt",
        "Chunk 1.0.1 of one array is gone. Its fill_value is null, so there is nothing to stand in for it.",
        writer + "; then one file removed",
        tensors,
        unreadable=[lost],
    )


# ---------------------------------------------------------------- torch_dist


@case("nemo-torch-dist-tp2-pp2", when=MEGATRON == (0, 9))
def _():
    items = gpt("model.", 4, 2, style="te1-fp8")
    tensors, writer = megatron_save("root/model_weights", items, "torch_dist", tp=2, pp=2)
    files = put("root", nemo1_files(GPT, "tokenizer.model"))
    pack("root")
    expect(
        "model.nemo",
        "torch_dist in a plain tar: column and row splits, stacked layers, a SwiGLU weight, and "
        "extra states whose keys hold a slash.",
        writer + PACKED,
        tensors,
        files=files,
    )


@case("nemo-torch-dist-tp2-pp2-gzip", when=MEGATRON == (0, 7))
def _():
    items = gpt("model.", 4, 2, torch.float16, hidden=7, style="te1")
    tensors, writer = megatron_save("root/model_weights", items, "torch_dist", tp=2, pp=2)
    files = put("root", nemo1_files(GPT, "tokenizer.model"))
    pack("root", mode="w:gz")
    expect(
        "model.nemo",
        "torch_dist in a gzipped tar, so one tensor needs several far-apart places of the stream. "
        "The metadata has no mcore_data.",
        writer + PACKED,
        tensors,
        files=files,
    )


@case("nemo-v2-folder", when=MEGATRON == (0, 12))
def _():
    root = "gpt--val_loss=2.3150-epoch=1-step=120-last"
    common = {"epoch": 1, "global_step": 120, "pytorch-lightning_version": "2.4.0"}
    items = gpt("module.", 2, 2, style="te2-fp8")
    tensors, writer = megatron_save(f"{root}/weights", items, "torch_dist", tp=2, pp=2, common=common)
    files = put(root, nemo2_files())
    expect(
        root,
        "NeMo 2: context/ and weights/. The metadata carries all_local_plans, and the extra states are "
        "pickles inside uint8 tensors.",
        writer + BY_SCRIPT,
        tensors,
        objects=common,
        files=files,
    )


@case("nemo-v2-tarred", when=MEGATRON == (0, 15))
def _():
    items = gpt("module.", 3, 2, style="te2-empty")
    tensors, writer = megatron_save("root/weights", items, "torch_dist", tp=2, common={"global_step": 7})
    files = put("root", nemo2_files())
    pack("root")
    expect(
        "model.nemo",
        "A NeMo 2 folder in a tar. The pickled metadata is of class MCoreMetadata, not Metadata.",
        writer + "; laid out and packed by script with Python tarfile",
        tensors,
        objects={"global_step": 7},
        files=files,
    )


@case("megatron-flattened", when=MEGATRON == (0, 9))
def _():
    model = gpt("", 2, 2)[:5]
    bucket = "optimizer.distributed.dp_group_idx_0.gbuf_idx_0.dtype_(torch.bfloat16, torch.float32).bucket_idx_0.param"
    items = model + optimizer_state(model, ["exp_avg"], flat=True)
    items.append(Param(bucket, (46,), torch.float32, split=0, padded=True, flat=True))
    common = {"iteration": 40, "checkpoint_version": 3.0, "args": training_args(num_layers=2)}
    tensors, writer = megatron_save("ckpt", items, "torch_dist", tp=2, dp=2, common=common)
    expect(
        "ckpt",
        "Optimizer state stored as flattened blocks; mcore_data gives the true shapes, which are the "
        "expected ones. 1-D tensors are stored as they are. One key has brackets, a comma and a space.",
        writer,
        tensors,
        objects={"iteration": 40, "checkpoint_version": 3.0},
    )


@case("megatron-flattened-1d", when=MEGATRON == (0, 15))
def _():
    model = [
        Param("decoder.layers.mlp.linear_fc2.weight", (2, 5, 6), lead=1, split=1),
        Param("decoder.final_layernorm.weight", (5,)),
        Param("output_layer.bias", (14,), split=0),
    ]
    items = model + optimizer_state(model, ["fp32_param", "exp_avg_sq"], flat=True)
    tensors, writer = megatron_save("ckpt", items, "torch_dist", tp=2, dp=2)
    expect(
        "ckpt",
        "From Megatron 0.11 on, flattened 1-D tensors are stored as blocks too: [14] is stored as [2, 7]. "
        "Here mcore_data is a field of MCoreMetadata.",
        writer,
        tensors,
    )


@case("megatron-iter-tracker", when=MEGATRON >= (0, 19))
def _():
    bucket = "optimizer.distributed.dp_group_idx_0.gbuf_idx_0.dtype_(torch.bfloat16, torch.float32).bucket_idx_0."
    items = gpt("", 2, 2, style="te2-empty")
    items.append(Param(bucket + "exp_avg", (101,), torch.float32, bucket=(35, 64, 70)))
    common = {"iteration": 20, "checkpoint_version": 3.0, "args": training_args(num_layers=2)}
    tensors, writer = megatron_save(
        "checkpoints/iter_0000020", items, "torch_dist", tp=2, dp=2, common=common, verify_integrity=True
    )
    megatron_save("checkpoints/iter_0000030", gpt("", 1, 1)[:2], "torch_dist", common={"iteration": 30})
    put("checkpoints", {"latest_checkpointed_iteration.txt": b"20"})
    expect(
        "checkpoints",
        "The tracker file names iteration 20 although a later folder exists. There is no common.pt: "
        "common state is the object common_state/shard_0_1. One optimizer bucket has uneven chunks.",
        writer + "; tracker file by script",
        tensors,
        objects={"iteration": 20, "checkpoint_version": 3.0},
    )


if __name__ == "__main__":
    main()
