"""Gzipped archives, and the seek index that is cached for them."""

import gzip
import hashlib
import os
import random
import shutil
import struct
import zlib

import pytest
from support import (
    Tensor,
    bytes_of,
    cat,
    refusal,
    run,
    safetensors_content,
    tar_content,
    tensors_of,
    write_file,
)

ROWS, ROW = 20, 1 << 19  # long enough for several seek points


def make_weight(seed):
    """Compressible, so that matches reach back across seek points."""
    rng = random.Random(seed)
    words = [rng.randbytes(64) for _ in range(1000)]
    return Tensor("uint8", (ROWS, ROW), b"".join(rng.choices(words, k=ROWS * ROW // 64)))


def tar_of(weight):
    return bytes_of(tar_content({"model.safetensors": safetensors_content({"w": weight})}))


WEIGHT = make_weight(0)


@pytest.fixture(scope="module")
def compressed():
    return gzip.compress(tar_of(WEIGHT), 1)


@pytest.fixture
def source(compressed, tmp_path):
    return write_file(tmp_path / "store/model.nemo", compressed)


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def identity(path):
    return path.stat().st_ino, path.stat().st_mtime_ns


def assert_reads(source, weight=WEIGHT, **keywords):
    rows = [19, 0, 11, 10, 17]
    result = run("cat", source, *(f"tensors/w@{row}" for row in rows), **keywords)
    assert result.stdout == b"".join(weight.data[row * ROW : (row + 1) * ROW] for row in rows)
    return result


@pytest.fixture
def index(source, cache_home):
    assert_reads(source)
    [saved] = files_in(cache_home)
    return saved


def test_the_index_is_private_and_not_beside_the_source(source, cache_home):
    assert_reads(source, umask=0)
    assert files_in(cache_home) and os.listdir(source.parent) == [source.name]
    assert all(path.stat().st_mode & 0o077 == 0 for path in cache_home.rglob("*"))
    assert sum(file.stat().st_size for file in files_in(cache_home)) < len(WEIGHT.data) / 20


def test_a_saved_index_is_used_under_any_path(source, index, cache_home, tmp_path):
    before = identity(index)
    (tmp_path / "link").symlink_to(source)
    assert_reads(source)
    assert_reads(tmp_path / "link")
    assert_reads(source.name, cwd=source.parent)
    assert files_in(cache_home) == [index] and identity(index) == before


def test_random_access_through_a_mount_with_a_saved_index(source, index, mount):
    rng = random.Random(0)
    with open(mount(source, "direct_io") / "tensors/w") as file:
        for at in rng.sample(range(len(WEIGHT.data)), 30):
            assert os.pread(file.fileno(), 1000, at) == WEIGHT.data[at : at + 1000]


def deflate_with_points(data, spacing):
    """A gzip but for its trailer, and (decoded position, next whole byte, bits before it, window) for each point."""
    empty_blocks = b"\2\0\0\0\xff\xff"  # a fixed one of 10 bits, so that the stored one after it starts within a byte
    compressor, stream = zlib.compressobj(1, wbits=-15), gzip.compress(b"")[:10]
    points = [(0, len(stream), 0, b"")]
    for end in range(spacing, len(data), spacing):
        stream += compressor.compress(data[end - spacing : end]) + compressor.flush(zlib.Z_SYNC_FLUSH)
        points.append((end, len(stream) + 2, 6, data[end - 32768 : end]))
        stream += empty_blocks
    return stream + compressor.compress(data[end:]) + compressor.flush(), points


def version_1_index(source, size, points):
    """As docs/formats.md lays it out."""
    status = source.stat()
    times = *divmod(status.st_mtime_ns, 10**9), *divmod(status.st_ctime_ns, 10**9)
    fields = struct.pack("<9Q", status.st_dev, status.st_ino, status.st_size, *times, size, len(points))
    table = b"".join(struct.pack("<3Q2I", *place, len(window), zlib.crc32(window)) for *place, window in points)
    start = b"ckptfsgz" + struct.pack("<I", 1)
    crc = zlib.crc32(start + bytes(4) + fields + table)
    return b"".join([start, struct.pack("<I", crc), fields, *(window for *_, window in points), table])


def test_an_index_of_version_1_is_used_as_it_is(cache_home, tmp_path):
    data = tar_of(WEIGHT)
    stream, points = deflate_with_points(data, 3 * ROW)
    wrong_crc = struct.pack("<2I", zlib.crc32(data) ^ 1, len(data))  # so that no rebuild, even in memory, can pass
    source = write_file(tmp_path / "model.nemo", [stream, wrong_crc]).resolve()
    assert "CRC" in refusal(source)
    written = version_1_index(source, len(data), points)
    index = write_file(cache_home / f"ckptfs/{hashlib.sha256(bytes(source)).hexdigest()[:32]}.gzindex", written)
    index.chmod(0o600)
    assert_reads(source)
    assert files_in(cache_home) == [index] and index.read_bytes() == written


DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "last-byte-lost": lambda data: data[:-1],
    "other-version": lambda data: bytes(byte ^ 1 for byte in data[:16]) + data[16:],
    "one-bit": lambda data: data[:-100] + bytes([data[-100] ^ 1]) + data[-99:],
    "zeroed-middle": lambda data: data[:200] + bytes(len(data) - 400) + data[-200:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_is_rebuilt(damage, source, index, cache_home):
    good = index.read_bytes()
    index.write_bytes(DAMAGE[damage](good))
    assert_reads(source)
    assert files_in(cache_home) == [index] and index.read_bytes() == good


def test_a_source_overwritten_with_its_size_and_time_kept(source, cache_home):
    other = make_weight(1)
    streams = [gzip.compress(tar_of(weight), 1) for weight in (WEIGHT, other)]
    size = max(map(len, streams)) + 1
    for weight, stream in zip((WEIGHT, other), streams):
        name = b"x" * (size - len(stream) - 1) + b"\0"  # an FNAME field evens out the sizes
        source.write_bytes(stream[:3] + b"\x08" + stream[4:10] + name + stream[10:])
        os.utime(source, (1e9, 1e9))
        assert source.stat().st_size == size
        assert_reads(source, weight)


def test_the_index_of_another_archive_is_not_believed(source, index, cache_home, tmp_path):
    weight = make_weight(1)
    other = write_file(tmp_path / "other/model.nemo", gzip.compress(tar_of(weight), 1))
    assert_reads(other, weight)
    [its_index] = set(files_in(cache_home)) - {index}
    shutil.copyfile(its_index, index)
    assert_reads(source)


def test_an_unwritable_cache_is_no_error(source, tmp_path):
    not_a_folder = write_file(tmp_path / "file", b"")
    assert_reads(source, env={"XDG_CACHE_HOME": not_a_folder})
    assert_reads(source, env={"XDG_CACHE_HOME": None, "HOME": not_a_folder})
    assert os.listdir(source.parent) == [source.name]


def test_a_full_cache_disk_leaves_no_index(source, cache_home):
    assert_reads(source, wrapper=["prlimit", "--fsize=1000"], restore_signals=False)
    assert files_in(cache_home) == []


@pytest.mark.parametrize("setting", [None, "", "relative"])
def test_the_cache_defaults_to_home(setting, source, tmp_path):
    (tmp_path / "home").mkdir()
    assert_reads(source, env={"XDG_CACHE_HOME": setting, "HOME": tmp_path / "home"}, cwd=source.parent)
    assert len(files_in(tmp_path / "home/.cache")) == 1 and os.listdir(source.parent) == [source.name]


def test_no_progress_in_a_pipe(source):
    assert assert_reads(source).stderr == ""


@pytest.mark.parametrize("member_size, level", [(65280, 1), (3 << 20, 0)], ids=["bgzip", "stored"])
def test_many_members(member_size, level, tmp_path):
    data = tar_of(WEIGHT)
    members = [gzip.compress(data[at : at + member_size], level) for at in range(0, len(data), member_size)]
    empty = gzip.compress(b"")
    source = write_file(tmp_path / "model.nemo", [empty, members[0], empty, members[1:], empty])
    for _ in "built", "saved":
        assert_reads(source)
    assert cat(source, "tensors/w") == WEIGHT.data


def test_zeros_after_the_last_member(compressed, tmp_path):
    assert tensors_of(write_file(tmp_path / "model.nemo", [compressed, bytes(700)])) == {"w": WEIGHT}


@pytest.mark.parametrize("lost", [1, 9, 100_000])
def test_a_cut_stream_is_refused_and_not_cached(lost, compressed, cache_home, tmp_path):
    assert "model.nemo" in refusal(write_file(tmp_path / "model.nemo", compressed[:-lost]))
    assert files_in(cache_home) == []


def test_a_gzip_of_something_else(tmp_path):
    assert "notes.gz" in refusal(write_file(tmp_path / "notes.gz", gzip.compress(b"some text\n" * 500)))
