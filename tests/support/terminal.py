"""Runs ckptfs on a pseudo-terminal."""

import contextlib
import os
import re
import struct
import termios
from concurrent.futures import ThreadPoolExecutor
from fcntl import ioctl

from .binary import run, sanitizer_reports


def _drain(master):
    shown = b""
    with contextlib.suppress(OSError):  # EIO, once the other side is closed
        while data := os.read(master, 65536):
            shown += data
    return shown


def on_terminal(*words, streams=("stdout", "stderr"), columns=120, env=None, **keywords):
    """What the terminal shows, without colours and with plain line ends. Other keywords are those of `run`."""
    master, slave = os.openpty()
    ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))
    with open(master), ThreadPoolExecutor(1) as pool:
        shown = pool.submit(_drain, master)
        with open(slave):
            run(*words, env={"TERM": "xterm", **(env or {})}, **dict.fromkeys(streams, slave), **keywords)
        text = shown.result().decode()
    sanitizer_reports(text)
    return re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\r\n", "\n")
