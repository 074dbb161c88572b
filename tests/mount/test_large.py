"""Sizes past 32 bits and past tar's octal field, on sparse files."""

import os
import tarfile

import pytest
from support import (
    Chunk,
    Sharded,
    Tensor,
    cat,
    cat_json,
    safetensors_content,
    torch_content,
    write_dcp,
    write_file,
    write_tar,
)

GIB = 1 << 30
AFTER = Tensor.random("float32", (3, 5))


def marked(gibs):
    """Rows of 1 GiB, each a hole between its number and a mark."""
    return Tensor("uint8", (gibs, GIB), [[bytes([row + 1]), GIB - 4, b"end"] for row in range(gibs)])


def assert_marks(source, gibs):
    assert cat_json(source, "metadata.json")["tensors"]["big"]["nbytes"] == gibs * GIB
    assert cat(source, "tensors/big@:,0") == bytes(range(1, gibs + 1))
    assert cat(source, "tensors/big@-1,-5:") == b"\0\0end"
    assert cat(source, "tensors/after") == AFTER.data


@pytest.mark.parametrize("tar_format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT], ids=["pax", "gnu"])
def test_a_tar_member_over_8_gib(tar_format, tmp_path):
    members = {"./model_weights.ckpt": torch_content({"big": marked(9), "after": AFTER}), "./z.yaml": b"last"}
    source = write_tar(tmp_path / "model.nemo", members, tar_format)
    assert_marks(source, 9)
    assert cat(source, "files/z.yaml") == b"last"


@pytest.mark.parametrize("content", [torch_content, safetensors_content])
def test_a_file_over_4_gib(content, tmp_path):
    assert_marks(write_file(tmp_path / "model", content({"big": marked(5), "after": AFTER})), 5)


def test_a_dcp_chunk_over_4_gib(tmp_path):
    big = Sharded("uint8", (5, GIB), [Chunk((0, 0), marked(5))])
    assert_marks(write_dcp(tmp_path / "ckpt", {"big": big, "after": AFTER}), 5)


def test_large_offsets_through_a_mount(mount, tmp_path):
    source = write_tar(tmp_path / "model.nemo", {"model_weights.ckpt": torch_content({"big": marked(9)})})
    tree = mount(source, "shard_size=0")
    assert (tree / "tensors/big").stat().st_blocks == 9 * GIB // 512
    for path in "tensors/big", "npy/big.npy", "safetensors/model.safetensors":
        with open(tree / path) as file:
            start = os.fstat(file.fileno()).st_size - 9 * GIB
            assert os.pread(file.fileno(), 5, start + 8 * GIB - 3) == b"end\x09\0", path
