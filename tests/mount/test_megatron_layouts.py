"""Where NeMo and Megatron put their weights."""

import json

import numpy as np
import pytest
from support import (
    Chunk,
    Sharded,
    Tensor,
    cat,
    refusal,
    run,
    safetensors_content,
    shard,
    tensors_of,
    why_unreadable,
    write_dcp,
    write_file,
    write_safetensors,
    write_tar,
    write_torch,
)

A, B, C = (Tensor.random("bfloat16", (4, 6), seed) for seed in range(3))
TRACKER = "latest_checkpointed_iteration.txt"


def write_torch_dist(folder, entries, backend="torch_dist", **attributes):
    write_file(
        folder / "metadata.json", json.dumps({"sharded_backend": backend, "sharded_backend_version": 1}).encode()
    )
    return write_dcp(folder, entries, **attributes)


@pytest.fixture
def iterations(tmp_path):
    for name, weight in {"iter_0000010": A, "iter_0000200": B, "iter_12345678": B, "release": C}.items():
        write_torch_dist(tmp_path / "run" / name, {"w": shard(weight, 2)})
    write_file(tmp_path / "run/iter_0000300/__0_0.distcp", b"half written")
    return tmp_path / "run"


@pytest.mark.parametrize(
    "text, weight",
    [("10", A), ("10\n", A), (" \t10 \r\n\n", A), ("0000010", A), ("12345678", B), ("release", C), ("release\n", C)],
    ids=lambda value: repr(value) if isinstance(value, str) else "",
)
def test_the_tracker_chooses(text, weight, iterations):
    write_file(iterations / TRACKER, text.encode())
    assert tensors_of(iterations) == {"w": weight}
    assert cat(iterations, f"files/{TRACKER}") == text.encode()


@pytest.mark.parametrize(
    "text", ["", "latest", "10 200", "10.0", "1,0", "-10", "10abc", "\ufeff10", "../run", str(2**64 + 10)]
)
def test_a_tracker_that_names_nothing(text, iterations):
    write_file(iterations / TRACKER, text.encode())
    assert TRACKER in refusal(iterations)


@pytest.mark.parametrize("number", [20, 300])
def test_no_other_iteration_stands_in_for_the_tracked_one(number, iterations):
    write_file(iterations / TRACKER, b"%d" % number)
    assert f"iter_{number:07}" in refusal(iterations)


def test_an_iteration_is_a_checkpoint_by_itself(iterations):
    assert tensors_of(iterations / "iter_0000200") == {"w": B}


def test_iterations_without_a_tracker_are_not_chosen_among(iterations):
    result = run("cat", iterations, "tensors/w", status=2)
    assert result.stdout == b""


def test_a_tracked_iteration_may_hold_plain_dcp(tmp_path):
    write_dcp(tmp_path / "run/iter_0000005", {"model.w": shard(A, 1, 2)})
    assert tensors_of(write_file(tmp_path / "run" / TRACKER, b"5").parent) == {"model.w": A}


@pytest.mark.parametrize(
    "folders, file",
    [
        (["mp_rank_00", "mp_rank_01"], "model_weights.ckpt"),
        (["tp_rank_00_pp_rank_000", "tp_rank_00_pp_rank_001"], "model_weights.ckpt"),
        (["fsdp_shard_00000", "fsdp_shard_00001"], "model_weights.ckpt"),
        (["mp_rank_00_fsdp_shard_00000", "mp_rank_01_fsdp_shard_00000"], "model_weights.ckpt"),
        (["mp_rank_00_000", "mp_rank_00_001"], "model_optim_rng.pt"),
        (["mp_rank_00_000_000", "mp_rank_00_000_001"], "model_optim_rng.pt"),
    ],
    ids=str,
)
def test_rank_folders_stay_apart_with_a_warning(folders, file, tmp_path):
    for folder, weight in zip(folders, (A, B)):
        write_torch(tmp_path / "ckpt" / folder / file, {"w": weight})
        write_torch(tmp_path / "ckpt" / folder / "distrib_optim.pt", {"w": C})
    assert tensors_of(tmp_path / "ckpt") == {f"{folders[0]}.w": A, f"{folders[1]}.w": B}
    assert "rank" in run("ls", tmp_path / "ckpt").stderr.replace(str(tmp_path), "")


def test_a_gap_among_rank_folders_is_warned_of(tmp_path):
    for rank in 0, 2:
        write_torch(tmp_path / f"mp_rank_0{rank}/model_weights.ckpt", {"w": A})
    assert "missing" in run("ls", tmp_path).stderr
    write_torch(tmp_path / "mp_rank_01/model_weights.ckpt", {"w": A})
    assert "missing" not in run("ls", tmp_path).stderr


def test_nemo2_leaves_out_what_is_not_the_model(tmp_path):
    write_torch_dist(tmp_path / "ckpt/weights", {"module.w": A})
    write_torch_dist(tmp_path / "ckpt/weights/modelopt_state", {"quantizer": B})
    write_file(tmp_path / "ckpt/weights/adapter_metadata.json", b"{}")
    write_torch(tmp_path / "ckpt/context/5b1c9e0e", {"w": C})
    assert tensors_of(tmp_path / "ckpt") == {"module.w": A}


@pytest.mark.parametrize("folder, file", [("hf_weights", "model"), ("hf_adapter", "adapter_model")])
def test_nemo2_with_hugging_face_weights(folder, file, tmp_path):
    write_safetensors(tmp_path / f"ckpt/{folder}/{file}.safetensors", {"w": A})
    write_torch(tmp_path / "ckpt/trainer.pt", {"optimizer_states": [B], "epoch": 1})
    write_file(tmp_path / "ckpt/context/io.json", b"{}")
    assert tensors_of(tmp_path / "ckpt") == {"w": A}


def test_a_qnemo_holds_unrelated_rank_files(tmp_path):
    ranks = {f"./rank{rank}.safetensors": safetensors_content({"w": weight}) for rank, weight in enumerate((A, B))}
    assert tensors_of(write_tar(tmp_path / "a.qnemo", {"./config.json": b"{}", **ranks})) == {
        "rank0.w": A,
        "rank1.w": B,
    }


def test_an_unknown_backend_is_named(tmp_path):
    assert "tensorstore9" in refusal(write_torch_dist(tmp_path / "ckpt", {"w": A}, backend="tensorstore9"))


def test_common_pt_is_not_the_model_of_an_unfinished_save(tmp_path):
    source = write_torch_dist(tmp_path / "ckpt", {"w": A})
    write_torch(source / "common.pt", {"scale": B})
    (source / ".metadata").unlink()
    assert ".metadata" in refusal(source)


def flattened(array, blocks, cuts):
    """The array as the distributed optimizer stores it: each block flat, and cut at `cuts`."""
    block = [size // count for size, count in zip(array.shape, blocks)]
    chunks = []
    for position in np.ndindex(*blocks):
        flat = array[tuple(slice(i * size, (i + 1) * size) for i, size in zip(position, block))].ravel()
        for start, stop in zip([0, *cuts], [*cuts, flat.size]):
            chunks.append(Chunk((*position, start), Tensor.of(flat[start:stop].reshape(*[1] * array.ndim, -1))))
    return Sharded(array.dtype.name, (*blocks, flat.size), chunks)


@pytest.mark.parametrize("blocks", [(1, 1, 1), (2, 1, 2), (1, 3, 4), (4, 6, 1)], ids=str)
def test_flattened_tensors_have_their_true_shape(blocks, tmp_path):
    array = np.arange(4 * 6 * 8, dtype="f4").reshape(4, 6, 8)
    size = array.size // np.prod(blocks).item()
    stored = flattened(array, blocks, [1, size // 3 + 1, size - 2])
    true_shape = {"exp_avg": {"nd_reformulated_orig_global_shape": array.shape}, "w": {}}
    source = write_torch_dist(tmp_path / "ckpt", {"exp_avg": stored, "w": A}, mcore_data=true_shape)
    assert tensors_of(source) == {"exp_avg": Tensor.of(array), "w": A}
    assert cat(source, "tensors/exp_avg@1:,::2,3:@T") == array[1:, ::2, 3:].swapaxes(1, 2).tobytes()


@pytest.mark.parametrize("claimed", [(3, 8), (4, 8), (24,), (4, 3, 2)], ids=str)
def test_a_flattened_tensor_that_does_not_fit_its_shape(claimed, tmp_path):
    stored = flattened(np.zeros((4, 6), "f4"), (2, 2), [])
    true_shape = {"exp_avg": {"nd_reformulated_orig_global_shape": claimed}}
    source = write_torch_dist(tmp_path / "ckpt", {"exp_avg": stored, "w": A}, mcore_data=true_shape)
    assert "exp_avg" in why_unreadable(source, "exp_avg")
    assert tensors_of(source) == {"w": A}
