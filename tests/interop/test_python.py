"""The Python package with the real torch, and its recipes, run as docs/recipes.md prints them."""

import json
import sys

import pytest
import torch
from frameworks import assert_same, load_model, raw, run_script, smollm
from safetensors import safe_open
from safetensors.torch import load_file
from support import BINARY, cases
from support.manual import examples
from torch.utils.data import DataLoader

sys.path.append(str(BINARY.parent / "python"))
import ckptfs  # noqa: E402


def run_recipe(heading, **given):
    """Runs the Python code under a heading, and returns its variables."""
    variables = {"ckptfs": ckptfs, "json": json, **given}
    exec("".join(examples("docs/recipes.md", "python", heading)), variables)
    return variables


def bytes_read():
    with open("/proc/self/io") as file:
        return int(file.read().split()[1])


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_transformers_model_with_no_mount(tmp_path):
    run_script("torch", "interop/save_nemo.py", smollm(), tmp_path, "2", "3", "2")
    (tmp_path / "model.nemo").rename("llama.nemo")
    model, original = run_recipe("Build a transformers model with no mount")["model"], load_model(smollm())
    assert_same(model.state_dict(), original.state_dict())
    tokens = torch.arange(100, 108)[None]
    with torch.no_grad():
        assert torch.equal(model(tokens).logits, original(tokens).logits)


def test_each_rank_reads_only_its_own_slice():
    weights = load_file(smollm() / "model.safetensors")
    run_script("torch", "interop/save_model.py", "cut", smollm() / "model.safetensors", "step-1000", "4")
    for rank in range(5):
        before = bytes_read()
        own = run_recipe("Have each rank read only its own slice", rank=rank, world_size=5)["own"]
        assert bytes_read() - before < sum(tensor.nbytes for tensor in weights.values()) / 4
        assert_same(own, {key: tensor.chunk(5)[rank] for key, tensor in weights.items()})


def test_in_place_of_safe_open_and_torch_load(tmp_path):
    (tmp_path / "model.safetensors").symlink_to(smollm() / "model.safetensors")
    saved = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4)).bfloat16()
    torch.save({"epoch": 7, "state_dict": saved.state_dict()}, "last.ckpt")
    found = run_recipe("Replace safe_open and torch.load")
    with safe_open("model.safetensors", "pt") as file:
        wanted = {
            "norm": file.get_tensor("model.norm.weight"),
            "rows": file.get_slice("model.embed_tokens.weight")[:8],
        }
    assert_same({name: found[name] for name in wanted}, wanted)
    assert_same(found["state"], torch.load("last.ckpt")["state_dict"])
    assert found["epoch"] == 7


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", cases("*-dtypes") + cases("torch-quantized-state-dict"), ids=str)
def test_torch_keeps_each_dtype(case, tmp_path):
    for tensor in ckptfs.open(case.source(tmp_path)).values():
        if tensor.key in case.expected["tensors"]:
            found = tensor.torch()
            assert str(found.dtype) == f"torch.{tensor.dtype.removeprefix('q')}" and found.shape == tensor.shape
            assert not found.numel() or raw(found) == tensor.tobytes()


def test_casts_and_reversals_give_the_bits_of_torch():
    whole = torch.randn(50, 60, dtype=torch.float32) * 1000
    torch.save({"w": whole, "n": whole.long()}, "w.pt")
    checkpoint = ckptfs.open("w.pt")
    with torch.device("meta"):
        found = {
            "twice": checkpoint["w"].T.astype(torch.float16).astype(torch.bfloat16).torch(),
            "reversed": checkpoint["w"].astype("bfloat16")[::-1].torch(),
            "integers": checkpoint["n"].astype("bfloat16").torch(),
        }
    wanted = {"twice": whole.T.half(), "reversed": whole.flip(0), "integers": whole.long()}
    assert_same(found, {name: tensor.bfloat16() for name, tensor in wanted.items()})


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_the_workers_of_a_data_loader(start):
    table = ckptfs.open(smollm())["model.embed_tokens.weight"][:64]
    loader = DataLoader(table, None, num_workers=2, collate_fn=ckptfs.Tensor.torch, multiprocessing_context=start)
    assert torch.equal(torch.stack(list(loader)), load_file(smollm() / "model.safetensors")[table.key][:64])
