"""Spliced replies, which rest on what libfuse and the kernel do with pipes."""

import os

import pytest

from .common import WEIGHT, output_of, wait_until

# libfuse calls vmsplice for a reply's header: after ckptfs has checked the file, before the kernel copies.
MEDDLER = """
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

long vmsplice(int pipe, const void *parts, size_t count, unsigned flags)
{
    int fd = open(getenv("VICTIM"), O_WRONLY);
    pwrite(fd, "changed!", 8, 4096);
    close(fd);
    return syscall(SYS_vmsplice, pipe, parts, count, flags);
}
"""
NO_PIPES = "int pipe2(void) { return -1; }"


def preloading(code, folder):
    (folder / "preload.c").write_text(code)
    output_of("cc", "-shared", "-fPIC", "preload.c", "-o", "preload.so", cwd=folder)
    return {"LD_PRELOAD": folder / "preload.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}


def share_copied(tree):
    """Reads the tensor, and tells how much of it the daemon itself read."""

    def bytes_read():
        with open(f"/proc/{tree.pid}/io") as counters:
            return int(counters.readline().split()[1])

    before = bytes_read()
    assert tree.read("tensors/w") == WEIGHT.data
    return (bytes_read() - before) / len(WEIGHT.data)


@pytest.mark.parametrize("options", [(), ("direct_io",)], ids=str)
def test_a_plain_range_never_passes_through_the_daemon(options, plain, mount):
    assert share_copied(mount(plain, *options)) < 0.25


def test_without_pipes_it_is_copied(plain, mount, tmp_path):
    assert share_copied(mount(plain, env=preloading(NO_PIPES, tmp_path))) >= 1


def test_a_change_during_a_reply_is_not_cached(plain, mount, tmp_path):
    tree = mount(plain, env={**preloading(MEDDLER, tmp_path), "VICTIM": plain})

    def read_fails():
        try:
            return not os.pread(file.fileno(), 128 * 1024, 0)
        except OSError:
            return True

    with open(tree / "tensors/w") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        wait_until(read_fails)
    assert b"changed!" in plain.read_bytes() and "plain" in tree.log
