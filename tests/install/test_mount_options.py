"""Options that depend on libfuse and the kernel. tests/install/toolchains runs these on each build."""

import hashlib
import mmap
import os
import re
import stat

import pytest
from support import run

from .common import CASE, DIGEST, KEY, SOURCE, WEIGHT

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def test_every_tensor(mount):
    tree = mount(SOURCE, background=True)
    found = {name: hashlib.sha256(tree.read(f"tensors/{name}")).hexdigest() for name in tree.list("tensors")}
    assert found == {key: tensor["sha256"] for key, tensor in CASE.expected["tensors"].items()}


@pytest.mark.skipif(KERNEL < (6, 6), reason="this kernel has no shared mmap under direct_io")
def test_shared_mmap_under_direct_io(plain, mount):
    with open(mount(plain, "direct_io") / "tensors/w") as file:
        with mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED, mmap.PROT_READ) as mapped:
            assert mapped[:] == WEIGHT.data


def test_owner_and_permissions_can_be_overridden(plain, mount):
    plain.chmod(0o600)
    tree = mount(plain, "uid=1234", "gid=5678", "umask=027")
    for path, mode in ("", 0o550), ("tensors", 0o550), ("tensors/w", 0o440), ("files/plain", 0o440):
        status = (tree / path).stat()
        assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 5678, mode)


@pytest.mark.mount
@pytest.mark.parametrize(
    "words",
    [
        ["-o", r"include=*embedding*,rename=s/^(m)[a-z]{1\,4}\./\1\,/"],
        ["--include", "*embedding*", r"--rename=s/^(m)[a-z]{1,4}\./\1,/", "--shard-size", "0"],
        ["-snv", "-t", "fuse.ckptfs", "-oinclude=*embedding*,,noauto,user=me", "--rename", "s/odel./,/"],
    ],
)
def test_ways_to_spell_options(words, folder):
    run(SOURCE, folder, *words)
    assert os.listdir(folder / "tensors") == [KEY.replace("model.", "m,")]


@pytest.mark.mount
def test_closed_standard_streams(folder):
    run(SOURCE, folder, wrapper=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    assert hashlib.sha256((folder / "tensors" / KEY).read_bytes()).hexdigest() == DIGEST
