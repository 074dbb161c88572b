"""`verify` checks each checksum that a format stores, and says when there is none."""

import gzip
import hashlib
import json
import re
import shutil
import subprocess
import zipfile

import pytest
from support import Tensor, bytes_of, gzip_file, run, shard, torch_members, write_dcp, write_file

from . import layouts

TENSOR = Tensor.random("uint8", (64, 256))  # incompressible, so that every codec stores it as it is
MARK = TENSOR.data[-40:-8]
NONE_STORED = re.compile(r"\b(no|without)( \w+)? checksum", re.I)


def flip_bit(source, mark=MARK):
    (file,) = (file for file in layouts.files_of(source) if mark in file.read_bytes())
    data = bytearray(file.read_bytes())
    data[data.index(mark) + len(mark) // 2] ^= 1
    file.write_bytes(data)
    return file


def verify(source, status):
    result = run("verify", source, status=None)
    assert result.returncode in status, result.stdout.decode() + result.stderr
    return (result.stdout.decode() + result.stderr).replace(str(source.parent), "")


def without_crc(tensor):
    return Tensor(tensor.dtype, tensor.shape, [tensor.data])


def deflated_zip(folder, tensors):
    folder.mkdir()
    with zipfile.ZipFile(folder / "model.pt", "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        for name, data in torch_members(tensors).items():
            archive.writestr(name, data)
    return folder / "model.pt"


def gzip_only(folder, tensors):
    return gzip_file(layouts.tarred(folder, {"w": without_crc(tensors["w"])}), level=0)


def gzip_in_members(folder, tensors):
    """The flipped bit is not in the last member."""
    tensors = {"w": without_crc(tensors["w"]), "later": Tensor("uint8", (1 << 16,))}
    return gzip_file(layouts.tarred(folder, tensors), members=3, level=0)


def zstd_only(folder, tensors):
    if not shutil.which("zstd"):
        pytest.skip("zstd is not installed")

    def compress(content):
        command = ["zstd", "--check", "--no-compress-literals"]
        return subprocess.run(command, input=bytes_of(content), capture_output=True, check=True).stdout

    return write_dcp(folder, {"w": shard(without_crc(tensors["w"]))}, transform=("stream.zstd/1", compress))


def integrity_only(folder, tensors):
    layouts.mark_megatron(write_dcp(folder, {"w": without_crc(tensors["w"])}), "torch_dist")
    digests = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in layouts.files_of(folder)}
    return write_file(folder / "integrity.json", json.dumps({"algorithm": "sha256", "files": digests}).encode()).parent


def zip_without_crc(folder, tensors):
    return layouts.pickled(folder, {"w": without_crc(tensors["w"])})


@pytest.mark.parametrize(
    "layout", [layouts.pickled, layouts.gathered, layouts.tarred, deflated_zip, zstd_only, integrity_only]
)
def test_flipped_bit_is_found(layout, tmp_path):
    source = layout(tmp_path / "ckpt", {"w": TENSOR})
    assert not NONE_STORED.search(verify(source, [0]))
    file = flip_bit(source)
    report = verify(source, [1])
    assert re.search("crc|checksum|sha-?256", report, re.I) and (file == source or file.name in report)


@pytest.mark.parametrize("layout", [gzip_only, gzip_in_members])
def test_flipped_bit_in_a_gzip_is_found(layout, tmp_path):
    """Indexing meets the CRC, so the source may be refused outright. The index saved before must not hide it."""
    source = layout(tmp_path, {"w": TENSOR})
    assert not NONE_STORED.search(verify(source, [0]))
    flip_bit(source)
    with pytest.raises(gzip.BadGzipFile, match="CRC"):
        gzip.decompress(source.read_bytes())
    assert re.search("crc|checksum|data check", verify(source, [1, 2]), re.I)


@pytest.mark.parametrize("mark", [b"some.long.key", b"a plain value"])
def test_flipped_bit_in_the_pickle_is_found(mark, tmp_path):
    source = layouts.pickled(tmp_path, {"some.long.key": TENSOR, "note": "a plain value"})
    flip_bit(source, mark)
    assert "data.pkl" in verify(source, [1, 2])


def test_flipped_bit_in_a_dcp_byte_entry_is_found(tmp_path):
    source = write_dcp(tmp_path, {"w": TENSOR, "note": "a plain value"})
    verify(source, [0])
    flip_bit(source, b"a plain value")
    verify(source, [1])


def test_file_missing_from_the_integrity_list_is_found(tmp_path):
    write_file(tmp_path / "notes.txt", b"listed, then lost")
    source = integrity_only(tmp_path, {"w": TENSOR})
    (source / "notes.txt").unlink()
    assert "notes.txt" in verify(source, [1])


@pytest.mark.parametrize("layout", [layouts.plain, layouts.zarr, zip_without_crc])
def test_absence_of_checksums_is_stated(layout, tmp_path):
    source = layout(tmp_path / "ckpt", {"w": TENSOR})
    flip_bit(source)
    assert NONE_STORED.search(verify(source, [0]))
