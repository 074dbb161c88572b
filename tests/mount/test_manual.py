"""The manual's commands, as it prints them. Each name in them stands for one small checkpoint on every page."""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from support import (
    BINARY,
    Tensor,
    environment,
    fixture_source,
    members_of,
    on_terminal,
    unmount,
    write_dcp,
    write_file,
    write_safetensors,
    write_tar,
    write_torch,
)
from support.binary import TIMEOUT
from support.conversions import CASES
from support.history import as_tensors, backdate, wander
from support.manual import CHECKOUT, examples
from support.megatron import Grid, Model, write_distributed, write_ranks, write_yaml
from support.runs import write_trainer_save
from support.slow_store import Store

# The other lines install, build or need a framework, and are left to install/ and interop/.
RUNNABLE = re.compile(r"(AWS_\w+=\S+ )?(ckptfs|build/ckptfs|mkdir|ls|cat|cp|cmp|sed) ")
MOUNTS = re.compile(r"ckptfs (?!unmount)\S+ mnt\b")
FINDS_A_DIFFERENCE = re.compile(r"cmp |ckptfs diff (out/|epoch-)")
MOMENTS = {"optimizer.state.0.exp_avg": Tensor.of(np.ones(4, "f4"))}
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 4,
    "hidden_size": 16,
    "intermediate_size": 12,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "vocab_size": 24,
}


def shell_examples():
    for page in CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md")):
        if page.name != "performance.md":  # Its commands need rclone, and the benchmark runs them.
            yield from ((page.name, block) for block in examples(page, "sh"))
    roff = (CHECKOUT / "docs/ckptfs.1").read_text().split(".SH EXAMPLES\n.nf\n")[1].split(".fi")[0]
    yield "ckptfs.1", roff.replace("\\e\n", "").replace("\\-", "-").replace("\\(aq", "'")


def scripts():
    for page, block in shell_examples():
        if lines := list(filter(RUNNABLE.match, block.splitlines())):
            marks = [pytest.mark.mount] if MOUNTS.search(block) else []
            yield pytest.param(page, lines, marks=marks, id=f"{page}: {lines[0][:40]}")


def bfloat16(values):
    return Tensor("bfloat16", values.shape, (values.astype("f4").view("u4") >> 16).astype("u2").tobytes())


def prefixed(prefix, tensors):
    return {prefix + key: tensor for key, tensor in tensors.items()}


def write_llamas(top):
    """Writes one model as each framework saves it."""
    model, dice = Model(), np.random.default_rng(0)
    values = {key: dice.integers(-99, 99, tensor.shape) / 128 for key, tensor in model.weights.items()}
    values["model.norm.weight"][:4] = 0.9921875, 1.0078125, 0.96875, 1.015625
    model.weights = weights = {key: bfloat16(array) for key, array in values.items()}
    for name in "hf-model", "base-model", "bfloat16-export":
        write_safetensors(top / name / "model.safetensors", weights)
        write_yaml(top / name / "config.json", CONFIG)
    masters = {key: (array * 1.0001).astype("f4") for key, array in values.items()}
    write_safetensors(top / "float32-model/model.safetensors", as_tensors(masters))
    write_dcp(top / "step-1000", {**prefixed("model.", weights), "optimizer.step": 1000, **MOMENTS})
    for name, epoch in ("epoch-1.ckpt", 1), ("epoch-2.ckpt", 2), ("last.ckpt", 2):
        saved = {"epoch": epoch, "hyper_parameters": {"lr": 0.001, "betas": (0.9, 0.95)}}
        write_torch(top / name, {**saved, "state_dict": prefixed("model.", weights)})

    write_yaml(top / "unpacked/model_config.yaml", model.nemo1())
    write_distributed(top / "unpacked/model_weights", model.stacked(), prefix="model.")
    for name in "llama.nemo", "model.nemo":
        write_tar(top / name, members_of(top / "unpacked", "./"))
    write_ranks(top / "iter_0005000", model, Grid(tensor=2, stages=(2, 2)))
    write_ranks(top / "fork/iter_0005000", model, Grid(), edit=rename_as_the_fork)


def rename_as_the_fork(_, saved):
    saved["model"] = {key.replace("linear_proj", "output_proj"): tensor for key, tensor in saved["model"].items()}


def write_runs(top):
    keys = ["lm_head.weight", "model.embed_tokens.weight", *(f"model.layers.{n}.mlp.weight" for n in range(6))]
    for step, arrays in zip((500, 1000), wander(keys, 2, (512, 8))):
        write_trainer_save(top / "out", step, as_tensors(arrays))
    backdate(top / "out")
    for step in 1, 2:
        write_distributed(top / f"nemo-run/model--step={step}/weights", MOMENTS)
    backdate(top / "nemo-run")


def write_adapter(folder):
    layer = "base_model.model.model.layers.0.self_attn.q_proj"
    factors = {"lora_A.weight": np.ones((2, 16), "f4"), "lora_B.weight": np.ones((16, 2), "f4")}
    write_safetensors(folder / "adapter_model.safetensors", prefixed(f"{layer}.", as_tensors(factors)))
    write_yaml(folder / "adapter_config.json", {"peft_type": "LORA", "r": 2, "lora_alpha": 4})


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """A folder that holds all that the manual names."""
    top = tmp_path_factory.mktemp("named")
    write_llamas(top)
    write_runs(top)
    write_adapter(top / "adapter")
    write_file(top / "my.rules", examples("docs/rules.md", "")[0].encode())
    keys = "decoder.layers.mlp.linear_fc2.weight", "head.weight", "mp_rank_0.embed.weight", "optimizer.exp_avg"
    write_torch(top / "saved.pt", {key: Tensor("float32", (2, 2)) for key in keys})
    links = {
        "build": BINARY.parent,
        "checkpoint-500": fixture_source("deepspeed-hf-trainer"),
        "DeepSeek-V3": CASES / "fp8-block-128/model",
        "tokenizer": CASES / "megatron-llama/tokenizer",
        **{f"step-{step}": CASES / f"average-bf16-three/step-{step}" for step in (100, 200, 300)},
    }
    for name, target in links.items():
        (top / name).symlink_to(target)
    write_file(top / ".aws/config", b"[profile lab]\nregion = us-east-1\n")
    return top


@pytest.fixture(scope="module")
def store(named, tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    shutil.copytree(named / "hf-model", root / "OWNER/NAME")
    shutil.copytree(named / "iter_0005000", root / "bucket/run/iter_0005000")
    shutil.copy(named / "model.nemo", root / "bucket")
    with Store(root) as store:
        yield store


def vacate(folder):
    if os.path.ismount(folder):
        unmount(folder)


@pytest.fixture
def shell(named, store, tmp_path):
    """Runs a line in a folder of links to what is named. Its servers are on loopback, and it has no credentials."""
    for path in named.iterdir():
        (tmp_path / path.name).symlink_to(path)
    places = {
        "https://minio.example.org": store.url,
        "https://example.org": f"{store.url}/bucket",
        "/usr/share/ckptfs/rules": shlex.quote(str(CHECKOUT / "src/derive/rules/builtin")),
    }
    hidden = dict.fromkeys(filter(re.compile("AWS_|HF_|HUGGING_|.*_PROXY", re.IGNORECASE).match, os.environ))
    own = {"HOME": tmp_path, "PATH": f"{BINARY.parent}:{os.environ['PATH']}"}

    def run_line(line):
        for printed, real in places.items():
            line = line.replace(printed, real)
        assert "://" not in re.sub(f"s3://|hf://|{store.url}", "", line), "it names another server"
        with environment(**{**hidden, **own}, AWS_ENDPOINT_URL=store.url, HF_ENDPOINT=store.url) as env:
            return subprocess.run(["bash", "-c", line], cwd=tmp_path, env=env, capture_output=True, timeout=TIMEOUT)

    yield run_line
    vacate(tmp_path / "mnt")


@pytest.mark.parametrize("page, lines", list(scripts()))
def test_the_commands_run(page, lines, shell, tmp_path):
    if page != "README.md":  # The other pages take the folder for granted.
        (tmp_path / "mnt").mkdir()
    for line in lines:
        if MOUNTS.search(line):
            vacate(tmp_path / "mnt")
        result = shell(line)
        assert result.returncode == (1 if FINDS_A_DIFFERENCE.match(line) else 0), (line, result.stderr)
        assert b"matches no" not in result.stderr, line


def test_show_prints_what_the_manual_shows(named):
    (session,) = examples("docs/commands.md", "console", "show")
    for exchange in session.split("$ ckptfs ")[1:]:
        words, _, shown = exchange.partition("\n")
        assert on_terminal(*shlex.split(words), cwd=named) == shown
