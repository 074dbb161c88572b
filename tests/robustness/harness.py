"""How hard to try, and ways to watch a ckptfs process."""

import contextlib
import errno
import os
import re
import time
from pathlib import Path

from support import BINARY

LONG = os.environ.get("CKPTFS_LONG") == "1"
SANITIZED = BINARY.exists() and bool(re.search(rb"__[at]san_init", BINARY.read_bytes()))
PATIENCE = 30  # seconds after which a wait counts as a hang
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def capped(memory=GIB, seconds=10):
    """A wrapper that caps CPU time and the heap. Sanitizers reserve terabytes, and are slower."""
    limits = [f"--cpu={seconds * 10}"] if SANITIZED else [f"--cpu={seconds}", f"--data={memory}"]
    return ["prlimit", "--core=0", *limits]


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.005)


def heap_of(pid):
    """Resident bytes that no file backs."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * KIB


@contextlib.contextmanager
def opened(path, flags=0):
    fd = os.open(path, os.O_RDONLY | flags)
    try:
        yield fd
    finally:
        os.close(fd)


def read_direct(path, length, offset=0):
    """Goes past the page cache, so the daemon is asked for just this range."""
    with opened(path, os.O_DIRECT) as fd:
        return os.pread(fd, length, offset)


def unless_eio(function, *arguments):
    """The result, or None for EIO: the one error that damage may give."""
    try:
        return function(*arguments)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return None
