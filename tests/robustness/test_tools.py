"""Ordinary tools give right results on a mount."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from support import members_of, mounted

from . import layouts

pytestmark = pytest.mark.mount
ARRAYS = {
    **layouts.random_arrays(["layers.2.weight", "layers.10.weight", "with space", "-dash"], (300, 1028)),
    **layouts.random_arrays(["tiny"], (1, 4)),
    **layouts.random_arrays([f"many.{i}" for i in range(150)], (2, 4)),  # more than one reply to readdir holds
    "zeros": np.zeros((64, 1024), np.float32),
    "empty": np.zeros((0, 4), np.float32),
}
WANTED = {key: array.tobytes() for key, array in ARRAYS.items()}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return layouts.gathered(tmp_path_factory.mktemp("ckpt"), layouts.tensors_of(ARRAYS))


@pytest.fixture(scope="module")
def root(source):
    with mounted(source) as mount:
        yield mount.path


def tool(*command, **keywords):
    """A warning, such as tar's "file changed as we read it", is a failure too."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    result = subprocess.run(command, capture_output=True, timeout=120, **keywords)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


COPIERS = {
    "cp -r": lambda root, copy: tool("cp", "-r", root, copy),
    "cp -a": lambda root, copy: tool("cp", "-a", "--sparse=always", root, copy),
    "rsync -a": lambda root, copy: tool("rsync", "-aH", f"{root}/", copy),
    "tar -S": lambda root, copy: tool("tar", "-x", f"--one-top-level={copy}", input=tool("tar", "-cS", ".", cwd=root)),
}


@pytest.mark.parametrize("copier", COPIERS)
def test_copy_of_the_whole_tree(copier, root, source, tmp_path):
    copy = tmp_path / "copy"
    COPIERS[copier](root, copy)
    assert members_of(copy / "tensors") == WANTED
    assert members_of(copy / "files") == members_of(source)
    assert members_of(copy / "as/float16/tensors") == {key: a.astype(np.float16).tobytes() for key, a in ARRAYS.items()}
    assert tool("diff", "-r", root, copy) == b""


def test_second_rsync_has_nothing_to_do(root, source, tmp_path, mount):
    tool("rsync", "-a", f"{root}/", tmp_path)
    assert tool("rsync", "-a", "--itemize-changes", f"{mount(source)}/", tmp_path) == b""


def test_diff_tells_views_apart(root):
    """diff takes two files with one inode number for the same file, unread."""
    result = subprocess.run(
        ["diff", "-rq", root / "as/float16/tensors", root / "as/bfloat16/tensors"], capture_output=True
    )
    assert len(result.stdout.splitlines()) == sum(array.any() for array in ARRAYS.values())


def test_du(root):
    blocks = tool("du", "--all", "--block-size=512", "--null", ".", cwd=root / "tensors").decode().split("\0")[:-2]
    assert set(blocks) == {f"{-(-len(data) // 512)}\t./{key}" for key, data in WANTED.items()}


def test_df(root):
    kind, size, used, free, target = tool("df", "-B1", "--output=fstype,size,used,avail,target", root).split()[-5:]
    assert (kind, int(free), target) == (b"fuse.ckptfs", 0, bytes(root))
    assert int(size) == int(used) >= sum(map(len, WANTED.values()))
    assert bytes(root) in tool("df"), "df hides a filesystem of no blocks"


def test_find(root):
    found = [line.split(" ", 3) for line in tool("find", root, "-printf", "%i %y %s %P\n").decode().splitlines()]
    assert len({inode for inode, *_ in found}) == len(found)
    sizes = {path: int(size) for _, kind, size, path in found if kind == "f" and path.startswith("tensors/")}
    assert sizes == {f"tensors/{key}": len(data) for key, data in WANTED.items()}
    for folder, folders, _ in os.walk(root):  # find may skip subfolders on the word of the link count
        assert os.stat(folder).st_nlink in (1, 2 + len(folders))
