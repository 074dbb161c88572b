"""Writes tar archives, whose members may be sparse on disk, and gzips them."""

import gzip
import os
import tarfile
from pathlib import Path
from typing import NamedTuple

from .content import size_of, write_file


class Link(NamedTuple):
    target: str
    type: bytes = tarfile.LNKTYPE


def members_of(source, prefix=""):
    """{name: bytes} for the files under a folder, or for a lone file. Symbolic links are followed."""
    source = Path(source)
    if source.is_file():
        return {prefix + source.name: source.read_bytes()}
    files = sorted(Path(folder, name) for folder, _, names in os.walk(source, followlinks=True) for name in names)
    return {prefix + str(file.relative_to(source)): file.read_bytes() for file in files}


def tar_content(members, format=tarfile.PAX_FORMAT):
    """`members` is a dict, or pairs, of a name and its content or Link. The end blocks are the last item."""
    parts = []
    for name, content in members.items() if isinstance(members, dict) else members:
        info = tarfile.TarInfo(name)
        info.mtime = 1_700_000_000.5  # fractional, as NeMo's are, so that each pax member has a pax header
        if isinstance(content, Link):
            info.linkname, info.type, content = *content, b""
        info.size = size_of(content)
        parts.append([info.tobuf(format), content, bytes(-info.size % 512)])
    return [*parts, bytes(1024)]


def write_tar(path, members, format=tarfile.PAX_FORMAT):
    return write_file(path, tar_content(members, format))


def gzip_file(path, members=1, level=1):
    """Compresses a file in place, as that many gzip members end to end."""
    data = Path(path).read_bytes()
    cuts = [len(data) * i // members for i in range(members + 1)]
    return write_file(path, [gzip.compress(data[start:stop], level, mtime=0) for start, stop in zip(cuts, cuts[1:])])
