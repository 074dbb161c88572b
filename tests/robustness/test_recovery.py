"""After a kill, `ckptfs unmount` clears up and the next mount works."""

import errno
import os
import signal
import subprocess

import pytest
from support import BINARY, environment, mounted, run

from . import layouts
from .harness import PATIENCE, opened

pytestmark = pytest.mark.mount
TENSORS = layouts.tensors_of(layouts.random_arrays("w", (1280, 2048)))  # long enough for several seek points
DATA = TENSORS["w"].data


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return layouts.gzipped(tmp_path_factory.mktemp("archive"), TENSORS)


def assert_mounts(source, **keywords):
    """Reads backwards, so that every seek point is used."""
    with mounted(source, **keywords) as mount, opened(mount / "tensors/w", os.O_DIRECT) as fd:
        for offset in range(len(DATA) - 4096, 0, -len(DATA) // 5):
            assert os.pread(fd, 4096, offset) == DATA[offset : offset + 4096]


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "with a file open"])
def test_killed_daemon(busy, archive, tmp_path):
    with mounted(archive, at=tmp_path / "mnt") as mount, open(mount / "tensors/w" if busy else os.devnull) as file:
        mount.kill()
        if busy:
            with pytest.raises(OSError) as failure:
                os.pread(file.fileno(), 4096, 0)
            assert failure.value.errno == errno.ENOTCONN
        run("unmount", mount)
        assert os.listdir(mount) == []
    assert_mounts(archive, at=tmp_path / "mnt")


@pytest.mark.parametrize("written", [0, 0.001, 0.5, 0.99999])
def test_killed_while_saving_the_gzip_index(written, archive, cache_home, tmp_path):
    """A limit on file size sends SIGXFSZ at an exact byte of the index."""
    assert_mounts(archive)
    (index,) = layouts.files_of(cache_home)
    whole = index.read_bytes()
    index.unlink()
    limits = ["prlimit", "--core=0", f"--fsize={int(len(whole) * written)}"]
    with environment() as env:
        killed = subprocess.run([*limits, BINARY, "ls", archive], env=env, capture_output=True, timeout=PATIENCE)
    assert killed.returncode in (-signal.SIGXFSZ, 0)  # 0: the signal is ignored, and the write fails instead
    assert not index.exists(), "a partial index has the final name"
    assert_mounts(archive, at=tmp_path / "mnt")
    assert layouts.files_of(cache_home) == [index], "the partial index is never cleared away"
    assert index.read_bytes() == whole


@pytest.mark.parametrize("where", [0, 0.0002, 0.5, 0.99999])
@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_damaged_gzip_index_is_rebuilt(damage, where, archive, cache_home):
    run("ls", archive)
    (index,) = layouts.files_of(cache_home)
    whole = index.read_bytes()
    at = int(len(whole) * where)
    index.write_bytes(whole[:at] if damage == "cut" else whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    assert_mounts(archive)
    assert index.read_bytes() == whole
