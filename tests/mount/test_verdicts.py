"""verify exits 0 only if all is well, 1 only for a fact about the checkpoint, and 2 if it could not find out."""

import os
import shutil

import pytest
from support import (
    Tensor,
    instance,
    run,
    run_json,
    shard,
    write_dcp,
    write_file,
    write_safetensors,
    write_torch,
    write_zarr,
)

WEIGHT = Tensor.random("int32", (6, 4))
# Root may read anything, unless it gives up that capability.
UNPRIVILEGED = ("setpriv", "--bounding-set=-dac_override,-dac_read_search") if os.geteuid() == 0 else ()


def trainer(folder):
    write_safetensors(folder / "model.safetensors", {"w": WEIGHT})
    write_file(folder / "trainer_state.json", b"{}")
    write_torch(folder / "optimizer.pt", {"m": WEIGHT})
    write_torch(folder / "scheduler.pt", {"epoch": 1})
    write_torch(folder / "rng_state.pth", {"cpu": WEIGHT})
    write_torch(folder / "training_args.bin", {"rate": 0.1})
    write_safetensors(folder / "adapter/adapter_model.safetensors", {"a": WEIGHT})
    return folder


def megatron(folder, backend):
    if backend == "zarr":
        write_zarr(folder / "w", WEIGHT, (3, 4))
    else:
        write_dcp(folder, {"w": shard(WEIGHT, 2)})
    write_torch(folder / "common.pt", {"iteration": 1})
    write_file(folder / "metadata.json", b'{"sharded_backend": "%s"}' % backend.encode())
    return folder


def assert_incomplete(source):
    report = run_json("verify", source, status=1)
    assert not report["ok"] and report["problems"]
    assert "incomplete" in [warning["kind"] for warning in report["warnings"]]


@pytest.mark.parametrize(
    "name", ["optimizer.pt", "scheduler.pt", "rng_state.pth", "training_args.bin", "adapter/adapter_model.safetensors"]
)
def test_a_cut_file_beside_the_model(name, tmp_path):
    source = trainer(tmp_path)
    assert run_json("verify", source)["beside_count"] == 5
    os.truncate(source / name, (source / name).stat().st_size - 30)
    top = name.split("/")[0]
    assert [problem["key"] for problem in run_json("verify", source, status=1)["problems"]] == [top]
    assert "matches no key" not in run("verify", source, "--exclude", top).stderr
    run("verify", source, "--include", "w")


def test_a_flipped_bit_beside_the_model(tmp_path):
    file = trainer(tmp_path) / "optimizer.pt"
    file.write_bytes(file.read_bytes().replace(WEIGHT.data, WEIGHT.data[::-1]))
    assert b"optimizer.pt" in run("verify", tmp_path, status=1).stdout


@pytest.mark.parametrize("name", ["metadata.json", "common.pt"])
@pytest.mark.parametrize("backend", ["zarr", "torch_dist"])
def test_an_unfinished_megatron_save(backend, name, tmp_path):
    run("verify", megatron(tmp_path, backend))
    os.truncate(tmp_path / name, 10)
    assert_incomplete(tmp_path)


@pytest.mark.parametrize(
    "lost", ["mp_rank_00_000", "mp_rank_00_001", "mp_rank_01_001", "mp_rank_01_*", "mp_rank_*_001"]
)
@pytest.mark.parametrize("writer", ["megatron", "nemo"])
def test_a_lost_rank_folder(writer, lost, tmp_path):
    sizes = {"tensor_model_parallel_size": 2, "pipeline_model_parallel_size": 2}
    args = {"args": instance("argparse.Namespace", **sizes)} if writer == "megatron" else {}
    if writer == "nemo":
        write_file(tmp_path / "model_config.yaml", "".join(f"{k}: {v}\n" for k, v in sizes.items()).encode())
    for name in "00_000", "00_001", "01_000", "01_001":
        write_torch(tmp_path / f"mp_rank_{name}/model_optim_rng.pt", {"w": WEIGHT, **args})
    run("verify", tmp_path)
    for folder in list(tmp_path.glob(lost)):
        shutil.rmtree(folder)
    assert_incomplete(tmp_path)


SOURCES = {
    "trainer": trainer,
    "zarr": lambda folder: megatron(folder, "zarr"),
    "torch_dist": lambda folder: megatron(folder, "torch_dist"),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_no_permission_is_no_finding(kind, tmp_path):
    source = SOURCES[kind](tmp_path)
    for path in source.rglob("*"):
        for mode in (0, 0o444) if path.is_dir() else (0,):
            if path.name == "trainer_state.json":
                continue
            path.chmod(mode)
            try:
                assert "ermission denied" in run("verify", source, status=2, wrapper=UNPRIVILEGED).stderr
            finally:
                path.chmod(0o700)


@pytest.mark.parametrize("name", ["model_index.json", "tokenizer/vocab.json"])
def test_nor_is_it_in_a_pipeline(name, tmp_path):
    write_safetensors(tmp_path / "unet/diffusion_pytorch_model.safetensors", {"w": WEIGHT})
    write_file(tmp_path / "model_index.json", b"{}")
    write_file(tmp_path / name, b"{}").chmod(0)
    assert "ermission denied" in run("verify", tmp_path, status=2, wrapper=UNPRIVILEGED).stderr


@pytest.mark.skipif(not shutil.which("strace"), reason="strace makes the reads fail")
@pytest.mark.parametrize("kind", SOURCES)
def test_a_timeout_is_no_finding(kind, tmp_path):
    source = SOURCES[kind](tmp_path.resolve())
    for file in source.rglob("*"):
        if file.is_dir() or file.name == "trainer_state.json":
            continue
        statuses = []
        for first in range(1, 6):
            inject = f"inject=pread64:error=ETIMEDOUT:when={first}+"
            wrapper = "strace", "-f", "-o", os.devnull, "-P", file, "-e", inject
            env = {"LSAN_OPTIONS": "detect_leaks=0"}  # The leak checker cannot work under a tracer.
            statuses.append(run("verify", source, status=None, wrapper=wrapper, env=env).returncode)
        assert statuses[0] == 2 and 1 not in statuses, file
