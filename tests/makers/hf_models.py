"""hf-* cases from transformers, huggingface_hub, safetensors and (hf-diffusers-pipeline) diffusers."""

import glob
import hashlib
import importlib.util
import json
import os
import shutil
from pathlib import Path

import huggingface_hub
import safetensors
import torch
import transformers
from cases import case, expect, same, scratch, sha256
from safetensors.torch import load_file, save_file
from torch_common import TORCH, main, rand

transformers.logging.disable_progress_bar()
ST = "safetensors " + safetensors.__version__
WRITER = f"transformers {transformers.__version__} save_pretrained, {ST}"


def llama(dtype=torch.bfloat16, tied=False, layers=2):
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(
            vocab_size=67,
            hidden_size=16,
            intermediate_size=27,
            num_hidden_layers=layers,
            num_attention_heads=4,
            num_key_value_heads=2,
            max_position_embeddings=32,
            tie_word_embeddings=tied,
        )
    )
    for p in model.parameters():
        p.data.normal_(std=0.2)
    return model.to(dtype)


def weights(model):
    """What save_pretrained stores: a tied lm_head is left out."""
    return {
        k: v for k, v in model.state_dict().items() if k != "lm_head.weight" or not model.config.tie_word_embeddings
    }


def check(model, folder, **options):
    same(model.state_dict(), type(model).from_pretrained(folder, dtype="auto", **options).state_dict())


def weight_map(folder, name="model.safetensors.index.json"):
    return json.loads(Path(folder, name).read_bytes())["weight_map"]


def to_hub_cache(source, repo):
    """Move a saved folder into the hub cache's layout; returns the snapshot folder."""
    revision = hashlib.sha1(repo.encode()).hexdigest()
    snapshot = os.path.join(repo, "snapshots", revision)
    for folder, _, names in list(os.walk(source)):
        for name in names:
            path = os.path.join(folder, name)
            blob = os.path.join(repo, "blobs", sha256(Path(path).read_bytes()))
            link = os.path.join(snapshot, os.path.relpath(path, source))
            os.renames(path, blob)
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(os.path.relpath(blob, os.path.dirname(link)), link)
    os.makedirs(os.path.join(repo, "refs"))
    with open(os.path.join(repo, "refs", "main"), "w") as f:
        f.write(revision)
    return snapshot


def to_lfs_pointer(path):
    data = Path(path).read_bytes()
    with open(path, "w") as f:
        f.write(f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha256(data)}\nsize {len(data)}\n")


@case("hf-llama-sharded")
def _():
    model = llama()
    model.save_pretrained("model", max_shard_size="5KB")
    with open("model/embedding_model_fp32.bin", "wb") as f:
        f.write(model.model.embed_tokens.weight.detach().float().numpy().tobytes())
    check(model, "model")
    expect(
        "model",
        "Sharded bfloat16 safetensors with an index. embedding_model_fp32.bin is a raw dump, not a "
        "checkpoint; it equals model.embed_tokens.weight cast to float32.",
        WRITER,
        weights(model),
        files=["config.json", "embedding_model_fp32.bin"],
    )


@case("hf-llama-bin-sharded")
def _():
    model = llama(torch.float16)
    model.config.dtype = torch.float16
    model.config.save_pretrained("model")
    huggingface_hub.save_torch_state_dict(model.state_dict(), "model", max_shard_size="5KB", safe_serialization=False)
    check(model, "model")
    expect(
        "model",
        "pytorch_model-*.bin shards with pytorch_model.bin.index.json.",
        f"huggingface_hub {huggingface_hub.__version__} save_torch_state_dict, {TORCH}",
        weights(model),
        files=["config.json"],
    )


@case("hf-llama-no-index")
def _():
    model = llama(torch.float32, tied=True)
    model.save_pretrained("model", max_shard_size="10KB")
    os.remove("model/model.safetensors.index.json")
    expect(
        "model",
        "A complete set of shards without their index. Embeddings are tied, so there is no lm_head.weight.",
        WRITER + ", then the index removed",
        weights(model),
        files=["config.json"],
    )


@case("hf-hub-cache")
def _():
    model = llama(layers=1)
    model.save_pretrained("saved", max_shard_size="5KB")
    snapshot = to_hub_cache("saved", "models--acme--tiny")
    check(model, snapshot)
    expect(
        snapshot,
        "A hub cache snapshot: every file is a relative symlink to a blob outside the mounted folder.",
        WRITER + "; cache layout assembled by script",
        weights(model),
        files=["config.json"],
    )


@case("hf-variants")
def _():
    model = llama(torch.float32, layers=1)
    model.save_pretrained("model", max_shard_size="10KB")
    with scratch() as home:
        llama(torch.float16, layers=1).save_pretrained(".", variant="fp16")
        shutil.move("model.fp16.safetensors", os.path.join(home, "model"))
    torch.save(llama(layers=1).state_dict(), "model/pytorch_model.bin")
    save_file(llama(layers=1).state_dict(), "model/model-00001-of-00007.safetensors")
    check(model, "model")
    expect(
        "model",
        "The same keys with other values in model.fp16.safetensors, pytorch_model.bin and a stale shard that "
        "the index does not name. Only the indexed shards count.",
        WRITER + "; extra files added by script",
        weights(model),
        files=["config.json"],
    )


@case("hf-trainer-checkpoint")
def _():
    model = llama(torch.float32, layers=1)
    data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(67, (4, 6))]
    transformers.Trainer(
        model,
        transformers.TrainingArguments(
            "run",
            max_steps=2,
            save_steps=2,
            per_device_train_batch_size=2,
            use_cpu=True,
            report_to="none",
            disable_tqdm=True,
        ),
        train_dataset=data,
    ).train()
    check(model, "run/checkpoint-2")
    expect(
        "run/checkpoint-2",
        "A Trainer folder: optimizer.pt, scheduler.pt, rng_state.pth and training_args.bin are only files.",
        f"transformers {transformers.__version__} Trainer",
        weights(model),
        files=["config.json", "optimizer.pt", "rng_state.pth", "trainer_state.json", "training_args.bin"],
    )


@case("hf-diffusers-pipeline", when=importlib.util.find_spec("diffusers"))
def _():
    import diffusers

    unet = diffusers.UNet2DModel(
        sample_size=4,
        block_out_channels=(4,),
        layers_per_block=1,
        norm_num_groups=2,
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
        attention_head_dim=2,
    )
    text = llama(torch.float16, layers=1).model
    unet.save_pretrained("pipe/unet", max_shard_size="8KB")
    text.save_pretrained("pipe/text_encoder", variant="fp16")
    diffusers.DDPMScheduler().save_pretrained("pipe/scheduler")
    with open("pipe/model_index.json", "w") as f:
        json.dump(
            {
                "_class_name": "TinyPipeline",
                "_diffusers_version": diffusers.__version__,
                "scheduler": ["diffusers", "DDPMScheduler"],
                "text_encoder": ["transformers", "LlamaModel"],
                "unet": ["diffusers", "UNet2DModel"],
                "safety_checker": [None, None],
            },
            f,
            indent=2,
        )
    expect(
        "pipe",
        "One model per subfolder, keys prefixed with the folder: sharded diffusion_pytorch_model in unet/, "
        "only an fp16 variant in text_encoder/, no weights in scheduler/.",
        f"diffusers {diffusers.__version__} and {WRITER}; model_index.json by script",
        {"unet": unet.state_dict(), "text_encoder": text.state_dict()},
        files=["model_index.json", "scheduler/scheduler_config.json", "unet/config.json"],
    )


@case("hf-safetensors-dtypes")
def _():
    names = """bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex64
        float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2""".split()
    obj = {n: rand(3, 5, dtype=getattr(torch, n)) for n in names}
    obj.update(
        {
            "scalar": rand(),
            "empty": rand(0, 4),
            "empty2": rand(2, 0),
            "W": rand(2),
            "w": rand(2),
            'é/"q"\\\n\U0001f600': rand(3),
        }
    )
    save_file(obj, "all.safetensors", {"note": "no format entry"})
    same(obj, load_file("all.safetensors"))
    expect(
        "all.safetensors",
        "Every dtype torch can put in safetensors. The header gives F4 the shape [3, 10]; "
        "torch's packed float4_e2m1fn_x2 is [3, 5].",
        ST + " save_file",
        obj,
    )


@case("hf-lfs-pointer")
def _():
    llama(layers=1).save_pretrained("model")
    to_lfs_pointer("model/model.safetensors")
    expect(
        "model",
        "A clone made without Git LFS: model.safetensors is a three-line text pointer.",
        WRITER + "; pointer written by script",
        refuse="model.safetensors",
    )


@case("hf-truncated-shard")
def _():
    model = llama()
    model.save_pretrained("model", max_shard_size="5KB")
    shard = sorted(glob.glob("model/*.safetensors"))[1]
    os.truncate(shard, 8 + int.from_bytes(Path(shard).read_bytes()[:8], "little") + 10)
    expect(
        "model",
        "The second shard ends 10 bytes after its header; the other shards are whole.",
        WRITER + ", then truncated",
        weights(model),
        unreadable=[k for k, f in weight_map("model").items() if f == os.path.basename(shard)],
    )


if __name__ == "__main__":
    main()
