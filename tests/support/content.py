"""File content that may be huge: bytes, an int (a hole of that many zeros), or a list of such content."""

import os
from pathlib import Path


def parts_of(content):
    if isinstance(content, list):
        for part in content:
            yield from parts_of(part)
    else:
        yield content


def size_of(content):
    return sum(part if isinstance(part, int) else len(part) for part in parts_of(content))


def bytes_of(content):
    return b"".join(map(bytes, parts_of(content)))


def write_file(path, content):
    """Writes a file, sparse where it has holes, makes its folders, and returns its path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for part in parts_of(content):
            if isinstance(part, int):
                file.seek(part, os.SEEK_CUR)
            else:
                file.write(part)
        file.truncate()
    return path
