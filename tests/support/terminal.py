"""Runs ckptfs on a pseudo-terminal."""

import contextlib
import os
import re
import select
import struct
import subprocess
import termios
import time
from fcntl import ioctl

from .binary import BINARY, TIMEOUT, environment, sanitizer_reports


def _watch(master, until):
    shown, deadline = b"", time.monotonic() + TIMEOUT
    with contextlib.suppress(OSError):  # EIO, once the other side is closed
        while not (until and re.search(until.encode(), shown)):
            assert select.select([master], [], [], max(0, deadline - time.monotonic()))[0], f"stuck after {shown}"
            shown += os.read(master, 65536)
    return shown.decode(errors="replace")


def on_terminal(*words, status=0, until=None, columns=120, env=None, **popen):
    """What the terminal shows, without colours and with plain line ends.

    With `until`, the command is ended as soon as that regular expression is on the screen.
    """
    master, slave = os.openpty()
    ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))
    streams = {"stdin": subprocess.DEVNULL, "stdout": slave, "stderr": slave}
    with open(master), environment(TERM="xterm", **env or {}) as variables:
        with open(slave):
            process = subprocess.Popen([BINARY, *map(str, words)], env=variables, **{**streams, **popen})
        try:
            text = _watch(master, until)
            if not until:
                assert process.wait(TIMEOUT) == status, text
        finally:
            process.kill()
            process.wait()
    sanitizer_reports(text)
    assert not until or re.search(until, text), text
    return re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\r\n", "\n")
