"""paddle-* cases assembled from Paddle's source: PaddleNLP shards, split arrays at a small size, and rarer layouts.

Needs numpy, ml_dtypes and safetensors. Expected hashes come from the full tensors, before they are split.
"""

import json
import pickle
import sys
import types
from pathlib import Path

import ml_dtypes  # noqa: F401  (registers bfloat16 and the float8 types with NumPy)
import numpy as np
from cases import case, expect, main, random_array
from safetensors.numpy import save_file

WRITER = "assembled from Paddle's source, not written by Paddle"
NAMES = "StructuredToParameterName@@"
OLD = "paddle.distributed.checkpoint.metadata"
FLEX = "paddle.distributed.flex_checkpoint.dcp.metadata"


def as_paddle_array(a):
    """What Tensor.numpy() gives: bfloat16 travels as uint16 and float8 as int8."""
    carrier = {"bfloat16": "uint16", "float8_e4m3fn": "int8", "float8_e5m2": "int8"}
    return np.array(a).view(carrier.get(a.dtype.name, a.dtype.name))


def state_dict_form(tensors):
    saved = {key: as_paddle_array(a) for key, a in tensors.items()}
    saved[NAMES] = {key: f"generated_tensor_{i}" for i, key in enumerate(tensors)}
    return saved


def dump(obj, path, protocol=4):
    with open(path, "wb") as f:
        pickle.dump(obj, f, protocol)


def instance(module, name, **fields):
    """An object that pickles like an instance of the dataclass module.name."""
    parts = module.split(".")
    for i in range(len(parts)):
        prefix = ".".join(parts[: i + 1])
        sys.modules.setdefault(prefix, types.ModuleType(prefix))
    scope = vars(sys.modules[module])
    obj = scope.setdefault(name, type(name, (), {"__module__": module}))()
    vars(obj).update(fields)
    return obj


def block(full, offset=None, shape=None, flat=None):
    """One rank's part of a tensor: a box, or a flat range of that box."""
    offset = (0,) * full.ndim if offset is None else offset
    shape = full.shape if shape is None else shape
    data = np.array(full[tuple(slice(o, o + n) for o, n in zip(offset, shape))], order="C")
    if flat:
        data = data.reshape(-1)[flat[0] : flat[1]].copy()
    return types.SimpleNamespace(offset=offset, shape=shape, flat=flat, data=data, whole=full.shape)


def split(full, *cuts):
    """Each cut is (axis, index, count). All pieces but the last have the rounded-up size."""
    offset, shape = [0] * full.ndim, list(full.shape)
    for axis, index, count in cuts:
        step = -(-full.shape[axis] // count)
        offset[axis] = index * step
        shape[axis] = min(step, full.shape[axis] - offset[axis])
    return block(full, tuple(offset), tuple(shape))


def save_distributed(folder, ranks, version, ident=0, mapping=None, replicas=False, safetensors=False, protocol=4):
    """ranks[r] maps a key to a block. version is "2.6", "3.0" or "flex"."""
    folder.mkdir(parents=True, exist_ok=True)
    module = FLEX if version == "flex" else OLD
    holders = {}
    for rank, blocks in enumerate(ranks):
        for key, b in blocks.items():
            holders.setdefault((key, b.offset, b.shape, b.flat), []).append(rank)

    described, storage, load = {}, {}, [0] * len(ranks)
    kept = [dict(blocks) for blocks in ranks]
    for (key, offset, shape, flat), who in holders.items():
        b = ranks[who[0]][key]
        fields = dict(global_offset=offset, local_shape=shape)
        if version != "2.6":
            fields["dtype"] = b.data.dtype.name
        if version == "flex":
            fields.update(global_shape=b.whole, is_flattened=bool(flat), flattened_range=flat)
        described.setdefault(key, []).append(instance(module, "LocalTensorMetadata", **fields))

        owner = min(who, key=load.__getitem__) if version == "flex" else who[0]
        load[owner] += 1
        others = [rank for rank in who if rank != owner]
        for number, rank in enumerate([owner] + (others if replicas else [])):
            fields = dict(tensor_key=key, global_offset=offset)
            if version == "flex":
                fields.update(
                    is_flattened=bool(flat),
                    flattened_range=flat,
                    replica_id=number if replicas else None,
                    local_shape=shape,
                )
            storage[instance(module, "LocalTensorIndex", **fields)] = f"{rank}_{ident}.distcp"
        if version != "2.6" and not replicas:
            for rank in others:
                del kept[rank][key]

    fields = dict(state_dict_metadata=described, storage_metadata=storage)
    if version != "2.6":
        fields["flat_mapping"] = mapping or {key: (key,) for key in described}
    dump(instance(module, "Metadata", **fields), folder / f"{ident}.metadata")
    for rank, blocks in enumerate(kept):
        local, path = {key: b.data for key, b in blocks.items()}, folder / f"{rank}_{ident}.distcp"
        if safetensors:
            save_file(local, path)
            path.chmod(0o644)
        else:
            dump(state_dict_form(local), path, protocol)


@case("paddle-nlp-sharded")
def _():
    rng = np.random.default_rng(1)
    shards = [
        {
            "llama.embed_tokens.weight": random_array(rng, "bfloat16", 907, 37),
            "llama.layers.0.self_attn.q_proj.weight": random_array(rng, "bfloat16", 11, 37).T,
            "llama.layers.0.mask": random_array(rng, "bool", 3, 5),
            "llama.layers.0.on": np.array([True]),
            "llama.layers.0.also_on": np.array([True]),
        },
        {
            "llama.norm.weight": random_array(rng, "float16", 37),
            "llama.position_ids": random_array(rng, "int64", 1, 9),
            "logit_scale": random_array(rng, "float32"),
            "unused": random_array(rng, "float32", 0, 3),
            "lm_head.quant_weight": random_array(rng, "int8", 37, 13),
        },
    ]
    folder, weight_map = Path("model"), {}
    folder.mkdir()
    for i, shard in enumerate(shards, 1):
        name = f"model_state-{i:05d}-of-00002.pdparams"
        dump(state_dict_form(shard), folder / name)
        weight_map.update(dict.fromkeys(shard, name))
    tensors = {**shards[0], **shards[1]}
    size = int(sum(a.size / 8 if a.dtype == bool else a.nbytes for a in tensors.values()))
    index = {"metadata": {"total_size": size}, "weight_map": weight_map}
    (folder / "model_state.pdparams.index.json").write_text(json.dumps(index, indent=2) + "\n")
    config = b'{\n  "dtype": "bfloat16",\n  "hidden_size": 37,\n  "model_type": "llama"\n}\n'
    (folder / "config.json").write_bytes(config)
    expect(
        "model",
        "PaddleNLP shards with an index. bfloat16 stored as uint16, a payload outside any frame, a Fortran-order "
        "array, a 0-dimensional and an empty tensor, and a one-byte payload fetched from the memo.",
        WRITER,
        tensors,
        files=["config.json"],
    )


@case("paddle-protocol2-split")
def _():
    rng = np.random.default_rng(2)
    tensors = {
        "embedding.weight": random_array(rng, "float32", 97, 29),
        "fc.weight": random_array(rng, "float64", 7, 29).T,
        "fc.bias": random_array(rng, "float32", 7),
        "table": random_array(rng, "uint8", 5, 51),
    }
    saved, info = state_dict_form(tensors), {}
    for key, a in tensors.items():
        limit = 1023 // a.itemsize  # Paddle's limit is 2**30 - 1 bytes
        if a.size > limit:
            flat = saved.pop(key).flatten()
            parts = {f"{key}@@.{i}": flat[at : at + limit] for i, at in enumerate(range(0, a.size, limit))}
            saved.update(parts)
            info[key] = {"OriginShape": a.shape, "slices": list(parts)}
    saved["UnpackBigParamInfor@@"] = info
    dump(saved, Path("model.pdparams"), 2)
    expect(
        "model.pdparams",
        "Protocol 2 (bytes as latin-1 text) with UnpackBigParamInfor@@. The split limit is lowered from 1 GiB to "
        "1 KiB, so embedding.weight has 12 parts, which must not appear as tensors.",
        WRITER,
        tensors,
    )


@case("paddle-dist-2.6-two-ids")
def _():
    for ident in (9, 10):
        rng = np.random.default_rng(ident)
        t = {
            "linear.weight": random_array(rng, "float32", 6, 10),
            "linear.bias": random_array(rng, "float32", 10),
            "embedding.weight": random_array(rng, "bfloat16", 14, 5),
            "norm.weight": random_array(rng, "float16", 7),
            "step": random_array(rng, "int64"),
        }
        ranks = [
            {
                "linear.weight": split(t["linear.weight"], (0, y, 2), (1, x, 2)),
                "linear.bias": split(t["linear.bias"], (0, x, 2)),
                "embedding.weight": split(t["embedding.weight"], (0, y, 2)),
                "norm.weight": block(t["norm.weight"]),
                "step": block(t["step"]),
            }
            for x in range(2)
            for y in range(2)
        ]
        save_distributed(Path("ckpt"), ranks, "2.6", ident)
    expect(
        "ckpt",
        "Paddle 2.6 on a 2x2 mesh: the metadata has no dtype and no global shape, and replicas stay in every file. "
        "The folder holds saves 9 and 10 with different values; 10 is the one to show.",
        WRITER,
        t,
    )


@case("paddle-dist-3.0-uneven")
def _():
    rng = np.random.default_rng(3)
    nested = {
        ("model", "layers.0.weight"): random_array(rng, "bfloat16", 5, 11),
        ("model", "layers.0.gate"): random_array(rng, "float32", 3, 7),
        ("model", "layers.1.weight"): random_array(rng, "float8_e4m3fn", 9, 5),
        ("model", "layers.1.zero_point"): random_array(rng, "int8", 9),
        ("optimizer", "master_weights", "linear_0.w_0"): random_array(rng, "float32", 5, 11),
        ("optimizer", "linear_0.w_0_beta1_pow_acc_0"): random_array(rng, "float32", 1),
    }
    t = {".".join(path): a for path, a in nested.items()}
    weight, gate, fp8, zero_point, master, beta = t
    ranks = [
        {
            weight: split(t[weight], (1, r, 4)),
            gate: split(t[gate], (0, r, 4)),
            master: split(t[master], (1, r, 4)),
            beta: block(t[beta]),
        }
        for r in range(4)
    ]
    ranks += [{fp8: split(t[fp8], (0, r, 2)), zero_point: block(t[zero_point])} for r in range(2)]
    ranks += [{zero_point: block(t[zero_point])}]
    save_distributed(Path("dist_ckpt"), ranks, "3.0", mapping={".".join(path): path for path in nested})
    expect(
        "dist_ckpt",
        "Paddle 3.0 with flat_mapping: uneven column blocks, an empty block, tensors that only some ranks hold, "
        "and a rank file with no tensor. float8 and int8 are both stored as int8; only the metadata tells them apart.",
        WRITER,
        t,
    )


@case("paddle-flex-safetensors")
def _():
    rng = np.random.default_rng(4)
    t = {
        "mlp.weight": random_array(rng, "bfloat16", 7, 10),
        "mlp.weight.moment1_0": random_array(rng, "float32", 7, 10),
        "norm.weight": random_array(rng, "bfloat16", 13),
        "norm.weight.moment1_0": random_array(rng, "float32", 13),
        "step": random_array(rng, "int64"),
    }
    ranks = []
    for half in range(2):
        for column in range(2):
            offset, shape = (0, 5 * column), (7, 5)
            ranks.append(
                {
                    "mlp.weight": block(t["mlp.weight"], offset, shape),
                    "mlp.weight.moment1_0": block(t["mlp.weight.moment1_0"], offset, shape, [(13, 35), (0, 13)][half]),
                    "norm.weight": block(t["norm.weight"]),
                    "norm.weight.moment1_0": block(t["norm.weight.moment1_0"], flat=[(0, 4), (4, 13)][half]),
                    "step": block(t["step"]),
                }
            )
    save_distributed(Path("ckpt"), ranks, "flex", replicas=True, safetensors=True)
    expect(
        "ckpt",
        "flex_checkpoint with safetensors=True and save_replicas=True: each .distcp is a safetensors file. "
        "Optimizer state is in flat ranges that begin mid-row of a column block and share one global_offset.",
        WRITER,
        t,
    )


if __name__ == "__main__":
    main()
