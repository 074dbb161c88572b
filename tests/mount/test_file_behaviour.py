"""A mount's files behave as ordinary read-only files do."""

import errno
import mmap
import os
import random
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import Tensor, gzip_file, members_of, shard, write_dcp, write_file, write_safetensors, write_tar

WEIGHT = Tensor.random("int16", (1001, 777))  # several kernel requests long, and no multiple of a page
MTIME_NS = 1_600_000_000_123_456_789


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    plain = write_safetensors(folder / "plain", {"odd": Tensor.random("int8", (3,)), "w": WEIGHT})
    gathered = write_dcp(folder / "gathered", {"w": shard(WEIGHT, 2, 3), "empty": Tensor("int8", (0,)), "step": 3})
    gzipped = gzip_file(write_tar(folder / "gzipped", members_of(gathered)))
    return {source.name: source for source in (plain, gathered, gzipped)}


@pytest.fixture(params=["plain", "gathered", "gzipped"])
def source(request, sources):
    return sources[request.param]


def errno_of(call, *arguments):
    with pytest.raises(OSError) as raised:
        call(*arguments)
    return raised.value.errno


@pytest.mark.parametrize("options, flags", [((), 0), ((), os.O_DIRECT), (("direct_io",), 0)], ids=str)
def test_any_range_from_many_threads(source, options, flags, mount):
    rng, size = random.Random(0), len(WEIGHT.data)
    ranges = [(rng.randrange(size), rng.choice([1, 7, 4097, 600_001])) for _ in range(40)]
    ranges += [(0, size + 1), (size - 1, 10), (size, 10), (size + 5000, 10), (2**62, 1)]
    with (
        open(os.open(mount(source, *options) / "tensors/w", os.O_RDONLY | flags)) as file,
        ThreadPoolExecutor(8) as pool,
    ):
        found = list(pool.map(lambda at: os.pread(file.fileno(), at[1], at[0]), ranges))
    assert [(at, n) for (at, n), data in zip(ranges, found) if data != WEIGHT.data[at : at + n]] == []


def test_shared_mmap(source, mount):
    with open(mount(source) / "tensors/w") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        assert mapped[-5:] == WEIGHT.data[-5:] and mapped[:] == WEIGHT.data


@pytest.mark.parametrize("options", [(), ("direct_io",)], ids=str)
def test_writing_to_a_private_mmap_changes_no_file(sources, options, mount):
    tree = mount(sources["gathered"], *options)
    with open(tree / "tensors/w") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as mapped:
        mapped[:4] = b"mine"
        assert mapped[:] == b"mine" + WEIGHT.data[4:]
        assert tree.read("tensors/w") == WEIGHT.data


def test_sendfile_and_seeking_for_data(sources, mount, tmp_path):
    size = len(WEIGHT.data)
    with open(mount(sources["plain"]) / "tensors/w") as file, open(tmp_path / "copy", "w") as copy:
        assert os.sendfile(copy.fileno(), file.fileno(), 3, size) == size - 3
        assert os.lseek(file.fileno(), 0, os.SEEK_HOLE) == os.lseek(file.fileno(), 0, os.SEEK_END) == size
    assert (tmp_path / "copy").read_bytes() == WEIGHT.data[3:]


def test_nothing_can_be_changed(sources, mount):
    tree = mount(sources["gathered"])
    file, new = tree / "tensors/w", tree / "tensors/new"
    attempts = [
        (os.open, file, os.O_WRONLY),
        (os.open, tree / "files/.metadata", os.O_RDWR),
        (os.open, new, os.O_CREAT),
        (os.mkdir, new),
        (os.rmdir, tree / "objects"),
        (os.unlink, file),
        (os.rename, file, new),
        (os.symlink, "w", new),
        (os.link, file, new),
        (os.truncate, file, 0),
        (os.chmod, file, 0o777),
        (os.utime, file),
        (os.setxattr, file, "user.note", b""),
    ]
    assert [errno_of(*attempt) for attempt in attempts] == [errno.EROFS] * len(attempts)


def test_a_file_changed_before_its_folder_is_listed_does_not_give_the_new_bytes(mount, tmp_path):
    write_safetensors(tmp_path / "model.safetensors", {"w": WEIGHT})
    changed, _ = (write_file(tmp_path / "context" / name, b"old") for name in ("changed", "kept"))
    tree = mount(tmp_path)
    time.sleep(0.02)  # file times come from a clock that lags by up to a tick
    changed.write_bytes(b"new")
    assert errno_of(tree.read, "files/context/changed") == errno.EIO
    assert tree.read("files/context/kept") == b"old"


def test_wrong_paths(sources, mount):
    tree = mount(sources["gathered"])
    for path in "nothing", "tensors/nothing", "as/int8", "as/float32/objects", "files/nothing", "objects/w.json":
        assert errno_of(os.stat, tree / path) == errno.ENOENT, path
    assert errno_of(os.stat, tree / "tensors/w/x") == errno.ENOTDIR
    assert errno_of(tree.read, "tensors") == errno.EISDIR


def test_status_of_every_entry(source, mount):
    tree, inodes = mount(source), []
    for path in tree.path.rglob("*"):
        status = path.stat()
        inodes.append(status.st_ino)
        assert not status.st_mode & 0o222, path
        if not stat.S_ISDIR(status.st_mode):
            size = len(path.read_bytes())
            assert (status.st_size, status.st_blocks, status.st_mode & 0o111) == (size, -(-size // 512), 0), path
    assert len(set(inodes)) == len(inodes) > 20


def test_listings_agree_with_stat(sources, mount):
    tree = mount(sources["gathered"])
    for folder in "", "tensors", "as", "files", "objects", "safetensors":
        for entry in list(os.scandir(tree / folder)):
            status = os.stat(entry.path)
            assert (entry.inode(), entry.is_dir()) == (status.st_ino, stat.S_ISDIR(status.st_mode)), entry.path


@pytest.mark.parametrize("mode, shown, folder", [(0o644, 0o444, 0o555), (0o640, 0o440, 0o550), (0o700, 0o400, 0o500)])
def test_time_owner_and_read_bits_follow_the_source(mode, shown, folder, mount, tmp_path):
    source = write_safetensors(tmp_path / "model", {"w": Tensor("int8", (1,))})
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(source, *owner)
    source.chmod(mode)
    os.utime(source, ns=(0, MTIME_NS))
    tree = mount(source)
    for path in "", "tensors", "tensors/w", "tensors/w@0", "metadata.json", "files/model":
        status = (tree / path).stat()
        assert (status.st_uid, status.st_gid, status.st_mtime_ns) == (*owner, MTIME_NS), path
        assert stat.S_IMODE(status.st_mode) == (folder if (tree / path).is_dir() else shown), path


def test_statfs(sources, mount):
    status = os.statvfs(mount(sources["plain"]))
    assert status.f_blocks * status.f_frsize >= len(WEIGHT.data) and status.f_files >= 2
    assert (status.f_bavail, status.f_namemax) == (0, 255)
    assert status.f_flag & os.ST_RDONLY
