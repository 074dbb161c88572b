"""Models downloaded from the Hugging Face hub."""

import json
import re
import tarfile
import time
from pathlib import Path

import pytest
import torch
from frameworks import assert_same, run_script, tensors_of
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

GPT2 = "openai-community/gpt2"


@pytest.mark.parametrize("name", [GPT2, "timm/resnet18.a1_in1k", "openai/whisper-tiny"])
def test_snapshot_in_the_hub_cache(name, mount):
    weights = Path(hf_hub_download(name, "model.safetensors"))
    assert_same(tensors_of(mount(weights.parent)), load_file(weights))


def pack_as_nemo(weights, folder):
    root = folder / "root"
    run_script("torch", "interop/save_model.py", "cut", weights, root / "model_weights", "4")
    backend = {"sharded_backend": "torch_dist", "sharded_backend_version": 1}
    (root / "model_weights/metadata.json").write_text(json.dumps(backend))
    torch.save({}, root / "model_weights/common.pt")
    (root / "model_config.yaml").write_text("name: gpt2\n")
    with tarfile.open(folder / "gpt2.nemo", "w") as tar:
        tar.add(root, ".")
    return folder / "gpt2.nemo"


def read_through(path, buffer):
    with path.open("rb", buffering=0) as file:
        return sum(iter(lambda: file.readinto(buffer), 0))


def test_gpt2_cut_by_rows_and_columns_in_a_nemo(mount, tmp_path, capsys):
    weights = hf_hub_download(GPT2, "model.safetensors")
    nemo, buffer = pack_as_nemo(weights, tmp_path), bytearray(1 << 20)

    started = time.perf_counter()
    tree = mount(nemo)
    usable = time.perf_counter()
    size = sum(read_through(path, buffer) for path in (tree / "tensors").iterdir())
    read = time.perf_counter()

    assert_same(tensors_of(tree), load_file(weights))
    shards = [shard for name in tree.list("meta") for shard in tree.json(f"meta/{name}")["shards"]]
    assert {(True, False), (False, True)} <= {tuple(map(bool, shard["offsets"])) for shard in shards}
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{tree.pid}/status").read_text())[1]) / 1024
    with capsys.disabled():
        print(
            f"\ngpt2.nemo: mounted in {(usable - started) * 1e3:.0f} ms, first read of {size / 1e6:.0f} MB "
            f"at {size / (read - usable) / 1e6:.0f} MB/s, daemon's peak memory {peak:.1f} MiB"
        )
    assert peak < 20
