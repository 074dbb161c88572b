"""Shards that change under a mount give the old bytes or an error, never new ones."""

import errno
import mmap
import os
import shutil

import pytest
from support import Tensor, shard, write_dcp

from . import layouts
from .harness import KIB, MIB, opened, unless_eio

SHAPE, BLOCK = (256, 2048), 128 * KIB
OLD, NEW = (layouts.tensors_of(layouts.random_arrays("w", SHAPE, seed)) for seed in (1, 2))


def delete(file, newer):
    file.unlink()


def replace(file, newer):
    """By a file of the same mtime, as `rsync -a` would."""
    shutil.copyfile(newer, file.with_name("incoming"))
    os.utime(file.with_name("incoming"), ns=(0, file.stat().st_mtime_ns))
    file.with_name("incoming").replace(file)


def recreate(file, newer):
    """The new file may well get the old inode number."""
    file.unlink()
    shutil.copyfile(newer, file)


def truncate(file, newer):
    os.truncate(file, file.stat().st_size // 2)


def truncate_and_regrow(file, newer):
    size = file.stat().st_size
    truncate(file, newer)
    os.truncate(file, size)


def overwrite(file, newer):
    with file.open("r+b") as stream:
        stream.write(newer.read_bytes())


def overwrite_and_restore_mtime(file, newer):
    mtime = file.stat().st_mtime_ns
    overwrite(file, newer)
    os.utime(file, ns=(0, mtime))


CHANGES = [delete, replace, recreate, truncate, truncate_and_regrow, overwrite, overwrite_and_restore_mtime]
LAYOUTS = [layouts.plain, layouts.gathered, layouts.zarr, layouts.tarred, layouts.gzipped]


@pytest.fixture(scope="module", params=LAYOUTS)
def versions(request, tmp_path_factory):
    """Two saves with the same structure and different values."""
    folders = tmp_path_factory.mktemp("old"), tmp_path_factory.mktemp("new")
    return [
        (folder, request.param(folder, tensors).relative_to(folder)) for folder, tensors in zip(folders, (OLD, NEW))
    ]


def read_mapped(fd, length, offset):
    """Lets the kernel touch the pages, so that a failed one gives EFAULT and not SIGBUS."""
    with mmap.mmap(fd, length, offset=offset, prot=mmap.PROT_READ) as mapped, open(os.memfd_create("copy")) as copy:
        try:
            return os.pread(copy.fileno(), os.write(copy.fileno(), mapped), 0)
        except OSError as error:
            raise OSError(errno.EIO if error.errno == errno.EFAULT else error.errno, error.strerror) from None


def assert_old_or_error(fd, old, read=os.pread):
    """A read may stop early only where the next one fails."""
    for offset in range(0, len(old), BLOCK):
        wanted = old[offset : offset + BLOCK]
        data = unless_eio(read, fd, len(wanted), offset)
        if data is not None:
            assert data and wanted.startswith(data), f"the block at {offset} is not the old one"
            assert data == wanted or unless_eio(os.pread, fd, 1, offset + len(data)) != b"", "the file ends early"


def assert_reopened_old_or_error(path, old):
    for flags, read in (os.O_DIRECT, os.pread), (0, read_mapped), (0, os.pread):
        if (fd := unless_eio(os.open, path, os.O_RDONLY | flags)) is not None:
            with open(fd):
                assert_old_or_error(fd, old, read)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("when", ["before the first open", "halfway through"])
def test_changed_shard(versions, change, when, mount, tmp_path):
    (old_folder, source), (new_folder, _) = versions
    folder = shutil.copytree(old_folder, tmp_path / "ckpt")
    victim = [file for file in layouts.files_of(folder) if file.stat().st_size > MIB // 4][-1]
    member, stored = victim.relative_to(folder), victim.read_bytes()
    root, old = mount(folder / source), OLD["w"].data
    if when == "halfway through":
        with opened(root / "tensors/w") as cached, opened(root / "tensors/w", os.O_DIRECT) as direct:
            assert os.pread(cached, BLOCK, 0) + os.pread(direct, BLOCK, BLOCK) == old[: 2 * BLOCK]
            change(victim, new_folder / member)
            assert_old_or_error(direct, old)
            assert_old_or_error(cached, old)
    else:
        change(victim, new_folder / member)
    assert_reopened_old_or_error(root / "tensors/w", old)
    assert_reopened_old_or_error(root / "tensors/w@128:", old[len(old) // 2 :])
    if (folder / source).is_dir():
        assert_reopened_old_or_error(root / "files" / member, stored)


def test_swapped_folder(versions, mount, tmp_path):
    """As a job does that saves to a new folder and renames it over the last."""
    (old_folder, source), (new_folder, _) = versions
    folder = shutil.copytree(old_folder, tmp_path / "last")
    root = mount(folder / source)
    folder.rename(tmp_path / "previous")
    shutil.copytree(new_folder, folder)
    assert_reopened_old_or_error(root / "tensors/w", OLD["w"].data)


@pytest.mark.parametrize("change", CHANGES)
def test_change_while_the_descriptor_is_closed(change, mount, tmp_path):
    """With more shards than descriptors, the first has been closed by the time it changes."""
    old, new = (Tensor.random("uint8", (200, 4096), seed) for seed in (1, 2))
    folder, newer = (write_dcp(tmp_path / name, {"w": shard(w, 200)}) for name, w in [("old", old), ("new", new)])
    root = mount(folder, wrapper=["prlimit", "--nofile=128"])
    with opened(root / "tensors/w", os.O_DIRECT) as fd:
        assert os.pread(fd, old.nbytes, 0) == old.data
        change(folder / "__0_0.distcp", newer / "__0_0.distcp")
        assert_old_or_error(fd, old.data)
        assert os.pread(fd, old.nbytes, 4096) == old.data[4096:]


def test_change_costs_only_its_tensors_and_is_logged(mount, tmp_path):
    root = mount(layouts.plain(tmp_path, {"changed": OLD["w"], "spared": NEW["w"]}))
    victim = tmp_path / "model-00001-of-00002.safetensors"
    truncate_and_regrow(victim, None)
    assert unless_eio(os.open, root / "tensors/changed", os.O_RDONLY) is None
    assert victim.name in root.log
    assert root.read("tensors/spared") == NEW["w"].data
