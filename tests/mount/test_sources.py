"""What is said of a source that cannot be opened."""

import io
import os
import zipfile

import numpy as np
import pytest
from support import Tensor, fixture_source, refusal, run, tensors_of, write_dcp, write_file, write_torch, write_zarr


def zip_of_arrays():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("notes/readme.txt", "no weights")
    return stream.getvalue()


@pytest.mark.parametrize(
    "content",
    [b"", b"x", b"some text\n" * 100, bytes(4096), np.random.default_rng(0).bytes(4096), b'{"a": 1}', zip_of_arrays()],
    ids=["empty", "one-byte", "text", "zeros", "noise", "json", "zip"],
)
def test_an_unrecognised_file_is_named(content, tmp_path):
    assert "model.pt" in refusal(write_file(tmp_path / "model.pt", content))


def test_missing_empty_and_special_sources(tmp_path):
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "fifo")
    for name in "missing", "dangling", "empty", "fifo":
        assert str(tmp_path / name) in refusal(tmp_path / name)
    assert "No such file" in refusal(tmp_path / "missing")


def test_special_files_in_a_folder_are_passed_over(tmp_path):
    source = write_dcp(tmp_path / "ckpt", {"w": Tensor("int8", (2,))})
    os.mkfifo(source / "fifo.pt")
    (source / "dangling").symlink_to("nowhere")
    (source / "loop").symlink_to(".")
    assert run("cat", source, "tensors/w").stdout == b"\0\0"


@pytest.mark.parametrize(
    "files",
    [
        {"_CHECKPOINT_METADATA": b"{}", "state/_METADATA": b"{}", "state/manifest.ocdbt": b"\x0c\xdb\x3a\x2a"},
        {"_METADATA": b"{}", "_sharding": b"{}", "manifest.ocdbt": b"\x0c\xdb\x3a\x2a", "d/0123": b"x"},
        {"flax_model.msgpack": b"\x81\xa6params\x80", "config.json": b"{}"},
    ],
    ids=["orbax-step", "orbax-item", "flax"],
)
def test_a_jax_checkpoint_is_named_for_what_it_is(files, tmp_path):
    for name, data in files.items():
        write_file(tmp_path / "ckpt" / name, data)
    assert "JAX" in refusal(tmp_path / "ckpt")


def test_zarr_arrays_of_an_unfinished_save_come_with_a_warning(tmp_path):
    write_zarr(tmp_path / "ckpt/w", Tensor.random("int8", (2,)), (1,))
    assert "metadata.json" in run("ls", tmp_path / "ckpt").stderr


@pytest.mark.parametrize(
    "name, piece",
    [
        ("dcp-2d-mesh", ".metadata"),
        ("dcp-2d-mesh", "__0_0.distcp"),
        ("dcp-zstd", "__0_0.distcp"),
        ("dcp-no-collectives", "__1.metadata"),
        ("megatron-flattened", "metadata.json"),
        ("paddle-dist-2.6-two-ids", "10.metadata"),
        ("paddle-dist-2.6-two-ids", "1_10.distcp"),
        ("hf-llama-sharded", "model.safetensors.index.json"),
    ],
)
def test_given_one_piece_the_message_names_the_path_to_use(name, piece):
    folder = fixture_source(name)
    assert str(folder) in refusal(folder / piece).replace(str(folder / piece), "")


def test_a_whole_file_is_no_piece_for_its_extension(tmp_path):
    saved = {"w": Tensor.random("int8", (2,))}
    assert tensors_of(write_torch(tmp_path / "model.metadata", saved)) == saved


def test_a_source_without_tensors_says_so(tmp_path):
    index = write_dcp(tmp_path, {"w": Tensor("int8", (2,))}) / ".metadata"
    assert "no tensors" in run("ls", index.rename(tmp_path / "renamed.pkl")).stderr
